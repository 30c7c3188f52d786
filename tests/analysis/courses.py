"""Seeded courses of losses, step times and memory, healthy and not."""

import numpy as np

from plotcast.plots.series import POINT

MB = 1e6


def points_of(values=1.0, seconds=0.1, every=1):
    """Returns the points of a job that logs the mean of each `every` steps."""
    values, seconds = np.broadcast_arrays(values, seconds)
    count = len(values) // every
    points = np.zeros(count, POINT)
    points["step"] = every * np.arange(count)
    points["value"] = values[: count * every].reshape(count, every).mean(axis=1)
    points["time"] = 1.7e9 + seconds.cumsum()[every - 1 :: every]
    return points


def losses(rng, count=3000):
    """Returns the healthy losses by name, and those that go wrong with the step where they do."""
    steps, at = np.arange(count), int(rng.integers(count // 4, count * 2 // 3))
    first, floor = rng.uniform(2, 11), rng.uniform(0.01, 0.25)
    speed = rng.uniform(20, 80)

    def falling(age):
        return first * (floor + (1 - floor) * np.exp(-np.maximum(age, 0) / speed))

    usual, since, later = falling(steps), np.maximum(steps - at, 0), steps >= at
    healthy = {
        "plain": usual,
        "one spike": usual + later * 50 * first * np.exp(-since / rng.uniform(1, 40)),
        "restarts": usual + 0.4 * first * np.cos(np.pi / 2 * (steps % 600) / 600) ** 2,
        "folds": falling(steps % 750),
        "curriculum": usual + first * 0.12 * (steps // 600) * (1 + np.exp(-(steps % 600) / 50)),
        "harder tasks": 0.2 * 1.7 ** (steps // 500) * (1 + np.exp(-(steps % 500) / 50)),
        "more noise": 0.05 + steps / count,
        "overfitting": usual * (1 + 6 * since / count),
        "hard samples": usual * rng.exponential(1, count) ** 2,
        "mixed tasks": np.where(steps % 2, usual, 8 * first),
        "to nothing": first * np.exp(-steps / 150) * np.exp(2 * np.sin(steps / 100)),
    }
    faulty = {
        "jump": np.where(later, 40 * first, usual),
        "explosion": usual * np.exp(np.minimum(since / 10, 60)),
        "slow explosion": usual * np.exp(since / 100),
        "collapse": np.where(later, first, np.minimum(usual, falling(steps) - first * floor * 0.4)),
    }
    noise = rng.lognormal(0, rng.uniform(0.02, 0.25), count)
    noise[0] = 1
    noisy = ({name: own * noise for name, own in group.items()} for group in (healthy, faulty))
    return *noisy, at


def step_times(rng, seconds=300):
    """Returns the seconds of each step of some healthy jobs, by name."""
    pace = rng.choice([0.01, 0.03, 0.1, 0.4])
    count = int(seconds / pace)
    steps = np.arange(count)
    clock, usual = steps * pace, pace * rng.lognormal(0, rng.uniform(0.02, 0.3), count)

    def each(period):
        return steps % int(period / pace) == int(period / pace) - 1

    return {
        "plain": usual,
        "compilation": usual + 30 * (steps < 2) + 8 * np.isin(steps, rng.integers(0, count, 3)),
        "cold cache": usual * np.where(clock < 40, 3, 1),
        "validation": usual + each(rng.uniform(8, 40)) * rng.uniform(1, 20),
        "late validation": usual + each(10) * (clock > 100) * 4,
        "checkpoints": usual + each(30) * rng.uniform(0.3, 60),
        "accumulation": usual * np.where(steps % 8 == 7, 6, 0.3),
        "buckets": usual * rng.choice([0.5, 1, 2], count // 4 + 1).repeat(4)[:count],
        "busy spell": usual * np.where((clock > 100) & (clock < 115), 1.6, 1),
    }


def memories(rng, seconds=900):
    """Returns the bytes at each second of some healthy jobs, by name."""
    clock = np.arange(seconds, dtype=float)
    start = np.minimum(clock / rng.uniform(3, 12), 1) * 900 * MB
    usual = start + rng.normal(0, rng.uniform(0, 8), seconds) * MB
    longest = np.maximum.accumulate(rng.lognormal(0, 0.3, (seconds, 10)).max(axis=1))
    return {
        "plain": usual,
        "cache": usual + np.minimum(clock / rng.uniform(10, 45), 1) * 3000 * MB,
        "random cache": usual + (1 - np.exp(-clock / rng.uniform(10, 120))) * 4000 * MB,
        "validation": usual + (clock % 60 > 45) * 2000 * MB,
        "collection": usual + clock % rng.uniform(5, 30) * 30 * MB,
        "longest batch": usual + longest * 2000 * MB,
    }
