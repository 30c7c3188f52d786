"""Parses expressions, by recursive descent.

    either  = both {"or" both}
    both    = single {"and" single}
    single  = "not" single | "(" either ")" | "finished" | "healthy" | predicate | comparison

A mistake raises ValueError, which names its column and marks it under the text. The `place` that
the functions take starts that message, as in "--where, ".
"""

import difflib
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
    Tagged,
    negated,
)
from plotcast.analysis.runs.measures import MEASURES, PREDICATES, Measure
from plotcast.analysis.runs.queries import SortKey
from plotcast.analysis.runs.run import COLUMN_FIELDS, FINDINGS, OUTCOME, Field, Setting, Value
from plotcast.plots.style import is_plot
from plotcast.store.configs import flattened
from plotcast.store.liveness import OUTCOMES
from plotcast.store.runs import Runs
from plotcast.support.notices import printable

_WORDS = (*MEASURES, *PREDICATES, *COLUMN_FIELDS, "tag", "config", "finished", "healthy")
_NUMERIC_FIELDS = [name for name, field in COLUMN_FIELDS.items() if field.type != "text"]
_VALUE_ON_THE_RIGHT = rf"({'|'.join(MEASURES)})\s*\(|config\.|({'|'.join(_NUMERIC_FIELDS)})\b"
_SPELLINGS = {"=": "==", "≥": ">=", "≤": "<=", "≠": "!="}
_QUOTES = {'"': '"', "'": "'", "“": "”", "‘": "’"}  # noqa: RUF001 (word processors make these)
_CONSTANTS = {"true": True, "false": False, "null": None, "none": None}
_OPERATOR = r"[<>!=]=|[<>≥≤≠]|=(?![<>])"
_NUMBER = r"[-+−]?([0-9]+(_[0-9]+)*\.?[0-9]*|\.[0-9]+)([eE][-+−]?[0-9]+)?"
_BARE = r"""[^\s()<>=!≥≤≠,#"']+"""
_DEEPEST = 50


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


def nearest(word: str, known: Iterable[str], cutoff: float = 0.0) -> str | None:
    """Returns the known word that was most likely meant, if any is as similar as `cutoff`."""
    by_lower, word = {candidate.lower(): candidate for candidate in known}, word.lower()
    # `lr` is nearer to `optimizer.lr` than their letters say.
    ends = [candidate for candidate in by_lower if candidate.endswith((f".{word}", f"/{word}"))]
    close = ends or difflib.get_close_matches(word[:200], by_lower, 1, cutoff)
    return by_lower[close[0]] if close else None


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
        if parser.take(r"(?=[,%\d])") is not None:
            hint = "write numbers like 0.9 or 1000"
        raise parser.mistake(f"it should end here; {hint}")
    return Expression(text[start:end], condition, tuple(parser.values), parser.uses_baseline)


def parse_columns(text: str, place: str = "", known: Vocabulary | None = None) -> list[SortKey]:
    """Parses a list such as "-max(val/acc), lr", in which a bare key or name will do."""
    parser, columns = _Parser(text, place, known, has_baseline=False), []
    while True:
        is_descending = parser.take("[-−+]") in ("-", "−")
        start, value = parser.skip(), parser.bare_value() or parser.value()
        if isinstance(value, Measure) and value.is_glob:
            raise parser.mistake("a glob has no one value; name one series", start)
        columns.append(SortKey(value, is_descending))
        if parser.take(r"\Z") is not None:
            return columns
        if not parser.take(","):
            raise parser.mistake("it should end here; put commas between several")


def spelled(value: Value) -> str:
    """Returns text that parses to this very value, whatever characters its name has."""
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

    def bare_value(self) -> Value | None:
        """Consumes all up to the next comma, if that is a known key or name and not a field."""
        start = self.at
        word = (self.take(r"[^,]+") or "").strip()
        is_free = (field := COLUMN_FIELDS.get(word.lower())) is None or field.gives_way
        if self._known and is_free and (value := self._known.meaning(word)):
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
            return Comparison(self._mention(OUTCOME, start), "==", Constant("finished"))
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
        is_number = (isinstance(left, Field) and left.type != "text") or (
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
        if self.take(f"(?={_VALUE_ON_THE_RIGHT})") is not None:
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
        """Notes that the expression needs this value, which some run must have."""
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
