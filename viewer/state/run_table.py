"""A viewer's table of runs, and what follows from it for the panels.

`RunTable` applies what the user chose (a filter, an order, groups, columns and brushes) to the
runs, with the same queries as `plotcast runs`. `RunSelection` then says which runs the panels draw,
and in which colours and groups.
"""

from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple, TypeVar

from plotcast.analysis.expressions.parser import (
    Vocabulary,
    parse_columns,
    parse_condition,
    vocabulary_of,
)
from plotcast.analysis.runs import queries
from plotcast.analysis.runs.formulas import variables_of
from plotcast.analysis.runs.measures import Measure
from plotcast.analysis.runs.queries import RunGroup, SortKey, identity_of, sorted_indices
from plotcast.analysis.runs.run import (
    ABSENT,
    FINDINGS,
    NAME,
    NOTE,
    OUTCOME,
    TAGS,
    Run,
    Setting,
    Value,
    as_number,
    is_nan,
    is_number,
    runs_in,
)
from plotcast.analysis.runs.wording import Notation, group_labels, outcomes_text, shown_value
from plotcast.plots import Scalar
from plotcast.store.configs import shortened, to_text
from plotcast.store.labels import HUES
from plotcast.store.traces import TraceCatalog
from plotcast.support.allowance import Allowance
from plotcast.viewer.drawing import numbers
from plotcast.viewer.state.labels import GREY, Tag
from plotcast.viewer.state.view import Brush, RunChoice, View

_Parsed = TypeVar("_Parsed")

NOTATION = Notation(numbers.number, numbers.clock)
FIXED_COLUMNS = (NAME, OUTCOME, TAGS)
"""Every front shows these in places of its own, so they are not among a table's `columns`."""
_PERIOD_SECONDS, _LONGEST_PERIOD_SECONDS, _TIME_SHARE = 0.5, 5.0, 0.03
_DEFAULT_SETTINGS, _DEFAULT_METRICS = 6, 4
_MOST_SWATCHES = 5  # The legend of a gradient has this many.


class DrawnGroup(NamedTuple):
    runs: list[Run]
    drawn: RunGroup
    """The runs that are in the group's line, and so in its row. With no line, that is all."""

    @property
    def outcomes(self) -> str:
        hidden = len(self.runs) - len(self.drawn.runs)
        return outcomes_text(self.drawn) + (f", {hidden} hidden" if hidden else "")


class RunTable:
    """Which runs are listed, in which order, and with which columns."""

    def __init__(self) -> None:
        self.runs: dict[str, Run] = {}
        """All runs of the viewer, by id."""
        self.matching: list[Run] = []
        """The runs that the filter lets through, in order."""
        self.rows: list[Run] = []
        """The matching runs that are within all brushes. Those of one group follow each other."""
        self.groups: list[RunGroup] = []
        self.columns: list[Value] = []
        self.order: list[SortKey] = []
        self.colour_by: Value | None = None
        self.settings: list[Setting] = []
        """The config keys in which the runs differ."""
        self.metrics: list[Measure] = []
        """All metrics, those that most likely judge a run first."""
        self.scalars: set[str] = set()
        """The names of the metrics that have a series, and are not only results."""
        self.vocabulary: Vocabulary | None = None
        self.problem = ""
        """What is wrong with the choice, for example in an address that was edited by hand."""
        self.revision = 0
        self._catalog: TraceCatalog | None = None
        self._choice: RunChoice | None = None
        self._described: object = None
        self._seen_revision = -1
        self._filters_by_findings = False
        self._allowance = Allowance(
            _TIME_SHARE, shortest=_PERIOD_SECONDS, longest=_LONGEST_PERIOD_SECONDS
        )

    def refresh(self, catalog: TraceCatalog, choice: RunChoice) -> None:
        """Applies a new choice at once, and new values as often as is cheap."""
        if catalog is self._catalog and choice == self._choice and self._may_stay(catalog):
            return
        self._catalog, self._choice, self._seen_revision = catalog, choice, catalog.revision
        with self._allowance.working():
            self.runs = {run.id: run for run in runs_in(catalog, self.runs)}
            self._describe(catalog)
            self._choose(choice)
        self.revision += 1

    def drawn_groups(self, shown: Collection[str]) -> list[DrawnGroup]:
        """Returns the groups, sorted by the means of those of their runs that are shown."""
        members = {run.id: group.runs for group in self.groups for run in group.runs}
        counted = [
            run
            for group in self.groups
            for run in [run for run in group.runs if run.id in shown] or group.runs
        ]
        groups = queries.grouped(counted, list(self.groups[0].keys), self.order) if counted else []
        return [DrawnGroup(members[group.runs[0].id], group) for group in groups]

    def missing_points(self, run: Run) -> int:
        """Returns how many points are missing from the series behind the run's cells."""
        measures = (column for column in variables_of(*self.columns) if isinstance(column, Measure))
        taken = (measured for measure in measures for measured in run.measured(measure))
        return sum({(found.name, found.worker): found.missing for found in taken}.values())

    def _may_stay(self, catalog: TraceCatalog) -> bool:
        """Tells whether the table need not be made anew yet. It must never list an evicted run."""
        if not self.runs.keys() <= catalog.runs.started.keys():
            return False
        if self._allowance.wait:
            return True
        # A job hangs without any news, so what is `healthy` changes with time alone.
        changes_with_time = self._filters_by_findings and not catalog.runs.have_ended
        return catalog.revision == self._seen_revision and not changes_with_time

    def _describe(self, catalog: TraceCatalog) -> None:
        """Lists the settings and the metrics, which change far less often than their values."""
        basis = (id(catalog), catalog.runs.revision, len(catalog.kinds))
        if basis != self._described:
            self._described = basis
            self.vocabulary = vocabulary_of(catalog.runs, catalog.revisions)
            self.settings = queries.differing_settings(list(self.runs.values()))
            scalars = [name for name, kind in catalog.kinds if kind == Scalar.kind]
            self.scalars = set(scalars)
            results = self.vocabulary.results if self.vocabulary else {}
            self.metrics = queries.ranked_metrics(dict.fromkeys([*scalars, *results], 1), results)

    def _choose(self, choice: RunChoice) -> None:
        self.problem = ""
        where = self._parsed(parse_condition, choice.where)
        self._filters_by_findings = where is not None and FINDINGS in where.values
        self.order = self._parsed(parse_columns, choice.sort) or []
        keys = self._values(choice.group_by)
        self.colour_by = next(iter(self._values([choice.colour_by])), None)
        chosen = self._default_columns() if choice.columns is None else self._values(choice.columns)
        sorted_by = [key.value for key in self.order if key.value not in FIXED_COLUMNS]
        brushes = {v: brush for text, brush in choice.brushes.items() for v in self._values([text])}
        # A group's label names its keys, so those must not push the first metric out of sight.
        leading = [column for column in chosen if queries.is_metric(column)][: bool(keys)]
        self.columns = list(dict.fromkeys([*leading, *keys, *chosen, *sorted_by, *brushes]))
        self.matching = queries.choose(self.runs.values(), where, self.order)
        self.rows = [
            run
            for run in self.matching
            if all(_is_within(cell_of(run, column), brush) for column, brush in brushes.items())
        ]
        self.groups = queries.grouped(self.rows, keys, self.order) if keys else []
        if keys:
            self.rows = [run for group in self.groups for run in group.runs]

    def _default_columns(self) -> list[Value]:
        """Returns the usual columns. The first metric leads, to be in sight in a narrow table."""
        metrics = self.metrics[:_DEFAULT_METRICS]
        # A note is too long for a cell, and is on its run's page.
        fields = queries.listed_fields(self.runs.values(), besides=(*FIXED_COLUMNS, NOTE))
        return [*metrics[:1], *self.settings[:_DEFAULT_SETTINGS], *metrics[1:], *fields]

    def _values(self, texts: Sequence[str]) -> list[Value]:
        return [key.value for text in texts for key in self._parsed(parse_columns, text) or ()]

    def _parsed(
        self, parse: Callable[[str, str, Vocabulary | None], _Parsed], text: str
    ) -> _Parsed | None:
        """Parses a part of the choice, and notes any mistake in `problem`.

        A key that no run has is noted too, but it stands, since such a run may still come.
        """
        for vocabulary in (self.vocabulary, None) if text.strip() else ():
            try:
                return parse(text, "", vocabulary)
            except ValueError as error:
                self.problem = self.problem or str(error)
        return None


def cell_of(run: Run, column: Value) -> Any:
    """Returns the value that the table lists, which is also the one that a brush selects by."""
    return shown_value(run, column, run.value(column))


def _is_within(value: Any, brush: Brush) -> bool:
    if value is ABSENT or brush.texts:
        return ("" if value is ABSENT else to_text(value)) in brush.texts
    if not is_number(number := as_number(value)):
        return False
    low, high = (number if end is None else end for end in (brush.low, brush.high))
    return bool(low <= number <= high)


class Colouring(NamedTuple):
    """The colours that the runs get from the values of one column."""

    runs: dict[str, Tag]
    """The tag of each run, by id. It is labelled with the run's value."""
    legend: list[Tag]


class RunSelection:
    """Which runs a view draws, and the colours and groups that it gives them."""

    def __init__(self) -> None:
        self.shown: frozenset[str] = frozenset()
        self.colouring = Colouring({}, [])
        self.groups: dict[str, Tag] = {}
        """The tag of each run's group, by the run's id."""
        self.revision = 0
        """It grows whenever any of those three changes."""
        self._basis: object = None

    def refresh(self, catalog: TraceCatalog, view: View, table: RunTable | None) -> None:
        """The table costs time, so it is given only if the choice depends on the runs' values."""
        choice = view.runs
        basis = (catalog.runs.layout, choice, view.hidden_runs, table and table.revision)
        if basis == self._basis:
            return
        self._basis, before = basis, (self.shown, self.colouring, self.groups)
        listed = catalog.runs.ids() if table is None else _top(table, choice.top)
        self.shown = frozenset(listed).difference(view.hidden_runs)
        if choice.only is not None:
            self.shown = self.shown.intersection(choice.only)
        self.colouring = _colouring(table) if table else Colouring({}, [])
        self.groups = self._group_tags(table) if table else {}
        if choice.page in catalog.runs.started:
            self.shown, self.groups = frozenset([choice.page]), {}
        self.revision += before != (self.shown, self.colouring, self.groups)

    def _group_tags(self, table: RunTable) -> dict[str, Tag]:
        """Gives out hues in order of the keys, so that a group keeps its own as results change."""
        order = [SortKey(key) for group in table.groups[:1] for key in group.keys]
        indices = sorted_indices([list(group.keys.values()) for group in table.groups], order)
        groups = [table.groups[index] for index in indices]
        if len(groups) > HUES:  # There are too few hues to spend any on what is not drawn.
            groups.sort(key=lambda group: self.shown.isdisjoint(run.id for run in group.runs))
        tags: dict[str, Tag] = {}
        for hue, (group, label) in enumerate(zip(groups, group_labels(groups), strict=True)):
            # Where runs are coloured by a column, a group has their colour, or grey if they differ.
            colours = {self.colouring.runs.get(run.id) for run in group.runs}
            common = colours.pop() if len(colours) == 1 else Tag("", GREY)
            tag = (common or Tag("", hue))._replace(label=label)
            tags |= {run.id: tag for run in group.runs}
        return tags


def _top(table: RunTable, count: int | None) -> list[str]:
    """Returns the runs of the first `count` groups or rows, or all of them for None."""
    runs = [run for group in table.groups[:count] for run in group.runs] or table.rows[:count]
    return [run.id for run in runs]


def _colouring(table: RunTable) -> Colouring:
    """Gives a hue to each of a few values, a gradient to many numbers, and grey to no value."""
    if (column := table.colour_by) is None:
        return Colouring({}, [])
    cells = {run.id: as_number(run.value(column)) for run in table.runs.values()}
    values = {run_id: ABSENT if is_nan(cell) else cell for run_id, cell in cells.items()}
    distinct = list({identity_of(v): v for v in values.values() if v is not ABSENT}.values())
    distinct = [distinct[n] for n in sorted_indices([[v] for v in distinct], [SortKey(column)])]
    is_graded = len(distinct) > GREY and all(map(is_number, distinct))
    # The gradient goes by rank, since one run that diverged would otherwise leave all others alike.
    tags = {
        identity_of(value): Tag(
            shortened(value), rank % GREY, rank / (len(distinct) - 1) if is_graded else None
        )
        for rank, value in enumerate(distinct)
    }
    legend = list(tags.values())
    if is_graded:
        steps = range(_MOST_SWATCHES)
        legend = [legend[round(n * (len(legend) - 1) / (_MOST_SWATCHES - 1))] for n in steps]
    if any(value is ABSENT for value in values.values()):
        legend.append(tags.setdefault(ABSENT, Tag("none", GREY)))
    return Colouring({run_id: tags[identity_of(value)] for run_id, value in values.items()}, legend)
