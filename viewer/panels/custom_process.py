"""Starts, watches and ends the helper process that draws custom plots."""

import contextlib
import os
import signal
import socket
import struct
import subprocess
import sys
import time

import numpy as np
import psutil

from plotcast.plots.base import Array
from plotcast.support.processes import module_command
from plotcast.viewer.drawing.lettering import Pixels
from plotcast.viewer.panels.custom_clock import PlotClock

REQUEST = struct.Struct("QIId")  # the size of the pickle that follows; width, height and scale
REPLY = struct.Struct("QI")  # the size of what follows; its rows of pixels, or 0 for a text
# A scheduler sends these to every process, and the last frames are still to be drawn.
VIEWERS_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)
MOST_BYTES = 2 << 30
_ENTRY_POINT = "plotcast.viewer.panels.custom_renderer"
_START_SECONDS = 60.0
_TICK_SECONDS = 0.02
_LONGEST_WAIT_SECONDS = 120.0  # for a helper that gets no core, or hangs on a disk


class HelperLostError(Exception):
    """Its text is for the panel."""


class TooSlowError(HelperLostError):
    pass


class Helper:
    """One process draws all plots. It is started when it is needed, and again after a loss."""

    def __init__(self) -> None:
        self.used_seconds = 0.0
        """What the last frame took, as a PlotClock counts it."""
        self._process: subprocess.Popen[bytes] | None = None
        self._held = contextlib.ExitStack()

    def start(self) -> None:
        """Unless it runs. Its start is no plot's fault, so it has a deadline of its own."""
        if self._process and self._process.poll() is None:
            return
        self.stop()
        try:
            self._spawn()
            self._exchange([], _START_SECONDS)
        except (OSError, HelperLostError) as error:
            self.stop()
            cause = f": {error}" if isinstance(error, OSError) else "."
            raise HelperLostError(f"The process for custom plots did not start{cause}") from None

    def render(
        self, pickled: Array, geometry: tuple[int, int, float], seconds: float
    ) -> Pixels | str:
        """The picture, or what the plot raised."""
        rows, body = self._exchange([REQUEST.pack(len(pickled), *geometry), pickled.data], seconds)
        if self._memory() > 0.75 * MOST_BYTES:  # one plot's leak must not be blamed on the next
            self.stop()
        return np.frombuffer(body, np.uint8).reshape(rows, -1, 4) if rows else body.decode()

    def stop(self) -> None:
        if self._process:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                if self._process.returncode is None:  # else its id may be another's by now
                    os.killpg(self._process.pid, signal.SIGKILL)
            self._process.kill()  # it has no group until it is ready
            self._process.wait()
            self._process = None
        self._held.close()

    def _spawn(self) -> None:
        with contextlib.ExitStack() as passed:
            self._channel, channel = socket.socketpair()
            self._held.enter_context(self._channel).settimeout(_TICK_SECONDS)
            passed.enter_context(channel)
            lifeline, our_end = os.pipe()
            # With both ends held, closing ours also kills what a crashed helper left in its group.
            self._held.callback(os.close, lifeline)
            self._held.callback(os.close, our_end)
            # It inherits the mask, which shields it until it has handlers.
            mask = signal.pthread_sigmask(signal.SIG_BLOCK, VIEWERS_SIGNALS)
            passed.callback(signal.pthread_sigmask, signal.SIG_SETMASK, mask)
            descriptors = (channel.fileno(), lifeline)
            self._process = subprocess.Popen(
                module_command(_ENTRY_POINT, *map(str, descriptors), *filter(None, sys.path)),
                stdin=subprocess.DEVNULL,
                pass_fds=descriptors,
                env={**os.environ, "MPLBACKEND": "agg"},  # pyplot must open no window
            )

    def _exchange(self, parts: list[bytes | memoryview], seconds: float) -> tuple[int, bytearray]:
        """No step blocks for longer than a tick, whatever state the helper is in."""
        unsent, reply = [memoryview(part) for part in parts], bytearray()
        assert self._process
        clock = PlotClock(self._process.pid)
        try:
            while len(reply) < REPLY.size or len(reply) < REPLY.size + REPLY.unpack_from(reply)[0]:
                self._check(clock, seconds)
                try:
                    if unsent:
                        rest = unsent[0][self._channel.send(unsent[0]) :]
                        unsent[:1] = [rest] if rest else []
                    elif received := self._channel.recv(1 << 20):
                        reply += received
                    else:
                        raise ConnectionError
                except TimeoutError:
                    clock.look(is_awaited=True)
                except ConnectionError:  # its status, which comes soon, says why
                    time.sleep(_TICK_SECONDS)
                    clock.look(is_awaited=True)
        except BaseException:
            self.stop()
            raise
        clock.look(is_awaited=False)
        self.used_seconds = clock.used
        return REPLY.unpack_from(reply)[1], reply[REPLY.size :]

    def _check(self, clock: PlotClock, seconds: float) -> None:
        assert self._process
        if (status := self._process.poll()) is not None:
            raise HelperLostError(_describe_end(status))
        if self._memory() > MOST_BYTES:
            raise HelperLostError(
                f"This plot ran out of memory: it took over {MOST_BYTES / 2**30:.2g} GiB. "
                "Give it less data."
            )
        if clock.waited > _LONGEST_WAIT_SECONDS:
            raise TooSlowError(
                f"This plot was stopped after {_LONGEST_WAIT_SECONDS:g} s, in which it could "
                "hardly run. The machine may be overloaded, or a disk may hang."
            )
        if clock.used > seconds:
            raise TooSlowError(
                f"This plot is too slow: it was stopped after {round(seconds, 1):g} s. "
                "Give it less data, or draw it in the job and log it with figure()."
            )

    def _memory(self) -> int:
        """What it really uses. A limit on addresses would stop frameworks, which reserve many."""
        assert self._process
        try:
            return int(psutil.Process(self._process.pid).memory_info().rss)
        except psutil.Error:
            return 0


def _describe_end(status: int) -> str:
    if status >= 0:
        return f"This plot ended its process, with status {status}."
    names = {each.value: each.name for each in signal.Signals}
    hint = " The system may be out of memory." if -status == signal.SIGKILL else ""
    return f"This plot was ended by {names.get(-status, f'signal {-status}')}.{hint}"
