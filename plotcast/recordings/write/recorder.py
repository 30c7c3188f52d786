"""The thread that writes recordings. Series go first, whether time or room is short."""

import contextlib
import functools
import math
import os
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator

from plotcast import notices
from plotcast.limits import MIB
from plotcast.plots import OBJECT_KINDS
from plotcast.recordings.write.backlog import Backlog, Waiting
from plotcast.recordings.write.budget import FrameBudget
from plotcast.recordings.write.file import OpenFile
from plotcast.store.liveness import Presence
from plotcast.store.store import Key, Store
from plotcast.store.tally import Tally

_PERIOD_SECONDS = 0.4
_FRAME_SECONDS = 0.2  # of writing frames, between two looks at the series
_HEAD_START_SECONDS = 0.01  # for the viewers, which need the same cores to get that frame
_SYNC_SECONDS = 5.0
_RETRY_SECONDS = 1.0
_LAST_FRAMES_SECONDS = 0.7
_LAST_WORDS_SECONDS = 0.15
_MOST_SHRINKING_SECONDS = 1.0
_MOST_RESERVED = 256 * MIB
_LOOSE_MEMORY = 128 * MIB  # for the points that wait to be sealed, over all files
_SEALING_SECONDS, _SHRINKING_SECONDS = 0.4, 0.6  # neither goes on with less left before exit


class Recorder:
    """Records all that comes into a Store, except what was read from a recording."""

    def __init__(
        self,
        store: Store,
        directory: str,
        *,
        with_frames: bool = True,
        is_source: bool = False,
        is_automatic: bool = False,
        on_progress: Callable[[], None] = lambda: None,
        wants: Callable[[Presence], bool] = lambda _: True,
    ) -> None:
        """`wants` is asked once for each publisher.

        Nobody asked for an automatic recording. So its frames have a budget, and if it fails, that
        is said once and no longer counts for a flush.
        """
        self._wants = functools.cache(lambda publisher: wants(store.liveness.presences[publisher]))
        self.directory = directory
        self.backlog = Backlog(store.limits, with_frames, is_source, self._wants, is_automatic)
        self._budget = FrameBudget(store.limits) if is_automatic else None
        self._is_automatic = is_automatic
        self._done = self._requested = self._series_done = self._series_requested = 0
        self._liveness, self._on_progress = store.liveness, on_progress
        self._files: dict[str, OpenFile] = {}
        self._ended: set[str] = set()
        self._trailer: tuple[str, bytes] | None = None
        self._close_by = math.inf
        self._is_cut_short = self._has_ended = self.has_started = False
        self._problem = "the disk cannot keep up"
        self._failed_at = self._synced_at = -math.inf
        self._syncing: threading.Thread | None = None
        self._once = notices.Once()
        store.taps.append(self.backlog)
        self._thread = threading.Thread(target=self._run, name="plotcast-recorder", daemon=True)
        self._thread.start()

    def request(self) -> int:
        """Ask for all that the Store has had so far to be written at once."""
        self._requested += 1
        self.backlog.has_work.set()
        return self._requested

    def request_series(self) -> int:
        """Like `request`, for `has_series`. It does not hurry the frames."""
        self._series_requested += 1
        self.backlog.has_work.set()
        return self._series_requested

    def has_series(self, ticket: int) -> bool:
        return self._series_done >= ticket or self._is_excused

    def has_answered(self, ticket: int) -> bool:
        """Whether that request is on disk, as far as it will ever be."""
        return self._done >= ticket or self._is_excused

    def flush(self, timeout: float) -> None:
        ticket, deadline = self.request(), time.monotonic() + timeout
        while self._done < ticket and self._thread.is_alive() and time.monotonic() < deadline:
            self._thread.join(0.01)

    @property
    def unrecorded(self) -> Counter[str]:
        """By kind."""
        return self.backlog.left_out + (self._budget.left_out if self._budget else Counter())

    @property
    def is_whole(self) -> bool:
        return self._is_excused or not (self._is_cut_short or self._losses())

    def begin_close(self, deadline: float) -> None:
        """`deadline` is by the monotonic clock."""
        self._close_by = min(self._close_by, deadline)
        self.backlog.has_work.set()

    def close(self, deadline: float) -> None:
        self.begin_close(deadline)
        self._thread.join(max(0, deadline - time.monotonic()))
        if self._thread.is_alive() and not self._has_ended:
            self._is_cut_short = True
            self.backlog.abandon()
            notices.warn(
                f"the recording in {self.directory} lacks its end, since there was too much to "
                "write at exit; call flush(timeout=…) first"
            )
        if (losses := self._losses()) and (self.has_started or not self._is_excused):
            counts = ", ".join(f"{count:,} of {kind}" for kind, count in losses.items())
            notices.warn(f"the recording in {self.directory} lacks {counts}: {self._problem}")

    def exit_trailer(self) -> tuple[str, bytes] | None:
        """Returns the closed file's path, and bytes that one more, the exit status, makes a chunk.

        It is for a publisher's own recorder, after `close`, and does not touch the disk. It returns
        None unless the file was closed whole and in time.
        """
        return None if self._is_cut_short else self._trailer

    @property
    def _is_excused(self) -> bool:
        return self._is_automatic and self._failed_at > -math.inf

    def _losses(self) -> dict[str, int]:
        """An automatic recording does not promise every frame."""
        return {
            kind: count
            for kind, count in list(self.backlog.left_out.items())
            if count and not (self._is_automatic and _is_frame(kind))
        }

    def _run(self) -> None:
        try:
            while self._close_by == math.inf:
                self._write_round()
                if self._is_excused and not self.has_started:
                    self.backlog.shut()
                    return
                if time.monotonic() - self._failed_at < _RETRY_SECONDS:
                    time.sleep(_PERIOD_SECONDS / 4)
                elif self._close_by == math.inf and not self._has_frames_due():
                    self.backlog.has_work.wait(_PERIOD_SECONDS)
                    if self.backlog.frame_count and self._done == self._requested:
                        time.sleep(_HEAD_START_SECONDS)
            self._finish()
        except Exception as error:  # noqa: BLE001 (training must go on, whatever happened)
            self._is_cut_short, self._failed_at = True, time.monotonic()
            self._problem = f"recording failed ({notices.describe(error)})"
            notices.warn(f"{self._problem}; the rest goes on", error)
            self.backlog.shut()
        finally:
            for file in self._files.values():
                file.writer.mark_cut_short()
                file.abandon()

    def _has_frames_due(self) -> bool:
        """Past the budget most frames are left out, so they can wait for the next round."""
        is_busy = any(file.is_rewriting for file in self._files.values())
        is_due = self.backlog.hurries_frames or is_busy or self._done != self._requested
        return is_due and self.backlog.frame_count > 0

    def _finish(self) -> None:
        self._write_round()
        while self.backlog.frame_count and self._time_left() > _LAST_WORDS_SECONDS:
            self._write_round()
        # The end must count what could not be written, or the file would claim to be whole.
        for (publisher, _), tally in self.backlog.abandon().items():
            if publisher in self._files:
                self._files[publisher].writer.count([tally])
        self._conclude(dict(self._liveness.presences), everyone=True)

    def _time_left(self) -> float:
        return self._close_by - time.monotonic()

    def _write_round(self) -> None:
        self.backlog.has_work.clear()
        # In this order: a publisher's end must not be seen before the values that led up to it.
        requested, presences = self._requested, dict(self._liveness.presences)
        series_requested = self._series_requested
        if is_written := self._write_series():
            self._series_done = series_requested
        self._write_frames()
        self._conclude(presences if is_written else {}, everyone=False)
        self._sync()
        if self._losses() and not self._is_excused:
            self._once.warn(
                "left out", f"the recording in {self.directory} leaves values out: {self._problem}"
            )
        if is_written and not self.backlog.frame_count and self._done != requested:
            self._done = requested
            self._on_progress()
        self._drop_waste()

    def _write_series(self) -> bool:
        """False if some has to be tried again."""
        taken, tallies = self.backlog.take_series()
        by_publisher: dict[str, list[Waiting]] = {}
        for waiting in taken:
            by_publisher.setdefault(waiting.publisher, []).append(waiting)
        written: set[int] = set()
        is_written = False
        with self._reporting_failure():
            for publisher, file in self._files.items():
                self._restore(file)
                file.writer.write_attributes(self._liveness.presences[publisher])
            for publisher, own in by_publisher.items():
                file, memory = self._file(publisher), _LOOSE_MEMORY // len(self._files)
                for sources in file.write_series(own, memory, self._may_seal):
                    written.update(map(id, sources))
            self._write_tallies(tallies)
            is_written, tallies = True, {}
        self.backlog.settle(taken, [each for each in taken if id(each) not in written], tallies)
        return is_written

    def _may_seal(self) -> bool:
        return self._time_left() > _SEALING_SECONDS

    def _drop_waste(self) -> None:
        until = time.monotonic() + _FRAME_SECONDS
        for publisher, file in self._files.items():
            if self._close_by == math.inf and time.monotonic() < until:
                file.drop_waste(self._liveness.presences[publisher], until)

    def _restore(self, file: OpenFile) -> None:
        if file.writer.was_deleted:
            self._once.warn(
                "deleted", f"the recording in {self.directory} was deleted, so it is written again"
            )
            file.writer.restore()

    def _write_tallies(self, tallies: dict[Key, Tally]) -> None:
        by_publisher: dict[str, list[Tally]] = {}
        for (publisher, _), tally in tallies.items():
            by_publisher.setdefault(publisher, []).append(tally)
        for publisher, own in by_publisher.items():
            self._file(publisher).write_tallies(own)

    def _write_frames(self) -> None:
        until = min(time.monotonic() + _FRAME_SECONDS, self._close_by - _LAST_WORDS_SECONDS)
        for _ in range(self.backlog.frame_count):
            if time.monotonic() > until or not (frame := self.backlog.take_frame()):
                return
            is_late, is_overtaken = (
                self._time_left() < _LAST_FRAMES_SECONDS,
                self.backlog.holds(frame),
            )
            would_thin = self._budget and self._budget.would_thin(frame.tally, frame.first_index)
            is_settled = False
            if time.monotonic() - self._failed_at > _RETRY_SECONDS and not (
                is_overtaken and (is_late or would_thin)
            ):
                with self._reporting_failure():
                    is_settled = self._write_frame(frame, 0 if is_late else until)
            if not is_settled:
                self.backlog.leave_out(frame)

    def _write_frame(self, frame: Waiting, until: float) -> bool:
        """False if the disk has no room. With no time to thin the file, it passes its budget."""
        file = self._file(frame.publisher)
        disk = os.fstatvfs(file.writer.descriptor)
        reserved = min(_MOST_RESERVED, disk.f_blocks * disk.f_frsize // 4)
        if disk.f_blocks and disk.f_bavail * disk.f_frsize - frame.nbytes < reserved:
            self._problem = "the disk is nearly full, and the rest is kept for series; make room"
            text = f"the recording in {self.directory} leaves values out: {self._problem}"
            self._once.warn("left out", text)
            return False
        if self._budget and self._budget.is_full(frame.tally):
            self.backlog.end_burst()
        presence = self._liveness.presences[frame.publisher]
        if until and not file.make_room(frame.tally, presence, until):
            self.backlog.put_back(frame)
        else:
            file.write_frame(frame)
        if self._budget and self._budget.left_out:
            self.backlog.hurries_frames = False
            self._once.warn(
                "budget",
                f"the frames in {self.directory} filled their budget, so fewer are kept, spread "
                "over the run; raise Limits.recorded_frame_bytes, or pass record=DIR to keep all",
            )
        return True

    def _conclude(self, presences: dict[str, Presence], *, everyone: bool) -> None:
        """Write heartbeats, and close the files of those that have ended."""
        unfinished = self.backlog.publishers_with_frames()
        closed: list[tuple[OpenFile, Presence]] = []
        for publisher, presence in presences.items():
            is_over = publisher in self._ended and presence.ended and publisher not in self._files
            if is_over or presence.transport == "file" or not self._wants(publisher):
                continue
            with self._reporting_failure():
                file = self._file(publisher)
                if everyone or (presence.ended and publisher not in unfinished):
                    self._restore(file)
                    file.close(presence, self._close_by - _SEALING_SECONDS)
                    closed.append((self._files.pop(publisher), presence))
                    self._ended.add(publisher)
                else:
                    file.writer.write_attributes(self._liveness.presences[publisher])
                    file.write_heartbeat(presence)
        self._has_ended = everyone and not self._files
        until = min(time.monotonic() + _MOST_SHRINKING_SECONDS, self._close_by - _SHRINKING_SECONDS)
        for file, presence in closed:
            file.shrink(presence, until)
            self._trailer = file.writer.path, file.writer.exit_trailer(presence)

    def _file(self, publisher: str) -> OpenFile:
        if publisher not in self._files:
            presence = self._liveness.presences[publisher]
            self._files[publisher] = OpenFile(self.directory, presence, self._budget)
            self.has_started = True
        return self._files[publisher]

    def _sync(self) -> None:
        """Other hosts see a shared file only once it is synced. That may take long, so not here."""
        now = time.monotonic()
        if now - self._synced_at < _SYNC_SECONDS or (self._syncing and self._syncing.is_alive()):
            return
        is_first, self._synced_at = self._synced_at == -math.inf, now
        if not is_first and self._close_by == math.inf:
            paths = [file.writer.path for file in self._files.values()]
            self._syncing = threading.Thread(
                target=_sync, args=[paths], name="plotcast-sync", daemon=True
            )
            with contextlib.suppress(RuntimeError):  # no thread is to be had, as at exit
                self._syncing.start()

    @contextlib.contextmanager
    def _reporting_failure(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self._problem = f"{error.strerror}; make room, or record elsewhere"
            gives_up = self._is_automatic and not self.has_started
            then = "The run is not recorded" if gives_up else "Retrying, series first"
            self._once.warn(
                self._is_automatic or str(error.errno),
                f"cannot record in {self.directory}: {self._problem}. {then}",
            )
            self._failed_at = time.monotonic()
            self._on_progress()


def _is_frame(kind: str) -> bool:
    return kind in OBJECT_KINDS and OBJECT_KINDS[kind].is_frame


def _sync(paths: list[str]) -> None:
    for path in paths:
        with contextlib.suppress(OSError), open(path, "rb") as file:
            os.fsync(file.fileno())
