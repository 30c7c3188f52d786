"""Reads the job's own modules soon after it imports them, and notes its packages' versions.

An import hook would show in the job's tracebacks, so `sys.modules` is watched instead. A file is
therefore read a little after its import, and may have been edited by then. It counts only if it has
not changed since a moment at which it was not yet imported. A script may have changed, if it still
compiles to the code that is running.
"""

import _thread
import contextlib
import os
import sys
import time
from types import CodeType
from typing import Any

from plotcast.publisher.monitor import exits
from plotcast.support.process_states import FLAGS_FIELD, PARENT_FIELD, START_TIME_FIELD, stat_fields
from plotcast.support.stacks import encodable, frames_in, is_library

CHANGED = "it changed on disk before it could be read; `plotcast run` reads sooner"
UNREADABLE, TOO_MUCH = "it could not be read", "there is more code than is kept"

_LARGEST_FILE, _MOST_BYTES, _MOST_FILES = 2**20, 6 * 2**20, 2000
_PROJECT_MARKS = (".git", "pyproject.toml", "setup.py", "setup.cfg")
_IS_FORKED = 0x40  # This is the kernel's flag PF_FORKNOEXEC.
_BOOT_SECONDS = 0.015  # The kernel rounds a process's start down, and Python needs time to start.


class Modules:
    """It lasts as long as the process, so a later run has the text that an earlier one read."""

    def __init__(self) -> None:
        self.batches: list[dict[str, Any]] = []
        """What each look has found: `files` as (file, path, content or why not), and `packages`."""
        self.lock = _thread.allocate_lock()
        """It is held during a look."""
        self._known: dict[str, object] = {}  # the spec of each own module, and None for the others
        self._files: set[str] = set()
        self._installed: dict[str, dict[str, str]] = {}
        self._absent_at, self._count, self._room = 0.0, 0, _MOST_BYTES
        self._root: str | None = None

    def are_unchanged(self) -> bool:
        """Tells cheaply that nothing has been imported since the last look."""
        now = time.time()
        if is_same := len(sys.modules) == self._count and not self.lock.locked():
            self._absent_at = now
        return is_same

    def look(self) -> None:
        """Call it with the lock held."""
        now, modules = time.time(), sys.modules.copy()
        since = self._absent_at or _process_start()
        files, packages, is_settled = [], {}, True
        for name, module in modules.items():
            if name in self._known and self._known[name] is None:
                continue
            space = _namespace(module)
            file, spec = space.get("__file__"), space.get("__spec__") or module
            if not isinstance(name, str) or not isinstance(file, str):
                self._known[name] = module if name == "__main__" else None
            elif _is_own(file):
                is_reloaded = self._known.get(name, spec) is not spec and name != "__main__"
                self._known[name] = spec
                if is_reloaded or file not in self._files:
                    files.append(file)
            elif "." not in name and getattr(spec, "_initializing", False):
                is_settled = False  # It may not have set its version yet.
            else:
                self._known[name] = None
                if version := "." not in name and self._version(name, file, space):
                    packages[encodable(name)] = version
        others = [file for file in _gone_files() if file not in self._files and _is_own(file)]
        read = [self._read(file, since) for file in dict.fromkeys([*others, *files])]
        self._absent_at, self._count = now, len(modules) * is_settled
        if any(read) or packages:
            self.batches.append({"files": list(filter(None, read)), "packages": packages})

    def _read(self, file: str, since: float) -> tuple[str, str, bytes | str] | None:
        self._files.add(file)
        if len(self._files) > _MOST_FILES:
            return None
        self._root = self._root or _project_root()
        folder, name = os.path.split(file)
        path = os.path.relpath(os.path.join(os.path.realpath(folder), name), self._root)
        return encodable(os.path.normpath(file)), encodable(path), self._content(file, since)

    def _content(self, file: str, since: float) -> bytes | str:
        try:
            with open(os.open(file, os.O_RDONLY | os.O_NONBLOCK), "rb") as source:
                content = source.read(_LARGEST_FILE + 1)
                has_changed = os.fstat(source.fileno()).st_ctime > since
        except OSError:
            return UNREADABLE
        if len(content) > min(_LARGEST_FILE, self._room):
            return TOO_MUCH
        if has_changed and not _is_running(file, content):
            return CHANGED
        self._room -= len(content)
        return content

    def _version(self, name: str, file: str, space: dict[str, Any]) -> str | None:
        """Returns the version of an installed package. `importlib.metadata` would take seconds."""
        site, is_installed, _ = file.rpartition(f"-packages{os.sep}")
        if not is_installed or name.startswith("_"):
            return None
        if isinstance(version := space.get("__version__"), str):
            return encodable(version)[:100]
        if site not in self._installed:
            self._installed[site] = {}
            with contextlib.suppress(OSError):
                for entry in os.listdir(f"{site}-packages"):
                    if entry.endswith(".dist-info"):
                        project, _, number = entry.removesuffix(".dist-info").rpartition("-")
                        self._installed[site][project.lower()] = encodable(number)
        return self._installed[site].get(name.lower())


def _namespace(module: object) -> dict[str, Any]:
    """Returns a module's variables. Asking a lazy module in the usual way would load it."""
    try:
        space = object.__getattribute__(module, "__dict__")
    except AttributeError:
        return {}
    return space if type(space) is dict else {}


def _is_own(file: str) -> bool:
    is_tool = os.path.dirname(file) == os.path.dirname(sys.executable or "")
    return file.endswith(".py") and os.path.isabs(file) and not (is_tool or is_library(file))


def _script() -> str | None:
    """Returns the script's path, also before it has begun and after it has ended."""
    main = _namespace(sys.modules.get("__main__"))
    file = main.get("__file__") or getattr(main.get("__loader__"), "path", None)
    if file is None and sys.argv and sys.argv[0].endswith(".py") and "-m" not in sys.orig_argv[:3]:
        file = os.path.join(os.getcwd(), sys.argv[0])
    return file if isinstance(file, str) else None


def _gone_files() -> list[str]:
    """Returns what `sys.modules` may lack: the script, and a module whose import has raised."""
    error = exits.uncaught_error()
    frames = frames_in(error.__traceback__ if error else None)
    return [*filter(None, [_script()]), *(frame.f_code.co_filename for frame, _ in frames)]


def _project_root() -> str:
    """Returns the nearest folder with a mark of a project, or else the one of the script."""
    script = _script()
    is_module = _namespace(sys.modules.get("__main__")).get("__spec__") is not None
    is_script = script and _is_own(script) and not is_module
    start = folder = os.path.dirname(os.path.realpath(str(script))) if is_script else os.getcwd()
    while not any(os.path.exists(os.path.join(folder, mark)) for mark in _PROJECT_MARKS):
        if folder == (folder := os.path.dirname(folder)):
            return start
    return folder


def _is_running(file: str, content: bytes) -> bool:
    """Tells whether the content is that of the script, by the code in its frame."""
    frame = exits.script_frame()
    running: CodeType | None = frame.f_code if frame else None
    if running is None or running.co_filename != file:
        return False
    try:
        return compile(content, file, "exec", dont_inherit=True) == running
    except (SyntaxError, ValueError, RecursionError):
        return False


def _process_start() -> float:
    """Returns when this Python started. A forked child has the modules of its parent."""
    try:
        fields = stat_fields(os.getpid())
        while int(fields[FLAGS_FIELD]) & _IS_FORKED:
            fields = stat_fields(int(fields[PARENT_FIELD]))
    except OSError:  # Without /proc, the CPU time that it has used is the best guess at its age.
        return time.time() - time.process_time()
    since_boot = int(fields[START_TIME_FIELD]) / os.sysconf("SC_CLK_TCK") + _BOOT_SECONDS
    return time.time() - time.clock_gettime(time.CLOCK_BOOTTIME) + since_boot
