"""Posts JSON to a URL, from a thread of its own. The URL is a secret, so no message has it."""

import queue
import threading
import time
from typing import Any
from urllib.parse import urlsplit

import msgspec

from plotcast import notices

_ATTEMPT_SECONDS = 5.0
_RESTS_SECONDS = (0.0, 1.0, 3.0)  # before each attempt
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


class Webhook:
    def __init__(self, url: str) -> None:
        check_url(url)
        self._url = url
        self._waiting: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._once = notices.Once()
        self._thread = threading.Thread(target=self._run, name="plotcast-webhook", daemon=True)
        self._thread.start()

    def post(self, message: dict[str, Any]) -> None:
        if self._waiting.qsize() < _MOST_WAITING:
            self._waiting.put(msgspec.json.encode(message))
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
            for rest in _RESTS_SECONDS:
                time.sleep(rest)
                problem, may_pass = self._attempt(body)
                if not may_pass:
                    break
            if problem:
                self._once.warn(problem, f"cannot notify: {problem}; check the webhook's URL")

    def _attempt(self, body: bytes) -> tuple[str | None, bool]:
        """What went wrong, and whether another attempt might do better."""
        from http.client import HTTPException  # these load OpenSSL, which most viewers can spare
        from urllib import error, request

        class NoRedirects(request.HTTPRedirectHandler):
            def redirect_request(self, *_: Any) -> None:
                return None

        headers = {"Content-Type": "application/json", "User-Agent": "plotcast"}
        try:
            asked = request.Request(self._url, body, headers)
            request.build_opener(NoRedirects).open(asked, timeout=_ATTEMPT_SECONDS).close()
        except error.HTTPError as answer:
            answer.close()
            return f"the server answered {answer.code}", answer.code == 429 or answer.code >= 500
        except (OSError, HTTPException, ValueError) as failure:
            return type(getattr(failure, "reason", failure)).__name__, True
        return None, False
