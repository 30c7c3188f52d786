"""Binds a publisher's endpoints, settles who it is, and makes it known to viewers."""

import contextlib
import os
import threading
import time
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING, NamedTuple

import msgspec
import zmq

from plotcast.errors import PlotcastError
from plotcast.inputs.values import label_text
from plotcast.limits import MAX_NAME_LENGTH
from plotcast.protocol.subscribers import Subscribers
from plotcast.publisher import launchers
from plotcast.publisher.options import Options
from plotcast.publisher.run.identity import launch_to_join
from plotcast.publisher.run.settling import Settlement
from plotcast.store.identity import Identity, Selection, unused_name
from plotcast.support import environment, notices
from plotcast.support.ids import new_id, process_id
from plotcast.support.paths import shm_directory
from plotcast.transport import sockets
from plotcast.transport.local import bell
from plotcast.transport.local.discovery import Claim, PublisherEntry, Registry, remove_socket
from plotcast.transport.local.runtime import runtime_directory, socket_path
from plotcast.transport.sockets import Endpoint

if TYPE_CHECKING:
    from plotcast.transport.multicast.senders import MulticastSenders
    from plotcast.transport.tcp.connections import TcpConnections

_MULTICAST_TASK = "plotcast.publisher.sending.multicast_process:main"


class Subject(NamedTuple):
    """The process that a stand-in speaks for."""

    process: str
    pid: int
    started: float


class Registration:
    """Holds a publisher's entry. Without a runtime directory it works on, but cannot be found."""

    def __init__(
        self,
        options: Options,
        target: sockets.Socket,
        configs: tuple[str, ...],
        subject: Subject | None = None,
    ) -> None:
        self._id, self._socket, self._subject = new_id(), target, subject
        self.endpoints = (
            sockets.bind(target, "inproc", lambda: f"plotcast-{self._id}"),
            sockets.bind(target, "ipc", lambda: socket_path(runtime_directory(), self._id)),
        )
        for failed in (endpoint for endpoint in self.endpoints if endpoint.error):
            notices.warn(f"cannot publish on {failed.address}: {failed.error}")
        self._addresses = tuple(bound.address for bound in self.endpoints if bound.error is None)
        sockets.inproc_addresses().add(self.endpoints[0].address)
        self._registry: Registry | None = None
        self._claim: Claim | None = None
        self.reached_locally: set[str | None] = set()
        """The TCP addresses of viewers that get this publisher's plots on this host."""
        self.directory: str | None = None
        self.first_viewers: list[str] = []
        """The ids of the viewers that were waiting for it, for which its journal is kept."""
        self.has_siblings = False
        """Whether another worker of its launch was on this host before it."""
        self._entry = self._describe(options, [], configs)
        try:
            self._register(options, configs)
        except (OSError, PlotcastError) as error:
            if self.endpoints[1].error is None:
                notices.warn(f"viewers will not find the run {options.run!r}: {error}")
        if self._entry.membership is None:
            self._settle(options, configs)
        self.identity = self._entry.identity
        notices.inform(
            f"publishing run {options.run!r} as worker {self.identity.worker!r} on "
            + " and ".join(self._addresses)
        )

    def tend(self) -> None:
        """Keeps the entry true, and in its place. Only the socket's thread may call this."""
        if not (self._registry and self._claim):
            return
        membership, known, is_gone = (
            self.run.membership,
            self._entry.membership,
            self._claim.is_gone,
        )
        assert known is not None
        with contextlib.suppress(OSError, PlotcastError):  # The next call tries again.
            if is_gone or (membership.run_id, membership.worker) != (known.run_id, known.worker):
                self._claim.renew(
                    entry := msgspec.structs.replace(self._entry, membership=membership)
                )
                self._entry = entry
                self._registry.ring(self._registry.viewers_of(entry))
            self._bind_again()
        if is_gone:
            self.run.remember()

    def waiting_viewers(self) -> set[bytes]:
        """Returns the topics of this host's viewers that want this publisher."""
        viewers = self._registry.viewers_of(self._entry) if self._registry and self._claim else []
        return {viewer.id.encode() for viewer in viewers}

    def bells(self, topics: Collection[bytes]) -> list[str]:
        """Returns the paths of the bells of the viewers with those topics."""
        if not (self._registry and topics):
            return []
        connected = (viewer for viewer in self._registry.viewers() if viewer.id.encode() in topics)
        return [self._registry.path(viewer.id, bell.SUFFIX) for viewer in connected]

    def entry_descriptors(self) -> list[int]:
        """Returns descriptors that can write to the entry after `withdraw`. Raises OSError."""
        return self._claim.duplicates() if self._claim else []

    def leave_farewell(self, farewell: bytes) -> None:
        if self._claim:
            self._claim.append(farewell)

    def withdraw(self) -> None:
        sockets.inproc_addresses().discard(self.endpoints[0].address)
        remove_socket(self._id, self._addresses)
        if self._registry and self._claim:
            self._claim.release()
            self._registry.ring(self._registry.viewers_of(self._entry))

    def _bind_again(self) -> None:
        """Binds anew if the socket's file was deleted, since new viewers need that file."""
        ipc = self.endpoints[1]
        if ipc.error is None and not os.path.exists(path := ipc.address.removeprefix("ipc://")):
            runtime_directory(os.path.dirname(os.path.dirname(path)))
            sockets.bind(self._socket, "ipc", lambda: path)

    def _settle(self, options: Options, configs: tuple[str, ...]) -> None:
        self.run = Settlement(options, self._entry.identity, configs, self.living)
        self._entry = msgspec.structs.replace(self._entry, membership=self.run.membership)

    def living(self) -> list[PublisherEntry]:
        """Returns this host's Publishers. Stand-ins take no part in settling who is who."""
        entries = self._registry.publishers() if self._registry and not self._subject else []
        return [entry for entry in entries if not entry.identity.stands_in]

    def _register(self, options: Options, configs: tuple[str, ...]) -> None:
        registry = Registry()
        # A child's name and launch are settled, and its first logging call must not wait.
        with contextlib.nullcontext() if options.parent else registry.turn():
            self._registry = registry
            self._entry = self._describe(options, self.living(), configs)
            self._settle(options, configs)
            self._claim = registry.claim(self._entry)
            viewers = registry.viewers_of(self._entry)
            self.reached_locally = {viewer.gathers_at for viewer in viewers}
            self.directory = registry.directory
            self.first_viewers = [viewer.id for viewer in viewers]
            # A viewer sends the notifications, since it can still do so when the job cannot.
            notifies = environment.text("notify") and not any(viewer.notifies for viewer in viewers)
            shows = options.viewer and not any(viewer.shows_job for viewer in viewers)
            if shows or (notifies and not (options.parent or self._subject)):
                front = options.viewer if shows else None
                self.first_viewers += _start_viewer(registry, options, front, bool(notifies))
        registry.ring(viewers)

    def _describe(
        self, options: Options, living: list[PublisherEntry], configs: tuple[str, ...]
    ) -> PublisherEntry:
        siblings = [entry for entry in living if entry.identity.run == options.run]
        family, is_child = (os.getpid(), os.getppid()), launchers.parent_process() is not None
        joined = launch_to_join(siblings, options.worker, configs[-1], family, is_child=is_child)
        launch = options.launch or joined or new_id()
        taken = {entry.identity.worker for entry in siblings if entry.identity.launch == launch}
        self.has_siblings = bool(taken)
        subject = self._subject or Subject(process_id(), os.getpid(), time.time())
        identity = Identity(
            id=self._id,
            run=options.run,
            worker=unused_name(options.worker, taken),
            launch=launch,
            host=label_text(launchers.host())[:MAX_NAME_LENGTH] or "localhost",
            pid=subject.pid,
            started=subject.started,
            resume=options.resume,
            parent=options.parent,
            rendezvous=options.rendezvous,
            process=subject.process,
            stands_in=self._subject is not None,
        )
        return PublisherEntry(
            identity=identity,
            addresses=self._addresses,
            shared_memory=shm_directory(),
            invented_launch=options.launch is None,
            parent_pid=os.getppid(),
        )


def _start_viewer(
    registry: Registry, options: Options, front: str | None, notifies: bool
) -> list[str]:
    """Starts the job's own viewer. Returns a list of its id, which is empty if that failed."""
    from plotcast.publisher.viewer_process import start_job_viewer  # It is slow to import.

    try:
        entry, process = start_job_viewer(
            registry,
            Selection(runs=(options.run,)),
            [f"--{front or 'window'}"],  # An unseen one opens none, but is not headless.
            notifies=notifies,
            is_seen=front is not None,
        )
    except OSError as error:
        notices.warn(f"cannot start the viewer ({error}); run `plotcast view` yourself")
        return []
    threading.Thread(target=process.wait, name="plotcast-reaper", daemon=True).start()
    return [entry.id]


class NetworkEndpoints:
    """Opens TCP and multicast as the options ask. Only then are their modules imported.

    Whatever fails here is reported, and training goes on.
    """

    def __init__(
        self,
        options: Options,
        registration: Registration,
        subscribers: Subscribers,
        poller: zmq.Poller,
        is_open: Callable[[], bool],
    ) -> None:
        self.tcp: TcpConnections | None = None
        self._multicast: MulticastSenders | None = None
        self._failures: list[Endpoint] = []
        ipc, local = registration.endpoints[1], registration.reached_locally
        distant = tuple(address for address in options.network.publish_to if address not in local)
        network = msgspec.structs.replace(options.network, publish_to=distant)
        if not (network.uses_tcp or network.multicast):
            return
        from plotcast.transport.keys import load_key

        try:
            key = load_key(network.key, create=True)
            if network.uses_tcp:
                from plotcast.transport.tcp import connections

                self.tcp = connections.TcpConnections(network, key, poller, subscribers=subscribers)
                for endpoint in self.tcp.endpoints:
                    if endpoint.error is None:
                        notices.inform(f"publishing through {endpoint.address}")
                    else:
                        notices.warn(f"cannot publish on {endpoint.address}: {endpoint.error}")
            if network.multicast:
                from plotcast.transport.multicast import senders

                if ipc.error:
                    raise PlotcastError(f"its helpers need the local endpoint: {ipc.error}")
                self._multicast = senders.MulticastSenders(
                    network.multicast, key, options.limits, ipc.address, is_open, _MULTICAST_TASK
                )
        except (PlotcastError, OSError, zmq.ZMQError) as error:
            tcp = [] if self.tcp else list(filter(None, (network.listen, *network.publish_to)))
            unbound = [*tcp, "epgm://"] if network.multicast else tcp
            self._failures = [Endpoint(a.partition(":")[0], a, 0.0, str(error)) for a in unbound]
            notices.warn(f"cannot publish on {' or '.join(unbound)}: {error}")

    def endpoints(self) -> list[Endpoint]:
        tcp = self.tcp.endpoints if self.tcp else []
        return [*tcp, *(self._multicast.endpoints() if self._multicast else ()), *self._failures]
