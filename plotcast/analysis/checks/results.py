"""Whether one check holds for one run.

A check must hold for every worker that logged the name, so it gives a result for each. A result
says what was seen, and whether a failure is final: `max(loss) < 10` can never hold again once it
has failed, while `last(loss) < 10` can. `--fail-fast` stops a job only for a final failure.
"""

from typing import Any, NamedTuple

from plotcast.analysis.checks.prospects import (
    OPEN,
    Prospect,
    may_hold,
    prospect_of,
    prospect_of_term,
)
from plotcast.analysis.expressions.syntax import (
    Baseline,
    Comparison,
    Condition,
    Constant,
    Healthy,
    Junction,
    Predicate,
    Tagged,
)
from plotcast.analysis.runs.formulas import Formula, as_float, calculate, variables_of
from plotcast.analysis.runs.measures import Measure, Measured
from plotcast.analysis.runs.run import ABSENT, ID, Run, Value, is_number
from plotcast.store.configs import to_text
from plotcast.store.runs import Runs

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


class _Side:
    """One side of a comparison, as some run has it. It is taken once for all names of a glob."""

    def __init__(self, value: Value, run: Run, owner: str) -> None:
        self._value, self._run, self._owner = value, run, owner
        self._by_name: dict[str, dict[str, Measured]] = {}  # and by worker
        self._means: dict[str, Any] = {}
        self._parts: dict[Value, _Side] = {}
        if isinstance(value, Formula):
            self._parts = {part: _Side(part, run, owner) for part in variables_of(value)}
        elif isinstance(value, Measure):
            self._means = run.means(value)
            for measured in run.measured(value):
                self._by_name.setdefault(measured.name, {})[measured.worker] = measured

    def workers(self) -> list[str]:
        """Returns the workers that logged any name of a formula, or [""] for a run-wide value."""
        parts = self._parts.items()
        if not (measures := [(v, side) for v, side in parts if isinstance(v, Measure)]):
            return [""] if any(self._run.value(v) is not ABSENT for v in self._parts) else []
        own = (s._by_name.get(v.name, ()) for v, s in measures if v.function != "summary")
        workers = list(dict.fromkeys(worker for some in own for worker in some))
        return workers or ([""] if any(side._means for _, side in measures) else [])

    def value_for(self, worker: str, plot: str = "") -> tuple[Any, str | None]:
        """Returns the value or ABSENT, and why it is not known for sure, if it is not.

        A measure is the worker's own, or else the run's mean. `plot` is one name of a glob.
        """
        value = self._value
        if isinstance(value, Formula):
            return self._calculated(value, worker)
        if isinstance(value, Measure):
            plot = plot or value.name
            taken = self._by_name.get(plot, {})
            own = taken[worker].value if worker in taken else None
            found = self._means.get(plot, ABSENT) if own is None else own
            if missing := sum(measured.missing for measured in taken.values()):
                return found, f"{self._owner} lacks {missing:,} points of {plot}"
        else:
            found = self._run.value(value)
        return found, f"{self._owner} has no {plot or value}" if found is ABSENT else None

    def prospect(self, worker: str) -> Prospect:
        value = self._value
        if isinstance(value, Formula):
            return prospect_of_term(value, lambda part: self._parts[part].prospect(worker))
        if not isinstance(value, Measure):
            return prospect_of(value, Measured("", "", self._run.value(value)))
        # The run's mean is never settled, since another worker may yet log the name.
        own = self._by_name.get(value.name, {}).get(worker)
        return prospect_of(value, own) if own and value.function != "summary" else OPEN

    def _calculated(self, formula: Formula, worker: str) -> tuple[Any, str | None]:
        numbers, first_doubt = {}, None
        for part, side in self._parts.items():
            is_summary = isinstance(part, Measure) and part.function == "summary"
            found, doubt = side.value_for("" if is_summary else worker)
            numbers[part], first_doubt = as_float(found), first_doubt or doubt
            if numbers[part] is None:
                return ABSENT, doubt or f"{part} of {self._owner} is no number"
        return float(calculate(formula, numbers.get)), first_doubt


class _Sides(NamedTuple):
    left: _Side | None
    """It is None unless the left side is a formula, since others are a Measured for each worker."""
    right: _Side | None
    """It is None for a constant, and for a baseline that has not been read."""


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
            sides = _sides(condition, run, baseline)
            lefts = _left_sides(condition, run, sides.left)
            results = [_compared(condition, own, run, sides) for own in lefts]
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


def _left_sides(comparison: Comparison, run: Run, formula: _Side | None) -> list[Measured]:
    """Returns a measure for each worker, or else the one value that the whole run has."""
    left = comparison.left
    if formula:
        plot = next((part.name for part in variables_of(left) if isinstance(part, Measure)), "")
        found = ((worker, *formula.value_for(worker)) for worker in formula.workers())
        return [
            Measured(plot, worker, None if value is ABSENT else value, doubt or "")
            for worker, value, doubt in found
        ]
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


def _sides(comparison: Comparison, run: Run, baseline: Run | None) -> _Sides:
    left, right = comparison.left, comparison.right
    formula = _Side(left, run, "the run") if isinstance(left, Formula) else None
    if isinstance(right, Baseline):
        return _Sides(formula, _Side(left, baseline, "the baseline") if baseline else None)
    return _Sides(formula, None if isinstance(right, Constant) else _Side(right, run, "the run"))


def _compared(comparison: Comparison, own: Measured, run: Run, sides: _Sides) -> CheckResult:
    left, right = comparison.left, comparison.right

    def result(passed: bool, seen: str) -> CheckResult:
        is_final = not (passed or _may_yet_hold(comparison, own, sides))
        return _result(left, own, run, passed, seen, is_final)

    if own.value is None and own.detail:
        return result(False, own.detail)
    bound, doubt = _right_side(comparison, own, sides.right)
    seen = _text_beside(own.value, bound) + ("" if own.step is None else f" at step {own.step:,}")
    # A viewer that has thinned a series lacks points too, but none that could mend a final failure.
    doubt = doubt or own.detail
    if doubt and (bound is ABSENT or _may_yet_hold(comparison, own, sides)):
        return result(False, f"{seen}, but {doubt}")
    if left is ID:  # The start of an id will do.
        return _result(left, own, run, comparison.matches(run), seen)
    if not isinstance(right, Constant):
        seen += f" against {_text_beside(bound, own.value)}"
    return result(bool(comparison.holds(own.value, bound)), seen)


def _right_side(
    comparison: Comparison, own: Measured, other: _Side | None
) -> tuple[Any, str | None]:
    """Returns the value to compare with, as `_Side.value_for` does."""
    right = comparison.right
    if isinstance(right, Constant):
        return right.value, None
    if other is None:  # A viewer does not measure it while the job runs.
        return ABSENT, "the baseline has not been read"
    if not isinstance(right, Baseline):
        return other.value_for(own.worker)
    found, doubt = other.value_for(own.worker, own.name)
    if doubt or right == Baseline():
        return ABSENT if doubt else found, doubt
    if not is_number(found):
        return ABSENT, "the baseline's value is no number"
    # It is rounded, so that 0.9 is not below 1.0 - 0.1 by an error in the last bit.
    return float(f"{found * right.factor + right.offset:.15g}"), None


def _may_yet_hold(comparison: Comparison, own: Measured, sides: _Sides) -> bool:
    left, right = comparison.left, comparison.right
    ours = sides.left.prospect(own.worker) if sides.left else prospect_of(left, own)
    if isinstance(right, Constant):
        if not isinstance(bound := right.value, int | float):
            return True
        theirs = Prospect(bound, bound)
    else:
        is_own = not isinstance(right, Baseline)
        theirs = sides.right.prospect(own.worker) if sides.right and is_own else OPEN
    return may_hold(ours, comparison.operator, theirs)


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
