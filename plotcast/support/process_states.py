"""What Linux says about the state of a process."""

import contextlib

# These are positions in what `stat_fields` returns.
PARENT_FIELD, FLAGS_FIELD, START_TIME_FIELD, EXIT_CODE_FIELD = 1, 6, 19, 49
IS_EXITING = 0x4  # This is the kernel's flag PF_EXITING.
_SIGKILL_BIT = 1 << 8


def stat_fields(pid: int) -> list[bytes]:
    """Returns the fields of /proc/PID/stat that follow the name."""
    with open(f"/proc/{pid}/stat", "rb") as file:
        return file.read().rpartition(b")")[2].split()


def is_dying(pid: int) -> bool:
    """Tells whether a process has been killed, or has begun to exit.

    It then counts as running while it frees its memory, which can take seconds, and it still holds
    its locks and pipes. Any fatal signal shows as a pending SIGKILL until the exit begins.
    """
    with contextlib.suppress(OSError, IndexError), open(f"/proc/{pid}/status", "rb") as file:
        pending = (line.split()[1] for line in file if line.startswith((b"SigPnd", b"ShdPnd")))
        is_killed = any(int(mask, 16) & _SIGKILL_BIT for mask in pending)
        return is_killed or bool(int(stat_fields(pid)[FLAGS_FIELD]) & IS_EXITING)
    return False
