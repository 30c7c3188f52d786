"""Whole recordings as CSV, JSON, NPZ and Parquet.

Nothing is thinned, and frames are read one at a time. This module imports no matplotlib.
"""

import importlib.util
import urllib.parse
import zipfile
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import IO, Any

import msgspec
import numpy as np

from plotcast.errors import RecordingError
from plotcast.plots import Plot, Scalar
from plotcast.plots.series import Points
from plotcast.store.traces import Trace, TraceCatalog
from plotcast.support.progress import Progress, part_of
from plotcast.viewer.export.rows import SERIES_COLUMNS, encode_points, encode_rows

JSON_VERSION = 1
Plots = Iterable[tuple[str, Trace, Progress]]
"""The traces to write, each with its plot's name and a callback for its progress."""
Report = Callable[[str], None]
"""A callback that is told of each frame that cannot be read."""

_ROWS_AT_ONCE = 100_000
_encode = msgspec.json.Encoder(enc_hook=lambda array: array.tolist()).encode
NEEDS_PYARROW = "Parquet needs pyarrow; run: pip install pyarrow"
_LABELS = ("run", "run_id", "worker", "name")
_NUMBERS = ("step", "time", "value")
_ROWS_PER_GROUP = 500_000

_Stretch = tuple[tuple[str, ...], Points]


def each_plot(
    catalogs: Iterable[TraceCatalog], names: Collection[str], progress: Progress
) -> Plots:
    done, total = 0, len(names)
    for catalog in catalogs:
        for name in sorted(name for name in catalog.revisions if name in names):
            of_name, traces = part_of(progress, min(done, total - 1), total), catalog.traces(name)
            yield from (
                (name, trace, part_of(of_name, place, len(traces)))
                for place, trace in enumerate(traces)
            )
            done += 1


def write_csv(file: IO[bytes], plots: Plots, report: Report) -> None:
    file.writelines(encode_rows(iter([SERIES_COLUMNS])))
    for name, trace, progress in plots:
        points = trace.content.points
        for start in range(0, len(points), _ROWS_AT_ONCE):
            progress(start / len(points))
            some = points[start : start + _ROWS_AT_ONCE]
            file.writelines(encode_points(trace.run, trace.worker, name, some))


def write_json(file: IO[bytes], plots: Plots, report: Report) -> None:
    """Writes strict JSON. What is not finite becomes null; for scalars it is also listed."""
    file.write(b'{"version":%d,"plots":[' % JSON_VERSION)
    for number, (name, trace, progress) in enumerate(plots):
        content = trace.content
        about = {"run": trace.run, "worker": trace.worker, "name": name, "kind": content.kind}
        counts = {
            "run_id": trace.run_id,
            "missing": content.missing,
            "superseded": content.superseded,
        }
        file.write(b",\n"[not number :] + _encode(about | counts)[:-1])
        if content.kind == Scalar.kind:
            values = content.points["value"]
            for place, (label, column) in enumerate(_columns(trace).items()):
                progress(place / 3)
                parts = (
                    column[at : at + _ROWS_AT_ONCE] for at in range(0, len(column), _ROWS_AT_ONCE)
                )
                _write_list(file, label, (_encode(part)[1:-1] for part in parts))
            odd = np.flatnonzero(~np.isfinite(values)).tolist()
            _write_list(file, "nonfinite", (_encode([row, str(values[row])]) for row in odd))
            if replaced := _superseded(trace):
                file.write(b',"superseded_points":' + _encode(replaced))
        else:
            _write_list(
                file,
                "entries",
                (
                    _encode(_fields(plot, binary=False))
                    for plot in _history(trace, progress, report)
                ),
            )
        file.write(b"}")
    file.write(b"\n]}\n")


def write_npz(file: IO[bytes], plots: Plots, report: Report) -> None:
    with zipfile.ZipFile(file, "w") as archive:

        def add(key: str, value: Any) -> None:
            with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.asarray(value), allow_pickle=False)

        for name, trace, progress in plots:
            folder = "/".join(
                [_inert(trace.run), _inert(trace.worker), *map(_inert, name.split("/"))]
            )
            for label, column in (
                _columns(trace).items() if trace.content.kind == Scalar.kind else ()
            ):
                add(f"{folder}/{label}", np.ascontiguousarray(column))
            for label, column in _superseded(trace).items():
                add(f"{folder}/superseded_{label}", np.ascontiguousarray(column))
            for number, plot in enumerate(_history(trace, progress, report)):
                for field, value in _fields(plot, binary=True).items():
                    if value is not None:
                        add(f"{folder}/{number}/{field}", value)


def _inert(part: str) -> str:
    """Escapes one part of a path, so that unzipping the file writes nothing outside its folder."""
    quoted = "".join(
        urllib.parse.quote(c, "") if c in "%/\\:" or not c.isprintable() else c for c in part
    )
    return quoted.replace(".", "%2E") or "%" if not part.strip(".") else quoted


def _columns(trace: Trace) -> dict[str, Any]:
    series = trace.series
    return {"steps": series.steps, "times": series.times, "values": series.values}


def _superseded(trace: Trace) -> dict[str, Any]:
    old = trace.series.superseded
    return {"steps": old.steps, "times": old.times, "values": old.values} if len(old) else {}


def _history(trace: Trace, progress: Progress, report: Report) -> Iterator[Plot]:
    on_disk = trace.content.on_disk
    yield from () if on_disk else trace.content.plots
    for number, frame in enumerate(on_disk):
        progress(number / len(on_disk))
        try:
            yield frame.load()
        except RecordingError as error:
            report(str(error))


def _fields(plot: Plot, *, binary: bool) -> dict[str, Any]:
    return {
        name if isinstance(name, str) else "/".join(map(_inert, name)): value
        for name, value in plot.exported(binary=binary).items()
    }


def _write_list(file: IO[bytes], label: str, items: Iterable[bytes]) -> None:
    file.write(f',"{label}":['.encode())
    file.writelines(b"," + item if number else item for number, item in enumerate(items))
    file.write(b"]")


def has_pyarrow() -> bool:
    return importlib.util.find_spec("pyarrow") is not None


def write_parquet(file: IO[bytes], plots: Plots, report: Report) -> None:
    """Writes the scalars as one table, for DuckDB, Spark and their like. It needs pyarrow."""
    import pyarrow
    from pyarrow import parquet

    def text(labels: list[str], places: Any) -> Any:
        numbers = {label: number for number, label in enumerate(dict.fromkeys(labels))}
        indices = np.array([numbers[label] for label in labels], np.int32)[places]
        return pyarrow.DictionaryArray.from_arrays(indices, list(numbers))

    fields = [(label, pyarrow.dictionary(pyarrow.int32(), pyarrow.string())) for label in _LABELS]
    fields += [(field, "int64" if field == "step" else "float64") for field in _NUMBERS]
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
