"""Learns how this process exits. See outcome.py for what that means for a run.

Exit handlers see an uncaught exception, and they can see that the script ran to its end. They do
not see a SystemExit, so its status comes from the C library: `on_exit(fputc, stream)` writes it as
one byte, after Python has ended, where the recording's readers and this host's viewers find it.

That is too late for a viewer on another host, and it says nothing of the cause. So calls of
`sys.exit` are noted too. `os._exit` runs no handler of either sort, so it is noted as it is called.
"""

import operator
import sys
import threading
import time
from collections.abc import Callable
from types import FrameType
from typing import NamedTuple

import msgspec

from plotcast.publisher.monitor.exits import (
    can_append_status,
    error_of_call,
    has_returned,
    outermost,
    script_frame,
    status_of,
    uncaught_error,
)
from plotcast.publisher.run.ending import FINISHED, ending_of
from plotcast.store.activity import Place
from plotcast.store.attributes import Ending
from plotcast.support import exit_calls
from plotcast.support.platforms import at_fork
from plotcast.support.stacks import frames_of, outwards_from, place_of


class ProcessExit(NamedTuple):
    ending: Ending
    """The ending of a run that was all of the process's work."""
    error: BaseException | None = None
    """The exception that ended the process."""

    @property
    def has_cause(self) -> bool:
        """Whether the ending names an exception, and not only a status."""
        return bool(self.ending.text) and not self.ending.text.startswith(("SystemExit", "exit "))


class _ExitCall(NamedTuple):
    """A call of `sys.exit`. The script may have caught its exception and gone on."""

    ending: Ending
    script_line: int | None


_script: FrameType | None = None  # the main thread's outermost frame
_last_call: _ExitCall | None = None


def watch_exit(before_quick_exit: Callable[[ProcessExit], None]) -> None:
    """Begins to note calls of `sys.exit`. A call of `os._exit` first calls the given function."""
    global _script
    _script = _script or script_frame()
    if _note_call not in exit_calls.listeners["exit"]:
        exit_calls.listeners["exit"].append(_note_call)
        exit_calls.listeners["_exit"].append(lambda *call: before_quick_exit(_quick_exit(*call)))


def is_exiting(frame: FrameType | None) -> bool:
    """Whether `frame` runs in the main thread after the script has ended, as exit handlers do."""
    is_main = threading.current_thread() is threading.main_thread()
    return is_main and _script is not None and _script not in outwards_from(frame)


def current_exit() -> ProcessExit:
    """Returns how the process is exiting. Call this only while it is."""
    if error := uncaught_error():
        return exit_by(error)
    if _script and has_returned(_script):
        return ProcessExit(_decided(FINISHED, 0))
    call = _last_call
    if call and call.ending.outcome == "interrupted":
        return ProcessExit(call.ending)
    if call and _script and call.script_line == _script.f_lineno:
        ending = call.ending  # the script ended on the line from which it last called it
    else:  # a SystemExit that no call announced, as from `raise SystemExit`
        place = Place(**place_of(frames_of(_script)))
        known = Ending(outcome="unknown", place=place, time=time.time())
        known = call.ending if call and call.ending.status else known
        ending = msgspec.structs.replace(_decided(known, known.status), outcome="unknown")
    return ProcessExit(msgspec.structs.replace(ending, awaits_status=can_append_status()))


def exit_by(error: BaseException | None) -> ProcessExit:
    """Returns the exit that `error` causes as it leaves the process."""
    ending = ending_of(error)
    if isinstance(error, SystemExit):
        return ProcessExit(_decided(ending, status_of(error.code)), error.__context__)
    return ProcessExit(ending if error else _decided(ending, 0), error)


def _decided(ending: Ending, status: int | None) -> Ending:
    """Returns a copy that the exit status decides, unless the job was stopped on purpose."""
    if ending.outcome == "interrupted":
        return ending
    ending = msgspec.structs.replace(ending, by_status=("finished", "failed"), status=status)
    return ending if status is None else ending.with_status(status)


def _note_call(code: object, caller: FrameType | None) -> None:
    global _last_call
    if _script and threading.current_thread() is threading.main_thread():
        _last_call = _ExitCall(_of_call(code, caller), _script.f_lineno)


def _quick_exit(status: int, caller: FrameType | None) -> ProcessExit:
    ending = _of_call(operator.index(status), caller)
    text = ending.text.replace("SystemExit:", "exit status")  # none is raised here
    return ProcessExit(msgspec.structs.replace(ending, text=text))


def _of_call(code: object, caller: FrameType | None) -> Ending:
    return _decided(ending_of(error_of_call(code), caller), status_of(code))


def _after_fork() -> None:
    """The thread that forked is the child's main thread."""
    global _script, _last_call
    _script, _last_call = _script and outermost(sys._getframe()), None


at_fork(after_in_child=_after_fork)
