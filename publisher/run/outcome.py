"""Works out the outcome of a Publisher that its own code does not close.

The evidence is taken in this order:

1. Its trainer, or the sweep tool, task or thread that ran it, says that it failed or was stopped.
2. Its process has gone on to other work. Then it has finished if one of those says so, and is
   otherwise unknown. An exception or exit status that comes later belongs to the later work.
3. It was its process's last work, and so the exit decides.

The word of a tool, and the sign that the process has gone on, hold only while the Publisher logs
nothing more. A script may well make it in one trial or task and use it in the next.
"""

import contextlib
import opcode
import threading
import weakref
from collections.abc import Callable
from types import FrameType

import msgspec

from plotcast.publisher.places import frames_of
from plotcast.publisher.run.ending import FINISHED, UNKNOWN, frames_in
from plotcast.publisher.run.exit_status import Exit
from plotcast.publisher.run.trials import Trial, is_pool, trial_at
from plotcast.store.attributes import Ending

_HANDLER_TAIL = 5  # instructions between the end of an `except` block and its last reference


class Outcome:
    """The evidence about one Publisher. It takes no lock, since finalizers use it."""

    def __init__(self, maker: FrameType | None) -> None:
        self.progress: Callable[[], object] = lambda: None
        """Returns something that changes whenever the Publisher logs."""
        self.on_news: Callable[[], None] = lambda: None
        self.site = frames_of(maker)
        """The stack that made the Publisher."""
        self.thread = threading.current_thread()
        self.threads = weakref.WeakSet([self.thread])
        """Those that made it, or logged a name for the first time."""
        self.trainers_word: Ending | None = None
        """UNKNOWN while training is under way."""
        self.is_dropped = self.is_in_with_block = False
        self._was_dropped_by_error = False
        self._tools_word: tuple[Ending, object] | None = None  # with the progress at that time
        self._passed_at = object()  # the progress when the process went on
        self.trial: Trial = trial_at(maker, self.hear)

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
        """The process has begun other work in this one's place."""
        self._passed_at = self.progress()

    def note_dropped(self, dropper: FrameType | None) -> None:
        """Nothing can log to it any more. `dropper` let go of the last reference."""
        self.is_dropped = True
        self._was_dropped_by_error = dropper is not None and _is_leaving_handler(dropper)
        # A pool keeps no account of a task here. But if it is still at the line that called the
        # task as the task's variables go, the task has returned: an exception would have kept them.
        if dropper and is_pool(dropper) and (dropper.f_code, dropper.f_lineno) in self.site:
            self.hear(FINISHED)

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
        """Whether it can log no more, and no further evidence is to be had."""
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

    def at_exit(self, exit: Exit, *, is_to_blame: bool) -> Ending:
        """`is_to_blame` is whether a failure of the process would be this run's."""
        ending, own = exit.ending, self.without_exit()
        if self.mishap:  # a tool may know that it failed, and not why
            return ending if is_to_blame and exit.error and not own.place.file else own
        if ending.outcome == "interrupted":
            return own if self.is_passed or (self.has_word and self.is_apart) else ending
        if ending.by_status is None:
            return ending if is_to_blame else own
        is_in_doubt = self._was_dropped_by_error or self.trainers_word is UNKNOWN
        good = own if self.is_apart or is_in_doubt else FINISHED
        if is_to_blame:
            outcomes = (good.outcome, "failed")
        elif good.outcome == own.outcome:
            return own
        else:
            outcomes, ending = (good.outcome, own.outcome), msgspec.structs.replace(ending, text="")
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


def _is_leaving_handler(frame: FrameType) -> bool:
    """A caught exception keeps the failed function's variables until its handler ends."""
    recent = frame.f_code.co_code[max(0, frame.f_lasti - 2 * _HANDLER_TAIL) : frame.f_lasti + 1 : 2]
    return opcode.opmap["POP_EXCEPT"] in recent
