"""The flame graph in the page."""

import re
import sys
from pathlib import Path

from playwright.sync_api import expect

from tests.analysis.profile.simulated import own, simulate, waits
from tests.viewer.fronts.web.pages import in_both_browsers, panel, point_at

MARKUP = "<img src=x onerror=alert(1)>"


def box(page, text):
    return page.locator("#profile .flames button", has_text=text)


def width_of(locator):
    return locator.bounding_box()["width"]


@in_both_browsers
def test_it_follows_the_zoomed_steps_and_widens_a_box(serve, visit):
    usual = {own(10): 0.05, waits(11, "device"): 0.05}
    slow = usual | {f"{own(9)}\n{own(88, MARKUP)}": 0.1}
    simulate([usual] * 1000 + [slow] * 1000, loader=lambda _: {own(31, "decode"): 1})
    page = visit(serve("plotcast-runs").url)
    expect(panel(page, "loss")).to_contain_class("painted")  # Until then, a drag zooms nothing.
    page.keyboard.press("F")
    expect(page.locator("#profile-summary")).to_contain_text("150 ms a step over steps")
    graph = width_of(page.locator("#profile .flames").first)
    assert 0.28 < width_of(box(page, MARKUP)) / graph < 0.39
    expect(box(page, "decode, train.py:31")).to_be_visible()
    box(page, "waiting for the device").hover()
    expect(page.locator("#profile-reading")).to_contain_text(re.compile(r"3\d% ± \d, .* a step"))
    box(page, MARKUP).click()
    expect(box(page, "waiting for the device")).to_have_count(0)
    assert width_of(box(page, MARKUP)) > 0.99 * graph
    page.keyboard.press("Escape")
    point_at(page, panel(page, "loss"), across=0.25)
    page.mouse.down()
    point_at(page, panel(page, "loss"), across=0.45)
    page.mouse.up()
    expect(page.locator("#profile-summary")).to_contain_text("100 ms a step over steps")
    expect(box(page, MARKUP)).to_have_count(0)
    expect(box(page, "waiting for the device")).to_have_count(1)
    page.get_by_label("Close the profile").click()
    expect(page.locator("#profile")).to_be_hidden()


def test_a_live_job_shows_its_lines_of_source(start, serve, visit):
    Path("train.py").write_text(
        "import time, plotcast\npub = plotcast.Publisher('job')\n"
        "for step in range(2000):\n    time.sleep(0.05)  # <b>slow</b>\n    pub.scalar('loss', 1)\n"
    )
    page = visit(serve().url)
    page.get_by_role("button", name="Profile").click()
    expect(page.locator("#profile-graphs")).to_have_attribute("data-empty", "There is no run.")
    start([sys.executable, "train.py"])
    expect(box(page, "train.py:4").locator("code")).to_have_text("time.sleep(0.05)  # <b>slow</b>")
