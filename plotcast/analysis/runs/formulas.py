"""Arithmetic, such as `2 * first(loss)`. The same formula is worked out on numbers and on arrays.

It follows IEEE 754 and never raises: `1 / 0` is infinite, and `log(-1)` is NaN.
"""

from collections.abc import Callable, Hashable, Iterator
from typing import Any, ClassVar

import msgspec
import numpy as np

FUNCTIONS = ("exp", "log", "abs", "sqrt")
NEGATIVE = "negative"
_OPERATIONS: dict[str, Callable[..., Any]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    NEGATIVE: np.negative,
    **{name: getattr(np, name) for name in FUNCTIONS},
}
_PRECEDENCE = {"+": 1, "-": 1, "*": 2, "/": 2, NEGATIVE: 3}
_TIGHTEST = 4

Term = Hashable
"""A Formula, a float, or a variable: a value of a run, or the name of a series."""


class Formula(msgspec.Struct, frozen=True):
    """An operator or a function, and what it is applied to."""

    operation: str
    operands: tuple[Term, ...]
    type: ClassVar[str] = "number"

    def text(self, name_of: Callable[[Any], str]) -> str:
        """Writes it with as few brackets as keep its meaning. `name_of` writes a variable."""

        def written(term: Term, least: int) -> str:
            if not isinstance(term, Formula):
                return repr(term).removesuffix(".0") if isinstance(term, float) else name_of(term)
            is_loose = _PRECEDENCE.get(term.operation, _TIGHTEST) < least
            return f"({term.text(name_of)})" if is_loose else term.text(name_of)

        first, *others = self.operands
        if self.operation in FUNCTIONS:
            return f"{self.operation}({written(first, 0)})"
        own = _PRECEDENCE[self.operation]
        if self.operation == NEGATIVE:
            return f"-{written(first, own)}"
        return f"{written(first, own)} {self.operation} {written(others[0], own + 1)}"

    def __str__(self) -> str:
        return self.text(str)


def variables_of(*terms: Term) -> list[Any]:
    """Returns each variable of those terms once, from left to right."""

    def walk(term: Term) -> Iterator[Term]:
        if isinstance(term, Formula):
            for operand in term.operands:
                yield from walk(operand)
        elif not isinstance(term, float):
            yield term

    return list(dict.fromkeys(variable for term in terms for variable in walk(term)))


def apply(operation: str, *operands: Any) -> Any:
    with np.errstate(all="ignore"):
        return _OPERATIONS[operation](*operands)


def calculate(term: Term, value_of: Callable[[Any], Any]) -> Any:
    """Works a term out. `value_of` gives a float or an array of floats for each variable."""
    if isinstance(term, Formula):
        return apply(term.operation, *(calculate(operand, value_of) for operand in term.operands))
    return term if isinstance(term, float) else value_of(term)


def as_float(value: Any) -> float | None:
    """Returns None for what is no number. Text that reads as one counts, as YAML's 1e-3 does."""
    try:
        return None if isinstance(value, bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        return None


def number_of(formula: Formula, value_of: Callable[[Any], Any], otherwise: Any) -> Any:
    """Returns the formula's value as a float, or `otherwise` if a variable is no number."""
    numbers = {variable: as_float(value_of(variable)) for variable in variables_of(formula)}
    return otherwise if None in numbers.values() else float(calculate(formula, numbers.get))
