"""A viewer's bell: a FIFO that says when a publisher comes or goes, or has journalled a point.

The sender thread needs the GIL, for which a busy job makes it wait 5 ms at a time. So the call
itself rings, and the viewer reads the journal. A bell promises nothing: all also comes by socket.
"""

import contextlib
import os
import weakref
from collections.abc import Iterable
from time import monotonic

SUFFIX = ".bell"
SOMEONE_MOVED = b"!"  # any other ring is a publisher's id

# Each costs a system call, so a job that logs more than this leaves them to the sender thread.
_RINGS_PER_SECOND = 100
_MOST_AT_ONCE = 32
_ANSWER_SECONDS = 50e-6  # no viewer gets to the journal sooner, so it also finds the next points


class Bell:
    """Either end. It closes only when nobody can use it any more, since numbers get reused."""

    def __init__(self, path: str) -> None:
        # Open both ways, which rules out SIGPIPE and the end of the file.
        self.descriptor = os.open(path, os.O_RDWR | os.O_NONBLOCK)
        weakref.finalize(self, os.close, self.descriptor).atexit = False

    def ring(self, word: bytes) -> None:
        try:  # noqa: SIM105 (this is in the logging call)
            os.write(self.descriptor, word)
        except OSError:
            pass

    def collect(self) -> tuple[bool, set[str]]:
        """Whether someone came or went, and the publishers that have points."""
        rung = b""
        with contextlib.suppress(BlockingIOError):
            rung = os.read(self.descriptor, 1 << 16)
        ids = rung.replace(b"!", b"").decode("latin-1")
        return b"!" in rung, {ids[start : start + 16] for start in range(0, len(ids), 16)}


class Bells:
    """Those of a publisher's viewers."""

    def __init__(self, publisher: str) -> None:
        self._publisher = publisher.encode()
        self._bells: list[Bell] = []  # replaced, never changed
        self._spent_until = self._rung_at = 0.0

    def connect(self, paths: Iterable[str]) -> None:
        bells = []
        for path in paths:
            with contextlib.suppress(OSError):
                bells.append(Bell(path))
        self._bells = bells

    def ring(self) -> bool:
        """False if there is none, or they were rung too often."""
        now = monotonic()
        if not self._bells or self._spent_until > now + _MOST_AT_ONCE / _RINGS_PER_SECOND:
            return False
        self._spent_until = max(self._spent_until, now) + 1 / _RINGS_PER_SECOND
        if now - self._rung_at > _ANSWER_SECONDS:
            for bell in self._bells:
                bell.ring(self._publisher)
            self._rung_at = monotonic()
        return True
