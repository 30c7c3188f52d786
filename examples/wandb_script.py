"""A script that was written for W&B. Only its import has changed."""

import numpy as np

from plotcast.integrations import wandb

run = wandb.init(project="blobs", config={"lr": 0.5, "epochs": 10}, tags=["example"])
wandb.define_metric("val/*", step_metric="epoch", summary="max")

random = np.random.default_rng(0)
labels = random.integers(0, 2, 1000)
points = random.normal(size=(1000, 2)) + 3 * labels[:, None] - 1.5
weights = random.normal(size=2)

for epoch in range(wandb.config.epochs):
    for batch in np.split(random.permutation(800), 20):
        errors = 1 / (1 + np.exp(-points[batch] @ weights)) - labels[batch]
        weights -= wandb.config.lr * errors @ points[batch] / len(batch)
        wandb.log({"train/loss": np.square(errors).mean()})
    guesses = (points[800:] @ weights > 0).astype(int)
    wandb.log({"epoch": epoch, "val/acc": (guesses == labels[800:]).mean()})

wandb.log({"confusion": wandb.plot.confusion_matrix(y_true=labels[800:], preds=guesses)})
run.summary["weight_norm"] = np.linalg.norm(weights)
wandb.finish()
