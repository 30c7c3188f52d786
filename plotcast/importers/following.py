"""Follows logs as they grow. Their values go into live recordings in a temporary directory.

A viewer watches that directory as it would a job's own recordings. A log has no heartbeat and no
end mark, so the hard part is to tell when it has ended. Where a process on this host is seen to
write it, the log lives as long as that process does. Otherwise, as on a shared disk, it has ended
once it has been quiet for longer than it ever was before, by a good margin. If it then grows after
all, it becomes live again.

A log that was finished when the viewer started comes from the cache. If that one grows, only what
was added is written here, and it continues the cached run.
"""

import contextlib
import functools
import math
import os
import re
import shutil
import tempfile
import threading
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from plotcast.errors import RecordingError
from plotcast.importers.cache import at_exit
from plotcast.importers.conversion import Conversion, kind_of
from plotcast.importers.logs import RECENT_SECONDS, Bookmark, ChangedError, Log, LogFile, Note
from plotcast.importers.search import distinct_names, logs_at
from plotcast.recordings.disks import explain
from plotcast.recordings.read.gaps import Gaps
from plotcast.support import notices
from plotcast.support.allowance import Allowance
from plotcast.support.ids import new_id

if TYPE_CHECKING:
    import psutil

# A log whose writer cannot be seen has ended after this long without growth, or after `_PAUSES`
# times its longest pause if that is longer.
QUIET_SECONDS = 60.0
_PAUSES = 3
_LOOK_SECONDS = 0.5
_LONGEST_REST_SECONDS = 30.0
# The share of a core for listing the folders, while some log grows and while none does. Listing a
# large tree must not keep an idle viewer busy.
_LIVE_SHARE, _IDLE_SHARE = 1 / 50, 1 / 400
_CLOSE_SECONDS = 2.0

origins: dict[str, str] = {}
"""Maps each directory of converted recordings to the directory of the log that it came from."""

_EVENTS_NAME = re.compile(r"tfevents\.(?P<time>\d+)\.(?P<host>.+?)\.(?P<pid>\d+)\.\d+")


class _Followed:
    """The state of one log that is watched."""

    def __init__(self, log: Log, *, is_cached: bool) -> None:
        self.log = log
        """The log as it was last read."""
        self.listed = log
        """The log as it was last listed."""
        self.is_cached, self.is_live = is_cached, False
        self.cached_ends = {file.path: Bookmark() for file in log.files if is_cached}
        with contextlib.suppress(OSError):
            for file in log.files if is_cached else ():
                self.cached_ends[file.path].move(file, file.size)
        self.conversion: Conversion | None = None
        self.directory = ""
        self.writers: Sequence[psutil.Process] = ()
        self.grew_at, self.asked_at, self.longest_pause = 0.0, 0.0, 0.0


class LogWatch:
    """Follows the logs under its `roots`, on a thread of its own from `start` until `close`."""

    def __init__(self) -> None:
        self.roots: list[str] = []
        self.directory = os.path.join(tempfile.gettempdir(), f"plotcast-{new_id()}")
        """Where the recordings go. It is made when first needed, and removed at exit."""
        self.gaps = Gaps()
        self._followed: dict[str, _Followed] = {}  # by place
        self._told: set[str] = set()
        self._gaps_at: dict[str, list[str]] = {}  # by place
        self._lock = threading.RLock()
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._run, name="plotcast-logs", daemon=True)

    def remember(self, log: Log, *, is_cached: bool) -> None:
        """Notes a log as it is now. If it `is_cached`, only later additions are converted here."""
        with self._lock:
            if (known := self._followed.get(log.place)) and known.conversion:
                known.conversion.output.abandon()
            self._followed[log.place] = _Followed(log, is_cached=is_cached)

    def follow(self, log: Log, writers: "Sequence[psutil.Process]") -> str:
        """Converts a live log as far as it goes, and returns the directory of its recordings.

        Raises RecordingError.
        """
        with self._lock:
            known = self._followed.get(log.place)
            if known is None or known.is_cached or known.log.run != log.run:
                self.remember(log, is_cached=False)
            followed = self._followed[log.place]
            followed.writers = writers
            self._advance(followed, log, is_growing=True)
            self._beat(followed)
            return followed.directory

    def note_gap(self, log: Log, gap: str) -> None:
        """Remembers a gap, to withdraw it if the log is mended or gets its first rows."""
        if gap not in (gaps := self._gaps_at.setdefault(log.place, [])):
            gaps.append(gap)

    def start(self) -> None:
        if self.roots:
            self._thread.start()

    def close(self) -> None:
        self._stopped.set()
        if self._thread.is_alive() and threading.current_thread() is not self._thread:
            self._thread.join(_CLOSE_SECONDS)

    def _run(self) -> None:
        live = Allowance(_LIVE_SHARE, longest=_LONGEST_REST_SECONDS)
        idle = Allowance(_IDLE_SHARE, longest=_LONGEST_REST_SECONDS)
        allowance = live
        try:
            while not self._stopped.wait(_LOOK_SECONDS):
                if not allowance.wait:
                    work = self._look()
                    is_live = any(followed.is_live for followed in self._followed.values())
                    allowance = live if is_live else idle
                    allowance.spend(work)
                for followed in self._followed.values():
                    self._beat(followed)
        except Exception as error:  # noqa: BLE001 (the viewer goes on with what it has)
            self.gaps.add(f"logs are no longer followed: {notices.describe(error)}", self.directory)
        finally:
            for followed in self._followed.values():
                if followed.conversion:
                    followed.conversion.output.abandon()

    def _look(self) -> float:
        """Lists the logs, and converts what is new. Returns the CPU time that the listing took."""
        # This is asked before the listing, which then has all that a writer added before it died.
        over = {place for place, followed in self._followed.items() if self._is_over(followed)}
        started = time.thread_time()
        logs = {log.place: log for root in self.roots for log in logs_at(root)}
        seconds = time.thread_time() - started
        names = distinct_names(list(logs.values()))
        for place in over - logs.keys():  # The log was deleted, or has joined another.
            self._end(self._followed[place])
        for place, log in logs.items():
            followed = self._followed.get(place)
            log = log._replace(run=followed.log.run if followed else names[log])
            if followed is None:
                followed = self._followed[place] = _Followed(
                    log._replace(files=(), in_database=None), is_cached=False
                )
            try:
                self._tend(followed, log, is_over=place in over)
            except RecordingError as error:
                self._tell(log, Note(str(error), is_loss=True), is_named=True)
        return seconds

    def _tend(self, followed: _Followed, log: Log, *, is_over: bool) -> None:
        """Converts what one log has gained, and ends its run if the log is over."""
        is_steady, followed.listed = log == followed.listed, log
        sizes = {file.path: file.size for file in followed.log.files}
        if any(file.size < sizes.get(file.path, 0) for file in log.files) and not is_steady:
            return  # It is being overwritten, so wait until it stands still.
        has_changed, now = log != followed.log, time.monotonic()
        if has_changed:
            pause = now - followed.grew_at if followed.grew_at else 0
            followed.longest_pause = max(followed.longest_pause, pause)
            if not followed.is_live:
                followed.writers = writers_of([log]).get(log.place, ())
            self._advance(followed, log, is_growing=True)
        if followed.is_live and followed.conversion:
            has_ended = is_over and (bool(followed.writers) or not has_changed)
            if has_ended or (followed.conversion.output.description.ending and not has_changed):
                try:
                    self._advance(followed, log, is_growing=False)
                finally:
                    self._end(followed)

    def _end(self, followed: _Followed) -> None:
        followed.is_live = False
        if followed.conversion:
            followed.conversion.output.close()

    def _advance(self, followed: _Followed, log: Log, *, is_growing: bool) -> None:
        before, followed.log = followed.log, log
        if followed.conversion is None:
            conversion = Conversion(None)
            if followed.is_cached:
                _catch_up(conversion, before, log, followed.cached_ends)
            conversion.output.start_writing(self._new_directory(followed))
            followed.conversion = conversion
        followed.is_live, followed.grew_at = True, time.monotonic()
        notes = followed.conversion.advance(log, is_growing=is_growing)
        standing = {kind_of(f"{log.name} {note.text}") for note in notes if note.is_loss}
        for gap in self._gaps_at.pop(log.place, ()):
            if kind_of(gap) in standing:
                self.note_gap(log, gap)
            else:
                self.gaps.paths.pop(gap, None)
                self._told.discard(kind_of(gap))
        for note in notes:
            self._tell(log, note)

    def _new_directory(self, followed: _Followed) -> str:
        try:
            if not os.path.isdir(self.directory):
                os.mkdir(self.directory, 0o700)
                at_exit(functools.partial(shutil.rmtree, self.directory, ignore_errors=True))
            followed.directory = tempfile.mkdtemp(dir=self.directory)
        except OSError as error:
            raise RecordingError(
                f"cannot follow {followed.log.name} in TMPDIR: {explain(error)}"
            ) from None
        origins[followed.directory] = followed.log.directory
        return followed.directory

    def _is_over(self, followed: _Followed) -> bool:
        """Tells whether a live log's writer has gone, or the log has been quiet for too long."""
        if not followed.is_live:
            return False
        now = time.monotonic()
        if not followed.writers:
            return now - followed.grew_at > max(QUIET_SECONDS, _PAUSES * followed.longest_pause)
        if now - max(followed.grew_at, followed.asked_at) > RECENT_SECONDS:
            followed.asked_at = now  # the process may have gone on to its next trial
            return not writers_of([followed.log])
        return not any(map(_is_running, followed.writers))

    def _beat(self, followed: _Followed) -> None:
        """Writes heartbeats, without which viewers would show a slow job as silent."""
        if followed.is_live and followed.conversion:
            for writer in followed.conversion.output.writers.values():
                writer.beat()

    def _tell(self, log: Log, note: Note, *, is_named: bool = False) -> None:
        """Reports a note once, although the counts in its text go up as the log grows."""
        text = note.text if is_named else f"{log.name} {note.text}"
        kind = kind_of(text)
        is_new = kind not in self._told
        self._told.add(kind)
        if note.is_loss and (is_new or not self._thread.is_alive()):
            self.gaps.add(text, self._followed[log.place].directory or log.place)
            self.note_gap(log, text)
        elif is_new:
            notices.warn(text)


def _catch_up(conversion: Conversion, cached: Log, log: Log, ends: dict[str, Bookmark]) -> None:
    """Has the conversion read what the cache holds without writing it, so as to go on from there.

    If that part of the log has been overwritten, the conversion is told to replace all of it.
    """
    is_intact = True
    try:
        for file in cached.files:
            ends[file.path].check(file)
    except (ChangedError, OSError):
        is_intact = False
    with contextlib.suppress(RecordingError):
        conversion.advance(cached if is_intact else log, is_growing=False)
    conversion.output.close()
    if not is_intact:
        conversion.supersede()


def writers_of(logs: Sequence[Log]) -> "dict[str, list[psutil.Process]]":
    """Returns the processes on this host that write these logs, by each log's place.

    It has to ask every process for its open files, so it takes all logs at once.
    """
    now = time.time()
    files = [(log, f) for log in logs for f in log.files]
    # A killed job leaves its run as RUNNING for ever, and MLflow's UI keeps the database open.
    open_runs = [
        (log, run)
        for log in logs
        if (run := log.in_database)
        and run.status == "RUNNING"
        and now - run.logged < RECENT_SECONDS
    ]
    if not (files or open_runs):
        return {}
    import psutil  # slow to import

    holders: dict[str, list[psutil.Process]] = {}
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error, OSError, KeyError):  # psutil fails on unusual flags.
            for opened in process.open_files():
                if getattr(opened, "mode", "w") != "r":
                    holders.setdefault(opened.path, []).append(process)
    found: dict[str, list[psutil.Process]] = {}
    for log, file in files:
        processes = holders.get(os.path.realpath(file.path), [])
        if now - file.modified < RECENT_SECONDS and (named := _named_in(file)):
            processes = [*processes, named]
        if processes := list(filter(_is_running, processes)):
            found.setdefault(log.place, []).extend(processes)
    for log, run in open_runs:
        processes = holders.get(os.path.realpath(run.path), [])
        if processes := [p for p in processes if _is_running(p, since=run.logged)]:
            found[log.place] = processes
    return found


def _is_running(process: "psutil.Process", since: float = math.inf) -> bool:
    import psutil

    with contextlib.suppress(psutil.Error):
        is_alive = process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        return is_alive and process.create_time() < since + 2  # Start times are imprecise.
    return False


def _named_in(file: LogFile) -> "psutil.Process | None":
    """Returns the process whose id is in an event file's name, if it still exists on this host.

    It is never this process, which may well have closed its writer in order to read the log.
    """
    import psutil

    name = _EVENTS_NAME.search(os.path.basename(file.path))
    if name and name["host"] == os.uname().nodename and int(name["pid"]) != os.getpid():
        with contextlib.suppress(psutil.Error, OverflowError):
            process = psutil.Process(int(name["pid"]))
            if process.create_time() < int(name["time"]) + 2:  # A later one has only reused the id.
                return process
    return None
