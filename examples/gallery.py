"""Every plot kind, on made-up data: `plotcast run -- python examples/gallery.py`."""

import contextlib
import time

import numpy as np
from matplotlib.figure import Figure

import plotcast

rng = np.random.default_rng(0)
CLASSES = ["cat", "dog", "fox", "owl", "yak"]


def falling(steps: np.ndarray, noise: float, floor: float = 0.05) -> np.ndarray:
    return (floor + 2 * np.exp(-steps / 400)) * rng.lognormal(0, noise, len(steps))


def log_line(pub: plotcast.Publisher, name: str, values: np.ndarray, every: int = 1) -> None:
    for number, value in enumerate(values):
        pub.scalar(name, value, step=number * every)


def scalars(pub: plotcast.Publisher) -> None:
    steps = np.arange(3000)
    pub.style("smoothed", smoothing=0.95)
    log_line(pub, "smoothed", falling(steps, 0.25))
    pub.style("log", yscale="log", trend=2)
    log_line(pub, "log", falling(steps, 0.3, floor=1e-3))
    pub.style("last", last=150)
    log_line(pub, "last", falling(steps, 0.08))
    pub.style("*/loss", panel="together")
    log_line(pub, "train/loss", falling(steps, 0.1))
    log_line(pub, "val/loss", falling(steps[::100], 0.03) + steps[::100] / 8000, every=100)


def distributions(pub: plotcast.Publisher) -> None:
    for step in range(0, 3000, 50):
        sides = rng.choice([-1, 1], 20_000) * (step / 3000) ** 2
        pub.histogram("histogram", sides + rng.normal(0, 0.15 + step / 12_000, 20_000), step)
    pub.histogram("counts", counts=[4, 19, 52, 31, 12, 5], edges=[0, 8, 16, 32, 64, 96, 128])
    shifts, spreads = rng.normal(0, 1, (12, 1)), rng.uniform(0.3, 1, (12, 1))
    units = [f"unit {number}" for number in range(12)]
    pub.histograms("histograms", rng.normal(shifts, spreads, (12, 2000)), rows=units)


def arrays(pub: plotcast.Publisher) -> None:
    y, x = np.mgrid[-1:1:48j, -1:1:48j]
    angles = np.arange(6) * 30
    turned = [x * np.cos(each) + y * np.sin(each) for each in np.radians(angles)]
    filters = [np.cos(8 * each) * np.exp(-3 * (x**2 + y**2)) for each in turned]
    pub.image("image", filters, captions=[f"{angle}°" for angle in angles], cmap="magma")
    planes = [np.stack([np.full_like(x, luma), x / 3, -y / 3]) for luma in (0.35, 0.7)]
    pub.image("yuv", planes, captions=["Y = 0.35", "Y = 0.7"], yuv=True)
    words = ["the", "fox", "saw", "an", "old", "owl"]
    scores = np.tril(np.exp(rng.normal(0, 1, (6, 6))))
    pub.matrix(
        "matrix", (scores / scores.sum(1, keepdims=True)).round(2), rows=words, columns=words
    )
    truth = rng.choice(5, 2000, p=[0.3, 0.3, 0.2, 0.15, 0.05])
    guess = np.where(rng.random(2000) < 0.82, truth, rng.integers(0, 3, 2000))
    pub.confusion("confusion", truth, guess, labels=CLASSES)


def charts(pub: plotcast.Publisher) -> None:
    rate = np.linspace(0, 1, 200) ** 2
    lines = {name: rate ** (1 / power) for name, power in (("cat", 12), ("dog", 5), ("fox", 2.5))}
    pub.curve("curve", rate, lines, xlabel="false positive rate", ylabel="true positive rate")
    classes = rng.integers(0, 5, 900)
    centres = np.column_stack([np.cos(classes * 1.26), np.sin(classes * 1.26)])
    pub.scatter("scatter", centres + rng.normal(0, 0.22, (900, 2)), color=classes, labels=CLASSES)
    pub.bars("bars", CLASSES, [0.94, 0.89, 0.81, 0.66, 0.42])


def words_and_tables(pub: plotcast.Publisher) -> None:
    trials = [(3e-4, "AdamW", 256, 0.912), (1e-3, "AdamW", 256, 0.934), (0.1, "SGD", 512, 0.897)]
    pub.table("table", trials, columns=["rate", "optimiser", "batch", "accuracy"])
    names = [f"fc{layer}.{part}" for layer in (1, 2, 3) for part in ("weight", "bias")]
    tensors = {name: rng.normal(0, 0.1 * (1 + n), 500) for n, name in enumerate(names)}
    tensors["fc3.weight"][:3] = np.nan
    pub.tensors("tensors", tensors)
    pub.text("text", "the the of owl the and", step=1000)
    pub.text("text", "The old owl saw a fox\nand said nothing about it.", step=2000)


def matplotlib_plots(pub: plotcast.Publisher) -> None:
    angles = np.linspace(0, 2 * np.pi, 300)
    figure = Figure((4, 2.4), layout="constrained")
    polar = figure.add_subplot(projection="polar")
    polar.plot(angles, 1.5 + np.cos(5 * angles))
    polar.set_yticks([1, 2])
    pub.figure("figure", figure)
    samples = [rng.normal(layer / 3, 1 / layer, 200) for layer in range(1, 6)]
    pub.plot("plot", lambda ax: ax.violinplot(samples, showmedians=True))


def many_workers(first: plotcast.Publisher, stack: contextlib.ExitStack) -> None:
    others = [stack.enter_context(plotcast.Publisher("gallery", worker=n)) for n in range(1, 12)]
    pubs, spread = [first, *others], rng.uniform(0.6, 1.5, 12)
    for step in range(600):
        for rank, pub in enumerate(pubs):
            if rank != 7 or step % 2:  # a straggler
                own = step // 2 if rank == 7 else step
                pub.scalar("band", spread[rank] * falling(np.array([own * 3]), 0.05)[0], own)
        time.sleep(0.002)


if __name__ == "__main__":
    with contextlib.ExitStack() as stack:
        pub = stack.enter_context(plotcast.Publisher("gallery", worker=0))
        for log in (scalars, distributions, arrays, charts, words_and_tables, matplotlib_plots):
            log(pub)
        many_workers(pub, stack)
