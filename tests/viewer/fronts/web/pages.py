"""Looking at the page, for all tests in a browser."""

import csv
import io
import json
import re
from urllib.parse import unquote, urlsplit

import numpy as np
import PIL.Image
import pytest
from playwright.sync_api import expect

from tests.support import wait_until

in_both_browsers = pytest.mark.parametrize("browser", ["chromium", "firefox"], indirect=True)
expect.set_options(timeout=30_000)
RED, GREEN, BLUE = (255, 0, 0), (0, 255, 0), (0, 0, 255)
LINE, SECOND_LINE = (0x00, 0x72, 0xB2), (0xE0, 0x8A, 0x00)


def panel(page, title, within="main"):
    return page.locator(f"{within} .panel[data-title={json.dumps(title, ensure_ascii=False)}]")


def says(locator, text):
    expect(locator).to_have_attribute("aria-label", re.compile(re.escape(text)))


def pixels(locator):
    return np.asarray(PIL.Image.open(io.BytesIO(locator.screenshot())).convert("RGB"), int)


def area_of(locator, colour):
    return int((abs(pixels(locator) - colour).max(axis=2) < 12).sum())


def shows(page, colour, title="picture", within="main"):
    wait_until(lambda: area_of(panel(page, title, within), colour) > 20_000)


def show(pub, colour, title="picture"):
    pub.image(title, np.full((8, 8, 3), colour, np.uint8))


def view_of(page):
    return json.loads(unquote(urlsplit(page.evaluate("location.href")).fragment) or "{}")


def saved(page, link):
    with page.expect_download() as download:
        link.click()
    return download.value.path()


def saved_rows(page):
    """Saves the enlarged panel as CSV, and returns its rows by heading."""
    with saved(page, page.get_by_role("link", name="CSV")).open(encoding="utf-8-sig") as file:
        headings, *rows = csv.reader(file)
    return [dict(zip(headings, row, strict=True)) for row in rows]


def enlarged(page, title):
    panel(page, title).press("Enter")
    expect(panel(page, title, "#stage")).to_contain_class("painted")
    return panel(page, title, "#stage")


def cut_numbers(locator):
    """Returns the texts of the cells whose digits are partly covered or clipped, yet painted."""
    return locator.evaluate_all("""cells => cells.filter((cell) => {
        const range = new Range();
        range.selectNodeContents(cell);
        const { left, right, top, bottom } = range.getBoundingClientRect();
        const shows = (x) => cell.contains(document.elementFromPoint(x, (top + bottom) / 2));
        const isPainted = getComputedStyle(cell).webkitTextFillColor !== "rgba(0, 0, 0, 0)";
        const isCut = shows(left + 2) !== shows(right - 2) || cell.scrollWidth > cell.clientWidth;
        return /\\d/.test(cell.textContent) && isPainted && isCut;
    }).map((cell) => cell.textContent)""")


def point_at(page, locator, across=0.5, down=0.6):
    locator.scroll_into_view_if_needed()
    box = locator.bounding_box()
    page.mouse.move(box["x"] + across * box["width"], box["y"] + down * box["height"], steps=2)
