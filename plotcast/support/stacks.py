"""Walks stacks, and turns one into a place, which has names and line numbers but no variable."""

import _thread
import gc
import itertools
import operator
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from types import CodeType, FrameType, TracebackType
from typing import Any, TypedDict, TypeVar, cast

from plotcast.support import exit_calls
from plotcast.support.platforms import at_fork

Frames = Sequence[tuple[CodeType, int | None]]
"""The code and the line of each frame, the outermost first."""

_MOST_FRAMES, _LONGEST_PATH = 64, 1000
_PLOTCAST = os.path.dirname(os.path.dirname(__file__)) + os.sep
_NOT_USERS = (os.path.dirname(os.__file__) + os.sep, "<frozen", _PLOTCAST)
# Installed packages, another Python's library, and the code that torch.compile and torch.fx write.
_NOT_WRITTEN_BY_USERS = (
    *(f"{os.sep}site-packages{os.sep}", "dist-packages", f"{os.sep}torchinductor_"),
    *("<eval_with_key>", "<torch", f"{os.sep}lib{os.sep}python3."),
)
# These are wrappers of ours around what the job calls, which are no part of its stack.
HOOKS = (exit_calls.__file__, os.path.join(_PLOTCAST, "publisher", "monitor", ""))
WRAPPERS = ("wrapper", "inner", "decorate_context", "_wrapped_call_impl")
_IS_FREE_THREADED = "t" in getattr(sys, "abiflags", "")
_Found = TypeVar("_Found")

_first_thread = _thread.get_ident()


class RawPlace(TypedDict, total=False):
    """The fields of a Place as plain data, since the monitor cannot import that class."""

    function: str
    file: str
    line: int | None
    call: str
    stack: tuple[str, ...]


def outwards_from(frame: FrameType | None) -> Iterator[FrameType]:
    """Yields the frame, its caller, and so on to the bottom of the stack."""
    while frame is not None:
        yield frame
        frame = frame.f_back


def frame_of(thread: int) -> FrameType | None:
    """Returns the frame that the thread with that ident is running now."""
    if _IS_FREE_THREADED and thread != _thread.get_ident():
        return _frame_through_brief_thread(thread)
    return _of_thread(sys._current_frames, thread)


def _frame_through_brief_thread(thread: int) -> FrameType | None:
    """Has a thread that ends at once make the frame objects of that stack.

    A free-threaded Python leaves the freeing of an object to the thread that made it, if that still
    lives. A frame object keeps its function's variables, so the job's tensors would otherwise
    outlive their function until the monitor next wakes.
    """
    stack: list[FrameType] = []
    (is_done := _thread.allocate_lock()).acquire()

    def look() -> None:
        try:
            stack.extend(outwards_from(_of_thread(sys._current_frames, thread)))
        finally:
            is_done.release()

    try:
        _thread.start_new_thread(look, ())
    except RuntimeError:  # No thread is to be had, as at exit.
        look()
    is_done.acquire(timeout=1)
    innermost = stack[0] if stack else None
    stack.clear()
    return innermost


def error_of(thread: int) -> BaseException | None:
    """Returns the exception that the thread is handling now, as in a `finally` block."""
    handled: Any = _of_thread(sys._current_exceptions, thread)
    return cast("BaseException | None", handled[1] if type(handled) is tuple else handled)


def _of_thread(ask: Callable[[], dict[int, _Found]], thread: int) -> _Found | None:
    """Calls `sys._current_frames` or the like, which nothing else may do directly.

    In Python 3.11 such a function may start a garbage collection while it holds the interpreter's
    list of threads. If a finalizer then gives up the GIL to a thread that needs the list, the whole
    process freezes (CPython issue 106883). So the collector is switched off for the call. All four
    steps run inside one call of C, so no other thread can see that, or switch it meanwhile.
    """
    if sys.version_info >= (3, 11) and sys.version_info < (3, 12):
        results: list[Any] = []
        restore = map((gc.disable, gc.enable).__getitem__, itertools.islice(results, 1))
        steps = itertools.chain((gc.isenabled, gc.disable, ask), restore)
        results.extend(map(operator.call, steps))
        # The frames include this one, so a variable that kept them would make a cycle.
        return cast("_Found | None", results.pop(2).get(thread))
    return ask().get(thread)


def main_thread() -> int:
    """Returns the main thread's ident. Without `threading`, there can hardly have been another."""
    threading: Any = sys.modules.get("threading")
    main = getattr(threading, "_main_thread", None)
    return cast("int", main.ident) if main else _first_thread


def main_thread_frame() -> FrameType | None:
    return frame_of(main_thread())


def function_of(frame: FrameType) -> tuple[str | None, str]:
    """Returns the names of the frame's module and function."""
    return frame.f_globals.get("__name__"), frame.f_code.co_name


def frame_running(function: tuple[str, str], innermost: FrameType | None) -> FrameType | None:
    """Returns the innermost frame of that stack whose `function_of` is `function`."""
    return next((f for f in outwards_from(innermost) if function_of(f) == function), None)


def frames_of(frame: FrameType | None) -> Frames:
    return [(outer.f_code, outer.f_lineno) for outer in outwards_from(frame)][::-1]


def frames_in(trace: TracebackType | None) -> Iterator[tuple[FrameType, int]]:
    """Yields each frame of a traceback with its line, the outermost first."""
    while trace is not None:
        yield trace.tb_frame, trace.tb_lineno
        trace = trace.tb_next


def place_of(frames: Frames) -> RawPlace:
    """Returns the innermost line that the user wrote, and the library function that it calls."""
    return place_in([(code.co_name, code.co_filename, line) for code, line in frames])


def place_in(lines: Sequence[tuple[str, str, int | None]]) -> RawPlace:
    """Is like `place_of`, for a stack given as the function, file and line of each frame."""
    frames = [
        (encodable(function[:200]), encodable(file), line)
        for function, file, line in lines
        if not file.startswith(HOOKS)
    ]
    if not frames:
        return {}
    own = [depth for depth, frame in enumerate(frames) if not is_library(frame[1])]
    depth = own[-1] if own else len(frames) - 1
    function, file, line = frames[depth]
    called = next((inner for inner in frames[depth + 1 :] if inner[0] not in WRAPPERS), None)
    return RawPlace(
        function=function,
        file=file[-_LONGEST_PATH:],
        line=line,
        call=f"{_module(called[1])}.{called[0]}" if called else "",
        stack=tuple(
            f"{name}, {path[-_LONGEST_PATH:]}:{at}" for name, path, at in frames[-_MOST_FRAMES:]
        ),
    )


def is_library(file: str) -> bool:
    compiled = os.environ.get("TORCHINDUCTOR_CACHE_DIR")
    places = (*_NOT_USERS, os.path.join(compiled, "")) if compiled else _NOT_USERS
    return file.startswith(places) or any(part in file for part in _NOT_WRITTEN_BY_USERS)


def encodable(text: str) -> str:
    """Returns the text with escapes for what is not Unicode, as in an undecodable file name."""
    return text.encode(errors="backslashreplace").decode()


def _module(file: str) -> str:
    folder, name = os.path.split(os.path.splitext(file[-_LONGEST_PATH:])[0])
    return (os.path.basename(folder) if name == "__init__" else name).lstrip("_")


def _after_fork() -> None:
    global _first_thread
    _first_thread = _thread.get_ident()


at_fork(after_in_child=_after_fork)
