"""Runs the soak and prints a Markdown table. Exits with 1 if anything was wrong."""

import argparse
import json
import math
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from netlab import Lab
from soaking import findings
from soaking.cluster import MULTICAST_RANKS, ONLY_MULTICAST, WORKERS, Cluster
from soaking.faults import Faults
from soaking.findings import Finding

_PATIENCE = 60


def soak(cluster: Cluster, seconds: float, seed: int) -> Iterator[Finding]:
    _wait(lambda: all(ledger.steps for ledger in cluster.ledgers))
    faults, started, sampled = Faults(cluster, seed), time.monotonic(), 0.0
    # On a busy machine, a short soak runs on until it has tried every kind.
    while (elapsed := time.monotonic() - started) < seconds + (_PATIENCE if faults.untried else 0):
        faults.tend(elapsed)
        if elapsed > sampled:
            sampled = elapsed + 1  # Samples that a slow fault has held up are not made up for.
            cluster.sample()
        time.sleep(0.05)
    faults.mend(math.inf)
    untried = [f"never tried: {kind}" for kind in faults.untried]
    yield Finding("faults", f"{faults.counts.total()}, of {len(faults.counts)} kinds", untried)
    for worker in cluster.workers:
        worker.tell()
    for worker in cluster.workers:
        worker.process.stdout.readline()
    expected = list(enumerate(findings.expectations(cluster, faults.kills)))
    for viewer in cluster.viewers:
        ranks = MULTICAST_RANKS if viewer.name == ONLY_MULTICAST else range(WORKERS)
        viewer.tell(json.dumps([expected[rank] for rank in ranks]))
    for viewer in cluster.viewers:
        answer = json.loads(viewer.process.stdout.readline() or '{"differences": ["it crashed"]}')
        yield Finding(viewer.name, f"{answer.get('points', 0):,} points", answer["differences"])
    yield findings.shared_helper(cluster, faults.helpers_killed)
    yield _end(cluster)
    yield from findings.recordings(cluster, faults.kills)
    yield findings.calls(cluster)
    yield from findings.growth(cluster)
    yield findings.complaints(cluster)
    _wait(lambda: not findings.leftovers(cluster))  # multicast helpers stay for some seconds
    left = findings.leftovers(cluster)
    yield Finding("files and processes left behind", str(len(left)), left)


def _end(cluster: Cluster) -> Finding:
    faults = []
    for group in (cluster.workers, cluster.viewers, [cluster.relay]):
        for member in group:
            member.process.stdin.close()
            if member is cluster.relay:
                member.process.terminate()
        faults += [f"{member.name} failed" for member in group if member.process.wait(_PATIENCE)]
    return Finding("clean exits", str(len(cluster.members) - len(faults)), faults)


def _wait(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + _PATIENCE / 2
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.2)


def main() -> int:
    parser = argparse.ArgumentParser("scripts/soak", description=__doc__)
    parser.add_argument("--seconds", type=float, default=600, help="from 30 (default: 600)")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--inside", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if not 30 <= options.seconds <= 1800:
        parser.error("--seconds runs from 30, for every kind of fault, to 1800, for the small disk")
    if options.inside is None:
        # In a mount namespace of its own, so that only its own /dev/shm and disk are filled.
        with tempfile.TemporaryDirectory(dir="/tmp") as directory:
            again = [sys.executable, "-m", "soaking", *sys.argv[1:], "--inside", directory]
            return subprocess.run(["unshare", "-Urm", *again]).returncode
    print(
        f"{options.seconds:.0f} s, seed {options.seed}\n\n| what | found | right |\n|---|---|---|"
    )
    wrong = []
    with Lab(Path(options.inside)) as lab:
        cluster = Cluster(lab, Path(options.inside), options.seconds)
        for subject, figure, faults in soak(cluster, options.seconds, options.seed):
            print(f"| {subject} | {figure} | {'NO' if faults else 'yes'} |", flush=True)
            wrong += [f"{subject}: {fault}" for fault in faults[:20]]
        if wrong:
            print("", *wrong, sep="\n")
            for member in cluster.members:
                print(
                    f"\n{member.name} said:", *member.log.read_text().splitlines()[-30:], sep="\n"
                )
    return int(bool(wrong))


if __name__ == "__main__":
    sys.exit(main())
