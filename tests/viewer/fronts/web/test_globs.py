"""Thousands of names in the page."""

import re

from playwright.sync_api import expect

from plotcast.viewer.fronts.web.tab import MOST_LISTED
from tests.support import wait_until
from tests.viewer.fronts.web.pages import in_both_browsers, panel, point_at, saved, says, view_of

GLOB = "layer*/norm"


def log(pub, layers, steps):
    for step in steps:
        pub.scalars(
            {f"layer{n}/norm": 50 if (n, step) == (3, 5) else 1 for n in range(layers)}, step
        )


@in_both_browsers
def test_one_click_gathers_a_glob_which_stays_in_the_address_and_can_be_undone(pub, page):
    log(pub, 40, range(10))
    member, gathered = panel(page, "layer30/norm"), panel(page, GLOB)
    point_at(page, member)
    member.get_by_role("button", name=f"All {GLOB}").click()
    says(gathered, "40 names")
    expect(gathered).to_be_focused()
    expect(member).to_have_count(0)
    wait_until(lambda: view_of(page) == {"styles": {GLOB: {"together": "heatmap"}}})
    page.reload()
    log(pub, 41, [10])
    says(gathered, "41 names, step 10")
    point_at(page, gathered)
    expect(gathered.locator(".reading")).to_have_text(re.compile(r"layer\d+/norm\s+·\s+step \d+1"))
    gathered.get_by_role("button", name="Enlarge").click()
    page.get_by_label("Show as").select_option("lines")
    wait_until(lambda: view_of(page)["styles"] == {GLOB: {"together": "lines"}})
    page.get_by_label("Show as").select_option("off")
    expect(member).to_have_count(1)
    wait_until(lambda: view_of(page) == {})


def test_a_typed_glob_is_gathered_and_saved(pub, page):
    log(pub, 12, range(10))
    point_at(page, panel(page, "layer0/norm"))
    page.keyboard.press("Enter")
    page.get_by_label("Heat map of").fill("layer1*")
    page.keyboard.press("Enter")
    says(panel(page, "layer1*", "#stage"), "3 names, step 9")
    table = saved(page, page.locator("#saves").get_by_text("CSV")).read_text()
    assert table.count("\n") == 1 + 3 * 10


def test_very_many_panels_are_listed_a_page_at_a_time(pub, page):
    log(pub, MOST_LISTED + 5, [0])
    pager = page.get_by_role("navigation").first
    expect(pager).to_contain_text("Panels 1–1,200 of 1,205")
    expect(page.locator("main .panel")).to_have_count(MOST_LISTED + 1)
    expect(panel(page, "workers")).to_have_count(1)
    pager.get_by_role("button", name="Later").click()
    says(panel(page, "layer1204/norm"), "step 0")
    wait_until(lambda: view_of(page) == {"page": 1})
    page.get_by_label("Filter by name").fill("layer77/")
    says(panel(page, "layer77/norm"), "step 0")
    expect(pager).to_be_hidden()
