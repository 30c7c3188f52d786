"""The envelope of every message, as docs/wire.md specifies it."""

import struct
from collections.abc import Sequence
from zlib import crc32

import msgspec

from plotcast.errors import MessageError
from plotcast.limits import MIB
from plotcast.protocol import compression
from plotcast.protocol.decoding import Header, decode_header

VERSION = 1
TOPIC_BYTES = 16
MAX_MESSAGE_BYTES = 8 * MIB

_MAGIC = b"PC"
# topic, magic, version, codec, header length, body length, checksum
_PREFIX = struct.Struct(f"<{TOPIC_BYTES}s2sBBIII")
_LEAD = struct.Struct(f"<{TOPIC_BYTES}s2sB")  # No later version may change this part.
_encode = msgspec.msgpack.Encoder().encode


def pack(topic: bytes, header: msgspec.Struct, buffers: Sequence[memoryview] = ()) -> bytes:
    encoded = _encode(header)
    codec, body = compression.compress(memoryview(b"".join(buffers)), compression.FOR_MESSAGES)
    checksum = crc32(body, crc32(encoded))
    prefix = _PREFIX.pack(topic, _MAGIC, VERSION, codec, len(encoded), len(body), checksum)
    return b"".join((prefix, encoded, body))


def unpack(
    message: bytes | memoryview, decoder: "msgspec.msgpack.Decoder[Header]"
) -> tuple[Header, memoryview]:
    """Returns a message's header and its uncompressed body. Raises MessageError with the cause."""
    view = memoryview(message)
    _check_lead(view)
    if len(view) < _PREFIX.size:
        raise MessageError(f"truncated: only {len(view)} bytes arrived")
    _, _, _, codec, header_bytes, body_bytes, checksum = _PREFIX.unpack_from(view)
    declared = _PREFIX.size + header_bytes + body_bytes
    if (size := max(declared, len(view))) > MAX_MESSAGE_BYTES:
        raise MessageError(f"oversized: {size:,} bytes; the limit is {MAX_MESSAGE_BYTES:,}")
    if len(view) < declared:
        raise MessageError(f"truncated: {len(view):,} of {declared:,} bytes arrived")
    content = view[_PREFIX.size :]
    if len(view) > declared or crc32(content) != checksum:
        raise MessageError("corrupt: its checksum does not match")
    header = decode_header(decoder, content[:header_bytes])
    return header, compression.decompress(codec, content[header_bytes:], MAX_MESSAGE_BYTES)


def _check_lead(view: memoryview) -> None:
    if len(view) < _LEAD.size:
        return
    _, magic, version = _LEAD.unpack_from(view)
    if magic != _MAGIC or version == 0:
        raise MessageError("corrupt: it is not a plotcast message")
    if version > VERSION:
        raise MessageError(
            f"newer format: it has wire version {version} and this plotcast reads {VERSION}; "
            "upgrade plotcast here"
        )
