"""The I/O around the rule of identity, which is in identity.py.

The rule needs to know of the other processes of a run name. There are three sources: the registry
of those that are alive on this host, this host's history of earlier ones, and the recordings, which
also know of other hosts (recorded.py).
"""

import contextlib
import functools
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator

import msgspec

from plotcast.errors import PlotcastError
from plotcast.limits import MIB
from plotcast.publisher import launchers
from plotcast.publisher.options import Options
from plotcast.publisher.run.identity import (
    Affiliation,
    Evidence,
    Process,
    State,
    Surroundings,
    decide,
)
from plotcast.store.attributes import Ending, Membership
from plotcast.store.identity import Identity
from plotcast.support import locks, notices
from plotcast.support.ids import digest
from plotcast.transport.local.discovery import PublisherEntry, Registry
from plotcast.transport.local.runtime import history_directory

_PREDECESSOR_SECONDS = 0.5
_KEPT_SECONDS = 14 * 24 * 3600
_NEWEST_BYTES = 1 * MIB  # that are read of a history file; a Ray job may have millions of processes
_decode = msgspec.json.Decoder(Process).decode


class Settlement:
    """Drives one Publisher's Affiliation, and tells later processes what it has decided.

    Any thread may call it. No logging call does, since it reads and writes files.
    """

    def __init__(
        self,
        options: Options,
        identity: Identity,
        configs: tuple[str, ...],
        living: Callable[[], list[PublisherEntry]],
    ) -> None:
        self._affiliation = Affiliation(options, identity, configs, [e.id for e in living()])
        self._pid, self._living = identity.pid, living
        self._history = HostHistory(self._affiliation.options)
        self._written: Process | None = None
        # Neither a child nor a stand-in is a process that a later one could go on from.
        self._is_remembered = not (options.parent or identity.stands_in)
        self._recorded: list[Process] = []
        self._find_recorded: Callable[[Options], list[Process]] | None = None
        # A launch that no launcher named has not been on any other host.
        if options.record and self._is_remembered and (options.resume or options.launch):
            # It is imported now, since importing on another thread is not safe across a fork.
            from plotcast.publisher.run.recorded import recorded_processes

            self._find_recorded = recorded_processes
        self._predecessors: list[Settlement] = []
        self._lock, self._ended = threading.RLock(), threading.Event()
        self._advance()

    @property
    def membership(self) -> Membership:
        return self._affiliation.membership

    def look_back(self) -> None:
        """Reads the recordings, once. The constructor does not, since their disk may be slow."""
        with self._lock:
            if self._find_recorded:
                self._recorded = self._find_recorded(self._affiliation.options)
                self._find_recorded = None
                self._affiliation.note_recordings()
                self._advance()

    def learn(self, configs: tuple[str, ...], first_step: int | None, has_logged: bool) -> None:
        """Takes what the job has set and logged so far. The sender calls this for every batch."""
        with self._lock:
            before = self.membership
            self._affiliation.learn(configs, first_step, has_logged)
            if self._affiliation.is_due or self.membership is not before:
                self._advance()

    def settle(self, configs: tuple[str, ...], first_step: int | None) -> str:
        """Returns the run's id, which can no longer change after this call."""
        with self._lock:
            if self._affiliation.state is not State.SETTLED:
                self.look_back()
                self._affiliation.ask(configs, first_step)
                self._advance()
            return self.membership.run_id

    def current_id(self) -> str:
        """Returns the id of the run that is likeliest now, and leaves it free to change."""
        if os.getpid() == self._pid:  # after a fork, nobody may be left to release the lock
            self.look_back()
        return self.membership.run_id

    def continue_run(self, run_id: str) -> None:
        """Acts as `id=` would have, unless the run is settled or has been given an id."""
        with self._lock:
            self._affiliation.give_id(run_id)
            self._advance()

    def follow(self, closing: "Settlement") -> None:
        """Counts `closing`, and those that it follows, as ended although they are still alive.

        Finalizers call this, so it takes no lock.
        """
        self._predecessors += [
            earlier
            for earlier in (*closing._predecessors, closing)
            if earlier._affiliation.id in self._affiliation.alive_at_start
        ]

    def reconsider(self) -> None:
        """Lets a rank that logs no step follow the others. Call this about once a second."""
        with self._lock:
            self._affiliation.tick()
            self._advance()

    def remember(self) -> None:
        """Writes this process into the history again, after a cleaner of /tmp has removed it."""
        with self._lock:
            self._history, self._written = HostHistory(self._affiliation.options), None
            self._write()

    def end(self, ending: Ending) -> None:
        with self._lock:
            self.reconsider()
            self._affiliation.end(has_finished=ending.needs_no_restart)
            self._advance()
            self._predecessors.clear()
        self._ended.set()
        self._history.sweep()

    def _advance(self) -> None:
        """Does the I/O that the last event calls for."""
        if self._affiliation.is_due:
            self._decide()
        self._write()
        if warning := self._affiliation.take_warning():
            notices.warn(notices.printable(warning))

    def _decide(self) -> None:
        options, predecessors = self._affiliation.options, list(self._predecessors)
        for earlier in predecessors:
            earlier._ended.wait(_PREDECESSOR_SECONDS)  # so that the history says how it ended
        # A child writes no history, and its first logging call must not wait for a turn.
        with self._history.turn() if self._is_remembered else contextlib.nullcontext():
            surroundings = Surroundings(
                living=self._living(),
                followed=[earlier._affiliation.id for earlier in predecessors],
                of_launch=self._history.of_launch(),
                of_name=self._history.of_name() if options.resume else (),
                recorded=self._recorded,
            )
            self._affiliation.decide(surroundings)
            self._write()

    def _write(self) -> None:
        process = self._affiliation.as_process()
        if process != self._written and self._is_remembered:
            self._history.add(process)
        self._written = process


def inherited_run_id(options: Options) -> str:
    """Returns a child process's run. Its parent may have settled on another since the fork."""
    others = HostHistory(options).of_launch()
    return decide(options, Evidence(started=0, configs=(), others=others)).run_id


def parent_entry(options: Options) -> PublisherEntry | None:
    """Returns the nearest ancestor's Publisher of the same run name, if it has one."""
    with contextlib.suppress(OSError, PlotcastError):
        living = (entry for entry in Registry().publishers() if not entry.identity.stands_in)
        alike = [entry for entry in living if entry.identity.run == options.run]
        for pid in launchers.ancestors():
            if own := [e for e in alike if e.identity.pid == pid and not e.identity.parent]:
                return next((e for e in own if e.identity.worker == options.worker), own[0])
    return None


class HostHistory:
    """The earlier processes of a run name that this host remembers, even if nothing is recorded.

    There is a file for each name in each launch and job. A process appends a line of JSON whenever
    its run changes, and its last line counts. If the directory cannot be used, every process takes
    itself for the first.
    """

    def __init__(self, options: Options) -> None:
        self._start = f"{digest(options.run)}-"
        self._names = {self._start + digest(key) for key in (options.launch, options.job) if key}

    @functools.cached_property
    def _directory(self) -> str:
        return history_directory()

    @contextlib.contextmanager
    def turn(self) -> Iterator[None]:
        """Keeps other processes out, from reading the history until the decision is added."""
        with contextlib.ExitStack() as stack:
            with contextlib.suppress(OSError, PlotcastError):
                stack.enter_context(locks.taking_turns(os.path.join(self._directory, "lock")))
            yield

    def of_launch(self) -> list[Process]:
        return self._read(self._names)

    def of_name(self) -> list[Process]:
        with contextlib.suppress(OSError, PlotcastError):
            return self._read(n for n in os.listdir(self._directory) if n.startswith(self._start))
        return []

    def add(self, process: Process) -> None:
        for name in self._names:
            with contextlib.suppress(OSError, PlotcastError):
                with open(os.path.join(self._directory, name), "ab", buffering=0) as file:
                    file.write(b"\n" + msgspec.json.encode(process))

    def sweep(self) -> None:
        """Forgets old launches. It looks for them at most once a day."""
        with contextlib.suppress(OSError, PlotcastError):
            mark, now = os.path.join(directory := self._directory, "swept"), time.time()
            if os.path.exists(mark) and now - os.stat(mark).st_mtime < 24 * 3600:
                return
            open(mark, "wb").close()
            with os.scandir(directory) as listing:
                for entry in listing:
                    if "-" in entry.name and now - entry.stat().st_mtime > _KEPT_SECONDS:
                        locks.remove(entry.path)

    def _read(self, names: Iterable[str]) -> list[Process]:
        found: dict[str, Process] = {}
        for name in names:
            with contextlib.suppress(OSError, PlotcastError):
                with open(os.path.join(self._directory, name), "rb") as file:
                    file.seek(max(0, os.fstat(file.fileno()).st_size - _NEWEST_BYTES))
                    lines = file.read().splitlines()
                for line in filter(None, lines):
                    with contextlib.suppress(msgspec.DecodeError, UnicodeError):  # a torn line
                        process = _decode(line)
                        found[process.id] = process
        return sorted(found.values(), key=lambda process: process.started)


def is_first_time(name: str) -> bool:
    """Whether no process on this host has asked about `name` lately."""
    try:
        os.close(os.open(os.path.join(history_directory(), name), os.O_CREAT | os.O_EXCL, 0o600))
    except FileExistsError:
        return False
    except (OSError, PlotcastError):
        pass
    return True
