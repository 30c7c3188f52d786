"""Counts the values that a Publisher could not take, and tells the user why."""

import reprlib
import sys
from collections.abc import Callable

from plotcast.errors import RejectedError
from plotcast.publisher.sending.outbox import Outbox, QueueFullError
from plotcast.support import notices
from plotcast.support.stacks import outwards_from

_OWN_MODULES = ("plotcast.publisher", "plotcast.integrations")
_short = reprlib.Repr()
_short.maxstring = 80


class Rejections:
    """Tells the user, once per name, about a value that was not published."""

    def __init__(self, strict: bool = False, *, is_late: bool = False) -> None:
        """With `is_late`, the value's call has returned, and the running line is not to blame."""
        self._strict = strict
        self._place: Callable[[], str] = (lambda: "after its call") if is_late else _caller
        self._once = notices.Once()

    def count(self, outbox: Outbox, kind: str, name: object, error: Exception) -> None:
        if isinstance(error, QueueFullError):
            with outbox.lock:
                outbox.stats[kind].dropped += 1
            self.dropped(kind, name, error)
        else:
            with outbox.lock:
                outbox.stats[kind].rejected += 1
            self.reject(kind, name, error)

    def reject(self, kind: str, name: object, error: Exception) -> None:
        cause = str(error) if type(error) is ValueError else notices.describe(error)
        text = f"{kind} {_short.repr(name)} was rejected: {cause}"
        if self._strict:
            raise RejectedError(text) from error
        self._once.warn(("rejected", _subject(name)), f"{text} ({self._place()})")

    def dropped(self, kind: str, name: object, cause: object) -> None:
        text = f"{kind} {_short.repr(name)} was dropped: {cause} ({self._place()})"
        self._once.warn(("dropped", _subject(name)), text)

    def closed(self, kind: str, name: object) -> None:
        text = f"{kind} {_short.repr(name)} was dropped: the Publisher is closed ({_caller()})"
        self._once.warn("closed", text)


def _caller() -> str:
    """Returns the file and number of the innermost line that is not plotcast's."""
    for frame in outwards_from(sys._getframe(1)):
        if not frame.f_globals.get("__name__", "").startswith(_OWN_MODULES):
            return f"{frame.f_code.co_filename}:{frame.f_lineno}"
    return "unknown line"


def _subject(name: object) -> str:
    return name[:1000] if isinstance(name, str) else _short.repr(name)
