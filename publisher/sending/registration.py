"""Binds a publisher's endpoints, settles who it is, and makes it known on this host."""

import contextlib
import os
import threading
import time

from plotcast import notices
from plotcast.errors import PlotcastError
from plotcast.limits import MAX_NAME_LENGTH
from plotcast.publisher import launchers
from plotcast.publisher.convert.values import label_text
from plotcast.publisher.options import Options
from plotcast.store.identity import Identity, Selection, new_id, unused_name
from plotcast.transport import sockets
from plotcast.transport.local import chute
from plotcast.transport.local.discovery import Claim, PublisherEntry, Registry, remove_socket
from plotcast.transport.local.runtime import runtime_directory, socket_path
from plotcast.transport.local.shared_memory import segment_directory


class Registration:
    """Without a usable runtime directory, the publisher works on but cannot be found."""

    def __init__(self, options: Options, target: sockets.Socket) -> None:
        self._id = new_id()
        self.endpoints = (
            sockets.bind(target, "inproc", lambda: f"plotcast-{self._id}"),
            sockets.bind(target, "ipc", lambda: socket_path(runtime_directory(), self._id)),
        )
        for failed in (each for each in self.endpoints if each.error):
            notices.warn(f"cannot publish on {failed.address}: {failed.error}")
        self._addresses = tuple(each.address for each in self.endpoints if each.error is None)
        sockets.inproc_addresses().add(self.endpoints[0].address)
        self._registry: Registry | None = None
        self._claim: Claim | None = None
        self.reached_locally: set[str | None] = set()
        """The TCP addresses of viewers that get this publisher's plots on this host."""
        self._entry = self._describe(options, [])
        try:
            self._register(options)
        except (OSError, PlotcastError) as error:
            if self.endpoints[1].error is None:
                notices.warn(f"viewers will not find the run {options.run!r}: {error}")
        self.identity = self._entry.identity
        notices.inform(
            f"publishing run {options.run!r} as worker {self.identity.worker!r} on "
            + " and ".join(self._addresses)
        )

    def waiting_viewers(self) -> set[bytes]:
        """The topics of this host's viewers that want this publisher."""
        viewers = self._registry.viewers_of(self._entry) if self._registry else []
        return {viewer.id.encode() for viewer in viewers}

    def chute_path(self, viewer: bytes) -> str:
        if self._registry is None or not viewer.isalnum():
            raise FileNotFoundError(viewer)
        return self._registry.path(viewer.decode(), chute.SUFFIX)

    def withdraw(self, farewell: bytes) -> None:
        sockets.inproc_addresses().discard(self.endpoints[0].address)
        remove_socket(self._id, self._addresses)
        if self._registry and self._claim:
            self._claim.release(farewell)
            self._registry.ring(self._registry.viewers_of(self._entry))

    def _register(self, options: Options) -> None:
        registry = Registry()
        # A child's name and launch are settled, and its first logging call must not wait.
        with contextlib.nullcontext() if options.parent else registry.turn():
            self._entry = self._describe(options, registry.publishers())
            self._claim = registry.claim(self._entry)
            self._registry = registry
            viewers = registry.viewers_of(self._entry)
            self.reached_locally = {viewer.gathers_at for viewer in viewers}
            if options.viewer and not any(viewer.companion for viewer in viewers):
                _start_viewer(registry, options)
        registry.ring(viewers)

    def _describe(self, options: Options, living: list[PublisherEntry]) -> PublisherEntry:
        siblings = [entry for entry in living if entry.identity.run == options.run]
        joinable = (entry.identity.launch for entry in siblings if entry.invented_launch)
        launch = options.launch or next(joinable, None) or new_id()
        taken = {entry.identity.worker for entry in siblings if entry.identity.launch == launch}
        identity = Identity(
            id=self._id,
            run=options.run,
            worker=unused_name(options.worker, taken),
            launch=launch,
            host=label_text(launchers.host())[:MAX_NAME_LENGTH] or "localhost",
            pid=os.getpid(),
            started=time.time(),
            resume=options.resume,
            parent=options.parent,
            rendezvous=options.rendezvous,
        )
        return PublisherEntry(
            identity=identity,
            addresses=self._addresses,
            shared_memory=segment_directory(),
            invented_launch=options.launch is None,
        )


def _start_viewer(registry: Registry, options: Options) -> None:
    from plotcast.publisher.viewer_process import start_job_viewer  # subprocess is slow to import

    try:
        _, process = start_job_viewer(
            registry, Selection(runs=(options.run,)), [f"--{options.viewer}"]
        )
    except OSError as error:
        notices.warn(f"cannot start the viewer ({error}); run `plotcast view` yourself")
    else:
        threading.Thread(target=process.wait, name="plotcast-reaper", daemon=True).start()
