"""The text of a job's own modules and the versions of its packages, as they travel and are stored.

They are cut into a few *packs*, each the value of one attribute. A recording may hold a *reference*
in place of a pack; see recordings/shared_code.py.
"""

import os
import zlib
from collections.abc import Iterable

import msgspec

from plotcast.limits import MIB

PACKS = ("code", "code1", "code2", "code3", "code4")
"""The keys of the attributes. The first has all but the texts, which more runs have in common."""
_LARGEST = 16 * MIB


class Code(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    texts: dict[str, str] = {}
    """Each module's text, by its path relative to the project."""
    left_out: dict[str, str] = {}
    """For each module without a text, the reason."""
    paths: dict[str, str] = {}
    """The path of each file, by the name that it has in a stack."""
    packages: dict[str, str] = {}
    """The version of each installed package, by the name under which it was imported."""

    def packed(self) -> bytes:
        return zlib.compress(msgspec.msgpack.encode(self, order="deterministic"))

    def path_of(self, file: str) -> str | None:
        return self.paths.get(os.path.normpath(file))

    def line(self, file: str | None, number: int | None) -> str | None:
        """Returns a line of source without its indentation, or None if it was not kept."""
        text = self.texts.get(self.path_of(file or "") or "")
        if text is None or not number or number < 0:
            return None
        lines = text.split("\n", number)
        return lines[number - 1].strip() if len(lines) >= number else None


def unpacked(pack: bytes) -> Code | None:
    """Returns None if the bytes are not valid."""
    try:
        return msgspec.msgpack.decode(zlib.decompressobj().decompress(pack, _LARGEST), type=Code)
    except (zlib.error, msgspec.DecodeError, UnicodeError):
        return None


def joined(parts: Iterable[Code]) -> Code:
    whole = Code()
    for part in parts:
        for field in Code.__struct_fields__:
            getattr(whole, field).update(getattr(part, field))
    return whole
