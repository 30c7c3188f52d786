"""What Linux says about this process: what a thread waits for, and who uses CPU and I/O.

Elsewhere there are no answers, and each function says so in its own way.
"""

import contextlib
import errno
import os
import sys
import time
from typing import Literal, NamedTuple

from plotcast.support.platforms import IS_SUPPORTED
from plotcast.support.process_states import PARENT_FIELD, stat_fields
from plotcast.support.processes import is_own_command
from plotcast.support.stacks import main_thread

if IS_SUPPORTED:
    import fcntl
    import resource
    import select

Wait = Literal["lock", "timed", "input", "outside"]
"""A thread waits for a lock with no time limit, for a time, for its user, or for anything else."""

PIPE_BYTES = 2**20
_LOWEST_OWN_DESCRIPTOR = 900
_ARCHITECTURES = ("x86_64", "aarch64")
# Each system call's number on those architectures, and which of its arguments is its time limit.
_LIMITED_CALLS = {
    "futex": ((202, 98), 3),
    "select": ((23, None), 4),
    "pselect6": ((270, 72), 4),
    "ppoll": ((271, 73), 2),
}
_POLL, _READ = (7, None), (0, 63)
# In these a healthy thread may stay for any time: nanosleep and clock_nanosleep, an event loop's
# epoll_wait and epoll_pwait, a server's accept and accept4, and wait4 and waitid.
_QUIET_CALLS = (
    *((35, 101), (230, 115), (232, None), (281, 22)),
    *((43, 202), (288, 242), (61, 260), (247, 95)),
)


class Thread(NamedTuple):
    ident: int
    native_id: int
    name: str

    @property
    def cpu(self) -> float | None:
        """Its CPU seconds. Asking by the kernel's id is safe even if the thread has ended."""
        with contextlib.suppress(OSError):
            if sys.platform == "linux":
                return time.clock_gettime(~self.native_id << 3 | 6)
        return None

    @property
    def is_asleep(self) -> bool:
        return not self._read("stat").rpartition(b") ")[2].startswith(b"R")

    @property
    def wait(self) -> Wait:
        words, machine = self._read("syscall").split(), os.uname().machine
        if words[:1] == [b"running"]:  # A loop that polls was caught awake.
            return "timed"
        if len(words) < 7 or machine not in _ARCHITECTURES:
            return "outside"
        column = _ARCHITECTURES.index(machine)
        number, arguments = int(words[0]), [int(word, 16) for word in words[1:7]]
        for name, (numbers, limit) in _LIMITED_CALLS.items():
            if number == numbers[column]:
                return "timed" if arguments[limit] else "lock" if name == "futex" else "outside"
        if number == _POLL[column]:
            return "outside" if arguments[2] & 0x80000000 else "timed"
        if number == _READ[column] and arguments[0] == 0:
            return "input"
        return "timed" if any(number == call[column] for call in _QUIET_CALLS) else "outside"

    def _read(self, name: str) -> bytes:
        return read_proc(f"self/task/{self.native_id}/{name}")


def main() -> Thread:
    return Thread(main_thread(), os.getpid(), "MainThread")


def python_threads() -> list[Thread]:
    """Returns the job's threads that `threading` knows, but for the main one."""
    known = list(getattr(sys.modules.get("threading"), "_active", {}).items())
    return [
        Thread(ident, thread.native_id, str(thread.name))
        for ident, thread in known
        if ident != main_thread() and thread.native_id and not thread.name.startswith("plotcast")
    ]


def descendants() -> list[int] | None:
    """Returns the job's processes below this one, or None if that cannot be told.

    It reads about every process on the host, so ask seldom.
    """
    if not os.path.exists("/proc/self/stat"):
        return None
    children: dict[int, list[int]] = {}
    for pid in map(int, filter(str.isdecimal, os.listdir("/proc"))):
        with contextlib.suppress(OSError, IndexError):
            children.setdefault(int(stat_fields(pid)[PARENT_FIELD]), []).append(pid)
    found = [os.getpid()]
    for parent in found:
        found += [pid for pid in children.pop(parent, ()) if not _is_our_helper(pid)]
    return found[1:]


def cpu_of(pid: int) -> float:
    with contextlib.suppress(OSError, IndexError):
        return sum(map(int, stat_fields(pid)[11:13])) / os.sysconf("SC_CLK_TCK")
    return 0.0


def bytes_moved() -> int:
    """Returns how much the process's other threads have read and written, on disks and in pipes.

    The caller's share is left out, since `descendants` reads megabytes on a large host.
    """
    whole, own = (read_proc(f"{who}/io").split()[1:4:2] for who in ("self", "thread-self"))
    return sum(map(int, whole)) - sum(map(int, own))


class Lateness:
    """Tells why the calling thread is late: the job held the GIL, or the process did not run."""

    def __init__(self) -> None:
        self._wakeups = 0

    def was_stopped(self, seconds_late: float) -> bool:
        """Ask after each sleep. A thread that waits for the GIL wakes 200 times a second."""
        who = getattr(resource, "RUSAGE_THREAD", resource.RUSAGE_SELF)
        earlier, self._wakeups = self._wakeups, resource.getrusage(who).ru_nvcsw
        return seconds_late > 1 and self._wakeups - earlier < 40 * seconds_late


def is_handled(signal: int) -> bool:
    """Whether something has a handler for the signal. Python knows only of its own."""
    mask = read_proc("self/status").partition(b"SigCgt:")[2].split()[:1]
    return bool(mask and int(mask[0], 16) >> (signal - 1) & 1)


def out_of_the_way(descriptor: int) -> int:
    """Moves a descriptor to a high number, and returns that.

    A job that closes all descriptors would soon open a file under a low one, which we would then
    write into.
    """
    lowest = min(_LOWEST_OWN_DESCRIPTOR, resource.getrlimit(resource.RLIMIT_NOFILE)[0] * 3 // 4)
    try:
        return fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, lowest)
    finally:
        os.close(descriptor)


def enlarge_pipe(descriptor: int) -> None:
    with contextlib.suppress(OSError, AttributeError):
        fcntl.fcntl(descriptor, fcntl.F_SETPIPE_SZ, PIPE_BYTES)


def is_ready(descriptor: int, what: Literal["read", "write"], seconds: float | None) -> bool:
    """Waits for a descriptor to be ready. `select.select` would refuse one of 1024 or above."""
    poller = select.poll()
    poller.register(descriptor, select.POLLIN if what == "read" else select.POLLOUT)
    events = poller.poll(None if seconds is None else seconds * 1000)
    if events and events[0][1] & select.POLLNVAL:
        raise OSError(errno.EBADF, os.strerror(errno.EBADF))
    return bool(events)


def read_proc(path: str) -> bytes:
    with contextlib.suppress(OSError), open(f"/proc/{path}", "rb", buffering=0) as file:
        return file.read()
    return b""


def _is_our_helper(pid: int) -> bool:
    """Whether plotcast has started that process, as it does a viewer."""
    return is_own_command(os.fsdecode(read_proc(f"{pid}/cmdline")).split("\0"))
