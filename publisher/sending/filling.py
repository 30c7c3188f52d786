"""Follows all that may run out: the memory of a process, of its host and of its GPUs, and disks."""

import contextlib
import math
import os
import shutil
import time
from typing import Any

import msgspec

from plotcast.publisher.sending.footprint import Held, ProcessTree, held_on_host
from plotcast.publisher.sending.gpus import Gpus
from plotcast.publisher.sending.growth import Climb, Gauge
from plotcast.store.activity import Growth
from plotcast.support.cgroups import MemoryGroup, Usage

_NO_ROOM_SHARE = 0.02
_MOST_DISKS = 4
_SOON_SECONDS = 300.0  # Growth is urgent if it would fill its room within this time.
_URGENT_SECONDS = 15.0  # It stays so for this long, since a leak may grow in bursts.


class Filling:
    """Takes the readings of each look, and gives what has been growing steadily."""

    def __init__(self, pid: int) -> None:
        self.tree, self.group, self.gpus = ProcessTree(pid), MemoryGroup(), Gpus()
        self._pid, self._child = pid, ("children", 0)
        self._gauges: dict[tuple[str, str], Gauge] = {}
        self._growths: dict[tuple[str, str], Growth] = {}
        self._disks: dict[int, str] = {}  # a folder on each, by its device
        self._urgent_until = -math.inf

    @property
    def is_urgent(self) -> bool:
        """Whether something has lately grown at a rate that would fill its room within minutes."""
        return time.monotonic() < self._urgent_until

    def growths(self) -> tuple[Growth, ...]:
        return tuple(self._growths.values())

    def add_memory(self, held: Held | None, usage: Usage | None, host: Any, ours: int) -> None:
        if held is None:
            return
        room, limit = host.available, host.total
        self._add(total := ("host", ""), held_on_host(), room, limit)
        if usage and self.group.limit:
            left = max(0, self.group.limit - usage.held)
            self._add(total := ("cgroup", ""), usage.held, left, self.group.limit)
            room, limit = min((room, limit), (left, self.group.limit))
        whole = self._gauges[total].climb
        self._add(("process", ""), held.own - ours, room, limit, whole=whole)
        if growth := self._add(("children", ""), held.children, room, limit, whole=whole):
            if held.fastest_child:  # else they have just been killed, and it stays as it was
                self._child = ("loader" if held.is_loader else "children", held.fastest_child)
            part, pid = self._child
            self._growths["children", ""] = msgspec.structs.replace(growth, part=part, pid=pid)

    def add_gpus(self, values: dict[str, float]) -> None:
        for index, total in self.gpus.totals.items():
            if (used := values.get(f"gpu{index}/memory")) is None:
                continue
            if growth := self._add(key := ("gpu", str(index)), used, total - used, total):
                # In a container, the driver gives the host's pids, which say nothing here.
                users = self.gpus.users(index)
                if any(pid in self.tree for pid in users):
                    self._growths[key] = msgspec.structs.replace(growth, pid=self._pid)
                elif users and all(os.path.exists(f"/proc/{pid}") for pid in users):
                    del self._growths[key]

    def add_disks(self, folders: list[str]) -> dict[str, int]:
        """Returns the free bytes at each of the folders.

        It also follows the disks on which the process is seen to write.
        """
        devices, free = {}, {}
        for folder in dict.fromkeys([*folders, *self.tree.written_folders()]):
            with contextlib.suppress(OSError):
                devices[folder] = device = os.stat(folder).st_dev
                if len(self._disks) < _MOST_DISKS:
                    self._disks.setdefault(device, os.path.abspath(folder))
        for device, folder in list(self._disks.items()):
            try:
                disk = shutil.disk_usage(folder)
            except FileNotFoundError:  # A checkpoint's folder goes, and its disk stays.
                self._disks[device] = os.path.dirname(folder)
            except OSError:
                continue
            else:
                free[device] = disk.free
                self._add(("disk", str(device)), -disk.free, disk.free, disk.total, folder)
        return {folder: free[device] for folder, device in devices.items() if device in free}

    def _add(
        self,
        key: tuple[str, str],
        value: float,
        room: float,
        limit: float,
        name: str = "",
        *,
        whole: Climb | None = None,
    ) -> Growth | None:
        gauge = self._gauges.setdefault(key, Gauge())
        gauge.add(time.monotonic(), value, is_full=room < _NO_ROOM_SHARE * limit)
        if gauge.surge * _SOON_SECONDS > room:
            self._urgent_until = time.monotonic() + _URGENT_SECONDS
        if (climb := gauge.climb or (whole and gauge.part_of(whole))) is None:
            self._growths.pop(key, None)
            return None
        shift = time.time() - time.monotonic()
        times = (climb.since + shift, climb.until + shift)
        self._growths[key] = Growth(key[0], *times, climb.rate, room, limit, name or key[1])
        return self._growths[key]
