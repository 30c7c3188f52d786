"""Works out which writer a file, a subfolder or a config belongs to, where jobs shared a folder.

One SummaryWriter makes more than one file. `add_scalars` makes a subfolder for each of its lines.
`add_hparams` makes a file of its own, in the writer's folder or in one below. Nothing in these
files names the writer. So a file of `add_hparams` is taken to belong to the last ordinary file that
the same process had opened by then, which is called the writer's file here.

If one writer gives the same setting different values, it ran a sweep, and each call is a trial and
a run of its own.
"""

import functools
import itertools
import math
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from google.protobuf.message import DecodeError

from plotcast.importers.event_files.reading import events_in, records
from plotcast.importers.event_files.summaries import HPARAMS, to_hparams
from plotcast.importers.logs import Log, LogFile
from plotcast.store.configs import Config

# PyTorch names the host and the process, and tensorboardX only the host.
_PROCESS = re.compile(r"tfevents\.\d+\.(?:(.+?\.\d+)\.\d+)?")

_FIRST_EVENTS = 8


class Opening(NamedTuple):
    """What the start of an event file shows."""

    time: float
    is_blank: bool
    """Whether the file has no values at all."""
    hparams: dict[str, Any] | None
    """The file's hparams, or None unless it has only what one call of `add_hparams` writes."""


@functools.lru_cache(maxsize=1 << 14)
def opening_of(file: LogFile) -> Opening:
    """Reads a file only as far as is needed to tell whether `add_hparams` wrote it."""
    opened, hparams, metrics = math.inf, None, dict[str, int]()
    try:
        for event in events_in(file):
            opened = event.wall_time if opened == math.inf else opened
            for value in event.summary.value:
                if value.tag.startswith(HPARAMS):
                    hparams = (hparams or {}) | to_hparams(value)
                    continue
                is_line = value.tag in metrics or event.step != next(
                    iter(metrics.values()), event.step
                )
                if hparams is None or is_line or not value.HasField("simple_value"):
                    return Opening(opened, False, None)
                metrics[value.tag] = event.step
    except (DecodeError, OSError):  # The conversion will report the damage.
        return Opening(opened, False, None)
    return Opening(opened, hparams is None, hparams)


def writers_files(files: Iterable[LogFile]) -> dict[LogFile, LogFile]:
    """Returns the writer's own file for each file of `add_hparams` that has one."""
    found: dict[LogFile, LogFile] = {}
    newest: dict[str | None, LogFile] = {}  # by process
    for file in sorted(files, key=lambda file: opening_of(file).time):
        named = _PROCESS.search(os.path.basename(file.path))
        process = named[1] if named else None
        if file.series == HPARAMS or opening_of(file).hparams is not None:
            if process in newest:
                found[file] = newest[process]
        elif not file.series:
            newest[process] = file
    return found


def settings_by_writer(writers: Mapping[LogFile, LogFile]) -> dict[LogFile, dict[str, Any]]:
    """Returns all hparams of each writer, except of one whose calls contradict each other."""
    calls: dict[LogFile, list[dict[str, Any]]] = {}
    for file, writer in writers.items():
        calls.setdefault(writer, []).append(opening_of(file).hparams or {})
    return {writer: joined for writer, own in calls.items() if (joined := _joined(own)) is not None}


def contradict(one: Mapping[str, Any], other: Mapping[str, Any]) -> bool:
    """Tells whether two sets of hparams give a setting different values. NaN equals NaN here."""
    pairs = ((one[key], other[key]) for key in one.keys() & other.keys())
    return any(first != second and repr(first) != repr(second) for first, second in pairs)


def _joined(calls: Sequence[dict[str, Any]]) -> dict[str, Any] | None:
    joined: dict[str, Any] = {}
    for hparams in calls:
        if contradict(joined, hparams):
            return None
        joined |= hparams
    return joined


def adopted_folders(
    parent: str, own: list[LogFile], below: dict[str, list[LogFile]]
) -> dict[str, list[LogFile]]:
    """Returns those of the folders `below` that belong to `parent`'s run, with their files.

    Folders whose hparams differ are trials, and so stay runs of their own. The exception is where
    each was made by a different one of the writers of `parent`'s `own` files.
    """
    found, with_hparams, configs = {}, {}, set()
    for folder, files in below.items():
        heads = [head for file in files if (head := _first_tags(file))]
        tags = {tag for head in heads for tag in head}
        if heads and all(next(iter(head)).startswith(HPARAMS) for head in heads):
            with_hparams[folder] = [file._replace(series=HPARAMS) for file in files]
            configs |= {config for head in heads for config in head.values() if config}
        elif len(tags) == 1 and (line := _line_name(os.path.relpath(folder, parent), *tags)):
            found[folder] = [file._replace(series=line) for file in files]
    if len(configs) < 2:
        return found | with_hparams
    writers = writers_files([*own, *(file for files in with_hparams.values() for file in files)])
    settled = {writer for writer in settings_by_writer(writers) if not opening_of(writer).is_blank}
    return found | {
        folder: files
        for folder, files in with_hparams.items()
        if all(writers.get(file) in settled for file in files)
    }


def has_only_version(file: LogFile) -> bool:
    """Tells whether a file has nothing but the record that a writer begins with."""
    first_two = itertools.islice(records(file, on_damage=lambda _: None), 2)
    return not _first_tags(file) and len(list(first_two)) == 1


def _line_name(folder: str, tag: str) -> str | None:
    """Returns the name of a line of `add_scalars`, or None if the folder was not made for that tag.

    PyTorch names the folder `a_b_train`, and tensorboardX names it `a/b/train`.
    """
    for start in (f"{tag.replace('/', '_')}_", f"{tag}/"):
        if folder.startswith(start):
            return f"{tag}/{folder.removeprefix(start)}"
    return None


@functools.lru_cache(maxsize=1 << 14)
def _first_tags(file: LogFile) -> dict[str, str]:
    """Returns the file's first tags, each with the hparams that it holds, as text."""
    try:
        events = itertools.islice(events_in(file), _FIRST_EVENTS)
        values = [value for event in events for value in event.summary.value]
        return {value.tag: repr(to_hparams(value) or "").strip("'") for value in values}
    except (DecodeError, OSError):  # The conversion will report the damage.
        return {}


def described_runs(log: Log, config: Config, runs: Mapping[str, Config]) -> set[str]:
    """Returns the runs that the config file beside the event files describes.

    `runs` has the hparams that each run began with, the oldest run first. The file has the settings
    of one start of a job. Another run gets them only if its own hparams show that it had the same.
    """
    settings = dict(_plain_settings(config, ""))
    fitting = {
        run: hparams
        for run, hparams in runs.items()
        if not contradict({key: settings[key] for key in _comparable(settings, hparams)}, hparams)
    }
    first = next(iter(runs), "")
    if _is_written_once(log):
        owners = [first] if first in fitting else []
    elif len(runs) == 1:
        return {first}
    else:
        owners = [run for run, hparams in fitting.items() if _comparable(settings, hparams)]
    if not owners or any(runs[run] != runs[owners[0]] for run in owners):
        return set()
    return {*owners, *(run for run in runs if runs[run] and runs[run] == runs[owners[0]])}


def _is_written_once(log: Log) -> bool:
    """Tells whether the config file is the first run's, and was not overwritten by later ones.

    Lightning's TensorBoardLogger keeps an hparams.yaml that exists, but its CSVLogger overwrites
    it.
    """
    names = [os.path.basename(file.path) for file in log.descriptions]
    has_csv = os.path.exists(os.path.join(log.directory, "metrics.csv"))
    return names == ["hparams.yaml"] and not has_csv


def _plain_settings(config: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    """Yields the settings that hparams can hold, with nested names joined as in Lightning."""
    for key, value in config.items():
        if isinstance(value, dict):
            yield from _plain_settings(value, f"{prefix}{key}/")
        elif isinstance(value, str | int | float):
            yield prefix + key, value


def _comparable(settings: Config, hparams: Config) -> list[str]:
    """Returns the shared keys, except those that are text in one and a number in the other.

    Those may still be the same value: YAML reads `1e-3` as text.
    """
    shared = settings.keys() & hparams.keys()
    return [
        key for key in shared if isinstance(settings[key], str) == isinstance(hparams[key], str)
    ]
