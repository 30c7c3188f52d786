"""The Publisher: the calls that a training job makes."""

import copy
import math
import os
import threading
import weakref
from collections.abc import Callable, Mapping, Sequence
from time import monotonic, perf_counter, time
from typing import Any

import msgspec

from plotcast import environment, notices
from plotcast.limits import Limits
from plotcast.plots import Scalar, StyleRule
from plotcast.plots.series import POINT_BYTES
from plotcast.plots.style import PLAIN, STYLES_NAME, Style, restyled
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
        record: "str | os.PathLike[str] | None" = None,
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
        self._reset(
            new_id(), resolve_options(run, worker, resume, viewer, record, limits, strict, network)
        )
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

    def image(
        self,
        name: str,
        image: Any,
        step: Any = None,
        *,
        layout: str | None = None,
        captions: Any = None,
        cmap: str | None = None,
        yuv: bool = False,
    ) -> None:
        """Show one image or a batch. `layout`, such as "NCHW", overrides the inferred one."""
        self._log_plot(Snapshots.image, name, step, image, layout, captions, cmap, yuv)

    def matrix(
        self,
        name: str,
        matrix: Any,
        step: Any = None,
        *,
        rows: Any = None,
        columns: Any = None,
        cmap: str | None = None,
    ) -> None:
        """Show a 2-D array, whose values arrive exactly. `rows` and `columns` are labels."""
        self._log_plot(Snapshots.matrix, name, step, matrix, rows, columns, cmap)

    def histogram(
        self,
        name: str,
        values: Any = None,
        step: Any = None,
        *,
        counts: Any = None,
        edges: Any = None,
    ) -> None:
        """Add the distribution of an array's values, or one that is binned already."""
        self._log_plot(Snapshots.histogram, name, step, values, counts, edges)

    def histograms(self, name: str, matrix: Any, step: Any = None, *, rows: Any = None) -> None:
        """Show a grid with a histogram of each row. `rows` are their labels."""
        self._log_plot(Snapshots.histograms, name, step, matrix, rows)

    def confusion(
        self, name: str, y_true: Any, y_pred: Any, step: Any = None, *, labels: Any = None
    ) -> None:
        """Show a confusion matrix of classes, strings or class scores."""
        self._log_plot(Snapshots.confusion, name, step, y_true, y_pred, labels)

    def curve(
        self,
        name: str,
        x: Any,
        y: Any = None,
        step: Any = None,
        *,
        labels: Any = None,
        xlabel: str | None = None,
        ylabel: str | None = None,
    ) -> None:
        """Show lines. `y` is one line's values, several rows of them, or a dict by label."""
        self._log_plot(Snapshots.curve, name, step, x, y, labels, xlabel, ylabel)

    def scatter(
        self,
        name: str,
        x: Any,
        y: Any = None,
        step: Any = None,
        *,
        color: Any = None,
        labels: Any = None,
        xlabel: str | None = None,
        ylabel: str | None = None,
    ) -> None:
        """Show points. `color` has a class or a float for each; `labels` names the classes."""
        self._log_plot(Snapshots.scatter, name, step, x, y, color, labels, xlabel, ylabel)

    def bars(self, name: str, x: Any, y: Any = None, step: Any = None) -> None:
        """Show bars with the labels `x` and the values `y`. Alone, `x` is a dict or the values."""
        self._log_plot(Snapshots.bars, name, step, x, y)

    def table(self, name: str, table: Any, step: Any = None, *, columns: Any = None) -> None:
        """Show a list of rows or of dicts, a dict of columns or of values, or a DataFrame."""
        self._log_plot(Snapshots.table, name, step, table, columns)

    def tensors(self, name: str, tensors: Any, step: Any = None) -> None:
        """Show the min, max, mean, std and non-finite count of each of some named tensors."""
        self._log_plot(Snapshots.tensors, name, step, tensors)

    def text(self, name: str, text: Any, step: Any = None) -> None:
        """Add an entry of plain text."""
        self._log_plot(Snapshots.text, name, step, text)

    def figure(self, name: str, figure: Any, step: Any = None) -> None:
        """Render a matplotlib Figure now, and show the picture. The figure stays open."""
        self._log_plot(Snapshots.figure, name, step, figure)

    def plot(self, name: str, plot: Any, step: Any = None) -> None:
        """Pickle `plot` now. The viewer calls `plot.draw(ax)`, or `plot(ax)`."""
        self._log_plot(Snapshots.plot, name, step, plot)

    def style(self, name: str, **options: Any) -> None:
        """Set how viewers draw the plots that `name`, or a glob, matches. None undoes an option.

        The options are smoothing, x, xscale, yscale, xlim, ylim, last, trend, panel, workers,
        history and cmap.
        """
        self._log(StyleRule.kind, name, None, self._put_style, options)

    def timed(self, name: str, step: Any = None) -> Timer:
        """Time a `with` block or a decorated function, as the series `time/<name>` in seconds."""
        series = f"time/{name}"
        return Timer(lambda seconds: self.scalar(series, seconds, step))

    def flush(self, timeout: float | None = 5.0) -> bool:
        """Wait until the recording and each viewer have all that was logged. False if not."""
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
                if recorder := self._sender.recorder:
                    counters.unrecorded = recorder.backlog.left_out[kind]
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
        self._styles: dict[str, Style] = {}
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

    def _log_plot(self, take: Callable[..., Taken], name: Any, step: Any, *what: Any) -> None:
        """A kind is named like its methods, here and in Snapshots."""
        self._log(take.__name__, name, step, self._put_plot, take, *what)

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

    def _put_style(self, kind: str, pattern: str, _: None, options: dict[str, Any]) -> None:
        with self._outbox.lock:
            known = self._styles.get(pattern, PLAIN)
            style = restyled(known, options)
            if style != known:  # so that it can be called in a loop
                rule = StyleRule(step=0, time=time(), pattern=pattern, style=style)
                self._outbox.register(STYLES_NAME, kind)
                self._outbox.put(STYLES_NAME, rule, None, explicit_step=False)
                self._styles[pattern] = style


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


def flush_all(timeout: float) -> None:
    """Flush this process's publishers, within `timeout` seconds in all."""
    deadline = monotonic() + timeout
    for publisher in list(_publishers.values()):
        publisher.flush(max(0, deadline - monotonic()))


def _after_fork() -> None:
    for token, publisher in list(_publishers.items()):
        closed = publisher._closed
        publisher._become_child(token, publisher._options)
        publisher._closed = closed


os.register_at_fork(after_in_child=_after_fork)
