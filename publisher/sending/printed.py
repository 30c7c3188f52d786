"""Decides which of a process's output is sent and recorded, and when.

Lines gather in the attribute `printed` until they are worth a value of the output's track. Once the
start of the output has used its budget, no more values are made, and the attribute holds the end.
"""

import time
from collections.abc import Iterator, Mapping

from plotcast.journal.output import LogReader, newest, size_of
from plotcast.limits import KIB, MIB
from plotcast.store.output import END_BYTES, START_BYTES, Line, Printed
from plotcast.support.allowance import Allowance

_PIECE_BYTES, _READ_BYTES = 4 * KIB, 256 * KIB
# Reading takes the GIL from the job, so a flood is skipped. This is in bytes of the log.
_READ_PER_SECOND, _SAVED_READING = 64 * KIB, 24 * MIB
# Each revision of the attribute stays in the recording until that is written anew.
_SENT_PER_SECOND, _SAVED_SENDING, _LONGEST_DELAY_SECONDS = 256, 256 * KIB, 60.0


class OutputCarrier:
    def __init__(self, descriptor: int, log: str, origin: int, secrets: Mapping[str, bool]) -> None:
        self._reader, self._log = LogReader(descriptor, origin, secrets), log
        self.origin = self._start = origin
        self._lines: list[Line] = []  # those from `_start` on
        self._room = START_BYTES
        self._reading = Allowance(_READ_PER_SECOND, savings=_SAVED_READING)
        self._sending = Allowance(
            _SENT_PER_SECOND, savings=_SAVED_SENDING, longest=_LONGEST_DELAY_SECONDS
        )
        self._told = origin

    @property
    def offset(self) -> int:
        return self._reader.offset

    def begin_again(self, origin: int) -> list[Printed]:
        """Passes over what another has carried. Returns the value that ends the stretch before."""
        pieces = [self._cut()] if self._lines and self._room > 0 else []
        self._reader.skip_to(origin)
        self.origin = self._start = self._reader.offset = origin
        self._lines = []
        return pieces

    def pieces(self, seconds: float, size: int) -> Iterator[Printed]:
        """Reads on to that size, for at most about that long, and yields the track's new values."""
        reader, deadline = self._reader, time.monotonic() + seconds
        while reader.offset < size:
            is_flood = self._room <= 0 or self._reading.wait
            if reader.is_at_hole() or (is_flood and size - reader.offset > _READ_BYTES):
                yield from self._skip_to(size - _READ_BYTES if is_flood else reader.offset)
            offset = reader.offset
            self._lines += reader.read(_READ_BYTES, size)
            self._reading.spend(reader.offset - offset)
            if self._room <= 0:
                self._keep_newest()
            elif sum(map(size_of, self._lines)) >= _PIECE_BYTES:
                yield self._cut()
            if time.monotonic() >= deadline:
                break

    def last_pieces(self, seconds: float, size: int) -> Iterator[Printed]:
        """Is like `pieces`. If the time runs out, it skips to the end, which matters more."""
        yield from self.pieces(seconds, size)
        if size - self.offset > _READ_BYTES:
            yield from self._skip_to(size - _READ_BYTES)
        self._lines += self._reader.read(2 * _READ_BYTES, size)
        self._keep_newest()

    def attribute(self, *, is_urgent: bool) -> bytes | None:
        """Returns the next revision of `printed`, if one is due."""
        if self._told == self.offset or (self._sending.wait and not is_urgent):
            return None
        self._told, packed = self.offset, self._printed().packed()
        self._sending.spend(len(packed))
        return packed

    def _printed(self) -> Printed:
        open_lines = newest(self._reader.open_lines(), END_BYTES // 2)
        return Printed(self._log, self.origin, self._start, self.offset, self._lines, open_lines)

    def _cut(self) -> Printed:
        piece = self._printed()
        self._room -= sum(map(size_of, self._lines))
        self._start, self._lines = self.offset, []
        return piece

    def _skip_to(self, offset: int) -> Iterator[Printed]:
        if self._lines and self._room > 0:
            yield self._cut()
        self._reader.skip_to(offset)
        self._start, self._lines = self.offset, []

    def _keep_newest(self) -> None:
        if len(kept := newest(self._lines, END_BYTES)) < len(self._lines):
            self._start, self._lines = self._lines[-len(kept) - 1].position, kept
