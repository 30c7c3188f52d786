"""A callback for Keras 3, on any backend."""

import contextlib
import math
import weakref
from collections.abc import Mapping
from typing import Any

import numpy as np
from keras.callbacks import Callback

from plotcast.inputs.values import flatten, to_float, to_numbers
from plotcast.integrations._adapting import LazyPublisher
from plotcast.publisher.publisher import Publisher

__all__ = ["PlotcastCallback"]

_Logs = Mapping[str, Any] | None
_MARK = "_plotcast_"
# Each callback's models. They are not kept on the callback, which may be pickled.
_fitted: "weakref.WeakKeyDictionary[Any, weakref.WeakSet[Any]]" = weakref.WeakKeyDictionary()


class PlotcastCallback(Callback):  # type: ignore[misc]
    """`model.fit(callbacks=[PlotcastCallback()])`. `run` is a name or a Publisher; `options` are a
    Publisher's. Steps count batches, of which each `every`-th is logged; with None, only epochs.
    """

    def __init__(
        self, run: "str | Publisher | None" = None, *, every: int | None = 1, **options: Any
    ) -> None:
        super().__init__()
        if every is not None and (not hasattr(every, "__index__") or every < 1):
            raise ValueError(f"every must be a whole number from 1, or None, not {every!r}")
        self._publisher, self._every = LazyPublisher(run, options), every
        self._step = self._epoch_start = self._logged_step = 0
        self._is_fitting = False

    @property
    def publisher(self) -> Publisher:
        return self._publisher.get()

    def on_train_begin(self, logs: _Logs = None) -> None:
        """A model that was loaded with its optimizer continues its lines."""
        optimizer = getattr(self.model, "optimizer", None)
        done = _batches_done(optimizer)
        own_name, _, saved = str(getattr(optimizer, "name", "")).partition(_MARK)
        # A model that is compiled again, as for fine-tuning, has a new optimizer and goes on.
        is_same_model = self.model in _fitted.setdefault(self, weakref.WeakSet())
        _fitted[self].add(self.model)
        if done == 0 and not is_same_model and self._publisher.start_over():
            self._step = 0
        elif done > 0:
            if self._publisher.continue_from(_from_name(saved)):
                self._step = 0
            self._publisher.mark(done + 1)  # settled, since the number of epochs may differ
        self.publisher.set_config(self._settings(optimizer, own_name))
        if optimizer is not None:
            # A saved model has no room for a callback's state, but it keeps its optimizer's name.
            name, run_id = self._publisher.mark(done + 1)
            optimizer.name = f"{own_name}{_MARK}{name}_{run_id.encode().hex()}"
        self._step = self._logged_step = max(self._step, done)
        self._is_fitting = True
        self._publisher.begin_training()

    def on_epoch_begin(self, epoch: int, logs: _Logs = None) -> None:
        self._epoch_start = self._step
        if (params := self.params or {}).get("epochs") and params.get("steps"):
            self._publisher.expect_steps(self._step + (params["epochs"] - epoch) * params["steps"])

    def on_train_batch_end(self, batch: int, logs: _Logs = None) -> None:
        # Keras may call this late, and from several threads.
        step = self._epoch_start + batch + 1
        self._step = max(self._step, step)
        if self._every and step >= self._logged_step + self._every:
            self._logged_step = step
            self._log("batch", logs, step)

    def on_epoch_end(self, epoch: int, logs: _Logs = None) -> None:
        logs = logs or {}
        held_out = {key: value for key, value in logs.items() if key.startswith("val_")}
        self._log("train", {key: logs[key] for key in logs if key not in held_out}, self._step)
        self._log("val", {key[4:]: value for key, value in held_out.items()}, self._step)

    def on_test_end(self, logs: _Logs = None) -> None:
        if not self._is_fitting:
            self._log("test", logs, self._step)
            self._publisher.flush()

    def on_train_end(self, logs: _Logs = None) -> None:
        self._is_fitting = False
        self._publisher.end_training()

    def _settings(self, optimizer: Any, name: str) -> dict[str, Any]:
        settings: dict[str, Any] = {
            key: (self.params or {}).get(key) for key in ("epochs", "steps")
        }
        settings["loss"] = getattr(self.model, "loss", None)
        with contextlib.suppress(Exception):  # a custom optimizer or schedule may have no config
            settings["optimizer"] = optimizer.get_config() | {"name": name}
            if isinstance(rate := settings["optimizer"]["learning_rate"], float):
                settings["optimizer"]["learning_rate"] = float(str(np.float32(rate)))  # as typed
        return settings

    def _log(self, phase: str, logs: _Logs, step: int) -> None:
        row = {}
        for name, value in flatten(logs or {}, f"{phase}/"):
            if math.prod(getattr(value, "shape", ())) > 1:  # a score for each class
                self.publisher.bars(name, to_numbers(value).ravel(), step=step)
            else:
                row[name] = value
        self.publisher.scalars(row, step)


def _batches_done(optimizer: Any) -> int:
    """`iterations` counts updates, of which there are fewer when gradients are accumulated."""
    variables = getattr(getattr(optimizer, "inner_optimizer", optimizer), "variables", ())
    counters = (variable for variable in variables if variable.name == "iteration")
    return next((int(to_float(counter.numpy())) for counter in counters), 0)


def _from_name(saved: str) -> list[str] | None:
    name, _, digits = saved.partition("_")
    with contextlib.suppress(ValueError):
        return [name, bytes.fromhex(digits).decode()] if digits else None
    return None
