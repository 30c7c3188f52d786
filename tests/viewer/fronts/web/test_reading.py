"""What the page does without the viewer: read-outs, tables and text."""

import contextlib
import re
import signal
from urllib.parse import urlsplit

import numpy as np
import PIL.Image
import pypdf
from playwright.sync_api import expect

import plotcast
from tests.support import wait_until
from tests.viewer.fronts.web.pages import (
    in_both_browsers,
    panel,
    pixels,
    point_at,
    saved,
    says,
    view_of,
)
from tests.viewer.fronts.web.proxy import Proxy


@in_both_browsers
def test_the_read_out_is_exact_and_needs_no_viewer(pub, viewer, page):
    first = 2**60
    for step in range(50):
        pub.scalar("x", step / 3, first + step)
    says(panel(page, "x"), f"step {first + 49:,}")
    point_at(page, panel(page, "x"), 0.3)
    reading = panel(page, "x").locator(".reading")
    expect(reading.locator(".value")).to_have_count(1)
    viewer.send_signal(signal.SIGSTOP)
    try:
        steps = set()
        for across in (0.4, 0.5, 0.6):
            point_at(page, panel(page, "x"), across)
            step = int(re.search(r"step ([\d,]+)", reading.inner_text())[1].replace(",", ""))
            assert float(reading.locator(".value").inner_text()) == (step - first) / 3
            steps.add(step)
        assert len(steps) == 3
    finally:
        viewer.send_signal(signal.SIGCONT)


def test_the_nearest_line_leads_the_best_is_there_and_the_rest_are_counted(serve, visit):
    for number in range(40):
        with plotcast.Publisher(f"run{number}") as pub:
            for step in range(3):
                pub.scalar("x", number, step)
    page = visit(serve().url)
    says(panel(page, "x"), "step 2")
    expect(page.locator("#runs .count")).to_have_text("40 runs")
    point_at(page, panel(page, "x"), 0.55, 0.8)
    reading = panel(page, "x").locator(".reading")
    expect(reading).to_contain_text(re.compile("run3939highest.*and 2\\d more lines"))
    values = list(map(float, reading.locator(".value").all_inner_texts()))
    distances = [abs(value - values[0]) for value in values]
    assert (values[0] < 10, distances) == (True, sorted(distances))


def test_a_line_too_long_to_send_says_so_until_it_is_zoomed(pub, page):
    for step in range(200_000):
        pub.scalar("x", step)
    says(panel(page, "x"), "step 199,999")
    point_at(page, panel(page, "x"))
    expect(panel(page, "x").locator(".reading")).to_contain_text("Zoom in for all")
    page.mouse.down()
    point_at(page, panel(page, "x"), 0.55)
    page.mouse.up()
    says(panel(page, "x"), "zoomed")
    point_at(page, panel(page, "x"))
    expect(panel(page, "x").locator(".value")).to_have_count(1)
    expect(panel(page, "x").locator(".note")).to_have_count(0)


@in_both_browsers
def test_linked_panels_share_the_cursor_and_the_zoom(pub, page):
    for step in range(100):
        pub.scalars({"a": step, "b": -step}, step)
    says(panel(page, "b"), "step 99")
    page.get_by_role("button", name="Link").click()
    wait_until(lambda: view_of(page).get("linked"))
    point_at(page, panel(page, "a"))
    expect(panel(page, "b").locator(".value")).to_have_count(1)
    a, b = (float(panel(page, name).locator(".value").inner_text()) for name in "ab")
    assert 30 < a == -b < 70
    page.keyboard.press("+")
    says(panel(page, "b"), "zoomed")
    page.get_by_role("button", name="Link").click()
    wait_until(lambda: view_of(page) == {})


def test_another_scalar_goes_on_x_and_outliers_off_y(pub, page):
    for step in range(100):
        pub.scalars({"loss": 1e6 if step == 0 else 1 + step % 2, "tokens": 1000 * step}, step)
    says(panel(page, "loss"), "step 99")
    page.get_by_label("On x, for all panels").focus()
    page.get_by_label("On x, for all panels").select_option("tokens")
    page.get_by_role("button", name="No outliers").click()
    says(panel(page, "loss"), "1 outlier")
    point_at(page, panel(page, "loss"))
    expect(panel(page, "loss").locator(".reading")).to_contain_text(
        re.compile(r"step (\d+)\s+·\s+tokens \1,000")
    )


def test_a_pinned_panel_comes_first(pub, page):
    pub.scalars({"loss": 1, "z/last": 2})
    panel(page, "z/last").hover()
    panel(page, "z/last").get_by_role("button", name="Pin").click()
    expect(page.locator("main .panel").first).to_have_attribute("data-title", "z/last")
    wait_until(lambda: view_of(page))
    page.reload()
    says(page.locator("main .panel").first, "pinned")


@in_both_browsers
def test_a_table_is_sorted_and_searched_whole_and_text_is_never_cut(pub, page):
    long = "word " * 5000 + "<b>end</b>"
    values = [10, 2**60 + 1, float("nan"), 2**60, *range(-300, 0)]
    pub.table("rows", [{"name": f"row {n}", "value": each} for n, each in enumerate(values)])
    pub.text("words", long)
    rows = panel(page, "rows")
    expect(rows).to_contain_text("1–100 of 304")
    for _ in range(2):
        rows.get_by_role("button", name="value").click()
    assert rows.locator("td.number").all_inner_texts()[:4] == [
        f"{2**60 + 1}",
        f"{2**60}",
        "10",
        "-1",
    ]
    rows.get_by_role("searchbox").fill("ROW  250")
    expect(rows.locator("tbody tr")).to_have_text(["row 250-54"])
    expect(panel(page, "words").locator("td").last).to_have_text(long)


def test_patched_pictures_equal_those_drawn_anew_and_take_few_bytes(pub, viewer, visit):
    with contextlib.closing(Proxy(viewer.url)) as proxy:
        page = visit(f"http://127.0.0.1:{proxy.port}/?{urlsplit(viewer.url).query}")
        values = np.random.default_rng(0).normal(size=2020)
        for step, value in enumerate(values[:2000]):
            pub.scalar("x", value, step)
        says(panel(page, "x"), "step 1,999")
        point_at(page, panel(page, "x"))
        expect(panel(page, "x").locator(".value")).to_have_count(1)
        page.mouse.move(0, 0)
        before = proxy.received
        for step in range(2000, 2020):
            pub.scalar("x", values[step], step)
            says(panel(page, "x"), f"step {step:,}")
        assert proxy.received - before < 20 * 5000
        fresh = visit(viewer.url)
        says(panel(fresh, "x"), "step 2,019")
        assert (pixels(panel(page, "x")) == pixels(panel(fresh, "x"))).all()


def test_saves_have_the_size_on_screen_all_rows_and_only_what_passes_the_filter(pub, page):
    pub.scalar("loss", 1)
    pub.table("rows", [{"name": f"row{n}"} for n in range(120)])
    says(panel(page, "loss"), "step 0")
    panel(page, "loss").press("Enter")
    large = panel(page, "loss", "#detail")
    says(large, "step 0")
    with PIL.Image.open(saved(page, page.locator("#saves").get_by_text("PNG"))) as picture:
        box = large.bounding_box()
        assert abs(picture.width / picture.height - box["width"] / box["height"]) < 0.01
    page.keyboard.press("Escape")
    page.get_by_label("Filter by name").fill("rows")
    expect(page.locator("main .panel")).to_have_count(1)
    pages = pypdf.PdfReader(saved(page, page.locator("#save-all"))).pages
    text = "\n".join(each.extract_text() for each in pages)
    assert (re.findall(r"row(\d+)", text), "loss" in text) == ([*map(str, range(120))], False)


def test_a_title_that_the_viewer_has_no_font_for_is_left_to_the_browser(pub, page):
    name = "\U00013000 loss"  # a hieroglyph
    pub.scalars({name: 1, "plain": 1})
    says(panel(page, "plain"), "step 0")
    expect(panel(page, name).locator(".title")).to_be_visible()
    expect(panel(page, "plain").locator(".title")).to_be_hidden()
