"""A data-parallel job with a fault or a quirk: SHAPE RANK STEP SECONDS.

Sleeps stand for the loader and the accelerator, so that several ranks fit on few cores.
"""

import contextlib
import os
import queue
import random
import signal
import sys
import time

import torch
import torch.distributed as dist

import plotcast

SHAPE, CHOSEN, AT, SECONDS = sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), float(sys.argv[4])
RANK = int(os.environ["RANK"])
STEP_SECONDS, PAUSE_SECONDS = 0.04, 9.0
SLOWNESS = 1.2 if (SHAPE, RANK) == ("slow", CHOSEN) else 1.0
USES_DDP = SHAPE not in ("skip", "all_reduce")


def strikes(shape: str, step: int) -> bool:
    return (shape, RANK, step) == (SHAPE, CHOSEN, AT)


def load_batch(step: int) -> torch.Tensor:
    if strikes("exception", step):
        raise ValueError("a corrupt sample")
    if strikes("loader", step):
        queue.Queue().get()
    jitter = random.expovariate(1.0) if SHAPE == "jitter" else 1.0
    time.sleep(STEP_SECONDS / 2 * jitter * SLOWNESS)
    return torch.randn(32, 8) * (float("nan") if strikes("nan", step) else 1.0)


def forward(model: torch.nn.Module, batch: torch.Tensor, step: int) -> torch.Tensor:
    for shape, number in (("sigkill", signal.SIGKILL), ("sigstop", signal.SIGSTOP)):
        if strikes(shape, step):
            os.kill(os.getpid(), number)
    if (SHAPE, step) == ("compilation", 0):
        until = time.monotonic() + PAUSE_SECONDS * random.uniform(0.7, 1)
        while time.monotonic() < until:
            torch.randn(200, 200).inverse()
    time.sleep(STEP_SECONDS / 2 * SLOWNESS)
    return (model(batch) - batch.sin().sum(1, keepdim=True)).square().mean()


def score(layers: torch.nn.Module) -> float:
    total = 0.0
    for _ in range(int(PAUSE_SECONDS / 0.1)):
        time.sleep(0.1)
        total += layers(torch.randn(32, 8)).mean().item()
    return total


def save_checkpoint(layers: torch.nn.Module) -> None:
    torch.save(layers.state_dict(), "model.pt")
    time.sleep(PAUSE_SECONDS)


def train() -> None:
    dist.init_process_group("gloo")
    layers = torch.nn.Sequential(torch.nn.Linear(8, 32), torch.nn.Tanh(), torch.nn.Linear(32, 1))
    model = torch.nn.parallel.DistributedDataParallel(layers) if USES_DDP else layers
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    pub = plotcast.Publisher("job")
    for step in range(int(SECONDS / STEP_SECONDS)):
        holds_back = SHAPE == "accumulation" and step % 4 != 3
        with model.no_sync() if holds_back else contextlib.nullcontext():
            loss = forward(model, load_batch(step), step)
            loss.backward()
        if not (USES_DDP or strikes("skip", step)):
            dist.all_reduce(layers[0].weight.grad)
        if not holds_back:
            optimizer.step()
            optimizer.zero_grad()
        if RANK == 0 or SHAPE != "rank_0_logs":
            pub.scalar("loss", loss, step)
        if SHAPE in ("validation", "checkpoint") and step == AT:
            if RANK == 0:
                (score if SHAPE == "validation" else save_checkpoint)(layers)
            dist.barrier()
    if AT % 2:  # jobs end in both ways
        dist.barrier()
    dist.destroy_process_group()


train()
