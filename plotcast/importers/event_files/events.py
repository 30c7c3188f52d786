"""Converts the event files of one directory, each of which one process wrote."""

import copy
import math
import os

from plotcast import notices
from plotcast.importers.descriptions import Description
from plotcast.importers.event_files.reading import EventFile, Hparams, Purge, Value
from plotcast.importers.event_files.sessions import Session, Sorter
from plotcast.importers.event_files.summaries import HPARAMS
from plotcast.importers.import_writer import ImportWriter
from plotcast.importers.jobs import Job
from plotcast.importers.logs import ChangedError, LogError, LogFile
from plotcast.importers.writers import RECENT_SECONDS
from plotcast.inputs.configs import to_config, within_limit
from plotcast.plots.series import POINT_STRUCT
from plotcast.plots.style import STYLES_NAME, Style, StyleRule


class _Part:
    """A session, and where its values go."""

    def __init__(self, session: Session, writer: ImportWriter) -> None:
        self.session, self.writer, self.description = session, writer, Description()


class Converter:
    def __init__(self) -> None:
        self._files: dict[str, EventFile] = {}
        self._parts: dict[str, list[_Part]] = {}  # by file, in the order in which they began
        self._started = -math.inf
        self._placed: set[str] = set()

    def read(self, job: Job) -> None:
        files = {file.path: file for file in job.log.files}
        if not files.keys() >= self._files.keys():
            raise ChangedError
        firsts = {path: _first_event(f) for path, f in files.items() if path not in self._parts}
        has_values = any(isinstance(first, Value | Hparams) for first in firsts.values())
        if not (has_values or self._parts or job.is_growing):
            raise LogError(
                "has no scalars, images, histograms, text, audio or video in TensorBoard's format"
            )
        times = {path: first.time if first else math.inf for path, first in firsts.items()}
        paths = [*self._parts, *sorted(times, key=times.__getitem__)]
        sorter, newest = Sorter(), max(file.modified for file in files.values())
        total, done = max(1, sum(file.size for file in files.values())), 0
        with_results: list[_Part] = []
        for file in (files[path] for path in paths):
            self._read_file(job, file, done, total)
            done += file.size
            parts = self._parts.get(file.path, [])
            may_grow = job.is_growing and newest - file.modified < RECENT_SECONDS
            for part in parts:
                place, session = sorter.place(copy.deepcopy(part.session)), part.session
                part.writer.join(
                    place.first_file, str(place.worker), session.purge_step, place.cuts
                )
                part.writer.ended = max(part.writer.ended, session.ended)
                if part.description.summary and not job.is_growing:
                    with_results.append(part)
                else:
                    is_open = may_grow and part is parts[-1]
                    job.output.release(part.writer, part.description, may_grow=is_open)
            _report(job, file, self._files[file.path])
        self._place_results(job, with_results)

    def _place_results(self, job: Job, parts: list[_Part]) -> None:
        """A metric of `add_hparams` is also a point at step 0, unless that would spoil a line."""
        lines = {n for own in self._parts.values() for part in own for n in part.session.lines}
        for part in reversed(parts):
            for name, value in part.description.summary.items():
                if name not in lines and name not in self._placed:
                    self._placed.add(name)
                    part.writer.add_points(name, POINT_STRUCT.pack(0, value, part.session.started))
            job.output.release(part.writer, part.description, may_grow=False)

    def _read_file(self, job: Job, file: LogFile, done: int, total: int) -> None:
        source = self._files.setdefault(file.path, EventFile())
        part = next(reversed(self._parts.get(file.path, ())), None)
        for number, event in enumerate(source.news(file, is_growing=job.is_growing)):
            if isinstance(event, Purge):
                part = self._begin(job, file, event.time, event.step)
                continue
            part = part or self._begin(job, file, event.time, None)
            if isinstance(event, Hparams):
                config = part.description.config | to_config(event.values)
                part.description.config = within_limit(config, "config")
            else:
                _write(part, file, event)
            if number % 1000 == 0:
                job.progress((done + source.offset) / total)

    def _begin(self, job: Job, file: LogFile, time: float, purge_step: int | None) -> _Part:
        parts = self._parts.setdefault(file.path, [])
        self._started = max(time, math.nextafter(self._started, math.inf))  # their order is kept
        # What came before a file's first purge is its part 0, even if that is nothing.
        number = len(parts) + ((parts[0].session.purge_step if parts else purge_step) is not None)
        writer = job.output.writer(file.path, str(number), job.log.run, self._started)
        parts.append(_Part(Session(file.path, time, purge_step=purge_step), writer))
        return parts[-1]


def _first_event(file: LogFile) -> Value | Hparams | Purge | None:
    """Its first value, or else a purge."""
    event = None
    for event in EventFile().news(file, is_growing=True):
        if not isinstance(event, Purge):
            break
    return event


def _write(part: _Part, file: LogFile, value: Value) -> None:
    name, step, time, content = value
    if not isinstance(content, float):
        name = part.writer.add_plot(name, content)
    elif file.series == HPARAMS and step == 0:  # a result, which has no place on a line
        part.description.summary[name] = content
        return
    else:
        if file.series.startswith(f"{name}/"):  # one of the lines of `add_scalars`
            if file.series not in part.session.lines:
                rule = StyleRule.of(file.series, Style(panel=name), time)
                part.writer.add_plot(STYLES_NAME, rule)
            name = file.series
        name = part.writer.add_points(name, POINT_STRUCT.pack(step, content, time))
    part.session.add(name, step, time)


def _report(job: Job, file: LogFile, source: EventFile) -> None:
    name = notices.printable(os.path.relpath(file.path, job.log.directory))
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
