"""Reads the records in a `.wandb` file, from wherever the last reading left off.

After its signature, the file is laid out as LevelDB's logs are: in blocks of 32 KiB, with each
record cut into pieces that do not cross a block's end. Each piece has a checksum. After damage,
reading goes on with the next block. wandb's package has the records' classes, but no longer a
reader for the blocks.
"""

import json
import struct
import zlib
from collections.abc import Callable, Iterator
from typing import Any

from google.protobuf.message import DecodeError
from wandb.proto.wandb_internal_pb2 import Record

from plotcast.importers.logs import LogError, LogFile

SIGNATURE = b":W&B\xe1\xbe\x00"
_BLOCK_BYTES = 32768
_HEAD = struct.Struct("<IHB")  # the checksum of kind and data, the data's length, and the kind
_WHOLE, _FIRST, _MIDDLE, _LAST = 1, 2, 3, 4


def records(
    file: LogFile, offset: int, on_damage: Callable[[int], None]
) -> Iterator[tuple[int, Any]]:
    """Yields each intact record from `offset` on, with the offset at which it ends."""
    pieces: list[bytes] = []
    for start, kind, data in _pieces(file, offset):
        is_continued = kind in (_MIDDLE, _LAST)
        if kind is None or is_continued != bool(pieces):
            on_damage(start)
            pieces = []
            if kind not in (_WHOLE, _FIRST):
                continue
        pieces.append(data)
        if kind in (_WHOLE, _LAST):
            try:
                yield start + _HEAD.size + len(data), Record.FromString(b"".join(pieces))
            except DecodeError:
                on_damage(start)
            pieces = []


def _pieces(file: LogFile, offset: int) -> Iterator[tuple[int, int | None, bytes]]:
    """Yields the offset, the kind and the data of each piece. A damaged one has no kind."""
    with open(file.path, "rb") as stream:
        if not SIGNATURE.startswith(stream.read(len(SIGNATURE))):
            raise LogError("is not in the format of W&B's files that plotcast knows")
        offset = stream.seek(max(offset, len(SIGNATURE)))
        while offset < file.size:
            room = _BLOCK_BYTES - offset % _BLOCK_BYTES
            block, at = stream.read(min(room, file.size - offset)), 0
            while at + _HEAD.size <= len(block):
                checksum, length, kind = _HEAD.unpack_from(block, at)
                if len(block) < (end := at + _HEAD.size + length) <= room:
                    return  # The rest of the piece has not been written.
                if (
                    zlib.crc32(block[at + _HEAD.size - 1 : end]) != checksum
                    or not _WHOLE <= kind <= _LAST
                ):
                    yield offset + at, None, b""
                    break
                yield offset + at, kind, block[at + _HEAD.size : end]
                at = end
            offset += room


def path_of(item: Any) -> list[str]:
    """Returns the keys that lead to an item of a config, a summary or a row."""
    return list(item.nested_key) or [item.key]


def update(values: dict[str, Any], item: Any) -> None:
    """Enters an item into nested dicts. Raises ValueError and RecursionError."""
    *outer, last = path_of(item)
    for key in outer:
        if not isinstance(values.get(key), dict):
            values[key] = {}
        values = values[key]
    values[last] = json.loads(item.value_json)


def remove(values: Any, item: Any) -> None:
    *outer, last = path_of(item)
    for key in outer:
        values = values.get(key) if isinstance(values, dict) else None
    if isinstance(values, dict):
        values.pop(last, None)


def seconds_of(timestamp: Any) -> float:
    return float(timestamp.seconds + timestamp.nanos / 1e9)
