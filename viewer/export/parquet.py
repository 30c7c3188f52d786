"""Scalars as one Parquet table, for DuckDB, Spark and their like. It needs pyarrow."""

import importlib.util
from collections.abc import Iterator
from typing import IO, Any

import numpy as np

from plotcast.plots.series import Points
from plotcast.viewer.export.data import Plots, Report

NEEDS_PYARROW = "Parquet needs pyarrow; run: pip install pyarrow"
_LABELS = ("run", "run_id", "worker", "name")
_NUMBERS = ("step", "time", "value")
_ROWS_PER_GROUP = 500_000

_Stretch = tuple[tuple[str, ...], Points]


def is_available() -> bool:
    return importlib.util.find_spec("pyarrow") is not None


def write_parquet(file: IO[bytes], plots: Plots, report: Report) -> None:
    import pyarrow
    from pyarrow import parquet

    def text(labels: list[str], places: Any) -> Any:
        numbers = {label: number for number, label in enumerate(dict.fromkeys(labels))}
        indices = np.array([numbers[label] for label in labels], np.int32)[places]
        return pyarrow.DictionaryArray.from_arrays(indices, list(numbers))

    fields = [(each, pyarrow.dictionary(pyarrow.int32(), pyarrow.string())) for each in _LABELS]
    fields += [(each, "int64" if each == "step" else "float64") for each in _NUMBERS]
    schema = pyarrow.schema(fields)
    # Without Arrow's own schema, every reader takes the labels for plain strings.
    options = {"compression": "zstd", "use_dictionary": list(_LABELS), "store_schema": False}
    with parquet.ParquetWriter(file, schema, **options) as writer:
        for group in _row_groups(plots):
            places = np.repeat(np.arange(len(group)), [len(points) for _, points in group])
            columns = [text([own[n] for own, _ in group], places) for n in range(len(_LABELS))]
            columns += [np.concatenate([points[n] for _, points in group]) for n in _NUMBERS]
            writer.write_table(pyarrow.table(columns, schema=schema))


def _row_groups(plots: Plots) -> Iterator[list[_Stretch]]:
    group: list[_Stretch] = []
    rows = 0
    for name, trace, progress in plots:
        points = trace.content.points
        for start in range(0, len(points), _ROWS_PER_GROUP):
            progress(start / len(points))
            some = points[start : start + _ROWS_PER_GROUP]
            group.append(((trace.run, trace.run_id, trace.worker, name), some))
            if (rows := rows + len(some)) >= _ROWS_PER_GROUP:
                yield group
                group, rows = [], 0
    if group:
        yield group
