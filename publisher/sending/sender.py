"""The sender thread, which does all of a publisher's work that a logging call must not wait for.

It owns the sockets and the Store, which is the cache for late viewers. Each turn of `_serve` waits
for a socket, a wake-up or the next heartbeat, and then does what is due:

    batch       moves the outbox into the Store, and sends the viewers what they lack. The recorder
                taps the Store. pacing.py says how long the sender then rests.
    heartbeat   renews the attributes, the entry and the journal's sign of life, once a second.
    flush       is a batch at once. It is done when the viewers and the recorder have confirmed it.

Closing takes a last batch, tells the viewers "finished", and waits for them for up to CLOSE_SECONDS
in all. What they have not confirmed by then is named in a warning.
"""

import itertools
import math
import os
import shlex
import threading
import time
from collections import deque
from collections.abc import Callable

import msgspec
import zmq

from plotcast.plots import Scalar
from plotcast.plots.series import is_system
from plotcast.plots.style import STYLES_NAME
from plotcast.protocol import envelope
from plotcast.protocol.outgoing import farewell
from plotcast.protocol.subscribers import Subscribers
from plotcast.publisher.convert.snapshots import Unbinned
from plotcast.publisher.options import Options
from plotcast.publisher.run.description import Description
from plotcast.publisher.run.provenance import Provenance
from plotcast.publisher.sending.outbox import Outbox, Parcel
from plotcast.publisher.sending.pacing import SHORTEST_REST_SECONDS, Pacer, RayTaskWatch
from plotcast.publisher.sending.registration import NetworkEndpoints, Registration, Subject
from plotcast.publisher.sending.reports import Reports, Watcher
from plotcast.publisher.sending.siblings import Siblings
from plotcast.publisher.sending.storage import Journaling, start_recorder
from plotcast.store.attributes import STOPPED, Attribute, Attributes, Ending
from plotcast.store.store import Store
from plotcast.store.tracks import Record
from plotcast.support import monitor_folders, notices
from plotcast.support.versions import loaded_versions
from plotcast.transport import descriptors, sockets
from plotcast.transport.local import shared_memory
from plotcast.transport.local.bell import Bells
from plotcast.transport.local.copier import Copier

CLOSE_SECONDS = 2.0
_CLEAN_UP_SECONDS = 0.1  # the part of CLOSE_SECONDS that is not spent waiting
# ZeroMQ aborts the whole process if it runs out of file descriptors as it starts.
_DESCRIPTORS = 32
_HEARTBEAT_SECONDS = 1.0
_RECHECK_SECONDS = 0.05
_DIAL_IN_SECONDS = 0.5
_LOOK_ROUND_BEATS = (0, 1, 4, 16, 64, 256)  # At these, it looks for the job's other workers.
_MOST_RUNG_POINTS = 256  # After a larger batch, viewers are spared reading the journal too.
_FINAL_REVISION = 2**32  # The real ending gets this, which is above all that were foreseen.
_READING_SECONDS = 0.7  # the part of CLOSE_SECONDS for output that has not been read yet
_GIT_SECONDS = 0.5  # A job that is shorter than `git status` waits this long for it at its end.


class _Flush(msgspec.Struct):
    """A flush that waits for the viewers to confirm `clock`, and the recorder `ticket`."""

    deadline: float
    done: threading.Event
    awaits_viewers: bool
    clock: int = 0
    ticket: int = 0


class Sender:
    def __init__(
        self,
        options: Options,
        description: Description,
        watcher: Watcher | None,
        subject: Subject | None = None,
        versions: Callable[[], dict[str, str]] = loaded_versions,
    ) -> None:
        """For a stand-in, `subject` is the process that it speaks for, and `versions` are its."""
        descriptors.require_spare(_DESCRIPTORS)
        self._waker = sockets.Waker()
        self._socket = sockets.open_socket(zmq.XPUB)
        self._socket.setsockopt(zmq.XPUB_VERBOSE, 1)
        self.registration = Registration(options, self._socket, description.configs, subject)
        self.identity, self.run = self.registration.identity, self.registration.run
        is_first = not (options.parent or self.registration.has_siblings)
        self._description, self._pid = description, os.getpid()
        self._foreseen: Ending | None = None
        self._ending: Ending | None = None
        self._foreseen_revisions = itertools.count(1)
        self._ending_news: Attributes = {}
        self._provenance = Provenance(self.identity.host, versions, asks_git=is_first)
        self._provenance.facts |= dict(options.origin)
        self._bells = Bells(self.identity.id)
        self.outbox = Outbox(options.limits, self._waker.wake, self._bells.ring)
        self._journaling = Journaling(self.outbox, options, self.registration)
        outbox = self.outbox  # A reference to `self` would make a cycle.
        self._poller = zmq.Poller()
        self._siblings = Siblings(self.identity, self._poller)
        self._has_looked_round = bool(options.parent)
        self.slots = shared_memory.SlotPool(self.identity.id, options.limits.frame_cache_bytes)
        self.copier = Copier()
        self.store = Store(options.limits, frames_per_plot=1)
        self.store.liveness.greet(self.identity, "inproc")
        self.subscribers = Subscribers(self.store)
        self._publish_attributes()
        self.recorder = start_recorder(self.store, options, self._waker.wake, is_first=is_first)
        self._follow_recorder()
        self._poller.register(self._socket, zmq.POLLIN)
        self._poller.register(self._waker.descriptor, zmq.POLLIN)
        self.network = NetworkEndpoints(
            options, self.registration, self.subscribers, self._poller, lambda: outbox.is_open
        )
        # A viewer that is dialing tries every 0.1 to 0.2 s, and must find even the shortest job.
        self._stay_until = time.monotonic() + (_DIAL_IN_SECONDS if options.network.listen else 0)
        self.chores: list[Callable[[], None]] = []
        """The sender thread calls these before it takes each batch."""
        self.before_close: list[Callable[[], None]] = []
        """The thread that closes calls these, so that adapters can log what they have held back."""
        self.after_close: list[Callable[[], None]] = []
        """The sender thread calls these as its last work."""
        self.watch: Callable[[], None] = lambda: None
        """The sender thread calls this every second, and before each batch."""
        self._requests: deque[_Flush] = deque()
        self._flushes: list[_Flush] = []
        self._close_by: float | None = None
        self._closing_clock = 0
        self._delivered = self._has_concluded = False
        self._registered_viewers: set[bytes] = set()
        journal = outbox.journal.files
        self.reports = Reports(watcher, options, self.identity, lambda: outbox.progress, journal)
        self._thread = threading.Thread(target=self._run, name="plotcast-sender", daemon=True)
        try:
            self._thread.start()
        except RuntimeError:
            self.reports.close()
            raise

    def flush(self, timeout: float, *, viewers: bool = True) -> bool:
        request = _Flush(time.monotonic() + timeout, threading.Event(), viewers)
        self._requests.append(request)
        self._waker.wake()
        with self.outbox.lent():
            while self._thread.is_alive():
                remaining = request.deadline - time.monotonic()
                if request.done.wait(max(0, min(remaining, _RECHECK_SECONDS))):
                    return self._is_recorded()
                if remaining <= 0:
                    return False
        return self._delivered and self._is_recorded()

    def wake(self) -> None:
        self._waker.wake()

    def run_id(self) -> str:
        """Returns the run's id, which can no longer change after this call."""
        run_id = self.run.settle(self._description.configs, self.outbox.first_training_step())
        self.outbox.alert()
        return run_id

    @property
    def is_open(self) -> bool:
        return self._ending is None and self.outbox.is_open

    def foresee(self, ending: Ending | None) -> None:
        """Says how the run will have ended if the process dies without closing the Publisher."""
        if ending != self._foreseen and self._ending is None:
            self._foreseen = ending
            self._tell_ending(next(self._foreseen_revisions), ending)
            if self._ending is not None:  # Another thread has fixed it meanwhile.
                self._tell_ending(_FINAL_REVISION, self._ending)

    def fix_ending(self, ending: Ending) -> None:
        """Lets adapters log their last values, and sets the ending, unless one is set already."""
        while self.before_close:
            self.before_close.pop()()
        if self._ending is None:
            self._ending = ending
            # The sender thread may be held up by a slow disk until the process is gone.
            self._journaling.describe(self._description.unpublished())
            self._tell_ending(_FINAL_REVISION, ending)

    def begin_close(self, ending: Ending) -> None:
        if os.getpid() != self._pid:  # A forked child has garbage-collected its copy.
            return
        self.fix_ending(ending)
        self.outbox.close()
        self._close_by = self._close_by or time.monotonic() + CLOSE_SECONDS - _CLEAN_UP_SECONDS
        self._waker.wake()

    def wait_closed(self) -> None:
        if self._ending is None:
            return
        seconds = CLOSE_SECONDS  # Another thread may be between the ending and the deadline.
        if self._close_by is not None:
            seconds = max(0, self._close_by + _CLEAN_UP_SECONDS - time.monotonic())
        with self.outbox.lent():
            self._thread.join(seconds)
        if self._thread.is_alive() and not self._has_concluded:
            self._has_concluded = True
            rest = "the rest is lost"
            if self.recorder and self.outbox.journal.files:
                rest = (
                    "its journal keeps the points for the next plotcast job or reader on this "
                    "host, and other values may be lost"
                )
            notices.warn(
                f"run {self.identity.run!r} logged more than could be delivered and recorded in "
                f"the {CLOSE_SECONDS:.0f} s at exit; {rest}. Call flush(timeout=…) first"
            )

    def _tell_ending(self, revision: int, ending: Ending | None) -> None:
        """Writes the ending to the journal at once, since the process may be killed at any time."""
        self._ending_news = {"ending": Attribute(revision, msgspec.msgpack.encode(ending))}
        self._journaling.describe(self._ending_news)

    def _is_recorded(self) -> bool:
        return self.recorder is None or self.recorder.is_whole

    def _run(self) -> None:
        try:
            shared_memory.sweep(self.slots.directory)
            monitor_folders.sweep_folders(self.slots.directory)
            self.reports.start()
            self._journaling.recover()
            self.run.look_back()
            self._serve()
            self._conclude()
        except Exception as error:  # noqa: BLE001 (training must go on, whatever happened)
            notices.warn(
                f"the sender thread failed, so run {self.identity.run!r} is no longer "
                "published; training goes on",
                error,
            )
        finally:
            self.outbox.close()
            self.reports.close()
            if self.recorder:
                self.recorder.close(self._close_by or time.monotonic() + CLOSE_SECONDS)
            self._has_concluded = True
            self._provenance.close()
            self._journaling.close()
            self.registration.withdraw()
            self._bells.connect(())
            self._siblings.close()
            self.slots.close()
            self.copier.close()
            self._socket.close()
            if self.network.tcp:
                self.network.tcp.close()
            self.subscribers.streams.clear()
            self.store.clear()
            while self.after_close:
                self.after_close.pop()()

    def _serve(self) -> None:
        pacer = Pacer(time.monotonic(), time.thread_time())
        tcp = self.network.tcp
        collected_at = rest = heartbeat_at = 0.0
        has_mail, connected = False, set[bytes]()
        ray_tasks, beats = RayTaskWatch(), 0
        while self._close_by is None or not self._finished(self._close_by):
            due = collected_at + rest if has_mail else heartbeat_at
            wait = min(max(0, due - time.monotonic()), ray_tasks.patience(has_mail))
            if self._flushes or self._close_by or self._provenance.is_waiting:
                wait = min(wait, _RECHECK_SECONDS)
            ready = dict(self._poller.poll(math.ceil(wait * 1000)))
            if self._siblings.handle(ready):
                self._publish_attributes()
                heartbeat_at = 0.0
            if self._socket in ready:
                for message in sockets.waiting_messages(self._socket, most=1000):
                    self.subscribers.receive(message)
                if (viewers := self.subscribers.local_viewers()) != connected:
                    self._bells.connect(self.registration.bells(connected := viewers))
            if self._waker.descriptor in ready:
                self._waker.clear()
                has_mail = True
            if tcp:
                tcp.handle(ready)
            now = time.monotonic()
            if self._provenance.is_waiting or now >= heartbeat_at:
                self.watch()
                self._provenance.refresh()
                self.run.reconsider()
                self._publish_attributes()
                self.reports.pour(self.store, self.identity.id)
                self.subscribers.announce()
            if now >= heartbeat_at:
                self.registration.tend()
                self._journaling.beat()
                if beats in _LOOK_ROUND_BEATS:
                    self._look_round()
                beats, heartbeat_at = beats + 1, now + _HEARTBEAT_SECONDS
                self.store.liveness.hear(self.identity.id, "live", age=0)
                self.subscribers.beat()
                if tcp:
                    tcp.tend()
            if self.outbox.has_frames:  # Frames are not batched, so resting would save nothing.
                rest = min(rest, SHORTEST_REST_SECONDS)
            if ray_tasks.wants_flush(now, has_mail):
                self._requests.append(_Flush(now, threading.Event(), awaits_viewers=False))
            if self._requests or (has_mail and now >= collected_at + rest):
                points = self.outbox.waiting_points()
                watched = self.subscribers.has_local_viewer
                collected_at = now
                rest = pacer.rest(now, time.thread_time(), points, watched=watched)
                # Under a steady stream the sender comes back by itself, which spares the
                # training thread from waking it.
                has_mail = rest > SHORTEST_REST_SECONDS and points > 0
                if not has_mail:
                    self.outbox.wake_on_next(rings=points <= _MOST_RUNG_POINTS)
                self._collect()
            self._journaling.tend(now, self.subscribers, self.recorder, self._behind)
            self._send()
            if self._flushes:
                self._settle_flushes()

    def _collect(self) -> None:
        """Moves the outbox into the Store."""
        # The requests are taken first, since each must cover all that was logged before it.
        requests = [self._requests.popleft() for _ in range(len(self._requests))]
        for chore in (*self.chores, self.watch):
            chore()
        self.reports.share_secrets()
        if requests:  # A flush is also one of what the job has printed.
            self.reports.pour(self.store, self.identity.id, is_urgent=True)
        parcels = self.outbox.take(self._journaling.note_counters)
        self._publish_attributes()  # These go first, since they say which run the values are of.
        for parcel in parcels:
            started = time.perf_counter()
            if isinstance(parcel, Parcel):
                self._store(parcel)
            else:
                self.store.add_counted(self.identity.id, parcel)
            kind = parcel.tally.kind if isinstance(parcel, Parcel) else Scalar.kind
            self.outbox.stats[kind].seconds += time.perf_counter() - started
        self.subscribers.announce()
        self._follow_recorder()
        for request in requests:
            request.clock = self.subscribers.clock
            request.ticket = self.recorder.request() if self.recorder else 0
            self._flushes.append(request)
            self.subscribers.request_acks()
        if parcels and not self._has_looked_round:  # By now the other ranks have started.
            self._has_looked_round = True
            self._look_round()

    def _look_round(self) -> None:
        is_wanted = not self.identity.parent and self._close_by is None
        if is_wanted and self._siblings.watch(self.registration.living()):
            self.reports.note_other_workers()
        if self._siblings.is_lowest and self.outbox.has_logged:
            self.reports.note_first_worker()

    def _follow_recorder(self) -> None:
        self.outbox.overtaken_room = self.recorder.backlog.frame_room if self.recorder else 0

    def _publish_attributes(self) -> None:
        outbox = self.outbox
        self.run.learn(self._description.configs, outbox.first_training_step(), outbox.has_logged)
        news = self._description.take_news(
            membership=self.run.membership,
            provenance=None if self.identity.parent else self._provenance.facts,
            uncounted=outbox.uncounted,
            outlived=self._siblings.outlived,
        )
        self.store.liveness.describe(self.identity.id, self._ending_news)
        if news:
            self._journaling.describe(news)
            self.store.liveness.describe(self.identity.id, news)
            self.registration.tend()

    def _store(self, parcel: Parcel) -> None:
        if (record := parcel.record) is None:
            self.store.note(self.identity.id, parcel.tally)
            return
        if isinstance(record.plot, Unbinned):
            record = Record(record.index, record.plot.binned())
        self.store.add_record(self.identity.id, parcel.tally, record)

    def _send(self) -> None:
        tcp = self.network.tcp
        for message in self.subscribers.outgoing():
            if not (tcp and tcp.send(message)):
                self._socket.send(message, zmq.NOBLOCK)

    def _behind(self, clock: int) -> list[bytes]:
        """Returns the topics of the viewers that have not confirmed the changes up to `clock`."""
        waiting = self.registration.waiting_viewers()
        # A dead viewer's forked children can keep its connection open.
        for topic in self._registered_viewers - waiting:
            self.subscribers.leave(topic)
        self._registered_viewers = waiting
        dialed = self.network.tcp.expected if self.network.tcp else set()
        return self.subscribers.behind(clock, waiting | dialed)

    def _settle_flushes(self) -> None:
        for request in self._flushes:
            is_written = self.recorder is None or self.recorder.has_answered(request.ticket)
            if is_written and not (request.awaits_viewers and self._behind(request.clock)):
                request.done.set()
        now = time.monotonic()
        self._flushes = [f for f in self._flushes if not f.done.is_set() and now < f.deadline]

    def _finished(self, close_by: float) -> bool:
        """Sends the end if it has not yet. Tells whether all have confirmed it, or time is up."""
        if self.store.liveness.presences[self.identity.id].state != "finished":
            self._collect()
            assert self._ending is not None
            self.reports.conclude(self.store, self.identity.id, _READING_SECONDS, self._ending)
            self.reports.close()
            self.run.end(self._ending)
            self._provenance.refresh()
            waited = time.monotonic() - (close_by + _CLEAN_UP_SECONDS - CLOSE_SECONDS)
            if self._provenance.is_waiting and waited < _GIT_SECONDS:
                return False
            self._publish_attributes()
            if journal := self.outbox.journal.files:  # `plotcast stop` may have left its mark.
                self.store.liveness.describe(self.identity.id, journal.attribute(STOPPED))
            self.subscribers.announce()
            self.store.liveness.hear(self.identity.id, "finished", age=0)
            if self.recorder:
                self.recorder.begin_close(close_by)
            self._closing_clock = self.subscribers.clock
            self.subscribers.request_acks()
            self._send()
        now = time.monotonic()
        return now >= close_by or (
            now >= self._stay_until and not self._behind(self._closing_clock)
        )

    def _conclude(self) -> None:
        """Tells the user, and the viewers that are still behind, what did not arrive.

        The farewell must not wait for the clean-up, which exit may cut off after the journal is
        gone. Such a viewer would then take the run for killed, and its series for complete.
        """
        behind = self._behind(self._closing_clock)
        self._delivered = not behind
        if behind:
            last_tallies = envelope.pack(bytes(envelope.TOPIC_BYTES), farewell(self.store))
            self.registration.leave_farewell(last_tallies)
        run = self.identity.run
        names: dict[str, None] = {}
        for topic in behind:
            stream = self.subscribers.streams.get(topic)
            names |= dict.fromkeys(
                stream.unconfirmed() if stream else (k[1] for k in self.store.tracks)
            )
        names = {name: None for name in names if name != STYLES_NAME and not is_system(name)}
        if names:
            shown = notices.listed([repr(name) for name in names], 5)
            notices.warn(
                f"{notices.counted(len(behind), 'viewer')} of run {run!r} did not answer within "
                f"{CLOSE_SECONDS:.0f} s; not delivered: the newest values of "
                f"{notices.counted(len(names), 'plot')} ({shown}). flush(timeout=…) waits longer"
            )
        elif self.outbox.has_logged and not (
            self.subscribers.ever_viewed or self.recorder or self.identity.parent
        ):
            view = f"plotcast view {notices.printable(shlex.quote(run))}"
            notices.warn(
                f"nothing viewed run {run!r}; to see its plots, start the job with `plotcast run "
                f"-- COMMAND`, run `{view}` beside it, or pass record=DIR"
            )
