"""Points as columns, which is how a sealed block holds them. See docs/formats.md.

Steps and times are replaced by their differences. Of the 24 bytes of a point, most are then the
same in every row, and are stored once. Each of the others becomes a column of bytes.
"""

import functools
import struct
from collections.abc import Iterator
from typing import Any

import numpy as np

from plotcast.errors import MessageError
from plotcast.plots.series import POINT_BYTES
from plotcast.recordings import zstd

# The first point, the second as a difference, and a bit for each of its bytes that varies.
_LEAD = struct.Struct(f"<{POINT_BYTES}s{POINT_BYTES}sI")
_STEP, _VALUE, _TIME = range(3)
_WORD = np.dtype("<u8")


def to_columns(data: memoryview) -> memoryview:
    """Of at least two points."""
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
    return memoryview(lead + (zstd.compress(varying.reshape(-1).data) if places else b""))


def from_columns(stored: memoryview, points: memoryview) -> None:
    """Fill `points`, whose size says how many there are. Raises MessageError."""
    count, rest = divmod(len(points), POINT_BYTES)
    if rest or count < 2 or len(stored) < _LEAD.size:
        raise MessageError("corrupt: it is not a block of points")
    first, second, mask = _LEAD.unpack_from(stored)
    places = _places(mask)
    varying: Iterator[Any] = iter(())
    if total := sum(map(len, places)):
        unpacked = zstd.decompress(stored[_LEAD.size :], total * (count - 1))
        varying = iter(np.frombuffer(unpacked, np.uint8).reshape(total, -1))
    words = np.frombuffer(points, _WORD).reshape(count, 3)
    column = np.empty(count, _WORD)  # it stays in the cache, which the whole block would not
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
    """For each field, the bytes of it that vary."""
    return [[place for place in range(8) if mask >> (8 * field + place) & 1] for field in range(3)]
