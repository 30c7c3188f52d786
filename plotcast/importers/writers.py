"""Finds the processes on this host that still write a log."""

import contextlib
import os
import re
import time
from collections.abc import Iterable
from typing import TYPE_CHECKING

from plotcast.importers.logs import Log, LogFile

if TYPE_CHECKING:
    import psutil

# TensorBoard's writers save every two minutes, and close the file in between.
RECENT_SECONDS = 600.0
_EVENTS_NAME = re.compile(r"tfevents\.(?P<time>\d+)\.(?P<host>.+?)\.(?P<pid>\d+)\.\d+")


def writers_of(logs: Iterable[Log]) -> "dict[str, list[psutil.Process]]":
    """By the logs' places. It looks once for all of them, since that means asking every process."""
    now = time.time()
    files = [(log, f) for log in logs for f in log.files]
    if not files:
        return {}
    import psutil  # slow to import

    holders: dict[str, list[psutil.Process]] = {}
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error, OSError, KeyError):  # for odd flags
            for each in process.open_files():
                if getattr(each, "mode", "w") != "r":
                    holders.setdefault(each.path, []).append(process)
    found: dict[str, list[psutil.Process]] = {}
    for log, file in files:
        processes = holders.get(os.path.realpath(file.path), [])
        if now - file.modified < RECENT_SECONDS and (named := _named_in(file)):
            processes = [*processes, named]
        if processes := [each for each in processes if is_alive(each)]:
            found.setdefault(log.place, []).extend(processes)
    return found


def is_alive(process: "psutil.Process") -> bool:
    import psutil

    with contextlib.suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def _named_in(file: LogFile) -> "psutil.Process | None":
    """Not this process, which may well have closed its writer in order to read the log."""
    import psutil

    name = _EVENTS_NAME.search(os.path.basename(file.path))
    if name and name["host"] == os.uname().nodename and int(name["pid"]) != os.getpid():
        with contextlib.suppress(psutil.Error, OverflowError):
            process = psutil.Process(int(name["pid"]))
            if process.create_time() < int(name["time"]) + 2:  # else its id was used again
                return process
    return None
