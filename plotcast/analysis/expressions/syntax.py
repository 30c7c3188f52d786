"""What an expression is made of."""

from fnmatch import fnmatchcase

import msgspec

from plotcast.support.notices import printable

MEASURES = ("last", "first", "min", "max", "mean", "count", "summary")
PREDICATES = ("finite", "falls")
FIELDS = ("workers", "name", "id", "outcome", "started", "tags", "note")
OPPOSITES = {"<": ">=", "<=": ">", "==": "!=", "!=": "==", ">=": "<", ">": "<="}


class Measure(msgspec.Struct, frozen=True):
    """A function of what was logged under a name."""

    function: str
    name: str
    is_glob: bool = False

    def matches(self, name: str) -> bool:
        return name == self.name or (self.is_glob and fnmatchcase(name, self.name))

    def __str__(self) -> str:
        return f"{self.function}({self.name})"


SUMMARY = Measure("summary", "*", is_glob=True)


class Setting(msgspec.Struct, frozen=True):
    key: str

    def __str__(self) -> str:
        return f"config.{self.key}"


class Field(msgspec.Struct, frozen=True):
    name: str

    def __str__(self) -> str:
        return self.name


class Constant(msgspec.Struct, frozen=True):
    value: float | str | bool | None

    def __str__(self) -> str:
        return f"{self.value:.15g}" if isinstance(self.value, float) else repr(self.value)


class Baseline(msgspec.Struct, frozen=True):
    """The other side of its comparison, as the baseline's run has it."""

    factor: float = 1.0
    offset: float = 0.0

    def __str__(self) -> str:
        scaled = "baseline" if self.factor == 1 else f"baseline * {self.factor:.15g}"
        sign = "-" if self.offset < 0 else "+"
        return f"{scaled} {sign} {abs(self.offset):.15g}" if self.offset else scaled


FINDINGS = Field("findings")
"""What `healthy` mentions."""

Value = Measure | Setting | Field


class Comparison(msgspec.Struct, frozen=True):
    left: Value
    operator: str
    right: Value | Constant | Baseline


class Predicate(msgspec.Struct, frozen=True):
    measure: Measure
    is_negated: bool = False


class Tagged(msgspec.Struct, frozen=True):
    tag: str
    is_negated: bool = False


class Healthy(msgspec.Struct, frozen=True):
    """The run has no finding."""

    is_negated: bool = False


class Junction(msgspec.Struct, frozen=True):
    needs_all: bool
    parts: tuple["Condition", ...]


Condition = Comparison | Predicate | Tagged | Healthy | Junction


def negated(condition: Condition) -> Condition:
    """`not` goes down to the comparisons, so that it too must hold for every worker."""
    if isinstance(condition, Junction):
        return Junction(not condition.needs_all, tuple(map(negated, condition.parts)))
    if isinstance(condition, Comparison):
        return Comparison(condition.left, OPPOSITES[condition.operator], condition.right)
    return msgspec.structs.replace(condition, is_negated=not condition.is_negated)


class Source(msgspec.Struct, frozen=True):
    """The text of an expression, for naming a mistake in it."""

    text: str
    place: str = ""

    def mistake(self, problem: str, at: int) -> ValueError:
        before = printable(self.text[max(0, at - 60) : at].replace("\t", " "))
        shown = before + printable(self.text[at : at + 60].replace("\t", " "))
        return ValueError(
            f"{self.place}column {at + 1}: {printable(problem)}\n  {shown}\n  {' ' * len(before)}^"
        )


class Expression(msgspec.Struct, frozen=True):
    text: str
    """Without blanks around it, or a comment."""
    condition: Condition
    values: tuple[Value, ...]
    """All that it mentions."""
    uses_baseline: bool = False


class Column(msgspec.Struct, frozen=True):
    """One item of `sort`, `--columns` or `--group-by`."""

    value: Value
    is_descending: bool = False
