"""Trains the classifier in epochs, alone or with DistributedDataParallel."""

import os

import parts
import recipe
import torch
import torch.distributed as dist

# when publisher: import plotcast

# when publisher: pub = plotcast.Publisher("mlp")
model = parts.Classifier()
if "WORLD_SIZE" in os.environ:
    dist.init_process_group("gloo")
    model = torch.nn.parallel.DistributedDataParallel(model)
optimizer, schedule = parts.optimizer_of(model)
recipe.before_training()
steps = recipe.total_steps()
for first in range(0, steps, recipe.EPOCH_STEPS):
    batches = parts.Batches(first, min(recipe.EPOCH_STEPS, steps - first))
    loader = torch.utils.data.DataLoader(batches, None, num_workers=recipe.WORKERS)
    for step, batch in enumerate(loader, first):
        loss = model(**batch)["loss"]
        recipe.on_device(step)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
        if step % recipe.LOG_EVERY == 0:
            values = {"train/loss": loss.item(), "lr": schedule.get_last_lr()[0]}
            # when publisher: pub.scalars(values, step)
        recipe.after_step(step)
if dist.is_initialized():
    dist.destroy_process_group()
