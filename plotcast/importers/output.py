"""Writes the values of an imported log as recordings, one for each worker."""

import os
import time
import zlib
from typing import Any

import msgspec
import numpy as np

from plotcast.importers.descriptions import RunDescription
from plotcast.limits import MAX_NAME_LENGTH
from plotcast.plots import Plot, Scalar
from plotcast.plots.series import POINT_BYTES
from plotcast.recordings.write.backlog import Rows, Waiting
from plotcast.recordings.write.batching import CHUNK_BYTES, batches
from plotcast.recordings.write.writer import Writer
from plotcast.store.attributes import MEMBERSHIP, Attribute, Attributes, Membership
from plotcast.store.identity import IMPORTED_HOST, Identity, derived_id
from plotcast.store.liveness import Presence, State
from plotcast.store.tally import Tally
from plotcast.store.tracks import Record
from plotcast.support.ids import digest
from plotcast.support.stacks import encodable

_ROWS_PER_CHUNK = CHUNK_BYTES // POINT_BYTES
_BEFORE_ALL_STEPS = -(2**63)

_MOST_OPEN_FILES = 64


class _Given(msgspec.Struct):
    """The size and checksum of one plot's values so far. An object counts as its own checksum."""

    size: int = 0
    checksum: int = 0


class ImportWriter:
    """Writes one worker's imported values as a recording.

    Its ids follow from the `place` of the log, so they stay the same as the log grows and however
    it is named. `part` tells apart the writers of one place. After `close`, further values go into
    a new file, as if from a process that continues the first. With no `directory`, values are only
    counted.
    """

    def __init__(self, directory: str | None, place: str, part: str, run: str, started: float):
        self.directory, self.ended = directory, started
        self._id, self._run = digest(os.path.realpath(place), part), to_label(run)
        self._started, self._files = started, 0
        self._writer: Writer | None = None
        self._facts: dict[str, Any] = {}
        self._attributes: Attributes = {}
        self._is_described = self._supersedes = False
        self._kinds: dict[str, str] = {}
        self._tallies: dict[str, Tally] = {}
        self._points: dict[str, bytearray] = {}
        self._given: dict[str, _Given] = {}
        self._given_before: dict[str, _Given] = {}
        self.join(place, "0")

    @property
    def is_open(self) -> bool:
        return self._writer is not None

    def join(
        self,
        first_file: str,
        worker: str,
        *,
        run: str = "",
        purge_step: int | None = None,
        resumes: bool = False,
        began: int | None = None,
    ) -> None:
        """Says which run and worker these values belong to.

        A run is known by its `first_file`, and `run` tells apart the runs that begin in the same
        one. If the writer `resumes`, each of its plots replaces the earlier values from its own
        first step on, as a live job's does. That needs no list of names, which could outgrow an
        attribute. `purge_step` and `began` are as in Membership.
        """
        membership = Membership(
            run_id=derived_id(os.path.realpath(first_file), run, 0),
            worker=to_label(worker),
            continues=True,
            began=began,
            purge_step=purge_step,
            cuts=None if resumes else {},
        )
        self.describe(**{MEMBERSHIP: membership})

    def describe(self, **facts: Any) -> None:
        """Sets attributes, such as the config. The keywords name the fields of `About`."""
        encoded = {key: msgspec.msgpack.encode(value) for key, value in facts.items()}
        for key, value in facts.items():
            known = self._facts.get(key)
            if (value or known) and encoded[key] != msgspec.msgpack.encode(known):
                self._facts[key], self._is_described = value, False

    def add_points(self, name: str, points: bytes | bytearray) -> str:
        """Adds points packed by POINT_STRUCT. Returns the name that they are stored under."""
        label = self._label(name, Scalar.kind)
        if news := self._news(label, points):
            waiting = self._points.setdefault(label, bytearray())
            waiting += news
            if len(waiting) >= CHUNK_BYTES:
                self._write_points(label)
        return label

    def add_plot(self, name: str, plot: Plot) -> str:
        """Adds one value of any other kind. Returns the name that it is stored under."""
        self.add_reserved(label := self._label(name, plot.kind), plot)
        return label

    def add_reserved(self, label: str, plot: Plot) -> None:
        """Adds a value under exactly that name, which may be one that no log can use."""
        self._kinds[label] = plot.kind
        if self._news(label, _checksum(plot)):
            tally = self._count(label, 1)
            self._write(Waiting("", tally, Record(tally.logged - 1, plot)))

    def rewind(self) -> None:
        """Expects all values again from the first, and will skip those that are written."""
        self._given_before, self._given = self._given_before | self._given, {}

    @property
    def was_given_the_same(self) -> bool:
        """Whether the values since `rewind` began with exactly those that it had before."""
        return not self._given_before

    def supersede(self) -> None:
        """Makes the next file replace all of this worker's earlier values."""
        self.close()
        self._given_before, self._given = {}, {}
        self._supersedes, self._is_described = True, False

    def flush(self) -> None:
        """Writes the points and attributes that are waiting."""
        for label in list(self._points):
            self._write_points(label)
        if not self._is_described and (writer := self._open()):
            writer.write_attributes(self._presence("live"))
        self._is_described = True

    def beat(self) -> None:
        if self._writer is not None:
            self._writer.write_heartbeat(time.time())

    def close(self) -> None:
        try:
            self.flush()
            if self._writer is not None:
                self._writer.tallies.add(self._tallies.values())
                self._writer.write_end(self._presence("finished"))
        finally:
            self._files += self.is_open or not (self.directory or self._files)
            self._supersedes = False
            self.abandon()

    def abandon(self) -> None:
        """Closes the file without writing its end."""
        if self._writer is not None:
            self._writer.abandon()
        self._writer, self._tallies, self._attributes = None, {}, {}

    def _news(self, label: str, data: bytes | bytearray) -> bytes | bytearray:
        """Returns the part of `data` that has to be written, which after `rewind` is what is new.

        If the repeated part does not match its checksum, nothing more of that plot is written.
        """
        given, known = self._given.get(label), b""
        if given is None:
            given = self._given[label] = _Given()
        if before := self._given_before.get(label):
            split = max(0, before.size - given.size)
            known, data = bytes(data[:split]), data[split:]
            given.size, given.checksum = given.size + len(known), zlib.crc32(known, given.checksum)
            if given == before:
                del self._given_before[label]
            else:
                data = b""
        given.size, given.checksum = given.size + len(data), zlib.crc32(data, given.checksum)
        return data if self.directory else b""

    def _label(self, name: str, kind: str) -> str:
        """Returns the name to store a plot under.

        Other tools allow one name for several kinds. The first kind keeps it, and the others get a
        suffix.
        """
        if self._kinds.get(name) == kind and name[0] != "\0":
            return name
        name = to_label(name)
        while self._kinds.setdefault(name, kind) != kind:
            name = to_label(f"{name} ({kind})")
        return name

    def _count(self, label: str, values: int) -> Tally:
        tally = self._tallies.get(label, Tally(label, self._kinds[label]))
        self._tallies[label] = msgspec.structs.replace(tally, logged=tally.logged + values)
        return self._tallies[label]

    def _write_points(self, label: str) -> None:
        points, size = memoryview(self._points.pop(label)), _ROWS_PER_CHUNK * POINT_BYTES
        for data in (points[start : start + size] for start in range(0, len(points), size)):
            tally = self._count(label, rows := len(data) // POINT_BYTES)
            self._write(Waiting("", tally, Rows(data, tally.logged - rows, tally.logged, None)))

    def _write(self, waiting: Waiting) -> None:
        writer = self._open()
        assert writer is not None
        for batch in batches([waiting], as_blocks=True):
            writer.write_sealed(self._presence("live"), batch)

    def _open(self) -> Writer | None:
        if self._writer is None and self.directory is not None:
            self._writer, self._is_described = Writer(self.directory, self._presence("live")), False
        return self._writer

    def _presence(self, state: State) -> Presence:
        """Returns the made-up publisher of the current file. Each further file has a later one."""
        own_id = digest(self._id, str(self._files)) if self._files else self._id
        identity = Identity(
            id=own_id,
            run=self._run,
            worker="0",
            launch=own_id,
            host=IMPORTED_HOST,
            pid=0,
            started=self._started + self._files * 1e-6,
        )
        if not (self._is_described and self._attributes):
            self._revise_attributes()
        return Presence(identity, state, self.ended, "file", self._attributes)

    def _revise_attributes(self) -> None:
        facts = dict(self._facts)
        if self._files:
            purge_step = _BEFORE_ALL_STEPS if self._supersedes else None
            facts[MEMBERSHIP] = msgspec.structs.replace(
                facts[MEMBERSHIP], began=None, purge_step=purge_step, cuts={}
            )
        for key, value in facts.items():
            known, encoded = self._attributes.get(key), msgspec.msgpack.encode(value)
            if known is None or known.value != encoded:
                revised = Attribute(known.revision + 1 if known else 1, encoded)
                self._attributes = self._attributes | {key: revised}


def _checksum(plot: Plot) -> bytes:
    """Returns a checksum of all fields but the time, which may differ between two readings."""
    checksum = 0
    for field, value in msgspec.structs.asdict(plot).items():
        if field != "time":
            data = value.tobytes() if isinstance(value, np.ndarray) else ascii(value).encode()
            checksum = zlib.crc32(data, checksum)
    return checksum.to_bytes(4, "little")


def to_label(text: str) -> str:
    """Returns the text as a valid name. Long ones are cut, but stay distinct."""
    text = encodable(text).replace("\0", "\\x00") or "(no name)"
    if len(text) > MAX_NAME_LENGTH:
        return f"{text[: MAX_NAME_LENGTH - 17]}…{digest(text)}"
    return text


class ImportOutput:
    """All writers of one log. With no `directory`, they only count what they are given."""

    def __init__(self, directory: str | None) -> None:
        self.description = RunDescription()
        self.writers: dict[tuple[str, str], ImportWriter] = {}
        self._directory = directory
        # The writers with an open file, least recently used first.
        self._open: dict[ImportWriter, None] = {}

    def writer(self, place: str, part: str, run: str, started: float) -> ImportWriter:
        if (place, part) not in self.writers:
            self.writers[place, part] = ImportWriter(self._directory, place, part, run, started)
        return self.writers[place, part]

    def release(
        self,
        writer: ImportWriter,
        own: RunDescription,
        *,
        may_grow: bool,
        is_described: bool = True,
    ) -> None:
        """Gives a writer its config and outcome, and closes it unless it `may_grow`.

        `own` is what the log's values say about the run. `is_described` is False if the config file
        beside the log belongs to another run.
        """
        known = self.description
        writer.describe(
            config=(is_described and known.config) or own.config,
            summary=own.summary | known.summary,
            ending=known.ending or own.ending,
        )
        if may_grow:
            self.keep_open(writer)
        else:
            self._open.pop(writer, None)
            writer.close()

    def keep_open(self, writer: ImportWriter) -> None:
        """Writes what it has, and closes the least recently used file if too many are open."""
        self._open.pop(writer, None)
        writer.flush()
        self._open[writer] = None
        if len(self._open) > _MOST_OPEN_FILES:
            del self._open[oldest := next(iter(self._open))]
            oldest.close()

    def start_writing(self, directory: str) -> None:
        self._directory = directory
        for writer in self.writers.values():
            writer.directory = directory

    def close(self) -> None:
        for writer in self.writers.values():
            writer.close()

    def abandon(self) -> None:
        for writer in self.writers.values():
            writer.abandon()
