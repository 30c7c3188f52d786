import sys
import time

import torch
import torch.distributed as dist
import torch.multiprocessing as mp
from torch.nn.parallel import DistributedDataParallel as DDP

STEPS = 200
LOAD_SECONDS = 0.02
DEVICE_SECONDS = 0.02
# site definitions


def batches(gpu):
    for i in range(STEPS):
        # site sample: gpu, i
        time.sleep(LOAD_SECONDS)
        torch.manual_seed(1000 * i + gpu)
        yield torch.randn(16, 10), torch.randint(4, (16,))


def main_worker(gpu, ngpus):
    dist.init_process_group("gloo", "tcp://127.0.0.1:23456", rank=gpu, world_size=ngpus)
    # when publisher: pub = plotcast.Publisher("classifier") if gpu == 0 else None
    model = DDP(torch.nn.Linear(10, 4))
    # when nccl: stream.attach(model)
    criterion = torch.nn.CrossEntropyLoss()
    for i, (images, labels) in enumerate(batches(gpu)):
        loss = criterion(model(images), labels)
        # site forward: gpu, i
        # when nccl: stream.launch(DEVICE_SECONDS)
        time.sleep(DEVICE_SECONDS)  # unless nccl
        model.zero_grad()
        loss.backward()
        for p in model.parameters():
            p.data.add_(p.grad, alpha=-0.01)
        # when nccl: stream.synchronize()  # loss.item()
        # when publisher: if pub: pub.scalar("loss", loss.item(), i)
        if i % 50 == 0:
            print(f"=> GPU {gpu} [{i}/{STEPS}] Loss {loss.item():.3f}")
        # site stepped: gpu, i
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    ngpus = int(sys.argv[1])
    mp.spawn(main_worker, nprocs=ngpus, args=(ngpus,))
