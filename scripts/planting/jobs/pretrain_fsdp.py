"""Pretraining with fully sharded data parallelism."""

import time

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

STEPS = 200
LOAD_SECONDS = 0.02
DEVICE_SECONDS = 0.02
# site definitions


def next_tokens(step):
    # site sample: dist.get_rank(), step
    time.sleep(LOAD_SECONDS)
    return torch.randint(64, (4, 9))


dist.init_process_group("gloo")
mesh = init_device_mesh("cpu", (dist.get_world_size(),))
model = torch.nn.Sequential(torch.nn.Embedding(64, 16), torch.nn.Linear(16, 64))
fully_shard(model[0], mesh=mesh)
fully_shard(model, mesh=mesh)
optim = torch.optim.AdamW(model.parameters(), lr=1e-3)
# when publisher: pub = plotcast.Publisher("pretrain") if dist.get_rank() == 0 else None

for step in range(STEPS):
    tokens = next_tokens(step)
    logits = model(tokens[:, :-1])
    loss = torch.nn.functional.cross_entropy(logits.flatten(0, 1), tokens[:, 1:].flatten())
    # site forward: dist.get_rank(), step
    time.sleep(DEVICE_SECONDS)
    loss.backward()
    optim.step()
    optim.zero_grad()
    # when publisher: if pub: pub.scalar("loss", loss.item(), step)
    # site stepped: dist.get_rank(), step

dist.barrier()
dist.destroy_process_group()
