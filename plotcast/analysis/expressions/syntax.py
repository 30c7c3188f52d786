"""The parts of an expression, and whether a run matches them.

`matches` is what `where` asks: it takes the mean of a measure over the run's workers. A check is
stricter, and must hold for each worker; see `checks/results.py`. In both, a run that lacks a value
matches neither a comparison of that value nor its opposite.
"""

import operator
from typing import Any

import msgspec

from plotcast.analysis.runs.formulas import Term
from plotcast.analysis.runs.measures import Measure
from plotcast.analysis.runs.run import ABSENT, ID, Field, Run, Value, as_number, is_nan, is_number
from plotcast.store.configs import to_text
from plotcast.store.identity import is_id_of

_OPERATORS = {
    "<": operator.lt,
    "<=": operator.le,
    "==": operator.eq,
    "!=": operator.ne,
    ">=": operator.ge,
    ">": operator.gt,
}
_OPPOSITES = {"<": ">=", "<=": ">", "==": "!=", "!=": "==", ">=": "<", ">": "<="}


class Constant(msgspec.Struct, frozen=True):
    value: float | str | bool | None

    def __str__(self) -> str:
        return f"{self.value:.15g}" if isinstance(self.value, float) else repr(self.value)


class Baseline(msgspec.Struct, frozen=True):
    """Stands for the left side of its comparison, as the baseline's run has it."""

    factor: float = 1.0
    offset: float = 0.0

    def __str__(self) -> str:
        scaled = "baseline" if self.factor == 1 else f"baseline * {self.factor:.15g}"
        sign = "-" if self.offset < 0 else "+"
        return f"{scaled} {sign} {abs(self.offset):.15g}" if self.offset else scaled


class Comparison(msgspec.Struct, frozen=True):
    left: Value
    operator: str
    right: Value | Constant | Baseline

    def matches(self, run: Run) -> bool:
        left, right = self.left, self.right
        assert not isinstance(right, Baseline), "only checks have a baseline"
        bound = right.value if isinstance(right, Constant) else run.value(right)
        if left is ID and isinstance(bound, str) and is_id_of(bound, run.id):
            bound = run.id
        values = run.means(left).values() if isinstance(left, Measure) else [run.value(left)]
        # A glob must hold for all the names that it matches, and match at least one.
        return {self.holds(value, bound) for value in values} == {True}

    def holds(self, value: Any, bound: Any) -> bool | None:
        """Compares the values of its two sides, and returns None if that cannot be told.

        Two texts that read as numbers are compared as numbers. But a name or an id is always text,
        and quotes in an equality ask for that very text, since version "1.10" is not "1.1".
        """
        is_text = isinstance(self.left, Field) or isinstance(self.right, Field)
        is_quoted = isinstance(self.right, Constant) and self.operator in ("==", "!=")
        if not (is_text or is_quoted or value == bound):
            numbers = as_number(value), as_number(bound)
            # Different hashes or long seeds may round to one float, so those stay text.
            if all(map(is_number, numbers)) and (
                numbers[0] != numbers[1] or abs(numbers[0]) < 2**53
            ):
                value, bound = numbers
        return _compare(value, self.operator, bound)


class Predicate(msgspec.Struct, frozen=True):
    """A measure that is true or false by itself, such as `finite(loss)`."""

    measure: Measure
    is_negated: bool = False

    def matches(self, run: Run) -> bool:
        known = [found.value for found in run.measured(self.measure) if found.value is not None]
        return bool(known) and all(known) != self.is_negated


class Tagged(msgspec.Struct, frozen=True):
    tag: str
    is_negated: bool = False

    def matches(self, run: Run) -> bool:
        return (self.tag in run.tags) != self.is_negated


class Healthy(msgspec.Struct, frozen=True):
    """Holds for a run that has no finding."""

    is_negated: bool = False

    def matches(self, run: Run) -> bool:
        return bool(run.findings) == self.is_negated


class Junction(msgspec.Struct, frozen=True):
    """Conditions that are joined by `and` if it `needs_all`, and otherwise by `or`."""

    needs_all: bool
    parts: tuple["Condition", ...]

    def matches(self, run: Run) -> bool:
        return (all if self.needs_all else any)(part.matches(run) for part in self.parts)


Condition = Comparison | Predicate | Tagged | Healthy | Junction


class Expression(msgspec.Struct, frozen=True):
    """A whole check or `where`."""

    text: str
    """What was written, without a comment or the blanks around it."""
    condition: Condition
    values: tuple[Value, ...]
    """All that it asks of a run, with the variables of a formula in the formula's place."""
    uses_baseline: bool = False

    def matches(self, run: Run) -> bool:
        return self.condition.matches(run)


class SeriesName(msgspec.Struct, frozen=True):
    """A variable that stands for all points of a scalar."""

    name: str

    def __str__(self) -> str:
        return self.name


class SeriesExpression(msgspec.Struct, frozen=True):
    """A series that is worked out step by step, such as `exp(val/loss)`, or just one name."""

    text: str
    term: Term
    names: tuple[str, ...]
    """The scalars that it is made of."""
    values: tuple[Value, ...]
    """The measures and settings in it, each of which is one number for all steps."""


def negated(condition: Condition) -> Condition:
    """Moves a `not` down to the comparisons, so that it too must hold for every worker."""
    if isinstance(condition, Junction):
        return Junction(not condition.needs_all, tuple(map(negated, condition.parts)))
    if isinstance(condition, Comparison):
        return Comparison(condition.left, _OPPOSITES[condition.operator], condition.right)
    return msgspec.structs.replace(condition, is_negated=not condition.is_negated)


def _compare(left: Any, symbol: str, right: Any) -> bool | None:
    """Returns whether the comparison holds, or None if that cannot be told. NaN fails every one."""
    if left is ABSENT or right is ABSENT:
        return None
    if is_number(left) or is_number(right):
        left, right = as_number(left), as_number(right)
    if is_nan(left) or is_nan(right):
        return False
    if isinstance(left, list | dict) or isinstance(right, list | dict):
        left, right = to_text(left), to_text(right)
    try:
        return bool(_OPERATORS[symbol](left, right))
    except TypeError:  # Text is neither below nor above a number.
        return None
