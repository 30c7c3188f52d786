"""Samples the worker's and its host's use of CPU, memory, disk, network and GPUs."""

import contextlib
import os
import time
from collections.abc import Callable
from typing import Any

import psutil

from plotcast.publisher.monitor import Monitors
from plotcast.store.activity import Memory
from plotcast.support import notices
from plotcast.support.allowance import Allowance
from plotcast.support.cgroups import MemoryGroup, count_oom_kills
from plotcast.support.importing import import_late

_CORE_SHARE = 0.0005
# The rest between two samples grows with the job's age, so that its recording stays small.
_SHORTEST_REST_SECONDS, _LONGEST_REST_SECONDS, _RESTS_PER_AGE = 1.0, 60.0, 30
_FULL_SHARE = 0.9
# NVML's codes for a reading that this GPU, its MIG mode or its driver does not offer: not
# supported, no permission, and function not found.
_NOT_OFFERED = (3, 4, 13)


def watch(monitors: Monitors) -> None:
    """Samples until `monitors` is stopped."""
    process, group, gpus = psutil.Process(), MemoryGroup(), Gpus()
    allowance, began = Allowance(_CORE_SHARE), monitors.began
    totals = {"cpu": 100 * monitors.cpu_at_start}
    before, rest, was_full = began, 0.0, False
    while monitors.rest(rest):
        now, cpu = time.monotonic(), time.thread_time()
        host, in_group = psutil.virtual_memory(), group.used()
        values = {"memory": process.memory_info().rss, "host/memory": host.total - host.available}
        if in_group is not None:
            values["cgroup/memory"] = in_group
        with contextlib.suppress(OSError):
            values["disk/free"] = psutil.disk_usage(monitors.disk).free
        earlier, totals = totals, _totals(process)
        rates = {
            name: max(0, total - earlier[name]) / (now - before)
            for name, total in totals.items()
            if name in earlier
        }
        monitors.add_metrics(rates | values | gpus.sample())
        share = max(host.percent / 100, (in_group or 0) / group.limit if group.limit else 0)
        memory = Memory(share, group.events, count_oom_kills(group.events))
        is_full = share > _FULL_SHARE
        monitors.report("memory", memory, is_sent=is_full != was_full)
        if before != began:  # the first sample is dearer than the rest will be
            allowance.spend(time.thread_time() - cpu)
        rest = max(_SHORTEST_REST_SECONDS, (now - began) / _RESTS_PER_AGE, allowance.wait)
        rest = max(allowance.wait, min(_LONGEST_REST_SECONDS, rest / monitors.budget))
        before, was_full = now, is_full


def _totals(process: psutil.Process) -> dict[str, float]:
    """Returns the counters whose rates are reported."""
    totals = {"cpu": 100 * time.process_time()}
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
