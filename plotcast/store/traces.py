"""Traces: what each worker logged under each name. A Board and all drawing read from here.

A catalog has one PlotSource for each publisher, and joins them: Runs says which publishers are the
processes of one worker, and resuming.py makes one line of theirs. Plots in memory are joined when
their traces are listed. Plots in files are read only when a trace's content is asked for, and few
of those are kept. So a viewer of a thousand runs needs memory only for what it shows.
"""

import copy
import functools
import itertools
import math
import time
import weakref
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Any, TypeVar

import msgspec
import numpy as np

from plotcast.limits import MIB, Limits
from plotcast.plots import Scalar, Series, StyleRule, Text
from plotcast.plots.series import PACKED_NAMES, POINT_BYTES, Columns, Points, columns_of, is_system
from plotcast.plots.style import STYLES_NAME, Style
from plotcast.store.liveness import Presence
from plotcast.store.plot_source import HeldPlots, PlotSource, nothing_of
from plotcast.store.resuming import ResumedLine, Session
from plotcast.store.runs import Runs, WorkerKey
from plotcast.store.store import Key
from plotcast.store.summaries import Summaries
from plotcast.store.tracks import Snapshot
from plotcast.support import notices

News = tuple[dict[str, Presence], dict[Key, Snapshot]]
"""The publishers and the tracks that have changed, as a catalog absorbs them."""


class Changes(msgspec.Struct):
    """Which tracks of one publisher have changed."""

    names: list[str] = []
    new: dict[str, str] = {}
    """The kind of each track that it did not have the last time."""


_Copied = TypeVar("_Copied")
_Fetch = Callable[[list[Key]], Mapping[Key, Snapshot]]
_Lines = dict[WorkerKey, ResumedLine]
# With a thousand runs in files even the lists of traces are large, so only this many are kept.
_MOST_LISTED_NAMES = 32
_RECENT_BYTES = 16 * MIB
_SNAPSHOT_OVERHEAD = 512
# If not all files fit into Limits.history_bytes, one plot of all runs may take this share of it.
_SHARE_OF_ONE_PLOT = 1 / 4
_LONG_SERIES_POINTS = 8192


class Trace(msgspec.Struct, frozen=True, eq=False):
    """What one worker logged under one name, over all of its processes."""

    run: str
    """The run's label."""
    worker: str
    run_id: str
    kind: str
    size: int
    """About how many points it has. Unlike `content`, this reads no file."""
    _content: Snapshot | Callable[[], Snapshot]

    @property
    def content(self) -> Snapshot:
        return self._content if isinstance(self._content, Snapshot) else self._content()

    @property
    def series(self) -> Series:
        content = self.content
        superseded = Columns(*columns_of(content.superseded_points))
        return Series(*columns_of(content.points), content.missing, superseded)


class TraceCatalog:
    def __init__(self, limits: Limits | None = None) -> None:
        """The limits apply to the plots that are read from files on demand."""
        self.runs = Runs()
        self.revision = 0
        """Grows with every change, also of a worker's state."""
        self.revisions: dict[str, int] = {}
        """For each plot name, in order of arrival, a number that grows when the plot changes."""
        self.system_revisions: dict[str, int] = {}
        """The same for system metrics, which are kept apart from the plots."""
        self.kinds: dict[tuple[str, str], None] = {}
        """Each name with each kind that it has, in order of arrival."""
        self.styles: dict[str, Style] = {}
        """The jobs' rules, by name or glob. The dict is replaced when they change."""
        self.failures: dict[str, list[str]] = {}
        """The checks that each plot has failed, by its name."""
        self.latest_news: dict[str, tuple[float, Snapshot]] = {}
        """When each publisher's last values came, by this host's clock, and one of their plots."""
        self._held: dict[str, HeldPlots] = {}  # by publisher
        self._holders: dict[str, dict[str, None]] = {}  # the publishers, by plot name
        self._files = _FileCache(limits or Limits())
        self._traces: dict[str, tuple[int, list[Trace]]] = {}  # by name, with their revision
        self._lines: dict[str, _Lines] = {}  # by name
        self._fetch: _Fetch | None = None
        self._reserved: dict[str, set[str]] = {}  # by publisher, the tracks that are no plots

    def absorb(self, presences: Mapping[str, Presence], snapshots: Mapping[Key, Snapshot]) -> bool:
        """Takes in news, and returns False if it was no more than heartbeats and system metrics."""
        rejoined = self.runs.rejoined
        changed = self.runs.admit(presences.values())
        changed = changed or not all(is_system(name) for _, name in snapshots)
        attached = self._files.sources
        has_losses = any(
            presence.evicted or (presence.source is None and publisher in attached)
            for publisher, presence in presences.items()
        )
        self.revision += changed
        styles = self._attach_files(presences)
        if has_losses:
            self._forget_lost()
        if self.runs.rejoined != rejoined:
            self.revisions = dict.fromkeys(self.revisions, self.revision)
        now = time.time()
        for key, snapshot in snapshots.items():
            publisher, name = key
            if is_system(name):
                if snapshot.kind == Scalar.kind or name in PACKED_NAMES:
                    self._hold(key, snapshot)
                    self._note_sample(name)
            elif snapshot.kind == StyleRule.kind:
                styles[publisher] = snapshot
            else:
                self._hold(key, snapshot)
                self.latest_news[publisher] = (now, snapshot)
                self._traces.pop(name, None)  # They may hold a large frame that is outdated now.
                self.revisions[name] = self.revision
        self._restyle(styles)
        return changed

    def absorb_lazily(
        self, presences: Mapping[str, Presence], changes: Mapping[str, Changes], fetch: _Fetch
    ) -> bool:
        """Takes in news as `absorb` does, but fetches a snapshot only when it is looked at.

        Most plots are out of sight, and a known one then costs no Python. Each publisher's first
        changed plot is fetched at once, to learn its newest step.
        """
        self._fetch, urgent, changed = fetch, list[Key](), dict[str, dict[str, int]]()
        for publisher, own in changes.items():
            reserved = self._reserved.setdefault(publisher, set())
            reserved.update(
                n for n, kind in own.new.items() if is_system(n) or kind == StyleRule.kind
            )
            plots = changed[publisher] = dict.fromkeys((*own.new, *own.names), self.revision + 1)
            for name in sorted(reserved & plots.keys()):
                urgent.append((publisher, name))
                del plots[name]
            urgent += ((publisher, name) for name in itertools.islice(plots, 1))
        has_changed = self.absorb(presences, fetched := fetch(urgent))
        for publisher, plots in changed.items():
            if plots and (first := (publisher, next(iter(plots)))) in fetched:
                del plots[first[1]]
                self._mark_changed(publisher, plots, changes[publisher].new)
        return has_changed

    def frozen(self) -> "TraceCatalog":
        """Returns a copy that later news does not reach. It shares the snapshots."""
        self._catch_up((p, name) for p, held in self._held.items() for name in held.kinds)
        frozen = _detached(self)
        frozen.runs = _detached(self.runs)
        frozen.runs.naming = _detached(self.runs.naming)
        frozen.runs.hues = _detached(self.runs.hues)
        frozen._held = {publisher: _detached(held) for publisher, held in self._held.items()}
        frozen._files = self._files.copy()
        frozen._lines, frozen._traces, frozen._fetch = {}, {}, None
        return frozen

    def mark_failure(self, name: str, text: str) -> None:
        if name in self.revisions and text not in self.failures.setdefault(name, []):
            self.failures[name].append(text)
            self.revision += 1
            self.revisions[name] = self.revision

    def revision_of(self, name: str) -> int:
        return self.system_revisions[name] if is_system(name) else self.revisions[name]

    def traces(self, name: str) -> list[Trace]:
        """Returns the traces of all workers that logged this name, in order of run and rank."""
        if is_system(name):
            return self._list_traces(name)
        revision, traces = self._traces.get(name, (None, []))
        if revision != self.revisions.get(name):
            traces = self._list_traces(name)
            self._traces.pop(name, None)
            self._traces[name] = (self.revisions[name], traces)
            if self._files.sources and len(self._traces) > _MOST_LISTED_NAMES:
                del self._traces[next(iter(self._traces))]
        return traces

    def trace_of(self, name: str, worker: WorkerKey) -> Trace | None:
        self._catch_up([(publisher, name) for publisher in self.runs.processes_of(worker)])
        return self._trace(name, worker)

    def summaries_of(self, worker: WorkerKey) -> Summaries | None:
        """Returns the summaries of a worker's plots, if one closed recording has all of them."""
        first, *later = self.runs.processes_of(worker)
        source = self._source(first)
        return source.summaries if source and not later else None

    def packed(self, publisher: str, name: str) -> list[bytes]:
        """Returns the values of a publisher's track of output or of samples."""
        source = self._source(publisher)
        plots = source.read(name).plots if source and name in source.names() else ()
        return [plot.utf8.tobytes() for plot in plots if isinstance(plot, Text)]

    def packed_count(self, publisher: str, name: str) -> int:
        source = self._source(publisher)
        return source.outline(name)[1] if source and name in source.names() else 0

    def names_of(self, publisher: str) -> Collection[str]:
        """Returns the names of a publisher's tracks, without reading any."""
        source = self._source(publisher)
        return source.names() if source else ()

    def _source(self, publisher: str) -> PlotSource | None:
        """A closed recording comes first, since it also has all that arrived by other ways."""
        return self._files.sources.get(publisher) or self._held.get(publisher)

    def _list_traces(self, name: str) -> list[Trace]:
        runs = self.runs
        holders = self._holders.get(name, {})
        self._catch_up([(publisher, name) for publisher in holders])
        publishers = filter(runs.presences.__contains__, (*holders, *self._files.loggers(name)))
        workers = runs.in_order(dict.fromkeys(map(runs.worker_of, publishers)))
        return [trace for worker in workers if (trace := self._trace(name, worker))]

    def _trace(self, name: str, worker: WorkerKey) -> Trace | None:
        processes, run = self.runs.processes_of(worker), worker[0]
        sources, is_held = [], True
        for publisher in processes:
            if (source := self._source(publisher)) and name in source.names():
                sources.append(source)
                is_held &= source.is_held
        if not sources:
            return None
        label = self.runs.label(run)
        if is_held:
            is_alone = len(processes) == 1
            content = sources[0].read(name) if is_alone else self._joined(name, worker, is_held)
            return Trace(label, worker[1], run, content.kind, len(content.points), content)
        outlines = [source.outline(name) for source in sources]
        size = sum(count for kind, count in outlines if kind == Scalar.kind)
        read = functools.partial(self._joined, name, worker, is_held)
        return Trace(label, worker[1], run, outlines[-1][0], size, read)

    def _joined(self, name: str, worker: WorkerKey, is_held: bool) -> Snapshot:
        sessions: list[Session] = []
        for publisher in self.runs.processes_of(worker):
            source, membership = self._source(publisher), self.runs.memberships[publisher]
            if source and name in source.names():
                own = source.read(name) if source.is_held else self._files.read(publisher, name)
                sessions.append((own, membership))
            elif sessions and membership.purge_step is not None:  # A purge is of all plots.
                sessions.append((nothing_of(sessions[-1][0].kind), membership))
        if len(sessions) < 2:  # There is none if a file was detached after its trace was made.
            return sessions[0][0] if sessions else nothing_of(Scalar.kind)
        if is_system(name):
            return _joined_samples([snapshot for snapshot, _ in sessions])
        # A joined line has copies of the points, so one of files is kept only as long as they are.
        lines = self._lines.setdefault(name, {}) if is_held else self._files.lines(name)
        if worker not in lines:
            lines[worker] = ResumedLine(name)
        return lines[worker].join(sessions)

    def _hold(self, key: Key, snapshot: Snapshot) -> None:
        publisher, name = key
        if publisher not in self._held:
            self._held[publisher] = HeldPlots({})
        held = self._held[publisher]
        if name not in held.kinds:
            self._list(publisher, name, snapshot.kind)
        held.snapshots[name] = snapshot

    def _list(self, publisher: str, name: str, kind: str) -> None:
        self._held[publisher].kinds[name] = kind
        self._holders.setdefault(name, {})[publisher] = None
        if not is_system(name):
            self.kinds[name, kind] = None

    def _note_sample(self, name: str) -> None:
        if name not in PACKED_NAMES:
            self.system_revisions[name] = self.system_revisions.get(name, 0) + 1

    def _attach_files(self, presences: Mapping[str, Presence]) -> dict[str, Snapshot]:
        """Takes the sources that came with the presences, and returns their styles by publisher."""
        styles: dict[str, Snapshot] = {}
        distinct: dict[int, PlotSource] = {}  # The runs of a sweep share their names.
        for publisher, presence in presences.items():
            source = None if presence.evicted else presence.source
            if source is self._files.sources.get(publisher):
                continue
            self._files.attach(publisher, source)
            self._traces.clear()
            if source:
                distinct[id(source.names())] = source
                if STYLES_NAME in source.names():
                    styles[publisher] = source.read(STYLES_NAME)
        for source in distinct.values():
            for name in source.names():
                if is_system(name):
                    self._note_sample(name)
                elif (kind := source.outline(name)[0]) != StyleRule.kind:
                    self.kinds[name, kind], self.revisions[name] = None, self.revision
        return {p: rules for p, rules in styles.items() if rules.kind == StyleRule.kind}

    def _restyle(self, by_publisher: Mapping[str, Snapshot]) -> None:
        """Where rules that come together disagree, the publisher that started last wins."""
        presences = self.runs.presences
        publishers = sorted(
            by_publisher.keys() & presences.keys(), key=lambda p: presences[p].identity.started
        )
        rules: list[Any] = [rule for p in publishers for rule in by_publisher[p].plots]
        if (styles := self.styles | {rule.pattern: rule.whole for rule in rules}) != self.styles:
            self.styles = styles

    def _mark_changed(self, publisher: str, plots: dict[str, int], new: Mapping[str, str]) -> None:
        """Gives these plots the revisions in `plots`, and drops their outdated snapshots."""
        held = self._held[publisher]
        for name in filter(plots.__contains__, new):
            self._list(publisher, name, new[name])
        self.revisions.update(plots)
        # An old snapshot would keep an array alive that its track has outgrown.
        for name in held.snapshots.keys() & plots.keys():
            del held.snapshots[name]
        for name in self._traces.keys() & plots.keys():
            del self._traces[name]

    def _catch_up(self, keys: Iterable[Key]) -> None:
        """Fetches the snapshots that `absorb_lazily` has left out."""
        if self._fetch is None:
            return
        outdated = [
            (publisher, name)
            for publisher, name in keys
            if (held := self._held.get(publisher))
            and name not in held.snapshots
            and name in held.kinds
        ]
        for (publisher, name), snapshot in self._fetch(outdated).items():
            self._held[publisher].snapshots[name] = snapshot

    def _forget_lost(self) -> None:
        """Forgets evicted publishers, and the names that no source has any more."""
        for publisher in self._held.keys() - self.runs.presences.keys():
            self.latest_news.pop(publisher, None)
            self._reserved.pop(publisher, None)
            for name in self._held.pop(publisher).names():
                del self._holders[name][publisher]
                if not self._holders[name]:
                    del self._holders[name]
        names = self._files.names().union(self._holders)
        self.revisions = {name: number for name, number in self.revisions.items() if name in names}
        self.kinds = {(name, kind): None for name, kind in self.kinds if name in self.revisions}
        self._traces, self._lines = {}, {}
        for name in self.system_revisions:
            self._note_sample(name)


class _CachedPlot(msgspec.Struct):
    """What has been read from the files under one name."""

    share: float
    """The share of each series' points for which there is room."""
    snapshots: dict[str, Snapshot] = {}  # by publisher
    lines: _Lines = {}
    nbytes: int = 0


class _FileCache:
    """Reads plots from files within the limits, and keeps those that were asked for last."""

    def __init__(self, limits: Limits) -> None:
        self.sources: dict[str, PlotSource] = {}  # by publisher
        self._limits, self._once = limits, notices.Once()
        self._total_points: int | None = None  # made on demand
        self._recent: dict[str, _CachedPlot] = {}  # by name, least recently used first
        self._recent_bytes = 0
        # A long series is not read again while a panel still has its points. The snapshot is kept
        # without them, so that it does not keep them alive itself.
        self._in_use: dict[Key, tuple[weakref.ref[Points], Snapshot]] = {}

    def copy(self) -> "_FileCache":
        copied = _FileCache(self._limits)
        copied.sources, copied._in_use, copied._once = dict(self.sources), self._in_use, self._once
        return copied

    def attach(self, publisher: str, source: PlotSource | None) -> None:
        """Sets a publisher's source, or forgets it if that is None."""
        if self.sources.pop(publisher, None):
            self._recent, self._recent_bytes, self._in_use = {}, 0, {}
        if source:
            self.sources[publisher] = source
        self._total_points = None

    def names(self) -> set[str]:
        distinct = {id(source.names()): source.names() for source in self.sources.values()}
        return set[str]().union(*distinct.values())

    def loggers(self, name: str) -> Iterator[str]:
        return (publisher for publisher, source in self.sources.items() if name in source.names())

    def lines(self, name: str) -> _Lines:
        return self._plot(name).lines

    def read(self, publisher: str, name: str) -> Snapshot:
        plot = self._plot(name)
        if (snapshot := plot.snapshots.get(publisher)) is None:
            snapshot = self._read_file(publisher, name, plot.share)
            snapshot = plot.snapshots[publisher] = self._newest_that_fit(snapshot, plot.nbytes)
            nbytes = snapshot.points.nbytes + sum(entry.nbytes for entry in snapshot.plots)
            plot.nbytes += _SNAPSHOT_OVERHEAD + nbytes
            self._recent_bytes += _SNAPSHOT_OVERHEAD + nbytes
            room = min(self._limits.history_bytes, _RECENT_BYTES)
            while self._recent_bytes > room and len(self._recent) > 1:
                self._recent_bytes -= self._recent.pop(next(iter(self._recent))).nbytes
        return snapshot

    def _plot(self, name: str) -> _CachedPlot:
        plot = self._recent.pop(name, None) or _CachedPlot(self._share(name))
        self._recent[name] = plot
        return plot

    def _share(self, name: str) -> float:
        room = self._limits.history_bytes / POINT_BYTES
        points = sum(self.sources[publisher].outline(name)[1] for publisher in self.loggers(name))
        if points <= room * _SHARE_OF_ONE_PLOT:
            return 1.0
        if self._total_points is None:
            self._total_points = sum(map(_count_of_all, self.sources.values()))
        if self._total_points <= room:
            return 1.0
        self._warn("history_bytes")
        return room * _SHARE_OF_ONE_PLOT / points

    def _read_file(self, publisher: str, name: str, share: float) -> Snapshot:
        if (known := self._in_use.get((publisher, name))) and (points := known[0]()) is not None:
            return msgspec.structs.replace(known[1], points=points)
        source = self.sources[publisher]
        snapshot = source.read(name, share * source.outline(name)[1] if share < 1 else math.inf)
        if len(points := snapshot.points) > _LONG_SERIES_POINTS:
            bare = msgspec.structs.replace(snapshot, points=points[:0].copy())
            self._in_use[publisher, name] = (weakref.ref(points), bare)
        return snapshot

    def _newest_that_fit(self, snapshot: Snapshot, used: int) -> Snapshot:
        """Drops the oldest plot objects, so that all runs' of one name keep to their cap."""
        field = "frame_cache_bytes" if snapshot.is_frame else "history_bytes"
        room, plots = getattr(self._limits, field) - used, snapshot.plots
        sizes = itertools.accumulate(plot.nbytes for plot in reversed(plots))
        if (gone := sum(size > room for size in sizes)) == 0:
            return snapshot
        self._warn(field)
        implicit, missing = max(0, snapshot.implicit - gone), snapshot.missing + gone
        return msgspec.structs.replace(
            snapshot, plots=plots[gone:], implicit=implicit, missing=missing
        )

    def _warn(self, field: str) -> None:
        text = f"a plot of all runs does not fit into memory; raise Limits.{field} to show it whole"
        self._once.warn(field, text)


def _count_of_all(source: PlotSource) -> int:
    return sum(source.outline(name)[1] for name in source.names())


def _joined_samples(parts: list[Snapshot]) -> Snapshot:
    """Puts a system metric's samples end to end, since a resume replaces none of them."""
    points = np.concatenate([part.points for part in parts])
    points["step"] = np.arange(len(points))
    points.flags.writeable = False
    missing = sum(part.missing for part in parts)
    return Snapshot(Scalar.kind, missing, len(points), points, lineage=object())


def _detached(original: _Copied) -> _Copied:
    """Returns a copy with dicts and lists of its own, which shares what is in them."""
    copied = copy.copy(original)
    for field, value in vars(original).items():
        setattr(copied, field, _copy_containers(value))
    return copied


def _copy_containers(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _copy_containers(item) for key, item in value.items()}
    return list(value) if isinstance(value, list) else value
