"""Whether one check holds for one run.

A check must hold for every worker that logged the name, so it gives a result for each. A result
says what was seen, and whether a failure is final: `max(loss) < 10` can never hold again once it
has failed, while `last(loss) < 10` can. `--fail-fast` stops a job only for a final failure.
"""

import math
from typing import Any, NamedTuple

from plotcast.analysis.expressions.syntax import (
    Baseline,
    Comparison,
    Condition,
    Constant,
    Healthy,
    Junction,
    Predicate,
    Tagged,
    compare,
)
from plotcast.analysis.runs.measures import Measure, Measured
from plotcast.analysis.runs.run import ABSENT, ID, Run, Value, is_number
from plotcast.store.configs import to_text
from plotcast.store.runs import Runs

# A minimum only falls and the others only grow, so once these fail, no later point can mend them.
_FINAL = {"min": (">", ">="), "max": ("<", "<="), "count": ("<", "<="), "workers": ("<", "<=")}
_LONGEST_VALUE = 200


class CheckResult(NamedTuple):
    passed: bool
    seen: str
    where: str = ""
    """The plot, run and worker that it is about, as far as they need naming."""
    plot: str = ""
    """The name of the plot that a failure is marked on."""
    is_final: bool = False
    """Whether it failed, and that can no longer change."""
    is_absent: bool = False
    """Whether it failed only because the run has nothing to judge."""


class _OtherSide:
    """A value of some run that a check compares with. It is taken once for all names of a glob."""

    def __init__(self, value: Value, run: Run, owner: str) -> None:
        self._value, self._run, self._owner = value, run, owner
        self._by_name: dict[str, list[Measured]] = {}
        self._means: dict[str, Any] = {}
        if isinstance(value, Measure):
            self._means = run.means(value)
            for measured in run.measured(value):
                self._by_name.setdefault(measured.name, []).append(measured)

    def value_for(self, worker: str, plot: str) -> tuple[Any, str | None]:
        """Is like `_right_side`. A measure of the plot is that worker's, or else the mean."""
        if isinstance(self._value, Measure):
            taken = self._by_name.get(plot, ())
            if missing := sum(measured.missing for measured in taken):
                return ABSENT, f"{self._owner} lacks {missing:,} points of {plot}"
            own = [m.value for m in taken if m.worker == worker and m.value is not None]
            found = own[0] if own else self._means.get(plot, ABSENT)
        else:
            found = self._run.value(self._value)
        return found, f"{self._owner} has no {plot or self._value}" if found is ABSENT else None


def expectation(condition: Condition) -> str:
    """Returns the text for the report's column "expected"."""
    if isinstance(condition, Comparison):
        return f"{condition.operator} {condition.right}"
    if isinstance(condition, Predicate) and not condition.is_negated:
        words = {"finite": "no NaN or infinity", "falls": "last tenth below first tenth"}
        return words[condition.measure.function]
    return "no finding" if condition == Healthy() else "that it holds"


def where_text(registry: Runs, run_id: str, worker: str | None = None, plot: str = "") -> str:
    """Names the plot if one is given, and the run and the worker only if there are others."""
    parts, run_count = [plot] if plot else [], len(registry.started)
    if run_count > 1:
        parts.append(registry.label(run_id))
    if worker is not None and len(registry.arrivals) > run_count:
        parts.append(f"worker {worker}")
    return ", ".join(parts)


def cannot_be_told(missing: int) -> str:
    return f"cannot be told, since {missing:,} points are missing"


def evaluate(condition: Condition, run: Run, baseline: Run | None = None) -> list[CheckResult]:
    """Returns at least one result. The condition holds if all of them passed."""
    where = where_text(run.registry, run.id)
    match condition:
        case Junction():
            return _junction(condition, run, baseline)
        case Tagged():
            seen = "tagged" if condition.tag in run.tags else "not tagged"
            return [CheckResult(condition.matches(run), seen, where)]
        case Healthy():
            return _healthy(condition, run, where)
        case Predicate():
            results = _predicate(condition, run)
        case Comparison():
            sides, other = _left_sides(condition, run), _other_side(condition, run, baseline)
            results = [_compared(condition, side, run, other) for side in sides]
    return results or [CheckResult(False, "it was not logged", where, is_absent=True)]


def _junction(junction: Junction, run: Run, baseline: Run | None) -> list[CheckResult]:
    by_part = []
    for part in junction.parts:
        lead = "" if isinstance(part, Junction) else f"{_subject_of(part)}: "
        by_part.append([r._replace(seen=lead + r.seen) for r in evaluate(part, run, baseline)])
    results = [result for own in by_part for result in own]
    if junction.needs_all:
        return results
    if holding := [own for own in by_part if all(result.passed for result in own)]:
        return holding[0]
    is_final = all(any(result.is_final for result in own) for own in by_part)
    return [result._replace(is_final=result.is_final and is_final) for result in results]


def _subject_of(condition: Comparison | Predicate | Tagged | Healthy) -> object:
    if isinstance(condition, Healthy):
        return "healthy"
    if isinstance(condition, Tagged):
        return f"tag({condition.tag})"
    return condition.left if isinstance(condition, Comparison) else condition.measure


def _healthy(condition: Healthy, run: Run, where: str) -> list[CheckResult]:
    is_wanted = not condition.is_negated
    if run.findings:
        return [
            CheckResult(
                not is_wanted, found.brief, where, is_final=is_wanted and not found.may_pass
            )
            for found in run.findings
        ]
    if run.missing_points:
        return [CheckResult(False, cannot_be_told(run.missing_points), where)]
    caveat = ", but without stacks a hang cannot be seen" if run.is_unsampled else ""
    return [CheckResult(is_wanted, f"no finding{caveat}", where)]


def _predicate(predicate: Predicate, run: Run) -> list[CheckResult]:
    measure, is_wanted = predicate.measure, not predicate.is_negated
    found, results = run.measured(measure), []
    if not is_wanted:  # For `not finite(*)`, one plot that is not finite is enough.
        found = [measured for measured in found if measured.value is False][:1] or found
    for measured in found:
        passed, is_final = measured.value is is_wanted, measured.is_final and is_wanted
        results.append(_result(measure, measured, run, passed, measured.detail, is_final))
    return results


def _left_sides(comparison: Comparison, run: Run) -> list[Measured]:
    """Returns a measure for each worker, or else the one value that the whole run has."""
    left = comparison.left
    if not isinstance(left, Measure):
        return [] if (value := run.value(left)) is ABSENT else [Measured("", "", value)]
    if left.function != "summary":
        return run.measured(left)
    missing = {
        measured.name: measured.missing
        for measured in run.measured(left)
        if measured.missing and measured.name not in run.results
    }
    means = run.means(left).items()
    return [Measured(name, "", value, missing=missing.get(name, 0)) for name, value in means]


def _other_side(comparison: Comparison, run: Run, baseline: Run | None) -> _OtherSide | None:
    """Returns None for a constant, and for a baseline that has not been read."""
    if isinstance(right := comparison.right, Baseline):
        return _OtherSide(comparison.left, baseline, "the baseline") if baseline else None
    return None if isinstance(right, Constant) else _OtherSide(right, run, "the run")


def _compared(
    comparison: Comparison, own: Measured, run: Run, other: _OtherSide | None
) -> CheckResult:
    left, symbol, right = comparison.left, comparison.operator, comparison.right
    if own.value is None and own.detail:
        return _result(left, own, run, False, own.detail, own.is_final)
    bound, doubt = _right_side(comparison, own, other)
    seen = _text_beside(own.value, bound) + ("" if own.step is None else f" at step {own.step:,}")
    if doubt:
        return _result(left, own, run, False, f"{seen}, but {doubt}")
    if left is ID:  # The start of an id will do.
        return _result(left, own, run, comparison.matches(run), seen)
    passed = bool(compare(own.value, symbol, bound))
    if not isinstance(right, Constant):
        return _result(left, own, run, passed, f"{seen} against {_text_beside(bound, own.value)}")
    is_final = not passed and (own.is_final or _is_past(comparison, own.value, bound))
    return _result(left, own, run, passed, seen, is_final)


def _right_side(
    comparison: Comparison, own: Measured, other: _OtherSide | None
) -> tuple[Any, str | None]:
    """Returns the value to compare with and None, or ABSENT and why it is not known."""
    right = comparison.right
    if isinstance(right, Constant):
        return right.value, None
    if other is None:  # A viewer does not measure it while the job runs.
        return ABSENT, "the baseline has not been read"
    if not isinstance(right, Baseline):
        return other.value_for(own.worker, right.name if isinstance(right, Measure) else "")
    found, doubt = other.value_for(own.worker, own.name)
    if doubt or right == Baseline():
        return found, doubt
    if not is_number(found):
        return ABSENT, "the baseline's value is no number"
    # It is rounded, so that 0.9 is not below 1.0 - 0.1 by an error in the last bit.
    return float(f"{found * right.factor + right.offset:.15g}"), None


def _is_past(comparison: Comparison, value: Any, bound: Any) -> bool:
    """Tells whether a value that fails the comparison can only move further from the bound."""
    left, symbol = comparison.left, comparison.operator
    function = left.function if isinstance(left, Measure) else str(left)
    if function not in _FINAL:
        return False
    is_beyond = symbol == "==" and (value < bound if function == "min" else value > bound)
    return bool(symbol in _FINAL[function] or is_beyond or math.isnan(value))


def _result(
    subject: Value, own: Measured, run: Run, passed: bool, seen: str, is_final: bool = False
) -> CheckResult:
    """Never passes a series that lacks points, since those might have failed it."""
    is_glob = isinstance(subject, Measure) and subject.is_glob
    where = where_text(run.registry, run.id, own.worker or None, own.name if is_glob else "")
    # A failure stands despite missing points, unless they could have changed the value itself.
    needs_all_points = isinstance(subject, Measure) and subject.function in ("mean", "falls")
    if own.missing and (passed or needs_all_points) and own.value is not None:
        passed, seen = False, cannot_be_told(own.missing)
    if own.superseded:
        seen += f", besides {own.superseded:,} superseded"
    return CheckResult(passed, seen, where, own.name, is_final)


def _text_beside(value: Any, bound: Any) -> str:
    """Returns the value with six digits, or with all if it would otherwise look like the bound."""
    if not isinstance(value, float):
        return to_text(value)[:_LONGEST_VALUE]
    short = f"{value:.6g}"
    looks_alike = isinstance(bound, float) and short == f"{bound:.6g}" and value != bound
    return str(value) if looks_alike else short
