"""Reads the plots of closed files on demand, so that a viewer holds only what it shows."""

import contextlib
import functools
import math
import sys
from collections.abc import Callable, Collection, Mapping

from plotcast.errors import MessageError, RecordingError
from plotcast.limits import Limits
from plotcast.plots import Scalar
from plotcast.recordings.read.overview import Overview
from plotcast.recordings.read.playback import Playback, hold_frames
from plotcast.recordings.read.reader import DamageError, Reader
from plotcast.recordings.read.values import read_series
from plotcast.store.store import Store
from plotcast.store.summaries import Layout
from plotcast.store.tracks import Snapshot

_Report = Callable[[str], None]


class SealedPlots:
    """The PlotSource for a file that has `whole_contents`.

    Reading never raises. What cannot be read is reported, and counts as missing.
    """

    is_held = False

    def __init__(
        self, file: Overview, names: Collection[str], limits: Limits, report: _Report, trusted: bool
    ) -> None:
        assert file.whole_contents is not None
        self.file, self.report, self.summaries = file, report, file.whole_contents
        self._names, self._limits, self._trusted = names, limits, trusted
        self._token = object()  # It stands for this source in lineages, without keeping it alive.

    def names(self) -> Collection[str]:
        return self._names

    def outline(self, name: str) -> tuple[str, int]:
        return self.summaries.layout[name][1], self.summaries.held(name)

    def read(self, name: str, budget: float = math.inf) -> Snapshot:
        tally, held, offsets = self.summaries.series(name)
        logged = tally.logged + tally.dropped
        try:
            if tally.kind == Scalar.kind:
                # A file that is damaged or was written anew is played, which keeps all that it can.
                with contextlib.suppress(DamageError), Reader(self.file.path, self._limits) as file:
                    points, indices = read_series(file, tally, held, offsets, budget)
                    implicit = min(tally.implicit, held)
                    implicit = implicit if indices is None else int(indices.searchsorted(implicit))
                    points.flags.writeable = False
                    lineage = (self._token, name, budget)
                    return Snapshot(tally.kind, logged - len(points), implicit, points, (), lineage)
            if snapshot := self._played(name):
                return snapshot
        except (RecordingError, MessageError) as error:
            self.report(str(error))
        return Snapshot(tally.kind, missing=logged, implicit=0)

    def _played(self, name: str) -> Snapshot | None:
        store = store_for_files(self._limits)
        Playback(self.file, store, self.report, trusted=self._trusted, wanted=name.__eq__).advance()
        hold_frames(store, 0, self.report)
        track = store.tracks.get((self.file.identity.id, name))
        store.clear()
        return track.snapshot() if track else None


class FileOpener:
    """Opens files for one Store, and decides for each whether it is played or read on demand.

    With `on_demand`, a whole file gives the Store only its publisher's presence, which has a
    SealedPlots as its source. All other files are played, and so are several of one publisher,
    since only the Store can join them.
    """

    def __init__(
        self,
        store: Store,
        *,
        trusted: bool,
        on_demand: bool,
        wanted: Callable[[str], bool] | None = None,
        budget: float = math.inf,
    ) -> None:
        """`wanted` and `budget` are as for a Playback."""
        self._store, self._trusted = store, trusted
        self._on_demand, self._wanted, self._budget = on_demand, wanted, budget
        self._wanted_names: dict[int, tuple[Layout, Collection[str]]] = {}  # by the layout's id

    def open(
        self, file: Overview, report: _Report, expected: Mapping[str, int] | None = None
    ) -> list[Playback]:
        """Returns the playbacks that the caller has to advance. Raises MessageError."""
        store, publisher = self._store, file.identity.id
        known = store.liveness.presences.get(publisher)
        if self._on_demand and file.whole_contents and not known:
            playback = Playback(file, store, report, wanted=lambda _: False)
            names = self._names_in(file.whole_contents.layout)
            source = SealedPlots(file, names, store.limits, report, self._trusted)
            store.liveness.set_source(publisher, source)
            return [playback]
        play = functools.partial(
            Playback, trusted=self._trusted, wanted=self._wanted, budget=self._budget
        )
        if known and isinstance(earlier := known.source, SealedPlots):
            store.liveness.set_source(publisher, None)
            return [play(earlier.file, store, earlier.report), play(file, store, report)]
        return [play(file, store, report, expected=expected)]

    def _names_in(self, layout: Layout) -> Collection[str]:
        """Returns the wanted names. Files that share a layout also share the result."""
        if self._wanted is None:
            return layout
        if id(layout) not in self._wanted_names:
            self._wanted_names[id(layout)] = (layout, dict.fromkeys(filter(self._wanted, layout)))
        return self._wanted_names[id(layout)][1]


def store_for_files(limits: Limits) -> Store:
    """Returns a Store that keeps all the frames that `hold_frames` gives it."""
    return Store(limits, frames_per_plot=sys.maxsize, older_frames_share=1)
