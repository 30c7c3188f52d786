"""Finds the folders that `add_scalars` and `add_hparams` make below their writer's own."""

import functools
import itertools
import os

from google.protobuf.message import DecodeError
from tensorboard.compat.proto.event_pb2 import Event

from plotcast.importers.event_files.hparams import opening_of, settings_by_writer, writers_files
from plotcast.importers.event_files.summaries import HPARAMS, to_hparams
from plotcast.importers.event_files.tfrecords import records
from plotcast.importers.logs import LogFile

_FIRST_RECORDS = 8


def adopted(
    parent: str, own: list[LogFile], below: dict[str, list[LogFile]]
) -> dict[str, list[LogFile]]:
    """Those of the folders `below` that belong to `parent`'s run, with their files.

    Folders with hparams that differ are trials, and so stay runs of their own, unless each was
    made by another of the writers that logged the files `own`.
    """
    found, with_hparams, configs = {}, {}, set()
    for folder, files in below.items():
        heads = [head for file in files if (head := _head(file))]
        tags = {tag for head in heads for tag in head}
        if heads and all(next(iter(head)).startswith(HPARAMS) for head in heads):
            with_hparams[folder] = [file._replace(series=HPARAMS) for file in files]
            configs |= {config for head in heads for config in head.values() if config}
        elif len(tags) == 1 and (line := _line(os.path.relpath(folder, parent), *tags)):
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


def is_blank(file: LogFile) -> bool:
    return not _head(file) and len(list(_first_records(file))) == 1


def _line(folder: str, tag: str) -> str | None:
    """PyTorch names the folder `a_b_train`, and tensorboardX `a/b/train`."""
    for start in (f"{tag.replace('/', '_')}_", f"{tag}/"):
        if folder.startswith(start):
            return f"{tag}/{folder.removeprefix(start)}"
    return None


def _first_records(file: LogFile) -> "itertools.islice[tuple[int, bytes]]":
    return itertools.islice(records(file, lambda _: None), _FIRST_RECORDS)


@functools.lru_cache(maxsize=1 << 14)
def _head(file: LogFile) -> dict[str, str]:
    """Its first tags, each with the hparams that it holds."""
    try:
        events = [Event.FromString(data) for _, data in _first_records(file)]
        values = [value for event in events for value in event.summary.value]
        return {each.tag: repr(to_hparams(each) or "").strip("'") for each in values}
    except (DecodeError, OSError):  # the conversion will say so
        return {}
