"""Reads a cell as a number, a step, a time or a label."""

import contextlib
import math
import re
from datetime import datetime
from typing import Any

from plotcast.importers.logs import LogError
from plotcast.importers.metric_logs.findings import shown
from plotcast.importers.metric_logs.numbers import AmbiguousNumberError, Notation
from plotcast.importers.metric_logs.sheets import Sheet
from plotcast.support.formulas import is_formula

_OUT_OF = re.compile(r"\s*(\d{1,18})\s*/\s*\d+\s*")  # 3/10


class Cells:
    def __init__(self, sheet: Sheet) -> None:
        self.notation = Notation(sheet.usual_mark)
        self._place = sheet.findings.place

    def number(self, line: int, cell: Any) -> int | float | None:
        """None for an empty cell. Raises ValueError for text."""
        if isinstance(cell, int | float):
            return cell
        try:
            return self.notation.read(str(cell))
        except AmbiguousNumberError:
            raise LogError(
                f"has {shown(cell)} in {self._place(line)}, which may be a fraction or thousands; "
                "save it with commas between cells, decimal points, and no thousands separators"
            ) from None

    def is_number(self, cell: Any) -> bool:
        try:
            return self.number(0, cell) is not None
        except ValueError:
            return False
        except LogError:
            return True

    def count(self, line: int, cell: Any) -> int | float | None:
        """What a cell of steps or epochs says, whole or not."""
        try:
            number = self.number(line, cell)
        except ValueError:
            return int(found[1]) if (found := _OUT_OF.fullmatch(str(cell))) else None
        return None if isinstance(number, float) and math.isnan(number) else number

    def step(self, line: int, cell: Any) -> int | None:
        if (step := self.count(line, cell)) is None:
            return None
        if not is_whole(step):
            place = self._place(line)
            raise LogError(f"has the step {shown(cell)} in {place}; make it a whole number")
        return int(step)

    def time(self, cell: Any) -> float | None:
        """Unix seconds: 0 for an empty cell, and None for one that is no time."""
        with contextlib.suppress(ValueError, OverflowError, LogError):
            seconds = float(self.number(0, cell) or 0)
            if not math.isfinite(seconds):
                return 0.0
            while seconds > 1e12:  # milliseconds, or finer
                seconds /= 1000
            return seconds
        with contextlib.suppress(ValueError, OverflowError, OSError):
            return datetime.fromisoformat(str(cell).strip().replace("Z", "+00:00")).timestamp()
        return None


def is_whole(number: int | float | None) -> bool:
    return number is not None and number % 1 == 0 and -(2**63) <= number < 2**63


def label(row: dict[str, Any], column: str | None) -> str:
    """Without the quote that an export puts before what looks like a formula."""
    text = str(row.get(column, "")).strip() if column else ""
    return text[1:] if text.startswith("'") and is_formula(text[1:]) else text
