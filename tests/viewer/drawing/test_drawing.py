import math

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from plotcast.viewer.drawing import lettering, numbers, theme
from plotcast.viewer.drawing.pictures import display_range, to_pixels
from plotcast.viewer.drawing.reduction import envelope, extreme_blocks
from plotcast.viewer.drawing.scales import Span

FINITE = st.floats(allow_nan=False, allow_infinity=False)
STEPS = st.integers(-(2**63), 2**63 - 1)


def parsed(label):
    text = label.replace("−", "-").replace(",", "")
    return float(text.replace("k", "e3").replace("M", "e6").replace("G", "e9"))


@given(FINITE, FINITE, st.integers(2, 10))
def test_a_tick_label_says_where_the_tick_is(one, other, most):
    span = Span.around(*sorted((one, other)), 0.04)
    ticks = span.ticks(most)
    assert ticks
    for share, label in ticks:
        assert span.share(parsed(label)) == pytest.approx(share, abs=0.02)
    assert 0 <= span.share(one) <= 1


@given(STEPS, st.integers(1, 10**6) | st.integers(1, 2**63))
@example(72_057_594_037_924_000, 5000)
def test_step_ticks_are_exact_at_any_size(first, length):
    for share, label in Span(0, float(length)).step_ticks(5, first):
        plain = label.replace("−", "-").replace(",", "")
        step = int(plain) if plain.lstrip("-").isdigit() else round(parsed(label))
        assert (step - first) / length == pytest.approx(share, abs=0.001)


@pytest.mark.parametrize(
    ("value", "text"),
    [(0.123456, "0.1235"), (-1e-8, "−1e−8"), (12345.6, "12,346"), (math.nan, "NaN"), (0, "0")],
)
def test_numbers(value, text):
    assert numbers.number(value) == text


@given(st.integers(0, 2**32), st.integers(1, 300))
def test_the_envelope_holds_every_point(seed, columns):
    rng = np.random.default_rng(seed)
    xs, ys = np.sort(rng.random(2000) ** 3) * columns, rng.standard_cauchy(2000)
    low, high = envelope(xs, ys, columns)
    assert (low[xs.astype(int)] <= ys).all()
    assert (ys <= high[xs.astype(int)]).all()
    assert (np.nanmin(low), np.nanmax(high)) == (ys.min(), ys.max())


def test_a_reduced_matrix_keeps_both_kinds_of_spike_and_nan():
    matrix = np.full((1000, 1000), 5.0)
    matrix[3, 3], matrix[500, 500], matrix[999, 999] = 90, -1, np.nan
    reduced = extreme_blocks(matrix, 10, 10)
    np.testing.assert_array_equal(reduced.diagonal()[[0, 5, 9]], [90, -1, np.nan])


@pytest.mark.parametrize(
    ("values", "levels"),
    [
        (np.array([0, 7, 255], np.uint8), [0, 7, 255]),
        ([0, 0.5, 1.000001], [0, 128, 255]),
        ([-1e-7, 0.2, 0.4], [0, 51, 102]),
        ([-1, 0, 1], [0, 128, 255]),
        ([0.0, 100, 255], [0, 100, 255]),
        ([False, True, True], [0, 255, 255]),
        ([0, np.nan, 1], [0, 0, 255]),
        ([0, 0.6, 1.2], [0, 128, 255]),
        ([0, 1e-4, 2e-4], [0, 128, 255]),
        (np.array([0, 2, 4], np.int64), [0, 128, 255]),
        (np.array([0, 30000, 60000], np.uint16), [0, 128, 255]),
        ([-2.0, 0.5, 3], [0, 128, 255]),
        ([0.0, 0, 0], [0, 0, 0]),
    ],
)
def test_the_image_scaling_rule(values, levels):
    batch = np.reshape(values, (1, 1, 3, 1))
    assert to_pixels(batch, display_range(batch))[0, 0, :, 0].tolist() == levels


def test_text_is_never_markup_and_different_names_look_different():
    names = ["a b", "a_b", "$$", "$x$", "x", r"$\nope$", "损失", "准确", "a\nb", "ab", "<b>x</b>"]
    pictures = [lettering.bitmap(name, 13, theme.LIGHT.ink, "bold") for name in names]
    assert len({picture.tobytes() for picture in pictures}) == len(names)
    assert lettering.width("$x$", 13, "bold") > 2 * lettering.width("x", 13, "bold")
