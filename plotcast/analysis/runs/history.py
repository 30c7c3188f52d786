"""Whole series of many runs, and the table that has a row for each run, worker and step.

Whatever keeps a series from being whole becomes a gap of the archive, and so a warning.
"""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from plotcast.analysis.runs.selection import note_missing_values
from plotcast.analysis.runs.wording import nearest
from plotcast.plots import Scalar
from plotcast.plots.style import is_plot
from plotcast.sources.archive import Archive
from plotcast.store.plot_source import PlotSource
from plotcast.store.runs import natural_order
from plotcast.store.tracks import Snapshot, survivors
from plotcast.support.progress import Progress, ignore_progress

Scalars = dict[str, Snapshot]
"""What one worker logged, by name."""
_Steps = NDArray[np.int64]
_Values = NDArray[np.float64]

# Runs that need joining are read together, since each reading has a fixed cost.
_RUNS_AT_ONCE = 32


class WorkerRows(NamedTuple):
    """One worker's part of the table."""

    steps: _Steps
    values: dict[str, _Values]


def scalars_matching(patterns: Sequence[str], kinds: Mapping[str, str]) -> list[str]:
    """Returns the scalars that some names or globs stand for. Raises ValueError if one has none."""
    scalars = sorted((n for n, kind in kinds.items() if kind == Scalar.kind), key=natural_order)
    chosen: list[str] = []
    for pattern in patterns:
        if kinds.get(pattern, Scalar.kind) != Scalar.kind:
            raise ValueError(
                f"{pattern!r} was logged by {kinds[pattern]}(), not scalar(); "
                "use run.load().history(name) for it"
            )
        found = [pattern] if pattern in kinds else [n for n in scalars if fnmatchcase(n, pattern)]
        if not found:
            close = nearest(pattern, scalars)
            hint = f"did you mean {close!r}?" if close else "they have none at all"
            raise ValueError(f"none of these runs has a scalar {pattern!r}; {hint}")
        chosen += found
    return list(dict.fromkeys(chosen)) if patterns else scalars


def whole_scalars(
    archive: Archive,
    run_ids: Sequence[str],
    is_wanted: Callable[[str], bool],
    progress: Progress = ignore_progress,
) -> Iterator[tuple[str, dict[str, Scalars]]]:
    """Yields each run's id with the wanted scalars of each of its workers, in order of rank."""
    wants = functools.cache(lambda name: is_plot(name) and is_wanted(name))
    for start in range(0, len(run_ids), _RUNS_AT_ONCE):
        batch = {run: archive.sealed_plots(run) for run in run_ids[start : start + _RUNS_AT_ONCE]}
        joined = _joined(archive, [run for run, own in batch.items() if own is None], wants)
        for run_id, sources in batch.items():
            by_worker = joined.pop(run_id) if sources is None else _sealed(sources, wants)
            series = (pair for scalars in by_worker.values() for pair in scalars.items())
            note_missing_values(archive, run_id, {n: s.missing for n, s in series if s.missing})
            workers = archive.runs.in_order([(run_id, w) for w, own in by_worker.items() if own])
            yield run_id, {worker: by_worker[worker] for _, worker in workers}
        progress((start + len(batch)) / len(run_ids))


def _sealed(sources: Mapping[str, PlotSource], wants: Callable[[str], bool]) -> dict[str, Scalars]:
    return {
        worker: {
            name: source.read(name)
            for name in filter(wants, source.names())
            if source.outline(name)[0] == Scalar.kind
        }
        for worker, source in sources.items()
    }


def _joined(
    archive: Archive, run_ids: Sequence[str], wants: Callable[[str], bool]
) -> dict[str, dict[str, Scalars]]:
    """Reads the runs that are live, were resumed or lack points, whose lines a catalog joins."""
    found = {run_id: dict[str, Scalars]() for run_id in run_ids}
    for catalog in archive.unthinned(wants, runs=found) if found else ():
        for name in catalog.revisions:
            for trace in catalog.traces(name):
                if trace.kind == Scalar.kind:
                    found[trace.run_id].setdefault(trace.worker, {})[name] = trace.content
    return found


def share_steps(one: Snapshot, other: Snapshot) -> bool:
    """Tells whether a step is the same moment in both series.

    It is, unless the job gave no steps for one of them, which then counts its own, and that count
    does not keep up with the other's points or steps.
    """
    if all(series.implicit < len(series.points) for series in (one, other)):
        return True
    measures = [(len(one.points), len(other.points))]
    if len(one.points) and len(other.points):
        measures += [(one.points["step"].item(-1), other.points["step"].item(-1))]
    return all(max(pair) <= 1.1 * min(pair) + 1 for pair in measures)


def rows_of(scalars: Scalars, thin_to: int | None) -> WorkerRows:
    """Lays a worker's scalars side by side, in order of step. Where one has no point, it has NaN.

    A step that was logged again gets a further row, in which each scalar has its next point there.
    """
    own_steps = [scalar.points["step"] for scalar in scalars.values()]
    steps = own_steps[0].copy()
    values = {name: scalar.points["value"] for name, scalar in scalars.items()}
    places: dict[str, NDArray[np.intp]] = {}
    if all(np.array_equal(steps, own) for own in own_steps[1:]) and (steps[:-1] <= steps[1:]).all():
        table = {name: own.copy() for name, own in values.items()}
    else:
        steps, rows = _merged(own_steps)
        places = dict(zip(scalars, rows, strict=True))
        table = {name: np.full(len(steps), np.nan) for name in scalars}
        for name, column in table.items():
            column[places[name]] = values[name]
    if thin_to is not None and len(steps) > thin_to:
        kept = _thinned(table, places, len(steps), thin_to)
        steps, table = steps[kept], {name: column[kept] for name, column in table.items()}
    return WorkerRows(steps, table)


def _merged(all_steps: Sequence[_Steps]) -> tuple[_Steps, list[NDArray[np.intp]]]:
    """Returns the step of each row, and the row of each point of each series."""
    distinct = np.unique(np.concatenate(all_steps))
    heights, places = np.zeros(len(distinct), np.intp), []
    for steps in all_steps:
        order = steps.argsort(kind="stable")
        ascending, repeats = steps[order], np.empty(len(steps), np.intp)
        repeats[order] = np.arange(len(steps)) - ascending.searchsorted(ascending)
        places.append((numbers := distinct.searchsorted(steps), repeats))
        heights = np.maximum(heights, np.bincount(numbers, minlength=len(distinct)))
    starts = heights.cumsum() - heights
    return distinct.repeat(heights), [starts[numbers] + repeats for numbers, repeats in places]


def _thinned(
    table: Mapping[str, _Values], places: Mapping[str, NDArray[np.intp]], count: int, most: int
) -> NDArray[np.intp]:
    """Returns about `most` rows, among them each scalar's ends and its extremes in each stretch.

    Whole rows are kept, so that a loss still has its count of tokens beside it.
    """
    buckets, kept = max(1, most // (2 * len(table)) - 1), []
    for name, column in table.items():
        rows = np.sort(places[name]) if places else np.arange(count)
        if len(rows):
            kept += [rows[survivors(column[rows], np.arange(len(rows)), buckets)], rows[-1:]]
    return np.unique(np.concatenate(kept))
