"""The headless front's pictures and its progress."""

import io
from pathlib import Path

import numpy as np
import PIL.Image
import pytest

from benchmarks.histories import curves, names_of, record
from plotcast.sources.archive import Archive
from plotcast.viewer.drawing.raster import to_png
from plotcast.viewer.fronts import headless


@pytest.mark.parametrize("shape", [(1, 1), (1, 7), (33, 5)])
def test_a_png_has_exactly_the_pixels(shape):
    pixels = np.random.default_rng(0).integers(256, size=(*shape, 4), dtype=np.uint8)
    with PIL.Image.open(io.BytesIO(to_png(pixels))) as picture:
        picture.verify()
    with PIL.Image.open(io.BytesIO(to_png(pixels))) as picture:
        np.testing.assert_array_equal(np.asarray(picture), pixels[..., :3])


@pytest.mark.slow
def test_drawing_many_plots_says_how_far_it_is(monkeypatch, capsys):
    record("r", curves(names_of(100), 3, 1))
    monkeypatch.setattr(headless, "_PROGRESS_SECONDS", 0)
    headless.Headless(Archive(["r"]).catalog(for_drawing=True), Path("out"), "", int).close()
    said = capsys.readouterr().err
    assert "drawing 100 plots" in said
    assert "drew 99 of 100 plots" in said
    assert len(list(Path("out/plots").iterdir())) == 100
