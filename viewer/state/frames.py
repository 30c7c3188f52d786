"""Going back through the frames of a panel.

The places that a panel can be turned to are the steps of all its workers, in order. A step at which
a worker logged several frames has a place for each.
"""

import bisect
import itertools
from collections import Counter
from collections.abc import Iterable, Sequence

import msgspec

from plotcast.plots import Plot
from plotcast.store.tracks import FrameOnDisk, Snapshot
from plotcast.viewer.state.view import View

MOST_COMPARED = 8


def steps(contents: Iterable[Snapshot]) -> list[int]:
    """Returns the step of each place."""
    counts: Counter[int] = Counter()
    for content in contents:
        counts |= Counter(plot.step for plot in _reachable(content))
    return sorted(counts.elements())


def place_in(view: View, name: str, steps: Sequence[int]) -> int:
    if name not in view.steps:
        return max(0, len(steps) - 1)
    step = view.steps[name]
    first, last = bisect.bisect_left(steps, step), bisect.bisect_right(steps, step) - 1
    return max(0, min(first + max(0, view.repeats[name]), last) if name in view.repeats else last)


def turned(view: View, name: str, steps: Sequence[int], place: int) -> dict[str, dict[str, int]]:
    """Returns the view's fields for showing that place. The last place follows the newest frame."""
    chosen = {other: step for other, step in view.steps.items() if other != name}
    repeats = {other: repeat for other, repeat in view.repeats.items() if other in chosen}
    if (place := max(0, place)) < len(steps) - 1:
        chosen[name] = steps[place]
        if steps[place + 1] == steps[place]:
            repeats[name] = place - bisect.bisect_left(steps, steps[place])
    return {"steps": chosen, "repeats": repeats}


def until(content: Snapshot, step: int, repeat: int | None = None) -> Snapshot:
    """Returns the content up to the plot that is shown at that place. Raises RecordingError."""
    chosen = _chosen(_reachable(content), step, repeat)
    if isinstance(chosen, FrameOnDisk):
        return msgspec.structs.replace(content, plots=(chosen.load(),))
    end = next((end for end, plot in enumerate(content.plots, 1) if plot is chosen), 0)
    return msgspec.structs.replace(content, plots=content.plots[:end])


def compared(contents: Sequence[Snapshot], until_step: int | None) -> list[Snapshot]:
    """Returns the contents with their frames at a few steps, from the first to the last.

    Of the steps near each of those, it takes one that most contents have, so that they can be
    compared. A content that has none of them gets its newest. Raises RecordingError.
    """
    frames = [_by_place(content, until_step) for content in contents]
    having = Counter(place for own in frames for place in own)
    places, last = sorted(having), MOST_COMPARED - 1
    targets = sorted({n * (len(places) - 1) // last for n in range(MOST_COMPARED)})
    ends = [0, *((a + b) // 2 + 1 for a, b in itertools.pairwise(targets)), len(places)]
    chosen = [
        places[max(range(*near), key=lambda n: (having[places[n]], -abs(n - target)))]
        for target, near in zip(targets, itertools.pairwise(ends), strict=True)
        if places
    ]
    spread = []
    for content, own in zip(contents, frames, strict=True):
        plots = [own[place] for place in chosen if place in own] or [*own.values()][-1:]
        loaded = tuple(plot.load() if isinstance(plot, FrameOnDisk) else plot for plot in plots)
        spread.append(msgspec.structs.replace(content, plots=loaded))
    return spread


def _by_place(content: Snapshot, until_step: int | None) -> dict[tuple[int, int], Plot]:
    """Returns the frames up to that step, by their step and by how many came before at that."""
    every, seen, found = _reachable(content), Counter[int](), {}
    for plot in [p for p in every if until_step is None or p.step <= until_step] or every[:1]:
        found[plot.step, seen[plot.step]] = plot
        seen[plot.step] += 1
    return found


def caption(content: Snapshot, step: int | None, repeat: int | None) -> str:
    """Says which of a worker's frames is shown at that place. No step means the newest."""
    plots = _reachable(content)
    chosen = _chosen(plots, step, repeat) if step is not None else plots[-1] if plots else None
    if chosen is None:
        return "none"
    alike = [plot is chosen for plot in plots if plot.step == chosen.step]
    which = f" ({alike.index(True) + 1} of {len(alike)})" if len(alike) > 1 else ""
    return f"step {chosen.step:,}{which}"


def _chosen(plots: Sequence[Plot], step: int, repeat: int | None) -> Plot | None:
    """Returns a plot of that step, or else the last of the nearest earlier one, or the first."""
    earlier = [plot.step for plot in plots if plot.step <= step]
    if not earlier:
        return min(plots, key=lambda plot: plot.step, default=None)
    own = max(earlier)
    alike = [plot for plot in plots if plot.step == own]
    return alike[-1 if repeat is None or own < step else min(max(0, repeat), len(alike) - 1)]


def _reachable(content: Snapshot) -> Sequence[Plot]:
    """Returns the frames on disk and in memory, in the order of logging.

    A file may lack some that are in memory, since it lags behind or has a budget.
    """
    if not content.on_disk:
        return content.plots
    held = Counter((plot.step, plot.time) for plot in content.plots)
    others = []
    for frame in reversed(content.on_disk):
        held[frame.step, frame.time] -= 1
        if held[frame.step, frame.time] < 0:
            others.append(frame)
    return sorted([*reversed(others), *content.plots], key=lambda plot: plot.time)
