import contextlib
import fcntl
import gc
import importlib
import os
import shutil
import subprocess
import tempfile
import threading
from pathlib import Path

import hypothesis
import pytest

import plotcast
from netlab import Lab
from plotcast.recordings.recovery import recover_journals
from plotcast.transport.local.runtime import runtime_directory
from tests.recordings.samples import publishing
from tests.support import ROOT, require, run, wait_until

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("seeded")

CACHE = ROOT / ".pytest_cache"
_INHERITED = (
    "PLOTCAST_",
    "SLURM",
    "TORCHELASTIC_",
    "OMPI_",
    "PMIX_",
    "RANK",
    "PMI_",
    "LOCAL_",
    "NODE_RANK",
    "MASTER_",
    "WORLD_SIZE",
    "WANDB_",
    "DISPLAY",
    "WAYLAND_",
)


def pytest_configure(config):
    """Most tests start processes. These settings make that cheaper."""
    CACHE.mkdir(exist_ok=True)
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")  # idle ones spin
    # Else each test's own cache directory would have matplotlib list all fonts again.
    os.environ["MPLCONFIGDIR"] = str(CACHE / "matplotlib")
    importlib.import_module("matplotlib.font_manager")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "lab" in item.fixturenames:
            item.add_marker("network")
        if {"browser", "screen"} & set(item.fixturenames):
            item.add_marker("screens")
    # First, so that they need not wait for a long test to end.
    items.sort(key=lambda item: item.get_closest_marker("alone") is None)


def pytest_collection_finish():
    """All that is imported by now lives to the end, so no collection needs to look at it again."""
    gc.freeze()


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_protocol(item):
    """Tests share a lock, which one that is marked `alone` takes for itself."""
    is_alone = item.get_closest_marker("alone") is not None
    with open(CACHE / "turn.lock", "w") as turn, open(CACHE / "machine.lock", "w") as machine:
        fcntl.flock(turn, fcntl.LOCK_EX)  # no test starts while another waits to be alone
        fcntl.flock(machine, fcntl.LOCK_EX if is_alone else fcntl.LOCK_SH)
        fcntl.flock(turn, fcntl.LOCK_UN)
        try:
            return (yield)
        finally:
            fcntl.flock(machine, fcntl.LOCK_UN)  # a forked child may still have the file open


@pytest.fixture(autouse=True)
def runtime(monkeypatch, tmp_path):
    """Directories of the test's own, so that tests can run side by side.

    A leaked thread or segment of shared memory fails the test.
    """
    for variable in list(os.environ):
        if variable.startswith(_INHERITED):
            monkeypatch.delenv(variable)
    base = tempfile.mkdtemp(prefix="pc", dir="/tmp")
    memory = tempfile.mkdtemp(prefix="pc", dir="/dev/shm" if os.path.isdir("/dev/shm") else "/tmp")
    monkeypatch.setenv("PLOTCAST_DIR", base)
    monkeypatch.setenv("PLOTCAST_SHM_DIR", memory)
    monkeypatch.setenv("XDG_CONFIG_HOME", base)
    monkeypatch.setenv("XDG_CACHE_HOME", base)
    monkeypatch.setenv("COLUMNS", "200")  # readline exports its own, which folds tables
    monkeypatch.chdir(tmp_path)
    yield Path(runtime_directory())
    wait_until(lambda: not [t for t in threading.enumerate() if t.name.startswith("plotcast")])
    monkeypatch.setenv("PLOTCAST_SHM_DIR", memory)
    # A monitor's folder that a kill left half made is swept only when old, so all are backdated.
    for folder in Path(memory).glob("*.monitor"):
        with contextlib.suppress(FileNotFoundError):
            os.utime(folder, (0, 0))
    with contextlib.suppress(AssertionError):  # a killed process takes a moment to free its locks
        left = ("*.journal1", "*.monitor")
        wait_until(
            lambda: recover_journals() or not any(any(Path(memory).glob(p)) for p in left), 5
        )
    leaked = os.listdir(memory)
    for directory in (base, memory):
        shutil.rmtree(directory)
    assert leaked == []


@pytest.fixture
def sub():
    with plotcast.Subscriber() as subscriber:
        yield subscriber


@pytest.fixture
def pub(sub):
    with plotcast.Publisher("test") as publisher:
        yield publisher


@pytest.fixture
def board(pub, sub):
    """Call it for the board with all that `pub` has logged."""

    def current():
        assert pub.flush(30)
        sub.poll()
        return sub.board

    return current


@pytest.fixture
def start():
    """Starts processes with pipes, and kills those that still run at the end."""
    started = []

    def start_process(command, **options):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        started.append(subprocess.Popen(command, text=True, **(pipes | options)))
        return started[-1]

    yield start_process
    for process in started:
        with process:
            process.kill()


@pytest.fixture
def lab():
    """Every network socket of the tests is opened inside namespaces that they make."""
    tools = 'PATH="$PATH:/usr/sbin:/sbin"; ip link add net type bridge && nft list ruleset'
    works = run(["sh", "-c", 'unshare -Urn sh -c "$0"', tools]).returncode == 0
    require(works, "user namespaces, iproute2 and nftables")
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as directory:
        with Lab(Path(directory)) as made:
            yield made


@pytest.fixture
def sweep():
    """Three rates with two seeds each, and a run that has neither. Returns their ids."""
    ids = []
    for lr, best in ((0.1, 0.7), (0.01, 0.9), (0.001, 0.8)):
        for seed in (0, 1):
            config = {"lr": lr, "seed": seed, "model": {"kind": "mlp", "decay": "1e-4"}}
            with publishing("mnist", config=config, tags=["odd"] * seed) as pub:
                for step, share in enumerate((0.5, 1, 0.75)):
                    pub.scalar("val/acc", (best + seed / 50) * share, step)
                pub.set_summary({"test/acc": best})
            ids.append(pub.id)
    with publishing("other") as pub:
        pub.scalar("loss", float("nan"))
    return [*ids, pub.id]
