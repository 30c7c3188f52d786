"""Gives a tool's rows the shape of a plain table of metrics."""

import contextlib
from collections.abc import Callable
from typing import Any

from plotcast.importers.logs import Log, LogFile, in_head
from plotcast.importers.metric_logs.columns import key_of
from plotcast.importers.metric_logs.csv_rows import CsvHeader

Row = dict[str, Any]
Reshape = Callable[[Row], Row]

# MLflow's files have no header. The cells after the step name a data set, if the metric has one.
MLFLOW_HEADER = CsvHeader(" ", 0, [], ["timestamp", "value", "step", *[""] * 64])

RAY_BOOKKEEPING = {
    *("checkpoint_dir_name", "should_checkpoint", "done", "trial_id", "experiment_id", "date"),
    *("experiment_tag", "pid", "hostname", "node_ip", "time_since_restore", "warmup_time"),
    *("iterations_since_restore", "timesteps_since_restore"),
}
# In the order of pycocotools' `stats`.
_COCO = {
    12: ["AP", "AP50", "AP75", "APs", "APm", "APl", "AR1", "AR10", "AR100", "ARs", "ARm", "ARl"],
    10: ["AP", "AP50", "AP75", "APm", "APl", "AR", "AR50", "AR75", "ARm", "ARl"],  # of keypoints
}


def reshaper(log: Log, file: LogFile) -> Reshape | None:
    """Returns the function that reshapes this file's rows, or None if they need no change.

    The function may keep state, so it must be given each row once, in order.
    """
    if log.tool in ("mlflow", "dvclive"):
        return lambda row: _one_series(row, file.series)
    if log.tool == "sb3" and file.series:
        return _Episodes(file)
    return {"ray": _ray_tune, "mmengine": _mmengine, "detr": _detr}.get(log.tool)


def _one_series(row: Row, name: str) -> Row:
    """Puts a row into long form, since the metric may itself be called `epoch` or `time`."""
    by_key = {key_of(column): cell for column, cell in row.items()}
    own = key_of(name.rpartition("/")[2])
    shaped = {
        "step": by_key.get("step"),
        "timestamp": by_key.get("timestamp"),
        "value": by_key.get("value", by_key.get(own)),
    }
    if shaped["value"] is None:  # It has another heading, so it is read as any table is.
        return row
    return {"name": name} | {key: cell for key, cell in shaped.items() if cell is not None}


class _Episodes:
    """Reshapes an SB3 monitor, which has a row for each episode. The step is their total length."""

    def __init__(self, file: LogFile) -> None:
        started = in_head(file, rb't_start"+: *\d+\.?\d*')
        self._started = float(started.rpartition(b":")[2]) if started else None
        self._worker, self._steps = file.series, 0

    def __call__(self, row: Row) -> Row:
        shaped = {(key if (key := c.lower()) in "rlt" else c): cell for c, cell in row.items()}
        # A row whose length cannot be read gets no step, and is reported for that.
        with contextlib.suppress(KeyError, ValueError, OverflowError):
            self._steps += int(float(shaped["l"].replace(",", ".")))
            shaped |= {"step": self._steps, "worker": self._worker}
            if self._started is not None:
                shaped["timestamp"] = self._started + float(shaped["t"].replace(",", "."))
        return shaped


def _ray_tune(row: Row) -> Row:
    return {
        column: cell
        for column, cell in row.items()
        if column.lower() not in RAY_BOOKKEEPING and not column.lower().startswith("config/")
    }


def _mmengine(row: Row) -> Row:
    """Renames the timers of validation rows, which would otherwise mix with those of training."""
    if not row.keys().isdisjoint(("iter", "lr", "loss")):
        return row
    return {f"val/{c}" if c in ("time", "data_time") else c: cell for c, cell in row.items()}


def _detr(row: Row) -> Row:
    """Gives each number in a list of COCO's statistics a column of its own."""
    shaped: Row = {}
    for column, cell in row.items():
        if "coco_eval" in column and isinstance(cell, list):
            names = _COCO.get(len(cell)) or [str(number) for number in range(len(cell))]
            shaped |= {f"{column}/{name}": score for name, score in zip(names, cell, strict=True)}
        else:
            shaped[column] = cell
    return shaped
