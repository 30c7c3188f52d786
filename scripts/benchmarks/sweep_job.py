"""Logs a sweep with whichever plotcast or trackio it finds. It imports nothing else of ours.

python sweep_job.py plotcast|trackio|query DIRECTORY RUNS NAMES STEPS
"""

import inspect
import os
import sys
import time

import numpy as np


def _run(seed: int, names: int, steps: int) -> tuple[dict[str, float], list[dict[str, float]]]:
    """Its config, and each step's values."""
    rng = np.random.default_rng(seed)
    labels = ["train/loss", "val/acc", *(f"layer/{number}" for number in range(names - 2))]
    trends = rng.uniform(0.5, 2, names) / np.sqrt(np.arange(1, steps + 1))[:, np.newaxis]
    values = (trends * rng.lognormal(0, 0.1, (steps, names))).astype(np.float32)
    values[:, 1] = 1 / (1 + values[:, 1])
    config = {"lr": 10.0 ** -(1 + seed % 7), "depth": seed % 11, "seed": seed // 77}
    return config, [dict(zip(labels, row, strict=True)) for row in values.tolist()]


def with_plotcast(directory: str, runs: int, names: int, steps: int) -> None:
    import plotcast

    has_config = "config" in inspect.signature(plotcast.Publisher).parameters
    for seed in range(runs):
        config, rows = _run(seed, names, steps)
        os.environ["PLOTCAST_LAUNCH"] = f"trial-{seed}"
        options = {"config": config} if has_config else {}
        with plotcast.Publisher(f"trial-{seed}", record=directory, **options) as pub:
            for step, row in enumerate(rows):
                pub.scalars(row, step)


def with_trackio(directory: str, runs: int, names: int, steps: int) -> None:
    from trackio.sqlite_storage import SQLiteStorage

    for seed in range(runs):
        config, rows = _run(seed, names, steps)
        SQLiteStorage.bulk_log("sweep", f"trial-{seed}", rows, range(steps), config=config)


def with_query(*_: object) -> None:
    """Prints trackio's time for the best run, and its name."""
    from trackio.sqlite_storage import SQLiteStorage

    best = """MAX(json_extract(CAST(metrics AS TEXT), '$."val/acc"'))"""
    query = f"SELECT run_name, {best} AS best FROM metrics GROUP BY 1 ORDER BY 2 DESC LIMIT 1"
    started = time.perf_counter()
    rows = SQLiteStorage.query_project("sweep", query)["rows"]
    print(time.perf_counter() - started, rows[0]["run_name"])


if __name__ == "__main__":
    globals()[f"with_{sys.argv[1]}"](sys.argv[2], *map(int, sys.argv[3:]))
