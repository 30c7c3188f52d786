"""Searching, comparing and copying the rows of a table."""

import pytest
from playwright.sync_api import expect

import plotcast
from tests.support import wait_until
from tests.viewer.fronts.web.pages import (
    cut_numbers,
    enlarged,
    in_both_browsers,
    panel,
    saved,
    saved_rows,
    says,
    view_of,
)


def log_answers(pub, step):
    """The answers differ in length from step to step, and so do the rows in height."""
    prompts = [f"What is {n} + {n % 7}?" for n in range(300)]
    answers = [f"At {step}: " + "well, " * (9 + 30 * step) for _ in prompts]
    pub.table("t", {"prompt": prompts, "answer": answers}, step)
    assert pub.flush(30)


def top_row(shown):
    return shown.locator(".rows").evaluate("""rows => {
        const edge = rows.querySelector("th").getBoundingClientRect().bottom + 3;
        const isBelow = (row) => row.getBoundingClientRect().bottom > edge;
        return [...rows.querySelectorAll("tbody tr")].find(isBelow)?.cells[0].textContent;
    }""")


@in_both_browsers
def test_a_search_finds_the_phrase_and_marks_it(pub, page):
    prompts = [
        "Is 2 + 3 (five)?",
        "Is 3 + 2 (five)?",
        "is  2 +\n3 (FIVE)? Is 2 + 3 (five)?",
        "Is 2",
    ]
    pub.table("t", {"prompt": prompts, "answer": ["a", "b", "c", "+ 3 (five)?"]})
    shown = panel(page, "t")
    shown.get_by_label("Search in t").fill("Is 2 + 3 (five)?")
    expect(shown.locator("td:last-child")).to_have_text(["a", "c"])
    expect(shown.locator("mark")).to_have_text([prompts[0], "is 2 + 3 (FIVE)?", prompts[0]])
    if page.context.browser.browser_type.name == "chromium":  # Playwright gets no file of Firefox.
        enlarged(page, "t")
        assert [row["answer"] for row in saved_rows(page)] == ["a", "c"]


@in_both_browsers
def test_the_search_and_the_row_stay_through_new_frames_enlarging_and_the_slider(pub, page, visit):
    def stays(shown, step):
        expect(shown.locator("td").nth(1)).to_contain_text(f"At {step}:")
        expect(shown.get_by_label("Search in t")).to_have_value("what is 1")
        wait_until(lambda: top_row(shown) == "What is 150 + 3?")

    log_answers(pub, 0)
    small = panel(page, "t")
    small.get_by_label("Search in t").fill("what is 1")
    expect(small.locator(".count")).to_contain_text("of 111 found")
    small.locator("tr", has_text="is 150 +").evaluate("""row => {
        const rows = row.closest(".rows");
        rows.scrollTop = row.offsetTop - rows.querySelector("th").offsetHeight;
        return new Promise((done) => rows.addEventListener("scroll", done, { once: true }));
    }""")
    stays(small, 0)
    log_answers(pub, 1)
    stays(small, 1)
    stays(large := enlarged(page, "t"), 1)
    expect(page.get_by_label("Frame")).to_have_attribute("max", "1")
    page.get_by_label("Frame").fill("0")
    stays(large, 0)
    page.get_by_role("button", name="Close", exact=True).click()
    stays(small, 0)
    wait_until(lambda: "enlarged" not in view_of(page))
    expect(panel(visit(page.evaluate("location.href")), "t").locator("mark")).to_have_count(100)


def test_over_time_has_the_same_steps_for_two_runs_and_so_has_its_csv(serve, visit):
    for name, steps in (("often", range(41)), ("seldom", range(0, 31, 3))):
        with plotcast.Publisher(name) as pub:
            for step in steps:
                pub.table("t", {"prompt": ["p"], "answer": [f"{name} {step}"]}, step)
                assert pub.flush(30)
    page = visit(serve().url)
    says(panel(page, "t"), "steps 30 to 40")
    shown = enlarged(page, "t")
    page.get_by_label("Over time").check()
    says(shown, "8 of 41 steps")
    answers = [f"often {step}" for step in (0, 6, 12, 18, 21, 27, 34, 40)]
    answers += [f"seldom {step}" for step in (0, 6, 12, 18, 21, 27)]
    expect(shown.locator("td:last-child")).to_have_text(answers)
    assert [row["answer"] for row in saved_rows(page)] == answers


def test_saves_have_the_rows_in_the_order_that_is_shown(pub, page):
    cells = [10, "b10", None, 2.5, "B9", float("nan"), -1, "a", float("inf")]
    pub.table("t", [[f"row{n}", cell] for n, cell in enumerate(cells)], columns=["id", "value"])
    shown = enlarged(page, "t")
    for order in ((6, 3, 0, 8, 7, 4, 1, 2, 5), (8, 0, 3, 6, 1, 4, 7, 2, 5)):
        shown.get_by_role("button", name="value").click()
        ids = [f"row{n}" for n in order]
        expect(shown.locator("td:first-child")).to_have_text(ids)
        sheets = {"t": {"column": "value"} | ({"descends": True} if order[0] == 8 else {})}
        wait_until(lambda sheets=sheets: view_of(page).get("sheets") == sheets)
        assert [row["id"] for row in saved_rows(page)] == ids
    page.get_by_role("button", name="Close", exact=True).click()
    report = saved(page, page.get_by_role("link", name="Report")).read_text()
    assert sorted(ids, key=report.index) == ids


@in_both_browsers
def test_a_cell_is_copied_whole_and_exact(pub, page):
    text = "def f():\n\treturn '<b>'  # " + "long " * 40
    pub.table("t", {"code": [text]})
    pub.tensors("w", {"weight": [1 / 3, 1 / 3]})
    for title in ("t", "w"):  # A panel that came later would move the other from under the pointer.
        expect(panel(page, title).get_by_role("cell").first).to_be_visible()
    page.evaluate("document.body.append(document.createElement('textarea'))")
    for title, cell, copied in (("t", "def f", text), ("w", "0.3333", repr(1 / 3))):
        panel(page, title).get_by_role("cell", name=cell).first.hover()
        panel(page, title).get_by_label("Copy this cell").click()
        (field := page.locator("body > textarea")).fill("")
        field.press("Control+v")
        expect(field).to_have_value(copied)


@pytest.mark.parametrize("left", [0, 25, 60])
def test_a_wide_table_cuts_no_number(pub, page, left):
    pub.table("t", {f"c{n}": [1234567890123] for n in range(9)})
    rows = panel(page, "t").locator(".rows")
    expect(rows.locator("td")).to_have_count(9)
    rows.evaluate("(rows, left) => rows.scrollLeft = left", left)
    expect(rows.locator(".cut-left")).to_have_count(int(left > 0))
    assert cut_numbers(rows.locator("td")) == []
