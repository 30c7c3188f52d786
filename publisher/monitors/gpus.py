"""NVIDIA's GPUs, where nvidia-ml-py and a driver are there. It makes no CUDA context."""

import contextlib
import os
from collections.abc import Callable
from typing import Any

from plotcast.importing import import_late


class Gpus:
    def __init__(self) -> None:
        self._handles: dict[int, Any] = {}
        with contextlib.suppress(Exception):  # no package, no driver, or a driver that is unwell
            self._nvml = nvml = import_late("pynvml")
            nvml.nvmlInit()
            for index in range(nvml.nvmlDeviceGetCount()):
                handle = nvml.nvmlDeviceGetHandleByIndex(index)
                if _is_visible(index, os.fsdecode(nvml.nvmlDeviceGetUUID(handle))):
                    self._handles[index] = handle

    def sample(self) -> dict[str, float]:
        values = {}
        for index, handle in self._handles.items():
            for name, read in _READINGS.items():
                with contextlib.suppress(self._nvml.NVMLError):  # not every GPU has each
                    values[f"gpu{index}/{name}"] = float(read(self._nvml, handle))
        return values


_READINGS: dict[str, Callable[[Any, Any], float]] = {
    "utilization": lambda nvml, gpu: nvml.nvmlDeviceGetUtilizationRates(gpu).gpu,
    "memory": lambda nvml, gpu: nvml.nvmlDeviceGetMemoryInfo(gpu).used,
    "power": lambda nvml, gpu: nvml.nvmlDeviceGetPowerUsage(gpu) / 1000,
    "temperature": lambda nvml, gpu: nvml.nvmlDeviceGetTemperature(gpu, nvml.NVML_TEMPERATURE_GPU),
}


def _is_visible(index: int, uuid: str) -> bool:
    chosen = os.environ.get("CUDA_VISIBLE_DEVICES")
    if chosen is None or "MIG-" in chosen:
        return True
    words = [word.strip() for word in chosen.split(",")]
    return any(
        word == str(index) or (word[:4] == "GPU-" and uuid.startswith(word)) for word in words
    )
