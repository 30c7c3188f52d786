"""A row-parallel layer on four ranks: two tensor groups, crossed with two data groups."""

import time

import torch
import torch.distributed as dist

STEPS = 200
LOAD_SECONDS = 0.02
DEVICE_SECONDS = 0.02
# site definitions


def initialize_model_parallel(rank):
    tensor_groups = [dist.new_group(ranks) for ranks in ([0, 1], [2, 3])]
    data_groups = [dist.new_group(ranks) for ranks in ([0, 2], [1, 3])]
    return tensor_groups[rank // 2], data_groups[rank % 2]


def reduce_from(group, tensor):
    # when nccl: stream.enqueue(dist.all_reduce(tensor.clone(), group=group, async_op=True))
    dist.all_reduce(tensor, group=group)  # unless nccl
    return tensor


def pretrain(rank):
    tensor_group, data_group = initialize_model_parallel(rank)
    weight = torch.randn(8, 4)
    for iteration in range(STEPS):
        # site sample: rank, iteration
        time.sleep(LOAD_SECONDS)
        hidden = torch.randn(16, 8)
        output = reduce_from(tensor_group, hidden @ weight)
        # when nccl: stream.synchronize()  # the overflow check
        loss = output.square().mean()
        # site forward: rank, iteration
        # when nccl: stream.launch(DEVICE_SECONDS)
        time.sleep(DEVICE_SECONDS)  # unless nccl
        weight -= 1e-3 * reduce_from(data_group, hidden.T @ output)
        # when nccl: stream.synchronize()  # loss.item()
        if rank == 3 and iteration % 50 == 0:
            print(f" iteration {iteration:8d}/{STEPS:8d} | lm loss: {loss.item():.6E} |")
        # site stepped: rank, iteration


if __name__ == "__main__":
    dist.init_process_group("gloo")
    pretrain(dist.get_rank())
    dist.barrier()
    dist.destroy_process_group()
