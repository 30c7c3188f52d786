"""The earlier processes of a run name that this host remembers.

A host keeps a file for each name in each launch and job. Every process appends a line of JSON
whenever its run changes, and the last line counts. This works where nothing is recorded.
"""

import contextlib
import functools
import os
import time
from collections.abc import Iterable, Iterator

import msgspec

from plotcast.errors import PlotcastError
from plotcast.limits import MIB
from plotcast.publisher.options import Options
from plotcast.publisher.run.deciding import Process
from plotcast.store.identity import digest
from plotcast.support import locks
from plotcast.transport.local.runtime import history_directory

_KEPT_SECONDS = 14 * 24 * 3600
_NEWEST_BYTES = 1 * MIB  # of a file; a Ray job may have millions of processes
_decode = msgspec.json.Decoder(Process).decode


class HostHistory:
    """If its directory cannot be used, each process is taken for the first."""

    def __init__(self, options: Options) -> None:
        self._start = f"{digest(options.run)}-"
        self._names = {self._start + digest(key) for key in (options.launch, options.job) if key}

    @functools.cached_property
    def _directory(self) -> str:
        return history_directory()

    @contextlib.contextmanager
    def turn(self) -> Iterator[None]:
        """Hold this from reading to adding what follows from it."""
        with contextlib.ExitStack() as stack:
            with contextlib.suppress(OSError, PlotcastError):
                stack.enter_context(locks.taking_turns(os.path.join(self._directory, "lock")))
            yield

    def of_launch(self) -> list[Process]:
        return self._read(self._names)

    def of_name(self) -> list[Process]:
        with contextlib.suppress(OSError, PlotcastError):
            return self._read(n for n in os.listdir(self._directory) if n.startswith(self._start))
        return []

    def add(self, process: Process) -> None:
        for name in self._names:
            with contextlib.suppress(OSError, PlotcastError):
                with open(os.path.join(self._directory, name), "ab", buffering=0) as file:
                    file.write(b"\n" + msgspec.json.encode(process))

    def sweep(self) -> None:
        """Forget old launches. It looks at most once a day."""
        with contextlib.suppress(OSError, PlotcastError):
            mark, now = os.path.join(directory := self._directory, "swept"), time.time()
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
                with open(os.path.join(self._directory, name), "rb") as file:
                    file.seek(max(0, os.fstat(file.fileno()).st_size - _NEWEST_BYTES))
                    lines = file.read().splitlines()
                for line in filter(None, lines):
                    with contextlib.suppress(msgspec.DecodeError, UnicodeError):  # half of one
                        process = _decode(line)
                        found[process.id] = process
        return sorted(found.values(), key=lambda process: process.started)


def is_first_time(name: str) -> bool:
    """Whether no process on this host has asked about `name` lately."""
    try:
        os.close(os.open(os.path.join(history_directory(), name), os.O_CREAT | os.O_EXCL, 0o600))
    except FileExistsError:
        return False
    except (OSError, PlotcastError):
        pass
    return True
