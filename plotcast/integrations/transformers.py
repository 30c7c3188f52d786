"""A callback for the Trainer of Transformers. Importing it allows `report_to="plotcast"`."""

from collections.abc import Mapping
from typing import Any

from transformers import TrainerCallback
from transformers.integrations import INTEGRATION_TO_CALLBACK

from plotcast.integrations._adapting import LazyPublisher, log_settings
from plotcast.publisher.publisher import Publisher

__all__ = ["PlotcastCallback"]

_SECRET_ENDINGS = ("_token", "_key")
_KEY = "plotcast"


class PlotcastCallback(TrainerCallback):  # type: ignore[misc]
    """`Trainer(callbacks=[PlotcastCallback()])`. `run` is a name or a Publisher, by default the
    `run_name`; `options` are a Publisher's.
    """

    def __init__(self, run: "str | Publisher | None" = None, **options: Any) -> None:
        self._publisher = LazyPublisher(run, options)

    @property
    def publisher(self) -> Publisher:
        return self._publisher.get()

    def on_train_begin(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        if not state.is_world_process_zero:
            self._publisher.watch_rank()
            return
        settings = args.to_dict().items()
        shown = {name: value for name, value in settings if not name.endswith(_SECRET_ENDINGS)}
        shown |= state.trial_params or {}  # a search may also vary what only the model reads
        if state.global_step == 0:
            self._publisher.start_over()
        else:
            saved = state.stateful_callbacks.get(_KEY, {}).get("run")
            self._publisher.continue_from(saved, default_run=args.run_name)
            self._publisher.mark(state.global_step + 1)  # settled, since the arguments may differ
        log_settings(self._open(args), shown)
        self._publisher.begin_training()
        self._publisher.expect_steps(state.max_steps)
        # The Trainer saves this with each checkpoint, in trainer_state.json.
        state.stateful_callbacks[_KEY] = {"run": self._publisher.mark(state.global_step + 1)}

    def on_log(
        self, args: Any, state: Any, control: Any, logs: Mapping[str, Any] | None = None, **_: Any
    ) -> None:
        if not state.is_world_process_zero:
            return
        publisher, row = self._open(args), {}
        for key, value in (logs or {}).items():
            if isinstance(value, str):
                publisher.text(_series_name(key), value, state.global_step)
            elif value is not None:
                row[_series_name(key)] = value
        publisher.scalars(row, state.global_step)

    def on_predict(
        self, args: Any, state: Any, control: Any, metrics: Mapping[str, Any], **_: Any
    ) -> None:
        self.on_log(args, state, control, metrics)

    def on_train_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self._publisher.end_training()

    def _open(self, args: Any) -> Publisher:
        return self._publisher.get(default_run=args.run_name)


INTEGRATION_TO_CALLBACK[_KEY] = PlotcastCallback


def _series_name(key: str) -> str:
    """Returns the name that the Trainer's own TensorBoard callback gives."""
    phase, _, rest = key.partition("_")
    return f"{phase}/{rest}" if phase in ("eval", "test") and rest else f"train/{key}"
