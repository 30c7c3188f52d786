import csv
import io
import shutil
from xml.etree import ElementTree

import numpy as np
import PIL.Image
import pypdf
import pytest

from plotcast.viewer.export.documents import write_csv, write_pdf, write_png, write_svg
from tests.support import require, succeed

NAME = "--><script>$x$ 损失"


def rows_of(panels, key):
    text = b"".join(write_csv(panels, key)).decode("utf-8-sig")
    return list(csv.reader(io.StringIO(text, newline="")))


@pytest.mark.parametrize("suffix", ["svg", "pdf"])
def test_vectors_look_like_the_pixels(pub, panels, suffix):
    require(shutil.which("pdftoppm") and shutil.which("rsvg-convert"), "poppler and librsvg")
    pub.style(NAME, xlim=(100, 15_000), trend=1)
    for step, noise in enumerate(np.random.default_rng(0).random(20_000)):
        pub.scalar(NAME, step / 5000 + noise)
    pub.matrix("matrix", np.arange(12).reshape(3, 4), rows=["a", "b", "c"])
    pub.confusion("confusion", [0, 1, 1], [0, 1, 0])
    for key in panels().keys:
        with open(f"plot.{suffix}", "wb") as file:
            file.writelines(
                write_svg(panels(), key) if suffix == "svg" else write_pdf(panels(), [key])
            )
        if suffix == "svg":
            tags = {each.tag.partition("}")[2] for each in ElementTree.parse("plot.svg").iter()}
            assert "script" not in tags
            assert ("image" in tags) == (key.kind in ("matrix", "confusion"))
            succeed(["rsvg-convert", "-w", "1440", "-o", "plot.png", "plot.svg"])
        else:
            succeed(["pdftoppm", "-r", "144", "-png", "-singlefile", "plot.pdf", "plot"])
        pictures = ("plot.png", io.BytesIO(b"".join(write_png(panels(), key))))
        vector, raster = (
            np.asarray(PIL.Image.open(each).convert("RGB").reduce(16), int)[1:-1, 1:-1]
            for each in pictures
        )
        assert np.ptp(raster) > 50
        assert abs(vector - raster).max() < 50, key


def test_a_pdf_has_a_page_of_real_text_for_each_panel(pub, panels):
    pub.scalars({"a": 1, "$b$": 2})
    document = pypdf.PdfReader(io.BytesIO(b"".join(write_pdf(panels(), panels().keys))))
    texts = [page.extract_text() for page in document.pages]
    assert len(texts) == 3
    assert "$b$" in texts[0]
    assert "workers" in texts[2]


def test_csv_has_exact_numbers_and_no_formulas(pub, controls, panels):
    values = [0.1 + 0.2, -1e-300, np.inf, *range(25_000)]
    for step, value in enumerate(values):
        pub.scalar("=1+1", value, 2**60 + step)
    pub.text("text", ' @SUM(A1)\n"next", line')
    pub.table("table", {"+a": ["-b", -2]})
    scalar, table, text, _ = panels().keys
    header, *rows = rows_of(panels(), scalar)
    assert header == ["run", "worker", "name", "step", "time", "value"]
    assert rows[1][:4] == ["test", "0", "'=1+1", str(2**60 + 1)]
    assert [float(row[5]) for row in rows] == values
    assert [row[5] for row in rows_of(panels(), table)] == ["'+a", "'-b", "-2"]
    assert rows_of(panels(), text)[1][5] == '\' @SUM(A1)\n"next", line'


@pytest.mark.parametrize(
    ("log", "rows"),
    [
        (lambda p: p.histogram("n", counts=[5], edges=[0, 1]), ["low,high,count", "0.0,1.0,5"]),
        (lambda p: p.matrix("n", [[7]], rows=["r"]), ["row,column,value", "r,0,7"]),
        (lambda p: p.confusion("n", ["a"], ["a"]), ["true,predicted,count", "a,a,1"]),
        (lambda p: p.curve("n", [1], {"a": [2]}), ["line,x,y", "a,1.0,2.0"]),
        (lambda p: p.scatter("n", [1], [2], color=["c"]), ["x,y,color", "1.0,2.0,c"]),
        (lambda p: p.scatter("n", [1], [2]), ["x,y,color", "1.0,2.0,"]),
        (lambda p: p.bars("n", {"a": 2}), ["label,value", "a,2.0"]),
        (lambda p: p.histograms("n", [[0, 8]]), ["row,low,high,count", "0,0.0,1.0,1"]),
        (
            lambda p: p.tensors("n", {"w": [1, 3]}),
            ["tensor,min,max,mean,std,nonfinite,size", "w,1.0,3.0,2.0,1.0,0,2"],
        ),
    ],
)
def test_csv_of_each_kind(pub, panels, log, rows):
    log(pub)
    assert [",".join(row[5:]) for row in rows_of(panels(), panels().keys[0])[:2]] == rows
