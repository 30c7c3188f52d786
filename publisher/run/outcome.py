"""The rule of outcomes: how a Publisher's run ended. docs/runs.md states it for users.

Theory of operation
===================

An outcome must rest on evidence. If the job's own code closes the Publisher, the evidence is at
hand: the exception that is on its way out, or the lack of one. ending.py reads that.

Most scripts never close theirs, and then the evidence comes later, and may be about other work. A
process that trains once has an exit status, which exit_status.py learns. But a process that runs
fifty trials has one status for all of them, and its last trial's crash must not fail the other
forty-nine. So an `Outcome` collects what is heard about one open Publisher:

    evidence     what happened
    -----------  -------------------------------------------------------------------------------
    its trainer  An adapter said that training began, and then how it ended.
    its tool     The sweep tool, pool, thread or task that ran the work said how that ended. The
                 tool is found on the stack as the Publisher is made; see `Trial`.
    passed       The process made a newer Publisher in its place.
    dropped      Nothing refers to the Publisher any more, so it can log no more.

A tool's word, and being passed, hold only while the Publisher logs nothing more, since a script may
well make it in one task and use it in the next. Being dropped says little alone: that also happens
when `main()` returns, just before the exit status is set.

The first row that applies decides.

    the Publisher                                        its outcome
    ---------------------------------------------------  ---------------------------------------
    failed or was stopped, says its trainer or tool      that; it is called a *mishap* here
    is *apart* from the exit: it was passed, is one      finished if its trainer or tool says
    trial of many, or was dropped in a notebook          so, and otherwise unknown
    was its process's last work                          by the exception and the exit status

An exception belongs to one run at most, and `to_blame` chooses it among those that are open.

A process can die at any moment, so `Outcome.foresight` says what is to count in that case, and the
sender keeps it in the journal. lifecycle.py holds the hooks that bring in the evidence, and closes
a Publisher once no more can come.
"""

import contextlib
import opcode
import sys
import threading
import time
import weakref
from collections.abc import Callable, Sequence
from types import FrameType
from typing import Any, NamedTuple

import msgspec

from plotcast.publisher.launchers import is_ray_worker
from plotcast.publisher.run.ending import FINISHED, UNKNOWN, ending_of, is_abandonment
from plotcast.publisher.run.exit_status import ProcessExit
from plotcast.store.attributes import Ending
from plotcast.support.stacks import frames_in, frames_of, function_of, outwards_from

_HANDLER_TAIL = 5  # instructions between the end of an `except` block and its last reference
_POOLS = ("multiprocessing.pool", "concurrent.futures.process", "joblib.")


class Outcome:
    """The evidence about one open Publisher. It takes no lock, since finalizers use it."""

    def __init__(self, owner: int, maker: FrameType | None) -> None:
        self.owner = owner
        """The Publisher's `id()`. A reference would keep it from being dropped."""
        self.progress: Callable[[], object] = lambda: None
        """Returns something that changes whenever the Publisher logs."""
        self.on_news: Callable[[], None] = lambda: None
        self.site = frames_of(maker)
        """The stack that made the Publisher."""
        self.thread = threading.current_thread()
        self.threads = weakref.WeakSet([self.thread])
        """The threads that made the Publisher, or logged a name for the first time."""
        self.trainers_word: Ending | None = None
        """It is UNKNOWN while training is under way, and None if there is no trainer."""
        self.is_dropped = self.is_in_with_block = False
        self._was_dropped_by_error = False
        self._tools_word: tuple[Ending, object] | None = None  # with the progress at that time
        self._passed_at = object()  # the progress when the process went on
        self.trial = _trial_at(maker, self.hear)

    def hear(self, ending: Ending) -> None:
        """Takes the word of the tool, task or thread that ran the work."""
        if not (self._word_of_tool() and ending.outcome == "finished"):
            self._tools_word = (ending, self.progress())
            self.on_news()

    def ask_tool(self) -> None:
        with contextlib.suppress(Exception):  # its storage may be out of reach
            if self._tools_word is None and self.trial.ask and (ending := self.trial.ask()):
                self.hear(ending)

    def note_passed(self) -> None:
        """Notes that the process has begun other work in this Publisher's place."""
        self._passed_at = self.progress()

    def note_dropped(self, dropper: FrameType | None) -> None:
        """Notes that the Publisher is gone. The frame `dropper` let go of the last reference."""
        self._was_dropped_by_error = dropper is not None and _is_leaving_handler(dropper)
        # A pool keeps no account of a task here. But if it is still at the line that called the
        # task as the task's variables go, the task has returned: an exception would have kept them.
        if dropper and _is_pool(dropper) and (dropper.f_code, dropper.f_lineno) in self.site:
            self.hear(FINISHED)
        self.is_dropped = True  # This comes last, since the sender's thread may close on seeing it.

    @property
    def is_passed(self) -> bool:
        return self._passed_at == self.progress()

    @property
    def has_word(self) -> bool:
        return self._word_of_tool() is not None

    @property
    def mishap(self) -> Ending | None:
        """What the trainer or tool says, if that is a failure or an early end."""
        words = (self.trainers_word, self._word_of_tool())
        return next((w for w in words if w and w.outcome in ("failed", "interrupted")), None)

    @property
    def is_apart(self) -> bool:
        """Whether the way in which its process ends says nothing about it."""
        is_given_up = self.is_dropped and self.trial.is_interactive
        return self.is_passed or self.trial.is_one_of_many or is_given_up

    @property
    def is_settled(self) -> bool:
        """Whether the Publisher can log no more, and no further evidence is to be had."""
        # A tool that has to be asked learns the result only after the trial's variables are gone.
        is_told_later = self.trial.ask and not (self._tools_word or self.is_passed)
        return self.is_dropped and (self.is_apart or bool(self.mishap)) and not is_told_later

    @property
    def may_be_last(self) -> bool:
        """Whether it may be the work that its process was doing when it failed."""
        is_under_way = self.trial.ask is not None and self._word_of_tool() is not FINISHED
        return not self.is_passed and (is_under_way or not self.trial.is_one_of_many)

    def without_exit(self) -> Ending:
        """Returns the ending if no exit decides it."""
        if self.trainers_word is UNKNOWN and not self.mishap:
            return UNKNOWN
        return self.mishap or self._word_of_tool() or self.trainers_word or UNKNOWN

    def foresight(self) -> Ending | None:
        """Returns what is to count if the process dies now, or None for `killed`."""
        has_ended = self.has_word and (self.trial.is_one_of_many or self.mishap)
        if self.is_passed or has_ended:
            return msgspec.structs.replace(self.without_exit(), is_over=True)
        if self.trial.is_terminated and not self.is_in_with_block:
            return self.without_exit()
        return self.mishap

    def at_exit(self, exit: ProcessExit, *, is_to_blame: bool) -> Ending:
        """Returns the ending as the process exits.

        `is_to_blame` says whether a failure of the process would be this run's. The exit status may
        be known only after Python has ended, so the result may name an outcome for either case.
        """
        ending, own = exit.ending, self.without_exit()
        if self.mishap:  # a tool may know that it failed, and not why
            return ending if is_to_blame and exit.error and not own.place.file else own
        if ending.outcome == "interrupted":
            return own if self.is_passed or (self.has_word and self.is_apart) else ending
        if ending.by_status is None:  # an exception is ending the process
            return ending if is_to_blame else own
        is_in_doubt = self._was_dropped_by_error or self.trainers_word is UNKNOWN
        if_zero = own if self.is_apart or is_in_doubt else FINISHED
        if is_to_blame:
            outcomes = (if_zero.outcome, "failed")
        elif if_zero.outcome == own.outcome:
            return own
        else:
            outcomes, ending = (
                (if_zero.outcome, own.outcome),
                msgspec.structs.replace(ending, text=""),
            )
        outcome = outcomes[ending.status != 0] if ending.outcome != "unknown" else "unknown"
        return msgspec.structs.replace(ending, outcome=outcome, by_status=outcomes)

    def was_made_after(self, error: BaseException) -> bool:
        """Whether `error` comes from an earlier line of a function that led to this Publisher.

        If its work is over, that function has been called again, and failed before it made its own.
        Otherwise it may be a training loop that made the Publisher at its first log.
        """
        if not (self.is_dropped or self.trainers_word is FINISHED):
            return False
        raised = [(frame.f_code, line) for frame, line in frames_in(error.__traceback__)]
        made = dict(self.site)
        for code, line in raised:
            if code in made and line != made[code]:
                return line < (made[code] or 0) and code.co_name != "<module>"
        return False

    def _word_of_tool(self) -> Ending | None:
        word = self._tools_word
        return word[0] if word and word[1] == self.progress() else None


def to_blame(outcomes: Sequence[Outcome], exit: ProcessExit, *, has_gone_on: bool) -> list[Outcome]:
    """Returns which of the open Publishers, given oldest first, fail if their process does.

    `has_gone_on` says that the process has passed some Publisher, and so does one piece of work
    after another. Then one that was dropped is over, and the failure is the next piece's.
    """
    candidates = [o for o in outcomes if o.may_be_last and not (o.is_dropped and has_gone_on)]
    if exit.error is None:  # a bare status is every candidate's
        return candidates[-1:] if exit.has_cause else candidates
    candidates = [outcome for outcome in candidates if not outcome.was_made_after(exit.error)]
    return (held_in(exit.error, outcomes) or candidates)[-1:]


def held_in(error: BaseException, outcomes: Sequence[Outcome]) -> list[Outcome]:
    """Returns those whose Publisher is a variable of the traceback's innermost function with any.

    That finds the run also where a pool or a loop has kept the exception, and raised it later.
    """
    held = [outcome for outcome in outcomes if not outcome.is_dropped]
    for frame, _ in reversed(list(frames_in(error.__traceback__))):
        if frame.f_locals is not frame.f_globals:
            variables = {id(value) for value in frame.f_locals.values()}
            if holders := [outcome for outcome in held if outcome.owner in variables]:
                return holders
    return []


def _is_leaving_handler(frame: FrameType) -> bool:
    """Whether an `except` block has just ended, which frees the failed function's variables."""
    recent = frame.f_code.co_code[max(0, frame.f_lasti - 2 * _HANDLER_TAIL) : frame.f_lasti + 1 : 2]
    return opcode.opmap["POP_EXCEPT"] in recent


# The tools that run trials


class Trial(NamedTuple):
    """What is known of the tool that runs the code which made a Publisher.

    The stack is searched for the function with which a known tool runs one piece of work. Those
    functions are private, and a tool that has changed them is simply not recognised.
    """

    ask: Callable[[], Ending | None] | None = None
    """Returns how the piece of work ended, or None if it has not."""
    is_one_of_many: bool = False
    """Its process's exit status is not its own."""
    is_experiment: bool = False
    """It is one of a sweep or a pool, and so never the restart of another."""
    is_interactive: bool = False
    """It runs in a notebook or at a prompt, whose exit may be days away."""
    is_terminated: bool = False
    """Its process usually ends by a signal, however its work went."""


def _trial_at(frame: FrameType | None, tell: Callable[[Ending], None]) -> Trial:
    """Finds the stack's innermost tool. One that has a callback calls `tell`, and is not asked."""
    if is_ray_worker():
        return Trial(is_one_of_many=True)
    with contextlib.suppress(Exception):
        _follow_asyncio_task(tell)
    for outer in outwards_from(frame):
        if read := _TOOLS.get(function_of(outer)):
            with contextlib.suppress(Exception):
                return read(outer, tell)
    return Trial(is_interactive=hasattr(sys, "ps1"))


def _is_pool(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).startswith(_POOLS)


def _hydra(frame: FrameType, tell: object) -> Trial:
    result = frame.f_locals["ret"]
    is_sweep = result.hydra_cfg.hydra.mode.name == "MULTIRUN"

    def ask() -> Ending | None:
        if result.status.name == "UNKNOWN":
            return None
        return ending_of(result._return_value) if result.status.name == "FAILED" else FINISHED

    return Trial(ask, is_one_of_many=is_sweep, is_experiment=is_sweep)


def _optuna(frame: FrameType, tell: object) -> Trial:
    """Optuna keeps no trial's exception, and holding the frame would keep the model alive."""
    trial = frame.f_locals["trial"]
    storage, number, key = trial.study._storage, trial.number, trial._trial_id

    def ask() -> Ending | None:
        state = storage.get_trial(key).state.name
        if state == "PRUNED":
            return Ending(outcome="interrupted", text="Optuna pruned it", time=time.time())
        if state == "FAIL":
            text = f"an error that Optuna has logged for trial {number}"
            return Ending(outcome="failed", text=text, time=time.time())
        return FINISHED if state == "COMPLETE" else None

    return Trial(ask, is_one_of_many=True, is_experiment=True)


def _thread_pool(frame: FrameType, tell: Callable[[Ending], None]) -> Trial:
    frame.f_locals["self"].future.add_done_callback(lambda done: tell(ending_of(done.exception())))
    return Trial(is_experiment=True)


def _thread(frame: FrameType, tell: object) -> Trial:
    """A thread that raises is reported by `threading.excepthook` before it counts as ended."""
    thread = threading.current_thread()

    def ask() -> Ending | None:
        is_watched = threading.excepthook.__module__.startswith("plotcast.")
        return FINISHED if is_watched and not thread.is_alive() else None

    return Trial(ask)


def _pool(frame: FrameType, tell: object) -> Trial:
    return Trial(is_one_of_many=True, is_experiment=True)


def _terminated_pool(frame: FrameType, tell: object) -> Trial:
    """A `multiprocessing.Pool` kills its processes at the end. A ThreadPool shares its code."""
    is_process = threading.current_thread() is threading.main_thread()
    return Trial(is_one_of_many=True, is_experiment=True, is_terminated=is_process)


def _test(frame: FrameType, tell: object) -> Trial:
    return Trial(is_one_of_many=True)


def _follow_asyncio_task(tell: Callable[[Ending], None]) -> None:
    def report(task: Any) -> None:
        # `exception()` would count as retrieving it, and so silence asyncio's own complaint.
        if not (task.cancelled() or is_abandonment(task._exception)):
            tell(ending_of(task._exception))

    # A notebook runs each cell in a task of its own.
    if "asyncio" in sys.modules and "ipykernel" not in sys.modules:
        sys.modules["asyncio"].current_task().add_done_callback(report)


_TOOLS: dict[tuple[str | None, str], Callable[[FrameType, Callable[[Ending], None]], Trial]] = {
    ("hydra.core.utils", "run_job"): _hydra,
    ("optuna.study._optimize", "_run_trial"): _optuna,
    ("concurrent.futures.thread", "run"): _thread_pool,
    ("concurrent.futures.process", "_process_worker"): _pool,
    ("joblib.externals.loky.process_executor", "_process_worker"): _pool,
    ("joblib.parallel", "_get_sequential_output"): _pool,
    ("multiprocessing.pool", "worker"): _terminated_pool,
    ("multiprocessing.process", "_bootstrap"): lambda frame, tell: Trial(),
    ("threading", "_bootstrap_inner"): _thread,
    ("IPython.core.interactiveshell", "run_code"): lambda frame, tell: Trial(is_interactive=True),
    ("_pytest.runner", "call_and_report"): _test,
}
