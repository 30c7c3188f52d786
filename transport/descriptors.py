"""Watches a process's limit of open files. A viewer needs some for each of its workers."""

import errno
import os

from plotcast.support import notices
from plotcast.support.platforms import IS_SUPPORTED

if IS_SUPPORTED:
    import resource

LACKING = (errno.EMFILE, errno.ENFILE)
RESERVED = 64
"""So many descriptors never go to workers. They are for frames, pictures and finding workers."""
_WARNING_SHARE = 0.8


def limit_text() -> str:
    """Returns the end of a warning about the limit, with its remedy."""
    return (
        f"this process may have only {_limit():,} open files; raise `ulimit -n` before it starts, "
        "or spread the workers over relays"
    )


def require_spare(count: int) -> None:
    """Raises OSError unless that many more files can be opened."""
    opened: list[int] = []
    try:
        while len(opened) < count:
            opened.append(os.dup(opened[0]) if opened else os.open("/", os.O_RDONLY))
    except OSError as error:
        if error.errno in LACKING:
            raise OSError(
                f"only {len(opened)} more files can be opened, and a Publisher needs {count}; "
                "close some, or raise `ulimit -n`"
            ) from None
    finally:
        for descriptor in opened:
            os.close(descriptor)


class DescriptorWatch:
    def __init__(self) -> None:
        self._has_warned = False

    def spare(self, wanted: int = 0) -> int:
        """Returns how many descriptors are left for workers. Warns once if `wanted` leaves few."""
        try:
            used = len(os.listdir("/dev/fd"))
        except OSError as error:
            used = _limit() if error.errno in LACKING else 0
        usable = _limit() - RESERVED
        if used + wanted >= _WARNING_SHARE * usable and not self._has_warned:
            self._has_warned = True
            notices.warn(f"there is room for only a few more workers: {limit_text()}")
        return usable - used


def _limit() -> int:
    soft, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return 2**62 if soft == resource.RLIM_INFINITY else soft
