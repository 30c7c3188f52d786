"""What the command line asks to be checked, and the verdicts on it."""

import io
from pathlib import Path
from typing import NamedTuple

import msgspec

from plotcast.analysis.diagnosis.finding import Finding
from plotcast.analysis.expressions.parser import parse_condition
from plotcast.analysis.expressions.syntax import Expression
from plotcast.importers.text import decoded
from plotcast.support.notices import printable

_LARGEST_FILE = 1 << 20


class Rules(msgspec.Struct, frozen=True, kw_only=True):
    checks: tuple[Expression, ...] = ()
    strict: bool = False
    baseline: str | Path | None = None
    compare: tuple[str, ...] = ()
    tolerance: float = 0.05
    abs_tolerance: float = 0.0
    junit: Path | None = None
    fail_fast: bool = False

    @property
    def compares_series(self) -> bool:
        """Whether whole series are compared with the baseline's.

        A check that mentions the baseline replaces that, since it is to let improvements pass.
        """
        return bool(self.compare) or not any(check.uses_baseline for check in self.checks)

    def __bool__(self) -> bool:
        return bool(self.checks or self.strict or self.baseline)


class Verdict(msgspec.Struct, frozen=True):
    """Whether one check passed for all runs. It is a row of the report."""

    check: str
    passed: bool
    expected: str
    seen: str
    failing_plots: tuple[str, ...] = ()


class Judgement(NamedTuple):
    verdicts: list[Verdict]
    findings: list[Finding]
    """All findings of the runs that stopped, and those that the checks came upon in the others.
    Warnings follow them.
    """


def read_checks(path: Path, *, has_baseline: bool = False) -> list[Expression]:
    """Reads a file that has one check on each line. Raises ValueError."""
    shown = printable(str(path))
    try:
        with open(path, "rb") as file:
            data = file.read(_LARGEST_FILE + 1)
    except OSError as error:
        raise ValueError(f"cannot read {shown}: {error.strerror}") from None
    remedy = "save it as plain text, in UTF-8"
    if len(data) > _LARGEST_FILE:
        raise ValueError(f"{shown} is too large for a list of checks; name another file")
    try:
        text = decoded(data)
    except UnicodeDecodeError:
        raise ValueError(f"{shown} is not in UTF-8, UTF-16 or Windows-1252; {remedy}") from None
    if "\0" in text:
        raise ValueError(f"{shown} is not a list of checks; {remedy}")
    checks = []
    for number, raw in enumerate(io.StringIO(text, newline=None), 1):
        # A file that was joined from others has their byte order marks inside, and may end with ^Z.
        line = raw.replace("\ufeff", "").rstrip("\n\x1a")
        if line.strip() and not line.lstrip().startswith("#"):
            place = f"{shown}, line {number}, "
            checks.append(parse_condition(line, place, has_baseline=has_baseline))
    if not checks:
        raise ValueError(f"{shown} has no checks; write one on each line, such as finite(*)")
    return checks
