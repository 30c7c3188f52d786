"""System metrics. They travel as scalars under reserved names, and are kept apart from plots."""

from collections.abc import Collection, Mapping

import numpy as np

from plotcast.plots import Scalar
from plotcast.plots.series import SYSTEM_PREFIX
from plotcast.store.runs import Runs, WorkerKey
from plotcast.store.store import Key
from plotcast.store.tracks import Snapshot

_UNITS = {
    "cpu": "% of a core",
    "utilization": "%",
    "power": "W",
    "temperature": "°C",
    **dict.fromkeys(("memory", "free"), "bytes"),
    **dict.fromkeys(("read", "written", "sent", "received"), "bytes/s"),
}


def system_title(name: str) -> str:
    metric = name.removeprefix(SYSTEM_PREFIX)
    unit = _UNITS.get(metric.rpartition("/")[2])
    return f"system/{metric}" + (f" ({unit})" if unit else "")


class SystemMetrics:
    def __init__(self) -> None:
        self.revisions: dict[str, int] = {}
        """For each name, a number that grows when it changes."""
        self._snapshots: dict[str, dict[str, Snapshot]] = {}  # by name and publisher

    def absorb(self, snapshots: Mapping[Key, Snapshot]) -> None:
        for (publisher, name), snapshot in snapshots.items():
            if snapshot.kind == Scalar.kind:
                self._snapshots.setdefault(name, {})[publisher] = snapshot
                self.revisions[name] = self.revisions.get(name, 0) + 1

    def keep(self, publishers: Collection[str]) -> None:
        for name, known in self._snapshots.items():
            self._snapshots[name] = {p: each for p, each in known.items() if p in publishers}
            self.revisions[name] += 1

    def by_worker(self, name: str, runs: Runs) -> dict[WorkerKey, Snapshot]:
        """A resume replaces none of them."""
        known = self._snapshots.get(name, {})
        workers = dict.fromkeys(runs.worker_of(p) for p in known if p in runs.presences)
        return {
            worker: _joined([known[p] for p in runs.processes_of(worker) if p in known])
            for worker in runs.in_order(workers)
        }


def _joined(parts: list[Snapshot]) -> Snapshot:
    if len(parts) == 1:
        return parts[0]
    points = np.concatenate([part.points for part in parts])
    points["step"] = np.arange(len(points))
    points.flags.writeable = False
    return Snapshot(
        Scalar.kind, sum(part.missing for part in parts), len(points), points, (), object()
    )
