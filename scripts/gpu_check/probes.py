"""Small jobs that note facts in `facts.json`. Usage: probes.py cuda|cpu NAME [ARGUMENT]

Only those that log import plotcast, so that the others also run where it is not installed.
"""

import contextlib
import faulthandler
import gc
import hashlib
import json
import os
import queue
import resource
import signal
import statistics
import sys
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist

from gpu_check.devices import RANK, Gpu, Rehearsal, StreamRehearsal

_MOST_SECONDS = 70
_facts: dict[str, Any] = {}


def note(**facts: Any) -> None:
    """Writes the facts at once, since some probes end by a signal."""
    _facts.update(facts)
    if RANK == 0:
        Path("facts.json").write_text(json.dumps(_facts, default=str))


@contextlib.contextmanager
def meanwhile(act: Callable[[], None]) -> Iterator[None]:
    """Calls `act` in another thread every 50 ms. What it raises is noted as `thread_error`."""
    has_ended = threading.Event()

    def repeat() -> None:
        while not has_ended.wait(0.05):
            try:
                act()
            except Exception as error:  # noqa: BLE001 (the other facts may still be good)
                note(thread_error=repr(error))

    thread = threading.Thread(target=repeat)
    thread.start()
    try:
        yield
    finally:
        has_ended.set()
        thread.join()


def pending(device: Gpu) -> None:
    """Enqueues five collectives behind a long kernel, and is observed while it waits for them."""
    device.join()
    count, tensor = dist.group.WORLD._get_sequence_number_for_group, torch.ones(3, 5)
    tensor, first = tensor.to(device.name), count()
    device.reader(tensor)()
    device.hold_up(4)
    began = time.perf_counter()
    for _ in range(5):
        device.all_reduce(tensor)
    note(enqueue_seconds=time.perf_counter() - began, counted=count() - first, number=count())
    places, statuses, costs, main = [], [], [], threading.get_ident()

    def observe() -> None:
        places.append(sys._current_frames()[main].f_code.co_name)
        began = time.perf_counter()
        statuses.append(device.dump(False, False, True)["pg_status"])
        costs.append(time.perf_counter() - began)
        if len(statuses) == 25:
            began = time.perf_counter()
            note(status=statuses[-1], entries=device.dump(True, True, False).get("entries", []))
            note(entries_seconds=time.perf_counter() - began)

    with meanwhile(observe):
        began, cpu = time.perf_counter(), time.thread_time()
        device.reader(tensor)()
        note(read_seconds=time.perf_counter() - began, read_cpu=time.thread_time() - cpu)
    note(places=places, dumps=len(costs), dump_seconds=statistics.median(costs or [float("inf")]))
    time.sleep(1)  # The watchdog is what notices that a collective has ended.
    note(idle_status=device.dump(False, False, True)["pg_status"])
    note(idle_entries=device.dump(True, True, False).get("entries", []))
    dist.destroy_process_group()


def graph(device: Gpu, observer: str) -> None:
    """Captures a graph for 3 s, which is long enough for each sampler to take several turns."""
    device.join()
    total, dumps = torch.zeros((), device=device.name), []
    with contextlib.ExitStack() as stack:
        if observer == "plotcast":
            import plotcast

            pub = stack.enter_context(plotcast.Publisher("job", strict=True))
            pub.scalar("total", total)
        else:
            stack.enter_context(meanwhile(lambda: dumps.append(device.dump(False, False, True))))
        time.sleep(0.5)  # Old watchdogs break a capture themselves while they have work to watch.
        with device.capture():
            for _ in range(300):
                total += 1
                time.sleep(0.01)
        if observer == "plotcast":
            pub.scalar("total", total)
    note(total=total.item(), dumps=len(dumps))
    dist.destroy_process_group()


def watchdog(device: Gpu) -> None:
    class Witness:
        """Stands in for `sys.stderr`, to show that the watchdog does not speak through Python."""

        def write(self, text: str) -> int:
            note(python_said=_facts["python_said"] + text)
            return len(text)

        def flush(self) -> None:
            pass

    device.join(timeout=5)
    tensor = torch.ones(3, 5, device=device.name)
    note(python_said="")
    sys.stderr = Witness()
    device.hold_up(45)
    device.all_reduce(tensor)
    device.reader(tensor)()
    note(python_said=_facts["python_said"] + "the read returned")


def assertion(device: Gpu) -> None:
    device.fail_an_assertion()


def training(device: Gpu) -> None:
    """Many small kernels and a read at each step make the step time depend on the host."""
    device.join()
    torch.use_deterministic_algorithms(True)
    torch.manual_seed(0)
    model = torch.nn.Sequential(*(torch.nn.Linear(64, 64) for _ in range(8))).to(device.name)
    optimizer, losses = torch.optim.SGD(model.parameters(), lr=0.01), []
    for step in range(2200):
        if step == 200:
            began = time.perf_counter()
        optimizer.zero_grad()
        loss = (model(torch.randn(32, 64, device=device.name)) - 1).square().mean()
        loss.backward()
        device.all_reduce(model[0].weight.grad)
        optimizer.step()
        device.reader(loss)()
        losses.append(loss.item())
    note(step_seconds=(time.perf_counter() - began) / 2000)
    results = [losses, torch.rand(4, device=device.name).tolist(), torch.rand(4).tolist()]
    note(digest=hashlib.sha256(repr(results).encode()).hexdigest()[:12])
    dist.destroy_process_group()


def context(device: Gpu) -> None:
    import plotcast

    with plotcast.Publisher("job") as pub:
        pub.scalar("x", 1)
        time.sleep(5)
        note(has_context=device.has_context())
    device.make_context()
    note(is_detectable=device.has_context())


def load(device: Gpu) -> None:
    """Rests, and then takes 2 GiB and keeps the GPU busy."""
    import plotcast

    with plotcast.Publisher("job") as pub:
        pub.scalar("x", 1)
        time.sleep(3)
        held = torch.empty(2 * 2**30, dtype=torch.uint8, device=device.name)
        matrix, until = torch.randn(4096, 4096, device=device.name), time.monotonic() + 12
        while time.monotonic() < until:
            for _ in range(20):
                product = matrix @ matrix
            product[0, 0].item()
        del held


def tensors(device: Gpu) -> None:
    import plotcast

    with plotcast.Publisher("job", strict=True) as pub:
        for kind in (torch.float32, torch.float16, torch.bfloat16):
            values = torch.arange(48, device=device.name).to(kind).requires_grad_()
            pub.scalar(f"scalar {kind}", values[7])
            pub.histogram(f"histogram {kind}", values)
            pub.matrix(f"matrix {kind}", values.view(6, 8))
            pub.image(f"image {kind}", values.view(3, 4, 4) / 48, layout="CHW")
            pub.tensors(f"tensors {kind}", {"values": values})
            values.data.zero_()


def scalars(device: Gpu) -> None:
    """Logs behind a long kernel, goes quiet, and logs in a capture and before a fork."""
    import plotcast

    device.join()
    kinds = (torch.float32, torch.bfloat16, torch.float64, torch.int64)
    row = {f"n{number}": device.tensor(number, kinds[number % 4]) for number in range(200)}
    value, step = device.tensor(0.0), device.tensor(0, torch.int64)
    with plotcast.Publisher("job") as pub:

        def log() -> None:
            pub.scalar("value", value.add_(1), step.add_(1))
            pub.scalars(row)

        with torch.inference_mode():  # The first calls load kernels and pin memory.
            log()
        note(copies=device.count_copies(lambda: pub.scalars(row)))
        pub.flush(30)
        device.compute(2)
        began = time.perf_counter()
        log()
        log()
        note(call_seconds=time.perf_counter() - began, is_early=not pub.flush(0.1))
        # `stats` would collect the values itself.
        held, deadline = pub._core.held, time.monotonic() + 20
        while held.rows and time.monotonic() < deadline:
            time.sleep(0.05)
        note(left_when_quiet=len(held.rows))
        log()
        with device.capture():
            pub.scalar("captured", value.add_(1))
            pub.scalars({"captured": value, "plain": 1})
            pub.histogram("captured histogram", value)
            pub.flush(1)
        log()
        note(rejected=sum(kind.rejected for kind in pub.stats().values()))
        if (child := os.fork()) == 0:
            gc.collect()
            os._exit(0)
        note(child=os.waitpid(child, 0)[1])
        # A value that is read while it is being written would be neither of these.
        pair = [device.tensor(number, torch.float64) for number in (1 / 3, -1e-300 / 7)]
        for count in range(20_000 if device.name == "cuda" else 500):
            pub.scalar("alternating", pair[count % 2])


def compiled(device: Gpu) -> None:
    """CUDA graphs overwrite their outputs at the next step, so a late copy would be wrong."""
    import plotcast

    options = {"mode": "reduce-overhead"} if device.name == "cuda" else {"backend": "aot_eager"}
    with plotcast.Publisher("job", strict=True) as pub:

        @torch.compile(**options)
        def train(inputs: torch.Tensor) -> torch.Tensor:
            pub.scalar("inside", doubled := (inputs * 2).sum())
            return doubled + 1

        for step in range(20):
            torch.compiler.cudagraph_mark_step_begin()
            pub.scalar("outside", train(torch.full((1,), float(step), device=device.name)))


def stepping(device: Gpu) -> None:
    """A step has 5 ms of work for the host, and then 5 ms for the device, which can overlap."""
    import plotcast

    device.join()
    values = {f"n{number}": device.tensor(float(number)) for number in range(100)}
    with plotcast.Publisher("job", strict=True) as pub:
        ways: dict[str, Callable[[], object]] = {
            "nothing": lambda: None,
            "tensor": lambda: pub.scalar("loss", values["n0"]),
            "item": lambda: pub.scalar("loss", values["n0"].item()),
            "dict": lambda: pub.scalars(values),
            "items": lambda: pub.scalars({name: value.item() for name, value in values.items()}),
        }
        seconds: dict[str, list[float]] = {way: [] for way in ways}
        for _ in range(5):
            for way, log in ways.items():
                began = time.perf_counter()
                for _ in range(50):
                    time.sleep(0.005)
                    device.compute(0.005)
                    log()
                device.synchronize()
                seconds[way].append((time.perf_counter() - began) / 50)
    note(**{way: statistics.median(times) for way, times in seconds.items()})


def scaled(device: Gpu) -> None:
    import plotcast

    with plotcast.Publisher("job", strict=True) as pub:
        for name in ("plain", "fused"):
            torch.manual_seed(0)
            model = torch.nn.Linear(4, 1).to(device.name)
            optimizer = torch.optim.Adam(model.parameters(), fused=name == "fused")
            scaler = torch.amp.GradScaler(device.name, init_scale=1024)
            pub.watch(model, every=1, name=name)
            for step in range(14):
                optimizer.zero_grad()
                with torch.autocast(device.name, torch.float16):
                    loss = model(torch.randn(16, 4, device=device.name)).square().mean()
                scaler.scale(loss * (float("inf") if step in (1, 4, 6, 7) else 1)).backward()
                scaler.step(optimizer)
                scaler.update()


def fault(device: Gpu, name: str) -> None:
    device.join()
    tensor = torch.zeros(8, device=device.name)
    for step in range(100):
        time.sleep(0.02)
        if (RANK, step) == (1, 50):
            if name == "exception":
                raise ValueError("a corrupt sample")
            if name == "killed":
                os.kill(os.getpid(), signal.SIGKILL)
            if name == "hang":
                queue.Queue().get()
        device.all_reduce(tensor)
        device.reader(tensor)()
    dist.destroy_process_group()


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # A probe that hangs says where, and cannot keep the GPU after the check has ended.
    faulthandler.dump_traceback_later(_MOST_SECONDS, exit=True)
    rehearsal = StreamRehearsal if sys.argv[2] in ("scalars", "stepping") else Rehearsal
    globals()[sys.argv[2]](Gpu() if sys.argv[1] == "cuda" else rehearsal(), *sys.argv[3:])
