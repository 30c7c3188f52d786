"""Whether a check holds for one run. It must hold for every worker that logged the name."""

import math
from typing import Any, NamedTuple

from plotcast.analysis.expressions.matching import matches
from plotcast.analysis.expressions.measures import Measured
from plotcast.analysis.expressions.subjects import ABSENT, Subject, compare
from plotcast.analysis.expressions.syntax import (
    Baseline,
    Comparison,
    Condition,
    Constant,
    Field,
    Healthy,
    Junction,
    Measure,
    Predicate,
    Tagged,
)
from plotcast.analysis.facts import is_number, is_unsampled
from plotcast.store.configs import to_text
from plotcast.store.runs import Runs

# Once these fail, no later point can make them hold.
_FINAL = {"min": (">", ">="), "max": ("<", "<="), "count": ("<", "<="), "workers": ("<", "<=")}


class Result(NamedTuple):
    name: str
    where: str
    passed: bool
    seen: str
    is_final: bool = False
    """It failed, and that can no longer change."""
    is_absent: bool = False
    """It failed because the run has nothing to judge."""


def expectation(condition: Condition) -> str:
    if isinstance(condition, Comparison):
        return f"{condition.operator} {condition.right}"
    if isinstance(condition, Predicate) and not condition.is_negated:
        words = {"finite": "no NaN or infinity", "falls": "last tenth below first tenth"}
        return words[condition.measure.function]
    return "no finding" if condition == Healthy() else "that it holds"


def place_of(runs: Runs, run: str, worker: str | None = None, name: str = "") -> str:
    """As much as it takes to tell it from the others."""
    parts, count = [name] if name else [], len(runs.started)
    if count > 1:
        parts.append(runs.label(run))
    if worker is not None and len(runs.arrivals) > count:
        parts.append(f"worker {worker}")
    return ", ".join(parts)


def evaluate(condition: Condition, run: Subject, baseline: Subject | None = None) -> list[Result]:
    """It holds if all of these passed. There is at least one."""
    if isinstance(condition, Junction):
        return _junction(condition, run, baseline)
    if isinstance(condition, Tagged):
        passed = matches(condition, run)
        seen = "tagged" if passed != condition.is_negated else "not tagged"
        return [Result("", place_of(run.runs, run.id), passed, seen)]
    if isinstance(condition, Healthy):
        return _healthy(condition, run)
    if isinstance(condition, Predicate):
        results = _predicate(condition, run)
    else:
        results = [
            _compared(condition, each, run, baseline) for each in _left_sides(condition, run)
        ]
    absence = Result("", place_of(run.runs, run.id), False, "it was not logged", is_absent=True)
    return results or [absence]


def _junction(junction: Junction, run: Subject, baseline: Subject | None) -> list[Result]:
    parts = []
    for part in junction.parts:
        lead = "" if isinstance(part, Junction) else f"{_subject_of(part)}: "
        parts.append([r._replace(seen=lead + r.seen) for r in evaluate(part, run, baseline)])
    results = [each for part in parts for each in part]
    if junction.needs_all:
        return results
    if holding := [part for part in parts if all(each.passed for each in part)]:
        return holding[0]
    is_final = all(any(each.is_final for each in part) for part in parts)
    return [each._replace(is_final=each.is_final and is_final) for each in results]


def _subject_of(condition: Comparison | Predicate | Tagged | Healthy) -> object:
    if isinstance(condition, Healthy):
        return "healthy"
    if isinstance(condition, Tagged):
        return f"tag({condition.tag})"
    return condition.left if isinstance(condition, Comparison) else condition.measure


def _healthy(condition: Healthy, run: Subject) -> list[Result]:
    where, is_wanted = place_of(run.runs, run.id), not condition.is_negated
    if run.findings:
        # A straggler may yet catch up.
        return [
            Result("", where, not is_wanted, each.brief, is_wanted and each.kind != "straggler")
            for each in run.findings
        ]
    if run.lacking:
        return [
            Result("", where, False, f"cannot be told, since {run.lacking:,} points are missing")
        ]
    is_blind = is_unsampled(run.runs, run.id)
    blind = ", but without stacks a hang cannot be seen" if is_blind else ""
    return [Result("", where, is_wanted, f"no finding{blind}")]


def _predicate(predicate: Predicate, run: Subject) -> list[Result]:
    measure, found = predicate.measure, run.measured(predicate.measure)
    if predicate.is_negated:  # one that breaks it is enough
        found = [each for each in found if each.value is False][:1] or found
    return [
        _result(measure, each, run, each.value is (not predicate.is_negated), each.detail)._replace(
            is_final=each.is_final and not predicate.is_negated
        )
        for each in found
    ]


def _left_sides(comparison: Comparison, run: Subject) -> list[Measured]:
    left = comparison.left
    if not isinstance(left, Measure):
        return [] if (value := run.value(left)) is ABSENT else [Measured("", "", value)]
    if left.function != "summary":
        return run.measured(left)
    missing = {
        e.name: e.missing for e in run.measured(left) if e.missing and e.name not in run.results
    }
    return [Measured(n, "", v, missing=missing.get(n, 0)) for n, v in run.by_name(left).items()]


def _compared(
    comparison: Comparison, own: Measured, run: Subject, baseline: Subject | None
) -> Result:
    left, symbol, right = comparison.left, comparison.operator, comparison.right
    if own.value is None and own.detail:
        return _result(left, own, run, False, own.detail)._replace(is_final=own.is_final)
    bound, doubt = _other_side(comparison, own, run, baseline)
    seen = _beside(own.value, bound) + ("" if own.step is None else f" at step {own.step:,}")
    if doubt:
        return _result(left, own, run, False, f"{seen}, but {doubt}")
    if left == Field("id"):
        return _result(left, own, run, matches(comparison, run), seen)
    passed = bool(compare(own.value, symbol, bound))
    if not isinstance(right, Constant):
        return _result(left, own, run, passed, f"{seen} against {_beside(bound, own.value)}")
    is_final = not passed and (own.is_final or _is_past(comparison, own.value, bound))
    return _result(left, own, run, passed, seen)._replace(is_final=is_final)


def _other_side(
    comparison: Comparison, own: Measured, run: Subject, baseline: Subject | None
) -> tuple[Any, str | None]:
    """Its value, from the same worker if that has one; or why it is not known."""
    right, name = comparison.right, None
    if isinstance(right, Constant):
        return right.value, None
    value, whose = (comparison.left, baseline) if isinstance(right, Baseline) else (right, run)
    owner = "the baseline" if isinstance(right, Baseline) else "the run"
    found = ABSENT if whose is None or isinstance(value, Measure) else whose.value(value)
    if whose is not None and isinstance(value, Measure):
        name = own.name if isinstance(right, Baseline) else value.name
        theirs = [each for each in whose.measured(value) if each.name == name]
        if missing := sum(each.missing for each in theirs):
            return ABSENT, f"{owner} lacks {missing:,} points of {name}"
        alike = [
            each.value for each in theirs if each.worker == own.worker and each.value is not None
        ]
        found = alike[0] if alike else whose.by_name(value).get(name, ABSENT)
    if found is ABSENT:
        return ABSENT, f"{owner} has no {name or value}"
    if isinstance(right, Baseline) and right != Baseline():
        if not is_number(found):
            return ABSENT, "the baseline's value is no number"
        # Rounded, so that 0.9 is not below 1.0 - 0.1 by a binary hair.
        found = float(f"{found * right.factor + right.offset:.15g}")
    return found, None


def _is_past(comparison: Comparison, value: Any, bound: Any) -> bool:
    left, symbol = comparison.left, comparison.operator
    function = left.function if isinstance(left, Measure) else str(left)
    if function not in _FINAL:
        return False
    is_beyond = symbol == "==" and (value < bound if function == "min" else value > bound)
    return bool(symbol in _FINAL[function] or is_beyond or math.isnan(value))


def _result(subject: object, own: Measured, run: Subject, passed: bool, seen: str) -> Result:
    """What is missing might have failed it."""
    is_glob = isinstance(subject, Measure) and subject.is_glob
    where = place_of(run.runs, run.id, own.worker or None, own.name if is_glob else "")
    is_whole_line = isinstance(subject, Measure) and subject.function in ("mean", "falls")
    if own.missing and (passed or is_whole_line) and own.value is not None:
        passed, seen = False, f"cannot be told, since {own.missing:,} points are missing"
    if own.superseded:
        seen += f", besides {own.superseded:,} superseded"
    return Result(own.name, where, passed, seen)


def _beside(value: Any, bound: Any) -> str:
    """With as many digits as it takes not to look like the bound."""
    if not isinstance(value, float):
        return to_text(value)[:200]
    short = f"{value:.6g}"
    looks_alike = isinstance(bound, float) and short == f"{bound:.6g}" and value != bound
    return str(value) if looks_alike else short
