import contextlib
import gc
import json
import os
import threading
import types
from pathlib import Path

import numpy as np
import psutil
import pytest

import plotcast
from plotcast.publisher.sending.gpus import Gpus
from plotcast.support.cgroups import MemoryGroup, count_oom_kills
from tests.cli.running import invoke
from tests.support import PLOTCAST, poll_until, summary_of, wait_until


def test_the_values_are_this_workers(sub):
    held = np.ones(2**25)  # before the first sample, and so in it
    gc.collect()  # else earlier tests' garbage may be freed between the two readings
    resident = psutil.Process().memory_info().rss
    with plotcast.Publisher():
        board = poll_until(sub, lambda board: board.system()["network/sent"] is not None)
    system = board.system(worker=0)
    assert held.nbytes < system["memory"].values[-1] == pytest.approx(resident, rel=0.2)
    assert 0 < system["host/memory"].values[-1] < psutil.virtual_memory().total
    assert 0 <= system["cpu"].values[-1] <= 110 * os.cpu_count()
    assert system["disk/free"].values[-1] > 0
    assert {"disk/read", "disk/written", "network/received"} <= system.keys()


def test_they_are_recorded_and_stay_out_of_names_globs_baselines_and_exports(sub):
    for place in ("old", "new"):
        with plotcast.Publisher(place, record=place) as pub:
            pub.scalar("cpu", 5)
            poll_until(sub, lambda board, place=place: board.system(run=place))
        assert pub.stats()["scalar"].count == 1
    board = plotcast.load("new")
    assert (board.names(), sub.board.names(), len(board.system()["memory"]) > 0) == (
        ["cpu"],
        ["cpu"],
        True,
    )
    assert plotcast.runs("new")[0].summary == {"cpu": 5}
    checks = ["--check", "max(*) == 5", "--baseline", "old", "--tolerance", "0", "--strict"]
    assert "1 series agree" in invoke("check", "new", *checks, "--out", "o")
    assert list(summary_of("o")["plots"]) == ["cpu"]
    for suffix in ("csv", "json"):
        invoke("export", "new", "--out", f"x.{suffix}")
    assert len(Path("x.csv").read_text().splitlines()) == 2
    assert len(json.loads(Path("x.json").read_text())["plots"]) == 1


def test_they_are_no_data_and_no_news(pub, sub, start):
    poll_until(sub, lambda board: board.system())
    count = len(sub.board.system()["memory"])
    viewer = start([*PLOTCAST, "view", "--headless", "--timeout", "2"])

    def has_more():
        assert not sub.poll(0.1)
        return len(sub.board.system()["memory"]) > count

    wait_until(has_more)
    assert viewer.wait(60) == 1


def test_one_option_turns_them_off(monkeypatch):
    def running():
        return [thread.name for thread in threading.enumerate()].count("plotcast-system")

    def samplers(**options):
        wait_until(lambda: not running())  # Closing does not wait out a sample that is under way.
        with plotcast.Publisher(**options) as pub:
            assert pub.flush(30)
            return running()

    assert (samplers(), samplers(system=False)) == (1, 0)
    monkeypatch.setenv("PLOTCAST_SYSTEM", "0")
    assert samplers() == 0


class NVMLError(Exception):
    def __init__(self, value):
        self.value = value


NOT_SUPPORTED, GPU_IS_LOST = NVMLError(3), NVMLError(15)


def failing(error, gpus=(0, 1, 2), otherwise=None):
    def call(gpu=0, *rest):
        if gpu in gpus:
            raise error
        return otherwise(gpu, *rest)

    return call


@pytest.fixture
def nvml(monkeypatch):
    """A stand-in with three GPUs, which have no thermometer."""
    stand_in = types.SimpleNamespace(
        NVML_TEMPERATURE_GPU=0,
        nvmlInit=lambda: None,
        nvmlDeviceGetCount=lambda: 3,
        nvmlDeviceGetHandleByIndex=lambda index: index,
        nvmlDeviceGetUUID=lambda gpu: f"GPU-{gpu}abc",
        nvmlDeviceGetUtilizationRates=lambda gpu: types.SimpleNamespace(gpu=90 + gpu),
        nvmlDeviceGetMemoryInfo=lambda gpu: types.SimpleNamespace(used=2**30),
        nvmlDeviceGetPowerUsage=lambda gpu: 250_000,
        nvmlDeviceGetTemperature=failing(NOT_SUPPORTED),
    )
    monkeypatch.setattr("plotcast.publisher.sending.gpus.import_late", lambda _: stand_in)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return stand_in


def test_gpus_are_read_through_a_stand_in_for_nvml(monkeypatch, nvml, caplog):
    nvml.nvmlDeviceGetHandleByIndex = failing(GPU_IS_LOST, [0], int)  # it is another job's
    for chosen in ("1", "GPU-1a"):
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", chosen)
        assert Gpus().sample() == {"gpu1/utilization": 91, "gpu1/memory": 2**30, "gpu1/power": 250}
    nvml.nvmlInit = failing(NVMLError(9))
    assert Gpus().sample() == {}
    assert not caplog.messages


@pytest.mark.parametrize("error", [GPU_IS_LOST, UnicodeError("bad name")])
@pytest.mark.parametrize(
    ("call", "chosen"),
    [("HandleByIndex", "0,1,2"), ("UUID", "GPU-0,GPU-1,GPU-2"), ("UtilizationRates", "0,1,2")],
)
def test_only_the_gpu_that_fails_is_missing(monkeypatch, nvml, caplog, call, chosen, error):
    name = f"nvmlDeviceGet{call}"
    setattr(nvml, name, failing(error, [1], getattr(nvml, name)))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", chosen)
    gpus = Gpus()
    for _ in range(2):
        values = gpus.sample()
        assert [values.get(f"gpu{index}/utilization") for index in range(3)] == [90, None, 92]
    (warning,) = caplog.messages
    assert "cannot read GPU 1" in warning


@pytest.mark.parametrize(
    ("listing", "root", "names"),
    [
        ("0::/job/task", "", "current max events inactive_file"),
        (
            "4:memory:/job/task",
            "memory",
            "usage_in_bytes limit_in_bytes oom_control total_inactive_file",
        ),
    ],
)
def test_the_cgroup_is_the_nearest_with_a_limit(listing, root, names):
    usage, limit, events, cache = names.split()
    job = Path(root, "job")
    (job / "task").mkdir(parents=True)
    Path("listing").write_text(listing + "\n")
    files = {usage: 900, limit: 1000, "stat": f"{cache} 200"}
    for folder, content in (
        (job, files),
        (job / "task", {usage: 5, limit: "max", events: "oom_kill 2"}),
    ):
        for name, text in content.items():
            (folder / f"memory.{name}").write_text(f"{text}\n")
    group = MemoryGroup(".", "listing")
    assert (group.used().used, group.limit, count_oom_kills(group.events)) == (700, 1000, 2)


def test_the_publishers_of_one_process_share_one_sampler(sub):
    with contextlib.ExitStack() as stack:
        for worker in range(8):
            stack.enter_context(plotcast.Publisher(worker=worker, record=False))
        poll_until(sub, lambda board: all(board.system(worker=n) for n in range(8)))
        assert [thread.name for thread in threading.enumerate()].count("plotcast-system") == 1
