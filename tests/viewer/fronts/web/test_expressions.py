"""A typed expression becomes a panel like any other of scalars."""

import json
import math
import re

import pytest
from playwright.sync_api import expect

from tests.support import wait_until
from tests.viewer.fronts.web.pages import (
    enlarged,
    in_both_browsers,
    panel,
    point_at,
    saved,
    saved_rows,
    says,
    view_of,
)


def plot(page, text):
    page.get_by_label("Plot an expression").fill(text)
    page.keyboard.press("Enter")
    return panel(page, text)


def read(page, shown, across):
    point_at(page, shown, across)
    return shown.locator(".reading .entry")


@in_both_browsers
def test_it_follows_a_live_job_and_stays_in_the_address(pub, page, visit):
    for step in range(2):
        pub.scalars({"val/loss": 3 - step, "train/loss": 0.5}, step)
    says(panel(page, "val/loss"), "step 1")
    page.get_by_label("Filter by name").fill("nothing")
    gap = plot(page, "val/loss - train/loss")
    says(gap, "step 1")
    expect(page.get_by_label("Plot an expression")).to_have_value("")
    expect(page.locator("main h2").first).to_have_text("expressions")
    pub.scalars({"val/loss": 0.75, "train/loss": 0.5}, 2)
    says(gap, "step 2")
    expect(read(page, gap, 0.95)).to_have_text("0.25")
    wait_until(lambda: view_of(page) == {"expressions": ["val/loss - train/loss"]})
    says(panel(visit(page.evaluate("location.href")), "val/loss - train/loss"), "step 2")
    gap.hover()
    gap.get_by_role("button", name="Remove").click()
    expect(gap).to_have_count(0)
    wait_until(lambda: view_of(page) == {})


def test_it_is_grouped_smoothed_and_saved(sweep, serve, visit):
    view = {"runs": {"group_by": ["config.lr"], "where": "config.lr == 0.01"}}
    page = visit(f"{serve().url}#{json.dumps(view)}")
    says(panel(page, "val/acc"), "step 2")
    says(shown := plot(page, "exp(val/acc)"), "mean, min–max")
    mean = (math.exp(0.9) + math.exp(0.92)) / 2
    expect(read(page, shown, 0.55)).to_contain_text(
        re.compile(rf"{str(mean)[:9]}\d*mean of 2 runs")
    )
    assert "exp(val/acc) · last" in saved(page, page.get_by_role("link", name="Report")).read_text()
    large = enlarged(page, "exp(val/acc)")
    page.locator("#options").get_by_label("Smoothing").fill("5")
    says(large, "smoothed 0.6")
    rows = saved_rows(page)
    expected = [math.exp(best * share) for best in (0.9, 0.92) for share in (0.5, 1, 0.75)]
    assert [float(row["value"]) for row in rows] == pytest.approx(expected)
    assert {row["name"] for row in rows} == {"exp(val/acc)"}
    page.get_by_role("button", name="Remove").click()
    wait_until(lambda: view_of(page) == view)


def test_a_mistake_gets_the_parsers_message_and_no_panel(pub, page):
    pub.scalar("val/loss", 1)
    says(panel(page, "val/loss"), "step 0")
    mistake = page.locator("#expression-mistake")
    plot(page, "exp(val/los)")
    expect(mistake).to_contain_text("column 5: no run logged val/los; did you mean val/loss?")
    expect(page.get_by_label("Plot an expression")).to_have_value("exp(val/los)")
    plot(page, "exp(<img src=x>")
    expect(mistake).to_contain_text("<img src=x>")
    plot(page, "val/loss")
    expect(mistake).to_be_hidden()
    wait_until(lambda: view_of(page) == {"pinned": [["val/loss", "scalar"]]})


def test_one_in_an_address_waits_for_its_scalars(pub, viewer, visit):
    page = visit(viewer.url + '#{"expressions":["sqrt(later)","exp("]}')
    expect(panel(page, "exp(")).to_contain_class("painted")
    expect(panel(page, "sqrt(later)")).to_contain_class("painted")
    pub.scalar("later", 4, 7)
    says(panel(page, "sqrt(later)"), "step 7")
