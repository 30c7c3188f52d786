"""A logger for PyTorch Lightning and Fabric."""

import os
import sys
import time
from argparse import Namespace
from collections.abc import Mapping
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from plotcast.integrations._adapting import LazyPublisher, Mute, log_settings
from plotcast.publisher.publisher import Publisher

__all__ = ["PlotcastLogger"]


def _package() -> str:
    """Lightning has two import names, whose classes do not mix."""
    if "lightning" not in sys.modules and "pytorch_lightning" in sys.modules:
        return "pytorch_lightning"
    return "lightning.pytorch" if find_spec("lightning") else "pytorch_lightning"


_loggers = import_module(f"{_package()}.loggers.logger")
_rank_zero_only = import_module(f"{_package()}.utilities").rank_zero_only
_Logger: Any = _loggers.Logger
_Callback: Any = import_module(_package()).Callback
_MUTE = Mute()
_KEY = "plotcast"


class _RunMark(_Callback):  # type: ignore[misc]
    """A logger has no say in checkpoints, so this callback saves the run's id for it."""

    def __init__(self, publisher: LazyPublisher) -> None:
        self.publisher = publisher

    def on_save_checkpoint(self, trainer: Any, module: Any, checkpoint: dict[str, Any]) -> None:
        if trainer.is_global_zero:
            checkpoint.setdefault(_KEY, []).append(self.publisher.mark())


class PlotcastLogger(_Logger):  # type: ignore[misc]
    """`Trainer(logger=PlotcastLogger())`. `run` is a name or a Publisher; `options` are a
    Publisher's. Lightning puts checkpoints under `save_dir/name/version`.
    """

    def __init__(
        self,
        run: "str | Publisher | None" = None,
        *,
        save_dir: "str | os.PathLike[str] | None" = None,
        version: str | int | None = None,
        **options: Any,
    ) -> None:
        super().__init__()
        self._publisher = LazyPublisher(run, options)
        self._name = run if isinstance(run, str) else "lightning_logs"
        self._save_dir = None if save_dir is None else os.fspath(save_dir)
        self._version = time.strftime("%Y%m%d-%H%M%S") if version is None else version
        self._settings: dict[str, Any] = {}

    @property
    def name(self) -> str:
        """Lightning makes a directory of it."""
        return self._name.replace(os.sep, "-").strip(".") or "run"

    @property
    def version(self) -> str | int:
        return self._version

    @property
    def save_dir(self) -> str | None:
        return self._save_dir

    @property
    def experiment(self) -> Publisher:
        """The Publisher, for images and the rest. On other ranks than 0, its calls do nothing."""
        return self._publisher.get() if _rank_zero_only.rank == 0 else _MUTE

    def log_metrics(self, metrics: Mapping[str, Any], step: int | None = None) -> None:
        self.experiment.scalars(metrics, step)

    def log_hyperparams(self, params: Any, *args: Any, **kwargs: Any) -> None:
        self._settings |= vars(params) if isinstance(params, Namespace) else dict(params or {})
        log_settings(self.experiment, self._settings)

    def log_graph(self, model: Any, input_array: Any = None) -> None:
        """It draws no graph. This is where a Trainer shows itself, before its first step."""
        if (trainer := getattr(model, "_trainer", None)) is None:
            return
        marks = (each for each in trainer.callbacks if isinstance(each, _RunMark))
        if not any(each.publisher is self._publisher for each in marks):
            trainer.callbacks.append(_RunMark(self._publisher))
        loaded = getattr(trainer._checkpoint_connector, "_loaded_checkpoint", None) or {}
        if trainer.is_global_zero and trainer.state.fn == "fit":
            for saved in loaded.get(_KEY, ()):
                self._publisher.continue_from(saved)

    def finalize(self, status: str) -> None:
        """It stays open, since `test` may follow `fit`."""
        self._publisher.flush()
