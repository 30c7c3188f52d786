"""Parses expressions, by recursive descent.

    either  = both {"or" both}
    both    = single {"and" single}
    single  = "not" single | "(" either ")" | "finished" | "healthy" | predicate | comparison
    comparison = sum operator (sum | text | baseline)
    sum     = product {("+" | "-") product}
    product = factor {("*" | "/") factor}
    factor  = number | "-" factor | [function] "(" sum ")" | variable

An operator of arithmetic needs a blank on each side, since names have those characters too, as in
`val/top-1`. A variable is a measure, a setting or a field. In a column it may also be a bare key or
metric, and in a series it is the name of a scalar.

A mistake raises ValueError, which names its column and marks it under the text. The `place` that
the functions take starts that message, as in "--where, ".
"""

import math
import re
from collections.abc import Callable, Iterable

from plotcast.analysis.expressions.syntax import (
    Baseline,
    Comparison,
    Condition,
    Constant,
    Expression,
    Healthy,
    Junction,
    Predicate,
    SeriesExpression,
    SeriesName,
    Tagged,
    negated,
)
from plotcast.analysis.runs.formulas import (
    FUNCTIONS,
    NEGATIVE,
    Formula,
    Term,
    calculate,
    variables_of,
)
from plotcast.analysis.runs.measures import MEASURES, PREDICATES, Measure
from plotcast.analysis.runs.queries import SortKey
from plotcast.analysis.runs.run import COLUMN_FIELDS, FINDINGS, OUTCOME, STEP, Field, Setting, Value
from plotcast.analysis.runs.wording import nearest
from plotcast.plots.style import is_plot
from plotcast.store.configs import flattened
from plotcast.store.liveness import OUTCOMES
from plotcast.store.runs import Runs
from plotcast.support.notices import printable

_WORDS = (
    *MEASURES,
    *PREDICATES,
    *FUNCTIONS,
    *COLUMN_FIELDS,
    "tag",
    "config",
    "finished",
    "healthy",
)
_NUMERIC_FIELDS = [name for name, field in COLUMN_FIELDS.items() if field.type != "text"]
_MEASURE_OR_SETTING = rf"({'|'.join(MEASURES)})\s*\(|config\."
_VALUE_ON_THE_RIGHT = rf"{_MEASURE_OR_SETTING}|({'|'.join(_NUMERIC_FIELDS)})\b"
_FUNCTION = rf"({'|'.join(FUNCTIONS)})(?=\s*\()"
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}
_NEEDS_BLANKS = "put a space on each side of + - * /"
_BASELINE_FORM = "baseline begins the right side, and takes only the form baseline * 1.1 + 0.01"
_SPELLINGS = {"=": "==", "≥": ">=", "≤": "<=", "≠": "!=", "−": "-", "×": "*"}
_QUOTES = {'"': '"', "'": "'", "“": "”", "‘": "’"}  # noqa: RUF001 (word processors make these)
_CONSTANTS = {"true": True, "false": False, "null": None, "none": None}
_OPERATOR = r"[<>!=]=|[<>≥≤≠]|=(?![<>])"
_NUMBER = r"[-+−]?([0-9]+(_[0-9]+)*\.?[0-9]*|\.[0-9]+)([eE][-+−]?[0-9]+)?"
_BARE = r"""[^\s()<>=!≥≤≠,#"']+"""
_DEEPEST = 50
_MOST_OPERATIONS = 100


class Vocabulary:
    """The config keys and the names that some runs have, by which typos are told and corrected."""

    def __init__(self, registry: Runs, names: Iterable[str]) -> None:
        configs = map(registry.config, registry.ids())
        self.keys = dict.fromkeys(key for config in configs for key in flattened(config))
        self.names = dict.fromkeys(filter(is_plot, names))
        summaries = (presence.about.summary for presence in registry.presences.values())
        self.results = dict.fromkeys(name for summary in summaries for name in summary)

    def problem(self, value: Value) -> str | None:
        """Returns a message with the nearest known word, if no run has that value."""
        if isinstance(value, Setting) and value.key not in self.keys:
            close = nearest(value.key, self.keys)
            hint = f"did you mean config.{close}?" if close else "no run has a config"
            return f"no run has {value}; {hint}"
        if not isinstance(value, Measure):
            return None
        names = self.names | self.results if value.function == "summary" else self.names
        if any(map(value.matches, names)):
            return None
        if value.name in self.results:
            return f"{value.name} is no series; did you mean summary({value.name})?"
        if advice := measure_hint(value.name):
            return f"no run logged {value.name}; {advice}"
        close = nearest(value.name, self.names | self.results)
        return f"no run logged {value.name}" + (f"; did you mean {close}?" if close else "")

    def meaning(self, word: str) -> Value | None:
        """Returns the setting or the metric that a bare word stands for, if there is one."""
        if word in self.keys:
            return Setting(word)
        return Measure("summary", word) if word in self.names or word in self.results else None

    def suggestion(self, word: str) -> Value | None:
        close = nearest(word, self.keys | self.names | self.results, cutoff=0.6)
        return self.meaning(close) if close else None


def vocabulary_of(registry: Runs, names: Iterable[str]) -> Vocabulary | None:
    """Returns None if there is no run, since no key can then be called a mistake."""
    return Vocabulary(registry, names) if registry.started else None


def measure_hint(name: str) -> str | None:
    """Returns advice if what stands in a measure's brackets looks like arithmetic."""
    has_operator = re.search(r"\s[-+*/]\s", name)
    return "a measure takes one name, as in last(a) - last(b)" if has_operator else None


def parse_condition(
    text: str, place: str = "", known: Vocabulary | None = None, *, has_baseline: bool = False
) -> Expression:
    """Parses a check or a `where`. With `known`, a key or name that no run has is a mistake."""
    parser = _Parser(text, place, known, has_baseline)
    start = len(text) - len(text.lstrip())
    condition = parser.either(0)
    end = len(text[: parser.at].rstrip())
    if parser.take(r"#.*|\Z") is None:
        hint = "join conditions with and, or"
        if parser.sees(r"[,%\d]"):
            hint = "write numbers like 0.9 or 1000"
        raise parser.unexpected(f"it should end here; {hint}")
    return Expression(text[start:end], condition, tuple(parser.values), parser.uses_baseline)


def parse_columns(text: str, place: str = "", known: Vocabulary | None = None) -> list[SortKey]:
    """Parses a list such as "-max(val/acc), lr", in which a bare key or name will do."""
    parser, columns = _Parser(text, place, known, has_baseline=False), []
    while True:
        is_descending = parser.take("[-−+]") in ("-", "−")
        start, value = parser.skip(), parser.bare_value(r"[^,]+") or parser.column(is_descending)
        if isinstance(value, Measure) and value.is_glob:
            raise parser.mistake("a glob has no one value; name one series", start)
        columns.append(SortKey(value, is_descending))
        if parser.take(r"\Z") is not None:
            return columns
        if not parser.take(","):
            raise parser.unexpected("it should end here; put commas between several")


def parse_series(
    text: str, place: str = "", known: Vocabulary | None = None, *, is_axis: bool = False
) -> SeriesExpression:
    """Parses a series, such as "val/loss - train/loss". A known name needs no quotes if alone.

    What is for the x axis may do without a scalar, as "step * config.batch" does.
    """
    if known and (name := text if text in known.names else text.strip()) in known.names:
        return SeriesExpression(name, SeriesName(name), (name,), ())
    parser = _Parser(text, place, known, has_baseline=False)
    term = parser.formula(parser.series_variable, 0)
    if parser.take(r"\Z") is None:
        raise parser.unexpected("it should end here; a name with spaces or brackets needs quotes")
    variables = variables_of(term)
    names = tuple(variable.name for variable in variables if isinstance(variable, SeriesName))
    if not (names or (is_axis and STEP in variables)):
        raise parser.mistake("it has no series; name one, as in exp(val/loss)", 0)
    return SeriesExpression(text.strip(), term, names, tuple(parser.values))


def spelled(value: Value) -> str:
    """Returns text that parses to this very value, whatever characters its name has."""
    if isinstance(value, Formula):  # In brackets, a minus before it is for the whole.
        return f"({value.text(spelled)})"
    text = value.key if isinstance(value, Setting) else value.name
    if not re.fullmatch(r"[\w/.@:+-]+", text):
        text = '"' + re.sub(r'([\\"])', r"\\\1", text) + '"'
    if isinstance(value, Measure):
        return f"{value.function}({text})"
    return f"config.{text}" if isinstance(value, Setting) else text


class _Parser:
    def __init__(self, text: str, place: str, known: Vocabulary | None, has_baseline: bool) -> None:
        self.at = 0
        self.values: dict[Value, None] = {}
        self.uses_baseline = False
        self._operations = 0
        self._text, self._place = text, place
        self._known, self._has_baseline = known, has_baseline

    def skip(self) -> int:
        """Moves past any blanks, and returns the new position."""
        while self._text[self.at : self.at + 1].isspace():
            self.at += 1
        return self.at

    def take(self, pattern: str) -> str | None:
        """Consumes and returns what matches the pattern after any blanks, or returns None."""
        found = re.compile(pattern, re.IGNORECASE).match(self._text, self.skip())
        self.at = found.end() if found else self.at
        return found[0] if found else None

    def sees(self, pattern: str) -> bool:
        """Tells whether the pattern matches after any blanks, and consumes only those."""
        return self.take(f"(?={pattern})") is not None

    def unexpected(self, problem: str) -> ValueError:
        """Is like `mistake`, but knows the commonest cause: an operator without its blanks."""
        return self.mistake(_NEEDS_BLANKS if self.sees(r"[-−+*×/]") else problem)

    def mistake(self, problem: str, at: int | None = None) -> ValueError:
        at = self.at if at is None else at
        before = printable(self._text[max(0, at - 60) : at].replace("\t", " "))
        shown = before + printable(self._text[at : at + 60].replace("\t", " "))
        return ValueError(
            f"{self._place}column {at + 1}: {printable(problem)}\n  {shown}\n  {' ' * len(before)}^"
        )

    def either(self, depth: int) -> Condition:
        def both() -> Condition:
            return self._joined("and", lambda: self._single(depth))

        return self._joined("or", both)

    def value(self) -> Value:
        start = self.skip()
        word = (self.take(r"[A-Z_]\w*(?![\w/])") or "").lower()
        value: Value
        if word in MEASURES:
            value = self._measure(word)
        elif word in COLUMN_FIELDS:
            value = COLUMN_FIELDS[word]
        elif word == "config":
            if not (self.take(r"\.") and (key := self._quoted() or self.take(_BARE))):
                raise self.mistake("a key is missing, as in config.lr")
            value = Setting(key)
        else:
            self.at = start
            raise self._unknown_word()
        return self._mention(value, start)

    def bare_value(self, pattern: str) -> Value | None:
        """Consumes what matches the pattern, if that is a known key or name and not a field."""
        start = self.at
        word = (self.take(pattern) or "").strip()
        is_free = (field := COLUMN_FIELDS.get(word.lower())) is None or field.gives_way
        if self._known and is_free and (value := self._known.meaning(word)):
            return value
        self.at = start
        return None

    def column(self, is_descending: bool) -> Value:
        def variable() -> Value:
            is_bare = not self.sees(rf"config\s*\.|{_BARE}\s*\(")
            return (self.bare_value(_BARE) if is_bare else None) or self.value()

        start = self.skip()
        term = self._product(variable, 0) if is_descending else self.formula(variable, 0)
        if is_descending and self._operator("-−+"):
            # The minus might be for the first term, or for the order. Those sort differently.
            raise self.mistake("a leading minus is for descending; put the sum in brackets", start)
        return self._of_a_run(term, start)

    def series_variable(self) -> Term:
        start = self.skip()
        if self.sees(_MEASURE_OR_SETTING) and not self._sees_known_name():
            return self.value()
        if (name := self._quoted()) is None:
            name = self.take(_BARE) or ""
            if not name.strip("+-*/"):
                raise self.mistake("the name of a series is missing", start)
            if self.sees(r"\("):
                hint = f"use {', '.join(FUNCTIONS)}, or quote a name that has brackets"
                raise self.mistake(f"{name!r} is no function; {hint}", start)
            if name == STEP.name and not (self._known and name in self._known.names):
                return STEP
        if self._known and name not in self._known.names:
            close = nearest(name, self._known.names)
            beside = re.escape(close or name)
            other = re.sub(rf"^{beside}[-+*/]|[-+*/]{beside}$", "", name, count=1)
            # `train/loss` beside a known `loss` is a wrong name, and no division.
            is_squeezed = other in self._known.names or re.fullmatch(_NUMBER, other)
            hint = _NEEDS_BLANKS if is_squeezed else f"did you mean {close}?"
            raise self.mistake(f"no run logged {name}" + (f"; {hint}" if close else ""), start)
        return SeriesName(name)

    def formula(self, variable: Callable[[], Term], depth: int) -> Term:
        """Parses a sum, which may be just one number or variable."""
        term = self._product(variable, depth)
        while operator := self._operator("-−+"):
            term = self._applied(operator, term, self._product(variable, depth))
        return term

    def _product(self, variable: Callable[[], Term], depth: int) -> Term:
        term = self._factor(variable, depth)
        while operator := self._operator("*×/"):
            term = self._applied(operator, term, self._factor(variable, depth))
        return term

    def _factor(self, variable: Callable[[], Term], depth: int) -> Term:
        self.skip()
        if depth > _DEEPEST:
            raise self.mistake(f"it is nested more than {_DEEPEST} deep")
        # The name of a series may begin like a number, as 3d/loss does.
        is_name = variable != self.value and not self.sees(rf"{_NUMBER}(?![^\s)])")
        if self.sees(_NUMBER) and not is_name:
            return float(self._number())
        if self.take("[-−]"):
            return self._applied(NEGATIVE, self._factor(variable, depth + 1))
        function = self.take(_FUNCTION)
        if not self.take(r"\("):
            return variable()
        inner = self.formula(variable, depth + 1)
        if not self.take(r"\)"):
            raise self.unexpected("a ) is missing")
        return self._applied(function.lower(), inner) if function else inner

    def _operator(self, signs: str) -> str | None:
        start = self.at
        if sign := self.take(rf"(?<=\s)[{signs}](?=\s|\Z)"):
            return _SPELLINGS.get(sign, sign)
        self.at = start
        return None

    def _applied(self, operation: str, *operands: Term) -> Term:
        self._operations += 1
        if self._operations > _MOST_OPERATIONS:
            raise self.mistake(f"it has over {_MOST_OPERATIONS} operations; split it up")
        for operand in operands:
            if isinstance(operand, Measure) and operand.is_glob:
                raise self.mistake(f"{operand} is a glob, which has no one value; name one series")
            if isinstance(operand, Field) and operand.type == "text":
                raise self.mistake(f"{operand} is text, which arithmetic cannot take")
        formula = Formula(operation, operands)
        if not all(isinstance(operand, float) for operand in operands):
            return formula
        if not math.isfinite(number := float(calculate(formula, float))):
            raise self.mistake(f"{formula} is not a finite number")
        return number

    def _of_a_run(self, term: Term, start: int) -> Value:
        if not isinstance(term, Field | Setting | Measure | Formula):
            raise self.mistake("it has only numbers; name a value, as in last(val/acc)", start)
        return term

    def _sees_known_name(self) -> bool:
        start, word = self.at, self.take(_BARE)
        is_call, self.at = self.sees(r"\("), start
        return bool(self._known and word in self._known.names and not is_call)

    def _joined(self, word: str, part: Callable[[], Condition]) -> Condition:
        parts = [part()]
        while self.take(rf"{word}\b"):
            parts.append(part())
        return Junction(word == "and", tuple(parts)) if len(parts) > 1 else parts[0]

    def _single(self, depth: int) -> Condition:
        start = self.skip()
        if depth > _DEEPEST:
            raise self.mistake(f"it is nested more than {_DEEPEST} deep")
        if self.take(r"not\b"):
            return negated(self._single(depth + 1))
        if self.sees(r"\("):
            return self._bracketed(depth)
        if self.take(r"finished(?![\w/.])"):
            return Comparison(self._mention(OUTCOME, start), "==", Constant("finished"))
        if self.take(r"healthy(?![\w/.])"):
            self._mention(FINDINGS, start)
            return Healthy()
        if word := self.take(rf"({'|'.join(PREDICATES)}|tag)\b"):
            measure = self._measure(word.lower())
            if self.sees(_OPERATOR):
                raise self.mistake(f"{measure.function}() takes no comparison")
            if measure.function == "tag":
                return Tagged(measure.name)
            self._mention(measure, start)
            return Predicate(measure)
        return self._comparison(depth)

    def _bracketed(self, depth: int) -> Condition:
        """A bracket opens either a sum or a condition. If neither fits, the mistake is that of the
        one which got further.
        """
        start, operations = self.at, self._operations
        first_mistake, reached = None, start
        try:
            # Wording a mistake searches all names, so a plain condition is not tried as a sum.
            if not self.sees(rf"[(\s]*({'|'.join(PREDICATES)}|not|tag|finished|healthy)\b"):
                return self._comparison(depth)
        except ValueError as error:
            first_mistake, reached = error, self.at
        self.at, self._operations = start + 1, operations
        try:
            inner = self.either(depth + 1)
            if not self.take(r"\)"):
                raise self.unexpected("a ) is missing")
        except ValueError:
            if first_mistake is None or self.at >= reached:
                raise
            self.at = reached
            raise first_mistake from None
        return inner

    def _comparison(self, depth: int) -> Comparison:
        start, left = self.skip(), self.formula(self.value, depth)
        if (operator := self.take(_OPERATOR)) is None:
            raise self.unexpected("a comparison is missing; use <, <=, ==, !=, >= or >")
        operator = _SPELLINGS.get(operator, operator)
        if isinstance(left, float):  # The side that names something says which workers count.
            value = self._of_a_run(self.formula(self.value, depth), start)
            return Comparison(value, _MIRRORED.get(operator, operator), Constant(left))
        value = self._of_a_run(left, start)
        return Comparison(value, operator, self._other_side(value, depth))

    def _other_side(self, left: Value, depth: int) -> Value | Constant | Baseline:
        start = self.skip()
        is_number = (isinstance(left, Field | Formula) and left.type != "text") or (
            isinstance(left, Measure) and left.function != "summary"
        )
        is_text = isinstance(left, Field) and not is_number
        if self.take(r"baseline\b"):
            return self._baseline(start)
        if not is_number and (text := self._quoted()) is not None:
            if left is OUTCOME and text not in OUTCOMES:
                raise self.mistake(f"an outcome is one of {', '.join(OUTCOMES)}", start)
            return Constant(text)
        if not (is_number or is_text) and (word := self.take(rf"({'|'.join(_CONSTANTS)})\b")):
            return Constant(_CONSTANTS[word.lower()])
        is_value = self.sees(_VALUE_ON_THE_RIGHT)
        is_word = self.sees(r"[^\W\d]") and not self.sees(_FUNCTION)
        if not is_value and (is_text or (is_word and not is_number)):
            raise self.mistake(
                f'text needs quotes, as in {left} == "{self.take(_BARE) or ""}"', start
            )
        if not (is_value or (self.sees(rf"{_FUNCTION}|[-−(]") and not self.sees(_NUMBER))):
            number = self._number()
            if not self._operator("-−+*×/"):
                return Constant(number)
            self.at = start
        right = self.formula(self.value, depth)
        if isinstance(right, Measure) and right.is_glob:
            raise self.mistake("a glob can only stand on the left", start)
        return Constant(right) if isinstance(right, float) else self._of_a_run(right, start)

    def _baseline(self, start: int) -> Baseline:
        if not self._has_baseline:
            raise self.mistake("baseline is for checks that are given --baseline RECORDING", start)
        self.uses_baseline = True
        factor = self._number() if self.take(r"[*×]") else 1.0
        sign = self.take("[-−+]")
        offset = (1 if sign == "+" else -1) * self._number() if sign else 0.0
        if self.sees(r"[-−+*×/]"):
            raise self.mistake(_BASELINE_FORM)
        return Baseline(factor, offset)

    def _number(self) -> float:
        start, text = self.skip(), (self.take(_NUMBER) or "nan").replace("−", "-")
        if not math.isfinite(number := float(text)):
            raise self.mistake("a finite number is missing, such as 0.9 or 1e-3", start)
        # A float would round a large seed, which then equals no config's.
        return int(text) if abs(number) >= 2**53 and text.lstrip("+-").isdigit() else number

    def _measure(self, function: str) -> Measure:
        """Parses the brackets after a function. A name in them may be a glob, unless quoted."""
        if not self.take(r"\("):
            raise self.mistake(f"a name in brackets is missing, as in {function}(train/loss)")
        quoted = self._quoted()
        name = (self.take(r"[^()]*") or "").strip() if quoted is None else quoted
        if not name:
            raise self.mistake("the name is missing; * stands for all")
        if not self.take(r"\)"):
            hint = "a name that has brackets needs quotes"
            if name.lower() in FUNCTIONS:
                hint = f"a measure takes one name, as in {name}({function}(loss))"
            raise self.mistake(f"a ) is missing; {hint}")
        return Measure(function, name, quoted is None and bool(set(name) & set("*?[")))

    def _quoted(self) -> str | None:
        if not (opening := self.take(f"[{''.join(_QUOTES)}]")):
            return None
        start, closing = self.at, _QUOTES[opening]
        inside = re.compile(rf"((?:\\.|[^\\{closing}])*){closing}", re.DOTALL)
        if (quoted := inside.match(self._text, start)) is None:
            raise self.mistake("this quote is never closed", start - 1)
        self.at = quoted.end()
        return re.sub(rf"\\([\\{closing}])", r"\1", quoted[1])

    def _mention(self, value: Value, start: int) -> Value:
        """Notes that the expression needs this value, which some run must have."""
        if self._known and (problem := self._known.problem(value)):
            raise self.mistake(problem, start)
        self.values[value] = None
        return value

    def _unknown_word(self) -> ValueError:
        start, word = self.at, self.take(_BARE) or ""
        if word.lower() == "baseline":
            return self.mistake(_BASELINE_FORM, start)
        is_call = self.take(r"\(") is not None
        meant = self._known.suggestion(word) if self._known and not is_call else None
        close = meant or nearest(word.partition(".")[0], _WORDS, cutoff=0.6)
        hint = f"did you mean {close}?" if close else f"use {', '.join(_WORDS)}"
        problem = f"{word!r} is no function" if word else "a function is missing"
        return self.mistake(f"{problem}; {hint}", start)
