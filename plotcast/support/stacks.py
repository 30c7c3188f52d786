"""Walks stacks, and turns one into a place, which has names and line numbers but no variable."""

import _thread
import functools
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
Stack = Sequence[tuple[CodeType, int]]
"""The code of each frame and the offset of its current instruction, the innermost first."""

_CODE_AND_OFFSET = operator.attrgetter("f_code", "f_lasti")
_GLOBALS_AND_CODE = operator.attrgetter("f_globals", "f_code")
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


def stack_of(thread: int) -> Stack:
    """Returns the stack of the thread with that ident, as it is at one moment."""
    return _read_frames(thread, functools.partial(map, _CODE_AND_OFFSET))


def main_thread_runs(function: tuple[str, str]) -> bool:
    """Tells whether the main thread is inside the function whose `function_of` is that."""
    stack = _read_frames(main_thread(), functools.partial(map, _GLOBALS_AND_CODE))
    return any((names.get("__name__"), code.co_name) == function for names, code in stack)


def main_thread_frame() -> FrameType | None:
    """Returns the frame that it runs now, which keeps its variables alive while it is held."""
    return next(iter(_read_frames(main_thread(), iter)), None)


def error_of(thread: int) -> BaseException | None:
    """Returns the exception that the thread is handling now, as in a `finally` block."""
    return next(iter(_at_once(_errors(thread))), None)


def error_id(thread: int) -> int:
    """Returns the `id` of `error_of`, without ever holding the exception and its frames."""
    return sum(_at_once(map(id, _errors(thread))))


def _read_frames(
    thread: int, read: Callable[[Iterator[FrameType]], Iterator[_Found]]
) -> list[_Found]:
    """Lists what `read` makes of that thread's frames, from the innermost outwards."""
    steps = itertools.chain(_entry(sys._current_frames, thread), itertools.repeat("f_back"))
    values = read(itertools.takewhile(bool, itertools.accumulate(steps, getattr)))
    if _IS_FREE_THREADED and thread != _thread.get_ident():
        return _through_brief_thread(values)
    return _at_once(values)


def _errors(thread: int) -> Iterator[BaseException | None]:
    handled = _entry(sys._current_exceptions, thread)
    if sys.version_info < (3, 12):
        return map(operator.itemgetter(1), filter(None, handled))
    return handled


def _entry(ask: Callable[[], dict[int, Any]], thread: int) -> Iterator[Any]:
    """Calls `sys._current_frames` or the like when it is asked for its one item."""
    return map(operator.methodcaller("get", thread), itertools.starmap(ask, [()]))


def _at_once(values: Iterator[_Found]) -> list[_Found]:
    """Lists built-in iterators over other threads' frames, while those threads stand still.

    A frame that is held as its function returns keeps the function's variables. The job's tensors
    would then outlive it, and a Publisher among them would not learn that its task has returned.
    So all happens inside one call of C, where the GIL cannot change hands.

    Before Python 3.12 a garbage collection can start there, and a finalizer can give up the GIL. If
    the interpreter's list of threads is locked then, the process freezes (CPython issue 106883). So
    the collector is switched off, within the same call so that no other thread can see that.
    """
    if sys.version_info >= (3, 12):
        return list(values)
    results: list[Any] = []
    restore = map((gc.disable, gc.enable).__getitem__, itertools.islice(results, 1))
    steps = itertools.chain((gc.isenabled, gc.disable, functools.partial(list, values)), restore)
    try:
        results.extend(map(operator.methodcaller("__call__"), steps))
    finally:
        if results == [True, None]:  # An audit hook has refused, with the collector off.
            gc.enable()
    # The frames may include this one, so a variable that kept them would make a cycle.
    return cast("list[_Found]", results.pop(2))


def _through_brief_thread(values: Iterator[_Found]) -> list[_Found]:
    """Has a thread that ends at once list the values, and so make the frame objects.

    A free-threaded Python leaves the freeing of an object to the thread that made it, if that still
    lives. The job's variables would otherwise outlive their function until the monitor next wakes.
    """
    found: list[list[_Found]] = []
    (is_done := _thread.allocate_lock()).acquire()

    def look() -> None:
        try:
            found.append(list(values))
        finally:
            is_done.release()

    try:
        _thread.start_new_thread(look, ())
    except RuntimeError:  # No thread is to be had, as at exit.
        look()
    is_done.acquire(timeout=1)
    return found.pop() if found else []


def main_thread() -> int:
    """Returns the main thread's ident. Without `threading`, there can hardly have been another."""
    threading: Any = sys.modules.get("threading")
    main = getattr(threading, "_main_thread", None)
    return cast("int", main.ident) if main else _first_thread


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
