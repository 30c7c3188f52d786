"""Finds the rows in JSON Lines, or in one JSON document."""

import functools
import io
import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from plotcast.importers.logs import LogError
from plotcast.importers.metric_logs.columns import step_columns
from plotcast.importers.metric_logs.sheets import MetricSheet, Remark, Remarks, Tell, shown
from plotcast.store.identity import unused_name
from plotcast.support import notices

_BARE_NUMBERS = Remark("of numbers without names", "left out; write objects", is_loss=True)
_NO_OBJECT = Remark("with no object")
_COMMENT = Remark("of comment", noun="line")


def read_json(text: str, loss: Tell, *, is_lines: bool = False) -> MetricSheet:
    """Reads the text as one document, or as JSON Lines if that fails or `is_lines` is set."""
    entries: Iterable[tuple[int, Any]]
    try:
        document = _decode("" if is_lines else text)
    except (ValueError, RecursionError):
        remarks = Remarks()
        entries = _lines(text, remarks, loss)
    else:
        remarks = Remarks("entry")
        entries = enumerate(_entries(document, remarks), 1)
    rows = []
    for line, entry in entries:
        if isinstance(entry, dict):
            rows.append((line, _object(list(_flat(entry)))))
        else:
            has_numbers = not isinstance(entry, str) and any(map(str.isdigit, str(entry)))
            remarks.add(_BARE_NUMBERS if has_numbers else _NO_OBJECT, line)
    return MetricSheet(
        rows=lambda: iter(rows),
        lines=max((line for line, _ in rows), default=1),
        remarks=remarks,
        read_more=functools.partial(read_json, is_lines=True),
    )


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Makes a dict that keeps both values of a repeated key, as a CSV file does for a heading."""
    if len(found := dict(pairs)) < len(pairs):
        found = {}
        for key, value in pairs:
            found[key if found.get(key) == value else unused_name(key, found)] = value
    return found


_decode = json.JSONDecoder(object_pairs_hook=_object).decode


def _entries(document: Any, remarks: Remarks) -> list[Any]:
    """Returns the list of rows in a document, wherever it is."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    if isinstance(history := document.get("log_history"), list):  # trainer_state.json
        return history
    if tables := [key for key, value in document.items() if _is_table(value)]:
        if tables[1:]:
            names = notices.listed([shown(key) for key in tables], 5)
            raise LogError(f"has several lists of rows ({names}); save each as a file of its own")
        if len(document) > 1:
            remarks.add(Remark(f"under {shown(tables[0])}", "the rest is left out", noun="list"), 1)
        return list(document[tables[0]])
    return _from_columns(document) or [document]


def _is_table(value: Any) -> bool:
    return isinstance(value, list) and any(isinstance(v, dict) and step_columns(v) for v in value)


def _from_columns(document: dict[str, Any]) -> list[dict[str, Any]]:
    """Returns the rows of a document that is stored by column, or none if it is not.

    Keras's history has a list for each column, and pandas writes an object that is keyed by row
    number.
    """
    rows: dict[str, dict[str, Any]] = {}
    lengths, has_step = set(), bool(step_columns(document))
    for column, cells in document.items():
        if isinstance(cells, list):
            cells = {str(number): cell for number, cell in enumerate(cells)}
        elif not (has_step and isinstance(cells, dict) and all(map(str.isdigit, cells))):
            return []
        lengths.add(len(cells))
        for number, cell in cells.items():
            rows.setdefault(number, {})[column] = cell
    if len(lengths - {0}) > 1 and has_step:
        raise LogError("has lists of different lengths; write an object for each step")
    return list(rows.values())


def _lines(text: str, remarks: Remarks, loss: Tell) -> Iterator[tuple[int, Any]]:
    """Yields the value on each line. Broken lines are a loss, or an error if most are broken."""
    broken, sound = [], 0
    for number, raw in enumerate(io.StringIO(text, newline=None), 1):
        line = raw.strip().lstrip("\ufeff").removesuffix(",")
        if line.startswith(("#", "//")):
            remarks.add(_COMMENT, number)
        elif line not in ("", "[", "]"):  # brackets, of a list that is still being written
            try:
                yield number, _decode(line)
                sound += 1
            except (ValueError, RecursionError):
                broken.append(number)
    if len(broken) > sound:
        raise LogError(f"is not JSON in line {broken[0]:,}; write one object on each line")
    if broken:
        count = notices.counted(len(broken), "line")
        loss(f"has {count} of invalid JSON, from line {broken[0]:,}; left out")


def _flat(entry: Mapping[str, Any], prefix: str = "", depth: int = 0) -> Iterator[tuple[str, Any]]:
    """Yields an object's values, with the keys of nested objects joined by slashes."""
    for key, value in entry.items():
        if isinstance(value, dict) and depth < 16:
            yield from _flat(value, f"{prefix}{key}/", depth + 1)
        elif value is not None:
            yield prefix + key, value
