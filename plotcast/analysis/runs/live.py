"""The runs of a viewer, as expressions see them."""

import operator
from typing import Any

from plotcast.analysis.diagnosis.logged import Logged
from plotcast.analysis.expressions.measures import RunMeasurements
from plotcast.analysis.expressions.subjects import Subject
from plotcast.analysis.expressions.syntax import Value
from plotcast.store.runs import WorkerKey
from plotcast.store.traces import TraceCatalog


class LiveSubject(Subject):
    """It keeps each value that it was asked for."""

    def __init__(self, catalog: TraceCatalog, run: str, measurements: RunMeasurements) -> None:
        super().__init__(catalog.runs, run, measurements)
        self._members = catalog.runs.members(run)
        self._is_stored = measurements.is_stored
        self._values: dict[Value, Any] = {}

    def value(self, value: Value) -> Any:
        if value not in self._values:
            self._values[value] = super().value(value)
        return self._values[value]

    def still_holds(self, catalog: TraceCatalog) -> bool:
        """Only a run in closed recordings is known not to have logged more."""
        if not (self._is_stored and self.runs is catalog.runs):
            return False
        members = self.runs.members(self.id)
        return len(members) == len(self._members) and all(map(operator.is_, members, self._members))


def live_subjects(catalog: TraceCatalog, known: dict[str, LiveSubject]) -> dict[str, LiveSubject]:
    """By id, in order of arrival. Of the `known` ones, those that have not changed are kept."""
    workers: dict[str, list[WorkerKey]] = {run: [] for run in catalog.runs.ids()}
    for worker in catalog.runs.in_order(catalog.runs.arrivals):
        workers[worker[0]].append(worker)
    logged = Logged(catalog)
    return {
        run: known[run]
        if run in known and known[run].still_holds(catalog)
        else LiveSubject(catalog, run, RunMeasurements(catalog, own, logged))
        for run, own in workers.items()
    }
