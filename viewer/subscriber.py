"""The Subscriber: receives in the background, and updates its Board on request."""

import copy
import threading
import weakref

from plotcast import environment
from plotcast.errors import PlotcastError
from plotcast.limits import Limits, resolve_limits
from plotcast.store.board import Board
from plotcast.store.catalog import Catalog
from plotcast.store.inbox import SubscriberStats
from plotcast.transport.discovery import Claim, Registry, ViewerEntry
from plotcast.transport.identity import Selection, new_id
from plotcast.transport.runtime import MAX_SOCKET_PATH
from plotcast.viewer.receiver import Receiver


class Subscriber:
    """Follows the runs and endpoints in `sources`; with none, every run on this host.

    It receives and acknowledges in the background. `board` changes only inside `poll()`.
    """

    def __init__(
        self, *sources: str, allow_code: bool | None = None, limits: Limits | None = None
    ) -> None:
        entry = ViewerEntry(id=new_id(), selection=select(sources))
        self._open(entry, None, allow_code, limits)

    def poll(self, timeout: float | None = 0.0) -> bool:
        """Wait up to `timeout` seconds (None: for ever) for news. True if the board changed."""
        if self._closed:
            raise PlotcastError("this Subscriber is closed; its board can still be read")
        seconds = threading.TIMEOUT_MAX if timeout is None else min(timeout, threading.TIMEOUT_MAX)
        return self._catalog.absorb(*self._receiver.take_news(seconds))

    def stats(self) -> SubscriberStats:
        return copy.copy(self._receiver.inbox.stats)

    def close(self) -> None:
        self._closed = True
        self._finalizer()

    def __enter__(self) -> "Subscriber":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _open(
        self,
        entry: ViewerEntry,
        claim: Claim | None,
        allow_code: bool | None,
        limits: Limits | None,
    ) -> None:
        limits, allow_code = resolve_limits(limits), environment.flag("allow_code", allow_code)
        registry = Registry()
        self._catalog = Catalog()
        self.board = Board(self._catalog)
        self._closed = False
        self._receiver = Receiver(
            registry, entry, claim or registry.claim(entry), limits, allow_code
        )
        self._finalizer = weakref.finalize(self, self._receiver.close)


class FrontSubscriber(Subscriber):
    """The Subscriber behind a front, which needs more than the public surface."""

    def __init__(self, entry: ViewerEntry, claim: Claim | None, allow_code: bool | None) -> None:
        self._open(entry, claim, allow_code, None)
        self.catalog = self._catalog
        self.subject = _describe(entry.selection)
        self.waiting_text = f"Waiting for data from {self.subject}"

    @property
    def expects_more(self) -> bool:
        ended = (worker.ended for worker in self.catalog.workers())
        return self._receiver.expects_more or not all(ended)


def _describe(selection: Selection) -> str:
    if selection.launch is not None:
        return "the job, which should make a plotcast.Publisher and log to it"
    named = [f"run {run!r}" for run in selection.runs] + list(map(repr, selection.addresses))
    return f"{' or '.join(named) or 'any run'} on this host"


def select(sources: tuple[str, ...]) -> Selection:
    for source in sources:
        if not isinstance(source, str) or not source:
            raise ValueError(f"a source is a run's name or an endpoint's address, not {source!r}")
        transport, separator, location = source.partition("://")
        if separator and (transport not in ("ipc", "inproc") or not location):
            raise ValueError(f"cannot connect to {source!r}; use ipc://PATH or inproc://NAME")
        if transport == "ipc" and len(location.encode()) > MAX_SOCKET_PATH:
            raise ValueError(f"{source!r} is longer than a socket's path can be")
    addresses = tuple(dict.fromkeys(source for source in sources if "://" in source))
    return Selection(runs=tuple(s for s in sources if s not in addresses), addresses=addresses)
