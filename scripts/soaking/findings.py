"""Judges the soak."""

import contextlib
from collections.abc import Iterator
from statistics import median
from typing import NamedTuple

import numpy as np
import psutil

import plotcast
from soaking import truth
from soaking.cluster import FRAME_CACHE_BYTES, WORKERS, Cluster, Usage
from soaking.faults import SHORTEST_SECONDS, Kill
from soaking.roles import ALARM

# A recording is promised to lack under 1 s; the rest is for a machine that is this overloaded.
EXCUSED_SECONDS = 2.0
_SHORTEST_LIFE = 20  # samples, a second apart
_HISTORY_BYTES_PER_SECOND = WORKERS * truth.STEPS_PER_SECOND * (24 * len(truth.SERIES) + 40)
_SPARE_BYTES = 16_000_000
_DRAWING_BYTES = 60_000_000  # where drawing levels off, over some 150 passes of a capped history
_SPARE_THREADS = 8  # a process that was frozen early may still be starting
_SPARE_DESCRIPTORS = 64  # the cap on a worker's slots, and on a viewer's for four workers


class Finding(NamedTuple):
    subject: str
    figure: str
    faults: list[str]


def expectations(cluster: Cluster, kills: list[Kill]) -> list[truth.Expected]:
    expected = [truth.Expected(ledger.steps, []) for ledger in cluster.ledgers]
    for kill in kills:
        expected[kill.rank].excused.append(_last_moments(cluster, kill))
    return expected


def _last_moments(cluster: Cluster, kill: Kill) -> tuple[int, int]:
    times = cluster.ledgers[kill.rank].times[: kill.steps]
    return int(times.searchsorted(kill.time - EXCUSED_SECONDS)), kill.steps


def recordings(cluster: Cluster, kills: list[Kill]) -> Iterator[Finding]:
    faults, points, frames, longest_tail = [], 0, 0, 0.0
    for rank, expected in enumerate(expectations(cluster, kills)):
        place = cluster.disk / str(rank)
        board = plotcast.load(place, limits=plotcast.Limits(frame_cache_bytes=FRAME_CACHE_BYTES))
        faults += truth.differences(board, rank, expected)
        points += sum(len(board.series(name)) for name in truth.SERIES)
        with plotcast.Recording(place) as recording:
            for entry in recording.seek("frame"):
                frames += 1
                faults += [f"worker {rank}: a frame is torn"] * truth.is_torn(rank, entry.plot)
            faults += recording.damage
        for kill in (kill for kill in kills if kill.rank == rank):
            times = cluster.ledgers[rank].times
            lost = np.setdiff1d(
                np.arange(*_last_moments(cluster, kill)), board.series("loss").steps
            )
            longest_tail = max(longest_tail, kill.time - times[lost[0]] if len(lost) else 0)
    yield Finding("recordings", f"{points:,} points and {frames:,} frames", faults)
    yield Finding("most that a killed worker's recording lacks", f"{longest_tail:.2f} s", [])


def shared_helper(cluster: Cluster, killed: int) -> Finding:
    running = len(cluster.shared_helpers())
    faults = [] if killed else ["none was killed"]
    faults += [] if running == 1 else [f"{running} run on the one interface"]
    return Finding("shared helpers killed, and running at the end", f"{killed}, {running}", faults)


def calls(cluster: Cluster) -> Finding:
    """One that waited for a fault would last about as long as that."""
    slowest, step, rank = max((*own.slowest_call, n) for n, own in enumerate(cluster.ledgers))
    figure = f"{slowest * 1000:.0f} ms (worker-{rank}, step {step})"
    waited = slowest > SHORTEST_SECONDS / 2
    return Finding("slowest logging call", figure, ["it waited"] if waited else [])


def growth(cluster: Cluster) -> Iterator[Finding]:
    """From the second quarter of each process's life to its last."""
    lives = [
        (m.name, life) for m in cluster.members for life in m.lives if len(life) >= _SHORTEST_LIFE
    ]
    for field in ("memory", "threads", "descriptors"):
        faults = [] if lives else ["no process lived long enough"]
        grown = [(0.0, "none")]
        for name, life in lives:
            change = _change(life, field)
            grown.append((change, name))
            if change > _allowance(name, life, field, cluster.started):
                faults.append(f"{name} grew by {change:,.0f}")
        most, name = max(grown)
        figure = f"{most / 1e6:.1f} MB" if field == "memory" else f"{most:.0f}"
        yield Finding(f"most growth in {field}", f"{figure} ({name})" if most else "0", faults)
    for member in (cluster.workers[0], cluster.viewers[0]):
        (life,) = member.lives
        figure = f"{_change(life, 'memory') / 1e6:.1f} MB in {_change(life, 'time'):.0f} s"
        yield Finding(f"growth of {member.name}, which is never killed", figure, [])


def _change(life: list[Usage], field: str) -> float:
    quarter = len(life) // 4
    early, late = life[quarter : 2 * quarter], life[-quarter:]
    return median(getattr(u, field) for u in late) - median(getattr(u, field) for u in early)


def _allowance(name: str, life: list[Usage], field: str, started: float) -> float:
    """History grows until its cap, and a line that is joined exists three times."""
    if field != "memory":
        return _SPARE_THREADS if field == "threads" else _SPARE_DESCRIPTORS
    seconds = _change(life, "time")
    if name.startswith("worker"):
        return _SPARE_BYTES + 3 * _HISTORY_BYTES_PER_SECOND * seconds / WORKERS
    if life[0].time - started > _SHORTEST_LIFE:  # it was restarted, and may still be catching up
        seconds = life[-1].time - started
    caches = FRAME_CACHE_BYTES + (_DRAWING_BYTES if name == "local-viewer" else 0)
    return _SPARE_BYTES + caches + 3 * _HISTORY_BYTES_PER_SECOND * seconds


def complaints(cluster: Cluster) -> Finding:
    said = {member.name: member.log.read_text().splitlines() for member in cluster.members}
    faults = [
        f"{name}: {line}"
        for name, lines in said.items()
        for line in lines
        if line.startswith((ALARM, "Traceback"))
    ]
    return Finding("torn frames, drops and crashes", str(len(faults)), faults)


def leftovers(cluster: Cluster) -> list[str]:
    runtime = [cluster.directory / host.name for host in cluster.hosts]
    places = (cluster.shared_memory, cluster.temporary, *runtime)
    files = [file for place in places for file in place.rglob("*") if not file.is_dir()]
    files = [file for file in files if not file.parent.name.endswith("-history")]  # kept 14 days
    found = [str(file) for file in files if file.name != "registry.lock"]
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if process.environ().get("PLOTCAST_LAUNCH") == cluster.launch:
                found.append(f"process {process.pid}")
    return found
