"""What a Publisher has done, per plot kind."""

import msgspec


class KindStats(msgspec.Struct):
    count: int = 0
    """Values accepted."""
    bytes: int = 0
    """Their size before compression."""
    seconds: float = 0.0
    """Spent copying, binning and storing them. Scalar calls are too short to be timed."""
    skipped: int = 0
    """Frames that a newer one replaced before they were sent, summed over the viewers."""
    rejected: int = 0
    """Values that cannot be plotted."""
    dropped: int = 0
    """Values that found the queue full, or the Publisher closed."""
    unrecorded: int = 0
    """Values that the recording left out, because the disk was slow or full, or for its budget."""
