"""All that the command line asks to be checked."""

from pathlib import Path

import msgspec

from plotcast.analysis.checks.expressions import Check


class Rules(msgspec.Struct, frozen=True, kw_only=True):
    checks: tuple[Check, ...] = ()
    strict: bool = False
    baseline: Path | None = None
    compare: tuple[str, ...] = ()
    tolerance: float = 0.05
    abs_tolerance: float = 0.0
    junit: Path | None = None
    fail_fast: bool = False

    def __bool__(self) -> bool:
        return bool(self.checks or self.strict or self.baseline)


class Verdict(msgspec.Struct, frozen=True):
    check: str
    passed: bool
    expected: str
    seen: str
    failing_plots: tuple[str, ...] = ()
