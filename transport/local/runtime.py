"""The private directory in which one user's publishers and viewers meet."""

import os
import stat

from plotcast.errors import PlotcastError
from plotcast.support import environment
from plotcast.support.paths import absolute_path

# XDG_RUNTIME_DIR would be deleted at logout, and schedulers give each job its own TMPDIR.
_DEFAULT_BASE = "/tmp"
MAX_SOCKET_PATH = 103  # This is the limit on macOS. Linux allows 107.


def runtime_directory(base: str | None = None) -> str:
    return _private_directory(base or environment.text("dir") or _DEFAULT_BASE)


def history_directory() -> str:
    """Returns a sibling of the runtime directory, for what must outlast the processes."""
    return _private_directory(environment.text("dir") or _DEFAULT_BASE, "-history")


def socket_path(directory: str, owner: str) -> str:
    """Returns the path of an owner's socket. If too long, it is in the default directory."""
    path = os.path.join(directory, f"{owner}.sock")
    if len(os.fsencode(path)) <= MAX_SOCKET_PATH:
        return path
    return os.path.join(_private_directory(_DEFAULT_BASE), f"{owner}.sock")


def _private_directory(base: str, suffix: str = "") -> str:
    remedy = "set PLOTCAST_DIR to a local directory that you own"
    base = absolute_path(base, remedy)
    path = os.path.join(base, f"plotcast-{os.geteuid()}{suffix}")
    try:
        for level in (base, path):
            os.makedirs(level, mode=0o700, exist_ok=True)
        status = os.lstat(path)
    except OSError as error:
        raise PlotcastError(f"cannot make {path} ({error.strerror}); {remedy}") from None
    if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.geteuid():
        raise PlotcastError(f"{path} is a link, or belongs to another user; {remedy}")
    if status.st_mode & 0o077:
        raise PlotcastError(f"other users can enter {path}; remove it, or {remedy}")
    return path
