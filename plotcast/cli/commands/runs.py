"""`plotcast runs`."""

import itertools
from collections.abc import Sequence

import click

from plotcast.analysis.completeness import not_whole
from plotcast.analysis.expressions.parser import parse_columns
from plotcast.analysis.expressions.subjects import ABSENT, Subject
from plotcast.analysis.expressions.syntax import Field, Measure, Setting, Value
from plotcast.analysis.runs.columns import differing_settings, main_metrics
from plotcast.analysis.runs.selection import parse_where, vocabulary_of
from plotcast.cli import runs_table
from plotcast.cli.options.common import as_usage_errors
from plotcast.cli.options.logs import refresh_option
from plotcast.cli.options.runs import WHERE, open_table, sources_argument, where_option
from plotcast.cli.progress import progress_bar
from plotcast.reading.groups import Group, grouped
from plotcast.reading.runs import ATTRIBUTES, Run, flat_rows, query
from plotcast.sources.archive import Archive
from plotcast.support.notices import counted

_ID = Field("id")
_LEADING = (_ID, Field("name"), Field("outcome"), Field("started"))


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
        known = vocabulary_of(archive)
        condition = None if where is None else parse_where(where, archive, WHERE)
        order = parse_columns(sort, "--sort, ", known) if sort else []
        keys = [c.value for c in parse_columns(group_by, "--group-by, ", known)] if group_by else []
        chosen = [c.value for text in columns for c in parse_columns(text, "--columns, ", known)]
    with progress_bar("reading") as progress:
        found = query(archive, condition, order, [*keys, *chosen], progress)
    mentioned = [*(each.value for each in order), *(condition.values if condition else ())]
    asked = [v for v in mentioned if not isinstance(v, Measure) or _has_one_value(v)]
    form = "json" if as_json else "csv" if as_csv else None
    if not (found or form):
        total = counted(len(archive.files), "run")
        click.echo(f"None of {total} matches." if archive.files else _nothing(archive, sources))
    elif keys:
        _show_groups(grouped(found, keys, order), chosen, asked, form)
    elif form:
        _write_runs(found, archive, chosen, form)
    else:
        _show_runs(found, chosen, asked)
    if archive.gaps.paths:
        raise click.ClickException(not_whole("the table", list(archive.gaps.paths)))


def _has_one_value(measure: Measure) -> bool:
    return not measure.is_glob and measure.function not in ("finite", "falls")


def _nothing(archive: Archive, sources: Sequence[str]) -> str:
    if archive.gaps.paths:
        return "No run could be read."
    if sources:
        return "There is no run there."
    return "No run is live on this host, or recorded here. Name a SOURCE to look elsewhere."


def _show_runs(found: list[Subject], chosen: list[Value], asked: list[Value]) -> None:
    if chosen:
        runs_table.print_runs(found, list(dict.fromkeys([_ID, *chosen])), [])
        return
    settings, metrics = differing_settings(found), main_metrics(found)
    notes = [Field(name) for name in ("tags", "note") if any(r.value(Field(name)) for r in found)]
    own_settings = [each for each in asked if isinstance(each, Setting)]
    columns = dict.fromkeys([*_LEADING, *own_settings, *settings, *asked, *metrics, *notes])
    # Settings and results take turns, so that a narrow terminal has some of each.
    first: list[Value] = [
        each for pair in itertools.zip_longest(settings, metrics) for each in pair if each
    ]
    optional = [each for each in (*first[:4], *notes, *first[4:]) if each not in asked]
    runs_table.print_runs(found, list(columns), optional)


def _write_runs(found: list[Subject], archive: Archive, chosen: list[Value], form: str) -> None:
    if chosen:
        values = list(dict.fromkeys([_ID, *chosen]))
        headings = list(map(runs_table.heading_of, values))
        rows = [
            {
                h: v
                for h, value in zip(headings, values, strict=True)
                if (v := run.value(value)) is not ABSENT
            }
            for run in found
        ]
    elif form == "json":
        rows = [
            {name: getattr(r, name) for name in ATTRIBUTES}
            for r in (Run(s, archive) for s in found)
        ]
    else:
        headings, rows = flat_rows([Run(each, archive) for each in found])
        rows = [row | {"tags": ", ".join(row["tags"])} for row in rows]
    if form == "json":
        runs_table.print_json(rows)
    else:
        runs_table.print_csv([headings, *([row.get(each) for each in headings] for row in rows)])


def _show_groups(
    groups: list[Group], chosen: list[Value], asked: list[Value], form: str | None
) -> None:
    found = [run for group in groups for run in group.runs]
    own = chosen or [each for each in asked if isinstance(each, Measure)]
    others = [] if chosen else [each for each in main_metrics(found) if each not in own]
    others = [each for each in others if any(group.spread(each) for group in groups)]
    metrics = list(dict.fromkeys([*own, *others]))
    if form == "json":
        runs_table.print_json(runs_table.group_objects(groups, metrics))
    elif form == "csv":
        runs_table.print_csv(runs_table.group_rows(groups, metrics))
    else:
        runs_table.print_groups(groups, metrics, others)
