"""Parses expressions. Each function raises ValueError, which names the place and the column."""

import math
import re
from collections.abc import Callable

from plotcast.analysis.expressions.syntax import (
    FIELDS,
    FINDINGS,
    MEASURES,
    PREDICATES,
    Baseline,
    Column,
    Comparison,
    Condition,
    Constant,
    Expression,
    Field,
    Healthy,
    Junction,
    Measure,
    Predicate,
    Setting,
    Source,
    Tagged,
    Value,
    negated,
)
from plotcast.analysis.expressions.vocabulary import Vocabulary, nearest
from plotcast.store.liveness import OUTCOMES

_WORDS = (*MEASURES, *PREDICATES, *FIELDS, "tag", "config", "finished", "healthy")
_SPELLINGS = {"=": "==", "≥": ">=", "≤": "<=", "≠": "!="}
_QUOTES = {'"': '"', "'": "'", "“": "”", "‘": "’"}  # noqa: RUF001 (word processors make these)
_CONSTANTS = {"true": True, "false": False, "null": None, "none": None}
_OPERATOR = r"[<>!=]=|[<>≥≤≠]|=(?![<>])"
_NUMBER = r"[-+−]?([0-9]+(_[0-9]+)*\.?[0-9]*|\.[0-9]+)([eE][-+−]?[0-9]+)?"
_BARE = r"""[^\s()<>=!≥≤≠,#"']+"""
_DEEPEST = 50


def parse_condition(
    text: str, place: str = "", known: Vocabulary | None = None, *, has_baseline: bool = False
) -> Expression:
    """With `known`, a key or name that no run has is a mistake too."""
    parser = _Parser(Source(text, place), known, has_baseline)
    start = len(text) - len(text.lstrip())
    condition = parser.either(0)
    end = len(text[: parser.at].rstrip())
    if parser.take(r"#.*|\Z") is None:
        hint = "join conditions with and, or"
        if parser.take(r"(?=[,%\d])") is not None:
            hint = "write numbers like 0.9 or 1000"
        raise parser.mistake(f"it should end here; {hint}")
    return Expression(text[start:end], condition, tuple(parser.values), parser.uses_baseline)


def parse_columns(text: str, place: str = "", known: Vocabulary | None = None) -> list[Column]:
    """Values between commas, each of which may have a minus. A bare key or name will do."""
    parser, columns = _Parser(Source(text, place), known, has_baseline=False), []
    while True:
        is_descending = parser.take("[-−+]") in ("-", "−")
        start, value = parser.skip(), parser.bare_value() or parser.value()
        if isinstance(value, Measure) and value.is_glob:
            raise parser.mistake("a glob has no one value; name one series", start)
        columns.append(Column(value, is_descending))
        if parser.take(r"\Z") is not None:
            return columns
        if not parser.take(","):
            raise parser.mistake("it should end here; put commas between several")


def spelled(value: Value) -> str:
    """Text that parses to this very value, whatever its name holds."""
    text = value.key if isinstance(value, Setting) else value.name
    if not re.fullmatch(r"[\w/.@:+-]+", text):
        text = '"' + re.sub(r'([\\"])', r"\\\1", text) + '"'
    if isinstance(value, Measure):
        return f"{value.function}({text})"
    return f"config.{text}" if isinstance(value, Setting) else text


class _Parser:
    def __init__(self, source: Source, known: Vocabulary | None, has_baseline: bool) -> None:
        self.at = 0
        self.values: dict[Value, None] = {}
        self.uses_baseline = False
        self._source, self._text = source, source.text
        self._known, self._has_baseline = known, has_baseline

    def skip(self) -> int:
        while self._text[self.at : self.at + 1].isspace():
            self.at += 1
        return self.at

    def take(self, pattern: str) -> str | None:
        """What matches after any blanks."""
        found = re.compile(pattern, re.IGNORECASE).match(self._text, self.skip())
        self.at = found.end() if found else self.at
        return found[0] if found else None

    def mistake(self, problem: str, at: int | None = None) -> ValueError:
        return self._source.mistake(problem, self.at if at is None else at)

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
        elif word in FIELDS:
            value = Field(word)
        elif word == "config":
            if not (self.take(r"\.") and (key := self._quoted() or self.take(_BARE))):
                raise self.mistake("a key is missing, as in config.lr")
            value = Setting(key)
        else:
            self.at = start
            raise self._unknown_word()
        return self._mention(value, start)

    def bare_value(self) -> Value | None:
        start = self.at
        word = (self.take(r"[^,]+") or "").strip()
        if self._known and word.lower() not in FIELDS and (value := self._known.meaning(word)):
            return value
        self.at = start
        return None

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
        if self.take(r"\("):
            inner = self.either(depth + 1)
            if not self.take(r"\)"):
                raise self.mistake("a ) is missing")
            return inner
        if self.take(r"finished(?![\w/.])"):
            return Comparison(self._mention(Field("outcome"), start), "==", Constant("finished"))
        if self.take(r"healthy(?![\w/.])"):
            self._mention(FINDINGS, start)
            return Healthy()
        if word := self.take(rf"({'|'.join(PREDICATES)}|tag)\b"):
            measure = self._measure(word.lower())
            if self.take(f"(?={_OPERATOR})") is not None:
                raise self.mistake(f"{measure.function}() takes no comparison")
            if measure.function == "tag":
                return Tagged(measure.name)
            self._mention(measure, start)
            return Predicate(measure)
        left = self.value()
        if (operator := self.take(_OPERATOR)) is None:
            raise self.mistake("a comparison is missing; use <, <=, ==, !=, >= or >")
        return Comparison(left, _SPELLINGS.get(operator, operator), self._other_side(left))

    def _other_side(self, left: Value) -> Value | Constant | Baseline:
        start = self.skip()
        is_number = left in (Field("workers"), Field("started")) or (
            isinstance(left, Measure) and left.function != "summary"
        )
        is_text = isinstance(left, Field) and not is_number
        if self.take(r"baseline\b"):
            return self._baseline(start)
        if not is_number and (text := self._quoted()) is not None:
            if left == Field("outcome") and text not in OUTCOMES:
                raise self.mistake(f"an outcome is one of {', '.join(OUTCOMES)}", start)
            return Constant(text)
        if not (is_number or is_text) and (word := self.take(rf"({'|'.join(_CONSTANTS)})\b")):
            return Constant(_CONSTANTS[word.lower()])
        if self.take(rf"(?=({'|'.join(MEASURES)})\s*\(|config\.|workers\b)") is not None:
            if isinstance(right := self.value(), Measure) and right.is_glob:
                raise self.mistake("a glob can only stand on the left", start)
            return right
        if is_text or (not is_number and self.take(r"(?=[^\W\d])") is not None):
            raise self.mistake(
                f'text needs quotes, as in {left} == "{self.take(_BARE) or ""}"', start
            )
        return Constant(self._number())

    def _baseline(self, start: int) -> Baseline:
        if not self._has_baseline:
            raise self.mistake("baseline is for checks that are given --baseline RECORDING", start)
        self.uses_baseline = True
        factor = self._number() if self.take(r"[*×]") else 1.0
        sign = self.take("[-−+]")
        return Baseline(factor, (1 if sign == "+" else -1) * self._number() if sign else 0.0)

    def _number(self) -> float:
        start, text = self.skip(), (self.take(_NUMBER) or "nan").replace("−", "-")
        if not math.isfinite(number := float(text)):
            raise self.mistake("a finite number is missing, such as 0.9 or 1e-3", start)
        return (
            int(text) if abs(number) >= 2**53 and text.lstrip("+-").isdigit() else number
        )  # a seed

    def _measure(self, function: str) -> Measure:
        """In quotes a name is exact; without, it may be a glob."""
        if not self.take(r"\("):
            raise self.mistake(f"a name in brackets is missing, as in {function}(train/loss)")
        quoted = self._quoted()
        name = (self.take(r"[^()]*") or "").strip() if quoted is None else quoted
        if not name:
            raise self.mistake("the name is missing; * stands for all")
        if not self.take(r"\)"):
            raise self.mistake("a ) is missing; a name that has brackets needs quotes")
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
        if self._known and (problem := self._known.problem(value)):
            raise self.mistake(problem, start)
        self.values[value] = None
        return value

    def _unknown_word(self) -> ValueError:
        start, word = self.at, self.take(_BARE) or ""
        is_call = self.take(r"\(") is not None
        meant = self._known.suggestion(word) if self._known and not is_call else None
        close = meant or nearest(word.partition(".")[0], _WORDS, cutoff=0.6)
        hint = f"did you mean {close}?" if close else f"use {', '.join(_WORDS)}"
        problem = f"{word!r} is no function" if word else "a function is missing"
        return self.mistake(f"{problem}; {hint}", start)
