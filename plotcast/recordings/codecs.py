"""The codecs of what is written once and kept. docs/recording-format.md has their bytes.

A sealed block holds points as columns. Steps and times are replaced by their differences. Of the 24
bytes of a point, most are then the same in every row, and are stored once. Each of the others
becomes a column of bytes.

A video holds each byte less the one a frame before it. That loses nothing, needs no image library,
and does not hold the GIL.

Both then go through zstd, which makes columns a fifth smaller than snappy does.
"""

import functools
import struct
from collections.abc import Iterator
from typing import Any

import numpy as np

from plotcast.errors import MessageError
from plotcast.plots.series import POINT_BYTES
from plotcast.support.importing import import_late

# The first point, the second as a difference, and a bit for each of its bytes that varies.
_LEAD = struct.Struct(f"<{POINT_BYTES}s{POINT_BYTES}sI")
_STEP, _VALUE, _TIME = range(3)
_WORD = np.dtype("<u8")
_DISTANCE = struct.Struct("<Q")


def to_zstd(raw: bytes | memoryview) -> bytes:
    return bytes(import_late("cramjam").zstd.compress(raw, level=1))


def from_zstd(stored: bytes | memoryview, size: int) -> memoryview:
    """Decompresses into `size` bytes, whatever size the data declares. Raises MessageError."""
    cramjam, raw = import_late("cramjam"), np.empty(size, np.uint8)
    try:
        if cramjam.zstd.decompress_into(stored, raw) == size:
            return raw.data
    except cramjam.DecompressionError:
        pass
    raise MessageError("corrupt: it is not valid zstd of the size that it states")


def to_columns(data: memoryview) -> memoryview:
    """Encodes two or more points as a block."""
    words = np.frombuffer(data, _WORD).reshape(-1, 3)
    columns = words[1:].T.copy()
    columns[_STEP] -= words[:-1, _STEP]
    columns[_TIME] -= words[:-1, _TIME]
    differing = np.bitwise_or.reduce(columns ^ columns[:, :1], axis=1).tobytes()
    places = [place for place, byte in enumerate(differing) if byte]
    source = columns.view(np.uint8)
    varying = np.empty((len(places), len(words) - 1), np.uint8)
    for row, place in enumerate(places):
        varying[row] = source[place // 8, place % 8 :: 8]
    mask = sum(1 << place for place in places)
    lead = _LEAD.pack(words[0].tobytes(), columns[:, 0].tobytes(), mask)
    return memoryview(lead + (to_zstd(varying.reshape(-1).data) if places else b""))


def from_columns(stored: memoryview, points: memoryview) -> None:
    """Decodes a block into `points`, whose size says how many it has. Raises MessageError."""
    count, rest = divmod(len(points), POINT_BYTES)
    if rest or count < 2 or len(stored) < _LEAD.size:
        raise MessageError("corrupt: it is not a block of points")
    first, second, mask = _LEAD.unpack_from(stored)
    places = _places(mask)
    varying: Iterator[Any] = iter(())
    if total := sum(map(len, places)):
        unpacked = from_zstd(stored[_LEAD.size :], total * (count - 1))
        varying = iter(np.frombuffer(unpacked, np.uint8).reshape(total, -1))
    words = np.frombuffer(points, _WORD).reshape(count, 3)
    column = np.empty(count, _WORD)  # One column stays in the CPU's cache, and a block would not.
    column_bytes, leading = column.view(np.uint8), struct.unpack("<6Q", first + second)
    for field, own in enumerate(places):
        column.fill(leading[3 + field])
        column[0] = leading[field]
        for place in own:
            column_bytes[8 + place :: 8] = next(varying)
        if field == _VALUE:
            words[:, field] = column
        else:
            np.add.accumulate(column, out=words[:, field])


@functools.lru_cache(maxsize=256)
def _places(mask: int) -> list[list[int]]:
    """Returns which bytes vary in each of a point's three fields."""
    return [[place for place in range(8) if mask >> (8 * field + place) & 1] for field in range(3)]


def to_differences(raw: memoryview, distance: int) -> memoryview:
    """Encodes a video in which a pixel is `distance` bytes from the same one in the next frame."""
    frames = np.frombuffer(raw, np.uint8).reshape(-1, distance)
    differences = np.empty_like(frames)
    differences[0] = frames[0]
    np.subtract(frames[1:], frames[:-1], out=differences[1:])
    return memoryview(_DISTANCE.pack(distance) + to_zstd(differences.reshape(-1).data))


def from_differences(stored: memoryview, size: int) -> memoryview:
    """Decodes a video of `size` bytes. Raises MessageError."""
    (distance,) = _DISTANCE.unpack_from(stored) if len(stored) > _DISTANCE.size else (0,)
    if not 0 < distance <= size or size % distance:
        raise MessageError("corrupt: its frames do not fit its size")
    raw = from_zstd(stored[_DISTANCE.size :], size)
    frames = np.frombuffer(raw, np.uint8).reshape(-1, distance)
    if distance < len(frames):
        np.cumsum(frames, axis=0, out=frames)
    else:  # For wide rows, cumsum takes many times as long as this loop.
        for number in range(1, len(frames)):
            frames[number] += frames[number - 1]
    return raw
