"""The way into this package, which replaces the paths of logs with those of recordings."""

import functools
import os
from collections.abc import Sequence

from plotcast.errors import RecordingError
from plotcast.importers.cache import ImportCache, key_of
from plotcast.importers.conversion import Conversion, refusal
from plotcast.importers.following import LogWatch, origins, writers_of
from plotcast.importers.logs import Log, LogError, Note
from plotcast.importers.search import (
    BESIDE_RECORDINGS,
    PassedOver,
    distinct_names,
    each_run,
    log_in_file,
    logs_at,
    logs_under,
)
from plotcast.recordings.read.finding import PathLike, files_under
from plotcast.recordings.read.gaps import Gaps
from plotcast.recordings.recovery import recover_journals
from plotcast.support import notices
from plotcast.support.progress import Progress, ignore_progress, part_of


def with_imports(
    paths: Sequence[PathLike],
    *,
    refresh: bool = False,
    prefers_recordings: bool = False,
    progress: Progress = ignore_progress,
    gaps: Gaps | None = None,
    watch: LogWatch | None = None,
) -> list[str]:
    """Returns the paths of recordings, converted ones included. `refresh` purges the cache first.

    With `prefers_recordings`, a directory's logs count only if it has no recording, so that a stray
    log does not make a lookup ambiguous. `watch` learns what to follow, and what has been read.
    """
    recover_journals()
    if refresh:
        ImportCache().purge()
    gaps = Gaps() if gaps is None else gaps
    named = [os.path.expanduser(path) for path in paths]
    plans = [_plan(path, prefers_recordings, gaps, may_wait=bool(watch)) for path in named]
    names = distinct_names([log for _, logs in plans for log in logs])
    found: list[str] = []
    for number, (path, (is_read, logs)) in enumerate(zip(named, plans, strict=True)):
        logs = [log._replace(run=names[log]) for log in logs]
        share = part_of(progress, number, len(named))
        converted = _convert_all(logs, share, gaps, watch or _readers_watch(os.getpid()), is_read)
        found += [path, *converted] if is_read else converted
        if watch:
            watch.roots.append(path)
    if found != named:
        ImportCache().trim()
    return found


def origin_of(directory: str) -> str | None:
    """Returns the directory of the log that `with_imports` converted into this one, if it did."""
    return origins.get(directory)


@functools.cache
def _readers_watch(pid: int) -> LogWatch:
    """Returns this process's watch for tables, checks and `load`.

    It has no thread. It only keeps a live log's conversion, so that the next call reads just the
    rest.
    """
    return LogWatch()


def _plan(
    path: str, prefers_recordings: bool, gaps: Gaps, *, may_wait: bool
) -> tuple[bool, list[Log]]:
    """Returns whether the path itself is read for recordings, and its logs."""
    if log := log_in_file(path):
        return False, each_run(log) or ([] if may_wait else [log])
    passed_over = PassedOver()
    logs = list(logs_under(path, report=gaps.add, passed_over=passed_over))
    has_recordings = bool((logs or passed_over) and files_under(path))
    if has_recordings and prefers_recordings:
        passed_over.add(BESIDE_RECORDINGS, (log.place for log in logs))
        logs = []
    for text in passed_over.messages():
        if logs or has_recordings or may_wait:
            notices.warn(text)
        else:  # These files are all that the directory has, so they are what was asked about.
            gaps.add(text, path)
    if prefers_recordings and passed_over and not (logs or has_recordings):
        reasons = ". ".join(passed_over.messages())
        raise RecordingError(f"no run in {notices.printable(path)} can be read: {reasons}")
    return not (prefers_recordings and logs), logs


def _convert_all(
    logs: list[Log], progress: Progress, gaps: Gaps, watch: LogWatch, may_all_fail: bool
) -> list[str]:
    """Returns the directories of the converted logs. One that fails becomes a gap.

    If all fail, the first error is raised, unless `may_all_fail`.
    """
    found, failures, writers = [], [], writers_of(logs)
    watch.gaps = gaps

    def convert(log: Log, progress: Progress) -> str:
        if log.place in writers:
            return watch.follow(log, writers[log.place])
        watch.remember(log, is_cached=True)
        return _from_cache(log, progress, gaps)

    for number, log in enumerate(logs):
        share = part_of(progress, number, len(logs))
        try:
            try:
                found.append(convert(log, share))
            except RecordingError:
                if all(os.path.lexists(file.path) for file in (*log.files, *log.descriptions)):
                    raise
                # A file was deleted after it was listed, as an old checkpoint is.
                left = (again for again in logs_at(log.place) if again.place == log.place)
                found += [convert(again._replace(run=log.run), share) for again in left]
        except RecordingError as error:
            failures.append((error, log))
            if log.place not in writers:
                watch.remember(log, is_cached=False)  # it may be readable once it changes
    if failures and not (found or may_all_fail):
        raise failures[0][0]
    for failure, log in failures:
        gaps.add(str(failure), log.files[-1].path if log.files else log.place)
        watch.note_gap(log, str(failure))
    return found


def _from_cache(log: Log, progress: Progress, gaps: Gaps) -> str:
    def fill(directory: str) -> list[Note]:
        conversion = Conversion(directory)
        try:
            return conversion.advance(log, is_growing=False, progress=progress)
        finally:
            conversion.output.abandon()

    try:
        entry = ImportCache().fetch(key_of(log), fill)
    except (LogError, OSError) as error:
        raise refusal(log, error) from None
    for text, is_loss in entry.notes:
        if is_loss:
            gaps.add(f"{log.name} {text}", entry.directory)
        else:
            notices.warn(f"{log.name} {text}")
    origins[entry.directory] = log.directory
    return entry.directory
