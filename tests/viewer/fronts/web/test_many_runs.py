"""The page with hundreds of recorded runs."""

import re

import pytest
from playwright.sync_api import expect

import plotcast
from benchmarks.histories import curves, names_of, record

pytestmark = pytest.mark.screens


def test_a_crowded_panel_can_be_read_with_the_pointer(serve, visit):
    for seed in range(210):
        record("r", curves(names_of(2), 50, 1, seed), 50)
    page = visit(serve("./r").url)
    for name in names_of(2):
        panel = page.locator(f'.painted[data-title="{name}"]')
        panel.hover()
        expect(panel.get_by_role("tooltip")).to_contain_text(re.compile(r"step \d+.*job"))


def test_the_table_has_elements_only_for_the_rows_in_sight(serve, visit):
    for seed in range(300):
        record("r", curves(names_of(2), 5, 1, seed), 5)
    worst = plotcast.runs("r", sort="val/acc")[0]
    page = visit(serve("./r").url)
    expect(page.locator("#runs .count")).to_have_text("300 runs")
    page.get_by_role("button", name="val/acc", exact=True).click()
    expect(page.locator("[aria-sort=descending]")).to_have_text("val/acc")
    page.get_by_role("grid").press("End")
    expect(page.locator(f'[data-run="{worst.id}"]')).to_have_attribute("aria-rowindex", "301")
    assert page.locator("#runs [role=row]").count() < 60
