"""Runs trials side by side, each with its own network, processes and directories."""

import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import psutil

from planting.watching import OBSERVED

# Launchers listen on every interface, so they get a network with only loopback. The shell stays as
# the first process of the namespace to reap orphans, and all others end when it does.
_ISOLATED = [
    *("unshare", "-Urn", "--pid", "--fork", "--kill-child", "--mount-proc", "sh", "-c"),
    'PATH="$PATH:/usr/sbin:/sbin" ip link set lo up && "$@"; exit $?',
    "sh",
]
_INHERITED = ("PLOTCAST_", "RANK", "LOCAL_", "WORLD_SIZE", "MASTER_", "SLURM", "OMPI_", "PMI")
_MOST_SECONDS = 330
_LONGEST_STAGGER = 12
_BUSY_PERCENT = 80


class Suite(NamedTuple):
    """The trials of findings, or those of warnings."""

    watcher: str
    """The module that runs one trial."""
    observed: type
    judge: Callable[[Any, Any], Any]


class Result(NamedTuple):
    trial: Any
    observed: Any
    verdict: Any
    kept: Path | None


class Runner:
    def __init__(self, suite: Suite, seed: int, side_by_side: int, keeps_all: bool) -> None:
        self._suite = suite
        self._seed, self._side_by_side, self._keeps_all = seed, side_by_side, keeps_all
        self._starting = threading.Lock()
        self._last_start = -float("inf")
        self._is_stopping = threading.Event()

    def results(self, trials: Sequence[Any]) -> Iterator[Result]:
        """Yields the result of each trial as it ends."""
        with ThreadPoolExecutor(self._side_by_side) as pool:
            try:
                for future in as_completed([pool.submit(self._run, trial) for trial in trials]):
                    yield future.result()
            finally:
                self._is_stopping.set()
                pool.shutdown(cancel_futures=True)

    def _run(self, trial: Any) -> Result:
        self._wait_for_turn()
        # The path is short because those of sockets must be.
        directory = Path(tempfile.mkdtemp(prefix=f"fault{trial.number}-", dir="/tmp"))
        with tempfile.TemporaryDirectory(prefix="fault", dir="/dev/shm") as memory:
            observed = self._observe(trial, directory, memory)
            verdict = self._suite.judge(trial, observed)
            if verdict.is_right and not self._keeps_all:
                shutil.rmtree(directory)
                return Result(trial, observed, verdict, None)
            subprocess.run(["cp", "-r", memory, directory / "shm"], check=False)
        return Result(trial, observed, verdict, directory)

    def _wait_for_turn(self) -> None:
        """Waits until the last job's imports leave a core free, so that they starve no trial."""
        with self._starting:
            while (waited := time.monotonic() - self._last_start) < _LONGEST_STAGGER:
                if psutil.cpu_percent(0.4) < _BUSY_PERCENT and waited > 1.5:
                    break
            self._last_start = time.monotonic()

    def _observe(self, trial: Any, directory: Path, memory: str) -> Any:
        variables = {k: v for k, v in os.environ.items() if not k.startswith(_INHERITED)}
        variables |= {
            "PLOTCAST_DIR": str(directory),
            "PLOTCAST_SHM_DIR": memory,
            "PLOTCAST_CACHE_DIR": str(directory / "cache"),
            "PYTHONPATH": str(Path(__file__).parent.parent),
            "OPENBLAS_NUM_THREADS": "1",
        }
        arguments = map(str, (self._seed, trial.number, directory))
        deadline = time.monotonic() + _MOST_SECONDS
        with open(directory / "watch.log", "wb") as log:
            watcher = subprocess.Popen(
                [*_ISOLATED, sys.executable, "-m", self._suite.watcher, *arguments],
                cwd=directory,
                env=variables,
                stdout=log,
                stderr=log,
            )
        while watcher.poll() is None:
            if self._is_stopping.wait(0.1) or time.monotonic() > deadline:
                watcher.kill()
                watcher.wait()
        if not (directory / OBSERVED).exists():
            said = (directory / "watch.log").read_text(errors="replace")[-1500:]
            trouble = f"the watcher ended with status {watcher.returncode}: {said}"
            return self._suite.observed(trouble=trouble)
        return msgspec.json.decode((directory / OBSERVED).read_bytes(), type=self._suite.observed)
