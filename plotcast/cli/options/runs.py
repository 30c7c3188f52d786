"""Choosing runs: their sources, `--where` and `--latest`."""

import os
from collections.abc import Sequence

import click

from plotcast.analysis.expressions.parser import parse_condition, vocabulary_of
from plotcast.analysis.runs import selection
from plotcast.cli.common import progress_bar
from plotcast.cli.options.common import as_usage_errors
from plotcast.recordings.chunks import SUFFIX
from plotcast.recordings.places import name_start
from plotcast.sources.archive import Archive
from plotcast.sources.opening import open_archive, run_called
from plotcast.store.identity import is_id_of
from plotcast.support import notices

WHERE = "--where, "
sources_argument = click.argument("sources", nargs=-1, metavar="[SOURCE]...")
where_option = click.option(
    "--where", metavar="EXPR", help="Only such runs, as in 'config.lr < 1e-3 and tag(\"base\")'."
)
in_option = click.option(
    "--in",
    "sources",
    multiple=True,
    metavar="SOURCE",
    help="Where the run is.  [default: where `plotcast runs` looks]",
)


def open_table(sources: Sequence[str], refresh: bool = False) -> Archive:
    """Opens the runs for a command that can do with none, such as `runs` or `edit`."""
    with as_usage_errors(), progress_bar("converting") as progress:
        return open_archive(sources, may_be_empty=True, refresh=refresh, progress=progress)


def find_run(text: str, archive: Archive) -> str:
    """Returns the id of the one run that is to be changed or deleted.

    A name is refused while a recording that may be of another run of that name cannot be read.
    """
    with as_usage_errors():
        run = run_called(text, archive.runs)
    if not is_id_of(text, run) and (problems := unread_namesakes(archive, run)):
        raise click.ClickException(
            notices.printable(
                f"another run may be called {text!r}, since {problems[0]}. Nothing was changed; "
                f"if you mean run {run}, give its id"
            )
        )
    return run


def unread_namesakes(archive: Archive, run: str) -> list[str]:
    """Says what is wrong with each unread file that is named as that run's recordings are."""
    read = {file.path for file in archive.overviews}
    starts = tuple({name_start(file.identity.run) for file in archive.files[run]})
    return [
        text
        for text, path in archive.gaps.paths.items()
        if path.endswith(SUFFIX) and path not in read and os.path.basename(path).startswith(starts)
    ]


def open_runs(
    sources: Sequence[str], where: str | None, refresh: bool, allow_code: bool, latest: bool = False
) -> Archive:
    """Opens the runs for a check or an export, which must have at least one."""
    with as_usage_errors():
        with progress_bar("converting") as progress:
            archive = open_archive(
                sources, refresh=refresh, allow_code=allow_code or None, progress=progress
            )
        condition = None
        if where is not None:
            condition = parse_condition(where, WHERE, vocabulary_of(archive.runs, archive.kinds))
    total = notices.counted(len(archive.files), "run")
    if condition:
        with progress_bar("choosing") as progress:
            archive = selection.matching(archive, condition, progress)
        if not archive.files:
            raise click.ClickException(f"none of {total} matches --where; see `plotcast runs`")
    if latest:
        archive = selection.latest(archive)
    if condition or latest:
        runs = [f"{archive.runs.label(run)} ({run})" for run in archive.files]
        notices.tell(notices.printable(f"{len(runs):,} of {total}: {notices.listed(runs, 3)}"))
    return archive
