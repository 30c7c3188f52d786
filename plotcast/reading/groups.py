"""Groups of runs, such as the seeds of one setting."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from plotcast.analysis.expressions.measures import mean_of
from plotcast.analysis.expressions.subjects import ABSENT, Subject
from plotcast.analysis.expressions.syntax import Column, Value
from plotcast.analysis.facts import is_number, outcome_of
from plotcast.reading.runs import sorted_places
from plotcast.store.configs import to_text
from plotcast.store.liveness import OUTCOMES


class Spread(NamedTuple):
    mean: float
    std: float | None
    """Of a sample, so it needs two runs."""
    runs: int
    """How many have the value."""


class Group(NamedTuple):
    keys: dict[Value, Any]
    runs: list[Subject]

    @property
    def outcomes_text(self) -> str:
        return ", ".join(f"{count} {outcome}" for outcome, count in self.outcomes.items())

    def spread(self, value: Value) -> Spread | None:
        values = np.array([v for run in self.runs if is_number(v := run.value(value))], float)
        if not len(values):
            return None
        with np.errstate(all="ignore"):
            std = float(values.std(ddof=1)) if len(values) > 1 else None
        return Spread(mean_of(values), std, len(values))

    @property
    def outcomes(self) -> dict[str, int]:
        counts = Counter(outcome_of(run.runs, run.id) for run in self.runs)
        return {outcome: counts[outcome] for outcome in reversed(OUTCOMES) if counts[outcome]}


def grouped(runs: Sequence[Subject], keys: Sequence[Value], order: Sequence[Column]) -> list[Group]:
    """Sorted by their means, or else by their keys. Runs that lack a key are a group too."""
    groups: dict[object, Group] = {}
    for run in runs:
        values = {key: run.value(key) for key in keys}
        alike = tuple(map(identity_of, values.values()))
        groups.setdefault(alike, Group(values, [])).runs.append(run)
    found, order = list(groups.values()), [*order, *map(Column, keys)]
    rows = [[_sort_value(group, column.value) for column in order] for group in found]
    return [found[place] for place in sorted_places(rows, order)]


def identity_of(value: Any) -> object:
    """1 and 1.0 are one setting, and True and "1" are others."""
    if value is ABSENT or (is_number(value) and not math.isnan(value)):
        return value
    return type(value), to_text(value)


def _sort_value(group: Group, value: Value) -> Any:
    if value in group.keys:
        return group.keys[value]
    return spread.mean if (spread := group.spread(value)) else ABSENT
