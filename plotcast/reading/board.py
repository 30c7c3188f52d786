"""The Board: lookups over everything that has arrived."""

from collections.abc import Iterable
from typing import Any, TypeVar

from plotcast.analysis.diagnosis.finder import catalog_findings, catalog_warnings
from plotcast.analysis.diagnosis.finding import Finding
from plotcast.errors import AmbiguousError
from plotcast.plots import Scalar, Series
from plotcast.plots.series import SYSTEM_PREFIX
from plotcast.store.runs import WorkerStatus
from plotcast.store.traces import Trace, TraceCatalog

_Found = TypeVar("_Found", Trace, WorkerStatus)
_Worker = str | int | None


class Board:
    """The plots of some runs. Get one from `Subscriber.board` or `load`.

    Lookups need `worker=` and `run=` only where several match, and raise AmbiguousError without
    them. `run=` takes a label or an id. They raise KeyError where nothing has arrived. Arrays are
    read-only and never change.
    """

    def __init__(self, catalog: TraceCatalog) -> None:
        self._catalog = catalog

    def runs(self) -> list[str]:
        """Returns the runs' labels in order of arrival, such as `mnist lr=0.01` or `mnist (2)`."""
        return self._catalog.runs.labels()

    def workers(self, *, run: str | None = None) -> list[str]:
        matches = _matching(self._catalog.runs.workers(), None, self._label(run))
        return list(dict.fromkeys(status.worker for status in matches))

    def names(self, *, worker: _Worker = None, run: str | None = None) -> list[str]:
        """Returns the plots' names, sorted."""
        names = sorted(self._catalog.revisions)
        if worker is None and run is None:
            return names
        run = self._label(run)
        return [name for name in names if _matching(self._catalog.traces(name), worker, run)]

    def kind(self, name: str, *, worker: _Worker = None, run: str | None = None) -> str:
        """Returns the name of the Publisher method that makes such a plot, such as "scalar"."""
        traces = _matching(self._catalog.traces(name), worker, self._label(run))
        if len({trace.kind for trace in traces}) == 1:
            return traces[0].kind
        return self._trace(name, worker, run).kind

    def series(self, name: str, *, worker: _Worker = None, run: str | None = None) -> Series:
        trace = self._trace(name, worker, run)
        if trace.content.kind != Scalar.kind:
            raise TypeError(f"{name!r} is a {trace.content.kind}; use latest() or history()")
        return trace.series

    def latest(self, name: str, *, worker: _Worker = None, run: str | None = None) -> Any:
        """Returns the newest plot object, whose attributes depend on its kind."""
        content = self._trace(name, worker, run).content
        if content.plots:
            return content.plots[-1]
        if not len(content.points):
            raise KeyError(f"{name!r} was logged, but no value of it is here")
        step, value, time = content.points[-1].item()
        return Scalar(step=step, value=value, time=time)

    def history(self, name: str, *, worker: _Worker = None, run: str | None = None) -> list[Any]:
        """Returns the plot objects that are still held, oldest first."""
        content = self._trace(name, worker, run).content
        rows = content.points.tolist()
        return [*content.plots, *(Scalar(step=s, value=v, time=t) for s, v, t in rows)]

    def missing(self, name: str, *, worker: _Worker = None, run: str | None = None) -> int:
        """Returns how many values of a series are not here, or how many frames were skipped."""
        return self._trace(name, worker, run).content.missing

    def status(self, *, worker: _Worker = None, run: str | None = None) -> WorkerStatus:
        runs, label = self._catalog.runs, self._label(run)
        workers = runs.workers()
        if worker is None:  # A rank that only has a stand-in does not make the lookup ambiguous.
            logging = [
                w
                for w in _matching(workers, None, label)
                if runs.has_publisher((w.run_id, w.worker))
            ]
            workers = logging or workers
        return _only("any worker", workers, worker, label)

    def system(self, *, worker: _Worker = None, run: str | None = None) -> dict[str, Series]:
        """Returns one worker's system metrics by name, such as "cpu" and "memory"."""
        status, catalog = self.status(worker=worker, run=run), self._catalog
        return {
            name.removeprefix(SYSTEM_PREFIX): trace.series
            for name in catalog.system_revisions
            for trace in catalog.traces(name)
            if (trace.run_id, trace.worker) == (status.run_id, status.worker)
        }

    def findings(self, *, run: str | None = None) -> list[Finding]:
        """Returns what is wrong with the runs, causes first."""
        return self._of_run(catalog_findings(self._catalog), run)

    def warnings(self, *, run: str | None = None) -> list[Finding]:
        """Returns what looks wrong with the runs, such as a leak or a loss that blew up."""
        return self._of_run(catalog_warnings(self._catalog), run)

    def _of_run(self, findings: Iterable[Finding], run: str | None) -> list[Finding]:
        label = self._label(run)
        if label is not None and label not in self.runs():
            raise KeyError(f"no run is called {run!r}; see runs()")
        return [found for found in findings if label in (None, found.run)]

    def _trace(self, name: str, worker: _Worker, run: str | None) -> Trace:
        return _only(repr(name), self._catalog.traces(name), worker, self._label(run))

    def _label(self, run: str | None) -> str | None:
        runs = self._catalog.runs
        return runs.label(found) if isinstance(run, str) and (found := runs.find(run)) else run


def _matching(candidates: Iterable[_Found], worker: _Worker, run: str | None) -> list[_Found]:
    return [
        candidate
        for candidate in candidates
        if (worker is None or candidate.worker == str(worker)) and run in (None, candidate.run)
    ]


def _only(subject: str, candidates: list[_Found], worker: _Worker, run: str | None) -> _Found:
    matches = _matching(candidates, worker, run)
    if len(matches) == 1:
        return matches[0]
    shown = (matches or candidates)[:8]
    choices = "; ".join(f"run={choice.run!r}, worker={choice.worker!r}" for choice in shown)
    if matches:
        raise AmbiguousError(f"{len(matches)} workers match {subject}; choose one: {choices}")
    if candidates:
        raise KeyError(f"no match for {subject} with run={run!r}, worker={worker!r}; try {choices}")
    raise KeyError(
        f"nothing has arrived for {subject}; see names(). Subscriber.poll() takes in what is new"
    )
