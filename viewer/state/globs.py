"""Panels that show all scalars of a glob: which glob to offer, and what was read for each."""

import functools
import glob
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from fnmatch import translate

from plotcast.plots.style import Style
from plotcast.store.runs import WorkerKey
from plotcast.store.traces import TraceCatalog
from plotcast.viewer.lines.stack import Reduction, Stack

_DIGITS = re.compile(r"[0-9]+")
_MOST_STACKS = 32


def is_together(style: Style) -> bool:
    return style.together in ("lines", "heatmap")


@functools.lru_cache(maxsize=256)
def _matcher(patterns: tuple[str, ...]) -> Callable[[str], object]:
    # As in all styles, a pattern also names the plot that is called just that.
    choices = [*map(translate, patterns), *(re.escape(pattern) for pattern in patterns)]
    return re.compile("|".join(choices)).fullmatch


def matching(names: Iterable[str], *patterns: str) -> Iterator[str]:
    return filter(_matcher(patterns), names)


def natural_globs(name: str) -> Iterator[str]:
    """Yields globs for the names that are like this one, the most likely first."""
    if _DIGITS.search(name):
        yield "*".join(map(glob.escape, _DIGITS.split(name)))
    start, slash, end = name.rpartition("/")
    if slash:
        yield f"*/{glob.escape(end)}"
        yield f"{glob.escape(start)}/*"


class Stacks:
    """Keeps two Stacks for each panel, so that going back from a zoom reads nothing again."""

    def __init__(self, seconds: float) -> None:
        """One frame reads for at most `seconds`."""
        self.progress: dict[str, int] = {}
        """For how many frames each unfinished panel has read. The dict is replaced each time."""
        self._incomplete: set[str] = set()
        self._seconds = seconds
        self._kept: dict[tuple[str, bool], tuple[object, Stack]] = {}  # least recently used first

    def is_reading(self, title: str) -> bool:
        """Returns whether the panel was last drawn without some of its names."""
        return title in self._incomplete

    def current(
        self,
        catalog: TraceCatalog,
        title: str,
        names: Sequence[str],
        lanes: Mapping[WorkerKey, int],
        style: Style,
    ) -> Stack:
        key, reduction = (title, bool(style.xlim or style.rows)), Reduction.of(style)
        basis = (lanes, reduction, style.rows, catalog.runs.rejoined)
        known, stack = self._kept.pop(key, (None, None))
        # While names keep coming, starting over for each would never get to the end.
        if stack and known == basis and (stack.unread or stack.names == names):
            stack.follow(catalog, self._seconds)
        else:
            stack = None
        if not stack or stack.is_stale:
            stack = Stack(names, lanes, reduction)
            stack.follow(catalog, self._seconds)
        self._kept[key] = (basis, stack)
        (self._incomplete.add if stack.unread else self._incomplete.discard)(title)
        others = {name: frames for name, frames in self.progress.items() if name != title}
        is_done = not stack.is_behind and stack.names == names
        self.progress = others if is_done else others | {title: self.progress.get(title, 0) + 1}
        if len(self._kept) > _MOST_STACKS:
            del self._kept[next(iter(self._kept))]
        return stack
