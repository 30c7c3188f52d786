import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from plotcast.plots.series import POINT
from plotcast.store.attributes import Membership
from plotcast.store.resuming import ResumedLine
from plotcast.store.tracks import Snapshot
from plotcast.viewer.drawing.scales import Span
from plotcast.viewer.lines.line import Abscissa, Line, Smoother

COLUMNS = 50

MEMBERSHIP = Membership(run_id="run", worker="0")


def snapshot(steps, values, lineage=None, implicit=0):
    points = np.zeros(len(steps), POINT)
    points["step"], points["value"] = steps, values
    return Snapshot("scalar", 0, implicit, points, (), lineage)


def plain_average(values, weight):
    total = norm = 0.0
    for value in values.tolist():
        if math.isfinite(value):
            total, norm = weight * total + (1 - weight) * value, weight * norm + 1 - weight
        yield total / norm if math.isfinite(value) else value


def test_smoothing_is_debiased_and_a_constant_stays_flat():
    assert Smoother(0.5).follow(np.array([100.0, 1, 1, 1])) == pytest.approx(
        [100, 34, 106 / 7, 7.6]
    )
    np.testing.assert_allclose(Smoother(0.999).follow(np.full(100_000, 0.3)), 0.3, rtol=1e-12)


@settings(max_examples=20)
@given(st.integers(0, 2**32), st.sampled_from([1e-9, 0.6, 0.999]))
def test_smoothing_in_any_batches_equals_the_plain_loop(seed, weight):
    rng = np.random.default_rng(seed)
    values, smoother = rng.normal(5, 1, 40_000), Smoother(weight)
    values[rng.integers(0, len(values), 20)] = rng.choice([np.nan, np.inf], 20)
    for end in [*sorted(rng.integers(0, len(values), 4)), len(values)]:
        smoothed = smoother.follow(values[:end])
    np.testing.assert_allclose(smoothed, list(plain_average(values, weight)), rtol=1e-9)


@pytest.mark.slow
@settings(max_examples=60)
@given(
    st.integers(0, 2**32),
    st.sampled_from(["even", "gaps", "epochs"]),
    st.booleans(),
    st.sampled_from([0, 100, 20_000]),
)
def test_samples_keep_the_extremes_of_every_column(seed, spacing, log, last):
    rng, count, lineage = np.random.default_rng(seed), 100_000, object()
    steps = {
        "even": np.arange(count) + 1,
        "gaps": np.cumsum(np.where(rng.random(count) < 1e-4, 50_001, 1)),
        "epochs": np.arange(count) % 30_000 + 1,
    }[spacing]
    values = rng.standard_cauchy(count)
    values[rng.integers(0, count, 3)] = np.nan, np.inf, -np.inf
    # It grows, and then a paused view asks for an earlier moment.
    for end in (*sorted(rng.integers(9000, count, 3)), count, rng.integers(9000, count)):
        line = Line(snapshot(steps[:end], values[:end], lineage), Abscissa(), last=last)
    first = max(0, end - last) if last else 0
    steps, values = steps[first:end], values[first:end]
    assert line.x_range(log) == (steps.min(), steps.max())
    assert line.count_nonfinite() == np.count_nonzero(~np.isfinite(values))
    span = Span.around(*sorted(rng.choice(steps, 2).astype(float)), log=log)
    x, y = line.samples(span, COLUMNS).outline()
    assert len(x) < 40_000
    assert set(y[~np.isnan(y)]) <= set(values)
    exact, sampled = (np.floor(span.share(each) * COLUMNS) for each in (steps, x))
    for column in range(COLUMNS):
        own, near = values[exact == column], y[abs(sampled - column) <= 1]
        assert set(map(str, own[~np.isfinite(own)])) <= set(map(str, near[~np.isfinite(near)]))
        own, near = own[np.isfinite(own)], near[np.isfinite(near)]
        for wanted, found in ((own, near), (-own, -near), (-own[own > 0], -near[near > 0])):
            assert wanted.max(initial=-np.inf) <= found.max(initial=-np.inf)


def test_a_long_line_reads_only_what_is_new_or_in_view(monkeypatch):
    whole, read = snapshot(np.arange(2_000_100), 1.0, object()), []
    Line(Snapshot("scalar", 0, 0, whole.points[:-100], (), whole.lineage), Abscissa(), 0.9)
    real = Abscissa.of
    monkeypatch.setattr(
        Abscissa, "of", lambda self, rows: read.append(len(rows)) or real(self, rows)
    )
    x, _ = Line(whole, Abscissa(), 0.9).samples(Span(1000, 1050), 500).outline()
    assert set(range(1000, 1051)) <= set(x)
    assert sum(read) < 500


@given(
    st.lists(st.integers(0, 30), min_size=1), st.lists(st.integers(0, 30), min_size=1), st.data()
)
def test_joining_as_points_come_equals_joining_at_once(old, new, data):
    implicit = data.draw(st.integers(0, len(new)))
    new[:implicit] = range(implicit)
    earlier, growing, seen = snapshot(old, 0, "earlier"), ResumedLine("x"), []
    for end in range(1, len(new) + 1):
        later = snapshot(new[:end], 1, "later", min(implicit, end))
        joined = growing.join([(earlier, MEMBERSHIP), (later, MEMBERSHIP)])
        cut = next(iter(new[implicit:end]), 99)
        kept = [step for step in old if step < cut]
        assert joined.superseded_points["step"].tolist() == [step for step in old if step >= cut]
        assert joined.superseded == len(old) - len(kept)
        added = [old[-1] + 1 + step for step in new[:implicit][:end]] + new[implicit:end]
        seen.append((joined, kept + added))
    for joined, steps in seen:  # none was changed by a later one
        assert joined.points["step"].tolist() == steps
        for other, other_steps in seen:
            shorter = min(len(steps), len(other_steps))
            assert other.lineage is not joined.lineage or steps[:shorter] == other_steps[:shorter]
