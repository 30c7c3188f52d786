"""Reads a cell as a number, a step, a time or a label, as people and spreadsheets write them."""

import contextlib
import math
import re
import unicodedata
from collections.abc import Iterable
from typing import Any

from plotcast.importers.logs import LogError
from plotcast.importers.metric_logs.dates import DateNotation
from plotcast.importers.metric_logs.sheets import MetricSheet, shown
from plotcast.support.formulas import is_formula

_MISSING = {"", "na", "n/a", "#n/a", "#na#", "null", "none", "-", "--", "–", "—", "<na>"}
_SPACES = dict.fromkeys(map(ord, " '\u2019"))
_SPACED = re.compile(r"[+-]?\d{1,3}(?:[ '\u2019]\d{3})+(?:[.,]\d+)?")
# In a number such as 1,234 the separator may be the decimal mark, or may group thousands.
_EITHER = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")
_PLAIN = re.compile(r"-?\d{1,18}(\.(?!\d{3}$)\d+(?:e[+-]?\d+)?)?", re.ASCII)
_WITH_MARK = {
    mark: re.compile(
        rf"[+-]?(?:[1-9]\d{{0,2}}(?:[{group}]\d{{3}})+|\d*)(?:[{mark}]\d*)?(?:[eE][+-]?\d+)?"
    )
    for mark, group in (".,", ",.")
}
_WORDS = {"true": "1", "false": "0", "∞": "inf", "-∞": "-inf"}
_NOT_FINITE = re.compile(r"[+-]?(?:nan|inf|infinity)")
_NUMERIC = re.compile(r"\s*[-+−]?[.,]*\d[\d.,]*(?:[eE][-+]?\d+)?\s*%?\s*")
# These match the text of a tensor that was printed without being converted to a number.
_WRAPPED = re.compile(r"(?:tensor|tf\.tensor|array|np\.(?:float|int)\d+)\((.*)\)")

_OUT_OF = re.compile(r"\s*(\d{1,18})\s*/\s*\d+\s*")  # 3/10


class AmbiguousNumberError(Exception):
    """A number may be a fraction or thousands, and nothing in its file says which."""


class DecimalNotation:
    """Learns a file's decimal mark from the numbers that show it, to read those that do not."""

    def __init__(self, usual_mark: str | None) -> None:
        """`usual_mark` is assumed for as long as no number has shown the mark."""
        self._marks: set[str] = set()
        self._usual_mark = usual_mark

    def learn(self, cell: str) -> None:
        """Notes the decimal mark of a cell that can be read with only one of the two."""
        if ("," in cell or ("." in cell and "." not in self._marks)) and any(
            map(str.isdigit, cell)
        ):
            text = _bare(cell).removesuffix("%").rstrip()
            fitting = {mark for mark, form in _WITH_MARK.items() if form.fullmatch(text)}
            self._marks |= fitting if len(fitting) == 1 else set()

    def fits(self, cells: Iterable[str]) -> bool:
        """Learns from these cells, and returns False if they showed a new decimal mark."""
        known = set(self._marks)
        for cell in cells:
            self.learn(cell)
        return self._marks == known

    def read(self, cell: str) -> int | float | None:
        """Returns None for an empty cell. Raises ValueError for text, and AmbiguousNumberError."""
        if plain := _PLAIN.fullmatch(cell):  # nearly every cell, so it is worth a short cut
            return float(cell) if plain[1] else int(cell)
        text = _bare(cell)
        if text in _MISSING:
            return None
        if text.endswith("%"):
            return float(f"{self._plain(text[:-1].rstrip())}e-2")
        text = self._plain(text)
        return int(text) if text.lstrip("+-").isdigit() and len(text) < 20 else float(text)

    def _plain(self, text: str) -> str:
        """Returns a number's text with a decimal point, and without grouping."""
        if either := _EITHER.fullmatch(text):
            mark = self._mark_for(either[1])
        else:
            mark = next((m for m, form in _WITH_MARK.items() if form.fullmatch(text)), "")
        if mark:
            return text.replace(".,"[mark == "."], "").replace(",", ".")
        if _NOT_FINITE.fullmatch(text):
            return text
        raise ValueError(text)

    def _mark_for(self, separator: str) -> str:
        if len(self._marks) == 1:
            return next(iter(self._marks))
        if not self._marks and separator == self._usual_mark:
            return separator
        raise AmbiguousNumberError


def looks_numeric(cell: str) -> bool:
    """Tells whether a cell is a number in any notation, for use before the file's is known."""
    return _NUMERIC.fullmatch(cell) is not None


def _bare(cell: str) -> str:
    """Returns a cell in lower case, without spaces, wrappers and typographic characters."""
    cell = cell if cell.isascii() else unicodedata.normalize("NFKC", cell)
    text = cell.strip().lower().replace("\u2212", "-").removeprefix("'")
    if text.endswith(")") and (wrapped := _WRAPPED.fullmatch(text)):
        text = wrapped[1].partition(", ")[0]
        text = text[1:-1] if text.startswith("[") and text.endswith("]") else text
    return text.translate(_SPACES) if _SPACED.fullmatch(text) else _WORDS.get(text, text)


class CellReader:
    """Reads the cells of one sheet. Its errors name the line."""

    def __init__(self, sheet: MetricSheet) -> None:
        self.notation = DecimalNotation(sheet.usual_mark)
        self.dates = DateNotation()
        self._place = sheet.remarks.place

    def number(self, line: int, cell: Any) -> int | float | None:
        """Returns None for an empty cell. Raises ValueError for text, and LogError if ambiguous."""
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
        """Returns the number in a cell of steps or epochs, whole or not. `3/10` is 3."""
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
        """Returns Unix seconds. An empty cell gives 0, and one that is not a time gives None.

        Raises AmbiguousDateError.
        """
        with contextlib.suppress(ValueError, OverflowError, LogError):
            seconds = float(self.number(0, cell) or 0)
            if not math.isfinite(seconds):
                return 0.0
            while seconds > 1e12:  # milliseconds, or finer
                seconds /= 1000
            return seconds
        return self.dates.read(str(cell).strip())


def is_whole(number: int | float | None) -> bool:
    return number is not None and number % 1 == 0 and -(2**63) <= number < 2**63


def folded(text: str) -> str:
    """Returns the same for texts that differ only in letter case, or in how Unicode spells them."""
    return unicodedata.normalize("NFKC", text).casefold()


def label(row: dict[str, Any], column: str | None) -> str:
    """Returns a cell as text, without the quote that an export puts before a seeming formula."""
    text = str(row.get(column, "")).strip() if column else ""
    return text[1:] if text.startswith("'") and is_formula(text[1:]) else text
