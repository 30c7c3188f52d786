"""All senders of this process: flushes them together, and closes them when it ends."""

import atexit
import os
import sys
import time
import weakref

import msgspec

from plotcast.platforms import at_fork
from plotcast.publisher.run.ending import ending_of, uncaught_error
from plotcast.publisher.run.exit_status import ending_by_exit, watch_exit
from plotcast.publisher.sending.sender import Sender

# A sender's thread keeps it alive until it has closed.
_senders: "weakref.WeakSet[Sender]" = weakref.WeakSet()
# A forked child must neither use nor finalise its parent's sockets.
_inherited: list[Sender] = []
_hooked_pids: set[int] = set()


def close_at_exit(sender: Sender) -> None:
    _senders.add(sender)
    watch_exit()
    # Children of multiprocessing skip atexit, and run that module's finalizers instead.
    multiprocessing = sys.modules.get("multiprocessing.util")
    if multiprocessing is not None and os.getpid() not in _hooked_pids:
        _hooked_pids.add(os.getpid())
        _add_finalizer()
        # A child that is still importing its script is about to have its finalizers cleared.
        multiprocessing.register_after_fork(_senders, _add_finalizer)


def close_abandoned(sender: Sender) -> None:
    """In a loop or a notebook, `pub = Publisher()` makes the new one before it drops the old.

    They are no twins for that. A finalizer calls this, so it takes no lock.
    """
    old = sender.identity
    for other in _senders.copy() if sender.outbox.is_open else ():
        is_successor = other.identity.run == old.run and other.identity.started > old.started
        if is_successor and other.outbox.is_open and not other.outbox.has_logged:
            other.run.follow(sender.run)
    sender.begin_close(ending_by_exit())


def flush_all(timeout: float) -> None:
    """Within `timeout` seconds in all. A Publisher that was collected may still be closing."""
    deadline = time.monotonic() + timeout
    for sender in list(_senders):
        sender.flush(max(0, deadline - time.monotonic()))


def _add_finalizer(_: object = None) -> None:
    sys.modules["multiprocessing.util"].Finalize(None, _close_in_child, exitpriority=0)


def _close_all() -> None:
    """All at once, so that they share one wait."""
    senders, error = list(_senders), uncaught_error()
    ending = ending_of(error) if error else ending_by_exit()
    for sender in senders:
        sender.begin_close(msgspec.structs.replace(ending, at_exit=True))
    for sender in senders:
        sender.wait_closed()


def _close_in_child() -> None:
    if sys.modules["multiprocessing"].parent_process() is not None:
        _close_all()


def _disown() -> None:
    for sender in _senders:
        sender.outbox.close()
        _inherited.append(sender)
    _senders.clear()


atexit.register(_close_all)
at_fork(after_in_child=_disown)
