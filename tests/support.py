"""Waiting, processes and pictures, for all tests."""

import json
import os
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PLOTCAST = [sys.executable, "-m", "plotcast"]
PATIENCE = 30
# The promised 2 s, and the time that a busy machine may take to wake the thread that waits.
MOST_EXIT_SECONDS = 2.0 + 0.2


def wait_until(condition, seconds=PATIENCE):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition did not come true in time"
        time.sleep(0.01)
    return result


def poll_until(sub, condition, seconds=PATIENCE):
    def holds():
        sub.poll(0.02)
        try:
            return condition(sub.board)
        except KeyError:
            return False

    wait_until(holds, seconds)
    return sub.board


def set_clock(monkeypatch, clock):
    """For the times of all that this process logs."""
    for module in ("core", "publisher", "convert.snapshots"):
        monkeypatch.setattr(f"plotcast.publisher.{module}.time", clock)


def complaints(said):
    """The lines of a job's standard error, but for the one that says where it records."""
    return [line for line in said.splitlines() if not line.startswith("plotcast: recording in ")]


def require(available, what):
    """CI installs everything, so there a missing tool is a failure."""
    if not available:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"this test needs {what}")


def python(code):
    prelude = "import os, sys, time\nimport numpy as np\nimport plotcast\n"
    return [sys.executable, "-c", prelude + textwrap.dedent(code)]


def run(command, timeout=100, **options):
    """Run to the end. Its status is for the test to check."""
    return subprocess.run(command, capture_output=True, text=True, timeout=timeout, **options)


def succeed(command, **options):
    result = run(command, **options)
    assert result.returncode == 0, result.stderr
    return result


def tell(process, line=""):
    process.stdin.write(f"{line}\n")
    process.stdin.flush()


def summary_of(out):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    summary = json.loads((Path(out) / "summary.json").read_text(), parse_constant=refuse)
    return summary | {"plots": {plot["name"]: plot for plot in summary["plots"]}}


def segments():
    """The files of shared memory that this test has made."""
    return {each for each in Path(os.environ["PLOTCAST_SHM_DIR"]).iterdir() if each.is_file()}
