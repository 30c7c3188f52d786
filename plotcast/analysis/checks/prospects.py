"""What a value may still become while its job runs, and so whether a failed check can yet hold.

A maximum only grows, a first value stays, and a last one may become anything. Interval arithmetic
carries that through a formula. An interval may be too wide, but never too narrow: in doubt, the
job goes on. Any value may also become NaN, which is left out since it fails every comparison.
"""

import itertools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

from plotcast.analysis.runs.formulas import Formula, Term, apply, as_float
from plotcast.analysis.runs.measures import Measure, Measured
from plotcast.analysis.runs.run import Value


class Prospect(NamedTuple):
    """The lowest and the highest number that a value can come to."""

    low: float
    high: float


OPEN = Prospect(-math.inf, math.inf)
LOST = Prospect(math.inf, -math.inf)
"""The prospect of a value that is no number and never will be, so it fails every comparison."""


def prospect_of(value: Value, own: Measured) -> Prospect:
    """Returns what a worker's measure, or a field or setting of its run, may still become."""
    if (number := as_float(own.value)) is None:
        return LOST if own.is_final else OPEN
    function = value.function if isinstance(value, Measure) else str(value)
    if own.is_final:
        low, high = number, number
    elif function == "min":
        low, high = -math.inf, number
    elif function in ("max", "count", "workers"):
        low, high = number, math.inf
    else:
        return OPEN
    return LOST if math.isnan(number) else Prospect(low, high)


def prospect_of_term(term: Term, of_variable: Callable[[Any], Prospect]) -> Prospect:
    if not isinstance(term, Formula):
        return Prospect(term, term) if isinstance(term, float) else of_variable(term)
    operands = [prospect_of_term(operand, of_variable) for operand in term.operands]
    low, high = operands[-1]
    if LOST in operands or (term.operation in ("log", "sqrt") and high < 0):
        return LOST
    if term.operation == "abs" and low < 0 < high:
        return Prospect(0.0, max(-low, high))
    if term.operation in ("log", "sqrt"):
        operands = [Prospect(max(low, 0.0), high)]
    if term.operation == "/" and low <= 0 <= high:
        return OPEN
    # What is left is monotonic in each operand, so its extremes are at the ends of theirs.
    ends = [float(apply(term.operation, *corner)) for corner in itertools.product(*operands)]
    return OPEN if any(map(math.isnan, ends)) else Prospect(min(ends), max(ends))


def may_hold(left: Prospect, symbol: str, right: Prospect) -> bool:
    if LOST in (left, right):
        return False
    return {
        "<": left.low < right.high,
        "<=": left.low <= right.high,
        ">": left.high > right.low,
        ">=": left.high >= right.low,
        "==": left.low <= right.high and left.high >= right.low,
        "!=": len({*left, *right}) > 1,
    }[symbol]
