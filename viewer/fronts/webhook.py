"""Posts JSON to a URL, from a thread of its own. The URL is a secret, so no message has it."""

import queue
import threading
import time
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import msgspec

from plotcast.support import notices
from plotcast.viewer.fronts.posts import Message, destination_of

_ATTEMPT_SECONDS = 5.0
_RESTS_SECONDS = (1.0, 3.0)  # before each further attempt
_LONGEST_REST_SECONDS = 60.0  # that a server can ask for
_CLOSE_SECONDS = 10.0
_MOST_WAITING = 100


def check_url(url: str) -> None:
    try:
        parts = urlsplit(url)
        is_usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:  # its message quotes the URL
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
        from http.client import HTTPException  # these load OpenSSL, which most viewers can spare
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
    except ValueError:  # it is missing, or a date
        return 0.0
