import time

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import plotcast
from plotcast.analysis.expressions.parser import parse_series
from plotcast.plots.series import POINT
from plotcast.sources.archive import Archive
from plotcast.store.tracks import Snapshot
from plotcast.viewer.lines import derived
from plotcast.viewer.lines.derived import derive, derived_traces
from tests.recordings.samples import publishing
from tests.support import set_clock

DIFFERENCE = parse_series("a - b")
STEPS = st.lists(st.integers(0, 30), min_size=1, max_size=20)


@pytest.fixture
def distinct_times(monkeypatch):
    """A Unix time moves in ticks of 238 ns, and two calls in a row may fall within one."""

    def next_tick():
        first = time.time()
        return next(now for now in iter(time.time, None) if now != first)

    set_clock(monkeypatch, next_tick)


def scalar(steps, values, times=None, lineage=None):
    points = np.zeros(len(steps), POINT)
    points["step"], points["value"], points["time"] = steps, values, times or 0
    return Snapshot("scalar", 0, len(points) if times else 0, points, lineage=lineage)


def pairs(content):
    return [(step, value) for step, value, _ in content.points.tolist()]


def lines(text):
    traces = derived_traces(parse_series(text), Archive(["r"]).catalog())
    return {(trace.run, trace.worker): pairs(trace.content) for trace in traces}


@pytest.mark.parametrize(
    ("sparse", "dense", "expected"),
    [
        (([0, 2], [10, 20]), ([0, 1, 2], [1, 2, 3]), [(0, 9), (2, 17)]),
        (([0, 3, 9], [9, 9, 9]), ([2, 4, 6, 8], [2, 4, 6, 8]), [(3, 6)]),
        (([1, 1], [10, 20]), ([0, 1, 1, 2], [0, 1, 2, 3]), [(1, 9), (1, 18)]),
        (([0, 1], [10, 20]), ([0, 0, 0, 1, 1, 1], [1, 2, 3, 4, 5, 6]), [(0, 7), (1, 14)]),
        (([2, 0], [10, 20]), ([2, 1, 0], [3, 2, 1]), [(2, 7), (0, 19)]),
        (([7], [1]), ([0, 1], [1, 2]), []),
        (([], []), ([0, 1], [1, 2]), []),
    ],
)
def test_it_has_the_steps_of_the_sparser_scalar(sparse, dense, expected):
    assert pairs(derive(DIFFERENCE, [scalar(*sparse), scalar(*dense)], {})) == expected
    mirrored = derive(DIFFERENCE, [scalar(*dense), scalar(*sparse)], {})
    assert pairs(mirrored) == [(step, -value) for step, value in expected]


def test_a_value_that_is_not_finite_stays_so():
    found = derive(DIFFERENCE, [scalar([1, 2, 4], 1), scalar([0, 2, 3, 4], [0, np.nan, 0, 0])], {})
    np.testing.assert_array_equal(found.points["value"], [np.nan, np.nan, 1])


def test_scalars_that_count_their_own_steps_are_matched_by_time():
    val = scalar([0, 1], [10, 20], times=[3.5, 6.5])
    train = scalar(range(6), range(6), times=[1, 2, 3, 4, 5, 6])
    assert pairs(derive(DIFFERENCE, [val, train], {})) == [(0, 8), (1, 15)]


def test_a_scalar_whose_step_was_forgotten_is_matched_by_time(distinct_times):
    with publishing("job", record="r") as pub:
        for step in range(0, 500, 100):
            pub.scalar("b", step, step)
            pub.scalar("a", step + 0.5)
    assert [value for _, value in lines("a - b")["job", "0"]] == [0.5] * 5


def test_scalars_without_steps_are_matched_by_time_after_a_resume_too(distinct_times):
    for first in (0, 100):
        with publishing("job", id="same", record="r") as pub:
            for value in range(first, first + 100):
                pub.scalar("b", value)
                if value % 10 == 9:
                    pub.scalar("a", value + 0.5)
    assert [value for _, value in lines("a - b")["job", "0"]] == [0.5] * 20


@given(STEPS, STEPS, st.booleans(), st.integers(0, 1000))
def test_growing_in_any_portions_gives_what_deriving_at_once_does(a, b, ascend, seed):
    rng, shown = np.random.default_rng(seed), []
    whole = [
        scalar(sorted(steps) if ascend else steps, rng.random(len(steps)), lineage=object())
        for steps in (a, b)
    ]
    ends = [np.sort(rng.integers(0, len(steps) + 1, 8)) for steps in (a, b)]
    for moment in [*range(8), 3, 7]:  # A paused view asks for an earlier moment again.
        parts = [
            msgspec.structs.replace(own, points=own.points[: end[moment]])
            for own, end in zip(whole, ends, strict=True)
        ]
        fresh = [msgspec.structs.replace(part, lineage=None) for part in parts]
        shown.append((derive(DIFFERENCE, parts, {}), pairs(derive(DIFFERENCE, fresh, {}))))
    for content, expected in shown:
        assert pairs(content) == expected
        for other, points in shown:
            count = min(len(points), len(expected))
            assert other.lineage != content.lineage or points[:count] == expected[:count]


def test_a_live_line_keeps_its_lineage_and_works_out_only_its_new_points(monkeypatch):
    sizes, calculate = [], derived.calculate

    def counting(term, value_of):
        sizes.append(len(result := calculate(term, value_of)))
        return result

    monkeypatch.setattr(derived, "calculate", counting)
    a, b, lineages = object(), object(), set()
    for count in range(10_000, 10_010):
        scalars = [
            scalar(range(count), 3, lineage=a),
            scalar(range(count - count % 2), 1, lineage=b),
        ]
        lineages.add((content := derive(DIFFERENCE, scalars, {})).lineage)
    assert pairs(content) == [(step, 2) for step in range(10_008)]
    assert len(lineages) == 1
    assert max(sizes[1:]) <= 4


def test_each_worker_has_its_own_line_with_its_own_measures():
    pubs = [plotcast.Publisher("run", worker=n, record="r", config={"k": 10}) for n in range(2)]
    for rank, pub in enumerate(pubs):
        for step in range(2):
            pub.scalars({"loss": (rank + 1) * (4 - step), f"only{rank}": 1}, step)
    for pub in pubs:
        pub.close()
    both = [(0, 10), (1, 7.5)]
    assert lines("config.k * loss / first(loss)") == {("run", "0"): both, ("run", "1"): both}
    assert lines("loss - only0 + step") == {("run", "0"): [(0, 3), (1, 3)]}
    assert lines("only1 + only0") == {("run", "1"): [(0, 2), (1, 2)]}
    assert lines("loss * config.absent") == lines("loss - absent") == {}
