"""Writes the rows that a W&B process logged, and works out its summary."""

import copy
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from plotcast.importers.output import ImportWriter, to_label
from plotcast.importers.wandb_runs.records import path_of, update
from plotcast.inputs.secrets import masked_data
from plotcast.plots import Histogram, Plot, Text
from plotcast.plots.base import require
from plotcast.plots.histogram import tidy_bins
from plotcast.plots.series import POINT_STRUCT
from plotcast.plots.style import STYLES_NAME, Style, StyleRule
from plotcast.store.configs import Config

_OWN_KEYS = ("_step", "_timestamp", "_runtime", "_wandb")
_OWN_AXES = {"_step": "step", "_runtime": "time", "_timestamp": "time", "_wall_time": "time"}
_AGGREGATES = ("min", "max", "mean", "first", "last")
_MINIMISE = 1  # as a metric's `goal`


def row_of(history: Any) -> dict[str, Any]:
    """Returns a record's values in nested dicts. Raises ValueError and RecursionError."""
    row: dict[str, Any] = {}
    for item in history.item:
        try:  # Nearly every item is one number, so that is worth a short cut.
            (key,) = item.nested_key or (item.key,)
            row[key] = float(item.value_json)
        except ValueError:
            update(row, item)
    return row


def time_of(row: dict[str, Any]) -> float:
    time = row.get("_timestamp")
    return time if isinstance(time, float) and math.isfinite(time) else 0.0


class History:
    """The state of reading one process's values. It goes on from that of the `earlier` one."""

    def __init__(self, earlier: "History | None") -> None:
        self.rows, self.time = 0, 0.0
        self.last_step: int = earlier.last_step if earlier else -1
        self.left_out: dict[str, None] = {}
        self.invalid: dict[str, None] = {}
        """The names that had a value which cannot be drawn."""
        self._has_own_steps, self._shift = False, 0
        self._given: Config = dict(earlier._given) if earlier else {}
        self._wanted: dict[str, list[str]] = dict(earlier._wanted) if earlier else {}
        self._statistics: dict[str, dict[str, float]] = (
            copy.deepcopy(earlier._statistics) if earlier else {}
        )
        self._renamed: dict[str, str] = {}

    def take(self, writer: ImportWriter, kind: str, part: Any) -> None:
        """Takes the content of a record of any kind.

        Raises ValueError, TypeError, OverflowError and RecursionError.
        """
        if kind == "history":
            self._take_row(writer, row_of(part))
        elif kind == "summary":
            self._take_summary(part)
        elif kind == "metric":
            self._define(writer, part)
        elif kind == "telemetry":
            self._has_own_steps |= getattr(part.feature, "set_step_log", False)

    def summary(self) -> Config:
        """Returns what the job put into its summary, and then what `define_metric` asked for.

        The shorter names of those come first, since a summary that is too large loses its end.
        """
        summary: Config = {}
        for name, known in self._statistics.items():
            values = {**known, "mean": known["sum"] / known["count"]}
            wanted = {f"{name}/{kind}": values[kind] for kind in self._aggregates_of(name)}
            summary |= wanted | ({name: next(iter(wanted.values()))} if len(wanted) == 1 else {})
        asked = sorted((name for name in summary if name not in self._given), key=len)
        return self._given | {name: summary[name] for name in asked}

    def _take_row(self, writer: ImportWriter, row: dict[str, Any]) -> None:
        given = row.get("_step", self.rows)
        require(isinstance(given, float | int) and abs(given) < 2**62, "a step is a number")
        if not self.rows and given == 0:  # Offline, a resumed process counts from 0 again.
            self._shift = self.last_step + 1
        step, time = int(given) + (0 if self._has_own_steps else self._shift), time_of(row)
        require(step < 2**62, "the step is too large")
        self.rows, self.last_step, self.time = self.rows + 1, step, max(self.time, time)
        for name, value in _flat(row):
            self._given.pop(name, None)
            if isinstance(value, float | int):
                point = POINT_STRUCT.pack(step, value := float(value), time)
                writer.add_points(name, point)
                if name in self._renamed:
                    writer.add_points(self._renamed[name], point)
                if self._wanted and self._aggregates_of(name):
                    self._count(name, value)
            elif (plot := self._plot_of(name, value, step, time)) is not None:
                writer.add_plot(name, plot)

    def _plot_of(self, name: str, value: Any, step: int, time: float) -> Plot | None:
        """Returns the value as a plot, or else notes that it is left out."""
        try:
            if (plot := _to_plot(value, step, time)) is None:
                self.left_out[name] = None
        except (ValueError, TypeError, OverflowError):  # W&B saves a histogram of NaNs, too.
            self.invalid[name], plot = None, None
        return plot

    def _take_summary(self, changes: Any) -> None:
        for item in changes.remove:
            name = "/".join(path_of(item))
            self._given = {
                k: v for k, v in self._given.items() if not f"{k}/".startswith(f"{name}/")
            }
        given: Config = {}
        for item in changes.update:
            if not getattr(item, "latest_from_history", False):
                update(given, item)
        for name, value in _flat(given):
            # W&B's aggregates cover only one process, and older versions store none.
            metric, _, last = name.rpartition("/")
            if not isinstance(value, dict) and last not in self._aggregates_of(metric):
                self._given[name] = value

    def _define(self, writer: ImportWriter, metric: Any) -> None:
        pattern, axis = metric.glob_name or metric.name, metric.step_metric
        wanted = [kind for kind in _AGGREGATES if getattr(metric.summary, kind, False)]
        if metric.summary.best:
            wanted.append("min" if metric.goal <= _MINIMISE else "max")
        if wanted:
            self._wanted[pattern] = list(dict.fromkeys([*self._wanted.get(pattern, ()), *wanted]))
        if axis in ("step", "time"):  # These are plotcast's own axes.
            axis = self._renamed.setdefault(axis, f"{axis} (logged)")
        if axis:
            style = Style(x=_OWN_AXES.get(axis) or to_label(axis))
            rule = StyleRule(step=0, time=self.time, pattern=to_label(pattern), style=style)
            writer.add_reserved(STYLES_NAME, rule)

    def _aggregates_of(self, name: str) -> list[str]:
        if name in self._wanted:
            return self._wanted[name]
        globs = (glob for glob in self._wanted if glob[-1:] == "*" and name.startswith(glob[:-1]))
        return self._wanted.get(max(globs, key=len, default="*"), [])

    def _count(self, name: str, value: float) -> None:
        fresh = {"count": 0, "sum": 0.0, "first": value, "min": value, "max": value}
        known = self._statistics.setdefault(name, fresh)
        known.update(count=known["count"] + 1, sum=known["sum"] + value, last=value)
        # These pass over a NaN, unless all values are.
        known.update(
            min=float(np.fmin(known["min"], value)), max=float(np.fmax(known["max"], value))
        )


def _flat(values: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yields the values under names such as `val/acc`. A dict with a `_type` is one value."""
    for key, value in values.items():
        if value is None or (not prefix and key in _OWN_KEYS):
            continue
        if isinstance(value, dict) and "_type" not in value:
            yield from _flat(value, f"{prefix}{key}/")
        else:
            yield prefix + key, value


def _to_plot(value: Any, step: int, time: float) -> Plot | None:
    if isinstance(value, str):
        utf8 = masked_data(value).encode(errors="backslashreplace")
        return Text(step=step, time=time, utf8=np.frombuffer(utf8, np.uint8))
    if not (isinstance(value, dict) and value["_type"] == "histogram" and "bins" in value):
        return None
    counts, edges = (np.array(value.get(key), np.float64) for key in ("values", "bins"))
    require(counts.ndim == 1 and edges.shape == (len(counts) + 1,), "the bins must fit the counts")
    counts, edges = tidy_bins(counts, edges)
    return Histogram(step=step, time=time, counts=counts, edges=edges)
