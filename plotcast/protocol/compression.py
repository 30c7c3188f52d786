"""Snappy, where it pays."""

import cramjam
import snappy

from plotcast.errors import MessageError

_SMALLEST = 4096
_SAMPLE = 1024
_SAMPLES = 4
# Below this ratio, compressing takes longer than sending the saved bytes on one host.
_WORTHWHILE_RATIO = 2


def compress(data: bytes) -> bytes | None:
    """The compressed data, or None where a sample shows that it would gain too little."""
    if len(data) < _SMALLEST:
        return None
    starts = range(0, len(data) - _SAMPLE + 1, len(data) // _SAMPLES)
    sample = b"".join(data[start : start + _SAMPLE] for start in starts)
    if len(snappy.compress(sample)) * _WORTHWHILE_RATIO > len(sample):
        return None
    packed: bytes = snappy.compress(data)
    return packed if len(packed) < len(data) else None


def decompress(packed: memoryview, limit: int) -> bytes:
    try:
        # A few bytes can declare gigabytes, so the size is read before anything is allocated.
        size = cramjam.snappy.decompress_raw_len(packed)
        if size > limit:
            raise MessageError(f"oversized: it expands to {size:,} bytes; the limit is {limit:,}")
        data: bytes = snappy.uncompress(packed)
    except (cramjam.DecompressionError, snappy.UncompressError):
        raise MessageError("corrupt: its body is not valid snappy") from None
    return data
