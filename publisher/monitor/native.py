"""Leads descriptor 2 through the agent, so that what native code writes there can be kept.

NCCL and CUDA speak only on that descriptor, often just before they abort the process. So it becomes
a channel that the agent copies to the real stderr and into the log: a pseudo-terminal if stderr is
a terminal, and else a pipe.

The job must not depend on the agent. Python's own writes go round the channel, straight to the real
stderr, after a short wait for whatever is still in it. And the job holds the channel's other end
too, so if the agent dies or stops, nothing gets SIGPIPE, and the monitor takes over.
"""

import contextlib
import errno
import fcntl
import io
import os
import select
import stat
import sys
import termios
import time
from collections.abc import Callable
from typing import Any

from plotcast.publisher.monitor.capture import StreamHook
from plotcast.publisher.monitor.kernel import PIPE_BYTES, enlarge_pipe, is_ready, out_of_the_way
from plotcast.support.signals import reraise_if_from_signal

_READ_BYTES = 2**16
_ORDER_SECONDS, _STALL_SECONDS = 0.5, 3.0
_OUTPUT_FLAGS = 1  # their place among a terminal's attributes


class Channel:
    def __init__(self, real: int) -> None:
        """Takes descriptor 2. `real` is where its bytes must end up. Raises OSError."""
        self.real = real = out_of_the_way(real)
        reader, writer = _terminal_like(real) if os.isatty(real) else _pipe()
        self.reader = out_of_the_way(reader)
        os.set_blocking(self.reader, False)
        # The agent keeps a byte in this pipe while it holds text that it has not yet written.
        self.busy = [out_of_the_way(end) for end in os.pipe()]
        self._waiting = select.poll()
        for descriptor in (self.reader, self.busy[0]):
            self._waiting.register(descriptor, select.POLLIN)
        # The owner of an opened file is of no use without O_ASYNC, so it can mark the channel.
        self._mark = os.getpid()
        fcntl.fcntl(writer, fcntl.F_SETOWN, self._mark)
        self._keeps_order, self._is_relayed = True, True
        self._log_size = -1
        self._stalled_at: float | None = None
        self._hooks = self._hook(sys.__stderr__, self._write_stderr)
        if _is_same_file(1, real):
            self._hooks += self._hook(sys.__stdout__, self._write_stdout)
        os.dup2(writer, 2)
        os.close(writer)

    def relays(self, stream: Any) -> bool:
        """Whether the stream writes into the channel, as a job's own copy of stderr does."""
        raw = _raw_of(stream)
        is_plain = isinstance(raw, io.FileIO) and "write" not in vars(raw)
        return is_plain and raw.fileno() == 2 and is_channel_of(self._mark)

    def wait_until_copied(self) -> None:
        """Waits a moment for the agent, so that text appears in the order of its writing."""
        deadline = time.monotonic() + _ORDER_SECONDS
        try:
            while self._keeps_order and self._waiting.poll(0):
                self._keeps_order = time.monotonic() < deadline
                time.sleep(0.0001)
        except RuntimeError:  # Another thread is polling.
            reraise_if_from_signal()

    def tend(self, log_size: int, log: int | None) -> None:
        """Takes over if the agent has stalled. Call this often, on the monitor's thread."""
        now = time.monotonic()
        if self._is_relayed:
            is_empty = not is_ready(self.reader, "read", 0)
            if is_empty or log_size != self._log_size:
                self._log_size, self._stalled_at, self._keeps_order = log_size, None, True
            elif self._stalled_at is None:  # The last look may be long ago, if C held the GIL.
                self._stalled_at = now
            elif now - self._stalled_at > _STALL_SECONDS:
                self.take_over()
        if not self._is_relayed:  # The job's children may still write into the channel.
            self._drain(log)

    def close(self, log: int | None) -> None:
        """Sees to it that nothing stays in the channel as the process ends."""
        self.wait_until_copied()
        self.give_back()
        if not self._keeps_order:
            self._drain(log)

    def _drain(self, log: int | None) -> None:
        with contextlib.suppress(OSError):
            for _ in range(2 * PIPE_BYTES // _READ_BYTES):
                if not copy_waiting(self.reader, self.real, log):
                    return

    def take_over(self) -> None:
        self._is_relayed = self._keeps_order = False
        self.give_back()

    def give_back(self) -> None:
        """Makes descriptor 2 the real stderr again, unless the job has led it elsewhere."""
        self.unhook()
        if is_channel_of(self._mark):
            os.dup2(self.real, 2)

    def unhook(self) -> None:
        while self._hooks:
            self._hooks.pop().remove()

    def _hook(self, stream: Any, wrap: Callable[[Any], Any]) -> list[StreamHook]:
        raw = _raw_of(stream)
        return [] if raw is None else [StreamHook(raw, "write", wrap(raw.write))]

    def _write_stderr(self, to_descriptor: Callable[[Any], Any]) -> Callable[[Any], Any]:
        control, owner, mark, real = fcntl.fcntl, fcntl.F_GETOWN, self._mark, self.real

        def write(data: Any) -> Any:
            if control(2, owner) != mark:
                return to_descriptor(data)
            self._keep_order(data)
            try:
                return os.write(real, data)
            except OSError as error:
                if error.errno != errno.EBADF:
                    raise
                return to_descriptor(data)  # The job has closed the descriptors that it inherited.

        return write

    def _write_stdout(self, to_descriptor: Callable[[Any], Any]) -> Callable[[Any], Any]:
        def write(data: Any) -> Any:
            self._keep_order(data)
            return to_descriptor(data)

        return write

    def _keep_order(self, data: Any) -> None:
        try:
            # An unbuffered `print` writes its newline apart, just after its text has waited.
            if data == b"\n" or not self._waiting.poll(0):
                return
        except RuntimeError:
            reraise_if_from_signal()
        self.wait_until_copied()


def _raw_of(stream: Any) -> Any:
    return getattr(buffer := getattr(stream, "buffer", None), "raw", buffer)


def is_channel_of(pid: int) -> bool:
    """Whether descriptor 2 is the channel that this process made, or that an ancestor did."""
    with contextlib.suppress(OSError):
        return fcntl.fcntl(2, fcntl.F_GETOWN) == pid
    return False


def real_stderr(ancestor: tuple[int, int] | None) -> int:
    """Returns a new descriptor of the real stderr, given an ancestor's pid and its descriptor.

    A rank that wrote into its parent's channel would have its text in both logs.
    """
    if ancestor and is_channel_of(ancestor[0]):
        with contextlib.suppress(OSError):
            flags = os.O_WRONLY | os.O_APPEND | os.O_NOCTTY | os.O_NONBLOCK
            opened = os.open(f"/proc/{ancestor[0]}/fd/{ancestor[1]}", flags)
            os.set_blocking(opened, True)
            return opened
    if stat.S_ISREG(os.fstat(2).st_mode):  # Ranks will open it anew, and must not be overwritten.
        fcntl.fcntl(2, fcntl.F_SETFL, fcntl.fcntl(2, fcntl.F_GETFL) | os.O_APPEND)
    return os.dup(2)


def copy_waiting(reader: int, real: int, log: int | None) -> bool:
    """Copies what waits in a channel. Returns False at its end.

    It raises OSError if the read fails, and BlockingIOError if nothing waits.
    """
    data = os.read(reader, _READ_BYTES)
    if data and log is not None:
        with contextlib.suppress(OSError):
            # The empty record takes the rest of a crash's dump, if this comes in the middle of one.
            now = time.time_ns()
            os.write(log, b"\0n%d%b\0c%d" % (now, data, now))
    rest = memoryview(data)
    while rest:
        try:
            rest = rest[os.write(real, rest) :]
        except BlockingIOError:
            is_ready(real, "write", None)
        except OSError:  # Nobody reads the real stderr any more, but the job may write on.
            break
    return bool(data)


def copy_size(real: int, channel: int) -> None:
    """Gives a pseudo-terminal the size of the real one, which progress bars ask for."""
    with contextlib.suppress(OSError):
        fcntl.ioctl(channel, termios.TIOCSWINSZ, fcntl.ioctl(real, termios.TIOCGWINSZ, bytes(8)))


def _terminal_like(real: int) -> tuple[int, int]:
    reader, writer = os.openpty()
    with contextlib.suppress(termios.error):
        attributes = termios.tcgetattr(real)
        attributes[_OUTPUT_FLAGS] &= ~termios.OPOST  # The real terminal adds the carriage returns.
        termios.tcsetattr(writer, termios.TCSANOW, attributes)
    copy_size(real, reader)
    return reader, writer


def _pipe() -> tuple[int, int]:
    reader, writer = os.pipe()
    enlarge_pipe(writer)
    return reader, writer


def _is_same_file(one: int, other: int) -> bool:
    with contextlib.suppress(OSError):
        return os.path.sameopenfile(one, other)
    return False
