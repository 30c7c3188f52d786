"""Findings and system metrics in the page."""

from pathlib import Path

import psutil
import pytest
from playwright.sync_api import expect

from tests.cli.running import command, result_of
from tests.support import python, tell, wait_until
from tests.viewer.fronts.web.pages import cut_numbers, enlarged, panel

expect.set_options(timeout=30_000)


@pytest.mark.slow
def test_one_dead_worker_of_128_is_seen_without_scrolling(serve, visit, start):
    crowd = """
        import resource
        files = resource.RLIMIT_NOFILE
        resource.setrlimit(files, [resource.getrlimit(files)[1]] * 2)
        options = dict(record=False, stacks=False, system=False)
        pubs = [plotcast.Publisher("job", worker=rank, **options) for rank in {}]
        for pub in pubs:
            pub.scalar("loss", 1, 10)
        print(flush=True)
        input()
        os.kill(os.getpid(), 9)
    """
    page = visit(serve().url)
    jobs = [start(python(crowd.format(ranks))) for ranks in ("range(127)", "[127]")]
    expect(page.locator("#roster button")).to_have_count(128, timeout=90_000)
    tell(jobs[1])
    expect(page.locator("#findings li").first).to_contain_text("worker 127 ")
    expect(page.locator("#findings li").first).to_be_in_viewport(ratio=1)
    expect(page.locator("#roster .dead")).to_be_in_viewport(ratio=1)


def test_a_finding_is_text_and_its_stack_stays_open_while_it_changes(
    serve, visit, start, monkeypatch
):
    monkeypatch.setenv("PLOTCAST_HANG_AFTER", "1")
    page = visit(serve().url)
    start(
        python("p = plotcast.Publisher(); p.scalar('x', 1); p.alert('<img src=x>'); time.sleep(99)")
    )
    hang = page.locator("#findings .hang")
    hang.locator("summary").click()
    expect(hang.locator("b")).not_to_have_text(hang.locator("b").inner_text())
    expect(hang.locator("pre")).to_be_visible()
    expect(hang.locator("pre")).to_have_text("<module>, <string>:4")
    expect(page.locator("#findings .alert")).to_contain_text("said: <img src=x>")
    expect(page.locator("#roster .hung")).to_have_text("hung at <string>:4")


def test_the_page_names_a_straggler_as_why_and_healthy_do(serve, visit, start):
    job = """
        import multiprocessing
        def train(rank, barrier):
            pub = plotcast.Publisher("job", worker=rank)
            for step in range(3000):
                time.sleep(0.04 * rank)
                barrier.wait(10)
                pub.scalar("loss", 1, step)
        context = multiprocessing.get_context("fork")
        barrier = context.Barrier(2)
        slow = context.Process(target=train, args=(1, barrier))
        slow.start()
        print(slow.pid, flush=True)
        train(0, barrier)
    """
    page = visit(serve().url)
    slow = psutil.Process(int(start(python(job)).stdout.readline()))
    try:
        expect(page.locator("#roster .straggler")).to_have_text(
            "straggler at <string>:9", timeout=90_000
        )
        expect(page.locator("#findings .straggler")).to_contain_text("worker 1 is slower in train")
        wait_until(lambda: "worker 1 is slower in train" in result_of("why").stdout)
        assert "worker 1 is slower" in command("check", "--check", "healthy", status=1).stdout
    finally:
        slow.kill()


def test_system_metrics_unfold(pub, viewer, visit):
    pub.scalar("x", 1)
    page = visit(viewer.url)
    expect(page.locator(".panel")).to_have_count(2)
    page.get_by_text("System metrics").first.click()
    memory = panel(page, "system/memory (bytes)")
    memory.scroll_into_view_if_needed()
    expect(memory).to_contain_class("painted")
    page.get_by_role("button", name="System", exact=True).click()
    expect(page.locator(".panel")).to_have_count(2)


def test_each_hung_rank_has_its_own_line_and_the_header_and_title_say_so(
    serve, visit, start, monkeypatch
):
    monkeypatch.setenv("PLOTCAST_HANG_AFTER", "1")
    job = """
        import threading
        pub = plotcast.Publisher("job", worker=int(sys.argv[1]))
        pub.scalar("x", 1, 0)
        pub.scalar("x", 1, 1000)
        while not os.path.exists("hang"):
            pub.scalar("x", 1)
            time.sleep(0.05)
        if sys.argv[1] == "0":
            threading.Event().wait(99)
        threading.Event().wait(99)
    """
    url = serve().url
    page, behind = visit(url), visit(url)
    jobs = [start([*python(job), str(rank)]) for rank in range(2)]
    expect(page.locator("#roster .live")).to_have_count(2)
    enlarged(page, "x")
    expect(behind.locator("#status")).to_have_text("live")
    # A tab in the background has no animation frames, and nothing in sight.
    behind.evaluate("""() => {
        Object.defineProperty(document, "hidden", { value: true });
        window.requestAnimationFrame = () => 0;
        document.onvisibilitychange();
    }""")
    Path("hang").touch()
    expect(page.locator("#roster .hung")).to_have_text(
        ["hung at <string>:13", "hung at <string>:14"]
    )
    expect(page.locator("#status")).to_have_text("hung")
    expect(page.locator("#detail-status")).to_be_in_viewport()
    for tab in (page, behind):
        expect(tab).to_have_title("(hung) job · plotcast")
    page.keyboard.press("Escape")
    rows = panel(page, "workers")
    for job in jobs:
        expect(rows.get_by_role("cell", name=str(job.pid), exact=True)).to_be_in_viewport(ratio=1)
    assert cut_numbers(rows.locator("td.number")) == []
