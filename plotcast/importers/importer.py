"""Puts recordings in the place of other tools' logs."""

import os
from collections.abc import Callable, Sequence
from importlib import import_module

from plotcast import notices
from plotcast.errors import RecordingError
from plotcast.importers.cache import Cache, key_of
from plotcast.importers.logs import Format, Job, Log, LogError
from plotcast.importers.search import log_in_file, logs_under
from plotcast.progress import Progress, ignore_progress, part_of
from plotcast.recordings.read.finding import PathLike, files_under

# The module that has `convert` for each format.
_CONVERTERS: dict[Format, str] = {
    "events": "plotcast.importers.event_files.events",
    "csv": "plotcast.importers.metric_logs.metrics",
    "json": "plotcast.importers.metric_logs.metrics",
}
_NEEDS_EXTRA = "is a TensorBoard log, which needs: pip install 'plotcast[tensorboard]'"


def with_imports(
    paths: Sequence[PathLike],
    *,
    refresh: bool = False,
    follows: bool = False,
    progress: Progress = ignore_progress,
) -> list[str]:
    """The paths of recordings, converted ones included. `refresh` purges the cache first.

    For a viewer that `follows` a directory, its logs are shown beside its recordings. Otherwise
    they count only where it has none, so that a stray log never changes a check or a lookup.
    """
    if refresh:
        Cache().purge()
    found: list[str] = []
    named = [os.path.expanduser(each) for each in paths]
    for number, path in enumerate(named):
        share = part_of(progress, number, len(named))
        if log := log_in_file(path):
            found.append(_convert(log, share))
        elif not (logs := list(logs_under(path))):
            found.append(path)
        elif follows:
            found += [path, *_convert_all(logs, share, may_all_fail=True)]
        elif files_under(path):
            found.append(path)
            notices.warn(
                f"{notices.printable(path)} has recordings, so its other logs are passed over; "
                f"name them to include them, as in {_place(logs[0])}"
            )
        else:
            found += _convert_all(logs, share, may_all_fail=False)
    if found != named:
        Cache().trim()
    return found


def _convert_all(logs: list[Log], progress: Progress, *, may_all_fail: bool) -> list[str]:
    found, failures = [], []
    for number, log in enumerate(logs):
        try:
            found.append(_convert(log, part_of(progress, number, len(logs))))
        except RecordingError as error:
            failures.append(error)
    if not (found or may_all_fail):
        raise failures[0]
    for failure in failures[:5]:
        notices.warn(str(failure))
    if failures[5:]:
        notices.warn(f"{len(failures) - 5:,} more logs cannot be read")
    return found


def _convert(log: Log, progress: Progress) -> str:
    def fill(directory: str) -> list[str]:
        notes: list[str] = []
        _converter(log)(Job(log, key, directory, notes.append, notes.append, progress))
        return [notices.printable(note) for note in notes]

    try:
        entry = Cache().fetch(key := key_of(log), fill)
    except LogError as error:
        raise RecordingError(f"{_place(log)} {notices.printable(str(error))}") from None
    except OSError as error:
        remedy = "make it readable, or make room in PLOTCAST_CACHE_DIR"
        raise RecordingError(f"cannot convert {_place(log)}: {error.strerror}; {remedy}") from None
    for note in entry.notes:
        notices.warn(f"{_place(log)} {note}")
    return entry.directory


def _converter(log: Log) -> Callable[[Job], None]:
    """Each is slow to import."""
    try:
        convert: Callable[[Job], None] = import_module(_CONVERTERS[log.format]).convert
    except ImportError:
        if log.format == "events":
            raise LogError(_NEEDS_EXTRA) from None
        raise
    return convert


def _place(log: Log) -> str:
    first = log.files[0].name
    return first if len(log.files) == 1 else os.path.dirname(first)
