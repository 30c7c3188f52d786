"""Starts the threads that sample stacks and system metrics, and hands their news to the sender."""

import contextlib
import itertools
import os
import threading
import time
from collections import Counter, deque
from collections.abc import Mapping

import msgspec

from plotcast.plots import Scalar
from plotcast.plots.series import POINT_STRUCT, SYSTEM_PREFIX
from plotcast.publisher.options import Options
from plotcast.publisher.sending.outbox import Outbox
from plotcast.store.attributes import Attribute, Attributes
from plotcast.store.store import Store
from plotcast.store.tally import Tally
from plotcast.support import notices
from plotcast.support.importing import import_late
from plotcast.support.platforms import at_fork

_SYSTEM_DELAY_SECONDS = 0.3  # a job that is over by then need not import psutil
_LAST_WORD_SECONDS = 0.05
_MOST_BUDGETS = 4  # more publishers than that in one process share so many budgets of CPU time

_sampling: set["Monitors"] = set()
at_fork(after_in_child=_sampling.clear)


class Monitors:
    def __init__(self, options: Options, outbox: Outbox) -> None:
        self.hang_after = options.hang_after
        self.disk = os.path.dirname(options.record or "") or "."
        self.is_rank = bool(options.job or options.worker != "0" or "RANK" in os.environ)
        self.began = time.monotonic(), {"cpu": 100 * time.process_time()}
        self.unmoved: object = outbox.progress
        self._options, self._outbox = options, outbox
        self._attributes: Attributes = {}
        self._revisions = itertools.count(1)
        self._metrics: deque[tuple[float, Mapping[str, float]]] = deque(maxlen=1000)
        self._counts: Counter[str] = Counter()
        self._stopped = threading.Event()
        self._running = threading.Lock()  # waiting for it costs half as much as for an Event
        self._running.acquire()
        self._threads: list[threading.Thread] = []
        self.follow_this_thread()

    def follow_this_thread(self) -> None:
        clock = None
        with contextlib.suppress(AttributeError, OSError):
            clock = time.pthread_getcpuclockid(threading.get_ident())
        self.trainer = threading.current_thread(), clock

    @property
    def budget(self) -> float:
        """The share of a sampler's usual CPU time that it may use."""
        return min(1.0, _MOST_BUDGETS / max(1, len(_sampling)))

    def progress(self) -> object:
        return self._outbox.progress

    def tell(self, key: str, value: object, *, only_if_killed: bool = False) -> None:
        news = {key: Attribute(next(self._revisions), msgspec.msgpack.encode(value))}
        if key != "profile" and (journal := self._outbox.journal.files):  # it changes slowly
            journal.describe(news)
        if not only_if_killed:
            self._attributes.update(news)

    def add_metrics(self, values: Mapping[str, float]) -> None:
        self._metrics.append((time.time(), values))

    def start(self) -> None:
        """A child process has neither: it is most likely a data loader's."""
        options = self._options
        for name, is_on in (("stacks", options.stacks), ("system", options.system)):
            if is_on and not options.parent:
                thread = threading.Thread(
                    target=self._run, args=[name], name=f"plotcast-{name}", daemon=True
                )
                with contextlib.suppress(RuntimeError):  # no thread is to be had, as at exit
                    thread.start()
                    self._threads.append(thread)
                    _sampling.add(self)

    def stop(self) -> None:
        _sampling.discard(self)
        if not self._stopped.is_set():
            self._stopped.set()
            self._running.release()
        while self._threads:
            self._threads.pop().join(_LAST_WORD_SECONDS)

    def pour(self, store: Store, publisher: str) -> None:
        """Only the Store's thread may call this."""
        if news := {key: self._attributes.pop(key) for key in list(self._attributes)}:
            store.liveness.describe(publisher, news)
        while self._metrics:
            moment, values = self._metrics.popleft()
            for name, value in values.items():
                index, self._counts[name] = self._counts[name], self._counts[name] + 1
                tally = Tally(SYSTEM_PREFIX + name, Scalar.kind, index + 1, 0, index + 1)
                point = memoryview(POINT_STRUCT.pack(index, value, moment))
                store.add_points(publisher, tally, point, index, index + 1, None)

    def _rest(self, seconds: float) -> bool:
        """True once it is stopped."""
        if has_stopped := self._running.acquire(timeout=seconds):
            self._running.release()
        return has_stopped

    def _run(self, name: str) -> None:
        try:
            if not self._stopped.wait(_SYSTEM_DELAY_SECONDS if name == "system" else 0.01):
                module = import_late(f"plotcast.publisher.monitors.{name}")
                getattr(module, f"watch_{name}")(self, self._rest)
        except Exception as error:  # noqa: BLE001 (training must go on, whatever happened)
            if not self._stopped.is_set():
                notices.warn(f"cannot sample the {name}: {notices.describe(error)}")
