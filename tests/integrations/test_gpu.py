"""What only a real NVIDIA GPU can show. One is enough. Run them with `scripts/test -m gpu`."""

import os
import sys

import numpy as np
import pytest

import plotcast
from tests.integrations.conftest import RUN, TORCHRUN, script
from tests.support import complaints, python, run, succeed, summary_of

pytestmark = [pytest.mark.gpu, pytest.mark.timeout(300)]

# A network of the job's own, with only loopback. Hosts with GPUs often lack `ip`.
_LOOPBACK_UP = """
import fcntl, os, socket, struct, sys
SIOCSIFFLAGS, IFF_UP = 0x8914, 1
fcntl.ioctl(socket.socket(), SIOCSIFFLAGS, struct.pack("16sh22x", b"lo", IFF_UP))
os.execvp(sys.argv[1], sys.argv[1:])
"""
ISOLATED = ["unshare", "-Urn", sys.executable, "-c", _LOOPBACK_UP]


def recorded(code):
    assert complaints(succeed(python(code)).stderr) == []
    return plotcast.load("plotcast-runs")


def test_system_metrics_follow_the_gpu_and_make_no_cuda_context():
    board = recorded("""
        import pynvml, torch
        pub = plotcast.Publisher("job")
        pub.scalar("x", 1)
        deadline = time.monotonic() + 60
        while pub.flush() and not plotcast.load("plotcast-runs").system():
            assert time.monotonic() < deadline
        pynvml.nvmlInit()
        assert not pynvml.nvmlDeviceGetComputeRunningProcesses(pynvml.nvmlDeviceGetHandleByIndex(0))
        held = torch.empty(4 * 2**30, dtype=torch.uint8, device="cuda")
        matrix = torch.randn(8192, 8192, device="cuda")
        while plotcast.load("plotcast-runs").system()["gpu0/utilization"].values.max() < 80:
            assert time.monotonic() < deadline
            for _ in range(50):
                matrix @ matrix
            torch.cuda.synchronize()
    """)
    system = {name: series.values for name, series in board.system().items()}
    assert np.ptp(system["gpu0/memory"]) > 4 * 2**30
    assert 10 < system["gpu0/power"].max() < 2000
    assert 10 < system["gpu0/temperature"].max() < 110


def test_tensors_on_the_gpu_are_logged_as_they_were_at_the_call():
    board = recorded("""
        import torch
        pub = plotcast.Publisher("job", strict=True)
        for kind in (torch.float32, torch.float16, torch.bfloat16):
            values = torch.arange(48, device="cuda").to(kind).requires_grad_()
            pub.scalar(f"scalar {kind}", values[7])
            pub.histogram(f"histogram {kind}", values)
            pub.matrix(f"matrix {kind}", values.view(6, 8))
            pub.image(f"image {kind}", values.view(3, 4, 4) / 48, layout="CHW")
            pub.tensors(f"tensors {kind}", {"values": values})
            values.data.zero_()
    """)
    for kind in ("torch.float32", "torch.float16", "torch.bfloat16"):
        assert board.latest(f"scalar {kind}").value == 7
        assert board.latest(f"histogram {kind}").edges[-1] == 47
        assert board.latest(f"matrix {kind}").data.ravel().tolist() == list(range(48))
        assert board.latest(f"image {kind}").data.max() > 0
        assert board.latest(f"tensors {kind}").data[0, 1] == 47


def test_a_fused_optimizer_under_a_grad_scaler_is_watched_as_a_plain_one_is():
    board = recorded("""
        import torch
        pub = plotcast.Publisher("job", strict=True)
        for name in ("plain", "fused"):
            torch.manual_seed(0)
            model = torch.nn.Linear(4, 1).cuda()
            optimizer = torch.optim.Adam(model.parameters(), fused=name == "fused")
            scaler = torch.amp.GradScaler("cuda", init_scale=1024)
            pub.watch(model, every=1, name=name)
            for step in range(14):
                optimizer.zero_grad()
                with torch.autocast("cuda", torch.float16):
                    loss = model(torch.randn(16, 4, device="cuda")).square().mean()
                scaler.scale(loss * (np.inf if step in (1, 4, 6, 7) else 1)).backward()
                scaler.step(optimizer)
                scaler.update()
    """)
    plain, fused = (board.series(f"{name}/gradient_norm") for name in ("plain", "fused"))
    assert plain.steps.tolist() == fused.steps.tolist() == list(range(10))
    assert fused.values == pytest.approx(plain.values, rel=0.05)


def test_the_samplers_do_not_break_the_capture_of_a_cuda_graph():
    board = recorded("""
        import torch
        pub = plotcast.Publisher("job", strict=True)
        total, graph = torch.zeros((), device="cuda"), torch.cuda.CUDAGraph()
        pub.scalar("total", total)
        with torch.cuda.graph(graph):
            for _ in range(300):  # long enough for each sampler to take several turns
                total += 1
                time.sleep(0.01)
        graph.replay()
        pub.scalar("total", total)
    """)
    assert board.series("total").values.tolist() == [0, 300]


@pytest.mark.parametrize(
    ("fault", "found"),
    [
        ("pass", []),
        ("raise ValueError('a corrupt sample')", [("exception", ["1"])]),
        ("os.kill(os.getpid(), 9)", [("killed", ["1"])]),
        ("queue.Queue().get()", [("hang", ["1"])]),
    ],
)
def test_a_fault_under_nccl_is_laid_on_its_rank(fault, found):
    job = script(f"""
        import queue, torch, torch.distributed as dist
        rank = int(os.environ["RANK"])
        os.environ["NCCL_HOSTID"] = str(rank)  # NCCL lets ranks share a GPU only as two hosts
        dist.init_process_group("nccl", device_id=torch.device("cuda:0"))
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8, 1).cuda())
        pub = plotcast.Publisher("job")
        for step in range(60):
            if (rank, step) == (1, 30):
                {fault}
            loss = model(torch.randn(32, 8).cuda()).square().mean()
            loss.backward()
            pub.scalar("loss", loss.item(), step)
        dist.destroy_process_group()
    """)
    watch = [*RUN, "--check", "healthy", "--fail-fast", "--hang-after", "8", "--"]
    launch = [*TORCHRUN, "--master-addr=127.0.0.1", "--nproc-per-node=2", job]
    result = run([*ISOLATED, *watch, *launch], 200, env=os.environ | {"NCCL_SOCKET_IFNAME": "lo"})
    findings = summary_of("out")["findings"]
    assert [(each["kind"], each["workers"]) for each in findings] == found, findings
    assert bool(result.returncode) == bool(found), result.stderr
