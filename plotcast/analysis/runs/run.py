"""A run, and the table of its fields.

`store.Runs` only registers which process belongs to which run and worker. A `Run` is what those
processes say when they are taken together. Four sorts of value can be asked of it, and each can be
a column of a table, a sort key, or a side of a comparison:

    Field      something that every run has, such as `outcome`
    Setting    a key of its config, such as `config.lr`
    Measure    a function of what it logged, such as `max(val/acc)`
    Formula    arithmetic on those, such as `last(val/loss) - last(train/loss)`

To give runs a new field, add a row to `FIELDS` at the end of this file. The command with its JSON
and CSV, `plotcast.runs`, expressions, the page, the terminal and the report all read that table.
"""

import contextlib
import math
import operator
import time
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import Any, Literal

import msgspec

from plotcast.analysis.diagnosis import evidence
from plotcast.analysis.diagnosis.finder import findings_of, warnings_of
from plotcast.analysis.diagnosis.finding import Finding
from plotcast.analysis.runs.formulas import Formula, number_of
from plotcast.analysis.runs.measures import SUMMARY, Measure, Measured, Measurements
from plotcast.store.configs import Config, flattened
from plotcast.store.runs import Runs, natural_order
from plotcast.store.traces import TraceCatalog
from plotcast.support.durations import duration

ABSENT: Any = object()
"""Stands for a value that a run lacks. None cannot, since a config may hold None."""

_LONGEST_MISHAP = 200


class Setting(msgspec.Struct, frozen=True):
    """A key of the config, in which dots lead into nested settings."""

    key: str

    def __str__(self) -> str:
        return f"config.{self.key}"


class Field(msgspec.Struct, frozen=True, eq=False):
    """One row of `FIELDS`."""

    name: str
    type: Literal["text", "number", "time", "data"]
    """A time is in Unix seconds. Data is nested, so only Python and JSON have it."""
    get: Callable[["Run"], Any]
    """Returns the attribute as Python and JSON give it, or None if the run has none."""
    get_cell: Callable[["Run"], Any] | None = None
    """Returns what tables and expressions take in its place, where that is something else."""
    wording: Callable[[Any], str] | None = None
    """Turns a cell into text for people. Without it, the type decides."""
    is_listed: bool = False
    """Whether tables have its column without being asked, once any run has a value for it."""
    is_in_csv: bool = True
    """Whether the CSV and the DataFrame of all columns have it. They never have data."""
    is_in_json: bool = True
    """Whether the JSON of all fields has it. One that reads series would slow every listing."""
    needs_plots: bool = False
    """Whether `get` looks at what the run logged, which must then be read first."""
    needs_ending: bool = False
    """Whether a recording that is cut short may give another value than the whole one."""
    gives_way: bool = False
    """Whether a metric or setting of the same name wins over it, in a list of columns."""

    def __str__(self) -> str:
        return self.name


Value = Field | Setting | Measure | Formula


class Run:
    """One run at one moment. Each value is worked out when it is first asked for, and then kept.

    Without `measurements`, it knows only what its processes say about themselves. That is enough
    for all but its measures, its summary, and the findings and steps that come from its plots.
    """

    def __init__(
        self, registry: Runs, run_id: str, measurements: Measurements | None = None
    ) -> None:
        self.registry, self.id = registry, run_id
        self.processes = registry.members(run_id)
        """Its publishers, oldest first."""
        self.measurements = measurements or Measurements()
        self._values: dict[Value, Any] = {}
        self._measured: dict[Measure, list[Measured]] = {}

    def value(self, value: Value) -> Any:
        """Returns the run's cell in that column, or ABSENT."""
        if value not in self._values:
            self._values[value] = self._work_out(value)
        return self._values[value]

    def measured(self, measure: Measure) -> list[Measured]:
        """Returns the measure of each plot that it matches, from each worker."""
        if measure.is_glob:  # Keeping these for every name of every run would take much memory.
            return self.measurements.of(measure, self.id)
        if measure not in self._measured:
            self._measured[measure] = self.measurements.of(measure, self.id)
        return self._measured[measure]

    def means(self, measure: Measure) -> dict[str, Any]:
        """Returns, for each name that the measure matches, its mean over the workers."""
        means = self.measurements.means(measure, self.id)
        if measure.function != "summary":
            return means
        return means | {name: self.results[name] for name in filter(measure.matches, self.results)}

    @property
    def name(self) -> str:
        return self.registry.name(self.id)

    @property
    def label(self) -> str:
        """Its name, with whatever tells it from the other runs of that name."""
        return self.registry.label(self.id)

    @property
    def started(self) -> float:
        return self.registry.started[self.id]

    @property
    def ended(self) -> float | None:
        last_heard = max(process.last_heard for process in self.processes)
        return None if self.outcome == "running" else last_heard

    @cached_property
    def outcome(self) -> str:
        return evidence.outcome_of(self.registry, self.id)

    @property
    def state(self) -> str:
        """Its outcome, but "hung" if it is running and does not go on."""
        is_hung = self.outcome == "running" and any(f.kind == "hang" for f in self.findings)
        return "hung" if is_hung else self.outcome

    @property
    def duration(self) -> float | None:
        """The seconds from its start to its end or to now, with any pauses before a resume."""
        seconds = (self.ended or time.time()) - self.started
        # An imported table of metrics may have no times.
        return max(0.0, seconds) if self.started > 0 and math.isfinite(seconds) else None

    @cached_property
    def step(self) -> int | None:
        """The highest step that a worker has reached."""
        return evidence.RunEvidence(self.registry, self.id, self.measurements.logged).last_step

    @property
    def total_steps(self) -> int | None:
        return next(filter(None, (p.about.total_steps for p in reversed(self.processes))), None)

    @property
    def note(self) -> str:
        return self.registry.edit(self.id).note

    @property
    def tags(self) -> list[str]:
        """The tags that its workers gave, as `plotcast edit` has changed them."""
        given = {tag: True for process in self.processes for tag in process.about.tags}
        return [tag for tag, is_set in (given | self.registry.edit(self.id).tags).items() if is_set]

    @property
    def workers(self) -> list[str]:
        """The names of its workers, with their child processes, in order of rank."""
        processes = self.registry.by_priority(self.id)
        keys = dict.fromkeys(self.registry.worker_of(process.identity.id) for process in processes)
        names = [worker for _, worker in reversed(keys)]
        return sorted({*names, *self._past_ranks}, key=natural_order) if self._past_ranks else names

    @property
    def rank_count(self) -> int:
        """How many workers it has, not counting their child processes."""
        ranks = (process.identity for process in self.processes if not process.identity.parent)
        return len(
            {self.registry.worker_of(identity.id)[1] for identity in ranks} | self._past_ranks
        )

    @cached_property
    def _past_ranks(self) -> set[str]:
        """The ranks without a Publisher. They may have gone on to a later run of their job."""
        return {v.worker for _, v in self.registry.visitors(self.id) if v.kind == "worker"}

    @property
    def config(self) -> Config:
        return self.registry.config(self.id)

    @cached_property
    def settings(self) -> Config:
        """Its config without nesting, by keys such as `model.depth`."""
        return flattened(self.config)

    @cached_property
    def results(self) -> dict[str, Any]:
        """What was given to `set_summary`. Numbers from several workers give their mean."""
        given: dict[str, dict[str, Any]] = {}
        for process in self.registry.by_priority(self.id):
            for name, value in process.about.summary.items():
                given.setdefault(name, {})[self.registry.worker_of(process.identity.id)[1]] = value
        results = {}
        for name, by_worker in given.items():
            values = list(by_worker.values())
            needs_mean = all(map(is_number, values)) and len(set(values)) > 1
            results[name] = sum(values) / len(values) if needs_mean else values[-1]
        return results

    @cached_property
    def summary(self) -> dict[str, Any]:
        """The last value of each scalar, and the results, which win over those."""
        return self.means(SUMMARY)

    @property
    def provenance(self) -> dict[str, Any]:
        """The provenance of its lowest rank, with all hosts, and what any other knows besides."""
        provenance: dict[str, Any] = {}
        for process in self.registry.by_priority(self.id):
            known = process.about.provenance.items()
            provenance |= {key: value for key, value in known if value or key not in provenance}
        hosts = {process.identity.host for process in self.processes if process.identity.pid}
        return provenance | {"hosts": sorted(hosts)}

    @cached_property
    def findings(self) -> list[Finding]:
        return findings_of(self.registry, self.id, self.measurements.logged)

    @cached_property
    def warnings(self) -> list[Finding]:
        """What looks wrong. Unlike findings, these read a few series when they are asked for."""
        return warnings_of(self.registry, self.id, self.measurements.logged)

    @property
    def error(self) -> Finding | None:
        """The finding that stopped it, if one did."""
        return next((finding for finding in self.findings if finding.stops_run), None)

    @property
    def mishap(self) -> str | None:
        """One line on what kept it from finishing, if anything did."""
        if error := self.error:
            return (error.brief if error.kind == "hang" else error.details[0])[:_LONGEST_MISHAP]
        return "it was interrupted" if self.outcome == "interrupted" else None

    @property
    def has_casualty(self) -> bool:
        """Whether a worker failed or was killed, even though others may still be running."""
        workers = evidence.current_workers(self.registry, self.id)
        has_any = any(w.outcome in ("failed", "killed") and not w.is_late for w in workers)
        return has_any and not evidence.was_interrupted(workers)

    @property
    def is_unsampled(self) -> bool:
        """Whether it has a live rank that does not report its stack, and so could hang unseen."""
        live = (p for p in self.processes if not (p.ended or p.identity.parent))
        return any(process.about.activity is None for process in live)

    @property
    def missing_points(self) -> int:
        """How many points its scalars lack. They are counted only when findings are asked for."""
        return self.measurements.missing_points[self.id]

    def is_unchanged_in(self, catalog: TraceCatalog) -> bool:
        """Tells whether its values still hold. That is known only of a run in closed recordings."""
        if self.registry is not catalog.runs or not self.measurements.summaries_of(self.id):
            return False
        if not all(stand_in.ended for stand_in, _ in self.registry.visitors(self.id)):
            return False
        now = self.registry.members(self.id)
        return len(now) == len(self.processes) and all(map(operator.is_, now, self.processes))

    def _work_out(self, value: Value) -> Any:
        if isinstance(value, Field):
            cell = (value.get_cell or value.get)(self)
            return ABSENT if cell is None else cell
        if isinstance(value, Setting):
            return self.settings.get(value.key, ABSENT)
        if isinstance(value, Formula):
            return number_of(value, self.value, ABSENT)
        # A table chooses its metrics only after the reading, from the summaries of all names.
        if value.function == "summary" and not self.measurements.has(value):
            return self.summary.get(value.name, ABSENT)
        return self.means(value).get(value.name, ABSENT)


def runs_of(registry: Runs, measurements: Measurements | None = None) -> list[Run]:
    """Returns all runs in order of arrival."""
    measurements = measurements or Measurements()
    return [Run(registry, run_id, measurements) for run_id in registry.ids()]


def runs_in(catalog: TraceCatalog, known: Mapping[str, Run] | None = None) -> list[Run]:
    """Returns a viewer's runs as they are now. It reuses the `known` ones that have not changed."""
    measurements, found = Measurements(catalog=catalog), []
    for run_id in catalog.runs.ids():
        run = known.get(run_id) if known else None
        if run is None or not run.is_unchanged_in(catalog):
            run = Run(catalog.runs, run_id, measurements)
            measurements.summaries_of(run_id)  # This notes whether the run is closed as of now.
        found.append(run)
    return found


def measurements_for(values: Iterable[Value]) -> Measurements:
    """Returns Measurements that take, from the plots they are given, what those values need."""
    values = list(values)
    needs_all = any(v.needs_plots if isinstance(v, Field) else v == SUMMARY for v in values)
    return Measurements([v for v in values if isinstance(v, Measure)], for_findings=needs_all)


def is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def is_nan(value: object) -> bool:
    return isinstance(value, float) and math.isnan(value)


def as_number(value: Any) -> Any:
    """Returns text that reads as a number as that number, and any other value unchanged.

    YAML reads 1e-3 as text, and a config holds infinity as text.
    """
    with contextlib.suppress(ValueError):
        return float(value) if isinstance(value, str) else value
    return value


# The order is that of the columns in CSV, and of the keys in JSON.
FIELDS = (
    ID := Field("id", "text", lambda run: run.id),
    NAME := Field("name", "text", lambda run: run.name),
    OUTCOME := Field("outcome", "text", lambda run: run.outcome, needs_ending=True),
    STARTED := Field("started", "time", lambda run: run.started),
    Field("ended", "time", lambda run: run.ended, needs_ending=True),
    STEP := Field(
        "step",
        "number",
        lambda run: run.step,
        wording="{:,}".format,
        is_in_csv=False,
        needs_plots=True,
        needs_ending=True,
        gives_way=True,
    ),
    DURATION := Field(
        "duration",
        "number",
        lambda run: run.duration,
        wording=lambda seconds: duration(seconds, whole=True),
        is_in_csv=False,
        needs_ending=True,
        gives_way=True,
    ),
    TAGS := Field(
        "tags", "text", lambda run: run.tags, lambda run: ", ".join(run.tags), is_listed=True
    ),
    NOTE := Field("note", "text", lambda run: run.note, is_listed=True),
    Field(
        "workers", "number", lambda run: run.workers, lambda run: run.rank_count, is_in_csv=False
    ),
    Field("config", "data", lambda run: run.config),
    Field("summary", "data", lambda run: run.summary, needs_plots=True),
    Field("provenance", "data", lambda run: run.provenance),
    Field("error", "data", lambda run: run.error, needs_plots=True),
    FINDINGS := Field(
        "findings", "data", lambda run: run.findings, needs_plots=True, needs_ending=True
    ),
    WARNINGS := Field(
        "warnings",
        "number",
        lambda run: run.warnings,
        lambda run: len(run.warnings),
        is_in_csv=False,
        is_in_json=False,
        needs_ending=True,
        gives_way=True,
    ),
)
COLUMN_FIELDS = {field.name: field for field in FIELDS if field.type != "data"}
"""The fields that can be a column or stand in an expression, by name."""
