"""What Linux's control groups, of version 1 or 2, say about a process's memory."""

import contextlib
import os
import re

_ROOT = "/sys/fs/cgroup"
_NO_LIMIT = 2**60


class MemoryGroup:
    """The control group that limits this process's memory.

    Among the process's own group and those above it, that is the one with the lowest limit.
    """

    def __init__(self, root: str = _ROOT, listing: str = "/proc/self/cgroup") -> None:
        text = _read(listing)
        older = re.search(r"^\d+:(?:\w+,)*memory(?:,\w+)*:(.*)$", text, re.MULTILINE)
        found = older or re.search(r"^0::(.*)$", text, re.MULTILINE)
        self._usage, limit, events, self._cache = (
            ("usage_in_bytes", "limit_in_bytes", "oom_control", "total_inactive_file")
            if older
            else ("current", "max", "events", "inactive_file")
        )
        """The limit in bytes, or 0 if there is none."""
        # In a container, the root may be its own group.
        parts = [os.path.join(root, "memory") if older else root]
        parts += found[1].split("/") if found else []
        places = [os.path.join(*parts[:end], "memory.") for end in range(len(parts), 0, -1)]
        places = [place for place in places if os.path.exists(place + self._usage)]
        limits = {place: _number(_read(place + limit)) or _NO_LIMIT for place in places}
        self._place = min(places, key=lambda place: min(limits[place], _NO_LIMIT), default=None)
        self.limit = limits[self._place] if self._place and limits[self._place] < _NO_LIMIT else 0
        self.events = places[0] + events if places else "/proc/vmstat"
        """The file that counts the processes that were killed for want of memory."""

    def used(self) -> int | None:
        """Returns the bytes in use, without the file cache that the kernel would give up first."""
        if self._place is None:
            return None
        cache = _field(_read(self._place + "stat"), self._cache)
        return max(0, _number(_read(self._place + self._usage)) - cache)


def count_oom_kills(events: str) -> int:
    return _field(_read(events), "oom_kill")


def _field(text: str, name: str) -> int:
    found = re.search(rf"^{name} (\d+)$", text, re.MULTILINE)
    return int(found[1]) if found else 0


def _number(text: str) -> int:
    return int(text) if text.strip().isdecimal() else 0


def _read(path: str) -> str:
    with contextlib.suppress(OSError), open(path, "rb", buffering=0) as file:
        return os.fsdecode(file.read())
    return ""
