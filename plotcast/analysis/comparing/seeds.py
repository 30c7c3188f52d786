"""Finds the other seeds of a run, and says how far they scatter."""

import math
import re
import statistics
from collections.abc import Iterable, Sequence

from plotcast.analysis.code import code_of
from plotcast.analysis.runs.run import Run
from plotcast.store.configs import to_text

MOST_SEEDS = 30
_LARGEST = 1e150  # The square of more would overflow.
_SEED = re.compile(r"(?i)seeds?$|(?<![a-z])(random_state|rng)$")
# Each seed has a place and a name of its own, which change nothing in its training.
_OWN_PLACE = re.compile(
    r"(?i)(?<![a-z])(out|output|log|logging|save|ckpt|checkpoint|run|work|exp|experiment)"
    r"[_.-]?(dir|path|name|id)$"
)
# Two runs differ by chance by up to this many standard deviations, 19 times out of 20.
_CHANCE = 1.96 * math.sqrt(2)


def seed_groups(a: Run, b: Run, others: Iterable[Run]) -> list[list[Run]]:
    """Returns A and B, each with the runs that differ from it in their seed alone.

    A seed counts once, since a repeat of it would make the spread seem small. If B is only another
    seed of A, it is left out, since it is what is being judged.
    """
    newest_first = sorted(others, key=lambda run: -run.started)
    groups = []
    for run in (a,) if _is_alike(a, b) else (a, b):
        by_seed = {_seed_of(run): run}
        for other in newest_first if _seed_of(run) else ():
            is_new = other.id not in (a.id, b.id) and len(by_seed) < MOST_SEEDS
            if is_new and (seed := _seed_of(other)) and _is_alike(run, other):
                by_seed.setdefault(seed, other)
        groups.append(list(by_seed.values()))
    return [group for group in groups if len(group) > 1]


def spread_of(groups: Sequence[Sequence[float]]) -> tuple[float | None, int]:
    """Returns the standard deviation within the groups, and how many values it comes from."""
    finite = ([v for v in group if abs(v) < _LARGEST] for group in groups)
    usable = [values for values in finite if len(values) > 1]
    if not usable:
        return None, 0
    squares = sum(statistics.variance(values) * (len(values) - 1) for values in usable)
    count = sum(map(len, usable))
    return math.sqrt(squares / (count - len(usable))), count


def is_within(difference: float, spread: float) -> bool:
    return abs(difference) <= _CHANCE * spread


def _seed_of(run: Run) -> tuple[str, ...]:
    return tuple(to_text(value) for key, value in sorted(run.settings.items()) if _SEED.search(key))


def _is_alike(run: Run, other: Run) -> bool:
    if _recipe_of(run) != _recipe_of(other):
        return False
    ours, theirs = (code_of(one.registry, one.id).texts for one in (run, other))
    common = ours.keys() & theirs.keys()
    is_known = bool(common) or not (ours or theirs)
    return is_known and all(ours[path] == theirs[path] for path in common)


def _recipe_of(run: Run) -> dict[str, object]:
    settings = run.settings.items()
    return {key: v for key, v in settings if not (_SEED.search(key) or _OWN_PLACE.search(key))}
