"""The job's end of its agent: starts that process, and sends it the monitor's facts.

The facts go down a pipe, each message as its length and a marshalled dict. The pipe's end tells the
agent that the process is gone, however it went. If it went by `exit`, the C library has written one
last byte, which is the status.
"""

import _signal  # type: ignore[import-not-found]
import contextlib
import marshal
import os
import sys
from typing import Any

from plotcast.publisher.monitor.exits import append_status, can_append_status
from plotcast.publisher.monitor.kernel import enlarge_pipe, is_ready, out_of_the_way
from plotcast.publisher.monitor.native import Channel
from plotcast.support.processes import module_command

FACTS, RECEIPTS, LOCK, CHANNEL, REAL_STDERR, BUSY_READER, BUSY_WRITER = range(3, 10)
"""The descriptors that the agent starts with. It has the last four only under `plotcast run`."""
LENGTH_BYTES = 4
BOOT_FOLDER = os.path.join(os.path.dirname(__file__), "boot")

AGENT = "plotcast.publisher.agent"
# The shell leaves the agent running and exits, so the job has no child of ours to find in a wait.
_IN_BACKGROUND = ("/bin/sh", "-c", '"$@" &', "sh")


class Link:
    def __init__(self, folder: str, lock: int, channel: Channel | None) -> None:
        """Starts the agent. Raises OSError."""
        # We keep the reading end too, so that no write raises SIGPIPE if the agent is gone.
        self._reader, self._facts = map(out_of_the_way, os.pipe())
        self._receipts, receipts = map(out_of_the_way, os.pipe())
        os.set_blocking(self._facts, False)
        self._unsent = b""
        given = [self._reader, receipts, lock]
        given += [channel.reader, channel.real, *channel.busy] if channel else []
        actions: list[tuple[Any, ...]] = [
            *((os.POSIX_SPAWN_OPEN, number, os.devnull, os.O_RDWR, 0) for number in range(3)),
            *((os.POSIX_SPAWN_DUP2, own, FACTS + place) for place, own in enumerate(given)),
        ]
        command = [*_IN_BACKGROUND, *module_command(AGENT, folder, str(FACTS + len(given)))]
        # If this thread blocked the shell's SIGCHLD, that would interrupt a call of the job's.
        mask = _signal.pthread_sigmask(_signal.SIG_UNBLOCK, [_signal.SIGCHLD])
        try:
            shell = os.posix_spawn(
                command[0],
                command,
                _environment(),
                file_actions=actions,
                setpgroup=0,
                setsigmask=(),
            )
            with contextlib.suppress(ChildProcessError):  # The job has waited for it.
                os.waitpid(shell, 0)
        except OSError:
            self.close()
            raise
        finally:
            _signal.pthread_sigmask(_signal.SIG_SETMASK, mask)
            os.close(receipts)
        if can_append_status():
            append_status(self._facts, b"")

    @property
    def is_behind(self) -> bool:
        """Whether the pipe is full, so that news should wait, and give way to later news."""
        return bool(self._unsent)

    def send(self, facts: dict[str, Any]) -> bool:
        """Sends what fits, and keeps the rest. Returns False if the agent is gone."""
        if is_ready(self._receipts, "read", 0):
            return False
        if facts or not self._unsent:
            message = marshal.dumps(facts)
            self._unsent += len(message).to_bytes(LENGTH_BYTES, sys.byteorder) + message
        with contextlib.suppress(BlockingIOError):
            self._unsent = self._unsent[os.write(self._facts, self._unsent) :]
        return True

    def wait_until_stored(self, seconds: float) -> None:
        """Waits for the agent to have recorded the end, as a scheduler may kill it with us."""
        is_ready(self._receipts, "read", seconds)

    def finish_sending(self, seconds: float) -> None:
        if self._unsent:  # The job's code may fill the pipe while the agent is still starting.
            enlarge_pipe(self._facts)
        while self._unsent and is_ready(self._facts, "write", seconds) and self.send({}):
            pass

    def close(self) -> None:
        with contextlib.suppress(OSError):
            # The C library will still write to this number, so no other file may get it.
            with open(os.devnull, "wb") as nowhere:
                os.dup2(nowhere.fileno(), self._facts, inheritable=False)
            os.close(self._reader)
            os.close(self._receipts)


def _environment() -> dict[str, str]:
    """Returns the job's variables, so that the agent knows its options and its secrets."""
    variables = dict(os.environ) | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    paths = variables.pop("PYTHONPATH", "").split(os.pathsep)
    if others := [path for path in paths if path and not path.endswith("monitor/boot")]:
        variables["PYTHONPATH"] = os.pathsep.join(others)
    return variables
