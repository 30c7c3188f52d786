"""The thread that writes recordings. Series go first, whether time or room is short."""

import contextlib
import functools
import math
import os
import threading
import time
from collections.abc import Callable, Iterator

import msgspec

from plotcast import notices
from plotcast.limits import MIB
from plotcast.recordings.write.backlog import Backlog, Waiting
from plotcast.recordings.write.batching import Batch, batches
from plotcast.recordings.write.writer import Writer
from plotcast.store.liveness import Presence
from plotcast.store.store import Key, Store
from plotcast.store.tally import Tally

_PERIOD_SECONDS = 0.4
_FRAME_SECONDS = 0.2  # of writing frames, between two looks at the series
_BEAT_SECONDS = 1.5
_SYNC_SECONDS = 5.0
_RETRY_SECONDS = 1.0
_LAST_WORDS_SECONDS = 0.15
_MOST_RESERVED = 256 * MIB


class _File(msgspec.Struct):
    writer: Writer
    told: Presence
    tallies: dict[str, Tally] = {}


class Recorder:
    """Records all that comes into a Store, except what was read from a recording."""

    def __init__(
        self,
        store: Store,
        directory: str,
        *,
        with_frames: bool = True,
        is_source: bool = False,
        on_progress: Callable[[], None] = lambda: None,
        wants: Callable[[Presence], bool] = lambda _: True,
    ) -> None:
        """`wants` is asked once for each publisher."""
        self._wants = functools.cache(lambda publisher: wants(store.liveness.presences[publisher]))
        self.directory = directory
        self.backlog = Backlog(store.limits, with_frames, is_source, self._wants)
        self.done = 0
        """The number of the newest `request` that is on disk, as far as it will ever be."""
        self._requested = 0
        self._liveness, self._on_progress = store.liveness, on_progress
        self._files: dict[str, _File] = {}
        self._ended: set[str] = set()
        self._close_by = math.inf
        self._is_cut_short = False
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

    def flush(self, timeout: float) -> None:
        ticket, deadline = self.request(), time.monotonic() + timeout
        while self.done < ticket and self._thread.is_alive() and time.monotonic() < deadline:
            self._thread.join(0.01)

    @property
    def is_whole(self) -> bool:
        return not (self._is_cut_short or any(self.backlog.left_out.values()))

    def begin_close(self, deadline: float) -> None:
        """`deadline` is by the monotonic clock."""
        self._close_by = min(self._close_by, deadline)
        self.backlog.has_work.set()

    def close(self, deadline: float) -> None:
        self.begin_close(deadline)
        self._thread.join(max(0, deadline - time.monotonic()))
        if self._thread.is_alive():
            self._is_cut_short = True
            self.backlog.abandon()
            notices.warn(
                f"the disk is too slow, so the recording in {self.directory} lacks its end"
            )
        if any(self.backlog.left_out.values()):
            counts = (f"{n:,} of {kind}" for kind, n in self.backlog.left_out.items() if n)
            notices.warn(
                f"the recording in {self.directory} lacks {', '.join(counts)}: {self._problem}"
            )

    def _run(self) -> None:
        try:
            while self._close_by == math.inf:
                self._write_round()
                if time.monotonic() - self._failed_at < _RETRY_SECONDS:
                    time.sleep(_PERIOD_SECONDS / 4)
                elif not self.backlog.frame_count and self._close_by == math.inf:
                    self.backlog.has_work.wait(_PERIOD_SECONDS)
            self._write_round()
            while (
                self.backlog.frame_count and time.monotonic() < self._close_by - _LAST_WORDS_SECONDS
            ):
                self._write_round()
            self.backlog.abandon()
            self._conclude(dict(self._liveness.presences), everyone=True)
        except Exception as error:  # noqa: BLE001 (training must go on, whatever happened)
            self._is_cut_short = True
            self._problem = f"recording failed ({notices.describe(error)})"
            notices.warn(f"{self._problem}; the rest goes on", error)
            self.backlog.abandon()
        finally:
            for file in self._files.values():
                file.writer.abandon()

    def _write_round(self) -> None:
        self.backlog.has_work.clear()
        # In this order: a publisher's end must not be seen before the values that led up to it.
        requested, presences = self._requested, dict(self._liveness.presences)
        is_written = self._write_series()
        self._write_frames()
        self._conclude(presences if is_written else {}, everyone=False)
        self._sync()
        if any(self.backlog.left_out.values()):
            self._once.warn(
                "left out", f"the recording in {self.directory} leaves values out: {self._problem}"
            )
        if is_written and not self.backlog.frame_count and self.done != requested:
            self.done = requested
            self._on_progress()

    def _write_series(self) -> bool:
        """False if some has to be tried again."""
        taken, tallies = self.backlog.take_series()
        by_publisher: dict[str, list[Waiting]] = {}
        for waiting in taken:
            by_publisher.setdefault(waiting.publisher, []).append(waiting)
        written: set[int] = set()
        is_written = False
        with self._reporting_failure():
            for publisher, own in by_publisher.items():
                for batch in batches(own):
                    self._write(publisher, batch)
                    written.update(map(id, batch.sources))
            self._write_tallies(tallies)
            is_written, tallies = True, {}
        self.backlog.settle(taken, [each for each in taken if id(each) not in written], tallies)
        return is_written

    def _write_tallies(self, tallies: dict[Key, Tally]) -> None:
        """Those that no data has carried, so that a reader knows what is missing."""
        news: dict[str, list[Tally]] = {}
        for (publisher, name), tally in tallies.items():
            if self._file(publisher).tallies.get(name) != tally:
                news.setdefault(publisher, []).append(tally)
        for publisher, changed in news.items():
            file = self._files[publisher]
            file.writer.write_status(file.told, changed)
            file.tallies |= {tally.name: tally for tally in changed}

    def _write_frames(self) -> None:
        until = min(time.monotonic() + _FRAME_SECONDS, self._close_by - _LAST_WORDS_SECONDS)
        while time.monotonic() < until and (frame := self.backlog.take_frame()):
            is_written = False
            if time.monotonic() - self._failed_at > _RETRY_SECONDS:
                with self._reporting_failure():
                    if is_roomy := self._has_room(frame):
                        self._write(frame.publisher, Batch().add([frame]))
                    is_written = is_roomy
            if not is_written:
                self.backlog.leave_out(frame)

    def _has_room(self, frame: Waiting) -> bool:
        """The last of a disk is kept for series."""
        disk = os.fstatvfs(self._file(frame.publisher).writer.descriptor)
        reserved = min(_MOST_RESERVED, disk.f_blocks * disk.f_frsize // 4)
        if disk.f_blocks and disk.f_bavail * disk.f_frsize - frame.nbytes < reserved:
            self._problem = "the disk is nearly full, and the rest is kept for series; make room"
            return False
        return True

    def _write(self, publisher: str, batch: Batch) -> None:
        file = self._file(publisher)
        if file.writer.needs_checkpoint:
            file.writer.write_checkpoint(file.told)
        file.writer.write_data(batch.parts, batch.buffers)
        for part in batch.parts:
            file.tallies[part.tally.name] = max(
                part.tally,
                file.tallies.get(part.tally.name, part.tally),
                key=lambda t: (t.logged, t.dropped),
            )

    def _conclude(self, presences: dict[str, Presence], *, everyone: bool) -> None:
        """Write heartbeats, and close the files of those that have ended."""
        unfinished = self.backlog.publishers_with_frames()
        for publisher, presence in presences.items():
            is_over = publisher in self._ended and presence.ended and publisher not in self._files
            if is_over or presence.transport == "file" or not self._wants(publisher):
                continue
            with self._reporting_failure():
                file = self._file(publisher)
                if everyone or (presence.ended and publisher not in unfinished):
                    # All tallies once more, since a chunk that carried one may get damaged.
                    file.writer.write_checkpoint(presence, list(file.tallies.values()), last=True)
                    self._files.pop(publisher).writer.abandon()
                    self._ended.add(publisher)
                elif (
                    not presence.ended
                    and presence.last_heard - file.told.last_heard >= _BEAT_SECONDS
                ):
                    file.writer.write_status(presence, [])
                    file.told = presence

    def _file(self, publisher: str) -> _File:
        if publisher not in self._files:
            presence = msgspec.structs.replace(self._liveness.presences[publisher], state="live")
            self._files[publisher] = _File(Writer(self.directory, presence), presence)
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
            self._failed_at = time.monotonic()
            self._problem = f"{error.strerror}; make room, or record elsewhere"
            self._once.warn(
                error.errno,
                f"cannot record in {self.directory}: {self._problem}. Retrying, series first",
            )


def _sync(paths: list[str]) -> None:
    for path in paths:
        with contextlib.suppress(OSError), open(path, "rb") as file:
            os.fsync(file.fileno())
