"""Walks stacks, and turns one into a Place, which has names and line numbers but no variable."""

import gc
import itertools
import operator
import os
import sys
import threading
from collections.abc import Iterator, Sequence
from types import CodeType, FrameType
from typing import Any, cast

from plotcast.inputs.values import label_text
from plotcast.store.activity import Place
from plotcast.support import exit_calls

Frames = Sequence[tuple[CodeType, int | None]]
"""The code and the line of each frame, the outermost first."""

_MOST_FRAMES = 64
_PLOTCAST = os.path.dirname(os.path.dirname(__file__)) + os.sep
_NOT_USERS = (os.path.dirname(os.__file__) + os.sep, "<frozen", _PLOTCAST)
# Installed packages, and the code that torch.compile and torch.fx write.
_NOT_WRITTEN_BY_USERS = (
    *(f"{os.sep}site-packages{os.sep}", "dist-packages", f"{os.sep}torchinductor_"),
    *("<eval_with_key>", "<torch"),
)
_EXIT_WRAPPERS = exit_calls.__file__
_WRAPPERS = ("wrapper", "inner", "decorate_context", "_wrapped_call_impl")


def outwards_from(frame: FrameType | None) -> Iterator[FrameType]:
    """Yields the frame, its caller, and so on to the bottom of the stack."""
    while frame is not None:
        yield frame
        frame = frame.f_back


def frame_of(thread: threading.Thread) -> FrameType | None:
    """Returns the frame that the thread is running now. Use this, and not `sys._current_frames`.

    In Python 3.11 that function may start a garbage collection while it holds the interpreter's
    list of threads. If a finalizer then gives up the GIL to a thread that needs the list, the whole
    process freezes (CPython issue 106883). So the collector is switched off for the call. All four
    steps run inside one call of C, so no other thread can see that, or switch it meanwhile.
    """
    if sys.version_info >= (3, 11) and sys.version_info < (3, 12):
        results: list[Any] = []
        restore = map((gc.disable, gc.enable).__getitem__, itertools.islice(results, 1))
        steps = itertools.chain((gc.isenabled, gc.disable, sys._current_frames), restore)
        results.extend(map(operator.call, steps))
        # The frames include this one, so a variable that kept them would make a cycle.
        return cast("FrameType | None", results.pop(2).get(thread.ident))
    return sys._current_frames().get(thread.ident or 0)


def main_thread_frame() -> FrameType | None:
    return frame_of(threading.main_thread())


def function_of(frame: FrameType) -> tuple[str | None, str]:
    """Returns the names of the frame's module and function."""
    return frame.f_globals.get("__name__"), frame.f_code.co_name


def frame_running(function: tuple[str, str], innermost: FrameType | None) -> FrameType | None:
    """Returns the innermost frame of that stack whose `function_of` is `function`."""
    return next((f for f in outwards_from(innermost) if function_of(f) == function), None)


def frames_of(frame: FrameType | None) -> Frames:
    return [(outer.f_code, outer.f_lineno) for outer in outwards_from(frame)][::-1]


def place_of(frames: Frames) -> Place:
    """Returns the innermost line that the user wrote, and the library function that it calls."""
    frames = [(code, line) for code, line in frames if code.co_filename != _EXIT_WRAPPERS]
    if not frames:
        return Place()
    own = [depth for depth, (code, _) in enumerate(frames) if not is_library(code.co_filename)]
    depth = own[-1] if own else len(frames) - 1
    code, line = frames[depth]
    called = next(
        (inner for inner, _ in frames[depth + 1 :] if inner.co_name not in _WRAPPERS), None
    )
    return Place(
        function=_name(code),
        file=_file(code),
        line=line,
        call=f"{_module(called)}.{_name(called)}" if called else "",
        stack=tuple(f"{_name(c)}, {_file(c)}:{at}" for c, at in frames[-_MOST_FRAMES:]),
    )


def is_library(file: str) -> bool:
    compiled = os.environ.get("TORCHINDUCTOR_CACHE_DIR")
    places = (*_NOT_USERS, os.path.join(compiled, "")) if compiled else _NOT_USERS
    return file.startswith(places) or any(part in file for part in _NOT_WRITTEN_BY_USERS)


def _name(code: CodeType) -> str:
    return label_text(code.co_name[:200])


def _file(code: CodeType) -> str:
    return label_text(code.co_filename)[-1000:]


def _module(code: CodeType) -> str:
    folder, name = os.path.split(os.path.splitext(_file(code))[0])
    return (os.path.basename(folder) if name == "__init__" else name).lstrip("_")
