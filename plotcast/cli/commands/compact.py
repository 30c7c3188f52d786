"""`plotcast compact`."""

import os

import click

from plotcast.cli.common import progress_bar
from plotcast.cli.options.common import as_usage_errors
from plotcast.errors import RecordingError
from plotcast.limits import resolve_limits
from plotcast.recordings import compaction, disks
from plotcast.recordings.places import DEFAULT_DIRECTORY, default_places
from plotcast.recordings.read.finding import introduce
from plotcast.recordings.read.gaps import Gaps
from plotcast.recordings.read.overview import is_being_written
from plotcast.recordings.recovery import recover_journals, with_journals
from plotcast.support import notices


@click.command()
@click.argument("paths", nargs=-1, metavar="[PATH]...")
def compact(paths: tuple[str, ...]) -> None:
    """Make old or killed recordings small, and quick to open.

    A PATH is a recording, or a directory of them. With none, it takes those that were recorded in
    this directory. Each file is replaced only after its copy has been read back and compared. Files
    that are live or damaged stay as they are, and so do those that would change their owner.
    """
    if not (places := paths or default_places()):
        raise click.UsageError(f"there is no {DEFAULT_DIRECTORY}/ here; name a recording")
    gaps, live, done, before, after = Gaps(), 0, 0, 0, 0
    recover_journals()
    with as_usage_errors():
        limits = resolve_limits(None)
        files = with_journals(introduce(places, limits, gaps.add, may_be_empty=not paths))
    with progress_bar("compacting") as progress:
        for number, file in enumerate(files):
            progress(number / len(files))
            try:
                if file.state == "live" or is_being_written(file.path):
                    live += 1
                elif not compaction.is_compact(file, limits):
                    size = os.path.getsize(file.path)
                    compaction.compact(file, limits)
                    done, before = done + 1, before + size
                    after += os.path.getsize(file.path)
            except RecordingError as error:
                gaps.add(f"{error}. The file stays as it is", file.path)
            except FileExistsError as error:
                text = f"{error.filename} is in the way; delete it, unless a compact is running"
                gaps.add(notices.printable(text), file.path)
            except OSError as error:
                text = f"cannot compact {file.path}: {disks.explain(error)}"
                gaps.add(notices.printable(text), file.path)
    sizes = f", from {before:,} to {after:,} bytes" if done else ""
    skipped = f"; {live:,} still being written" if live else ""
    total = notices.counted(len(files), "recording")
    notices.tell(f"compacted {done:,} of {total}{sizes}{skipped}")
    if failed := len(set(gaps.paths.values())):
        raise click.ClickException(f"{notices.counted(failed, 'file')} could not be compacted")
