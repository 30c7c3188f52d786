"""The receiving half of delivery: keeps one connection's updates in sequence. See outgoing.py."""

import contextlib

from plotcast.errors import MessageError
from plotcast.limits import MIB
from plotcast.plots import Custom
from plotcast.protocol import envelope
from plotcast.protocol.messages import DOWNSTREAM, Ack, Hello, Report, Resume, Update
from plotcast.protocol.sink import Sink
from plotcast.protocol.unpacking import Origin, Unpacker

_RESUME_BYTES = 4 * MIB
_REST_SLACK_SECONDS = 0.1


class IncomingStream:
    def __init__(self, sink: Sink, origin: Origin, runs: tuple[str, ...] = ()) -> None:
        """`runs` are the names or ids to ask for. Without any, it asks for all that there are."""
        self._sink, self._store, self._origin = sink, sink.store, origin
        self._unpacker = Unpacker(sink, origin)
        self.needs_resume = False
        """A message was lost. The owner should send `resume()`, though not in a tight loop."""
        self.rest_seconds = 0.0
        """To ask for between two updates."""
        self._told_rest = 0.0
        self._runs = runs
        self._announced: list[str] = []
        self._asked_epoch = 0
        self._epoch: int | None = None  # of the unbroken stream that is being read
        self._sequence = 0

    @property
    def publishers(self) -> set[str]:
        return self._unpacker.publishers

    def receive(self, message: bytes) -> Resume | Ack | None:
        """Store what the message holds, and return the answer that it needs."""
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
            return self.resume()  # to get the frame again, by socket
        if not header.wants_ack and abs(self.rest_seconds - self._told_rest) < _REST_SLACK_SECONDS:
            return None
        self._told_rest = self.rest_seconds
        return Ack(header.epoch, header.sequence, self.rest_seconds)

    def receive_farewell(self, message: bytes) -> None:
        with contextlib.suppress(MessageError):  # killed while writing it: the same as none
            header, body = envelope.unpack(message, DOWNSTREAM)
            if isinstance(header, Update):
                self._apply(header, body)

    def resume(self) -> Resume:
        """Ask for a new epoch that starts from what the store has."""
        self._asked_epoch += 1
        self.needs_resume = False
        have: dict[str, dict[str, int]] = {p: {} for p in (*self.publishers, *self._announced)}
        room = _RESUME_BYTES  # a plot that does not fit is sent again, which is harmless
        for publisher, ends in have.items():
            for name in self._store.names.get(publisher, ()):
                track = self._store.tracks[publisher, name]
                # Code that came by another way is fetched again, as this way may give it trust.
                refetch = self._origin.trusted and track.tally.kind == Custom.kind
                if not refetch and (room := room - len(name.encode()) - 16) > 0:
                    ends[name] = track.end
        return Resume(self._asked_epoch, have, self._unpacker.reads_slots, self._runs)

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
        """An older epoch is read on until the new one begins, since its publisher may be gone."""
        if update.epoch == self._asked_epoch != self._epoch and not self.needs_resume:
            self._epoch, self._sequence = update.epoch, 0
            self._unpacker.drop_unfinished_plot()
        if update.epoch != self._epoch:
            return False
        self._sequence += 1
        if update.sequence != self._sequence:
            raise MessageError("out of order: a message before it was lost")
        return True
