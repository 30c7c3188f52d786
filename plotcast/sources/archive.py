"""Some recordings as they are now, which can be read whole or a few plots at a time."""

import contextlib
import copy
import functools
import os
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence

import msgspec

from plotcast.errors import RecordingError
from plotcast.importers.importer import origin_of
from plotcast.limits import MIB, Limits, resolve_limits
from plotcast.plots import Scalar
from plotcast.plots.series import POINT_BYTES, is_system
from plotcast.plots.style import STYLES_NAME
from plotcast.recordings.read.finding import PathLike, introduce
from plotcast.recordings.read.gaps import Gaps
from plotcast.recordings.read.lookup import Lookup
from plotcast.recordings.read.overview import Overview
from plotcast.recordings.read.reader import DamageError, Reader
from plotcast.recordings.read.verifying import verify_series
from plotcast.recordings.recovery import recover_journals, with_journals
from plotcast.sources.loader import Loader
from plotcast.sources.overviews import by_run, runs_of, with_edits, with_membership, with_silence
from plotcast.sources.shortfalls import Shortfall, shortfalls
from plotcast.store.identity import new_id
from plotcast.store.summaries import Summaries
from plotcast.store.traces import TraceCatalog
from plotcast.support import environment, notices
from plotcast.support.progress import Progress, ignore_progress, part_of

_OBJECT_BYTES = 2048  # roughly, of a histogram
_UNLIMITED = 2**62
_GROUP_BYTES = 64 * MIB


class Archive:
    def __init__(
        self,
        paths: Sequence[PathLike],
        *,
        allow_code: bool | None = None,
        limits: Limits | None = None,
        gaps: Gaps | None = None,
        may_be_empty: bool = False,
    ) -> None:
        self.gaps = Gaps() if gaps is None else gaps
        self._limits = resolve_limits(limits)
        self._trusted = environment.flag("allow_code", allow_code)
        self._has_styles = True
        self._tabled: dict[str, dict[str, tuple[int, str]]] = {}
        self.kept_alive: object = None
        """What owns its temporary files."""
        recover_journals()
        files = introduce(paths, self._limits, self.gaps.add, may_be_empty=may_be_empty)
        self._hold(with_edits(list(map(with_silence, with_journals(files))), self.gaps.add))

    def only(self, runs: Collection[str]) -> "Archive":
        """The runs with those ids, without the gaps of the others."""
        others = [file for run, files in self.files.items() if run not in runs for file in files]
        unrelated = {path for file in others for path in (file.path, os.path.dirname(file.path))}
        chosen = self.holding(
            [file for run in self.files if run in runs for file in self.files[run]]
        )
        unrelated -= {os.path.dirname(each.path) for each in chosen.overviews}
        chosen.gaps.paths = {
            t: path for t, path in self.gaps.paths.items() if path not in unrelated
        }
        return chosen

    def as_new_run(self, name: str) -> "Archive":
        """For showing it beside others, even itself. Its styles would override theirs."""
        run_id, files = new_id(), []
        ids = {publisher: new_id() for publisher in self.runs.presences}
        for file in self.overviews:
            identity = msgspec.structs.replace(file.identity, id=ids[file.identity.id], run=name)
            about = msgspec.structs.replace(file.about, edit=None)
            membership = msgspec.structs.replace(
                self.runs.memberships[file.identity.id], run_id=run_id
            )
            renamed = msgspec.structs.replace(file, identity=identity, about=about)
            files.append(with_membership(renamed, membership))
        archive = self.holding(files)
        archive._has_styles = False
        return archive

    def holding(self, files: list[Overview]) -> "Archive":
        archive = copy.copy(self)
        archive.gaps = copy.deepcopy(self.gaps)
        archive._hold(sorted(files, key=lambda each: each.identity.started))
        return archive

    @functools.cached_property
    def kinds(self) -> dict[str, str]:
        """By name, of the plots that the files list. Of several kinds, scalar wins."""
        kinds: dict[str, str] = {}
        listings = (f.contents.layout if f.contents else self._plots(f) for f in self.overviews)
        for listing in {id(each): each for each in listings}.values():
            for name, (_, kind) in listing.items():
                if not is_system(name) and kinds.get(name) != Scalar.kind:
                    kinds[name] = kind
        return kinds

    def summaries(self) -> dict[str, dict[str, Summaries]]:
        """By run and worker, of the runs that need nothing else: each of their workers is one
        process, whose file is sealed and whole.
        """
        found: dict[str, dict[str, Summaries]] = {}
        for run, files in self.files.items():
            own = {
                self.runs.worker_of(file.identity.id): file.contents
                for file in files
                if file.contents and file.contents.is_complete
            }
            if len(own) == len(files):
                found[run] = {key[1]: own[key] for key in self.runs.in_order(own)}
        return found

    def catalog(
        self,
        wanted: Callable[[str], bool] | None = None,
        *,
        older_frames: bool = False,
        for_drawing: bool = False,
        progress: Progress = ignore_progress,
    ) -> TraceCatalog:
        """Within the limits, so long series may be thinned, and the oldest runs may give way.

        One `for_drawing` has every run, and reads a plot when it is asked for.
        """
        catalog, limits = TraceCatalog(self._limits), self._limits
        if for_drawing:
            limits = msgspec.structs.replace(limits, plots=_UNLIMITED)
        self._inspect(self.overviews)
        loader = self._read(self.overviews, wanted, limits, progress, is_lazy=for_drawing)
        if self.overviews and self.gaps.deleted.issuperset(file.path for file in self.overviews):
            shown = notices.printable(self.overviews[0].path)
            raise RecordingError(f"{shown} has been deleted; `plotcast runs` lists what is left")
        loader.finish(catalog, older_frames=older_frames)
        return catalog

    def pour(self, catalog: TraceCatalog, wanted: Callable[[str], bool]) -> None:
        self._read(self.overviews, wanted, self._limits, ignore_progress).finish(catalog)

    def unthinned(
        self,
        wanted: Callable[[str], bool],
        progress: Progress = ignore_progress,
        runs: Collection[str] | None = None,
    ) -> Iterator[TraceCatalog]:
        """Each wanted plot is whole in one of these. Only a single plot can pass the limits."""
        ids = self.runs.memberships
        files = [f for f in self.overviews if runs is None or ids[f.identity.id].run_id in runs]
        self._inspect(files)
        sizes, tracks = Counter[str](), Counter[str]()
        for file in files:
            own = self._sizes(file)
            sizes.update(own)
            tracks.update(own.keys())
        groups: list[set[str]] = [set()]
        size = count = 0
        room = min(self._limits.history_bytes, _GROUP_BYTES)
        if not all(file.contents for file in files):  # each group has to walk those once more
            room = self._limits.history_bytes
        for name in sorted(n for n in sizes if not is_system(n) and wanted(n)):
            size, count = size + sizes[name], count + tracks[name]
            if groups[-1] and (size > room or count > self._limits.plots):
                groups.append(set())
                size, count = sizes[name], tracks[name]
            groups[-1].add(name)
        limits = msgspec.structs.replace(self._limits, history_bytes=_UNLIMITED, plots=_UNLIMITED)
        for number, group in enumerate(groups):
            catalog = TraceCatalog()
            is_member = _member_of(group, sizes, None if number else wanted)
            share = part_of(progress, number, len(groups))
            self._read(files, is_member, limits, share).finish(catalog)
            yield catalog

    def shortfalls(self) -> Iterator[Shortfall]:
        return shortfalls(self.runs, {file.identity.id for file in self.overviews if file.is_torn})

    def note_shortfalls(self, runs: Collection[str]) -> None:
        """Adds a gap for each process of those runs whose recording lacks what it logged."""
        for publisher, problem in self.shortfalls():
            if problem and (run := self.runs.worker_of(publisher)[0]) in runs:
                self.gaps.add(problem, self.files[run][0].path)

    def verify(self, runs: Iterable[str]) -> None:
        """Adds a gap for each damaged block of those runs' series, which summaries do not show."""
        for file in (file for run in runs for file in self.files[run] if file.contents):
            errors: list[DamageError] = []
            with self._noting_failure(file), Reader(file.path, self._limits) as reader:
                verify_series(reader, errors.append)
            for error in errors:
                self.gaps.add(str(error), file.path)

    def drop_deleted_runs(self) -> set[str]:
        """Returns the ids of the runs that were deleted while they were read, and forgets their
        gaps. A converted log does not count, since only its copy in the cache is gone.
        """
        if not (gone := {p for p in self.gaps.deleted if not origin_of(os.path.dirname(p))}):
            return set()
        runs = {run for run, files in self.files.items() if all(f.path in gone for f in files)}
        paths = {file.path for run in runs for file in self.files[run]}
        self.gaps.paths = {text: p for text, p in self.gaps.paths.items() if p not in paths}
        return runs

    def _read(
        self,
        files: list[Overview],
        wanted: Callable[[str], bool] | None,
        limits: Limits,
        progress: Progress,
        *,
        is_lazy: bool = False,
    ) -> Loader:
        """If a file turns out to be deleted, it starts over without that one."""
        while True:
            files = [file for file in files if file.path not in self.gaps.deleted]
            loader = self._loader(wanted, limits)
            try:
                loader.read(files, progress, is_lazy=is_lazy)
            except RecordingError as error:
                for file in files:
                    if not os.path.lexists(file.path):
                        self.gaps.add(str(error), file.path)
                if self.gaps.deleted.isdisjoint(file.path for file in files):
                    raise
            else:
                return loader

    @contextlib.contextmanager
    def _noting_failure(self, file: Overview) -> Iterator[None]:
        try:
            yield
        except RecordingError as error:
            self.gaps.add(str(error), file.path)

    def _loader(self, wanted: Callable[[str], bool] | None, limits: Limits) -> Loader:
        @functools.cache
        def selects(name: str) -> bool:
            if name == STYLES_NAME:
                return self._has_styles
            return wanted is None or (wanted(name) and not is_system(name))

        return Loader(selects, self._sizes, limits, self.gaps, trusted=self._trusted)

    def _hold(self, files: list[Overview]) -> None:
        self.runs = runs_of(files)
        # Some ids are inferred from all files. They are fixed here, so that a subset keeps them.
        placed = ((file, self.runs.memberships[file.identity.id]) for file in files)
        self.overviews = [
            f if f.about.membership is m else with_membership(f, m) for f, m in placed
        ]
        self.files = by_run(self.overviews, self.runs)
        """By run."""
        self._inspected: set[str] = set()
        vars(self).pop("kinds", None)

    def _inspect(self, files: list[Overview]) -> None:
        """Reading a sealed file passes over most chunks, but damage there should be known too."""
        for file in (each for each in files if each.contents and each.path not in self._inspected):
            self._inspected.add(file.path)
            with self._noting_failure(file), Reader(file.path, self._limits) as reader:
                for text in reader.damaged_chunks():
                    self.gaps.add(text, file.path)

    def _plots(self, file: Overview) -> dict[str, tuple[int, str]]:
        """How many values each plot has, and its kind, as the offset tables say."""
        if file.path not in self._tabled:
            tabled = self._tabled.setdefault(file.path, {})
            with self._noting_failure(file), Reader(file.path, self._limits) as reader:
                # Reading the data will come upon the same damage, and report it.
                plots = Lookup(reader, lambda _: None).plots()
                # At most the file's size, whatever the table claims.
                tabled |= {name: (min(n, reader.size), kind) for name, (kind, n) in plots.items()}
        return self._tabled[file.path]

    def _sizes(self, file: Overview) -> dict[str, int]:
        """About how many bytes each plot takes in memory."""
        plots = file.contents.layout if file.contents else self._plots(file)
        counts = file.contents.held() if file.contents else {n: c for n, (c, _) in plots.items()}
        return {
            name: count * (POINT_BYTES if plots[name][1] == Scalar.kind else _OBJECT_BYTES)
            for name, count in counts.items()
        }


def _member_of(
    group: Collection[str], listed: Collection[str], takes_unlisted: Callable[[str], bool] | None
) -> Callable[[str], bool]:
    """A plot whose values were all lost is in no table, but must not go unnoticed."""
    return lambda name: (
        name in group or bool(takes_unlisted and name not in listed and takes_unlisted(name))
    )
