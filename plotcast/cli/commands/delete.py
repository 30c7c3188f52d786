"""`plotcast delete`."""

import contextlib
import os

import click

from plotcast.cli.options.runs import find_run, in_option, open_table, unread_namesakes
from plotcast.importers.importer import origin_of
from plotcast.limits import Limits
from plotcast.recordings import shared_code
from plotcast.recordings.edits import edit_path
from plotcast.recordings.places import LAUNCHES, draft_of
from plotcast.recordings.read.finding import introduce
from plotcast.recordings.read.overview import is_being_written
from plotcast.sources.archive import Archive
from plotcast.sources.live import local_publishers
from plotcast.sources.overviews import directories_of
from plotcast.support import notices


@click.command()
@click.argument("runs", nargs=-1, required=True, metavar="RUN...")
@in_option
@click.option("--yes", is_flag=True, help="Do not ask first.")
def delete(runs: tuple[str, ...], sources: tuple[str, ...], yes: bool) -> None:
    """Delete runs' recordings. A RUN is a name, an id or the start of one."""
    archive = open_table(sources)
    found = list(dict.fromkeys(find_run(text, archive) for text in runs))
    _check_may_go(archive, found)
    for run in found:
        files = archive.files[run]
        places = notices.listed(directories_of(files), 3)
        text = f"{run} {archive.runs.label(run)}: {notices.counted(len(files), 'file')} in {places}"
        click.echo(notices.printable(text), err=True)
    if not yes:
        click.confirm(
            f"Delete {notices.counted(len(found), 'run')} for good?", abort=True, err=True
        )
        _check_may_go(archive, found)  # One may have been resumed while the user was asked.
    for run in found:
        _remove(archive, run, found)
    directories = directories_of([file for run in found for file in archive.files[run]])
    for folder in set(filter(os.path.isdir, map(shared_code.folder_for, directories))):
        _remove_unused_code(folder)
    notices.tell(f"deleted {notices.counted(len(found), 'run')}")
    if problems := [problem for run in found for problem in unread_namesakes(archive, run)]:
        raise click.ClickException(
            f"a file that may belong to a deleted run was left, since {problems[0]}"
        )


def _check_may_go(archive: Archive, runs: list[str]) -> None:
    live = {entry.run_id for entry in local_publishers()}
    for run in runs:
        files, who = archive.files[run], notices.printable(f"run {run} ({archive.runs.label(run)})")
        is_running = not all(member.ended for member in archive.runs.members(run))
        if run in live or is_running or any(is_being_written(file.path) for file in files):
            raise click.ClickException(f"{who} is live; stop it first. Nothing was deleted")
        if not any(file.is_recorded for file in files):
            raise click.ClickException(f"{who} is not recorded here. Nothing was deleted")
        if origin := origin_of(str(files[0].about.directory)):
            raise click.ClickException(
                f"{who} is in another tool's log, in {notices.printable(origin)}; delete that "
                "yourself. Nothing was deleted"
            )


def _remove_unused_code(folder: str) -> None:
    """Other runs may share the code. If one of them cannot be read, all of it stays."""
    problems: list[str] = []
    files = introduce(
        [os.path.dirname(folder)],
        Limits(),
        lambda text, _: problems.append(text),
        may_be_empty=True,
    )
    if problems:
        notices.tell(f"left the code in {notices.printable(folder)}, since {problems[0]}")
    else:
        shared_code.remove_unused(folder, (file.attributes for file in files))


def _remove(archive: Archive, run: str, going: list[str]) -> None:
    # A rank without a Publisher has one file for all the runs of its job.
    kept = {
        s.identity.id
        for other in archive.files
        if other not in going
        for s, _ in archive.runs.visitors(other)
    }
    own = {stand_in.identity.id for stand_in, _ in archive.runs.visitors(run)}
    files = [*archive.files[run], *(file for file in archive.overviews if file.identity.id in own)]
    files = [file for file in files if file.is_recorded and file.identity.id not in kept]
    paths = [path for file in files for path in (file.path, draft_of(file.path))]
    for path in (*paths, *(edit_path(directory, run) for directory in directories_of(files))):
        try:
            with contextlib.suppress(FileNotFoundError):
                if os.path.lexists(path):
                    os.unlink(path)
        except OSError as error:
            raise click.ClickException(
                f"cannot delete {notices.printable(path)}: {error.strerror}; make its "
                "directory writable"
            ) from None
    for directory in directories_of(files):
        if os.path.basename(os.path.dirname(directory)) == LAUNCHES:  # `plotcast run` made it.
            with contextlib.suppress(OSError):  # It stays if it has other files.
                os.rmdir(directory)
