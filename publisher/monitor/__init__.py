"""What watches a process: its stack, its use of resources, and its pauses to collect garbage.

Nothing here imports the Publisher or its sender. The samplers only report facts, and readers work
out from those whether the job hangs or straggles.

`Monitors` runs each sampler on a thread of its own, and keeps its reports until they are collected.
The samplers' modules are imported on those threads, so that they add nothing to a job's start.
"""

import contextlib
import itertools
import os
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Mapping

import msgspec

from plotcast.plots import Scalar
from plotcast.plots.series import POINT_STRUCT, SYSTEM_PREFIX
from plotcast.publisher.options import Options
from plotcast.store.attributes import Attribute, Attributes
from plotcast.store.store import Store
from plotcast.store.tally import Tally
from plotcast.support import notices
from plotcast.support.importing import import_late
from plotcast.support.platforms import at_fork

# Each sampler starts after this delay. A job that is over by then need not import psutil.
_DELAY_SECONDS = {"stacks": 0.01, "system": 0.3}
_LAST_REPORT_SECONDS = 0.05
_MOST_BUDGETS = 4  # however many Monitors a process has, together they cost no more than this many

_sampling: set["Monitors"] = set()
at_fork(after_in_child=_sampling.clear)


class Monitors:
    """The sampling threads of one worker, and the reports that they have made.

    `progress` returns something that changes whenever the job logs. `preserve` puts attributes
    where they outlive a kill, and may be called from any thread.
    """

    def __init__(
        self,
        options: Options,
        progress: Callable[[], object],
        preserve: Callable[[Attributes], None],
    ) -> None:
        self.hang_after = options.hang_after
        self.disk = os.path.dirname(options.record or "") or "."
        """A directory on the disk whose free space is reported."""
        self.is_rank = bool(options.job or options.worker != "0" or "RANK" in os.environ)
        self.began, self.cpu_at_start = time.monotonic(), time.process_time()
        self.progress, self.progress_at_start = progress, progress()
        self._preserve = preserve
        wanted = {"stacks": options.stacks, "system": options.system}
        # A child process is not sampled, since it is most likely a data loader's.
        self._samplers = [name for name, is_on in wanted.items() if is_on and not options.parent]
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
        """Makes the calling thread the one whose stack and CPU clock are sampled."""
        clock = None
        with contextlib.suppress(AttributeError, OSError):
            clock = time.pthread_getcpuclockid(threading.get_ident())
        self.trainer = threading.current_thread(), clock

    def start(self) -> None:
        for name in self._samplers:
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
            self._threads.pop().join(_LAST_REPORT_SECONDS)

    def pour(self, store: Store, publisher: str) -> None:
        """Moves the waiting reports into the Store. Only the Store's thread may call this."""
        if news := {key: self._attributes.pop(key) for key in list(self._attributes)}:
            store.liveness.describe(publisher, news)
        while self._metrics:
            moment, values = self._metrics.popleft()
            for name, value in values.items():
                index, self._counts[name] = self._counts[name], self._counts[name] + 1
                tally = Tally(SYSTEM_PREFIX + name, Scalar.kind, index + 1, 0, index + 1)
                point = memoryview(POINT_STRUCT.pack(index, value, moment))
                store.add_points(publisher, tally, point, index, index + 1, None)

    # The rest is for the samplers.

    @property
    def budget(self) -> float:
        """The share of its usual CPU time that a sampler may use."""
        return min(1.0, _MOST_BUDGETS / max(1, len(_sampling)))

    def rest(self, seconds: float) -> bool:
        """Waits that long, and returns whether sampling is to go on."""
        if has_stopped := self._running.acquire(timeout=seconds):
            self._running.release()
        return not has_stopped

    def report(
        self, key: str, value: object, *, is_sent: bool = True, is_kept: bool = True
    ) -> None:
        """Sets an attribute. It is sent to viewers, and kept in case the process is killed."""
        news = {key: Attribute(next(self._revisions), msgspec.msgpack.encode(value))}
        if is_kept:
            self._preserve(news)
        if is_sent:
            self._attributes.update(news)

    def add_metrics(self, values: Mapping[str, float]) -> None:
        self._metrics.append((time.time(), values))

    def _run(self, name: str) -> None:
        try:
            if not self._stopped.wait(_DELAY_SECONDS[name]):
                import_late(f"{__name__}.{name}").watch(self)
        except Exception as error:  # noqa: BLE001 (training must go on, whatever happened)
            if not self._stopped.is_set():
                notices.warn(f"cannot sample the {name}: {notices.describe(error)}")
