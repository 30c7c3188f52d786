"""Runs a job as if it had been started directly, and leaves none of its processes behind.

The job must get each signal exactly once, since a second one often makes it skip its checkpoint.
But a signal may be sent to `plotcast run` alone, or to the job as well, and it does not say which.
Ctrl-C is known by its sender, which is the kernel, and then the terminal has sent it to the job
too. For SIGTERM there is a witness; see that class. Other signals are always passed on.

When the job's first process has ended, the rest get SIGTERM, and SIGKILL a few seconds later. If a
scheduler has sent SIGTERM to all of them, they are given minutes instead, to save their work.
"""

import contextlib
import ctypes
import math
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence

import psutil

from plotcast.cli.common import handle_signals
from plotcast.cli.tether import ENDED, LEAVE, tell_exit, tell_stop, tell_viewer
from plotcast.publisher.monitor.kernel import read_proc
from plotcast.publisher.monitor.link import AGENT
from plotcast.support import notices

_SPREAD_SECONDS = 0.25
"""How far apart in time the processes may get a SIGTERM that is meant for all."""
# The shell ends when its input closes, and so never outlives us.
_WITNESS_COMMAND = ("/bin/sh", "-c", "trap '' INT QUIT HUP USR1 USR2; read _")

Process = subprocess.Popen[bytes]

_KEYBOARD = {signal.SIGINT, signal.SIGQUIT}
_STOPPING = {*_KEYBOARD, signal.SIGTERM, signal.SIGHUP}
_PASSED_ON = {*_STOPPING, signal.SIGUSR1, signal.SIGUSR2}
_TICK_SECONDS = 0.05
_CENSUS_SECONDS = 1.0
# The job's leftover processes get this long after our own SIGTERM, after one that went to all
# processes, and after SIGKILL.
_GRACE_SECONDS, _SHUTDOWN_SECONDS, _KILL_SECONDS = 5.0, 120.0, 5.0
# An agent may have yet to import what it needs to record its process's end, from a slow disk.
_AGENT_SECONDS = 60.0
_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36


class _Witness:
    """Tells a SIGTERM for `plotcast run` alone from one that the job got too.

    An idle shell stands beside the job, and dies of any SIGTERM that goes to all processes. The
    viewer cannot serve for this: it may have ended, and `pkill -f plotcast` reaches it but not the
    job.
    """

    def __init__(self, own_group: bool) -> None:
        """`own_group` is as for the job, so that a signal to our group reaches both or neither."""
        self._own_group = own_group
        self._died_at = -math.inf
        self._held_since: float | None = None
        self._start()

    @property
    def pid(self) -> int | None:
        return self._process.pid if self._process else None

    def saw_sigterm(self) -> bool:
        """Tells whether all processes got a SIGTERM since the last call."""
        if not self._process or (status := self._process.poll()) is None:
            return False
        self.close()
        self._start()
        if status == -signal.SIGTERM:
            self._died_at = time.monotonic()
        return status == -signal.SIGTERM

    def hold(self, moment: float) -> None:
        """Holds back a SIGTERM that we got then, until it is clear whether the job got one too."""
        self._held_since = self._held_since or moment

    def is_due(self) -> bool:
        """Returns True once, when it is clear that the job did not get the SIGTERM that is held."""
        if self._held_since is None:
            return False
        if self._held_since - self._died_at < _SPREAD_SECONDS:
            self._held_since, self._died_at = None, -math.inf
        elif time.monotonic() - self._held_since > _SPREAD_SECONDS and not self._is_dying():
            self._held_since = None
            return True
        return False

    def close(self) -> None:
        if self._process:
            with self._process:
                self._process.kill()

    def _is_dying(self) -> bool:
        """Tells whether it has had a SIGTERM, though it may not have had the CPU to die of it."""
        pending = read_proc(f"{self.pid}/status").partition(b"ShdPnd:")[2].split()[:1]
        has_signal = bool(pending and int(pending[0], 16) >> (signal.SIGTERM - 1) & 1)
        return self._process is not None and (has_signal or self._process.poll() is not None)

    def _start(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        with contextlib.suppress(OSError):  # with no shell, every SIGTERM is passed on
            self._process = subprocess.Popen(
                _WITNESS_COMMAND,
                stdin=subprocess.PIPE,
                preexec_fn=os.setpgrp if self._own_group else None,
            )


class Supervisor:
    """Runs one job. From its creation on, this process catches signals in order to pass them on."""

    def __init__(self) -> None:
        self.stop_signal: int | None = None
        self._pending: list[int] = []
        self._descendants: set[psutil.Process] = set()
        # These processes have had their SIGTERM, and must not get another.
        self._terminated: set[psutil.Process] = set()
        # This is set while all processes are answering a SIGTERM from outside.
        self._is_shutting_down = False
        self._sigterm_at = 0.0
        handle_signals(_PASSED_ON, self._note_signal)
        _prctl(_PR_SET_CHILD_SUBREAPER, 1)  # orphans become ours, even those that daemonise

    def wait_for(self, ready: Callable[[], bool], process: Process, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while not ready() and process.poll() is None and time.monotonic() < deadline:
            time.sleep(_TICK_SECONDS / 5)

    def run_job(
        self,
        command: Sequence[str],
        environment: Mapping[str, str],
        viewer: Process,
        give_up: Callable[[], bool],
    ) -> int:
        """Runs the job. Returns its status as a shell gives it, or 1 if `give_up` stopped it."""
        self._next_signals()
        if self.stop_signal:
            return 128 + self.stop_signal
        # At a terminal the job stays in our process group, so that input and Ctrl-Z work.
        # Elsewhere it gets its own, so that a signal to our group does not reach it twice.
        own_group = not _has_terminal()

        def prepare() -> None:
            if own_group:
                os.setpgid(0, 0)
            _prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)

        job = subprocess.Popen(command, env=environment, preexec_fn=prepare, close_fds=False)
        # The witness starts after the job, or it could see a signal that the job has missed.
        with contextlib.closing(_Witness(own_group)) as witness:
            census_at = 0.0
            while job.poll() is None and not give_up():
                typed = self._pause()
                for number in self._next_signals():
                    if number == signal.SIGTERM:
                        tell_stop(viewer, self._sigterm_at)
                        witness.hold(self._sigterm_at)
                    elif own_group or number not in typed:  # else the job got it from the terminal
                        _pass_on(job, number, own_group)
                self._ask_witness(viewer, job, witness)
                if witness.is_due():
                    _pass_on(job, signal.SIGTERM, own_group)
                if time.monotonic() > census_at:
                    census_at = time.monotonic() + _CENSUS_SECONDS
                    self._take_census(viewer, job, witness)
            if signal.SIGTERM in self._pending:  # The job has got it too, and was quick to end.
                tell_stop(viewer, self._sigterm_at)
            if (status := job.returncode) is not None:
                tell_exit(viewer, job.pid, status)
            self._end_descendants(viewer, job, witness)
        return 1 if status is None else 128 - status if status < 0 else status

    def release(self, viewer: Process) -> None:
        """Tells the viewer that the job has ended, and waits for it. A second signal kills it."""
        tell_viewer(viewer, ENDED)
        if is_leaving := bool(self.stop_signal):
            tell_viewer(viewer, LEAVE)
        while viewer.poll() is None:
            time.sleep(_TICK_SECONDS)
            if _STOPPING.intersection(self._next_signals()):
                if is_leaving:
                    viewer.kill()
                is_leaving = True
                tell_viewer(viewer, LEAVE)
        assert viewer.stdin is not None
        viewer.stdin.close()

    def _note_signal(self, number: int) -> None:
        if number == signal.SIGTERM:  # A census may keep the loop from it for a while.
            self._sigterm_at = time.monotonic()
        self._pending.append(number)

    def _pause(self) -> set[signal.Signals]:
        """Waits a tick. Returns the signals that, if they have come, count as typed."""
        if sys.platform != "linux":
            time.sleep(_TICK_SECONDS)
            return _KEYBOARD
        signal.pthread_sigmask(signal.SIG_BLOCK, _KEYBOARD)
        try:
            # Interrupted just as its time runs out, sigtimedwait returns a made-up signal.
            time.sleep(_TICK_SECONDS)
            info = signal.sigtimedwait(_KEYBOARD, 0)
        finally:
            signal.pthread_sigmask(signal.SIG_UNBLOCK, _KEYBOARD)
        if info is None:  # A signal that came between two ticks has no known sender.
            return _KEYBOARD
        self._pending.append(info.si_signo)
        return _KEYBOARD if info.si_pid == 0 else set()

    def _next_signals(self) -> list[int]:
        received = [self._pending.pop(0) for _ in range(len(self._pending))]
        self.stop_signal = next(filter(_STOPPING.__contains__, received), self.stop_signal)
        return received

    def _ask_witness(self, viewer: Process, job: Process, witness: _Witness) -> None:
        if witness.saw_sigterm():
            tell_stop(viewer, time.monotonic())
            self._is_shutting_down = True
            self._terminated = set(self._take_census(viewer, job, witness))

    def _take_census(
        self, viewer: Process, job: Process, witness: _Witness
    ) -> list[psutil.Process]:
        """Returns the job's living processes.

        Every descendant is remembered once it was seen, since only Linux makes orphans our
        children.
        """
        self._descendants.update(psutil.Process().children(recursive=True))
        living = []
        for process in list(self._descendants):
            with contextlib.suppress(psutil.Error, OSError):
                if not process.is_running():
                    self._descendants.discard(process)
                elif process.pid == witness.pid or os.getsid(process.pid) == viewer.pid:
                    continue
                elif process.status() != psutil.STATUS_ZOMBIE:
                    living.append(process)
                elif process.pid != job.pid:
                    os.waitpid(process.pid, os.WNOHANG)
        # Parents come first, so that one which waits for a child cannot see it end and go on.
        return sorted(living, key=lambda process: (process.create_time(), process.pid))

    def _end_descendants(self, viewer: Process, job: Process, witness: _Witness) -> None:
        if self._take_census(viewer, job, witness):
            # A wrapper script may have died of a SIGTERM that is still on its way to the others.
            time.sleep(_SPREAD_SECONDS)
        started = time.monotonic()
        patient_until, give_up_at = started + _SHUTDOWN_SECONDS, math.inf
        spared = _AGENT_SECONDS
        while living := self._take_census(viewer, job, witness):
            self._ask_witness(viewer, job, witness)
            # Whoever sent SIGTERM to all has a deadline, and the job may be saving until then.
            is_hurried = not _KEYBOARD.isdisjoint(self._next_signals())
            if is_hurried or time.monotonic() > patient_until:
                self._is_shutting_down = False
            started = time.monotonic() if self._is_shutting_down else started
            spared = 0.0 if is_hurried else spared
            if time.monotonic() - started < spared:
                living = [process for process in living if not _is_agent_at_work(process)]
            if not living:
                give_up_at = math.inf
            if time.monotonic() > give_up_at:
                notices.tell(
                    f"cannot end the job's processes {[process.pid for process in living]}"
                )
                return
            # This counts from the first SIGKILL, so that a stall of our own cannot skip that.
            has_had_grace = time.monotonic() - started > _GRACE_SECONDS
            if is_overdue := living and has_had_grace and not self._is_shutting_down:
                give_up_at = min(give_up_at, time.monotonic() + _KILL_SECONDS)
            for process in living:
                with contextlib.suppress(psutil.Error):
                    if is_overdue:
                        process.kill()
                    elif process not in self._terminated:
                        self._terminated.add(process)
                        process.terminate()
            time.sleep(_TICK_SECONDS)
        job.poll()


def _is_agent_at_work(process: psutil.Process) -> bool:
    with contextlib.suppress(psutil.Error):
        return AGENT in process.cmdline() and process.status() != psutil.STATUS_STOPPED
    return False


def _pass_on(job: Process, number: int, own_group: bool) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        if own_group and number in (*_KEYBOARD, signal.SIGHUP):  # as a terminal would
            os.killpg(job.pid, number)
        else:
            job.send_signal(number)


def _has_terminal() -> bool:
    try:
        os.close(os.open("/dev/tty", os.O_RDONLY | os.O_NONBLOCK))
    except OSError:
        return False
    return True


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, ctypes.c_ulong(value), 0, 0, 0)
