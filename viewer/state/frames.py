"""Going back through the frames of a panel."""

from collections.abc import Iterable

import msgspec

from plotcast.store.tracks import Snapshot


def steps(contents: Iterable[Snapshot]) -> list[int]:
    """Those that a panel can be turned back to."""
    return sorted({plot.step for each in contents for plot in (*each.on_disk, *each.plots)})


def until(content: Snapshot, step: int) -> Snapshot:
    """Up to the last plot of that step or an earlier one, or else the oldest."""
    if content.on_disk and not any(plot.step == step for plot in content.plots):
        earlier = (each for each in reversed(content.on_disk) if each.step <= step)
        chosen = next(earlier, content.on_disk[0])
        if not any(chosen.step <= plot.step <= step for plot in content.plots):
            return msgspec.structs.replace(content, plots=(chosen.load(),))
    ends = (end for end, plot in enumerate(content.plots, 1) if plot.step <= step)
    return msgspec.structs.replace(content, plots=content.plots[: max(ends, default=1)])
