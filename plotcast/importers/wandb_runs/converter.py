"""Converts the files of one W&B run, each of which was written by one process.

A process goes on from an earlier one that had logged its last row before this one logged its first.
Processes that logged at the same time are different workers, and those of different projects are
different runs.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import msgspec

from plotcast.importers.conversion import Job
from plotcast.importers.descriptions import RunDescription
from plotcast.importers.logs import Bookmark, ChangedError, LogFile
from plotcast.importers.output import ImportWriter
from plotcast.importers.wandb_runs.console import Console
from plotcast.importers.wandb_runs.facts import RunFacts
from plotcast.importers.wandb_runs.history import History, row_of, time_of
from plotcast.importers.wandb_runs.records import records, seconds_of
from plotcast.inputs.configs import to_config, to_summary, to_tags
from plotcast.inputs.secrets import masked_text
from plotcast.store.attributes import LARGEST_ATTRIBUTE, Ending
from plotcast.store.configs import Config
from plotcast.support import notices
from plotcast.support.ids import digest

_OUTPUT = ("output_raw", "output", "output_logger")
_UPLOAD_SECONDS = 60.0  # After a crash, wandb samples the system for as long as it uploads.
_MALFORMED = (ValueError, TypeError, OverflowError, RecursionError)


class _Process:
    """The state of reading one file.

    What is new in it is read twice. The run's name and the secrets in its config may come late, but
    must be known before a value or a line is written.
    """

    def __init__(self, path: str) -> None:
        self.path, self.facts, self.history = path, RunFacts(), History(None)
        self.first_row_at = math.inf
        self.last_row_at = self._last_alive_at = 0.0
        """When this process or an earlier one of its worker last logged, and last lived."""
        self.damage: set[int] = set()
        self.too_large: dict[str, list[str]] = {"config": [], "summary": []}
        """The keys for which each of these had no room."""
        self._description = RunDescription()
        self._bookmark, self._console = Bookmark(), Console(digest(path))
        self._has_news, self._ended, self._earlier_rows = False, 0.0, 0
        self._earlier: _Process | None = None
        self._is_over = False

    def survey(self, job: Job, file: LogFile) -> None:
        self._has_news = self._bookmark.has_news(file, job.is_growing)
        for end, kind, part in self._news(file):
            with self._noting_damage(end):
                self.facts.take(kind, part)
                if kind == "history" and self.first_row_at == math.inf:
                    self.first_row_at = time_of(row_of(part))
                elif kind == "stats":  # It shows that the process still lived.
                    self._ended = max(self._ended, seconds_of(part.timestamp))
        with self._noting_damage(file.size):
            self._description.config = self._fitting(to_config(self.facts.config), "config")

    def go_on_from(self, earlier: "_Process | None") -> None:
        """Raises ChangedError if values were already written on another basis."""
        rows = earlier.history.rows if earlier else 0
        if (earlier, rows) != (self._earlier, self._earlier_rows):
            if self._bookmark.offset:
                raise ChangedError
            self._earlier, self._earlier_rows = earlier, rows
            self.history = History(earlier.history if earlier else None)

    def write(self, job: Job, file: LogFile, writer: ImportWriter) -> None:
        end = self._bookmark.offset
        for number, (end, kind, part) in enumerate(self._news(file)):
            with self._noting_damage(end):
                if kind in _OUTPUT:
                    self._console.take(writer, kind, part)
                else:
                    self.history.take(writer, kind, part)
            if number % 1000 == 0:
                job.progress(end / file.size)
        self._bookmark.move(file, end)
        self._console.flush(writer)
        self._ended = max(self._ended, self.history.time, self._console.time)
        self.last_row_at, self._last_alive_at = self.history.time, self._ended
        if earlier := self._earlier:
            self._last_alive_at = max(self._ended, earlier._last_alive_at)
            self.last_row_at = max(self.last_row_at, earlier.last_row_at)
        writer.ended = max(writer.ended, self._ended)

    def release(
        self, job: Job, writer: ImportWriter, *, may_grow: bool, has_any_finished: bool = False
    ) -> None:
        """`has_any_finished` says whether some process of the run has logged and ended well."""
        facts, description, earlier = self.facts, self._description, self._earlier
        last_act = max(self.history.time, self._console.time, writer.ended - _UPLOAD_SECONDS)
        ending = facts.ending(writer.ended, self._console.last_error(last_act))
        leaves_outcome, self._is_over = facts.is_complete and ending is None, facts.is_complete
        theirs = earlier._description.ending if earlier else None
        have_they_failed = theirs is not None and theirs.outcome != "finished"
        # Of a rank that ran beside the one that logged, only a failure counts.
        beside = earlier if earlier and facts.started < earlier._last_alive_at else None
        has_idle_failed = beside and not beside.history.rows and have_they_failed
        if beside and not self.history.rows:
            if not facts.exit_code or have_they_failed:
                ending, self._is_over = theirs, beside._is_over
        elif leaves_outcome or (has_idle_failed and facts.exit_code == 0):
            ending = theirs
        if ending is None and leaves_outcome and has_any_finished:
            ending = Ending(outcome="finished", time=writer.ended)
        description.ending = ending
        with self._noting_damage(self._bookmark.offset):
            description.summary = self._fitting(to_summary(self.history.summary()), "summary")
        with self._noting_damage(self._bookmark.offset):
            writer.describe(provenance=to_config(facts.provenance), tags=to_tags(facts.tags))
        job.output.release(writer, description, may_grow=may_grow and not self._is_over)

    def _fitting(self, values: Config, role: str) -> Config:
        """Returns as many of the values as an attribute holds, preferring the earlier ones."""
        kept: Config = {}
        room = LARGEST_ATTRIBUTE
        for key, value in values.items():
            if (size := len(msgspec.msgpack.encode({key: value}))) <= room:
                kept[key], room = value, room - size
        self.too_large[role] = [key for key in values if key not in kept]
        return kept

    def _news(self, file: LogFile) -> Iterator[tuple[int, str, Any]]:
        """Yields the end, the kind and the content of each record that has not been written."""
        news = records(file, self._bookmark.offset, self.damage.add) if self._has_news else ()
        for end, record in news:
            if kind := record.WhichOneof("record_type"):
                yield end, kind, getattr(record, kind)

    @contextmanager
    def _noting_damage(self, offset: int) -> Iterator[None]:
        try:
            yield
        except _MALFORMED:
            self.damage.add(offset)


class WandbConverter:
    def __init__(self) -> None:
        self._processes: dict[str, _Process] = {}

    def read(self, job: Job) -> None:
        files = {file.path: file for file in job.log.files}
        if list(files)[: len(self._processes)] != list(self._processes):
            raise ChangedError
        for path, file in files.items():
            self._processes.setdefault(path, _Process(path)).survey(job, file)
        processes = list(self._processes.values())
        # A file that is still empty says neither its run's name nor its project.
        projects = [p.facts.project for p in processes if p.facts.project is not None]
        if job.is_growing and not projects:
            job.note("is still empty, since W&B saves only once it has 32 KiB to save")
            return
        runs: dict[str, list[_Process]] = {}
        for process in processes:
            project = (
                "".join(projects[-1:]) if process.facts.project is None else process.facts.project
            )
            runs.setdefault(project, []).append(process)
        for own in runs.values():
            _convert_run(job, files, own)
        _report(job, files, processes)


def _convert_run(job: Job, files: dict[str, LogFile], processes: list[_Process]) -> None:
    names = [process.facts.name for process in processes if process.facts.name]
    name, started = names[-1] if names else job.log.run, -math.inf
    latest: dict[int, tuple[_Process, ImportWriter]] = {}  # by worker
    for process in processes:
        file = files[process.path]
        free = (n for n, (p, _) in latest.items() if p.last_row_at <= process.first_row_at)
        earlier, its_writer = latest.get(worker := next(free, len(latest)), (None, None))
        if earlier and its_writer:
            earlier.release(job, its_writer, may_grow=False)
        process.go_on_from(earlier)
        # Readers put a worker's processes in order of their start.
        started = max(process.facts.started or file.modified, math.nextafter(started, math.inf))
        writer = job.output.writer(process.path, "", name, started)
        writer.join(processes[0].path, str(worker), resumes=earlier is not None)
        process.write(job, file, writer)
        latest[worker] = process, writer
    has_any_finished = any(p.facts.exit_code == 0 and p.history.rows for p in processes)
    for process, writer in latest.values():
        process.release(job, writer, may_grow=job.is_growing, has_any_finished=has_any_finished)


def _report(job: Job, files: dict[str, LogFile], processes: list[_Process]) -> None:
    for process in processes:
        if process.damage:
            place = f" in {files[process.path].name}" if processes[1:] else ""
            job.loss(
                f"is damaged{place}, first near byte {min(process.damage):,}; the rest is read"
            )
    if not (job.is_growing or all(process.facts.is_complete for process in processes)):
        job.note("breaks off, so it may lack values that W&B had not yet saved")
    left_out = {
        "has media or lists, which are left out": [p.history.left_out for p in processes],
        "has invalid histograms, which are left out": [p.history.invalid for p in processes],
    }
    for role in ("config", "summary"):
        reason = f"has a {role} of over {LARGEST_ATTRIBUTE:,} bytes, which leaves out"
        left_out[reason] = [dict.fromkeys(p.too_large[role]) for p in processes]
    for reason, groups in left_out.items():
        if names := {repr(masked_text(name)[:80]): None for group in groups for name in group}:
            job.note(f"{reason}: {notices.listed(list(names), 5)}")
