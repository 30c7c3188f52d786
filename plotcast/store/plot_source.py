"""Where a catalog gets one publisher's plots from: memory, or a closed recording."""

import functools
import math
from collections.abc import Collection
from typing import Protocol

from plotcast.store.summaries import Summaries
from plotcast.store.tracks import Snapshot


class PlotSource(Protocol):
    """The plots of one publisher. Only `read` may be slow, and only for the name that it is given.

    HeldPlots is the source for memory, and `recordings.read.sealed.SealedPlots` the one for files.
    """

    @property
    def is_held(self) -> bool:
        """Tells whether the plots are in memory, so that reading one costs nothing."""

    @property
    def summaries(self) -> Summaries | None:
        """Each plot's counts, ends and extremes, if they are known without reading its values."""

    def names(self) -> Collection[str]:
        """Returns the plots' names. Sources with the same names may share one collection."""

    def outline(self, name: str) -> tuple[str, int]:
        """Returns a plot's kind, and how many values of it there are to read."""

    def read(self, name: str, budget: float = math.inf) -> Snapshot:
        """Returns a plot. A series that is not held yet is thinned to about `budget` points."""


class HeldPlots:
    """One publisher's tracks, which a Store has kept within the limits."""

    is_held = True
    summaries = None

    def __init__(self, snapshots: dict[str, Snapshot]) -> None:
        self.snapshots = snapshots
        """The newest ones. A viewer's catalog fetches a snapshot only just before it is read."""
        self.kinds = {name: snapshot.kind for name, snapshot in snapshots.items()}

    def names(self) -> Collection[str]:
        return self.kinds

    def outline(self, name: str) -> tuple[str, int]:
        return self.kinds[name], self.read(name).count

    def read(self, name: str, budget: float = math.inf) -> Snapshot:
        return self.snapshots.get(name) or nothing_of(self.kinds[name])


@functools.cache
def nothing_of(kind: str) -> Snapshot:
    return Snapshot(kind, missing=0, implicit=0)
