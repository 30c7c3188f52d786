"""Zstandard, for what is written once and kept. It makes columns a fifth smaller than snappy."""

import numpy as np

from plotcast.errors import MessageError
from plotcast.support.importing import import_late


def compress(raw: bytes | memoryview) -> bytes:
    return bytes(import_late("cramjam").zstd.compress(raw, level=1))


def decompress(stored: bytes | memoryview, size: int) -> memoryview:
    """Into a buffer of that size, whatever the data declares. Raises MessageError."""
    cramjam, raw = import_late("cramjam"), np.empty(size, np.uint8)
    try:
        if cramjam.zstd.decompress_into(stored, raw) == size:
            return raw.data
    except cramjam.DecompressionError:
        pass
    raise MessageError("corrupt: it is not valid zstd of the size that it states")
