"""What torchrun, Open MPI, Slurm and Ray say about this process."""

import os
import sys
import zlib
from typing import Any, NamedTuple

_INTERACTIVE_STEP = "4294967290"  # Slurm's, for the shell that salloc starts


class Placement(NamedTuple):
    """A field is None where the launcher does not say."""

    rank: str | None = None
    job: str | None = None
    rendezvous: str | None = None
    """Common to the job's nodes, but a later job may have it too."""


def placement() -> Placement:
    """The innermost launcher wins: what an outer one set describes the inner one's agent."""
    torchrun, ray = _torchrun(), _ray()
    found = (torchrun, ray, _open_mpi(), _slurm())
    return Placement(
        rank=next((each.rank for each in found if each.rank), None),
        job=next((each.job for each in found if each.job), None) or _torchrun_agent(),
        rendezvous=next((each.rendezvous for each in found if each.rendezvous), None),
    )


def host() -> str:
    """Slurm's name for the node also holds inside a container."""
    return _variable("SLURMD_NODENAME") or os.uname().nodename


def is_ray_worker() -> bool:
    return "ray" in sys.modules and "".join(sys.argv[:1]).endswith("default_worker.py")


def _variable(name: str) -> str | None:
    return os.environ.get(name) or None


def _torchrun() -> Placement:
    rank, run_id = _variable("RANK"), _variable("TORCHELASTIC_RUN_ID")
    if run_id is None:
        return Placement(rank)
    if run_id != "none":
        return Placement(rank, f"torchrun-{run_id}", f"torchrun-{run_id}")
    address, port = _variable("MASTER_ADDR"), _variable("MASTER_PORT")
    return Placement(rank, None, address and f"torchrun-{address}:{port}")


def _torchrun_agent() -> str | None:
    """A static rendezvous has no id, but each agent has a directory that outlasts restarts."""
    folder, found, _ = (_variable("TORCHELASTIC_ERROR_FILE") or "").rpartition("/attempt_")
    return f"torchrun-{zlib.crc32(os.fsencode(folder)):08x}" if found else None


def _open_mpi() -> Placement:
    rank = _variable("OMPI_COMM_WORLD_RANK")
    namespace = rank and (_variable("PMIX_NAMESPACE") or _variable("OMPI_MCA_ess_base_jobid"))
    job = namespace and f"mpi-{namespace}"
    return Placement(rank, job, job)


def _slurm() -> Placement:
    job, step = _variable("SLURM_JOB_ID"), _variable("SLURM_STEP_ID")
    # Each command that is typed into a shell is a launch of its own, and so is each srun.
    if _variable("SLURM_PTY_PORT") or step == _INTERACTIVE_STEP:
        job = job if step != _INTERACTIVE_STEP and _has_several_tasks() else None
    return Placement(_variable("SLURM_PROCID"), job and f"slurm-{job}.{step or 'batch'}")


def _has_several_tasks() -> bool:
    return _variable("SLURM_STEP_NUM_TASKS") not in (None, "1")


def _ray() -> Placement:
    ray: Any = sys.modules.get("ray")
    try:
        if ray is None or not ray.is_initialized():
            return Placement()
        context = ray.get_runtime_context()
        # Job ids start again in each cluster.
        job = f"ray-{context.get_session_name()}-{context.get_job_id()}"
        return Placement(_ray_worker(ray, context), job, job)
    except Exception:  # noqa: BLE001 (another module of that name, or a Ray Client)
        return Placement()


def _ray_worker(ray: Any, context: Any) -> str:
    """A restarted actor and a retried task keep their ids, and so continue their lines."""
    if context.worker.mode != ray.WORKER_MODE:
        return "0"
    if actor := context.get_actor_id():
        return str(context.get_actor_name() or f"actor-{actor[:8]}")
    return f"task-{(context.get_task_id() or context.get_worker_id())[:8]}"
