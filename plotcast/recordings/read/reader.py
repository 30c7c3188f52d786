"""Reads the chunks of one file. Nothing is handed on unless its checksum matches."""

import contextlib
import functools
import os
import stat
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, NoReturn
from zlib import crc32

import msgspec
import numpy as np

from plotcast.errors import MessageError, RecordingError
from plotcast.limits import KIB, MIB, Limits
from plotcast.plots.series import POINT_BYTES
from plotcast.protocol import compression
from plotcast.protocol.decoding import content_bytes
from plotcast.recordings import chunks
from plotcast.recordings.bundling import BundleParts, parts_of
from plotcast.recordings.chunks import (
    COLUMNS,
    HEADER_BYTES,
    Bundled,
    Data,
    Exit,
    Header,
    Later,
    Meta,
    Part,
    Status,
)
from plotcast.recordings.codecs import from_columns, from_differences
from plotcast.store.attributes import Attribute
from plotcast.support import notices

_BLOCK, _END_BLOCK, _READ_AHEAD = 64 * KIB, 16 * KIB, 4 * KIB
_LARGEST_SERIES_CHUNK = 16 * MIB


class DamageError(RecordingError):
    """One chunk cannot be used."""

    offset = 0


def ignore_damage(error: DamageError) -> None:
    pass


def raise_damage(error: DamageError) -> NoReturn:
    raise error


class Chunk(NamedTuple):
    header: Header
    meta: Meta


class Reader:
    """One file, with the size that it had when it was opened. To see more, open it again."""

    def __init__(self, path: str, limits: Limits) -> None:
        self.path, self.limits = path, limits
        self._largest_body = max(limits.largest_frame, _LARGEST_SERIES_CHUNK)
        try:
            # Without O_NONBLOCK, opening a named pipe would wait for a writer.
            self._descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        except OSError as error:
            raise RecordingError(f"cannot read {self.name}: {error.strerror}") from None
        self._buffer = (0, b"")
        self.status = status = os.fstat(self._descriptor)
        self.size = status.st_size if stat.S_ISREG(status.st_mode) else 0

    @property
    def name(self) -> str:
        return notices.printable(self.path)

    def has_changed(self) -> bool:
        """Tells whether the file has been written to, replaced or deleted since it was opened."""
        try:
            now, then = os.stat(self.path), self.status
        except OSError:
            return True
        return any(
            getattr(now, f) != getattr(then, f) for f in ("st_ino", "st_size", "st_mtime_ns")
        )

    def close(self) -> None:
        os.close(self._descriptor)
        self._descriptor = -1

    def __enter__(self) -> "Reader":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def check_format(self) -> None:
        """Raises RecordingError for another sort of file, or one of a later release."""
        start = self.read(0, len(chunks.START))
        first = self.header_at(len(chunks.START))
        is_signed = chunks.SIGNATURE.startswith(start[: len(chunks.SIGNATURE)])
        version = first.version if first else start[-1] if len(start) == len(chunks.START) else 0
        if not (first or is_signed):
            raise RecordingError(
                f"{self.name} is not a plotcast recording; those end in {chunks.SUFFIX}"
            )
        if version > chunks.VERSION:
            raise RecordingError(
                f"{self.name} has format version {version} and this plotcast reads "
                f"{chunks.VERSION}; upgrade plotcast"
            )

    def introduction(self) -> Status | None:
        """Returns the first status that says whose file this is, or None if it is too short."""
        for _, meta in self.walk(len(chunks.START), ignore_damage):
            if isinstance(meta, Status) and meta.identity:
                return meta
        return None

    def version(self) -> int:
        first = self.header_at(len(chunks.START))
        return first.version if first else min(chunks.VERSION, *self.read(len(chunks.START) - 1, 1))

    def edition(self) -> bytes:
        """Returns bytes that change when the file is written anew. Inodes would not: they recur."""
        return self.read(len(chunks.START), HEADER_BYTES)

    def walk(self, offset: int, report: Callable[[DamageError], None]) -> Iterator[Chunk]:
        """Yields the whole chunks from `offset` on. Damaged ones are reported and passed over.

        Loose chunks that have been sealed since are passed over in silence.
        """
        for header in self.headers(offset, report):
            if header.is_loose and header.offset < self._sealed_until:
                continue
            try:
                meta = self._meta(header)
            except DamageError as error:
                report(error)
            else:
                yield Chunk(header, meta)

    def headers(self, offset: int, report: Callable[[DamageError], None]) -> Iterator[Header]:
        """Yields the headers of the whole chunks from `offset` on, whatever the chunks hold."""
        while offset + HEADER_BYTES <= self.size:
            if (header := self.header_at(offset)) is None:
                header = self._search(offset + 1)
                report(self.damage(offset, "its header is corrupt"))
            if header is None or header.end > self.size:  # The last chunk is not complete.
                return
            offset = header.end
            yield header

    def intact_until(self, trusted: int) -> int:
        """Returns where the first damaged or torn chunk after `trusted` begins, or the size."""
        if trusted >= self.size:
            return self.size
        with contextlib.suppress(OSError, AttributeError):  # macOS has no such call.
            # After a failed write, the cache may still have what the disk lacks.
            os.posix_fadvise(self._descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
        if not trusted and self.read(0, len(chunks.SIGNATURE)) != chunks.SIGNATURE:
            return 0
        # If the file was written anew meanwhile, `trusted` may lie in the middle of a chunk.
        end = trusted if self.header_at(trusted) else len(chunks.START)
        for header in self.headers(end, ignore_damage):
            if end >= trusted and (header.offset > end or not self._is_intact(header)):
                break
            end = header.end
        return min(max(end, trusted), self.size)

    def _is_intact(self, header: Header) -> bool:
        """Compares a chunk with its checksums. A body whose checksum is 0 has none."""
        described = self.read(header.offset + HEADER_BYTES, header.meta_bytes)
        return crc32(described) == header.meta_checksum and (
            not header.body_checksum
            or crc32(self.read(header.body_offset, header.stored_bytes)) == header.body_checksum
        )

    def chunk_at(self, offset: int) -> Chunk:
        header = self.header_at(offset)
        if header is None or header.end > self.size:
            raise self.damage(offset, "its header is corrupt")
        return Chunk(header, self._meta(header))

    def is_torn_at(self, offset: int) -> bool:
        """Tells whether part of a chunk follows, other than one whose exit status never came."""
        header = self.header_at(offset)
        if header and header.body_offset == self.size:
            with contextlib.suppress(DamageError):
                return not isinstance(self._description(header), Exit)
        return offset < self.size

    @functools.cached_property
    def last_checkpoint(self) -> int:
        """The offset of the newest checkpoint, or 0 if there is none."""
        # Every header names the newest checkpoint, so only the file's end is searched.
        for end in range(self.size, 0, -_END_BLOCK):
            start = max(0, end - _END_BLOCK)
            block = self.read(start, end - start + len(chunks.MARK) - 1)
            place = len(block)
            while (place := block.rfind(chunks.MARK, 0, place)) >= 0:
                header = self.header_at(start + place)
                if header and (header.end <= self.size or header.checkpoint < header.offset):
                    return min(header.checkpoint, header.offset)
        return 0

    def damage(self, offset: int, cause: str, parts: Sequence[Part] | None = None) -> DamageError:
        held = [f"{part.tally.name!r} at {_steps(part)}" for part in parts or ()]
        lost = f"; it held {notices.listed(held, 3)}" if held else ""
        error = DamageError(f"{self.name}: the chunk at byte {offset:,} is lost: {cause}{lost}")
        error.offset = offset
        return error

    def _too_new(self, offset: int, what: str) -> DamageError:
        error = DamageError(
            f"{self.name}: the chunk at byte {offset:,} is skipped, since it has {what} of a later "
            "release; upgrade plotcast"
        )
        error.offset = offset
        return error

    @functools.cached_property
    def _sealed_until(self) -> int:
        """The offset before which all loose chunks have been sealed."""
        try:
            status = self.chunk_at(self.last_checkpoint).meta
        except DamageError:  # Reading loose chunks needlessly does no harm.
            return 0
        return status.sealed if isinstance(status, Status) else 0

    def header_at(self, offset: int) -> Header | None:
        return chunks.unpack_header(self.read(offset, HEADER_BYTES), offset)

    def _search(self, offset: int) -> Header | None:
        """Returns the next valid header from `offset` on."""
        for start in range(offset, self.size, _BLOCK):
            block, place = self.read(start, _BLOCK + len(chunks.MARK) - 1), -1
            while (place := block.find(chunks.MARK, place + 1)) >= 0:
                if header := self.header_at(start + place):
                    return header
        return None

    def _meta(self, header: Header) -> Meta:
        """Returns a description, with an Exit turned into a Status so no caller need know it."""
        meta = self._description(header)
        if isinstance(meta, Later) and not meta.optional:
            raise self._too_new(header.offset, f"the type {meta.type[:40]!r}")
        if not isinstance(meta, Exit):
            return meta
        if header.stored_bytes != 1 or not (body := self.read(header.body_offset, 1)):
            raise self.damage(header.offset, "its sizes do not agree")
        told = {"exit_status": Attribute(1, msgspec.msgpack.encode(body[0]))}
        return Status(meta.time, meta.state, closed=True, attributes=told)

    def _description(self, header: Header) -> Meta:
        if not 1 <= header.version <= chunks.VERSION or header.meta_bytes > chunks.LARGEST_META:
            raise self.damage(header.offset, "it is of another format")
        described = self.read(header.offset + HEADER_BYTES, header.meta_bytes)
        if crc32(described) != header.meta_checksum:
            raise self.damage(header.offset, "its checksum does not match")
        try:
            meta = chunks.decode_meta(described)
            return Data(parts_of(meta)) if isinstance(meta, Bundled) else meta
        except MessageError as error:
            raise self.damage(header.offset, str(error)) from None

    def body(self, header: Header, meta: Data, into: memoryview | None = None) -> memoryview:
        """Returns a chunk's body, checked and decompressed. Any thread may call this.

        A block can be decoded straight `into` a buffer of its size.
        """

        def damage(cause: str) -> DamageError:
            return self.damage(header.offset, cause, meta.parts)

        if header.codec not in chunks.CODECS:
            raise self._too_new(header.offset, f"codec {header.codec}")
        if header.codec == COLUMNS and header.raw_bytes > chunks.LARGEST_BLOCK:
            raise damage("its sizes do not agree")
        if header.raw_bytes > self._largest_body:
            raise damage(f"it has {header.raw_bytes:,} bytes; raise Limits.frame_bytes to read it")
        if isinstance(meta.parts, BundleParts):
            declared = meta.parts.described.count * POINT_BYTES
        else:
            declared = sum(content_bytes(part.content) for part in meta.parts)
        if declared != header.raw_bytes or header.stored_bytes > header.raw_bytes:
            raise damage("its sizes do not agree")
        stored = self.stored_body(header, meta)
        try:
            if header.codec == COLUMNS and isinstance(meta.parts, BundleParts):
                body = _shared_block(stored, declared)
            elif header.codec == COLUMNS:
                body = np.empty(declared, np.uint8).data if into is None else into
                from_columns(memoryview(stored), body)
            elif header.codec == chunks.DIFFERENCES:
                body = from_differences(memoryview(stored), declared)
            else:
                body = compression.decompress(header.codec, memoryview(stored), declared)
        except MessageError as error:
            raise damage(str(error)) from None
        if len(body) != declared:
            raise damage("its sizes do not agree")
        return body

    def stored_body(self, header: Header, meta: Data) -> bytes:
        """Returns a chunk's body as it is stored, if its checksum matches."""
        stored = self.read(header.body_offset, header.stored_bytes)
        if len(stored) != header.stored_bytes or crc32(stored) != header.body_checksum:
            raise self.damage(header.offset, "its checksum does not match", meta.parts)
        return stored

    def read(self, offset: int, size: int) -> bytes:
        """Returns bytes of the file that nothing has checked, or fewer at its end."""
        if offset >= self.size:
            return b""
        start, buffered = self._buffer
        size = min(size, self.size - offset)
        if start <= offset and offset + size <= start + len(buffered):
            return buffered[offset - start : offset - start + size]
        try:
            data = os.pread(
                self._descriptor, min(max(size, _READ_AHEAD), self.size - offset), offset
            )
        except OSError as error:
            raise RecordingError(f"cannot read {self.name}: {error.strerror}") from None
        if size <= _BLOCK:
            self._buffer = (offset, data)
        return data[:size]


@functools.lru_cache(maxsize=64)
def _shared_block(stored: bytes, size: int) -> memoryview:
    """Decodes a bundle's block once for all of its scalars, which are read one after the other."""
    from_columns(memoryview(stored), body := np.empty(size, np.uint8).data)
    return body.toreadonly()


def _steps(part: Part) -> str:
    return f"step {part.low:,}" if part.low == part.high else f"steps {part.low:,} to {part.high:,}"
