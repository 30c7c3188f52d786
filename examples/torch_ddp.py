"""Each rank logs its own loss, and rank 0 watches the model.

plotcast run -- torchrun --nproc-per-node 2 examples/torch_ddp.py
"""

import torch
import torch.distributed as dist

import plotcast

dist.init_process_group("gloo")
torch.manual_seed(dist.get_rank())
layers = torch.nn.Sequential(torch.nn.Linear(8, 32), torch.nn.Tanh(), torch.nn.Linear(32, 1))
model = torch.nn.parallel.DistributedDataParallel(layers)
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)

pub = plotcast.Publisher("ddp")
if dist.get_rank() == 0:
    pub.watch(layers, every=20)

for step in range(200):
    with pub.timed("step", step):
        x = torch.randn(64, 8)
        loss = (model(x) - x.sin().sum(1, keepdim=True)).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    pub.scalar("train/loss", loss, step)

dist.destroy_process_group()
