"""W&B's Run, over a Publisher.

Stored checkpoints may hold a pickled Run, which names `_inherit` here, `Settings` and `Earlier`, or
its `Config`. These must stay in their modules.
"""

import functools
import os
import sys
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import msgspec

from plotcast.errors import RecordingError
from plotcast.inputs.configs import to_tags
from plotcast.inputs.secrets import masked_text
from plotcast.inputs.values import label_text, to_name
from plotcast.integrations._adapting import adapter_api
from plotcast.integrations.wandb._config import Config
from plotcast.integrations.wandb._history import History
from plotcast.integrations.wandb._metrics import Definition, Metrics, Summary
from plotcast.integrations.wandb._resuming import Earlier
from plotcast.integrations.wandb._settings import Settings
from plotcast.integrations.wandb._unkept import FROM_DISK, remote, unkept
from plotcast.integrations.wandb.errors import UsageError
from plotcast.publisher.compiling import untraced
from plotcast.publisher.model_watch import ModelWatch
from plotcast.publisher.publisher import Publisher
from plotcast.recordings.edits import change_edit
from plotcast.recordings.places import make_directory
from plotcast.store.attributes import Edit
from plotcast.support import notices
from plotcast.support.files import file_stem

_WATCHED_PARTS = {"weights": "parameters", "gradients": "gradients"}


class Run:
    """What `init` returns. `publisher` is its Publisher."""

    url = project_url = sweep_url = None

    def __init__(
        self,
        publisher: Publisher,
        settings: Settings,
        config: Mapping[str, Any],
        earlier: Earlier,
        on_finish: Callable[["Run"], None],
        locked: Collection[str] = (),
    ) -> None:
        self.publisher, self.settings, self._on_finish = publisher, settings, on_finish
        self.project, self.entity = settings.project or "uncategorized", settings.entity or ""
        self.group, self.job_type = settings.run_group or "", settings.run_job_type or ""
        self.resumed, self.starting_step = earlier.id is not None, earlier.next_step
        self.disabled, self.offline = settings.mode == "disabled", True
        self.start_time, self.pid = time.time(), os.getpid()
        self.config = Config(config, publisher.set_config, locked)
        self.sweep_id = settings.sweep_id
        self._metrics = Metrics(publisher, earlier)
        self._history = History(publisher, self._metrics, earlier.next_step)
        self.summary = Summary(self._metrics, self._history)
        self._watches: list[tuple[int, ModelWatch]] = []
        self._is_finished = False
        self.notes = settings.run_notes

    @property
    def id(self) -> str:
        return self.settings.run_id or self.publisher.id

    @property
    def step(self) -> int:
        """The step that the next `log` writes to."""
        return self._history.step

    @property
    def path(self) -> str:
        return "/".join(filter(None, (self.entity, self.project, self.id)))

    @functools.cached_property
    def dir(self) -> str:
        """A directory for the script's own files. plotcast neither reads nor deletes them."""
        root = os.path.abspath(self.settings.root_dir or ".")
        path = os.path.join(root, "wandb", f"run-{file_stem(self.id)}", "files")
        os.makedirs(path, exist_ok=True)
        return path

    @property
    def name(self) -> str:
        return str(self.settings.run_name)

    @name.setter
    def name(self, name: str) -> None:
        self.settings.run_name = to_name(name, "a run's name")
        self._edit(lambda edit: msgspec.structs.replace(edit, name=name))

    @property
    def notes(self) -> Any:
        return self.settings.run_notes

    @notes.setter
    def notes(self, notes: Any) -> None:
        self.settings.run_notes = notes
        if notes:
            self._edit(
                lambda edit: msgspec.structs.replace(edit, note=masked_text(label_text(notes)))
            )

    @property
    def tags(self) -> tuple[str, ...]:
        return to_tags(self.settings.run_tags)

    @tags.setter
    def tags(self, tags: Sequence[str]) -> None:
        changes = dict.fromkeys(self.tags, False) | dict.fromkeys(to_tags(tags), True)
        self.settings.run_tags = tags
        self._edit(lambda edit: msgspec.structs.replace(edit, tags=edit.tags | changes))

    @untraced
    def log(
        self,
        data: Mapping[str, Any],
        step: Any = None,
        commit: bool | None = None,
        sync: Any = None,
    ) -> None:
        if not isinstance(data, Mapping):
            raise TypeError(f"log() takes a dict of names and values, not {type(data).__name__}")
        if self._is_finished:
            raise UsageError("this run is finished; call wandb.init() for a new one")
        if not self.disabled:
            self._history.log(data, step, commit)

    def define_metric(
        self,
        name: str,
        step_metric: Any = None,
        step_sync: bool | None = None,
        hidden: bool | None = None,
        summary: str | None = None,
        goal: str | None = None,
        overwrite: bool | None = None,
    ) -> Definition:
        """`hidden` has no effect."""
        return self._metrics.define(name, step_metric, step_sync, summary, goal, overwrite)

    def watch(
        self,
        models: Any,
        criterion: Any = None,
        log: str | None = "gradients",
        log_freq: int = 1000,
        idx: int | None = None,
        log_graph: bool = False,
    ) -> None:
        """`log_freq` counts the optimizer's steps."""
        if log not in ("gradients", "parameters", "all", None):
            raise ValueError(f"log= is 'gradients', 'parameters', 'all' or None, not {log!r}")
        api = adapter_api(self.publisher)
        for number, model in enumerate(_listed(models), len(self._watches) if idx is None else idx):
            if log is not None and not api.options.disabled:
                graph = f"graph_{number}" if number else ""
                logger = _WatchLogger(self.publisher, self._history, log, graph)
                watch = api.watch(logger, model, log_freq, graph or "model", 0)
                self._watches.append((id(model), watch))

    def unwatch(self, models: Any = None) -> None:
        for model, watch in self._watches:
            if models is None or model in map(id, _listed(models)):
                watch.remove()

    def alert(self, title: str, text: str, level: Any = None, wait_duration: Any = None) -> None:
        caller = sys._getframe(1)
        while caller.f_back and caller.f_globals.get("__name__", "").startswith(__package__ or ""):
            caller = caller.f_back
        adapter_api(self.publisher).alert(f"{title}: {text}", self.step, caller)

    def finish(self, exit_code: int | None = None, quiet: Any = None) -> None:
        if exit_code is None:
            self._finish(self.publisher.close)
        else:
            error = sys.exc_info()[1] or SystemExit(exit_code)
            self._finish(lambda: adapter_api(self.publisher).close(error if exit_code else None))

    def get_url(self) -> None:
        return None

    def mark_preempting(self) -> None:
        """Does nothing. In W&B it has a sweep requeue the run, which here is up to the launcher."""

    save = unkept("save", "saved files")
    log_code = unkept("log_code", "saved files")
    log_artifact = link_artifact = unkept("log_artifact", "artifacts")
    upsert_artifact = finish_artifact = unkept("log_artifact", "artifacts")
    log_model = link_model = unkept("log_model", "artifacts")
    restore = remote("restore", FROM_DISK)
    use_artifact = remote("use_artifact", FROM_DISK)
    use_model = remote("use_model", FROM_DISK)

    def __enter__(self) -> "Run":
        self.publisher.__enter__()
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self._finish(functools.partial(self.publisher.__exit__, kind, error, trace))

    def __reduce__(self) -> tuple[Any, ...]:
        """In another process, the copy logs as a worker of the same run."""
        earlier = Earlier(next_step=self.step)
        settings = Settings(**vars(self.settings) | {"run_notes": None})
        return _inherit, (self.publisher, settings, dict(self.config), earlier)

    def _finish(self, close: Callable[[], None]) -> None:
        if not self._is_finished:
            self._is_finished = True
            close()
            self._on_finish(self)

    def _edit(self, change: Callable[[Edit], Edit]) -> None:
        options = adapter_api(self.publisher).options
        if options.record and not options.disabled:
            try:
                make_directory(options.record)
                change_edit([options.record], self.id, change)
            except (OSError, ValueError, RecordingError) as error:
                notices.warn(f"cannot keep the run's name, tags or notes: {error}")


class _WatchLogger:
    """Logs what plotcast's own `watch` sees, under W&B's names and at the run's step."""

    def __init__(self, publisher: Publisher, history: History, log: str, graph: str) -> None:
        self._publisher, self._history, self._log, self._graph = publisher, history, log, graph

    def histogram(self, name: str, values: Any, step: Any) -> None:
        _, part, parameter = name.split("/", 2)
        if self._log in ("all", _WATCHED_PARTS[part]):
            own = f"{_WATCHED_PARTS[part]}/{self._graph}{parameter}"
            self._publisher.histogram(own, values, self._history.step)

    def scalars(self, values: Mapping[str, Any], step: Any) -> None:
        self._publisher.scalars(values, self._history.step)

    def table(self, name: str, table: Any, step: Any, *, columns: Any) -> None:
        self._publisher.table(name, table, self._history.step, columns=columns)


def _inherit(publisher: Publisher, settings: Settings, config: Any, earlier: Earlier) -> Run:
    return Run(publisher, settings, config, earlier, lambda _: None)


def _listed(models: Any) -> Sequence[Any]:
    return models if isinstance(models, list | tuple) else [models]
