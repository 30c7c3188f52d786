"""The pane of output in the page."""

import contextlib
import re
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

import screens
from plotcast.viewer.fronts.web.output_pane import MOST_LINES
from tests.support import PLOTCAST, succeed, wait_until
from tests.viewer.fronts.web.pages import in_both_browsers, panel, saved, view_of
from tests.viewer.fronts.web.proxy import Proxy
from tests.viewer.watched import ranks

LINES = "#output-lines samp"


@pytest.fixture
def watch(start, visit):
    """Starts ranks under `plotcast run`, and returns its page. They end at `wait_for("end")`."""
    jobs, pages = [], []

    def start_job(count, code):
        *shell, script = ranks(count, code)
        # The launcher outlasts its ranks, or the viewer would end just after it says "ended".
        command = [*PLOTCAST, "run", "--web", "--", *shell, f"{script}; read line"]
        jobs.append(start(command, stdout=subprocess.DEVNULL))
        pages.append(visit(screens.printed_url(jobs[-1].stderr)))
        return pages[-1]

    yield start_job
    Path("end").touch()
    for job, page in zip(jobs, pages, strict=True):
        expect(page.locator("#status")).to_have_text("ended")
        page.close()  # Firefox would report each attempt to reconnect as an error.
        job.terminate()
        assert "Traceback" not in job.communicate(timeout=30)[1]


def record(count, code):
    succeed([*PLOTCAST, "run", "--headless", "--", *ranks(count, code)])


def line(page, text):
    return page.locator(LINES).get_by_text(text, exact=True)


def scroll_to(page, top):
    page.locator("#output-lines").evaluate("(list, top) => (list.scrollTop = top)", top)


@in_both_browsers
def test_a_job_that_logs_nothing_shows_its_workers_and_their_output_as_text(watch):
    page = watch(
        2,
        r"""
        if rank == 1:
            wait_for("said")
        print(f"<img src=x> http://a.example \x1b[31mof\x1b[0m {rank}")
        open("said", "w")
        if rank == 1:
            print("\r10%", end="")
            wait_for("more")
            print("\r90%", end="")
        wait_for("end")
        """,
    )
    said = [f"<img src=x> http://a.example of {rank}" for rank in range(2)]
    expect(page.locator(LINES)).to_have_text([*said, "10%"])
    expect(page.locator("#output-lines .badge")).to_have_text(["0", "1", "1"])
    expect(page.locator("#output :is(img, a)")).to_have_count(0)
    expect(panel(page, "workers")).to_contain_text(re.compile("live.*live"))
    expect(page.locator("#empty")).to_be_hidden()
    Path("more").touch()
    expect(page.locator(LINES)).to_have_text([*said, "90%"])
    page.locator("#output-worker").select_option("0")
    expect(page.locator(LINES)).to_have_text(said[:1])


def test_it_follows_only_while_scrolled_to_the_end(watch):
    page = watch(
        1,
        """
        for batch in range(3):
            for n in range(400):
                print("line", 400 * batch + n)
            wait_for(f"after {batch}" if batch < 2 else "end")
        """,
    )
    expect(line(page, "line 399")).to_be_in_viewport()
    line(page, "line 250").scroll_into_view_if_needed()
    expect(page.locator("#output-end")).to_have_attribute("aria-pressed", "false")
    place = line(page, "line 250").bounding_box()
    Path("after 0").touch()
    expect(page.locator("#output-count")).to_have_text("800 lines")
    assert line(page, "line 250").bounding_box() == place
    wait_until(lambda: scroll_to(page, 10**6) or line(page, "line 799").count())
    scroll_to(page, 10**6)
    expect(page.locator("#output-end")).to_have_attribute("aria-pressed", "true")
    Path("after 1").touch()
    expect(line(page, "line 1199")).to_be_in_viewport()


def test_a_long_recording_is_sent_in_parts_and_searched_whole(serve, visit):
    record(1, 'for n in range(90_000): print(f"Line {n}.".ljust(70, "-"))')
    page = visit(serve().url)
    texts = page.locator(LINES)
    expect(texts.last).to_contain_text("Line 89999.")
    expect(texts).to_have_count(MOST_LINES)
    wait_until(lambda: scroll_to(page, 0) or page.get_by_text("Line 89000.").count())
    assert texts.count() <= 2 * MOST_LINES

    page.locator("#output-lines").press("Home")
    expect(page.get_by_text("Line 0.")).to_be_in_viewport()
    page.keyboard.press("/")
    page.keyboard.type("lINE 123")
    expect(page.locator("#output-count")).to_have_text(re.compile(r"^111 of \d\d,\d{3} lines$"))
    page.keyboard.type("4.")
    expect(page.locator("#output-lines mark")).to_have_text(["Line 1234."])
    page.get_by_role("button", name="context").click()
    expect(page.get_by_text("Line 1235.")).to_be_in_viewport()
    wait_until(
        lambda: view_of(page)["output"].get("at") and "search" not in view_of(page)["output"]
    )
    page.reload()
    expect(page.get_by_text("Line 1234.")).to_be_in_viewport()

    page.get_by_label("Search the output").fill("line")
    expect(texts.last).to_contain_text("Line 89999.")
    page.get_by_label("Search the output").fill("no such text")
    expect(page.locator("#output-lines")).to_have_attribute("data-empty", "No line matches.")


def test_the_note_about_what_is_left_out_is_set_apart(serve, visit):
    record(1, 'for n in range(700): print(n, "- " * 4500)')
    page = visit(serve().url)
    note = page.locator("#output-lines .note")
    wait_until(lambda: scroll_to(page, 0) or note.count())
    expect(note).to_contain_text("of output are left out here")
    assert page.locator(LINES).count() < 30, "long lines are limited by their characters"


def test_findings_keys_and_a_runs_page_lead_to_the_right_output(serve, visit):
    logging = """
        print("{0} of", rank)
        if rank == 0:
            import plotcast
            pub = plotcast.Publisher("{0}")
            pub.scalar("loss", 1)
            open("{0}", "w")
        wait_for("{0}")
        """
    record(2, logging.format("old") + "if rank == 1: raise ValueError('boom')")
    record(1, logging.format("new"))
    page, sent = visit("about:blank"), []
    page.on("websocket", lambda socket: socket.on("framereceived", lambda data: sent.append(data)))
    page.goto(serve().url)
    expect(panel(page, "loss")).to_contain_class("painted")
    expect(page.locator("#output")).to_be_hidden()
    assert sum('"type":"output"' in str(data) for data in sent) == 1

    page.keyboard.press("v")
    expect(page.locator(LINES)).to_have_text(["new of 0"])
    page.get_by_role("button", name="Output of worker 1").click()
    expect(page.locator(LINES).first).to_have_text("old of 1")
    expect(page.locator(LINES).last).to_have_text("ValueError: boom")
    expect(line(page, "old of 0")).to_have_count(0)
    assert "new of 0" not in saved(page, page.locator("#save-report")).read_text()
    page.locator("#output-run").select_option(label="new")
    expect(page.locator(LINES)).to_have_text(["new of 0"])
    old = page.locator("#output-run option").last.get_attribute("value")
    page.locator("#output-lines").press("Escape")
    expect(page.locator("#output")).to_be_hidden()

    wait_until(lambda: view_of(page) == {"output": {"is_open": False}})
    page.evaluate("(run) => (location.hash = JSON.stringify({ runs: { page: run } }))", old)
    page.get_by_role("button", name="Its output").click()
    expect(line(page, "old of 0")).to_be_visible()


def test_a_search_made_while_the_connection_is_cut_is_answered_afterwards(serve, visit):
    record(1, 'print("one\\ntwo")')
    url = serve().url
    with contextlib.closing(Proxy(url)) as proxy:
        page = visit(f"http://localhost:{proxy.port}/?{urlsplit(url).query}")
        expect(page.locator(LINES)).to_have_text(["one", "two"])  # A hidden field takes no keys.
        page.get_by_label("Search the output").press_sequentially("one")
        expect(page.locator(LINES)).to_have_text(["one"])
        proxy.cut()
        expect(page.locator("#stale")).to_be_visible()
        page.get_by_label("Search the output").fill("two")
        proxy.is_cut = False
        expect(page.locator(LINES)).to_have_text(["two"])
