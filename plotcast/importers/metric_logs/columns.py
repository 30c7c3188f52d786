"""Guesses the role of a column, such as the step or the time, from its heading alone."""

import re
from collections.abc import Iterable
from typing import NamedTuple

# Headings are listed in order of preference, and as `key_of` spells them.
_STEPS = (
    *("step", "globalstep", "trainerglobalstep", "trainglobalstep", "steps", "iteration"),
    *("iter", "iterations", "trainingiteration", "update", "updates", "epoch", "epochs"),
    "timetotaltimesteps",
)
# These may as well be metrics or settings, so their cells have to show that they are steps.
_LIKELY_STEPS = (
    *("globalsteps", "trainstep", "trainingstep", "numupdates", "itr", "totaltimesteps"),
    *("misctotaltimesteps", "timestepstotal", "numtimesteps", "timesteps", "totalenvinteracts"),
)
_TOTALS = ("steps", "iterations", "updates", "epochs")
_TIMES = ("walltime", "timestamp", "time", "datetime", "date")
NAMES = ("name", "tag", "metric", "key", "metricname", "variable")
_PHASES = ("split", "phase", "stage", "mode")

# These are labels. They count only where they tell apart rows that have the same step.
RUN_NAMES = ("runname", "runid", "runuuid", "trialname", "trialid")
RANKS = ("rank", "globalrank", "workerid", "localrank")
PREFIXES = (*_PHASES, *NAMES[1:])
LABELS = (*RUN_NAMES, "experiment", "model", "trial", "seed", "fold", *RANKS, *PREFIXES)


class Roles(NamedTuple):
    """The heading of the column that has each role, or None.

    A table in long form has a `name` and a `value` column in place of a column for each metric.
    """

    step: str | None
    time: str | None
    run: str | None
    worker: str | None
    phase: str | None
    name: str | None
    value: str | None


def find_roles(columns: Iterable[str]) -> Roles:
    by_key = _by_key(columns)

    def first(*keys: str) -> str | None:
        return next((by_key[key] for key in keys if key in by_key), None)

    name = first(*NAMES)
    value = first("value") or (name and first("metricvalue"))
    return Roles(
        step=first(*_STEPS, *_LIKELY_STEPS),
        time=first(*_TIMES),
        run=first("run"),
        worker=first("worker"),
        phase=first(*_PHASES),
        name=value and name,
        value=value,
    )


def step_columns(columns: Iterable[str]) -> list[str]:
    """Returns the columns that may hold the step, the likeliest first."""
    by_key = _by_key(columns)
    return [by_key[key] for key in (*_STEPS, *_LIKELY_STEPS) if key in by_key]


def is_step(column: str) -> bool:
    return key_of(column) in _STEPS


def is_epoch(column: str) -> bool:
    return key_of(column).startswith("epoch")


def may_be_total(column: str) -> bool:
    """Tells whether a heading such as `epochs` may as well be a setting: how many there will be."""
    return key_of(column) in _TOTALS


def key_of(column: str) -> str:
    """Returns a heading in lower case and without punctuation, for comparing."""
    return re.sub(r"[\W_]+", "", column.lower())


def _by_key(columns: Iterable[str]) -> dict[str, str]:
    return {key_of(column): column for column in reversed(list(columns))}
