"""What it costs to log as for W&B, and to follow another tool's log."""

import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import plotcast
from benchmarks.harness import Result
from plotcast.importers.conversion import Conversion
from plotcast.importers.search import log_in_file
from plotcast.integrations import wandb

CALLS = 5000


def wandb_log() -> Iterator[Result]:
    values = {f"train/metric{number}": 0.5 for number in range(10)}
    ours, native = [], []
    with wandb.init(project="bench") as run, plotcast.Publisher("native") as pub:
        sides = ((ours, run.log, run.publisher), (native, pub.scalars, pub))
        for _ in range(15):
            for times, log, publisher in sides:
                started = time.perf_counter()
                for _ in range(CALLS):
                    log(values)
                times.append((time.perf_counter() - started) / CALLS)
                publisher.flush()
    yield Result("`wandb.log` of 10 scalars, against `scalars`", ours, native)


def follow() -> Iterator[Result]:
    with tempfile.TemporaryDirectory() as directory:
        long, short = (_reading_on(Path(directory, str(rows)), rows) for rows in (500_000, 500))
        pairs = [(next(long), next(short)) for _ in range(30)]
    work = "reading 10 new rows of a CSV log of 500,000, against one of 500"
    yield Result(work, *map(list, zip(*pairs, strict=True)))


def _reading_on(place: Path, rows: int) -> Iterator[float]:
    conversion, path, written = Conversion(str(place)), place.with_suffix(".csv"), 0
    path.write_text("step,loss,lr\n")
    for end in range(rows, rows + 1000, 10):
        with path.open("a") as file:
            file.writelines(f"{step},{1 / (step + 1)},0.5\n" for step in range(written, end))
        started = time.perf_counter()
        conversion.advance(log_in_file(str(path)), is_growing=True)
        if written:
            yield time.perf_counter() - started
        written = end
