"""Plays one file into a Store, from wherever it left off."""

import functools
import math
import os
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor

from plotcast.errors import EvictedError, MessageError, RecordingError
from plotcast.limits import KIB, Limits
from plotcast.plots import OBJECT_KINDS, Plot
from plotcast.protocol.decoding import decode_state
from plotcast.protocol.messages import Piece, Stretch
from plotcast.recordings import chunks
from plotcast.recordings.chunks import Data, Header, Part, Status
from plotcast.recordings.contents import tallies_of
from plotcast.recordings.read.coalescing import Coalescer
from plotcast.recordings.read.lookup import Lookup
from plotcast.recordings.read.overview import Overview, is_being_written, is_copy
from plotcast.recordings.read.reader import Chunk, DamageError, Reader
from plotcast.store.liveness import DEAD_SECONDS, ENDED, State
from plotcast.store.store import Store
from plotcast.store.tally import Tally
from plotcast.store.tracks import FrameOnDisk, Record
from plotcast.support import notices

# A shared file system shows what was written only some seconds later.
_LAG_SECONDS = 10.0
_LARGE_CHUNK = 128 * KIB
_CHUNKS_AHEAD = 6
_Body = Future[memoryview] | None


class Playback:
    """Series are read at once. Frames are only listed in the Store, and read when needed."""

    def __init__(
        self,
        overview: Overview,
        store: Store,
        report: Callable[[str], None],
        *,
        trusted: bool = False,
        wanted: Callable[[str], bool] | None = None,
        expected: Mapping[str, int] | None = None,
    ) -> None:
        """`wanted` selects plots. `expected` says how many points each series has."""
        identity, about = overview.identity, overview.about
        self.path, self.publisher = overview.path, identity.id
        self.is_behind = True
        self._is_closed, self._has_end = False, overview.has_end
        self._store, self._report, self._trusted = store, report, trusted
        self._wants = wanted or (lambda _: True)
        self._points = Coalescer(store, identity.id, expected or {})
        self._offset, self._size, self._edition = len(chunks.START), 0, b""
        self._is_local = overview.writer == os.uname().nodename
        self._state: State = "live"
        self._sealed_names = overview.contents.layout if overview.contents else None
        self._sealed_edition = overview.edition
        self._known_state = overview.state if overview.is_temporary else None
        self._heard = overview.last_heard
        self._grew_at = -math.inf
        self._was_current = False
        store.liveness.greet(identity, "file", max(0, time.time() - self._heard))
        store.liveness.describe(identity.id, overview.attributes)
        facts = {"first_step": about.first_step, "directory": about.directory, "edit": about.edit}
        store.liveness.annotate(identity.id, **{k: v for k, v in facts.items() if v is not None})
        if overview.contents and not any(map(self._wants, overview.contents.layout)):
            self.is_behind, self._is_closed, self._state = False, True, overview.state
            self._tell_state(is_abandoned=False)

    @property
    def is_done(self) -> bool:
        """A file that was only just closed may still get its process's exit status."""
        if self.is_behind or not self._is_closed:
            return False
        about = self._store.liveness.presences[self.publisher].about
        return about.exit_status is not None or self._age() > DEAD_SECONDS

    @property
    def is_closed(self) -> bool:
        return self._is_closed and not self.is_behind

    def advance(self, deadline: float = math.inf) -> None:
        """Read what is new, until the monotonic clock shows `deadline`."""
        is_abandoned = self._is_abandoned()  # asked first: it may write its end meanwhile
        with Reader(self.path, self._store.limits) as reader:
            edition = reader.edition()
            if self._edition not in (b"", edition):  # it was written anew
                self._store.forget_on_disk(self.publisher)
                self._offset, self.is_behind = len(chunks.START), True
            self._edition = edition
            if (heartbeat := reader.heartbeat()) > self._heard:
                self._heard = heartbeat
                self._grew_at = time.monotonic() if self._was_current else self._grew_at
            if self.is_behind or reader.size != self._size:
                if self._was_current:
                    self._grew_at = time.monotonic()
                self._size = reader.size
                self._read(reader, deadline)
        if not self.is_behind:
            self._was_current = True
            self._tell_state(is_abandoned)

    def in_slices(self) -> Iterator[float]:
        """Read to the end, and yield the share that is done a few times a second."""
        while self.is_behind:
            self.advance(time.monotonic() + 0.25)
            yield self._offset / max(1, self._size)

    def _read(self, reader: Reader, deadline: float) -> None:
        self.is_behind = False
        with ThreadPoolExecutor(2, "plotcast-reader") as pool:
            for (header, meta), body in self._read_ahead(reader, pool):
                try:
                    if isinstance(meta, Data):
                        self._read_data(reader, header, meta, body)
                    elif isinstance(meta, Status):
                        self._read_status(meta)
                except DamageError as error:
                    self._report(str(error))
                except MessageError as error:
                    self._report(str(reader.damage(header.offset, str(error))))
                self._offset = header.end
                if time.monotonic() > deadline:
                    self.is_behind = True
                    break
        try:
            self._points.flush()
        except MessageError as error:
            self._skip(error)

    def _read_ahead(
        self, reader: Reader, pool: ThreadPoolExecutor
    ) -> Iterator[tuple[Chunk, _Body]]:
        """Long stretches are checked and decompressed on other cores, which is most of the work."""
        ahead: deque[tuple[Chunk, _Body]] = deque()
        for chunk in self._chunks(reader):
            header, meta = chunk
            body = None
            if isinstance(meta, Data) and meta.parts and header.raw_bytes >= _LARGE_CHUNK:
                first = meta.parts[0]
                if isinstance(first.content, Stretch) and self._is_news(first):
                    body = pool.submit(reader.body, header, meta)
            ahead.append((chunk, body))
            if len(ahead) > _CHUNKS_AHEAD:
                yield ahead.popleft()
        yield from ahead

    def _chunks(self, reader: Reader) -> Iterator[Chunk]:
        """Of a sealed file only those that are wanted, and its end."""

        def report(error: DamageError) -> None:
            self._report(str(error))

        rest = self._offset
        if self._sealed_names is not None and self._edition == self._sealed_edition:
            names, rest = list(filter(self._wants, self._sealed_names)), reader.last_checkpoint()
            lookup = Lookup(reader, report) if names else None
            offsets = {at for name in names for at in (lookup.offsets(name) if lookup else ())}
            for offset in sorted(at for at in offsets if self._offset <= at < rest):
                try:
                    yield reader.chunk_at(offset)
                except DamageError as error:
                    report(error)
        yield from reader.walk(max(rest, self._offset), report)

    def _is_news(self, part: Part) -> bool:
        """Sealing and rewriting bring values again."""
        track, content = self._store.tracks.get((self.publisher, part.tally.name)), part.content
        end = content.end if isinstance(content, Stretch) else content.index + 1
        return self._wants(part.tally.name) and (track is None or end > track.end)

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

    def _read_data(self, reader: Reader, header: Header, data: Data, body: _Body) -> None:
        wants, tracks = self._wants, self._store.tracks
        if not any(wants(part.tally.name) for part in data.parts):
            return
        if len(data.parts) == 1 and is_frame(data.parts[0]):
            (part,) = data.parts
            if self._note([part.tally]):
                frame = frame_on_disk(self.path, header, part, self._store.limits, self._trusted)
                self._store.add_on_disk(self.publisher, part.tally, frame)
            return
        if not any(map(self._is_news, data.parts)):
            self._note([part.tally for part in data.parts])
            return
        try:
            for part, payload in reader.contents(header, data, body.result() if body else None):
                content, tally = part.content, part.tally
                is_new = (self.publisher, tally.name) not in tracks
                if not wants(tally.name) or (is_new and not self._note([tally])):
                    continue
                if isinstance(content, Stretch):
                    self._points.add(tally, content, payload)
                else:
                    plot = reader.plot(header, part, payload, self._trusted)
                    self._store.add_record(self.publisher, tally, Record(content.index, plot))
        except DamageError:
            self._note([part.tally for part in data.parts])  # so that they count as missing
            raise
        if self._points.is_full:
            self._points.flush()

    def _note(self, tallies: list[Tally]) -> bool:
        """False if one is refused, such as a kind of a later release. That costs no other."""
        are_taken = True
        for tally in (each for each in tallies if self._wants(each.name)):
            try:
                self._store.note(self.publisher, tally)
            except MessageError as error:
                self._skip(error, tally.name if error.cause == "unknown kind" else None)
                are_taken = False
        return are_taken

    def _skip(self, error: MessageError, name: str | None = None) -> None:
        if not isinstance(error, EvictedError):
            what = "a part" if name is None else repr(name)
            self._report(notices.printable(f"{self.path}: {what} is skipped: {error}"))

    def _is_abandoned(self) -> bool:
        return self._is_local and is_being_written(self.path) is False

    def _is_held(self) -> bool:
        return self._is_local and is_being_written(self.path) is True

    def _age(self) -> float:
        """By this host's clock where the file was seen to grow, since the writer's may be off."""
        return min(max(0.0, time.time() - self._heard), time.monotonic() - self._grew_at)

    def _tell_state(self, is_abandoned: bool) -> None:
        age, liveness = self._age(), self._store.liveness
        is_heard_directly = not liveness.presences[self.publisher].is_from_file
        if self._known_state or self._state in ENDED:
            liveness.hear(self.publisher, self._known_state or self._state, age)
        elif not is_heard_directly:
            is_gone = (
                self._is_closed or is_abandoned or (age > DEAD_SECONDS and not self._is_held())
            )
            state: State = "dead" if is_gone else "live" if age < _LAG_SECONDS else "silent"
            liveness.hear(self.publisher, state, age)
        known = liveness.presences[self.publisher]
        breaks_off = known.state == "dead" and not (self._has_end or is_heard_directly)
        if (copied := breaks_off and is_copy(self.path, known.about)) != known.about.is_copy:
            liveness.annotate(self.publisher, is_copy=copied)


def is_frame(part: Part) -> bool:
    kind = OBJECT_KINDS.get(part.tally.kind)
    return kind is not None and kind.is_frame and isinstance(part.content, Piece)


def frame_on_disk(
    path: str, header: Header, part: Part, limits: Limits, trusted: bool
) -> FrameOnDisk:
    piece = part.content
    assert isinstance(piece, Piece)
    fetch = functools.partial(_read_frame, path, header.offset, part, limits, trusted)
    return FrameOnDisk(
        step=piece.step, time=piece.time, index=piece.index, size=piece.size, fetch=fetch
    )


def _read_frame(path: str, offset: int, part: Part, limits: Limits, trusted: bool) -> Plot:
    def offsets() -> Iterator[int]:
        yield offset  # unless the file was written anew
        yield from Lookup(reader, lambda _: None).offsets(part.tally.name, part.low, part.high)

    with Reader(path, limits) as reader:
        for each in offsets():
            try:
                header, meta = reader.chunk_at(each)
            except DamageError:
                continue
            if isinstance(meta, Data) and meta.parts == [part]:
                ((_, payload),) = reader.contents(header, meta)
                return reader.plot(header, part, payload, trusted)
        raise RecordingError(
            f"{reader.name} no longer has {part.tally.name!r} at step {part.low:,}; open it again"
        )
