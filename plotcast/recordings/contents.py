"""The contents at the end of a closed file: each plot's summary, and where each scalar lies."""

import functools
import itertools
import struct
from collections.abc import Callable
from typing import Any

import msgspec
import numpy as np

from plotcast.errors import MessageError
from plotcast.limits import MIB
from plotcast.plots import KINDS, Scalar
from plotcast.plots.series import POINT, Points, is_system
from plotcast.protocol.decoding import decode_header
from plotcast.protocol.messages import Stretch
from plotcast.recordings.chunks import Packed, Part, Status
from plotcast.recordings.codecs import from_zstd, to_zstd
from plotcast.store.bundles import Bundle, Ints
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
            self._add_points(
                name, offset, _summary_of(np.frombuffer(data, POINT, part.content.rows))
            )

    def add_bundle(self, offset: int, bundle: Bundle) -> None:
        for name, summary in zip(bundle.names, _summaries_of(bundle), strict=True):
            self._add_points(name, offset, summary)

    def _add_points(self, name: str, offset: int, new: Summary) -> None:
        known = self._summaries.get(name)
        self._summaries[name] = _joined(known, new) if known and known.held else new
        offsets = self._offsets.setdefault(name, [])
        if offsets[-1:] != [offset]:
            offsets.append(offset)

    def moved(self, places: dict[int, int]) -> "ContentsBuilder":
        """Returns the builder for a copy of the file, given each chunk's new offset by its old."""
        copy = ContentsBuilder()
        copy._summaries = dict(self._summaries)
        copy._offsets = {name: [places[at] for at in own] for name, own in self._offsets.items()}
        return copy

    def pack(self, tallies: list[Tally]) -> Packed | None:
        """Returns the contents, or None if they are larger than a reader accepts."""
        rows, chunks, is_whole = [], list[int](), True
        # System metrics go last. They begin at any moment, so runs would differ in their layouts.
        tallies = sorted(tallies, key=lambda tally: is_system(tally.name))
        for tally in tallies:
            name = tally.name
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
            msgspec.msgpack.encode({tally.name: tally.kind for tally in tallies}),
            b"".join(rows),
            struct.pack(f"<{len(chunks)}Q", *chunks),
            is_whole,
            frozenset(n for n, s in self._summaries.items() if s.nonfinite and not is_system(n)),
        )
        raw = msgspec.msgpack.encode(fields)
        return Packed(len(raw), to_zstd(raw)) if len(raw) <= _LARGEST else None


def _summary_of(points: Points) -> Summary:
    values = points["value"]
    first, last, lowest, highest = (
        points.item(row)[:2] for row in (0, -1, int(values.argmin()), int(values.argmax()))
    )
    nonfinite: Any = (0, 0.0, 0.0)
    if not -np.inf < lowest[1] <= highest[1] < np.inf:
        nonfinite = points.item(int(np.isfinite(values).argmin()))
    return Summary._make((0, 0, 0, len(points), 0, 0, *first, *last, *lowest, *highest, *nonfinite))


def _summaries_of(bundle: Bundle) -> list[Summary]:
    """Returns what `_summary_of` would for each stretch."""
    points, firsts, counts = bundle.points, bundle.firsts, bundle.counts
    steps, values = points["step"], points["value"].copy()

    def first_rows(extreme: np.ufunc) -> Ints:
        with np.errstate(invalid="ignore"):
            is_extreme = values == extreme.reduceat(values, firsts).repeat(counts)
        rows = np.append(is_extreme.nonzero()[0], 0)  # A stretch with a NaN has none.
        return rows[rows[:-1].searchsorted(firsts)]

    ends = (firsts, firsts + counts - 1, first_rows(np.minimum), first_rows(np.maximum))
    columns = [column[rows].tolist() for rows in ends for column in (steps, values)]
    none = itertools.repeat(0)
    summaries = list(map(Summary, none, none, none, counts.tolist(), none, none, *columns))
    for position in np.flatnonzero(~np.logical_and.reduceat(np.isfinite(values), firsts)).tolist():
        summaries[position] = _summary_of(np.frombuffer(bundle.stretch(position).data, POINT))
    return summaries


def _joined(known: Summary, new: Summary) -> Summary:
    # As in numpy, the earlier of two equal values counts, and a NaN beats every number.
    low = known if known.min != known.min or known.min <= new.min else new
    high = known if known.max != known.max or known.max >= new.max else new
    failed = known if known.nonfinite else new
    return Summary(
        *(0, 0, 0, known.held + new.held, 0, 0),
        *(known.first_step, known.first, new.last_step, new.last),
        *(low.min_step, low.min, high.max_step, high.max),
        *(failed.nonfinite_step, failed.nonfinite, failed.nonfinite_time),
    )
