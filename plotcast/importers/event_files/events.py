"""Converts the event files of one directory, each of which one process wrote."""

import itertools
import math
import os
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from google.protobuf.message import DecodeError
from tensorboard.compat.proto.event_pb2 import Event, SessionLog

from plotcast import notices
from plotcast.importers.event_files import summaries
from plotcast.importers.event_files.sessions import Session, Sorter
from plotcast.importers.event_files.tfrecords import records
from plotcast.importers.import_writer import ImportWriter
from plotcast.importers.logs import Job, LogError, LogFile
from plotcast.plots import Plot
from plotcast.plots.series import POINT_STRUCT


class _Value(NamedTuple):
    name: str
    step: int
    time: float
    content: float | Plot


class _Purge(NamedTuple):
    """As in TensorBoard: the earlier values of all plots go, from this step on."""

    step: int
    time: float


class _File:
    def __init__(self, file: LogFile) -> None:
        self.file = file
        self.offset = 0
        self.damage: list[int] = []
        self.malformed: Counter[str] = Counter()
        self.unsupported: Counter[str] = Counter()

    def values(self) -> Iterator[_Value | _Purge]:
        plugins: dict[str, str] = {}  # named only with a tag's first value
        for self.offset, data in records(self.file, self.damage.append):  # noqa: B020
            try:
                event = Event.FromString(data)
            except DecodeError:
                self.damage.append(self.offset - len(data))
                continue
            step, time = event.step, event.wall_time if math.isfinite(event.wall_time) else 0.0
            if event.HasField("session_log") and event.session_log.status == SessionLog.START:
                yield _Purge(step, time)
            for value in event.summary.value:
                name = value.tag or value.node_name
                if value.HasField("metadata"):
                    plugins.setdefault(name, value.metadata.plugin_data.plugin_name)
                try:
                    content = summaries.convert(value, plugins.get(name, ""), step, time)
                except summaries.UnsupportedError as error:
                    self.unsupported[str(error)] += 1
                except Exception:  # noqa: BLE001 (the decoders of images and tensors raise anything)
                    self.malformed[repr(name)] += 1
                else:
                    is_text = plugins.get(name) == "text"
                    name = name.removesuffix("/text_summary") if is_text else name
                    for number, each in enumerate(
                        content if isinstance(content, list) else [content]
                    ):
                        yield _Value(f"{name}/{number}" if number else name, step, time, each)


def convert(job: Job) -> None:
    firsts = {file: _first_event(file) for file in job.log.files}
    if not any(isinstance(first, _Value) for first in firsts.values()):
        raise LogError(
            "has no scalars, images, histograms, text, audio or video in TensorBoard's format"
        )
    total, done = max(1, sum(file.size for file in job.log.files)), 0
    sorter, started = Sorter(), -math.inf
    times = {file: first.time if first else math.inf for file, first in firsts.items()}
    for file in sorted(times, key=times.__getitem__):
        source = _File(file)
        for part, (purge, values) in enumerate(_sessions(source)):
            head = list(itertools.islice(values, 1))
            if not (head or purge):
                continue
            time = head[0].time if head else purge.time if purge else 0.0
            started = max(time, math.nextafter(started, math.inf))  # their order is kept
            session = Session(file.path, time, purge_step=purge.step if purge else None)
            with ImportWriter(job, file=file, part=str(part), started=started) as writer:
                for number, value in enumerate(itertools.chain(head, values)):
                    session.add(_write(writer, value), value.step, value.time)
                    if number % 1000 == 0:
                        job.progress((done + source.offset) / total)
                place, writer.ended = sorter.place(session), max(started, session.ended)
                writer.join(place.first_file, str(place.worker), session.purge_step, place.cuts)
        done += file.size
        _report(job, source)


def _sessions(source: _File) -> Iterator[tuple[_Purge | None, Iterator[_Value]]]:
    """Each one's values must be used up before the next is asked for."""
    events, purges = source.values(), list[_Purge | None]([None])

    def until_purge() -> Iterator[_Value]:
        for event in events:
            if isinstance(event, _Purge):
                purges.append(event)
                return
            yield event

    while purges:
        yield purges.pop(), until_purge()


def _first_event(file: LogFile) -> _Value | _Purge | None:
    """Its first value, or else a purge."""
    event = None
    for event in _File(file).values():
        if isinstance(event, _Value):
            break
    return event


def _write(writer: ImportWriter, value: _Value) -> str:
    if isinstance(value.content, float):
        point = POINT_STRUCT.pack(value.step, value.content, value.time)
        return writer.add_points(value.name, point)
    return writer.add_plot(value.name, value.content)


def _report(job: Job, source: _File) -> None:
    name = os.path.basename(source.file.name) if len(job.log.files) > 1 else ""
    place = f" in {name}" if name else ""
    if source.damage:
        count = notices.counted(len(source.damage), "damaged part")
        job.loss(f"has {count}{place}, the first at byte {source.damage[0]:,}; the rest is read")
    if source.malformed:
        job.loss(f"has malformed values{place}, which are left out: {_counts(source.malformed)}")
    if source.unsupported:
        kinds = _counts(source.unsupported)
        job.note(f"has values{place} that cannot be drawn, and are left out: {kinds}")


def _counts(counter: Counter[str]) -> str:
    return notices.listed([f"{count:,} of {what}" for what, count in counter.most_common()], 5)
