"""Each kind of panel, of two runs that differ in every way: what it says, and what is saved."""

import io
from xml.etree import ElementTree

import numpy as np
import PIL.Image
import pytest
from playwright.sync_api import expect

import plotcast
import screens
from plotcast.viewer.panels import KINDS
from tests.support import python
from tests.viewer import unlike
from tests.viewer.fronts.web.pages import enlarged, panel, pixels, saved, saved_rows, says

# For each panel with a CSV: a column, and what the first run and the second have in it.
CELLS = {
    "val/loss": ("step", {"0", "10", "20", "30", "40"}, {"5", "25", "45", "65", "85"}),
    "*/loss": ("name", {"train/loss", "val/loss"}, {"train/loss", "val/loss"}),
    "curve": ("y", {"0.0", "1.0", "4.0"}, {"0.0", "1.0", "2.0", "3.0"}),
    "scatter": ("x", {"0.0", "1.0", "2.0"}, {"2.0", "3.0"}),
    "bars": ("label", {"cat", "dog"}, {"cat", "owl"}),
    "matrix": ("column", {"0", "1"}, {"0", "1", "2", "3"}),
    "confusion": ("true", {"cat", "dog"}, {"owl", "fox", "bee"}),
    "histogram": ("step", {"0", "10", "20", "30", "40"}, {"5", "25", "45", "65", "85"}),
    "histograms": ("row", {"query", "key"}, {"up", "down"}),
    "points": ("label", {"cat", "dog"}, {"owl", "dog"}),
    "tensors": ("tensor", {"weight"}, {"bias"}),
    "table": ("score", {""}, {"0.5", "1"}),
    "text": ("text", {"from the first"}, {"from the second"}),
    "workers": ("step", {"40"}, {"85"}),
}


@pytest.fixture
def both(serve, visit):
    unlike.record_both()
    viewer = serve("--allow-code")
    view = '{"styles":{"*/loss":{"together":"lines"}},"pinned":[["val/loss","scalar"]]}'
    yield visit(f"{viewer.url}#{view}")
    viewer.terminate()
    assert viewer.communicate(timeout=30)[1] == ""


def test_each_run_is_described_by_its_own_values(both):
    for title, first, second in (
        ("image", "0 to 0.01", "0 to 5,000"),
        ("video", "0 to 0.01 · 3 frames at 3 fps", "0 to 255 · 5 frames at 10 fps"),
        ("audio", "1 s at 8,000 Hz", "2 s at 16,000 Hz"),
        ("points", "30 points", "40 points · PCA keeps"),
        ("matrix", "2×2", "3×4"),
        ("confusion", "75.0% correct", "33.3% correct"),
        ("curve", "precision against recall", "true against false"),
        ("scatter", "height against width", "weight against age"),
    ):
        panel(both, title).scroll_into_view_if_needed()
        says(
            panel(both, title), f"steps 0 to 7, first · step 0: {first}, second · step 7: {second}"
        )


def test_each_save_of_each_kind_has_what_is_shown(both):
    expect(panel(both, "workers")).to_be_attached()
    keys = both.locator("main .panel").evaluate_all("all => all.map(({ panel }) => panel.key)")
    assert {kind for _, kind in keys} == set(KINDS)
    for name, kind in keys:
        shown = enlarged(both, title := name or kind)
        links = both.locator("#saves a")
        expect(links).to_have_text(["PNG", "SVG", "PDF", *["CSV"] * (title in CELLS)])
        png, svg, pdf = (saved(both, links.nth(n)).read_bytes() for n in range(3))
        assert ElementTree.fromstring(svg).tag.endswith("svg")
        assert pdf.startswith(b"%PDF")
        assert pdf.rstrip().endswith(b"%%EOF")
        if not (KINDS[kind].sheet or KINDS[kind].played_as):  # Those have controls in the page.
            small = [
                np.asarray(picture.convert("RGB").resize((40, 30), PIL.Image.Resampling.BOX), int)
                for picture in (
                    PIL.Image.open(io.BytesIO(png)),
                    PIL.Image.fromarray(pixels(shown).astype(np.uint8)),
                )
            ]
            assert abs(small[0] - small[1]).mean() < 3, title
        if title in CELLS:
            (column, *cells), rows = CELLS[title], saved_rows(both)
            found = [{r[column] for r in rows if r["run"] == run} for run in ("first", "second")]
            assert found == cells, title
        both.get_by_role("button", name="Close", exact=True).click()


def test_a_save_that_fails_is_no_file_and_its_message_has_no_token(start, visit):
    with plotcast.Publisher("job") as pub:
        pub.scalar("x", 1)
    broken = """
        from plotcast.cli.main import main
        from plotcast.viewer.export import documents
        documents.to_svg = lambda _: 1 / 0
        main()
    """
    viewer = start([*python(broken), "view", "--web"])
    page = visit(url := screens.printed_url(viewer.stderr))
    enlarged(page, "x")
    with page.expect_download() as download:
        page.get_by_role("link", name="SVG").click()
    assert download.value.failure()
    viewer.terminate()
    messages = viewer.communicate(timeout=30)[1]
    assert "ZeroDivisionError" in messages
    assert url.rpartition("=")[2] not in messages
