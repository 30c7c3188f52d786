"""What scalars cost the worker."""

from collections import deque
from collections.abc import Callable, Iterator
from time import perf_counter, process_time, sleep, time

from benchmarks.harness import Result, confirm, viewed_publisher
from plotcast import Publisher

CALLS = 250_000
ROUNDS = 25


class Bare:
    """The least that a logger can do."""

    def __init__(self) -> None:
        self._queue: deque[object] = deque(maxlen=100_000)

    def scalar(self, name: str, value: float, step: int | None = None) -> None:
        self._queue.append((name, value, step, time()))


def burst(logger: Bare | Publisher, first: int, finish: Callable[[], None]) -> tuple[float, float]:
    """Wall time per call, and the CPU time of all threads per call, including `finish`."""
    cpu, wall = process_time(), perf_counter()
    for step in range(first, first + CALLS):
        logger.scalar("loss", 0.5 + step, step=step)
    wall = perf_counter() - wall
    finish()
    return wall / CALLS, (process_time() - cpu) / CALLS


def flat_out() -> Iterator[Result]:
    ours, bare, baseline = [], [], Bare()
    with viewed_publisher() as pub:
        for number in range(ROUNDS):
            bare.append(burst(baseline, number * CALLS, lambda: None))
            ours.append(burst(pub, number * CALLS, lambda: confirm(pub)))
    for column, work, target in ((0, "scalar call, wall time", 2), (1, "all CPU per scalar", 3)):
        yield Result(work, [r[column] for r in ours], [r[column] for r in bare], at_most=target)


def paced() -> Iterator[Result]:
    names = [f"metric/{number}" for number in range(10)]
    cpu, wall = [], []
    with viewed_publisher() as pub:
        for first in range(0, 500, 100):
            cpu_before, wall_before = process_time(), perf_counter()
            for step in range(first, first + 100):
                for name in names:
                    pub.scalar(name, 0.5 + step, step=step)
                sleep(0.02)
            cpu.append((process_time() - cpu_before) / 100)
            wall.append((perf_counter() - wall_before) / 100)
    yield Result("10 scalars every 20 ms: CPU against elapsed time", cpu, wall, at_most=0.03)
