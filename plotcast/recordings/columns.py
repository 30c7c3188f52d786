"""Points as columns, which is how a sealed block holds them. See docs/formats.md.

Steps and times are replaced by their differences. Of the 24 bytes of a point, most are then the
same in every row, and are stored once. Each of the others becomes a column of bytes.
"""

import struct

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
    places = [place for place in range(POINT_BYTES) if mask >> place & 1]
    points[:POINT_BYTES] = first
    points[POINT_BYTES:] = second * (count - 1)
    rows = np.frombuffer(points, np.uint8).reshape(count, POINT_BYTES)
    if places:
        varying = zstd.decompress(stored[_LEAD.size :], len(places) * (count - 1))
        columns = np.frombuffer(varying, np.uint8).reshape(len(places), -1)
        for place, column in zip(places, columns, strict=True):
            rows[1:, place] = column
    words = rows.view(_WORD)
    for field in (_STEP, _TIME):
        np.add.accumulate(words[:, field], out=words[:, field])
