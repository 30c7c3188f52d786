"""Reads how work ended from an exception, and how this process ends."""

import ctypes
import functools
import opcode
import sys
import time
from types import FrameType
from typing import TypedDict

from plotcast.support.signals import handler_codes
from plotcast.support.stacks import (
    Frames,
    RawPlace,
    encodable,
    frames_in,
    frames_of,
    function_of,
    main_thread_frame,
    outwards_from,
    place_of,
)

# These exceptions end a run on purpose. They are known by name, since Lightning, which has the
# second, and Optuna, which has the third, may not be installed.
_ON_PURPOSE = {"KeyboardInterrupt", "SIGTERMException", "TrialPruned"}
_STOP_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2")
_CLEAN_UPS = [
    ("torch.distributed.distributed_c10d", f) for f in ("barrier", "destroy_process_group")
]
_CLEAN_UP_FRAMES = 3
_LONGEST_TEXT = 20_000  # It is cut much shorter, once its secrets have been masked.


class RawEnding(TypedDict):
    """The fields of an Ending as plain data. Its text is not masked yet."""

    outcome: str
    text: str
    place: RawPlace
    time: float


def raw_ending(error: BaseException | None, caller: FrameType | None = None) -> RawEnding | None:
    """Returns the ending that `error` stands for, or None if the work has finished."""
    raised = list(frames_in(error.__traceback__)) if error else []
    stack = [frame for frame, _ in raised] + list(outwards_from(caller))
    is_stopped = is_on_purpose(error) or any(map(_handles_stop_signal, stack))
    if isinstance(error, SystemExit) and not is_stopped:
        if not status_of(error.code):
            return None
        # Hydra, click and torch's spawn report an exception, and then exit with a bare status.
        if error.__context__ and (cause := raw_ending(error.__context__)):
            return cause
    if error and error.__context__ and _is_failed_clean_up(error, raised):
        return raw_ending(error.__context__)
    if error is None and not is_stopped:
        return None
    frames: Frames = [(frame.f_code, line) for frame, line in raised] or frames_of(caller)
    return RawEnding(
        outcome="interrupted" if is_stopped else "failed",
        text=described(error) if error else "a signal",
        place=place_of(frames),
        time=time.time(),
    )


def error_of_call(code: object) -> SystemExit:
    """Returns the exception that a call of `sys.exit(code)` is about to raise."""
    error = SystemExit(code)
    error.__context__ = sys.exc_info()[1]
    return error


def described(error: BaseException) -> str:
    """Returns a traceback's last lines, without `traceback`, which the job may have shadowed."""
    kind = type(error)
    module = "" if kind.__module__ in ("builtins", "__main__") else f"{kind.__module__}."
    try:
        lines = [str(error), *map(str, getattr(error, "__notes__", ()))]
    except Exception:  # noqa: BLE001 (this runs the job's code)
        lines = ["(its text cannot be read)"]
    said = "\n".join(lines).strip()
    return encodable(f"{module}{kind.__qualname__}{': ' if said else ''}{said}"[:_LONGEST_TEXT])


def status_of(code: object) -> int:
    """Returns the exit status that `sys.exit(code)` gives."""
    return 0 if code is None else code & 0xFF if isinstance(code, int) else 1


def is_on_purpose(error: BaseException | None) -> bool:
    return any(kind.__name__ in _ON_PURPOSE for kind in type(error).__mro__)


def uncaught_error() -> BaseException | None:
    """Returns the exception that is ending the process. A notebook or a prompt survives its own."""
    is_interactive = hasattr(sys, "ps1") or "ipykernel" in sys.modules
    return None if is_interactive else getattr(sys, "last_value", None)


def script_frame() -> FrameType | None:
    """Returns the main thread's outermost frame, unless the script has yet to begin or is over."""
    # No variable may hold the running frame, or it would keep its caller's variables alive.
    frame = outermost(main_thread_frame())
    return frame if frame and frame.f_globals.get("__name__") in ("__main__", "runpy") else None


def outermost(frame: FrameType | None) -> FrameType | None:
    return [None, *outwards_from(frame)][-1]


def has_returned(frame: FrameType) -> bool:
    return opcode.opname[frame.f_code.co_code[frame.f_lasti]].startswith("RETURN_")


def can_append_status() -> bool:
    """Whether the C library has `on_exit`, which musl and macOS lack."""
    return hasattr(_c_library(), "on_exit")


def append_status(descriptor: int, before: bytes) -> None:
    """Has the C library write `before` and the exit status, as one byte, in one write at exit."""
    library = _c_library()
    if stream := ctypes.c_void_p(library.fdopen(descriptor, b"w")):
        library.fwrite(before, ctypes.c_size_t(1), ctypes.c_size_t(len(before)), stream)
        library.on_exit(library.fputc, stream)


@functools.cache
def _c_library() -> ctypes.CDLL:
    library = ctypes.CDLL(None)
    library.fdopen.restype = ctypes.c_void_p
    return library


def _is_failed_clean_up(error: BaseException, raised: list[tuple[FrameType, int]]) -> bool:
    """Whether `finally: barrier()` or the like has raised, and hides the error that led to it."""
    cause = error.__context__
    frames = [frame for frame, _ in raised]
    handler = cause.__traceback__.tb_frame if cause and cause.__traceback__ else None
    if not isinstance(cause, Exception) or handler not in frames:
        return False
    called = frames[frames.index(handler) + 1 :][:_CLEAN_UP_FRAMES]
    return any(function_of(frame) in _CLEAN_UPS for frame in called)


def _handles_stop_signal(frame: FrameType) -> bool:
    """Whether the frame is the call of a handler for a signal that asks a job to stop.

    A script may also call its handler itself, but then it passes no frame.
    """
    if not any(code is frame.f_code for code in handler_codes(_STOP_SIGNALS)):
        return False
    values = (v if isinstance(v, tuple) else (v,) for v in frame.f_locals.values())
    return any(isinstance(argument, FrameType) for group in values for argument in group)
