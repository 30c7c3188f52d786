"""Writes a trial's job into a directory, and says how to start it.

Three kinds of comment in a job's script say what a trial may change:

| comment | effect |
|---|---|
| `# site NAME: RANK, STEP` | The shape's code goes here, if that is its site. |
| `# when WORD: CODE` | CODE is a line of the job in trials that have the word. |
| `CODE  # unless WORD` | The line is left out in trials that have the word. |
"""

import re
import shutil
import sys
from pathlib import Path
from string import Template
from textwrap import dedent, indent

from planting.trials import Trial

STRUCK = "struck"

_HERE = Path(__file__).parent
_SITE = re.compile(r"^( *)# site (\w+)(?:: ([^,\n]+)(?:, (.+))?)?\n", re.MULTILINE)
_WHEN = re.compile(r"^( *)# when (\w+): (.*\n)", re.MULTILINE)
_UNLESS = re.compile(r"^(.*)  # unless (\w+)\n", re.MULTILINE)
_ENDLESS = 3000  # A job with a fault outlasts its trial.
# Each is added to a job whose planted code has the pattern.
_IMPORTS = {
    r"\bPath\(": "from pathlib import Path",
    r"\bdist\.": "import torch.distributed as dist",
    **{
        rf"\b{module}\.": f"import {module}"
        for module in (
            *("ctypes", "hashlib", "json", "multiprocessing", "os", "queue", "random", "signal"),
            *("socket", "threading"),
        )
    },
}
_IMPORTS_BY_WORD = {
    "nccl": "from simulated_nccl import stream",
    "publisher": "import plotcast",
    "wandb": "from plotcast.integrations import wandb",
}


def source_of(trial: Trial) -> str:
    """Returns the job's script with the trial's shape planted in it."""
    shape, source = trial.shape, (_HERE / "jobs" / trial.job.script).read_text()
    if shape.site and f"# site {shape.site}:" not in source:
        raise ValueError(f"{trial.job.script} has no site {shape.site!r}")
    settings = {"STEPS": _ENDLESS, **shape.settings} if shape.kind else shape.settings
    for name, value in settings.items():
        source, count = re.subn(rf"^{name} = .*", f"{name} = {value}", source, flags=re.MULTILINE)
        if not count:
            raise ValueError(f"{trial.job.script} has no constant {name}")
    source = _SITE.sub(lambda site: indent(_code_for(trial, *site.groups()[1:]), site[1]), source)
    source = _WHEN.sub(lambda line: line[1] + line[3] if line[2] in trial.words else "", source)
    return _UNLESS.sub(lambda line: "" if line[2] in trial.words else line[1] + "\n", source)


def planted_lines(source: str) -> list[int]:
    return [n for n, line in enumerate(source.splitlines(), 1) if line.endswith("# planted")]


def write_job(trial: Trial, directory: Path) -> tuple[list[str], dict[str, str]]:
    """Returns the command that starts the job there, without plotcast, and its variables."""
    (directory / trial.job.script).write_text(source_of(trial))
    variables = {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1", "HF_HUB_OFFLINE": "1"}
    if trial.shape.variable:
        variables[trial.shape.variable] = str(trial.rank)
    if trial.timing == "nccl":
        library = directory.parent / "site-packages"  # NCCL is not the user's own code either.
        library.mkdir()
        shutil.copy(_HERE / "simulated_nccl.py", library)
        variables["PYTHONPATH"] = str(library)
    if "spins" in trial.options:
        variables["SIMULATED_NCCL_SPINS"] = "1"
    python, script, ranks = sys.executable, trial.job.script, str(trial.ranks)
    if trial.launcher == "shell":
        shutil.copy(_HERE / "jobs" / "launch.sh", directory)
    commands = {
        "itself": [python, script, ranks],
        "shell": ["sh", "launch.sh", ranks, python, script],
        "torchrun": [
            *(python, "-m", "torch.distributed.run", "--master-addr=127.0.0.1"),
            *(f"--nproc-per-node={ranks}", script),
        ],
        # With `--cpu`, accelerate starts one process only. The job itself asks for the CPU.
        "accelerate": [
            *(str(Path(python).with_name("accelerate")), "launch", "--multi_gpu"),
            *(f"--num_processes={ranks}", "--main_process_ip=127.0.0.1", script),
        ],
    }
    return commands[trial.launcher], variables


def _code_for(trial: Trial, site: str, rank: str | None, step: str | None) -> str:
    shape = trial.shape
    code = shape.variants[trial.variant % len(shape.variants)] if shape.variants else ""
    conditions = [f"{rank} == {trial.rank}", *([f"{step} == {trial.step}"] if step else [])]
    # In this job a rank other than 0 runs a step ahead of its device, which hides a short delay.
    is_hidden = trial.job_name == "sgd" and trial.timing == "nccl" and trial.rank > 0
    code = Template(code).substitute(
        rank=rank,
        step=step,
        chosen=trial.rank,
        at=trial.step,
        ranks=trial.ranks,
        strikes=" and ".join(conditions),
        mark=f'Path("{STRUCK}").touch()',
        extra=f"{trial.slowness:.2f} * (LOAD_SECONDS + DEVICE_SECONDS)"
        + " + DEVICE_SECONDS" * is_hidden,
    )
    if site == "definitions":
        planted = code + shape.definitions
        imports = [line for pattern, line in _IMPORTS.items() if re.search(pattern, planted)]
        imports += [line for word, line in _IMPORTS_BY_WORD.items() if word in trial.words]
        return "\n".join([*imports, dedent(shape.definitions)]) + "\n"
    return code.strip() + "\n" if site == shape.site else ""
