"""The earlier processes of a run name that recordings know of, whichever host ran them."""

import contextlib
import os

from plotcast.errors import RecordingError
from plotcast.publisher.launchers import FIRST_ATTEMPT
from plotcast.publisher.options import Options
from plotcast.publisher.run.deciding import Process
from plotcast.recordings.places import name_start
from plotcast.recordings.read.finding import files_under
from plotcast.recordings.read.overview import Overview, read_overview
from plotcast.store.guessing import guess_memberships

_NEWEST_FILES = 32


def recorded_processes(options: Options) -> list[Process]:
    """For resume=True all of this name, and else this worker's newest."""
    assert options.record is not None
    if options.resume:
        start = name_start(options.run)
        paths = files_under(options.resume_from) if options.resume_from else []
    else:
        start, paths = name_start(options.run, options.worker), []
    paths += files_under(options.record, depth=0)
    paths = [path for path in dict.fromkeys(paths) if os.path.basename(path).startswith(start)]
    files: list[Overview] = []
    for path in paths if options.resume else paths[-_NEWEST_FILES:]:
        with contextlib.suppress(RecordingError):
            if (file := read_overview(path, options.limits)) and file.identity.run == options.run:
                files.append(file)
    guesses = guess_memberships(each.presence() for each in files if not each.about.membership)
    is_retry = options.attempt != FIRST_ATTEMPT
    return [
        Process(
            id=file.identity.id,
            launch=file.identity.launch,
            started=file.identity.started,
            membership=file.about.membership or guesses[file.identity.id],
            attempt=options.attempt,
            resume=file.identity.resume,
            has_finished=file.about.ending is not None and file.about.ending.outcome == "finished",
            may_be_alive=file.state == "live" and not is_retry,
        )
        for file in files
    ]
