"""What `resume=` means in W&B, with the recordings in the place of its server."""

import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from plotcast.integrations.wandb.errors import UsageError
from plotcast.publisher.run.recorded import own_files
from plotcast.recordings.read.finding import files_under

_CUT_OFF = ("failed", "killed", "interrupted")
_MODES = (None, False, True, "allow", "auto", "must", "never")


class Earlier(NamedTuple):
    """What a resumed run had when it stopped. A new run has the defaults."""

    id: str | None = None
    name: str | None = None
    next_step: int = 0
    config: dict[str, Any] = {}  # noqa: RUF012
    summary: dict[str, Any] = {}  # noqa: RUF012
    given: frozenset[str] = frozenset()
    """The keys that were put into its summary."""
    statistics: dict[str, dict[str, float]] = {}  # noqa: RUF012


def moment(text: str) -> tuple[str, int]:
    """Returns the run id and the step in the value of `resume_from=` or `fork_from=`."""
    if not (found := re.fullmatch(r"(.+)\?_step=(\d+)", text)):
        raise UsageError(f"a moment of a run is written 'ID?_step=200', not {text!r}")
    return found[1], int(found[2])


def look_back(
    resume: Any, run_id: str | None, name: str, places: list[str], until: int | None = None
) -> Earlier:
    """Finds the run to resume in the recordings at `places`, and reads it up to step `until`."""
    if resume not in _MODES:
        raise UsageError(f"resume= is 'allow', 'must', 'never' or 'auto', not {resume!r}")
    if resume == "must" and run_id is None:
        raise UsageError("resume='must' needs the id= of a run; `plotcast runs` lists them")
    if not resume or (run_id is None and resume in ("allow", "never")):
        return Earlier()
    from plotcast.reading.runs import runs  # It is slow to import, and few jobs resume.

    existing = [place for place in places if files_under(place)]
    known = sorted(runs(*map(Path, existing)), key=lambda run: run.started) if existing else []
    if run_id is None:  # Without an id, the user's last run here is resumed if it was cut off.
        own = own_files([file for place in existing for file in files_under(place)])
        own_ids = {run.id for run in runs(*map(Path, own))} if own else set()
        last = [run for run in known if run.name == name and run.id in own_ids][-1:]
        found = next((run for run in last if run.outcome in _CUT_OFF), None)
    else:
        found = next((run for run in known if run.id == run_id), None)
    if found and resume == "never":
        raise UsageError(f"resume='never', but the run {run_id!r} exists; choose another id")
    if found is None and resume == "must":
        where = " or ".join(places) or "any recording"
        raise UsageError(f"resume='must', but the run {run_id!r} is not in {where}; pass its dir=")
    return _read(found, until) if found else Earlier()


def _read(run: Any, until: int | None) -> Earlier:
    board = run.load()
    worker = board.workers()[0] if board.workers() else None
    last_steps, lasts, statistics = [-1], {}, {}
    for name in board.names(worker=worker):
        if board.kind(name, worker=worker) != "scalar":
            last_steps.append(board.latest(name, worker=worker).step)
            continue
        series = board.series(name, worker=worker)
        last_steps.append(int(series.steps.max(initial=-1)))
        if len(values := series.values if until is None else series.values[series.steps <= until]):
            lasts[name] = float(values[-1])
            extremes = {"min": np.fmin.reduce(values), "max": np.fmax.reduce(values)}
            counted = {"count": len(values), "sum": values.sum(), "first": values[0]}
            statistics[name] = {key: float(value) for key, value in (extremes | counted).items()}
    given = {name: value for name, value in run.summary.items() if lasts.get(name) != value}
    next_step = 1 + (max(last_steps) if until is None else until)
    summary = lasts if until is not None else lasts | given
    return Earlier(
        run.id, run.name, next_step, run.config, summary, frozenset(run.summary), statistics
    )
