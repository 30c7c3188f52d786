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
from plotcast.recordings import zstd
from plotcast.recordings.chunks import Packed, Part, Status
from plotcast.store.summaries import SUMMARY_STRUCT, Layout, Summaries, Summary
from plotcast.store.tally import KindName, PlotName, Tally

_LARGEST = 128 * MIB
_COUNTS, _MOST = 6, 2**62  # the first fields of a summary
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
    def __init__(self, packed: Packed) -> None:
        """Raises MessageError."""
        if packed.size > _LARGEST:
            raise MessageError(f"oversized: its contents have {packed.size:,} bytes")
        fields = decode_header(_FIELDS, zstd.decompress(packed.data, packed.size))
        (layout, are_known), rows = _layout(fields.plots), fields.summaries
        if len(rows) != len(layout) * SUMMARY_STRUCT.size or not fields.nonfinite <= layout.keys():
            raise MessageError("corrupt: its contents do not fit its plots")
        if rows and np.frombuffer(rows, "<u8").reshape(len(layout), -1)[:, :_COUNTS].max() > _MOST:
            raise MessageError("corrupt: its contents count too much")
        super().__init__(layout, rows, fields.nonfinite)
        self.is_complete = fields.whole and are_known
        """No scalar that the job logged lacks a point, and no kind is of a later release."""
        self._chunks = fields.chunks

    def offsets(self, summary: Summary) -> tuple[int, ...]:
        """Of a scalar's chunks, in order."""
        if (summary.first_chunk + summary.chunks) * 8 > len(self._chunks):
            return ()
        return struct.unpack_from(f"<{summary.chunks}Q", self._chunks, summary.first_chunk * 8)


def tallies_of(status: Status, wanted: Callable[[str], bool] | None = None) -> list[Tally]:
    """Raises MessageError."""
    if status.contents is None:
        return status.tallies
    contents = Contents(status.contents)
    return [*map(contents.tally, filter(wanted, contents.layout)), *status.tallies]


@functools.lru_cache(maxsize=64)
def _layout(plots: bytes) -> tuple[Layout, bool]:
    kinds = decode_header(_PLOTS, plots)
    layout = {name: (row, kind) for row, (name, kind) in enumerate(kinds.items())}
    return layout, all(kind in KINDS for kind in kinds.values())


class ContentsBuilder:
    """Is given each sealed part as it is written."""

    def __init__(self) -> None:
        self._summaries: dict[str, Summary] = {}
        self._offsets: dict[str, list[int]] = {}

    def add(self, offset: int, part: Part, data: memoryview) -> None:
        """`data` begins with the part's points."""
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
        """For a copy of the file, whose chunks are at those new offsets."""
        copy = ContentsBuilder()
        copy._summaries = dict(self._summaries)
        copy._offsets = {name: [places[at] for at in own] for name, own in self._offsets.items()}
        return copy

    def pack(self, tallies: dict[str, Tally]) -> Packed | None:
        """None if no reader would take it."""
        rows, chunks, is_whole = [], list[int](), True
        # System metrics come at any moment, and runs can share only a layout that is the same.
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
        return Packed(len(raw), zstd.compress(raw)) if len(raw) <= _LARGEST else None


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
