"""Tells the user, once per name, about a value that was not published."""

import inspect
import reprlib

from plotcast.errors import RejectedError
from plotcast.support import notices

_OWN_MODULES = ("plotcast.publisher", "plotcast.integrations")
_short = reprlib.Repr()
_short.maxstring = 80


class Rejections:
    def __init__(self, strict: bool) -> None:
        self._strict = strict
        self._once = notices.Once()

    def reject(self, kind: str, name: object, error: Exception) -> None:
        cause = str(error) if type(error) is ValueError else notices.describe(error)
        text = f"{kind} {_short.repr(name)} was rejected: {cause}"
        if self._strict:
            raise RejectedError(text) from error
        self._once.warn(("rejected", _subject(name)), f"{text} ({_caller()})")

    def dropped(self, kind: str, name: object, cause: object) -> None:
        text = f"{kind} {_short.repr(name)} was dropped: {cause} ({_caller()})"
        self._once.warn(("dropped", _subject(name)), text)

    def closed(self, kind: str, name: object) -> None:
        text = f"{kind} {_short.repr(name)} was dropped: the Publisher is closed ({_caller()})"
        self._once.warn("closed", text)


def _caller() -> str:
    """The innermost line that is not plotcast's."""
    frame = inspect.currentframe()
    while frame and frame.f_globals.get("__name__", "").startswith(_OWN_MODULES):
        frame = frame.f_back
    return f"{frame.f_code.co_filename}:{frame.f_lineno}" if frame else "unknown line"


def _subject(name: object) -> str:
    return name[:1000] if isinstance(name, str) else _short.repr(name)
