"""Lets a training script that uses plotcast be imported and run on Windows, with it disabled."""

import os
from collections.abc import Callable

from plotcast.errors import PlotcastError

IS_SUPPORTED = hasattr(os, "fork")
SUPPORT = "plotcast runs on Linux and macOS, and on Windows only inside WSL 2"


def require_support() -> None:
    if not IS_SUPPORTED:
        raise PlotcastError(f"{SUPPORT}; to run a job here without it, set PLOTCAST_DISABLE=1")


def at_fork(**handlers: Callable[[], object]) -> None:
    if IS_SUPPORTED:
        os.register_at_fork(**handlers)
