"""The sender's duties towards the journal: it opens it, and deletes what others now have."""

import os
from collections.abc import Callable, Iterable
from typing import NamedTuple

from plotcast.journal import directory as files
from plotcast.journal.directory import Head, Journal, journals_in
from plotcast.journal.records import Counter
from plotcast.paths import shm_directory
from plotcast.protocol.subscribers import Subscribers
from plotcast.publisher.options import Options
from plotcast.publisher.sending.outbox import Outbox
from plotcast.publisher.sending.registration import Registration
from plotcast.recordings.write.recorder import Recorder
from plotcast.store.attributes import Attributes

_CHECK_SECONDS = 0.1
# A frozen viewer or a full disk must not fill the memory. What they then lack counts as missing.
_PATIENCE_SECONDS = 3.0


class _Release(NamedTuple):
    segment: int
    checkpoint: bytes
    clock: int = 0
    ticket: int = 0
    deadline: float = 0.0


class Journaling:
    def __init__(self, outbox: Outbox, options: Options, registration: Registration) -> None:
        self._outbox, self._writer, directory = outbox, outbox.journal, shm_directory()
        self.recover: Callable[[], None] = lambda: None
        """Moves what killed workers left into their recordings."""
        if not options.parent and any(each.is_abandoned for each in journals_in(directory)):
            # Here, since importing on another thread is not safe across a fork.
            from plotcast.recordings.recovery import recover_journals

            self.recover = recover_journals
        places = (path and os.fsencode(path) for path in (options.record, registration.directory))
        head = Head(registration.identity, *(each or None for each in places))
        self._writer.open(Journal(directory, head.identity.id), head, registration.first_viewers)
        self._release: _Release | None = None
        self._has_recording = False
        self._check_at = 0.0

    def describe(self, attributes: Attributes) -> None:
        if journal := self._writer.files:
            journal.describe(attributes)

    def beat(self) -> None:
        if self._writer.files:
            self._writer.files.beat()
            with self._outbox.lock:
                self._writer.drop_spares()

    def note_counters(self, counters: Iterable[Counter]) -> None:
        if self._release is None and self._writer.can_release:
            self._release = _Release(*self._writer.checkpoint(counters))

    def tend(
        self,
        now: float,
        subscribers: Subscribers,
        recorder: Recorder | None,
        behind: Callable[[int], object],
    ) -> None:
        """`behind` gives the viewers that lack some of the changes up to a clock."""
        if recorder and recorder.has_started and not self._has_recording and self._writer.files:
            self._has_recording = True
            self._writer.files.mark(files.RECORDING_BEGUN)
        if (release := self._release) is None:
            return
        if not release.deadline:
            ticket = recorder.request_series() if recorder else 0
            self._release = release._replace(
                clock=subscribers.clock, ticket=ticket, deadline=now + _PATIENCE_SECONDS
            )
            subscribers.request_acks()
        elif now >= self._check_at:
            self._check_at = now + _CHECK_SECONDS
            is_recorded = recorder is None or recorder.has_series(release.ticket)
            if now > release.deadline or (is_recorded and not behind(release.clock)):
                self._release = None
                with self._outbox.lock:
                    self._writer.release(release.segment, release.checkpoint)

    def close(self) -> None:
        with self._outbox.lock:
            self._outbox.count_points()
            self._writer.close()
