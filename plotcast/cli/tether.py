"""What `plotcast run` tells its viewer, on the viewer's standard input."""

import contextlib
import math
import os
import struct
import subprocess
import threading
import time
from collections.abc import Callable

ENDED = b"e"
"""All of the job's processes have ended."""
LEAVE = b"l"
"""The viewer is to finish its files and exit."""
_EXITED, _EXIT = b"x", struct.Struct("qq")
_STOPPING, _STOP = b"s", struct.Struct("d")
_PATIENCE_SECONDS = 2.0
# A job that got the signal too may have ended this long before `run` notices the signal.
_TELLING_SECONDS = 0.25


def tell_viewer(viewer: "subprocess.Popen[bytes]", word: bytes) -> None:
    assert viewer.stdin is not None
    with contextlib.suppress(BrokenPipeError):
        os.write(viewer.stdin.fileno(), word)


def tell_stop(viewer: "subprocess.Popen[bytes]", moment: float) -> None:
    """Says that the job has been sent SIGTERM, and when by the monotonic clock."""
    tell_viewer(viewer, _STOPPING + _STOP.pack(time.time() - (time.monotonic() - moment)))


def tell_exit(viewer: "subprocess.Popen[bytes]", pid: int, returncode: int) -> None:
    tell_viewer(viewer, _EXITED + _EXIT.pack(pid, returncode))


class Tether:
    """The viewer's end of the pipe. If that closes, `run` is dead, and the job counts as ended."""

    def __init__(self, leave: Callable[[], None]) -> None:
        self.job_ended = threading.Event()
        self.job_exit: tuple[int, ...] | None = None
        """The job's process id and return code, if it ended by itself."""
        self.stopped_at = math.inf
        """When the job was first sent SIGTERM, in Unix seconds."""
        self._leave = leave
        self._stopping, self._terminated = threading.Event(), threading.Event()
        for work in (self._listen, self._obey_sigterm):
            threading.Thread(target=work, name="plotcast-tether", daemon=True).start()

    def on_sigterm(self) -> None:
        self._terminated.set()

    def _listen(self) -> None:
        actions = {_STOPPING: self._note_stop, ENDED: self.job_ended.set, LEAVE: self._leave}
        while word := os.read(0, 1):
            if word == _EXITED:
                self.job_exit = _EXIT.unpack(os.read(0, _EXIT.size))
            else:
                actions[word]()
        self.job_ended.set()

    def _note_stop(self) -> None:
        (moment,) = _STOP.unpack(os.read(0, _STOP.size))
        self.stopped_at = min(self.stopped_at, moment - _TELLING_SECONDS)
        self._stopping.set()

    def _obey_sigterm(self) -> None:
        """Ends the viewer after a SIGTERM. A job that got one too may log its shutdown first."""
        self._terminated.wait()
        if self._stopping.wait(_PATIENCE_SECONDS):
            self.job_ended.wait()
        self._leave()
