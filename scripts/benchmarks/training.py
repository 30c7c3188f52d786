"""What logging costs a real PyTorch training loop."""

import contextlib
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from statistics import fmean, median
from time import perf_counter, thread_time
from typing import Any

from benchmarks.harness import Result, confirm
from plotcast.integrations.tensorboard import SummaryWriter

ROUNDS = 30
BLOCKS = 5
STEPS = 20  # in a block; the machine's speed drifts, so the sides take short turns
SHORT_STEP_SECONDS = 0.009
_FOLLOW = """
import plotcast
with plotcast.Subscriber() as sub:
    print(flush=True)
    while sub.poll(120):
        pass
"""


class _Loop:
    """A small convolutional network on one core."""

    def __init__(self, batch: int, with_arrays: bool = True) -> None:
        import torch
        from torch import nn

        torch.set_num_threads(1)
        torch.manual_seed(0)
        self._images, self._labels = torch.rand(batch, 3, 32, 32), torch.randint(10, (batch,))
        self._model = nn.Sequential(
            *(nn.Conv2d(3, 16, 3, stride=2), nn.ReLU(), nn.Conv2d(16, 32, 3), nn.ReLU()),
            *(nn.Flatten(), nn.Linear(32 * 13 * 13, 64), nn.ReLU(), nn.Linear(64, 10)),
        )
        self._optimizer = torch.optim.SGD(self._model.parameters(), lr=1e-4)
        self._criterion = nn.CrossEntropyLoss()
        self.lost = 0.0
        """The seconds in which it did not compute."""
        self._with_arrays = with_arrays
        self._names = [f"metric/{number}" for number in range(9)]

    def run(self, writer: Any, first: int) -> float:
        started = perf_counter()
        for step in range(first, first + STEPS):
            began, cpu = perf_counter(), thread_time()
            loss = self._criterion(self._model(self._images), self._labels)
            self._optimizer.zero_grad()
            loss.backward()
            self._optimizer.step()
            computed = thread_time() - cpu
            if writer is not None:
                self._log(writer, loss, step)
            self.lost += perf_counter() - began - computed
        return (perf_counter() - started) / STEPS

    def _log(self, writer: Any, loss: Any, step: int) -> None:
        writer.add_scalar("loss", loss, step)
        for name in self._names:
            writer.add_scalar(name, 0.5 + step, step)
        if self._with_arrays and step % 100 == 0:
            writer.add_images("batch", self._images[:32], step)
            for name, parameter in self._model.named_parameters():
                writer.add_histogram(name, parameter, step)


@contextlib.contextmanager
def _followed_writer() -> Iterator[SummaryWriter]:
    with (
        tempfile.TemporaryDirectory() as place,
        subprocess.Popen([sys.executable, "-c", _FOLLOW], stdout=subprocess.PIPE) as subscriber,
        SummaryWriter(place) as writer,
    ):
        try:
            subscriber.stdout.readline()
            yield writer
        finally:
            subscriber.terminate()


def torch_loop() -> Iterator[Result]:
    sys.modules["tensorflow"] = None  # which PyTorch's writer would import if it is there
    from torch.utils.tensorboard import SummaryWriter as TorchWriter

    with (
        _followed_writer() as ours,
        tempfile.TemporaryDirectory() as place,
        TorchWriter(place) as theirs,
    ):
        for batch, target in ((128, 1.02), (32, None)):
            with_ours, bare, with_theirs = _take_turns(_Loop(batch), ours, theirs)
            work = f"a torch step on {batch} images that logs, against one that does not"
            yield Result(work, with_ours, bare, at_most=target)
            yield Result("the same with PyTorch's SummaryWriter", with_theirs, bare)
    yield from short_step()


def short_step() -> Iterator[Result]:
    """Its turns are long, so that the untimed flush takes little from the sender's batches."""
    loop = _loop_of(SHORT_STEP_SECONDS)
    with _followed_writer() as writer:
        turns: dict[Any, list[tuple[float, float]]] = {writer: [], None: []}
        for number in range(1 + ROUNDS):
            for side in list(turns)[:: 1 if number % 2 else -1]:
                loop.lost, first = 0.0, number * BLOCKS * STEPS
                seconds = fmean(loop.run(side, first + n * STEPS) for n in range(BLOCKS))
                turns[side].append((seconds, loop.lost / (BLOCKS * STEPS)))
                confirm(writer.publisher)
    (logged, lost), (bare, lost_anyway) = (zip(*side[1:], strict=True) for side in turns.values())
    work = "a torch step of about 9 ms that logs 10 scalars, against one that does not"
    yield Result(work, list(logged), list(bare), at_most=1.01)
    extra = [own - other for own, other in zip(lost, lost_anyway, strict=True)]
    work = "its time in the calls and waiting for other threads, against the step"
    yield Result(work, extra, list(bare), at_most=0.01)


def _loop_of(seconds: float) -> _Loop:
    """With the batch size at which a step takes about so long on this machine."""
    batch = 32
    for _ in range(4):
        loop = _Loop(batch, with_arrays=False)
        batch = max(1, round(batch * seconds / median(loop.run(None, 0) for _ in range(3))))
    return _Loop(batch, with_arrays=False)


def _take_turns(loop: _Loop, ours: Any, *others: Any) -> list[list[float]]:
    """Each side's seconds per step in each round, less one round of warm-up."""
    seconds: dict[Any, list[float]] = {writer: [] for writer in (ours, None, *others)}
    for block in range((1 + ROUNDS) * BLOCKS):
        for writer in list(seconds)[:: 1 if block % 2 else -1]:
            seconds[writer].append(loop.run(writer, block * STEPS))
            confirm(ours.publisher)
            for other in others:
                other.flush()
    starts = range(BLOCKS, (1 + ROUNDS) * BLOCKS, BLOCKS)
    return [[fmean(side[at : at + BLOCKS]) for at in starts] for side in seconds.values()]
