import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from plotcast.viewer.drawing.axes import Axes
from plotcast.viewer.drawing.box import Box
from plotcast.viewer.drawing.scales import Span
from plotcast.viewer.lines.band import bounding
from plotcast.viewer.lines.mean import mean_line
from plotcast.viewer.lines.samples import Samples

STEPS = 30


def crowd(seed):
    """Most share their steps, but not how far they have come."""
    rng = np.random.default_rng(seed)
    steps = [np.arange(rng.integers(STEPS - 3, STEPS), dtype=float) for _ in range(60)]
    steps += [np.arange(first, STEPS, 3.0) for first in range(3)]
    return rng, [(x, rng.normal(3, 1, len(x))) for x in steps]


@settings(max_examples=40)
@given(st.integers(0, 2**32), st.booleans())
def test_bounding_keeps_the_extremes_and_the_odd_values_of_every_step(seed, log):
    rng, lines = crowd(seed)
    for odd in (np.nan, np.inf, -np.inf, -1.0):
        _, y = lines[rng.integers(len(lines))]
        y[rng.integers(len(y))] = odd

    def seen(outlines, step):
        values = np.concatenate([y[x == step] for x, y in outlines])
        plain = np.isfinite(values) & (values > 0 if log else True)
        return values[plain].min(), values[plain].max(), sorted(map(str, values[~plain]))

    bounds = bounding(lines, log)
    assert len(bounds) < len(lines) / 2
    for step in range(STEPS - 3):
        assert seen(bounds, step) == seen(lines, step)


@settings(max_examples=20)
@given(st.integers(0, 2**32))
def test_each_line_that_reaches_a_step_has_the_same_weight_in_the_mean(seed):
    _, lines = crowd(seed)
    axes = Axes(Box(0.5, 0, 10 * STEPS, 100), Span(0, STEPS), Span(0, 6))
    x, y, _, _ = mean_line(axes, [Samples(*line).means() for line in lines])
    each = [np.interp(np.arange(STEPS), *line, np.nan, np.nan) for line in lines]
    np.testing.assert_allclose(x, np.arange(STEPS))
    np.testing.assert_allclose(y, np.nanmean(each, axis=0))
