"""Runs the probes, each in a directory of its own and for a bounded time."""

import contextlib
import functools
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

_SCRIPTS = Path(__file__).parent.parent
_PROBE_SECONDS = 75
# Hosts with GPUs often lack `ip`.
_LOOPBACK_UP = """
import fcntl, os, socket, struct, sys
SIOCSIFFLAGS, IFF_UP = 0x8914, 1
fcntl.ioctl(socket.socket(), SIOCSIFFLAGS, struct.pack("16sh22x", b"lo", IFF_UP))
os.execvp(sys.argv[1], sys.argv[1:])
"""
_VARIABLES = {
    "NCCL_SOCKET_IFNAME": "lo",
    "NCCL_IB_DISABLE": "1",
    "GLOO_SOCKET_IFNAME": "lo",
    "OMP_NUM_THREADS": "1",
    "CUBLAS_WORKSPACE_CONFIG": ":4096:8",  # Deterministic products need it.
    "CUDA_DEVICE_ORDER": "PCI_BUS_ID",  # That is NVML's order.
    # The watchdog otherwise waits for a minute between its message and the abort.
    "TORCH_NCCL_WAIT_TIMEOUT_DUMP_MILSEC": "1000",
}
_INHERITED = ("PLOTCAST_", "RANK", "LOCAL_", "WORLD_SIZE", "MASTER_", "SLURM", "OMPI_", "PMI")


class ProbeError(Exception):
    """A probe did not get far enough to show anything."""


@dataclass(frozen=True)
class Probed:
    directory: Path
    status: int
    stdout: str
    stderr: str
    facts: dict[str, Any]

    def succeeded(self) -> "Probed":
        if self.status:
            raise ProbeError(f"status {self.status}: {' | '.join(self.stderr.splitlines()[-4:])}")
        return self

    def run(self) -> Any:
        """Returns the one run that plotcast recorded."""
        import plotcast

        runs = plotcast.runs(self.directory)
        if len(runs) != 1:
            last_words = " | ".join(self.stderr.splitlines()[-2:])
            raise ProbeError(f"plotcast recorded {len(runs)} runs, not one: {last_words}")
        return runs[0]


@dataclass(frozen=True)
class Bench:
    directory: Path
    gpus: int
    """With none, the CPU stands in."""
    deadline: float
    shares_gpu: bool = False

    @property
    def pending_ranks(self) -> int:
        """How many ranks it takes to keep a collective pending."""
        return 1 if self.gpus else 2

    def probe(
        self, *arguments: str, ranks: int = 1, run_options: list[str] | None = None
    ) -> Probed:
        """Runs a probe, and under `plotcast run` if there is a list of options for that."""
        seconds = min(_PROBE_SECONDS, self.deadline - time.monotonic())
        if seconds < 5:
            raise ProbeError("no time was left")
        directory = Path(tempfile.mkdtemp(prefix=f"{arguments[0]}-", dir=self.directory))
        script, device = _SCRIPTS / "gpu_check" / "probes.py", "cuda" if self.gpus else "cpu"
        command = [sys.executable, str(script), device, *arguments]
        if ranks > 1:
            if self.shares_gpu:  # NCCL lets ranks share a GPU only if it takes them for two hosts.
                command = ["sh", "-c", 'NCCL_HOSTID=$RANK exec "$@"', "sh", *command]
            command = ["sh", str(_SCRIPTS / "planting/jobs/launch.sh"), str(ranks), *command]
        if run_options is not None:
            run = [sys.executable, "-m", "plotcast", "run", "--headless", *run_options]
            command = [*run, "--", *command]
        status = self._run([*_isolation(), *command], directory, seconds)
        stdout, stderr = ((directory / n).read_text(errors="replace") for n in ("out", "err"))
        facts = directory / "facts.json"
        noted = json.loads(facts.read_text()) if facts.exists() else {}
        return Probed(directory, status, stdout, stderr, noted)

    def _run(self, command: list[str], directory: Path, seconds: float) -> int:
        variables = {k: v for k, v in os.environ.items() if not k.startswith(_INHERITED)}
        paths = [str(_SCRIPTS), str(_SCRIPTS.parent), variables.get("PYTHONPATH")]
        variables |= _VARIABLES | {
            "PYTHONPATH": os.pathsep.join(filter(None, paths)),
            "PLOTCAST_DIR": str(directory),
            "PLOTCAST_SHM_DIR": str(directory),
        }
        with open(directory / "out", "wb") as out, open(directory / "err", "wb") as err:
            job = subprocess.Popen(
                command,
                cwd=directory,
                env=variables,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                start_new_session=True,
            )
        try:
            return job.wait(seconds)
        except subprocess.TimeoutExpired:
            raise ProbeError(f"the probe did not end within {seconds:.0f} s") from None
        finally:
            with contextlib.suppress(ProcessLookupError, subprocess.TimeoutExpired):
                os.killpg(job.pid, signal.SIGTERM)  # `plotcast run` passes this on to its job.
                job.wait(3)
            with contextlib.suppress(ProcessLookupError):
                os.killpg(job.pid, signal.SIGKILL)
            job.wait()


@functools.cache
def _isolation() -> list[str]:
    """Returns a prefix that gives a command a network of its own, or none where that is forbidden.

    The probes use only loopback in either case.
    """
    prefix = ["unshare", "-Urn", sys.executable, "-c", _LOOPBACK_UP]
    with contextlib.suppress(OSError):
        if subprocess.run([*prefix, "true"], capture_output=True).returncode == 0:
            return prefix
    return []


def describe_machine() -> tuple[int, str]:
    """Returns the number of GPUs that PyTorch can use with NCCL, and a line about them."""
    code = """
import torch, torch.distributed as dist
gpus = torch.cuda.device_count() if torch.cuda.is_available() and dist.is_nccl_available() else 0
print(gpus, "PyTorch", torch.__version__, end=" ")
if gpus:
    nccl = ".".join(map(str, torch.cuda.nccl.version()))
    print(f"with CUDA {torch.version.cuda} and NCCL {nccl}, on", torch.cuda.get_device_name())
else:
    print("finds no GPU that it can use with NCCL")
"""
    asked = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    if asked.returncode:
        return 0, f"PyTorch does not work: {' '.join(asked.stderr.splitlines()[-1:])}"
    gpus, _, description = asked.stdout.splitlines()[-1].partition(" ")
    return int(gpus), description
