"""Says which publishers carry what the monitors of a run's processes have seen."""

import math
from typing import NamedTuple

from plotcast.store.liveness import Presence
from plotcast.store.runs import Runs


class Carrier(NamedTuple):
    presence: Presence
    worker: str
    since: float = -math.inf
    until: float = math.inf
    """Only what it saw between `since` and `until` belongs to the run."""
    is_helper: bool = False
    """Its process is no worker, but a launcher or the like."""


def carriers_of(registry: Runs, run_id: str) -> list[Carrier]:
    publishers = (p for p in registry.members(run_id) if not p.identity.stands_in)
    found = [
        Carrier(p, registry.worker_of(p.identity.id)[1])
        for p in publishers
        if not p.identity.parent
    ]
    for stand_in, visit in registry.visitors(run_id):
        is_helper = visit.kind == "helper"
        is_home = registry.worker_of(stand_in.identity.id)[0] == run_id and not is_helper
        name = registry.worker_of(stand_in.identity.id)[1] if is_home else visit.worker
        found.append(Carrier(stand_in, name, visit.since, visit.until, is_helper))
    return found
