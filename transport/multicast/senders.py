"""A publisher's side of multicast, which a helper process does for it on each interface.

For each interface, a thread of the publisher joins the host's helper (sharing.py), and starts one
if there is none. It then only watches. If the helper dies or freezes, it joins or starts the next.
"""

import contextlib
import os
import signal
import threading
import time
from collections.abc import Callable

import msgspec

from plotcast.errors import PlotcastError
from plotcast.limits import Limits
from plotcast.store.identity import Selection
from plotcast.support import locks, notices
from plotcast.support.ids import new_id
from plotcast.transport.keys import Key
from plotcast.transport.local.discovery import Claim, Registry, ViewerEntry
from plotcast.transport.multicast.epgm import endpoint_address
from plotcast.transport.multicast.helper import NO_PGM, DetachedHelper, Notice, Orders
from plotcast.transport.multicast.interfaces import NONE_USABLE, Interface, survey
from plotcast.transport.multicast.sharing import HelperConnection, MeetingPoint
from plotcast.transport.network import Multicast
from plotcast.transport.sockets import SLOW_BIND_SECONDS, Endpoint

_MOST_WAIT_SECONDS = 10.0
# It gives up after so many failures in a row: of helpers that it started, and of any helpers.
_FAILED_STARTS, _FAILED_JOINS = 3, 200
_CONNECT_ATTEMPTS, _CONNECT_SECONDS = 500, 0.01
_FROZEN_PINGS = 15  # They are counted, not timed, since this process may have been frozen too.
_STEADY_SECONDS, _LONGEST_PAUSE_SECONDS = 10.0, 30.0
_REAP_SECONDS = 0.5
_ENDED = "its helper process ended"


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
        job = _MulticastJob(key, limits, Selection(addresses=(local_address,)), is_open, task)
        self._interfaces: list[_InterfaceLink] = []
        for found in survey(settings):
            if found.asked_for or not found.unused_because:
                self._interfaces.append(_InterfaceLink(job, settings, found))
        if not self._interfaces:
            notices.warn(NONE_USABLE)

    def endpoints(self) -> list[Endpoint]:
        """Returns an endpoint for each interface. It waits a while for binds that are under way."""
        deadline = time.monotonic() + _MOST_WAIT_SECONDS
        for link in self._interfaces:
            link.settled.wait(max(0, deadline - time.monotonic()))
        return [link.endpoint for link in self._interfaces] or [
            Endpoint("epgm", "epgm://", 0.0, NONE_USABLE)
        ]


class _MulticastJob:
    """What a publisher's interfaces have in common."""

    def __init__(
        self, key: Key, limits: Limits, selection: Selection, is_open: Callable[[], bool], task: str
    ) -> None:
        self.key, self.limits, self.is_open, self.task = key, limits, is_open, task
        self.registry = Registry()
        self._selection = selection
        self._once, self._lock = notices.Once(), threading.Lock()

    def claim(self) -> Claim:
        """Claims a viewer's entry for a helper, so that the publisher waits for it at its end."""
        return self.registry.claim(ViewerEntry(id=new_id(), selection=self._selection))

    def warn(self, subject: object, text: str) -> None:
        with self._lock:
            self._once.warn(subject, text)


class _Stay(msgspec.Struct):
    """What happened while the publisher was joined to one helper process."""

    started: DetachedHelper | None = None
    was_taken_on: bool = False
    bound_at: float | None = None
    is_done: bool = False
    failure: str | None = None
    """A cause for which another helper would fail too, so that none is tried."""
    is_frozen: bool = False


class _InterfaceLink:
    """Keeps the publisher joined to a helper on one interface, from a thread of its own."""

    def __init__(self, job: _MulticastJob, settings: Multicast, interface: Interface) -> None:
        self._job, self._settings = job, settings
        self._name, self._address = interface.name, interface.address or interface.name
        where = endpoint_address(settings, self._address)
        self.endpoint = Endpoint("epgm", where, 0.0, "it is still being bound")
        self.settled = threading.Event()
        self._meeting = MeetingPoint.of(job.registry, settings, self._address, job.key)
        if interface.unused_because:
            self._fail(interface.unused_because)
            self.settled.set()
            return
        self._claim = job.claim()  # Claimed now, it makes even the shortest job wait.
        threading.Thread(target=self._run, name="plotcast-multicast", daemon=True).start()

    def _run(self) -> None:
        try:
            self._keep_joined()
        except (OSError, RuntimeError, PlotcastError) as error:
            self._fail(str(error))
        finally:
            self._release(self._claim)
            with contextlib.suppress(OSError):
                self._meeting.tidy()
            self.settled.set()

    def _keep_joined(self) -> None:
        """A helper that aborts, is killed or freezes is replaced by whichever worker is first."""
        failed_starts = failed_joins = 0
        pause = 0.0
        while failed_starts < _FAILED_STARTS and failed_joins < _FAILED_JOINS:
            stay = self._stay()
            if stay.is_done:
                return
            cause = self._cause(stay)
            if stay.failure is not None:
                self._fail(cause)
                return
            if stay.bound_at is None:  # The helper may just have been ending with its last job.
                failed_starts += stay.started is not None
                failed_joins += 1
                if stay.started or failed_joins == _FAILED_JOINS:
                    self._fail(cause)
            else:
                failed_starts = failed_joins = 0
                self._report_loss(cause)
            if stay.was_taken_on and not self._job.is_open():
                return
            if stay.bound_at is not None:
                pause = 0.0 if time.monotonic() - stay.bound_at > _STEADY_SECONDS else pause
                if pause >= 1 and not self._rest(pause):
                    return
                pause = min(2 * pause or 0.25, _LONGEST_PAUSE_SECONDS)
            # The next entry is claimed first, so that a job that is just closing still waits.
            self._claim, earlier = self._job.claim(), self._claim
            self._release(earlier)

    def _rest(self, seconds: float) -> bool:
        """Pauses between helpers that keep dying. Returns False if the job ends meanwhile."""
        self._release(self._claim)
        for _ in range(round(seconds * 10)):
            if not self._job.is_open():
                return False
            time.sleep(0.1)
        return True

    def _stay(self) -> _Stay:
        stay = _Stay()
        connection = self._connect(stay)
        if connection is not None:
            with contextlib.closing(connection):
                self._follow(connection, stay)
        return stay

    def _connect(self, stay: _Stay) -> HelperConnection | None:
        claim, limits = self._claim.lock.file.fileno(), self._job.limits
        for _ in range(_CONNECT_ATTEMPTS):
            if (lock := self._meeting.take()) is not None:
                with lock.file, self._meeting.listen() as listener:
                    connection = HelperConnection(self._meeting, claim, limits)
                    stay.started = self._start_helper(lock.file.fileno(), listener.fileno())
                return connection
            with contextlib.suppress(OSError):  # The helper may be just starting, or just ending.
                return HelperConnection(self._meeting, claim, limits)
            time.sleep(_CONNECT_SECONDS)
        return None

    def _start_helper(self, lock: int, listener: int) -> DetachedHelper:
        orders = Orders(
            settings=self._settings,
            address=self._address,
            secret=self._job.key.secret,
            lock=lock,
            listener=listener,
        )
        return DetachedHelper(self._job.task, orders, [lock, listener])

    def _follow(self, connection: HelperConnection, stay: _Stay) -> None:
        """Listens to the helper until it is gone, and kills it if it gives no sign of life."""
        unanswered, sign = 0, None
        while (heard := connection.receive(SLOW_BIND_SECONDS)) is not None:
            for notice in heard:
                self._hear(notice, stay)
            if heard:
                unanswered = 0
                continue
            if stay.was_taken_on and stay.bound_at is None:
                self._job.warn(
                    (self._name, "slow"),
                    f"binding multicast on {self._name} is taking over {SLOW_BIND_SECONDS:.0f} s; "
                    f"training goes on. {self._how_to_exclude()}",
                )
            if unanswered:
                if not locks.is_locked(self._meeting.lock_path) and not stay.was_taken_on:
                    return  # It died, and a forked child keeps its socket open.
                sign, earlier = self._meeting.sign_of_life(), sign
                unanswered = unanswered if sign == earlier else 0
            if sign and unanswered > _FROZEN_PINGS:
                stay.is_frozen = True
                with contextlib.suppress(ProcessLookupError):
                    os.kill(sign[0], signal.SIGKILL)
            unanswered += 1
            connection.ping()

    def _hear(self, notice: Notice, stay: _Stay) -> None:
        stay.was_taken_on = True
        if notice.kind == "bound":
            self.endpoint = Endpoint("epgm", notice.text, notice.seconds)
            notices.inform(f"publishing on {self._name} at {notice.text}")
            stay.bound_at = time.monotonic()
            self.settled.set()
        elif notice.kind == "warning":
            self._job.warn((self._name, notice.text), f"multicast on {self._name}: {notice.text}")
        elif notice.kind == "failed":
            stay.failure = notice.text
        elif notice.kind == "done":
            stay.is_done = True

    def _cause(self, stay: _Stay) -> str:
        """Returns why a helper ended. Only the worker that started it learns the details."""
        if stay.started is None or stay.failure or stay.is_frozen:
            return stay.failure or ("its helper process froze" if stay.is_frozen else _ENDED)
        stay.started.wait(_REAP_SECONDS)
        if stay.bound_at is None:
            stay.failure = stay.started.failure
        return stay.started.failure or stay.started.cause or _ENDED

    def _report_loss(self, cause: str) -> None:
        self.endpoint = msgspec.structs.replace(self.endpoint, error=cause)
        if self._job.is_open():
            text = f"multicast on {self._name}: {cause}; starting it again"
            self._job.warn((self._name, "lost"), text)

    def _fail(self, cause: str) -> None:
        self.endpoint = msgspec.structs.replace(self.endpoint, error=cause)
        if cause == NO_PGM:
            self._job.warn(NO_PGM, f"{NO_PGM}. The other endpoints work")
        else:
            text = f"multicast on {self._name} failed: {cause}. {self._how_to_exclude()}"
            self._job.warn(self._name, text)

    def _release(self, claim: Claim) -> None:
        if not claim.lock.file.closed:
            claim.release()

    def _how_to_exclude(self) -> str:
        name = self._name
        return (
            f"To leave it out: Multicast(exclude=[{name!r}]), or PLOTCAST_MULTICAST=exclude={name}"
        )
