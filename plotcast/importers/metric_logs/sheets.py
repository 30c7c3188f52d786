"""What the readers of CSV and JSON have in common: rows, and remarks about them."""

import re
from collections.abc import Callable, Collection, Iterator
from typing import Any, NamedTuple

from plotcast.importers.logs import LogError
from plotcast.importers.text import decoded
from plotcast.support import notices

Tell = Callable[[str], None]
"""Takes a message for the user."""

_COLOUR_CODE = re.compile(r"\x1b\[[\d;]*m")


class Remark(NamedTuple):
    """One way in which rows can be odd, and what becomes of such rows."""

    what: str
    outcome: str = "left out"
    is_loss: bool = False
    noun: str = "row"


class Remarks:
    """Collects the lines that each remark applies to, so that it makes only one message."""

    def __init__(self, unit: str = "line") -> None:
        self.unit = unit
        # The lines are kept in sets, since a row may be read more than once.
        self._lines: dict[Remark, set[int]] = {}

    def add(self, kind: Remark, line: int) -> None:
        self._lines.setdefault(kind, set()).add(line)

    def place(self, line: int) -> str:
        return f"{self.unit} {line:,}"

    def report(self, note: Tell, loss: Tell) -> None:
        """Passes each message to `loss` if values were lost, and to `note` otherwise."""
        for kind, lines in self._lines.items():
            count, place = notices.counted(len(lines), kind.noun), self.place(min(lines))
            tell = loss if kind.is_loss else note
            tell(f"has {count} {kind.what}, from {place}; {kind.outcome}")


def shown(cell: Any) -> str:
    """Returns a cell as it is quoted in a message."""
    return repr(str(cell)[:40])


class MetricSheet(NamedTuple):
    """The rows of a file, whichever format it has.

    `remarks`, `unnamed` and `indexes` are filled in as the rows are read.
    """

    rows: Callable[[], Iterator[tuple[int, dict[str, Any]]]]
    """Yields each row's line number, and its filled cells by column. It may be called again."""
    lines: int
    remarks: Remarks
    read_more: Callable[[str, Tell], "MetricSheet"]
    """Reads text that was appended to this sheet's. Call it only after the rows have been read."""
    unnamed: Collection[str] = ()
    """The names that were made up for columns without a heading."""
    indexes: Collection[str] = ()
    """The unnamed columns that stand where pandas writes its row numbers."""
    usual_mark: str | None = "."
    """The decimal mark that goes with the file's delimiter, or None if both are common with it."""


def to_text(data: bytes) -> str:
    """Returns a file's text without a terminal's colour codes. Raises LogError.

    A killed job may have stopped inside a character, which would make all of its file look like
    Windows-1252. So a last line that has no end is decoded by itself, except in UTF-16.
    """
    end = len(data) if b"\0" in data else data.rfind(b"\n") + 1
    try:
        return _COLOUR_CODE.sub("", (decoded(data[:end]) + decoded(data[end:])).lstrip("\ufeff"))
    except UnicodeDecodeError:
        raise LogError("is not text; save it as UTF-8") from None
