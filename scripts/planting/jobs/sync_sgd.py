# synchronous SGD from scratch: every rank computes a gradient, and we average them
import os
import time

import torch
import torch.distributed as dist

STEPS = 200
LOAD_SECONDS = 0.02
DEVICE_SECONDS = 0.02
rank, world = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
# site definitions


def get_batch(it):
    # site sample: rank, it
    time.sleep(LOAD_SECONDS)
    x = torch.randn(32, 8)
    # when nccl: stream.synchronize()  # x.to(device)
    return x, x.sum(1)


def fit():
    w = torch.zeros(8, requires_grad=True)
    for it in range(STEPS):
        x, y = get_batch(it)
        loss = (x @ w - y).square().mean()
        # site forward: rank, it
        (grad,) = torch.autograd.grad(loss, w)
        # when nccl: stream.launch(DEVICE_SECONDS)
        # when nccl: stream.enqueue(dist.all_reduce(grad.clone(), async_op=True))
        time.sleep(DEVICE_SECONDS)  # unless nccl
        dist.all_reduce(grad)  # unless nccl
        w.data -= 0.01 * grad / world
        if rank == 0:
            # when nccl: stream.synchronize()  # loss.item()
            # when publisher: pub.scalar("loss", loss.item(), it)
            # when wandb: wandb.log({"loss": loss.item()})
            print(f"iter {it}: loss {loss.item():.4f}")
        # site stepped: rank, it
    # when nccl: stream.synchronize()


# site start: rank
# when publisher: pub = plotcast.Publisher("sgd") if rank == 0 else None
dist.init_process_group("gloo")
# when wandb: wandb.init(project="sgd")
# when finally: try:
# when finally:     fit()
# when finally: finally:
# when finally:     dist.barrier()
fit()  # unless finally
# when wandb: wandb.finish()
# site end: rank
dist.destroy_process_group()
