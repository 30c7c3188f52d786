"""What lies under a Publisher's calls: its start, its children, and the guard around each value."""

import os
import threading
import weakref
from collections.abc import Callable
from time import monotonic, perf_counter, time
from typing import Any

import msgspec

from plotcast import notices
from plotcast.plots import StyleRule
from plotcast.plots.style import PLAIN, STYLES_NAME, Style, restyled
from plotcast.publisher import lifecycle
from plotcast.publisher.convert.snapshots import Snapshots, Taken
from plotcast.publisher.convert.values import to_float, to_name, to_step
from plotcast.publisher.monitors.hooks import Hook
from plotcast.publisher.monitors.timer import Totals
from plotcast.publisher.options import Options
from plotcast.publisher.rejections import Rejections
from plotcast.publisher.sending.outbox import Outbox, QueueFullError, pack_point
from plotcast.publisher.sending.sender import Sender


class Core:
    """The base of Publisher. Its members start with `_` to keep them out of that one's surface."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _inherit, (type(self), self._token, self._options)

    def _reset(self, token: str, options: Options) -> None:
        self._token = token
        self._options = options
        self._rejections = Rejections(options.strict)
        self._outbox = Outbox(options.limits, wake=lambda: None)  # stands in until the start
        self._styles: dict[str, Style] = {}
        self._totals = Totals(options.limits.plots)
        self._hooks: list[Hook] = []
        self._sender: Sender | None = None
        self._starting = threading.RLock()
        self._closed = options.disabled
        _publishers[token] = self

    def _start(self) -> Sender | None:
        """A child process starts at its first call, since most children never log."""
        with self._starting:
            if self._sender is None and not self._closed:
                try:
                    self._attach(Sender(self._options))
                except Exception as error:  # noqa: BLE001 (out of descriptors or threads, say)
                    self._closed = True
                    notices.warn(f"cannot publish: {notices.describe(error)}; training goes on")
            return self._sender

    def _attach(self, sender: Sender) -> None:
        outbox, identity = sender.outbox, sender.identity
        self._options = msgspec.structs.replace(
            self._options, worker=identity.worker, launch=identity.launch
        )
        largest_frame = self._options.limits.largest_frame
        self._snapshots = Snapshots(
            sender.slots, sender.copier, largest_frame, outbox.has_room_for_unbinned
        )
        self._outbox, self._sender = outbox, sender
        lifecycle.close_at_exit(sender)
        weakref.finalize(self, sender.begin_close).atexit = False

    def _become_child(self, token: str, options: Options) -> None:
        parent = options.parent or options.worker
        worker = f"{parent}.{os.getpid()}"
        network = msgspec.structs.replace(options.network, listen=None)  # the parent has the port
        changes = {"worker": worker, "parent": parent, "viewer": None, "network": network}
        self._reset(token, msgspec.structs.replace(options, **changes))

    def _log(self, kind: str, name: Any, step: Any, put: Callable[..., None], *what: Any) -> None:
        if self._options.disabled:
            return
        try:
            if not (self._sender or self._start()) or not self._outbox.is_open:
                self._outbox.stats[kind].dropped += 1
                if self._closed:  # a sender that failed has made its one report
                    self._rejections.closed(kind, name)
                return
            put(kind, to_name(name), None if step is None else to_step(step), *what)
        except Exception as error:  # noqa: BLE001 (nothing that is logged may end training)
            self._reject(kind, name, error)

    def _log_plot(self, take: Callable[..., Taken], name: Any, step: Any, *what: Any) -> None:
        """A kind is named like its methods, in Publisher and in Snapshots."""
        kind = take.__name__
        # A call finds the caches cold, and then each function that it enters costs microseconds.
        if self._sender and self._outbox.is_open and self._outbox.knows(name, step):
            try:
                self._put_plot(kind, name, step, take, what)
            except Exception as error:  # noqa: BLE001 (nothing that is logged may end training)
                self._reject(kind, name, error)
        else:
            self._log(kind, name, step, self._put_plot, take, what)

    def _reject(self, kind: str, name: object, error: Exception) -> None:
        if self._options.disabled:
            return
        with self._outbox.lock:
            stats = self._outbox.stats[kind]
            stats.dropped += isinstance(error, QueueFullError)
            stats.rejected += not isinstance(error, QueueFullError)
        if isinstance(error, QueueFullError):
            self._rejections.dropped(kind, name, error)
        else:
            self._rejections.reject(kind, name, error)

    def _put_point(self, kind: str, name: str, step: int | None, value: Any) -> None:
        point = pack_point(step or 0, to_float(value), -time() if step is None else time())
        self._outbox.put_point(name, point)

    def _put_plot(
        self, kind: str, name: str, step: int | None, take: Callable[..., Taken], what: Any
    ) -> None:
        started = perf_counter()
        plot, slot = take(self._snapshots, step or 0, *what)
        self._outbox.put(name, kind, plot, slot, step is not None, perf_counter() - started)

    def _put_style(self, kind: str, pattern: str, _: None, options: dict[str, Any]) -> None:
        with self._outbox.lock:
            known = self._styles.get(pattern, PLAIN)
            style = restyled(known, options)
            if style != known:  # so that it can be called in a loop
                rule = StyleRule(step=0, time=time(), pattern=pattern, style=style)
                self._outbox.put(STYLES_NAME, kind, rule, None, has_step=False, seconds=0.0)
                self._styles[pattern] = style


_publishers: "weakref.WeakValueDictionary[str, Core]" = weakref.WeakValueDictionary()
# Kept between the tasks of a pool, so that a process is one worker and not one per task.
_unpickled: list[Core] = []


def _inherit(kind: type[Core], token: str, options: Options) -> Core:
    publisher = _publishers.get(token)
    if publisher is None:
        publisher = kind.__new__(kind)
        publisher._become_child(token, options)
        _unpickled.append(publisher)
    return publisher


def flush_all(timeout: float) -> None:
    """Flush this process's publishers, within `timeout` seconds in all."""
    deadline = monotonic() + timeout
    for publisher in list(_publishers.values()):
        if publisher._sender is not None:
            publisher._sender.flush(max(0, deadline - monotonic()))


def _after_fork() -> None:
    for token, publisher in list(_publishers.items()):
        closed = publisher._closed
        publisher._become_child(token, publisher._options)
        publisher._closed = closed


os.register_at_fork(after_in_child=_after_fork)
