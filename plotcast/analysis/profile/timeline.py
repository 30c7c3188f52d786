"""Joins the samples of a run's workers, and adds up those of a range of steps or of time."""

import copy
import functools
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from plotcast.analysis.carriers import Carrier, carriers_of
from plotcast.analysis.profile.breakdown import BLOCKS, Breakdown, Frame, Stack
from plotcast.analysis.profile.steps import Floats, StepClock, clock_of
from plotcast.limits import MIB
from plotcast.plots.series import SAMPLES_NAME
from plotcast.store.runs import Runs, natural_order
from plotcast.store.samples import TICK_SECONDS, Piece
from plotcast.store.traces import TraceCatalog
from plotcast.support import notices

_FEWEST_STEPPING_SAMPLES = 10
_CACHE_BYTES, _FRAME_BYTES, _DEEPEST = 64 * MIB, 300, 64

_Mask = NDArray[np.bool_]


class _Bins(NamedTuple):
    """A Piece as arrays. The first four have an entry for each bin, and the rest for each count."""

    table: str
    known: int
    frames: list[tuple[int, Frame]]
    child_seconds: float
    starts: Floats
    ends: Floats
    samples: Floats
    sizes: NDArray[np.int64]
    stacks: NDArray[np.int32]
    ticks: NDArray[np.int32]


class _Table(NamedTuple):
    """The pieces that share their frames, which are all of one process."""

    worker: str
    frames: list[tuple[int, Frame]]
    pieces: list[tuple[_Bins, Carrier]]

    def stack(self, number: int) -> Stack:
        frames: list[Frame] = []
        while number and len(frames) < _DEEPEST:
            number, frame = self.frames[number - 1]
            frames.append(frame)
        return tuple(reversed(frames))


class _PieceCache:
    """Keeps unpacked pieces, since a viewer asks for the same ones again and again."""

    def __init__(self) -> None:
        self._pieces: dict[bytes, _Bins | None] = {}
        self._nbytes = 0

    def get(self, packed: bytes) -> _Bins | None:
        if packed in self._pieces:
            return self._pieces[packed]
        if self._nbytes > _CACHE_BYTES:
            self._pieces, self._nbytes = {}, 0
        bins = self._pieces[packed] = _bins_of(packed)
        self._nbytes += len(packed) + 4 * _FRAME_BYTES
        if bins:
            self._nbytes += 8 * len(bins.stacks) + 32 * len(bins.starts)
            self._nbytes += sum(_FRAME_BYTES + len(frame.file) for _, frame in bins.frames)
        return bins


_cache = _PieceCache()


def profiled_workers(registry: Runs, run_id: str) -> list[str]:
    """Returns the names under which a run may have samples."""
    return sorted({carrier.worker for carrier in _carriers(registry, run_id)}, key=natural_order)


def samples_revision(catalog: TraceCatalog, run_id: str) -> object:
    """Returns a value that changes whenever a run has new samples, and is empty if it has none."""
    presences = (carrier.presence for carrier in _carriers(catalog.runs, run_id))
    held = ((p.about.samples, catalog.packed_count(p.identity.id, SAMPLES_NAME)) for p in presences)
    return [pair for pair in held if any(pair)]


class Timeline:
    """The samples of one worker, or of all of a run, as they are now."""

    def __init__(
        self,
        catalog: TraceCatalog,
        run_id: str,
        worker: str | None = None,
        registry: Runs | None = None,
    ) -> None:
        """Raises KeyError. If the catalog has only some runs of a `registry`, give that too."""
        registry = registry or catalog.runs
        workers = profiled_workers(registry, run_id)
        if worker is not None and worker not in workers:
            known = notices.listed(workers, 8)
            raise KeyError(f"run {registry.label(run_id)} has no worker {worker!r}; it has {known}")
        carriers = [c for c in _carriers(registry, run_id) if worker in (None, c.worker)]
        self._tables = list(_tables(catalog, carriers))
        # Steps are read only once they are needed. A rank that logs none keeps step with the first.
        logged = functools.cache(lambda name: clock_of(catalog, (run_id, name)))
        first = functools.cache(lambda: next(filter(None, map(logged, workers)), None))
        self._clock_of: Callable[[str], StepClock | None] = lambda name: logged(name) or first()

    def by_worker(self) -> dict[str, "Timeline"]:
        """Returns a Timeline for each worker that has samples."""
        found: dict[str, Timeline] = {}
        for table in sorted(self._tables, key=lambda table: natural_order(table.worker)):
            if table.worker not in found:
                found[table.worker] = copy.copy(self)
                found[table.worker]._tables = []
            found[table.worker]._tables.append(table)
        return found

    def has_waited_for(self, cause: str) -> bool:
        frames = (frame for table in self._tables for _, frame in table.frames)
        return Frame("w", 0, cause, "") in frames

    @property
    def has_samples(self) -> bool:
        return bool(self._tables)

    @property
    def times(self) -> tuple[float, float]:
        """When its steps began and ended, or else its samples. Ask only if it `has_samples`."""
        spans = [(c.times[0], c.times[-1]) for c in self._clocks.values()] or [
            (table.pieces[0][0].starts[0], table.pieces[-1][0].ends[-1]) for table in self._tables
        ]
        return float(min(since for since, _ in spans)), float(max(until for _, until in spans))

    @property
    def steps(self) -> tuple[int, int] | None:
        """The first and the last step that were logged, or None if the job logs none."""
        clocks = self._clocks.values()
        return (min(c.first for c in clocks), max(c.last for c in clocks)) if clocks else None

    def of_steps(self, first: float | None = None, last: float | None = None) -> Breakdown:
        """Covers the time from when `first` was logged to when `last` was.

        With neither, that is all steps, or all time if the job logs none. With only a `last` that
        is the job's first step, it is the job's start. Raises ValueError for a range of no steps.
        """
        is_whole = first is None and last is None
        low, high = -math.inf if first is None else first, math.inf if last is None else last
        if not is_whole and self._tables and self.steps is None:
            raise ValueError("it has logged no steps to choose from; leave the steps out")
        if not low < high:
            raise ValueError(
                f"the first step must be below the last, but they are {low} and {high}"
            )
        spans = {name: (c.time_of(low), c.time_of(high)) for name, c in self._clocks.items()}
        if first is None and self.steps and high <= self.steps[0]:
            return self._sum({name: (-math.inf, until) for name, (_, until) in spans.items()}, {})
        found = self._sum(spans, self._clocks)
        if is_whole and found.samples < _FEWEST_STEPPING_SAMPLES:
            whole = self.whole()
            # A job may log all its points at once, when its work is done.
            return whole if found.samples < whole.samples / 10 else found
        return found if found.samples else self._sum(spans, self._clocks, is_partial=True)

    def of_times(self, since: float, until: float) -> Breakdown:
        """Covers that span of Unix time, as far as the job was making steps, if it logs any."""
        return self._sum({table.worker: (since, until) for table in self._tables}, self._clocks)

    def whole(self) -> Breakdown:
        """Covers all time, with the job's start and end. It has shares, and no seconds a step."""
        return self._sum({table.worker: (-math.inf, math.inf) for table in self._tables}, {})

    @property
    def _clocks(self) -> dict[str, StepClock]:
        names = (table.worker for table in self._tables)
        return {name: clock for name in names if (clock := self._clock_of(name))}

    def _sum(
        self,
        spans: dict[str, tuple[float, float]],
        clocks: dict[str, StepClock],
        *,
        is_partial: bool = False,
    ) -> Breakdown:
        """Takes the bins that lie inside a worker's span, or if `is_partial`, that overlap it."""
        chosen: list[tuple[_Table, list[tuple[_Bins, _Mask]]]] = []
        for table in (table for table in self._tables if table.worker in spans):
            (since, until), clock, own = spans[table.worker], clocks.get(table.worker), []
            for bins, carrier in table.pieces:
                if since < until and bins.starts[0] < until and bins.ends[-1] > since:
                    edges = (bins.ends, bins.starts) if is_partial else (bins.starts, bins.ends)
                    mask = (edges[0] >= since) & (edges[1] <= until)
                    mask &= (bins.starts >= carrier.since) & (bins.starts < carrier.until)
                    mask &= clock.is_stepping(bins.starts, bins.ends) if clock else True
                    own += [(bins, mask)] if mask.any() else []
            chosen += [(table, own)] if own else []
        return _breakdown(chosen, clocks)


def _breakdown(
    chosen: list[tuple[_Table, list[tuple[_Bins, _Mask]]]], clocks: dict[str, StepClock]
) -> Breakdown:
    since = min((own[0][0].starts[own[0][1]][0] for _, own in chosen), default=0.0)
    until = max((own[-1][0].ends[own[-1][1]][-1] for _, own in chosen), default=0.0)
    stacks: dict[Stack, Floats] = {}
    made, samples, child_samples, steps = np.zeros(BLOCKS), 0.0, 0.0, []
    for table, own in chosen:
        clock, ticks = clocks.get(table.worker), np.zeros((len(table.frames) + 1, BLOCKS))
        for bins, mask in own:
            place = (bins.starts - since) / max(TICK_SECONDS, until - since)
            blocks = (place * BLOCKS).astype(np.int64).clip(0, BLOCKS - 1)
            rows = mask.repeat(bins.sizes)
            np.add.at(ticks, (bins.stacks[rows], blocks.repeat(bins.sizes)[rows]), bins.ticks[rows])
            samples += bins.samples[mask].sum()
            if clock:
                np.add.at(
                    made, blocks[mask], clock.steps_between(bins.starts[mask], bins.ends[mask])
                )
        for number in np.flatnonzero(ticks.any(axis=1)):
            stack, seconds = table.stack(int(number)), ticks[number] * TICK_SECONDS
            stacks[stack] = stacks.get(stack, 0) + seconds
            child_samples += seconds.sum() / own[0][0].child_seconds * (stack[0].kind == "c")
        steps += [clock.step_at(since), clock.step_at(until)] if clock else []
    workers = len({table.worker for table, _ in chosen})
    covered = (min(steps), max(steps)) if steps else None
    return Breakdown(stacks, made, (float(samples), float(child_samples)), workers, covered)


def _carriers(registry: Runs, run_id: str) -> list[Carrier]:
    return [carrier for carrier in carriers_of(registry, run_id) if not carrier.is_helper]


def _tables(catalog: TraceCatalog, carriers: list[Carrier]) -> Iterator[_Table]:
    """Yields the pieces of each process, as a table.

    A Publisher and a stand-in may each have had a piece, at different stages. The longer counts.
    """
    found: dict[str, dict[float, tuple[_Bins, Carrier]]] = {}
    for carrier in carriers:
        presence = carrier.presence
        values = (*catalog.packed(presence.identity.id, SAMPLES_NAME), presence.about.samples)
        for bins in filter(None, map(_cache.get, filter(None, values))):
            pieces = found.setdefault(bins.table, {})
            known = pieces.get(bins.starts[0])
            if known is None or len(bins.starts) > len(known[0].starts):
                pieces[bins.starts[0]] = bins, carrier
    for pieces in found.values():
        ordered = sorted(pieces.values(), key=lambda pair: (pair[0].known, pair[0].starts[0]))
        table = _Table(ordered[0][1].worker, [], [])
        for bins, carrier in ordered:
            if bins.known > len(table.frames):  # A piece is lost, and with it frames of the rest.
                break
            table.frames.extend(bins.frames[len(table.frames) - bins.known :])
            table.pieces.append((bins, carrier))
        if table.pieces:
            yield table


def _bins_of(packed: bytes) -> _Bins | None:
    if (piece := Piece.unpacked(packed)) is None or not piece.stacks:
        return None
    pauses, lengths, samples, sizes = np.array(piece.bins, np.int64).T
    ends = piece.start + (pauses + lengths).cumsum()
    sums = np.append(0, np.cumsum(piece.stacks))
    stacks = sums[1:] - sums[sizes.cumsum() - sizes].repeat(sizes)
    if stacks.min() < 1 or stacks.max() > min(2**31 - 1, piece.known + len(piece.frames)):
        return None
    return _Bins(
        piece.table,
        piece.known,
        [(f.caller, Frame(f.kind, f.line, f.function, f.file)) for f in piece.frames],
        piece.child_ticks * TICK_SECONDS,
        (ends - lengths) * TICK_SECONDS,
        ends * TICK_SECONDS,
        samples.astype(np.float64),
        sizes,
        stacks.astype(np.int32),
        np.array(piece.ticks, np.int32),
    )
