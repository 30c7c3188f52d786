"""Runs one job to its first finding, or to its end."""

import contextlib
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import psutil

import plotcast

FAULTS = {
    "exception": "exception",
    "sigkill": "killed",
    "sigstop": "hang",
    "loader": "hang",
    "skip": "hang",
    "slow": "straggler",
    "nan": "nonfinite",
}
HEALTHY = (
    *("ddp", "all_reduce", "validation", "checkpoint", "compilation", "jitter", "accumulation"),
    "rank_0_logs",
)
HANG_AFTER = 5

_JOB = Path(__file__).with_name("job.py")
_SECONDS = {"slow": 90, "skip": 4} | dict.fromkeys(HEALTHY, 15)
_PATIENCE = 200
_SETTLE_SECONDS = 1.5


class Trial(NamedTuple):
    shape: str
    ranks: int
    rank: int
    step: int
    is_watched: bool
    """By a viewer. Otherwise only its recording is read."""

    @classmethod
    def draw(cls, shape: str, chance: random.Random) -> "Trial":
        ranks = chance.choice((2, 3, 4, 4))
        step = chance.randrange(5, 80)
        return cls(shape, ranks, chance.randrange(ranks), step, chance.random() < 0.5)

    def is_right(self, findings: list[Any]) -> bool:
        if self.shape in HEALTHY:
            return not findings
        expected = (FAULTS[self.shape], (str(self.rank),))
        return bool(findings) and (findings[0].kind, findings[0].workers) == expected


def run_trial(trial: Trial) -> tuple[list[Any], float]:
    """The first findings that last, and the seconds. For a healthy job, any that ever showed."""
    with tempfile.TemporaryDirectory(dir="/tmp") as directory, contextlib.ExitStack() as stack:
        os.environ.update(PLOTCAST_DIR=directory, PLOTCAST_HANG_AFTER=str(HANG_AFTER))
        sub = stack.enter_context(plotcast.Subscriber()) if trial.is_watched else None

        def look() -> list[Any]:
            if sub is None:
                return [finding for run in plotcast.runs(directory) for finding in run.findings]
            sub.poll()
            return sub.board.findings()

        arguments = (trial.shape, trial.rank, trial.step, _SECONDS.get(trial.shape, 30))
        launcher = [sys.executable, "-m", "torch.distributed.run", "--master-addr=127.0.0.1"]
        log, started = stack.enter_context(open(f"{directory}/log", "w+")), time.monotonic()
        job = subprocess.Popen(
            [*launcher, f"--nproc-per-node={trial.ranks}", _JOB, *map(str, arguments)],
            cwd=directory,
            env=os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"},
            stdout=log,
            stderr=log,
        )
        stack.callback(_end, job)
        found = _first_findings(job, look, 0 if trial.shape in HEALTHY else _SETTLE_SECONDS)
        if not found and job.poll() != 0:
            log.seek(0)
            raise RuntimeError(f"{trial} went wrong without a finding:\n{log.read()[-3000:]}")
        return found, time.monotonic() - started


def _first_findings(
    job: "subprocess.Popen[bytes]", look: Callable[[], list[Any]], settle: float
) -> list[Any]:
    deadline = time.monotonic() + _PATIENCE
    while job.poll() is None and time.monotonic() < deadline:
        if found := look():
            time.sleep(settle)
            if found := look() if settle else found:
                return found
        time.sleep(0.5)
    time.sleep(_SETTLE_SECONDS)
    return look()


def _end(job: "subprocess.Popen[bytes]") -> None:
    with contextlib.suppress(psutil.Error):
        ranks = psutil.Process(job.pid).children(recursive=True) if job.poll() is None else []
        job.kill()
        for rank in ranks:
            with contextlib.suppress(psutil.Error):
                rank.kill()
        psutil.wait_procs(ranks, timeout=5)
    job.wait()
