"""The compressed form in which output and samples travel."""

import zlib
from typing import TypeVar

import msgspec

from plotcast.limits import MIB

_LARGEST = 8 * MIB
_Unpacked = TypeVar("_Unpacked", bound="Packed")


class Packed(msgspec.Struct, frozen=True, omit_defaults=True):
    def packed(self, level: int = 1) -> bytes:
        return zlib.compress(msgspec.msgpack.encode(self), level)

    @classmethod
    def unpacked(cls: type[_Unpacked], data: bytes) -> _Unpacked | None:
        """Returns None if the bytes are not valid. What they held then counts as left out."""
        try:
            return msgspec.msgpack.decode(zlib.decompressobj().decompress(data, _LARGEST), type=cls)
        except (zlib.error, msgspec.DecodeError, UnicodeError):
            return None
