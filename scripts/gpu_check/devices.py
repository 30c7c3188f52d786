"""What the probes do with a GPU, and a stand-in for it on the CPU."""

import contextlib
import ctypes
import os
import pickle
import time
from collections.abc import Callable, Iterator
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

RANK, RANKS = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))


def _join(backend: str, **options: Any) -> None:
    """A file is the meeting place, because PyTorch's TCP store listens on every interface."""
    place = f"file://{os.path.abspath('rendezvous')}"
    dist.init_process_group(backend, place, rank=RANK, world_size=RANKS, **options)


class Gpu:
    name = "cuda"

    def join(self, timeout: float = 120) -> None:
        """Makes the process group. Its watchdog gives a collective that many seconds."""
        torch.cuda.set_device(RANK % torch.cuda.device_count())
        _join("nccl", timeout=timedelta(seconds=timeout))
        # The first use of a kernel loads it, and that waits for the device.
        self.all_reduce(torch.ones(3, 5, device="cuda"))
        torch.cuda._sleep(1000)
        torch.cuda.synchronize()
        began = time.perf_counter()
        torch.cuda._sleep(500_000_000)
        torch.cuda.synchronize()
        self._cycles_per_second = 500_000_000 / (time.perf_counter() - began)

    def hold_up(self, seconds: float) -> None:
        """Keeps the collectives that follow pending for that long."""
        torch.cuda._sleep(int(seconds * self._cycles_per_second))

    def all_reduce(self, tensor: torch.Tensor) -> None:
        dist.all_reduce(tensor, async_op=True).wait()

    def reader(self, tensor: torch.Tensor) -> Callable[[], object]:
        """Returns the C call that reads an element, and so waits for all that is pending."""
        return tensor.view(-1)[0].item

    def dump(self, *flags: bool) -> dict[str, Any]:
        return pickle.loads(torch._C._distributed_c10d._dump_nccl_trace(*flags))

    @contextlib.contextmanager
    def capture(self) -> Iterator[None]:
        """Captures the block's kernels as a graph, and then runs that once."""
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            yield
        graph.replay()

    def tensor(self, data: Any, dtype: torch.dtype = torch.float32) -> torch.Tensor:
        return torch.tensor(data, dtype=dtype, device="cuda")

    def compute(self, seconds: float) -> None:
        """Keeps the current stream busy for that long."""
        self.hold_up(seconds)

    def synchronize(self) -> None:
        torch.cuda.synchronize()

    def count_copies(self, work: Callable[[], None]) -> int:
        """Returns how many copies to the host the work makes."""
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
            work()
            self.synchronize()
        return sum("Memcpy DtoH" in event.name for event in profile.events())

    def fail_an_assertion(self) -> None:
        torch.zeros(4, device="cuda")[torch.tensor([9], device="cuda")].item()

    def has_context(self) -> bool:
        """Asks the driver, since a context can be made without PyTorch's knowledge."""
        flags, is_active = ctypes.c_uint(), ctypes.c_int()
        ask = ctypes.CDLL("libcuda.so.1").cuDevicePrimaryCtxGetState
        # It fails where nothing has even initialized the driver.
        return ask(0, ctypes.byref(flags), ctypes.byref(is_active)) == 0 and bool(is_active.value)

    def make_context(self) -> None:
        torch.ones(1, device="cuda").item()


class Rehearsal(Gpu):
    """It shows that the checks run, and nothing about a GPU. Rank 1 plays the long kernel."""

    name = "cpu"

    def __init__(self) -> None:
        os.environ["SIMULATED_NCCL_SPINS"] = "1"
        from planting.simulated_nccl import stream

        self._stream, self._has_context = stream, False

    def join(self, timeout: float = 120) -> None:
        _join("gloo")
        dist.all_reduce(torch.ones(3, 5))
        self._stream.start_watchdog(timeout)

    def hold_up(self, seconds: float) -> None:
        time.sleep(min(seconds, 8) if RANK == 1 else 0)

    def all_reduce(self, tensor: torch.Tensor) -> None:
        self._stream.enqueue(dist.all_reduce(tensor.clone(), async_op=True))

    def reader(self, tensor: torch.Tensor) -> Callable[[], object]:
        return self._stream.synchronize

    def dump(self, *flags: bool) -> dict[str, Any]:
        return pickle.loads(torch._C._distributed_c10d._dump_fr_trace(*flags))

    @contextlib.contextmanager
    def capture(self) -> Iterator[None]:
        yield

    def fail_an_assertion(self) -> None:
        os.write(
            2,
            b"IndexKernel.cu:93: operator(): block: [0,0,0], thread: [0,0,0] Assertion `-sizes[i] "
            b'<= index && index < sizes[i] && "index out of bounds"` failed.\n',
        )
        raise RuntimeError("CUDA error: device-side assert triggered")

    def has_context(self) -> bool:
        return self._has_context

    def make_context(self) -> None:
        self._has_context = True


class StreamRehearsal(Rehearsal):
    """A rehearsal whose tensors are on a simulated stream."""

    def __init__(self) -> None:
        from gpu_check.simulated_cuda import stream

        self._cuda = stream
        stream.install()

    def join(self, timeout: float = 120) -> None:
        pass

    def tensor(self, data: Any, dtype: torch.dtype = torch.float32) -> torch.Tensor:
        return self._cuda.tensor(data, dtype=dtype)

    def compute(self, seconds: float) -> None:
        self._cuda.enqueue(lambda: time.sleep(seconds))

    def synchronize(self) -> None:
        self._cuda.synchronize()

    def count_copies(self, work: Callable[[], None]) -> int:
        before = self._cuda.calls["transfer"]
        work()
        return self._cuda.calls["transfer"] - before

    @contextlib.contextmanager
    def capture(self) -> Iterator[None]:
        with self._cuda.capture() as replay:
            yield
        replay()
