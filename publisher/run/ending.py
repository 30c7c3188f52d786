"""What an exception, or a call of `close()`, says about how a run ended."""

import functools
import sys
import time
from collections.abc import Iterator
from types import FrameType, TracebackType
from typing import Any

from plotcast.inputs.secrets import masked_text
from plotcast.inputs.values import label_text
from plotcast.publisher.places import Frames, frames_of, outwards_from, place_of
from plotcast.store.attributes import Ending

FINISHED, UNKNOWN = Ending(outcome="finished"), Ending(outcome="unknown")

# By name, since their packages may not be installed. The second is Lightning's, the third Optuna's.
_ON_PURPOSE = {"KeyboardInterrupt", "SIGTERMException", "TrialPruned"}
_STOP_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2")
_LONGEST_TEXT = 2000


def ending_of(error: BaseException | None, caller: FrameType | None = None) -> Ending:
    """Returns the ending that `error` stands for. `caller` is the frame that reports it."""
    raised = list(frames_in(error.__traceback__)) if error else []
    stack = [frame for frame, _ in raised] + list(outwards_from(caller))
    is_stopped = _is_on_purpose(error) or any(map(_handles_stop_signal, stack))
    if isinstance(error, SystemExit) and not is_stopped:
        if not status_of(error.code):
            return FINISHED
        # Hydra, click and torch's spawn report an exception, and then exit with a bare status.
        if error.__context__ and (cause := ending_of(error.__context__)) is not FINISHED:
            return cause
    if error is None and not is_stopped:
        return FINISHED
    frames: Frames = [(frame.f_code, line) for frame, line in raised] or frames_of(caller)
    return Ending(
        outcome="interrupted" if is_stopped else "failed",
        text=_described(error) if error else "a signal",
        place=place_of(frames),
        time=time.time(),
    )


def ending_at_close(error: BaseException | None, caller: FrameType | None) -> Ending:
    """For an explicit `close()`, while `error` is being handled somewhere further out.

    `except StopIteration: pub.close()` has finished, and `finally: pub.close()` has not. Python
    shows the same exception to both, so the difference is read from what the handler does next.
    """
    if error is None or error.__traceback__ is None or _is_on_purpose(error):
        return ending_of(error, caller)
    from plotcast.publisher.run.handlers import will_raise  # `dis` is slow to import

    raises = will_raise(error.__traceback__.tb_frame)
    return UNKNOWN if raises is None else ending_of(error if raises else None, caller)


def is_abandonment(error: BaseException | None) -> bool:
    """Whether it only says that a generator or task was given up, for whatever reason."""
    return isinstance(error, GeneratorExit) or type(error).__name__ == "CancelledError"


def status_of(code: object) -> int:
    """Returns the exit status that `sys.exit(code)` gives."""
    return 0 if code is None else code & 0xFF if isinstance(code, int) else 1


def frames_in(trace: TracebackType | None) -> Iterator[tuple[FrameType, int]]:
    """Yields each frame with its line, the outermost first."""
    while trace is not None:
        yield trace.tb_frame, trace.tb_lineno
        trace = trace.tb_next


def _is_on_purpose(error: BaseException | None) -> bool:
    return any(kind.__name__ in _ON_PURPOSE for kind in type(error).__mro__)


def _handles_stop_signal(frame: FrameType) -> bool:
    """Whether it is the call of a handler for a signal that asks a job to stop.

    A script may also call its handler itself, but then it passes no frame.
    """
    if (signal := sys.modules.get("signal")) is None:  # then the script has set no handler
        return False
    handlers = (signal.getsignal(getattr(signal, name)) for name in _STOP_SIGNALS)
    if not any(_code_of(handler) is frame.f_code for handler in handlers):
        return False
    values = (v if isinstance(v, tuple) else (v,) for v in frame.f_locals.values())
    return any(isinstance(argument, FrameType) for group in values for argument in group)


def _code_of(handler: Any) -> object:
    while isinstance(handler, functools.partial):
        handler = handler.func
    call = handler if hasattr(handler, "__code__") else getattr(type(handler), "__call__", None)  # noqa: B004
    return getattr(call, "__code__", None)


def _described(error: BaseException) -> str:
    import traceback  # slow to import, and most jobs finish

    said = "".join(traceback.format_exception_only(type(error), error)).strip()
    return masked_text(label_text(said))[:_LONGEST_TEXT]


def uncaught_error() -> BaseException | None:
    """At exit. The last error of a notebook or a prompt is not the run's."""
    is_interactive = hasattr(sys, "ps1") or "ipykernel" in sys.modules
    return None if is_interactive else getattr(sys, "last_value", None)
