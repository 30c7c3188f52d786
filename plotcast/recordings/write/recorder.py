"""The thread that writes recordings, and what it tells flushes, the journal and the user.

The package's docstring explains when a value counts as stored, and when the journal may go.
"""

import contextlib
import errno
import functools
import math
import os
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

import msgspec

from plotcast.journal import directory as marks
from plotcast.journal.directory import Journal, Stored
from plotcast.limits import MIB
from plotcast.plots import Scalar
from plotcast.recordings import disks
from plotcast.recordings.write.appender import Appender
from plotcast.recordings.write.backlog import Backlog, Waiting, is_frame_kind
from plotcast.recordings.write.budget import FrameBudget
from plotcast.recordings.write.file import OpenFile
from plotcast.recordings.write.losses import Losses
from plotcast.store.bundles import Bundle
from plotcast.store.liveness import Presence
from plotcast.store.store import Key, Store
from plotcast.store.tally import Tally
from plotcast.support import notices

# A round begins this long after the last, unless something wakes the thread sooner.
_PERIOD_SECONDS = 0.4
# A round with bundles costs about the same for one row as for four, so the next one waits longer.
_WIDE_PERIOD_SECONDS = 1.0
# A round writes frames for at most this long, before series have their turn again.
_FRAME_SECONDS = 0.2
# A new frame waits this long, since viewers need the same cores to receive it.
_HEAD_START_SECONDS = 0.01
_SYNC_SECONDS, _SYNC_BYTES = 5.0, 8 * MIB  # Series stay in memory until they are synced.
_RETRY_SECONDS = 1.0
# With less time than this left before exit, only the newest frame of each plot is written.
_LAST_FRAMES_SECONDS = 0.7
# This much of the time before exit is kept for writing the files' ends.
_LAST_WORDS_SECONDS = 0.15
_MOST_SHRINKING_SECONDS = 1.0
# Frames leave a quarter of the disk free for series, but no more than this.
_MOST_RESERVED = 256 * MIB
# The points that wait to be sealed may take this much memory, over all files.
_LOOSE_MEMORY = 128 * MIB
# Sealing and shrinking stop when less time than this is left before exit.
_SEALING_SECONDS, _SHRINKING_SECONDS = 0.4, 0.6


class _Milestone(NamedTuple):
    """How far a recorder had come at one moment, in the requests it had met and in values."""

    request: int
    series_request: int
    values: Counter[str]
    """How many values of each kind that includes."""


class _Sync:
    """One sync of some files. It may take long, so it can run on a thread beside the writing."""

    def __init__(self, directory: str, files: list[Appender], covers: _Milestone) -> None:
        self.covers = covers
        """What will count as stored if the sync succeeds."""
        self._directory, self._files = directory, files
        self._thread: threading.Thread | None = None
        self._error: OSError | None = None
        self._can_sync = True
        self.is_done = False

    def start(self, on_done: Callable[[], None]) -> None:
        def run() -> None:
            self._run()
            on_done()

        with contextlib.suppress(RuntimeError):  # At exit, no thread is to be had.
            thread = threading.Thread(target=run, name="plotcast-sync", daemon=True)
            thread.start()
            self._thread = thread
        if self._thread is None:
            run()

    def wait(self) -> bool:
        """Waits for the sync, or runs it if it was not started, and raises its error.

        Returns False if this disk cannot sync an open file.
        """
        if self._thread:
            self._thread.join()
        elif not self.is_done:
            self._run()
        if self._error:
            raise self._error
        return self._can_sync

    def _run(self) -> None:
        self._can_sync = not self._files or disks.abilities_of(self._directory).can_sync
        for file in self._files:
            try:
                if self._can_sync:
                    file.sync()
                else:
                    file.give_up_mending()
            except OSError as error:
                self._error = error
        self.is_done = True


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
        journal: Journal | None = None,
    ) -> None:
        """Starts the thread. `wants` is asked once for each publisher, whether to record it.

        Only a publisher's own recorder has a `journal`. An automatic recording is one that nobody
        asked for. So its frames have a budget, and if its directory cannot be written at all, that
        is said once and no longer counts for a flush.
        """
        self._wants = functools.cache(lambda publisher: wants(store.liveness.presences[publisher]))
        self.directory = directory
        self.backlog = Backlog(store.limits, with_frames, is_source, self._wants, is_automatic)
        self._budget = FrameBudget(store.limits) if is_automatic else None
        self._is_automatic, self._most_unstored = is_automatic, store.limits.queue_bytes
        self._liveness, self._on_progress = store.liveness, on_progress
        self._journal, self._noted = journal, tuple[object, ...]()
        self._files: dict[str, OpenFile] = {}
        self._ended: set[str] = set()

        # Requests are numbered from 1. A caller keeps its number as a ticket.
        self._requested = self._answered = self._series_requested = self._hurried = 0
        self._written = self._stored = _Milestone(0, 0, Counter())
        self._written_frames: Counter[str] = Counter()
        self._sync: _Sync | None = None
        self._sync_at, self._can_sync = time.monotonic() + _SYNC_SECONDS, True

        # A failure lasts from a write or sync that fails until a later sync succeeds.
        self._problem = "the disk cannot keep up"
        self._failed_at = -math.inf
        self._is_failing = self._round_failed = self._has_started = self._has_no_place = False
        # These frames were lost by the disk's fault, as opposed to being thinned by the budget.
        self._lost_frames: Counter[str] = Counter()

        self._period, self._close_by = _PERIOD_SECONDS, math.inf
        self._is_cut_short = self._has_ended = False
        self._needs_journal = journal is not None
        self._trailer: tuple[str, bytes] | None = None
        self._once = notices.Once()
        store.taps.append(self.backlog)
        self._thread = threading.Thread(target=self._run, name="plotcast-recorder", daemon=True)
        self._thread.start()

    def request(self) -> int:
        """Asks for all that the Store has had so far to be stored now. Returns a ticket."""
        self._requested += 1
        self.backlog.has_work.set()
        return self._requested

    def request_series(self) -> int:
        """Returns a ticket for `has_series`. It wakes the thread, but hurries no frame or sync."""
        self._series_requested += 1
        self.backlog.has_work.set()
        return self._series_requested

    def hurry(self, ticket: int) -> None:
        """Has the series of that request synced as soon as they are written."""
        if ticket > self._hurried:
            self._hurried = ticket
            self.backlog.has_work.set()

    def has_series(self, ticket: int) -> bool:
        """Tells whether the series up to that ticket are stored, so the journal may drop them."""
        return self._stored.series_request >= ticket or self._is_excused

    def has_answered(self, ticket: int) -> bool:
        """Tells whether that request is stored or has failed. `is_whole` then says which."""
        return self._answered >= ticket or not self._thread.is_alive()

    def flush(self, timeout: float) -> None:
        ticket, deadline = self.request(), time.monotonic() + timeout
        while not self.has_answered(ticket) and time.monotonic() < deadline:
            self._thread.join(0.01)

    @property
    def unrecorded(self) -> Counter[str]:
        """How many values of each kind the recording lacks.

        While the disk fails, that includes all that it has not confirmed.
        """
        thinned = self._budget.left_out.copy() if self._budget else Counter()
        return self.backlog.left_out.copy() + thinned + self._unconfirmed()

    @property
    def is_whole(self) -> bool:
        """Whether the recording has all that it promises, as far as is known now."""
        return self._is_excused or not (self._is_cut_short or self._is_failing or self._losses())

    def begin_close(self, deadline: float) -> None:
        """Has the thread finish by that monotonic time, without waiting for it."""
        journal = self._journal
        if journal and self._liveness.presences[journal.publisher].state == "finished":
            journal.mark(marks.CLOSED)  # Here, since the process may end before `close` returns.
        self._close_by = min(self._close_by, deadline)
        self.backlog.has_work.set()

    def close(self, deadline: float) -> None:
        """Waits until the deadline, decides whether the journal stays, and warns of losses.

        If the disk is late, the thread goes on with the series for as long as the process lives.
        """
        self.begin_close(deadline)
        self._thread.join(max(0, deadline - time.monotonic()))
        if is_late := self._thread.is_alive():
            self._leave_out_frames()
        if not (self._has_ended or self._is_excused):
            self._is_cut_short = True
            if is_late and not self._is_failing:
                self._problem = "the disk did not confirm it in time; call flush(timeout=…) first"
        losses, journal = Losses(self._losses(), self._unconfirmed()), self._journal
        if journal and journal.has(marks.HEAD) and not self._has_no_place:
            losses = losses.less_journal(self._journaled_points(journal), self.backlog.passed_over)
            may_add_points = bool(losses.doubtful or losses.kept)
            # While the thread runs, it may replace the file, so the exit status cannot go there.
            self._needs_journal = is_late or self._is_cut_short or may_add_points
        else:
            self._needs_journal = False
        if journal and not self._needs_journal:
            journal.mark(marks.RECOVERED)
        if (self._is_cut_short or any(losses)) and not self._is_excused:
            kept_in = journal.directory if journal and self._needs_journal else None
            notices.warn(losses.describe(self.directory, self._problem, kept_in))

    def exit_trailer(self) -> tuple[str, bytes] | None:
        """Returns a path, and the bytes to append there ahead of the exit status's one byte.

        It is for a publisher's own recorder, at exit, and touches only the journal. The path
        is the recording's if that was closed whole and in time. Otherwise it is in the journal,
        which passes the status on when it is recovered. With neither, it returns None.
        """
        if self._journal and self._needs_journal:
            return self._journal.exit_trailer()
        is_final = not (self._is_cut_short or self._thread.is_alive())
        return self._trailer if is_final and self._can_sync else None

    @property
    def _is_excused(self) -> bool:
        """Whether this is an automatic recording whose directory cannot be written at all."""
        return self._is_automatic and self._has_no_place

    def _losses(self) -> Counter[str]:
        """Counts the values that were promised, but left out.

        An automatic recording does not promise every frame, but the disk must not lose any.
        """
        left_out = +self.backlog.left_out.copy()
        if not self._is_automatic:
            return left_out
        series = Counter({k: count for k, count in left_out.items() if not is_frame_kind(k)})
        return series + self._lost_frames.copy()

    def _unconfirmed(self) -> Counter[str]:
        if not (self._is_failing or self._is_cut_short):
            return Counter()
        return self.backlog.queued.copy() - self._stored.values

    def _journaled_points(self, journal: Journal) -> int | None:
        """Returns how many of the newest points the journal has, or None if it has gaps."""
        with contextlib.suppress(OSError):
            if not journal.has(marks.INCOMPLETE):
                counters = journal.checkpoint().counters
                released = sum(c.logged for c in counters if c.kind == Scalar.kind)
                logged = self.backlog.queued[Scalar.kind] + self.backlog.left_out[Scalar.kind]
                return max(0, logged - released)
        return None

    def _run(self) -> None:
        try:
            while self._close_by == math.inf and not self._is_excused:
                self._write_round()
                self._rest()
            if self._is_excused:
                self.backlog.shut()
            else:
                self._finish()
        except Exception as error:  # noqa: BLE001 (training must go on, whatever happened)
            self._is_cut_short = True
            self._problem = f"recording failed ({notices.describe(error)})"
            notices.warn(f"{self._problem}; the rest goes on", error)
            self.backlog.shut()
        finally:
            for file in self._files.values():
                if self._can_sync:
                    file.writer.mark_cut_short()
                file.abandon()
            self._on_progress()

    def _rest(self) -> None:
        """Waits for the next round: for more work, or after a failure for the time to try again."""

        def is_asked() -> bool:
            return self._close_by != math.inf or self._answered != self._requested

        if self._round_failed:
            while time.monotonic() - self._failed_at < _RETRY_SECONDS and not (
                is_asked() or self._is_excused
            ):
                time.sleep(_RETRY_SECONDS / 20)
        elif self._close_by == math.inf and not self._has_frames_due():
            self.backlog.has_work.wait(self._period)
            if self.backlog.frame_count and not is_asked():
                time.sleep(_HEAD_START_SECONDS)

    def _has_frames_due(self) -> bool:
        """Tells whether frames need another round at once. Past the budget, most can wait."""
        is_busy = any(file.is_rewriting for file in self._files.values())
        is_due = self.backlog.hurries_frames or is_busy or self._answered != self._requested
        return is_due and self.backlog.frame_count > 0

    def _finish(self) -> None:
        """Writes what there is still time for, and then ends every file."""
        self._write_round()
        while self.backlog.frame_count and self._time_left() > _LAST_WORDS_SECONDS:
            self._write_round()
        self._await_sync()
        self._leave_out_frames()
        # The end must count what could not be written, or the file would claim to be whole.
        for (publisher, _), tally in self.backlog.abandon().items():
            if publisher in self._files:
                self._files[publisher].writer.tallies.add([tally])
        self._round_failed = False
        self._conclude(dict(self._liveness.presences), everyone=True)
        if self._files:  # They have no end, but what they do have may still be confirmed.
            self._begin_sync(self._written._replace(values=self.backlog.queued.copy()))
            self._await_sync()
        self._tell_journal()

    def _time_left(self) -> float:
        return self._close_by - time.monotonic()

    def _write_round(self) -> None:
        """Writes what waits, series first, and then sees to heartbeats, syncs and waste."""
        self.backlog.has_work.clear()
        self._round_failed = False
        # In this order: a publisher's end must not be seen before the values that led up to it.
        requested, presences = self._requested, dict(self._liveness.presences)
        series_requested, series = self._series_requested, self.backlog.queued_series()
        is_written = self._write_series()
        self._write_frames()
        if is_written:
            request = self._written.request if self.backlog.frame_count else requested
            self._written = _Milestone(request, series_requested, series + self._written_frames)
        self._conclude(presences if is_written else {}, everyone=False)
        self._tend_sync()
        self._tell_journal()
        if self._losses() and not (self._is_excused or self._is_failing):
            self._warn_of_losses()
        if self._round_failed:
            self._answer(requested)
        else:
            self._drop_waste()

    def _warn_of_losses(self) -> None:
        text = f"the recording in {self.directory} leaves values out: {self._problem}"
        self._once.warn("left out", text)

    def _answer(self, request: int) -> None:
        if request > self._answered:
            self._answered = request
            self._on_progress()

    def _tend_sync(self) -> None:
        """Collects the result of the last sync, and starts the next one if it is due.

        The thread itself waits for a sync that a flush needs, that would end a failure, or that
        must free memory. Others run beside it. They happen unasked too, since other hosts see a
        shared file only once it is synced.
        """
        unstored = sum(file.writer.file.unstored_bytes for file in self._files.values())
        is_urgent = not self._round_failed and (
            self._written.request > self._answered
            or self._is_failing
            or unstored > self._most_unstored
        )
        if self._sync and (is_urgent or self._sync.is_done):
            self._await_sync()
        if self._sync or self._round_failed:
            return
        is_hurried = self._written.series_request >= self._hurried > self._stored.series_request
        is_due = is_hurried or unstored > _SYNC_BYTES or time.monotonic() >= self._sync_at
        if is_urgent:
            self._begin_sync(self._written)
            self._await_sync(ends_failure=True)
        elif is_due and self._close_by == math.inf and (self._can_sync or unstored):
            self._begin_sync(self._written).start(self.backlog.has_work.set)

    def _begin_sync(self, covers: _Milestone) -> _Sync:
        self._sync = _Sync(self.directory, [f.writer.file for f in self._files.values()], covers)
        return self._sync

    def _await_sync(self, *, ends_failure: bool = False) -> None:
        """Waits for the sync that has begun, and marks what it covers as stored.

        On a disk where a sync would end the file, nothing is stored before the close. A flush is
        answered all the same, and has to be content with what is written.
        """
        sync, self._sync = self._sync, None
        if sync is None:
            return
        with self._reporting_failure():
            self._can_sync &= sync.wait()
            if self._can_sync:
                self._stored = sync.covers
            if ends_failure:
                self._is_failing = False
            self._tell_journal()
            self._answer(sync.covers.request)
        self._sync_at = time.monotonic() + _SYNC_SECONDS

    def _tell_journal(self) -> None:
        """Notes in the journal how much of the file is stored.

        Recovery needs that to know how much of the file to trust, and what it means if the file is
        gone.
        """
        if not (self._journal and (file := self._files.get(self._journal.publisher))):
            return
        path, size = file.writer.path, file.writer.file.stored
        # A file that was never confirmed may vanish, as an upload does that fails.
        stays = size > 0 or (self._can_sync and not self._is_failing)
        if (size, stays) != self._noted:
            self._noted = size, stays
            (self._journal.mark if stays else self._journal.unmark)(marks.RECORDING_BEGUN)
            with contextlib.suppress(OSError):  # The points matter more.
                name, inode = os.fsencode(os.path.basename(path)), os.stat(self.directory).st_ino
                self._journal.write(marks.STORED, msgspec.msgpack.encode(Stored(name, size, inode)))

    def _write_series(self) -> bool:
        """Writes all waiting series. Returns False if some of them have to be tried again."""
        taken, tallies = self.backlog.take_series()
        is_wide = any(isinstance(waiting.content, Bundle) for waiting in taken)
        self._period = _WIDE_PERIOD_SECONDS if is_wide else _PERIOD_SECONDS
        by_publisher: dict[str, list[Waiting]] = {}
        for waiting in taken:
            by_publisher.setdefault(waiting.publisher, []).append(waiting)
        written: set[int] = set()
        is_written = False
        with self._reporting_failure():
            for publisher in list(self._files):
                file = self._sound_file(publisher)
                file.writer.write_attributes(self._liveness.presences[publisher])
            for publisher, own in by_publisher.items():
                file, memory = self._file(publisher), _LOOSE_MEMORY // len(self._files)
                for sources in file.write_series(own, memory, self._may_seal):
                    written.update(map(id, sources))
            self._write_tallies(tallies)
            is_written, tallies = True, {}
        self.backlog.settle(taken, [entry for entry in taken if id(entry) not in written], tallies)
        return is_written

    def _may_seal(self) -> bool:
        return self._time_left() > _SEALING_SECONDS

    def _drop_waste(self) -> None:
        until = time.monotonic() + _FRAME_SECONDS
        for publisher, file in self._files.items():
            is_free = self._close_by == math.inf and not self.backlog.is_crowded
            if is_free and time.monotonic() < until:
                file.drop_waste(self._liveness.presences[publisher], until)

    def _sound_file(self, publisher: str) -> OpenFile:
        """Returns its file, after making up for a sync that failed, or for its deletion."""
        file = self._file(publisher)
        try:
            was_deleted = file.writer.was_deleted
        except OSError as error:
            if error.errno != errno.ESTALE:
                raise
            # NFS has freed a file that another host deleted, so only what is to come can be saved.
            notices.warn(f"the recording in {self.directory} was deleted, so a new one is begun")
            self._files.pop(publisher).abandon()
            self._budget = self._budget and self._budget.renewed()
            return self._file(publisher)
        file.mend(self._lose_written_frame)
        if was_deleted:
            self._once.warn(
                "deleted", f"the recording in {self.directory} was deleted, so it is written again"
            )
            file.writer.restore()
            self._noted = ()
        return file

    def _lose_written_frame(self, tally: Tally) -> None:
        self._written_frames[tally.kind] -= 1
        self._lose_frame(tally)

    def _lose_frame(self, tally: Tally) -> None:
        self.backlog.leave_out(tally)
        self._lost_frames[tally.kind] += 1

    def _leave_out_frames(self) -> None:
        """Gives up on the waiting frames, at the end. Only each plot's last one counts as lost."""
        for frame in iter(self.backlog.take_frame, None):
            if self.backlog.holds(frame):
                self.backlog.leave_out(frame.tally)
            else:
                self._lose_frame(frame.tally)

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
            is_late = self._time_left() < _LAST_FRAMES_SECONDS
            is_overtaken = self.backlog.holds(frame)
            would_thin = self._budget and self._budget.would_thin(frame.tally, frame.first_index)
            if is_overtaken and (is_late or would_thin):
                self.backlog.leave_out(frame.tally)
                continue
            is_settled = False
            if not self._round_failed:
                with self._reporting_failure():
                    is_settled = self._write_frame(frame, 0 if is_late else until)
            if not is_settled:
                self._lose_frame(frame.tally)

    def _write_frame(self, frame: Waiting, until: float) -> bool:
        """Writes a frame, or puts it back during thinning. Returns False if the disk is full.

        If `until` is 0, there is no time to thin the file, which then passes its budget.
        """
        file = self._file(frame.publisher)
        disk = os.fstatvfs(file.writer.descriptor)
        reserved = min(_MOST_RESERVED, disk.f_blocks * disk.f_frsize // 4)
        if disk.f_blocks and disk.f_bavail * disk.f_frsize - frame.nbytes < reserved:
            self._problem = "the disk is nearly full, and the rest is kept for series; make room"
            self._warn_of_losses()
            return False
        if self._budget and self._budget.is_full(frame.tally):
            self.backlog.end_burst()
        presence = self._liveness.presences[frame.publisher]
        if until and not file.make_room(frame.tally, presence, until):
            self.backlog.put_back(frame)
        else:
            file.write_frame(frame)
            self._written_frames[frame.tally.kind] += 1
        if self._budget and self._budget.left_out:
            self.backlog.hurries_frames = False
            self._once.warn(
                "budget",
                f"the frames in {self.directory} filled their budget, so fewer are kept, spread "
                "over the run; raise Limits.recorded_frame_bytes, or pass record=DIR to keep all",
            )
        return True

    def _conclude(self, presences: dict[str, Presence], *, everyone: bool) -> None:
        """Writes heartbeats, and closes the files of ended publishers, or of `everyone`."""
        unfinished = self.backlog.publishers_with_frames()
        closed: list[tuple[OpenFile, Presence]] = []
        for publisher, presence in presences.items():
            is_over = publisher in self._ended and presence.ended and publisher not in self._files
            if is_over or presence.is_from_file or not self._wants(publisher):
                continue
            with self._reporting_failure():
                file = self._file(publisher)
                if everyone or (presence.ended and publisher not in unfinished):
                    file = self._sound_file(publisher)
                    file.close(presence, self._close_by - _SEALING_SECONDS)
                    closed.append((self._files.pop(publisher), presence))
                    self._ended.add(publisher)
                else:
                    file.writer.write_attributes(self._liveness.presences[publisher])
                    file.write_heartbeat(presence)
        # This comes before shrinking, since nothing is lost if that is late.
        is_closing = everyone or (self._journal is not None and bool(closed))
        if is_closing and not (self._files or self._round_failed):
            self._stored = self._written._replace(values=self.backlog.queued.copy())
            self._is_failing, self._has_ended = False, True
        until = min(time.monotonic() + _MOST_SHRINKING_SECONDS, self._close_by - _SHRINKING_SECONDS)
        for file, presence in closed:
            file.shrink(presence, until)
            self._trailer = file.writer.path, file.writer.exit_trailer(presence)

    def _file(self, publisher: str) -> OpenFile:
        if publisher not in self._files:
            presence = self._liveness.presences[publisher]
            journal = os.path.dirname(self._journal.directory) if self._journal else ""
            self._files[publisher] = OpenFile(self.directory, presence, self._budget, journal)
            self._has_started, self._has_no_place, self._noted = True, False, ()
            self._tell_journal()
        return self._files[publisher]

    @contextlib.contextmanager
    def _reporting_failure(self) -> Iterator[None]:
        """Catches a disk's error, warns once of each sort, and marks the round as failed."""
        try:
            yield
        except OSError as error:
            self._problem = disks.explain(error)
            self._is_failing = self._round_failed = True
            self._failed_at = time.monotonic()
            has_no_place = not self._has_started and disks.is_bad_place(error)
            gives_up = self._is_automatic and has_no_place
            then = "The run is not recorded" if gives_up else "Retrying, series first"
            text = f"cannot record in {self.directory}: {self._problem}. {then}"
            self._once.warn(gives_up or str(error.errno), text)
            self._has_no_place = has_no_place
