"""The demo's job: four workers learn to tell spiral arms apart, each at its own rate."""

import itertools
import multiprocessing
import signal
import sys
import time
from typing import Any

import numpy as np

from plotcast.plots.base import Array
from plotcast.publisher.publisher import Publisher

ARMS = ("north", "east", "south", "west")
LEARNING_RATES = (0.02, 0.01, 0.005, 0.0025)
STEPS = 1500
LAYER_SIZES = (2, 32, 32, len(ARMS))
_REACH = 1.1


def spirals(rng: np.random.Generator, count: int) -> tuple[Array, Array]:
    arms = rng.integers(len(ARMS), size=count)
    radius = rng.uniform(0.05, 1, count)
    angle = -arms * 2 * np.pi / len(ARMS) + 5.5 * radius + rng.normal(0, 0.33, count)
    return np.column_stack([radius * np.cos(angle), radius * np.sin(angle)]), arms


def plane(side: int) -> Array:
    xs, ys = np.meshgrid(np.linspace(-_REACH, _REACH, side), np.linspace(_REACH, -_REACH, side))
    return np.column_stack([xs.ravel(), ys.ravel()])


class TanhNetwork:
    """A tanh network, trained with Adam. Each layer's last row is its bias."""

    def __init__(self, rng: np.random.Generator) -> None:
        shapes = list(itertools.pairwise(LAYER_SIZES))
        self.layers = [rng.normal(0, 1 / np.sqrt(i), (i + 1, o)) for i, o in shapes]
        self._moments = [np.zeros((2, *layer.shape)) for layer in self.layers]

    def forward(self, points: Array) -> list[Array]:
        """Returns the input, each hidden layer's output, and the class probabilities."""
        outputs = [points]
        for layer in self.layers[:-1]:
            outputs.append(np.tanh(outputs[-1] @ layer[:-1] + layer[-1]))
        scores = outputs[-1] @ self.layers[-1][:-1] + self.layers[-1][-1]
        odds = np.exp(scores - scores.max(axis=1, keepdims=True))
        return [*outputs, odds / odds.sum(axis=1, keepdims=True)]

    def gradients(self, outputs: list[Array], arms: Array) -> list[Array]:
        error = (outputs[-1] - np.eye(len(ARMS))[arms]) / len(arms)
        gradients = []
        for layer, inputs in zip(self.layers[::-1], outputs[-2::-1], strict=True):
            gradients.append(np.vstack([inputs.T @ error, error.sum(axis=0)]))
            error = error @ layer[:-1].T * (1 - inputs**2)
        return gradients[::-1]

    def descend(self, gradients: list[Array], rate: float, step: int) -> None:
        for layer, gradient, (mean, square) in zip(
            self.layers, gradients, self._moments, strict=True
        ):
            mean += 0.1 * (gradient - mean)
            square += 0.01 * (gradient**2 - square)
            spread = np.sqrt(square / (1 - 0.99**step))
            layer -= rate * mean / (1 - 0.9**step) / (spread + 1e-8)


class Boundary:
    """A custom plot: it is pickled here, and `draw` runs in the viewer."""

    def __init__(self, network: TanhNetwork, points: Array, arms: Array) -> None:
        self.probabilities = network.forward(plane(64))[-1].reshape(64, 64, -1)
        self.points, self.arms = points, arms

    def draw(self, ax: Any) -> None:
        colours = np.array([(68, 1, 84), (49, 104, 142), (53, 183, 121), (240, 200, 30)]) / 255
        tint = 0.6 + 0.4 * self.probabilities @ colours
        ax.imshow(tint, extent=(-_REACH, _REACH) * 2, aspect="auto", interpolation="bilinear")
        ax.scatter(*self.points.T, c=colours[self.arms], s=4, linewidths=0)
        ax.set_axis_off()


def cross_entropy(probabilities: Array, arms: Array) -> float:
    return float(-np.log(probabilities[np.arange(len(arms)), arms] + 1e-12).mean())


def train(pub: Publisher, rank: int, pause: float) -> None:
    rng = np.random.default_rng(rank)
    network = TanhNetwork(rng)
    pub.style("*/loss", yscale="log")
    pub.style("time/step", smoothing=0.95, yscale="log")
    held_out, held_out_arms = spirals(rng, 1000)
    for step in range(1, STEPS + 1):
        points, arms = spirals(rng, 512)
        rate = LEARNING_RATES[rank] * min(step / 100, (1 + np.cos(np.pi * step / STEPS)) / 2)
        with pub.timed("step", step):
            outputs = network.forward(points)
            network.descend(network.gradients(outputs, arms), rate, step)
        pub.scalar("train/loss", cross_entropy(outputs[-1], arms), step)
        pub.scalar("train/learning_rate", rate, step)
        if step % 20 == 0 or step == 1:
            scores = network.forward(held_out)[-1]
            loss, hits = cross_entropy(scores, held_out_arms), scores.argmax(1) == held_out_arms
            pub.scalars({"val": {"loss": loss, "accuracy": hits.mean()}}, step)
            pub.confusion("val/confusion", held_out_arms, scores, step, labels=ARMS)
        if step % 50 == 0 or step == 1:
            show_network(pub, network, step)
            pub.plot("decision_boundary", Boundary(network, points[:300], arms[:300]), step)
        time.sleep(pause)


def show_network(pub: Publisher, network: TanhNetwork, step: int) -> None:
    outputs = network.forward(plane(32))
    responses = outputs[2].T.reshape(-1, 32, 32)
    night, day = np.array([0.12, 0.2, 0.42]), np.array([0.99, 0.8, 0.35])
    pictures = night + (day - night) * (responses[:6, ..., np.newaxis] + 1) / 2
    pub.image("hidden/responses", pictures, step)
    pub.matrix("hidden/weight_matrix", network.layers[1][:-1], step)
    pub.histogram("hidden/weights", network.layers[1][:-1], step)
    pub.histogram("hidden/preactivations", outputs[1] @ network.layers[1][:-1], step)
    pub.histogram("output/scores", outputs[2] @ network.layers[2][:-1], step)


def work(rank: int, pause: float) -> None:
    signal.signal(signal.SIGINT, lambda *_: sys.exit(130))  # Ctrl-C needs no four tracebacks
    with Publisher("spirals", worker=rank) as pub:
        train(pub, rank, pause)


def main(pause: float) -> int:
    signal.signal(signal.SIGINT, lambda *_: sys.exit(130))
    context = multiprocessing.get_context("spawn")
    workers = [context.Process(target=work, args=(r, pause)) for r in range(len(LEARNING_RATES))]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    return int(any(worker.exitcode for worker in workers))


if __name__ == "__main__":
    sys.exit(main(float(sys.argv[1])))
