"""Plays a file into a Store, from wherever it left off.

A file is one more way into a Store, beside the sockets. So a value that comes both live and from a
file is stored once, the files of one publisher are joined, and the Store's limits hold.

A file that is still open is walked chunk by chunk. In a sealed file the contents lead straight to
the wanted scalars, and the offset table to the other plots. Frames are only listed in the Store;
`hold_frames` then reads the newest ones.
"""

import contextlib
import math
import os
import time
import weakref
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import msgspec
import numpy as np
from numpy.typing import NDArray

from plotcast.errors import EvictedError, MessageError, RecordingError
from plotcast.limits import KIB, MIB
from plotcast.plots import Scalar
from plotcast.plots.series import POINT_BYTES
from plotcast.protocol.decoding import decode_state
from plotcast.protocol.messages import Stretch
from plotcast.recordings.bundling import BundleParts
from plotcast.recordings.chunks import START, Data, Part, Status
from plotcast.recordings.contents import Contents, tallies_of
from plotcast.recordings.index import BUNDLES
from plotcast.recordings.read import upgrade
from plotcast.recordings.read.lookup import Lookup
from plotcast.recordings.read.overview import Overview, is_being_written, is_copy
from plotcast.recordings.read.reader import Chunk, DamageError, Reader, ignore_damage
from plotcast.recordings.read.values import PointRows, frame_in, read_series, values_in
from plotcast.store.attributes import MEMBERSHIP
from plotcast.store.bundles import LONG_STRETCH, Roster
from plotcast.store.liveness import DEAD_SECONDS, ENDED, State
from plotcast.store.store import Key, Store
from plotcast.store.tally import Tally
from plotcast.store.tracks import FrameOnDisk, Record, ScalarTrack
from plotcast.support import notices

_LAG_SECONDS = 10.0  # A shared file system shows what was written only some seconds later.
_LARGE_CHUNK_BYTES = 128 * KIB
_CHUNKS_AHEAD = 6
_SHORT_ROWS = 2048
_MANY_NAMES = 256
_MOST_JOINED_BYTES = 16 * MIB
_FRAME_OVERHEAD = 1024
_Body = Future[memoryview] | None


class _Bookmark:
    """How far one publisher's file has been read into a Store."""

    def __init__(self, store: Store, publisher: str) -> None:
        self.offset, self.edition = len(START), b""
        self._store, self._publisher = store, publisher

    def rewind_if_replaced(self, reader: Reader) -> bool:
        """Goes back to the start, and returns True, if the file has been written anew."""
        before, self.edition = self.edition, reader.edition()
        if before in (b"", self.edition):
            return False
        self._store.forget_on_disk(self._publisher)
        self.offset = len(START)
        return True


class FrameListing:
    """Lists only the frames of a file, for a publisher whose other news come by a socket."""

    def __init__(self, path: str, publisher: str, store: Store, *, trusted: bool) -> None:
        self.path = path
        self._publisher, self._store, self._trusted = publisher, store, trusted
        self._bookmark = _Bookmark(store, publisher)

    def advance(self, deadline: float) -> bool:
        """Lists new frames until the monotonic `deadline`. Returns True if it reached the end."""
        with Reader(self.path, self._store.limits) as reader:
            self._bookmark.rewind_if_replaced(reader)
            for chunk in reader.walk(self._bookmark.offset, ignore_damage):
                if found := frame_in(reader, chunk, self._trusted):
                    self._store.add_on_disk(self._publisher, *found)
                self._bookmark.offset = chunk.header.end
                if time.monotonic() > deadline:
                    return False
        return True


class Playback:
    """Gives a Store the wanted plots of one file, and tells it whether their publisher lives."""

    def __init__(
        self,
        file: Overview,
        store: Store,
        report: Callable[[str], None],
        *,
        trusted: bool = False,
        wanted: Callable[[str], bool] | None = None,
        budget: float = math.inf,
        expected: Mapping[str, int] | None = None,
    ) -> None:
        """Raises MessageError if the Store has no room for another publisher.

        `wanted` chooses plots by name. A sealed series of over `budget` points is thinned to that
        as it is read. `expected` says how many points each other series has, which spares growing
        its array.
        """
        self.path, self.publisher = file.path, file.identity.id
        self.is_behind = True
        self._file, self._store, self._report, self._trusted = file, store, report, trusted
        self._wants, self._budget = wanted or (lambda _: True), budget
        self._bookmark, self._size = _Bookmark(store, self.publisher), 0
        self._points = _Joiner(store, self.publisher, expected or {})
        # A sealed file's wanted plots are found through its contents or through its offset table.
        self._by_contents: deque[str] = deque()
        self._by_table: list[str] = []
        self._offsets: list[int] | None = None
        self._wanted_in = weakref.WeakKeyDictionary[Roster, NDArray[np.bool_]]()
        self._state: State = "live"
        self._is_closed, self._has_end = False, file.has_end
        self._is_local = file.writer == os.uname().nodename
        self._heard, self._grew_at, self._was_current = file.last_heard, -math.inf, False
        self._introduce()
        if contents := file.contents:
            names = list(filter(self._wants, contents.layout))
            # Many short scalars are read faster by their bundles than one by one.
            by_bundles = len(names) >= _MANY_NAMES and contents.is_bundled
            for name in names:
                is_listed = contents.is_complete and contents.layout[name][1] == Scalar.kind
                is_listed &= not (by_bundles and contents.held(name) < min(budget, LONG_STRETCH))
                (self._by_contents if is_listed else self._by_table).append(name)
            if not (self._by_contents or self._by_table):
                self._take_end_from_overview()
                self._tell_state(is_abandoned=False)

    @property
    def is_closed(self) -> bool:
        """Tells whether its writer has closed the file, and all of it has been read."""
        return self._is_closed and not self.is_behind

    @property
    def is_done(self) -> bool:
        """Tells whether nothing more can come. A file gets its exit status after it is closed."""
        if not self.is_closed:
            return False
        about = self._store.liveness.presences[self.publisher].about
        return about.exit_status is not None or self._age() > DEAD_SECONDS

    def advance(self, deadline: float = math.inf) -> None:
        """Reads what is new, until the monotonic clock shows `deadline`. Raises RecordingError."""
        # The lock is looked at first, since the writer may add its end before it lets go.
        is_abandoned = self._is_local and is_being_written(self.path) is False
        with Reader(self.path, self._store.limits) as reader:
            self.is_behind |= self._bookmark.rewind_if_replaced(reader)
            has_grown = self.is_behind or reader.size != self._size
            heartbeat = upgrade.overwritten_heartbeat(reader)
            if self._was_current and (has_grown or heartbeat > self._heard):
                self._grew_at = time.monotonic()
            self._heard, self._size = max(self._heard, heartbeat), reader.size
            if has_grown:
                self._read(reader, deadline)
        if not self.is_behind:
            self._was_current = True
            self._tell_state(is_abandoned)

    def in_slices(self) -> Iterator[float]:
        """Reads to the end, and yields the share that is done a few times a second."""
        while self.is_behind:
            self.advance(time.monotonic() + 0.25)
            yield self._bookmark.offset / max(1, self._size)

    def _introduce(self) -> None:
        file, liveness = self._file, self._store.liveness
        liveness.greet(file.identity, "file", max(0, time.time() - self._heard), file.attributes)
        liveness.describe(self.publisher, file.attributes)
        known, about = liveness.presences[self.publisher], file.about
        listed = file.whole_contents.nonfinite if file.whole_contents else frozenset()
        liveness.annotate(
            self.publisher,
            membership=(known.about if MEMBERSHIP in known.attributes else about).membership,
            directory=about.directory,
            edit=about.edit or known.about.edit,
            nonfinite=known.about.nonfinite | listed,
        )

    def _take_end_from_overview(self) -> None:
        """Spares reading a sealed file's end again, until something is added to it."""
        self.is_behind, self._is_closed = False, True
        self._state, self._size = self._file.state, self._file.size

    def _read(self, reader: Reader, deadline: float) -> None:
        contents = self._file.contents if self._bookmark.edition == self._file.edition else None
        if contents and self._by_contents:
            while self._by_contents:
                self._read_listed(reader, contents, self._by_contents.popleft())
                if self._by_contents and time.monotonic() > deadline:
                    return
            if not self._by_table and reader.size == self._file.size:
                self._take_end_from_overview()
                return
        self.is_behind = False
        chunks = self._listed_chunks(reader) if contents else self._walk(reader)
        with ThreadPoolExecutor(2, "plotcast-reader") as pool:
            for chunk, body in self._unpack_ahead(reader, chunks, pool):
                try:
                    if isinstance(chunk.meta, Data):
                        self._read_data(reader, chunk, chunk.meta.parts, body)
                    elif isinstance(chunk.meta, Status):
                        self._read_status(chunk.meta)
                except DamageError as error:
                    self._report_damage(error)
                except MessageError as error:
                    self._report_damage(reader.damage(chunk.header.offset, str(error)))
                self._bookmark.offset = chunk.header.end
                if time.monotonic() > deadline:
                    self.is_behind = True
                    break
        try:
            self._points.flush()
        except MessageError as error:
            self._skip(error)

    def _read_listed(self, reader: Reader, contents: Contents, name: str) -> None:
        """Reads a whole scalar straight into the array of its track, if that is possible.

        Otherwise it is played chunk by chunk. That joins it with the points that are there already,
        lets the Store make room, and keeps the blocks around a damaged one.
        """
        store, (tally, held, offsets) = self._store, contents.series(name)
        room = store.limits.history_bytes - store.history_bytes
        if (
            min(held, self._budget) * POINT_BYTES <= room
            and (self.publisher, name) not in store.tracks
        ):
            with contextlib.suppress(DamageError):
                points, indices = read_series(reader, tally, held, offsets, self._budget)
                try:
                    store.add_series(self.publisher, tally, points, indices)
                except MessageError as error:
                    self._skip(error)
                return
        self._by_table.append(name)

    def _walk(self, reader: Reader, start: int = 0) -> Iterator[Chunk]:
        return reader.walk(max(start, self._bookmark.offset), self._report_damage)

    def _listed_chunks(self, reader: Reader) -> Iterator[Chunk]:
        """Yields only the wanted chunks of a sealed file, and then its end."""
        end = reader.last_checkpoint
        if self._offsets is None:
            self._offsets = self._look_up(reader) if self._by_table else []
        for offset in [at for at in self._offsets if self._bookmark.offset <= at < end]:
            try:
                yield reader.chunk_at(offset)
            except DamageError as error:
                self._report_damage(error)
        yield from self._walk(reader, end)

    def _look_up(self, reader: Reader) -> list[int]:
        """Returns the offsets of the chunks with the plots that are read by the table."""
        assert self._file.contents is not None
        lookup, layout = (
            Lookup(reader, self._report_damage, with_bundles=False),
            self._file.contents.layout,
        )
        listed = lookup.names().intersection(self._by_table)
        offsets = {offset for name in listed for offset in lookup.offsets(name)}
        if any(layout[name][1] == Scalar.kind for name in self._by_table):
            offsets.update(lookup.offsets(BUNDLES))
        return sorted(offsets)

    def _unpack_ahead(
        self, reader: Reader, chunks: Iterator[Chunk], pool: ThreadPoolExecutor
    ) -> Iterator[tuple[Chunk, _Body]]:
        """Has other cores check and decompress the long stretches, which is most of the work."""
        ahead: deque[tuple[Chunk, _Body]] = deque()
        for chunk in chunks:
            header, meta = chunk
            body = None
            if isinstance(meta, Data) and meta.parts and header.raw_bytes >= _LARGE_CHUNK_BYTES:
                first = meta.parts[0]
                if isinstance(first.content, Stretch) and self._is_news(first):
                    body = pool.submit(reader.body, header, meta)
            ahead.append((chunk, body))
            if len(ahead) > _CHUNKS_AHEAD:
                yield ahead.popleft()
        yield from ahead

    def _is_news(self, part: Part) -> bool:
        """Tells whether the Store lacks a wanted part. Sealing and rewriting repeat values."""
        track, content = self._store.tracks.get((self.publisher, part.tally.name)), part.content
        end = content.end if isinstance(content, Stretch) else content.index + 1
        return self._wants(part.tally.name) and (track is None or end > track.end)

    def _is_taken(self, part: Part) -> bool:
        """Tells whether a part is wanted and has a track, which it makes if need be."""
        name = part.tally.name
        has_track = (self.publisher, name) in self._store.tracks
        return self._wants(name) and (has_track or self._note([part.tally]))

    def _read_status(self, status: Status) -> None:
        self._is_closed, self._has_end = status.closed, status.closed and not status.lacks_end
        if math.isfinite(status.time):
            self._heard = max(self._heard, status.time)
        try:
            self._note(tallies_of(status, self._wants))
            self._store.liveness.describe(self.publisher, status.attributes)
            self._state = decode_state(status.state)
        except MessageError as error:
            self._skip(error)

    def _read_data(self, reader: Reader, chunk: Chunk, parts: Sequence[Part], body: _Body) -> None:
        if isinstance(parts, BundleParts):
            self._read_bundle(reader, chunk, parts, body)
            return
        if not any(self._wants(part.tally.name) for part in parts):
            return
        if found := frame_in(reader, chunk, self._trusted):
            if self._note([found[0]]):
                self._store.add_on_disk(self.publisher, *found)
            return
        if not any(map(self._is_news, parts)):
            self._note([part.tally for part in parts])
            return
        try:
            unpacked = body.result() if body else None
            for value in values_in(reader, chunk, self._is_taken, body=unpacked):
                if isinstance(value, PointRows):
                    self._points.add(value)
                else:
                    record = Record(value.piece.index, value.decode(self._trusted))
                    self._store.add_record(self.publisher, value.tally, record)
        except DamageError:
            self._note([part.tally for part in parts])  # Their values then count as missing.
            raise
        if self._points.nbytes > _MOST_JOINED_BYTES:
            self._points.flush()

    def _read_bundle(self, reader: Reader, chunk: Chunk, parts: BundleParts, body: _Body) -> None:
        assert isinstance(chunk.meta, Data)
        if (wanted := self._wanted_in.get(parts.roster)) is None:
            wanted = np.fromiter(map(self._wants, parts.roster.names), bool)
            self._wanted_in[parts.roster] = wanted
        if not wanted.any():
            return
        try:
            unpacked = body.result() if body else reader.body(chunk.header, chunk.meta)
        except DamageError:
            self._note([part.tally for part in parts])  # Their values then count as missing.
            raise
        try:
            self._points.flush()
            self._store.add_bundle(self.publisher, parts.bundle(unpacked).select(wanted))
        except MessageError as error:
            self._skip(error)

    def _note(self, tallies: list[Tally]) -> bool:
        """Gives the Store the wanted tallies. Returns False if it refuses any of them."""
        are_taken = True
        for tally in tallies:
            if not self._wants(tally.name):
                continue
            try:
                self._store.note(self.publisher, tally)
            except MessageError as error:
                self._skip(error, tally.name if error.cause == "unknown kind" else None)
                are_taken = False
        return are_taken

    def _report_damage(self, error: DamageError) -> None:
        self._report(str(error))

    def _skip(self, error: MessageError, name: str | None = None) -> None:
        if not isinstance(error, EvictedError):
            what = "a part" if name is None else repr(name)
            self._report(notices.printable(f"{self.path}: {what} is skipped: {error}"))

    def _age(self) -> float:
        """Returns the seconds since the publisher was heard.

        The writer's clock may be off, so seeing the file grow counts as hearing it too.
        """
        return min(max(0.0, time.time() - self._heard), time.monotonic() - self._grew_at)

    def _tell_state(self, is_abandoned: bool) -> None:
        age, liveness = self._age(), self._store.liveness
        is_heard_directly = not liveness.presences[self.publisher].is_from_file
        if self._state in ENDED:
            liveness.hear(self.publisher, self._state, age)
        elif not is_heard_directly:
            is_gone = self._is_closed or is_abandoned
            if age > DEAD_SECONDS and not is_gone:  # A job that is stopped still has its lock.
                is_gone = not (self._is_local and is_being_written(self.path))
            state: State = "dead" if is_gone else "live" if age < _LAG_SECONDS else "silent"
            liveness.hear(self.publisher, state, age)
        known = liveness.presences[self.publisher]
        breaks_off = known.state == "dead" and not (self._has_end or is_heard_directly)
        if (copied := breaks_off and is_copy(self.path, known.about)) != known.about.is_copy:
            liveness.annotate(self.publisher, is_copy=copied)


class _Joined(msgspec.Struct, gc=False):
    tally: Tally
    start: int
    end: int
    data: bytearray


class _Joiner:
    """Joins the many short stretches of a slow job, since storing each costs more than reading it.

    Its methods raise MessageError for points that contradict what came before.
    """

    def __init__(self, store: Store, publisher: str, expected: Mapping[str, int]) -> None:
        self.nbytes = 0
        self._store, self._publisher, self._expected = store, publisher, dict(expected)
        self._waiting: dict[str, _Joined] = {}

    def add(self, rows: PointRows) -> None:
        tally, start, end = rows.tally, rows.start, rows.end
        waiting = self._waiting.get(tally.name)
        is_short = rows.thinned is None and 0 <= end - start < _SHORT_ROWS
        if waiting and is_short and waiting.end == start and end - waiting.start < 4 * _SHORT_ROWS:
            waiting.tally, waiting.end = tally, end
            waiting.data += rows.data
            self.nbytes += len(rows.data)
            return
        if waiting:
            self._store_waiting(tally.name)
        if is_short:
            self._store.note(self._publisher, tally)  # A contradiction then shows in its own chunk.
            self._waiting[tally.name] = _Joined(tally, start, end, bytearray(rows.data))
            self.nbytes += len(rows.data)
        else:
            self._store_rows(rows)

    def flush(self) -> None:
        for name in list(self._waiting):
            self._store_waiting(name)

    def _store_waiting(self, name: str) -> None:
        joined = self._waiting.pop(name)
        self.nbytes -= len(joined.data)
        data = memoryview(joined.data)
        self._store_rows(PointRows(joined.tally, joined.start, joined.end, data, None))

    def _store_rows(self, rows: PointRows) -> None:
        store, tally = self._store, rows.tally
        if isinstance(track := store.note(self._publisher, tally), ScalarTrack):
            track.reserve(self._expected.pop(tally.name, 0))
        store.add_points(self._publisher, tally, rows.data, rows.start, rows.end, rows.thinned)


def hold_frames(store: Store, room: int, report: Callable[[str], None]) -> None:
    """Reads each plot's newest frame that is not damaged, and older ones that fit `room` bytes."""
    records: list[tuple[Key, Record]] = []
    older: list[tuple[Key, FrameOnDisk]] = []

    def fetch(key: Key, frame: FrameOnDisk) -> bool:
        try:
            records.append((key, Record(frame.index, frame.fetch())))
        except RecordingError as error:
            report(str(error))
            store.remove_on_disk(key, frame)
            return False
        return True

    for key, unread in store.take_unread_frames().items():
        while unread and not fetch(key, unread.pop()):
            pass
        older += [(key, frame) for frame in unread] if room else []
    room -= sum(record.plot.nbytes for _, record in records)
    for key, frame in sorted(older, key=lambda pair: -pair[1].time):
        if (room := room - frame.size - _FRAME_OVERHEAD) < 0:
            break
        fetch(key, frame)
    for key, record in sorted(records, key=lambda pair: pair[1].index):
        store.add_record(key[0], store.tracks[key].tally, record)
