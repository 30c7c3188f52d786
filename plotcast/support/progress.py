"""How long work reports its progress."""

from collections.abc import Callable

Progress = Callable[[float], None]
"""A function that takes the share of the work that is done, from 0 to 1."""


def ignore_progress(share: float) -> None:
    pass


def part_of(progress: Progress, number: int, count: int) -> Progress:
    """Returns the function for one of `count` equal parts of the work, numbered from 0."""
    return lambda share: progress((number + share) / count)
