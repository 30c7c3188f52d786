"""The Subscriber: receives in the background, and updates its Board on request."""

import copy
import threading
import weakref
from collections.abc import Callable

import msgspec

from plotcast.analysis.expressions.syntax import Expression
from plotcast.analysis.runs.filtering import RunFilter
from plotcast.errors import PlotcastError, RecordingError
from plotcast.importers.following import LogWatch
from plotcast.importers.importer import with_imports
from plotcast.limits import Limits, resolve_limits
from plotcast.protocol.sink import SubscriberStats
from plotcast.reading.board import Board
from plotcast.recordings.edits import change_edit
from plotcast.sources.naming import (
    NO_DISK,
    Disk,
    Source,
    describe_sources,
    paths_among,
    resolve_sources,
)
from plotcast.sources.overviews import edit_directories
from plotcast.sources.receiver import Receiver
from plotcast.sources.replay import Replay
from plotcast.store.attributes import Attributes, Edit
from plotcast.store.traces import TraceCatalog
from plotcast.support import environment
from plotcast.support.ids import new_id
from plotcast.support.notices import printable
from plotcast.transport.local.discovery import Claim, Registry, ViewerEntry
from plotcast.transport.network import Multicast, Network, Paths
from plotcast.transport.sockets import Endpoint

_REPLAY_TICK_SECONDS = 0.04


class Subscriber:
    """Follows the runs and endpoints in `sources`; with none, every run on this host.

    A Path is a recording, another tool's log or a directory of them, and is followed as it grows.
    It receives and acknowledges in the background. `board` changes only inside `poll()`.
    """

    def __init__(
        self,
        *sources: Source,
        listen: str | None = None,
        multicast: Multicast | bool | None = None,
        key: Paths | None = None,
        allow_code: bool | None = None,
        limits: Limits | None = None,
    ) -> None:
        listen = environment.text("view_listen") if listen is None else listen
        selection, network = resolve_sources(sources, listen=listen, multicast=multicast, key=key)
        entry = ViewerEntry(id=new_id(), selection=selection)
        watch = LogWatch()
        paths = with_imports(paths_among(sources), watch=watch)
        disk = Disk(paths=tuple(paths), logs=watch)
        self._open(entry, None, network, disk, allow_code, limits)

    def poll(self, timeout: float | None = 0.0) -> bool:
        """Returns whether the board changed, within `timeout` seconds. None waits for ever."""
        if self._closed:
            raise PlotcastError("this Subscriber is closed; its board can still be read")
        seconds = threading.TIMEOUT_MAX if timeout is None else min(timeout, threading.TIMEOUT_MAX)
        return self._take_in(seconds)

    def stats(self) -> SubscriberStats:
        return copy.copy(self._receiver.sink.stats)

    @property
    def endpoints(self) -> tuple[Endpoint, ...]:
        """Its TCP addresses, the one that it listens on first."""
        return tuple(self._receiver.tcp.endpoints) if self._receiver.tcp else ()

    def close(self) -> None:
        self._closed = True
        self._finalizer()

    def __enter__(self) -> "Subscriber":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _take_in(self, seconds: float) -> bool:
        return self._catalog.absorb(*self._receiver.take_news(seconds))

    def _open(
        self,
        entry: ViewerEntry,
        claim: Claim | None,
        network: Network,
        disk: Disk,
        allow_code: bool | None,
        limits: Limits | None,
    ) -> None:
        limits, allow_code = resolve_limits(limits), environment.flag("allow_code", allow_code)
        registry = Registry()
        self._catalog = TraceCatalog(limits)
        self._catalog.runs.wanted = entry.selection.runs
        self.board = Board(self._catalog)
        self._closed = False
        claim = claim or registry.claim(entry)
        self._receiver = Receiver(
            registry, entry, claim, limits, network=network, allow_code=allow_code, disk=disk
        )
        self._finalizer = weakref.finalize(self, self._receiver.close)


class FrontSubscriber(Subscriber):
    """The Subscriber behind a front, which needs more than the public surface."""

    def __init__(
        self,
        entry: ViewerEntry,
        claim: Claim | None,
        network: Network,
        allow_code: bool | None,
        disk: Disk = NO_DISK,
        where: Expression | None = None,
    ) -> None:
        disk = msgspec.structs.replace(disk, is_lazy=not disk.speed)
        self._open(entry, claim, network, disk, allow_code, None)
        self.disk = disk
        self._replay = Replay(disk.speed) if disk.speed else None
        self.where = where
        self._filter = RunFilter(where) if where else None
        self.catalog = self._catalog
        if network.listen:
            network = msgspec.structs.replace(network, listen=self.endpoints[0].address)
        self.subject = describe_sources(entry.selection, network, disk.named or disk.paths)
        self.subject += f" where {printable(where.text)}" if where else ""
        self.waiting_text = f"Waiting for data from {self.subject}"

    def rest(self, timeout: float) -> None:
        """Waits for `wake`, and lets news gather."""
        self._receiver.rest(timeout)

    def wake(self) -> None:
        """Ends the wait of the current or the next `poll` or `rest`. Any thread may call it."""
        self._receiver.interrupt_wait()

    @property
    def expects_more(self) -> bool:
        is_running = not self.catalog.runs.have_ended
        is_playing = self._replay is not None and self._replay.is_playing
        may_match = self._filter is not None and self._filter.expects_more
        return self._receiver.expects_more or is_playing or may_match or is_running

    @property
    def refused_plots(self) -> int:
        """How many plots it had no room for."""
        return self._receiver.sink.store.refused

    @property
    def unreached_workers(self) -> int:
        """How many local workers it had no file descriptors for."""
        return len(self._receiver.sink.unreached)

    def describe(self, publisher: str, attributes: Attributes) -> None:
        """Takes attributes of a publisher that come from elsewhere, such as its exit status."""
        with self._receiver.lock:
            self._receiver.sink.store.liveness.describe(publisher, attributes)

    def edit(self, run: str, change: Callable[[Edit], Edit]) -> None:
        """Saves an edit as `plotcast edit` does, and shows it at once. Raises ValueError."""
        members = self.catalog.runs.members(run) if run in self.catalog.runs.started else []
        if not (directories := edit_directories(members)):
            raise ValueError("this run is not recorded here, so there is no place for an edit")
        try:
            edit = change_edit(directories, run, change)
        except RecordingError as error:
            raise ValueError(str(error)) from None
        except OSError as error:
            raise ValueError(
                f"cannot save the edit beside the run's files: {error.strerror}; make their "
                "directory writable"
            ) from None
        with self._receiver.lock:
            for member in members:
                self._receiver.sink.store.liveness.annotate(member.identity.id, edit=edit)
        self.wake()

    def search_recordings(self) -> None:
        self._receiver.search_recordings()

    def drop_deleted_runs(self) -> None:
        """Makes the board drop runs whose recordings are deleted, for a front that lists runs."""
        self._receiver.drop_deleted_runs()

    def list_recorded_frames(self) -> None:
        """Makes the board list recorded frames, for a front in which a user can go back."""
        self._receiver.list_recorded_frames()

    def flush_recordings(self, timeout: float) -> None:
        for recorder in self._receiver.recorders:
            recorder.flush(timeout)

    def _take_in(self, seconds: float) -> bool:
        if self._replay is None and self._filter is None:
            changes = self._receiver.take_changes(seconds)
            return self.catalog.absorb_lazily(*changes, self._receiver.snapshots)
        is_loading, is_playing = self._receiver.is_loading, self._replay and self._replay.is_playing
        news = self._receiver.take_news(
            min(seconds, _REPLAY_TICK_SECONDS) if is_playing else seconds
        )
        if self._filter:
            news = self._filter.pass_on(*news)
        if self._replay:
            news = self._replay.pass_on(*news, is_loading)
        return self.catalog.absorb(*news)
