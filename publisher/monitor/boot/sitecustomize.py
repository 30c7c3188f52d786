"""Starts the monitor in the processes of a job under `plotcast run`.

Every Python of the job imports this before its first line, also one that is old or lacks plotcast.
So it uses no newer syntax than Python 3.6's, and imports nothing to make its decision:

    the process                                          is
    ---------------------------------------------------  ---------------------------------------
    a launcher or a tool, known by its name              left alone
    a child of multiprocessing in a watched job          followed; see children.py
    a child of a watched process                         watched if it is another rank
    a one-liner or a prompt                              watched if it is the command, or a rank
    any other                                            watched

It then takes itself out of `sys.path` and `sys.modules`, and runs the `sitecustomize` that it hid.
"""

import os
import sys

_MONITOR = "plotcast.publisher.monitor.process"
_RANK_VARIABLES = (
    *("RANK", "LOCAL_RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID", "SLURM_STEP_ID"),
)
_LEFT_ALONE = {
    *("torchrun", "torch.distributed.run", "torch.distributed.launch", "accelerate", "deepspeed"),
    *("plotcast", "pip", "pip3", "venv", "virtualenv", "ensurepip", "conda", "mamba", "poetry"),
    *("compileall", "hf", "huggingface-cli", "wandb", "tensorboard", "ray", "aws", "gcloud"),
    *("gsutil", "dvc", "lsb_release"),
}


def _program() -> str:
    """Returns the script's name or the module's, or "" for a one-liner or a prompt."""
    script = sys.argv[0] if getattr(sys, "argv", None) else ""
    if script == "-m":  # Python has not yet put the module's path there.
        words = getattr(sys, "orig_argv", None)
        return words[-len(sys.argv)].rpartition("-m")[2] if words else script
    name = os.path.basename(script)
    return "" if script in ("-c", "-") else name[:-3] if name.endswith(".py") else name


def _watcher() -> "list[str] | None":
    """Returns the pid and rank of the nearest watched ancestor on this host, if there is one."""
    try:
        with open(os.environ["PLOTCAST_WATCHED"] + "/rank", "rb") as file:
            pid, _, rank = os.fsdecode(file.read()).split("\n")
    except (KeyError, OSError, ValueError):
        return None
    return None if pid == str(os.getpid()) else [pid, rank]  # The pid is ours after an exec.


def _entry_point() -> "str | None":
    """Returns the name of the function in process.py that this process is to call."""
    program, watcher = _program(), _watcher()
    if program in _LEFT_ALONE or program.partition(".")[0] in _LEFT_ALONE:
        return None
    code = "" if program else " ".join(getattr(sys, "orig_argv", ()))
    if "-c from multiprocessing." in code:
        return "follow_under_run" if watcher and "resource_tracker" not in code else None
    ranks = [os.environ.get(name, "") for name in _RANK_VARIABLES]
    if watcher:
        is_watched = any(ranks) and " ".join(ranks) != watcher[1]
    else:
        is_command = os.environ.get("PLOTCAST_SUPERVISOR", "").startswith(f"{os.getppid()}:")
        is_watched = bool(program or is_command or any(ranks[:4]) or ranks[5])
    return "watch_under_run" if is_watched else None


def _start() -> None:
    is_off = os.environ.get("PLOTCAST_DISABLE", "").lower() in ("1", "true", "yes", "on")
    entry = None if is_off else _entry_point()
    if entry is None:
        return
    before = set(sys.modules)
    try:
        getattr(__import__(_MONITOR, fromlist=[entry]), entry)(_RANK_VARIABLES)
    except Exception as error:  # noqa: BLE001 (the job must run, whatever happened)
        _warn_once(error)
    finally:
        # The job may have modules of its own under these names, such as a random.py.
        has_started = _MONITOR in sys.modules
        for name in set(sys.modules) - before:
            if not (has_started and name.partition(".")[0] == "plotcast"):
                del sys.modules[name]


def _warn_once(error: Exception) -> None:
    """Warns once for the whole launch, as far as its processes share a host."""
    mark = os.environ.get("PLOTCAST_SUPERVISOR", "").partition(":")[2]
    try:
        os.close(os.open(os.path.join(mark, "warned"), os.O_CREAT | os.O_EXCL, 0o600))
    except FileExistsError:
        return
    except OSError:
        pass
    is_lacking = isinstance(error, (ImportError, SyntaxError))
    remedy = "install this version of plotcast for it" if is_lacking else "the job goes on"
    if sys.stderr:
        sys.stderr.write(f"plotcast: cannot watch {sys.executable} ({error}); {remedy}\n")


def _take_over() -> None:
    here = os.path.dirname(__file__)
    sys.path[:] = [path for path in sys.path if path != here]
    sys.path_importer_cache.pop(here, None)
    this_module = sys.modules.pop(__name__)  # noqa: F841 (it must outlive its entry)
    try:
        # If there is no other, `site` gets the ImportError that it would have got without us.
        __import__(__name__)
    finally:
        _start()


if __name__ == "sitecustomize":
    _take_over()
