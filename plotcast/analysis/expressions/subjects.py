"""A run, as expressions see it."""

import contextlib
import functools
import math
import operator
from typing import Any

import numpy as np

from plotcast.analysis import facts
from plotcast.analysis.diagnosis.finder import findings_of
from plotcast.analysis.diagnosis.finding import Finding
from plotcast.analysis.expressions.measures import Measured, Measurements, mean_of
from plotcast.analysis.expressions.syntax import SUMMARY, Field, Measure, Setting, Value
from plotcast.store.configs import Config, flattened, to_text
from plotcast.store.runs import Runs

ABSENT: Any = object()
"""A value that a run lacks. None is one that a config can have."""

_OPERATORS = {
    "<": operator.lt,
    "<=": operator.le,
    "==": operator.eq,
    "!=": operator.ne,
    ">=": operator.ge,
    ">": operator.gt,
}


class Subject:
    def __init__(self, runs: Runs, run: str, measurements: Measurements) -> None:
        self.runs, self.id, self._measurements = runs, run, measurements

    @functools.cached_property
    def settings(self) -> Config:
        return flattened(self.runs.config(self.id))

    @functools.cached_property
    def results(self) -> dict[str, Any]:
        return facts.results_of(self.runs, self.id)

    @functools.cached_property
    def summary(self) -> dict[str, Any]:
        return self.by_name(SUMMARY)

    @functools.cached_property
    def findings(self) -> list[Finding]:
        return findings_of(self.runs, self.id, self._measurements.logged)

    @property
    def lacking(self) -> int:
        return self._measurements.lacking[self.id]

    def measured(self, measure: Measure) -> list[Measured]:
        """For each name and worker."""
        return self._measurements.of(measure, self.id)

    def by_name(self, measure: Measure) -> dict[str, Any]:
        """The run's value for each name, which is the mean over the workers that logged it."""
        found: dict[str, list[float]] = {}
        for each in self.measured(measure):
            if each.value is not None:
                found.setdefault(each.name, []).append(each.value)
        means = {n: v[0] if len(v) == 1 else mean_of(np.array(v)) for n, v in found.items()}
        if measure.function != "summary":
            return means
        return means | {name: each for name, each in self.results.items() if measure.matches(name)}

    def value(self, value: Value) -> Any:
        if isinstance(value, Measure):
            is_summed_up = value.function == "summary" and not self._measurements.has(value)
            return (self.summary if is_summed_up else self.by_name(value)).get(value.name, ABSENT)
        if isinstance(value, Setting):
            return self.settings.get(value.key, ABSENT)
        return self._field(value)

    def _field(self, field: Field) -> Any:
        runs, run = self.runs, self.id
        match field.name:
            case "workers":
                ranks = (each for each in runs.members(run) if not each.identity.parent)
                return len({runs.worker_of(each.identity.id) for each in ranks})
            case "name":
                return runs.name(run)
            case "outcome":
                return facts.outcome_of(runs, run)
            case "started":
                return runs.started[run]
            case "tags":
                return ", ".join(facts.tags_of(runs, run))
            case "note":
                return runs.edit(run).note
        return run


def compare(left: Any, symbol: str, right: Any) -> bool | None:
    """None if that cannot be told. NaN fails every comparison."""
    if left is ABSENT or right is ABSENT:
        return None
    if facts.is_number(left) or facts.is_number(right):
        left, right = as_number(left), as_number(right)
    if any(isinstance(each, float) and math.isnan(each) for each in (left, right)):
        return False
    if isinstance(left, list | dict) or isinstance(right, list | dict):
        left, right = to_text(left), to_text(right)
    try:
        return bool(_OPERATORS[symbol](left, right))
    except TypeError:  # text is neither below nor above a number
        return None


def as_number(value: Any) -> Any:
    """YAML reads 1e-3 as text, and a config holds infinity as text."""
    with contextlib.suppress(ValueError):
        return float(value) if isinstance(value, str) else value
    return value
