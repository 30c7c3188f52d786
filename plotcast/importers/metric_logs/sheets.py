"""A file's text as rows, whichever format it has."""

import re
from collections.abc import Callable, Collection, Iterator
from typing import Any, NamedTuple

import charset_normalizer

from plotcast.importers.logs import LogError
from plotcast.importers.metric_logs.csv_rows import CsvRows
from plotcast.importers.metric_logs.findings import Findings
from plotcast.importers.metric_logs.headers import Header
from plotcast.importers.metric_logs.json_rows import json_rows

_COLOUR_CODE = re.compile(r"\x1b\[[\d;]*m")


class Sheet(NamedTuple):
    rows: Callable[[], Iterator[tuple[int, dict[str, Any]]]]
    """Each with its line, and its filled cells by column."""
    lines: int
    findings: Findings
    """Complete once the rows have been read, as the next two are."""
    unnamed: Collection[str] = ()
    """The names made up for columns that have no heading."""
    indexes: Collection[str] = ()
    """Those of them that stand where pandas writes its row numbers."""
    prefers_comma: bool = False
    last_header: Callable[[], Header | None] = lambda: None


def to_text(data: bytes) -> str:
    found = charset_normalizer.from_bytes(
        data, cp_isolation=["utf_8", "utf_16", "utf_16_le", "cp1252"], threshold=1.0
    ).best()
    if found is None:
        raise LogError("is not text; save it as UTF-8")
    return _COLOUR_CODE.sub("", str(found).lstrip("\ufeff"))


def read_csv(text: str, header: Header | None = None) -> Sheet:
    table = CsvRows(text, header)
    lines = max(text.count("\n"), text.count("\r")) + 1
    about = (table.findings, table.unnamed, table.indexes, table.delimiter == ";")
    return Sheet(table.rows, lines, *about, table.last_header)


def read_json(text: str, loss: Callable[[str], None], *, is_lines: bool = False) -> Sheet:
    rows, findings = json_rows(text, loss, is_lines)
    return Sheet(lambda: iter(rows), max((line for line, _ in rows), default=1), findings)
