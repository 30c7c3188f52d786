import pytest

import plotcast
from plotcast.publisher.launchers import placement

SRUN = {"SLURM_JOB_ID": "7", "SLURM_STEP_ID": "2", "SLURM_PROCID": "5"}
MEETING = {"MASTER_ADDR": "first", "MASTER_PORT": "29500"}
STATIC = MEETING | {"TORCHELASTIC_RUN_ID": "none"}


@pytest.mark.parametrize(
    ("variables", "rank", "job"),
    [
        ({}, None, None),
        (SRUN, "5", "slurm-7.2"),
        ({"SLURM_JOB_ID": "7", "SLURM_PROCID": "0"}, "0", "slurm-7.batch"),
        (SRUN | {"SLURM_PTY_PORT": "4000", "SLURM_STEP_NUM_TASKS": "1"}, "5", None),
        (SRUN | {"SLURM_PTY_PORT": "4000", "SLURM_STEP_NUM_TASKS": "8"}, "5", "slurm-7.2"),
        (SRUN | {"SLURM_STEP_ID": "4294967290"}, "5", None),
        (SRUN | {"OMPI_COMM_WORLD_RANK": "3", "PMIX_NAMESPACE": "a@1"}, "3", "mpi-a@1"),
        (SRUN | {"RANK": "1", "TORCHELASTIC_RUN_ID": "id"}, "1", "torchrun-id"),
        (SRUN | STATIC | {"RANK": "1"}, "1", "slurm-7.2"),
        (MEETING | {"RANK": "3"}, "3", "torch-first:29500"),
        (MEETING | {"RANK": "0", "WORLD_SIZE": "1"}, "0", None),
        (SRUN | MEETING | {"RANK": "3"}, "3", "slurm-7.2"),
        (SRUN | {"PMI_RANK": "4"}, "4", "slurm-7.2"),
        ({"NODE_RANK": "0", "LOCAL_RANK": "1", "MASTER_ADDR": "127.0.0.1"}, "1", None),
        (MEETING | {"NODE_RANK": "1"}, "node1-0", "torch-first:29500"),
        ({"NODE_RANK": "1", "LOCAL_RANK": "1", "LOCAL_WORLD_SIZE": "4"}, "5", None),
        (SRUN | {"NODE_RANK": "0", "SLURM_STEP_NUM_TASKS": "8"}, "5", "slurm-7.2"),
    ],
)
def test_the_innermost_launcher_wins(monkeypatch, variables, rank, job):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert placement()[:2] == (rank, job)


def test_the_nodes_of_a_static_rendezvous_are_one_run_and_the_next_job_another(monkeypatch, sub):
    for job in range(2):
        for rank in (1, 0) if job else (0, 1):
            agent = {"TORCHELASTIC_ERROR_FILE": f"/tmp/{job}-{rank}/attempt_0/0/error.json"}
            node = {"RANK": str(rank), "SLURMD_NODENAME": f"node{rank}"}
            for name, value in (STATIC | agent | node).items():
                monkeypatch.setenv(name, value)
            with plotcast.Publisher("job", record="runs") as pub:
                pub.scalar("x", job)
    sub.poll()
    for board in (sub.board, plotcast.load("runs")):
        assert board.runs() == ["job", "job (2)"]
        for job, run in enumerate(board.runs()):
            assert [board.latest("x", run=run, worker=rank).value for rank in (0, 1)] == [job] * 2
        assert board.status(run="job", worker=1).host == "node1"
