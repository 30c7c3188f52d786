"""Tells a SIGTERM for `plotcast run` alone from one that the job got too.

A signal does not say who else was sent it. So an idle shell stands beside the job, and dies of any
SIGTERM that goes to all processes. The viewer cannot serve for this: it may have ended, and
`pkill -f plotcast` reaches it but not the job.
"""

import contextlib
import math
import os
import signal
import subprocess
import time

SPREAD_SECONDS = 0.25
"""How far apart the processes may get a SIGTERM that is for all."""
_COMMAND = ("/bin/sh", "-c", "trap '' INT QUIT HUP USR1 USR2; read _")  # it ends when we do


class Witness:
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
        """Whether all processes got one since the last call."""
        if not self._process or (status := self._process.poll()) is None:
            return False
        self.close()
        self._start()
        if status == -signal.SIGTERM:
            self._died_at = time.monotonic()
        return status == -signal.SIGTERM

    def hold(self) -> None:
        """We got a SIGTERM."""
        self._held_since = self._held_since or time.monotonic()

    def is_due(self) -> bool:
        """True once, when it is clear that the job did not get the SIGTERM that is held."""
        if self._held_since is None:
            return False
        if self._held_since - self._died_at < SPREAD_SECONDS:
            self._held_since, self._died_at = None, -math.inf
        elif time.monotonic() - self._held_since > SPREAD_SECONDS:
            self._held_since = None
            return True
        return False

    def close(self) -> None:
        if self._process:
            with self._process:
                self._process.kill()

    def _start(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        with contextlib.suppress(OSError):  # with no shell, every SIGTERM is passed on
            self._process = subprocess.Popen(
                _COMMAND, stdin=subprocess.PIPE, preexec_fn=os.setpgrp if self._own_group else None
            )
