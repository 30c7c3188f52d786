"""Numbers as people and spreadsheets write them."""

import re
import unicodedata
from collections.abc import Iterable

_MISSING = {"", "na", "n/a", "#n/a", "#na#", "null", "none", "-", "--", "–", "—", "<na>"}
_SPACES = dict.fromkeys(map(ord, " '\u2019"))
_SPACED = re.compile(r"[+-]?\d{1,3}(?:[ '\u2019]\d{3})+(?:[.,]\d+)?")
_EITHER = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")  # 1,234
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
# Printed, not converted.
_WRAPPED = re.compile(r"(?:tensor|tf\.tensor|array|np\.(?:float|int)\d+)\((.*)\)")


class AmbiguousNumberError(Exception):
    pass


class Notation:
    """Learns a file's decimal mark from the numbers that show it, for those that do not."""

    def __init__(self, usual_mark: str | None) -> None:
        """`usual_mark` counts only while no number has shown the mark."""
        self._marks: set[str] = set()
        self._usual_mark = usual_mark

    def learn(self, cell: str) -> None:
        if ("," in cell or ("." in cell and "." not in self._marks)) and any(
            map(str.isdigit, cell)
        ):
            text = _bare(cell).removesuffix("%").rstrip()
            fitting = {mark for mark, form in _WITH_MARK.items() if form.fullmatch(text)}
            self._marks |= fitting if len(fitting) == 1 else set()

    def fits(self, cells: Iterable[str]) -> bool:
        """Whether these cells, which it learns from, show nothing new."""
        known = set(self._marks)
        for cell in cells:
            self.learn(cell)
        return self._marks == known

    def read(self, cell: str) -> int | float | None:
        """None for an empty cell. Raises ValueError for text, and AmbiguousNumberError."""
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
    """For use before the file's notation is known."""
    return _NUMERIC.fullmatch(cell) is not None


def _bare(cell: str) -> str:
    cell = cell if cell.isascii() else unicodedata.normalize("NFKC", cell)
    text = cell.strip().lower().replace("\u2212", "-").removeprefix("'")
    if text.endswith(")") and (wrapped := _WRAPPED.fullmatch(text)):
        text = wrapped[1].partition(", ")[0]
        text = text[1:-1] if text.startswith("[") and text.endswith("]") else text
    return text.translate(_SPACES) if _SPACED.fullmatch(text) else _WORDS.get(text, text)
