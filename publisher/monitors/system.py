"""Samples the worker's and its host's use of resources, from a thread of its own."""

import contextlib
import time
from collections.abc import Callable

import psutil

from plotcast.publisher.monitors.gpus import Gpus
from plotcast.publisher.sending.monitoring import Monitors
from plotcast.store.activity import Memory
from plotcast.support.cgroups import MemoryGroup, count_oom_kills

_CORE_SHARE = 0.0005
_PERIOD_SECONDS = (1.0, 60.0)
_PERIODS_PER_AGE = 30
_FULL_SHARE = 0.9


def watch_system(monitors: Monitors, rest: Callable[[float], bool]) -> None:
    """`rest` waits, and says whether to stop."""
    process, group, gpus = psutil.Process(), MemoryGroup(), Gpus()
    began, totals = monitors.began
    before, period, was_full = began, 0.0, False
    while not rest(period):
        now, cpu = time.monotonic(), time.thread_time()
        host, in_group = psutil.virtual_memory(), group.used()
        values = {"memory": process.memory_info().rss, "host/memory": host.total - host.available}
        if in_group is not None:
            values["cgroup/memory"] = in_group
        with contextlib.suppress(OSError):
            values["disk/free"] = psutil.disk_usage(monitors.disk).free
        earlier, totals = totals, _totals(process)
        rates = {
            name: max(0, total - earlier[name]) / (now - before)
            for name, total in totals.items()
            if name in earlier
        }
        monitors.add_metrics(rates | values | gpus.sample())
        share = max(host.percent / 100, (in_group or 0) / group.limit if group.limit else 0)
        memory = Memory(share, group.events, count_oom_kills(group.events))
        is_full = share > _FULL_SHARE
        monitors.tell("memory", memory, only_if_killed=is_full == was_full)
        shortest, longest = _PERIOD_SECONDS
        period = max(shortest, min(longest, (now - began) / _PERIODS_PER_AGE))
        if before != began:  # the first sample is dearer
            period = max(period, (time.thread_time() - cpu) / _CORE_SHARE)
        period = max(period, min(longest, period / monitors.budget))
        before, was_full = now, is_full


def _totals(process: psutil.Process) -> dict[str, float]:
    totals = {"cpu": 100 * time.process_time()}
    with contextlib.suppress(psutil.Error, OSError, AttributeError, ValueError):
        disk = process.io_counters()
        totals |= {"disk/read": disk.read_bytes, "disk/written": disk.write_bytes}
    with contextlib.suppress(psutil.Error, OSError):
        cards = [each for name, each in psutil.net_io_counters(pernic=True).items() if name != "lo"]
        totals["network/sent"] = sum(each.bytes_sent for each in cards)
        totals["network/received"] = sum(each.bytes_recv for each in cards)
    return totals
