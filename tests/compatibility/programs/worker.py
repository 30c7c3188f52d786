"""Logs every kind of plot. Its options come from the PLOTCAST_* variables."""

import sys

import numpy as np
from matplotlib.figure import Figure

import plotcast

with plotcast.Publisher("job", worker="3", strict=True) as pub:
    pub.style("loss", yscale="log")
    for step in range(5000):
        pub.scalar("loss", 1 / (step + 1), step)
    for value in (np.inf, np.nan, 7):
        pub.scalar("损失", value)
    for step in range(70):  # more chunks than one offset table covers
        pub.text("text", f"entry {step}", step)
        pub.matrix("matrix", [[step, 1]], step, rows=["r"], columns=["a", "b"], cmap="magma")
    pub.matrix("large", np.random.default_rng(0).random((300, 300)))  # fit for shared memory
    pub.histogram("histogram", counts=[1, 2], edges=[0, 1, 2])
    pub.histogram("histogram", [1, 2, 2, np.nan])
    pub.histograms("histograms", [[0, 8]], rows=["unit"])
    pub.image("image", np.arange(36, dtype=np.uint8).reshape(3, 2, 6), captions="c")
    pub.confusion("confusion", ["a", "b"], ["a", "a"])
    pub.curve("curve", [1, 2], {"line": [3, 4]}, xlabel="x", ylabel="y")
    pub.scatter("scatter", [1], [2], color=["c"], xlabel="x")
    pub.bars("bars", {"a": 1})
    pub.table("table", {"a": [1], "b": ["x"]})
    pub.tensors("tensors", {"w": [1, 3]})
    pub.figure("figure", Figure((12.8, 0.2), facecolor="red"))
    pub.plot("plot", repr)
    sys.exit(0 if pub.flush(60) else "a viewer or the recording lacks something")
