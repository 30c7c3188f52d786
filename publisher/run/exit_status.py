"""Learns that `sys.exit` ended the process with a failure, which Python hides from exit handlers.

Hydra and click turn exceptions into `sys.exit(1)`, so their crashes would read as finished.
"""

import functools
import sys
import threading
from typing import Any, NoReturn

from plotcast.publisher.run.ending import FINISHED, ending_of
from plotcast.store.attributes import Ending

_fatal: list[Ending] = []


class _Tag:
    """Rides on a SystemExit and dies with it. If no Python code is left running, none caught it."""

    def __init__(self, ending: Ending) -> None:
        self._ending = ending

    def __del__(self, frame: Any = sys._getframe, fatal: list[Ending] = _fatal) -> None:
        if frame().f_back is None:  # through defaults, since globals may be gone by now
            fatal.append(self._ending)

    def __reduce__(self) -> tuple[Any, ...]:
        return tuple, ()  # a pool sends exceptions to a process that has not exited


@functools.cache
def watch_exit() -> None:
    """`sys.exit` does what it did, and its SystemExit is tagged."""
    original = sys.exit

    @functools.wraps(original)
    def tagging_exit(*arguments: Any, **options: Any) -> NoReturn:
        cause, caller = sys.exc_info()[1], sys._getframe().f_back
        try:
            original(*arguments, **options)
        except SystemExit as error:
            if (
                error.code not in (0, None)
                and threading.current_thread() is threading.main_thread()
            ):
                ending = ending_of(cause) if cause else FINISHED
                ending = ending_of(error, caller) if ending is FINISHED else ending
                vars(error)["_plotcast"] = _Tag(ending)
            raise

    sys.exit = tagging_exit


def ending_by_exit() -> Ending:
    return _fatal[-1] if _fatal else FINISHED
