"""Gives gloo's collectives the timing of NCCL's. A job imports this as an installed library.

Under NCCL a collective returns at once, and the rank blocks at its next read from the device. Here
that read is `stream.synchronize()`. Like `.item()`, it is a C call with no Python frame of its own.
"""

import ctypes
import operator
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
import torch.distributed as dist

_SPINS = "SIMULATED_NCCL_SPINS" in os.environ
_LIBC = ctypes.CDLL(None)
_TIMEOUT = (
    "[rank{rank}]:[E101 00:00:00.000000000 ProcessGroupNCCL.cpp:684] [Rank {rank}] Watchdog caught "
    "collective operation timeout: WorkNCCL(SeqNum={number}, OpType=ALLREDUCE, NumelIn=321, "
    "NumelOut=321, Timeout(ms)={limit}) ran for {waited} milliseconds before timing out.\n"
    "[rank{rank}]:[E101 00:00:00.000000000 ProcessGroupNCCL.cpp:745] [Rank {rank}] Some NCCL "
    "operations have failed or timed out. Due to the asynchronous nature of CUDA kernels, "
    "subsequent GPU operations might run on corrupted/incomplete data.\n"
    "[rank{rank}]:[E101 00:00:00.000000000 ProcessGroupNCCL.cpp:759] [Rank {rank}] To avoid data "
    "inconsistency, we are taking the entire process down.\n"
    "terminate called after throwing an instance of 'c10::DistBackendError'\n"
)


class _Collective:
    def __init__(self, work: Any, kernel_seconds: float) -> None:
        self.number = dist.group.WORLD._get_sequence_number_for_group()
        self.kernel_seconds = kernel_seconds
        self.enqueued = time.monotonic()
        self.completed: float | None = None
        if _SPINS:  # CUDA spins too, but that takes a core for each rank that waits.
            spin_lock = ctypes.byref(ctypes.c_int())
            _LIBC.pthread_spin_init(spin_lock, 0)
            self.wait = partial(_LIBC.pthread_spin_lock, spin_lock)
            self._release = partial(_LIBC.pthread_spin_unlock, spin_lock)
        else:
            lock = threading.Lock()
            self.wait, self._release = lock.acquire, lock.release
        self.wait()
        work.get_future().add_done_callback(self._complete)

    def _complete(self, future: Any) -> None:
        try:
            future.value()
        except RuntimeError:
            return  # NCCL does not notice that a peer has died, so the rank goes on waiting.
        self.completed = time.monotonic()
        self._release()


class Stream:
    """The work that a rank has handed to its device, and has not yet waited for."""

    def __init__(self) -> None:
        self._pending: deque[_Collective] = deque()
        self._kernel_seconds = 0.0
        self._has_hook = False

    def launch(self, seconds: float) -> None:
        """Stands for kernels that take this long. They delay the end of the next collective."""
        self._kernel_seconds += seconds

    def enqueue(self, work: Any) -> None:
        """Takes what a collective returns with `async_op=True`."""
        self._pending.append(_Collective(work, self._kernel_seconds))
        self._kernel_seconds = 0.0

    def attach(self, model: torch.nn.parallel.DistributedDataParallel) -> None:
        """Lets `backward` return before the reduction ends. Each rank keeps its own gradients."""

        def reduce(_: None, bucket: dist.GradBucket) -> torch.futures.Future[torch.Tensor]:
            self.enqueue(dist.all_reduce(bucket.buffer().clone(), async_op=True))
            done: torch.futures.Future[torch.Tensor] = torch.futures.Future()
            done.set_result(bucket.buffer())
            return done

        if not self._has_hook:
            self._has_hook = True
            model.register_comm_hook(None, reduce)

    @property
    def synchronize(self) -> Callable[[], object]:
        """A call that blocks until all has ended. It is built of C functions to add no frame."""
        return partial(list, map(operator.methodcaller("__call__"), self._waits()))

    def start_watchdog(self, seconds: float) -> None:
        """Aborts the process once a collective has been pending for this long."""
        threading.Thread(target=self._watch, args=(seconds,), daemon=True).start()

    def _waits(self) -> Iterator[Callable[[], object]]:
        while self._pending:
            oldest = self._pending[0]
            yield oldest.wait
            left = (oldest.completed or 0) + oldest.kernel_seconds - time.monotonic()
            yield partial(time.sleep, max(left, 0))
            self._pending.popleft()

    def _watch(self, seconds: float) -> None:
        while True:
            time.sleep(0.1)
            for collective in self._pending.copy():
                waited = time.monotonic() - collective.enqueued
                if collective.completed is None and waited > seconds:
                    message = _TIMEOUT.format(
                        rank=dist.get_rank(),
                        number=collective.number,
                        limit=round(seconds * 1000),
                        waited=round(waited * 1000),
                    )
                    os.write(2, message.encode())
                    os.abort()


stream = Stream()
