"""Reads a journal from outside its worker, while that lives or after it died."""

import contextlib
import os
import time

import msgspec
import numpy as np

from plotcast.errors import MessageError
from plotcast.journal import directory as files
from plotcast.journal.directory import Journal
from plotcast.journal.records import RECORD, RECORD_BYTES, Counter, by_number, last_step
from plotcast.limits import KIB
from plotcast.plots import Scalar
from plotcast.plots.series import POINT_BYTES, POINT_STRUCT
from plotcast.store.activity import Death, Silence
from plotcast.store.attributes import About, Attribute
from plotcast.store.liveness import State
from plotcast.store.store import Store
from plotcast.support.cgroups import count_oom_kills

MUTE_SECONDS = 2.5  # a heartbeat comes every second
_FIRST_LOOK = 4 * KIB


class JournalReader:
    """Its methods raise OSError."""

    def __init__(self, journal: Journal) -> None:
        self.journal = journal
        self._counters: dict[int, Counter] = {}
        self._segment = self._offset = self._names_offset = 0
        self._has_begun = False
        self._last_logged = 0.0

    def introduce(self, store: Store, transport: str) -> None:
        """For a worker that cannot do so itself."""
        identity, attributes = self.journal.head().identity, self.journal.attributes()
        age = max(0.0, time.time() - self.journal.last_beat())
        store.liveness.greet(identity, transport, age, attributes)
        store.liveness.describe(identity.id, attributes)

    def silence(self, pid: int) -> Silence | None:
        """If its worker lives but gives no sign, as when it is stopped or holds the GIL."""
        since, now = self.journal.last_beat(), time.time()
        if now - since < MUTE_SECONDS:
            return None
        whole = JournalReader(self.journal)
        whole._read()
        return Silence(since, now - since, _is_stopped(pid), last_step(whole._counters.values()))

    def pour_news(self, store: Store) -> None:
        """Only points that follow what the Store has, since the rest is still on its way."""
        publisher = self.journal.publisher
        for counter, points in self._read():
            start = counter.logged - len(points) // POINT_BYTES
            track = store.tracks.get((publisher, counter.name))
            if counter.kind == Scalar.kind and start <= (track.end if track else 0):
                store.add_points(publisher, counter.tally(), points, start, counter.logged, None)

    def conclude(self, store: Store, transport: str) -> None:
        """Its worker is dead or has closed. What the Store then still lacks counts as missing."""
        publisher, self._has_begun = self.journal.publisher, False
        self.introduce(store, transport)
        for counter, points in self._read():
            start = counter.logged - len(points) // POINT_BYTES
            with contextlib.suppress(MessageError):  # the Store counts what it refuses
                if counter.kind == Scalar.kind:
                    store.add_points(
                        publisher, counter.tally(), points, start, counter.logged, None
                    )
        for counter in self._counters.values():
            with contextlib.suppress(MessageError):
                if counter.logged or counter.dropped:
                    store.note(publisher, counter.tally())
        last_sign = max(self.journal.last_beat(), self._last_logged)
        about = store.liveness.presences[publisher].about
        is_closed = self.journal.has(files.CLOSED)
        is_whole = not self.journal.has(files.INCOMPLETE) and self.journal.has(files.HEAD)
        if about.death is None and not is_closed:
            death = Death(time.time(), is_whole, _was_out_of_memory(about))
            attributes = {"death": Attribute(1, msgspec.msgpack.encode(death))}
            self.journal.describe(attributes)  # so that all readers say the same
            store.liveness.describe(publisher, attributes)
        state: State = "finished" if is_closed and is_whole else "dead"
        store.liveness.hear(publisher, state, max(0.0, time.time() - last_sign), is_sure=True)

    def _read(self) -> list[tuple[Counter, memoryview]]:
        try:
            data = self._new_records()
        except FileNotFoundError:  # its segment was released
            self._has_begun = False
            data = self._new_records()
        news = []
        for number, points in by_number(data):
            if number not in self._counters:
                self._read_names()
            if counter := self._counters.get(number):
                counter.count(points)
                logged_at = POINT_STRUCT.unpack_from(points, -POINT_BYTES)[2]
                if logged_at <= time.time():  # a SummaryWriter may be told any time
                    self._last_logged = max(self._last_logged, logged_at)
                news.append((counter, points))
        return news

    def _new_records(self) -> bytes:
        if not self._has_begun:
            self._begin()
            if not self.journal.has(self._segment):
                return b""
        self._has_begun, parts = False, []  # in case of an error
        while True:
            is_full = self.journal.has(self._segment + 1)  # asked first, or records could slip by
            parts.append(_written(self.journal.path(self._segment), self._offset, is_full))
            self._offset += len(parts[-1])
            if not is_full:
                self._has_begun = True
                return b"".join(parts)
            self._segment, self._offset = self._segment + 1, 0

    def _begin(self) -> None:
        start = self.journal.checkpoint()
        self._segment, self._offset, self._names_offset = start.segment, start.offset, 0
        self._counters = {counter.number: counter for counter in start.counters}

    def _read_names(self) -> None:
        with contextlib.suppress(FileNotFoundError):
            text = self.journal.read(files.NAMES, self._names_offset)
            for line in text.split(b"\n")[:-1]:
                counter = msgspec.json.decode(line, type=Counter)
                self._counters.setdefault(counter.number, counter)
                self._names_offset += len(line) + 1


def _written(path: str, offset: int, is_full: bool) -> bytes:
    """The records from there on. They are read anew once it is known which of them are whole."""
    with open(path, "rb", buffering=0) as file:
        size = os.fstat(file.fileno()).st_size - offset
        for most in () if is_full else (min(size, _FIRST_LOOK), size):
            times = np.frombuffer(os.pread(file.fileno(), max(0, most), offset), RECORD)["time"]
            whole = times.nonzero()[0]
            written = (int(whole[-1]) + 1) * RECORD_BYTES if len(whole) else 0
            if most == size or not np.count_nonzero(times[len(times) // 2 :]):
                size = written
                break
        data = os.pread(file.fileno(), max(0, size), offset)
    os.stat(path)  # raises if it was released meanwhile, and may hold later records
    return data


def _was_out_of_memory(about: About) -> bool:
    return about.memory is not None and count_oom_kills(about.memory.events) > about.memory.kills


def _is_stopped(pid: int) -> bool:
    import psutil  # workers read journals too, and it is slow to import

    with contextlib.suppress(psutil.Error):
        return psutil.Process(pid).status() in (psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP)
    return False
