"""What a process and its children hold of memory, and which disks it writes on. Linux only.

A forked child, such as a loader's worker, shares most of its pages with its parent, and its
resident size counts them all. Only a walk through its page tables tells which are its own, and that
takes milliseconds for each gigabyte. So the children are walked in turn, as often as a small
allowance pays for. Between two walks, a child is taken to own all that it has gained.
"""

import contextlib
import math
import os
import re
import stat
import time
from typing import NamedTuple

import msgspec

from plotcast.support.allowance import Allowance
from plotcast.support.cgroups import read_text
from plotcast.support.process_states import PARENT_FIELD, stat_fields
from plotcast.support.processes import is_own_command

_WALKING_SHARE, _SAVED_SECONDS = 0.0002, 0.01
_AMOUNT = re.compile(
    r"^(RssAnon|RssShmem|VmSwap|Private_Dirty|AnonPages|Shmem):\s+(\d+) kB", re.MULTILINE
)
_LOADER_NAME = "pt_data_worker"  # PyTorch gives its loaders' workers this name.
_LEAST_WRITTEN, _MOST_DESCRIPTORS = 1_000_000, 256


class Held(NamedTuple):
    """Bytes that the kernel cannot take back, so not the cache of files."""

    own: int
    children: int
    fastest_child: int
    """The pid of the child that has gained the most."""
    is_loader: bool


class _Child(msgspec.Struct):
    first: int
    """What it had when it was first seen."""
    shared: int
    """How much of what it has is not its own."""
    walked: float = -math.inf


class ProcessTree:
    def __init__(self, pid: int) -> None:
        self.walked_seconds = 0.0
        """The CPU time that the walks have taken."""
        self._pid, self._newest_pid, self._written = pid, 0, 0
        self._seen: set[int] = set()
        self._children: dict[int, _Child | None] = {}
        self._walking = Allowance(_WALKING_SHARE, savings=_SAVED_SECONDS)

    def __contains__(self, pid: int) -> bool:
        return pid == self._pid or pid in self._children

    def held(self) -> Held | None:
        if "RssAnon" not in (own := _amounts(read_text(f"/proc/{self._pid}/status"))):
            return None
        self._find_children()
        sizes: dict[int, tuple[_Child, int, bool]] = {}
        for pid, child in list(self._children.items()):
            amounts = _amounts(status := read_text(f"/proc/{pid}/status"))
            if "RssAnon" not in amounts:
                del self._children[pid]
                continue
            size = amounts["RssAnon"] + amounts.get("VmSwap", 0)
            known = self._children[pid] = child or _Child(size, size)
            sizes[pid] = (known, size, _LOADER_NAME in status[:40])
        while sizes and not self._walking.wait:
            pid = min(sizes, key=lambda pid: sizes[pid][0].walked)
            if not self._walk(pid, sizes[pid][0]):
                break
        fastest = max(sizes, key=lambda pid: sizes[pid][1] - sizes[pid][0].first, default=0)
        children = sum(max(0, size - child.shared) for child, size, _ in sizes.values())
        return Held(sum(own.values()), children, fastest, bool(fastest) and sizes[fastest][2])

    def written_folders(self) -> list[str]:
        """Returns the folders of the files that the process has open for writing.

        It looks only if the process has written much since the last time.
        """
        found = re.search(r"wchar: (\d+)", read_text(f"/proc/{self._pid}/io"))
        earlier, self._written = self._written, int(found[1]) if found else 0
        if self._written < earlier + _LEAST_WRITTEN:
            return []
        folders = []
        with contextlib.suppress(OSError):
            for name in os.listdir(f"/proc/{self._pid}/fd")[:_MOST_DESCRIPTORS]:
                with contextlib.suppress(OSError):
                    link = f"/proc/{self._pid}/fd/{name}"
                    path = os.readlink(link)
                    is_file = path.startswith("/") and not path.startswith(("/dev/", "/proc/"))
                    is_file = is_file and not path.endswith(" (deleted)")
                    if is_file and os.lstat(link).st_mode & stat.S_IWUSR:
                        folders.append(os.path.dirname(path))
        return folders

    def _walk(self, pid: int, child: _Child) -> bool:
        """Returns False if even this child has only just been walked."""
        began, cpu = time.monotonic(), time.thread_time()
        if began - child.walked < 1:
            return False
        child.walked = began
        private = _amounts(read_text(f"/proc/{pid}/smaps_rollup")).get("Private_Dirty")
        resident = _amounts(read_text(f"/proc/{pid}/status")).get("RssAnon")
        if private is not None and resident is not None:
            child.shared = resident - private
        self._walking.spend(cost := time.thread_time() - cpu, began)
        self.walked_seconds += cost
        return True

    def _find_children(self) -> None:
        """Asks each process on the host for its parent once, when it is new."""
        newest = int(read_text("/proc/loadavg").rpartition(" ")[2] or 0)
        if newest == self._newest_pid:
            return
        pids = set(map(int, filter(str.isdecimal, os.listdir("/proc"))))
        new = pids - self._seen
        if not self._seen and newest >= self._pid:  # A host may have thousands of older ones.
            new = {pid for pid in new if self._pid < pid <= newest}
        self._seen, self._newest_pid = pids, newest
        for pid in sorted(new, key=lambda pid: (pid < self._pid, pid)):  # Parents come first.
            with contextlib.suppress(OSError, IndexError):
                is_child = int(stat_fields(pid)[PARENT_FIELD]) in self
                if is_child and not is_own_command(read_text(f"/proc/{pid}/cmdline").split("\0")):
                    self._children[pid] = None


def held_on_host() -> int:
    return sum(_amounts(read_text("/proc/meminfo")).values())


def _amounts(text: str) -> dict[str, int]:
    return {name: 1024 * int(size) for name, size in _AMOUNT.findall(text)}
