"""Whether one check holds for each worker's plots."""

import math
import operator
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import numpy as np

from plotcast import notices
from plotcast.analysis.checks.expressions import Check
from plotcast.plots import Histogram, Scalar, Tensors
from plotcast.store.traces import Trace, TraceCatalog
from plotcast.store.tracks import Snapshot

_OPERATORS = {
    "<": operator.lt,
    "<=": operator.le,
    "==": operator.eq,
    "!=": operator.ne,
    ">=": operator.ge,
    ">": operator.gt,
}
# Once these fail, no later point can make them hold.
_FINAL = {"min": (">", ">="), "max": ("<", "<="), "count": ("<", "<=")}
_KINDS = {"finite": (Scalar.kind, Histogram.kind, Tensors.kind)}


class Finding(NamedTuple):
    name: str
    where: str
    passed: bool
    seen: str
    is_final: bool = False
    """It failed, and that can no longer change."""


def expectation(check: Check) -> str:
    words = {"finite": "no NaN or infinity", "falls": "last tenth below first tenth"}
    return words.get(check.function) or f"{check.operator} {check.bound:.15g}"


def find(
    check: Check, catalog: TraceCatalog, ignored_runs: Collection[str] = ()
) -> Iterator[Finding]:
    """A glob passes over the kinds that its function is not for."""
    if check.function == "workers":
        runs = catalog.runs.labels()
        for run in (each for each in runs if each not in ignored_runs):
            count = sum(each == run for each, _ in catalog.runs.ranks())
            holds = _OPERATORS[check.operator](count, check.bound)
            is_final = not holds and check.operator[0] in "<=" and count > check.bound
            yield Finding("", run if len(runs) > 1 else "", holds, str(count), is_final)
        return
    for name in filter(check.matches, catalog.revisions):
        for trace in (each for each in catalog.traces(name) if each.run not in ignored_runs):
            kind = trace.content.kind
            where = place_of(trace, catalog, name if check.is_glob else "")
            if check.function == "count" or kind in _KINDS.get(check.function, (Scalar.kind,)):
                yield Finding(name, where, *_assess(check, trace.content))
            elif not check.is_glob:
                yield Finding(name, where, False, f"it was logged by {kind}(), not scalar()", True)


def place_of(trace: Trace, catalog: TraceCatalog, name: str = "") -> str:
    """As much as it takes to tell it from the others."""
    parts, runs = [name] if name else [], len(catalog.runs.labels())
    if runs > 1:
        parts.append(trace.run)
    if len(catalog.runs.arrivals) > runs:
        parts.append(f"worker {trace.worker}")
    return ", ".join(parts)


def _assess(check: Check, content: Snapshot) -> tuple[bool, str, bool]:
    function, values = check.function, content.points["value"]
    if function == "count":
        # What was skipped or thinned was logged all the same.
        held = len(values) + (len(content.on_disk) or len(content.plots))
        return _compare(check, held + content.missing)
    if content.newest is None:
        return False, "it was logged, but no value of it is here", False
    if function == "finite":
        return _finite(content)
    if content.missing and function in ("mean", "falls"):
        return False, f"cannot be told, since {content.missing:,} points are missing", False
    if function == "falls":
        tenth = max(1, len(values) // 10)
        early, late = _mean(values[:tenth]), _mean(values[-tenth:])
        if len(values) < 2:
            return False, "it has only one point", False
        return late < early, f"from {early:.6g} to {late:.6g}", False
    if function == "mean":
        holds, seen, _ = _compare(check, _mean(values))
        return holds, seen, bool(np.isnan(values).any())
    if function in ("first", "last"):
        row = 0 if function == "first" else -1
    else:  # both stop at a NaN
        row = int(values.argmin() if function == "min" else values.argmax())
    holds, seen, is_final = _compare(check, float(values[row]))
    return holds, f"{seen} at step {content.points['step'][row]:,}", is_final


def _compare(check: Check, value: float) -> tuple[bool, str, bool]:
    """NaN fails every comparison."""
    function, symbol = check.function, check.operator
    if not math.isnan(value) and _OPERATORS[symbol](value, check.bound):
        return True, _beside(value, check.bound), False
    is_past = symbol == "==" and (value < check.bound if function == "min" else value > check.bound)
    is_final = function in _FINAL and (symbol in _FINAL[function] or is_past or math.isnan(value))
    return False, _beside(value, check.bound), is_final or function == "first"


def _beside(value: float, bound: float) -> str:
    """With as many digits as it takes not to look like the bound."""
    short = f"{value:.6g}"
    return str(value) if isinstance(value, int) or (float(short) == bound != value) else short


def _mean(values: Any) -> float:
    with np.errstate(all="ignore"):
        mean = float(values.mean())
        return mean if math.isfinite(mean) else float((values / len(values)).sum())


def _finite(content: Snapshot) -> tuple[bool, str, bool]:
    if content.kind == Scalar.kind:
        steps = content.points["step"][~np.isfinite(content.points["value"])]
    else:
        on_disk = (each.load() for each in content.on_disk)
        plots: Any = on_disk if content.on_disk else content.plots
        counts = (
            (p.step, p.data[:, 4].sum() if isinstance(p, Tensors) else p.nonfinite) for p in plots
        )
        steps = np.array([step for step, count in counts if count])
    if not len(steps):
        return True, "all finite", False
    return (
        False,
        f"not finite at {notices.counted(len(steps), 'step')}, first at {steps[0]:,}",
        True,
    )
