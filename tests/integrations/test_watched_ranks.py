"""Scripts that do not mention plotcast, under each launcher and on two hosts."""

import shutil
import sys
from pathlib import Path

import pytest

import plotcast
from tests.integrations.conftest import RUN, TORCHRUN, finish
from tests.integrations.test_slurm import cluster  # noqa: F401 (a fixture)
from tests.support import PLOTCAST, require, succeed, summary_of, wait_until

pytestmark = [pytest.mark.frameworks, pytest.mark.timeout(300)]

HEALTHY = [*RUN, "--check", "healthy", "--fail-fast", "--hang-after", "4"]
WITHOUT_TORCH = """
import os, time
rank = os.environ.get("SLURM_PROCID") or os.environ["OMPI_COMM_WORLD_RANK"]
print("rank", rank)
open(f"rank{rank}", "w").close()
while not (os.path.exists("rank0") and os.path.exists("rank1")):
    time.sleep(0.05)
1 / (1 - int(rank))
"""
TRAINING = """
import os, queue, sys, torch, torch.distributed as dist
def load(rank, step):
    if (rank, step) == (1, 20):
        {fault}
def train(rank=-1):
    {before}
    dist.init_process_group("gloo", rank=rank, world_size=2)
    print("rank", dist.get_rank())
    for step in range(30):
        load(dist.get_rank(), step)
        dist.all_reduce(torch.ones(1))
if __name__ == "__main__":
    {start}
"""
STUCK, FAULTY_LINE = "queue.Queue().get()", 5


def training(fault, before="pass", start="train()"):
    Path("train.py").write_text(TRAINING.format(fault=fault, before=before, start=start))
    return "train.py"


def ended(process):
    said = "".join(process.communicate(timeout=200))
    assert process.returncode != 0, said
    return said


def assert_blames_rank_1(kind, line, said):
    (run,) = plotcast.runs("out")
    assert (run.name, run.workers) == ("train", ["0", "1"]), said
    assert (run.error.kind, run.error.workers, run.error.line) == (kind, ("1",), line), said
    assert [run.output(rank).count(f"rank {rank}\n") for rank in range(2)] == [1, 1]
    assert run.output().count("rank 1\n") == 1


def test_srun_on_two_hosts_that_share_a_disk(cluster):  # noqa: F811
    Path("train.py").write_text(WITHOUT_TORCH)
    said = ended(cluster.login.start([*RUN, "--", *cluster.srun]))
    assert_blames_rank_1("exception", 8, said)
    assert plotcast.runs("out")[0].provenance["hosts"] == ["first", "second"]


def test_mpirun(node):
    require(shutil.which("mpirun"), "Open MPI")
    Path("train.py").write_text(WITHOUT_TORCH)
    mpirun = ["mpirun", "--allow-run-as-root", "--oversubscribe", "-n", "2"]
    said = ended(node.start([*RUN, "--", *mpirun, sys.executable, "train.py"]))
    assert_blames_rank_1("exception", 8, said)


def test_torchrun_on_two_hosts_that_share_nothing(lab):
    first, second = lab.host("first"), lab.host("second")
    succeed(first.command([*PLOTCAST, "keygen"]))
    address = first.addresses[0]
    torchrun = [*TORCHRUN, "--nnodes=2", f"--master-addr={address}"]
    there = [*PLOTCAST, "run", "--headless", "--out", "there", "--no-record"]
    there += ["--connect", f"tcp://{address}:7000", "--", *torchrun, "--node-rank=1"]
    here = [*HEALTHY, "--listen", "tcp://eth0:7000", "--", *torchrun, "--node-rank=0"]
    other = second.start([*there, training(STUCK)], GLOO_SOCKET_IFNAME="eth0")
    said = ended(first.start([*here, "train.py"], GLOO_SOCKET_IFNAME="eth0"))
    other.terminate()
    other.communicate(timeout=100)
    assert_blames_rank_1("hang", FAULTY_LINE, said)
    assert [worker["host"] for worker in summary_of("out")["workers"]] == ["first", "second"]


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_ranks_that_a_script_starts_with_multiprocessing(node, method):
    start = (
        f"ranks = [torch.multiprocessing.get_context('{method}').Process(target=train, args=[n])"
        " for n in range(2)]; [p.start() for p in ranks]; [p.join() for p in ranks]; sys.exit(1)"
    )
    job = training("{}['key']", start=start)
    process = node.start(
        [*RUN, "--", sys.executable, job], MASTER_ADDR="localhost", MASTER_PORT="29511"
    )
    assert_blames_rank_1("exception", FAULTY_LINE, ended(process))


def test_a_pytorch_that_lacks_the_private_calls(node):
    before = (
        "c10d = torch._C._distributed_c10d; del c10d._dump_fr_trace; "
        "del c10d.ProcessGroup._get_sequence_number_for_group"
    )
    job = training(STUCK, before=before)
    said = ended(node.start([*HEALTHY, "--", *TORCHRUN, "--nproc-per-node=2", job]))
    assert_blames_rank_1("hang", FAULTY_LINE, said)


@pytest.mark.parametrize("module", ["threading", "multiprocessing"])
def test_a_barrier_of_its_own_is_no_excuse_for_a_rank_that_is_behind(node, module):
    job = training(f"__import__('{module}').Barrier(2).wait()")
    said = ended(node.start([*HEALTHY, "--", *TORCHRUN, "--nproc-per-node=2", job]))
    assert_blames_rank_1("hang", FAULTY_LINE, said)


@pytest.mark.parametrize("under_run", [True, False])
def test_stop_ends_all_ranks_through_their_launcher(node, under_run):
    before = "import plotcast; pub = plotcast.Publisher('train', record='out')"
    job = training("open('there', 'w').close(); " + STUCK, before="pass" if under_run else before)
    process = node.start(
        [*([*RUN, "--"] if under_run else []), *TORCHRUN, "--nproc-per-node=2", job]
    )
    wait_until(Path("there").exists, 200)
    finish(node.start([*PLOTCAST, "wait", "train", "--until", "workers == 2"]))
    assert ": interrupted, 2 workers" in finish(node.start([*PLOTCAST, "stop", "train"]))
    ended(process)
    assert [(run.outcome, run.findings) for run in plotcast.runs("out")] == [("interrupted", [])]


def test_reading_the_collectives_of_a_rank_that_waits_imports_nothing(node):
    fault = "known = set(sys.modules); __import__('time').sleep(4); print(set(sys.modules) - known)"
    process = node.start([*RUN, "--", *TORCHRUN, "--nproc-per-node=2", training(fault)])
    assert "\nset()\n" in finish(process)


def test_a_group_whose_ranks_are_numpys_integers_is_counted(node):
    fault = (
        "from plotcast.publisher.monitor import collectives; import numpy, torch; "
        "world = torch.distributed.distributed_c10d._world; group = next(iter(world.pg_names)); "
        "world.pg_group_ranks[group] = dict(zip(numpy.arange(2), range(2))); "
        "print(repr(collectives.groups()[0]['first']), 'is first')"
    )
    process = node.start([*RUN, "--", *TORCHRUN, "--nproc-per-node=2", training(fault)])
    assert "0 is first\n" in finish(process)


def test_a_job_that_torchrun_restarts_is_one_run_with_its_last_outcome(node, monkeypatch):
    # With a shared store, restarted gloo ranks may read the addresses of their first attempt.
    monkeypatch.setenv("TORCH_DISABLE_SHARE_RDZV_TCP_STORE", "1")
    job = training("1 / int(os.environ['TORCHELASTIC_RESTART_COUNT'])")
    torchrun = [*TORCHRUN, "--nproc-per-node=2", "--max-restarts=1", "--standalone"]
    process = node.start([*RUN, "--", *torchrun, job])
    said = "".join(process.communicate(timeout=200))
    (run,) = plotcast.runs("out")
    assert (run.outcome, run.workers, run.findings) == ("finished", ["0", "1"], []), said
    assert "ZeroDivisionError" in run.output(1)
