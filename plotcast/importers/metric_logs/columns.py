"""Which column of a metric log is which."""

import re
from collections.abc import Iterable
from typing import NamedTuple

# In order of preference, and without case or punctuation.
_STEPS = (
    *("step", "globalstep", "trainerglobalstep", "trainglobalstep", "steps", "iteration"),
    *("iter", "iterations", "trainingiteration", "update", "updates", "epoch", "epochs"),
)
_TIMES = ("walltime", "timestamp", "time", "datetime", "date")
_NAMES = ("name", "tag", "metric", "key")
_PHASES = ("split", "phase", "stage", "mode")


class Roles(NamedTuple):
    step: str | None
    time: str | None
    run: str | None
    worker: str | None
    phase: str | None
    name: str | None
    value: str | None


def find_roles(columns: Iterable[str]) -> Roles:
    by_key = {_key(column): column for column in reversed(list(columns))}

    def first(*keys: str) -> str | None:
        return next((by_key[key] for key in keys if key in by_key), None)

    value = first("value")
    return Roles(
        step=first(*_STEPS),
        time=first(*_TIMES),
        run=first("run"),
        worker=first("worker"),
        phase=first(*_PHASES),
        name=value and first(*_NAMES),
        value=value,
    )


def is_epoch(column: str) -> bool:
    return _key(column).startswith("epoch")


def _key(column: str) -> str:
    return re.sub(r"[\W_]+", "", column.lower())
