"""Starts a viewer process beside a job."""

import subprocess
import sys
from collections.abc import Sequence
from typing import IO

from plotcast.store.identity import Selection, new_id
from plotcast.transport.local.discovery import Registry, ViewerEntry


def start_companion(
    registry: Registry,
    selection: Selection,
    arguments: Sequence[str],
    *,
    tethered: bool = False,
    descriptors: Sequence[int] = (),
    gathers_at: str | None = None,
) -> tuple[ViewerEntry, "subprocess.Popen[bytes]"]:
    """A viewer of one job. If `tethered`, closing its standard input says that the job ended."""
    entry = ViewerEntry(id=new_id(), selection=selection, companion=True, gathers_at=gathers_at)
    stdin = subprocess.PIPE if tethered else subprocess.DEVNULL
    return entry, start_viewer(
        registry,
        entry,
        [*arguments, *["--tethered"] * tethered],
        stdin=stdin,
        descriptors=descriptors,
    )


def start_viewer(
    registry: Registry,
    entry: ViewerEntry,
    arguments: Sequence[str],
    *,
    descriptors: Sequence[int] = (),
    stdin: int = subprocess.DEVNULL,
    stderr: IO[bytes] | None = None,
) -> "subprocess.Popen[bytes]":
    """Its entry is claimed here and handed over, so it counts as waiting even while it starts."""
    claim = registry.claim(entry)
    descriptor = claim.lock.file.fileno()
    with claim.lock.file:
        return subprocess.Popen(
            [sys.executable, "-m", "plotcast", "view", f"--claim={descriptor}", *arguments],
            stdin=stdin,
            stdout=subprocess.DEVNULL,
            stderr=stderr,
            pass_fds=[descriptor, *descriptors],
            start_new_session=True,  # Ctrl-C is for the job; the viewer must outlive it
        )
