"""Finds the lines whose seconds a step differ between two breakdowns by more than chance."""

import math
from collections.abc import Callable
from statistics import NormalDist

import msgspec
import numpy as np

from plotcast.analysis.profile.breakdown import SIGMAS, Breakdown, LineKey, ProfileLine
from plotcast.analysis.profile.steps import Floats

Moved = Callable[[str, int], tuple[str, int] | None]
"""Gives the file and line that a line of the first has in the second, or None if it is gone."""

_FALSE_ALARMS = 0.05  # At most this share of comparisons of like with like name any line.


class Difference(msgspec.Struct, frozen=True, kw_only=True):
    """The figures are seconds a step."""

    line: ProfileLine
    """It is the second breakdown's, unless `is_gone`."""
    is_gone: bool
    before: float
    after: float
    error: float

    @property
    def extra(self) -> float:
        return self.after - self.before


def differences(
    before: Breakdown, after: Breakdown, moved: Moved | None = None, *, looks: int = 1
) -> list[Difference]:
    """Returns the largest increase first, and the largest decrease last.

    A loader's line costs a step nothing unless that waits for it. So it counts only if the wait for
    data has changed the same way, and then it comes ahead of that wait.

    Whoever asks again as the samples come in gives chance more `looks`, and needs more evidence.
    """
    if before.seconds_per_step is None or after.seconds_per_step is None:
        return []
    earlier: dict[object, list[LineKey]] = {}
    for key in before.by_key:
        place = moved(key.file, key.line) if moved and key.line else (key.file, key.line)
        now = key._replace(file=place[0], line=place[1]) if place else ("gone", key)
        earlier.setdefault(now, []).append(key)
    candidates = []
    for name in earlier | after.by_key:
        old, new = earlier.get(name, []), [name] if name in after.by_key else []
        lines = [after.by_key[key] for key in new] + [before.by_key[key] for key in old]
        first, second = _cost(before, old, lines[0]), _cost(after, new, lines[0])
        if any(line.rank for line in lines):
            error = SIGMAS * math.hypot(first[1], second[1])
            candidates.append(
                Difference(
                    line=lines[0], is_gone=not new, before=first[0], after=second[0], error=error
                )
            )
    # The more lines there are, the further one of them strays by chance.
    sigmas = NormalDist().inv_cdf(1 - _FALSE_ALARMS / 2 / looks / max(1, len(candidates)))
    found = [d for d in candidates if abs(d.extra) > d.error / SIGMAS * sigmas]
    waited = next((d.extra for d in found if d.line.waits_for == "data"), 0.0)
    found = [d for d in found if not d.line.in_loader or d.extra * waited > 0]

    def order(difference: Difference) -> tuple[float, bool, float]:
        in_loader = difference.line.in_loader
        return -(waited if in_loader else difference.extra), not in_loader, -abs(difference.extra)

    return sorted(found, key=order)


def _cost(breakdown: Breakdown, keys: list[LineKey], line: ProfileLine) -> tuple[float, float]:
    """Returns the seconds a step of those lines together, and the standard error of that.

    That is the error of sampling, or the scatter among the blocks if it is larger. So a cost that
    came only once, as a checkpoint's, is not taken for a lasting one.
    """
    made = breakdown.steps_made
    pace = breakdown.seconds / float(made.sum())
    blocks: Floats = sum((breakdown.line_blocks[key] for key in keys), np.zeros(len(made)))
    cost, filled = float(blocks.sum() / made.sum()), max(2, int(np.count_nonzero(made)))
    scatter = math.sqrt(((blocks - cost * made) ** 2).sum() * filled / (filled - 1)) / made.sum()
    sampling = pace * breakdown.deviation(cost / pace, in_loader=line.in_loader)
    return cost, max(sampling, float(scatter))
