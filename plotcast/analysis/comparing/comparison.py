"""Gathers what differs. A is the earlier run, or what a resume replaced, and B is the other."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np

from plotcast.analysis.code import CodeError, find_code
from plotcast.analysis.comparing import curves, seeds
from plotcast.analysis.comparing.edits import Edits
from plotcast.analysis.profile.comparing import differences
from plotcast.analysis.profile.timeline import Timeline
from plotcast.analysis.runs.queries import identity_of, ranked_metrics
from plotcast.analysis.runs.run import ABSENT, Run
from plotcast.plots import Scalar
from plotcast.plots.series import Points
from plotcast.sources.archive import Archive
from plotcast.store.code import Code
from plotcast.store.configs import flattened
from plotcast.store.identity import short_id
from plotcast.store.traces import TraceCatalog
from plotcast.support.progress import Progress, ignore_progress

MOST_METRICS, _MOST_LINES = 8, 5
_MOST_NAMES_IN_A_VIEWER = 200  # A viewer compares in its main loop.
# plotcast imports these by itself, at moments that depend on the machine.
_LOADED_BY_PLOTCAST = {
    *("cloudpickle", "cramjam", "cryptography", "netifaces", "PIL", "psutil", "pynvml", "snappy"),
}

Change = tuple[Any, Any]
"""A's value and B's. Either may be ABSENT."""
Source = Archive | TraceCatalog


class Metric(msgspec.Struct, frozen=True, kw_only=True):
    """One scalar at the last step that both have. The fields are keys of the JSON."""

    name: str
    step: int
    a: float
    b: float
    seeds: int = 0
    spread: float | None = None
    """The standard deviation at that step among the runs that `seeds` counts."""
    is_within_spread: bool | None = None


class CostlyLine(msgspec.Struct, frozen=True, kw_only=True):
    """A line whose seconds a step differ beyond chance. The fields are keys of the JSON."""

    file: str
    line: int | None
    function: str
    source: str | None
    waits_for: str | None
    a: float
    b: float
    error: float
    edited: str | None
    """What the edit changed there: "line", "function", "none", or "removed" for a line of A."""


class Comparison(msgspec.Struct, kw_only=True):
    a: Run
    b: Run
    """It is the same as `a` if a resume is compared with what it replaced."""
    config: dict[str, Change] = {}
    environment: dict[str, Change] = {}
    edits: Edits | None = None
    codeless: str = ""
    """Why there are no `edits`."""
    steps: tuple[int, int] | None = None
    """The first and the last step that both have, of the scalar with the most such points."""
    compared: int = 0
    """How many scalars both have at some step."""
    unread: int = 0
    """How many further scalars a viewer left out, to keep its main loop quick."""
    missing: int = 0
    """How many points the compared scalars lack."""
    only_in: tuple[list[str], list[str]] = ([], [])
    parting: curves.Parting | None = None
    metrics: list[Metric] = []
    paces: tuple[float | None, float | None] = (None, None)
    lines: list[CostlyLine] = []
    sampled_steps: tuple[int, int] | None = None
    """The steps of B that the lines' figures are of. The first and last moments have no samples."""


class _Side(NamedTuple):
    config: Mapping[str, Any]
    provenance: Mapping[str, Any]
    workers: int | None
    code: Code | str
    """Its code, or why it has none."""


def compare_runs(
    a: Run, b: Run, source: Source, others: Iterable[Run] = (), progress: Progress = ignore_progress
) -> Comparison:
    """Compares B with A. The source must also have the `others`, which may be further seeds."""
    found = _with_sides(
        Comparison(a=a, b=b, only_in=([], [])),
        *(_Side(run.config, run.provenance, run.rank_count, _code(run)) for run in (a, b)),
    )
    tally = _Tally(found, source)
    for name, catalog in _scalars(source, tally.names, {a.id, b.id}, progress):
        ours, theirs = (_series(catalog, name, run) for run in (a, b))
        if bool(ours) != bool(theirs):
            found.only_in[bool(theirs)].append(name)
        tally.add(name, curves.paired(ours, theirs), catalog)
    tally.conclude()
    _add_spreads(found, source, seeds.seed_groups(a, b, others))
    if found.steps and found.paces[0] and found.paces[1]:
        found.lines = _costly_lines(found, source, found.steps)
    return found


def compare_resume(run: Run, source: Source, progress: Progress = ignore_progress) -> Comparison:
    """Compares the steps that a resume logged again with those that it replaced."""
    found = Comparison(a=run, b=run)
    *earlier, newest = (p for p in run.registry.by_priority(run.id) if not p.identity.parent)
    if before := [p for p in earlier if p.identity.launch != newest.identity.launch]:
        sides = (
            _Side(p.about.config, p.about.provenance, None, _code(run, p.identity.launch))
            for p in (before[-1], newest)
        )
        found = _with_sides(found, *sides)
    tally = _Tally(found, source)
    for name, catalog in _scalars(source, tally.names, {run.id}, progress):
        contents = (trace.content for trace in catalog.traces(name) if trace.run_id == run.id)
        pairs = (curves.aligned(own.superseded_points, own.points) for own in contents)
        tally.add(name, [pair for pair in pairs if len(pair[0])], catalog)
    tally.conclude()
    return found


class _Tally:
    """Takes the scalars one by one, so that only a few need be in memory."""

    def __init__(self, found: Comparison, source: Source) -> None:
        kinds = source.kinds.items() if isinstance(source, Archive) else source.kinds
        scalars = {name: 1 for name, kind in kinds if kind == Scalar.kind}
        names = [metric.name for metric in ranked_metrics(scalars, ())]
        self.names = names if isinstance(source, Archive) else names[:_MOST_NAMES_IN_A_VIEWER]
        found.unread = len(names) - len(self.names)
        self._found, self._ranks = found, {name: rank for rank, name in enumerate(self.names)}
        self._partings: list[curves.Parting] = []
        self._last: dict[str, tuple[int, float, float]] = {}
        self._longest = 0

    def add(self, name: str, pairs: Sequence[curves.Pair], catalog: TraceCatalog) -> None:
        found = self._found
        if pairs and len(steps := pairs[0][0]["step"]) > self._longest:
            self._longest, found.steps = len(steps), (int(steps.min()), int(steps.max()))
            a, b = (
                curves.seconds_per_step(points, [p.identity.started for p in run.processes])
                for points, run in zip(pairs[0], (found.a, found.b), strict=True)
            )
            found.paces = (a, b)
        if pairs and not curves.is_of_the_machine(name):
            found.compared += 1
            traces = (t for t in catalog.traces(name) if t.run_id in (found.a.id, found.b.id))
            found.missing += sum(trace.content.missing for trace in traces)
            self._last[name] = curves.last_common(pairs)
            self._partings += filter(None, [curves.parting(name, pairs)])

    def conclude(self) -> None:
        found, rank = self._found, self._ranks.__getitem__
        found.parting = curves.earliest(sorted(self._partings, key=lambda p: rank(p.name)))
        for name in sorted(self._last, key=rank)[:MOST_METRICS]:
            step, a, b = self._last[name]
            found.metrics.append(Metric(name=name, step=step, a=a, b=b))
        for names in found.only_in:
            names.sort(key=rank)


def _with_sides(found: Comparison, a: _Side, b: _Side) -> Comparison:
    found.config = _changes(flattened(a.config), flattened(b.config))
    has_code = isinstance(a.code, Code) and isinstance(b.code, Code)
    found.environment = _changes(*(_environment(side, has_code) for side in (a, b)))
    for key, change in list(found.environment.items()):
        # Only a package can be absent. A fact that one run does not have is merely not known.
        name = key.removeprefix("packages.")
        if ABSENT in change and (not has_code or name == key or name in _LOADED_BY_PLOTCAST):
            del found.environment[key]
    if isinstance(a.code, Code) and isinstance(b.code, Code):
        found.edits = Edits(a.code, b.code)
    else:
        found.codeless = "; ".join(dict.fromkeys(s.code for s in (a, b) if isinstance(s.code, str)))
    return found


def _code(run: Run, launch: str | None = None) -> Code | str:
    try:
        return find_code(run.registry, run.id, launch)
    except CodeError as error:
        return f"{short_id(run.id)} {error}"


def _environment(side: _Side, has_code: bool) -> dict[str, Any]:
    facts = {"workers": side.workers, **side.provenance}
    packages = side.code.packages if has_code and isinstance(side.code, Code) else {}
    versions = facts.pop("versions", None)
    facts["packages"] = (versions if isinstance(versions, dict) else {}) | packages or None
    return {key: value for key, value in flattened(facts).items() if value is not None}


def _changes(a: Mapping[str, Any], b: Mapping[str, Any]) -> dict[str, Change]:
    pairs = {key: (a.get(key, ABSENT), b.get(key, ABSENT)) for key in {**a, **b}}
    return {key: pair for key, pair in pairs.items() if len(set(map(identity_of, pair))) > 1}


def _scalars(
    source: Source, names: Collection[str], run_ids: Collection[str], progress: Progress
) -> Iterator[tuple[str, TraceCatalog]]:
    """Yields each name with a catalog that has it."""
    wanted = set(names)
    catalogs = (
        source.unthinned(wanted.__contains__, progress, run_ids)
        if isinstance(source, Archive)
        else [source]
    )
    for catalog in catalogs:
        yield from ((name, catalog) for name in filter(wanted.__contains__, catalog.revisions))


def _series(catalog: TraceCatalog, name: str, run: Run) -> dict[str, Points]:
    traces = (catalog.trace_of(name, (run.id, worker)) for worker in _workers(catalog, run))
    return {t.worker: points for t in filter(None, traces) if len(points := t.content.points)}


def _workers(catalog: TraceCatalog, run: Run) -> list[str]:
    known = (p.identity.id for p in run.processes if p.identity.id in catalog.runs.presences)
    return list(dict.fromkeys(catalog.runs.worker_of(publisher)[1] for publisher in known))


def _add_spreads(found: Comparison, source: Source, groups: list[list[Run]]) -> None:
    run_ids = {run.id for group in groups for run in group}
    places = {metric.name: place for place, metric in enumerate(found.metrics)}
    for name, catalog in _scalars(source, places, run_ids, ignore_progress) if groups else ():
        metric = found.metrics[places[name]]
        values = [
            [curves.value_at([*_series(catalog, name, run).values()], metric.step) for run in group]
            for group in groups
        ]
        spread, count = seeds.spread_of(values)
        if spread is not None and np.isfinite(metric.b - metric.a):
            is_within = seeds.is_within(metric.b - metric.a, spread)
            found.metrics[places[name]] = msgspec.structs.replace(
                metric, seeds=count, spread=spread, is_within_spread=is_within
            )


def _costly_lines(found: Comparison, source: Source, steps: tuple[int, int]) -> list[CostlyLine]:
    a, b, edits = found.a, found.b, found.edits
    catalog = source.samples({a.id, b.id}) if isinstance(source, Archive) else source
    before, after = (Timeline(catalog, run.id, None, run.registry) for run in (a, b))
    if not (before.steps and after.steps and steps[0] < steps[1]):
        return []
    later = after.of_steps(*steps)
    found.sampled_steps = later.steps
    changed = differences(before.of_steps(*steps), later, edits.moved if edits else None)
    is_slower = (found.paces[1] or 0) >= (found.paces[0] or 0)
    lines = []
    for difference in sorted(changed, key=lambda d: (d.extra > 0) != is_slower)[:_MOST_LINES]:
        line, code = difference.line, _code(a if difference.is_gone else b)
        code = code if isinstance(code, Code) else Code()
        edited = None
        if edits and line.line:
            place = (line.file, line.line)
            now = edits.moved(*place) if difference.is_gone else place
            edited = edits.touch(now[0], now[1], line.function) if now else "removed"
        lines.append(
            CostlyLine(
                file=code.path_of(line.file) or line.file,
                line=line.line,
                function=line.function,
                source=code.line(line.file, line.line),
                waits_for=line.waits_for,
                a=difference.before,
                b=difference.after,
                error=difference.error,
                edited=edited,
            )
        )
    return lines
