"""What a scalar costs that the device is still computing. JAX is asynchronous on the CPU too."""

from collections.abc import Callable, Iterator
from time import perf_counter
from typing import Any

from benchmarks.harness import Result, confirm
from plotcast import Publisher

ROUNDS = 15
NAMES = [f"layer{number}/norm" for number in range(100)]


def calls() -> Iterator[Result]:
    import jax

    @jax.jit
    def train(weights: Any) -> list[Any]:
        weights = jax.lax.fori_loop(0, 40, lambda _, w: jax.numpy.tanh(w @ w), weights)
        return list(weights[0, : len(NAMES)])

    weights = jax.random.normal(jax.random.key(0), (500, 500))

    def timed(log: Callable[[list[Any]], None]) -> float:
        values = train(weights)
        began = perf_counter()
        log(values)
        seconds = perf_counter() - began
        jax.block_until_ready(values)
        return seconds

    with Publisher("bench") as pub:
        works: dict[str, Callable[[list[Any], Any], None]] = {
            "a scalar": lambda values, read: pub.scalar("loss", read(values[0])),
            "a dict of 100 scalars": lambda values, read: pub.scalars(
                dict(zip(NAMES, map(read, values), strict=True))
            ),
        }
        for work, log in works.items():
            ours, waiting = [], []
            for _ in range(1 + ROUNDS):  # The first round compiles.
                ours.append(timed(lambda values, log=log: log(values, lambda value: value)))
                waiting.append(timed(lambda values, log=log: log(values, float)))
            confirm(pub)
            label = f"the call, for {work} that JAX is computing, against `float()` first"
            yield Result(label, ours[1:], waiting[1:], at_most=0.05)
