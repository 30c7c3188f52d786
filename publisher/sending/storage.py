"""Keeps a publisher's values beyond its process: in the journal, and in its recording.

The sender opens both. From then on it deletes each part of the journal once the viewers and the
disk have its points. plotcast/journal/__init__.py describes the journal itself.
"""

import functools
import os
import shlex
from collections.abc import Callable
from typing import NamedTuple

from plotcast.journal import directory as files
from plotcast.journal.directory import Head, Journal, journals_in
from plotcast.journal.records import RecordCounter
from plotcast.limits import MIB
from plotcast.protocol.subscribers import Subscribers
from plotcast.publisher.options import Options
from plotcast.publisher.sending.outbox import Outbox
from plotcast.publisher.sending.registration import Registration
from plotcast.recordings.write.recorder import Recorder
from plotcast.store.attributes import Attributes
from plotcast.store.store import Store
from plotcast.support import notices
from plotcast.support.paths import can_spare, shm_directory

_CHECK_SECONDS = 0.1
# A frozen viewer must not fill the memory, so it gets only this long to confirm its points.
_PATIENCE_SECONDS = 3.0
_WORTH_A_SYNC = 4 * MIB  # A smaller journal waits for the recorder's next one.
# A checkpoint has every plot. With many, it waits until the journal has some rows of all of them.
_FEW_PLOTS, _BYTES_PER_PLOT = 1000, 512


class _Release(NamedTuple):
    """The segments below `segment`, and what must be confirmed before they are deleted.

    The viewers must confirm `clock`, and the recorder `ticket`. All is 0 until they were asked.
    """

    segment: int
    checkpoint: bytes
    clock: int = 0
    ticket: int = 0
    deadline: float = 0.0


class Journaling:
    """Opens a publisher's journal, and releases its segments, one batch at a time."""

    def __init__(self, outbox: Outbox, options: Options, registration: Registration) -> None:
        self._outbox, self._writer, directory = outbox, outbox.journal, shm_directory()
        self.recover: Callable[[], None] = lambda: None
        """Moves what killed workers left into their recordings."""
        if not options.parent and any(left.is_abandoned for left in journals_in(directory)):
            # It is imported now, since an import on the sender thread is not safe across a fork.
            from plotcast.recordings.recovery import recover_journals

            self.recover = recover_journals
        places = (path and os.fsencode(path) for path in (options.record, registration.directory))
        head = Head(registration.identity, *(place or None for place in places))
        self._writer.open(Journal(directory, head.identity.id), head, registration.first_viewers)
        self._release: _Release | None = None
        self._is_recorded, self._most_bytes = bool(options.record), options.limits.queue_bytes
        self._check_at = 0.0

    def describe(self, attributes: Attributes) -> None:
        if journal := self._writer.files:
            journal.describe(attributes)

    def beat(self) -> None:
        if self._writer.files:
            self._writer.files.beat()
            with self._outbox.lock:
                self._writer.drop_spares()

    def note_counters(self, counter: RecordCounter) -> None:
        """Prepares the next release, while the counter agrees with the records taken so far."""
        least = (len(counter.plots) - _FEW_PLOTS) * _BYTES_PER_PLOT
        if self._release is None and self._writer.can_release and self._writer.kept_bytes >= least:
            self._release = _Release(*self._writer.checkpoint(counter.settled()))

    def tend(
        self,
        now: float,
        subscribers: Subscribers,
        recorder: Recorder | None,
        behind: Callable[[int], object],
    ) -> None:
        """Asks for the confirmations that a release needs, and releases once they have come.

        `behind` returns the viewers that lack some of the changes up to a clock.
        """
        if (release := self._release) is None:
            return
        is_large = self._writer.kept_bytes >= _WORTH_A_SYNC
        if not release.deadline:
            ticket = recorder.request_series() if recorder else 0
            if recorder and is_large:
                recorder.hurry(ticket)
            self._release = release._replace(
                clock=subscribers.clock, ticket=ticket, deadline=now + _PATIENCE_SECONDS
            )
            subscribers.request_acks()
        elif now >= self._check_at:
            self._check_at = now + _CHECK_SECONDS
            is_overdue = now > release.deadline
            if recorder and not recorder.has_series(release.ticket):
                is_crowded = self._is_crowded()
                if is_large or is_crowded:
                    recorder.hurry(release.ticket)
                may_go = is_overdue and is_crowded
            else:
                may_go = is_overdue or not behind(release.clock)
            if may_go:
                self._release = None
                with self._outbox.lock:
                    self._writer.release(release.segment, release.checkpoint)

    def close(self) -> None:
        """Closes the journal. Its files stay if a recording may still need them."""
        with self._outbox.lock:
            self._outbox.count_points()
            journal = self._writer.files
            is_needed = bool(self._is_recorded and journal and not journal.has(files.RECOVERED))
            self._writer.close(keeps_files=is_needed)

    def _is_crowded(self) -> bool:
        """Tells whether the journal is too large to wait on for a disk that confirms nothing."""
        journal, size = self._writer.files, self._writer.kept_bytes
        try:
            return (
                journal is None or size > self._most_bytes or not can_spare(journal.directory, size)
            )
        except OSError:  # Somebody has deleted it.
            return True


def start_recorder(
    store: Store, options: Options, on_progress: Callable[[], None], *, is_first: bool
) -> Recorder | None:
    """Starts the publisher's own recorder, if it has a directory to record in.

    `is_first` is whether no other worker of its launch is on this host. Only that one says where.
    """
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
    """Tells whether recording is likely to work. If not, only the recorder's warning is shown."""
    place = directory if os.path.lexists(directory) else os.path.dirname(directory)
    return os.path.isdir(place) and os.access(place, os.W_OK)


@functools.cache
def _say_where(directory: str) -> None:
    shown = notices.printable(shlex.quote(directory))
    notices.tell(f"recording in {shown}; `plotcast runs` lists the runs")
