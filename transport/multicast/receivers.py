"""A viewer's multicast input: one helper process per interface."""

import time
from collections.abc import Collection
from itertools import islice

import zmq

from plotcast.errors import MessageError
from plotcast.protocol.multicast.asking import Asker
from plotcast.protocol.multicast.reassembly import Reassembly
from plotcast.protocol.sink import Sink
from plotcast.support import notices
from plotcast.transport.keys import Key
from plotcast.transport.multicast.helper import NO_PGM, Helper, Orders
from plotcast.transport.multicast.interfaces import NONE_USABLE, survey
from plotcast.transport.multicast.requests import RequestSender
from plotcast.transport.network import Multicast

_SURVEY_SECONDS = 3.0
_NOTICES_PER_TURN = 64


class MulticastReceivers:
    """Follows interfaces as they come and go, and replaces a helper that has ended."""

    def __init__(self, settings: Multicast, key: Key, poller: zmq.Poller, sink: Sink) -> None:
        self._settings = settings
        self._key = key
        self._poller = poller
        self._sink = sink
        self._reassembly = Reassembly(sink)
        self._asker = Asker(self._reassembly)
        # Asks go out from this process, so that it never waits for a helper that waits for it.
        self._requests: dict[tuple[str, str], RequestSender] = {}
        self._helpers: dict[tuple[str, str], Helper] = {}  # by interface name and address
        self._survey_at = 0.0
        self._once = notices.Once()

    def handle(self, ready: Collection[object]) -> None:
        for interface, helper in list(self._helpers.items()):
            if helper.connection.fileno() in ready:
                for _ in range(_NOTICES_PER_TURN):
                    if not self._read(interface, helper) or not helper.connection.poll():
                        break
                self._ask()

    def tend(self) -> None:
        self._reassembly.tend()
        self._asker.forget_quiet_streams(time.monotonic())
        self._ask()
        if time.monotonic() < self._survey_at:
            return
        self._survey_at = time.monotonic() + _SURVEY_SECONDS
        interfaces = survey(self._settings)
        usable = {(i.name, i.address) for i in interfaces if i.address and not i.unused_because}
        for found in interfaces:
            if found.asked_for and found.unused_because:
                self._complain(found.name, found.unused_because)
        if not usable:
            self._once.warn("none", NONE_USABLE)
        for interface in self._helpers.keys() - usable:
            self._drop(interface, kill=True)
        for name, address in usable - self._helpers.keys():
            self._start(name, address)

    def close(self) -> None:
        for interface in list(self._helpers):
            self._drop(interface, kill=True)

    def _ask(self) -> None:
        """Sends the asks that are due on all interfaces, since any of them may be one-way."""
        room = min((sender.room for sender in self._requests.values()), default=0)
        asks = list(islice(self._asker.asks(time.monotonic()), room))
        for requests in self._requests.values() if asks else ():
            requests.send("asks", asks)

    def _start(self, name: str, address: str) -> None:
        orders = Orders(
            settings=self._settings,
            address=address,
            secret=self._key.secret,
            key_source=self._key.source,
            runs=self._sink.runs,
        )
        try:
            self._requests[name, address] = RequestSender(self._settings, address, self._key)
            helper = self._helpers[name, address] = Helper(
                "plotcast.transport.multicast.receive_process:main", orders
            )
        except OSError as error:
            self._complain(name, str(error))
            if (name, address) in self._requests:
                self._requests.pop((name, address)).close()
        else:
            self._poller.register(helper.connection.fileno(), zmq.POLLIN)

    def _read(self, interface: tuple[str, str], helper: Helper) -> bool:
        notice = helper.receive()
        if notice is None:
            if cause := self._drop(interface, kill=False):
                self._complain(interface[0], f"{cause}; starting it again")
        elif notice.kind == "data":
            if (update := self._reassembly.receive(notice.data)) is not None:
                self._asker.hear(update, time.monotonic())
        elif notice.kind == "rejected":
            self._sink.reject("a multicast message", MessageError(notice.text))
        elif notice.text == NO_PGM:
            self._once.warn(NO_PGM, NO_PGM)
            self._survey_at = float("inf")
        else:
            self._complain(interface[0], notice.text)
        return notice is not None

    def _drop(self, interface: tuple[str, str], *, kill: bool) -> str | None:
        helper = self._helpers.pop(interface)
        self._requests.pop(interface).close()
        self._poller.unregister(helper.connection.fileno())
        return helper.reap(kill=kill)

    def _complain(self, interface: str, problem: str) -> None:
        self._once.warn((interface, problem), f"multicast on {interface}: {problem}")
