"""Keeps what Python prints, by appending it to the monitor's log within the call.

The streams stay the objects that they are, so `sys.stdout is sys.__stdout__` holds, and a handler
of `logging` that took one earlier is heard too. Each only gets a `write` and a `flush` of its own.
A line is in the log before it is in the stream's buffer, so no kill can lose one that was printed.
"""

import contextlib
import ctypes
import faulthandler
import io
import mmap
import os
import sys
import time
from collections import deque
from collections.abc import Callable
from typing import Any

from plotcast.publisher.monitor import kernel
from plotcast.publisher.monitor.variables import VariableNotes
from plotcast.support import monitor_folders
from plotcast.support.signals import reraise_if_from_signal

_LONGEST_HELD = 4096
_SIGSEGV = 11
# The log keeps what is this recent, since its readers look once a second and may lag.
_KEPT_SECONDS, _KEPT_BYTES = 30.0, 2**20
_MOST_BYTES = 8 * 2**20  # Of a flood, the log keeps only this many bytes and the end.


class StreamHook:
    """Has `name` of a stream call a function of ours, until `remove` is called."""

    def __init__(self, stream: Any, name: str, function: Callable[..., Any]) -> None:
        self._stream, self._name, self._function = stream, name, function
        self._earlier = vars(stream).get(name)
        setattr(stream, name, function)

    def remove(self) -> bool:
        """Returns False if it must stay, since somebody has put another function around it."""
        if vars(self._stream).get(self._name) is not self._function:
            return False
        delattr(self._stream, self._name)
        if self._earlier:
            setattr(self._stream, self._name, self._earlier)
        return True


class _Tap:
    """The hooks on one text stream."""

    def __init__(self, stream: Any, letter: str, log: int, on_debugger: Callable[[], None]) -> None:
        self.stream = stream
        held, is_on, is_stale = "", True, False
        real_write, real_flush, start = stream.write, stream.flush, "\0" + letter
        append, now, tracer = os.write, time.time_ns, sys.gettrace
        append_with_gil = ctypes.pythonapi["write"]  # Unlike `os.write`, it lets no thread run.

        # `print` writes its text and the newline apart. Holding the text spares a system call, and
        # no other thread can run between reading `held` and setting it.
        def write(text: Any) -> Any:
            nonlocal held, is_stale
            if is_on and isinstance(text, str):
                if "\n" in text or "\r" in text or len(held) > _LONGEST_HELD:
                    line, held, is_stale = held + text, "", False
                    try:
                        append(log, f"{start}{now()}{line}".encode("utf-8", "backslashreplace"))
                    except OSError:
                        reraise_if_from_signal()
                    if tracer() is not None and _is_debugger(tracer()):
                        on_debugger()
                else:
                    held += text
            return real_write(text)

        def flush() -> Any:
            if held:
                keep_held()
            return real_flush()

        # Any thread may call this. If the one that prints could run between the taking of the text
        # and its writing, the end of the line would be in the log before its start.
        def keep_held() -> None:
            nonlocal held
            if line := held:
                record = f"{start}{now()}{line}".encode("utf-8", "backslashreplace")
                size = ctypes.c_size_t(len(record))
                if held is line:
                    held = ""
                    append_with_gil(log, record, size)

        # Most held text is of a `print` in mid-call, which a Python with no GIL may end any moment.
        def keep_stale() -> None:
            nonlocal is_stale
            if is_stale:
                keep_held()
            is_stale = bool(held)

        def forget_held(stays_on: bool) -> None:
            nonlocal held, is_on
            held, is_on = "", stays_on

        self.keep_held, self.keep_stale, self.forget_held = keep_held, keep_stale, forget_held
        self._hooks = [StreamHook(stream, "write", write), StreamHook(stream, "flush", flush)]

    def remove(self) -> None:
        self.forget_held(stays_on=False)
        for hook in self._hooks:
            hook.remove()


class Log:
    """This process's way into a log. A forked child goes on with its parent's.

    The descriptor keeps its number for good, whichever file it leads to, because `faulthandler`
    cannot be asked whether it still has it.
    """

    def __init__(self) -> None:
        self.descriptor = kernel.out_of_the_way(os.open(os.devnull, os.O_WRONLY))
        self.on_debugger: Callable[[], None] = lambda: None
        self.is_relayed: Callable[[Any], bool] = lambda _: False
        """It tells whether a stream's text comes into the log already, as native code's does."""
        self._taps: list[_Tap] = []
        self._variables = VariableNotes(lambda: bool(self._taps) or self._is_debugged)
        self._is_debugged = False
        self._sizes: deque[tuple[float, int]] = deque()
        self._freed = self._flood = 0

    def lead_to(self, folder: str | None) -> None:
        """Takes the log of that folder, or none. Raises OSError."""
        self._variables.lead_to(folder)
        path = os.path.join(folder, monitor_folders.OUTPUT) if folder else os.devnull
        descriptor = os.open(path, os.O_RDWR | os.O_APPEND)
        os.dup2(descriptor, self.descriptor, inheritable=False)
        os.close(descriptor)
        self._sizes.clear()
        self._freed = self._flood = 0

    def close(self) -> None:
        self.untap()
        with contextlib.suppress(OSError):
            self.lead_to(None)

    @property
    def size(self) -> int:
        return monitor_folders.log_size(self.descriptor)

    @property
    def is_deleted(self) -> bool:
        return os.fstat(self.descriptor).st_nlink == 0

    def catch_crashes(self) -> None:
        """Has a fatal signal dump the stacks into the log, unless something handles it already.

        A JVM, for one, takes segmentation faults in the course of its work.
        """
        if not (faulthandler.is_enabled() or kernel.is_handled(_SIGSEGV)):
            faulthandler.enable(self.descriptor, all_threads=True)

    def tap(self, letters: str = "oe") -> None:
        """Hooks the streams that are new. Call it now and then, as a job may replace them."""
        if self._is_debugged:
            return
        streams = {"o": (sys.__stdout__, sys.stdout), "e": (sys.__stderr__, sys.stderr)}
        taps = [tap for tap in self._taps if _is_open(tap.stream)]
        for letter in letters:
            for stream in filter(_is_printed, streams[letter]):
                if not (any(tap.stream is stream for tap in taps) or self.is_relayed(stream)):
                    taps.append(_Tap(stream, letter, self.descriptor, self._make_way))
        self._taps = taps

    def untap(self) -> None:
        taps, self._taps = self._taps, []
        for tap in taps:
            tap.remove()

    def keep_held(self) -> None:
        """Appends the lines that have been begun."""
        for tap in self._taps:
            tap.keep_held()

    def keep_stale(self) -> None:
        """Appends the lines that were begun before the last call, and have not been ended."""
        for tap in self._taps:
            tap.keep_stale()

    def forget_held(self) -> None:
        """Drops the lines that a forked child's parent has begun."""
        for tap in self._taps:
            tap.forget_held(stays_on=True)

    def resume_after_debugger(self) -> None:
        self._is_debugged = False

    def free_old(self, now: float) -> None:
        """Gives back the memory of the parts that the log's readers have had time for."""
        size = self.size
        if not self._sizes or now - self._sizes[-1][0] >= 1:
            self._sizes.append((now, size))
        old = self._freed
        while now - self._sizes[0][0] > _KEPT_SECONDS:
            old = self._sizes.popleft()[1]
        if (end := min(old, size - _KEPT_BYTES)) > self._freed:
            self._freed = self._punch(self._freed, end)
        if (start := max(self._flood, self._freed + _MOST_BYTES)) < size - _KEPT_BYTES:
            self._flood = self._punch(start, size - _KEPT_BYTES)

    def _punch(self, start: int, end: int) -> int:
        """Frees the whole pages from `start` on, and returns where they end."""
        end -= end % mmap.ALLOCATIONGRANULARITY
        if end > start and hasattr(mmap, "MADV_REMOVE"):
            with contextlib.suppress(OSError, ValueError):
                with mmap.mmap(self.descriptor, end - start, offset=start) as pages:
                    pages.madvise(mmap.MADV_REMOVE)
        return max(start, end)

    def _make_way(self) -> None:
        """Removes the hooks while a debugger is at work, since it would step into them."""
        self._is_debugged = True
        self.untap()
        self.on_debugger()


def _is_debugger(tracer: object) -> bool:
    return hasattr(getattr(tracer, "__self__", None), "set_step")


def _is_open(stream: Any) -> bool:
    with contextlib.suppress(ValueError):  # Its buffer has been detached.
        return not stream.closed
    return False


def _is_printed(stream: Any) -> bool:
    """Whether the stream is an end that people read, and neither a wrapper nor a job's own file.

    pytest and notebooks put streams of their own in the place of the real ones.
    """
    if type(stream).__module__.startswith("ipykernel."):
        return True
    with contextlib.suppress(OSError, ValueError):
        if isinstance(stream, io.TextIOWrapper) and not stream.closed:
            return type(stream) is not io.TextIOWrapper or stream.fileno() in (1, 2)
    return False
