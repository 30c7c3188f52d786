"""Compresses the bodies of messages and of a recording's chunks with snappy, where that pays.

The format is raw snappy, without its framing. python-snappy is imported at the first body that
needs it, so that a worker's start does not pay for it.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from plotcast.errors import MessageError
from plotcast.limits import KIB, MIB
from plotcast.support.importing import import_late

RAW, SNAPPY = 0, 1

_SAMPLES = 4
_LARGEST = 2**31 - 1  # Snappy's own limit is not far above this.
_MOST_SIZE_BYTES = 5
# python-snappy copies each result once more. For a recording's huge frames that would double the
# memory, and at worst the time, of writing or reading one. No message is larger than this.
_LARGEST_COPIED = 8 * MIB
_NOT_SNAPPY = "corrupt: its body is not valid snappy"


class Policy(NamedTuple):
    """Says which bodies are worth compressing."""

    smallest: int
    sampled_from: int
    """A body of this size or more is compressed only if a few samples of it shrink enough."""
    sample_bytes: int
    worthwhile: float
    """The samples must shrink to this share of their size."""


# Unless it halves a message, compressing takes longer than sending the saved bytes on one host.
FOR_MESSAGES = Policy(smallest=4 * KIB, sampled_from=4 * KIB, sample_bytes=KIB, worthwhile=0.5)
FOR_FILES = Policy(smallest=1, sampled_from=128 * KIB, sample_bytes=16 * KIB, worthwhile=0.9)


def compress(raw: memoryview, policy: Policy) -> tuple[int, memoryview]:
    """Returns the codec that was chosen, and the bytes to store or send."""
    if not policy.smallest <= len(raw) <= _LARGEST:
        return RAW, raw
    snappy = import_late("snappy")
    if len(raw) >= policy.sampled_from:
        starts = range(0, len(raw) - policy.sample_bytes + 1, len(raw) // _SAMPLES)
        sample = b"".join(raw[start : start + policy.sample_bytes] for start in starts)
        if len(snappy.compress(sample)) > policy.worthwhile * len(sample):
            return RAW, raw
    if len(raw) <= _LARGEST_COPIED:
        packed = memoryview(snappy.compress(_as_array(raw)))
    else:
        packed = memoryview(import_late("cramjam").snappy.compress_raw(_as_array(raw)))
    return (SNAPPY, packed) if len(packed) < len(raw) else (RAW, raw)


def decompress(codec: int, stored: memoryview, limit: int) -> memoryview:
    """Returns the original bytes, which may be read-only.

    Raises MessageError if `stored` is damaged, or would expand to more than `limit` bytes.
    """
    if codec == RAW:
        return stored
    if codec != SNAPPY:
        raise MessageError(f"corrupt: codec {codec} does not exist")
    # python-snappy allocates whatever size a body declares, and a few bytes can declare gigabytes.
    if (size := _declared_size(stored)) > limit:
        raise MessageError(f"oversized: it expands to {size:,} bytes; the limit is {limit:,}")
    snappy, cramjam = import_late("snappy"), import_late("cramjam")
    try:
        if size <= _LARGEST_COPIED:
            return memoryview(snappy.uncompress(_as_array(stored)))
        raw = np.empty(size, np.uint8)
        cramjam.snappy.decompress_raw_into(_as_array(stored), raw)
    except (snappy.UncompressError, cramjam.DecompressionError):
        raise MessageError(_NOT_SNAPPY) from None
    return raw.data


def _declared_size(stored: memoryview) -> int:
    """Reads the size with which raw snappy begins, since python-snappy has no call for that.

    Each byte holds 7 bits of it, the lowest first, and has its top bit set if another follows.
    """
    size = 0
    for position, byte in enumerate(stored[:_MOST_SIZE_BYTES]):
        size |= (byte & 0x7F) << 7 * position
        if byte < 0x80:
            return size
    raise MessageError(_NOT_SNAPPY)


def _as_array(data: memoryview) -> NDArray[np.uint8]:
    """python-snappy is built on cramjam, which refuses some memoryviews if Python has no GIL."""
    return np.frombuffer(data, np.uint8)
