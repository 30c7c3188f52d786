"""Tells an exception that a signal handler raised from one that a bad value caused.

A logging call catches every exception, so that no value can end training. But Python runs a signal
handler in the middle of whatever the main thread is doing, and a job may raise from one to stop:
on pre-emption, say, or on SIGALRM as a timeout. That exception is the job's own, and must go on.
It is often a TimeoutError, so code in the call that expects an OSError must ask here too.

Its traceback shows where it came from, so the good path of a call pays nothing for this.
"""

import functools
import itertools
import sys
from collections.abc import Iterable
from types import CodeType, FrameType
from typing import Any


def reraise_if_from_signal(error: BaseException | None = None) -> None:
    """Raises `error`, by default the one that is being handled, if a signal handler raised it."""
    error = sys.exc_info()[1] if error is None else error
    trace = None if error is None else error.__traceback__
    while error is not None and trace and trace.tb_next:
        caller, trace = trace.tb_frame, trace.tb_next
        if _is_handler(trace.tb_frame, caller):
            raise error


def handler_codes(names: Iterable[str] | None = None) -> list[CodeType]:
    """Returns the code of the Python handlers of the signals with these names, or of all."""
    if (signal := sys.modules.get("signal")) is None:  # then the script has set no handler
        return []
    numbers = signal.Signals if names is None else [signal.Signals[name] for name in names]
    codes = (_code_of(signal.getsignal(number)) for number in numbers)
    return [code for code in codes if code is not None]


def _is_handler(frame: FrameType, caller: FrameType) -> bool:
    """A handler is called with the signal's number and the frame that it interrupts.

    It may have deleted those arguments, or have removed itself, so either sign is enough.
    """
    if str(frame.f_globals.get("__name__")).startswith("plotcast."):
        return False
    groups = (v if type(v) is tuple and len(v) < 8 else (v,) for v in frame.f_locals.values())
    values = itertools.pairwise(itertools.chain.from_iterable(groups))
    if any(type(number) is int and value is caller for number, value in values):
        return True
    return any(code is frame.f_code for code in handler_codes())


def _code_of(handler: Any) -> CodeType | None:
    while isinstance(handler, functools.partial):
        handler = handler.func
    if not callable(handler):
        return None
    call = handler if hasattr(handler, "__code__") else type(handler).__call__
    return getattr(call, "__code__", None)
