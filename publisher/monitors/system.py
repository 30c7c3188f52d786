# TRANSITION: until sending/monitoring.py is deleted
from typing import Any

from plotcast.publisher.monitor.system import watch


def watch_system(old: Any, rest: Any) -> None:
    old.rest = lambda seconds: not rest(seconds)
    old.report = lambda key, value, is_sent=True, **_: old.tell(
        key, value, only_if_killed=not is_sent
    )
    old.progress_at_start = old.unmoved
    old.began, old.cpu_at_start = old.began[0], old.began[1]["cpu"] / 100
    watch(old)
