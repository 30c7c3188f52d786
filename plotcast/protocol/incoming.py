"""The receiving half of delivery: keeps one connection's updates in sequence. See outgoing.py."""

import contextlib

from plotcast.errors import MessageError
from plotcast.limits import MIB
from plotcast.plots import Custom
from plotcast.protocol import envelope
from plotcast.protocol.messages import DOWNSTREAM, Ack, Hello, Report, Resume, Update
from plotcast.protocol.sink import Origin, Sink, Unpacker
from plotcast.store.store import Key

_RESUME_BYTES = 4 * MIB
_REST_SLACK_SECONDS = 0.1


class IncomingStream:
    """Stores the updates of one connection, and gives the answers that its owner must send."""

    def __init__(self, sink: Sink, origin: Origin, runs: tuple[str, ...] = ()) -> None:
        """`runs` are the names or ids to ask for. Without any, it asks for all that there are."""
        self._sink, self._store, self._origin = sink, sink.store, origin
        self._unpacker = Unpacker(sink, origin)
        self.needs_resume = False
        """Whether a message was lost. The owner should then send `resume()`, at a modest pace."""
        self.rest_seconds = 0.0
        """How long the publisher is asked to rest between two updates."""
        self._told_rest = 0.0
        self._runs = runs
        self._announced: list[str] = []
        self._asked_epoch = 0
        self._epoch: int | None = None  # It is None from a gap until the next epoch begins.
        self._sequence = 0

    @property
    def publishers(self) -> set[str]:
        return self._unpacker.publishers

    def receive(self, message: bytes) -> Resume | Ack | None:
        """Stores what the message holds, and returns the answer to send, if it needs one."""
        self._sink.stats.messages += 1
        self._sink.stats.bytes += len(message)
        try:
            header, body = envelope.unpack(message, DOWNSTREAM)
            if isinstance(header, Hello):
                self._announced = header.publishers
                return self.resume()
            if not self._follows(header):
                return None
            read_slots = self._unpacker.reads_slots
            self._apply(header, body)
        except MessageError as error:
            self._sink.reject("a message", error)
            self._epoch, self.needs_resume = None, True
            return None
        if read_slots and not self._unpacker.reads_slots:
            return self.resume()  # The frame then comes again, through the socket.
        if not header.wants_ack and abs(self.rest_seconds - self._told_rest) < _REST_SLACK_SECONDS:
            return None
        self._told_rest = self.rest_seconds
        return Ack(header.epoch, header.sequence, self.rest_seconds)

    def receive_farewell(self, message: bytes) -> None:
        """Stores the last tallies that a publisher left when it gave up waiting for this viewer."""
        with contextlib.suppress(MessageError):  # It left none, or was killed while writing them.
            header, body = envelope.unpack(message, DOWNSTREAM)
            if isinstance(header, Update):
                self._apply(header, body)

    def resume(self) -> Resume:
        """Returns the request for a new epoch, which starts from what the Store already has."""
        self._asked_epoch += 1
        self.needs_resume = False
        have: dict[str, dict[str, int]] = {p: {} for p in (*self.publishers, *self._announced)}
        room = _RESUME_BYTES  # A plot that does not fit is sent again, which is harmless.
        for publisher, ends in have.items():
            for name in self._store.names.get(publisher, ()):
                # A custom plot that came by an untrusted way is fetched again, to gain trust.
                refetch = self._origin.trusted and self._is_custom((publisher, name))
                if not refetch and (room := room - len(name.encode()) - 16) > 0:
                    ends[name] = self._store.end_of((publisher, name))
        return Resume(self._asked_epoch, have, self._unpacker.reads_slots, self._runs, bundles=True)

    def _is_custom(self, key: Key) -> bool:
        is_scalar = self._store.shelves[key[0]].end_of(key[1]) >= 0
        return not is_scalar and self._store.tracks[key].tally.kind == Custom.kind

    def _apply(self, update: Update, body: memoryview) -> None:
        for report in self._unpacker.unpack(update, body, self._unpacker.store_item):
            self._unpacker.hear(report)
            if report.state == "finished":
                self._check_that_all_was_offered(report)

    def _check_that_all_was_offered(self, report: Report) -> None:
        """Warns if a finished publisher counts more values than the tallies that it has sent."""
        store, publisher = self._store, report.publisher
        presence = store.liveness.presences[publisher]
        if store.totals[publisher] >= report.total or presence.evicted or self._sink.stats.rejected:
            return  # Nothing is lacking, or this viewer has refused something and said so.
        names = store.names.get(publisher, ())
        if sum(store.tracks[publisher, name].tally.logged for name in names) < report.total:
            self._sink.warn(
                "withheld",
                f"worker {presence.identity.worker} of run {presence.identity.run!r} did not send "
                "all of its series. An older plotcast leaves out the system metrics, so upgrade "
                "it there and on any relay",
            )

    def _follows(self, update: Update) -> bool:
        """Tells whether the update belongs to the epoch that is being read. A gap raises.

        An older epoch is read on until the new one begins, since its publisher may be gone by now.
        """
        if update.epoch == self._asked_epoch != self._epoch and not self.needs_resume:
            self._epoch, self._sequence = update.epoch, 0
            self._unpacker.begin_epoch()
        if update.epoch != self._epoch:
            return False
        self._sequence += 1
        if update.sequence != self._sequence:
            raise MessageError("out of order: a message before it was lost")
        return True
