"""The contents at the end of a closed file: each plot's summary, and where each scalar lies."""

import functools
import struct
from array import array
from collections.abc import Callable
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from plotcast.errors import MessageError
from plotcast.limits import MIB
from plotcast.plots import KINDS, Scalar
from plotcast.plots.series import POINT, SYSTEM_PREFIX, Points
from plotcast.protocol.decoding import decode_header
from plotcast.protocol.messages import Stretch
from plotcast.recordings.chunks import Packed, Part, Status
from plotcast.recordings.codecs import from_zstd, to_zstd
from plotcast.recordings.tallies import Tallies
from plotcast.store.bundles import FEWEST_NAMES, Bundle, Ints, firsts_of
from plotcast.store.summaries import SUMMARY_ROW, SUMMARY_STRUCT, Layout, Summaries, Summary
from plotcast.store.tally import KindName, PlotName, Tally

_LARGEST = 128 * MIB
_COUNTS = 6  # This many fields at the start of a summary are counts.
_LARGEST_COUNT = 2**62
_UNFOLDED_PER_PLOT, _FEW_UNFOLDED = 2, 4096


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

    @property
    def is_bundled(self) -> bool:
        """Tells whether most scalars share their chunks with many others."""
        offsets = np.frombuffer(self._chunks, "<u8", len(self._chunks) // 8)
        return len(np.unique(offsets)) * FEWEST_NAMES < len(offsets)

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
    """Works out a file's contents from each sealed part, as that is written.

    Each part's summary is appended to a list. Those of one plot are folded into one later, for all
    plots at once. A part must be counted in `tallies` before it is added.
    """

    def __init__(self, tallies: Tallies | None = None) -> None:
        self.tallies = Tallies() if tallies is None else tallies
        self._summaries, self._summarised = bytearray(), array("q")  # with their plots' numbers
        self._offsets, self._placed = array("q"), array("q")  # chunks, with their plots' numbers

    def add(self, offset: int, part: Part, data: memoryview) -> None:
        """Counts a part of the chunk at `offset`. For a scalar, `data` begins with its points."""
        number = self.tallies.roster.numbers[part.tally.name]
        if not isinstance(part.content, Stretch):
            summary = Summary(held=1, last_step=part.content.step)
        elif part.content.rows:
            summary = _summary_of(np.frombuffer(data, POINT, part.content.rows))
            self._offsets.append(offset)
            self._placed.append(number)
        else:
            return
        self._summaries += SUMMARY_STRUCT.pack(*summary)
        self._summarised.append(number)
        self._fold_if_many()

    def add_bundle(self, offset: int, bundle: Bundle) -> None:
        numbers = self.tallies.roster.translate(bundle).tobytes()
        self._summaries += _summaries_of(bundle).tobytes()
        self._summarised.frombytes(numbers)
        self._offsets += array("q", [offset]) * len(bundle)
        self._placed.frombytes(numbers)
        self._fold_if_many()

    def moved(self, places: dict[int, int]) -> "ContentsBuilder":
        """Returns the builder for a copy of the file, given each chunk's new offset by its old."""
        copy = ContentsBuilder(self.tallies)
        copy._summaries, copy._summarised = self._summaries[:], self._summarised[:]
        old, new = np.array(sorted(places.items()), np.int64).reshape(-1, 2).T
        copy._offsets = array("q", new[old.searchsorted(self._offsets)].tobytes())
        copy._placed = self._placed[:]
        return copy

    def pack(self) -> Packed | None:
        """Returns the contents, or None if they are larger than a reader accepts."""
        names, kinds = self.tallies.roster.names, self.tallies.kinds
        rows, (numbers, folded) = np.zeros(len(names), SUMMARY_ROW), self._fold()
        rows[numbers] = folded
        rows["logged"], rows["dropped"], rows["implicit"] = self.tallies.table().T
        is_system = np.array([name.startswith(SYSTEM_PREFIX) for name in names], bool)
        # System metrics go last. They begin at any moment, so runs would differ in their layouts.
        order = is_system.argsort(kind="stable")
        rows, is_system, plots = rows[order], is_system[order], order.tolist()
        placed, offsets = order.argsort()[np.array(self._placed)], np.array(self._offsets, "<u8")
        by_plot = placed.argsort(kind="stable")
        placed, offsets = placed[by_plot], offsets[by_plot]
        is_new = (np.diff(placed, prepend=-1) != 0) | (offsets != np.roll(offsets, 1))
        rows["chunks"] = np.bincount(placed[is_new], minlength=len(rows))
        rows["first_chunk"] = firsts_of(rows["chunks"])
        lacking = order[(rows["held"] != rows["logged"] + rows["dropped"]) & ~is_system]
        fields = _Fields(
            msgspec.msgpack.encode({names[plot]: kinds[plot] for plot in plots}),
            rows.tobytes(),
            offsets[is_new].tobytes(),
            all(kinds[plot] != Scalar.kind for plot in lacking),
            frozenset(self.tallies.roster.at(order[(rows["nonfinite"] != 0) & ~is_system])),
        )
        raw = msgspec.msgpack.encode(fields)
        return Packed(len(raw), to_zstd(raw)) if len(raw) <= _LARGEST else None

    def _fold_if_many(self) -> None:
        if len(self._summarised) > _FEW_UNFOLDED + _UNFOLDED_PER_PLOT * len(self.tallies):
            numbers, folded = self._fold()
            self._summaries = bytearray(folded.tobytes())
            self._summarised = array("q", numbers.tobytes())

    def _fold(self) -> tuple[Ints, NDArray[np.void]]:
        """Returns the numbers of the plots that have summaries, and one summary for each."""
        numbers, parts = np.array(self._summarised), np.frombuffer(self._summaries, SUMMARY_ROW)
        order = numbers.argsort(kind="stable")
        numbers, firsts, counts = np.unique(numbers[order], return_index=True, return_counts=True)
        if len(numbers) == len(parts):
            return numbers, parts.take(order)
        parts = parts.take(order)
        folded = parts.take(firsts)
        folded["held"] = np.add.reduceat(parts["held"], firsts)
        for field, rows in (
            ("last", firsts + counts - 1),
            ("min", _first_extremes(np.minimum, parts["min"], firsts, counts)),
            ("max", _first_extremes(np.maximum, parts["max"], firsts, counts)),
            ("nonfinite", _first_extremes(np.maximum, parts["nonfinite"] != 0, firsts, counts)),
        ):
            for column in (own for own in Summary._fields if own.startswith(field)):
                folded[column] = parts[column][rows]
        return numbers, folded


def _summary_of(points: Points) -> Summary:
    values = points["value"]
    first, last, lowest, highest = (
        points.item(row)[:2] for row in (0, -1, int(values.argmin()), int(values.argmax()))
    )
    nonfinite: Any = (0, 0.0, 0.0)
    if not -np.inf < lowest[1] <= highest[1] < np.inf:
        nonfinite = points.item(int(np.isfinite(values).argmin()))
    return Summary._make((0, 0, 0, len(points), 0, 0, *first, *last, *lowest, *highest, *nonfinite))


def _summaries_of(bundle: Bundle) -> NDArray[np.void]:
    """Returns what `_summary_of` would for each stretch."""
    points, firsts, counts = bundle.points, bundle.firsts, bundle.counts
    summaries, values = np.zeros(len(bundle), SUMMARY_ROW), points["value"].copy()
    summaries["held"] = counts
    for field, rows in (
        ("first", firsts),
        ("last", firsts + counts - 1),
        ("min", _first_extremes(np.minimum, values, firsts, counts)),
        ("max", _first_extremes(np.maximum, values, firsts, counts)),
    ):
        summaries[f"{field}_step"], summaries[field] = points["step"][rows], values[rows]
    if not (is_finite := np.isfinite(values)).all():
        rows = _first_extremes(np.minimum, is_finite, firsts, counts)
        fails = ~is_finite[rows]
        summaries[["nonfinite_step", "nonfinite", "nonfinite_time"]][fails] = points[rows[fails]]
    return summaries


def _first_extremes(extreme: np.ufunc, values: NDArray[Any], firsts: Ints, counts: Ints) -> Ints:
    """Returns where each group of values has its extreme.

    As in numpy, the earlier of two equal values counts, and a NaN beats every number.
    """
    with np.errstate(invalid="ignore"):
        is_extreme = (values == extreme.reduceat(values, firsts).repeat(counts)) | np.isnan(values)
    rows: Ints = is_extreme.nonzero()[0]
    return rows[rows.searchsorted(firsts)]
