"""Clicks, keys and fields do what they say, also while the page changes or has no viewer."""

import contextlib
import datetime
import re
from urllib.parse import urlsplit

import numpy as np
import pytest
from playwright.sync_api import expect

import plotcast
import screens
from tests.support import PLOTCAST, python, set_clock, tell, wait_until
from tests.viewer.fronts.web.pages import (
    BLUE,
    GREEN,
    RED,
    in_both_browsers,
    panel,
    pixels,
    point_at,
    says,
    shows,
    view_of,
)
from tests.viewer.fronts.web.proxy import Proxy


@in_both_browsers
def test_a_click_counts_though_the_chips_change_under_it(pub, page):
    pub.scalar("x", 1)
    with plotcast.Publisher("test", worker=1) as second:
        second.scalar("x", 1)
        expect(page.get_by_title("Show or hide worker 1 (live)")).to_be_visible()
        page.get_by_title("Show or hide worker 0").hover()
        page.mouse.down()
    expect(panel(page, "workers")).to_contain_text("finished")
    page.mouse.up()
    wait_until(lambda: view_of(page).get("hidden_workers") == [[pub.id, "0"]])
    expect(page.get_by_title("Show or hide worker 1 (finished)")).to_be_visible()


@in_both_browsers
def test_a_glob_may_start_at_a_word_and_escape_clears_the_filter(pub, page):
    pub.scalars({"x/val_loss": 1, "x/interval": 1})
    expect(page.locator("main .panel")).to_have_count(3)
    page.keyboard.press("/")
    page.keyboard.type("val*")
    expect(page.locator("main .panel")).to_have_count(1)
    expect(panel(page, "x/val_loss")).to_be_visible()
    page.keyboard.press("Escape")
    expect(page.locator("main .panel")).to_have_count(3)
    expect(page.get_by_label("Filter by name")).to_have_value("")


def test_what_is_changed_without_contact_is_applied_once_afterwards(pub, viewer, visit):
    for step in range(3):
        pub.scalars({"a": step, "b": step})
    with contextlib.closing(Proxy(viewer.url)) as proxy:
        page = visit(f"http://127.0.0.1:{proxy.port}/?{urlsplit(viewer.url).query}")
        says(panel(page, "a"), "step 2")
        page.get_by_role("button", name="Link").click()
        wait_until(lambda: view_of(page) == {"linked": True})
        proxy.cut()
        expect(panel(page, "a")).to_have_attribute("data-outdated", re.compile("no contact"))
        page.get_by_role("button", name="Log").click()
        page.get_by_label("Filter by name").fill("b")
        proxy.is_cut = False
        wanted = {"linked": True, "filter": "b", "style": {"yscale": "log"}}
        wait_until(lambda: view_of(page) == wanted)
        says(panel(page, "b"), "1 not above 0")


def test_after_the_viewer_has_ended_old_and_blank_panels_say_so(pub, serve, visit):
    viewer, names = serve(), [f"a/{number}" for number in range(60)]
    page = visit(viewer.url)
    pub.scalars(dict.fromkeys(names, 1))
    says(panel(page, "a/0"), "step 0")
    panel(page, "a/59").scroll_into_view_if_needed()
    says(panel(page, "a/59"), "step 0")
    pub.scalars(dict.fromkeys(names, 2))
    says(panel(page, "a/59"), "step 1")
    viewer.terminate()
    expect(panel(page, "a/0")).to_have_attribute("data-outdated", re.compile("^Old picture"))
    expect(panel(page, "a/30")).to_have_attribute("data-outdated", re.compile("^Not drawn"))
    assert panel(page, "a/59").get_attribute("data-outdated") is None


def test_log_twice_is_the_jobs_style_again(pub, page):
    pub.style("x", yscale="log")
    for value in (0, 1):
        pub.scalar("x", value)
    says(panel(page, "x"), "1 not above 0")
    for pressed in ("true", "false"):
        page.get_by_role("button", name="Log").click()
        expect(page.get_by_role("button", name="Log")).to_have_attribute("aria-pressed", pressed)
    for label in ("x: step 1", "x: 1 not above 0, step 1"):
        panel(page, "x").press("l")
        expect(panel(page, "x")).to_have_attribute("aria-label", label)
    wait_until(lambda: view_of(page) == {})


def test_every_recorded_image_of_a_live_job_can_be_reached(start, visit):
    job = python(f"""
        pub = plotcast.Publisher()
        for number in range(100):
            colour = {{2: {RED}, 3: {GREEN}}}.get(number, {BLUE})
            pub.image("picture", np.full((8, 8, 3), colour, np.uint8), number // 2)
            pub.flush(30)
        input()
    """)
    launch = start([*PLOTCAST, "run", "--web", "--", *job])
    page = visit(screens.printed_url(launch.stderr))
    says(panel(page, "picture"), "step 49")
    panel(page, "picture").press("Enter")
    expect(page.get_by_label("Frame")).to_have_attribute("max", "99")
    for place, colour in ((2, RED), (3, GREEN)):
        page.get_by_label("Frame").fill(str(place))
        shows(page, colour, within="#detail")
        expect(page.locator("#captions")).to_have_text(f"step 1 ({place - 1} of 2)")
    tell(launch)
    assert launch.wait(60) == 0


def test_the_slider_names_each_runs_own_step(pub, page):
    with plotcast.Publisher("other") as other:
        for publisher, steps in ((pub, (10, 400)), (other, (21, 30))):
            for step in steps:
                publisher.image("picture", [[0]], step)
                assert publisher.flush(30)
    says(panel(page, "picture"), "steps 30 to 400")
    panel(page, "picture").press("Enter")
    page.get_by_label("Frame").fill("2")
    expect(page.locator("#captions")).to_have_text("test: step 10\nother: step 30")


def test_a_decimal_comma_is_read_as_one(pub, page):
    for value in (0, 1):
        pub.scalar("x", value)
    says(panel(page, "x"), "step 1")
    panel(page, "x").press("Enter")
    for typed, value in (("0,005", 0.005), ("−1,5e-3", -0.0015), ("1,234,567", 1234567)):
        page.get_by_label("y from").fill(typed)
        page.keyboard.press("Enter")
        wait_until(lambda v=value: view_of(page).get("styles") == {"x": {"ylim": [v, None]}})


def test_digits_go_by_rank_and_plus_zooms_at_the_pointer(serve, visit):
    page = visit(serve().url)
    with plotcast.Publisher("j", worker=5) as five, plotcast.Publisher("j", worker=1) as one:
        for step in range(1000):
            five.scalar("x", step)
        one.scalar("x", 1)
        says(panel(page, "x"), "step 999")
        expect(page.locator("#roster button")).to_have_count(2)
        point_at(page, panel(page, "x"), 0.2)
        page.keyboard.press("+")
        page.keyboard.press("5")
        wait_until(lambda: view_of(page).get("hidden_workers") == [[five.id, "5"]])
        assert 0 < view_of(page)["styles"]["x"]["xlim"][0] < 100


def test_times_are_in_the_browsers_zone(monkeypatch, pub, viewer, visit):
    moment = datetime.datetime(
        2020, 1, 2, 3, 4, 5, tzinfo=datetime.timezone(datetime.timedelta(hours=5.75))
    )
    set_clock(monkeypatch, moment.timestamp)
    for step in range(2):
        pub.scalar("x", step)
    pub.text("words", "hello")
    page = visit(viewer.url, timezone_id="Asia/Kathmandu")
    expect(panel(page, "words")).to_contain_text("03:04:05")
    says(panel(page, "x"), "step 1")
    point_at(page, panel(page, "x"))
    expect(panel(page, "x").locator(".reading")).to_contain_text("Jan 2, 2020, 03:04:05")


def test_two_long_names_that_differ_in_the_middle_look_different(pub, page):
    names = [f"{'encoder/' * 9}layer_{number}{'/attention' * 9}" for number in (17, 18)]
    pub.scalars(dict.fromkeys(names, 1))
    for name in names:
        says(panel(page, name), "step 0")
    titles = [pixels(panel(page, name))[:30, 10:-10] for name in names]
    assert (abs(titles[0] - titles[1]) > 100).any()


def clicks(locator, count):
    """Clicks so quickly that no answer of the viewer comes in between.

    The page may replace a button just after Playwright has found it. No user can click the old one.
    """
    script = """(button, count) => {
        if (!button.isConnected) return false;
        while (count--) button.click();
        return true;
    }"""
    wait_until(lambda: locator.evaluate(script, count))


def test_a_pin_says_at_once_what_it_will_do_next(pub, page):
    pub.scalars({"a": 1, "b": 2})
    says(panel(page, "b"), "step 0")
    pin = panel(page, "b").locator(".pin")
    for label, pinned in (("Unpin", [["b", "scalar"]]), ("Pin", None)) * 2:
        assert pin.evaluate("button => (button.click(), button.textContent)") == label
        wait_until(lambda pinned=pinned: view_of(page).get("pinned") == pinned)
        expect(page.locator("main h2").first).to_have_text("pinned" if pinned else "other")
        expect(pin).to_have_text(label)


def test_every_button_counts_each_click_without_contact(sweep, serve, visit):
    url = serve().url
    with contextlib.closing(Proxy(url)) as proxy:
        page = visit(f"http://127.0.0.1:{proxy.port}/?{urlsplit(url).query}")
        says(panel(page, "val/acc"), "step 2")
        names = ("Log", "No outliers", "Link", "Combine", "System", "Pause", "Charts", "Wide")
        names += ("Profile",)
        buttons = [page.get_by_role("button", name=name, exact=True) for name in names]
        buttons += [page.locator("#theme"), panel(page, "val/acc").locator(".pin")]
        buttons.append(page.locator(f'[data-run="{sweep[0]}"] input'))
        heading = page.get_by_title("Sort by val/acc")
        sort = {"sort": "summary(val/acc)"}
        all_on = {
            "style": {"yscale": "log", "outliers": "ignore"},
            "workspace": {"table": "wide", "section": "charts"},
            "theme": "dark",
            "profile": {"is_open": True},
            "pinned": [["val/acc", "scalar"]],
            "hidden_runs": [sweep[0]],
            "runs": {"sort": "-summary(val/acc)"},
        } | dict.fromkeys(("linked", "combine", "system", "paused"), True)
        all_off = {"theme": "light", "workspace": {"table": "open"}, "runs": sort}
        for count, view in ((2, all_off), (3, all_on)):
            proxy.cut()
            expect(page.locator("#status")).to_have_text("stale")
            for button in (*buttons, heading):
                clicks(button, count)
            expect(page.locator("html")).to_have_class(view["theme"])
            proxy.is_cut = False
            wait_until(lambda view=view: view_of(page) == view)


def test_chips_and_arrows_count_each_quick_click(pub, page):
    with plotcast.Publisher("test", worker=1) as second, plotcast.Publisher("other") as other:
        for publisher in (pub, second, other):
            publisher.scalars(dict.fromkeys("abcd", 1))
    expect(page.get_by_title("Show or hide other")).to_contain_text("finished")
    clicks(page.get_by_title("Show or hide other"), 3)
    clicks(page.get_by_title("Show or hide worker 0"), 2)
    clicks(page.get_by_title("Show or hide worker 1"), 3)
    hidden = {"hidden_runs": [other.id], "hidden_workers": [[pub.id, "1"]]}
    wait_until(lambda: view_of(page) == hidden)
    panel(page, "a").press("Enter")
    expect(panel(page, "a", "#stage")).to_be_visible()
    clicks(page.get_by_label("Next panel"), 3)
    says(panel(page, "d", "#stage"), "step 0")


@pytest.fixture
def frames(serve, visit):
    """The page with a recorded image enlarged. It has 40 frames, at every tenth step."""
    with plotcast.Publisher("frames") as pub:
        for number in range(40):
            pub.image("picture", np.full((8, 8, 3), RED if number == 12 else BLUE), 10 * number)
            assert pub.flush(30)
    page = visit(serve().url)
    panel(page, "picture").press("Enter")
    expect(page.get_by_label("Frame")).to_have_attribute("max", "39")
    return page


@in_both_browsers
def test_no_press_on_the_slider_is_lost(frames):
    frames.get_by_label("Frame").fill("0")
    for _ in range(30):
        frames.keyboard.press("ArrowRight")
    expect(frames.locator("#captions")).to_have_text("step 300")
    expect(frames.get_by_label("Frame")).to_have_value("30")
    expect(frames.get_by_label("Step", exact=True)).to_have_value("300")


def test_a_step_can_be_typed(frames):
    box = frames.get_by_label("Step", exact=True)
    expect(box).to_have_value("390")
    for typed, step in (("-5", 0), ("1,000", 390), ("120", 120), ("129", 120)):
        box.fill(typed)
        box.press("Enter")
        expect(box).to_have_value(str(step))
        expect(frames.get_by_label("Frame")).to_have_value(str(step // 10))
    shows(frames, RED, within="#detail")
    box.fill("1.5")
    box.press("Enter")
    expect(frames.locator("#notice")).to_contain_text("“1.5” is not a step")
