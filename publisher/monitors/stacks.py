# TRANSITION: until sending/monitoring.py is deleted
from typing import Any

from plotcast.publisher.monitor.stacks import watch


def watch_stacks(old: Any, rest: Any) -> None:
    old.rest = lambda seconds: not rest(seconds)
    old.report = lambda key, value, is_sent=True, **_: old.tell(
        key, value, only_if_killed=not is_sent
    )
    old.progress_at_start = old.unmoved
    watch(old)
