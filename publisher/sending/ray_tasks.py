"""Ray ends its idle workers without running their exit handlers, so a task's end is a flush."""

import math
import sys
import threading

from plotcast.publisher.launchers import is_ray_worker

_CHECK_SECONDS = 0.01


class RayTaskWatch:
    def __init__(self) -> None:
        self._is_needed = is_ray_worker()
        self._has_news = False
        self._check_at = 0.0

    def patience(self, has_news: bool) -> float:
        """The most seconds until `wants_flush` should be asked."""
        return _CHECK_SECONDS if self._is_needed and (has_news or self._has_news) else math.inf

    def wants_flush(self, now: float, has_news: bool) -> bool:
        self._has_news |= has_news and self._is_needed
        if not self._has_news or now < self._check_at:
            return False
        self._check_at = now + _CHECK_SECONDS
        self._has_news = not _is_between_tasks()
        return not self._has_news


def _is_between_tasks() -> bool:
    """Ray has no hook for this, but an idle worker runs no Python above its main loop."""
    frame = sys._current_frames().get(threading.main_thread().ident or 0)
    return frame is not None and frame.f_code.co_name == "main_loop"
