"""Writes one worker's imported values as a recording."""

import hashlib

import msgspec

from plotcast.importers.logs import Job
from plotcast.limits import MAX_NAME_LENGTH
from plotcast.plots import Plot, Scalar
from plotcast.plots.series import POINT_BYTES
from plotcast.recordings.write.backlog import Rows, Waiting
from plotcast.recordings.write.batching import CHUNK_BYTES, Batch
from plotcast.recordings.write.writer import Writer
from plotcast.store.identity import Identity
from plotcast.store.liveness import Presence
from plotcast.store.tally import Tally
from plotcast.store.tracks import Record

_ROWS_PER_CHUNK = CHUNK_BYTES // POINT_BYTES


class ImportWriter:
    """Ids follow from the log's content, so that naming a log twice shows it once."""

    def __init__(
        self, job: Job, *, run: str, worker: str, launch: str, part: str, started: float
    ) -> None:
        identity = Identity(
            id=_digest(job.key, run, worker, part),
            run=to_label(run),
            worker=to_label(worker),
            launch=_digest(job.key, launch),
            host="imported",
            pid=0,
            started=started,
        )
        self.ended = started
        self._presence = Presence(identity, "live", started, "file")
        self._writer = Writer(job.directory, self._presence)
        self._tallies: dict[str, Tally] = {}
        self._points: dict[str, bytearray] = {}

    def add_points(self, name: str, points: bytes | bytearray) -> None:
        """Packed by POINT_STRUCT."""
        if (waiting := self._points.get(name)) is None:
            waiting = self._points[name] = bytearray()
            self._count(name, Scalar.kind, 0)  # the first kind keeps the name
        waiting += points
        if len(waiting) >= CHUNK_BYTES:
            self._write_points(name)

    def add_plot(self, name: str, plot: Plot) -> None:
        tally = self._count(name, plot.kind, 1)
        self._write(Waiting("", tally, Record(tally.logged - 1, plot)))

    def __enter__(self) -> "ImportWriter":
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        try:
            if failure is None:
                for name in list(self._points):
                    self._write_points(name)
                end = Presence(self._presence.identity, "finished", self.ended, "file")
                self._writer.write_checkpoint(end, list(self._tallies.values()), last=True)
        finally:
            self._writer.abandon()

    def _write_points(self, name: str) -> None:
        points, size = memoryview(self._points.pop(name)), _ROWS_PER_CHUNK * POINT_BYTES
        for data in (points[start : start + size] for start in range(0, len(points), size)):
            tally = self._count(name, Scalar.kind, rows := len(data) // POINT_BYTES)
            self._write(Waiting("", tally, Rows(data, tally.logged - rows, tally.logged, None)))

    def _count(self, name: str, kind: str, values: int) -> Tally:
        """Other tools allow one name for several kinds."""
        name = to_label(name)
        while (tally := self._tallies.get(name, Tally(name, kind))).kind != kind:
            name = to_label(f"{name} ({kind})")
        self._tallies[name] = msgspec.structs.replace(tally, logged=tally.logged + values)
        return self._tallies[name]

    def _write(self, waiting: Waiting) -> None:
        if self._writer.needs_checkpoint:
            self._writer.write_checkpoint(self._presence)
        batch = Batch().add([waiting])
        self._writer.write_data(batch.parts, batch.buffers)


def to_label(text: str) -> str:
    """A valid name. Long ones stay distinct."""
    text = text.encode(errors="backslashreplace").decode().replace("\0", "\\x00") or "(no name)"
    if len(text) > MAX_NAME_LENGTH:
        return f"{text[: MAX_NAME_LENGTH - 17]}…{_digest(text)}"
    return text


def _digest(*parts: str) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]
