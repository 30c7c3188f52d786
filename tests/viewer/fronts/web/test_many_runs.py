"""The page with hundreds of recorded runs."""

import re

import pytest
from playwright.sync_api import expect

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
