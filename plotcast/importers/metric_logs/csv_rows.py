"""Finds the rows in CSV text, each under the header that was last given."""

import csv
import io
import itertools
import re
from collections.abc import Iterator

from plotcast.importers.logs import LogError
from plotcast.importers.metric_logs.columns import find_roles
from plotcast.importers.metric_logs.findings import Findings, Kind
from plotcast.importers.metric_logs.headers import (
    Header,
    csv_reader,
    filled,
    first_header,
    is_header,
    keys_of,
)
from plotcast.importers.metric_logs.numbers import looks_numeric
from plotcast.store.identity import unused_name

_NO_HEADING = re.compile(r"(?:Unnamed: \d+)?")  # as pandas writes and reads its index
_FAILED_FORMULA = re.compile(r"#(?:N/A|NAME\?|[A-Z/0]+!|na#|#+)\s*")

_TITLE = Kind("above its header")
_HEADLESS = Kind("of numbers above its header", "left out; move the header up", is_loss=True)
_COMMENTED = Kind("of numbers behind `#`", "left out as comments")
_SHORT = Kind("with fewer cells than columns", "the cells are put under the first columns")
_OPEN_QUOTE = Kind("with an unclosed quote", "the lines that it hides are left out", is_loss=True)


class CsvRows:
    def __init__(self, text: str, header: Header | None = None) -> None:
        """`header` is for text that has none of its own."""
        self._text, self._header = text, header or first_header(text)
        self._headings = self._header.headings
        self.delimiter = self._header.delimiter
        self.findings = Findings()
        self.unnamed: set[str] = set()
        self.indexes: set[str] = set()

    def last_header(self) -> Header:
        """For the rows that will be added. The others must have been read."""
        return Header(self.delimiter, 0, [], self._headings)

    def rows(self) -> Iterator[tuple[int, dict[str, str]]]:
        header, records = self._header, self._records()
        self._pass_over(list(itertools.islice(records, header.above)))
        headings = header.headings
        columns, step_at, width = self._columns(headings)
        starts_with_number = False
        for line, cells in itertools.islice(records, len(header.rows), None):
            if not (step_at < len(cells) and looks_numeric(cells[step_at])):
                if not filled(cells):
                    continue
                if cells in header.rows or is_header(cells, headings):
                    headings = header.headings if cells in header.rows else cells
                    self._headings = headings
                    columns, step_at, width = self._columns(headings)
                    continue
            if cells[0].startswith("#") and _is_comment(cells, starts_with_number or not step_at):
                if any(map(looks_numeric, cells[1:])):
                    self.findings.add(_COMMENTED, line)
                continue
            if any(map(str.strip, cells[len(columns) :])):
                raise LogError(
                    f"has {len(cells)} cells in line {line:,}, but {len(columns)} columns; "
                    f"name every column, and put quotes around cells with {self.delimiter!r}"
                )
            if 1 < len(cells) < width and any(map(looks_numeric, cells)):
                self.findings.add(_SHORT, line)
            starts_with_number = starts_with_number or looks_numeric(cells[0])
            yield line, {c: cell for c, cell in zip(columns, cells, strict=False) if cell}

    def _records(self) -> Iterator[tuple[int, list[str]]]:
        source, copy = itertools.tee(io.StringIO(self._text, newline=""))
        reader, line = csv_reader(source, self.delimiter), 1
        try:
            for cells in reader:
                lines = list(itertools.islice(copy, reader.line_num - line + 1))
                if len(lines) > 1 and not _is_well_quoted(lines, self.delimiter):
                    self.findings.add(_OPEN_QUOTE, line)
                yield line, cells
                line = reader.line_num + 1
        except csv.Error as error:
            raise LogError(f"is not valid CSV in line {line:,} ({error})") from None

    def _columns(self, headings: list[str]) -> tuple[list[str], int, int]:
        """Their names, the step's position, and how many cells it takes to reach all headings."""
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
        rows = [
            (line, filled(cells))
            for line, cells in above
            if filled(cells) and not cells[0].startswith(("#", "sep="))
        ]
        known, names = keys_of(self._header.headings), list[str]()
        for line, cells in rows:
            numbers = sum(map(looks_numeric, cells))
            is_data = numbers > 1 or numbers == len(cells)
            # Settings are one row under names of their own, or one number after a name.
            shared = len(keys_of(names) & known)
            is_ours = shared * 2 > len(names) or (shared and find_roles(names).step)
            is_lost = is_data and (len(names) != len(cells) or is_ours)
            self.findings.add(_HEADLESS if is_lost else _TITLE, line)
            names = [] if numbers else cells


def _is_comment(cells: list[str], expects_number: bool) -> bool:
    """A spreadsheet's `#N/A` and a run named `#1` also begin with that sign."""
    if not any(map(looks_numeric, cells[1:])):
        return True
    if _FAILED_FORMULA.fullmatch(cells[0]):
        return False
    return expects_number or not cells[0][1:2].strip()


def _is_well_quoted(lines: list[str], delimiter: str) -> bool:
    try:
        list(csv_reader(lines, delimiter, strict=True))
    except csv.Error:
        return False
    return True
