"""Keeps track of this process's open Publishers, and closes those that their own code does not.

run/outcome.py explains how an outcome is found. This module has the hooks that bring in the
evidence: a new Publisher, a collected one, a thread's exception, and the several ways to exit.
"""

import atexit
import contextlib
import functools
import os
import sys
import threading
import time
import weakref
from collections.abc import Sized
from types import FrameType
from typing import Protocol

from plotcast.publisher.launchers import parent_process
from plotcast.publisher.monitor.exits import append_status
from plotcast.publisher.options import Options
from plotcast.publisher.run import exit_status
from plotcast.publisher.run.ending import ending_of
from plotcast.publisher.run.exit_status import ProcessExit
from plotcast.publisher.run.outcome import Outcome, held_in, to_blame
from plotcast.publisher.run.settling import is_first_time
from plotcast.publisher.sending.sender import CLOSE_SECONDS, Sender
from plotcast.store.attributes import Ending
from plotcast.support import notices
from plotcast.support.platforms import at_fork
from plotcast.support.stacks import frame_running, outwards_from
from plotcast.transport.local.discovery import EXIT_MARK

# How long closing waits for the device's next value. A job that ends well is waiting for its own
# last steps, as it would have in `.item()`. One that failed may have a device that hangs.
_DEVICE_SECONDS, _DEVICE_SECONDS_AFTER_FAILURE = 60.0, 1.0


class Held(Protocol):
    """The HeldRows of a Publisher that has been given a value on a device."""

    @property
    def rows(self) -> Sized: ...
    def wait(self, seconds: float) -> bool: ...
    def finish(self, seconds: float) -> None: ...


class Life:
    """One Publisher in this process, from its start until its sender has closed.

    It outlives the Publisher object. Finalizers call its methods, so they take no lock.
    """

    def __init__(self, sender: Sender, outcome: Outcome, options: Options) -> None:
        self.sender, self.outcome, self.options = sender, outcome, options
        self.held: Held | None = None
        self._device_seconds = _DEVICE_SECONDS
        self._is_closing = False
        sender.before_close.append(self.finish_transfers)  # The first to be added is called last.
        outcome.progress, outcome.on_news = lambda: sender.outbox.progress, self.review
        sender.watch = self._look_again
        sender.after_close.append(self._let_go)
        earlier_lives = _open_lives()
        _lives[self] = None  # first, so that it follows those that now leave
        for earlier in earlier_lives:
            earlier._make_way_for(self)
        self.review()
        _watch_process()

    @property
    def run_id(self) -> str:
        return self.sender.run.membership.run_id

    @property
    def is_awaiting_device(self) -> bool:
        return bool(self.held and self.held.rows)

    def flush(self, timeout: float, *, viewers: bool = True) -> bool:
        deadline = time.monotonic() + timeout
        has_arrived = self.held is None or self.held.wait(timeout)
        # What has arrived is still sent, if the device has taken all the time.
        is_flushed = self.sender.flush(max(0, deadline - time.monotonic()), viewers=viewers)
        return has_arrived and is_flushed

    def finish_transfers(self) -> None:
        """Logs the values that a device has yet to deliver, or gives them up."""
        if self.held:
            self.held.finish(self._device_seconds)

    def fix_ending(self, ending: Ending) -> None:
        self._is_closing = True
        if not ending.needs_no_restart:
            self._device_seconds = _DEVICE_SECONDS_AFTER_FAILURE
        self.sender.fix_ending(ending)

    def drop(self) -> None:
        """Notes that nothing refers to the Publisher any more.

        That happens when `main()` returns, just before the exit status is set. So it stays open for
        as long as the exit may still decide its outcome.
        """
        dropper = next((f for f in outwards_from(sys._getframe()) if not _is_ours(f)), None)
        if self in _lives and self.sender.is_open and not exit_status.is_exiting(dropper):
            self.outcome.note_dropped(dropper)
            self.review()

    def review(self) -> None:
        """Closes the Publisher if its outcome is settled, and else updates the foreseen one."""
        # The sender must not close under a thread that is handing in an adapter's last values.
        if self._is_closing or not (self in _lives and self.sender.is_open):
            return
        # The sender must not wait for a device. It comes here again after each batch.
        if self.outcome.is_settled and not (self.is_awaiting_device and is_own_thread()):
            self.leave()
        else:
            self.sender.foresee(self.outcome.foresight())

    def leave(self) -> None:
        """Closes a Publisher that was left open while its process went on to other work."""
        global _has_gone_on
        _has_gone_on = self._is_closing = True
        for later in _open_lives():
            # `pub = Publisher()` makes the new one before it drops the old.
            is_later = later.sender.identity.started > self.sender.identity.started
            if is_later and not later.sender.outbox.has_logged:
                later.sender.run.follow(self.sender.run)
        self.begin_close(self.outcome.without_exit())

    def begin_close(self, ending: Ending) -> None:
        sender = self.sender
        is_untold = ending.outcome == "unknown" and not ending.awaits_status
        if is_untold and sender.outbox.has_logged and not sender.identity.parent:
            sender.after_close.append(functools.partial(_hint, sender.identity.run))
        self.close_as(ending)

    def close_as(self, ending: Ending) -> None:
        if self.sender.outbox.is_open:  # A forked child has closed its copy.
            self.fix_ending(ending)
        self.sender.begin_close(ending)

    def _make_way_for(self, new: "Life") -> None:
        """Notes that this Publisher is passed, if `new` takes its place.

        One that can still log is passed only by the next turn of the same work, since a job may
        well keep two open, as for training and for validation.
        """
        global _has_gone_on
        own, options = self.outcome, self.options
        own.ask_tool()
        is_alike = options.run == new.options.run or own.site == new.outcome.site
        is_next_turn = (
            is_alike and options.worker == new.options.worker and own.thread is new.outcome.thread
        )
        is_replaced = self.sender.outbox.has_logged and (is_next_turn or own.has_word)
        # A sweep tool learns another thread's result only just after the Publisher is dropped.
        awaits_word = own.trial.ask and own.trial.is_one_of_many and not own.has_word
        is_over = own.is_dropped and not (awaits_word and own.thread is not new.outcome.thread)
        if is_over or (is_replaced and new.options.run_id != self.run_id):
            _has_gone_on = True
            own.note_passed()
            self.review()

    def _let_go(self) -> None:
        """Breaks the cycles, so that the sender's descriptors need not wait for a collection."""
        self.sender.watch = self.outcome.progress = self.outcome.on_news = lambda: None
        self.sender.chores.clear()

    def _look_again(self) -> None:
        """Runs on the sender's thread, every second and before each batch."""
        if self.outcome.is_dropped:
            self.outcome.ask_tool()
        self.review()


# A sender's thread keeps its Life alive until it has closed.
_lives: "weakref.WeakKeyDictionary[Life, None]" = weakref.WeakKeyDictionary()
# A forked child must neither use nor finalise its parent's sockets.
_inherited: list[Life] = []
_hooked_pids: set[int] = set()
_has_gone_on = _has_hinted = False


def flush_all(timeout: float) -> None:
    """Flushes all Publishers, even collected ones that are still closing, within one `timeout`."""
    deadline = time.monotonic() + timeout
    for life in _all_lives():
        life.flush(max(0, deadline - time.monotonic()))


def close_at_exit(only: Life | None = None, exit: ProcessExit | None = None) -> None:
    """Closes all Publishers, or `only` that one. They close side by side, and share one wait."""
    if not (lives := [life for life in _all_lives() if only in (None, life)]):
        return
    endings = _endings(exit or exit_status.current_exit())
    endings = {life: ending for life, ending in endings.items() if life in lives}
    awaiting = [life.sender for life, ending in endings.items() if ending.awaits_status]
    for sender in awaiting:
        with contextlib.suppress(OSError, ValueError):
            for descriptor in sender.registration.entry_descriptors():
                append_status(descriptor, EXIT_MARK)
    for life, ending in endings.items():
        life.begin_close(ending)
    for life in lives:
        life.sender.wait_closed()
    for sender in awaiting:
        if sender.recorder and (trailer := sender.recorder.exit_trailer()):
            with contextlib.suppress(OSError):  # as on a mount that cannot open a file again
                append_status(os.open(trailer[0], os.O_WRONLY | os.O_APPEND), trailer[1])


def is_past_target() -> bool:
    """Whether this is the main thread of a child of multiprocessing whose work has returned."""
    if parent_process() is None or threading.current_thread() is not threading.main_thread():
        return False
    return not frame_running(("multiprocessing.process", "_bootstrap"), sys._getframe(1))


def is_own_thread() -> bool:
    """Tells whether plotcast started this thread, and not the job."""
    return threading.current_thread().name.startswith("plotcast-")


def _all_lives() -> list[Life]:
    """Takes them in one step. A loop over a weak set fails if another thread adds to it."""
    return [life for reference in _lives.keyrefs() if (life := reference())]


def _open_lives() -> list[Life]:
    """Returns the open ones, the oldest first."""
    lives = (life for life in _all_lives() if life.sender.is_open)
    return sorted(lives, key=lambda life: life.sender.identity.started)


def _endings(exit: ProcessExit) -> dict[Life, Ending]:
    """Returns the ending of each open Publisher. Those of one run share its blame."""
    lives = _open_lives()
    for life in lives:
        life.outcome.ask_tool()
    blamed = to_blame([life.outcome for life in lives], exit, has_gone_on=_has_gone_on)
    runs = {life.run_id for life in lives if life.outcome in blamed}
    return {life: life.outcome.at_exit(exit, is_to_blame=life.run_id in runs) for life in lives}


def _hint(run: str) -> None:
    """Says why an outcome is unknown: once for a job, even if a pool's processes run its trials."""
    global _has_hinted
    had_hinted, _has_hinted = _has_hinted, True
    parent = parent_process()
    if not had_hinted and (parent is None or is_first_time(f"hint-{parent}")):
        notices.tell(
            f"the outcome of {notices.printable(repr(run))} is unknown, since it was left open "
            "and nothing says how it ended; a `with` block around its work would tell"
        )


def _is_ours(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).startswith(("weakref", "plotcast."))


def _watch_process() -> None:
    """Installs the hooks that `atexit` does not cover."""
    _watch_threads()
    exit_status.watch_exit(_before_quick_exit)
    # Children of multiprocessing skip atexit, and run that module's finalizers instead.
    multiprocessing = sys.modules.get("multiprocessing.util")
    if multiprocessing is not None and os.getpid() not in _hooked_pids:
        _hooked_pids.add(os.getpid())
        _add_finalizer()
        # A child that is still importing its script is about to have its finalizers cleared.
        multiprocessing.register_after_fork(_lives, _add_finalizer)


@functools.cache
def _watch_threads() -> None:
    """An exception that ends a thread reaches neither the exit status nor an exit handler."""
    earlier = threading.excepthook

    def report(failure: threading.ExceptHookArgs) -> None:
        with contextlib.suppress(Exception):
            outcomes = (life.outcome for life in _open_lives())
            own = [o for o in outcomes if failure.thread in o.threads and not o.is_passed]
            if failure.exc_value and own:
                blamed = (held_in(failure.exc_value, own) or own)[-1]
                blamed.hear(ending_of(failure.exc_value))
        earlier(failure)

    threading.excepthook = report


def _before_quick_exit(exit: ProcessExit) -> None:
    """`os._exit` runs no exit handler. What was logged is delivered, and nothing is tidied up."""
    util = sys.modules.get("multiprocessing.util")
    if util and util.is_exiting():  # this is how a forked child of multiprocessing always ends
        close_at_exit(exit=exit)
    for life, ending in _endings(exit).items():
        life.fix_ending(ending)
    flush_all(CLOSE_SECONDS)


def _add_finalizer(_: object = None) -> None:
    sys.modules["multiprocessing.util"].Finalize(None, _close_in_child, exitpriority=0)


def _close_in_child() -> None:
    """From Python 3.12.4 on, finalizers run too late to see the exception, and the exit decides."""
    if parent_process() is not None and not is_past_target():
        close_at_exit(exit=exit_status.exit_by(sys.exc_info()[1]))


def _disown() -> None:
    """Makes a forked child forget its parent's Publishers, without closing them."""
    global _has_gone_on, _has_hinted
    for life in _lives:
        life.sender.outbox.close()
        _inherited.append(life)
    _lives.clear()
    _has_gone_on = _has_hinted = False


atexit.register(close_at_exit)
at_fork(after_in_child=_disown)
