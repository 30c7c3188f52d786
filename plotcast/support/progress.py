"""How long work reports on itself."""

from collections.abc import Callable

Progress = Callable[[float], None]
"""Takes the share of the work that is done."""


def ignore_progress(share: float) -> None:
    pass


def part_of(progress: Progress, number: int, count: int) -> Progress:
    """For one of `count` equal parts of the work."""
    return lambda share: progress((number + share) / count)
