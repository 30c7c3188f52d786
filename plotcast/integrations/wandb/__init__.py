"""A stand-in for `wandb`, which needs no such package, account or network."""

import enum
import os
import sys
from typing import TYPE_CHECKING, Any

from plotcast.integrations._adapting import AmendedPublisher, Mute, adapter_api, sync_writers
from plotcast.integrations.wandb import errors, plot, util
from plotcast.integrations.wandb._config import Config, file_defaults, settings_of, sweep_parameters
from plotcast.integrations.wandb._media import Audio, Histogram, Html, Image, Object3D, Table, Video
from plotcast.integrations.wandb._media import Undrawn as _Undrawn
from plotcast.integrations.wandb._resuming import Earlier, look_back, moment
from plotcast.integrations.wandb._run import Run
from plotcast.integrations.wandb._settings import Settings, resolve_settings
from plotcast.integrations.wandb._unkept import FROM_DISK, Artifact, once, remote, unkept
from plotcast.integrations.wandb.errors import CommError, Error, UsageError
from plotcast.publisher import launchers
from plotcast.publisher.compiling import untraced
from plotcast.publisher.options import script_name
from plotcast.recordings.places import DEFAULT_DIRECTORY
from plotcast.store.configs import merged
from plotcast.support import environment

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
    """Stands for `config` and `summary` before `init`, and raises on any use."""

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
    """Starts a run, which is named `name`, or else for its project."""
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
        run._finish(adapter_api(run.publisher).leave)
    values = {
        key: value
        for key, value in settings_of(config).items()
        if key not in (config_exclude_keys or ()) and key in (config_include_keys or [key])
    }
    started = _start_run(resolved, file_defaults(resolved) | values)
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


@untraced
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
    """Does nothing, since in W&B it only chooses among backends."""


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


def _start_run(settings: Settings, config: dict[str, Any]) -> Run:
    """Makes the Publisher, and fills in the run's name and id in `settings`."""
    name = str(settings.run_name or environment.text("run") or settings.project or script_name())
    run_id = settings.run_id or environment.text("id")
    swept = sweep_parameters(settings)
    config = merged(config, swept)
    if settings.mode == "disabled" or environment.flag("disable"):
        settings.run_name, settings.run_id = name, run_id or util.generate_id()
        return Run(Mute(), settings, config, Earlier(), _forget, swept)
    record = environment.text("record")
    if record is None and settings.root_dir:
        record = os.path.join(settings.root_dir, DEFAULT_DIRECTORY)
    places = list(filter(None, (record or DEFAULT_DIRECTORY, environment.text("resume_from"))))
    origin = {"project": settings.project, "entity": settings.entity, "sweep": settings.sweep_id}
    amendments: dict[str, Any] = {
        "shares_names": True,
        "origin": tuple((key, str(value)) for key, value in origin.items() if value),
    }
    if settings.resume_from:
        run_id, step = moment(settings.resume_from)
        earlier = look_back("must", run_id, name, places, until=step)
        amendments["purge_step"] = step + 1
    elif settings.fork_from:
        once.warn("fork", "a run with fork_from= starts at that step, without the earlier values")
        earlier = Earlier(next_step=moment(settings.fork_from)[1] + 1)
    else:
        earlier = look_back(settings.resume, run_id and str(run_id), name, places)
        amendments["replaces_nothing"] = earlier.id is not None
    # Each `init` is a new run. But the ranks of a job share one, whose id plotcast derives.
    run_id = earlier.id or run_id or (None if launchers.world_size() > 1 else util.generate_id())
    settings.run_id = run_id and str(run_id)
    settings.run_name = name if settings.run_name else earlier.name or name
    grouping = {"group": settings.run_group, "job_type": settings.run_job_type}
    grouping = {key: value for key, value in grouping.items() if value}
    publisher = AmendedPublisher(
        settings.run_name,
        amendments,
        id=settings.run_id,
        config=config | ({"wandb_run": grouping} if grouping else {}),
        tags=settings.run_tags,
        record=record,
    )
    before = {key: value for key, value in earlier.config.items() if key != "wandb_run"}
    return Run(publisher, settings, before | config, earlier, _forget, swept)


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
