"""Starts and watches a publisher's multicast helpers, one per interface, each from a thread."""

import threading
import time
from collections.abc import Callable

import msgspec

from plotcast import notices
from plotcast.limits import Limits
from plotcast.store.identity import Selection, new_id
from plotcast.transport.keys import Key
from plotcast.transport.local.discovery import Claim, Registry, ViewerEntry
from plotcast.transport.multicast.epgm import endpoint_address
from plotcast.transport.multicast.helper import NO_PGM, Helper, Orders
from plotcast.transport.multicast.interfaces import NONE_USABLE, survey
from plotcast.transport.network import Multicast
from plotcast.transport.sockets import SLOW_BIND_SECONDS, Endpoint

_ATTEMPTS = 3
_MOST_WAIT_SECONDS = 10.0


class MulticastSenders:
    def __init__(
        self,
        settings: Multicast,
        key: Key,
        limits: Limits,
        local_address: str,
        is_open: Callable[[], bool],
        task: str,
    ) -> None:
        """Each helper runs `task`, which views the publisher at `local_address`."""
        self._task = task
        self._registry = Registry()
        self._selection = Selection(addresses=(local_address,))
        self._is_open = is_open
        self._once = notices.Once()
        self._lock = threading.Lock()
        self._endpoints: dict[str, Endpoint] = {}
        self._settled: list[threading.Event] = []
        for interface in survey(settings):
            name, address = interface.name, interface.address
            where = endpoint_address(settings, address or name)
            if address and not interface.unused_because:
                self._endpoints[name] = Endpoint("epgm", where, 0.0, "it is still being bound")
                orders = Orders(
                    settings=settings, address=address, secret=key.secret, limits=limits
                )
                self._settled.append(threading.Event())
                # Claimed at once, so that even the shortest job waits for its helpers.
                arguments = (name, orders, self._claim(), self._settled[-1])
                threading.Thread(
                    None, self._keep_running, "plotcast-multicast", arguments, daemon=True
                ).start()
            elif interface.asked_for:
                self._endpoints[name] = Endpoint("epgm", where, 0.0)
                self._fail(name, interface.unused_because or "")
        if not self._endpoints:
            self._endpoints[""] = Endpoint("epgm", "epgm://", 0.0, NONE_USABLE)
            notices.warn(NONE_USABLE)

    def endpoints(self) -> list[Endpoint]:
        """Waits for binds that are under way, though not for ever."""
        deadline = time.monotonic() + _MOST_WAIT_SECONDS
        for settled in self._settled:
            settled.wait(max(0, deadline - time.monotonic()))
        return list(self._endpoints.values())

    def _claim(self) -> Claim:
        return self._registry.claim(ViewerEntry(id=new_id(), selection=self._selection))

    def _keep_running(
        self, name: str, orders: Orders, claim: Claim, settled: threading.Event
    ) -> None:
        """A helper that aborts or is killed is replaced, on another port."""
        try:
            for attempt in range(1, _ATTEMPTS + 1):
                descriptor = claim.lock.file.fileno()
                with claim.lock.file:
                    given = msgspec.structs.replace(orders, claim=descriptor)
                    helper = Helper(self._task, given, [descriptor])
                self._follow(name, helper, settled)
                cause = helper.reap()
                self._registry.viewers()  # clears its entry away
                if cause is None:
                    break
                self._fail(name, cause)
                if attempt == _ATTEMPTS or not self._is_open():
                    break
                claim = self._claim()
        except (OSError, RuntimeError) as error:
            self._fail(name, str(error))
        finally:
            settled.set()

    def _follow(self, name: str, helper: Helper, settled: threading.Event) -> None:
        while (notice := helper.receive()) is not None:
            if notice.kind == "bound":
                self._endpoints[name] = Endpoint("epgm", notice.text, notice.seconds)
                notices.inform(f"publishing on {name} at {notice.text}")
                settled.set()
            elif notice.kind == "failed":
                self._fail(name, notice.text)
            elif not helper.connection.poll(SLOW_BIND_SECONDS):
                notices.warn(
                    f"binding multicast on {name} is taking over {SLOW_BIND_SECONDS:.0f} s; "
                    f"training goes on. {_how_to_exclude(name)}"
                )

    def _fail(self, name: str, cause: str) -> None:
        self._endpoints[name] = msgspec.structs.replace(self._endpoints[name], error=cause)
        with self._lock:
            if cause == NO_PGM:
                self._once.warn(NO_PGM, f"{NO_PGM}. The other endpoints work")
            else:
                self._once.warn(
                    name, f"multicast on {name} failed: {cause}. {_how_to_exclude(name)}"
                )


def _how_to_exclude(name: str) -> str:
    return f"To leave it out: Multicast(exclude=[{name!r}]), or PLOTCAST_MULTICAST=exclude={name}"
