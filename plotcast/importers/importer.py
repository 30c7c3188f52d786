"""Puts recordings in the place of other tools' logs."""

import os
from collections.abc import Callable, Sequence
from importlib import import_module

from plotcast import notices
from plotcast.errors import RecordingError
from plotcast.importers.cache import Cache, Note, key_of
from plotcast.importers.logs import Format, Job, Log, LogError
from plotcast.importers.search import distinct_names, log_in_file, logs_under
from plotcast.progress import Progress, ignore_progress, part_of
from plotcast.recordings.read.finding import PathLike, files_under
from plotcast.recordings.read.gaps import Gaps
from plotcast.recordings.recovery import recover_journals

# The module that has `convert` for each format.
_CONVERTERS: dict[Format, str] = {
    "events": "plotcast.importers.event_files.events",
    "csv": "plotcast.importers.metric_logs.metrics",
    "json": "plotcast.importers.metric_logs.metrics",
}
_NEEDS_EXTRA = "is a TensorBoard log, which needs: pip install 'plotcast[tensorboard]'"


_origins: dict[str, str] = {}  # by the directory of a converted log


def with_imports(
    paths: Sequence[PathLike],
    *,
    refresh: bool = False,
    follows: bool = False,
    progress: Progress = ignore_progress,
    gaps: Gaps | None = None,
) -> list[str]:
    """The paths of recordings, converted ones included. `refresh` purges the cache first.

    For a viewer that `follows` a directory, its logs are shown beside its recordings. Otherwise
    they count only where it has none, so that a stray log never changes a check or a lookup.
    """
    recover_journals()
    if refresh:
        Cache().purge()
    gaps = Gaps() if gaps is None else gaps
    named = [os.path.expanduser(each) for each in paths]
    plans = [_plan(path, follows, gaps) for path in named]
    names = distinct_names([log for _, logs in plans for log in logs])
    found: list[str] = []
    for number, (path, (is_read, logs)) in enumerate(zip(named, plans, strict=True)):
        logs = [log._replace(run=names[log]) for log in logs]
        converted = _convert_all(logs, part_of(progress, number, len(named)), gaps, is_read)
        found += [path, *converted] if is_read else converted
    if found != named:
        Cache().trim()
    return found


def origin_of(directory: str) -> str | None:
    """The log's own directory, if this is one that `with_imports` gave for a log."""
    return _origins.get(directory)


def _plan(path: str, follows: bool, gaps: Gaps) -> tuple[bool, list[Log]]:
    """Whether the path itself is read for recordings, and its logs."""
    if log := log_in_file(path):
        return False, [log]
    logs = list(logs_under(path, report=gaps.add))
    if logs and not follows and files_under(path):
        notices.warn(
            f"{notices.printable(path)} has recordings, so its other logs are passed over; "
            f"name them to include them, as in {_place(logs[0])}"
        )
        return True, []
    return follows or not logs, logs


def _convert_all(logs: list[Log], progress: Progress, gaps: Gaps, may_all_fail: bool) -> list[str]:
    found, failures = [], []
    for number, log in enumerate(logs):
        try:
            found.append(_convert(log, part_of(progress, number, len(logs)), gaps))
        except RecordingError as error:
            failures.append((error, log))
    if failures and not (found or may_all_fail):
        raise failures[0][0]
    for failure, log in failures:
        gaps.add(str(failure), log.files[-1].path)
    return found


def _convert(log: Log, progress: Progress, gaps: Gaps) -> str:
    def fill(directory: str) -> list[Note]:
        notes: list[Note] = []

        def add(text: str, is_loss: bool = False) -> None:
            notes.append(Note(notices.printable(text), is_loss))

        _converter(log)(Job(log, directory, add, lambda text: add(text, True), progress))
        return notes

    try:
        entry = Cache().fetch(key_of(log), fill)
    except LogError as error:
        raise RecordingError(f"{_place(log)} {notices.printable(str(error))}") from None
    except OSError as error:
        remedy = "make it readable, or make room in PLOTCAST_CACHE_DIR"
        raise RecordingError(f"cannot convert {_place(log)}: {error.strerror}; {remedy}") from None
    for text, is_loss in entry.notes:
        if is_loss:
            gaps.add(f"{_place(log)} {text}", entry.directory)
        else:
            notices.warn(f"{_place(log)} {text}")
    _origins[entry.directory] = log.directory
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
