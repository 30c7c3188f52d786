"""Which points a call drops into the chutes of local viewers."""

import contextlib
from collections.abc import Callable, Iterable
from time import monotonic

from plotcast.transport.local.chute import Chute, pack_note

# Each costs a system call, so a job that logs more than this leaves them to the sender thread.
_POINTS_PER_SECOND = 100
_MOST_AT_ONCE = 32


class Express:
    def __init__(self, publisher: str) -> None:
        self._publisher = publisher.encode()
        self._chutes: dict[bytes, Chute] = {}  # replaced, never changed
        self._spent_until = 0.0

    def connect(self, viewers: Iterable[bytes], path_of: Callable[[bytes], str]) -> None:
        chutes = {}
        for viewer in viewers:
            with contextlib.suppress(OSError):  # an older viewer has none
                chutes[viewer] = self._chutes.get(viewer) or Chute(path_of(viewer))
        self._chutes = chutes

    def admits(self) -> bool:
        """Whether one more point may go."""
        now = monotonic()
        if not self._chutes or self._spent_until > now + _MOST_AT_ONCE / _POINTS_PER_SECOND:
            return False
        self._spent_until = max(self._spent_until, now) + 1 / _POINTS_PER_SECOND
        return True

    def send(self, name: str, index: int, point: bytearray) -> None:
        note = pack_note(self._publisher, name, index, point)
        for chute in self._chutes.values():
            chute.drop(note)
