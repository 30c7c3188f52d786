"""A script for TensorBoard, with its import changed.

plotcast run -- python examples/summary_writer.py
"""

import torch

from plotcast.integrations.tensorboard import SummaryWriter

torch.manual_seed(0)
x = torch.randn(512, 16)
y = (x[:, :4].sum(1) + torch.randn(512) > 0).float()
model = torch.nn.Linear(16, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)

with SummaryWriter("runs/logistic") as writer:
    for step in range(200):
        scores = model(x)[:, 0].sigmoid()
        losses = torch.nn.functional.binary_cross_entropy(scores, y, reduction="none")
        optimizer.zero_grad()
        losses[:384].mean().backward()
        optimizer.step()
        writer.add_scalars("loss", {"train": losses[:384].mean(), "val": losses[384:].mean()}, step)
        if step % 20 == 0:
            writer.add_histogram("scores", scores, step)
            writer.add_image("weights", model.weight.reshape(1, 4, 4), step)
            writer.add_pr_curve("precision", y[384:], scores[384:], step)
    writer.add_hparams({"lr": 0.1}, {"accuracy": ((scores > 0.5) == y).float().mean()})
