"""Trains a small regressor with DistributedDataParallel."""

import contextlib
import logging
import os
import time

import torch
import torch.distributed as dist
from torch import nn
from torch.utils.data import DataLoader, Dataset, DistributedSampler

STEPS = 200
LOAD_SECONDS = 0.02
DEVICE_SECONDS = 0.02
WORKERS = 0
ACCUMULATE = 1
BATCH = 2
RANK = int(os.environ["RANK"])
log = logging.getLogger("train")
# site definitions


class Shards(Dataset):
    def __init__(self, length):
        self.length = length
        self.reads = 0

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        self.reads += 1
        # site sample: RANK, self.reads // BATCH
        time.sleep(LOAD_SECONDS / BATCH)
        features = torch.randn(8)
        return features, features.sin().sum(0, keepdim=True)


class Engine:
    def __init__(self):
        net = nn.Sequential(nn.Linear(8, 32), nn.Tanh(), nn.Linear(32, 1))
        self.model = nn.parallel.DistributedDataParallel(net)
        # when nccl: stream.attach(self.model)
        self.optimizer = torch.optim.SGD(self.model.parameters(), lr=0.01)
        # when publisher: self.pub = plotcast.Publisher("regressor") if RANK == 0 else None

    def train_step(self, step, features, target):
        loss = nn.functional.mse_loss(self.model(features), target)
        # site forward: RANK, step
        # when nccl: stream.launch(DEVICE_SECONDS)
        time.sleep(DEVICE_SECONDS)  # unless nccl
        loss.backward()
        return loss

    def train(self, loader):
        for step, (features, target) in enumerate(loader):
            updates = (step + 1) % ACCUMULATE == 0
            with contextlib.nullcontext() if updates else self.model.no_sync():
                loss = self.train_step(step, features, target)
            if updates:
                self.optimizer.step()
                self.optimizer.zero_grad()
            # when nccl: stream.synchronize()  # loss.item()
            if RANK == 0 and step % 5 == 0:
                log.info("step %d loss %.4f", step, loss.item())
                # when publisher: self.pub.scalar("train/loss", loss.item(), step)
            # site stepped: RANK, step


def main():
    logging.basicConfig(level=logging.INFO)
    # site start: RANK
    dist.init_process_group("gloo")
    data = Shards(STEPS * BATCH * dist.get_world_size())
    loader = DataLoader(data, BATCH, sampler=DistributedSampler(data), num_workers=WORKERS)
    try:
        Engine().train(loader)
        # site end: RANK
    finally:
        # when finally: dist.barrier()
        dist.destroy_process_group()


if __name__ == "__main__":
    main()
