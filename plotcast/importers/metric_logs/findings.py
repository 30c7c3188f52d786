"""What the user is told about a table's rows: one message for each kind."""

from collections.abc import Callable
from typing import Any, NamedTuple

from plotcast.support import notices


class Kind(NamedTuple):
    what: str
    outcome: str = "left out"
    is_loss: bool = False
    noun: str = "row"


class Findings:
    def __init__(self, unit: str = "line") -> None:
        self.unit = unit
        self._lines: dict[Kind, set[int]] = {}  # sets, since rows are read more than once

    def add(self, kind: Kind, line: int) -> None:
        self._lines.setdefault(kind, set()).add(line)

    def place(self, line: int) -> str:
        return f"{self.unit} {line:,}"

    def report(self, note: Callable[[str], None], loss: Callable[[str], None]) -> None:
        for kind, lines in self._lines.items():
            count, place = notices.counted(len(lines), kind.noun), self.place(min(lines))
            tell = loss if kind.is_loss else note
            tell(f"has {count} {kind.what}, from {place}; {kind.outcome}")


def shown(cell: Any) -> str:
    return repr(str(cell)[:40])
