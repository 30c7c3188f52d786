"""Reads a journal from outside its worker, while that lives or after it died."""

import contextlib
import os
import time

import msgspec
import numpy as np

from plotcast.errors import MessageError
from plotcast.journal import directory as files
from plotcast.journal.directory import Journal
from plotcast.journal.output import SecretsReader, last_printed, last_words
from plotcast.journal.records import RECORD, RECORD_BYTES, PlotCounter, RecordCounter
from plotcast.limits import KIB
from plotcast.plots.series import POINT
from plotcast.store.activity import Death, Silence
from plotcast.store.attributes import About, Attribute
from plotcast.store.bundles import Bundle, DenseStretch
from plotcast.store.liveness import State
from plotcast.store.store import Store
from plotcast.support.cgroups import count_oom_kills
from plotcast.support.process_states import is_dying

MUTE_SECONDS = 2.5  # A worker's heartbeat comes every second.
_decode_names = msgspec.json.Decoder(PlotCounter).decode_lines
_FIRST_LOOK = 4 * KIB
_LAST_REVISION = 2**36  # It is above any revision that the worker itself can have sent.


class JournalReader:
    """Follows one journal. Its methods raise OSError, as when the journal has been removed."""

    def __init__(self, journal: Journal) -> None:
        self.journal = journal
        self._counter = RecordCounter()
        self._segment = self._offset = self._names_offset = 0
        self._has_begun = False
        self._last_logged = 0.0

    def introduce(self, store: Store, transport: str) -> None:
        """Gives the Store the identity and attributes of a worker that cannot send them."""
        identity, attributes = self.journal.head().identity, self.journal.attributes()
        age = max(0.0, time.time() - self.journal.last_beat())
        store.liveness.greet(identity, transport, age, attributes)
        store.liveness.describe(identity.id, attributes)

    def silence(self, pid: int) -> Silence | None:
        """Describes a living worker whose heartbeat has ceased, or returns None if it has not.

        Such a worker is stopped, or one of its threads holds the GIL.
        """
        since, now = self.journal.last_beat(), time.time()
        # A stand-in's heartbeat is its agent's, and says nothing of the process.
        if now - since < MUTE_SECONDS or self.journal.head().identity.stands_in:
            return None
        whole = JournalReader(self.journal)
        whole._read()
        status, step = _status_of(pid), whole._counter.last_step()
        # A process that is being killed counts as running, which would hide that it hung.
        if is_dying(pid) or self.journal.is_abandoned:
            return None
        return Silence(since, now - since, "stop" in status, step, status == "running")

    def pour_news(self, store: Store) -> None:
        """Stores the new points. Those beyond a gap are left to come through the socket."""
        publisher = self.journal.publisher
        for news in self._read():
            if not isinstance(news, Bundle):
                if news.start <= store.end_of((publisher, news.tally.name)):
                    store.add_counted(publisher, news)
            elif reachable := news.select(news.starts <= store.ends_of(publisher, news)):
                store.add_bundle(publisher, reachable)

    def conclude(self, store: Store, transport: str) -> None:
        """Stores all that a dead or closed worker has left, and how it ended.

        The tallies go in too, so whatever the Store still lacks then counts as missing.
        """
        publisher, self._has_begun = self.journal.publisher, False
        self.introduce(store, transport)
        for points in self._read():
            with contextlib.suppress(MessageError):  # The Store counts what it refuses.
                store.add_counted(publisher, points)
        for counter in self._counter.settled():
            with contextlib.suppress(MessageError):
                if counter.dropped or counter.logged > store.end_of((publisher, counter.name)):
                    store.note(publisher, counter.tally())
        last_sign = max(self.journal.last_beat(), self._last_logged)
        about = store.liveness.presences[publisher].about
        is_closed = self.journal.has(files.CLOSED)
        is_whole = not self.journal.has(files.INCOMPLETE) and self.journal.has(files.HEAD)
        if about.death is None and not is_closed:
            death = Death(time.time(), is_whole, _was_out_of_memory(about))
            news = {"death": death} | self._last_output(time.time() - last_sign)
            encode = msgspec.msgpack.encode
            attributes = {key: Attribute(_LAST_REVISION, encode(v)) for key, v in news.items()}
            self.journal.describe(attributes)  # Later readers then report the same death.
            store.liveness.describe(publisher, attributes)
        state: State = "finished" if is_closed and is_whole else "dead"
        store.liveness.hear(publisher, state, max(0.0, time.time() - last_sign), is_sure=True)

    def _last_output(self, seconds_ago: float) -> dict[str, object]:
        """Returns the attributes for what the worker printed last, which it may not have sent."""
        news: dict[str, object] = {}
        for mark in self.journal.marks(files.LOG):
            origin, has_output, log = mark.split("-", 2)
            secrets = SecretsReader(self.journal.path(files.SECRETS)).news()
            with open(self.journal.path(files.LOG + mark), "rb") as file:
                if os.fstat(file.fileno()).st_size > int(origin):
                    words = last_words(file.fileno(), int(origin), secrets, seconds_ago)
                    news["last_words"] = words if has_output == "1" else words.without_text()
                    if has_output == "1":
                        news["printed_last"] = last_printed(
                            file.fileno(), log, int(origin), secrets
                        )
        return news

    def _read(self) -> list[DenseStretch | Bundle]:
        """Counts the records that are new since the last call, and returns the scalars' points."""
        try:
            data = self._new_records()
        except FileNotFoundError:  # The worker has released that segment. Start at its checkpoint.
            self._has_begun = False
            data = self._new_records()
        if not data:
            return []
        self._read_names()
        news, others = self._counter.count(data)
        for counter, records in others:
            has_step = np.frombuffer(records, POINT)["time"] > 0
            if counter.implicit == counter.logged:
                counter.implicit += int(has_step.argmax()) if has_step.any() else len(has_step)
            counter.logged += len(has_step)
        times = np.abs(np.frombuffer(data, RECORD)["time"].view("<f8"))
        past = times[times <= time.time()]  # A SummaryWriter's caller may give any time.
        self._last_logged = float(past.max(initial=self._last_logged))
        return news

    def _new_records(self) -> bytes:
        if not self._has_begun:
            self._begin()
            if not self.journal.has(self._segment):
                return b""
        self._has_begun, parts = False, []  # After an error, the next call begins anew.
        while True:
            # This is asked before reading, or the segment's last records could be skipped.
            is_full = self.journal.has(self._segment + 1)
            parts.append(_written(self.journal.path(self._segment), self._offset, is_full))
            self._offset += len(parts[-1])
            if not is_full:
                self._has_begun = True
                return b"".join(parts)
            self._segment, self._offset = self._segment + 1, 0

    def _begin(self) -> None:
        start = self.journal.checkpoint()
        self._segment, self._offset, self._names_offset = start.segment, start.offset, 0
        self._counter = RecordCounter(start.counters)

    def _read_names(self) -> None:
        with contextlib.suppress(FileNotFoundError):
            text = self.journal.read(files.NAMES, self._names_offset)
            text = text[: text.rfind(b"\n") + 1]
            known = self._counter.plots
            self._counter.declare([c for c in _decode_names(text) if c.number not in known])
            self._names_offset += len(text)


def _written(path: str, offset: int, is_full: bool) -> bytes:
    """Returns the records of a segment from `offset` on.

    In a segment that is not full, the worker may be writing one right now. A record's time is
    written last, so a first read finds the last record that has a time, and a second read then gets
    all up to that one whole. The first read is short, unless that shows that there may be more.
    """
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
    os.stat(path)  # This raises if it was released meanwhile, and may now hold later records.
    return data


def _was_out_of_memory(about: About) -> bool:
    return about.memory is not None and count_oom_kills(about.memory.events) > about.memory.kills


def _status_of(pid: int) -> str:
    import psutil  # It is slow to import, and workers load this module too.

    with contextlib.suppress(psutil.Error):
        return str(psutil.Process(pid).status())
    return ""
