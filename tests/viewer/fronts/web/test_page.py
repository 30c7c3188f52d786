"""The page, in real browsers."""

import contextlib
import csv
import re
import signal
from urllib.parse import urlsplit
from xml.etree import ElementTree

import numpy as np
import PIL.Image
import pypdf
import pytest
from playwright.sync_api import expect

import plotcast
from tests.support import wait_until
from tests.viewer.fronts.web.pages import (
    BLUE,
    GREEN,
    LINE,
    RED,
    SECOND_LINE,
    area_of,
    in_both_browsers,
    panel,
    pixels,
    says,
    show,
    shows,
    view_of,
)
from tests.viewer.fronts.web.proxy import Proxy


@in_both_browsers
def test_it_waits_and_then_updates(pub, page):
    expect(page.locator("#empty")).to_contain_text("Waiting for data")
    for colour in (RED, GREEN):
        show(pub, colour)
        shows(page, colour)
    expect(page.locator("#status")).to_have_text("live")
    pub.close()
    expect(page.locator("#roster")).to_contain_text("finished")


@in_both_browsers
def test_dragging_zooms_down_to_raw_points_and_the_address_keeps_it(pub, page, visit):
    for step in range(1_000_000):
        pub.scalar("loss", 7.25 if step == 654_321 else 0)
    loss = panel(page, "loss")
    says(loss, "step 999,999")
    corner = loss.bounding_box()
    middle, y = corner["x"] + corner["width"] / 2 + 15, corner["y"] + 100

    def limits():
        return view_of(page).get("styles", {}).get("loss", {}).get("xlim", (0, 1e6))

    def spike():
        return corner["x"] + int(abs(pixels(loss)[120] - LINE).max(axis=1).argmin())

    for most in (100_000, 10_000, 150):
        x = spike()
        page.mouse.move(x - 12, y)
        page.mouse.down()
        page.mouse.move(x + 12, y, steps=3)
        page.mouse.up()
        page.mouse.move(0, 0)
        wait_until(lambda most=most: np.ptp(limits()) < most and abs(spike() - middle) < 40)
    again = visit(page.evaluate("location.href"))
    says(panel(again, "loss"), "zoomed")
    again.mouse.move(spike(), y)
    expect(again.get_by_role("tooltip").first).to_contain_text(re.compile("step 654,321.*7.25"))
    if page.context.browser.browser_type.name == "firefox":  # Playwright's are two single ones
        loss.dispatch_event("dblclick")
    else:
        loss.dblclick()
    wait_until(lambda: view_of(page) == {})
    says(panel(again, "loss"), "zoomed")


@in_both_browsers
def test_each_tab_has_its_own_filter_toggles_and_pause(pub, viewer, page, visit):
    other = visit(viewer.url)
    with plotcast.Publisher("test", worker=1) as second:
        for step in range(50):
            pub.scalar("train/loss", step)
            second.scalar("train/loss", -step)
    show(pub, RED)
    page.get_by_label("Filter by name").fill("LOSS")
    expect(page.locator("main .panel")).to_have_count(1)
    wait_until(lambda: area_of(panel(page, "train/loss"), SECOND_LINE) > 300)
    page.get_by_title("Show or hide worker 1").click()
    wait_until(lambda: area_of(panel(page, "train/loss"), SECOND_LINE) == 0)
    page.get_by_role("button", name="Pause").click()
    expect(page.locator("#status")).to_have_text("paused")
    # The page says so at once. The address has it only once the viewer has paused.
    wait_until(lambda: view_of(page).get("paused"))
    pub.scalar("train/loss", 0, 777)
    says(panel(other, "train/loss"), "step 777")
    assert area_of(panel(other, "train/loss"), SECOND_LINE) > 100
    shows(other, RED)
    page.get_by_role("button", name="Log").click()
    says(panel(page, "train/loss"), "1 not above 0, step 49")
    page.get_by_role("button", name="Pause").click()
    says(panel(page, "train/loss"), "step 777")
    assert view_of(other) == {}


@in_both_browsers
def test_a_click_counts_though_a_new_plot_arrives_in_the_middle_of_it(pub, page):
    page.get_by_label("Filter by name").fill("train/")
    pub.scalar("train/a", 1)
    wait_until(lambda: view_of(page))
    says(panel(page, "train/a"), "step 0")
    expect(page.locator("main .panel")).to_have_count(1)
    panel(page, "train/a").hover()
    panel(page, "train/a").get_by_role("button", name="Pin").hover()
    page.mouse.down()
    pub.scalar("train/b", 1)
    expect(page.locator("main .panel")).to_have_count(2)
    page.mouse.up()
    wait_until(lambda: view_of(page).get("pinned"))


def test_runs_can_be_toggled(pub, page):
    pub.scalar("x", 1, step=1)
    with plotcast.Publisher("other") as other:
        other.scalar("x", 2, step=2)
    says(panel(page, "x"), "step 2")
    page.get_by_title("Show or hide other").click()
    says(panel(page, "x"), "step 1")


@pytest.mark.parametrize("strip", [True, False], ids=["stripped", "passed on"])
def test_it_reconnects_through_a_tunnel_under_a_prefix(pub, viewer, visit, strip):
    with contextlib.closing(Proxy(viewer.url, "/user/a" if strip else "")) as proxy:
        show(pub, RED)
        path = "/user/a/" if strip else "/user/a"
        page = visit(f"http://localhost:{proxy.port}{path}?{urlsplit(viewer.url).query}")
        shows(page, RED)
        page.get_by_label("Filter by name").fill("pict")
        expect(page.locator("main .panel")).to_have_count(1)
        proxy.cut()
        expect(page.locator("#stale")).to_contain_text("No contact with the viewer since")
        assert page.title().startswith("(stale)")
        show(pub, GREEN)
        proxy.is_cut = False
        shows(page, GREEN)
        expect(page.locator("#stale")).to_be_hidden()
        expect(page.locator("main .panel")).to_have_count(1)
        assert all(path.startswith("/user/a") for path in proxy.paths)


def test_a_frozen_viewer_shows_as_stale_and_a_restarted_one_is_found(
    monkeypatch, pub, serve, visit
):
    monkeypatch.setenv("PLOTCAST_WEB_TOKEN", "a-token-that-stays")
    first = serve()
    page = visit(first.url)
    show(pub, RED)
    shows(page, RED)
    first.send_signal(signal.SIGSTOP)
    expect(page.locator("#status")).to_have_text("stale")
    first.send_signal(signal.SIGCONT)
    expect(page.locator("#status")).to_have_text("live")
    show(pub, BLUE)
    assert pub.flush(30)
    first.terminate()
    expect(page.locator("#stale")).to_contain_text("The viewer ended")
    shows(page, BLUE)
    first.wait(30)
    serve("--port", str(urlsplit(first.url).port))
    show(pub, GREEN)
    shows(page, GREEN)


def test_without_the_token_the_browser_gets_nothing(pub, viewer, visit):
    pub.scalar("secret", 1)
    for url in (viewer.url.partition("?")[0], viewer.url[:-1]):
        page = visit(url)
        expect(page.locator("body")).to_contain_text("The token is missing or wrong")
        assert "secret" not in page.content()


@in_both_browsers
def test_names_that_look_like_markup_stay_text(viewer, page):
    markup = '<img src=x onerror="document.title=1">'
    names = [f"<b>x</b>/{markup}", "</script>", "$$", "损失 (%)", "__proto__", "a b", "a_b", "../x"]
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    with plotcast.Publisher(markup, worker=markup) as odd, plotcast.Publisher(markup) as plain:
        for name in names:
            odd.scalar(name, 1)
        plain.scalar(names[0], 2)
        expect(page.locator("main .panel")).to_have_count(len(names) + 1)
        assert set(names) < set(
            page.locator("main .panel").evaluate_all("a => a.map(p => p.dataset.title)")
        )
        expect(page.locator("h1")).to_contain_text(markup)
        expect(page.locator("#roster")).to_contain_text(markup)
        expect(page.get_by_role("heading", name="<b>x<", exact=True)).to_be_visible()
        first = panel(page, names[0])
        says(first, "step 0")
        first.hover()
        expect(first.get_by_role("tooltip")).to_contain_text(markup)
        first.press("Enter")
        page.get_by_label("Plot with").fill(markup + "?")
        page.keyboard.press("Enter")
        expect(page.locator("#notice")).to_contain_text(markup)
        page.reload()
        says(panel(page, names[0], "#detail"), "step 0")
    assert page.locator("img, body script, h2 b").count() == 0
    assert all(
        url.startswith(viewer.url.partition("?")[0]) and url[-2:] != "/x" for url in requests
    )


@in_both_browsers
def test_the_keyboard_alone_enlarges_restyles_reads_and_steps_back(pub, page):
    for step in range(1, 6):
        pub.scalar("loss", step * 1.5, step)
    for colour in (RED, GREEN):
        show(pub, colour)
        shows(page, colour)
    for _ in range(30):
        if page.evaluate("document.activeElement.matches('.panel')"):
            break
        page.keyboard.press("Tab")
    page.keyboard.press("s")
    says(panel(page, "loss"), "smoothed 0.6")
    page.keyboard.press("Enter")
    says(panel(page, "loss", "#detail"), "smoothed 0.6")
    page.keyboard.press("ArrowLeft")
    expect(page.locator("#detail").get_by_role("tooltip")).to_contain_text(
        re.compile("step 5.*7.5")
    )
    page.keyboard.press("Escape")
    expect(panel(page, "loss")).to_be_focused()
    page.keyboard.press("ArrowRight")
    expect(panel(page, "picture")).to_be_focused()
    page.keyboard.press(",")
    shows(page, RED)
    page.keyboard.press("Space")
    shows(page, GREEN)
    page.keyboard.press("/")
    page.keyboard.type("pic")
    expect(page.locator("main .panel")).to_have_count(1)


@in_both_browsers
def test_the_form_changes_the_style_and_names_a_mistake(pub, page):
    pub.style("loss", trend=2)
    for step in range(2000):
        pub.scalar("loss", step)
    panel(page, "loss").hover()
    panel(page, "loss").get_by_role("button", name="Enlarge").click()
    form, large = page.locator("#options"), panel(page, "loss", "#detail")
    expect(form.get_by_label("Trend")).to_have_value("2")
    form.get_by_label("Trend").select_option("line")
    form.get_by_label("Last points").fill("1,500")
    form.get_by_label("Log y").check()
    says(large, "last 1,500, trend of degree 1")
    for low, high, said in (
        ("5", "1", "ascending"),
        ("1,500", "9", "could be 1500 or 1.5"),
        ("half", "1", "is not a number"),
    ):
        form.get_by_label("y from").fill(low)
        form.get_by_label("y to").fill(high)
        page.keyboard.press("Enter")
        expect(page.locator("#notice")).to_contain_text(said)
    form.get_by_role("button", name="Reset").click()
    says(large, "step 1,999, trend of degree 2")


def test_a_panel_is_saved_in_each_format(pub, page):
    for value in (0.1, 0.2):
        pub.scalar("train/loss", value)
    says(panel(page, "train/loss"), "step 1")
    panel(page, "train/loss").press("Enter")

    def saved(link, name):
        with page.expect_download() as download:
            link.click()
        assert download.value.suggested_filename == name
        return download.value.path()

    png, svg, pdf, table = (
        saved(page.locator("#saves").get_by_text(suffix.upper()), f"train.loss.{suffix}")
        for suffix in ("png", "svg", "pdf", "csv")
    )
    with PIL.Image.open(png) as picture:
        assert LINE in {colour for _, colour in picture.getcolors(1 << 20)}
    assert ElementTree.parse(svg).getroot().tag.endswith("svg")
    assert "train/loss" in pypdf.PdfReader(pdf).pages[0].extract_text()
    rows = csv.DictReader(table.read_text("utf-8-sig").splitlines())
    assert [row["value"] for row in rows] == ["0.1", "0.2"]
    page.keyboard.press("Escape")
    assert len(pypdf.PdfReader(saved(page.locator("#save-all"), "plots.pdf")).pages) == 2


def test_it_is_sharp_on_hidpi_follows_the_dark_setting_and_fits_a_phone(pub, viewer, visit):
    pub.scalars({"a": 1, "b": 2})
    phone = {"viewport": {"width": 390, "height": 700}, "device_scale_factor": 3}
    page = visit(viewer.url, color_scheme="dark", **phone)
    first = panel(page, "a")
    says(first, "step 0")
    width = first.bounding_box()["width"]
    assert first.locator("canvas").first.evaluate("canvas => canvas.width") == 3 * width > 1000
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert np.median(pixels(first)) < 50
    page.get_by_role("button", name="Light").click()
    wait_until(lambda: np.median(pixels(first)) > 240)


def test_only_panels_in_sight_are_drawn_and_loss_is_among_them(pub, page):
    pub.scalars({f"a/{number}": 1 for number in range(1000)} | {"z/loss": 1})
    says(panel(page, "z/loss"), "step 0")
    expect(panel(page, "z/loss")).to_be_in_viewport()
    expect(page.locator("main .panel")).to_have_count(1002)
    panel(page, "a/999").scroll_into_view_if_needed()
    says(panel(page, "a/999"), "step 0")
    assert page.locator(".painted").count() < 60


def test_a_damaged_address_is_reset_with_a_notice(pub, viewer, visit):
    show(pub, RED)
    page = visit(viewer.url + '#{"style":{"smoothing":7}}')
    expect(page.locator("#notice")).to_contain_text("damaged")
    shows(page, RED)


@in_both_browsers
def test_the_slider_reaches_every_frame_of_a_recording(serve, visit):
    with plotcast.Publisher(record="r") as pub:
        for step in range(100):
            show(pub, {7: RED, 99: GREEN}.get(step, BLUE))
    page = visit(serve("./r").url)
    shows(page, GREEN)
    panel(page, "picture").press("Enter")
    page.get_by_label("Frame").fill("7")
    shows(page, RED, within="#detail")
