"""Finds the rows in CSV and JSON text."""

import csv
import io
import itertools
import json
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import charset_normalizer

from plotcast import notices
from plotcast.importers.logs import LogError
from plotcast.importers.metric_logs.columns import find_roles
from plotcast.store.identity import unused_name

Row = tuple[int, dict[str, Any]]
"""Its line, and its cells by column."""

_DELIMITERS = ",;\t|"
_HEAD_CHARACTERS = 1 << 18
_MOST_TITLE_ROWS = 50
_NUMERIC = re.compile(r"\s*[-+−]?[\d.,]*\d[\d.,]*(?:[eE][-+]?\d+)?\s*%?\s*")
_COLOUR_CODE = re.compile(r"\x1b\[[\d;]*m")
_INDEX_COLUMN = re.compile(r"(?:Unnamed: \d+)?")  # as pandas writes and reads its index


class Sheet(NamedTuple):
    rows: Callable[[], Iterator[Row]]
    lines: int
    prefers_comma: bool = False


def to_text(data: bytes) -> str:
    found = charset_normalizer.from_bytes(
        data, cp_isolation=["utf_8", "utf_16", "utf_16_le", "cp1252"], threshold=1.0
    ).best()
    if found is None:
        raise LogError("is not text; save it as UTF-8")
    return _COLOUR_CODE.sub("", str(found).lstrip("\ufeff"))


def read_csv(text: str) -> Sheet:
    delimiter, skipped, header = _find_header(text[:_HEAD_CHARACTERS])
    columns: list[str] = []
    for cell in (each.strip().removeprefix("#").strip() for each in header):
        columns.append("" if _INDEX_COLUMN.fullmatch(cell) else unused_name(cell, columns))

    def rows() -> Iterator[Row]:
        reader = _reader(text, delimiter)
        try:
            for cells in itertools.islice(reader, skipped + 1, None):
                if cells == header or not cells or cells[0].startswith("#"):
                    continue
                if any(map(str.strip, cells[len(columns) :])):
                    raise LogError(
                        f"has {len(cells)} cells in line {reader.line_num:,}, but "
                        f"{len(columns)} columns; put quotes around cells with {delimiter!r}"
                    )
                if row := {c: cell for c, cell in zip(columns, cells, strict=False) if c and cell}:
                    yield reader.line_num, row
        except csv.Error as error:
            raise LogError(f"is not valid CSV in line {reader.line_num:,} ({error})") from None

    return Sheet(rows, text.count("\n") + 1, prefers_comma=delimiter == ";")


def _reader(text: str, delimiter: str) -> Any:
    return csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)


def _find_header(head: str) -> tuple[str, int, list[str]]:
    """The delimiter, how many rows come before the header, and the header."""
    found = []
    for delimiter in _DELIMITERS:
        try:
            rows = list(itertools.islice(_reader(head, delimiter), _MOST_TITLE_ROWS))
        except csv.Error:
            continue
        filled = [(number, row) for number, row in enumerate(rows) if any(map(str.strip, row))]
        for (number, row), (_, below) in itertools.pairwise([*filled, (0, ["0"])]):
            named = sum(bool(cell.strip()) and not _NUMERIC.fullmatch(cell) for cell in row)
            has_numbers = any(map(_NUMERIC.fullmatch, below))
            has_step = len(row) > 1 and find_roles(row).step is not None
            is_all_names = named == sum(bool(cell.strip()) for cell in row)
            if named and (has_step or (has_numbers and is_all_names)):
                rank = (has_step, has_numbers, len(row) >= len(below), named, -number)
                found.append((rank, delimiter, number, row))
    if not found:
        raise LogError("has no header above numbers; name the columns, as in `step,loss`")
    return max(found, key=lambda each: each[0])[1:]


def read_json(text: str, note: Callable[[str], None]) -> Sheet:
    try:
        entries = list(enumerate(_entries(json.loads(text)), 1))
    except (ValueError, RecursionError):
        entries = list(_lines(text, note))
    rows = [(line, dict(_flat(entry))) for line, entry in entries if isinstance(entry, dict)]
    return Sheet(lambda: iter(rows), max((line for line, _ in rows), default=1))


def _entries(document: Any) -> list[Any]:
    """Of a file that is one document, such as the Trainer's trainer_state.json."""
    if isinstance(document, dict):
        document = document.get("log_history", [document])
    return document if isinstance(document, list) else []


def _lines(text: str, note: Callable[[str], None]) -> Iterator[tuple[int, Any]]:
    broken, sound = [], 0
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        if line := line.strip().lstrip("\ufeff").removesuffix(","):
            try:
                yield number, json.loads(line)
                sound += 1
            except (ValueError, RecursionError):
                broken.append(number)
    if len(broken) > sound:
        raise LogError(f"is not JSON in line {broken[0]:,}; write one object on each line")
    if broken:
        count = notices.counted(len(broken), "line")
        note(f"has {count} of invalid JSON, from line {broken[0]:,}; left out")


def _flat(entry: Mapping[str, Any], prefix: str = "", depth: int = 0) -> Iterator[tuple[str, Any]]:
    for key, value in entry.items():
        if isinstance(value, dict) and depth < 16:
            yield from _flat(value, f"{prefix}{key}/", depth + 1)
        elif value is not None:
            yield prefix + key, value
