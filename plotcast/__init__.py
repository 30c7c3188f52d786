"""Live plots for training jobs. The names in `__all__` are public; all submodules are internal."""

from importlib import import_module
from typing import TYPE_CHECKING

from plotcast.support.exit_calls import wrap_exits as _wrap_exits
from plotcast.version import __version__ as __version__

if TYPE_CHECKING:
    from plotcast.errors import AmbiguousError, PlotcastError, RecordingError, RejectedError
    from plotcast.limits import Limits
    from plotcast.notebook import show
    from plotcast.publisher.publisher import Publisher
    from plotcast.reading.board import Board
    from plotcast.reading.recording import Recording, load
    from plotcast.transport.network import Multicast
    from plotcast.viewer.runs import runs
    from plotcast.viewer.subscriber import Subscriber

__all__ = [
    "AmbiguousError",
    "Board",
    "Limits",
    "Multicast",
    "PlotcastError",
    "Publisher",
    "Recording",
    "RecordingError",
    "RejectedError",
    "Subscriber",
    "load",
    "runs",
    "show",
]

# Loaded on first use, so that a worker never pays for the viewer.
_MODULES = {
    "AmbiguousError": "errors",
    "Board": "reading.board",
    "Limits": "limits",
    "Multicast": "transport.network",
    "PlotcastError": "errors",
    "Publisher": "publisher.publisher",
    "Recording": "reading.recording",
    "RecordingError": "errors",
    "RejectedError": "errors",
    "Subscriber": "viewer.subscriber",
    "load": "reading.recording",
    "runs": "viewer.runs",
    "show": "notebook",
}

_READERS = ("notebook", "reading", "viewer")

_wrap_exits()

if not TYPE_CHECKING:  # a visible __getattr__ would hide users' typos from their type checker

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'plotcast' has no attribute {name!r}")
        if _MODULES[name].startswith(_READERS):
            import_module("plotcast.support.platforms").require_support()
        globals()[name] = getattr(import_module(f"plotcast.{_MODULES[name]}"), name)
        return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
