"""The soak's hosts and processes."""

import contextlib
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import psutil

from netlab import Host, Lab
from plotcast.support.ids import new_id
from soaking.truth import Ledger

WORKERS = 8
MULTICAST_RANKS = (WORKERS - 2, WORKERS - 1)
ONLY_MULTICAST = "multicast-only-viewer"
FRAME_CACHE_BYTES = 32_000_000
_RELAY = "tcp://10.77.0.1:7000"
_ROLES = [sys.executable, "-m", "soaking.roles"]


class Usage(NamedTuple):
    time: float
    memory: int
    """Resident, and not shared."""
    threads: int
    descriptors: int


class Member:
    """A worker, viewer or relay, which may be started again."""

    def __init__(self, name: str, command: list[str], directory: Path, lab: Lab) -> None:
        self.name = name
        self.log = directory / f"{name}.log"
        self.lives: list[list[Usage]] = []
        self._command, self._lab = command, lab
        self.start()

    def start(self) -> None:
        with open(self.log, "a") as log:
            self.process = self._lab.start(self._command, stderr=log)
        self.lives.append([])
        self.started = time.monotonic()

    def kill(self) -> None:
        with self.process:
            self.process.kill()

    def tell(self, line: str = "") -> None:
        self.process.stdin.write(f"{line}\n")
        self.process.stdin.flush()

    def sample(self) -> None:
        if self.process.poll() is None:
            with contextlib.suppress(psutil.Error):
                own = psutil.Process(self.process.pid)
                memory = own.memory_info()
                counts = (memory.rss - memory.shared, own.num_threads(), own.num_fds())
                self.lives[-1].append(Usage(time.monotonic(), *counts))


class Cluster:
    """Two hosts of four workers dial a relay, and two of those workers also multicast.

    One viewer is on a workers' host and draws, one has only the relay, and one also multicast. A
    fourth has only multicast, so that the relay cannot make up for a fault there. All read the
    recordings of killed workers, since nothing else need have those; the rest comes live.
    """

    def __init__(self, lab: Lab, directory: Path, seconds: float) -> None:
        self.directory, self.launch = directory, new_id()
        self.disk, self.shared_memory = directory / "disk", Path("/dev/shm")
        self.graveyard, self.temporary = directory / "graveyard", directory / "tmp"
        for folder in (self.disk, self.graveyard, self.temporary):
            folder.mkdir()
        for place, size in ((self.disk, "256m"), (self.shared_memory, "32m")):
            subprocess.run(
                ["mount", "-t", "tmpfs", "-o", f"size={size}", "none", place], check=True
            )
        self._lab, self.started = lab, time.monotonic()
        self.hosts = hub, first, second, desk = [lab.host(n) for n in ("hub", "a", "b", "desk")]
        self.relay = self._member(
            "relay", hub, [sys.executable, "-m", "plotcast", "relay", "--listen", _RELAY]
        )
        out = str(directory / "out")
        self.viewers = [
            self._member("local-viewer", first, self._view(out), PLOTCAST_MULTICAST="1"),
            self._member("tcp-viewer", hub, self._view("")),
            self._member("multicast-viewer", desk, self._view(""), PLOTCAST_MULTICAST="1"),
            self._member(ONLY_MULTICAST, desk, self._view("", relay=False), PLOTCAST_MULTICAST="1"),
        ]
        self.ledgers = [Ledger(directory, rank, seconds) for rank in range(WORKERS)]
        self.workers = [
            self._member(
                f"worker-{rank}",
                first if rank < WORKERS / 2 else second,
                [*_ROLES, "work", str(directory), str(rank)],
                PLOTCAST_CONNECT=_RELAY,
                PLOTCAST_MULTICAST=str(int(rank in MULTICAST_RANKS)),
                PLOTCAST_RECORD=str(self.disk / str(rank)),
            )
            for rank in range(WORKERS)
        ]
        self.members = [self.relay, *self.viewers, *self.workers]

    def sample(self) -> None:
        """A worker counts from its first step on, since a fault can hold up its start for long."""
        for member in (self.relay, *self.viewers):
            member.sample()
        for worker, ledger in zip(self.workers, self.ledgers, strict=True):
            if ledger.steps and ledger.times[ledger.steps - 1] > worker.started:
                worker.sample()

    def shared_helpers(self) -> list[psutil.Process]:
        """Also one whose starter has been killed."""
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                is_helper = any(
                    word.endswith("multicast_process:main") for word in process.cmdline()
                )
                if is_helper and process.environ().get("PLOTCAST_LAUNCH") == self.launch:
                    found.append(process)
        return found

    def _view(self, out: str, *, relay: bool = True) -> list[str]:
        return [*_ROLES, "view", out, *([_RELAY] if relay else []), str(self.graveyard)]

    def _member(self, name: str, host: Host, command: list[str], **variables: str) -> Member:
        variables |= {
            "PLOTCAST_LAUNCH": self.launch,
            "PLOTCAST_LIMITS": f"frame_cache_bytes={FRAME_CACHE_BYTES}",
            "PLOTCAST_SHM_DIR": str(self.shared_memory),
            "TMPDIR": str(self.temporary),
            "OPENBLAS_NUM_THREADS": "1",
        }
        return Member(name, host.command(command, **variables), self.directory, self._lab)
