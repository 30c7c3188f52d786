"""All that the command line asks to be checked."""

from pathlib import Path
from typing import NamedTuple

import msgspec

from plotcast.analysis.diagnosis.finding import Finding
from plotcast.analysis.expressions.syntax import Expression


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
        """Checks that mention the baseline take the place of that, or an improvement would fail."""
        return bool(self.compare) or not any(check.uses_baseline for check in self.checks)

    def __bool__(self) -> bool:
        return bool(self.checks or self.strict or self.baseline)


class Verdict(msgspec.Struct, frozen=True):
    check: str
    passed: bool
    expected: str
    seen: str
    failing_plots: tuple[str, ...] = ()


class Judgement(NamedTuple):
    verdicts: list[Verdict]
    findings: list[Finding]
    """Those in what was read for the verdicts."""
