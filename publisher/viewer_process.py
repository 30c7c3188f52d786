"""Starts a viewer process, for a job or a notebook."""

import subprocess
from collections.abc import Sequence
from typing import IO, Literal

from plotcast.store.identity import Selection
from plotcast.support.ids import new_id
from plotcast.support.processes import module_command
from plotcast.transport.local.discovery import Registry, ViewerEntry

_ENTRY_POINT = "plotcast.cli.internal_viewer"


def start_job_viewer(
    registry: Registry,
    selection: Selection,
    arguments: Sequence[str],
    *,
    tethered: bool = False,
    descriptors: Sequence[int] = (),
    gathers_at: str | None = None,
    notifies: bool = False,
    is_seen: bool = True,
) -> tuple[ViewerEntry, "subprocess.Popen[bytes]"]:
    """Starts a viewer of one job. If `tethered`, its standard input is a pipe from the caller."""
    entry = ViewerEntry(
        id=new_id(),
        selection=selection,
        companion=True,
        gathers_at=gathers_at,
        notifies=notifies,
        is_seen=is_seen,
    )
    stdin = subprocess.PIPE if tethered else subprocess.DEVNULL
    return entry, start_viewer(
        registry,
        entry,
        "job",
        [*arguments, "--tethered"] if tethered else arguments,
        stdin=stdin,
        descriptors=descriptors,
    )


def start_viewer(
    registry: Registry,
    entry: ViewerEntry,
    command: Literal["job", "cell"],
    arguments: Sequence[str],
    *,
    descriptors: Sequence[int] = (),
    stdin: int = subprocess.DEVNULL,
    stderr: IO[bytes] | None = None,
) -> "subprocess.Popen[bytes]":
    """Starts a viewer. Its entry is claimed here, so that jobs wait for it even while it starts."""
    claim = registry.claim(entry)
    descriptor = claim.lock.file.fileno()
    with claim.lock.file:
        return subprocess.Popen(
            module_command(_ENTRY_POINT, command, f"--claim={descriptor}", *arguments),
            stdin=stdin,
            stdout=subprocess.DEVNULL,
            stderr=stderr,
            pass_fds=[descriptor, *descriptors],
            start_new_session=True,  # Ctrl-C is for the job; the viewer must outlive it
        )
