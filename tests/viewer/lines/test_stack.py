"""A Stack that took its points in any pieces holds what plain loops over all of them give."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from plotcast.plots.series import POINT
from plotcast.plots.style import Style
from plotcast.store.traces import Trace
from plotcast.store.tracks import Snapshot
from plotcast.viewer.lines import extremes
from plotcast.viewer.lines.line import Smoother
from plotcast.viewer.lines.stack import Reduction, Stack

WORKER = ("run", "0")


class Catalog:
    """As much of a catalog as a Stack reads."""

    def __init__(self):
        self.revisions, self.contents, self.reads = {}, {}, 0

    def put(self, name, steps, values, lineage="first", missing=0):
        points = np.zeros(len(steps), POINT)
        points["step"], points["value"] = steps, values
        self.contents[name] = Snapshot("scalar", missing, 0, points, lineage=lineage)
        self.revisions[name] = self.revisions.get(name, 0) + 1

    def trace_of(self, name, worker):
        self.reads += 1
        own = self.contents.get(name)
        return own and Trace("run", "0", "run", "scalar", len(own.points), own)


def stack_of(names, **options):
    return Stack(names, {WORKER: 0}, Reduction.of(Style(**options)))


@settings(max_examples=30)
@given(
    seed=st.integers(0, 1000),
    reach=st.sampled_from([5, 3000, 2**62]),
    options=st.fixed_dictionaries(
        {},
        optional={
            "smoothing": st.sampled_from([0.5, 0.99]),
            "xscale": st.just("log"),
            "yscale": st.just("log"),
            "xlim": st.just((-2.0, 900.0)),
        },
    ),
)
def test_every_cell_has_the_extremes_of_its_points(seed, reach, options):
    rng, catalog, names = np.random.default_rng(seed), Catalog(), list("abc")
    steps = (rng.uniform(-1, 1, (3, 60)) * np.geomspace(1 / reach, 1, 60) * reach).astype(np.int64)
    values = rng.normal(1, 1, (3, 60))
    values[rng.random((3, 60)) < 0.1] = rng.choice([np.nan, np.inf, -np.inf])
    stack = stack_of(names, **options)
    for ends in [*np.sort(rng.integers(0, 60, (4, 3)), axis=0), [60] * 3]:
        for row, end in enumerate(ends):
            catalog.put(names[row], steps[row, :end], values[row, :end])
        stack.follow(catalog)
    assert stack.nonfinite.tolist() == (~np.isfinite(values)).sum(axis=1).tolist()
    weight = options.get("smoothing")
    smoothed = [Smoother(weight).follow(row) for row in values] if weight else values
    for grid, expected in ((stack.raw, values), (stack.smooth, smoothed)):
        low, high = np.full((2, *grid.low.shape), np.nan)
        is_broken = np.zeros(low.shape, bool)
        for row in range(3):
            shown = stack.in_view(steps[row])
            columns = (stack.positions(steps[row][shown]) >> grid.shift) - grid.first
            for column, value in zip(columns, expected[row][shown], strict=True):
                is_broken[row, column] |= not np.isfinite(value)
                if np.isfinite(value) and (value > 0 or "yscale" not in options):
                    low[row, column] = np.fmin(low[row, column], value)
                    high[row, column] = np.fmax(high[row, column], value)
        np.testing.assert_allclose([grid.low, grid.high], [low, high], atol=1e-12)
        assert ((grid.flags & extremes.NOT_FINITE > 0) == is_broken).all()


def test_a_spike_keeps_its_owner_when_names_share_a_row_and_columns_are_joined():
    catalog, names = Catalog(), [str(number) for number in range(2000)]
    stack = stack_of(names)
    for count in (2, 4):
        for number, name in enumerate(names):
            values = [1, 9 if number == 1234 else 1, np.nan if number == 77 else 1, 1]
            catalog.put(name, [0, 1, 2, 100_000][:count], values[:count])
        stack.follow(catalog)
    grid = stack.raw
    assert grid.high_owner[grid.high == 9].tolist() == [1234]
    assert grid.flag_owner[grid.flags > 0].tolist() == [77]


def test_only_names_that_changed_are_read_again():
    catalog, stack = Catalog(), stack_of(list("abc"))
    for name in "abc":
        catalog.put(name, [0], [1])
    stack.follow(catalog)
    catalog.put("b", [0, 1], [1, 2])
    stack.follow(catalog)
    assert (catalog.reads, stack.last_step) == (4, 1)


@pytest.mark.parametrize(("missing", "is_stale"), [(1, False), (0, True)])
def test_thinning_keeps_the_stack_and_replaced_points_end_it(missing, is_stale):
    catalog, stack = Catalog(), stack_of(["a"])
    catalog.put("a", [0, 1, 2], [np.nan, 5, 1])
    stack.follow(catalog)
    catalog.put("a", [0, 1], [np.nan, 5], "second", missing)
    stack.follow(catalog)
    assert (stack.is_stale, stack.missing, stack.nonfinite.sum()) == (is_stale, missing, 1)
