"""`--notify`, against a server of the test's own on loopback."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import plotcast
from plotcast.viewer.fronts import webhook
from tests.actors import hear
from tests.cli.running import command
from tests.support import PLOTCAST, python, succeed, tell, wait_until

SECRET = "T0p5ecret"


@pytest.fixture
def hook():
    """It answers with `.answers` in turn, and then with 200. For None it stays silent."""
    over = threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.posts.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            if (status := server.answers.pop(0) if server.answers else 200) is None:
                over.wait(60)
                return
            self.send_response(status)
            self.send_header("Location", server.url)
            self.end_headers()

        def do_GET(self):
            server.posts.append("redirected")

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.posts, server.answers = [], []
        server.url = f"http://127.0.0.1:{server.server_port}/hooks/{SECRET}"
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        yield server
        over.set()
        server.shutdown()


def events(hook):
    return [
        each["finding"]["kind"] if "finding" in each else each["outcome"] for each in hook.posts
    ]


@pytest.mark.slow
def test_run_posts_each_finding_once_and_the_end_and_keeps_the_secret(hook, start):
    job = python("""
        import psutil
        pub = plotcast.Publisher("<!channel>")
        pub.scalar("x", 1, 7)
        pub.alert("@here <https://evil.example|click>")
        print(os.environ, [each.cmdline() for each in psutil.Process().parent().children()])
        input()
        raise ValueError("boom")
    """)
    process = start([*PLOTCAST, "run", "--headless", "--notify", hook.url, "--", *job])
    wait_until(lambda: hook.posts)
    tell(process)
    said = "".join(process.communicate(timeout=60))
    assert events(hook) == ["alert", "exception", "failed"]
    assert "failed at step 7" in hook.posts[1]["text"]
    assert not any(re.search(r"[<>]|@\w|://", each["text"]) for each in hook.posts)
    files = [path.read_bytes() for path in Path().rglob("*") if path.is_file()]
    assert not any(SECRET.encode() in each for each in [said.encode(), *files])


def test_the_variable_alone_tells_of_a_hang_and_of_the_end(hook, start, monkeypatch):
    monkeypatch.setenv("PLOTCAST_NOTIFY", hook.url)
    monkeypatch.setenv("PLOTCAST_HANG_AFTER", "1")
    pubs = "pubs = [plotcast.Publisher('job', worker=n) for n in (0, 1)]\n"
    job = start(python(pubs + "for pub in pubs: pub.scalar('x', 1)\ntime.sleep(60)"))
    wait_until(lambda: hook.posts)
    job.kill()
    assert "plotcast: wait" not in job.communicate(timeout=30)[1]  # the viewer has ended too
    assert events(hook) == ["hang", "killed"]
    assert not Path("plotcast-out").exists()


@pytest.mark.slow
def test_view_tells_of_nothing_that_ended_before_it(hook, start):
    with plotcast.Publisher("old", record="r") as pub:
        pub.scalar("x", float("nan"))
    viewer = start([*PLOTCAST, "view", "./r", "new", "--web", "--notify", hook.url])
    hear(viewer, "showing plots")
    succeed(python("plotcast.Publisher('new', record=False).scalar('x', 1)"))
    wait_until(lambda: hook.posts)
    viewer.terminate()
    viewer.wait(30)
    assert [(each["run"], each["outcome"]) for each in hook.posts] == [("new", "finished")]


@pytest.mark.parametrize(
    ("answers", "attempts", "warning"),
    [
        ([500, 429], 3, None),
        ([503] * 9, 3, "the server answered 503"),
        ([404], 1, "the server answered 404"),
        ([302], 1, "the server answered 302"),
        ([None] * 9, 3, "TimeoutError"),
    ],
)
def test_retries_are_bounded(hook, monkeypatch, caplog, answers, attempts, warning):
    monkeypatch.setattr(webhook, "_RESTS_SECONDS", (0, 0))
    # A server that answers gets all the time it needs, and a silent one is not waited for.
    monkeypatch.setattr(webhook, "_ATTEMPT_SECONDS", 0.05 if None in answers else 30)
    hook.answers = list(answers)
    sender = webhook.Webhook(hook.url)
    sender.post({"text": "a"})
    sender.close()
    wait_until(lambda: len(hook.posts) >= attempts)
    assert [post["text"] for post in hook.posts] == ["a"] * attempts
    assert warning in caplog.text if warning else not caplog.text
    assert SECRET not in caplog.text


@pytest.mark.parametrize(
    "url", ["file:///{}", "{}", "http://localhost:{}/", "http://a:{}@localhost"]
)
def test_a_wrong_url_is_refused_without_being_shown(url):
    told = command("run", "--notify", url.format(SECRET), "--", "true", status=2)
    assert ("webhook's URL" in told.stderr, SECRET in told.stderr) == (True, False)


@given(st.lists(st.sampled_from([*"<>&@:/]([.", "www", "http", "here", "!"])).map("".join))
def test_no_text_can_mention_or_link(text):
    post = webhook.destination_of("https://example.org/hook").form({"text": text})
    assert not re.search(r"[<>]|@[\w!]|://|\bwww\.|\]\(", post["text"])


@pytest.mark.slow
def test_a_warning_is_posted_once_while_the_job_runs_and_changes_no_status(hook, start):
    job = python("""
        pub = plotcast.Publisher("job")
        for step in range(300):
            pub.scalar("loss", 2 if step < 100 else step, step)
            if step == 200:
                input()
    """)
    run = [*PLOTCAST, "run", "--headless", "--check", "healthy", "--fail-fast"]
    process = start([*run, "--notify", hook.url, "--", *job])
    wait_until(lambda: hook.posts)
    tell(process)
    _, said = process.communicate(timeout=60)
    assert [post["event"] for post in hook.posts] == ["warning", "end"]
    assert (hook.posts[0]["warning"]["kind"], process.returncode) == ("divergence", 0)
    assert "loss blew up at step 100" in said
