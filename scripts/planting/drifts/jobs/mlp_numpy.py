"""Trains a classifier with one hidden layer, by hand."""

import numpy as np
import recipe

# when publisher: import plotcast

# when publisher: pub = plotcast.Publisher("mlp")
recipe.before_training()
rng = np.random.default_rng(1)
hidden = rng.normal(size=(recipe.FEATURES, 32)) / 4
head = rng.normal(size=(32, recipe.CLASSES)) / 20
rows = np.arange(recipe.BATCH)
for step in range(recipe.total_steps()):
    x, y = recipe.load(step)
    h = np.maximum(x @ hidden, 0)
    logits = h @ head
    logits -= logits.max(axis=1, keepdims=True)
    log_p = logits - np.log(np.exp(logits).sum(axis=1, keepdims=True))
    loss = -log_p[rows, y].mean()
    error = np.exp(log_p)
    error[rows, y] -= 1
    grads = [x.T @ (error @ head.T * (h > 0)) / recipe.BATCH, h.T @ error / recipe.BATCH]
    norm = max(1.0, np.sqrt(sum((grad**2).sum() for grad in grads)))
    for weight, grad in zip((hidden, head), grads, strict=True):
        weight -= 0.2 * recipe.lr_scale(step) * grad / norm
    recipe.on_device(step)
    if step % recipe.LOG_EVERY == 0:
        accuracy = (logits.argmax(axis=1) == y).mean()
        # when publisher: pub.scalars({"accuracy": accuracy, "loss": loss}, step)
    recipe.after_step(step)
