"""Ends a run's job from outside, as Ctrl-C in its terminal would.

A process counts as the run's only while it holds a file that has the run's publisher or monitor in
its name. So an id that another process has since been given, or one from another container, is
never signalled. psutil makes sure of that once more as it sends.

Before any signal, each publisher's journal gets the attribute `stopped`. The run then reads
`interrupted` however the job takes the signal: whether it raises, dies, or saves and exits with 0.
"""

import contextlib
import os
import re
import signal
import time
from collections.abc import Iterable

import msgspec
import psutil

from plotcast.errors import PlotcastError
from plotcast.journal.directory import Journal
from plotcast.publisher.monitor.kernel import read_proc
from plotcast.store.attributes import STOPPED, Attribute
from plotcast.store.runs import Runs
from plotcast.support import notices
from plotcast.transport.local.discovery import PublisherEntry, Registry

_TICK_SECONDS = 0.05
_LAUNCHER = re.compile(
    r"torchrun|torch\.distributed\.(run|launch)|accelerate(-launch|\.commands\.launch)?|deepspeed"
    r"|mpirun(\.\w+)?|mpiexec(\.\w+)?|orterun|prterun"
)
# Launchers pass these on. Most die of any other signal, which must therefore go to the ranks.
_PASSED_ON = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class LocalJob:
    """The processes of one live run on this host."""

    def __init__(self, runs: Runs, run_id: str) -> None:
        """Raises PlotcastError if this user has none here."""
        self._registry = Registry()
        visitors = (stand_in for stand_in, visit in runs.visitors(run_id) if visit.is_current)
        identities = {p.identity.id: p.identity for p in (*runs.members(run_id), *visitors)}
        living = {e.id: (e, owner) for e in self._registry.publishers() if (owner := _owner(e))}
        own = [pair for publisher, pair in living.items() if publisher in identities]
        if not own:
            hosts = notices.listed(sorted({identity.host for identity in identities.values()}), 3)
            raise PlotcastError(
                notices.printable(
                    f"run {run_id} has no process of yours on this host; stop it where it runs "
                    f"({hosts}), as its user, or through its scheduler"
                )
            )
        helpers = {s.identity.id for s, visit in runs.visitors(run_id) if visit.kind == "helper"}
        self._ranks = _outermost(own)
        self._workers = _outermost([pair for pair in own if pair[0].id not in helpers])
        family = _with_descendants(self._ranks)
        # A stand-in that is an ancestor is the script that started the ranks.
        starters = {parent for rank in self._ranks for parent in _parents(rank)}
        self._strangers = {
            process
            for entry, process in living.values()
            if process not in family and not (entry.identity.stands_in and process in starters)
        }
        self._living = list(living.values())
        self._launches = {entry.identity.launch for entry, _ in own}

    def stop(self, number: signal.Signals, seconds: float) -> bool:
        """Signals the job, and returns whether it has ended within that time."""
        # A script that only spawned the workers has no handler for a signal such as USR1.
        ranks = self._ranks if number in (*_PASSED_ON, signal.SIGKILL) else self._workers
        targets = self._targets() if number in _PASSED_ON else ranks
        affected = _with_descendants(targets) | ranks
        entries = [entry for entry, process in self._living if process in affected]
        journals = [Journal(entry.shared_memory, entry.id) for entry in entries]
        for journal in journals:
            journal.describe({STOPPED: Attribute(1, msgspec.msgpack.encode(time.time()))})
        has_ended = False
        try:
            # Parents come first, so that one which waits for a child cannot see it end and go on.
            for process in sorted(targets, key=_birth):
                with contextlib.suppress(psutil.NoSuchProcess):
                    # A script's background jobs start with SIGINT ignored.
                    is_deaf = number == signal.SIGINT and _ignores(process, number)
                    process.send_signal(signal.SIGTERM if is_deaf else number)
            has_ended = self._wait({entry.id for entry in entries}, targets | ranks, seconds)
        except psutil.AccessDenied as error:
            raise PlotcastError(f"process {error.pid} is another user's; ask them") from None
        finally:
            for journal in () if has_ended else journals:  # It may yet finish in its own time.
                journal.retract(STOPPED)
        return has_ended

    def _targets(self) -> set[psutil.Process]:
        """Returns the outermost launchers that have no other run, or else the ranks themselves."""
        targets, reached = set(), set[psutil.Process]()
        for launch in self._registry.launches():
            with contextlib.suppress(psutil.Error):
                if launch.id in self._launches and self._is_ours(run := psutil.Process(launch.pid)):
                    targets |= (group := _foreground(run, launch.id))
                    reached |= _with_descendants(filter(_is_launcher, group))
        for rank in self._ranks - targets - reached:
            launchers = [p for p in _parents(rank) if _is_launcher(p) and self._is_ours(p)]
            targets.add(launchers[-1] if launchers else rank)
        return targets

    def _is_ours(self, launcher: psutil.Process) -> bool:
        return self._strangers.isdisjoint(_with_descendants([launcher]))

    def _wait(self, publishers: set[str], processes: set[psutil.Process], seconds: float) -> bool:
        """Waits for the ranks and their launchers, and for the agents that record their ends."""
        deadline = time.monotonic() + seconds
        while (processes := set(filter(_is_alive, processes))) or any(
            entry.id in publishers for entry in self._registry.publishers()
        ):
            if time.monotonic() >= deadline:
                # A notebook outlives the interruption of its run.
                return publishers.isdisjoint(entry.id for entry in self._registry.publishers())
            time.sleep(_TICK_SECONDS)
        return True


def _outermost(own: list[tuple[PublisherEntry, psutil.Process]]) -> set[psutil.Process]:
    """Returns the processes that did not inherit their Publisher, or all if only such are left."""
    processes = {process for entry, process in own if not entry.identity.parent}
    return processes or {process for _, process in own}


def _owner(entry: PublisherEntry) -> psutil.Process | None:
    """Returns the process that an entry speaks for, if it is this user's and still has that id."""
    marks = (entry.id, entry.identity.process or entry.id)
    with contextlib.suppress(psutil.Error, OSError):
        process = psutil.Process(entry.identity.pid)
        if process.uids().effective == os.geteuid():
            paths = [file.path for file in process.open_files()]
            return process if any(mark in path for mark in marks for path in paths) else None
    return None


def _foreground(supervisor: psutil.Process, launch: str) -> set[psutil.Process]:
    """Returns the processes under `plotcast run` that a terminal would send Ctrl-C to."""
    groups: dict[int, set[psutil.Process]] = {}
    for process in sorted(supervisor.children(recursive=True), key=_birth):
        with contextlib.suppress(psutil.Error, OSError):
            if process.environ().get("PLOTCAST_LAUNCH") == launch:
                groups.setdefault(os.getpgid(process.pid), set()).add(process)
    return next(iter(groups.values()), set())


def _birth(process: psutil.Process) -> tuple[float, int]:
    return process.create_time(), process.pid


def _is_launcher(process: psutil.Process) -> bool:
    with contextlib.suppress(psutil.Error):
        words = map(os.path.basename, process.cmdline()[:3])
        return any(map(_LAUNCHER.fullmatch, words))
    return False


def _parents(process: psutil.Process) -> list[psutil.Process]:
    with contextlib.suppress(psutil.Error):
        return process.parents()
    return []


def _with_descendants(processes: Iterable[psutil.Process]) -> set[psutil.Process]:
    found: set[psutil.Process] = set()
    for process in processes:
        with contextlib.suppress(psutil.Error):
            if process not in found:
                found |= {process, *process.children(recursive=True)}
    return found


def _is_alive(process: psutil.Process) -> bool:
    with contextlib.suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def _ignores(process: psutil.Process, number: int) -> bool:
    mask = read_proc(f"{process.pid}/status").partition(b"SigIgn:")[2].split()[:1]
    return bool(mask and int(mask[0], 16) >> (number - 1) & 1)
