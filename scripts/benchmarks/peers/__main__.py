"""Runs the same work on every tool, and prints a Markdown table. Exits with 1 on a miss.

All of it runs in a network namespace that has only loopback.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.harness import OFFLINE, amount, machine
from benchmarks.peers.tools import TOOLS
from netlab import Host, Lab

ROUNDS = 5
PEERS = [name for name in TOOLS if name != "plotcast"]
ROWS = {
    "scalar": ("scalar call", 15),
    "cpu": ("all CPU per scalar, with flush", 15),
    "image": ("512×512×3 image call", None),
    "matrix": ("2048×2048 float32 call", None),
    "histogram": ("histogram call on 1M floats", 10),
    "sleeping": ("call to readable, sleeping thread", 2),
    "busy": ("call to readable, busy thread", 2),
    "flushed": ("call to readable, with a flush after each call", None),
}


def measure(host: Host, python: str, tool: str, work: str) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as place:
        variables = {**OFFLINE, "HOME": place, "TRACKIO_DIR": place}

        def start(role: str) -> "subprocess.Popen[str]":
            return host.start(
                [python, "-m", "benchmarks.peers.work", tool, role, place], **variables
            )

        # plotcast always has a viewer to serve. The others' viewers read files, and cost nothing.
        reader = start("follow") if work == "calls" or tool == "plotcast" else None
        if reader and not reader.stdout.readline():
            raise RuntimeError(f"the reader of {tool} failed: {reader.stderr.read()}")
        writer = start(work)
        printed, said = writer.communicate(timeout=300)
        if writer.returncode:
            raise RuntimeError(f"{tool} failed: {said}")
        figures = json.loads(printed.splitlines()[-1])
        if reader:
            reader.kill()
            sightings = [json.loads(line) for line in reader.communicate()[0].splitlines()]
        return _delays(figures, sightings) if work == "calls" else figures


def _delays(calls: dict[str, Any], sightings: list[Any]) -> dict[str, float]:
    def delay(step: int, logged: float) -> float:
        seen = (at for at, count in sightings if at > logged and (count is None or count > step))
        return next(seen) - logged

    return {mode: median(delay(*call) for call in own) for mode, own in calls.items()}


def row(key: str, figures: dict[str, dict[str, list[float]]]) -> tuple[str, bool]:
    label, target = ROWS[key]
    rounds = {tool: figures[tool][key] for tool in TOOLS if key in figures[tool]}
    fastest = min((peer for peer in PEERS if peer in rounds), key=lambda t: median(rounds[t]))
    ratios = [peer / ours for peer, ours in zip(rounds[fastest], rounds["plotcast"], strict=True)]
    cells = [_spread(rounds[tool]) if tool in rounds else "" for tool in TOOLS]
    met = median(ratios) >= (target or 0)
    cells.append(f"{median(ratios):.3g}× ({min(ratios):.3g}–{max(ratios):.3g})")
    cells += [f"≥ {target}×", "yes" if met else "NO"] if target else ["", ""]
    return f"| {label} | {' | '.join(cells)} |", met


def _spread(seconds: list[float]) -> str:
    middle = median(seconds)
    return f"{amount(middle)} ±{(max(seconds) - min(seconds)) / middle / 2:.0%}"


def main(environments: str, *works: str) -> int:
    if unknown := set(works) - {"scalars", "frames", "calls"}:
        sys.exit(f"no work {', '.join(unknown)}; choose from scalars, frames, calls")
    pythons = {name: f"{environments}/{name}/bin/python" for name in PEERS}
    figures: dict[str, dict[str, list[float]]] = {tool: {} for tool in TOOLS}
    with tempfile.TemporaryDirectory() as directory, Lab(Path(directory)) as lab:
        host = lab.host("localhost", networks=())
        del host.variables["PLOTCAST_SHM_DIR"]
        for work in works or ("scalars", "frames", "calls"):
            for tool in [*TOOLS] * ROUNDS:
                python = pythons.get(tool, sys.executable)
                for key, seconds in measure(host, python, tool, work).items():
                    figures[tool].setdefault(key, []).append(seconds)
    print(f"{machine()}\n\n| work | {' | '.join(TOOLS)} | ratio (range) | target | met |")
    print("|---" * (len(TOOLS) + 4) + "|")
    rows = [row(key, figures) for key in ROWS if key in figures["plotcast"]]
    print("\n".join(text for text, _ in rows))
    return int(not all(met for _, met in rows))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
