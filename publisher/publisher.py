"""The Publisher: the calls that a training job makes."""

import copy
import math
import os
import threading
import weakref
from collections.abc import Callable, Mapping, Sequence
from time import perf_counter, time
from typing import Any

import msgspec

from plotcast import environment, notices
from plotcast.limits import Limits
from plotcast.plots import Confusion, Custom, Histogram, Image, Matrix, Scalar
from plotcast.plots.series import POINT_BYTES
from plotcast.publisher import lifecycle
from plotcast.publisher.options import Options, resolve_options
from plotcast.publisher.outbox import Outbox, QueueFullError, pack_point
from plotcast.publisher.refusals import Refusals
from plotcast.publisher.sender import Sender
from plotcast.publisher.snapshots import Snapshots, Taken
from plotcast.publisher.stats import KindStats
from plotcast.publisher.timer import Timer
from plotcast.publisher.values import PLAIN_NUMBERS, flatten, to_float, to_name, to_step
from plotcast.transport.identity import new_id
from plotcast.transport.network import Multicast, Paths, resolve_network
from plotcast.transport.sockets import Endpoint


class Publisher:
    """Publishes one worker's plots. Any thread may call it, and no logging call waits.

    A value that cannot be plotted is counted and warned about once per name; with `strict=True`
    it raises RejectedError. An omitted `step` is that plot's last step plus 1, from 0. A process
    that inherits a Publisher, by fork or by pickle, publishes as a worker of its own.
    """

    def __init__(
        self,
        run: str | None = None,
        *,
        worker: str | int | None = None,
        resume: bool | None = None,
        viewer: str | None = None,
        listen: str | None = None,
        connect: str | Sequence[str] | None = None,
        multicast: Multicast | bool | None = None,
        key: Paths | None = None,
        limits: Limits | None = None,
        strict: bool | None = None,
    ) -> None:
        network = resolve_network(
            listen=environment.text("listen") if listen is None else listen,
            publish_to=(environment.text("connect") or ()) if connect is None else connect,
            multicast=multicast,
            key=key,
        )
        self._reset(new_id(), resolve_options(run, worker, resume, viewer, limits, strict, network))
        self._start()

    def scalar(self, name: str, value: Any, step: Any = None) -> None:
        """Add a point to the series `name`."""
        # The hot path. Outbox explains it; anything unusual raises and takes the slow one.
        outbox = self._outbox
        try:
            buffer = outbox.fast[name]
            if type(value) is not float and type(value) not in PLAIN_NUMBERS:
                value = to_float(value)
            if step is None:
                buffer += pack_point(0, value, -time())
            else:
                buffer += pack_point(step, value, time())
        except Exception:  # noqa: BLE001
            self._log(Scalar.kind, name, step, self._put_point, value)
            return
        if outbox.allowance > 0:
            outbox.allowance -= 1
        else:
            outbox.attend()

    def scalars(self, values: Mapping[str, Any], step: Any = None) -> None:
        """Add a point to several series. `{"val": {"acc": 1}}` is the series `val/acc`."""
        try:
            if not isinstance(values, Mapping):
                raise ValueError("scalars() takes a dict of names and values")
            entries = list(flatten(values))
        except Exception as error:  # noqa: BLE001
            self._refuse(Scalar.kind, type(values).__name__, error)
            return
        for name, value in entries:
            self.scalar(name, value, step)

    def image(self, name: str, image: Any, step: Any = None, *, layout: str | None = None) -> None:
        """Show one image or a batch. `layout`, such as "NCHW", overrides the inferred one."""
        self._log(Image.kind, name, step, self._put_plot, Snapshots.image, image, layout)

    def matrix(
        self, name: str, matrix: Any, step: Any = None, *, rows: Any = None, columns: Any = None
    ) -> None:
        """Show a 2-D array, whose values arrive exactly. `rows` and `columns` are labels."""
        self._log(Matrix.kind, name, step, self._put_plot, Snapshots.matrix, matrix, rows, columns)

    def histogram(self, name: str, values: Any, step: Any = None) -> None:
        """Add the distribution of an array's values. Non-finite ones are counted apart."""
        self._log(Histogram.kind, name, step, self._put_plot, Snapshots.histogram, values)

    def confusion(
        self, name: str, y_true: Any, y_pred: Any, step: Any = None, *, labels: Any = None
    ) -> None:
        """Show a confusion matrix of classes, strings or class scores."""
        take = Snapshots.confusion
        self._log(Confusion.kind, name, step, self._put_plot, take, y_true, y_pred, labels)

    def plot(self, name: str, plot: Any, step: Any = None) -> None:
        """Pickle `plot` now. The viewer calls `plot.draw(ax)`, or `plot(ax)`."""
        self._log(Custom.kind, name, step, self._put_plot, Snapshots.plot, plot)

    def timed(self, name: str, step: Any = None) -> Timer:
        """Time a `with` block or a decorated function, as the series `time/<name>` in seconds."""
        series = f"time/{name}"
        return Timer(lambda seconds: self.scalar(series, seconds, step))

    def flush(self, timeout: float | None = 5.0) -> bool:
        """Wait until each viewer has all that was logged. False if one does not, in time."""
        if self._sender is None:
            return not any(stats.dropped for stats in self._outbox.stats.values())
        return self._sender.flush(math.inf if timeout is None else timeout)

    def close(self) -> None:
        """Deliver what is left, waiting at most 2 s. Exit does this too."""
        self._closed = True
        if self._sender is not None:
            self._sender.begin_close()
            self._sender.wait_closed()

    def stats(self) -> dict[str, KindStats]:
        """Counters for each plot kind, by the name of its method."""
        with self._outbox.lock:
            stats = {kind: copy.copy(counters) for kind, counters in self._outbox.stats.items()}
            waiting = self._outbox.waiting_points()
        stats[Scalar.kind].count += waiting
        stats[Scalar.kind].bytes += waiting * POINT_BYTES
        if self._sender is not None:
            for kind, counters in stats.items():
                counters.skipped = self._sender.audience.skipped[kind]
        return stats

    @property
    def endpoints(self) -> tuple[Endpoint, ...]:
        """Waits for multicast binds that are under way, at most 10 s."""
        sender = self._start()
        return (*sender.enrolment.endpoints, *sender.outreach.endpoints()) if sender else ()

    def __enter__(self) -> "Publisher":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return _inherit, (self._token, self._options)

    def __repr__(self) -> str:
        return f"<plotcast.Publisher run={self._options.run!r} worker={self._options.worker!r}>"

    def _reset(self, token: str, options: Options) -> None:
        self._token = token
        self._options = options
        self._refusals = Refusals(options.strict)
        self._outbox = Outbox(options.limits, wake=lambda: None)  # stands in until the start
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
                    self._refusals.closed(kind, name)
                return
            put(kind, to_name(name), None if step is None else to_step(step), *what)
        except Exception as error:  # noqa: BLE001 (nothing that is logged may end training)
            self._refuse(kind, name, error)

    def _refuse(self, kind: str, name: object, error: Exception) -> None:
        if self._options.disabled:
            return
        with self._outbox.lock:
            stats = self._outbox.stats[kind]
            stats.dropped += isinstance(error, QueueFullError)
            stats.rejected += not isinstance(error, QueueFullError)
        if isinstance(error, QueueFullError):
            self._refusals.dropped(kind, name, error)
        else:
            self._refusals.reject(kind, name, error)

    def _put_point(self, kind: str, name: str, step: int | None, value: Any) -> None:
        point = pack_point(step or 0, to_float(value), -time() if step is None else time())
        self._outbox.put_point(name, point)

    def _put_plot(
        self, kind: str, name: str, step: int | None, take: Callable[..., Taken], *what: Any
    ) -> None:
        started = perf_counter()
        plot, slot = take(self._snapshots, step or 0, *what)
        self._outbox.register(name, kind)
        self._outbox.put(name, plot, slot, explicit_step=step is not None)
        self._outbox.stats[kind].seconds += perf_counter() - started


_publishers: "weakref.WeakValueDictionary[str, Publisher]" = weakref.WeakValueDictionary()
# Kept between the tasks of a pool, so that a process is one worker and not one per task.
_unpickled: list[Publisher] = []


def _inherit(token: str, options: Options) -> Publisher:
    publisher = _publishers.get(token)
    if publisher is None:
        publisher = Publisher.__new__(Publisher)
        publisher._become_child(token, options)
        _unpickled.append(publisher)
    return publisher


def _after_fork() -> None:
    for token, publisher in list(_publishers.items()):
        closed = publisher._closed
        publisher._become_child(token, publisher._options)
        publisher._closed = closed


os.register_at_fork(after_in_child=_after_fork)
