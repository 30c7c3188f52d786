"""A callback for Ray Tune and Ray Train."""

import contextlib
import inspect
import os
import pickle
from collections.abc import Mapping
from importlib import import_module
from typing import Any

from ray.tune.logger import LoggerCallback

from plotcast.importers.metric_logs.tool_rows import RAY_BOOKKEEPING
from plotcast.integrations._adapting import adapter_api, run_named, share_names
from plotcast.integrations.wandb._values import log_values
from plotcast.publisher.publisher import Publisher
from plotcast.recordings.places import DEFAULT_DIRECTORY
from plotcast.support import environment

__all__ = ["PlotcastCallback"]

_LEFT_OUT = {*RAY_BOOKKEEPING, "config", "timestamp", "training_iteration"}


def _train_bases() -> tuple[Any, ...]:
    """Returns Ray Train's internal callbacks, since its public one is not told of a run's end.

    Train before version 2 has none, and uses Tune's.
    """
    try:
        own = import_module("ray.train.v2._internal.execution.callback")
    except ImportError:
        return ()
    return own.ControllerCallback, own.ReportCallback


class PlotcastCallback(LoggerCallback, *_train_bases()):  # type: ignore[misc]
    """`RunConfig(callbacks=[PlotcastCallback()])`. Each trial is a run with its config. `run` is
    their name, by default the experiment's; `options` are a Publisher's.
    """

    def __init__(self, run: str | None = None, **options: Any) -> None:
        if not isinstance(run, str | None) or "id" in options:
            raise TypeError(
                "each trial is a run of its own, so give a name, and no Publisher or id"
            )
        inspect.signature(Publisher).bind(**options)  # a typo shows now, not in the first trial
        record = options.get("record", environment.text("record"))
        if record is None and environment.flag("auto_record", default=True):
            record = DEFAULT_DIRECTORY
        # It runs in Ray's own process and directory, whose stack and load are not the trial's.
        place = record and os.path.abspath(os.path.expanduser(record))
        self._options = {"worker": 0, "stacks": False, "system": False, **options, "record": place}
        self._run = run
        self._publishers: dict[str, Publisher] = {}
        self._train_id, self._reports = "", 0

    def log_trial_start(self, trial: Any) -> None:
        self._of_trial(trial).set_config(trial.config)  # a scheduler may have changed it

    def log_trial_result(self, iteration: int, trial: Any, result: Mapping[str, Any]) -> None:
        own = {name: value for name, value in result.items() if name not in _LEFT_OUT}
        log_values(self._of_trial(trial), own, result.get("training_iteration"))

    def log_trial_end(self, trial: Any, failed: bool = False) -> None:
        self._of_trial(trial)
        self._close(trial.trial_id, _error_of(trial) if failed else None)

    def on_experiment_end(self, trials: Any, **info: Any) -> None:
        for run_id in list(self._publishers):
            self._close(run_id, KeyboardInterrupt("the experiment ended before this trial"))

    def after_controller_start(self, train_run_context: Any) -> None:
        self._train_id, name = train_run_context.run_id[:12], train_run_context.run_config.name
        self._open(self._train_id, name).set_config(train_run_context.train_loop_config)

    def after_report(self, training_report: Any = None, metrics: Any = (), **_: Any) -> None:
        self._reports += 1
        log_values(self._publishers[self._train_id], metrics[0] or {}, self._reports)

    def after_controller_finish(self, result: Any) -> None:
        self._close(self._train_id, result.error)

    def before_controller_abort(self) -> None:
        self._close(self._train_id, KeyboardInterrupt("the run was aborted"))

    def _of_trial(self, trial: Any) -> Publisher:
        return self._open(trial.trial_id, trial.storage.experiment_dir_name)

    def _open(self, run_id: str, name: str | None) -> Publisher:
        if run_id not in self._publishers:
            publisher = Publisher(self._run or run_named(name), id=run_id, **self._options)
            self._publishers[run_id] = share_names(publisher)
        return self._publishers[run_id]

    def _close(self, run_id: str, error: BaseException | None) -> None:
        if publisher := self._publishers.pop(run_id, None):
            # Ray wraps a task's exception in one of its own.
            adapter_api(publisher).close(getattr(error, "cause", None) or error)


def _error_of(trial: Any) -> BaseException:
    """Returns the exception of a failed trial, from the file that this process has just written.

    The trial's own getter reads a copy of that file, which is not there yet.
    """
    with contextlib.suppress(Exception), open(trial.pickled_error_file, "rb") as file:
        if isinstance(error := pickle.load(file), BaseException):
            return error
    return RuntimeError("the trial failed; Ray's error.txt says why")
