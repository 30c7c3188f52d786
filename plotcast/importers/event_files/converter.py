"""Converts the event files of one directory, each of which was written by one process."""

import copy
import math

import msgspec

from plotcast.importers.conversion import Job
from plotcast.importers.descriptions import RunDescription
from plotcast.importers.event_files.ownership import (
    described_runs,
    opening_of,
    settings_by_writer,
    writers_files,
)
from plotcast.importers.event_files.reading import EventFile, Hparams, LoggedValue, Purge
from plotcast.importers.event_files.sessions import Assignment, Session, SessionSorter
from plotcast.importers.event_files.summaries import HPARAMS
from plotcast.importers.logs import RECENT_SECONDS, ChangedError, LogError, LogFile
from plotcast.importers.output import ImportWriter
from plotcast.inputs.configs import to_config, within_limit
from plotcast.plots.series import POINT_STRUCT
from plotcast.plots.style import STYLES_NAME, Style, StyleRule
from plotcast.support import notices


class _Part:
    """A session, with the writer that its values go to."""

    def __init__(self, session: Session, writer: ImportWriter) -> None:
        self.session, self.writer, self.description = session, writer, RunDescription()


class _Placer:
    """Assigns each part to a run and worker. A file of `add_hparams` goes with its writer's."""

    def __init__(self, writers: dict[LogFile, LogFile]) -> None:
        self.runs: dict[str, list[_Part]] = {}
        """The parts of each run, by the run's first file, the oldest run first."""
        self._settings = settings_by_writer(writers)
        self._writers = {file: own for file, own in writers.items() if own in self._settings}
        self._sorter = SessionSorter()
        self._assignments: dict[LogFile, Assignment] = {}

    def in_order(self, files: list[LogFile]) -> list[LogFile]:
        """Moves each file of `add_hparams` behind its writer's, unless that has no values."""
        numbers = {file: number for number, file in enumerate(files)}

        def position(file: LogFile) -> tuple[int, bool]:
            own = self._writers.get(file)
            is_moved = own is not None and not opening_of(own).is_blank
            return numbers[own if own and is_moved else file], is_moved

        return sorted(files, key=position)

    def place(self, file: LogFile, part: _Part) -> None:
        own, session = self._writers.get(file, file), copy.deepcopy(part.session)
        if own != file and own in self._assignments:
            assignment = msgspec.structs.replace(self._assignments[own], resumed_at=None)
        else:
            # The run is known by its writer's file, so its id stays when that gets its first value.
            session.file = own.path
            session.hparams |= self._settings.get(own, {})
            assignment = self._assignments[own] = self._sorter.place(session)
        part.writer.join(
            assignment.first_file,
            str(assignment.worker),
            purge_step=session.purge_step,
            resumes=assignment.resumed_at is not None,
            began=assignment.resumed_at,
        )
        part.writer.ended = max(part.writer.ended, part.session.ended)
        self.runs.setdefault(assignment.first_file, []).append(part)


class EventConverter:
    """Reads the new events of every file, and then sorts all sessions into runs afresh.

    A session that has grown may turn out to continue another, or to start over, so the sorting is
    never final.
    """

    def __init__(self) -> None:
        self._files: dict[str, EventFile] = {}
        self._parts: dict[str, list[_Part]] = {}  # by file, in the order in which they began
        self._started = -math.inf
        self._placed: set[tuple[str, str]] = set()  # the run and name of each result with a point
        self._results: set[str] = set()  # the files of `add_hparams`

    def read(self, job: Job) -> None:
        files = {file.path: file for file in job.log.files}
        if not files.keys() >= self._files.keys():
            raise ChangedError
        firsts = {path: _first_event(f) for path, f in files.items() if path not in self._parts}
        has_values = any(isinstance(first, LoggedValue | Hparams) for first in firsts.values())
        if not (has_values or self._parts or job.is_growing):
            raise LogError(
                "has no scalars, images, histograms, text, audio or video in TensorBoard's format"
            )
        times = {path: first.time if first else math.inf for path, first in firsts.items()}
        in_order = [files[path] for path in (*self._parts, *sorted(times, key=times.__getitem__))]
        writers = writers_files(in_order)
        results = {file.path for file in in_order if file in writers or file.series == HPARAMS}
        if not results >= self._results or (results - self._results) & self._parts.keys():
            raise ChangedError
        self._results = results
        placer = _Placer(writers)
        total, done = max(1, sum(file.size for file in files.values())), 0
        for file in placer.in_order(in_order):
            offset = self._files.setdefault(file.path, EventFile()).offset
            self._read_file(job, file, done, total)
            done += file.size
            for part in self._parts.get(file.path, []):
                placer.place(file, part)
                if self._files[file.path].offset != offset:
                    job.output.keep_open(part.writer)
            _report(job, file, self._files[file.path])
        self._release(job, placer.runs)

    def _release(self, job: Job, runs: dict[str, list[_Part]]) -> None:
        """Gives each part its config, and closes the files that will get no more values."""
        config = job.output.description.config
        modified = {file.path: file.modified for file in job.log.files}
        hparams = {
            run: next(filter(None, (part.description.config for part in parts)), {})
            for run, parts in runs.items()
        }
        described, newest = described_runs(job.log, config, hparams), max(modified.values())
        for run, parts in runs.items():
            if not job.is_growing:
                self._place_results(run, parts)
            for part in parts:
                path = part.session.file
                is_recent = job.is_growing and newest - modified[path] < RECENT_SECONDS
                may_grow = is_recent and part is self._parts[path][-1]
                job.output.release(
                    part.writer, part.description, may_grow=may_grow, is_described=run in described
                )
        if config and (unknown := [run for run in runs if not (run in described or hparams[run])]):
            job.note(
                f"was used by {notices.counted(len(runs), 'run')}, but keeps the config of only "
                f"one, so it has none for {notices.counted(len(unknown), 'run')}; give each run "
                "a folder of its own"
            )

    def _place_results(self, run: str, parts: list[_Part]) -> None:
        """Adds each metric of `add_hparams` as a point at step 0, unless a line has its name."""
        lines = {name for part in parts for name in part.session.lines}
        for part in reversed(parts):
            for name, value in part.description.summary.items():
                if name not in lines and (run, name) not in self._placed:
                    self._placed.add((run, name))
                    part.writer.add_points(name, POINT_STRUCT.pack(0, value, part.session.started))

    def _read_file(self, job: Job, file: LogFile, done: int, total: int) -> None:
        source = self._files[file.path]
        part = next(reversed(self._parts.get(file.path, ())), None)
        for number, event in enumerate(source.news(file, is_growing=job.is_growing)):
            if isinstance(event, Purge):
                part = self._begin(job, file, event.time, event.step)
                continue
            part = part or self._begin(job, file, event.time, None)
            if isinstance(event, Hparams):
                config = part.description.config | to_config(event.values)
                part.description.config = within_limit(config, "config")
                part.session.hparams = part.session.hparams | event.values
            else:
                _write(part, file, event, has_results=file.path in self._results)
            if number % 1000 == 0:
                job.progress((done + source.offset) / total)

    def _begin(self, job: Job, file: LogFile, time: float, purge_step: int | None) -> _Part:
        """Starts a new part of a file, at its first value or at a purge."""
        parts = self._parts.setdefault(file.path, [])
        self._started = max(time, math.nextafter(self._started, math.inf))  # Readers sort by it.
        # What came before a file's first purge is its part 0, even if that is nothing.
        number = len(parts) + ((parts[0].session.purge_step if parts else purge_step) is not None)
        writer = job.output.writer(file.path, str(number), job.log.run, self._started)
        parts.append(_Part(Session(file.path, time, purge_step=purge_step), writer))
        return parts[-1]


def _first_event(file: LogFile) -> LoggedValue | Hparams | Purge | None:
    """Returns the file's first value. A file that has none gives its last purge, or None."""
    event = None
    for event in EventFile().news(file, is_growing=True):
        if not isinstance(event, Purge):
            break
    return event


def _write(part: _Part, file: LogFile, value: LoggedValue, *, has_results: bool) -> None:
    name, step, time, content = value
    if not isinstance(content, float):
        name = part.writer.add_plot(name, content)
    elif has_results and step == 0:  # a result, which has no place on a line
        part.description.summary[name] = content
        return
    else:
        if file.series.startswith(f"{name}/"):  # one of the lines of `add_scalars`
            if file.series not in part.session.lines:
                rule = StyleRule(step=0, time=time, pattern=file.series, style=Style(panel=name))
                part.writer.add_reserved(STYLES_NAME, rule)
            name = file.series
        name = part.writer.add_points(name, POINT_STRUCT.pack(step, content, time))
    part.session.add(name, step, time)


def _report(job: Job, file: LogFile, source: EventFile) -> None:
    """Tells the user what could not be read in one file."""
    name = notices.printable(job.log.name_of(file))
    place = f" in {name}" if len(job.log.files) > 1 else ""
    if source.damage:
        count = notices.counted(len(source.damage), "damaged part")
        job.loss(f"has {count}{place}, the first at byte {min(source.damage):,}; the rest is read")
    for tell, counter, what in (
        (job.loss, source.malformed, f"malformed values{place}, which are"),
        (job.note, source.unsupported, f"values{place} that cannot be drawn, and are"),
    ):
        if counts := [f"{count:,} of {kind}" for kind, count in counter.most_common()]:
            tell(f"has {what} left out: {notices.listed(counts, 5)}")
