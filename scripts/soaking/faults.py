"""What goes wrong, and when. The seed decides the kinds, their victims and their lengths."""

import contextlib
import os
import random
import signal
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import psutil

from netlab import Host
from soaking import truth
from soaking.cluster import Cluster, Member

SHORTEST_SECONDS, _LONGEST_SECONDS = 2.0, 7.0
_EVERY_SECONDS = 2.5
_RECOVERY_SECONDS = 3.0
_MOST_SEALED_CHUNKS, _SEALING_SECONDS = 16, 30.0
_SHARED_HELPER = "the helper of the workers that multicast"
KINDS = (
    *("kill a worker", "freeze a worker", "kill a viewer", "freeze a viewer"),
    *("kill the relay", "freeze the relay", "drop packets", "fill /dev/shm", "fill the disk"),
    *("kill a shared helper", "kill a worker while it seals"),
)


class Kill(NamedTuple):
    rank: int
    time: float
    steps: int
    """How many it had begun."""


class Faults:
    """Faults overlap, but never on one victim. Nor does a worker die while the disk is full, which
    would take its unwritten series along.
    """

    def __init__(self, cluster: Cluster, seed: int) -> None:
        self.counts: Counter[str] = Counter()
        self.kills: list[Kill] = []
        self.helpers_killed = 0
        self._cluster, self._chance = cluster, random.Random(seed)
        self._due: list[str] = []
        self._free_at: dict[object, float] = {}
        self._mends: list[tuple[float, contextlib.ExitStack]] = []
        self._next_at = 0.0

    @property
    def untried(self) -> list[str]:
        return [kind for kind in KINDS if not self.counts[kind]]

    def tend(self, elapsed: float) -> None:
        self.mend(elapsed)
        if elapsed >= self._next_at:
            self._begin_one(self._next_at)  # by the plan's clock, so that a seed repeats
            self._next_at += _EVERY_SECONDS

    def mend(self, elapsed: float) -> None:
        for mend in [mend for mend in self._mends if mend[0] <= elapsed]:
            self._mends.remove(mend)
            mend[1].close()

    def _begin_one(self, now: float) -> None:
        if len(self._due) < 2:
            self._due += self._chance.sample(KINDS, len(KINDS))
        for kind in self._due:
            if free := [v for v in self._victims(kind, now) if self._free_at.get(v, 0) <= now]:
                break
        else:
            return
        self._due.remove(kind)
        self.counts[kind] += 1
        victim = self._chance.choice(free)
        end = now + self._chance.uniform(SHORTEST_SECONDS, _LONGEST_SECONDS)
        self._free_at[victim] = end + _RECOVERY_SECONDS
        stack = contextlib.ExitStack()
        stack.enter_context(self._fault(kind, victim))
        self._mends.append((end, stack))

    def _victims(self, kind: str, now: float) -> list[object]:
        """Two workers and the drawing viewer are never killed, to show whether they grow."""
        cluster = self._cluster
        disk_is_full = self._free_at.get(cluster.disk, 0) > now
        return {
            "kill a worker": [] if disk_is_full else cluster.workers[1:-1],
            "kill a worker while it seals": [] if disk_is_full else cluster.workers[1:-1],
            "freeze a worker": cluster.workers,
            "kill a viewer": cluster.viewers[1:],
            "freeze a viewer": cluster.viewers,
            "kill the relay": [cluster.relay],
            "freeze the relay": [cluster.relay],
            "drop packets": cluster.hosts,
            "fill /dev/shm": [cluster.shared_memory],
            "fill the disk": [cluster.disk],
            "kill a shared helper": [_SHARED_HELPER],
        }[kind]

    def _fault(self, kind: str, victim: object) -> contextlib.AbstractContextManager[None]:
        if isinstance(victim, Host):
            return _losing(victim, self._chance.choice([5, 20, 100]))
        if victim == _SHARED_HELPER:
            return self._helper_killed()
        if isinstance(victim, Path):
            return _full(victim)
        assert isinstance(victim, Member)
        if kind.endswith("seals"):
            self._stop_while_sealing(victim)
        return self._killed(victim) if kind.startswith("kill") else _frozen(victim)

    def _stop_while_sealing(self, member: Member) -> None:
        order = truth.sealing_order(self._cluster.directory, self._cluster.workers.index(member))
        order.symlink_to(str(self._chance.randint(1, _MOST_SEALED_CHUNKS)))
        deadline, process = time.monotonic() + _SEALING_SECONDS, psutil.Process(member.process.pid)
        while process.status() != psutil.STATUS_STOPPED:
            if time.monotonic() > deadline:
                raise RuntimeError(f"{member.name} did not seal: {member.log.read_text()}")
            time.sleep(0.01)

    @contextlib.contextmanager
    def _helper_killed(self) -> Iterator[None]:
        """Its workers mend this themselves."""
        for helper in self._cluster.shared_helpers():
            with contextlib.suppress(psutil.NoSuchProcess):
                helper.kill()
                self.helpers_killed += 1
        yield

    @contextlib.contextmanager
    def _killed(self, member: Member) -> Iterator[None]:
        if member.process.poll() is not None:
            raise RuntimeError(f"{member.name} ended by itself: {member.log.read_text()}")
        moment, cluster = time.monotonic(), self._cluster
        member.kill()
        if member in cluster.workers:
            rank = cluster.workers.index(member)
            self.kills.append(Kill(rank, moment, cluster.ledgers[rank].steps))
            for recording in (cluster.disk / str(rank)).glob("*"):
                with contextlib.suppress(FileExistsError):
                    (cluster.graveyard / recording.name).symlink_to(recording)
        yield
        member.start()


@contextlib.contextmanager
def _frozen(member: Member) -> Iterator[None]:
    member.process.send_signal(signal.SIGSTOP)
    yield
    member.process.send_signal(signal.SIGCONT)


@contextlib.contextmanager
def _losing(host: Host, percent: int) -> Iterator[None]:
    host.lose(percent)
    yield
    host.lose(0)


@contextlib.contextmanager
def _full(directory: Path) -> Iterator[None]:
    filler = directory / "filler"
    with open(filler, "wb") as file:
        for _ in range(100):  # others write meanwhile
            disk = os.statvfs(directory)
            if not (free := disk.f_bavail * disk.f_frsize):
                break
            with contextlib.suppress(OSError):
                os.posix_fallocate(file.fileno(), filler.stat().st_size, free)
    yield
    filler.unlink()
