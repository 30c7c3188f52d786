"""Runs one trial, and notes each finding that shows. It is started in namespaces of its own.

Usage: python -m planting.watching SEED NUMBER DIRECTORY
"""

import contextlib
import os
import shlex
import subprocess
import sys
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msgspec

import plotcast
from planting.judging import Observed, Sighting
from planting.trials import Trial, draw_trials
from planting.writing import STRUCK, write_job

HANG_AFTER = 4
OBSERVED = "observed.json"

_MOST_SECONDS = 180  # This is for a job to reach its fault, or its end if it has none.
_REST_SECONDS = 0.5
_MOST_CPU_SHARE = 0.05  # Looks are spaced out further if they would take more of a core.


class _Watch:
    def __init__(self, trial: Trial, directory: Path) -> None:
        self.trial, self.directory, self.observed = trial, directory, Observed()

    def follow(self, job: "subprocess.Popen[bytes]", sub: "plotcast.Subscriber | None") -> None:
        """Looks until the job ends, or until nothing more is to be learned."""
        started = time.time()
        while job.poll() is None and time.time() < self._deadline(started):
            cpu_before = time.thread_time()
            self._look(sub)
            rest = max(_REST_SECONDS, (time.thread_time() - cpu_before) / _MOST_CPU_SHARE)
            with contextlib.suppress(subprocess.TimeoutExpired):
                job.wait(min(rest, 2))
        self.observed.status = job.poll()
        if self.observed.status is not None:
            for _ in range(3):  # A viewer takes a moment to notice that a process is gone.
                time.sleep(_REST_SECONDS)
                self._look(sub)
            self._look(None)  # This is what `plotcast why` would say afterwards.
        self.observed.seconds = time.time() - started

    def _deadline(self, started: float) -> float:
        trial, observed = self.trial, self.observed
        if observed.sightings and "fail-fast" not in trial.options:
            # The other ranks fail after a crash, which is when a victim is most easily blamed.
            return observed.sightings[0].time + (6 if trial.shape.is_crash else 2)
        if observed.struck is None:
            return started + _MOST_SECONDS
        if trial.shape.kind == "straggler" or ("default" in trial.options and trial.ranks == 1):
            return observed.struck + 100
        # A lone process that sleeps gets ten times the limit.
        is_patient = trial.ranks == 1 or {"default", "fail-fast"} & set(trial.options)
        return observed.struck + (50 if is_patient else 25)

    def _look(self, sub: "plotcast.Subscriber | None") -> None:
        if sub is None:
            runs = plotcast.runs(self.directory)
            self.observed.was_heard |= bool(runs)
            self._note(finding for run in runs for finding in run.findings)
        else:
            sub.poll()
            self._note(sub.board.findings())
        with contextlib.suppress(FileNotFoundError):
            struck = self.directory / STRUCK
            self.observed.struck = struck.stat().st_mtime
            self.observed.collective = int(struck.read_text() or 0) or None

    def _note(self, findings: Iterable[Any]) -> None:
        for found in findings:
            facts = (found.kind, tuple(found.workers), found.file, found.line, found.text)
            if not any(seen.report == found.report for seen in self.observed.sightings):
                self.observed.sightings.append(Sighting(time.time(), *facts, found.report))


def watch_trial(trial: Trial, directory: Path) -> Observed:
    """Returns what was seen. What still runs then ends with the namespace of this process."""
    if "default" not in trial.options:
        os.environ["PLOTCAST_HANG_AFTER"] = str(HANG_AFTER)
    project = directory / "job"
    project.mkdir()
    command, variables = write_job(trial, project)
    if trial.is_under_run:
        checks = ["--check", "healthy", "--fail-fast"] if "fail-fast" in trial.options else []
        command = [sys.executable, "-m", "plotcast", "run", "--headless", *checks, "--", *command]
    settings = [f"{name}={value}" for name, value in variables.items()]
    (directory / "command").write_text(shlex.join([*settings, *command]) + "\n")
    inherited = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    watch = _Watch(trial, project)
    with contextlib.ExitStack() as stack:
        sub = stack.enter_context(plotcast.Subscriber()) if trial.is_live else None
        log = stack.enter_context(open(directory / "job.log", "wb"))
        job = subprocess.Popen(
            command,
            cwd=project,
            env=inherited | variables,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,  # Some launchers signal their whole process group.
        )
        watch.follow(job, sub)
    return watch.observed


if __name__ == "__main__":
    seed, number, place = int(sys.argv[1]), int(sys.argv[2]), Path(sys.argv[3])
    (place / OBSERVED).write_bytes(
        msgspec.json.encode(watch_trial(draw_trials(seed)[number - 1], place))
    )
