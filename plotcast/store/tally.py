"""How many values a worker has logged under a name, from which a reader knows what it lacks."""

from typing import Annotated

import msgspec

from plotcast.limits import MAX_NAME_LENGTH

Count = Annotated[int, msgspec.Meta(ge=0, le=2**62)]
Step = Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)]
PlotName = Annotated[str, msgspec.Meta(min_length=1, max_length=MAX_NAME_LENGTH)]
KindName = Annotated[str, msgspec.Meta(max_length=64)]


class Tally(msgspec.Struct, frozen=True, array_like=True):
    """What a worker has done with one name so far."""

    name: PlotName
    kind: KindName
    logged: Count = 0
    """How many values were accepted. They have the indices 0 to `logged` - 1."""
    dropped: Count = 0
    """How many values a full queue refused. They have no index."""
    implicit: Count = 0
    """How many of the first values came before any explicit step."""


def highest(known: Tally, new: Tally) -> Tally:
    """Joins two tallies of one plot. Counts only grow, but bundles and journals omit drops."""
    if new.logged >= known.logged and new.dropped >= known.dropped:
        return new
    newer = new if new.logged > known.logged else known
    return msgspec.structs.replace(newer, dropped=max(known.dropped, new.dropped))
