"""Runs one trial, and notes each warning that shows. It is started in namespaces of its own.

Usage: python -m planting.drifts.watching SEED NUMBER DIRECTORY
"""

import contextlib
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import msgspec
import psutil

import plotcast
from planting.drifts import limits
from planting.drifts.cases import JOBS, STRUCK, Trial, draw_trials
from planting.drifts.judging import Observed, Sighting, deciding
from planting.watching import OBSERVED

_JOBS = Path(__file__).parent / "jobs"
_MOST_SECONDS, _PATIENCE_SECONDS = 280, 130
_REST_SECONDS, _AFTER_SECONDS = 1.0, 3.0


def _write_job(trial: Trial, project: Path) -> list[str]:
    script = JOBS[trial.job]
    source = (_JOBS / script).read_text()
    if not trial.is_unchanged:
        source = re.sub(r"# when publisher: ", "", source)
    (project / script).write_text(source)
    (project / "recipe.py").write_text(trial.recipe)
    shutil.copy(_JOBS / "parts.py", project)
    command = [sys.executable, script]
    if trial.job == "ddp":
        shutil.copy(_JOBS.parent.parent / "jobs" / "launch.sh", project)
        command = ["sh", "launch.sh", "2", *command]
    if trial.is_unchanged:
        command = [sys.executable, "-m", "plotcast", "run", "--headless", "--", *command]
    return command


def _deadline(trial: Trial, observed: Observed, started: float) -> float:
    if observed.struck is None or not trial.case.kind:
        return started + _MOST_SECONDS
    if observed.ran_out:
        return observed.ran_out + 15  # The other processes take a moment to end.
    first = None if trial.case.limit else deciding(trial, observed)
    return first.time + _AFTER_SECONDS if first else observed.struck + _PATIENCE_SECONDS


def _note(observed: Observed, sub: plotcast.Subscriber, project: Path) -> None:
    sub.poll()
    observed.was_heard |= bool(sub.board.runs())
    for found in sub.board.warnings():
        facts = (found.kind, found.workers, found.file, found.line, found.report)
        sighting = Sighting(time.time(), *facts, not found.is_early)
        if not any(
            (s.report, s.is_posted) == (found.report, sighting.is_posted)
            for s in observed.sightings
        ):
            observed.sightings.append(sighting)
    with contextlib.suppress(FileNotFoundError):
        observed.struck = float(os.readlink(project / STRUCK))


def watch_trial(trial: Trial, directory: Path) -> Observed:
    """Returns what was seen. What still runs then ends with the namespace of this process."""
    observed, project, limit = Observed(), directory / "job", trial.case.limit
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    variables |= {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1", "HF_HUB_OFFLINE": "1"}
    project.mkdir()
    if limit == "disk":
        limits.mount_tmpfs(project, limits.DISK_BYTES)
    elif limit == "gpu":
        limits.write_nvml(directory / "site-packages")
        variables["PYTHONPATH"] = str(directory / "site-packages")
    container = limits.Container(trial.job) if limit == "memory" else None
    command, started = _write_job(trial, project), time.time()
    with plotcast.Subscriber() as sub, open(directory / "job.log", "wb") as log:
        job = psutil.Popen(
            command, cwd=project, env=variables, stdin=subprocess.DEVNULL, stdout=log, stderr=log
        )
        while job.poll() is None and time.time() < _deadline(trial, observed, started):
            _note(observed, sub, project)
            if container and container.account(job):
                observed.ran_out = observed.ran_out or time.time()
            time.sleep(_REST_SECONDS)
        observed.status = job.poll()
        if observed.status and limit in ("disk", "gpu"):
            observed.ran_out = time.time() - _REST_SECONDS
        if observed.status is not None:
            time.sleep(_AFTER_SECONDS)  # A viewer takes a moment to notice that a process is gone.
        _note(observed, sub, project)
        runs = plotcast.runs(project)
        observed.recorded = [warning.kind for run in runs for warning in run.warnings]
        observed.findings = [finding.report for finding in sub.board.findings()]
    observed.seconds = time.time() - started
    return observed


if __name__ == "__main__":
    seed, number, place = int(sys.argv[1]), int(sys.argv[2]), Path(sys.argv[3])
    (place / OBSERVED).write_bytes(
        msgspec.json.encode(watch_trial(draw_trials(seed)[number - 1], place))
    )
