"""How a chunk describes a bundle, and how readers see that as ordinary parts."""

import functools
import weakref
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
import numpy as np

from plotcast.errors import MessageError
from plotcast.limits import MIB
from plotcast.plots import Scalar
from plotcast.plots.series import POINT, POINT_BYTES
from plotcast.protocol.decoding import decode_columns, decode_header
from plotcast.protocol.encoding import encode_columns
from plotcast.protocol.messages import Stretch, Stretches
from plotcast.recordings.chunks import LARGEST_BLOCK, Bundled, Packed, Part
from plotcast.recordings.codecs import from_zstd, to_zstd
from plotcast.store.bundles import Bundle, Roster, firsts_of
from plotcast.store.tally import PlotName, Tally

MOST_NAMES = 8192
_LARGEST_UNPACKED = 20 * MIB
_MOST_LAYOUTS = 32
_NAMES = msgspec.msgpack.Decoder(list[PlotName])
_STRETCHES = msgspec.msgpack.Decoder(Stretches)
# A job's chunks have the same names time after time, which are packed only once.
_packed_names: weakref.WeakKeyDictionary[Roster, dict[bytes, Packed]] = weakref.WeakKeyDictionary()


def describe(bundle: Bundle) -> Bundled:
    known, key = _packed_names.setdefault(bundle.roster, {}), bundle.numbers.tobytes()
    if (names := known.get(key)) is None:
        if len(known) >= _MOST_LAYOUTS:
            known.clear()
        names = known[key] = _pack(bundle.names)
    steps = bundle.points["step"]
    stretches = _pack(encode_columns(bundle, np.arange(len(bundle))))
    return Bundled(names, stretches, int(steps.min()), int(steps.max()), len(steps))


class BundleParts(Sequence[Part]):
    """The parts of a bundle's chunk. They are made only for a reader that goes through them."""

    def __init__(self, described: Bundled) -> None:
        """Raises MessageError if the description is not valid."""
        self.described, self.roster = described, _roster(described.names)
        stretches = decode_header(_STRETCHES, _unpack(described.stretches))
        is_fitting = (stretches.size, stretches.rows) == (len(self.roster), described.count)
        if not is_fitting or described.count * POINT_BYTES > LARGEST_BLOCK:
            raise MessageError("corrupt: its names do not fit its points")
        _, self.starts, self.counts, self.implicit = decode_columns(stretches)

    def __len__(self) -> int:
        return len(self.roster)

    def __getitem__(self, position: Any) -> Any:
        start, count = self.starts.item(position), self.counts.item(position)
        name, implicit = self.roster.names[position], self.implicit.item(position)
        tally = Tally(name, Scalar.kind, start + count, 0, implicit)
        low, high = self.described.low, self.described.high
        return Part(tally, Stretch(start, start + count, count), low, high)

    def __iter__(self) -> Iterator[Part]:
        return map(self.__getitem__, range(len(self)))

    def find(self, name: str) -> tuple[Part, slice] | None:
        """Returns the part of one scalar, and the place of its bytes in the body."""
        if (position := self.roster.numbers.get(name)) is None:
            return None
        first = self._firsts.item(position)
        end = first + self.counts.item(position)
        return self[position], slice(first * POINT_BYTES, end * POINT_BYTES)

    def bundle(self, body: memoryview) -> Bundle:
        numbers, points = np.arange(len(self)), np.frombuffer(body, POINT)
        return Bundle(self.roster, numbers, self.starts, self.counts, self.implicit, points)

    @functools.cached_property
    def _firsts(self) -> Any:
        return firsts_of(self.counts)


parts_of = functools.lru_cache(maxsize=64)(BundleParts)
"""Scalars are read one at a time, and neighbours share their chunks."""


@functools.lru_cache(maxsize=_MOST_LAYOUTS)
def _roster(names: Packed) -> Roster:
    roster = Roster(decode_header(_NAMES, _unpack(names)))
    if len(roster) > MOST_NAMES or len(roster.numbers) < len(roster):
        raise MessageError("corrupt: its names are too many, or not distinct")
    return roster


def _pack(value: object) -> Packed:
    raw = msgspec.msgpack.encode(value)
    return Packed(len(raw), to_zstd(raw))


def _unpack(packed: Packed) -> memoryview:
    if packed.size > _LARGEST_UNPACKED:
        raise MessageError(f"oversized: its description expands to {packed.size:,} bytes")
    return from_zstd(packed.data, packed.size)
