"""The chunks of a recording: their envelope, and what they describe."""

import struct
from collections.abc import Sequence
from typing import NamedTuple
from zlib import crc32

import msgspec

from plotcast.limits import MIB
from plotcast.protocol import compression
from plotcast.protocol.messages import Piece, StateName, Stretch
from plotcast.store.attributes import Attributes
from plotcast.store.identity import Identity
from plotcast.store.tally import Count, Step, Tally

VERSION = 1
SUFFIX = ".plotcast"
SIGNATURE = b"\x89plotcast\r\n"
START = SIGNATURE + bytes([VERSION])
MARK = b"\x89PCk"
LARGEST_META = 256 * MIB

# mark, version, codec, meta length, stored length, raw length, checkpoint, two checksums
_FIELDS = struct.Struct("<4sBBIQQQII")
_SEAL = struct.Struct("<I")
HEADER_BYTES = _FIELDS.size + _SEAL.size


class _Meta(msgspec.Struct, frozen=True, omit_defaults=True):
    """Each spells out its tag, so that renaming a class cannot change the format."""


class Part(msgspec.Struct, frozen=True, array_like=True):
    """Some points, or one whole plot object, with the lowest and highest of their steps."""

    tally: Tally
    content: Stretch | Piece
    low: Step
    high: Step


class Data(_Meta, frozen=True, tag="data"):
    """The body is the parts' bytes, in order. A frame has a chunk to itself."""

    parts: list[Part]


class Pointer(msgspec.Struct, frozen=True, array_like=True):
    """To a chunk with `count` values of one plot, or to a table that leads to them."""

    offset: Count
    low: Step
    high: Step
    count: Count


class Listing(msgspec.Struct, frozen=True, array_like=True):
    kind: str
    pointers: list[Pointer]


class Table(_Meta, frozen=True, tag="table"):
    """A node of the offset table. At level 0 it points to data, and above to the level below."""

    level: Count
    plots: dict[str, Listing]


class Status(_Meta, frozen=True, tag="status"):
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


Meta = Data | Table | Status
META: "msgspec.msgpack.Decoder[Meta]" = msgspec.msgpack.Decoder(Meta)


class Header(NamedTuple):
    offset: int
    version: int
    codec: int
    meta_bytes: int
    stored_bytes: int
    raw_bytes: int
    checkpoint: int
    """The offset of the newest one up to here, or 0."""
    meta_checksum: int
    body_checksum: int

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


def pack(offset: int, checkpoint: int, meta: Meta, body: Body) -> list[memoryview]:
    described = msgspec.msgpack.encode(meta)
    sizes = (len(described), len(body.stored), body.raw_bytes)
    checksums = (crc32(described), body.checksum)
    fields = _FIELDS.pack(MARK, VERSION, body.codec, *sizes, checkpoint, *checksums)
    return [memoryview(fields + _seal(fields, offset) + described), body.stored]


def unpack_header(data: bytes, offset: int) -> Header | None:
    """None unless a chunk was written at just this offset."""
    fields = data[: _FIELDS.size]
    if len(data) < HEADER_BYTES or data[_FIELDS.size : HEADER_BYTES] != _seal(fields, offset):
        return None
    mark, *values = _FIELDS.unpack(fields)
    return Header(offset, *values) if mark == MARK else None


def _seal(fields: bytes, offset: int) -> bytes:
    """It covers the offset, so a chunk that a plot's data merely contains is not taken for one."""
    return _SEAL.pack(crc32(fields, crc32(offset.to_bytes(8, "little"))))
