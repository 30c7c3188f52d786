"""Edits to the runs that a viewer shows."""

import os
from collections.abc import Iterable

from plotcast.importers.importer import origin_of
from plotcast.store.liveness import Presence


def edit_directories(members: Iterable[Presence]) -> list[str]:
    """Where a run's edit is kept. A path that came over the network is another host's."""
    found = []
    for each in members:
        about = each.about
        if about.directory:
            found.append(origin_of(about.directory) or about.directory)
        elif about.membership and about.membership.recording and each.is_local:
            found.append(about.membership.recording)
    return [directory for directory in dict.fromkeys(found) if os.path.isdir(directory)]
