"""Recordings of long jobs, made by the real writer without taking that long."""

import math
import os
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

import msgspec
import numpy as np

from plotcast.plots.series import POINT, Points
from plotcast.recordings.write.backlog import Rows, Waiting
from plotcast.recordings.write.file import OpenFile
from plotcast.store.attributes import Attribute, Ending, Membership
from plotcast.store.identity import Identity
from plotcast.store.liveness import Presence
from plotcast.store.tally import Tally
from plotcast.support.ids import new_id

BEGAN = 1.79e9
WEEK = 7 * 24 * 3600


def names_of(count: int) -> list[str]:
    return ["train/loss", "val/acc", *(f"layer/{number}" for number in range(count - 2))]


def curves(names: Sequence[str], steps: int, period: float, seed: int = 0) -> dict[str, Points]:
    """Noisy float32 values. Steps take `period` seconds ± 5%, and each call has its own time."""
    rng, series = np.random.default_rng(seed), {}
    times = BEGAN + np.cumsum(rng.normal(period, period / 20, steps))
    for name in names:
        points = series[name] = np.empty(steps, POINT)
        points["step"], points["time"] = np.arange(steps), times
        trend = rng.uniform(0.5, 2) / np.sqrt(np.arange(1, steps + 1))
        points["value"] = (trend * rng.lognormal(0, 0.1, steps)).astype(np.float32)
        times = times + rng.uniform(1e-6, 1e-5, steps)
    return series


def record(
    directory: str | os.PathLike[str],
    series: dict[str, Points],
    steps_per_write: int = 1,
) -> str:
    """As the recorder's thread does it, round by round. Returns the file's path."""
    own, steps = new_id(), len(next(iter(series.values())))
    identity = Identity(id=own, run="job", worker="0", launch=own, host="h", pid=1, started=BEGAN)
    told = {
        "membership": Membership(run_id=own[:12], worker="0", began=0),
        "provenance": {"command": ["python", "train.py", own], "python": "3.11.7"},
        "ending": Ending(outcome="finished"),
    }
    attributes = {key: Attribute(1, msgspec.msgpack.encode(value)) for key, value in told.items()}
    presence = Presence(identity, "live", BEGAN, "inproc", attributes)
    file = OpenFile(os.fspath(directory), presence, None)
    views = {name: points.view(np.uint8).data for name, points in series.items()}
    for start in range(0, steps, steps_per_write):
        end = min(steps, start + steps_per_write)
        span = slice(start * POINT.itemsize, end * POINT.itemsize)
        waiting = [
            Waiting(own, Tally(name, "scalar", end), Rows(view[span], start, end, None))
            for name, view in views.items()
        ]
        for _ in file.write_series(waiting, 2**27, lambda: True):
            pass
        file.drop_waste(presence, math.inf)
    presence = msgspec.structs.replace(presence, state="finished")
    file.close(presence, math.inf)
    file.shrink(presence, math.inf)
    return file.writer.path


def prepared(name: str, make: Callable[[Path], object]) -> Path:
    """A directory that `make` has filled. With BENCH_INPUTS set, it is kept there for next time."""
    directory = Path(os.environ.get("BENCH_INPUTS", "inputs"), name).absolute()
    if not directory.exists():
        draft = directory.with_suffix(".new")
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(parents=True)
        make(draft)
        draft.rename(directory)
    return directory
