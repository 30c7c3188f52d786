"""Reads the plots of some files into catalogs, once. The Archive chooses the files."""

import copy
import functools
import heapq
import math
import os
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence

import msgspec

from plotcast.errors import MessageError, RecordingError
from plotcast.limits import MIB, Limits
from plotcast.plots import Custom, Scalar
from plotcast.plots.series import PACKED_NAMES, POINT_BYTES, is_system
from plotcast.plots.style import STYLES_NAME
from plotcast.recordings.read.gaps import Gaps
from plotcast.recordings.read.lookup import Lookup
from plotcast.recordings.read.overview import Overview
from plotcast.recordings.read.playback import hold_frames
from plotcast.recordings.read.reader import Reader, ignore_damage
from plotcast.recordings.read.sealed import FileOpener, SealedPlots, store_for_files
from plotcast.recordings.read.values import find_damage
from plotcast.sources.summarising import summarise
from plotcast.store.liveness import better_known
from plotcast.store.store import Store
from plotcast.store.summaries import Summaries
from plotcast.store.traces import News, TraceCatalog
from plotcast.store.tracks import Snapshot
from plotcast.support import notices
from plotcast.support.progress import Progress, ignore_progress, part_of

Wanted = Callable[[str], bool]
_Outlines = Mapping[str, tuple[str, int]]  # each plot's kind and number of values

_UNLIMITED = 2**62
_OBJECT_BYTES = 2048  # This is about what a histogram takes.
_THINNED_POINT_BYTES = POINT_BYTES + 8  # A thinned series also keeps each point's index.
_GROUP_BYTES = 64 * MIB
_MOST_RESERVED_BYTES = 2**34


class Tracks(frozenset[str]):
    """A `Wanted` for just these names. No other `Wanted` can select output or samples."""

    def __call__(self, name: str) -> bool:
        return name in self


class Loader:
    """Reads plots from files. Whatever it cannot read becomes one of its `gaps`."""

    def __init__(self, limits: Limits, gaps: Gaps, *, trusted: bool) -> None:
        self.limits, self.gaps = limits, gaps
        self.takes_styles = True
        self._trusted = trusted
        self._tabled: dict[str, _Outlines] = {}  # by path, for the files without contents
        self._summarised: dict[str, Summaries | None] = {}  # likewise
        self._inspected: set[str] = set()

    def copy(self) -> "Loader":
        """Returns a Loader with its own copy of the gaps."""
        copied = copy.copy(self)
        copied.gaps, copied._inspected = copy.deepcopy(self.gaps), set()
        return copied

    def kinds(self, files: Sequence[Overview]) -> dict[str, str]:
        """Returns the kind of each plot by its name. If it has several, scalar wins."""
        kinds: dict[str, str] = {}
        # The files of a sweep share one layout, so one of them stands for all.
        distinct = {id(file.contents.layout if file.contents else file): file for file in files}
        for file in distinct.values():
            for name, (kind, _) in self._outlines(file).items():
                if not is_system(name) and kinds.get(name) != Scalar.kind:
                    kinds[name] = kind
        return kinds

    def longest_scalars(self, file: Overview, count: int) -> list[str]:
        outlines = self._outlines(file).items()
        sizes = {
            n: size for n, (kind, size) in outlines if kind == Scalar.kind and not is_system(n)
        }
        return heapq.nlargest(count, sizes, key=sizes.__getitem__)

    def read(
        self,
        files: Sequence[Overview],
        wanted: Wanted | None,
        progress: Progress = ignore_progress,
        *,
        older_frames: bool = False,
        on_demand: bool = False,
    ) -> News:
        """Reads within the limits, so long series may be thinned and the oldest runs may give way.

        With `on_demand` no run gives way, and the catalog reads whole files only when it is asked.
        """
        limits = self.limits
        if on_demand:
            limits = msgspec.structs.replace(limits, plots=_UNLIMITED)
        self._inspect(files)
        return self._read(files, wanted, limits, progress, older_frames, on_demand)

    def unthinned(
        self, files: Sequence[Overview], wanted: Wanted, progress: Progress
    ) -> Iterator[TraceCatalog]:
        """Yields catalogs of a few plots at a time, each of which is whole.

        A catalog passes the limits only if a single plot does.
        """
        self._inspect(files)
        sizes, tracks = Counter[str](), Counter[str]()
        for file in files:
            own = self._sizes(file)
            sizes.update(own)
            tracks.update(own.keys())
        groups: list[set[str]] = [set()]
        size = count = 0
        room = self.limits.history_bytes
        if all(file.contents for file in files):  # Other files are walked anew for each group.
            room = min(room, _GROUP_BYTES)
        for name in sorted(name for name in sizes if not is_system(name) and wanted(name)):
            size, count = size + sizes[name], count + tracks[name]
            if groups[-1] and (size > room or count > self.limits.plots):
                groups.append(set())
                size, count = sizes[name], tracks[name]
            groups[-1].add(name)
        limits = msgspec.structs.replace(self.limits, history_bytes=_UNLIMITED, plots=_UNLIMITED)
        for number, group in enumerate(groups):
            # A plot whose values were all lost is in no table. The first group takes those.
            is_member = _member_of(group, sizes, None if number else wanted)
            share, catalog = part_of(progress, number, len(groups)), TraceCatalog()
            catalog.absorb(*self._read(files, is_member, limits, share))
            yield catalog

    def summaries(self, file: Overview) -> Summaries | None:
        """Returns a file's summaries, if it has all its points and they are cheap to get."""
        if file.contents or not file.is_recorded:
            return file.whole_contents
        if file.path not in self._summarised:
            self._summarised[file.path] = summarise(file.path, self.limits)
        return self._summarised[file.path]

    def sealed_plots(self, file: Overview) -> SealedPlots:
        assert file.whole_contents is not None
        report = functools.partial(self.gaps.add, path=file.path)
        return SealedPlots(file, file.whole_contents.layout, self.limits, report, self._trusted)

    def note_damage(self, file: Overview, *, in_series: bool) -> None:
        """Adds a gap for each damaged chunk of a file; see `find_damage`."""
        for problem in self._damage(file, in_series=in_series):
            self.gaps.add(str(problem), file.path)

    def is_intact(self, file: Overview) -> bool:
        """Tells whether all of a file but its frames matches its checksums. It adds no gap."""
        if is_intact := not self._damage(file, in_series=True):
            self._inspected.add(file.path)
        return is_intact

    def _damage(self, file: Overview, *, in_series: bool) -> Sequence[RecordingError]:
        try:
            with Reader(file.path, self.limits) as reader:
                return find_damage(reader, in_series=in_series)
        except RecordingError as error:
            return [error]

    def _inspect(self, files: Sequence[Overview]) -> None:
        """Reading a sealed file passes over most chunks, but damage there should be known too."""
        for file in files:
            if file.contents and file.path not in self._inspected:
                self._inspected.add(file.path)
                self.note_damage(file, in_series=False)

    def _read(
        self,
        files: Sequence[Overview],
        wanted: Wanted | None,
        limits: Limits,
        progress: Progress,
        older_frames: bool = False,
        on_demand: bool = False,
    ) -> News:
        @functools.cache
        def selects(name: str) -> bool:
            if name == STYLES_NAME:
                return self.takes_styles
            if name in PACKED_NAMES:  # They may be large, and few questions need them.
                return name in wanted if isinstance(wanted, Tracks) else not wanted and on_demand
            return wanted is None or (wanted(name) and not is_system(name))

        store = store_for_files(limits)
        budget = math.inf if on_demand else self._budget(files, selects, limits.history_bytes)
        opener = FileOpener(
            store, trusted=self._trusted, on_demand=on_demand, wanted=selects, budget=budget
        )
        for number, file in enumerate(files):
            if file.is_recorded and file.path not in self.gaps.deleted:
                for share in self._play(file, opener, self._expected(file, selects, store)):
                    progress((number + share) / len(files))
            progress((number + 1) / len(files))
        room = limits.frame_cache_bytes if older_frames else 0
        hold_frames(store, room, functools.partial(self.gaps.add, path=""))
        # A publisher whose file was deleted on the way is left out, and not shown in part.
        kept = {file.identity.id for file in files if file.path not in self.gaps.deleted}
        presences = {p: known for p, known in store.liveness.take_changed().items() if p in kept}
        changed = (key for key in store.take_changed() if key[0] in kept)
        news = presences, {key: store.tracks[key].snapshot() for key in changed}
        store.clear()
        return self._with_received(news, files, selects)

    def _play(
        self, file: Overview, opener: FileOpener, expected: Mapping[str, int]
    ) -> Iterator[float]:
        try:
            report = functools.partial(self.gaps.add, path=file.path)
            for playback in opener.open(file, report, expected):
                yield from playback.in_slices()
        except MessageError as error:
            raise RecordingError(f"cannot read {notices.printable(file.path)}: {error}") from None
        except RecordingError as error:
            if os.path.lexists(file.path) and not file.whole_contents:
                raise
            self.gaps.add(str(error), file.path)

    def _with_received(self, news: News, files: Sequence[Overview], selects: Wanted) -> News:
        """Adds the live publishers. For a plot that is also in a file, the longer copy wins."""
        presences, snapshots = news
        for file in files:
            if (source := file.received) is None:
                continue
            publisher, live = file.identity.id, file.presence()
            presences[publisher] = better_known(presences.get(publisher, live), live)
            for name in filter(selects, source.names()):
                snapshot, played = source.read(name), snapshots.get((publisher, name))
                if played is None or snapshot.count > played.count:
                    snapshots[publisher, name] = _with_trust(snapshot, self._trusted)
        in_order = (file.identity.id for file in files if file.identity.id in presences)
        return {publisher: presences[publisher] for publisher in in_order}, snapshots

    def _budget(self, files: Sequence[Overview], selects: Wanted, cap: int) -> float:
        """Returns how many points a series may keep, so that all fit and short ones stay whole.

        The Store would keep to the cap by itself, but it needs a series whole before it thins it.
        """
        if cap >= _UNLIMITED or not any(file.whole_contents for file in files):
            return math.inf
        sizes = [size for f in files for name, size in self._sizes(f).items() if selects(name)]
        room = cap
        for place, size in enumerate(sorted(sizes)):
            if size > (share := room / (len(sizes) - place)):
                notices.warn(
                    f"the series take over {cap:,} bytes, so the longest are thinned (extremes "
                    "stay); raise Limits.history_bytes to keep all"
                )
                return share / _THINNED_POINT_BYTES
            room -= size
        return math.inf

    def _expected(self, file: Overview, selects: Wanted, store: Store) -> dict[str, int]:
        """Returns how many rows to reserve for each series that is played, unless it is thinned."""
        if file.whole_contents:
            return {}
        sizes = {name: size for name, size in self._sizes(file).items() if selects(name)}
        room = min(store.limits.history_bytes, _MOST_RESERVED_BYTES) - store.history_bytes
        fits = sum(sizes.values()) <= room
        return {name: size // POINT_BYTES for name, size in sizes.items()} if fits else {}

    def _sizes(self, file: Overview) -> dict[str, int]:
        """Returns about how many bytes each plot takes in memory."""
        return {
            name: count * (POINT_BYTES if kind == Scalar.kind else _OBJECT_BYTES)
            for name, (kind, count) in self._outlines(file).items()
        }

    def _outlines(self, file: Overview) -> _Outlines:
        if file.contents:
            return file.contents.outlines()
        if file.received:
            return {name: file.received.outline(name) for name in file.received.names()}
        if file.path not in self._tabled:
            self._tabled[file.path] = self._read_tables(file.path)
        return self._tabled[file.path]

    def _read_tables(self, path: str) -> _Outlines:
        try:
            with Reader(path, self.limits) as reader:
                # Reading the values will come upon the same damage, and report it.
                plots = Lookup(reader, ignore_damage).plots()
        except RecordingError as error:
            self.gaps.add(str(error), path)
            return {}
        # Whatever a table claims, a file has no more values than bytes.
        return {name: (kind, min(count, reader.size)) for name, (kind, count) in plots.items()}


def _member_of(
    group: Collection[str], listed: Collection[str], takes_unlisted: Wanted | None
) -> Wanted:
    return lambda name: (
        name in group or bool(takes_unlisted and name not in listed and takes_unlisted(name))
    )


def _with_trust(snapshot: Snapshot, trusted: bool) -> Snapshot:
    """Applies the rule for files to a live job's custom plots: only `allow_code` lets them run."""
    if snapshot.kind != Custom.kind:
        return snapshot
    plots = tuple(msgspec.structs.replace(plot, trusted=trusted) for plot in snapshot.plots)
    return msgspec.structs.replace(snapshot, plots=plots)
