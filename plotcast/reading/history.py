"""`runs.history`: whole series as a DataFrame."""

import copy
from collections.abc import Sequence
from fnmatch import fnmatchcase
from types import ModuleType
from typing import Any

import numpy as np

from plotcast.analysis.runs.history import (
    WorkerRows,
    rows_of,
    scalars_matching,
    share_steps,
    whole_scalars,
)
from plotcast.analysis.runs.run import Run
from plotcast.sources.archive import Archive
from plotcast.store.identity import unused_name
from plotcast.store.runs import WorkerKey
from plotcast.store.tracks import Snapshot
from plotcast.support import notices


class _GrowingTable:
    """Columns that grow in place and become the DataFrame's own, so none is in memory twice."""

    def __init__(self, names: Sequence[str]) -> None:
        self.lengths: dict[WorkerKey, int] = {}
        self.steps = bytearray()
        self.values = {name: bytearray() for name in names}

    def add(self, run_id: str, worker: str, rows: WorkerRows) -> None:
        self.lengths[run_id, worker] = len(rows.steps)
        self.steps += rows.steps.data
        absent = np.full(len(rows.steps), np.nan)
        for name, column in self.values.items():
            column.extend(rows.values.get(name, absent).data)


def history_frame(
    pandas: ModuleType,
    archive: Archive,
    runs: Sequence[Run],
    patterns: Sequence[str],
    thin_to: int | None,
) -> Any:
    """Returns a row for each run, worker and step. The archive has just those runs."""
    for pattern in patterns:
        if not isinstance(pattern, str):
            raise TypeError(f'history() takes names, as in history("a", "b/*"), not {pattern!r}')
    if thin_to is not None and not (isinstance(thin_to, int | np.integer) and thin_to > 1):
        raise ValueError(f"thin_to is a number of rows, such as 500, or None; not {thin_to!r}")
    names = scalars_matching(patterns, archive.kinds) if runs else []
    listed, table, unrelated = set(names), _GrowingTable(names), None

    def is_wanted(name: str) -> bool:
        """A series of which every value was lost is not listed, but its loss must be told."""
        is_lost = name not in archive.kinds and any(fnmatchcase(name, p) for p in patterns or "*")
        return is_lost or name in listed

    for run_id, by_worker in whole_scalars(archive, [run.id for run in runs], is_wanted):
        for worker, scalars in by_worker.items():
            table.add(run_id, worker, rows_of(scalars, thin_to))
            unrelated = unrelated or _with_unrelated_steps(scalars)
    if unrelated:
        notices.warn(
            f"{unrelated[0]!r} and {unrelated[1]!r} each count their own steps, so a row does not "
            "hold values of one moment; give step= when you log them"
        )
    frame = _frame(pandas, runs, table)
    frame.attrs["gaps"] = list(archive.gaps.paths)
    return frame


def _with_unrelated_steps(scalars: dict[str, Snapshot]) -> tuple[str, str] | None:
    by_length = sorted(scalars, key=lambda name: len(scalars[name].points))
    longest = by_length.pop()
    # One value, such as a final score, is not taken for a curve.
    curves = (name for name in by_length if len(scalars[name].points) > 1)
    return next(
        ((n, longest) for n in curves if not share_steps(scalars[n], scalars[longest])), None
    )


def _frame(pandas: ModuleType, runs: Sequence[Run], table: _GrowingTable) -> Any:
    places = {run.id: place for place, run in enumerate(runs)}
    lengths = np.array(list(table.lengths.values()), np.intp)
    run_of_row = np.array([places[run_id] for run_id, _ in table.lengths], np.intp).repeat(lengths)

    def spread(values: Sequence[Any], rows: Any) -> Any:
        """Text stays as objects, so that all rows of a run share it and need no copy of it."""
        few = pandas.Series(values, dtype=None if values else object)
        # Beside a run that lacks it, a large seed would become a float, and lose digits.
        is_large = any(isinstance(value, int) and abs(value) > 2**53 for value in values)
        if few.dtype.kind not in "biuf" or (is_large and few.dtype.kind == "f"):
            few = pandas.Series(values, dtype=object)
        return pandas.Series(few.to_numpy()[rows], dtype=few.dtype, copy=False)

    columns = {
        "id": spread([run.id for run in runs], run_of_row),
        "name": spread([run.name for run in runs], run_of_row),
        "worker": spread(
            [worker for _, worker in table.lengths], np.arange(len(lengths)).repeat(lengths)
        ),
        "step": np.frombuffer(table.steps, np.int64),
    }
    for key in dict.fromkeys(key for run in runs for key in run.settings):
        values = copy.deepcopy([run.settings.get(key, np.nan) for run in runs])
        columns[f"config.{key}"] = spread(values, run_of_row)
    taken = {*columns, *table.values}
    for name, column in table.values.items():
        heading = unused_name(f"scalar({name})", taken) if name in columns else name
        taken.add(heading)
        columns[heading] = np.frombuffer(column, np.float64)
    return pandas.DataFrame(columns, copy=False)
