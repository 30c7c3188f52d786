"""Parses checks. They are never evaluated as Python."""

import codecs
import difflib
import math
import re
from fnmatch import fnmatchcase
from pathlib import Path

import msgspec

from plotcast.notices import printable

MEASURES = ("last", "first", "min", "max", "mean", "count")
PREDICATES = ("finite", "falls")
_WORDS = (*MEASURES, *PREDICATES, "workers")
_SPELLINGS = {"=": "==", "≥": ">=", "≤": "<=", "≠": "!="}
_QUOTES = {'"': '"', "'": "'", "“": "”", "‘": "’"}  # noqa: RUF001 (word processors make these)
_LARGEST_FILE = 1 << 20


class Check(msgspec.Struct, frozen=True):
    text: str
    function: str
    name: str = ""
    is_glob: bool = False
    operator: str = ""
    bound: float = 0.0

    def matches(self, name: str) -> bool:
        return name == self.name or (self.is_glob and fnmatchcase(name, self.name))


class _Line:
    def __init__(self, text: str, place: str) -> None:
        self.text, self.at = text, 0
        self._place = place

    def take(self, pattern: str) -> str | None:
        """What matches after any blanks."""
        self.at += len(self.text[self.at :]) - len(self.text[self.at :].lstrip())
        found = re.compile(pattern).match(self.text, self.at)
        self.at = found.end() if found else self.at
        return found[0] if found else None

    def mistake(self, problem: str, at: int | None = None) -> ValueError:
        at = self.at if at is None else at
        before = printable(self.text[max(0, at - 60) : at].replace("\t", " "))
        shown = before + printable(self.text[at : at + 60].replace("\t", " "))
        return ValueError(
            f"{self._place}column {at + 1}: {problem}\n  {shown}\n  {' ' * len(before)}^"
        )


def parse_check(text: str, place: str = "") -> Check:
    """Raises ValueError, which names `place` and the column."""
    line = _Line(text, place)
    word = line.take(r"[A-Za-z_]\w*") or ""
    function, start = word.lower(), line.at - len(word)
    if function not in _WORDS:
        close = difflib.get_close_matches(function, _WORDS, 1)
        hint = f"did you mean {close[0]}?" if close else f"use {', '.join(_WORDS)}"
        raise line.mistake(
            f"{f'{word!r} is no function' if word else 'a function is missing'}; {hint}", start
        )
    name, is_glob = ("", False) if function == "workers" else _name(line, function)
    operator, bound = ("", 0.0) if function in PREDICATES else _comparison(line)
    end = line.at
    if line.take(r"#.*|\Z") is None:
        hint = (
            "write numbers like 0.9 or 1000"
            if line.take("(?=[,%\\d])") is not None and operator
            else ""
        )
        alone = (
            f"{function}() takes no comparison"
            if function in PREDICATES
            else "write one check at a time"
        )
        raise line.mistake(f"the check should end here; {hint or alone}")
    return Check(text[start:end], function, name, is_glob, operator, bound)


def read_checks(path: Path) -> list[Check]:
    """One on each line. Raises ValueError."""
    shown = printable(str(path))
    try:
        with open(path, "rb") as file:
            data = file.read(_LARGEST_FILE + 1)
    except OSError as error:
        raise ValueError(f"cannot read {shown}: {error.strerror}") from None
    text = _decoded(data)
    if len(data) > _LARGEST_FILE or "\0" in text:
        raise ValueError(f"{shown} is not a list of checks; save it as plain text, in UTF-8")
    checks = [
        parse_check(line, f"{shown}, line {number}, ")
        for number, raw in enumerate(re.split(r"\r\n|\r|\n", text), 1)
        # A file that was joined from others has their byte order marks inside.
        if (line := raw.replace("\ufeff", "").rstrip("\x1a")).strip()
        and not line.lstrip().startswith("#")
    ]
    if not checks:
        raise ValueError(f"{shown} has no checks; write one on each line, such as finite(*)")
    return checks


def _decoded(data: bytes) -> str:
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16", errors="replace")
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data.decode("cp1252", errors="replace")


def _name(line: _Line, function: str) -> tuple[str, bool]:
    """In quotes it is exact; without, it may be a glob."""
    if not line.take(r"\("):
        raise line.mistake(f"a name in brackets is missing, as in {function}(train/loss)")
    if opening := line.take(f"[{''.join(_QUOTES)}]"):
        start, closing = line.at, _QUOTES[opening]
        quoted = re.compile(rf"((?:\\.|[^\\{closing}])*){closing}", re.DOTALL).match(
            line.text, start
        )
        if quoted is None:
            raise line.mistake("this quote is never closed", start - 1)
        line.at = quoted.end()
        name = re.sub(rf"\\([\\{closing}])", r"\1", quoted[1])
    else:
        name = (line.take(r"[^()]*") or "").strip()
    if not name:
        raise line.mistake("the name is missing; * stands for all")
    if not line.take(r"\)"):
        raise line.mistake("a ) is missing; a name that has brackets needs quotes")
    return name, not opening and bool(set(name) & set("*?["))


def _comparison(line: _Line) -> tuple[str, float]:
    operator = line.take(r"[<>!=]=|[<>≥≤≠]|=(?![<>])")
    if operator is None:
        raise line.mistake("a comparison is missing; use <, <=, ==, !=, >= or >")
    number = line.take(r"[-+−]?([0-9]+(_[0-9]+)*\.?[0-9]*|\.[0-9]+)([eE][-+−]?[0-9]+)?")
    bound = float(number.replace("−", "-")) if number else math.nan
    if not math.isfinite(bound):
        raise line.mistake(
            "a finite number is missing, such as 0.9 or 1e-3", line.at - len(number or "")
        )
    return _SPELLINGS.get(operator, operator), bound
