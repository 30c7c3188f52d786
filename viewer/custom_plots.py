"""Has custom plots drawn by a helper process, and keeps a faulty one from stalling the viewer.

A custom plot is the user's code, which may hang, crash or take all memory. So it runs in a helper
(custom_renderer.py), which is sent a pickle and answers with pixels or the text of an error. Three
classes share the work:

- `PlotClock` measures what a frame has taken. It charges CPU time, and time spent sleeping or
  waiting for a lock, a pipe or the network. It does not charge waiting for a core or a disk, so a
  busy machine does not make a quick plot "too slow".
- `PlotHelper` starts the process, exchanges one frame with it, and kills it when a limit is passed.
- `CustomPlots` decides whether a frame is tried, and for how long. The viewer waits while the
  helper draws, so a plot that keeps failing gets a short deadline and rests between its attempts.
  It can always recover.

Each board has one `CustomPlots`, which all of its fronts share. Names mean nothing across boards,
so a plot that hung on one board does not shorten the deadline of its namesake on another.
"""

import contextlib
import functools
import math
import os
import signal
import socket
import struct
import subprocess
import sys
import time
import weakref
from collections.abc import Iterator

import msgspec
import numpy as np
import psutil

from plotcast.plots.base import Array
from plotcast.support.allowance import Allowance
from plotcast.support.processes import module_command
from plotcast.viewer.drawing.lettering import Pixels

# A longer time between two looks is not charged in full, since the viewer itself was held up.
_LONGEST_SLEEP_SEEN = 0.1
_LONGEST_WAIT_SEEN = 1.0
REQUEST = struct.Struct("QIId")  # the size of the pickle that follows; width, height and scale
REPLY = struct.Struct("QI")  # the size of what follows; its rows of pixels, or 0 for a text
# A scheduler sends these to every process, and the last frames are still to be drawn.
VIEWERS_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)
MOST_BYTES = 2 << 30
_ENTRY_POINT = "plotcast.viewer.custom_renderer"
_START_SECONDS = 60.0
_TICK_SECONDS = 0.02
_LONGEST_WAIT_SECONDS = 120.0  # for a helper that gets no core, or hangs on a disk
DEADLINE_SECONDS = 10.0
SHORT_DEADLINE_SECONDS = 1.0
PROBATION_SECONDS = 300.0
_RESTART_SECONDS = 1.0
_REST_PER_LOSS = 10


class PlotClock:
    def __init__(self, pid: int) -> None:
        self.waited = 0.0
        """The seconds that have passed, less those in which the viewer was suspended."""
        self._pid, self._looked_at = pid, time.monotonic()
        self._charged = 0.0
        self._cpu_seconds: dict[int, float] = {}
        with contextlib.suppress(psutil.Error):
            self._charge_cpu(psutil.Process(pid))

    @property
    def used(self) -> float:
        """The seconds charged. A plot that uses many cores is charged no more than `waited`."""
        return min(self._charged, self.waited)

    def look(self, *, is_awaited: bool) -> None:
        """Charges what the helper has used since the last look.

        `is_awaited` is False if the helper may be sleeping only because it has answered.
        """
        now = time.monotonic()
        passed, self._looked_at = now - self._looked_at, now
        self.waited += min(passed, _LONGEST_WAIT_SEEN)
        with contextlib.suppress(psutil.Error):  # it has ended, or one of its children just has
            self._charge_cpu(helper := psutil.Process(self._pid))
            if is_awaited and _sleeps(helper):
                # It may be waiting for a thread or a child, which in turn waits for a core.
                for child in (children := helper.children(recursive=True)):
                    self._charge_cpu(child)
                if all(map(_sleeps, _threads_of([helper, *children]))):
                    self._charged += min(passed, _LONGEST_SLEEP_SEEN)

    def _charge_cpu(self, process: psutil.Process) -> None:
        times = process.cpu_times()
        total = times.user + times.system
        self._charged += total - self._cpu_seconds.get(process.pid, total)
        self._cpu_seconds[process.pid] = total


def _sleeps(process: psutil.Process) -> bool:
    return process.status() in (psutil.STATUS_SLEEPING, psutil.STATUS_ZOMBIE)


def _threads_of(processes: list[psutil.Process]) -> Iterator[psutil.Process]:
    """Yields all threads as processes. Only Linux tells a thread's state in that way."""
    for process in processes:
        if psutil.LINUX:
            yield from (psutil.Process(thread.id) for thread in process.threads())
        else:
            yield process


class HelperLostError(Exception):
    """The helper hung, crashed or took too much memory. The text is shown in the panel."""


class TooSlowError(HelperLostError):
    pass


class PlotHelper:
    """The process that draws a board's plots. It starts when needed, and again after a loss."""

    def __init__(self) -> None:
        self.used_seconds = 0.0
        """What the last frame took, as a PlotClock counts it."""
        self._process: subprocess.Popen[bytes] | None = None
        self._held = contextlib.ExitStack()

    def start(self) -> None:
        """Starts the helper unless it runs. No plot is charged for that time."""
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
        """Returns the picture, or the text of what the plot raised."""
        rows, body = self._exchange([REQUEST.pack(len(pickled), *geometry), pickled.data], seconds)
        if self._memory() > 0.75 * MOST_BYTES:  # one plot's leak must not be blamed on the next
            self.stop()
        return np.frombuffer(body, np.uint8).reshape(rows, -1, 4) if rows else body.decode()

    def stop(self) -> None:
        if self._process:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                if self._process.returncode is None:  # a reaped process's id may be reused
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
        """Sends a request and returns the reply. No step blocks for longer than a tick."""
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
        """Returns the resident bytes.

        A limit on addresses would stop frameworks, which reserve many.
        """
        assert self._process
        try:
            return int(psutil.Process(self._process.pid).memory_info().rss)
        except psutil.Error:
            return 0


def _describe_end(status: int) -> str:
    if status >= 0:
        return f"This plot ended its process, with status {status}."
    names = {member.value: member.name for member in signal.Signals}
    hint = " The system may be out of memory." if -status == signal.SIGKILL else ""
    return f"This plot was ended by {names.get(-status, f'signal {-status}')}.{hint}"


class _Pace(msgspec.Struct):
    """How long one name's frames take. Its workers share this, since they run the same code."""

    longest: float = 0.0
    probation_ends: float = -math.inf


class _Failures(msgspec.Struct):
    """How one worker's plot has failed. Other workers' plots of that name are still drawn."""

    error: str | None = None
    """The reason, if its last attempt lost the helper."""
    rest_ends: float = -math.inf


class CustomPlots:
    def __init__(self) -> None:
        self.helper = PlotHelper()
        weakref.finalize(self, self.helper.stop)  # which also runs at exit
        self.lost_seconds = 0.0
        """The time spent on frames that lost the helper, and on starting it."""
        self._pace = functools.lru_cache(4096)(lambda name: _Pace())
        self._failures = functools.lru_cache(4096)(lambda name, owner: _Failures())
        self._rests_end = -math.inf

    def charging(self, allowance: Allowance) -> contextlib.AbstractContextManager[None]:
        """Has the allowance pay for the block, but not for plots that hung or crashed in it.

        Such a plot pays with a rest of its own, so the other panels need not wait for it.
        """
        return allowance.working(excused=lambda: self.lost_seconds)

    def excuse(self, name: str, owner: object) -> str | None:
        """Returns why this owner's frame is skipped for now, or None if it may be tried."""
        failures = self._failures(name, owner)
        if time.monotonic() < failures.rest_ends:
            return f"{failures.error} That was an earlier frame; this one was skipped."
        return None

    def end_rests(self) -> bool:
        """Lets every plot be tried again, and returns whether any has rested.

        Final files and verdicts need this, since they must be about the last frame.
        """
        self._failures.cache_clear()
        return self._rests_end > -math.inf

    def render(
        self, name: str, owner: object, pickled: Array, geometry: tuple[int, int, float]
    ) -> Pixels | str:
        """Returns the picture, or what the plot raised. `owner` tells a name's workers apart.

        Raises HelperLostError if the frame hangs, crashes or takes too much memory.
        """
        pace, failures = self._pace(name), self._failures(name, owner)
        started, seconds = time.monotonic(), DEADLINE_SECONDS
        if on_probation := started < pace.probation_ends:
            seconds = min(seconds, max(SHORT_DEADLINE_SECONDS, 3 * pace.longest))
        try:
            self.helper.start()
            self.lost_seconds += time.monotonic() - started
            started = time.monotonic()
            result = self.helper.render(pickled, geometry, seconds)
        except HelperLostError as error:
            now = time.monotonic()
            self.lost_seconds += now - started
            if isinstance(error, TooSlowError) and not on_probation:
                pace.probation_ends = now + PROBATION_SECONDS
            if failures.error:  # rests queue up, so that many such plots cost no more than one
                rest = _REST_PER_LOSS * (now - started + _RESTART_SECONDS)
                failures.rest_ends = self._rests_end = max(self._rests_end, now) + rest
            failures.error = str(error)
            raise
        pace.longest, failures.error = max(pace.longest, self.helper.used_seconds), None
        return result


_of_boards: "weakref.WeakKeyDictionary[object, CustomPlots]" = weakref.WeakKeyDictionary()


def custom_plots_of(catalog: object) -> CustomPlots:
    """Returns the one that all fronts of this board share. It lives as long as the catalog."""
    if catalog not in _of_boards:
        _of_boards[catalog] = CustomPlots()
    return _of_boards[catalog]
