"""Which run a process belongs to, as docs/runs.md lays it down. No file is read here.

Ranks on different hosts cannot ask each other. So a new run's id is derived from what they share:
the job, the run's name, and how many runs of that name the worker has had in the job.
"""

import itertools
from collections.abc import Sequence

import msgspec

from plotcast.publisher.options import Options
from plotcast.store.attributes import Membership
from plotcast.store.identity import derived_id, digest

NO_CONFIG = ""
SECRETS_APART = "+"
"""In a config's digest, what follows this stands for the values that were masked."""
_LATEST_FIRST_STEP = 1  # of a run whose own is not known


class Process(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One Publisher, as those that come after it know it."""

    id: str
    launch: str
    started: float
    membership: Membership
    job: str = ""
    attempt: str = ""
    configs: tuple[str, ...] = ()
    """Its membership's, with the digests of their secrets. Only its own host knows these."""
    resume: bool = False
    is_settled: bool = True
    has_finished: bool = False
    """It ended by itself with no failure, so that it needs no restart."""
    is_alive: bool = False
    may_be_alive: bool = False
    """Its host is another, and its recording has grown lately."""

    @property
    def run_id(self) -> str:
        return self.membership.run_id

    @property
    def worker(self) -> str:
        return self.membership.worker


class Evidence(msgspec.Struct, frozen=True, kw_only=True):
    started: float
    configs: tuple[str, ...]
    first_step: int | None = None
    is_asked: bool = False
    """The job has read the id, so it must be settled now."""
    is_launch_named: bool = True
    """A launcher or PLOTCAST_LAUNCH says which launch it is in."""
    others: Sequence[Process] = ()
    """Those of this run name in its launch or job, oldest first."""
    resumable: Sequence[Process] = ()
    """With resume=True: those of this run name in its directory."""


class Decision(msgspec.Struct, frozen=True):
    run_id: str
    worker: str
    continues: bool = False
    number: int = 0
    may_change: bool = False
    """Another process may yet decide it."""
    warning: str | None = None


def without_secrets(config: str) -> str:
    return config.partition(SECRETS_APART)[0]


def decide(options: Options, evidence: Evidence) -> Decision:
    if options.parent:
        parent = next((p for p in evidence.others if p.id == options.parent_id), None)
        inherited = options.run_id or derived_id(str(options.launch), options.run, 0)
        may_change = parent is not None and not parent.is_settled
        return Decision(parent.run_id if parent else inherited, options.worker, True, 0, may_change)
    if options.run_id:
        return Decision(options.run_id, options.worker, continues=True)
    case = _Case(options, evidence)
    return case.resumed() if options.resume else case.within_launch()


class _Case:
    def __init__(self, options: Options, evidence: Evidence) -> None:
        self._options, self._evidence, self._config = options, evidence, evidence.configs[-1]
        self._others, self._job = evidence.others, options.job or str(options.launch)
        self._launch = [p for p in evidence.others if p.launch == options.launch]
        self._own_job = [p for p in self._launch if p.job == self._job]
        self._worker = options.worker
        # A run has each worker once. So one that has had this name is closed to this process,
        # unless it is found to be the restart of that worker.
        self._visited = {p.run_id for p in evidence.others if p.worker == self._worker}
        ended = [p for p in self._launch if not p.is_alive and self._is_before(p)]
        if not evidence.is_launch_named:  # then only a run that is still going can be rejoined
            going = {p.run_id for p in self._launch if p.is_alive and p.worker != self._worker}
            ended = [p for p in ended if p.run_id in going]
        self._before = [p for p in ended if p.worker == self._worker]
        if not self._before and options.worker.isdecimal():
            self._before = [p for p in ended if p.job not in ("", self._job)]  # the job has grown

    def resumed(self) -> Decision:
        own = {p.run_id for p in self._launch if p.worker == self._worker}
        for p in reversed(self._own_job):  # a rank that was quicker
            if p.resume and p.is_settled and p.run_id not in own and p.is_alive:
                return Decision(p.run_id, self._worker, True, p.membership.number)
        known = self._evidence.resumable
        busy = {p.run_id for p in known if p.is_alive and p.worker == self._worker}
        known = [p for p in known if p.run_id not in busy]
        configured = {p.run_id for p in known if any(p.membership.configs)}
        meant = {p.run_id for p in known if not self._config or self._is_alike(p)}
        meant = meant or {p.run_id for p in known} - configured
        if len(meant) == 1:
            return Decision(meant.pop(), self._worker, continues=True)
        if self._before and self._before[-1].resume:  # the same command, started again
            return self.within_launch()
        new, name = self._new(), self._options.run
        if strangers := sorted(
            (meant or configured) - {p.run_id for p in self._own_job if p.resume}
        ):
            why = f"{len(strangers)} runs could be meant" if meant else "its config has changed"
            warning = (
                f"resume=True starts a new run {name!r}, since {why}; to continue one, pass id= "
                f"or set PLOTCAST_ID, as in id={strangers[-1]!r}. `plotcast runs` lists them"
            )
            return msgspec.structs.replace(new, warning=warning)
        return new

    def within_launch(self) -> Decision:
        new = self._new()
        earlier = next(filter(self._is_alike, reversed(self._before)), None)
        if earlier is None:
            return new
        is_retry = earlier.attempt != self._options.attempt
        is_taken = any(
            (p.run_id, p.worker) == (earlier.run_id, self._worker) and p.is_alive and p.is_settled
            for p in self._launch
        )
        if is_taken or (self._options.is_experiment and not is_retry):
            return new
        restart = Decision(earlier.run_id, self._worker, True, earlier.membership.number)
        for p in (each for each in self._own_job if each.is_settled):  # a rank that was quicker
            if p.run_id == new.run_id and p.started > earlier.started:
                return new
            has_come_back = p.membership.continues and p.is_alive and p.started > earlier.started
            is_retried = is_retry and p.attempt == self._options.attempt
            if p.run_id == earlier.run_id and (is_retried or has_come_back):
                return restart
        if (step := self._evidence.first_step) is not None:
            return restart if step > self._first_step_of(earlier) else new
        needs_none = earlier.may_be_alive or (earlier.has_finished and not is_retry)
        likely = new if needs_none else restart
        return msgspec.structs.replace(likely, may_change=not self._evidence.is_asked)

    def _first_step_of(self, process: Process) -> int:
        """Of its run. Ranks may log at different steps, so its own worker's counts first."""
        run = [p for p in self._others if p.run_id == process.run_id and self._is_before(p)]
        run.sort(key=lambda p: p.worker != process.worker)
        steps = (p.membership.began for p in run if p.membership.began is not None)
        return next(steps, _LATEST_FIRST_STEP)

    def _new(self) -> Decision:
        """A run that this worker has not been in. Its other workers may be there already."""
        options, job = self._options, self._job
        if options.runs_trials and self._config:
            job = digest(job, without_secrets(self._config))
        if company := self._company():
            return Decision(company.run_id, self._worker, number=company.membership.number)
        own = [
            p.membership.number
            for p in self._others
            if p.worker == self._worker and self._is_before(p)
            if p.run_id == derived_id(job, options.run, p.membership.number)
        ]
        for number in itertools.count(min(own, default=0)):
            run_id = derived_id(job, options.run, number)
            members = [p for p in self._others if p.run_id == run_id]
            # An earlier trial, which had fewer ranks.
            is_past = own and members and not any(p.is_alive or self._is_alike(p) for p in members)
            is_other = options.runs_trials and members and not any(map(self._is_alike, members))
            if run_id not in self._visited and not (is_past or is_other):
                return Decision(run_id, self._worker, number=number)
        raise AssertionError

    def _company(self) -> Process | None:
        """A process whose run this one joins, whatever its number."""
        open_to_us = [p for p in self._launch if p.run_id not in self._visited]
        if self._config:
            return next((p for p in open_to_us if p.job == self._job and self._is_alike(p)), None)
        # An evaluator or a Ray task has no count of its own, and belongs to the newest run.
        is_rank = self._options.worker.isdecimal()
        return None if is_rank or self._before else next(reversed(open_to_us), None)

    def _is_before(self, process: Process) -> bool:
        return process.started <= self._evidence.started

    def _is_alike(self, process: Process) -> bool:
        """This process may not have made all of its set_config calls yet."""
        if process.configs:
            return self._config in process.configs
        return without_secrets(self._config) in (process.membership.configs or (NO_CONFIG,))
