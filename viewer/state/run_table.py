"""The table of a viewer's runs: which are listed, in which order, and with which columns."""

import time
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from plotcast.analysis.expressions.matching import matches
from plotcast.analysis.expressions.parser import parse_columns, parse_condition
from plotcast.analysis.expressions.subjects import ABSENT, Subject, as_number
from plotcast.analysis.expressions.syntax import Column, Field, Measure, Setting, Value
from plotcast.analysis.expressions.vocabulary import Vocabulary
from plotcast.analysis.facts import is_number
from plotcast.analysis.runs.columns import differing_settings, ranked_metrics
from plotcast.analysis.runs.live import LiveSubject, live_subjects
from plotcast.plots import Scalar
from plotcast.reading.groups import Group, grouped
from plotcast.reading.runs import sorted_places
from plotcast.store.configs import to_text
from plotcast.store.traces import TraceCatalog
from plotcast.viewer.state.view import Brush, RunChoice

_Parsed = TypeVar("_Parsed")

OUTCOME, TAGS = Field("outcome"), Field("tags")
_PERIOD_SECONDS, _TIME_SHARE = 0.5, 0.03
_DEFAULT_SETTINGS, _DEFAULT_METRICS = 6, 4


class RunTable:
    """A run's `value(column)` is its cell, or ABSENT."""

    def __init__(self) -> None:
        self.subjects: dict[str, LiveSubject] = {}
        """All runs, by id."""
        self.matching: list[Subject] = []
        """Those that `where` lets through, in order."""
        self.rows: list[Subject] = []
        """Of those, the ones within all brushes. Runs of one group follow each other."""
        self.groups: list[Group] = []
        self.columns: list[Value] = []
        """Besides outcome, name and tags, which every table has."""
        self.order: list[Column] = []
        self.colour_by: Value | None = None
        self.settings: list[Setting] = []
        """The config keys that differ."""
        self.metrics: list[Measure] = []
        """All of them, the likeliest results first."""
        self.problem = ""
        """What is wrong with the choice, for example in an address that was edited."""
        self.revision = 0
        self._catalog: TraceCatalog | None = None
        self._choice: RunChoice | None = None
        self._known: Vocabulary | None = None
        self._described: object = None
        self._seen, self._due = -1, 0.0

    @property
    def total(self) -> int:
        return len(self.subjects)

    @property
    def known(self) -> Vocabulary | None:
        """With no run, no key is a mistake."""
        return self._known if self.subjects else None

    def refresh(self, catalog: TraceCatalog, choice: RunChoice) -> None:
        """A new choice counts at once. New values count as often as is cheap."""
        started = time.monotonic()
        if catalog is self._catalog and choice == self._choice and self._holds(catalog, started):
            return
        self._catalog, self._choice, self._seen = catalog, choice, catalog.revision
        self.subjects = live_subjects(catalog, self.subjects)
        self._describe(catalog)
        self._choose(choice)
        self.revision += 1
        self._due = started + max(
            _PERIOD_SECONDS, min(5, (time.monotonic() - started) / _TIME_SHARE)
        )

    def lacking(self, run: Subject) -> int:
        """How many points are missing from the series behind its cells."""
        measures = (each for each in self.columns if isinstance(each, Measure))
        found = (each for measure in measures for each in run.measured(measure))
        return sum({(each.name, each.worker): each.missing for each in found}.values())

    def _holds(self, catalog: TraceCatalog, now: float) -> bool:
        if not self.subjects.keys() <= catalog.runs.started.keys():
            return False
        if now < self._due:
            return True
        # A job hangs without any news.
        is_timed = self._choice is not None and "healthy" in self._choice.where.lower()
        return catalog.revision == self._seen and (not is_timed or catalog.runs.have_ended)

    def _describe(self, catalog: TraceCatalog) -> None:
        basis = (id(catalog), catalog.runs.revision, len(catalog.kinds))
        if basis != self._described:
            self._described, runs = basis, list(self.subjects.values())
            self._known = Vocabulary(catalog.runs, catalog.revisions)
            self.settings = differing_settings(runs)
            scalars = (name for name, kind in catalog.kinds if kind == Scalar.kind)
            results = self._known.results
            self.metrics = ranked_metrics(dict.fromkeys([*scalars, *results], 1), results)

    def _choose(self, choice: RunChoice) -> None:
        self.problem = ""
        where = self._parsed(parse_condition, choice.where)
        self.order = self._parsed(parse_columns, choice.sort) or []
        keys = self._values(choice.group_by)
        self.colour_by = next(iter(self._values([choice.colour_by])), None)
        chosen = self._default_columns() if choice.columns is None else self._values(choice.columns)
        sorted_by = [c.value for c in self.order if c.value not in (OUTCOME, TAGS, Field("name"))]
        brushes = {v: brush for text, brush in choice.brushes.items() for v in self._values([text])}
        self.columns = list(dict.fromkeys([*keys, *chosen, *sorted_by, *brushes]))
        runs = [run for run in self.subjects.values() if not where or matches(where.condition, run)]
        cells = [[run.value(column.value) for column in self.order] for run in runs]
        self.matching = [runs[place] for place in sorted_places(cells, self.order)]
        self.rows = [
            run
            for run in self.matching
            if all(_is_within(run.value(value), brush) for value, brush in brushes.items())
        ]
        self.groups = grouped(self.rows, keys, self.order) if keys else []
        if keys:
            self.rows = [run for group in self.groups for run in group.runs]

    def _default_columns(self) -> list[Value]:
        """The first metric leads, so that it is in sight in a narrow table."""
        metrics = self.metrics[:_DEFAULT_METRICS]
        return [*metrics[:1], *self.settings[:_DEFAULT_SETTINGS], *metrics[1:]]

    def _values(self, texts: Sequence[str]) -> list[Value]:
        return [each.value for text in texts for each in self._parsed(parse_columns, text) or ()]

    def _parsed(
        self, parse: Callable[[str, str, Vocabulary | None], _Parsed], text: str
    ) -> _Parsed | None:
        """A key that no run has yet is reported, but stands, since such a run may still come."""
        for known in (self.known, None) if text.strip() else ():
            try:
                return parse(text, "", known)
            except ValueError as error:
                self.problem = self.problem or str(error)
        return None


def heading_of(value: Value) -> str:
    if isinstance(value, Measure):
        return value.name if value.function == "summary" else str(value)
    return value.key if isinstance(value, Setting) else value.name


def _is_within(value: Any, brush: Brush) -> bool:
    if value is ABSENT or brush.texts:
        return ("" if value is ABSENT else to_text(value)) in brush.texts
    if not is_number(number := as_number(value)):
        return False
    low, high = (number if end is None else end for end in (brush.low, brush.high))
    return bool(low <= number <= high)
