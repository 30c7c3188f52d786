"""What PyTorch, Lightning, MPI, Slurm and Ray say about this process."""

import contextlib
import functools
import importlib
import os
import sys
import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple

from plotcast.support.ids import digest, new_id
from plotcast.support.process_states import PARENT_FIELD, START_TIME_FIELD, stat_fields
from plotcast.support.stacks import frame_running, main_thread_frame, main_thread_runs

FIRST_ATTEMPT = "0.0"
_INTERACTIVE_STEP = "4294967290"  # Slurm's, for the shell that salloc starts
_STORE_SECONDS = 3
_MOST_ANCESTORS = 16
_SPAWN = ("torch.multiprocessing.spawn", "_wrap")
_OUTER_SIZES = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS")


class Placement(NamedTuple):
    """What one launcher says about this process. A field is None where it does not say."""

    rank: str | None = None
    job: str | None = None
    """A name for this start of the job, which becomes the launch."""
    rendezvous: str | None = None
    """A name that all the job's nodes have, but that a later job may have too."""
    ranks: str | None = None
    """A name that all ranks which were started together have, whatever their PLOTCAST_LAUNCH."""


def placement(*, may_wait: bool = True) -> Placement:
    """Returns what all launchers say together.

    They may be nested, as torchrun is in srun. The innermost wins, since the variables of an outer
    one describe the inner one's agent, and not this process.

    Ray and the stores of torch.distributed are asked only if it `may_wait`, since they answer over
    the network, and not while another thread is using them.
    """
    inner = [_torchrun(may_wait), _lightning()]
    outer = [_ray() if may_wait else Placement(), _open_mpi(), _pmi(), _slurm()]
    spawned = _torch_spawn()
    # Scripts that spawn their ranks often set the same local address for every job.
    if not (any(place.ranks for place in inner + outer) or (spawned.job and _meets_locally())):
        outer.append(_by_hand())
    is_launched = any(place.ranks for place in inner + outer)
    if spawned.rank or not is_launched:
        # A job that starts its own ranks may be in a launcher's one task, whose rank they inherit.
        inner = [Placement(_rank_in_process_group()), *inner, Placement(spawned.rank)]
    found = inner + outer
    if not is_launched:
        found += [_process_group(spawned.job), spawned] if may_wait else [spawned]
    return Placement(
        rank=next((place.rank for place in found if place.rank), None),
        job=next((place.job for place in found if place.job), None) or _torchrun_agent(),
        rendezvous=next((place.rendezvous for place in found if place.rendezvous), None),
        ranks=next((place.ranks for place in found if place.ranks), None),
    )


def attempt() -> str:
    """Returns a text that changes whenever a launcher starts the whole job again."""
    return ".".join(_variable(f"{tool}_RESTART_COUNT") or "0" for tool in ("SLURM", "TORCHELASTIC"))


def world_size() -> int:
    """Returns the number of ranks, or 0 if no launcher says."""
    sizes = (os.environ.get(name, "") for name in ("WORLD_SIZE", *_OUTER_SIZES))
    in_group = sys.modules["torch.distributed"].get_world_size() if _rank_in_process_group() else 0
    return next((int(size) for size in sizes if size.isdecimal() and len(size) < 10), in_group)


def was_started_as_rank() -> bool:
    """Whether a launcher gave this process a number of ranks, and not the script itself."""
    try:
        with open("/proc/self/environ", "rb") as file:
            names = {os.fsdecode(entry.partition(b"=")[0]) for entry in file.read().split(b"\0")}
    except OSError:
        names = set(os.environ)
    return not names.isdisjoint(("WORLD_SIZE", *_OUTER_SIZES))


def meeting_place() -> str | None:
    """Returns where this rank meets the others, which no other job can use at the same time."""
    address, port = _variable("MASTER_ADDR"), _variable("MASTER_PORT") or ""
    return address and f"torch-{host() if _meets_locally() else address}:{port}"


def host() -> str:
    """Returns the host's name. Slurm's is preferred, since it also holds inside a container."""
    return _variable("SLURMD_NODENAME") or os.uname().nodename


def is_ray_worker() -> bool:
    return "ray" in sys.modules and "".join(sys.argv[:1]).endswith("default_worker.py")


def parent_process() -> int | None:
    """Returns the parent's id, if multiprocessing started this process."""
    module = sys.modules.get("multiprocessing.process")
    parent = module.parent_process() if module else None
    return parent.pid if parent else None


def is_importing_main() -> bool:
    """Whether this is a spawned child that is still running its parent's script, to import it."""
    module = sys.modules.get("multiprocessing.process")
    return module is not None and getattr(module.current_process(), "_inheriting", False)


def ancestors() -> Iterator[int]:
    """Yields the ids of this process's parent, of that one's, and so on."""
    pid = os.getppid()
    with contextlib.suppress(OSError, IndexError):
        for _ in range(_MOST_ANCESTORS):
            yield pid
            pid = int(stat_fields(pid)[PARENT_FIELD])


def _variable(name: str) -> str | None:
    return os.environ.get(name) or None


def _torchrun(may_wait: bool) -> Placement:
    rank, run_id = _variable("RANK"), _variable("TORCHELASTIC_RUN_ID")
    if run_id is None:
        return Placement(rank)
    if run_id != "none":
        job = f"torchrun-{run_id}"
        return Placement(rank, job, job, job)
    address, port = _variable("MASTER_ADDR"), _variable("MASTER_PORT")
    rendezvous = address and f"torchrun-{address}:{port}"
    if _variable("GROUP_WORLD_SIZE") == "1":
        return Placement(rank, None, rendezvous, _torchrun_agent())
    has_store = address and port and _variable("TORCHELASTIC_USE_AGENT_STORE") == "True"
    stored = _name_in_agent_store(address, port) if has_store and may_wait else None
    return Placement(rank, None, rendezvous, stored or _slurm().ranks or rendezvous)


@functools.cache
def _name_in_agent_store(address: str, port: str) -> str | None:
    """The nodes of a static rendezvous share nothing that the next job does not, but this store.

    The first rank to ask puts a random name there. The store outlasts restarts.
    """
    try:
        distributed: Any = importlib.import_module("torch.distributed")
        patience = importlib.import_module("datetime").timedelta(seconds=_STORE_SECONDS)
        store = distributed.TCPStore(address, int(port), timeout=patience, wait_for_workers=False)
        return f"torchrun-{store.compare_set('plotcast/job', '', os.urandom(8).hex()).decode()}"
    except Exception:  # noqa: BLE001 (the rendezvous will do, if the hosts have run the same jobs)
        return None


def _torchrun_agent() -> str | None:
    """A static rendezvous has no id, but each agent has a directory that outlasts restarts."""
    folder, found, _ = (_variable("TORCHELASTIC_ERROR_FILE") or "").rpartition("/attempt_")
    return f"torchrun-{zlib.crc32(os.fsencode(folder)):08x}" if found else None


def _lightning() -> Placement:
    """Lightning's DDP sets no global rank, and a node's first process has no LOCAL_RANK yet."""
    node, local = _variable("NODE_RANK"), _variable("LOCAL_RANK") or "0"
    sizes = {_variable(name) for name in _OUTER_SIZES} - {None, "1"}
    if not (node and node.isdecimal() and local.isdecimal()):
        return Placement()
    if sizes and _variable("WORLD_SIZE") in (None, *sizes):  # srun or mpirun started each rank
        return Placement()
    if node == "0":
        return Placement(local)
    if (per_node := _variable("LOCAL_WORLD_SIZE")) and per_node.isdecimal():
        return Placement(str(int(node) * int(per_node) + int(local)))
    return Placement(_rank_in_process_group() or f"node{node}-{local}")


def is_spawned_rank() -> bool:
    """Whether `torch.multiprocessing.spawn` has called this process's function."""
    return main_thread_runs(_SPAWN)


def is_in_process_group() -> bool:
    return _rank_in_process_group() is not None


def _torch_spawn() -> Placement:
    """`torch.multiprocessing.spawn` sets no variable, and only passes each child its number."""
    if (parent := parent_process()) is None:
        return Placement()
    if (frame := frame_running(_SPAWN, main_thread_frame())) is None:
        return Placement()
    started = b""  # tells the parent from an earlier process that had its id
    with contextlib.suppress(OSError, IndexError):
        started = stat_fields(parent)[START_TIME_FIELD]
    job = f"spawn-{digest(host(), parent, started)}"
    return Placement(str(frame.f_locals.get("i", 0)), job, job, job)


def _rank_in_process_group() -> str | None:
    distributed: Any = sys.modules.get("torch.distributed")
    # It may still be being imported, or another thread may be destroying the group.
    with contextlib.suppress(AttributeError, ValueError, RuntimeError):
        if distributed.is_initialized() and distributed.get_world_size() > 1:
            return str(distributed.get_rank())
    return None


def _process_group(proposal: str | None) -> Placement:
    """Ranks that met through torch.distributed agree on a name in its store, on any host."""
    if _rank_in_process_group() is None:
        return Placement()
    try:
        store = sys.modules["torch.distributed"].distributed_c10d._get_default_store()
        job = store.compare_set("plotcast/job", "", proposal or f"torch-{new_id()}").decode()
    except Exception:  # noqa: BLE001 (its rank still says that it is one of several workers)
        return Placement()
    return Placement(None, job, job, job)


def _by_hand() -> Placement:
    """Places processes that share only the address at which they meet, as under Kubernetes."""
    address = _variable("MASTER_ADDR")
    if not address or _variable("WORLD_SIZE") == "1" or _variable("TORCHELASTIC_RUN_ID"):
        return Placement()
    # On one node, Lightning sets these only at `fit`, and so too late for its first process.
    if not (_variable("RANK") or (_variable("NODE_RANK") and not _meets_locally())):
        return Placement()
    job = meeting_place()
    return Placement(None, job, job, job)


def _meets_locally() -> bool:
    address = _variable("MASTER_ADDR") or ""
    return address == "localhost" or address.startswith("127.")


def _pmi() -> Placement:
    """Places the ranks of MPICH, Intel MPI and MVAPICH. Under srun, Slurm names the job."""
    rank = _variable("PMI_RANK")
    port = rank and _hydra_control_port()
    job = port and f"mpi-{port}"
    return Placement(rank, job, job, job)


def _hydra_control_port() -> str | None:
    """MPICH's mpiexec gives its job no id, but each host's proxy is told where to reach it."""
    with contextlib.suppress(OSError, IndexError):
        for pid in ancestors():
            with open(f"/proc/{pid}/cmdline", "rb") as file:
                words = os.fsdecode(file.read()).split("\0")
            for flags in (["--control-port"], ["--upstream-host", "--upstream-port"]):
                if "pmi_proxy" in words[0] and set(flags) <= set(words):
                    return ":".join(words[words.index(flag) + 1] for flag in flags)
    return None


def _open_mpi() -> Placement:
    rank = _variable("OMPI_COMM_WORLD_RANK")
    namespace = rank and (_variable("PMIX_NAMESPACE") or _variable("OMPI_MCA_ess_base_jobid"))
    job = namespace and f"mpi-{namespace}"
    return Placement(rank, job, job, job)


def _slurm() -> Placement:
    job, step = _variable("SLURM_JOB_ID"), _variable("SLURM_STEP_ID")
    # Each command that is typed into a shell is a launch of its own, and so is each srun.
    if _variable("SLURM_PTY_PORT") or step == _INTERACTIVE_STEP:
        job = job if step != _INTERACTIVE_STEP and _has_several_tasks() else None
    name = job and f"slurm-{job}.{step or 'batch'}"
    return Placement(_variable("SLURM_PROCID"), name, None, name if _has_several_tasks() else None)


def _has_several_tasks() -> bool:
    return _variable("SLURM_STEP_NUM_TASKS") not in (None, "1")


def _ray() -> Placement:
    ray: Any = sys.modules.get("ray")
    try:
        if ray is None or not ray.is_initialized():
            return Placement()
        context = ray.get_runtime_context()
        is_recent = hasattr(context, "get_session_name")  # after 2.53
        session = context.get_session_name() if is_recent else context.worker.node.session_name
        job = f"ray-{session}-{context.get_job_id()}"  # job ids start again in each cluster
        job += _tune_trial()
        return Placement(_ray_worker(ray, context), job, job, job)
    except Exception:  # noqa: BLE001 (another module of that name, or a Ray Client)
        return Placement()


def _tune_trial() -> str:
    """Returns a suffix for the job's name, since two trials are two runs even with one config."""
    with contextlib.suppress(KeyError, AttributeError):
        if sys.modules["ray.tune.trainable.trainable_fn_utils"]._in_tune_session():
            return f"-{sys.modules['ray.tune'].get_context().get_trial_id()}"
    return ""


def _ray_worker(ray: Any, context: Any) -> str:
    """A restarted actor and a retried task keep their ids, and so continue their lines."""
    if context.worker.mode != ray.WORKER_MODE:
        return "0"
    if actor := context.get_actor_id():
        return str(context.get_actor_name() or f"actor-{actor[:8]}")
    return f"task-{(context.get_task_id() or context.get_worker_id())[:8]}"
