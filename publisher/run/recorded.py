"""The earlier processes of a run name that recordings know of, whichever host ran them."""

import contextlib
import functools
import os

from plotcast.errors import RecordingError
from plotcast.publisher.launchers import FIRST_ATTEMPT
from plotcast.publisher.options import Options
from plotcast.publisher.run.identity import Process
from plotcast.recordings.places import name_start
from plotcast.recordings.read.finding import files_under
from plotcast.recordings.read.overview import Overview, read_overview, with_guessed_runs
from plotcast.support.importing import import_late

_NEWEST_FILES = 32


def recorded_processes(options: Options) -> list[Process]:
    """Returns all processes of this run name if it resumes, and else this worker's newest ones."""
    assert options.record is not None
    if options.resume:
        start = name_start(options.run)
        paths = files_under(options.resume_from) if options.resume_from else []
    else:
        start, paths = name_start(options.run, options.worker), []
    paths += files_under(options.record, depth=0)
    paths = [path for path in dict.fromkeys(paths) if os.path.basename(path).startswith(start)]
    files: list[Overview] = []
    for path in own_files(paths if options.resume else paths[-_NEWEST_FILES:]):
        with contextlib.suppress(RecordingError):
            if (file := read_overview(path, options.limits)) and file.identity.run == options.run:
                files.append(file)
    is_retry = options.attempt != FIRST_ATTEMPT
    return [
        Process(
            id=file.identity.id,
            launch=file.identity.launch,
            started=file.identity.started,
            membership=file.about.membership,
            attempt=options.attempt,
            resume=file.identity.resume,
            has_finished=file.about.ending is not None and file.about.ending.needs_no_restart,
            may_be_alive=file.state == "live" and not is_retry,
        )
        for file in with_guessed_runs(files)
        if not file.identity.parent  # A child may have ended before its parent's run was settled.
    ]


def own_files(paths: list[str]) -> list[str]:
    """Returns the files that this user wrote. In a shared folder, nobody resumes another's run."""
    own = []
    owner_of_new_files = functools.cache(_owner_of_new_files)
    for path in paths:
        with contextlib.suppress(OSError):
            owner = os.stat(path).st_uid
            if owner == os.geteuid() or owner == owner_of_new_files(os.path.dirname(path)):
                own.append(path)
    return own


def _owner_of_new_files(directory: str) -> int | None:
    """Returns who owns the files that this user makes there. NFS gives root's to another user."""
    probe = import_late("tempfile").TemporaryFile
    with contextlib.suppress(OSError), probe(dir=directory, prefix=".") as file:
        return os.fstat(file.fileno()).st_uid
    return None
