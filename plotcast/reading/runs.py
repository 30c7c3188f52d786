"""The public view of the runs in some recordings."""

import copy
import importlib
from collections.abc import Iterable, Sequence
from types import ModuleType
from typing import Any, TypeVar, overload

from plotcast.analysis.code import CodeError, find_code
from plotcast.analysis.diagnosis.finding import Finding
from plotcast.analysis.expressions.parser import parse_columns, parse_condition, vocabulary_of
from plotcast.analysis.output import output_of
from plotcast.analysis.profile.breakdown import ProfileLine
from plotcast.analysis.profile.steps import Steps, ends_of
from plotcast.analysis.profile.timeline import Timeline
from plotcast.analysis.runs.queries import flat_rows
from plotcast.analysis.runs.run import FIELDS, Run
from plotcast.analysis.runs.selection import query
from plotcast.limits import Limits
from plotcast.reading.board import Board
from plotcast.reading.history import history_frame
from plotcast.sources.archive import Archive
from plotcast.sources.naming import Source
from plotcast.sources.opening import open_archive
from plotcast.support import notices

_Runs = TypeVar("_Runs", bound="RunSequence")
_FIELDS_BY_NAME = {field.name: field for field in FIELDS}


class RunView:
    """One run, as it was when the table was made. Times are Unix seconds.

    It has an attribute for each of `FIELDS`. Those are worked out when they are first used, since
    most rows of a long table never are. The annotations only tell editors their types.
    """

    id: str
    name: str
    outcome: str
    started: float
    ended: float | None
    step: int | None
    duration: float | None
    tags: list[str]
    note: str
    workers: list[str]
    config: dict[str, Any]
    summary: dict[str, Any]
    provenance: dict[str, Any]
    error: Finding | None
    findings: list[Finding]
    warnings: list[Finding]

    def __init__(self, run: Run, archive: Archive) -> None:
        self._run, self._archive = run, archive
        if not all(process.ended for process in run.processes):
            self.findings = list(run.findings)  # Those of a live run depend on the time of asking.

    def __getattr__(self, name: str) -> Any:
        if name not in _FIELDS_BY_NAME:
            raise AttributeError(f"a run has no attribute {name!r}", name=name, obj=self)
        # Runs may share what they hold, such as a config, so the caller gets a copy to change.
        value = vars(self)[name] = copy.deepcopy(_FIELDS_BY_NAME[name].get(self._run))
        return value

    def __dir__(self) -> Iterable[str]:
        return {*super().__dir__(), *_FIELDS_BY_NAME}

    @property
    def code(self) -> dict[str, str]:
        """The text of the job's own modules, by their paths relative to the project.

        What it lacks is named in a warning.
        """
        run = notices.printable(f"run {self._run.id} ({self._run.label})")
        try:
            code = find_code(self._run.registry, self._run.id)
        except CodeError as error:
            notices.warn(f"{run} {error}")
            return {}
        if code.left_out:
            files = notices.listed([f"{path} ({why})" for path, why in code.left_out.items()], 3)
            notices.warn(f"{run} lacks the text of {notices.printable(files)}")
        return dict(sorted(code.texts.items()))

    def load(self) -> Board:
        """Returns a Board of this run alone."""
        return Board(self._archive.only({self._run.id}).catalog(older_frames=True))

    def output(self, worker: str | int | None = None) -> str:
        """Returns what the run printed: one worker's lines, or those of all in order of time."""
        archive, name = self._archive, None if worker is None else str(worker)
        lines = output_of(archive.output([self._run.id]), self._run.id, name, archive.runs)
        return "".join(f"{line.text}\n" for line in lines)

    def profile(
        self, worker: str | int | None = None, steps: Steps | None = None
    ) -> list[ProfileLine]:
        """Returns the user's lines, costliest first: one worker's, or the mean of all.

        `steps` is the first and the last, as in `(4000, 5000)`. Either may be None.
        """
        archive, name = self._archive, None if worker is None else str(worker)
        timeline = Timeline(archive.samples([self._run.id]), self._run.id, name, archive.runs)
        return timeline.of_steps(*ends_of(steps)).lines

    def __repr__(self) -> str:
        return f"<plotcast run {self._run.id} {self._run.label!r} {self._run.outcome}>"


class RunSequence(Sequence[RunView]):
    """Some runs of an archive. It compares equal to a list of the same runs."""

    def __init__(self, views: list[RunView], archive: Archive) -> None:
        self._views, self._archive = views, archive

    @overload
    def __getitem__(self, index: int) -> RunView: ...
    @overload
    def __getitem__(self: _Runs, index: slice) -> _Runs: ...
    def __getitem__(self: _Runs, index: int | slice) -> "RunView | _Runs":
        if isinstance(index, slice):
            return type(self)(self._views[index], self._archive)
        return self._views[index]

    def __len__(self) -> int:
        return len(self._views)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, list | RunSequence) and self._views == list(other)

    def __repr__(self) -> str:
        return "[" + ",\n ".join(map(repr, self._views)) + "]"

    def to_pandas(self) -> Any:
        """Returns a DataFrame with a row for each run, and a column for each key and result."""
        pandas = _pandas("to_pandas")
        columns, rows = flat_rows([view._run for view in self._views], as_cells=False)
        return pandas.DataFrame(copy.deepcopy(rows), columns=columns)

    def history(self, *names: str, thin_to: int | None = None) -> Any:
        """Returns a DataFrame of whole series, with a row for each run, worker and step.

        Its columns are id, name, worker, step, config.*, and each scalar that the names or globs
        match. With no name, it has all. `thin_to` keeps about so many rows of each worker, among
        them the extremes. What could not be read is named in a warning, and in `attrs["gaps"]`.
        """
        runs = [view._run for view in self._views]
        return history_frame(_pandas("history"), self._own_archive(), runs, names, thin_to)

    def _own_archive(self) -> Archive:
        return self._archive.only({view._run.id for view in self._views})


def _pandas(method: str) -> ModuleType:
    try:
        return importlib.import_module("pandas")
    except ImportError:
        raise ImportError(f"{method}() needs pandas; run: pip install pandas") from None


def runs(
    *sources: Source,
    where: str | None = None,
    sort: str | None = None,
    allow_code: bool | None = None,
    limits: Limits | None = None,
) -> RunSequence:
    """Returns the runs for `plotcast.runs`. Their `plot` method is added in viewer/runs.py."""
    archive = open_archive(sources, may_be_empty=True, allow_code=allow_code, limits=limits)
    known = vocabulary_of(archive.runs, archive.kinds) if where or sort else None
    condition = parse_condition(where, "where, ", known) if where else None
    order = parse_columns(sort, "sort, ", known) if sort else []
    return RunSequence([RunView(run, archive) for run in query(archive, condition, order)], archive)
