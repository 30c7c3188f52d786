"""Reads an Ending from an exception, or from a call of `close()`. See outcome.py for the whole."""

import dis
import sys
import time
from collections.abc import Iterator
from types import FrameType, TracebackType

from plotcast.inputs.secrets import masked_text
from plotcast.inputs.values import label_text
from plotcast.publisher.places import Frames, frames_of, outwards_from, place_of
from plotcast.store.attributes import Ending
from plotcast.support.signals import handler_codes

FINISHED, UNKNOWN = Ending(outcome="finished"), Ending(outcome="unknown")

# These exceptions end a run on purpose. They are known by name, since Lightning, which has the
# second, and Optuna, which has the third, may not be installed.
_ON_PURPOSE = {"KeyboardInterrupt", "SIGTERMException", "TrialPruned"}
_STOP_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2")
_LONGEST_TEXT = 2000

_RETURNS = ("POP_EXCEPT", "RETURN_VALUE", "RETURN_CONST")
_ALWAYS_JUMP = ("JUMP_FORWARD", "JUMP_BACKWARD", "JUMP_ABSOLUTE", "JUMP_BACKWARD_NO_INTERRUPT")
_CONSTANTS = ("LOAD_CONST", "LOAD_SMALL_INT")
_EXITS = ("exit", "_exit", "quit")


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
    """Returns the ending for a call of `close()`, during which `error` is being handled.

    `except StopIteration: pub.close()` has finished, and `finally: pub.close()` has not. Python
    shows the same exception to both, so the difference is read from what the handler does next.
    """
    if error is None or error.__traceback__ is None or _is_on_purpose(error):
        return ending_of(error, caller)
    raises = _will_raise(error.__traceback__.tb_frame)
    return UNKNOWN if raises is None else ending_of(error if raises else None, caller)


def is_abandonment(error: BaseException | None) -> bool:
    """Whether `error` only says that a generator or task was given up, and not why."""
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
    """Whether the frame is the call of a handler for a signal that asks a job to stop.

    A script may also call its handler itself, but then it passes no frame.
    """
    if not any(code is frame.f_code for code in handler_codes(_STOP_SIGNALS)):
        return False
    values = (v if isinstance(v, tuple) else (v,) for v in frame.f_locals.values())
    return any(isinstance(argument, FrameType) for group in values for argument in group)


def _described(error: BaseException) -> str:
    import traceback  # slow to import, and most jobs finish

    said = "".join(traceback.format_exception_only(type(error), error)).strip()
    return masked_text(label_text(said))[:_LONGEST_TEXT]


def uncaught_error() -> BaseException | None:
    """Returns the exception that is ending the process. A notebook or a prompt survives its own."""
    is_interactive = hasattr(sys, "ps1") or "ipykernel" in sys.modules
    return None if is_interactive else getattr(sys, "last_value", None)


def _will_raise(frame: FrameType) -> bool | None:
    """Returns whether the frame's handler lets its exception go on, or None if that depends.

    It follows every path through the bytecode, from the running instruction to the handler's end.
    A `finally` block and a `with` block end in RERAISE, and an `except` block in POP_EXCEPT. A
    `raise` or a failing `exit(…)` may come first.
    """
    code = list(dis.get_instructions(frame.f_code))
    index_of = {step.offset: place for place, step in enumerate(code)}
    waiting = [sum(step.offset <= frame.f_lasti for step in code)]
    seen, ends = set[int](), set[bool]()
    while waiting:
        if (place := waiting.pop()) in seen or place >= len(code):
            continue
        seen.add(place)
        step = code[place]
        if step.opname == "RERAISE":
            return True
        if step.opname == "RAISE_VARARGS":
            ends.add(True)
        elif step.opname in _RETURNS:
            ends.add(False)
        elif step.opname.startswith("LOAD_") and step.argval in _EXITS:
            ends.add(_has_failing_argument(code[place + 1 :]))
        else:
            if step.opname not in _ALWAYS_JUMP:
                waiting.append(place + 1)
            # Before 3.11, a SETUP_ instruction names the handler of an inner block as its target.
            if step.opcode in (*dis.hasjrel, *dis.hasjabs) and not step.opname.startswith("SETUP"):
                waiting.append(index_of[step.argval])
    return ends.pop() if len(ends) == 1 else None


def _has_failing_argument(following: list[dis.Instruction]) -> bool:
    first = next(step for step in following if step.opname != "PUSH_NULL")
    return bool(first.argval) if first.opname in _CONSTANTS else "CALL" not in first.opname
