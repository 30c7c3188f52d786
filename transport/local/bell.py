"""A viewer's bell: a FIFO that says when a publisher comes or goes, or has journalled a point.

The sender thread needs the GIL, for which a busy job makes it wait 5 ms at a time. So the call
itself rings, and the viewer reads the journal. A bell promises nothing: all also comes by socket.
"""

import contextlib
import os
import weakref
from collections.abc import Iterable
from time import monotonic

from plotcast.support.signals import reraise_if_from_signal

SUFFIX = ".bell"
SOMEONE_MOVED = b"!"  # Any other ring is a publisher's id.

# A ring costs a system call, so a job that logs more than this leaves it all to the sender thread.
_RINGS_PER_SECOND = 100
_MOST_AT_ONCE = 32
# No viewer gets to the journal sooner, so the points that follow within this time share a ring.
_ANSWER_SECONDS = 50e-6


class Bell:
    """One end of a bell, for ringing it or for listening.

    It has no `close`. Another thread might still ring it, and hit a file that reused its number.
    """

    def __init__(self, path: str) -> None:
        # Opening it both ways rules out SIGPIPE and the end of the file.
        self.descriptor = os.open(path, os.O_RDWR | os.O_NONBLOCK)
        weakref.finalize(self, os.close, self.descriptor).atexit = False

    def ring(self, word: bytes) -> None:
        try:
            os.write(self.descriptor, word)
        except OSError:
            reraise_if_from_signal()

    def collect(self) -> tuple[bool, set[str]]:
        """Returns whether a publisher came or went, and the ids of those that have new points."""
        rung = b""
        with contextlib.suppress(BlockingIOError):
            rung = os.read(self.descriptor, 1 << 16)
        ids = rung.replace(SOMEONE_MOVED, b"").decode("latin-1")
        return SOMEONE_MOVED in rung, {ids[start : start + 16] for start in range(0, len(ids), 16)}


class Bells:
    """The bells of all viewers that are connected to one publisher."""

    def __init__(self, publisher: str) -> None:
        self._publisher = publisher.encode()
        # Logging calls read this list, so it is never changed in place.
        self._bells: list[Bell] = []
        self._spent_until = self._rung_at = 0.0

    def connect(self, paths: Iterable[str]) -> None:
        bells = []
        for path in paths:
            with contextlib.suppress(OSError):
                bells.append(Bell(path))
        self._bells = bells

    def ring(self) -> bool:
        """Tells the viewers of a point. Returns False if there are none, or it rang too often."""
        now = monotonic()
        if not self._bells or self._spent_until > now + _MOST_AT_ONCE / _RINGS_PER_SECOND:
            return False
        self._spent_until = max(self._spent_until, now) + 1 / _RINGS_PER_SECOND
        if now - self._rung_at > _ANSWER_SECONDS:
            for bell in self._bells:
                bell.ring(self._publisher)
            self._rung_at = monotonic()
        return True
