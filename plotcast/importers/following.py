"""Follows logs as they grow. Their values go into live recordings in a temporary directory."""

import contextlib
import functools
import os
import shutil
import tempfile
import threading
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from plotcast.errors import RecordingError
from plotcast.importers.cache import Note, at_exit
from plotcast.importers.conversion import Conversion, kind_of
from plotcast.importers.logs import Bookmark, ChangedError, Log
from plotcast.importers.search import distinct_names, logs_at
from plotcast.importers.writers import RECENT_SECONDS, is_alive, writers_of
from plotcast.recordings.disks import explain
from plotcast.recordings.read.gaps import Gaps
from plotcast.store.identity import new_id
from plotcast.support import notices

if TYPE_CHECKING:
    import psutil

QUIET_SECONDS = 60.0  # after which a log counts as ended, if its writer cannot be seen
_PAUSES = 3  # or so many times its longest pause
_LOOK_SECONDS = 0.5
_LONGEST_REST_SECONDS = 30.0
_REST_PER_WORK = 50
_IDLE_REST_PER_WORK = 400  # listing a large tree must not keep an idle viewer busy
_CLOSE_SECONDS = 2.0

origins: dict[str, str] = {}
"""The logs' own directories, by those of their recordings."""


class _Followed:
    def __init__(self, log: Log, *, is_cached: bool) -> None:
        self.log = self.seen = log
        """As it was last read, and last listed."""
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
    """`start` looks at its roots in the background, until `close`."""

    def __init__(self) -> None:
        self.roots: list[str] = []
        self.directory = os.path.join(tempfile.gettempdir(), f"plotcast-{new_id()}")
        """It is made when it is first needed, and lasts as long as the process."""
        self.gaps = Gaps()
        self._followed: dict[str, _Followed] = {}  # by place
        self._told: set[str] = set()
        self._refusals: dict[str, list[str]] = {}  # by place
        self._lock = threading.RLock()
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._run, name="plotcast-logs", daemon=True)

    def remember(self, log: Log, *, is_cached: bool) -> None:
        """Of a log that the cache has as it is now, only what is added later is wanted."""
        with self._lock:
            if (known := self._followed.get(log.place)) and known.conversion:
                known.conversion.output.abandon()
            self._followed[log.place] = _Followed(log, is_cached=is_cached)

    def follow(self, log: Log, writers: "Sequence[psutil.Process]") -> str:
        """Read it as far as it goes. Returns its recordings' directory; raises RecordingError."""
        with self._lock:
            known = self._followed.get(log.place)
            if known is None or known.is_cached or known.log.run != log.run:
                self.remember(log, is_cached=False)
            followed = self._followed[log.place]
            followed.writers = writers
            self._advance(followed, log, is_growing=True)
            self._beat(followed)
            return followed.directory

    def note_refusal(self, log: Log, gap: str) -> None:
        """That gap goes once the log can be read, as one that had only its header may be later."""
        if gap not in (refusals := self._refusals.setdefault(log.place, [])):
            refusals.append(gap)

    def start(self) -> None:
        if self.roots:
            self._thread.start()

    def close(self) -> None:
        self._stopped.set()
        if self._thread.is_alive() and threading.current_thread() is not self._thread:
            self._thread.join(_CLOSE_SECONDS)

    def _run(self) -> None:
        look_at = 0.0
        try:
            while not self._stopped.wait(_LOOK_SECONDS):
                if time.monotonic() >= look_at:
                    work = self._look()
                    is_live = any(each.is_live for each in self._followed.values())
                    rest = work * (_REST_PER_WORK if is_live else _IDLE_REST_PER_WORK)
                    look_at = time.monotonic() + min(_LONGEST_REST_SECONDS, rest)
                for followed in self._followed.values():
                    self._beat(followed)
        except Exception as error:  # noqa: BLE001 (the viewer goes on with what it has)
            self.gaps.add(f"logs are no longer followed: {notices.describe(error)}", self.directory)
        finally:
            for followed in self._followed.values():
                if followed.conversion:
                    followed.conversion.output.abandon()

    def _look(self) -> float:
        """Returns the CPU time that the listing took."""
        # Asked first, since a writer may add its last values meanwhile.
        over = {place for place, each in self._followed.items() if self._is_over(each)}
        started = time.thread_time()
        logs = {log.place: log for root in self.roots for log in logs_at(root)}
        seconds = time.thread_time() - started
        names = distinct_names(list(logs.values()))
        for place in over - logs.keys():  # it was deleted, or has become a part of another
            self._end(self._followed[place])
        for place, log in logs.items():
            followed = self._followed.get(place)
            log = log._replace(run=followed.log.run if followed else names[log])
            if followed is None:
                followed = self._followed[place] = _Followed(
                    log._replace(files=()), is_cached=False
                )
            try:
                self._tend(followed, log, is_over=place in over)
            except RecordingError as error:
                self._tell(log, Note(str(error), is_loss=True), is_named=True)
                self.note_refusal(log, str(error))
        return seconds

    def _tend(self, followed: _Followed, log: Log, *, is_over: bool) -> None:
        is_steady, followed.seen = log == followed.seen, log
        sizes = {file.path: file.size for file in followed.log.files}
        if any(file.size < sizes.get(file.path, 0) for file in log.files) and not is_steady:
            return  # it is being written anew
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
        for note in followed.conversion.advance(log, is_growing=is_growing):
            self._tell(log, note)
        for gap in self._refusals.pop(log.place, ()):
            self.gaps.paths.pop(gap, None)
            self._told.discard(kind_of(gap))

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
        if not followed.is_live:
            return False
        now = time.monotonic()
        if not followed.writers:
            return now - followed.grew_at > max(QUIET_SECONDS, _PAUSES * followed.longest_pause)
        if now - max(followed.grew_at, followed.asked_at) > RECENT_SECONDS:
            followed.asked_at = now  # the process may have gone on to its next trial
            return not writers_of([followed.log])
        return not any(map(is_alive, followed.writers))

    def _beat(self, followed: _Followed) -> None:
        if followed.is_live and followed.conversion:
            for writer in followed.conversion.output.writers.values():
                writer.beat()

    def _tell(self, log: Log, note: Note, *, is_named: bool = False) -> None:
        """Once for each kind, since a count in its text goes up as the log grows."""
        text = note.text if is_named else f"{log.name} {note.text}"
        kind = kind_of(text)
        is_new = kind not in self._told
        self._told.add(kind)
        if note.is_loss and (is_new or not self._thread.is_alive()):
            self.gaps.add(text, self._followed[log.place].directory or log.place)
        elif is_new:
            notices.warn(text)


def _catch_up(conversion: Conversion, cached: Log, log: Log, ends: dict[str, Bookmark]) -> None:
    """Teach it what the cache has. If that has been overwritten, it will replace all of it."""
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
