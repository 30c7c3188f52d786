"""How a process ends, from the exception that is in flight. No signal handler is needed."""

import os
import sys
from types import FrameType

from plotcast.publisher.convert.secrets import masked_text
from plotcast.publisher.convert.values import label_text
from plotcast.store.attributes import Ending

FINISHED = Ending(outcome="finished")
_MOST_FRAMES = 64
_PUBLISHER = os.path.dirname(os.path.dirname(__file__)) + os.sep


def ending_of(error: BaseException | None, raiser: FrameType | None = None) -> Ending:
    """`raiser` is for an error that has no traceback yet."""
    is_exit = isinstance(error, SystemExit) and error.code in (0, None)
    if error is None or is_exit or isinstance(error, GeneratorExit):
        return FINISHED
    import traceback  # slow to import, and most jobs finish

    walk = traceback.walk_tb(error.__traceback__)
    frames = [
        (label_text(frame.f_code.co_filename)[-1000:], line, frame.f_code.co_name[:200])
        for frame, line in (reversed(list(traceback.walk_stack(raiser))) if raiser else walk)
    ]
    own = [frame for frame in frames if not _is_library(frame[0])] or frames
    said = "".join(traceback.format_exception_only(type(error), error)).strip()
    return Ending(
        outcome="interrupted" if isinstance(error, KeyboardInterrupt) else "failed",
        text=masked_text(label_text(said[:2000])),
        file=own[-1][0] if own else None,
        line=own[-1][1] if own else None,
        stack=tuple(f"{name}, {file}:{line}" for file, line, name in frames[-_MOST_FRAMES:]),
    )


def uncaught_error() -> BaseException | None:
    """At exit. The last error of a notebook or a prompt is not the run's."""
    is_interactive = hasattr(sys, "ps1") or "ipykernel" in sys.modules
    return sys.exc_info()[1] or (None if is_interactive else getattr(sys, "last_value", None))


def _is_library(file: str) -> bool:
    is_installed = f"{os.sep}site-packages{os.sep}" in file or "dist-packages" in file
    return is_installed or file.startswith((os.path.dirname(os.__file__), "<frozen", _PUBLISHER))
