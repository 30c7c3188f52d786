"""The table of runs, and what opens from it."""

import contextlib
import itertools
import json
import re
import subprocess

import pytest
from playwright.sync_api import expect

import plotcast
from plotcast.viewer.main_loop import LINGER_SECONDS
from tests.cli.running import command
from tests.support import wait_until
from tests.viewer.fronts.web.pages import (
    area_of,
    cut_numbers,
    enlarged,
    in_both_browsers,
    panel,
    point_at,
    saved,
    says,
    view_of,
)


@pytest.fixture
def table(sweep, serve, visit):
    """The page of a viewer that was given no source."""
    page = visit(serve().url)
    lists(page, sweep)
    says(panel(page, "val/acc"), "step 2")
    return page


def row(page, run):
    return page.locator(f'#runs [data-run="{run}"]')


def button(page, name):
    return page.locator("#runs").get_by_role("button", name=name, exact=True)


def ids_of(page, selector):
    return page.locator(selector).evaluate_all("all => all.map(each => each.dataset.run)")


def lists(page, runs):
    wait_until(lambda: ids_of(page, "#runs .body [role=row]:not(.group)") == list(runs))


def draws(page, runs):
    shown = "#runs .body [role=row]:not(.group, .unshown)"
    wait_until(lambda: sorted(ids_of(page, shown)) == sorted(runs))


def colour_of(locator, name="background-color"):
    text = locator.evaluate("(each, name) => getComputedStyle(each).getPropertyValue(name)", name)
    return tuple(map(int, re.findall(r"\d+", text)[:3]))


def reading(page, title="val/acc", across=0.55):
    point_at(page, panel(page, title), across)
    return panel(page, title).locator(".reading .entry")


def choose(page, menu, label):
    page.locator("#runs summary", has_text=menu).click()
    page.locator("#runs details[open]").get_by_label(label, exact=True).click()
    page.keyboard.press("Escape")


@in_both_browsers
def test_the_best_three_are_two_clicks_away_and_the_address_keeps_them(sweep, table, visit):
    expect(table.locator("#runs [role=columnheader]")).to_have_text(
        ["name", "outcome", "test/acc", "lr", "seed", "val/acc", "loss", "tags"]
    )
    button(table, "val/acc").click()
    lists(table, [sweep[n] for n in (3, 2, 5, 4, 1, 0, 6)])
    table.get_by_label("How many are top").fill("3")
    button(table, "Top").click()
    best = [sweep[n] for n in (3, 2, 5)]
    draws(table, best)
    expect(reading(table)).to_have_count(3)
    wait_until(lambda: view_of(table).get("runs", {}).get("top") == 3)
    draws(visit(table.evaluate("location.href")), best)
    row(table, sweep[0]).get_by_role("checkbox").click()
    wait_until(lambda: set(view_of(table)["runs"].get("only", ())) == {*best, sweep[0]})
    row(table, sweep[4]).hover()
    row(table, sweep[4]).get_by_text("only").click()
    draws(table, [sweep[4]])
    button(table, "None").click()
    draws(table, [])
    button(table, "All").click()
    draws(table, sweep)


@in_both_browsers
def test_it_filters_by_expressions_and_names_a_mistake(sweep, table):
    table.keyboard.press("f")
    table.keyboard.type("config.lrr < 0.05\n")
    expect(table.locator("#runs .mistake")).to_contain_text(re.compile(r"column \d+: .*lr"))
    lists(table, sweep)
    table.get_by_label("Filter runs").fill("config.lr < 0.05 and max(val/acc) > 0.81")
    table.keyboard.press("Enter")
    lists(table, [sweep[n] for n in (2, 3, 5)])
    expect(table.locator("#runs .count")).to_have_text("3 of 7 runs")
    expect(table.locator("#runs .mistake")).to_be_hidden()
    table.keyboard.press("Escape")
    lists(table, sweep)


def test_a_metric_can_be_shown_by_its_last_lowest_or_highest_value(sweep, table):
    for label in ("max val/acc", "min val/acc", "seed"):
        choose(table, "Columns", label)
    expect(row(table, sweep[3]).get_by_role("gridcell")).to_have_text(
        ["finished", "0.9", "0.01", "0.69", "", "0.92", "0.46", "odd"]
    )
    expect(row(table, sweep[6])).to_contain_text("NaN")


@in_both_browsers
def test_pointing_at_a_row_lifts_its_line_in_the_same_colour(sweep, table):
    own, other = (colour_of(row(table, sweep[n]).get_by_role("checkbox")) for n in (0, 2))
    lines = panel(table, "val/acc")
    before = area_of(lines, other)
    assert min(before, area_of(lines, own)) > 300
    row(table, sweep[0]).hover()
    wait_until(lambda: area_of(lines, other) < before - 150)
    assert area_of(lines, own) > 300
    assert colour_of(reading(table).filter(has_text="lr=0.1 seed=0").locator(".badge")) == own


def test_groups_have_their_mean_in_the_table_and_the_panel(sweep, table):
    choose(table, "Group", "lr")
    groups = table.locator("#runs .group")
    expect(groups).to_have_count(4)
    expect(groups.filter(has_text="lr=0.01")).to_contain_text("0.6825 ± 0.011")
    entry = reading(table).filter(has_text="lr=0.01")
    expect(entry).to_contain_text(re.compile(r"0\.91\d*mean of 2 runs, 0.9 to 0.92"))
    box = groups.filter(has_text="lr=0.01").get_by_role("checkbox")
    assert colour_of(entry.locator(".badge")) == colour_of(box)
    box.click()
    draws(table, [*sweep[:2], *sweep[4:]])


def test_colouring_by_a_key_gives_its_values_one_colour_each(sweep, table):
    table.get_by_label("Colour by").select_option("Colour: seed")
    expect(table.locator(".legend .badge")).to_have_text(["0", "1", "none"])
    legend = [colour_of(each) for each in table.locator(".legend .badge").all()]
    boxes = [colour_of(row(table, run).get_by_role("checkbox")) for run in sweep]
    assert boxes == [*legend[:2] * 3, legend[2]]


@in_both_browsers
def test_brushing_an_axis_or_the_dots_selects_runs(sweep, table):
    def drag(target, start, end):
        # A new chart is replaced in the next frame, so one script both finds and measures the grip.
        box = target.evaluate_all("([grip]) => grip.getBoundingClientRect().toJSON()")
        for (across, down), act in ((start, table.mouse.down), (end, table.mouse.up)):
            x, y = box["x"] + across * box["width"], box["y"] + down * box["height"]
            table.mouse.move(x, y, steps=2)
            act()

    button(table, "Charts").click()
    expect(table.locator(".chart polyline")).to_have_count(7)
    drag(table.locator('[data-column="summary(val/acc)"] .grip'), (0.5, 0.01), (0.5, 0.2))
    lists(table, sweep[2:4])
    expect(table.locator(".chart circle:not(.faint)")).to_have_count(2)
    expect(reading(table)).to_have_count(2)
    button(table, "Clear brushes").click()
    lists(table, sweep)
    table.get_by_label("Column on x").select_option("seed")
    expect(table.get_by_label("test/acc against seed")).to_be_visible()
    drag(table.locator(".chart").last.locator(".grip"), (0.7, 0.02), (0.99, 0.6))
    lists(table, [sweep[3], sweep[5]])


def test_the_keyboard_alone_chooses_brushes_and_opens_runs(sweep, table):
    def reach(locator, key="Tab"):
        for _ in range(80):
            if locator.evaluate("each => each === document.activeElement"):
                return
            table.keyboard.press(key)
        pytest.fail("Tab does not reach it")

    reach(button(table, "Charts"))
    table.keyboard.press("Enter")
    reach(table.get_by_role("grid"))
    for key in ("ArrowDown", "Space"):
        table.keyboard.press(key)
    draws(table, [sweep[0], *sweep[2:]])
    for key in ("End", "ArrowUp", "u"):
        table.keyboard.press(key)
    draws(table, [sweep[5]])
    reach(table.locator('[data-column="summary(test/acc)"]'))
    table.keyboard.press("ArrowUp")
    lists(table, sweep[2:6])
    table.keyboard.press("Shift+ArrowDown")
    lists(table, sweep[4:6])
    reach(table.get_by_role("grid"), "Shift+Tab")
    table.keyboard.press("Enter")
    expect(table.get_by_role("article")).to_contain_text(sweep[5])
    table.keyboard.press("Escape")
    expect(table.get_by_role("article")).to_be_hidden()
    table.keyboard.press("w")
    expect(table.get_by_role("grid")).to_be_hidden()


@in_both_browsers
def test_a_runs_page_says_why_it_failed_and_takes_edits(sweep, serve, visit):
    markup = "<img src=x>"
    with contextlib.suppress(ValueError), plotcast.Publisher("bad", config={markup: markup}) as pub:
        raise ValueError(markup)
    table = visit(serve().url)
    row(table, pub.id).get_by_role("button", name="bad").click()
    details = table.get_by_role("article")
    expect(details.get_by_label("Config")).to_have_text(f"Config{markup}{markup}")
    expect(details.get_by_label("Provenance")).to_contain_text("python")
    table.get_by_text("Stack").click()
    expect(table.locator("#findings pre")).to_contain_text("test_workspace.py")
    for label, text in (
        ("Name", "worse"),
        ("Add a tag", markup),
        ("Note", "a\nb"),
        ("Add a tag", "x"),
    ):
        details.get_by_label(label, exact=True).fill(text)
        details.get_by_label(label, exact=True).blur()
    details.get_by_label("Remove the tag x").click()
    expect(row(table, pub.id)).to_have_text(re.compile(f"^worse.*failed.*{markup}$"))
    run = plotcast.runs(where="name == 'worse'")[0]
    assert (run.id, list(run.tags), run.note) == (pub.id, [markup], "a\nb")
    assert table.locator("img").count() == 0


def test_a_live_runs_page_has_its_system_metrics_and_one_without_files_says_so(serve, visit):
    with plotcast.Publisher("live", record=False) as pub:
        pub.scalar("x", 1)
        page = visit(serve().url + f'#{{"system":true,"runs":{{"page":"{pub.id}"}}}}')
        expect(page.get_by_role("article")).to_contain_text("running")
        expect(page.get_by_label("Note")).to_be_disabled()
        expect(page.get_by_role("article")).to_contain_text("not recorded here")
        expect(panel(page, "system/memory (bytes)")).to_be_attached()


def test_differences_leave_out_what_is_the_same(sweep, table):
    button(table, "None").click()
    draws(table, [])
    for run in sweep[:2]:
        row(table, run).get_by_role("checkbox").click()
    button(table, "Differences").click()
    config = table.get_by_role("group", name="Differences").locator("tbody").first
    expect(config.locator("tr")).to_have_text(["Config1 different, 3 the same", "seed01"])


def test_live_values_reorder_the_table_and_the_top_follows(serve, visit):
    page = visit(serve().url + '#{"runs":{"sort":"summary(loss)","top":1}}')
    with plotcast.Publisher("a") as a, plotcast.Publisher("b") as b, plotcast.Publisher("c") as c:
        for pubs in ((a, b, c), (c, a, b)):
            for value, pub in enumerate(pubs):
                pub.scalar("loss", value)
            lists(page, [pub.id for pub in pubs])
            draws(page, [pubs[0].id])


def test_the_report_has_the_runs_that_are_shown(sweep, table):
    table.get_by_label("Filter runs").fill("config.lr == 0.01")
    table.keyboard.press("Enter")
    lists(table, sweep[2:4])
    report = saved(table, table.get_by_role("link", name="Report")).read_text()
    assert [run for run in sweep if run in report] == sweep[2:4]
    assert "Runs: 2 of 7, where config.lr == 0.01" in report


def test_on_a_phone_nothing_is_wider_than_the_screen(sweep, serve, visit):
    url = serve().url
    for view, part in (
        ('"workspace":{"section":"charts"}', ".chart circle"),
        ('"workspace":{"section":"differences"}', ".differences td"),
        (f'"runs":{{"page":"{sweep[0]}"}}', ".facts dd"),
    ):
        page = visit(f"{url}#{{{view}}}", viewport={"width": 390, "height": 700})
        page.locator(part).first.wait_for()
        assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_the_best_three_stay_whatever_the_columns(sweep, table):
    button(table, "val/acc").click()
    table.get_by_label("How many are top").fill("3")
    button(table, "Top").click()
    draws(table, best := [sweep[n] for n in (3, 2, 5)])
    choose(table, "Columns", "seed")
    expect(button(table, "seed")).to_be_hidden()
    table.locator("#runs summary", has_text="Columns").click()
    button(table, "Default").click()
    table.keyboard.press("Escape")
    expect(button(table, "seed")).to_be_visible()
    draws(table, best)
    choose(table, "Columns", "last val/acc")
    expect(button(table, "val/acc")).to_be_hidden()
    draws(table, best)


def test_a_group_without_one_seed_has_one_mean_in_its_row_its_line_and_the_report(sweep, table):
    choose(table, "Group", "lr")
    group = table.locator("#runs .group").filter(has_text="lr=0.01")
    expect(group).to_contain_text("0.6825 ± 0.011")
    row(table, sweep[2]).get_by_role("checkbox").click()
    expect(group.get_by_role("gridcell")).to_have_text(
        ["1 finished, 1 hidden", "0.9", "0.01", "", "0.69", "", ""]
    )
    entry = reading(table, across=0.95).filter(has_text="lr=0.01")
    expect(entry).to_have_text(re.compile(r"^lr=0.01\s*0\.69"))
    report = saved(table, table.get_by_role("link", name="Report")).read_text()
    assert "<td>1 finished, 1 hidden</td><td>0.9</td><td>0.01</td><td></td><td>0.69</td>" in report
    assert "0.69 (lr=0.01)" in report
    assert "0.6825" not in report


@in_both_browsers
def test_a_note_is_saved_while_it_is_typed_and_says_so(sweep, table):
    row(table, sweep[0]).get_by_role("button", name="mnist").click()
    note, status = table.get_by_label("Note"), table.get_by_role("article").get_by_role("status")
    note.press_sequentially("too high")
    expect(status).to_have_text("Saved")
    assert plotcast.runs(sweep[0])[0].note == "too high"
    note.press_sequentially(", again")
    table.reload()
    expect(note).to_have_value("too high, again")


def test_a_result_has_no_lowest_or_highest_value_to_choose(table):
    table.locator("#runs summary", has_text="Columns").click()
    menu = table.locator("#runs details[open]")
    expect(menu.get_by_label("test/acc")).to_have_count(1)
    expect(menu.get_by_label("test/acc", exact=True)).to_be_checked()
    expect(menu.get_by_label("val/acc")).to_have_count(3)


def test_a_column_that_is_refused_has_a_message_in_lines_and_does_not_jam_the_menu(table):
    table.locator("#runs summary", has_text="Columns").click()
    table.evaluate("""() => {
        const { send } = WebSocket.prototype;
        WebSocket.prototype.send = function (text) {
            send.call(this, text.replace("max(val/acc)", "max(test/acc)"));
        };
    }""")
    table.get_by_label("max val/acc").click()
    expect(table.get_by_label("max val/acc")).not_to_be_checked()
    expect(table.locator("#notice")).to_contain_text("test/acc")
    assert "\\n" not in (message := table.locator("#notice").inner_text())
    assert "\n" in message
    table.get_by_label("min val/acc").click()
    expect(button(table, "min(val/acc)")).to_be_visible()


@in_both_browsers
def test_three_keys_leave_the_metric_in_sight_and_no_number_is_cut(serve, visit):
    for lr, size, seed in itertools.product((0.001, 0.0003), (128, 4096), (0, 1)):
        config = {"optimizer_name": f"adam{size}", "batch_size": size, "learning_rate": lr}
        with plotcast.Publisher("sweep", config=config | {"seed": seed}) as pub:
            pub.scalars({"val/accuracy": 0.71234 + seed / 77, "loss": 1234.5 * lr + seed})
    keys = ["config.optimizer_name", "config.batch_size", "config.learning_rate"]
    view = {"runs": {"group_by": keys}, "hidden_runs": [pub.id]}
    page = visit(f"{serve().url}#{json.dumps(view)}")
    group = page.locator("#runs .group").filter(has_text="adam128 128 0.001")
    expect(group.get_by_text("0.7188 ± 0.0092")).to_be_in_viewport(ratio=1)
    cells = page.locator("#runs .body :is(.name, .number)")
    for left in (0, 70, 150, 190, 260, 999):
        page.get_by_role("grid").evaluate("(grid, left) => grid.scrollLeft = left", left)
        wait_until(lambda: cut_numbers(cells) == [])
        name = row(page, pub.id).get_by_role("rowheader")
        assert name.evaluate("""name => {
            const { left, right, top } = name.getBoundingClientRect();
            const width = (right - left) / 20;
            const xs = Array.from({ length: 20 }, (_, n) => left + (n + 0.5) * width);
            return xs.every((x) => name.contains(document.elementFromPoint(x, top + 13)));
        }""")


@in_both_browsers
def test_back_leads_from_a_panel_to_the_runs_page_and_from_that_to_the_table(sweep, table):
    button(table, "val/acc").click()
    # The entry that Back leads to has the order only if that was answered before the next click.
    lists(table, by_accuracy := [sweep[n] for n in (3, 2, 5, 4, 1, 0, 6)])
    row(table, sweep[0]).get_by_role("button", name="mnist").click()
    expect(table.get_by_role("article")).to_be_visible()
    enlarged(table, "val/acc")
    for gone in (table.locator("#detail"), table.get_by_role("article")):
        expect(gone).to_be_visible()
        table.evaluate("history.back()")
        expect(gone).to_be_hidden()
    lists(table, by_accuracy)
    table.evaluate("history.forward()")
    expect(table.get_by_role("article")).to_contain_text(sweep[0])


def test_a_deleted_run_leaves_the_table_and_the_panels(sweep, table):
    command("delete", "--yes", sweep[6], sweep[0])
    lists(table, sweep[1:6])
    expect(panel(table, "loss")).to_have_count(0)
    expect(reading(table)).to_have_count(5)


def test_the_viewer_of_recorded_runs_outlasts_an_unrelated_job(sweep, serve, visit):
    viewer = serve()
    page = visit(viewer.url)
    with plotcast.Publisher("unrelated") as pub:
        pub.scalar("x", 1)
        expect(row(page, pub.id)).to_contain_text("running")
    expect(row(page, pub.id)).to_contain_text("finished")
    with pytest.raises(subprocess.TimeoutExpired):
        viewer.wait(LINGER_SECONDS + 3)
    expect(page.locator("#status")).to_have_text("ended")


def test_a_number_as_text_is_in_the_numbers_group_and_a_mean_has_few_digits(serve, visit):
    for name, lr in (("a", "1e-3"), ("b", 0.001)):
        for worker, accuracy in enumerate((0.44375, 0.45)):
            with plotcast.Publisher(name, id=name, worker=worker, config={"lr": lr}) as pub:
                for step in range(2):
                    pub.scalar("acc", accuracy, step)
    view = {"runs": {"group_by": ["config.lr"]}, "workspace": {"table": "open"}}
    page = visit(f"{serve().url}#{json.dumps(view)}")
    expect(page.locator("#runs .group")).to_contain_text(["2 finished"])
    expect(row(page, "a").get_by_text("0.4469")).to_have_attribute("title", "0.446875")
    says(panel(page, "acc"), "step 1")
    expect(reading(page, "acc")).to_have_text(re.compile(r"0\.446875mean of 2 runs"))
    row(page, "a").get_by_role("button", name="a", exact=True).click()
    expect(page.get_by_label("Results")).to_have_text("Resultsacc0.446875")
