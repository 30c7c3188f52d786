"""Works out whose hparams a file holds, in a folder that several jobs may have used.

`add_hparams` writes a file of its own, in its writer's folder or in one below. That file belongs to
the writer's file, which is the last one that the same process had opened by then.
"""

import functools
import math
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from google.protobuf.message import DecodeError
from tensorboard.compat.proto.event_pb2 import Event

from plotcast.importers.event_files.summaries import HPARAMS, to_hparams
from plotcast.importers.event_files.tfrecords import records
from plotcast.importers.logs import LogFile

# PyTorch names the host and the process, and tensorboardX only the host.
_PROCESS = re.compile(r"tfevents\.\d+\.(?:(.+?\.\d+)\.\d+)?")


class Opening(NamedTuple):
    """What the start of an event file shows."""

    time: float
    is_blank: bool
    hparams: dict[str, Any] | None
    """None unless the file has only what one call of `add_hparams` writes."""


@functools.lru_cache(maxsize=1 << 14)
def opening_of(file: LogFile) -> Opening:
    opened, hparams, metrics = math.inf, None, dict[str, int]()
    try:
        for event in (Event.FromString(data) for _, data in records(file, lambda _: None)):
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
    except (DecodeError, OSError):  # the conversion will say so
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
    """Leaves out a writer whose calls contradict each other, since each of those is a trial."""
    calls: dict[LogFile, list[dict[str, Any]]] = {}
    for file, writer in writers.items():
        calls.setdefault(writer, []).append(opening_of(file).hparams or {})
    return {writer: joined for writer, own in calls.items() if (joined := _joined(own)) is not None}


def contradict(one: Mapping[str, Any], other: Mapping[str, Any]) -> bool:
    """Tells whether they give a setting different values. A NaN equals itself here."""
    pairs = ((one[key], other[key]) for key in one.keys() & other.keys())
    return any(first != second and repr(first) != repr(second) for first, second in pairs)


def _joined(calls: Sequence[dict[str, Any]]) -> dict[str, Any] | None:
    joined: dict[str, Any] = {}
    for hparams in calls:
        if contradict(joined, hparams):
            return None
        joined |= hparams
    return joined
