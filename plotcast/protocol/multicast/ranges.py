"""Sets of indices, as sorted lists of ranges that do not touch."""

from collections.abc import Iterable

Range = tuple[int, int]  # the first index, and the one after the last


def union(ranges: Iterable[Range]) -> list[Range]:
    merged: list[Range] = []
    for start, end in sorted(ranges):
        if merged and start <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
        elif start < end:
            merged.append((start, end))
    return merged


def without(whole: Range, others: Iterable[Range]) -> list[Range]:
    """Returns the parts of `whole` that none of `others` covers."""
    start, end = whole
    left = []
    for other_start, other_end in union(others):
        left.append((start, min(other_start, end)))
        start = max(start, other_end)
    return [(low, high) for low, high in (*left, (start, end)) if low < high]
