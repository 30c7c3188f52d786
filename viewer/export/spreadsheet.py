"""One panel's data as CSV."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from plotcast.plots import Tensors
from plotcast.viewer.export.rows import SERIES_COLUMNS, Row, encode_points, encode_rows, inert
from plotcast.viewer.state.panels import Panels
from plotcast.viewer.state.view import WORKERS_PANEL, PanelKey

_WORKER_COLUMNS = ("run", "worker", "host", "pid", "condition", "step", "seconds_per_step")


class _Sheet(NamedTuple):
    columns: tuple[str, ...]
    rows: Callable[[Any], Iterable[Row]]
    """Of one plot object."""


def has_spreadsheet(key: PanelKey) -> bool:
    return key.kind in ("scalar", WORKERS_PANEL.kind, *_SHEETS)


def write_csv(panels: Panels, key: PanelKey) -> Iterator[bytes]:
    """All of a series, whatever the zoom; of frames, the one that is shown."""
    if key.kind != "scalar":
        return encode_rows(map(inert, _rows(panels, key)))
    layers = panels.layers(key, panels.theme)
    series = (encode_points(e.run, e.worker, e.name, e.content.points) for e in layers)
    return itertools.chain(encode_rows(iter([SERIES_COLUMNS])), *series)


def _rows(panels: Panels, key: PanelKey) -> Iterator[Row]:
    if key == WORKERS_PANEL:
        yield _WORKER_COLUMNS
        yield from ([getattr(each, c) for c in _WORKER_COLUMNS] for each in panels.health())
        return
    layers = panels.layers(key, panels.theme)
    sheet = _SHEETS[key.kind]
    header = None
    for layer in layers:
        if header != (columns := sheet.columns or layer.latest.columns):
            header = columns
            yield "run", "worker", "name", "step", "time", *columns
        for plot in layer.content.plots[-1 if layer.content.is_frame else 0 :]:
            start = (layer.run, layer.worker, layer.name, plot.step, plot.time)
            yield from ((*start, *row) for row in sheet.rows(plot))


def _bins(counts: Any, edges: Any) -> Iterable[Row]:
    return zip(edges[:-1].tolist(), edges[1:].tolist(), counts.tolist(), strict=True)


def _row_bins(plot: Any) -> Iterator[Row]:
    for number, (counts, edges) in enumerate(zip(plot.counts, plot.edges, strict=True)):
        yield from ((plot.rows[number] if plot.rows else number, *r) for r in _bins(counts, edges))


def _cells(data: Any, rows: Sequence[str] | None, columns: Sequence[str] | None) -> Iterator[Row]:
    for row, values in zip(rows or range(len(data)), data, strict=True):
        cells = zip(columns or range(len(values)), values.tolist(), strict=True)
        yield from ((row, column, value) for column, value in cells)


def _lines(plot: Any) -> Iterator[Row]:
    for label, (x, y) in zip(plot.labels, plot.lines, strict=True):
        yield from zip(itertools.repeat(label), x.tolist(), y.tolist())


def _dots(plot: Any) -> Iterable[Row]:
    colours = [plot.labels[each] for each in plot.color] if plot.labels else plot.color.tolist()
    return itertools.zip_longest(plot.x.tolist(), plot.y.tolist(), colours)


def _points(plot: Any) -> Iterator[Row]:
    """As they were logged, so a row is as long as its vector."""
    for number, (label, row) in enumerate(itertools.zip_longest(plot.labels or (), plot.data)):
        yield number, label, *row.tolist()


def _statistics(plot: Any) -> Iterator[Row]:
    for name, values in zip(plot.names, plot.data.tolist(), strict=True):
        yield name, *values[:4], *map(int, values[4:])


_SHEETS = {
    "histogram": _Sheet(("low", "high", "count"), lambda plot: _bins(plot.counts, plot.edges)),
    "histograms": _Sheet(("row", "low", "high", "count"), _row_bins),
    "matrix": _Sheet(("row", "column", "value"), lambda p: _cells(p.data, p.rows, p.columns)),
    "confusion": _Sheet(
        ("true", "predicted", "count"), lambda p: _cells(p.data, p.labels, p.labels)
    ),
    "curve": _Sheet(("line", "x", "y"), _lines),
    "scatter": _Sheet(("x", "y", "color"), _dots),
    "points": _Sheet(("point", "label", "values"), _points),
    "bars": _Sheet(("label", "value"), lambda p: zip(p.labels, p.data.tolist(), strict=True)),
    "tensors": _Sheet(("tensor", *Tensors.columns), _statistics),
    "table": _Sheet((), lambda plot: plot.text_rows),  # it has its own columns
    "text": _Sheet(("text",), lambda plot: [(plot.text,)]),
}
