"""CSV with exact numbers, and text that no spreadsheet takes for a formula."""

import csv
import io
import itertools
from collections.abc import Iterator, Sequence

from plotcast.formulas import is_formula
from plotcast.plots.series import Points

Row = Sequence[object]

SERIES_COLUMNS = ("run", "worker", "name", "step", "time", "value")
_ROWS_AT_ONCE = 10_000


def encode_rows(rows: Iterator[Row]) -> Iterator[bytes]:
    """Their text must have been through `inert`."""
    yield "\ufeff".encode()  # tells Excel that it is UTF-8
    while part := list(itertools.islice(rows, _ROWS_AT_ONCE)):
        text = io.StringIO()
        csv.writer(text).writerows(part)
        yield text.getvalue().encode()


def inert(row: Row) -> list[object]:
    return [f"'{cell}" if is_formula(cell) else cell for cell in _without_nul(row)]


def point_rows(run: str, worker: str, name: str, points: Points) -> Iterator[Row]:
    labels = inert((run, worker, name))
    for start in range(0, len(points), _ROWS_AT_ONCE):
        for step, value, time in points[start : start + _ROWS_AT_ONCE].tolist():
            yield *labels, step, time, value


def _without_nul(row: Row) -> Iterator[object]:
    """Python 3.10 cannot write one, and spreadsheets cannot read one."""
    return (cell.replace("\0", "\\x00") if isinstance(cell, str) else cell for cell in row)
