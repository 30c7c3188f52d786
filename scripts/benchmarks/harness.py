"""Results, and a real viewer to measure against."""

import contextlib
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import plotcast


@dataclass(frozen=True)
class Result:
    """Seconds, in pairs that were measured back to back. The ratio is the median over the pairs."""

    work: str
    ours: list[float]
    baseline: list[float]
    at_most: float | None = None
    """Times the baseline's cost."""
    times_faster: float | None = None

    @property
    def ratios(self) -> list[float]:
        pairs = zip(self.ours, self.baseline, strict=True)
        return [ours / base if self.at_most else base / ours for ours, base in pairs]

    @property
    def met(self) -> bool:
        ratio = median(self.ratios)
        return ratio <= self.at_most if self.at_most else ratio >= (self.times_faster or 0)

    def row(self) -> str:
        ratios = self.ratios
        unit = "×" if self.at_most else "× faster"
        target = f"≤ {self.at_most}×" if self.at_most else f"≥ {self.times_faster}×"
        cells = (
            self.work,
            _duration(median(self.ours)),
            _duration(median(self.baseline)),
            f"{median(ratios):.3g}{unit} ({min(ratios):.3g}–{max(ratios):.3g})",
            *((target, "yes" if self.met else "NO") if self.at_most or self.times_faster else "––"),
        )
        return f"| {' | '.join(cells)} |"


def _duration(seconds: float) -> str:
    return f"{seconds * 1e6:.3g} µs" if seconds < 1e-3 else f"{seconds * 1e3:.4g} ms"


@contextlib.contextmanager
def viewed_publisher() -> Iterator[plotcast.Publisher]:
    """A Publisher that `plotcast view --headless` receives from and draws."""
    with tempfile.TemporaryDirectory() as out, plotcast.Publisher("bench") as pub:
        command = [sys.executable, "-m", "plotcast", "view", "bench", "--headless", "--out", out]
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
