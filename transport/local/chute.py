"""A pipe through which a logging call hands one point straight to a viewer on its host.

The sender thread needs the GIL, for which a busy job makes it wait 5 ms at a time; and a job that
is killed takes its unsent points along. A chute promises nothing: each point also comes by socket.
"""

import contextlib
import os
import select
import struct
import weakref
from collections.abc import Iterator

SUFFIX = ".chute"

_HEAD = struct.Struct("<16sQ24sH")  # publisher, index, point, length of the name
_CAPACITY = 1 << 20  # more than a pipe holds, so that no read ends inside a note


class Chute:
    """Either end. It closes only when nobody can use it any more, since numbers get reused."""

    def __init__(self, path: str) -> None:
        # Open both ways, which rules out SIGPIPE and the end of the file.
        self.descriptor = os.open(path, os.O_RDWR | os.O_NONBLOCK)
        weakref.finalize(self, os.close, self.descriptor).atexit = False

    def drop(self, note: bytes) -> None:
        """A write this short is whole or fails."""
        if len(note) <= select.PIPE_BUF:
            try:  # noqa: SIM105 (this is in the logging call)
                os.write(self.descriptor, note)
            except OSError:
                pass

    def collect(self) -> Iterator[tuple[str, str, int, bytes]]:
        """The publisher, name, index and point of each note."""
        with contextlib.suppress(BlockingIOError):
            yield from unpack_notes(os.read(self.descriptor, _CAPACITY))


def pack_note(publisher: bytes, name: str, index: int, point: bytes | bytearray) -> bytes:
    encoded = name.encode()
    return _HEAD.pack(publisher, index, point, len(encoded)) + encoded


def unpack_notes(data: bytes) -> Iterator[tuple[str, str, int, bytes]]:
    start = 0
    while (end := start + _HEAD.size) <= len(data):
        publisher, index, point, length = _HEAD.unpack_from(data, start)
        start = end + length
        yield publisher.decode("latin-1"), data[end:start].decode(errors="replace"), index, point
