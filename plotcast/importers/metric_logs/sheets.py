"""A file's text as rows, whichever format it has."""

import re
from collections.abc import Callable, Collection, Iterator
from typing import Any, NamedTuple

from plotcast.importers.logs import LogError
from plotcast.importers.metric_logs.csv_rows import CsvRows
from plotcast.importers.metric_logs.findings import Findings
from plotcast.importers.metric_logs.headers import Header
from plotcast.importers.metric_logs.json_rows import json_rows
from plotcast.importers.text import decoded

_COLOUR_CODE = re.compile(r"\x1b\[[\d;]*m")
_USUAL_MARKS = {",": ".", ";": ","}  # by delimiter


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
    usual_mark: str | None = "."
    """The decimal mark that goes with its delimiter. None if both are used with that."""
    last_header: Callable[[], Header | None] = lambda: None


def to_text(data: bytes) -> str:
    try:
        return _COLOUR_CODE.sub("", decoded(data).lstrip("\ufeff"))
    except UnicodeDecodeError:
        raise LogError("is not text; save it as UTF-8") from None


def read_csv(text: str, header: Header | None = None) -> Sheet:
    table = CsvRows(text, header)
    lines = max(text.count("\n"), text.count("\r")) + 1
    about = (table.findings, table.unnamed, table.indexes, _USUAL_MARKS.get(table.delimiter))
    return Sheet(table.rows, lines, *about, table.last_header)


def read_json(text: str, loss: Callable[[str], None], *, is_lines: bool = False) -> Sheet:
    rows, findings = json_rows(text, loss, is_lines)
    return Sheet(lambda: iter(rows), max((line for line, _ in rows), default=1), findings)
