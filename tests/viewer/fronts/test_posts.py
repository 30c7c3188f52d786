"""Posts to stand-ins for Teams, Discord and Slack, which enforce their documented rules."""

import contextlib
import json
import math
import re
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

import plotcast
from plotcast.viewer.fronts import webhook
from plotcast.viewer.fronts.notifier import Notifier
from tests.support import poll_until

DISCORD = "/api/webhooks/1234/made-up"
TEAMS = [
    "/workflows/1a2b/triggers/manual/paths/invoke?api-version=2016-06-01&sig=made-up",
    "/powerautomate/automations/direct/workflows/1a2b/triggers/manual/paths/invoke?sig=made-up",
    "/webhookb2/1a@2b/IncomingWebhook/3c/4d",
]
SLACK = ["/services/T0/B0/made-up", f"{DISCORD}/slack"]


class Chat(HTTPServer):
    """`shown` has the texts that reached the channel. Time passes only while the sender sleeps."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.shown, self.posts, self.times, self.closed_until = [], [], [], 0.0
        self.url, self.now = f"http://127.0.0.1:{self.server_port}", 0.0

    def sleep(self, seconds):
        self.now += seconds

    def discord(self, post, path):
        content = post.get("content", "")
        if not 0 < len(content.encode("utf-16-le")) // 2 <= 2000 or "attachments" in post:
            return 400
        assert post["allowed_mentions"] == {"parse": []}
        assert re.search(r"[?&]wait=true", path)
        assert content.count("```") == 2, "the text has broken out of its code block"
        self.shown.append(content)
        return 200

    def teams(self, post, size):
        """It accepts whatever it gets, and then drops what it cannot use."""
        self.times.append(now := self.now)
        is_throttled = sum(now - earlier < 1 for earlier in self.times) > 4
        if post.get("type") == "message" and size <= 28_000 and not is_throttled:
            for attachment in post.get("attachments", []):
                card = attachment["content"]
                assert attachment["contentType"] == "application/vnd.microsoft.card.adaptive"
                assert (card["type"], "entities" in card["msteams"]) == ("AdaptiveCard", False)
                runs = [inline for block in card["body"] for inline in block["inlines"]]
                self.shown.append("\n".join(inline["text"] for inline in runs))
        return 202

    def slack(self, post):
        if "attachments" in post:
            return 400
        self.shown.append(post["text"])
        return 200


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        chat, body = self.server, self.rfile.read(int(self.headers["Content-Length"]))
        chat.posts.append(post := json.loads(body))
        if (rest := chat.closed_until - chat.now) > 0:
            self.send_response(429)
            self.send_header("Retry-After", str(math.ceil(rest)))
        elif self.path in SLACK:
            self.send_response(chat.slack(post))
        elif self.path in TEAMS:
            self.send_response(chat.teams(post, len(body)))
        else:
            self.send_response(chat.discord(post, self.path))
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def chat(monkeypatch):
    with Chat() as server:
        monkeypatch.setattr(webhook, "time", server)
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        yield server
        server.shutdown()


def send(url, texts):
    sender = webhook.Webhook(url)
    for text in texts:
        sender.post({"text": text, "event": "finding", "finding": {"text": text}})
    sender.close()


@pytest.mark.parametrize("path", [DISCORD, TEAMS[1], SLACK[0]])
def test_a_crash_arrives_and_mentions_nobody(sub, chat, path):
    with contextlib.suppress(ValueError), plotcast.Publisher("job") as pub:
        pub.scalar("x", 1, 7)
        raise ValueError("__init__ @everyone <@12> <at>Ada</at> [a](https://example.org) ```")
    poll_until(sub, lambda board: board.status().outcome == "failed")
    Notifier(sub._catalog, webhook.Webhook(chat.url + path), since=0).close()
    finding, end = chat.shown
    assert ("ValueError: __init__" in finding, "has ended: failed" in end) == (True, True)
    assert not re.search(r"@\w|<at>|://|\]\(", finding)
    if path != DISCORD:
        assert (chat.posts[0]["finding"]["kind"], chat.posts[1]["event"]) == ("exception", "end")


@pytest.mark.parametrize("path", [DISCORD, f"{DISCORD}?thread_id=5", *TEAMS, *SLACK])
def test_a_burst_of_long_texts_arrives(chat, path, caplog):
    fillers = ["x", "\N{FIRE}", "@", "`", "&", "a\n", "\x01" * 49 + "\n"]
    send(chat.url + path, [f"start {filler * 5000}" for filler in fillers])
    assert [("start " in text, "…" in text) for text in chat.shown] == [(True, True)] * len(fillers)
    assert not caplog.messages


def test_a_post_waits_for_as_long_as_the_server_asks(chat, monkeypatch):
    monkeypatch.setattr(webhook, "_RESTS_SECONDS", (0, 0))
    chat.closed_until = 1
    send(chat.url + DISCORD, ["first", "second"])
    assert chat.shown == ["```\nfirst\n```", "```\nsecond\n```"]
