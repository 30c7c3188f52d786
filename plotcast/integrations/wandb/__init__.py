"""A stand-in for `wandb`, which needs no such package, account or network."""

import enum
import os
import sys
from typing import TYPE_CHECKING, Any

from plotcast.integrations._syncing import sync_writers
from plotcast.integrations.wandb import errors, plot, util
from plotcast.integrations.wandb._config import Config, file_defaults, settings_of
from plotcast.integrations.wandb._media import Audio, Histogram, Html, Image, Object3D, Video
from plotcast.integrations.wandb._media import Undrawn as _Undrawn
from plotcast.integrations.wandb._run import Run
from plotcast.integrations.wandb._settings import Settings, resolve_settings
from plotcast.integrations.wandb._starting import start_run
from plotcast.integrations.wandb._tables import Table
from plotcast.integrations.wandb._unkept import FROM_DISK, Artifact, once, remote, unkept
from plotcast.integrations.wandb.errors import CommError, Error, UsageError

__all__ = [
    "AlertLevel",
    "Api",
    "Artifact",
    "Audio",
    "CommError",
    "Config",
    "Error",
    "Histogram",
    "Html",
    "Image",
    "Object3D",
    "Run",
    "Settings",
    "Table",
    "UsageError",
    "Video",
    "alert",
    "config",
    "define_metric",
    "errors",
    "finish",
    "init",
    "log",
    "log_artifact",
    "login",
    "plot",
    "run",
    "save",
    "summary",
    "unwatch",
    "util",
    "watch",
]
__version__ = "0.32.0"  # of the W&B whose calls it has; scripts compare this

_REINITS = (None, False, True, "default", "return_previous", "finish_previous", "create_new")


class AlertLevel(enum.Enum):
    INFO = "INFO"
    WARN = "WARN"
    ERROR = "ERROR"


class _NoRun:
    """`config` and `summary` before `init`."""

    def __getattr__(self, name: str, *_: Any) -> Any:
        if str(name).startswith("_"):
            raise AttributeError(name)
        raise Error("call wandb.init() before using wandb.config or wandb.summary")

    __getitem__ = __setitem__ = __setattr__ = __getattr__


run: Run | None = None
config: Any = _NoRun()
summary: Any = _NoRun()


def init(
    entity: str | None = None,
    project: str | None = None,
    dir: Any = None,
    id: str | None = None,
    name: str | None = None,
    notes: str | None = None,
    tags: Any = None,
    config: Any = None,
    config_exclude_keys: Any = None,
    config_include_keys: Any = None,
    allow_val_change: Any = None,
    group: str | None = None,
    job_type: str | None = None,
    mode: str | None = None,
    force: Any = None,
    reinit: Any = None,
    resume: Any = None,
    resume_from: str | None = None,
    fork_from: str | None = None,
    save_code: Any = None,
    tensorboard: Any = None,
    sync_tensorboard: Any = None,
    monitor_gym: Any = None,
    settings: Any = None,
    anonymous: Any = None,
    magic: Any = None,
) -> Run:
    """The run is named `name`, or else for its project."""
    resolved = resolve_settings(
        settings,
        entity=entity,
        project=project,
        root_dir=dir,
        mode=mode,
        reinit=reinit,
        run_id=id,
        run_name=name,
        run_notes=notes,
        run_tags=tags,
        run_group=group,
        run_job_type=job_type,
        resume=resume,
        resume_from=resume_from,
        fork_from=fork_from,
    )
    if (reinit := resolved.reinit) not in _REINITS:
        raise UsageError(f"reinit= is one of {', '.join(map(str, _REINITS[3:]))}, not {reinit!r}")
    if reinit in (None, "default"):
        reinit = "ipykernel" in sys.modules
    if run is not None and run.pid == os.getpid() and reinit != "create_new":
        if reinit in (False, "return_previous"):
            once.warn("reinit", "wandb.init() returns the run that is open; finish() it first")
            return run
        run._finish(run.publisher._core.leave)
    values = {
        key: value
        for key, value in settings_of(config).items()
        if key not in (config_exclude_keys or ()) and key in (config_include_keys or [key])
    }
    started = start_run(resolved, file_defaults(resolved) | values, _forget)
    if (tensorboard or sync_tensorboard) and not started.disabled:
        sync_writers(started.publisher, started.config)
        if "plotcast.integrations.tensorboard" not in sys.modules:
            once.warn(
                "sync",
                "sync_tensorboard= takes only what plotcast's SummaryWriter logs; import that "
                "from plotcast.integrations.tensorboard",
            )
    if reinit != "create_new":
        globals().update(run=started, config=started.config, summary=started.summary)
    return started


def finish(exit_code: int | None = None, quiet: Any = None) -> None:
    if run is not None:
        run.finish(exit_code)


def log(data: Any, step: Any = None, commit: bool | None = None, sync: Any = None) -> None:
    (run or _current("log")).log(data, step, commit)


def define_metric(*arguments: Any, **options: Any) -> Any:
    return _current("define_metric").define_metric(*arguments, **options)


def watch(*arguments: Any, **options: Any) -> None:
    _current("watch").watch(*arguments, **options)


def unwatch(models: Any = None) -> None:
    _current("unwatch").unwatch(models)


def alert(title: str, text: str, level: Any = None, wait_duration: Any = None) -> None:
    _current("alert").alert(title, text)


def login(*_: Any, **__: Any) -> bool:
    """There is no account, so the key is not looked at."""
    return True


def require(*_: Any, **__: Any) -> None:
    """It chooses among W&B's backends."""


setup = teardown = require
join = finish
save = unkept("save", "saved files")
log_artifact = unkept("log_artifact", "artifacts")
log_model = link_model = unkept("log_model", "artifacts")
restore = remote("restore", FROM_DISK)
use_artifact = remote("use_artifact", FROM_DISK)
use_model = remote("use_model", FROM_DISK)
Api = remote("Api", "plotcast.runs() reads the runs that are recorded here")
sweep = remote("sweep", "start the trials yourself, or with Ray Tune")
agent = remote("agent", "start the trials yourself, or with Ray Tune")
Plotly = Molecule = Graph = plot_table = _Undrawn


def _current(call: str) -> Run:
    if run is None:
        raise Error(f"call wandb.init() before wandb.{call}()")
    return run


def _forget(finished: Run) -> None:
    if finished is run:
        globals().update(run=None, config=_NoRun(), summary=_NoRun())


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        raise AttributeError(f"plotcast's stand-in for wandb has no {name!r}; see docs/wandb.md")
