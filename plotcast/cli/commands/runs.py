"""`plotcast runs`: the table of runs, or of their groups, for a terminal and as JSON or CSV."""

import csv
import itertools
import math
import sys
import time
from collections.abc import Iterable, Sequence
from typing import Any

import click

from plotcast.analysis.completeness import not_whole
from plotcast.analysis.expressions.parser import parse_columns, parse_condition, vocabulary_of
from plotcast.analysis.runs import queries, wording
from plotcast.analysis.runs.formulas import Formula
from plotcast.analysis.runs.measures import PREDICATES, Measure
from plotcast.analysis.runs.queries import RunGroup
from plotcast.analysis.runs.run import (
    ABSENT,
    DURATION,
    ID,
    NAME,
    OUTCOME,
    STARTED,
    STEP,
    Field,
    Run,
    Setting,
    Value,
    is_number,
)
from plotcast.analysis.runs.selection import query
from plotcast.analysis.runs.wording import Notation, full_heading
from plotcast.cli.common import progress_bar
from plotcast.cli.options.common import as_usage_errors, refresh_option
from plotcast.cli.options.runs import WHERE, open_table, sources_argument, where_option
from plotcast.cli.tables import print_fitted, print_json
from plotcast.sources.archive import Archive
from plotcast.store.configs import shortened, to_text
from plotcast.support import notices
from plotcast.support.durations import duration
from plotcast.viewer.export.rows import inert

_LONGEST_TEXT = 40
_MOST_METRICS = 500  # No terminal has room for more, so the others are only counted.


def _age(moment: float) -> str:
    is_known = 0 < moment < math.inf  # An imported table of metrics may have no times.
    return duration(time.time() - moment, whole=True) if is_known else ""


_NOTATION = Notation(lambda number, digits: f"{number:.{digits}g}", _age)


@click.command()
@sources_argument
@where_option
@click.option(
    "--sort", metavar="EXPR", help="Such as '-max(val/acc)'; the minus is for descending."
)
@click.option("--group-by", metavar="KEYS", help="Such as 'lr,depth': the mean, spread and count.")
@click.option("--columns", multiple=True, metavar="LIST", help="Such as 'name,lr,max(val/acc)'.")
@click.option("--json", "as_json", is_flag=True, help="Print a JSON list of the runs.")
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV, with every key and result.")
@refresh_option
def runs(
    sources: tuple[str, ...],
    where: str | None,
    sort: str | None,
    group_by: str | None,
    columns: tuple[str, ...],
    as_json: bool,
    as_csv: bool,
    refresh: bool,
) -> None:
    """List runs, with their configs and results.

    A SOURCE is a recording, another tool's log, a directory of them, an address, or a run's name or
    id. With none, it lists the runs that are live on this host or were recorded in this directory.
    If not everything could be read, it lists the rest, and the status is 1.

    \b
        plotcast runs --where 'config.lr < 1e-3' --sort '-max(val/acc)'
    """
    if as_json and as_csv:
        raise click.UsageError("choose one of --json and --csv")
    archive = open_table(sources, refresh)
    with as_usage_errors():
        is_asked = where is not None or sort or group_by or columns
        known = vocabulary_of(archive.runs, archive.kinds) if is_asked else None
        condition = None if where is None else parse_condition(where, WHERE, known)
        order = parse_columns(sort, "--sort, ", known) if sort else []
        keys = [c.value for c in parse_columns(group_by, "--group-by, ", known)] if group_by else []
        chosen = [c.value for text in columns for c in parse_columns(text, "--columns, ", known)]
    with progress_bar("reading") as progress:
        found = query(archive, condition, order, [*keys, *chosen], progress)
    mentioned = [*(key.value for key in order), *(condition.values if condition else ())]
    asked = list(filter(_fits_a_cell, mentioned))
    form = "json" if as_json else "csv" if as_csv else None
    if not (found or form):
        click.echo(_why_empty(archive, sources))
    elif keys:
        _show_groups(queries.grouped(found, keys, order), chosen, asked, form)
    elif form:
        _write_runs(found, chosen, form)
    else:
        _show_runs(found, chosen, asked)
    if archive.gaps.paths:
        raise click.ClickException(not_whole("the table", list(archive.gaps.paths)))


def _fits_a_cell(value: Value) -> bool:
    if isinstance(value, Measure):
        return not value.is_glob and value.function not in PREDICATES
    return not isinstance(value, Field) or value.type != "data"


def _why_empty(archive: Archive, sources: Sequence[str]) -> str:
    if archive.files:
        return f"None of {notices.counted(len(archive.files), 'run')} matches."
    if archive.gaps.paths:
        return "No run could be read."
    if sources:
        return "There is no run there."
    return "No run is live on this host, or recorded here. Name a SOURCE to look elsewhere."


def _show_runs(found: list[Run], chosen: list[Value], asked: list[Value]) -> None:
    """Prints the `chosen` columns, or else the default ones and those `asked` about."""
    columns, optional = ([ID, *chosen], []) if chosen else _default_columns(found, asked)
    columns = list(dict.fromkeys(columns))
    cells = zip(_headings(columns), (_cells(column, found) for column in columns), strict=True)
    beyond = 0 if chosen else _count_without_column(found, columns)
    _print([[heading, *texts] for heading, texts in cells], columns, optional, beyond)


def _count_without_column(found: list[Run], columns: Sequence[Value]) -> int:
    listed = {c.name for c in columns if isinstance(c, Measure) and c.function == "summary"}
    return len(set[str]().union(*(run.summary for run in found)) - listed)


def _default_columns(found: list[Run], asked: list[Value]) -> tuple[list[Value], list[Value]]:
    """Returns the columns, and those of them that may give way, the most useful first."""
    settings = queries.differing_settings(found)
    metrics = queries.main_metrics(found, _MOST_METRICS)
    fields = queries.listed_fields(found)
    asked_settings = [value for value in asked if isinstance(value, Setting)]
    named = {metric.name for metric in metrics}
    course = [field for field in (STEP, DURATION) if field.name not in named]
    columns = [
        ID,
        NAME,
        OUTCOME,
        STARTED,
        *course,
        *asked_settings,
        *settings,
        *asked,
        *metrics,
        *fields,
    ]
    # Settings and metrics take turns, so that a narrow terminal has some of each.
    turns: list[Value] = [v for pair in itertools.zip_longest(settings, metrics) for v in pair if v]
    return columns, [
        value
        for value in (*turns[:2], *course, *turns[2:4], *fields, *turns[4:])
        if value not in asked
    ]


def _write_runs(found: list[Run], chosen: list[Value], form: str) -> None:
    if chosen:
        columns = {full_heading(column): column for column in (ID, *chosen)}
        headings = list(columns)
        rows = [
            {h: cell for h, column in columns.items() if (cell := run.value(column)) is not ABSENT}
            for run in found
        ]
    elif form == "csv":
        headings, rows = queries.flat_rows(found, as_cells=True)
    else:
        rows = list(map(queries.json_object, found))
    if form == "json":
        print_json(rows)
    else:
        _print_csv([headings, *([row.get(heading) for heading in headings] for row in rows)])


def _show_groups(
    groups: list[RunGroup], chosen: list[Value], asked: list[Value], form: str | None
) -> None:
    found = [run for group in groups for run in group.runs]
    wanted = chosen or [value for value in asked if queries.is_metric(value)]
    optional = [
        metric
        for metric in ([] if chosen else queries.main_metrics(found))
        if metric not in wanted and any(is_number(run.value(metric)) for run in found)
    ]
    beyond = 0 if form else len(optional[_MOST_METRICS:])
    del optional[len(optional) - beyond :]
    metrics = list(dict.fromkeys([*wanted, *optional]))
    if form == "json":
        print_json([_group_object(group, metrics) for group in groups])
    elif form == "csv":
        _print_csv(_group_rows(groups, metrics))
    else:
        keys = list(groups[0].keys)
        key_headings = _headings([*keys, *metrics])[: len(keys)]
        headings = [*key_headings, "runs", "outcomes", *map(full_heading, metrics)]
        rows = [headings, *(_group_texts(group, metrics) for group in groups)]
        _print(list(zip(*rows, strict=True)), [*keys, None, None, *metrics], optional, beyond)


def _group_texts(group: RunGroup, metrics: Sequence[Value]) -> list[str]:
    keys = ("" if value is ABSENT else shortened(value) for value in group.keys.values())
    spreads = (wording.spread_text(group, metric, _NOTATION) for metric in metrics)
    return [*keys, str(len(group.runs)), wording.outcomes_text(group), *spreads]


def _group_object(group: RunGroup, metrics: Sequence[Value]) -> dict[str, Any]:
    return {
        "group": {str(key): value for key, value in group.keys.items() if value is not ABSENT},
        "count": len(group.runs),
        "runs": [run.id for run in group.runs],
        "outcomes": group.outcomes,
        "metrics": {
            full_heading(metric): {"mean": spread.mean, "std": spread.std, "count": spread.runs}
            for metric in metrics
            if (spread := group.spread(metric))
        },
    }


def _group_rows(groups: Sequence[RunGroup], metrics: Sequence[Value]) -> Iterable[list[Any]]:
    parts = [f"{full_heading(m)} {part}" for m in metrics for part in ("mean", "std", "count")]
    yield [*map(str, groups[0].keys if groups else ()), "count", *parts]
    for group in groups:
        spreads = (group.spread(metric) or (None, None, 0) for metric in metrics)
        yield [*group.keys.values(), len(group.runs), *itertools.chain(*spreads)]


def _headings(columns: Sequence[Value]) -> list[str]:
    taken = {"age", *map(full_heading, columns)}
    return ["age" if column is STARTED else wording.heading_of(column, taken) for column in columns]


def _cells(column: Value, found: Sequence[Run]) -> list[str]:
    """Returns the texts of a column, shortened so that a row fits on a line."""
    values = [run.state if column is OUTCOME else run.value(column) for run in found]
    short = ["" if value is ABSENT else shortened(value) for value in values]
    if isinstance(column, Measure | Formula):
        return short
    whole = [wording.cell_text(column, value, _NOTATION) for value in values]
    if isinstance(column, Setting):  # Settings that differ must not look alike.
        return whole if len(set(short)) < len(set(whole)) else short
    if column.type == "time" and column is not STARTED:  # That one has the heading "age".
        return [text and f"{text} ago" for text in whole]
    return whole if column is ID else [notices.shortened(text, _LONGEST_TEXT) for text in whole]


def _print(
    cells: Sequence[Sequence[str]],
    columns: Sequence[Value | None],
    optional: Sequence[Value],
    beyond: int = 0,
) -> None:
    """Prints the cells of each column, and says which `optional` columns had no room.

    `beyond` counts the further metrics, for which no cells were made.
    """
    indices = {column: index for index, column in enumerate(columns)}
    left_out = print_fitted(cells, [indices[column] for column in optional])
    if left_out or beyond:
        names = notices.listed([notices.printable(cells[index][0]) for index in left_out], 4)
        count = notices.counted(len(left_out) + beyond, "more column")
        notices.tell(f"no room for {count} ({names or '…'}); use --columns, or --csv for all")


def _print_csv(rows: Iterable[Sequence[Any]]) -> None:
    def cell(value: Any) -> Any:
        if isinstance(value, list | dict):
            return to_text(value)
        return None if value is ABSENT else value

    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerows(inert(list(map(cell, row))) for row in rows)
