"""Lines that are painted together cover what each would have covered."""

import numpy as np
import pytest

from plotcast.viewer.drawing import strokes
from plotcast.viewer.drawing.axes import Axes
from plotcast.viewer.drawing.box import Box
from plotcast.viewer.drawing.raster import Raster
from plotcast.viewer.drawing.scales import Span
from plotcast.viewer.lines.crowd import draw_crowd, fits_crowd

AXES = Axes(Box(10, 10, 300, 200), Span(0, 2000, False), Span(0, 10, False))
BLACK, RED, WHITE = (0, 0, 0, 1), (1, 0, 0, 1), (1, 1, 1, 1)


def near(inked):
    return np.logical_or.reduce(
        [np.roll(inked, (down, across), (0, 1)) for down in range(-2, 3) for across in range(-2, 3)]
    )


@pytest.mark.parametrize("scale", [1, 1.5, 2])
@pytest.mark.parametrize("seed", range(3))
def test_spikes_gaps_and_ends_are_where_single_lines_have_them(seed, scale):
    rng, outlines = np.random.default_rng(seed), []
    for _ in range(70):
        x = np.arange(rng.choice([0, 300]), rng.choice([900, 2001]), rng.choice([1, 20]), float)
        y = 1 + 8 * np.exp(-x / 100) + rng.random(len(x)) / 10
        y[rng.integers(len(x))] += rng.choice([0, 0, 0, 0, 4])
        y[(x > 500) & (x < 600)] = np.nan
        outlines.append((x, np.minimum(y, 10)))
    assert all(fits_crowd(AXES, x) for x, _ in outlines)
    together, single = (Raster(round(320 * scale), round(220 * scale), scale) for _ in range(2))
    together.clear(WHITE)
    single.clear(WHITE)
    draw_crowd(together, AXES, outlines, [BLACK] * 69 + [RED])
    for x, y in outlines:
        xs, ys = strokes.to_pixels(AXES, x, y)
        top, bottom = strokes.column_extremes(single, AXES.area, xs, ys)
        strokes.fill_columns(single, AXES.area, top, bottom, BLACK)
    ours, theirs = (each.pixels[..., 1] < 128 for each in (together, single))
    assert ours.sum() > 1000
    assert not (ours & ~near(theirs)).any()
    assert not (theirs & ~near(ours)).any()
    assert (together.pixels[..., :3] == (255, 0, 0)).all(axis=2).sum() > 50, "the last is on top"


@pytest.mark.parametrize("x", [np.arange(5.0), np.arange(2002.0), np.arange(99.0)[::-1]])
def test_a_line_with_dots_or_outside_or_running_backwards_is_drawn_alone(x):
    assert not fits_crowd(AXES, x)
