"""Settles one Publisher's run, as the evidence comes in.

It is decided when the Publisher is made, and again when there is news. It is settled for good by
the first scalar that has a step, by the job reading the id, or by the end.
"""

import contextlib
import os
import threading
from collections.abc import Callable
from typing import Any

import msgspec

from plotcast.errors import PlotcastError
from plotcast.inputs.values import label_text
from plotcast.publisher import launchers
from plotcast.publisher.options import Options
from plotcast.publisher.run.deciding import Evidence, Process, decide, without_secrets
from plotcast.publisher.run.history import HostHistory
from plotcast.store.attributes import Ending, Membership
from plotcast.store.identity import Identity, unused_name
from plotcast.support import notices
from plotcast.transport.local.discovery import PublisherEntry, Registry

_PREDECESSOR_SECONDS = 0.5


class Settlement:
    """Any thread may call it, but no logging call does: it reads and writes files."""

    membership: Membership

    def __init__(
        self,
        options: Options,
        identity: Identity,
        configs: tuple[str, ...],
        living: Callable[[], list[PublisherEntry]],
    ) -> None:
        self._options = msgspec.structs.replace(options, launch=identity.launch)
        self._id, self._pid, self._living = identity.id, identity.pid, living
        self._directory = options.record and label_text(options.record)
        self._history = HostHistory(self._options)
        self._evidence = Evidence(
            started=identity.started, configs=configs, is_launch_named=options.launch is not None
        )
        self._lock = threading.RLock()
        # A launch that no launcher named has not been on any other host.
        looks_back = options.record and not options.parent and (options.resume or options.launch)
        self._recorded: list[Process] | None = None if looks_back else []
        if looks_back:  # here, since importing on another thread is not safe across a fork
            from plotcast.publisher.run.recorded import recorded_processes

            self._find_recorded = recorded_processes
        self._is_settled = self._may_change = self._has_finished = False
        self._warning: str | None = None
        self._written: Process | None = None
        self._has_logged = False
        # Publishers that were alive at our start count as concurrent, even after they exit.
        self._beside = {entry.id for entry in living()}
        self._predecessors: list[Settlement] = []
        self._ended = threading.Event()
        self._decide()

    def look_back(self) -> None:
        """Into the recordings, whose disk may be too slow for a constructor."""
        with self._lock:
            if self._recorded is None:
                self._recorded = [p for p in self._find_recorded(self._options) if p.id != self._id]
                self._decide()

    def learn(self, configs: tuple[str, ...], first_step: int | None, has_logged: bool) -> None:
        with self._lock:
            known = (self._evidence.configs, self._evidence.first_step, self._has_logged)
            if (configs, first_step, has_logged) != known:
                self._has_logged = has_logged
                self._revise(configs=configs, first_step=first_step)
            if has_logged:
                self._warn()

    def settle(self, configs: tuple[str, ...], first_step: int | None) -> str:
        with self._lock:
            if not self._is_settled:
                self.look_back()
                self._revise(configs=configs, first_step=first_step, is_asked=True)
                self._warn()
            return self.membership.run_id

    def follow(self, closing: "Settlement") -> None:
        """Come after that one and those that it follows, though they still live. Takes no lock."""
        self._predecessors += [
            each for each in (*closing._predecessors, closing) if each._id in self._beside
        ]

    def current_id(self) -> str:
        if os.getpid() == self._pid:  # after a fork, nobody may be left to release the lock
            self.look_back()
        return self.membership.run_id

    def continue_run(self, run_id: str) -> None:
        """As id= does, for an adapter that finds it in a checkpoint. Not once it is settled."""
        with self._lock:
            if not (self._is_settled or self._options.run_id):
                self._options = msgspec.structs.replace(self._options, run_id=run_id)
                self._decide()

    def reconsider(self) -> None:
        """A rank that logs no step follows the others. Call this about once a second."""
        with self._lock:
            if self._may_change and not self._is_settled:
                self._decide()

    def remember(self) -> None:
        """Once more, since a cleaner of temporary files was at work."""
        with self._lock:
            self._history, self._written = HostHistory(self._options), None
            self._write()

    def end(self, ending: Ending) -> None:
        with self._lock:
            self.reconsider()
            self._is_settled, self._has_finished = True, ending.needs_no_restart
            self._write()
            self._warn()
            self._predecessors.clear()
        self._ended.set()
        self._history.sweep()

    def _revise(self, **news: Any) -> None:
        self._evidence = evidence = msgspec.structs.replace(self._evidence, **news)
        if self._is_settled:
            self.membership = msgspec.structs.replace(
                self.membership, began=evidence.first_step, configs=self._public_configs()
            )
            self._write()
        else:
            self._decide()

    def _decide(self) -> None:
        options, closed = self._options, set[str]()
        for each in list(self._predecessors):
            each._ended.wait(_PREDECESSOR_SECONDS)  # for its last word in the history
            closed.add(each._id)
        with self._history.turn() if not options.parent else self._lock:
            living = [entry for entry in self._living() if entry.id not in (self._id, *closed)]
            evidence = self._with_history(({entry.id for entry in living} | self._beside) - closed)
            decision = decide(options, evidence)
            earlier = (e.membership for e in living if e.identity.started <= evidence.started)
            taken = {each.worker for each in earlier if each and each.run_id == decision.run_id}
            membership = Membership(
                run_id=decision.run_id,
                worker=unused_name(decision.worker, taken),
                continues=decision.continues,
                began=evidence.first_step,
                purge_step=options.purge_step if decision.continues else None,
                cuts={} if options.replaces_nothing else None,
                recording=self._directory,
                number=decision.number,
                configs=self._public_configs(),
                follows=options.parent_id if options.parent else None,
            )
            if self._written is None or membership != self.membership:  # or it would be sent again
                self.membership = membership
            self._may_change, self._warning = decision.may_change, decision.warning
            is_due = evidence.first_step is not None or evidence.is_asked
            self._is_settled = evidence.is_asked or (is_due and not decision.may_change)
            self._write()

    def _public_configs(self) -> tuple[str, ...]:
        return tuple(map(without_secrets, self._evidence.configs))

    def _with_history(self, living: set[str]) -> Evidence:
        options, recorded = self._options, self._recorded or []
        known = {each.id: each for each in (*recorded, *self._history.of_launch())}
        known.pop(self._id, None)
        others = [
            msgspec.structs.replace(each, is_alive=True) if each.id in living else each
            for each in sorted(known.values(), key=lambda process: process.started)
        ]
        resumable: list[Process] = []
        if options.resume:
            # The host's own memory has what is not recorded, or not yet, and knows configs better.
            remembered = {process.id: process for process in self._history.of_name()}
            is_unrecorded = not options.record or (options.is_automatic and not recorded)
            resumable = [remembered.get(process.id, process) for process in recorded] + [
                process
                for process in (remembered.values() if is_unrecorded else others)
                if process.id != self._id and process.membership.recording == self._directory
            ]
        resumable = [msgspec.structs.replace(p, is_alive=p.id in living) for p in resumable]
        return msgspec.structs.replace(self._evidence, others=others, resumable=resumable)

    def _write(self) -> None:
        options = self._options
        process = Process(
            id=self._id,
            launch=str(options.launch),
            started=self._evidence.started,
            membership=self.membership,
            job=options.job or str(options.launch),
            attempt=options.attempt,
            configs=self._evidence.configs,
            resume=options.resume,
            is_settled=self._is_settled,
            has_finished=self._has_finished,
        )
        if process != self._written and not options.parent:
            self._history.add(process)
        self._written = process

    def _warn(self) -> None:
        if self._warning:
            notices.warn(notices.printable(self._warning))
            self._warning = None


def inherited_run_id(options: Options) -> str:
    """Of a child process. Its parent may have settled on another since the fork."""
    others = HostHistory(options).of_launch()
    return decide(options, Evidence(started=0, configs=(), others=others)).run_id


def parent_entry(options: Options) -> PublisherEntry | None:
    """Returns the nearest ancestor's Publisher of the same run name, if it has one."""
    with contextlib.suppress(OSError, PlotcastError):
        alike = [entry for entry in Registry().publishers() if entry.identity.run == options.run]
        for pid in launchers.ancestors():
            if own := [e for e in alike if e.identity.pid == pid and not e.identity.parent]:
                return next((e for e in own if e.identity.worker == options.worker), own[0])
    return None
