"""The codec for videos: each byte less the one a frame before it, and then zstd.

It loses nothing and needs no image library, and neither step holds the GIL.
"""

import struct

import numpy as np

from plotcast.errors import MessageError
from plotcast.recordings import zstd

_DISTANCE = struct.Struct("<Q")


def to_differences(raw: memoryview, distance: int) -> memoryview:
    """`distance` is the bytes from a pixel to the same one in the next frame."""
    frames = np.frombuffer(raw, np.uint8).reshape(-1, distance)
    differences = np.empty_like(frames)
    differences[0] = frames[0]
    np.subtract(frames[1:], frames[:-1], out=differences[1:])
    return memoryview(_DISTANCE.pack(distance) + zstd.compress(differences.reshape(-1).data))


def from_differences(stored: memoryview, size: int) -> memoryview:
    """Raises MessageError."""
    (distance,) = _DISTANCE.unpack_from(stored) if len(stored) > _DISTANCE.size else (0,)
    if not 0 < distance <= size or size % distance:
        raise MessageError("corrupt: its frames do not fit its size")
    raw = zstd.decompress(stored[_DISTANCE.size :], size)
    frames = np.frombuffer(raw, np.uint8).reshape(-1, distance)
    if distance < len(frames):
        np.cumsum(frames, axis=0, out=frames)
    else:  # for wide rows, that takes many times as long as this
        for number in range(1, len(frames)):
            frames[number] += frames[number - 1]
    return raw
