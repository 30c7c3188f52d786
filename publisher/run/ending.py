"""How a process ends, from the exception that is in flight. No signal handler is needed."""

import sys
import time
from types import FrameType

from plotcast.inputs.secrets import masked_text
from plotcast.inputs.values import label_text
from plotcast.publisher.run.places import frames_of, place_of
from plotcast.store.attributes import Ending

FINISHED = Ending(outcome="finished")


def ending_of(error: BaseException | None, raiser: FrameType | None = None) -> Ending:
    """`raiser` is for an error that has no traceback yet."""
    is_exit = isinstance(error, SystemExit) and error.code in (0, None)
    if error is None or is_exit or isinstance(error, GeneratorExit):
        return FINISHED
    import traceback  # slow to import, and most jobs finish

    raised = [(frame.f_code, line) for frame, line in traceback.walk_tb(error.__traceback__)]
    said = "".join(traceback.format_exception_only(type(error), error)).strip()
    return Ending(
        outcome="interrupted" if isinstance(error, KeyboardInterrupt) else "failed",
        text=masked_text(label_text(said[:2000])),
        place=place_of(frames_of(raiser) if raiser else raised),
        time=time.time(),
    )


def uncaught_error() -> BaseException | None:
    """At exit. The last error of a notebook or a prompt is not the run's."""
    is_interactive = hasattr(sys, "ps1") or "ipykernel" in sys.modules
    return sys.exc_info()[1] or (None if is_interactive else getattr(sys, "last_value", None))
