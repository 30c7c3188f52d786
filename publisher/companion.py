"""Starts a viewer process beside a job."""

import subprocess
import sys
from collections.abc import Sequence

from plotcast.transport.discovery import Registry, ViewerEntry
from plotcast.transport.identity import Selection, new_id


def start_companion(
    registry: Registry, selection: Selection, arguments: Sequence[str], *, tethered: bool = False
) -> tuple[ViewerEntry, "subprocess.Popen[bytes]"]:
    """Run `plotcast view`. If `tethered`, closing its standard input tells it that the job ended.

    Its entry is claimed here and handed over, so it counts as waiting even while it starts up.
    """
    entry = ViewerEntry(id=new_id(), selection=selection, companion=True)
    claim = registry.claim(entry)
    descriptor = claim.lock.file.fileno()
    command = [sys.executable, "-m", "plotcast", "view", f"--claim={descriptor}", *arguments]
    with claim.lock.file:
        return entry, subprocess.Popen(
            [*command, "--tethered"] if tethered else command,
            stdin=subprocess.PIPE if tethered else subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            pass_fds=[descriptor],
            start_new_session=True,  # Ctrl-C is for the job; the viewer must outlive it
        )
