"""Results, and a real viewer to measure against."""

import contextlib
import math
import os
import platform
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Literal

import plotcast

OFFLINE = {
    "HF_HUB_OFFLINE": "1",
    "GRADIO_ANALYTICS_ENABLED": "False",
    "WANDB_MODE": "offline",
    "WANDB_ERROR_REPORTING": "false",
    "OMP_NUM_THREADS": "1",
}
"""The environment in which other tools are measured."""


@dataclass(frozen=True)
class Result:
    """Pairs that were measured back to back. The ratio is the median over the pairs."""

    work: str
    ours: list[float]
    baseline: list[float]
    at_most: float | None = None
    at_least: float | None = None
    times_faster: float | None = None
    unit: str = "seconds"

    @property
    def ratios(self) -> list[float]:
        pairs = zip(self.ours, self.baseline, strict=True)
        return [base / ours if self.times_faster else ours / base for ours, base in pairs]

    @property
    def met(self) -> bool:
        least = self.at_least or self.times_faster or 0
        return least <= median(self.ratios) <= (self.at_most or math.inf)

    def row(self) -> str:
        ratios, least = self.ratios, self.at_least or self.times_faster
        ratio = f"{median(ratios):.{4 if 1 <= median(ratios) < 1.1 else 3}g}×"
        if self.times_faster:
            ratio += " faster"
        spread = f" ({min(ratios):.3g}–{max(ratios):.3g})" if len(ratios) > 1 else ""
        target = f"≤ {self.at_most}×" if self.at_most else f"≥ {least}×" if least else ""
        amounts = (self._amount(median(side)) for side in (self.ours, self.baseline))
        verdict = target and ("yes" if self.met else "NO")
        return f"| {' | '.join((self.work, *amounts, ratio + spread, target, verdict))} |"

    def _amount(self, value: float) -> str:
        if self.unit != "seconds":
            return f"{value:,.0f} {self.unit}".rstrip()
        return amount(value)


def amount(seconds: float) -> str:
    factor, unit = (1e6, "µs") if seconds < 1e-3 else (1e3, "ms") if seconds < 1 else (1, "s")
    return f"{seconds * factor:.3g} {unit}"


def machine() -> str:
    return f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}"


@contextlib.contextmanager
def viewed_publisher(
    run: str = "bench", record: Literal[False] | None = None
) -> Iterator[plotcast.Publisher]:
    """A Publisher that `plotcast view --headless` receives from and draws."""
    with tempfile.TemporaryDirectory() as out, plotcast.Publisher(run, record=record) as pub:
        command = [sys.executable, "-m", "plotcast", "view", run, "--headless", "--out", out]
        viewer = subprocess.Popen(command, stderr=subprocess.DEVNULL)
        try:
            pub.scalar("ready", 1)
            deadline = time.monotonic() + 60
            while not (Path(out) / "plots" / "ready.png").exists():
                if time.monotonic() > deadline:
                    raise TimeoutError("the viewer drew nothing")
                time.sleep(0.05)
            yield pub
            confirm(pub)
            if viewer.poll() is not None:
                raise RuntimeError("the viewer ended during the benchmark")
        finally:
            viewer.terminate()
            viewer.wait()


def confirm(pub: plotcast.Publisher) -> None:
    """A figure counts only if everything arrived."""
    if not pub.flush(30) or any(kind.dropped or kind.rejected for kind in pub.stats().values()):
        raise RuntimeError(f"not everything was delivered: {pub.stats()}")
