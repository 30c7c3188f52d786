"""Converts the event files of one directory, each of which one process wrote."""

import itertools
import math
import os
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import msgspec
from google.protobuf.message import DecodeError
from tensorboard.compat.proto.event_pb2 import Event, SessionLog

from plotcast import notices
from plotcast.importers.event_files import summaries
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


class _Worker(msgspec.Struct):
    """What the earlier files of this launch hold."""

    first_steps: dict[str, int] = {}
    ended: float = -math.inf


class _File:
    def __init__(self, file: LogFile) -> None:
        self.file = file
        self.is_restart = False
        """It says that it continues from a checkpoint."""
        self.offset = 0
        self.damage: list[int] = []
        self.left_out: Counter[str] = Counter()

    def values(self) -> Iterator[_Value]:
        plugins: dict[str, str] = {}  # named only with a tag's first value
        for self.offset, data in records(self.file, self.damage.append):  # noqa: B020
            try:
                event = Event.FromString(data)
            except DecodeError:
                self.damage.append(self.offset - len(data))
                continue
            if event.HasField("session_log") and event.session_log.status == SessionLog.START:
                self.is_restart = True
            step, time = event.step, event.wall_time if math.isfinite(event.wall_time) else 0.0
            for value in event.summary.value:
                name = value.tag or value.node_name
                if value.HasField("metadata"):
                    plugins.setdefault(name, value.metadata.plugin_data.plugin_name)
                try:
                    content = summaries.convert(value, plugins.get(name, ""), step, time)
                except summaries.UnsupportedError as error:
                    self.left_out[str(error)] += 1
                except Exception:  # noqa: BLE001 (the decoders of images and tensors raise anything)
                    self.left_out[f"malformed {name!r}"] += 1
                else:
                    is_text = plugins.get(name) == "text"
                    name = name.removesuffix("/text_summary") if is_text else name
                    yield _Value(name, step, time, content)


def convert(job: Job) -> None:
    """A later file continues the run, unless it starts a plot anew or ran at the same time."""
    firsts = [(next(_File(file).values(), None), file) for file in job.log.files]
    firsts.sort(key=lambda each: each[0].time if each[0] else math.inf)
    total, done = max(1, sum(file.size for file in job.log.files)), 0
    launch, workers = 0, [_Worker()]
    for part, (_, file) in enumerate(firsts):
        source = _File(file)
        values = source.values()
        if (first := next(values, None)) is not None:
            rank = next(
                (n for n, each in enumerate(workers) if not _overlaps(each, first)), len(workers)
            )
            if rank == len(workers):
                workers.append(_Worker())
            starts_over = first.step <= workers[rank].first_steps.get(first.name, -math.inf)
            if starts_over and not source.is_restart:
                launch, workers, rank = launch + 1, [_Worker()], 0
            ids = {"worker": str(rank), "launch": str(launch), "part": str(part)}
            with ImportWriter(job, run=job.log.run, started=first.time, **ids) as writer:
                for number, value in enumerate(itertools.chain([first], values)):
                    _write(writer, workers[rank], value)
                    if number % 1000 == 0:
                        job.progress((done + source.offset) / total)
                writer.ended = workers[rank].ended
        done += file.size
        _report(job, source)
    if not any(first for first, _ in firsts):
        raise LogError("has no scalars, images, histograms or text in TensorBoard's format")


def _overlaps(worker: _Worker, first: _Value) -> bool:
    return first.name in worker.first_steps and first.time < worker.ended


def _write(writer: ImportWriter, worker: _Worker, value: _Value) -> None:
    worker.first_steps.setdefault(value.name, value.step)
    worker.ended = max(worker.ended, value.time)
    if isinstance(value.content, float):
        writer.add_points(value.name, POINT_STRUCT.pack(value.step, value.content, value.time))
    else:
        writer.add_plot(value.name, value.content)


def _report(job: Job, source: _File) -> None:
    name = os.path.basename(source.file.name) if len(job.log.files) > 1 else ""
    place = f" in {name}" if name else ""
    if source.damage:
        count = notices.counted(len(source.damage), "damaged part")
        job.note(f"has {count}{place}, the first at byte {source.damage[0]:,}; the rest is read")
    if source.left_out:
        kinds = ", ".join(f"{n:,} of {kind}" for kind, n in source.left_out.most_common(5))
        job.note(f"has values{place} that cannot be drawn, and are left out: {kinds}")
