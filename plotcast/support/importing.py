"""Imports slow modules when they are first needed, from any thread, and safely across a fork."""

import _thread
import importlib
from typing import Any

from plotcast.support.platforms import at_fork

_PATIENCE_SECONDS = 2.0

_importing = _thread.RLock()  # The monitor uses this module, and must not import `threading`.
_imported: dict[str, Any] = {}


def import_late(name: str) -> Any:
    if name not in _imported:
        with _importing:
            _imported[name] = importlib.import_module(name)
    return _imported[name]


def _before_fork() -> None:
    """Waits for an import to end, or the child would find the module half made and locked."""
    _forking.is_held = _importing.acquire(timeout=_PATIENCE_SECONDS)


def _in_parent() -> None:
    if getattr(_forking, "is_held", False):
        _importing.release()


def _in_child() -> None:
    global _importing
    _importing = _thread.RLock()


_forking = _thread._local()
at_fork(before=_before_fork, after_in_parent=_in_parent, after_in_child=_in_child)
