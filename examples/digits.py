"""Trains a classifier on scikit-learn's handwritten digits.

plotcast run -- python examples/digits.py
"""

from functools import partial

import numpy as np
from sklearn.datasets import load_digits
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier

import plotcast


def draw_confidence(confidence, ax):
    """A custom plot. This runs in the viewer, on a matplotlib Axes."""
    ax.ecdf(confidence)
    ax.set(xlabel="confidence", ylabel="share of digits")


images, digits = load_digits(return_X_y=True)
x_train, x_val, y_train, y_val = train_test_split(images / 16, digits, random_state=0)
model = MLPClassifier((64,), batch_size=64, learning_rate_init=0.002, random_state=0)

with plotcast.Publisher("digits") as pub:
    for epoch in range(40):
        with pub.timed("epoch"):
            model.partial_fit(x_train, y_train, classes=np.arange(10))
        scores = model.predict_proba(x_val)
        wrong = scores.argmax(axis=1) != y_val

        pub.scalar("train/loss", model.loss_, step=epoch)
        pub.scalars({"val/loss": log_loss(y_val, scores), "val/acc": 1 - wrong.mean()}, step=epoch)
        pub.confusion("val/confusion", y_val, scores, step=epoch)
        pub.histogram("hidden/weights", model.coefs_[0], step=epoch)
        pub.matrix("output/weights", model.coefs_[1].T, step=epoch, rows=range(10))
        pub.image("hidden/filters", model.coefs_[0].T[:24].reshape(-1, 8, 8), step=epoch)
        if wrong.any():
            pub.image("val/mistakes", x_val[wrong][:24].reshape(-1, 8, 8), step=epoch, layout="NHW")
        pub.plot("val/confidence", partial(draw_confidence, scores.max(axis=1)), step=epoch)
