"""Recognises the folder that a tool, such as MLflow or Ray Tune, has made for one run.

Each tool has a function that takes a Folder, and returns None if the folder is not that tool's.
"""

import contextlib
import functools
import math
import os
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from plotcast.importers.descriptions import read_yaml
from plotcast.importers.logs import Log, LogFile, existing, in_head
from plotcast.recordings.read.finding import DEEPEST, folders_under

_CONFIGS = ("hparams.yaml", "params.yaml", "params.json", "args.yaml", "args.json")
_CHECKPOINT = re.compile(r"checkpoint-(\d+)")
_STATE = "trainer_state.json"
_FIRST_ENTRY = rb'"log_history":\s*\[\s*\{[^}]*\}'


class Folder(NamedTuple):
    """A directory, with the files that were listed in it."""

    path: str
    run: str
    """The name that a run in this folder gets from its path."""
    files: dict[str, str]
    """The path of each file, by its name in lower case."""
    is_named: bool = True
    """Whether the user named this very folder, as opposed to one above it."""

    @classmethod
    def of(cls, path: str, run: str, paths: list[str]) -> "Folder":
        return cls(path, run, {os.path.basename(file).lower(): file for file in paths})

    def having(self, *names: str) -> tuple[LogFile, ...]:
        """Returns those of the named files that exist, in the order of `names`."""
        return tuple(existing(self.files[name] for name in names if name in self.files))

    @property
    def configs(self) -> tuple[LogFile, ...]:
        return self.having(*_CONFIGS)


class ToolLogs(NamedTuple):
    """What was recognised in a tool's folder."""

    logs: tuple[Log, ...]
    """The runs in the folder. There is none if the tool has marked its run as deleted."""
    below: tuple[str, ...] = ()
    """The folders that belong to these runs, and so are not searched for more."""


def richer_than_events(folder: Folder) -> ToolLogs | None:
    """Recognises the tools whose own files say more than the event files beside them."""
    return _first(folder, _mlflow, _ray_tune, _dvclive)


def richer_than_tables(folder: Folder) -> ToolLogs | None:
    """Recognises the tools whose files are read only where a folder has no event files."""
    return _first(folder, _transformers, _mmengine, _stable_baselines3, _detr)


def _first(folder: Folder, *finders: Callable[[Folder], ToolLogs | None]) -> ToolLogs | None:
    return next(filter(None, (find(folder) for find in finders)), None)


def _files_below(folder: Folder, *names: str, suffix: str = "") -> Iterator[LogFile]:
    """Yields the files under a subfolder. Each one's path from there is the name of its series."""
    root, closed = os.path.join(folder.path, *names), list[str]()

    def series(path: str) -> str:
        name = os.path.relpath(path, root)
        return name[: len(name) - len(suffix)]

    for _, paths in folders_under(root, DEEPEST, lambda _, path: closed.append(path)):
        yield from existing((path for path in paths if path.lower().endswith(suffix)), series)
    # A folder that cannot be listed is yielded too, so that the failure to read it is reported.
    yield from existing(closed)


@functools.lru_cache(maxsize=1 << 16)  # A viewer lists the same files again and again.
def _meta(file: LogFile) -> dict[str, object]:
    """Returns the content of MLflow's meta.yaml, or nothing if it cannot be parsed."""
    with contextlib.suppress(Exception):  # it may be half written, or any other program's
        return dict(read_yaml(file.read()))
    return {}


def _mlflow(folder: Folder) -> ToolLogs | None:
    if not (metas := folder.having("meta.yaml")) or "experiment_id" not in (meta := _meta(*metas)):
        return None
    if "model_id" in meta or meta.get("lifecycle_stage") == "deleted":
        return ToolLogs((), (folder.path,))
    if not (run_id := meta.get("run_id") or meta.get("run_uuid")):
        return None
    run = str(meta.get("run_name") or run_id)
    with contextlib.suppress(OSError):
        experiment = _meta(LogFile.at(os.path.join(folder.path, os.pardir, "meta.yaml")))
        run = f"{experiment['name']}/{run}" if "name" in experiment else run
    metrics, params = _files_below(folder, "metrics"), _files_below(folder, "params")
    log = Log("csv", run, folder.path, tuple(metrics), (*metas, *params), "mlflow")
    return ToolLogs((log,), (folder.path,))


def _ray_tune(folder: Folder) -> ToolLogs | None:
    results = folder.having("result.json", "progress.csv")[:1]
    if not (results and "params.json" in folder.files):
        return None
    if "params.pkl" not in folder.files and not in_head(results[0], b"training.iteration"):
        return None
    is_json = results[0].path.lower().endswith(".json")
    described = folder.having("params.json", "error.txt")
    log = Log("json" if is_json else "csv", folder.run, folder.path, results, described, "ray")
    return ToolLogs((log,))


def _dvclive(folder: Folder) -> ToolLogs | None:
    if not os.path.isdir(os.path.join(folder.path, "plots", "metrics")):
        return None
    if not (files := tuple(_files_below(folder, "plots", "metrics", suffix=".tsv"))):
        return None
    described = folder.having("params.yaml", "metrics.json")
    log = Log("csv", folder.run, folder.path, files, described, "dvclive")
    return ToolLogs((log,), (os.path.join(folder.path, "plots"),))


def _transformers(folder: Folder) -> ToolLogs | None:
    """Finds the trainer_state.json of Hugging Face's Trainer, in the folder or its checkpoints.

    Each saved state has the history up to its step, so the one with the highest step has all of it.
    States whose histories begin differently are of other trainings that used the same folder.
    """
    if _CHECKPOINT.fullmatch(os.path.basename(folder.path)) and not folder.is_named:
        return None  # The folder above it has a richer log of the same run.
    try:
        names = os.listdir(folder.path)
    except FileNotFoundError:
        return None
    checkpoints = [os.path.join(folder.path, name) for name in names if _CHECKPOINT.fullmatch(name)]
    paths = (os.path.join(place, _STATE) for place in (folder.path, *checkpoints))
    trainings: dict[bytes | None, list[LogFile]] = {}
    for state in sorted(existing(filter(os.path.isfile, paths)), key=_step_of, reverse=True):
        # A state that was saved before anything was logged does not say which training it is of.
        beginning = in_head(state, _FIRST_ENTRY) or next(iter(trainings), None)
        trainings.setdefault(beginning and b"".join(beginning.split()), []).append(state)
    logs: list[Log] = []
    for states in trainings.values():
        places = [os.path.dirname(state.path) for state in states]
        holders = [*places, folder.path] if len(trainings) == 1 else places
        arguments = existing(os.path.join(place, "training_args.bin") for place in holders)[:1]
        if logs:  # Its first checkpoint stands for it, so that its id stays as it goes on.
            place = next((path for path in reversed(places) if path in checkpoints), states[0].path)
            run, described = f"{folder.run}/{os.path.basename(place)}", tuple(arguments)
        else:
            place, run, described = folder.path, folder.run, (*folder.configs, *arguments)
        logs.append(Log("json", run, place, (states[0],), described, "transformers"))
    return ToolLogs(tuple(logs), tuple(checkpoints)) if logs else None


def _step_of(state: LogFile) -> float:
    """Returns the step of a Trainer's state. If neither folder nor file gives one, it is last."""
    if checkpoint := _CHECKPOINT.fullmatch(os.path.basename(os.path.dirname(state.path))):
        return int(checkpoint[1])
    given = in_head(state, rb'"global_step": *\d+')
    return int(given.rpartition(b":")[2]) if given else math.inf


def _mmengine(folder: Folder) -> ToolLogs | None:
    is_vis_data = os.path.basename(os.path.abspath(folder.path)) == "vis_data"
    if not (is_vis_data and (files := folder.having("scalars.json"))):
        return None
    run = folder.run.removesuffix("/vis_data")
    return ToolLogs((Log("json", run, folder.path, files, folder.having("config.py"), "mmengine"),))


def _stable_baselines3(folder: Folder) -> ToolLogs | None:
    tables = folder.having("progress.csv", "progress.json")[:1]
    progress = [file for file in tables if in_head(file, b"time.total.timesteps")]
    monitors = existing(
        (path for name, path in folder.files.items() if name.endswith("monitor.csv")),
        lambda path: os.path.basename(path).lower().removesuffix("monitor.csv").rstrip(".") or "0",
    )
    monitors = [file for file in monitors if in_head(file, b"t_start")]
    if not (progress or monitors):
        return None
    is_json = any(file.path.lower().endswith(".json") for file in progress)
    files = (*progress, *monitors)
    log = Log("json" if is_json else "csv", folder.run, folder.path, files, folder.configs, "sb3")
    return ToolLogs((log,))


def _detr(folder: Folder) -> ToolLogs | None:
    for file in folder.having("log.txt"):
        if in_head(file, rb'^\W{0,4}\{[^\n]*"epoch"'):
            return ToolLogs((Log("json", folder.run, file.path, (file,), folder.configs, "detr"),))
    return None
