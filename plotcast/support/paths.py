"""Paths that a container may lack, or have little room in: the home, and shared memory."""

import os

from plotcast.errors import PlotcastError
from plotcast.support import environment

_MOST_LEFT_FREE = 2**30


def absolute_path(path: str, remedy: str) -> str:
    """Returns the absolute path, with `~` expanded.

    Without a home directory it raises PlotcastError, since the path would lead into a folder named
    `~`.
    """
    expanded = os.path.expanduser(path)
    if expanded == "~" or expanded.startswith("~/"):
        raise PlotcastError(f"there is no home directory for {path}; set HOME, or {remedy}")
    return os.path.abspath(expanded)


def shm_directory() -> str:
    return os.path.abspath(environment.text("shm_dir") or "/dev/shm")


def can_spare(directory: str, size: int) -> bool:
    """Tells whether so many bytes of shared memory may be taken.

    Data loaders crash when /dev/shm fills, so a good part of it is left to them.
    """
    disk = os.statvfs(directory)
    left_free = min(disk.f_blocks * disk.f_frsize // 2, _MOST_LEFT_FREE)
    return disk.f_bavail * disk.f_frsize - size >= left_free
