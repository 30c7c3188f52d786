"""What `define_metric` sets up, and the run's summary."""

import math
from collections import deque
from collections.abc import Iterator, MutableMapping
from typing import Any, NamedTuple

from plotcast.integrations.wandb._media import Media
from plotcast.integrations.wandb._resuming import Earlier
from plotcast.integrations.wandb._values import Taken, log_row, take
from plotcast.publisher.publisher import Publisher
from plotcast.publisher.transfers import Coming

_OWN_AXES = {"_step": "step", "_runtime": "time", "_timestamp": "time", "_wall_time": "time"}
_OPERATIONS = ("min", "max", "mean", "first", "last", "best", "copy", "none")
_MOST_UNCOUNTED = 100_000


class Definition(NamedTuple):
    name: str
    step_metric: str | None = None
    step_sync: bool = True
    summary: tuple[str, ...] = ()


class _Plan(NamedTuple):
    """What the definitions ask of a row with those names, so that a like row needs no lookups."""

    names: list[str]
    axes: list[tuple[str, bool]]
    """Each axis of its metrics, and whether its last value is to be added if the row lacks one."""
    summarised: list[str]


_NO_PLAN = _Plan([], [], [])


class Metrics:
    def __init__(self, publisher: Publisher, earlier: Earlier) -> None:
        self.latest = dict(earlier.summary)
        """The last value of each key that was logged or put into the summary."""
        self._publisher = publisher
        self._definitions: dict[str, Definition] = {}
        self._matches: dict[str, Definition | None] = {}
        self._statistics: dict[str, dict[str, float]] = {}
        self._earlier = earlier.statistics
        self._given = set(earlier.given)  # keys whose summary must follow what is logged
        self._changed: set[str] = set()
        self._plan = _NO_PLAN
        # Values for the statistics, in order, from the first that a device is still computing.
        self._uncounted: deque[tuple[str, float | Coming]] = deque()

    def define(
        self, name: str, step_metric: Any, step_sync: Any, summary: Any, goal: Any, overwrite: Any
    ) -> Definition:
        if not isinstance(name, str) or not name or "*" in name[:-1]:
            raise ValueError(f"define_metric() takes a name that may end in *, not {name!r}")
        operations = [word.strip().lower() for word in summary.split(",")] if summary else []
        if unknown := [word for word in operations if word not in _OPERATIONS]:
            raise ValueError(f"summary= takes {', '.join(_OPERATIONS)}, not {unknown[0]!r}")
        best = "max" if str(goal).startswith("max") else "min"
        operations = [best if word == "best" else word for word in operations if word != "copy"]
        known = Definition(name) if overwrite else self._definitions.get(name, Definition(name))
        axis = getattr(step_metric, "name", step_metric) or known.step_metric
        defined = Definition(name, axis, step_sync is not False, (*known.summary, *operations))
        self._definitions, self._matches = self._definitions | {name: defined}, {}
        self._plan = _NO_PLAN
        if axis:
            self._publisher.style(name, x=_OWN_AXES.get(axis) or _axis_name(axis))
        return defined

    def completed(self, row: dict[str, Taken]) -> dict[str, Taken]:
        """Returns a row that is being committed, with the values of its metrics' axes added."""
        if self._definitions:
            if (plan := self._plan).names != (names := list(row)):
                self._plan = plan = self._plan_for(names)
            for name in plan.summarised:
                if isinstance(value := row[name], int | float | Coming):
                    self._uncounted.append((name, value))
            self._count(leaving=_MOST_UNCOUNTED)
            for axis, is_synced in plan.axes:
                if axis in self.latest and is_synced:
                    row.setdefault(axis, self.latest[axis])
                if axis in self.latest and axis in row:
                    row[_axis_name(axis)] = row[axis]
        if self._given:
            self._changed |= self._given & row.keys()
        return row

    def give(self, name: str, value: Any, step: int) -> None:
        if isinstance(value, Media) and (taken := take(value)) is not None:
            log_row(self._publisher, {name: taken}, step)
        else:
            self._publisher.set_summary({name: value})
            self._given.add(name)
        if any(counted == name for counted, _ in self._uncounted.copy()):
            self._count(leaving=0)
        self._statistics.pop(name, None)
        self.latest[name] = value

    def summary_of(self, name: str) -> Any:
        """Waits for the values that a device is still computing."""
        self._count(leaving=0)
        definition, statistics = self._definition(name), self._statistics.get(name)
        if definition and "none" in definition.summary:
            raise KeyError(name)
        if definition and statistics:
            return {kind: statistics[kind] for kind in definition.summary}
        return float(value) if isinstance(value := self.latest[name], Coming) else value

    def publish(self) -> None:
        """Sends the summary's changes. Call it at most once a second, as each sends all of it."""
        self._count(leaving=math.inf)
        changed, self._changed, news = self._changed, set(), dict[str, Any]()
        for name in changed:
            definition, statistics = self._definition(name), self._statistics.get(name)
            if definition and statistics:
                wanted = {kind: statistics[kind] for kind in definition.summary if kind != "none"}
                news |= {f"{name}/{kind}": value for kind, value in wanted.items()}
                if len(wanted) == 1:
                    (news[name],) = wanted.values()
            elif isinstance(value := self.latest.get(name), Coming):
                if value.transfer.is_over():
                    news[name] = float(value)
                else:
                    self._changed.add(name)
            elif not isinstance(value, Media):
                news[name] = value
        if news:
            self._publisher.set_summary(news)

    def _definition(self, name: str) -> Definition | None:
        if name not in (matches := self._matches):
            globs = (g for g in self._definitions if g[-1] == "*" and name.startswith(g[:-1]))
            best = name if name in self._definitions else max(globs, key=len, default="")
            matches[name] = self._definitions.get(best)
        return matches[name]

    def _plan_for(self, names: list[str]) -> _Plan:
        defined = {name: found for name in names if (found := self._definition(name))}
        axes = {(d.step_metric, d.step_sync): None for d in defined.values() if d.step_metric}
        return _Plan(names, list(axes), [name for name, d in defined.items() if d.summary])

    def _count(self, leaving: float) -> None:
        """Adds values to the statistics, and waits for them while over `leaving` are left."""
        while self._uncounted:
            value = self._uncounted[0][1]
            may_stay = len(self._uncounted) <= leaving
            if may_stay and isinstance(value, Coming) and not value.transfer.is_over():
                return
            name, value = self._uncounted.popleft()
            self._add_to_statistics(name, float(value) if isinstance(value, Coming) else value)

    def _add_to_statistics(self, name: str, value: float) -> None:
        if name not in self._statistics:
            fresh = {"count": 0, "sum": 0, "first": value, "min": math.nan, "max": math.nan}
            self._statistics[name] = fresh | self._earlier.get(name, {})
        known = self._statistics[name]
        known["count"] += 1
        known["sum"] += value
        known["last"], known["mean"] = value, known["sum"] / known["count"]
        # A NaN compares false, so it gives way to any value and never replaces one.
        if value < known["min"] or math.isnan(known["min"]):
            known["min"] = value
        if value > known["max"] or math.isnan(known["max"]):
            known["max"] = value
        self._changed.add(name)


def _axis_name(name: str) -> str:
    """Returns the series for an axis. `step` and `time` are taken, as plotcast's own axes."""
    return f"{name} (logged)" if name in ("step", "time") else name


class Summary(MutableMapping[str, Any]):
    """`run.summary`: the last value of each key, or what has been put here."""

    _metrics: Metrics
    _history: Any

    def __init__(self, metrics: Metrics, history: Any) -> None:
        vars(self).update(_metrics=metrics, _history=history)

    def __getitem__(self, name: str) -> Any:
        with self._history.locked():
            return self._metrics.summary_of(name)

    def __setitem__(self, name: str, value: Any) -> None:
        with self._history.locked():
            self._metrics.give(name, value, self._history.step)

    def __delitem__(self, name: str) -> None:
        del self._metrics.latest[name]

    def __iter__(self) -> Iterator[str]:
        return (name for name in list(self._metrics.latest) if name in self)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in self:
            raise AttributeError(f"the summary has no {name!r}")
        return self[name]

    __setattr__ = __setitem__

    def __repr__(self) -> str:
        return repr(dict(self))

    def _as_dict(self) -> dict[str, Any]:
        return dict(self)
