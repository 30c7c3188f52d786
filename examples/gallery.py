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


def layers(pub: plotcast.Publisher) -> None:
    pub.style("layer*/grad_norm", together="heatmap", yscale="log", panel="layers")
    pub.style("layer?/grad_norm", together="lines", yscale="log", panel="first-layers")
    steps = np.arange(400)
    norms = np.array([falling(steps * 3, 0.1) * 1.05**layer for layer in range(48)])
    norms[7, 260], norms[30, 330:370] = 60, np.nan
    for step, row in enumerate(norms.T):
        pub.scalars({f"layer{layer}/grad_norm": norm for layer, norm in enumerate(row)}, step)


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
    turned = [x * np.cos(angle) + y * np.sin(angle) for angle in np.radians(angles)]
    filters = [np.cos(8 * along) * np.exp(-3 * (x**2 + y**2)) for along in turned]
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


def ball(x: float, y: float, radius: float) -> np.ndarray:
    rows, columns = np.mgrid[:96, :128]
    return np.hypot(columns - x, rows - y) < radius


def scene(*balls: np.ndarray) -> np.ndarray:
    picture = np.linspace([150, 190, 235], [225, 230, 215], 96)[:, np.newaxis].repeat(128, axis=1)
    for place, colour in zip(balls, ([200, 120, 60], [90, 90, 100]), strict=False):
        picture[place] = colour
    return picture.astype(np.uint8)


def media(pub: plotcast.Publisher) -> None:
    heights = 82 - 70 * abs(np.cos(np.linspace(0, 5, 60)))
    pub.video("video", [scene(ball(8 + 1.9 * n, y, 9)) for n, y in enumerate(heights)], fps=30)
    seconds = np.arange(32_000) / 16_000
    chirps = sum(
        np.sin(n * (900 * seconds**2 - 90 * np.cos(9 * seconds) + 2500 * seconds)) / n
        for n in range(1, 6)
    )
    pub.audio("audio", 0.7 * chirps * np.sin(np.pi * seconds / 2) ** 4, rate=16_000)
    names = ["background", "cat", "dog"]
    truth, guess = [ball(40, 55, 24), ball(95, 40, 16)], [ball(43, 52, 22), ball(92, 44, 19)]
    masks = {"prediction": guess[0] + 2 * guess[1], "truth": truth[0] + 2 * truth[1]}
    pub.image("masks", scene(*truth), masks=masks, classes=names)
    found = {
        "boxes": [[20, 28, 66, 76], [72, 20, 114, 62]],
        "labels": [1, 2],
        "scores": [0.94, 0.61],
    }
    known = {"boxes": [[16, 31, 64, 79], [79, 24, 111, 56]], "labels": [1, 2]}
    pub.image("boxes", scene(*truth), boxes={"prediction": found, "truth": known}, classes=names)
    classes = rng.integers(0, 5, 3000)
    vectors = rng.normal(0, 1, (5, 64))[classes] + rng.normal(0, 0.8, (3000, 64))
    pub.points("points", vectors, labels=[CLASSES[number] for number in classes])
    answers = [
        (scene(*truth), "What is in the picture?", "Two balls, a brown one and a small grey one."),
        (scene(truth[0]), "Is there a dog?", "No. There is only a brown ball, left of the middle."),
    ]
    pub.table("samples", answers, columns=["image", "prompt", "completion"])
    report = (
        "# Epoch 3\nThe **owl** is now told from the *fox*.\n\n"
        "| class | recall |\n|---|--:|\n| fox | 0.81 |\n| owl | 0.66 |\n\n"
        "- Halve the rate\n- Resume with:\n\n```sh\npython train.py --lr 5e-4\n```"
    )
    pub.text("markdown", report, markdown=True)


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
        layers(pub)
        media(pub)
        many_workers(pub, stack)
