"""Posts notifications to a webhook, from a thread of its own.

The URL is a secret, so no message has it. It also tells which form a post takes, since no one form
suits all receivers: Teams drops a post without `attachments`, and to Discord and Slack that key
means something else. The text comes from a job, so in no form can it mention anyone or link.
"""

import queue
import re
import threading
import time
from collections.abc import Callable
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, urlencode, urlsplit

import msgspec

from plotcast.support import notices
from plotcast.version import __version__

Message = dict[str, Any]

_ATTEMPT_SECONDS = 5.0
_RESTS_SECONDS = (1.0, 3.0)  # One comes before each further attempt.
_LONGEST_REST_SECONDS = 60.0  # A server cannot ask for more.
_CLOSE_SECONDS = 10.0
_MOST_WAITING = 100

_LONGEST_TEXT = 3000
_DISCORD_UNITS = 2000  # These are units of UTF-16, in which an emoji counts twice.
_DISCORD_NO_PREVIEWS = 4
_TEAMS_BYTES = 28_000
_TEAMS_LINES = 60  # A line costs some 130 bytes, and the longest text must still fit.
_TEAMS_PAUSE_SECONDS = 0.26  # Teams takes four posts a second.
# These go by the path, since the hosts differ between regions and have changed over the years.
_DISCORD_PATH = re.compile(r"/api/(?:v\d+/)?webhooks/\d+/[\w-]+/?$")
_TEAMS_PATH = re.compile(r"/webhookb2/|/powerautomate/|/workflows/.+/triggers/")
_TEAMS_HOSTS = (".logic.azure.com", ".powerplatform.com", ".powerautomate.com", ".office.com")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
# Chat programs make mentions and links of these even in plain text.
_ACTIVE = re.compile(r"@|:(?=//)|\bwww(?=\.)|\](?=\()|<(?=at\b)", re.IGNORECASE)
_BREAK = "\N{ZERO WIDTH SPACE}"
_SLACK_PLAIN = {
    "mrkdwn": False,
    "parse": "none",
    "link_names": False,
    "unfurl_links": False,
    "unfurl_media": False,
}


def check_url(url: str) -> None:
    """Raises ValueError, without quoting the URL, if nothing can be posted to it."""
    try:
        parts = urlsplit(url)
        is_usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:  # Its message would quote the URL.
        is_usable = False
    if not (is_usable and url.isascii() and url.isprintable()) or " " in url or parts.username:
        raise ValueError(
            "--notify and PLOTCAST_NOTIFY take a webhook's URL, which starts with https:// or "
            "http:// and has no blank and no user name"
        )


class _Failure(NamedTuple):
    text: str
    may_pass: bool
    """Whether another attempt might do better."""
    asked_rest: float = 0.0


class Webhook:
    def __init__(self, url: str) -> None:
        check_url(url)
        self._destination = destination_of(url)
        self._waiting: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._once = notices.Once()
        self._thread = threading.Thread(target=self._run, name="plotcast-webhook", daemon=True)
        self._thread.start()

    def post(self, message: Message) -> None:
        if self._waiting.qsize() < _MOST_WAITING:
            self._waiting.put(msgspec.json.encode(self._destination.form(message)))
        else:
            self._once.warn(
                "full", f"{_MOST_WAITING} notifications are waiting, so more are dropped"
            )

    def close(self) -> None:
        self._waiting.put(None)
        self._thread.join(_CLOSE_SECONDS)
        if self._thread.is_alive():
            notices.warn(f"not all notifications could be sent in {_CLOSE_SECONDS:.0f} s")

    def _run(self) -> None:
        while (body := self._waiting.get()) is not None:
            failure = self._attempt(body)
            for rest in _RESTS_SECONDS:
                if failure and failure.may_pass:
                    time.sleep(max(rest, failure.asked_rest))
                    failure = self._attempt(body)
            if failure:
                text = f"cannot notify: {failure.text}; check the webhook's URL"
                self._once.warn(failure.text, text)
            time.sleep(self._destination.pause_seconds)

    def _attempt(self, body: bytes) -> _Failure | None:
        # These load OpenSSL, which most viewers can do without.
        from http.client import HTTPException
        from urllib import error, request

        class NoRedirects(request.HTTPRedirectHandler):
            def redirect_request(self, *_: Any) -> None:
                return None

        headers = {"Content-Type": "application/json", "User-Agent": self._destination.agent}
        try:
            asked = request.Request(self._destination.url, body, headers)
            request.build_opener(NoRedirects).open(asked, timeout=_ATTEMPT_SECONDS).close()
        except error.HTTPError as answer:
            answer.close()
            may_pass = answer.code == 429 or answer.code >= 500
            asked_rest = _seconds(answer.headers.get("Retry-After", ""))
            return _Failure(f"the server answered {answer.code}", may_pass, asked_rest)
        except (OSError, HTTPException, ValueError) as failure:
            return _Failure(type(getattr(failure, "reason", failure)).__name__, may_pass=True)
        return None


def _seconds(retry_after: str) -> float:
    try:
        return min(_LONGEST_REST_SECONDS, float(retry_after))
    except ValueError:  # The header is missing, or is a date.
        return 0.0


class Destination(msgspec.Struct, frozen=True):
    """Where posts go, and how that receiver wants them."""

    url: str
    form: Callable[[Message], Message]
    agent: str = "plotcast"
    pause_seconds: float = 0.0
    """The least time between two posts."""


def destination_of(url: str) -> Destination:
    parts = urlsplit(url)
    if _DISCORD_PATH.search(parts.path):
        # Without `wait`, Discord reports success even for a message that it has not saved.
        query = urlencode(dict(parse_qsl(parts.query)) | {"wait": "true"})
        agent = f"DiscordBot (plotcast, {__version__})"
        return Destination(parts._replace(query=query).geturl(), _for_discord, agent)
    if _TEAMS_PATH.search(parts.path) or (parts.hostname or "").endswith(_TEAMS_HOSTS):
        return Destination(url, _for_teams, pause_seconds=_TEAMS_PAUSE_SECONDS)
    return Destination(url, _for_slack_and_others)


def _for_slack_and_others(message: Message) -> Message:
    return message | {"text": _inert(message["text"]).translate(_ENTITIES)} | _SLACK_PLAIN


def _for_discord(message: Message) -> Message:
    """Puts the text in a code block, which keeps Markdown from eating a name such as `__init__`."""
    text = _inert(message["text"]).replace("`", "`" + _BREAK)
    room = _DISCORD_UNITS - len("```\n…\n```")
    start = text.encode("utf-16-le")[: 2 * room].decode("utf-16-le", errors="ignore")
    return {
        "content": f"```\n{start}{'' if start == text else '…'}\n```",
        "allowed_mentions": {"parse": []},
        "flags": _DISCORD_NO_PREVIEWS,
    }


def _for_teams(message: Message) -> Message:
    """Makes an Adaptive Card of text runs, which unlike text blocks are not read as Markdown."""
    lines = [line for line in _inert(message["text"]).splitlines() if line.strip()]
    if len(lines) > _TEAMS_LINES:
        lines[_TEAMS_LINES - 1 :] = ["…"]
    body = [
        {
            "type": "RichTextBlock",
            "spacing": "None",
            "inlines": [{"type": "TextRun", "text": line, "fontType": "Monospace"}],
        }
        for line in lines
    ]
    card = {
        "$schema": "http://adaptivecards.io/schemas/adaptive-card.json",
        "type": "AdaptiveCard",
        "version": "1.2",
        "body": body,
        "msteams": {"width": "Full"},
    }
    attachment = {"contentType": "application/vnd.microsoft.card.adaptive", "content": card}
    post = {"type": "message", "attachments": [attachment | {"contentUrl": None}]}
    # A flow of the user's own has the same sort of URL, and may read the usual keys.
    whole = _for_slack_and_others(message) | post
    fits = len(msgspec.json.encode(whole)) <= _TEAMS_BYTES
    return whole if fits else post | {"event": message["event"]}


def _inert(text: str) -> str:
    """Cuts the text, and puts an invisible break into whatever would become a mention or link."""
    start = text if len(text) <= _LONGEST_TEXT else text[: _LONGEST_TEXT - 1] + "…"
    return _ACTIVE.sub(rf"\g<0>{_BREAK}", start)
