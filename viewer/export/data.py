"""Whole recordings as CSV, JSON and NPZ. Nothing is thinned, and frames are read one at a time."""

import urllib.parse
import zipfile
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import IO, Any

import msgspec
import numpy as np

from plotcast.errors import RecordingError
from plotcast.plots import Plot, Scalar
from plotcast.store.traces import Trace, TraceCatalog
from plotcast.support.progress import Progress, part_of
from plotcast.viewer.export.rows import SERIES_COLUMNS, encode_points, encode_rows

JSON_VERSION = 1
Plots = Iterable[tuple[str, Trace, Progress]]
"""Each with its name, and with where to report how much of it is written."""
Report = Callable[[str], None]
"""Is told of a frame that cannot be read."""

_ROWS_AT_ONCE = 100_000
_encode = msgspec.json.Encoder(enc_hook=lambda array: array.tolist()).encode


def each_plot(
    catalogs: Iterable[TraceCatalog], names: Collection[str], progress: Progress
) -> Plots:
    done, total = 0, len(names)
    for catalog in catalogs:
        for name in sorted(each for each in catalog.revisions if each in names):
            of_name, traces = part_of(progress, min(done, total - 1), total), catalog.traces(name)
            yield from ((name, t, part_of(of_name, n, len(traces))) for n, t in enumerate(traces))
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
    """Strict JSON: what is not finite becomes null, and for scalars is also listed by row."""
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
    """Unpacked as a zip file, it names nothing outside its folder."""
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
    for number, each in enumerate(on_disk):
        progress(number / len(on_disk))
        try:
            yield each.load()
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
