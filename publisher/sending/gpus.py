"""Reads NVIDIA's GPUs through NVML."""

import contextlib
import os
from collections.abc import Callable
from typing import Any

from plotcast.support import notices
from plotcast.support.importing import import_late

# NVML's codes for a reading that this GPU, its MIG mode or its driver does not offer: not
# supported, no permission, and function not found.
_NOT_OFFERED = (3, 4, 13)


class Gpus:
    """Reads NVIDIA's GPUs, where nvidia-ml-py and a driver are there. It makes no CUDA context.

    A GPU that fails is warned about once, and the others are read all the same.
    """

    def __init__(self) -> None:
        self._handles: dict[int, Any] = {}
        self.totals: dict[int, float] = {}
        """The bytes of memory that each GPU has."""
        self._once = notices.Once()
        try:
            self._nvml = nvml = import_late("pynvml")
            nvml.nvmlInit()
            count = nvml.nvmlDeviceGetCount()
        except Exception:  # noqa: BLE001 (no package, no driver, or a driver that is unwell)
            return
        self._open(count)
        for index, handle in self._handles.items():
            with contextlib.suppress(Exception):  # `sample` warns of it.
                self.totals[index] = float(nvml.nvmlDeviceGetMemoryInfo(handle).total)

    def sample(self, only: str | None = None) -> dict[str, float]:
        values = {}
        for index, handle in self._handles.items():
            for name in [only] if only else _READINGS:
                try:
                    values[f"gpu{index}/{name}"] = float(_READINGS[name](self._nvml, handle))
                except Exception as error:  # noqa: BLE001 (it must not end the other metrics)
                    if getattr(error, "value", None) not in _NOT_OFFERED:
                        self._warn(index, error)
        return values

    def users(self, index: int) -> list[int]:
        """Returns the pids of the processes that compute on a GPU, as far as the driver says."""
        with contextlib.suppress(Exception):
            running = self._nvml.nvmlDeviceGetComputeRunningProcesses(self._handles[index])
            return [process.pid for process in running]
        return []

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
