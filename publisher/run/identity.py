"""The rule of identity: which run a process belongs to. docs/runs.md states it for users.

Nothing here reads a file, a clock or the environment. settling.py gathers the facts, feeds them to
an `Affiliation`, and publishes what comes out. tests/publisher/run/test_rule.py has the cases.

Theory of operation
===================

A *run* is one experiment. It has one or more *workers*, and each worker may be several processes
in turn, if the job is restarted. A *launch* is one start of a job, and may hold many runs of one
name: folds, trials, or scripts that follow each other. Every Publisher must work out alone which
run it is in, because ranks on different hosts cannot ask each other, and no viewer need be there.

So the id of a new run is not random. It is derived from what all ranks share: the job, the run's
name, and the run's *number*, which counts the runs of that name that the worker has had in the job.
The third Publisher of rank 0 and the third of rank 7 then agree without a word.

Which run
---------

The first row that applies decides. `decide` has them in this order.

    the process                                             its run
    ------------------------------------------------------  -------------------------------------
    inherited its Publisher, by fork or pickle              its parent's
    was given an id                                         that one
    has resume=True                                         the one earlier run that can be meant,
                                                            or else a new one, with a warning
    follows no ended process with its worker and config     a new one
    finds that another process has taken that one's place   a new one
    is a trial that its launcher did not start again        a new one
    sees that a rank of its job has decided already         the same as that rank
    logs its first step later than the earlier run began    the earlier one: it is a restart
    logs its first step no later than that                  a new one: it is the next fold
    has logged no step yet                                  the earlier one if that was cut off,
                                                            and otherwise a new one

Only the last row is a guess. Where the facts are in doubt, the rule leans to a new run, because a
restart replaces the earlier points from its first step on, and a new run hides nothing.

When it is final
----------------

The first step is the best evidence, but viewers want to know the run before any value is logged.
So a process names the likeliest run at once, and decides again as it learns more:

    state      meaning                                  decides again on
    ---------  ---------------------------------------  ----------------------------------------
    TENTATIVE  only news of its own could change it     a config, a value, an id, old recordings
    GUESSING   another process may decide it, too       the same, and every tick
    SETTLED    it can no longer change                  nothing

    after a decision, if                                the state is
    --------------------------------------------------  ------------
    the job has read the id, or pickled the Publisher   SETTLED
    the decision was a guess, or a parent's that is     GUESSING
    it has logged a step                                SETTLED
    otherwise                                           TENTATIVE

The Publisher's end settles it too. Viewers move a process, and its children, if its run changes.

Who counts as alive
-------------------

A process never restarts one that is alive. Two scripts that run side by side must stay two runs
even if one exits before the other's first step, so whoever was alive at our start counts as alive
for good. The exception is a Publisher that we *follow*: one that our own process left open and went
on from, as in `pub = Publisher()` in a loop. It is still closing, but counts as ended.
"""

import enum
import itertools
from collections.abc import Collection, Sequence
from typing import Any

import msgspec

from plotcast.inputs.values import label_text
from plotcast.publisher.options import Options
from plotcast.store.attributes import Membership
from plotcast.store.identity import Identity, derived_id, unused_name
from plotcast.support.ids import digest
from plotcast.transport.local.discovery import PublisherEntry

NO_CONFIG = ""
SECRETS_APART = "+"
"""In a config's digest, what follows this mark is a digest of the values that were masked."""
_LATEST_FIRST_STEP = 1  # a run whose first step is not known is taken to have begun by this one


class Process(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What other processes can know of one Publisher. A host's history stores it as JSON."""

    id: str
    launch: str
    started: float
    membership: Membership
    job: str = ""
    attempt: str = ""
    configs: tuple[str, ...] = ()
    """The digests of its configs with their secrets, which only its own host knows."""
    resume: bool = False
    is_settled: bool = True
    has_finished: bool = False
    """It ended by itself with no failure, so that it needs no restart."""
    is_alive: bool = False
    may_be_alive: bool = False
    """It runs on another host, and its recording has grown lately."""

    @property
    def run_id(self) -> str:
        return self.membership.run_id

    @property
    def worker(self) -> str:
        return self.membership.worker


class Evidence(msgspec.Struct, frozen=True, kw_only=True):
    """All that the rule looks at, beside the Publisher's options."""

    started: float
    configs: tuple[str, ...]
    """A digest of the config after each change, until the first value was logged."""
    first_step: int | None = None
    is_asked: bool = False
    """The job has read the id, so a guess must be final."""
    is_launch_named: bool = True
    """A launcher or PLOTCAST_LAUNCH says which launch the process is in."""
    others: Sequence[Process] = ()
    """The other processes of this run name in its launch or job, the oldest first."""
    resumable: Sequence[Process] = ()
    """For resume=True: the processes of this run name that used its recording directory."""


class Decision(msgspec.Struct, frozen=True):
    run_id: str
    continues: bool = False
    """The run has had earlier processes, or the id was given."""
    number: int = 0
    may_change: bool = False
    """It is a guess, which another process's decision may overturn."""
    warning: str | None = None


def without_secrets(config: str) -> str:
    """Returns the part of a config's digest that may leave this host."""
    return config.partition(SECRETS_APART)[0]


# Which launch


def launch_to_join(
    namesakes: Sequence[PublisherEntry],
    worker: str,
    config: str,
    family: Collection[int],
    *,
    is_child: bool,
) -> str | None:
    """Returns the launch of a process that no launcher placed, or None if it begins its own.

    `namesakes` are the live Publishers of its run name on this host. `family` has the ids of the
    process and of its parent, and `is_child` says whether multiprocessing started it.

    Processes that one parent started are one launch, even if each is a run of its own. Others are
    joined only as a worker that they lack, such as an evaluator, and only if the configs agree.
    """
    unplaced = [entry for entry in namesakes if entry.invented_launch]
    for entry in unplaced:
        if entry.parent_pid in family or entry.identity.pid in family:
            return entry.identity.launch
    if is_child:
        return None
    config = without_secrets(config)
    taken = {entry.identity.launch for entry in unplaced if entry.identity.worker == worker}
    for entry in unplaced:
        theirs = entry.membership.configs[-1:] if entry.membership else ()
        do_configs_differ = config and any(theirs) and config not in theirs
        if entry.identity.launch not in taken and not do_configs_differ:
            return entry.identity.launch
    return None


# Which run


def decide(options: Options, evidence: Evidence) -> Decision:
    """Applies the first table above."""
    if options.parent:
        if parent := next((p for p in evidence.others if p.id == options.parent_id), None):
            return Decision(parent.run_id, continues=True, may_change=not parent.is_settled)
        inherited = options.run_id or derived_id(str(options.launch), options.run, 0)
        return Decision(inherited, continues=True)
    if options.run_id:
        return Decision(options.run_id, continues=True)
    case = _Case(options, evidence)
    return case.resumed() if options.resume else case.restarted_or_new()


class _Case:
    """One process that was not told its run, among the others of its name."""

    def __init__(self, options: Options, evidence: Evidence) -> None:
        self._options, self._evidence = options, evidence
        self._worker, self._config = options.worker, evidence.configs[-1]
        self._job = options.job or str(options.launch)
        self._others = evidence.others
        self._in_launch = [p for p in self._others if p.launch == options.launch]
        self._in_job = [p for p in self._in_launch if p.job == self._job]
        # A run has each worker once. So a run that has had this worker is closed to this process,
        # unless the process is found to be that worker's restart.
        self._closed_runs = {p.run_id for p in self._others if p.worker == self._worker}
        self._forerunners = self._find_forerunners()

    def resumed(self) -> Decision:
        own_runs = {p.run_id for p in self._in_launch if p.worker == self._worker}
        for rank in reversed(self._in_job):  # a quicker rank has chosen for the whole job
            if rank.resume and rank.is_settled and rank.is_alive and rank.run_id not in own_runs:
                return Decision(rank.run_id, continues=True, number=rank.membership.number)
        known = self._evidence.resumable
        busy = {p.run_id for p in known if p.is_alive and p.worker == self._worker}
        known = [p for p in known if p.run_id not in busy]
        configured = {p.run_id for p in known if any(p.membership.configs)}
        meant = {p.run_id for p in known if not self._config or self._has_our_config(p)}
        meant = meant or {p.run_id for p in known} - configured
        if len(meant) == 1:
            return Decision(meant.pop(), continues=True)
        if self._forerunners and self._forerunners[-1].resume:  # the same command, started again
            return self.restarted_or_new()
        passed_over = sorted((meant or configured) - {p.run_id for p in self._in_job if p.resume})
        if not passed_over:
            return self._new()
        why = f"{len(passed_over)} runs could be meant" if meant else "its config has changed"
        warning = (
            f"resume=True starts a new run {self._options.run!r}, since {why}; to continue one, "
            f"pass id= or set PLOTCAST_ID, as in id={passed_over[-1]!r}. `plotcast runs` lists them"
        )
        return msgspec.structs.replace(self._new(), warning=warning)

    def restarted_or_new(self) -> Decision:
        new = self._new()
        earlier = next(filter(self._has_our_config, reversed(self._forerunners)), None)
        if earlier is None or self._is_place_taken(earlier):
            return new
        is_retry = earlier.attempt != self._options.attempt  # the launcher started the job again
        if self._options.is_experiment and not is_retry:
            return new
        restart = Decision(earlier.run_id, continues=True, number=earlier.membership.number)
        for rank in (p for p in self._in_job if p.is_settled):
            is_later = rank.started > earlier.started
            if rank.run_id == new.run_id and is_later:
                return new
            has_come_back = rank.membership.continues and rank.is_alive and is_later
            is_retried = is_retry and rank.attempt == self._options.attempt
            if rank.run_id == earlier.run_id and (is_retried or has_come_back):
                return restart
        if (step := self._evidence.first_step) is not None:
            return restart if step > self._first_step_of_run(earlier) else new
        needs_no_restart = earlier.may_be_alive or (earlier.has_finished and not is_retry)
        guess = new if needs_no_restart else restart
        return msgspec.structs.replace(guess, may_change=not self._evidence.is_asked)

    def _new(self) -> Decision:
        """Returns a run that this worker has not been in. Other workers may be there already."""
        if fellow := self._fellow_worker():
            return Decision(fellow.run_id, number=fellow.membership.number)
        name, job, runs_trials = self._options.run, self._job, self._options.runs_trials
        if runs_trials and self._config:
            job = digest(job, without_secrets(self._config))
        own_numbers = [
            p.membership.number
            for p in self._others
            if p.worker == self._worker and self._started_before_us(p)
            if p.run_id == derived_id(job, name, p.membership.number)
        ]
        for number in itertools.count(min(own_numbers, default=0)):
            run_id = derived_id(job, name, number)
            members = [p for p in self._others if p.run_id == run_id]
            has_other_config = members and not any(map(self._has_our_config, members))
            # A trial that is over and had fewer ranks never needed this worker.
            is_over = own_numbers and not any(p.is_alive for p in members)
            is_other_trial = has_other_config and (is_over or runs_trials)
            if run_id not in self._closed_runs and not is_other_trial:
                return Decision(run_id, number=number)
        raise AssertionError

    def _fellow_worker(self) -> Process | None:
        """Returns a process whose run this one joins, whatever that run's number is."""
        joinable = [p for p in self._in_launch if p.run_id not in self._closed_runs]
        if self._config:
            return next(
                (p for p in joinable if p.job == self._job and self._has_our_config(p)), None
            )
        # An evaluator or a Ray task has no count of its own, and belongs to the newest run.
        is_rank = self._worker.isdecimal()
        return None if is_rank or self._forerunners else next(reversed(joinable), None)

    def _find_forerunners(self) -> list[Process]:
        """Returns the ended processes of this launch whose work this one might go on with."""
        ended = [p for p in self._in_launch if not p.is_alive and self._started_before_us(p)]
        if not self._evidence.is_launch_named:  # then only a run that is still going is rejoined
            going = {p.run_id for p in self._in_launch if p.is_alive and p.worker != self._worker}
            ended = [p for p in ended if p.run_id in going]
        own = [p for p in ended if p.worker == self._worker]
        if own or not self._worker.isdecimal():
            return own
        # A job that comes back with more ranks takes the new ones along into its run.
        return [p for p in ended if p.job not in ("", self._job)]

    def _is_place_taken(self, earlier: Process) -> bool:
        """Returns whether a live process is this worker of `earlier`'s run already."""
        return any(
            p.run_id == earlier.run_id and p.worker == self._worker and p.is_alive and p.is_settled
            for p in self._in_launch
        )

    def _first_step_of_run(self, earlier: Process) -> int:
        """Ranks may log at different steps, so the step of `earlier`'s own worker is preferred."""
        run = [p for p in self._others if p.run_id == earlier.run_id and self._started_before_us(p)]
        run.sort(key=lambda p: p.worker != earlier.worker)
        steps = (p.membership.began for p in run if p.membership.began is not None)
        return next(steps, _LATEST_FIRST_STEP)

    def _started_before_us(self, process: Process) -> bool:
        return process.started <= self._evidence.started

    def _has_our_config(self, process: Process) -> bool:
        """Any of its configs will do, since we may not have made all our set_config calls yet."""
        if process.configs:
            return self._config in process.configs
        return without_secrets(self._config) in (process.membership.configs or (NO_CONFIG,))


# When it is final


class State(enum.Enum):
    TENTATIVE = enum.auto()
    GUESSING = enum.auto()
    SETTLED = enum.auto()


class Surroundings(msgspec.Struct, frozen=True, kw_only=True):
    """What could be found out about other processes at one moment."""

    living: Sequence[PublisherEntry] = ()
    """The Publishers that are alive on this host."""
    followed: Collection[str] = ()
    """The ids of those that count as ended all the same."""
    of_launch: Sequence[Process] = ()
    """The processes of this run name, launch and job that this host remembers."""
    of_name: Sequence[Process] = ()
    """Those that it remembers of any launch. Only resume=True needs them."""
    recorded: Sequence[Process] = ()
    """Those that recordings know of, whichever host ran them."""


class Affiliation:
    """The state machine of one Publisher.

    Its owner reports events. Whenever `is_due` then holds, the owner looks at the surroundings and
    calls `decide`. A new one is due at once, and has no `membership` until that call.
    """

    membership: Membership

    def __init__(
        self, options: Options, identity: Identity, configs: tuple[str, ...], alive: Collection[str]
    ) -> None:
        """`alive` has the ids of the Publishers that were alive as this one started."""
        self.options = msgspec.structs.replace(options, launch=identity.launch)
        self.id, self.alive_at_start = identity.id, frozenset(alive)
        self.state, self.is_due = State.TENTATIVE, True
        self._evidence = Evidence(
            started=identity.started, configs=configs, is_launch_named=options.launch is not None
        )
        self._directory = options.record and label_text(options.record)
        self._has_logged = self._has_finished = False
        self._warning: str | None = None

    def learn(self, configs: tuple[str, ...], first_step: int | None, has_logged: bool) -> None:
        """Takes what the job has set and logged so far."""
        known = (self._evidence.configs, self._evidence.first_step, self._has_logged)
        if (configs, first_step, has_logged) != known:
            self._has_logged = has_logged
            self._revise(configs=configs, first_step=first_step)

    def ask(self, configs: tuple[str, ...], first_step: int | None) -> None:
        """The job wants the id, so the next decision is the last."""
        if self.state is not State.SETTLED:
            self._revise(configs=configs, first_step=first_step, is_asked=True)

    def give_id(self, run_id: str) -> None:
        """Takes an id that an adapter found in a checkpoint. One that the user gave wins."""
        if self.state is not State.SETTLED and not self.options.run_id:
            self.options = msgspec.structs.replace(self.options, run_id=run_id)
            self.is_due = True

    def note_recordings(self) -> None:
        """The recordings of earlier processes have been read."""
        self.is_due |= self.state is not State.SETTLED

    def tick(self) -> None:
        """Time has passed, in which another process may have decided."""
        self.is_due |= self.state is State.GUESSING

    def end(self, *, has_finished: bool) -> None:
        self.state, self._has_finished = State.SETTLED, has_finished

    def decide(self, surroundings: Surroundings) -> None:
        options, ended = self.options, {self.id, *surroundings.followed}
        living = [entry for entry in surroundings.living if entry.id not in ended]
        alive = ({entry.id for entry in living} | self.alive_at_start) - ended
        evidence = self._evidence_with(surroundings, alive)
        decision = decide(options, evidence)
        # Two processes that are one worker of one run at once are told apart, as `0` and `0 (2)`.
        older = (e.membership for e in living if e.identity.started <= evidence.started)
        taken = {other.worker for other in older if other and other.run_id == decision.run_id}
        membership = Membership(
            run_id=decision.run_id,
            worker=unused_name(options.worker, taken),
            continues=decision.continues,
            began=evidence.first_step,
            purge_step=options.purge_step if decision.continues else None,
            cuts={} if options.replaces_nothing else None,
            recording=self._directory,
            number=decision.number,
            configs=self._public_configs(),
            follows=options.parent_id if options.parent else None,
        )
        if membership != getattr(self, "membership", None):  # a new object would be sent again
            self.membership = membership
        self.is_due, self._warning = False, decision.warning
        if evidence.is_asked:
            self.state = State.SETTLED
        elif decision.may_change:
            self.state = State.GUESSING
        else:
            self.state = State.TENTATIVE if evidence.first_step is None else State.SETTLED

    def take_warning(self) -> str | None:
        """Returns the last decision's warning, once. It waits until the config is complete."""
        if not (self._has_logged or self.state is State.SETTLED):
            return None
        warning, self._warning = self._warning, None
        return warning

    def as_process(self) -> Process:
        """Returns what later processes are to know of this one."""
        options = self.options
        return Process(
            id=self.id,
            launch=str(options.launch),
            started=self._evidence.started,
            membership=self.membership,
            job=options.job or str(options.launch),
            attempt=options.attempt,
            configs=self._evidence.configs,
            resume=options.resume,
            is_settled=self.state is State.SETTLED,
            has_finished=self._has_finished,
        )

    def _revise(self, **news: Any) -> None:
        self._evidence = msgspec.structs.replace(self._evidence, **news)
        if self.state is State.SETTLED:  # the run stays, but later processes go by these two
            self.membership = msgspec.structs.replace(
                self.membership, began=self._evidence.first_step, configs=self._public_configs()
            )
        else:
            self.is_due = True

    def _public_configs(self) -> tuple[str, ...]:
        return tuple(map(without_secrets, self._evidence.configs))

    def _evidence_with(self, surroundings: Surroundings, alive: Collection[str]) -> Evidence:
        """Where both know of a process, the host's memory wins, since it knows secrets too."""
        recorded = [process for process in surroundings.recorded if process.id != self.id]
        known = {process.id: process for process in (*recorded, *surroundings.of_launch)}
        known.pop(self.id, None)
        others = sorted(known.values(), key=lambda process: process.started)
        resumable: list[Process] = []
        if self.options.resume:
            remembered = {process.id: process for process in surroundings.of_name}
            resumable = [remembered.get(process.id, process) for process in recorded]
            # Our own launch may not be on disk yet. Without recordings, the host's memory is all.
            is_unrecorded = not self.options.record or (self.options.is_automatic and not recorded)
            resumable += [
                process
                for process in (remembered.values() if is_unrecorded else others)
                if process.id != self.id and process.membership.recording == self._directory
            ]
        return msgspec.structs.replace(
            self._evidence, others=_marked(others, alive), resumable=_marked(resumable, alive)
        )


def _marked(processes: Sequence[Process], alive: Collection[str]) -> list[Process]:
    return [msgspec.structs.replace(p, is_alive=True) if p.id in alive else p for p in processes]
