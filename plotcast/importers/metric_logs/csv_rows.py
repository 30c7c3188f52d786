"""Finds the header and the rows in CSV text.

The delimiter is not known, titles may stand above the header, and a resumed job may write a new
header further down. So each of the first rows is ranked as a header under each delimiter, and the
best decides both. Every later row is read under the header that was last given.
"""

import csv
import io
import itertools
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from plotcast.importers.logs import LogError
from plotcast.importers.metric_logs.cells import looks_numeric
from plotcast.importers.metric_logs.columns import find_roles, is_step, key_of
from plotcast.importers.metric_logs.sheets import MetricSheet, Remark, Remarks
from plotcast.store.identity import unused_name

_USUAL_MARKS = {",": ".", ";": ","}  # The decimal mark that goes with each delimiter.
_NO_HEADING = re.compile(r"(?:Unnamed: \d+)?")  # as pandas writes and reads its index
_FAILED_FORMULA = re.compile(r"#(?:N/A|NAME\?|[A-Z/0]+!|na#|#+)\s*")

_TITLE = Remark("above its header")
_HEADLESS = Remark("of numbers above its header", "left out; move the header up", is_loss=True)
_COMMENTED = Remark("of numbers behind `#`", "left out as comments")
_SHORT = Remark("with fewer cells than columns", "the cells are put under the first columns")
_OPEN_QUOTE = Remark("with an unclosed quote", "the lines that it hides are left out", is_loss=True)

_DELIMITERS = ",;\t|"
_HEAD_CHARACTERS = 1 << 18
_MOST_TITLE_ROWS = 50


class CsvHeader(NamedTuple):
    delimiter: str
    above: int
    """How many rows come before the header."""
    rows: list[list[str]]
    """The header as it is in the file, where it may take several rows."""
    headings: list[str]


def read_csv(text: str, header: CsvHeader | None = None) -> MetricSheet:
    """Finds the header in the text, unless one is given for text that has none of its own."""
    table = _CsvRows(text, header or _first_header(text))
    return MetricSheet(
        rows=table.rows,
        lines=max(text.count("\n"), text.count("\r")) + 1,
        remarks=table.remarks,
        read_more=lambda more, _: read_csv(more, CsvHeader(table.delimiter, 0, [], table.headings)),
        unnamed=table.unnamed,
        indexes=table.indexes,
        usual_mark=_USUAL_MARKS.get(table.delimiter),
    )


class _CsvRows:
    """Reads the rows under a header, and collects remarks on those that are odd."""

    def __init__(self, text: str, header: CsvHeader) -> None:
        self._text, self._header = text, header
        self.headings, self.delimiter = header.headings, header.delimiter
        self.remarks = Remarks()
        self.unnamed: set[str] = set()
        self.indexes: set[str] = set()

    def rows(self) -> Iterator[tuple[int, dict[str, str]]]:
        header, records = self._header, self._records()
        self._pass_over(list(itertools.islice(records, header.above)))
        headings = header.headings
        columns, step_at, width = self._columns(headings)
        starts_with_number = False
        for line, cells in itertools.islice(records, len(header.rows), None):
            if not (step_at < len(cells) and looks_numeric(cells[step_at])):
                if not _filled(cells):
                    continue
                if cells in header.rows or _is_header(cells, headings):
                    headings = header.headings if cells in header.rows else cells
                    self.headings = headings
                    columns, step_at, width = self._columns(headings)
                    continue
            if cells[0].startswith("#") and _is_comment(cells, starts_with_number or not step_at):
                if any(map(looks_numeric, cells[1:])):
                    self.remarks.add(_COMMENTED, line)
                continue
            if any(map(str.strip, cells[len(columns) :])):
                raise LogError(
                    f"has {len(cells)} cells in line {line:,}, but {len(columns)} columns; "
                    f"name every column, and put quotes around cells with {self.delimiter!r}"
                )
            if 1 < len(cells) < width and any(map(looks_numeric, cells)):
                self.remarks.add(_SHORT, line)
            starts_with_number = starts_with_number or looks_numeric(cells[0])
            yield line, {c: cell for c, cell in zip(columns, cells, strict=False) if cell}

    def _records(self) -> Iterator[tuple[int, list[str]]]:
        """Yields each record's cells, with the line on which it begins."""
        source, copy = itertools.tee(io.StringIO(self._text, newline=""))
        reader, line = _csv_reader(source, self.delimiter), 1
        try:
            for cells in reader:
                lines = list(itertools.islice(copy, reader.line_num - line + 1))
                if len(lines) > 1 and not _is_well_quoted(lines, self.delimiter):
                    self.remarks.add(_OPEN_QUOTE, line)
                yield line, cells
                line = reader.line_num + 1
        except csv.Error as error:
            raise LogError(f"is not valid CSV in line {line:,} ({error})") from None

    def _columns(self, headings: list[str]) -> tuple[list[str], int, int]:
        """Returns the columns' unique names, the step's position, and the last heading's number."""
        columns: list[str] = []
        width = 0
        for number, cell in enumerate(headings, 1):
            heading = cell.strip().removeprefix("#").strip()
            if _NO_HEADING.fullmatch(heading):
                self.unnamed.add(name := unused_name(f"column {number}", [*headings, *columns]))
                if not width or heading == "Unnamed: 0":
                    self.indexes.add(name)
            else:
                name, width = unused_name(heading, columns), number
            columns.append(name)
        step = find_roles(columns).step
        return columns, columns.index(step) if step else 0, width

    def _pass_over(self, above: list[tuple[int, list[str]]]) -> None:
        """Remarks on the rows above the header. One that looks like this table's data is a loss."""
        rows = [
            (line, _filled(cells))
            for line, cells in above
            if _filled(cells) and not cells[0].startswith(("#", "sep="))
        ]
        known, names = _keys_of(self._header.headings), list[str]()
        for line, cells in rows:
            numbers = sum(map(looks_numeric, cells))
            is_data = numbers > 1 or numbers == len(cells)
            # Settings are one row under names of their own, or one number after a name.
            shared = len(_keys_of(names) & known)
            is_ours = shared * 2 > len(names) or (shared and find_roles(names).step)
            is_lost = is_data and (len(names) != len(cells) or is_ours)
            self.remarks.add(_HEADLESS if is_lost else _TITLE, line)
            names = [] if numbers else cells


def _is_comment(cells: list[str], expects_number: bool) -> bool:
    """Tells whether a row that begins with `#` is a comment, unlike `#N/A` or a run named `#1`."""
    if not any(map(looks_numeric, cells[1:])):
        return True
    if _FAILED_FORMULA.fullmatch(cells[0]):
        return False
    return expects_number or not cells[0][1:2].strip()


def _is_well_quoted(lines: list[str], delimiter: str) -> bool:
    try:
        list(_csv_reader(lines, delimiter, strict=True))
    except csv.Error:
        return False
    return True


class _Candidate(NamedTuple):
    """A row that could be the header, if the file has that delimiter. The highest rank wins."""

    rank: tuple[bool, bool, bool, int, int]
    delimiter: str
    number: int
    rows: list[list[str]]

    @property
    def cells(self) -> list[str]:
        return self.rows[self.number]


def _csv_reader(lines: Iterable[str], delimiter: str, *, strict: bool = False) -> Any:
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def _first_header(text: str) -> CsvHeader:
    """Returns the header with which the table begins. Raises LogError if there is none."""
    found = [row for mark in _DELIMITERS for row in _candidates(text[:_HEAD_CHARACTERS], mark)]
    if not found:
        raise LogError("has no header above numbers; name the columns, as in `step,loss`")
    best = max(found, key=lambda row: row.rank)
    first = next(row for row in found if row is best or _begins_table(row, best))
    return _with_levels(first)


def _is_header(cells: list[str], headings: list[str]) -> bool:
    """Tells whether a later row, which has no number in the step's column, is a new header."""
    keys, known = _keys_of(cells), _keys_of(headings)
    if len(_filled(cells)) < 2:
        return len(cells) == 1 and bool(keys & known) and not find_roles(headings).step
    if any(map(looks_numeric, cells)):  # such as the classes in `step,0,1,2`
        roles = find_roles(headings)
        is_alike = len(keys & known) > 1 or any(map(looks_numeric, headings))
        return is_alike and not roles.name and key_of(roles.step or "") in keys
    if cells[0].startswith("#") and not headings[0].startswith("#"):
        return len(keys & known) > 1
    return bool(keys & known) or any(map(is_step, cells))


def _filled(cells: list[str]) -> list[str]:
    return [cell for cell in cells if cell.strip()]


def _keys_of(cells: list[str]) -> set[str]:
    """Returns the cells that could be headings, spelled for comparing."""
    return {key_of(cell) for cell in cells if not looks_numeric(cell)} - {""}


def _candidates(head: str, delimiter: str) -> list[_Candidate]:
    reader = _csv_reader(io.StringIO(head, newline=""), delimiter)
    try:
        rows = list(itertools.islice(reader, _MOST_TITLE_ROWS))
    except csv.Error:
        return []
    found = []
    numbered = [(number, row) for number, row in enumerate(rows) if _filled(row)]
    for (number, row), (_, below) in itertools.pairwise([*numbered, (0, ["0"])]):
        named = sum(not looks_numeric(cell) for cell in _filled(row))
        has_numbers = any(map(looks_numeric, below))
        has_step = len(row) > 1 and any(map(is_step, row))
        if named and (has_step or (has_numbers and named == len(_filled(row)))):
            rank = (has_step, has_numbers, len(row) >= len(below), named, -number)
            found.append(_Candidate(rank, delimiter, number, rows))
    return found


def _begins_table(earlier: _Candidate, best: _Candidate) -> bool:
    """Tells whether an earlier candidate is the real start of the table that `best` is in.

    The best one may be a later header of the same table, or a row that names a series `step`.
    """
    if earlier.delimiter != best.delimiter:
        return False
    ours, theirs = find_roles(earlier.cells), find_roles(best.cells)
    if any(map(looks_numeric, earlier.cells)):
        return earlier.cells == best.cells[: len(earlier.cells)]
    if ours.step and ours.name and any(map(looks_numeric, best.cells)):
        return True
    between = itertools.chain(*best.rows[earlier.number + 1 : best.number])
    return (
        key_of(ours.step or "") == key_of(theirs.step or "")
        and bool(_keys_of(earlier.cells) & _keys_of(best.cells))
        and any(map(looks_numeric, between))
    )


def _with_levels(found: _Candidate) -> CsvHeader:
    """Joins a header of several rows, so that `loss` above `mean` becomes `loss/mean`."""
    rows, cells = found.rows, found.cells
    start, end = found.number, found.number + 1
    roles = set(find_roles(cells)) - {None}
    names = [cell for cell in _filled(cells) if cell not in roles]
    is_index_only = not names and not cells[-1].strip()

    def is_level(row: list[str]) -> bool:
        has_names = is_index_only or not any(map(looks_numeric, row))
        return has_names and len(row) == len(cells) and bool(_filled(row[1:]))

    if is_index_only or len(set(names)) < len(names):
        while start and is_level(rows[start - 1]):
            start -= 1
        while names and end < len(rows) and is_level(rows[end]) and not rows[end][0].strip():
            end += 1
    above = map(_unmerged, rows[start : found.number])
    levels = zip(*above, *rows[found.number : end], strict=True)
    headings = [
        cell if cell in roles else "/".join(part.strip() for part in parts if part.strip())
        for cell, parts in zip(cells, levels, strict=True)
    ]
    return CsvHeader(found.delimiter, start, rows[start:end], headings)


def _unmerged(cells: list[str]) -> Iterable[str]:
    """Fills in merged cells, which a spreadsheet saves as one filled cell and then empty ones."""
    return itertools.accumulate(cells, lambda left, cell: cell or left)
