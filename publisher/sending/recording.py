"""Starts a publisher's own recording."""

import functools
import os
import shlex
from collections.abc import Callable

from plotcast.journal.directory import Journal
from plotcast.publisher.options import Options
from plotcast.recordings.write.recorder import Recorder
from plotcast.store.store import Store
from plotcast.support import notices
from plotcast.support.paths import shm_directory


def start_recorder(
    store: Store, options: Options, on_progress: Callable[[], None], *, is_first: bool
) -> Recorder | None:
    """`is_first` is whether no other worker of its launch is on this host."""
    if not (directory := options.record):
        return None
    is_other_rank = options.job is not None and options.worker != "0"
    if options.is_automatic and is_first and not is_other_rank and _looks_writable(directory):
        _say_where(directory)
    (publisher,) = store.liveness.presences
    return Recorder(
        store,
        directory,
        is_source=True,
        is_automatic=options.is_automatic,
        on_progress=on_progress,
        journal=Journal(shm_directory(), publisher),
    )


def _looks_writable(directory: str) -> bool:
    """If it is not, the recorder's warning is the one line."""
    place = directory if os.path.lexists(directory) else os.path.dirname(directory)
    return os.path.isdir(place) and os.access(place, os.W_OK)


@functools.cache
def _say_where(directory: str) -> None:
    shown = notices.printable(shlex.quote(directory))
    notices.tell(f"recording in {shown}; `plotcast runs` lists the runs")
