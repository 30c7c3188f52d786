"""The earlier processes of a run name: those that this host remembers, and those in recordings.

A host keeps a file for each name in each launch and job. Every process appends a line of JSON
whenever its run changes, and the last line counts. This works where nothing is recorded.
"""

import contextlib
import os
import time
from collections.abc import Iterable, Iterator

import msgspec

from plotcast import locks
from plotcast.errors import PlotcastError, RecordingError
from plotcast.limits import MIB
from plotcast.publisher.options import Options
from plotcast.publisher.run.deciding import Process
from plotcast.recordings.places import name_start
from plotcast.recordings.read.finding import files_under
from plotcast.recordings.read.overview import Overview, read_overview
from plotcast.store.guessing import guess_memberships
from plotcast.store.identity import digest
from plotcast.transport.local.runtime import history_directory

_KEPT_SECONDS = 14 * 24 * 3600
_NEWEST_BYTES = 1 * MIB  # of a file; a Ray job may have millions of processes
_NEWEST_FILES = 32
_decode = msgspec.json.Decoder(Process).decode


class HostHistory:
    """If its directory cannot be used, each process is taken for the first."""

    def __init__(self, options: Options) -> None:
        self._start = f"{digest(options.run)}-"
        self._names = {self._start + digest(key) for key in (options.launch, options.job) if key}

    @contextlib.contextmanager
    def turn(self) -> Iterator[None]:
        """Hold this from reading to adding what follows from it."""
        with contextlib.ExitStack() as stack:
            with contextlib.suppress(OSError, PlotcastError):
                stack.enter_context(locks.taking_turns(os.path.join(history_directory(), "lock")))
            yield

    def of_launch(self) -> list[Process]:
        return self._read(self._names)

    def of_name(self) -> list[Process]:
        with contextlib.suppress(OSError, PlotcastError):
            return self._read(
                n for n in os.listdir(history_directory()) if n.startswith(self._start)
            )
        return []

    def add(self, process: Process) -> None:
        for name in self._names:
            with contextlib.suppress(OSError, PlotcastError):
                with open(os.path.join(history_directory(), name), "ab", buffering=0) as file:
                    file.write(b"\n" + msgspec.json.encode(process))

    def sweep(self) -> None:
        """Forget old launches. It looks at most once a day."""
        with contextlib.suppress(OSError, PlotcastError):
            mark, now = os.path.join(directory := history_directory(), "swept"), time.time()
            if os.path.exists(mark) and now - os.stat(mark).st_mtime < 24 * 3600:
                return
            open(mark, "wb").close()
            with os.scandir(directory) as listing:
                for entry in listing:
                    if "-" in entry.name and now - entry.stat().st_mtime > _KEPT_SECONDS:
                        locks.remove(entry.path)

    def _read(self, names: Iterable[str]) -> list[Process]:
        found: dict[str, Process] = {}
        for name in names:
            with contextlib.suppress(OSError, PlotcastError):
                with open(os.path.join(history_directory(), name), "rb") as file:
                    file.seek(max(0, os.fstat(file.fileno()).st_size - _NEWEST_BYTES))
                    lines = file.read().splitlines()
                for line in filter(None, lines):
                    with contextlib.suppress(msgspec.DecodeError, UnicodeError):  # half of one
                        process = _decode(line)
                        found[process.id] = process
        return sorted(found.values(), key=lambda process: process.started)


def recorded_processes(options: Options) -> list[Process]:
    """For resume=True all of this name, and else this worker's newest, which another host ran."""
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
    return [
        Process(
            id=file.identity.id,
            launch=file.identity.launch,
            started=file.identity.started,
            membership=file.about.membership or guesses[file.identity.id],
            attempt=options.attempt,
            resume=file.identity.resume,
            has_finished=file.about.ending is not None and file.about.ending.outcome == "finished",
        )
        for file in files
    ]
