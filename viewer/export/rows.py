"""CSV with exact numbers, and text that no spreadsheet takes for a formula."""

import csv
import io
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
import numpy as np

from plotcast.plots.series import Points
from plotcast.support.formulas import is_formula

Row = Sequence[object]

SERIES_COLUMNS = ("run", "worker", "name", "step", "time", "value")
_ROWS_AT_ONCE = 10_000
_LEAST_PLAIN, _MOST_PLAIN = 1e-4, 1e16  # between these, `repr` has no exponent
_ROW_END: object = msgspec.Raw(b";")
_encode = msgspec.json.Encoder().encode


def encode_rows(rows: Iterator[Row]) -> Iterator[bytes]:
    """Yields the rows as CSV. Their texts must have been through `inert`."""
    yield "\ufeff".encode()  # tells Excel that it is UTF-8
    while part := list(itertools.islice(rows, _ROWS_AT_ONCE)):
        text = io.StringIO()
        csv.writer(text).writerows(part)
        yield text.getvalue().encode()


def inert(row: Row) -> list[object]:
    """Returns the row with a ' before each text that a spreadsheet would run as a formula."""
    return [f"'{cell}" if is_formula(cell) else cell for cell in _without_nul(row)]


def encode_points(run: str, worker: str, name: str, points: Points) -> Iterator[bytes]:
    """Yields rows of SERIES_COLUMNS. It uses msgspec, which is ten times as fast as `repr`."""
    text = io.StringIO()
    csv.writer(text).writerow([*inert((run, worker, name)), ""])
    labels = text.getvalue().removesuffix("\r\n").encode()
    for start in range(0, len(points), _ROWS_AT_ONCE):
        some = points[start : start + _ROWS_AT_ONCE]
        cells = [_ROW_END] * (4 * len(some))  # flat, since a tuple for each row is slow
        cells[0::4], cells[1::4] = some["step"].tolist(), _as_repr(some["time"])
        cells[2::4] = _as_repr(some["value"])
        yield labels
        yield _encode(cells)[1:-3].replace(b",;,", b"\r\n" + labels)
        yield b"\r\n"


def _as_repr(column: Any) -> list[object]:
    """Returns the numbers such that JSON spells them as `repr` does, also if not finite."""
    numbers: list[object] = column.tolist()
    if (size := abs(column)).min() >= _LEAST_PLAIN and size.max() < _MOST_PLAIN:
        return numbers
    with np.errstate(invalid="ignore"):
        is_plain = (size >= _LEAST_PLAIN) & (size < _MOST_PLAIN) | (size == 0)
    for row in np.flatnonzero(~is_plain).tolist():
        numbers[row] = msgspec.Raw(repr(numbers[row]))
    return numbers


def _without_nul(row: Row) -> Iterator[object]:
    """Spells out each NUL, which Python 3.10 cannot write and spreadsheets cannot read."""
    return (cell.replace("\0", "\\x00") if isinstance(cell, str) else cell for cell in row)
