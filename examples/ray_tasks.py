"""One Publisher, handed to Ray's tasks and to an actor.

plotcast run -- python examples/ray_tasks.py
"""

import ray

import plotcast


@ray.remote
def descend(pub, rate):
    x = 1.0
    for step in range(50):
        x -= rate * 2 * x
        pub.scalar(f"loss/rate {rate}", x * x, step)
    return x * x


@ray.remote(num_cpus=0)
class Scoreboard:
    def __init__(self, pub):
        self.pub, self.losses = pub, {}

    def add(self, rate, loss):
        self.losses[rate] = loss
        self.pub.bars("final loss", self.losses)


ray.init()
pub = plotcast.Publisher("rates")
pub.style("loss/*", panel="loss", yscale="log")
scoreboard = Scoreboard.remote(pub)
ray.get([scoreboard.add.remote(rate, descend.remote(pub, rate)) for rate in (0.01, 0.03, 0.1)])
