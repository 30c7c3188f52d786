"""`plotcast.runs`: a row for each run."""

import copy
import importlib
import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, overload

from plotcast.analysis import facts
from plotcast.analysis.diagnosis.finder import first_cause
from plotcast.analysis.diagnosis.finding import Finding
from plotcast.analysis.expressions.matching import matches
from plotcast.analysis.expressions.parser import parse_columns, parse_condition
from plotcast.analysis.expressions.subjects import ABSENT, Subject, as_number
from plotcast.analysis.expressions.syntax import SUMMARY, Column, Expression, Value
from plotcast.analysis.runs.selection import depends_on_ending, measure_runs, vocabulary_of
from plotcast.limits import Limits
from plotcast.reading.board import Board
from plotcast.sources.archive import Archive
from plotcast.sources.naming import Source
from plotcast.sources.opening import open_archive
from plotcast.store.configs import Config, flattened, to_text
from plotcast.store.identity import unused_name
from plotcast.store.runs import natural_order
from plotcast.support.progress import Progress, ignore_progress

ATTRIBUTES = (
    *("id", "name", "config", "summary", "tags", "note", "outcome", "error", "started", "ended"),
    *("workers", "provenance", "findings"),
)
VERIFIED_RUNS = 10
"""A table's values come from summaries, which have their own checksums, so a damaged block changes
no row. But its first runs are the ones that get opened next, so their blocks are verified too.
Doing that for all runs would make a table as slow as its files are large.
"""


class Run:
    """One run, as it was when the table was made. Times are Unix seconds."""

    def __init__(self, subject: Subject, archive: Archive) -> None:
        self._subject, self._runs, self._archive = subject, subject.runs, archive
        self.id, self.name = subject.id, subject.runs.name(subject.id)
        self.started = subject.runs.started[subject.id]
        if not all(each.ended for each in self._runs.members(self.id)):
            self.findings = list(subject.findings)  # these depend on the time

    # The rest is worked out when it is asked for, since most rows of a long table never are.
    # What runs may share is copied.

    @cached_property
    def config(self) -> Config:
        return copy.deepcopy(self._runs.config(self.id))

    @cached_property
    def summary(self) -> dict[str, Any]:
        return copy.deepcopy(self._subject.summary)

    @cached_property
    def tags(self) -> list[str]:
        return facts.tags_of(self._runs, self.id)

    @cached_property
    def note(self) -> str:
        return self._runs.edit(self.id).note

    @cached_property
    def outcome(self) -> str:
        return facts.outcome_of(self._runs, self.id)

    @cached_property
    def findings(self) -> list[Finding]:
        return list(self._subject.findings)

    @cached_property
    def error(self) -> Finding | None:
        return first_cause(self.findings)

    @cached_property
    def ended(self) -> float | None:
        last_heard = max(each.last_heard for each in self._runs.members(self.id))
        return None if self.outcome == "running" else last_heard

    @cached_property
    def workers(self) -> list[str]:
        return facts.workers_of(self._runs, self.id)

    @cached_property
    def provenance(self) -> dict[str, Any]:
        return copy.deepcopy(facts.provenance_of(self._runs, self.id))

    def load(self) -> Board:
        """A Board of this run alone."""
        return Board(self._archive.only({self.id}).catalog(older_frames=True))

    def __repr__(self) -> str:
        return f"<plotcast run {self.id} {self._archive.runs.label(self.id)!r} {self.outcome}>"


class RunTable(Sequence[Run]):
    def __init__(self, rows: list[Run]) -> None:
        self._rows = rows

    @overload
    def __getitem__(self, place: int) -> Run: ...
    @overload
    def __getitem__(self, place: slice) -> "RunTable": ...
    def __getitem__(self, place: int | slice) -> "Run | RunTable":
        return RunTable(self._rows[place]) if isinstance(place, slice) else self._rows[place]

    def __len__(self) -> int:
        return len(self._rows)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, list | RunTable) and self._rows == list(other)

    def __repr__(self) -> str:
        return "[" + ",\n ".join(map(repr, self._rows)) + "]"

    def to_pandas(self) -> Any:
        """A DataFrame with a row for each run, and a column for each config key and result."""
        try:
            pandas = importlib.import_module("pandas")
        except ImportError:
            raise ImportError("to_pandas() needs pandas; run: pip install pandas") from None
        columns, rows = flat_rows(self._rows)
        return pandas.DataFrame(rows, columns=columns)


def runs(
    *sources: Source,
    where: str | None = None,
    sort: str | None = None,
    allow_code: bool | None = None,
    limits: Limits | None = None,
) -> RunTable:
    """The runs in recordings and other tools' logs, oldest first. With no source, those that are
    live on this host or were recorded in this directory.

    `where` and `sort` are in the language of checks; a mistake in them raises ValueError. Each
    file that cannot be read, or is cut short, is named in a warning.
    """
    archive = open_archive(sources, may_be_empty=True, allow_code=allow_code, limits=limits)
    known = vocabulary_of(archive)
    condition = parse_condition(where, "where, ", known) if where else None
    order = parse_columns(sort, "sort, ", known) if sort else []
    return RunTable([Run(each, archive) for each in query(archive, condition, order)])


def query(
    archive: Archive,
    where: Expression | None,
    order: Sequence[Column],
    also: Sequence[Value] = (),
    progress: Progress = ignore_progress,
) -> list[Subject]:
    """Returns the matching runs, of which the summary and the values in `also` can be asked.

    Whatever may make the answer wrong becomes a gap of the archive.
    """
    values = [SUMMARY, *(where.values if where else ()), *(each.value for each in order), *also]
    subjects = measure_runs(archive, values, progress)
    chosen = [each for each in subjects if not where or matches(where.condition, each)]
    rows = [[each.value(column.value) for column in order] for each in chosen]
    chosen = [chosen[place] for place in sorted_places(rows, order)]
    doubtful = subjects if where and depends_on_ending(where) else chosen
    archive.note_shortfalls({run.id for run in doubtful})
    archive.verify(run.id for run in chosen[:VERIFIED_RUNS])
    deleted = archive.drop_deleted_runs()
    return [run for run in chosen if run.id not in deleted]


def sorted_places(rows: Sequence[Sequence[Any]], order: Sequence[Column]) -> list[int]:
    """In either direction numbers come before text, and what is absent or NaN comes last."""
    places = list(range(len(rows)))
    for position, column in reversed(list(enumerate(order))):
        numbers, texts, lacking = list[tuple[Any, int]](), list[tuple[Any, int]](), []
        for place in places:
            value = as_number(rows[place][position])
            if value is ABSENT or value is None or (isinstance(value, float) and math.isnan(value)):
                lacking.append(place)
            elif isinstance(value, int | float):
                numbers.append((value, place))
            else:
                texts.append((natural_order(to_text(value)), place))
        for pairs in (numbers, texts):
            pairs.sort(key=lambda pair: pair[0], reverse=column.is_descending)
        places = [*(place for _, place in (*numbers, *texts)), *lacking]
    return places


def flat_rows(table: Sequence[Run]) -> tuple[list[str], list[dict[str, Any]]]:
    """The columns, and each run's values by column. A result never takes another column's name."""
    own = ["id", "name", "outcome", "started", "ended", "tags", "note"]
    settings = [{f"config.{k}": v for k, v in flattened(run.config).items()} for run in table]
    columns = dict.fromkeys([*own, *(key for each in settings for key in each)])
    headings = {}
    for name in sorted({name for run in table for name in run.summary}, key=natural_order):
        headings[name] = unused_name(f"summary({name})" if name in columns else name, columns)
        columns[headings[name]] = None
    rows = [
        {field: getattr(run, field) for field in own}
        | config
        | {headings[name]: value for name, value in run.summary.items()}
        for run, config in zip(table, settings, strict=True)
    ]
    return list(columns), rows
