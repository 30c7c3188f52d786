"""Two runs whose plots have the same names, and differ in every other way."""

import numpy as np
from matplotlib.figure import Figure

from tests.recordings.samples import publishing


def log_first(pub):
    random = np.random.default_rng(0)
    for step in range(0, 50, 10):
        pub.scalars({"val/loss": 2 - step / 50, "train/loss": 1.5 - step / 40}, step)
        pub.histogram("histogram", random.normal(size=500), step)
    pub.curve("curve", [0, 1, 2], [0, 1, 4], xlabel="recall", ylabel="precision")
    pub.scatter("scatter", [0, 1, 2], [1, 0, 2], xlabel="width", ylabel="height")
    pub.bars("bars", ["cat", "dog"], [1, 2])
    pub.matrix("matrix", np.eye(2))
    pub.confusion("confusion", [0, 1, 1, 1], [0, 1, 1, 0], labels=["cat", "dog"])
    pub.histograms("histograms", random.normal(size=(2, 99)), rows=["query", "key"])
    pub.image("image", np.linspace(0, 0.01, 64).reshape(8, 8))
    boxes = {"truth": [[1, 1, 20, 20]], "found": [[8, 8, 28, 28]]}
    labels = {"truth": [0], "found": [1]}
    pub.image("boxes", np.ones((32, 32)), boxes=boxes, box_labels=labels, classes=["cat", "dog"])
    pub.video("video", np.linspace(0, 0.01, 192).reshape(3, 8, 8), fps=3)
    pub.audio("audio", np.sin(np.arange(8000) / 3) / 2, rate=8000)
    pub.points("points", random.normal(size=(30, 3)), labels=["cat", "dog"] * 15)
    pub.tensors("tensors", {"weight": np.arange(4.0)})
    pub.table("table", {"prompt": ["one", "two"], "answer": ["a", "b"]})
    pub.text("text", "from the first")
    pub.figure("figure", _figure(4, 2))
    pub.plot("custom", lambda ax: ax.plot([0, 1]))


def log_second(pub):
    random = np.random.default_rng(1)
    for step in range(5, 90, 20):
        pub.scalars({"val/loss": 3 - step / 50, "train/loss": 2.5 - step / 40}, step)
        pub.histogram("histogram", random.uniform(2, 9, size=90), step)
    pub.curve("curve", [0, 1, 2, 3], [3, 2, 1, 0], step=7, xlabel="false", ylabel="true")
    pub.scatter("scatter", [3, 2], [1, 2], step=7, xlabel="age", ylabel="weight")
    pub.bars("bars", ["owl", "cat", "owl"], [3, 4, 5], step=7)
    pub.matrix("matrix", np.arange(12.0).reshape(3, 4), step=7)
    pub.confusion("confusion", [0, 1, 2], [0, 2, 1], labels=["owl", "fox", "bee"], step=7)
    pub.histograms("histograms", random.normal(size=(2, 99)) * 50, rows=["up", "down"], step=7)
    pub.image("image", np.linspace(0, 5000, 64).reshape(8, 8), step=7)
    boxes = {"found": [[1, 1, 20, 20]], "truth": [[8, 8, 28, 28]]}
    labels = {"found": [0], "truth": [1]}
    pub.image("boxes", np.ones((32, 32)), 7, boxes=boxes, box_labels=labels, classes=["owl", "cat"])
    pub.video("video", np.full((5, 8, 16, 3), 90, np.uint8), 7, fps=10)
    pub.audio("audio", np.sin(np.arange(32_000) / 2) / 4, 7, rate=16_000)
    pub.points("points", random.normal(size=(40, 8)), 7, labels=["owl", "dog"] * 20)
    pub.tensors("tensors", {"bias": np.ones(3)}, step=7)
    pub.table("table", {"prompt": ["two", "three"], "score": [0.5, 1]}, step=7)
    pub.text("text", "from the second", step=7)
    pub.figure("figure", _figure(2, 3), step=7)
    pub.plot("custom", lambda ax: ax.bar([0, 1], [2, 1]), step=7)


def record_both():
    for name, log in (("first", log_first), ("second", log_second)):
        with publishing(name) as pub:
            log(pub)


def _figure(width, height):
    figure = Figure((width, height), dpi=40)
    figure.subplots().plot([0, height])
    return figure
