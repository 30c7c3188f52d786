"""The contents at the end of a closed file: each plot's summary, and where each scalar lies."""

import functools
import struct
from collections.abc import Callable
from typing import Any

import msgspec
import numpy as np

from plotcast.errors import MessageError
from plotcast.limits import MIB
from plotcast.plots import KINDS, Scalar
from plotcast.plots.series import POINT, is_system
from plotcast.protocol.decoding import decode_header
from plotcast.protocol.messages import Stretch
from plotcast.recordings.chunks import Packed, Part, Status
from plotcast.recordings.codecs import from_zstd, to_zstd
from plotcast.store.summaries import SUMMARY_STRUCT, Layout, Summaries, Summary
from plotcast.store.tally import KindName, PlotName, Tally

_LARGEST = 128 * MIB
_COUNTS = 6  # This many fields at the start of a summary are counts.
_LARGEST_COUNT = 2**62
_NOTHING = Summary()


class _Fields(msgspec.Struct, frozen=True, omit_defaults=True):
    plots: bytes
    summaries: bytes
    chunks: bytes
    whole: bool = False
    nonfinite: frozenset[PlotName] = frozenset()


_FIELDS = msgspec.msgpack.Decoder(_Fields)
_PLOTS = msgspec.msgpack.Decoder(dict[PlotName, KindName])


class Contents(Summaries):
    """A file's summaries, with the offsets of each scalar's chunks."""

    def __init__(self, packed: Packed) -> None:
        """Raises MessageError if they are not valid."""
        if packed.size > _LARGEST:
            raise MessageError(f"oversized: its contents have {packed.size:,} bytes")
        fields = decode_header(_FIELDS, from_zstd(packed.data, packed.size))
        (layout, are_known), rows = _layout(fields.plots), fields.summaries
        if len(rows) != len(layout) * SUMMARY_STRUCT.size or not fields.nonfinite <= layout.keys():
            raise MessageError("corrupt: its contents do not fit its plots")
        words = np.frombuffer(rows, "<u8").reshape(-1, SUMMARY_STRUCT.size // 8)
        if rows and words[:, :_COUNTS].max() > _LARGEST_COUNT:
            raise MessageError("corrupt: its contents count too much")
        super().__init__(layout, rows, fields.nonfinite)
        self.is_complete = fields.whole and are_known
        """No scalar that the job logged lacks a point, and no kind is of a later release."""
        self._chunks = fields.chunks

    def series(self, name: str) -> tuple[Tally, int, tuple[int, ...]]:
        """Returns a scalar's tally, how many points the file has, and its chunks' offsets."""
        own, offsets = self.of(name), tuple[int, ...]()
        if (own.first_chunk + own.chunks) * 8 <= len(self._chunks):
            offsets = struct.unpack_from(f"<{own.chunks}Q", self._chunks, own.first_chunk * 8)
        tally = Tally(name, self.layout[name][1], own.logged, own.dropped, own.implicit)
        return tally, own.held, offsets


def tallies_of(status: Status, wanted: Callable[[str], bool] | None = None) -> list[Tally]:
    """Returns a status's tallies, and the wanted ones of its contents. Raises MessageError."""
    if status.contents is None:
        return status.tallies
    contents = Contents(status.contents)
    return [*map(contents.tally, filter(wanted, contents.layout)), *status.tallies]


@functools.lru_cache(maxsize=64)
def _layout(plots: bytes) -> tuple[Layout, bool]:
    """Returns the layout, which the files of a sweep share, and whether all its kinds are known."""
    kinds = decode_header(_PLOTS, plots)
    layout = {name: (row, kind) for row, (name, kind) in enumerate(kinds.items())}
    return layout, all(kind in KINDS for kind in kinds.values())


class ContentsBuilder:
    """Works out a file's contents from each sealed part, as that is written."""

    def __init__(self) -> None:
        self._summaries: dict[str, Summary] = {}
        self._offsets: dict[str, list[int]] = {}

    def add(self, offset: int, part: Part, data: memoryview) -> None:
        """Counts a part of the chunk at `offset`. For a scalar, `data` begins with its points."""
        name = part.tally.name
        known = self._summaries.get(name, _NOTHING)
        if not isinstance(part.content, Stretch):
            self._summaries[name] = known._replace(held=known.held + 1, last_step=part.content.step)
        elif part.content.rows:
            self._summaries[name] = _with_points(known, data, part.content.rows)
            offsets = self._offsets.setdefault(name, [])
            if offsets[-1:] != [offset]:
                offsets.append(offset)

    def moved(self, places: dict[int, int]) -> "ContentsBuilder":
        """Returns the builder for a copy of the file, given each chunk's new offset by its old."""
        copy = ContentsBuilder()
        copy._summaries = dict(self._summaries)
        copy._offsets = {name: [places[at] for at in own] for name, own in self._offsets.items()}
        return copy

    def pack(self, tallies: dict[str, Tally]) -> Packed | None:
        """Returns the contents, or None if they are larger than a reader accepts."""
        rows, chunks, is_whole = [], list[int](), True
        # System metrics go last. They begin at any moment, so runs would differ in their layouts.
        tallies = dict(sorted(tallies.items(), key=lambda pair: is_system(pair[0])))
        for name, tally in tallies.items():
            own, known = self._offsets.get(name, []), self._summaries.get(name, _NOTHING)
            counts = (
                tally.logged,
                tally.dropped,
                tally.implicit,
                known.held,
                len(chunks),
                len(own),
            )
            rows.append(SUMMARY_STRUCT.pack(*counts, *known[_COUNTS:]))
            chunks += own
            if tally.kind == Scalar.kind and not is_system(name):
                is_whole &= known.held == tally.logged + tally.dropped
        fields = _Fields(
            msgspec.msgpack.encode({name: tally.kind for name, tally in tallies.items()}),
            b"".join(rows),
            struct.pack(f"<{len(chunks)}Q", *chunks),
            is_whole,
            frozenset(n for n, s in self._summaries.items() if s.nonfinite and not is_system(n)),
        )
        raw = msgspec.msgpack.encode(fields)
        return Packed(len(raw), to_zstd(raw)) if len(raw) <= _LARGEST else None


def _with_points(known: Summary, data: memoryview, rows: int) -> Summary:
    points: Any = np.frombuffer(data, POINT, rows)
    values = points["value"]
    first, last, lowest, highest = (
        points.item(row)[:2] for row in (0, -1, int(values.argmin()), int(values.argmax()))
    )
    nonfinite = (known.nonfinite_step, known.nonfinite, known.nonfinite_time)
    if not (known.nonfinite or -np.inf < lowest[1] <= highest[1] < np.inf):
        nonfinite = points.item(int(np.isfinite(values).argmin()))
    if known.held:
        first = (known.first_step, known.first)
        # As in numpy, the earlier of two equal values counts, and a NaN beats every number.
        if known.min != known.min or known.min <= lowest[1]:
            lowest = (known.min_step, known.min)
        if known.max != known.max or known.max >= highest[1]:
            highest = (known.max_step, known.max)
    counts = (0, 0, 0, known.held + rows, 0, 0)
    return Summary._make((*counts, *first, *last, *lowest, *highest, *nonfinite))
