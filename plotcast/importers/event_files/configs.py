"""Decides which of a folder's runs the config file beside their event files describes."""

import os
from collections.abc import Iterator, Mapping
from typing import Any

from plotcast.importers.event_files.hparams import contradict
from plotcast.importers.logs import Log
from plotcast.store.configs import Config


def described_runs(log: Log, config: Config, runs: Mapping[str, Config]) -> set[str]:
    """`runs` has the hparams that each run began with, the oldest run first.

    The file has the settings of one start of a job. Another run gets them only if its own hparams
    show that it had the same.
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
    """Lightning's TensorBoardLogger keeps an hparams.yaml that exists. Its CSVLogger does not."""
    names = [os.path.basename(file.path) for file in log.descriptions]
    has_csv = os.path.exists(os.path.join(log.directory, "metrics.csv"))
    return names == ["hparams.yaml"] and not has_csv


def _plain_settings(config: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    """Names nested settings as Lightning does in hparams."""
    for key, value in config.items():
        if isinstance(value, dict):
            yield from _plain_settings(value, f"{prefix}{key}/")
        elif isinstance(value, str | int | float):
            yield prefix + key, value


def _comparable(settings: Config, hparams: Config) -> list[str]:
    """Text in one and a number in the other may be one value, as YAML's `1e-3` is."""
    shared = settings.keys() & hparams.keys()
    return [
        key for key in shared if isinstance(settings[key], str) == isinstance(hparams[key], str)
    ]
