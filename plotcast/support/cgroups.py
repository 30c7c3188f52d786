"""What Linux's control groups, of version 1 or 2, say about a process's memory."""

import contextlib
import os
import re
from typing import NamedTuple

_ROOT = "/sys/fs/cgroup"
_NO_LIMIT = 2**60


class Usage(NamedTuple):
    used: int
    """The bytes in use, without the file cache that the kernel would give up first."""
    held: int
    """Those without any file cache, which the kernel cannot give up."""


class MemoryGroup:
    """The control group that limits this process's memory.

    Among the process's own group and those above it, that is the one with the lowest limit.
    """

    def __init__(self, root: str = _ROOT, listing: str = "/proc/self/cgroup") -> None:
        text = read_text(listing)
        older = re.search(r"^\d+:(?:\w+,)*memory(?:,\w+)*:(.*)$", text, re.MULTILINE)
        found = older or re.search(r"^0::(.*)$", text, re.MULTILINE)
        self._usage, limit, events, self._cache = (
            ("usage_in_bytes", "limit_in_bytes", "oom_control", "total_inactive_file")
            if older
            else ("current", "max", "events", "inactive_file")
        )
        self._held = ("total_rss", "total_shmem") if older else ("anon", "shmem")
        # In a container, the root may be its own group.
        parts = [os.path.join(root, "memory") if older else root]
        parts += found[1].split("/") if found else []
        places = [os.path.join(*parts[:end], "memory.") for end in range(len(parts), 0, -1)]
        places = [place for place in places if os.path.exists(place + self._usage)]
        limits = {place: _number(read_text(place + limit)) or _NO_LIMIT for place in places}
        self._place = min(places, key=lambda place: min(limits[place], _NO_LIMIT), default=None)
        self.limit = limits[self._place] if self._place and limits[self._place] < _NO_LIMIT else 0
        """The limit in bytes, or 0 if there is none."""
        self.events = places[0] + events if places else "/proc/vmstat"
        """The file that counts the processes that were killed for want of memory."""

    def used(self) -> Usage | None:
        if self._place is None:
            return None
        stat = read_text(self._place + "stat")
        used = _number(read_text(self._place + self._usage)) - _field(stat, self._cache)
        return Usage(max(0, used), sum(_field(stat, name) for name in self._held))


def count_oom_kills(events: str) -> int:
    return _field(read_text(events), "oom_kill")


def _field(text: str, name: str) -> int:
    found = re.search(rf"^{name} (\d+)$", text, re.MULTILINE)
    return int(found[1]) if found else 0


def _number(text: str) -> int:
    return int(text) if text.strip().isdecimal() else 0


def read_text(path: str) -> str:
    """Returns one of the kernel's files, or "" if it is not there."""
    with contextlib.suppress(OSError), open(path, "rb", buffering=0) as file:
        return os.fsdecode(file.read())
    return ""
