"""Paths that depend on the user's home, which a container may not have."""

import os

from plotcast.errors import PlotcastError


def absolute_path(path: str, remedy: str) -> str:
    """With `~` expanded. Raises PlotcastError, rather than lead into a folder of that name."""
    expanded = os.path.expanduser(path)
    if expanded == "~" or expanded.startswith("~/"):
        raise PlotcastError(f"there is no home directory for {path}; set HOME, or {remedy}")
    return os.path.abspath(expanded)
