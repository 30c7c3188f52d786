"""A recording's chunks: a header, a description and a body. See docs/recording-format.md."""

import struct
from collections.abc import Sequence
from typing import NamedTuple
from zlib import crc32

import msgspec

from plotcast.errors import MessageError
from plotcast.limits import MIB
from plotcast.protocol import compression
from plotcast.protocol.decoding import decode_header
from plotcast.protocol.messages import Piece, StateName, Stretch
from plotcast.recordings.codecs import to_columns, to_differences
from plotcast.store.attributes import Attributes
from plotcast.store.identity import Identity
from plotcast.store.tally import Count, Step, Tally

VERSION = 3
SUFFIX = ".plotcast"
SIGNATURE = b"\x89plotcast\r\n"
START = SIGNATURE + bytes([VERSION])
MARK = b"\x89PCk"
LARGEST_META, LARGEST_BLOCK = 256 * MIB, MIB
COLUMNS, DIFFERENCES = 2, 3
"""The codecs of a sealed block and of a video, beside those of `compression`."""
CODECS = (compression.RAW, compression.SNAPPY, COLUMNS, DIFFERENCES)
_LOOSE = 0x80  # This bit of the codec's byte marks a loose chunk.

# mark, version, codec, meta length, stored length, raw length, checkpoint, two checksums
_FIELDS = struct.Struct("<4sBBIQQQII")
_SEAL = struct.Struct("<I")
HEADER_BYTES = _FIELDS.size + _SEAL.size


class _Meta(msgspec.Struct, frozen=True, omit_defaults=True):
    """A chunk's description. Each spells out its tag, so that no rename changes the format."""


class Part(msgspec.Struct, frozen=True, array_like=True):
    """Some points, or one whole plot object, with the lowest and highest of their steps."""

    tally: Tally
    content: Stretch | Piece
    low: Step
    high: Step


class Data(_Meta, frozen=True, tag="data"):
    """A chunk of values. Its body is the parts' bytes, in order. A frame has one to itself."""

    parts: Sequence[Part]


class Pointer(msgspec.Struct, frozen=True, array_like=True):
    """Points to a chunk with `count` values of one plot, or to a table that leads to them."""

    offset: Count
    low: Step
    high: Step
    count: Count


class Listing(msgspec.Struct, frozen=True, array_like=True):
    """What one table has for one plot."""

    kind: str
    pointers: list[Pointer]


class OffsetTable(_Meta, frozen=True, tag="table"):
    """A node of the offset table. At level 0 it points to data, and above to the level below."""

    level: Count
    plots: dict[str, Listing]
    loose: bool = False
    """The table leads to loose chunks, and to no others."""


class Packed(msgspec.Struct, frozen=True, array_like=True):
    """A zstd frame that decompresses to `size` bytes."""

    size: Count
    data: bytes


class Bundled(_Meta, frozen=True, tag="bundle"):
    """A chunk with a stretch for each of many scalars. Readers see it as Data; see bundling.py."""

    names: Packed
    stretches: Packed
    low: Step
    high: Step
    count: Count


class Status(_Meta, frozen=True, tag="status"):
    """A chunk without values: a file's start or end, a checkpoint, a heartbeat or other news."""

    time: float
    """When the publisher was last heard."""
    state: StateName = "live"
    identity: Identity | None = None
    writer: str = ""
    """The host that writes the file, and holds a lock on it."""
    tallies: list[Tally] = []
    tables: list[Count] | None = None
    """In a checkpoint: the tables that together cover all data before it."""
    closed: bool = False
    attributes: Attributes = {}
    described: list[Count] = []
    """In a checkpoint: the chunks that have the newest attributes."""
    edition: Count = 0
    """In the first chunk: how often the file was written anew under its name."""
    sealed: Count = 0
    """In a checkpoint: the loose chunks before this offset are all in sealed ones."""
    contents: Packed | None = None
    """In the last checkpoint of a closed file: each plot's summary, in place of `tallies`."""
    lacks_end: bool = False
    """The file was closed by `compact`, and its writer never said how the publisher ended."""
    journal: bytes = b""
    """In the first chunk: the directory that has the publisher's journal."""


class Exit(_Meta, frozen=True, tag="exit"):
    """A chunk after the end. Its body is one byte, the exit status of the publisher's process.

    The C library adds that byte after Python has ended, so no checksum covers it.
    """

    time: float
    state: StateName


class Later(msgspec.Struct, frozen=True):
    """A chunk of a type that a later release has added."""

    type: str
    optional: bool = False
    """It holds no values of plots, so a reader that passes over it misses none."""


_Known = Data | Bundled | OffsetTable | Status | Exit
Meta = _Known | Later
META: "msgspec.msgpack.Decoder[_Known]" = msgspec.msgpack.Decoder(_Known)
_TYPES = {kind.__struct_config__.tag for kind in (Data, Bundled, OffsetTable, Status, Exit)}
_LATER = msgspec.msgpack.Decoder(Later)
_FILLER = Status(0.0)


class Header(NamedTuple):
    offset: int
    version: int
    codec: int
    meta_bytes: int
    stored_bytes: int
    raw_bytes: int
    checkpoint: int
    """The offset of the newest checkpoint up to here, or 0."""
    meta_checksum: int
    body_checksum: int
    is_loose: bool
    """Its points, or those that it points to, will be written again when they are sealed."""

    @property
    def body_offset(self) -> int:
        return self.offset + HEADER_BYTES + self.meta_bytes

    @property
    def end(self) -> int:
        return self.body_offset + self.stored_bytes


class Body(NamedTuple):
    codec: int
    stored: memoryview
    raw_bytes: int
    checksum: int


NO_BODY = Body(0, memoryview(b""), 0, 0)


def to_body(buffers: Sequence[memoryview]) -> Body:
    raw = buffers[0] if len(buffers) == 1 else memoryview(b"".join(buffers))
    codec, stored = compression.compress(raw, compression.FOR_FILES)
    return Body(codec, stored, len(raw), crc32(stored))


def to_block(points: memoryview) -> Body:
    stored = to_columns(points)
    if len(stored) >= len(points):
        return to_body([points])
    return Body(COLUMNS, stored, len(points), crc32(stored))


def to_frames(raw: memoryview, distance: int) -> Body:
    stored = to_differences(raw, distance)
    if len(stored) >= len(raw):
        return to_body([raw])
    return Body(DIFFERENCES, stored, len(raw), crc32(stored))


def decode_meta(described: bytes) -> Meta:
    """Decodes a description, also one of an unknown type. Raises MessageError."""
    try:
        return decode_header(META, described)
    except MessageError:
        if (later := decode_header(_LATER, described)).type in _TYPES:
            raise
        return later


def pack(
    offset: int,
    checkpoint: int,
    meta: Meta,
    body: Body,
    *,
    is_loose: bool = False,
    version: int = VERSION,
) -> list[memoryview]:
    codec = body.codec | _LOOSE if is_loose else body.codec
    described = msgspec.msgpack.encode(meta)
    sizes = (len(described), len(body.stored), body.raw_bytes)
    checksums = (crc32(described), body.checksum)
    fields = _FIELDS.pack(MARK, version, codec, *sizes, checkpoint, *checksums)
    return [memoryview(fields + _seal(fields, offset) + described), body.stored]


def filler_for(start: memoryview, offset: int) -> memoryview:
    """Returns the first bytes of an empty chunk that takes the place of the one with this start."""
    old, described = unpack_header(bytes(start), offset), msgspec.msgpack.encode(_FILLER)
    assert old is not None
    size = old.meta_bytes + old.stored_bytes - len(described)
    sizes = (len(described), size, size)
    fields = _FIELDS.pack(MARK, VERSION, 0, *sizes, old.checkpoint, crc32(described), 0)
    return memoryview(fields + _seal(fields, offset) + described)


def unpack_header(data: bytes, offset: int) -> Header | None:
    """Returns None unless a chunk was written at just this offset."""
    fields = data[: _FIELDS.size]
    if len(data) < HEADER_BYTES or data[_FIELDS.size : HEADER_BYTES] != _seal(fields, offset):
        return None
    mark, version, codec, *rest = _FIELDS.unpack(fields)
    values = (offset, version, codec & ~_LOOSE, *rest, codec >= _LOOSE)
    return Header._make(values) if mark == MARK else None


def _seal(fields: bytes, offset: int) -> bytes:
    """Returns a header's checksum.

    It covers the offset, so a chunk that a plot's data merely contains is not taken for a real one.
    """
    return _SEAL.pack(crc32(fields, crc32(offset.to_bytes(8, "little"))))
