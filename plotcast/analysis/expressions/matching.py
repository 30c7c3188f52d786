"""Whether a run matches a `where`. Unlike a check, it takes the mean over the run's workers."""

from collections.abc import Iterable

from plotcast.analysis.expressions.subjects import Subject, compare
from plotcast.analysis.expressions.syntax import (
    Baseline,
    Condition,
    Constant,
    Field,
    Healthy,
    Junction,
    Measure,
    Predicate,
    Tagged,
)
from plotcast.analysis.facts import tags_of
from plotcast.store.identity import is_id_of


def matches(condition: Condition, run: Subject) -> bool:
    """A run that lacks a value matches neither a comparison of it, nor its opposite."""
    if isinstance(condition, Junction):
        return (all if condition.needs_all else any)(matches(each, run) for each in condition.parts)
    if isinstance(condition, Tagged):
        return (condition.tag in tags_of(run.runs, run.id)) != condition.is_negated
    if isinstance(condition, Healthy):
        return bool(run.findings) == condition.is_negated
    if isinstance(condition, Predicate):
        known = [each.value for each in run.measured(condition.measure) if each.value is not None]
        return bool(known) and all(known) != condition.is_negated
    left, symbol, right = condition.left, condition.operator, condition.right
    assert not isinstance(right, Baseline)
    bound = right.value if isinstance(right, Constant) else run.value(right)
    if left == Field("id") and isinstance(bound, str) and is_id_of(bound, run.id):
        bound = run.id
    values = run.by_name(left).values() if isinstance(left, Measure) else [run.value(left)]
    return _all_of_some(compare(each, symbol, bound) for each in values)


def _all_of_some(results: Iterable[bool | None]) -> bool:
    return set(results) == {True}
