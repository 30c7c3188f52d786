"""Gives a trial little memory, disk or GPU. It needs a mount namespace of its own.

The disk is a real tmpfs. The cgroup is simulated, since few machines let a user make one: its files
are written from the job's proportional sizes, and the largest process is killed at the limit. The
GPU is a stand-in for NVML, which reports what the job says that it holds.
"""

import contextlib
import re
import subprocess
from pathlib import Path

import psutil

DISK_BYTES = 400_000_000
_ROOM_BYTES = 450_000_000
_STARTING_BYTES = {"numpy": 30, "torch": 230, "ddp": 460, "lightning": 330, "transformers": 330}
_ROOT = Path("/sys/fs/cgroup")
_NVML = """
from pathlib import Path
from types import SimpleNamespace as Record

NVML_TEMPERATURE_GPU = 0
nvmlInit = lambda: None
nvmlDeviceGetCount = lambda: 1
nvmlDeviceGetHandleByIndex = lambda index: index
nvmlDeviceGetUtilizationRates = lambda gpu: Record(gpu=90)
nvmlDeviceGetPowerUsage = nvmlDeviceGetTemperature = lambda *_: 60
said = lambda: [*map(int, Path("gpu").read_text().split())] if Path("gpu").exists() else [0, 0]
nvmlDeviceGetMemoryInfo = lambda gpu: Record(used=said()[1], total=10**9)
nvmlDeviceGetComputeRunningProcesses = lambda gpu: [Record(pid=said()[0])]
"""


def mount_tmpfs(folder: Path, size: int) -> None:
    subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={size}", "tmpfs", folder], check=True)


def write_nvml(library: Path) -> None:
    library.mkdir()
    (library / "pynvml.py").write_text(_NVML)


class Container:
    def __init__(self, job: str) -> None:
        self._limit, self._kills = _STARTING_BYTES[job] * 10**6 + _ROOM_BYTES, 0
        mount_tmpfs(_ROOT, 1_000_000)
        (_ROOT / "memory").mkdir()
        self._write(0)

    def account(self, job: psutil.Process) -> bool:
        """Returns whether a process has been killed for lack of memory."""
        sizes = {}
        with contextlib.suppress(psutil.Error):
            for process in (job, *job.children(recursive=True)):
                with contextlib.suppress(OSError, psutil.Error):
                    if any(word.startswith("mlp_") for word in process.cmdline()[:2]):
                        text = Path(f"/proc/{process.pid}/smaps_rollup").read_text()
                        amounts = re.findall(r"Pss_(?:Anon|Shmem):\s+(\d+)", text)
                        sizes[process] = 1024 * sum(map(int, amounts))
        is_over = sum(sizes.values()) > self._limit and not self._kills
        self._kills += is_over
        self._write(sum(sizes.values()))
        if is_over:
            max(sizes, key=sizes.__getitem__).kill()
        return bool(self._kills)

    def _write(self, used: int) -> None:
        """Writes the files of both versions, since /proc/self/cgroup may name either."""
        kills = f"oom_kill {self._kills}"
        files = {
            "memory.current": used,
            "memory.max": self._limit,
            "memory.stat": f"anon {used}",
            "memory.events": kills,
            "memory/memory.usage_in_bytes": used,
            "memory/memory.limit_in_bytes": self._limit,
            "memory/memory.stat": f"total_rss {used}",
            "memory/memory.oom_control": kills,
        }
        for name, content in files.items():
            (_ROOT / "new").write_text(f"{content}\n")
            (_ROOT / "new").replace(_ROOT / name)
