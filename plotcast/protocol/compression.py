"""Raw snappy, where it pays, for the bodies of messages and of chunks."""

from typing import NamedTuple

import numpy as np

from plotcast.errors import MessageError
from plotcast.limits import KIB
from plotcast.support.importing import import_late

RAW, SNAPPY = 0, 1

_SAMPLES = 4
_LARGEST = 2**31 - 1  # snappy's own limit is near


class Policy(NamedTuple):
    """When compressing pays."""

    smallest: int
    sampled_from: int
    """From this size on, samples are tried first."""
    sample_bytes: int
    worthwhile: float
    """The share of their size to which they must shrink."""


# Unless it halves a message, compressing takes longer than sending the saved bytes on one host.
FOR_MESSAGES = Policy(smallest=4 * KIB, sampled_from=4 * KIB, sample_bytes=KIB, worthwhile=0.5)
FOR_FILES = Policy(smallest=1, sampled_from=128 * KIB, sample_bytes=16 * KIB, worthwhile=0.9)


def compress(raw: memoryview, policy: Policy) -> tuple[int, memoryview]:
    """The codec that was used, and the bytes to store or send."""
    if not policy.smallest <= len(raw) <= _LARGEST:
        return RAW, raw
    cramjam = import_late("cramjam")
    if len(raw) >= policy.sampled_from:
        starts = range(0, len(raw) - policy.sample_bytes + 1, len(raw) // _SAMPLES)
        sample = b"".join(raw[start : start + policy.sample_bytes] for start in starts)
        if len(cramjam.snappy.compress_raw(sample)) > policy.worthwhile * len(sample):
            return RAW, raw
    packed = memoryview(cramjam.snappy.compress_raw(raw))
    return (SNAPPY, packed) if len(packed) < len(raw) else (RAW, raw)


def decompress(codec: int, stored: memoryview, limit: int) -> memoryview:
    """Raises MessageError, also if it would expand to more than `limit` bytes."""
    if codec == RAW:
        return stored
    if codec != SNAPPY:
        raise MessageError(f"corrupt: codec {codec} does not exist")
    cramjam = import_late("cramjam")
    try:
        # A few bytes can declare gigabytes, so the size is read before anything is allocated.
        size = cramjam.snappy.decompress_raw_len(stored)
        if size > limit:
            raise MessageError(f"oversized: it expands to {size:,} bytes; the limit is {limit:,}")
        raw = np.empty(size, np.uint8)  # without the GIL, cramjam writes into no memoryview
        cramjam.snappy.decompress_raw_into(stored, raw)
    except cramjam.DecompressionError:
        raise MessageError("corrupt: its body is not valid snappy") from None
    return raw.data
