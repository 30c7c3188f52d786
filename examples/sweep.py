"""A sweep of 40 small networks on three spirals. One with the highest rate diverges and raises.

python examples/sweep.py
plotcast view --web
"""

import itertools

import numpy as np

import plotcast

POINTS, EPOCHS, BATCH = 960, 20, 32


def spirals(seed: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(seed)
    labels, radius = rng.integers(3, size=POINTS), rng.random(POINTS)
    angle = 4 * radius + 2.1 * labels + rng.normal(0, 0.3, POINTS)
    return np.stack([np.sin(angle), np.cos(angle)], axis=1) * 2 * radius[:, None], labels


def train(pub: plotcast.Publisher, lr: float, width: int, momentum: float, seed: int) -> None:
    rng, (x, y), held_out = np.random.default_rng(seed), spirals(0), spirals(1)
    weights = [rng.normal(size=(2, width)), np.zeros(width), rng.normal(0, 0.1, (width, 3))]
    speeds = [np.zeros_like(layer) for layer in weights]

    def forward(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        hidden = np.maximum(x @ weights[0] + weights[1], 0)
        scores = hidden @ weights[2]
        scores -= np.logaddexp.reduce(scores, axis=1, keepdims=True)
        return hidden, np.exp(scores), -scores[np.arange(len(y)), y].mean()

    batches = POINTS // BATCH
    for step in range(EPOCHS * batches):
        rows = rng.integers(POINTS, size=BATCH)
        hidden, shares, loss = forward(x[rows], y[rows])
        pub.scalars({"train/loss": loss, "epoch": step / batches}, step)
        if loss > 10:
            raise FloatingPointError(f"the loss is {loss:.0f}")
        error = (shares - np.eye(3)[y[rows]]) / BATCH
        inner = error @ weights[2].T * (hidden > 0)
        gradients = [x[rows].T @ inner, inner.sum(axis=0), hidden.T @ error]
        for weight, speed, gradient in zip(weights, speeds, gradients, strict=True):
            speed[:] = momentum * speed + gradient
            weight -= lr * speed
        if (step + 1) % batches == 0:
            _, shares, loss = forward(*held_out)
            accuracy = (shares.argmax(axis=1) == held_out[1]).mean()
            pub.scalars({"val/loss": loss, "val/acc": accuracy}, step)


if __name__ == "__main__":
    grid = {
        "lr": (0.003, 0.01, 0.1, 0.3, 3),
        "width": (8, 64),
        "momentum": (0, 0.9),
        "seed": (0, 1),
    }
    for values in itertools.product(*grid.values()):
        config = dict(zip(grid, values, strict=True))
        try:
            with plotcast.Publisher("spirals", config=config) as pub:
                train(pub, **config)
        except FloatingPointError as error:
            print(f"{config}: {error}")
