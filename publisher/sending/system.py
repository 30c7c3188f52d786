"""Samples a process's and its host's use of CPU, memory, disk, network and GPUs.

One thread does that for all Publishers of the process. It starts after a delay, so a job that is
over by then need not import psutil.
"""

import contextlib
import os
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

from plotcast.store.activity import Memory
from plotcast.support import notices
from plotcast.support.allowance import Allowance
from plotcast.support.cgroups import MemoryGroup, count_oom_kills
from plotcast.support.importing import import_late
from plotcast.support.platforms import at_fork

_CORE_SHARE = 0.0005
_DELAY_SECONDS, _LAST_SAMPLE_SECONDS = 0.3, 0.05
# The rest between two samples grows with the job's age, so that its recording stays small.
_SHORTEST_REST_SECONDS, _LONGEST_REST_SECONDS, _RESTS_PER_AGE = 1.0, 60.0, 30
_FULL_SHARE = 0.9
# NVML's codes for a reading that this GPU, its MIG mode or its driver does not offer: not
# supported, no permission, and function not found.
_NOT_OFFERED = (3, 4, 13)


class SystemSample(NamedTuple):
    time: float
    values: dict[str, float]
    memory: Memory
    is_memory_news: bool
    """Memory has become nearly full, or has ceased to be."""


class Subscription:
    """One sender's share of the samples. `disk` is a directory on the disk to report on."""

    def __init__(self, pid: int, disk: str) -> None:
        self.pid, self.disk, self.began = pid, disk, time.monotonic()
        self.samples: deque[SystemSample] = deque(maxlen=1000)
        self.due, self.was_full = self.began + _DELAY_SECONDS, False
        self._sampler: _Sampler | None = None

    def start(self) -> None:
        global _sampler
        with _lock, contextlib.suppress(RuntimeError):  # no thread is to be had, as at exit
            self._sampler = _sampler = _sampler or _Sampler(self.pid)
            _sampler.subscriptions += (self,)
            _sampler.changed.set()

    def close(self) -> None:
        global _sampler
        with _lock:
            if (sampler := self._sampler) is None:
                return
            sampler.subscriptions = tuple(s for s in sampler.subscriptions if s is not self)
            self._sampler = None
            if sampler.subscriptions:
                return
            sampler.is_over, _sampler = True, None
            sampler.changed.set()
        sampler.thread.join(_LAST_SAMPLE_SECONDS)


class _Sampler:
    def __init__(self, pid: int) -> None:
        self.subscriptions: tuple[Subscription, ...] = ()
        self.changed, self.is_over = threading.Event(), False
        self._pid, self._allowance = pid, Allowance(_CORE_SHARE, longest=_LONGEST_REST_SECONDS)
        self._before = time.monotonic()
        self._totals = {"cpu": 100 * time.process_time()} if pid == os.getpid() else {}
        self.thread = threading.Thread(target=self._run, name="plotcast-system", daemon=True)
        self.thread.start()

    def _run(self) -> None:
        try:
            if self._wait():
                self._sample_until_over()
        except Exception as error:  # noqa: BLE001 (training must go on, whatever happened)
            if not self.is_over:
                notices.warn(f"cannot sample the system: {notices.describe(error)}")

    def _wait(self) -> bool:
        """Waits until some subscription is due, and returns whether sampling is to go on."""
        while not self.is_over:
            due = min((own.due for own in self.subscriptions), default=time.monotonic() + 1)
            if not self.changed.wait(max(due - time.monotonic(), self._allowance.wait)):
                return True
            self.changed.clear()
        return False

    def _sample_until_over(self) -> None:
        psutil = import_late("psutil")
        with contextlib.suppress(psutil.NoSuchProcess):  # An agent outlives its process.
            process, group, gpus = psutil.Process(self._pid), MemoryGroup(), Gpus()
            self._sample(psutil, process, group, gpus)  # The first is dearer than the rest will be.
            while self._wait():
                cpu = time.thread_time()
                self._sample(psutil, process, group, gpus)
                self._allowance.spend(time.thread_time() - cpu)

    def _sample(self, psutil: Any, process: Any, group: MemoryGroup, gpus: "Gpus") -> None:
        now, host, in_group = time.monotonic(), psutil.virtual_memory(), group.used()
        values = {"memory": process.memory_info().rss, "host/memory": host.total - host.available}
        if in_group is not None:
            values["cgroup/memory"] = in_group
        earlier, self._totals = self._totals, _totals(psutil, process)
        values |= {
            name: max(0, total - earlier[name]) / (now - self._before)
            for name, total in self._totals.items()
            if name in earlier
        } | gpus.sample()
        share = max(host.percent / 100, (in_group or 0) / group.limit if group.limit else 0)
        memory, self._before = Memory(share, group.events, count_oom_kills(group.events)), now
        is_full = share > _FULL_SHARE
        for own in (own for own in self.subscriptions if own.due < now + _DELAY_SECONDS):
            disk = {}
            with contextlib.suppress(OSError):
                disk["disk/free"] = psutil.disk_usage(own.disk).free
            own.samples.append(
                SystemSample(time.time(), values | disk, memory, is_full != own.was_full)
            )
            rest = max(_SHORTEST_REST_SECONDS, (now - own.began) / _RESTS_PER_AGE)
            own.due, own.was_full = now + min(_LONGEST_REST_SECONDS, rest), is_full


def _totals(psutil: Any, process: Any) -> dict[str, float]:
    """Returns the counters whose rates are reported."""
    is_own = process.pid == os.getpid()  # Then there is a finer clock.
    totals = {"cpu": 100 * (time.process_time() if is_own else sum(process.cpu_times()[:2]))}
    with contextlib.suppress(psutil.Error, OSError, AttributeError, ValueError):
        disk = process.io_counters()
        totals |= {"disk/read": disk.read_bytes, "disk/written": disk.write_bytes}
    with contextlib.suppress(psutil.Error, OSError):
        cards = [card for name, card in psutil.net_io_counters(pernic=True).items() if name != "lo"]
        totals["network/sent"] = sum(card.bytes_sent for card in cards)
        totals["network/received"] = sum(card.bytes_recv for card in cards)
    return totals


class Gpus:
    """Reads NVIDIA's GPUs, where nvidia-ml-py and a driver are there. It makes no CUDA context.

    A GPU that fails is warned about once, and the others are read all the same.
    """

    def __init__(self) -> None:
        self._handles: dict[int, Any] = {}
        self._once = notices.Once()
        try:
            self._nvml = nvml = import_late("pynvml")
            nvml.nvmlInit()
            count = nvml.nvmlDeviceGetCount()
        except Exception:  # noqa: BLE001 (no package, no driver, or a driver that is unwell)
            return
        self._open(count)

    def sample(self) -> dict[str, float]:
        values = {}
        for index, handle in self._handles.items():
            for name, read in _READINGS.items():
                try:
                    values[f"gpu{index}/{name}"] = float(read(self._nvml, handle))
                except Exception as error:  # noqa: BLE001 (it must not end the other metrics)
                    if getattr(error, "value", None) not in _NOT_OFFERED:
                        self._warn(index, error)
        return values

    def _open(self, count: int) -> None:
        indices, uuids = _visible(count)
        failures = {}
        for index in range(count) if uuids else indices:
            try:
                handle = self._nvml.nvmlDeviceGetHandleByIndex(index)
                if index in indices or self._uuid_of(handle).startswith(uuids):
                    self._handles[index] = handle
            except Exception as error:  # noqa: BLE001 (the next GPU may be well)
                failures[index] = error
        if len(self._handles) < len(indices) + len(uuids):  # else they are other jobs' GPUs
            for index, failure in failures.items():
                self._warn(index, failure)

    def _uuid_of(self, handle: Any) -> str:
        return os.fsdecode(self._nvml.nvmlDeviceGetUUID(handle))

    def _warn(self, index: int, error: Exception) -> None:
        self._once.warn(
            index,
            f"cannot read GPU {index} ({notices.describe(error)}), so system metrics of it are "
            "missing; check it with nvidia-smi",
        )


_READINGS: dict[str, Callable[[Any, Any], float]] = {
    "utilization": lambda nvml, gpu: nvml.nvmlDeviceGetUtilizationRates(gpu).gpu,
    "memory": lambda nvml, gpu: nvml.nvmlDeviceGetMemoryInfo(gpu).used,
    "power": lambda nvml, gpu: nvml.nvmlDeviceGetPowerUsage(gpu) / 1000,
    "temperature": lambda nvml, gpu: nvml.nvmlDeviceGetTemperature(gpu, nvml.NVML_TEMPERATURE_GPU),
}


def _visible(count: int) -> tuple[list[int], tuple[str, ...]]:
    """Returns the GPUs that the job may use: those given by index, and the starts of UUIDs."""
    chosen = os.environ.get("CUDA_VISIBLE_DEVICES")
    if chosen is None or "MIG-" in chosen:
        return list(range(count)), ()
    words = [word.strip() for word in chosen.split(",")]
    indices = [index for index in range(count) if str(index) in words]
    return indices, tuple(word for word in words if word.startswith("GPU-"))


def _after_fork() -> None:
    global _sampler, _lock
    _sampler, _lock = None, threading.Lock()


_sampler: _Sampler | None = None
_lock = threading.Lock()
at_fork(after_in_child=_after_fork)
