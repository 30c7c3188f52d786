"""The framing of TensorBoard's event files."""

import struct
from collections.abc import Callable, Iterator
from typing import BinaryIO

import google_crc32c

from plotcast.importers.logs import LogFile

_HEAD = struct.Struct("<QI")  # length, and its checksum
_CHECKSUM = struct.Struct("<I")
_SEARCH_BYTES = 1 << 20


def records(
    file: LogFile, on_damage: Callable[[int], None], offset: int = 0, is_growing: bool = False
) -> Iterator[tuple[int, bytes]]:
    """Each sound record from `offset` on, with the offset after it."""
    with open(file.path, "rb") as stream:
        stream.seek(offset)
        while offset + _HEAD.size <= file.size:
            if (length := _length(stream.read(_HEAD.size))) is None:
                on_damage(offset)
                offset = stream.seek(_next_head(stream, offset + 1, file.size))
                continue
            end = offset + _HEAD.size + length + _CHECKSUM.size
            if end > file.size:
                break
            data = stream.read(length)
            if stream.read(_CHECKSUM.size) == _CHECKSUM.pack(_masked_checksum(data)):
                yield end, data
            else:
                on_damage(offset)
            offset = end
        if offset < file.size and not is_growing:  # it was cut short
            on_damage(offset)


def _length(head: bytes) -> int | None:
    if len(head) < _HEAD.size:
        return None
    length, checksum = _HEAD.unpack(head)
    return int(length) if checksum == _masked_checksum(head[:8]) else None


def _next_head(stream: BinaryIO, offset: int, size: int) -> int:
    """A length is under 4 GiB, so only the places before four zeros need a checksum."""
    for start in range(offset, size, _SEARCH_BYTES):
        stream.seek(start)
        block, zeros = stream.read(_SEARCH_BYTES + _HEAD.size), 3
        while (zeros := block.find(b"\0\0\0\0", zeros + 1)) >= 0:
            if _length(block[zeros - 4 : zeros + 8]) is not None:
                return start + zeros - 4
    return size


def _masked_checksum(data: bytes) -> int:
    checksum: int = google_crc32c.value(data)
    return ((checksum >> 15 | checksum << 17) + 0xA282EAD8) & 0xFFFFFFFF
