"""Tells the headers of a CSV file from its titles and its data."""

import csv
import io
import itertools
from collections.abc import Iterable
from typing import Any, NamedTuple

from plotcast.importers.logs import LogError
from plotcast.importers.metric_logs.columns import find_roles, is_step, key_of
from plotcast.importers.metric_logs.numbers import looks_numeric

_DELIMITERS = ",;\t|"
_HEAD_CHARACTERS = 1 << 18
_MOST_TITLE_ROWS = 50


class Header(NamedTuple):
    delimiter: str
    above: int
    """How many rows come before it."""
    rows: list[list[str]]
    headings: list[str]


class _Candidate(NamedTuple):
    rank: tuple[bool, bool, bool, int, int]
    delimiter: str
    number: int
    rows: list[list[str]]

    @property
    def cells(self) -> list[str]:
        return self.rows[self.number]


def csv_reader(lines: Iterable[str], delimiter: str, *, strict: bool = False) -> Any:
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def first_header(text: str) -> Header:
    found = [each for mark in _DELIMITERS for each in _candidates(text[:_HEAD_CHARACTERS], mark)]
    if not found:
        raise LogError("has no header above numbers; name the columns, as in `step,loss`")
    best = max(found, key=lambda each: each.rank)
    first = next(each for each in found if each is best or _begins_table(each, best))
    return _with_levels(first)


def is_header(cells: list[str], headings: list[str]) -> bool:
    """Of a row further down, which has no number where `headings` has its step."""
    keys, known = keys_of(cells), keys_of(headings)
    if len(filled(cells)) < 2:
        return len(cells) == 1 and bool(keys & known) and not find_roles(headings).step
    if any(map(looks_numeric, cells)):  # such as the classes in `step,0,1,2`
        roles = find_roles(headings)
        is_alike = len(keys & known) > 1 or any(map(looks_numeric, headings))
        return is_alike and not roles.name and key_of(roles.step or "") in keys
    if cells[0].startswith("#") and not headings[0].startswith("#"):
        return len(keys & known) > 1
    return bool(keys & known) or any(map(is_step, cells))


def filled(cells: list[str]) -> list[str]:
    return [cell for cell in cells if cell.strip()]


def keys_of(cells: list[str]) -> set[str]:
    return {key_of(cell) for cell in cells if not looks_numeric(cell)} - {""}


def _candidates(head: str, delimiter: str) -> list[_Candidate]:
    reader = csv_reader(io.StringIO(head, newline=""), delimiter)
    try:
        rows = list(itertools.islice(reader, _MOST_TITLE_ROWS))
    except csv.Error:
        return []
    found = []
    numbered = [(number, row) for number, row in enumerate(rows) if filled(row)]
    for (number, row), (_, below) in itertools.pairwise([*numbered, (0, ["0"])]):
        named = sum(not looks_numeric(cell) for cell in filled(row))
        has_numbers = any(map(looks_numeric, below))
        has_step = len(row) > 1 and any(map(is_step, row))
        if named and (has_step or (has_numbers and named == len(filled(row)))):
            rank = (has_step, has_numbers, len(row) >= len(below), named, -number)
            found.append(_Candidate(rank, delimiter, number, rows))
    return found


def _begins_table(earlier: _Candidate, best: _Candidate) -> bool:
    """The best header may be a later one of the same table, or a row that names a series `step`."""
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
        and bool(keys_of(earlier.cells) & keys_of(best.cells))
        and any(map(looks_numeric, between))
    )


def _with_levels(found: _Candidate) -> Header:
    """Where one row does not name every column, its neighbours may: `loss` above `mean`."""
    rows, cells = found.rows, found.cells
    start, end = found.number, found.number + 1
    roles = set(find_roles(cells)) - {None}
    names = [cell for cell in filled(cells) if cell not in roles]
    is_index_only = not names and not cells[-1].strip()

    def is_level(row: list[str]) -> bool:
        has_names = is_index_only or not any(map(looks_numeric, row))
        return has_names and len(row) == len(cells) and bool(filled(row[1:]))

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
    return Header(found.delimiter, start, rows[start:end], headings)


def _unmerged(cells: list[str]) -> Iterable[str]:
    """A spreadsheet saves merged cells as one filled cell, and empty ones after it."""
    return itertools.accumulate(cells, lambda left, cell: cell or left)
