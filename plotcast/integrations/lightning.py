"""A logger for PyTorch Lightning and Fabric."""

import os
import sys
import time
import weakref
from argparse import Namespace
from collections.abc import Mapping
from importlib import import_module
from importlib.util import find_spec
from typing import Any, Literal

from plotcast.integrations._adapting import (
    LazyPublisher,
    Mute,
    adapter_api,
    log_settings,
    log_settings_at_close,
    share_names,
)
from plotcast.integrations._summary_methods import SummaryMethods
from plotcast.integrations.wandb import _media as media
from plotcast.integrations.wandb._media import Table
from plotcast.integrations.wandb._values import log_values
from plotcast.publisher.publisher import Publisher
from plotcast.publisher.run.ending import ending_of
from plotcast.support.stacks import frame_running, function_of

__all__ = ["PlotcastLogger"]


def _package() -> str:
    """Returns which of Lightning's two import names the job uses. Their classes do not mix."""
    if "lightning" not in sys.modules and "pytorch_lightning" in sys.modules:
        return "pytorch_lightning"
    return "lightning.pytorch" if find_spec("lightning") else "pytorch_lightning"


_loggers = import_module(f"{_package()}.loggers.logger")
_rank_zero_only = import_module(f"{_package()}.utilities").rank_zero_only
_Logger: Any = _loggers.Logger
_Callback: Any = import_module(_package()).Callback
_MUTE = Mute()
_KEY = "plotcast"
_CALLS = f"{_package()}.trainer.call"
# Each logger's Trainer. It is not kept on the logger, which is pickled for other ranks.
_trainers: "weakref.WeakKeyDictionary[Any, weakref.ref[Any]]" = weakref.WeakKeyDictionary()


class _RunMark(_Callback):  # type: ignore[misc]
    """Does what a logger has no hook for: it begins the run, tells the total, and saves the id."""

    def __init__(self, publisher: LazyPublisher) -> None:
        self.publisher = publisher

    def on_load_checkpoint(self, trainer: Any, module: Any, checkpoint: dict[str, Any]) -> None:
        if _KEY in checkpoint:
            self._begin(trainer)

    def on_fit_start(self, trainer: Any, module: Any) -> None:
        # FSDP and the like have yet to load their checkpoint, so one of the later hooks begins.
        if not trainer.strategy.restore_checkpoint_after_setup:
            self._begin(trainer)

    def on_sanity_check_start(self, trainer: Any, module: Any) -> None:
        self._begin(trainer)

    def on_fit_end(self, trainer: Any, module: Any) -> None:
        self._begin(trainer)

    def on_train_start(self, trainer: Any, module: Any) -> None:
        self._begin(trainer)
        # The loader has been set up by now, so asking for this does not touch the data.
        self.publisher.expect_steps(trainer.estimated_stepping_batches)

    def on_save_checkpoint(self, trainer: Any, module: Any, checkpoint: dict[str, Any]) -> None:
        # A Tuner saves and loads a checkpoint before the fit has a run.
        if trainer.is_global_zero and not self._starting_loggers(trainer):
            checkpoint.setdefault(_KEY, []).append(self.publisher.mark())

    def _begin(self, trainer: Any) -> None:
        for logger in self._starting_loggers(trainer):
            logger._begin(trainer)

    def _starting_loggers(self, trainer: Any) -> list["PlotcastLogger"]:
        loggers = (logger for logger in trainer.loggers if isinstance(logger, PlotcastLogger))
        return [
            own for own in loggers if own._publisher is self.publisher and own._phase == "starting"
        ]


class _WriterMethods(SummaryMethods):
    """The `add_…` methods that `experiment` gives a Publisher."""

    def __init__(self, publisher: Publisher) -> None:
        super().__init__()
        self._own: Publisher = weakref.proxy(publisher)

    def _open(self) -> Publisher:
        return self._own


class PlotcastLogger(_Logger):  # type: ignore[misc]
    """`Trainer(logger=PlotcastLogger())`. `run` is a name or a Publisher; `options` are a
    Publisher's. Lightning puts checkpoints under `save_dir/name/version`.
    """

    # The loggers in older checkpoints lack these attributes.
    _phase: Literal["idle", "starting", "fitting"] = "idle"
    """A fit is starting until it is known whether it resumes, and so which run it belongs to."""
    _has_checkpoint = False
    """The latest fit was given a checkpoint, which Lightning loads only after `setup`."""
    _held: dict[str, Any] | None = None
    """The settings that may belong to the last run or to the next."""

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
        """The run's name, made safe for the directory that Lightning names after it."""
        return self._name.replace(os.sep, "-").strip(".") or "run"

    @property
    def version(self) -> str | int:
        return self._version

    @property
    def save_dir(self) -> str | None:
        return self._save_dir

    @property
    def log_dir(self) -> str:
        """Where LightningCLI saves its config."""
        version = self._version if isinstance(self._version, str) else f"version_{self._version}"
        trainer = self._trainer()
        root = self._save_dir or (trainer.default_root_dir if trainer else os.getcwd())
        return os.path.join(root, self.name, version)

    @property
    def experiment(self) -> Any:
        """The Publisher, which gains the `add_…` methods of a SummaryWriter and the `log` of a W&B
        run, since modules call those. On other ranks than 0, its calls do nothing.
        """
        # Lightning asks for this before its `setup` hooks, and the logger gets no other notice.
        if function_of(caller := sys._getframe(1)) == (_CALLS, "_call_setup_hook"):
            trainer, fit = caller.f_locals["trainer"], getattr(caller.f_back, "f_locals", {})
            self._has_checkpoint = bool(path := fit.get("ckpt_path", ""))
            if self._meet(trainer) and path is None and not trainer.global_step:
                self._leave_last_run()
        elif self._phase == "starting" and self._has_checkpoint:
            self._leave_last_run()  # The next Publisher will join the checkpoint's run.
            adapter_api(self._publisher.get()).begin_setup()
        elif self._held and self._phase == "idle":
            self._add_settings(self._take_held())
        publisher = self._publisher.get() if _rank_zero_only.rank == 0 else _MUTE
        if "add_scalar" not in (own := vars(publisher)):
            methods = _WriterMethods(share_names(publisher))
            own |= {name: getattr(methods, name) for name in dir(methods) if name[:4] == "add_"}
        own["log"] = self._log
        return publisher

    def log_image(self, key: str, images: Any, step: int | None = None, **lists: Any) -> None:
        """This and the next take WandbLogger's arguments. `lists` have an entry for each item."""
        self._log_media(media.Image, key, images, step, lists)

    def log_audio(self, key: str, audios: Any, step: int | None = None, **lists: Any) -> None:
        self._log_media(media.Audio, key, audios, step, lists)

    def log_video(self, key: str, videos: Any, step: int | None = None, **lists: Any) -> None:
        self._log_media(media.Video, key, videos, step, lists)

    def log_table(
        self,
        key: str,
        columns: Any = None,
        data: Any = None,
        dataframe: Any = None,
        step: int | None = None,
    ) -> None:
        self._log({key: Table(columns, data, dataframe=dataframe)}, step)

    log_text = log_table

    def watch(
        self, model: Any, log: str | None = "gradients", log_freq: int = 100, log_graph: bool = True
    ) -> None:
        """Calls `Publisher.watch`, which always logs both weights and gradients."""
        if log is not None:
            self.experiment.watch(model, log_freq, start=self._step())

    def log_metrics(self, metrics: Mapping[str, Any], step: int | None = None) -> None:
        self.experiment.scalars(metrics, step)

    def log_hyperparams(self, params: Any, *args: Any, **kwargs: Any) -> None:
        settings = vars(params) if isinstance(params, Namespace) else dict(params or {})
        if self._phase == "fitting" or not self._publisher.may_go_on:
            self._add_settings(settings)
            return
        if self._held is None:
            self._held = {}
            log_settings_at_close(self._publisher.get(), self._settings, self._held)
        self._held |= settings

    def log_graph(self, model: Any, input_array: Any = None) -> None:
        """Draws no graph. It shows the logger its Trainer, in case `experiment` has not."""
        trainer = getattr(model, "_trainer", None)
        if trainer is not None and self._phase == "idle" and not trainer.state.stopped:
            is_fit = self._meet(trainer)
            if not is_fit and self._held:  # A test or prediction is of the last run.
                self._add_settings(self._take_held())
            elif is_fit and not trainer.strategy.restore_checkpoint_after_setup:
                self._begin(trainer)

    def finalize(self, status: str) -> None:
        """Lightning says "failed" while it handles any exception, even its own for SIGTERM.

        It says "finished" when Slurm is about to requeue the job, and else "success".
        """
        if status == "failed" and (
            handler := frame_running((_CALLS, "_interrupt"), sys._getframe())
        ):
            self._begin_failed(handler.f_locals["trainer"])
        trainer = self._trainer()
        if status == "failed":
            self._publisher.end_training(ending_of(sys.exc_info()[1] or RuntimeError("failed")))
        elif status == "finished":
            self._publisher.end_training(ending_of(KeyboardInterrupt("Slurm requeues the job")))
        elif self._phase != "starting" and (trainer is None or trainer.state.fn == "fit"):
            self._publisher.end_training()
        else:  # Neither a test nor a Tuner's search makes up for a failed fit.
            self._publisher.flush()
        self._phase = "idle"

    def _meet(self, trainer: Any) -> bool:
        """Notes that the Trainer is about to work, and returns whether it starts a fit here."""
        _trainers[self] = weakref.ref(trainer)
        marks = (callback for callback in trainer.callbacks if isinstance(callback, _RunMark))
        if not any(mark.publisher is self._publisher for mark in marks):
            trainer.callbacks.append(_RunMark(self._publisher))
        if not trainer.is_global_zero:  # A spawned rank has unpickled this logger, and not made it.
            self._publisher.watch_rank()
        elif trainer.state.fn == "fit":
            self._phase = "starting"
        return self._phase == "starting"

    def _leave_last_run(self) -> None:
        """Closes the last fit's run before the next fit's `setup` hooks can log into it."""
        if self._publisher.may_go_on:
            held, self._settings = self._take_held(), {}
            self._publisher.start_over()
            if held:
                self._add_settings(held)

    def _begin(self, trainer: Any) -> None:
        """Gives the starting fit its run: a new one, its checkpoint's, or the last one."""
        held, self._phase = self._take_held(), "fitting"
        loaded = getattr(trainer._checkpoint_connector, "_loaded_checkpoint", None) or {}
        if _KEY in loaded:
            has_left = self._publisher.continue_from(*loaded[_KEY])
        else:
            has_left = not (loaded or trainer.global_step) and self._publisher.start_over()
        if has_left:
            self._settings = {}
        if held:
            self._add_settings(held)
        adapter_api(self._publisher.get()).end_setup()
        self._publisher.begin_training()

    def _begin_failed(self, trainer: Any) -> None:
        """Gives a run to a fit that has failed before it had one, so that no other is blamed."""
        # If the ranks were spawned, the run is theirs and not this process's.
        has_spawned = hasattr(trainer.strategy.launcher, "_start_method")
        if trainer is not self._trainer() and not has_spawned:
            self._meet(trainer)
        if self._phase == "starting":
            self._begin(trainer)

    def _take_held(self) -> dict[str, Any]:
        """Returns the held settings, and empties the dict that a close would log."""
        held, self._held = self._held or {}, None
        taken = held.copy()
        held.clear()
        return taken

    def _add_settings(self, settings: Mapping[str, Any]) -> None:
        self._settings |= settings
        log_settings(self.experiment, self._settings)

    def _trainer(self) -> Any:
        return known() if (known := _trainers.get(self)) else None

    def _step(self) -> int:
        return int(trainer.global_step) if (trainer := self._trainer()) else 0

    def _log(self, data: Mapping[str, Any], step: int | None = None, commit: Any = None) -> None:
        if _rank_zero_only.rank == 0:
            log_values(self.experiment, data, self._step() if step is None else step)

    def _log_media(
        self, kind: Any, key: str, items: Any, step: int | None, lists: Mapping[str, Any]
    ) -> None:
        if _rank_zero_only.rank != 0:
            return
        try:
            rows = zip(items, *lists.values(), strict=True)
            made = [kind(item, **dict(zip(lists, own, strict=True))) for item, *own in rows]
        except (TypeError, ValueError) as error:
            adapter_api(self.experiment).reject(kind.kind, key, error)
        else:
            self._log({key: made}, step)


# The Trainer takes `log_dir` only from loggers of this class. From others it takes `save_dir`.
import_module(f"{_package()}.loggers").CSVLogger.register(PlotcastLogger)
