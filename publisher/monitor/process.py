"""How this process comes to be watched, and what its forks, children and exit do to that.

Under `plotcast run`, sitecustomize calls `watch_under_run` or `follow_under_run`. Otherwise a
Publisher or an adapter asks for `this_monitor`. A child of multiprocessing has no Monitor at first.
It is only *followed*: it writes to its parent's log, and is sampled for its parent.
"""

import _thread
import atexit
import contextlib
import os
import sys
from types import FrameType
from typing import TYPE_CHECKING, Any, NamedTuple

from plotcast.publisher.monitor.capture import Log
from plotcast.publisher.monitor.monitor import Monitor, ancestors_stderr, start_thread
from plotcast.support import environment, exit_calls
from plotcast.support.importing import import_late
from plotcast.support.platforms import at_fork
from plotcast.support.stacks import frame_running, main_thread

if TYPE_CHECKING:
    from plotcast.publisher.monitor.children import Child
    from plotcast.publisher.monitor.modules import Modules
    from plotcast.publisher.monitor.native import Channel

_FORKS = (("multiprocessing.popen_fork", "_launch"), ("multiprocessing.forkserver", "main"))


class _ThisProcess:
    """Holds what a process has only one of. A fork keeps all but `monitor` and `child`."""

    def __init__(self) -> None:
        self.monitor: Monitor | None = None
        self.child: Child | None = None
        """It is set while this process is followed as another's child."""
        self.channel: Channel | None = None
        self.modules: Modules | None = None
        self.known_log: Log | None = None
        self.inherited_folder: str | None = None
        self.rank_variables: tuple[str, ...] = ()
        """The names of the variables that give a rank. It is empty except under `plotcast run`."""
        self._watches_exits = False

    def log(self) -> Log:
        self.known_log = self.known_log or Log()
        return self.known_log

    def watch_exits(self) -> None:
        if not self._watches_exits:
            self._watches_exits = True
            atexit.register(_at_exit)
            # These come first, so that they are called after a Publisher's.
            exit_calls.listeners["exit"].insert(0, _before_exit)
            exit_calls.listeners["_exit"].insert(0, _before_quick_exit)

    def summon_children(self, folder: str | None) -> None:
        """Has the children that are spawned from now on followed, or with None, no longer.

        Under `run`, a spawned child comes by itself, through `sitecustomize`.
        """
        current = getattr(sys.modules.get("multiprocessing.process"), "_current_process", None)
        settings = getattr(current, "_config", {})
        if folder and not self.rank_variables:
            settings["plotcast"] = _Summons(folder)
        else:
            settings.pop("plotcast", None)


_process = _ThisProcess()


def this_monitor() -> Monitor:
    if _process.monitor is None:
        made = Monitor(_process)  # This reads files, so another thread may get ahead.
        _process.monitor = _process.monitor or made
    return _process.monitor


def watch_under_run(rank_variables: tuple[str, ...]) -> None:
    _prepare_under_run(rank_variables)
    this_monitor().start_under_run()


def follow_under_run(rank_variables: tuple[str, ...]) -> None:
    """Follows a child that multiprocessing has spawned, or those that this server will fork."""
    _prepare_under_run(rank_variables)
    _process.inherited_folder = os.environ["PLOTCAST_WATCHED"]
    _process.log().lead_to(_process.inherited_folder)
    if environment.flag("output", default=True):
        ancestor = ancestors_stderr()
        is_relayed = ancestor and import_late(f"{__package__}.native").is_channel_of(ancestor[0])
        _process.log().tap("o" if is_relayed else "oe")
    if "forkserver" not in " ".join(sys.orig_argv):
        _follow(_process.inherited_folder)


def follow_spawned(folder: str) -> None:
    """Follows a child that multiprocessing has spawned for a job that is not under `run`."""
    if not (_process.monitor and _process.monitor.folder) and os.path.isdir(folder):
        _process.inherited_folder = folder
        _process.log().lead_to(folder)
        _follow(folder)


class _Summons(NamedTuple):
    """Has a spawned child call `follow_spawned` as it unpickles the settings that it inherits."""

    folder: str

    def __reduce__(self) -> tuple[Any, ...]:
        call = f"__import__({__name__!r}, fromlist=['']).follow_spawned({self.folder!r})"
        return exec, (f"try: {call}\nexcept Exception: pass", {})  # Its Python may lack plotcast.


def _prepare_under_run(rank_variables: tuple[str, ...]) -> None:
    """Imports all that will be needed, before the script's own modules can be found first."""
    _process.rank_variables = rank_variables
    for module in ("children", "link", "modules", "native", "sampler"):
        import_late(f"{__package__}.{module}")
    _process.watch_exits()


def _follow(folder: str) -> None:
    log = _process.log()

    def become_rank() -> None:
        this_monitor().become_rank()

    def follow() -> None:
        with contextlib.suppress(Exception):
            child.follow(lambda: not log.is_deleted)
            if not child.is_over:  # Nobody reads that log any more, and so nobody trims it.
                log.close()

    children = import_late(f"{__package__}.children")
    _process.child = child = children.Child(
        folder, become_rank if _process.rank_variables else None
    )
    child.look_before_printing()
    start_thread(follow)


def _before_exit(code: object, caller: FrameType | None) -> None:
    if _process.child:
        _process.child.look_if_rank()
    # In another thread, `sys.exit` ends only that thread.
    if _process.monitor and _thread.get_ident() == main_thread():
        _process.monitor.note_exit_call(code, caller)


def _before_quick_exit(status: object, caller: FrameType | None) -> None:
    if _process.monitor:
        _process.monitor.note_exit_call(status, caller)
        _process.monitor.end(is_quick=True)
    elif _process.known_log:
        _process.known_log.keep_held()


def _at_exit() -> None:
    with contextlib.suppress(Exception):
        if _process.child:
            _process.child.end()
        if _process.monitor:
            _process.monitor.end(is_quick=False)


def _before_fork() -> None:
    """From 3.12 on, Python warns of a fork beside any thread. Ours alone must not cause that."""
    warnings: Any = sys.modules.get("warnings")
    if sys.version_info >= (3, 12) and _process.rank_variables and _thread._count() == 1:
        warnings = warnings or import_late("warnings")
        warnings.filterwarnings("ignore", "This process .* is multi-threaded", DeprecationWarning)


def _after_fork() -> None:
    parent, _process.monitor, _process.child = _process.monitor, None, None
    if parent:
        parent.disown()
    if _process.modules:  # The thread that held this lock is not in the child.
        _process.modules.lock = _thread.allocate_lock()
    _process.inherited_folder = (parent.folder if parent else None) or _process.inherited_folder
    if _process.known_log is None:
        return
    caller = sys._getframe()
    if _process.inherited_folder and any(frame_running(function, caller) for function in _FORKS):
        _process.known_log.forget_held()
        _follow(_process.inherited_folder)
    else:
        _process.known_log.close()
        if _process.channel:
            _process.channel.unhook()


at_fork(before=_before_fork, after_in_child=_after_fork)
