"""Writes one worker's imported values as a recording."""

import os

import msgspec

from plotcast.importers.logs import Job, LogFile
from plotcast.limits import MAX_NAME_LENGTH
from plotcast.plots import Plot, Scalar
from plotcast.plots.series import POINT_BYTES
from plotcast.recordings.write.backlog import Rows, Waiting
from plotcast.recordings.write.batching import CHUNK_BYTES, batches
from plotcast.recordings.write.writer import Writer
from plotcast.store.attributes import MEMBERSHIP, Attribute, Attributes, Membership
from plotcast.store.identity import Identity, derived_id, digest
from plotcast.store.liveness import Presence
from plotcast.store.tally import Tally
from plotcast.store.tracks import Record

_ROWS_PER_CHUNK = CHUNK_BYTES // POINT_BYTES


class ImportWriter:
    """Ids follow from the file's place, so they stay as it grows, however it is named.

    `part` tells apart the writers of one file. Call `join` before the end.
    """

    def __init__(
        self, job: Job, *, file: LogFile, part: str, started: float, run: str = ""
    ) -> None:
        own_id = digest(os.path.realpath(file.path), part)
        identity = Identity(
            id=own_id,
            run=to_label(run or job.log.run),
            worker="0",
            launch=own_id,
            host="imported",
            pid=0,
            started=started,
        )
        self.ended = started
        self._presence = Presence(identity, "live", started, "file")
        self._writer = Writer(job.directory, self._presence)
        self._attributes: Attributes = {}
        self._tallies: dict[str, Tally] = {}
        self._points: dict[str, tuple[str, bytearray]] = {}

    def join(
        self,
        first_file: str,
        worker: str,
        purge_step: int | None = None,
        cuts: dict[str, int] | None = None,
        *,
        run: str = "",
    ) -> None:
        """Say whose values these are. `run` tells apart the runs that begin in one file."""
        membership = Membership(
            run_id=derived_id(os.path.realpath(first_file), run, 0),
            worker=to_label(worker),
            continues=True,
            purge_step=purge_step,
            cuts=cuts or {},
        )
        self._attributes = {MEMBERSHIP: Attribute(1, msgspec.msgpack.encode(membership))}

    def add_points(self, name: str, points: bytes | bytearray) -> str:
        """Packed by POINT_STRUCT. Returns the name that they get, as `add_plot` does."""
        if name not in self._points:  # the first kind keeps the name
            self._points[name] = (self._count(name, Scalar.kind, 0).name, bytearray())
        label, waiting = self._points[name]
        waiting += points
        if len(waiting) >= CHUNK_BYTES:
            self._write_points(name)
        return label

    def add_plot(self, name: str, plot: Plot) -> str:
        tally = self._count(name, plot.kind, 1)
        self._write(Waiting("", tally, Record(tally.logged - 1, plot)))
        return tally.name

    def __enter__(self) -> "ImportWriter":
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        try:
            if failure is None:
                for name in list(self._points):
                    self._write_points(name)
                end = Presence(
                    self._presence.identity, "finished", self.ended, "file", self._attributes
                )
                self._writer.count(self._tallies.values())
                self._writer.write_end(end)
        finally:
            self._writer.abandon()

    def _write_points(self, name: str) -> None:
        points, size = memoryview(self._points.pop(name)[1]), _ROWS_PER_CHUNK * POINT_BYTES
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
        for batch in batches([waiting], as_blocks=True):
            self._writer.write_sealed(self._presence, batch)


def to_label(text: str) -> str:
    """A valid name. Long ones stay distinct."""
    text = text.encode(errors="backslashreplace").decode().replace("\0", "\\x00") or "(no name)"
    if len(text) > MAX_NAME_LENGTH:
        return f"{text[: MAX_NAME_LENGTH - 17]}…{digest(text)}"
    return text
