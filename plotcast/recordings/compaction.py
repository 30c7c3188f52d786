"""Writes a recording anew, as a job that closes it would have: sealed, and with its contents."""

import errno
import hashlib
import os
from collections.abc import Iterator
from typing import NamedTuple, NoReturn

import msgspec
import numpy as np

from plotcast.errors import MessageError, RecordingError
from plotcast.limits import MIB, Limits
from plotcast.plots.series import POINT_BYTES
from plotcast.protocol.decoding import decode_points
from plotcast.protocol.messages import Stretch
from plotcast.recordings import chunks, disks
from plotcast.recordings.chunks import Data, Later, Part, Status
from plotcast.recordings.contents import tallies_of
from plotcast.recordings.read.overview import Overview, read_overview
from plotcast.recordings.read.reader import DamageError, Reader
from plotcast.recordings.write.backlog import Rows, Waiting
from plotcast.recordings.write.batching import CHUNK_BYTES, Batch, batches
from plotcast.recordings.write.loose import LoosePoints
from plotcast.recordings.write.rewriting import discard, put_in_place
from plotcast.recordings.write.writer import Writer
from plotcast.store.liveness import Presence, State
from plotcast.store.tally import Tally
from plotcast.support import notices

_MOST_HELD = 128 * MIB
_WASTE_SHARE = 0.05
_ROWS = CHUNK_BYTES // POINT_BYTES


class _Object(NamedTuple):
    """As it is stored, so that kinds of a later release are kept too."""

    part: Part
    data: memoryview


def is_compact(file: Overview, limits: Limits) -> bool:
    """Raises RecordingError."""
    if file.contents is None:
        return False
    with Reader(file.path, limits) as reader:
        needed = sum(h.end - h.offset for h, _ in reader.walk(len(chunks.START), _refuse))
        return reader.size - needed < reader.size * _WASTE_SHARE


def compact(file: Overview, limits: Limits) -> None:
    """Of a file that nobody writes. If it raises OSError or RecordingError, nothing has changed."""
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
            if file.is_torn:  # a check must still see that it was cut short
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
    draft: Writer, end: Presence, values: Iterator[Waiting | _Object], tallies: dict[str, Tally]
) -> None:
    held = LoosePoints()

    def seal() -> None:
        for batch in batches(held, as_blocks=True):
            draft.write_sealed(end, batch)
            held.remove(batch.sources)

    for value in values:
        if isinstance(value, _Object):
            draft.write_sealed(end, Batch().add_part(*value))
        else:
            held.add([value])
        if held.nbytes > _MOST_HELD:
            seal()
    seal()
    draft.tallies = tallies


def _check_copy(path: str, file: Overview, before: "_Fingerprint", limits: Limits) -> None:
    after, copy = _Fingerprint(), read_overview(path, limits)
    with Reader(path, limits) as reader:
        for _ in after.of(reader):
            pass
    facts = ("identity", "attributes", "state", "last_heard", "is_torn", "has_end")
    is_alike = all(getattr(copy, each, None) == getattr(file, each) for each in facts)
    if not is_alike or (after.tallies, after.digests()) != (before.tallies, before.digests()):
        raise RecordingError(f"the copy of {notices.printable(file.path)} does not read the same")


class _Fingerprint:
    """Of all that a file holds, however it is divided into chunks."""

    def __init__(self) -> None:
        self.tallies: dict[str, Tally] = {}
        self._ends: dict[str, int] = {}
        self._hashes: dict[tuple[str, str], hashlib.blake2b] = {}

    def digests(self) -> dict[tuple[str, str], bytes]:
        return {key: each.digest() for key, each in self._hashes.items()}

    def of(self, reader: Reader) -> Iterator[Waiting | _Object]:
        """Yields each value once."""
        for header, meta in reader.walk(len(chunks.START), _refuse):
            if isinstance(meta, Later):  # It may hold offsets, so it cannot simply be copied.
                raise RecordingError(
                    f"{reader.name} has chunks of a later release; upgrade plotcast"
                )
            try:
                if isinstance(meta, Status):
                    self._count(tallies_of(meta))
                for part, data in reader.contents(header, meta) if isinstance(meta, Data) else ():
                    self._count([part.tally])
                    yield from self._values(part, data)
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

    def _values(self, part: Part, data: memoryview) -> Iterator[Waiting | _Object]:
        name, content = part.tally.name, part.content
        if not isinstance(content, Stretch):
            self._hash(name, "pieces", msgspec.msgpack.encode(content))
            self._hash(name, "data", data)
            yield _Object(part, data)
            return
        rows, sparse = decode_points(part.tally, content, data)
        indices = np.arange(content.start, content.end) if sparse is None else sparse
        known = int(indices.searchsorted(self._ends.get(name, 0)))
        self._ends[name] = max(self._ends.get(name, 0), content.end)
        for first in range(known, len(indices), _ROWS):
            own = indices[first : first + _ROWS]
            points = rows[first * POINT_BYTES : (first + len(own)) * POINT_BYTES]
            self._hash(name, "indices", own.tobytes())
            self._hash(name, "data", points)
            start, end = int(own[0]), int(own[-1]) + 1
            thinned = None if end - start == len(own) else own.copy()
            yield Waiting("", part.tally, Rows(points, start, end, thinned))

    def _hash(self, name: str, what: str, data: bytes | memoryview) -> None:
        if (name, what) not in self._hashes:
            self._hashes[name, what] = hashlib.blake2b()
        self._hashes[name, what].update(data)


def _refuse(error: DamageError) -> NoReturn:
    raise error
