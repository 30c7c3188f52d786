"""`plotcast diff`."""

import shlex
from collections.abc import Sequence

import click

from plotcast.analysis.comparing import wording
from plotcast.analysis.comparing.comparison import Comparison, compare_resume, compare_runs
from plotcast.analysis.completeness import not_whole
from plotcast.analysis.runs.run import Run, runs_of
from plotcast.analysis.runs.selection import latest
from plotcast.cli.common import progress_bar
from plotcast.cli.options.common import as_usage_errors
from plotcast.cli.options.runs import in_option, unread_namesakes
from plotcast.cli.status_report import json_option
from plotcast.cli.tables import print_json
from plotcast.errors import AmbiguousError
from plotcast.sources.archive import Archive
from plotcast.sources.opening import is_path, open_archive, runs_called
from plotcast.sources.overviews import directories_of
from plotcast.store.identity import short_id
from plotcast.support.notices import listed, printable

_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


@click.command()
@click.argument("a", required=False)
@click.argument("b", required=False)
@in_option
@click.option("--full", is_flag=True, help="Leave nothing out of the unified diff or the JSON.")
@json_option
def diff(a: str | None, b: str | None, sources: tuple[str, ...], full: bool, as_json: bool) -> None:
    """Say why run B differs from run A: config, code, packages, curves and time.

    Each is a name, an id, a recording or its directory. With one run, say whether its resume
    reproduced the steps that it logged twice. With none, take the launch that started last.
    """
    with as_usage_errors(), progress_bar("reading") as progress:
        nearby = open_archive(sources, may_be_empty=bool(a))
        chosen = [_open(text, nearby) for text in (a, b) if text] or _latest(nearby)
        if len(chosen) == 2 and chosen[0].files.keys() == chosen[1].files.keys():
            # Jobs that give a fixed id in two directories are two runs.
            chosen[1] = chosen[1].as_new_run(chosen[1].runs.name(next(iter(chosen[1].files))))
        archive = _with_neighbours(chosen, nearby)
        runs = {run.id: run for run in runs_of(archive.runs)}
        named = [runs[next(iter(one.files))] for one in chosen]
        if len(named) == 1:
            found = compare_resume(named[0], archive.only({named[0].id}), progress)
        else:
            found = compare_runs(named[0], named[1], archive, runs.values(), progress)
    if as_json:
        print_json(wording.as_json(found, is_full=full))
    else:
        _print(found, list(runs.values()), is_full=full)
    archive.note_shortfalls({run.id for run in named})
    if problems := [text for one in (*chosen, archive) for text in one.gaps.paths]:
        raise click.ClickException(not_whole("the comparison", list(dict.fromkeys(problems))))


def _open(text: str, nearby: Archive) -> Archive:
    """Returns an Archive of the one run that the text stands for."""
    called = [] if is_path(text, nearby.runs) else runs_called(text, nearby.runs)
    archive = nearby.only(called) if called else open_archive([text])
    if len(archive.files) > 1:
        raise AmbiguousError(f"{printable(text)} has {_choices(archive)}")
    if called:  # Of the files that cannot be read, only those of that name may be its own.
        paths, namesakes = {f.path for f in archive.overviews}, unread_namesakes(nearby, called[0])
        gaps = archive.gaps.paths.items()
        archive.gaps.paths = {text: p for text, p in gaps if p in paths or text in namesakes}
    return archive


def _latest(nearby: Archive) -> list[Archive]:
    archive = latest(nearby)
    if len(archive.files) > 2:
        raise AmbiguousError(f"the launch that started last has {_choices(archive)}")
    return [archive.only({run}) for run in archive.files]


def _choices(archive: Archive) -> str:
    runs = [f"{short_id(run)} ({archive.runs.label(run)})" for run in reversed(archive.files)]
    return printable(f"{len(runs):,} runs; choose by id, the newest first: {listed(runs, 8)}")


def _with_neighbours(chosen: Sequence[Archive], nearby: Archive) -> Archive:
    """Adds the runs that may be other seeds: those nearby, and those in the same directories."""
    files = [file for one in chosen for file in one.overviews]
    known = {file.about.directory for file in nearby.overviews}
    places = [place for place in directories_of(files) if place not in known]
    beside = Archive(places, may_be_empty=True).overviews
    taken = {run for one in chosen for run in one.files} | {file.identity.id for file in files}
    others = {
        file.identity.id: file
        for file in (*nearby.overviews, *beside)
        if taken.isdisjoint((file.identity.id, file.about.membership.run_id))
    }
    return chosen[0].holding([*{id(file): file for file in files}.values(), *others.values()])


def _print(found: Comparison, runs: list[Run], *, is_full: bool) -> None:
    rows = wording.rows(found)
    width = max(len(row.label) for row in rows) + 3
    click.secho(wording.heading(found), bold=True)
    for row in rows:
        click.echo(f"{row.label:<{width}}{row.text}")
    earlier = [run for run in runs if run.name == found.a.name and run.started < found.a.started]
    if found.a is found.b and not found.steps and earlier:
        words = printable(shlex.join([short_id(earlier[-1].id), short_id(found.a.id)]))
        click.echo(f"`plotcast diff {words}` compares it with the run before")
    lines = wording.diff_lines(found, is_full=is_full)
    for line in ["", *lines] if lines else ():
        click.secho(line, fg=_COLOURS.get(line[:1]))
