"""The Archive: a choice of recordings as they are now, for tables, checks and exports."""

import copy
import functools
import os
from collections.abc import Collection, Iterable, Iterator, Sequence

import msgspec

from plotcast.errors import RecordingError
from plotcast.importers.importer import origin_of
from plotcast.limits import Limits, resolve_limits
from plotcast.plots.series import OUTPUT_NAME, SAMPLES_NAME
from plotcast.recordings.read.finding import PathLike, introduce
from plotcast.recordings.read.gaps import Gaps
from plotcast.recordings.read.overview import Overview, with_guessed_runs
from plotcast.recordings.recovery import recover_journals, with_journals
from plotcast.sources.loader import Loader, Tracks, Wanted
from plotcast.sources.overviews import runs_of, with_edits, with_membership, with_silence
from plotcast.sources.shortfalls import Shortfall, shortfalls
from plotcast.store.plot_source import PlotSource
from plotcast.store.samples import MOST_STEP_SERIES
from plotcast.store.summaries import Summaries
from plotcast.store.traces import TraceCatalog
from plotcast.support import environment, notices
from plotcast.support.ids import new_id
from plotcast.support.progress import Progress, ignore_progress


class Archive:
    """Knows its files' runs without reading a value, and hands the chosen files to a Loader."""

    def __init__(
        self,
        paths: Sequence[PathLike],
        *,
        allow_code: bool | None = None,
        limits: Limits | None = None,
        gaps: Gaps | None = None,
        may_be_empty: bool = False,
    ) -> None:
        limits, gaps = resolve_limits(limits), Gaps() if gaps is None else gaps
        self._loader = Loader(limits, gaps, trusted=environment.flag("allow_code", allow_code))
        recover_journals()
        files = with_journals(introduce(paths, limits, gaps.add, may_be_empty=may_be_empty))
        self._hold(with_edits(with_guessed_runs(list(map(with_silence, files))), gaps.add))

    @property
    def gaps(self) -> Gaps:
        return self._loader.gaps

    def holding(self, files: list[Overview]) -> "Archive":
        """Returns an Archive of those files, with the same settings and a copy of the gaps."""
        archive = copy.copy(self)
        archive._loader = self._loader.copy()
        archive._hold(sorted(files, key=lambda file: file.identity.started))
        return archive

    def only(self, runs: Collection[str]) -> "Archive":
        """Returns an Archive of the runs with those ids, without the gaps of the others."""
        others = [file for run, files in self.files.items() if run not in runs for file in files]
        unrelated = {path for file in others for path in (file.path, os.path.dirname(file.path))}
        chosen = self.holding(self._files_of(runs, with_past_visitors=False))
        unrelated -= {
            p for file in chosen.overviews for p in (file.path, os.path.dirname(file.path))
        }
        gaps = self.gaps.paths.items()
        chosen.gaps.paths = {text: path for text, path in gaps if path not in unrelated}
        return chosen

    def as_new_run(self, name: str) -> "Archive":
        """Returns the files as one run with new ids, which can be shown even beside itself.

        Their styles are left out, since they would override those of the other runs.
        """
        run_id, files = new_id(), []
        ids = {publisher: new_id() for publisher in self.runs.presences}
        for file in (file for file in self.overviews if not file.identity.stands_in):
            identity = msgspec.structs.replace(file.identity, id=ids[file.identity.id], run=name)
            renamed = msgspec.structs.replace(file, identity=identity).with_about(edit=None)
            membership = msgspec.structs.replace(file.about.membership, run_id=run_id)
            files.append(with_membership(renamed, membership))
        archive = self.holding(files)
        archive._loader.takes_styles = False
        return archive

    @functools.cached_property
    def kinds(self) -> dict[str, str]:
        """The kind of each plot that the files list, by its name. Of several, scalar wins."""
        return self._loader.kinds(self.overviews)

    def summaries(self, runs: Collection[str]) -> dict[str, dict[str, Summaries]]:
        """Returns the summaries by run and worker, for those runs that they describe in full.

        Each worker of such a run is one process, whose file has all its points.
        """
        found: dict[str, dict[str, Summaries]] = {}
        for run in filter(runs.__contains__, self.files):
            members = {member.identity.id for member in self.runs.members(run)}
            files = [file for file in self.files[run] if file.identity.id in members]
            by_worker = {self.runs.worker_of(file.identity.id): file for file in files}
            own: dict[str, Summaries] = {}
            for worker in self.runs.in_order(by_worker) if len(by_worker) == len(files) else ():
                if (summaries := self._loader.summaries(by_worker[worker])) is None:
                    break
                own[worker[1]] = summaries
            if len(own) == len(files):
                found[run] = own
        return found

    def sealed_plots(self, run: str) -> dict[str, PlotSource] | None:
        """Returns each worker's plots, or None unless each is one process with a whole file.

        Those need no joining, so they are read without a Store, in two thirds of the time.
        """
        files = [file for file in self.files[run] if not file.identity.stands_in]
        by_worker = {self.runs.worker_of(file.identity.id)[1]: file for file in files}
        if len(by_worker) < len(files) or not all(file.whole_contents for file in files):
            return None
        return {worker: self._loader.sealed_plots(file) for worker, file in by_worker.items()}

    def catalog(
        self,
        wanted: Wanted | None = None,
        *,
        older_frames: bool = False,
        for_drawing: bool = False,
        progress: Progress = ignore_progress,
    ) -> TraceCatalog:
        """Reads within the limits, so long series may be thinned and the oldest runs may give way.

        A catalog `for_drawing` has every run, and reads a plot when it is asked for.
        """
        files, catalog = self.overviews, TraceCatalog(self._loader.limits)
        news = self._loader.read(
            files, wanted, progress, older_frames=older_frames, on_demand=for_drawing
        )
        if files and self.gaps.deleted.issuperset(file.path for file in files):
            shown = notices.printable(files[0].path)
            raise RecordingError(f"{shown} has been deleted; `plotcast runs` lists what is left")
        catalog.absorb(*news)
        return catalog

    def output(self, runs: Collection[str]) -> TraceCatalog:
        """Returns a catalog that has the output of those runs, for `output_of`."""
        catalog, files = TraceCatalog(), self._files_of(runs, with_past_visitors=True)
        catalog.absorb(*self._loader.read(files, Tracks({OUTPUT_NAME})))
        return catalog

    def samples(self, runs: Collection[str], *, notes_gaps: bool = True) -> TraceCatalog:
        """Returns a catalog that has the samples of those runs and their steps, for a Timeline."""
        catalog, files = TraceCatalog(), self._files_of(runs, with_past_visitors=True)
        loader = self._loader if notes_gaps else self._loader.copy()
        scalars = (n for f in files for n in loader.longest_scalars(f, MOST_STEP_SERIES))
        catalog.absorb(*loader.read(files, Tracks({SAMPLES_NAME, *scalars})))
        return catalog

    def longest_scalars(self) -> set[str]:
        """Returns the name of the scalar with the most points in each file."""
        return {n for file in self.overviews for n in self._loader.longest_scalars(file, 1)}

    def pour(self, catalog: TraceCatalog, wanted: Wanted) -> None:
        """Adds the wanted plots to a catalog that may have other runs."""
        catalog.absorb(*self._loader.read(self.overviews, wanted))

    def unthinned(
        self,
        wanted: Wanted,
        progress: Progress = ignore_progress,
        runs: Collection[str] | None = None,
    ) -> Iterator[TraceCatalog]:
        """Yields catalogs of a few plots at a time. Each wanted plot is whole in one of them."""
        files = [f for f in self.overviews if runs is None or f.about.membership.run_id in runs]
        files = [file for file in files if not file.identity.stands_in]
        return self._loader.unthinned(files, wanted, progress)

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
            self._loader.note_damage(file, in_series=True)

    def is_intact(self, run: str) -> bool:
        """Tells whether a run's series match their checksums, so that its summaries can stand in
        for them. Unlike `verify`, it adds no gap.
        """
        return all(map(self._loader.is_intact, self.files[run]))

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

    def _files_of(self, runs: Collection[str], *, with_past_visitors: bool) -> list[Overview]:
        """Returns the runs' own files, and those of the stand-ins that are at home in another."""
        chosen = [run for run in self.files if run in runs]
        files = {file.path: file for run in chosen for file in self.files[run]}
        visits = (pair for run in chosen for pair in self.runs.visitors(run))
        if visitors := {s.identity.id for s, v in visits if with_past_visitors or v.is_current}:
            files |= {file.path: file for file in self.overviews if file.identity.id in visitors}
        return list(files.values())

    def _hold(self, files: list[Overview]) -> None:
        self.runs = runs_of(files)
        # Runs corrects some memberships in view of all files. That is written into the overviews,
        # so that a subset of them keeps the same ids.
        placed = ((file, self.runs.memberships.get(file.identity.id)) for file in files)
        self.overviews = [
            file
            if membership is None or membership is file.about.membership or file.identity.stands_in
            else with_membership(file, membership)
            for file, membership in placed
        ]
        """All files, in the order in which their publishers started."""
        self.files: dict[str, list[Overview]] = {}
        """The same by run id, oldest run first, without the stand-ins that are in no run."""
        for file in self.overviews:
            if membership := self.runs.memberships.get(file.identity.id):
                self.files.setdefault(membership.run_id, []).append(file)
        # A stand-in's file may be the oldest, and yet belong to the last run of a sweep.
        order = sorted(self.files, key=self.runs.started.__getitem__)
        self.files = {run: self.files[run] for run in order}
        vars(self).pop("kinds", None)
