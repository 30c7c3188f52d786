"""The receiver thread: owns a viewer's or relay's sockets, and acknowledges in the background."""

import functools
import itertools
import math
import os
import threading
import time
from collections import Counter
from collections.abc import Collection
from typing import TYPE_CHECKING, Protocol

import numpy as np
import zmq

from plotcast.errors import PlotcastError
from plotcast.limits import Limits
from plotcast.plots import Scalar
from plotcast.protocol.sink import FRAMES_PER_PLOT, Sink
from plotcast.protocol.subscribers import Subscribers
from plotcast.recordings.places import files_of
from plotcast.recordings.recovery import recover_journals
from plotcast.recordings.write.recorder import Recorder
from plotcast.sources.follower import Follower, RecordedFrames
from plotcast.sources.naming import NO_DISK, Disk
from plotcast.store.identity import Selection
from plotcast.store.liveness import Presence
from plotcast.store.store import Key
from plotcast.store.traces import Changes, News
from plotcast.store.tracks import Snapshot
from plotcast.support import notices
from plotcast.support.paths import shm_directory
from plotcast.transport import sockets
from plotcast.transport.local import shared_memory
from plotcast.transport.local.connections import LocalConnections
from plotcast.transport.local.discovery import Claim, Registry, ViewerEntry
from plotcast.transport.network import Network

if TYPE_CHECKING:
    from plotcast.transport.tcp.connections import TcpConnections

_TEND_SECONDS = 0.5
_FORWARD_SECONDS = 0.05
_GATHER_SECONDS = 0.05  # With many workers, waking costs more than reading a message.
_CLOSE_SECONDS = 2.0
_RECORDER_SECONDS = 30.0
_NO_NETWORK = Network()


class _Input(Protocol):
    def handle(self, ready: Collection[object]) -> None: ...
    def tend(self) -> None: ...
    def close(self) -> None: ...


class Receiver:
    """Fills a Store from all of its inputs. With `relay`, it passes that on to its TCP viewers."""

    def __init__(
        self,
        registry: Registry,
        entry: ViewerEntry,
        claim: Claim,
        limits: Limits,
        *,
        network: Network = _NO_NETWORK,
        allow_code: bool = False,
        frames_per_plot: int = FRAMES_PER_PLOT,
        relay: bool = False,
        disk: Disk = NO_DISK,
    ) -> None:
        selection = entry.selection
        self.sink = Sink(limits, frames_per_plot, selection.runs, allow_code, selection.launch)
        self.lock = threading.Condition()
        """It guards the sink, and is notified of news."""
        self.has_stopped = False
        self.tcp: TcpConnections | None = None
        self._store = self.sink.store
        self._subscribers = Subscribers(self._store) if relay else None
        self._claim = claim
        self._interrupted = False
        self._listed = Counter[str]()  # how many of each publisher's tracks `take_changes` has told
        self._network = network
        self._awaits_key = network.uses_tcp or network.multicast is not None
        self._pid = os.getpid()
        self._once = notices.Once()
        self._waker = sockets.Waker()
        self._poller = zmq.Poller()
        self._poller.register(self._waker.descriptor, zmq.POLLIN)
        self._failure: Exception | None = None
        self._local = LocalConnections(registry, entry, claim, self._poller, self.sink)
        self._inputs: list[_Input] = [self._local]
        self._follower: Follower | None = None
        self._recorded_frames: RecordedFrames | None = None
        if disk.paths:
            local = functools.partial(_local_publishers, registry, selection)
            paths = (*disk.paths, *([disk.logs.directory] if disk.logs else []))
            self._follower = Follower(
                paths, self.sink, disk.unwanted, is_lazy=disk.is_lazy, local=local
            )
        if disk.job_recording:
            self._follower = Follower([disk.job_recording], self.sink, other_hosts_only=True)
        self._inputs += [self._follower] if self._follower else []
        try:
            self._open_network()
        except BaseException:
            self._clean_up()
            raise
        self.recorders = [
            Recorder(self._store, directory, with_frames=with_frames)
            for directory, with_frames in ((disk.record, True), (disk.evidence, False))
            if directory
        ]
        if disk.job_recording:
            wants = functools.partial(_is_recorded_elsewhere, disk)
            self.recorders.append(Recorder(self._store, disk.job_recording, wants=wants))
        self._thread = threading.Thread(target=self._run, name="plotcast-receiver", daemon=True)
        self._thread.start()
        self._logs = disk.logs
        if self._logs:
            self._logs.start()

    def take_news(self, timeout: float) -> News:
        """Returns what has changed, after waiting up to `timeout` for more than heartbeats."""
        with self.lock:
            return self._await_news(timeout), self.snapshots(self._store.take_changed())

    def take_changes(self, timeout: float) -> tuple[dict[str, Presence], dict[str, Changes]]:
        """Is like `take_news`, but only names the tracks that have changed, by publisher."""
        with self.lock:
            presences, changed = self._await_news(timeout), self._store.take_changed_names()
            return presences, {
                publisher: Changes(names, self._take_new_kinds(publisher))
                for publisher, names in changed.items()
            }

    def snapshots(self, keys: Collection[Key]) -> dict[Key, Snapshot]:
        if not keys:  # The lock may have to be waited for.
            return {}
        with self.lock:
            tracks = self._store.tracks  # A run may have been evicted since the keys were taken.
            return {key: tracks[key].snapshot() for key in keys if key in tracks}

    def _take_new_kinds(self, publisher: str) -> dict[str, str]:
        """Returns the kind of each plot that the publisher has added since the last call.

        It looks up no scalar, since that would make the Store build its track.
        """
        shelf, first = self._store.shelves[publisher], self._listed[publisher]
        if not (names := shelf.roster.names[first:]):
            return {}
        self._listed[publisher] += len(names)
        kinds, ends = dict.fromkeys(names, Scalar.kind), shelf.ends(first + np.arange(len(names)))
        for name in itertools.compress(names, (ends < 0).tolist()):
            kinds[name] = self._store.tracks[publisher, name].tally.kind
        return kinds

    def _await_news(self, timeout: float) -> dict[str, Presence]:
        """Waits, and returns the publishers that have changed."""
        self.lock.wait_for(
            lambda: self._store.has_news or self.has_stopped or self._interrupted, timeout
        )
        self._interrupted = False
        self.check()
        return self._store.liveness.take_changed()

    def rest(self, timeout: float) -> None:
        """Waits as `take_news` does, but not for news."""
        with self.lock:
            self.lock.wait_for(lambda: self.has_stopped or self._interrupted, timeout)
            self._interrupted = False
            self.check()

    def search_recordings(self) -> None:
        """Has the thread look for new files now, rather than at its next turn."""
        with self.lock:
            if self._follower is not None:
                self._follower.hurry()
        self._waker.wake()

    def drop_deleted_runs(self) -> None:
        """From now on, forgets the runs whose recordings are deleted."""
        if self._follower is not None:
            self._follower.drops_deleted = True

    def list_recorded_frames(self) -> None:
        """From now on, lists the earlier frames in the recordings of this host's live jobs."""
        with self.lock:
            self._recorded_frames = self._recorded_frames or RecordedFrames(self.sink)

    def interrupt_wait(self) -> None:
        with self.lock:
            self._interrupted = True
            self.lock.notify_all()

    def check(self) -> None:
        if self._failure is not None:
            cause = notices.describe(self._failure)
            raise PlotcastError(f"receiving failed: {cause}") from self._failure

    @property
    def expects_more(self) -> bool:
        with self.lock:
            return self._local.expects_more or self.is_loading

    @property
    def is_loading(self) -> bool:
        return self._follower is not None and self._follower.is_behind

    def close(self) -> None:
        if os.getpid() == self._pid:  # A forked child shares the waker, but not the thread.
            self.has_stopped = True
            self._waker.wake()
            if threading.current_thread() is not self._thread:
                self._thread.join(_CLOSE_SECONDS)
            if self._logs:
                self._logs.close()
            while self.recorders:
                self.recorders.pop().close(time.monotonic() + _RECORDER_SECONDS)

    def _open_network(self) -> None:
        """Opens TCP and multicast once there is a key. Only the side that listens may make one."""
        if not self._awaits_key:
            return
        # These are slow to import, and local viewers need none of them.
        from plotcast.transport.keys import MissingKeyError, load_key
        from plotcast.transport.multicast.receivers import MulticastReceivers
        from plotcast.transport.tcp.connections import TcpConnections

        network, poller = self._network, self._poller
        try:
            key = load_key(network.key, create=bool(network.listen or network.publish_to))
        except MissingKeyError as error:
            self._once.warn("key", f"{error}. Waiting for it to appear")
            return
        self._awaits_key = False
        if network.uses_tcp:
            self.tcp = TcpConnections(
                network, key, poller, subscribers=self._subscribers, sink=self.sink
            )
            self._inputs.append(self.tcp)
            for endpoint in self.tcp.endpoints:
                if endpoint.error:
                    raise PlotcastError(f"cannot listen on {network.listen}: {endpoint.error}")
        if network.multicast:
            self._inputs.append(MulticastReceivers(network.multicast, key, poller, self.sink))

    def _run(self) -> None:
        try:
            shared_memory.sweep(shm_directory())
            self._receive()
        except Exception as error:  # noqa: BLE001 (poll() raises it in the user's thread)
            self._failure = error
        finally:
            self._clean_up()

    def _receive(self) -> None:
        tend_at = forward_at = 0.0
        endings = -1
        while not self.has_stopped:
            due = (
                min(tend_at, forward_at)
                if self._subscribers and self._store.has_changes
                else tend_at
            )
            wait = 0.001 if self.is_loading else max(0, due - time.monotonic())
            ready = {socket for socket, _ in self._poller.poll(math.ceil(wait * 1000))}
            if self._waker.descriptor in ready:
                self._waker.clear()
            with self.lock:
                for source in self._inputs:
                    source.handle(ready)
                now = time.monotonic()
                if now >= tend_at:
                    tend_at = now + _TEND_SECONDS
                    self._tend()
                if self._subscribers and self.tcp:
                    if now >= forward_at:  # Waiting lets many publishers' news share a message.
                        forward_at = now + _FORWARD_SECONDS
                        self._subscribers.announce()
                    for message in self._subscribers.outgoing():
                        self.tcp.send(message)
                elif self._store.has_news:
                    self.lock.notify_all()
            if self.tcp and self.tcp.is_crowded and not self.tcp.has_backlog:
                time.sleep(_GATHER_SECONDS)
            if endings != self._store.liveness.endings:
                endings = self._store.liveness.endings
                recover_journals()

    def _tend(self) -> None:
        self._open_network()
        for source in self._inputs:
            source.tend()
        if self._recorded_frames:
            self._recorded_frames.tend()
        self._store.liveness.notice_silence()
        if self._subscribers:
            self._subscribers.beat()

    def _clean_up(self) -> None:
        self._claim.release()
        with self.lock:
            self.has_stopped = True
            for source in self._inputs:
                source.close()
            self.lock.notify_all()


def _local_publishers(registry: Registry, selection: Selection) -> set[str]:
    """Returns the ids of the local publishers that this viewer connects to."""
    entries = registry.publishers()
    return {e.id for e in entries if selection.includes(e.identity, e.addresses, e.run_id)}


def _is_recorded_elsewhere(disk: Disk, presence: Presence) -> bool:
    """Tells whether a worker records on another host's disk, or in a directory that it chose."""
    assert disk.job_recording is not None
    if presence.is_remote:
        return disk.keeps_distant_ranks and not files_of(disk.job_recording, presence.identity)
    own = presence.about.membership.recording
    return own is not None and os.path.realpath(own) != os.path.realpath(disk.job_recording)
