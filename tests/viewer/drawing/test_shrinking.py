import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from plotcast.viewer.drawing import shrinking
from plotcast.viewer.drawing.reduction import count_nonfinite, finite_range
from plotcast.viewer.drawing.shrinking import shrunk


@pytest.fixture
def all_are_large(monkeypatch):
    monkeypatch.setattr(shrinking, "_LARGE_PIXELS", 0)
    monkeypatch.setattr(shrinking, "PIECE_VALUES", 200)


@settings(max_examples=60)
@given(st.integers(0, 2**32), st.sampled_from(["u1", "i2", "?", "f2", "f4", "f8"]), st.booleans())
def test_a_pixel_is_the_mean_of_its_block_and_no_odd_value_is_lost(all_are_large, seed, kind, rgb):
    rng = np.random.default_rng(seed)
    rows, columns, height, width = *rng.integers(8, 40, 2), *rng.integers(1, 8, 2)
    batch = rng.integers(0, 256, (2, rows, columns, 3 if rgb else 1)).astype(kind)
    batch *= np.array(7e305 if kind == "f8" else 1, kind)  # a sum of these overflows
    for odd in (np.nan, np.inf, -np.inf) if kind[0] == "f" else ():
        batch.flat[rng.integers(batch.size)] = odd
    means, bad = shrunk(batch, height, width)
    assert (bad is None) == (kind[0] != "f")
    for n, row, column in np.ndindex(2, height, width):
        block = batch[n, row * rows // height : (row + 1) * rows // height]
        block = block[:, column * columns // width : (column + 1) * columns // width]
        assert bad is None or bad[n, row, column] == (not np.isfinite(block).all())
        for channel, mean in enumerate(means[n, row, column]):
            finite = block[..., channel][np.isfinite(block[..., channel])].astype(float)
            expected = (finite / max(1, len(finite))).sum()
            assert mean == pytest.approx(expected, abs=0.501 if kind == "u1" else 1e-9, rel=1e-9)


def test_transparent_pixels_lend_no_colour(all_are_large):
    batch = np.zeros((1, 4, 4, 4), np.uint8)
    batch[0, :2], batch[0, 2:] = (255, 0, 0, 0), (0, 200, 0, 254)
    assert shrunk(batch, 1, 1)[0].tolist() == [[[[0, 200, 0, 127]]]]


@pytest.mark.parametrize("shape", [(1, 2048, 2048, 4), (1, 1, 1 << 24, 1), (1, 1 << 24, 1, 1)])
def test_nothing_near_a_copy_is_made_whatever_the_shape(shape):
    batch = np.ones(shape, np.float32)
    batch.flat[[5, -5, 77]] = np.nan, -np.inf, 3
    tracemalloc.start()
    try:
        found = finite_range(batch), count_nonfinite(batch), shrunk(batch, 100, 100)[1].sum()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert found == ((1, 3), 2, 2)
    assert peak < batch.nbytes / 4
