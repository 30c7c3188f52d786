"""Writes a recording anew, as a job that closes it would have: sealed, and with its contents."""

import contextlib
import errno
import hashlib
import os
from collections.abc import Iterator

import msgspec

from plotcast.errors import MessageError, RecordingError
from plotcast.limits import MIB, Limits
from plotcast.plots import Plot, Video
from plotcast.plots.series import POINT_BYTES
from plotcast.recordings import chunks, disks
from plotcast.recordings.chunks import Later, Status
from plotcast.recordings.contents import tallies_of
from plotcast.recordings.read.overview import Overview, read_overview
from plotcast.recordings.read.reader import Reader, raise_damage
from plotcast.recordings.read.values import EncodedPlot, PointRows, values_in
from plotcast.recordings.write.backlog import Rows, Waiting
from plotcast.recordings.write.batching import CHUNK_BYTES, Batch, LoosePoints, batches
from plotcast.recordings.write.writer import Writer, discard, put_in_place
from plotcast.store.liveness import Presence, State
from plotcast.store.tally import Tally
from plotcast.support import notices

_MOST_HELD = 128 * MIB
_WASTE_SHARE = 0.05
_ROWS = CHUNK_BYTES // POINT_BYTES


def is_compact(file: Overview, limits: Limits) -> bool:
    """Tells whether compacting would gain little. Raises RecordingError for a damaged file."""
    if file.contents is None:
        return False
    with Reader(file.path, limits) as reader:
        needed = sum(h.end - h.offset for h, _ in reader.walk(len(chunks.START), raise_damage))
        return reader.size - needed < reader.size * _WASTE_SHARE


def compact(file: Overview, limits: Limits) -> None:
    """Replaces a file that nobody writes. After OSError or RecordingError, nothing has changed."""
    path = os.path.realpath(file.path)
    with Reader(path, limits) as reader:
        state: State = "finished" if file.state == "finished" else "dead"
        end = Presence(file.identity, state, file.last_heard, "file", file.attributes)
        if not disks.abilities_of(os.path.dirname(path)).can_replace:
            raise OSError(errno.ENOTSUP, "it cannot be replaced")
        first = reader.introduction()
        draft = Writer.draft(path, end, first.edition + 1 if first else 0, file.journal)
        try:
            disks.keep_owner(draft.descriptor, reader.status)  # A refusal spares all the work.
            before = _Fingerprint()
            _write(draft, end, before.of(reader), before.tallies)
            draft.write_end(end, lacks_end=not file.has_end)
            if file.is_torn:  # A check must still see that it was cut short.
                draft.mark_cut_short()
            _check_copy(draft.path, file, before, limits)
            now, then = os.stat(path), reader.status
            if (now.st_size, now.st_mtime_ns) != (then.st_size, then.st_mtime_ns):
                raise RecordingError(f"{reader.name} was written to meanwhile")
            disks.sync(draft.descriptor)  # On NFS, data that goes out later sets the time anew.
            os.utime(draft.descriptor, ns=(then.st_atime_ns, then.st_mtime_ns))
            put_in_place(draft, path, then)
        except BaseException:
            discard(draft)
            raise
        draft.abandon()


def _write(
    draft: Writer, end: Presence, values: Iterator[Waiting | EncodedPlot], tallies: dict[str, Tally]
) -> None:
    held = LoosePoints()

    def seal() -> None:
        for batch in batches(held, as_blocks=True):
            draft.write_sealed(end, batch)
            held.remove(batch.sources)

    for value in values:
        if isinstance(value, EncodedPlot):
            draft.write_sealed(end, Batch().add_part(value.part, value.data, _video_in(value)))
        else:
            held.add([value])
        if held.nbytes > _MOST_HELD:
            seal()
    seal()
    draft.tallies.add(tallies.values())


def _video_in(value: EncodedPlot) -> Plot | None:
    with contextlib.suppress(RecordingError):  # One that cannot be decoded is copied as it is.
        if value.tally.kind == Video.kind:
            return value.decode(trusted=False)
    return None


def _check_copy(path: str, file: Overview, before: "_Fingerprint", limits: Limits) -> None:
    after, copy = _Fingerprint(), read_overview(path, limits)
    with Reader(path, limits) as reader:
        for _ in after.of(reader):
            pass
    facts = ("identity", "attributes", "state", "last_heard", "is_torn", "has_end")
    is_alike = all(getattr(copy, fact, None) == getattr(file, fact) for fact in facts)
    if not is_alike or (after.tallies, after.digests()) != (before.tallies, before.digests()):
        raise RecordingError(f"the copy of {notices.printable(file.path)} does not read the same")


class _Fingerprint:
    """The tallies and hashes of all that a file holds, however it is divided into chunks."""

    def __init__(self) -> None:
        self.tallies: dict[str, Tally] = {}
        self._hashes: dict[tuple[str, str], hashlib.blake2b] = {}

    def digests(self) -> dict[tuple[str, str], bytes]:
        return {key: hashed.digest() for key, hashed in self._hashes.items()}

    def of(self, reader: Reader) -> Iterator[Waiting | EncodedPlot]:
        """Yields each value of a file once, and takes it into the fingerprint."""
        reached: dict[str, int] = {}
        for chunk in reader.walk(len(chunks.START), raise_damage):
            header, meta = chunk
            if isinstance(meta, Later):  # It may hold offsets, so it cannot simply be copied.
                raise RecordingError(
                    f"{reader.name} has chunks of a later release; upgrade plotcast"
                )
            try:
                if isinstance(meta, Status):
                    self._count(tallies_of(meta))
                for value in values_in(reader, chunk, reached=reached):
                    self._count([value.tally])
                    if isinstance(value, PointRows):
                        yield from self._points(value)
                    else:
                        self._hash(value.tally.name, "pieces", msgspec.msgpack.encode(value.piece))
                        self._hash(value.tally.name, "data", value.data)
                        yield value
            except MessageError as error:
                raise reader.damage(header.offset, str(error)) from None

    def _count(self, tallies: list[Tally]) -> None:
        for tally in tallies:
            known = self.tallies.setdefault(tally.name, tally)
            if known.kind != tally.kind:
                raise MessageError("corrupt: it contradicts what came before under this name")
            logged, dropped = max(known.logged, tally.logged), max(known.dropped, tally.dropped)
            implicit = max(known.implicit, tally.implicit)
            self.tallies[tally.name] = Tally(tally.name, tally.kind, logged, dropped, implicit)

    def _points(self, rows: PointRows) -> Iterator[Waiting]:
        """Cuts points into stretches that fit a chunk, and are hashed alike however they came."""
        name, indices = rows.tally.name, rows.indices
        for first in range(0, len(indices), _ROWS):
            own = indices[first : first + _ROWS]
            data = rows.data[first * POINT_BYTES : (first + len(own)) * POINT_BYTES]
            self._hash(name, "indices", own.tobytes())
            self._hash(name, "data", data)
            start, end = int(own[0]), int(own[-1]) + 1
            thinned = None if end - start == len(own) else own.copy()
            yield Waiting("", rows.tally, Rows(data, start, end, thinned))

    def _hash(self, name: str, what: str, data: bytes | memoryview) -> None:
        if (name, what) not in self._hashes:
            self._hashes[name, what] = hashlib.blake2b()
        self._hashes[name, what].update(data)
