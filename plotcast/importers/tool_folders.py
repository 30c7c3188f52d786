"""Recognises the folder that a tool has made for one run."""

import contextlib
import functools
import math
import os
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from plotcast.importers.descriptions import read_yaml
from plotcast.importers.logs import Log, LogFile, existing
from plotcast.recordings.read.finding import DEEPEST, folders_under

_CONFIGS = ("hparams.yaml", "params.yaml", "params.json", "args.yaml", "args.json")
_CHECKPOINT = re.compile(r"checkpoint-(\d+)")
_STATE = "trainer_state.json"
_FIRST_ENTRY = rb'"log_history":\s*\[\s*\{[^}]*\}'
_HEAD_BYTES = 1 << 16


class Folder(NamedTuple):
    path: str
    run: str
    """The name that its place gives a run."""
    files: dict[str, str]
    """Their paths, by their names in lower case."""
    is_named: bool = True
    """By the user, rather than found below what was named."""

    @classmethod
    def of(cls, path: str, run: str, paths: list[str]) -> "Folder":
        return cls(path, run, {os.path.basename(each).lower(): each for each in paths})

    def having(self, *names: str) -> tuple[LogFile, ...]:
        return tuple(existing(self.files[name] for name in names if name in self.files))

    @property
    def configs(self) -> tuple[LogFile, ...]:
        return self.having(*_CONFIGS)


class Found(NamedTuple):
    logs: tuple[Log, ...]
    """It is empty for a run that the tool has deleted."""
    below: tuple[str, ...] = ()
    """The folders that are part of it."""


def richer_than_events(folder: Folder) -> Found | None:
    return _first(folder, _mlflow, _ray_tune, _dvclive)


def richer_than_tables(folder: Folder) -> Found | None:
    return _first(folder, _transformers, _mmengine, _stable_baselines3, _detr)


@functools.lru_cache(maxsize=1 << 16)  # a viewer looks again and again
def in_head(file: LogFile, pattern: bytes) -> bytes | None:
    """What `pattern` first matches near the file's start, in any letter case, and in UTF-16 too."""
    with contextlib.suppress(OSError), open(file.path, "rb") as stream:
        head = stream.read(_HEAD_BYTES).replace(b"\0", b"")
        return found[0] if (found := re.search(pattern, head, re.IGNORECASE | re.M)) else None
    return None


def _first(folder: Folder, *finders: Callable[[Folder], Found | None]) -> Found | None:
    return next(filter(None, (find(folder) for find in finders)), None)


def _files_below(folder: Folder, *names: str, suffix: str = "") -> Iterator[LogFile]:
    """Each with its path from there as the name of its series."""
    root, closed = os.path.join(folder.path, *names), list[str]()

    def series(path: str) -> str:
        name = os.path.relpath(path, root)
        return name[: len(name) - len(suffix)]

    for _, paths in folders_under(root, DEEPEST, lambda _, path: closed.append(path)):
        yield from existing((path for path in paths if path.lower().endswith(suffix)), series)
    yield from existing(closed)  # reading them fails, so they are not missed in silence


@functools.lru_cache(maxsize=1 << 16)  # a viewer looks again and again
def _meta(file: LogFile) -> dict[str, object]:
    with contextlib.suppress(Exception):  # it may be half written, or any other program's
        return dict(read_yaml(file.read()))
    return {}


def _mlflow(folder: Folder) -> Found | None:
    if not (metas := folder.having("meta.yaml")) or "experiment_id" not in (meta := _meta(*metas)):
        return None
    if "model_id" in meta or meta.get("lifecycle_stage") == "deleted":
        return Found((), (folder.path,))
    if not (run_id := meta.get("run_id") or meta.get("run_uuid")):
        return None
    run = str(meta.get("run_name") or run_id)
    with contextlib.suppress(OSError):
        experiment = _meta(LogFile.at(os.path.join(folder.path, os.pardir, "meta.yaml")))
        run = f"{experiment['name']}/{run}" if "name" in experiment else run
    metrics, params = _files_below(folder, "metrics"), _files_below(folder, "params")
    log = Log("csv", run, folder.path, tuple(metrics), (*metas, *params), "mlflow")
    return Found((log,), (folder.path,))


def _ray_tune(folder: Folder) -> Found | None:
    results = folder.having("result.json", "progress.csv")[:1]
    if not (results and "params.json" in folder.files):
        return None
    if "params.pkl" not in folder.files and not in_head(results[0], b"training.iteration"):
        return None
    is_json = results[0].path.lower().endswith(".json")
    described = folder.having("params.json", "error.txt")
    log = Log("json" if is_json else "csv", folder.run, folder.path, results, described, "ray")
    return Found((log,))


def _dvclive(folder: Folder) -> Found | None:
    if not os.path.isdir(os.path.join(folder.path, "plots", "metrics")):
        return None
    if not (files := tuple(_files_below(folder, "plots", "metrics", suffix=".tsv"))):
        return None
    described = folder.having("params.yaml", "metrics.json")
    log = Log("csv", folder.run, folder.path, files, described, "dvclive")
    return Found((log,), (os.path.join(folder.path, "plots"),))


def _transformers(folder: Folder) -> Found | None:
    """Each saved state has the history up to its step, so the one with the highest has all of it.

    States whose histories begin differently are of other trainings that used the same folder.
    """
    if _CHECKPOINT.fullmatch(os.path.basename(folder.path)) and not folder.is_named:
        return None  # the folder above it has something richer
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
    return Found(tuple(logs), tuple(checkpoints)) if logs else None


def _step_of(state: LogFile) -> float:
    """A state that is outside any checkpoint, and does not give its step, is the final one."""
    if checkpoint := _CHECKPOINT.fullmatch(os.path.basename(os.path.dirname(state.path))):
        return int(checkpoint[1])
    given = in_head(state, rb'"global_step": *\d+')
    return int(given.rpartition(b":")[2]) if given else math.inf


def _mmengine(folder: Folder) -> Found | None:
    is_vis_data = os.path.basename(os.path.abspath(folder.path)) == "vis_data"
    if not (is_vis_data and (files := folder.having("scalars.json"))):
        return None
    run = folder.run.removesuffix("/vis_data")
    return Found((Log("json", run, folder.path, files, folder.having("config.py"), "mmengine"),))


def _stable_baselines3(folder: Folder) -> Found | None:
    tables = folder.having("progress.csv", "progress.json")[:1]
    progress = [each for each in tables if in_head(each, b"time.total.timesteps")]
    monitors = existing(
        (path for name, path in folder.files.items() if name.endswith("monitor.csv")),
        lambda path: os.path.basename(path).lower().removesuffix("monitor.csv").rstrip(".") or "0",
    )
    monitors = [each for each in monitors if in_head(each, b"t_start")]
    if not (progress or monitors):
        return None
    is_json = any(each.path.lower().endswith(".json") for each in progress)
    files = (*progress, *monitors)
    log = Log("json" if is_json else "csv", folder.run, folder.path, files, folder.configs, "sb3")
    return Found((log,))


def _detr(folder: Folder) -> Found | None:
    for file in folder.having("log.txt"):
        if in_head(file, rb'^\W{0,4}\{[^\n]*"epoch"'):
            return Found((Log("json", folder.run, file.path, (file,), folder.configs, "detr"),))
    return None
