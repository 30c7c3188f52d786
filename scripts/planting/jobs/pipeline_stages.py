"""One layer on each rank. Activations are sent forward, and their gradients back."""

import time

import torch
from torch import distributed

STEPS = 200
DEVICE_SECONDS = 0.02
# site definitions


class Stage:
    def __init__(self, index, count):
        self.index, self.is_first, self.is_last = index, index == 0, index == count - 1
        self.layer = torch.nn.Linear(8, 8)

    def run_microbatch(self, number):
        inputs = torch.randn(4, 8)
        if not self.is_first:
            distributed.recv(inputs, self.index - 1)
        outputs = self.layer(inputs.requires_grad_())
        # site forward: self.index, number
        time.sleep(DEVICE_SECONDS)
        if self.is_last:
            outputs.square().mean().backward()
        else:
            distributed.send(outputs.detach(), self.index + 1)
            gradient = torch.empty_like(outputs)
            distributed.recv(gradient, self.index + 1)
            outputs.backward(gradient)
        if not self.is_first:
            distributed.send(inputs.grad, self.index - 1)


distributed.init_process_group("gloo")
stage = Stage(distributed.get_rank(), distributed.get_world_size())
for number in range(STEPS):
    stage.run_microbatch(number)
distributed.barrier()
distributed.destroy_process_group()
