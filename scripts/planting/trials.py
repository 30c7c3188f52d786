"""The jobs, and the list of trials that pairs them with shapes."""

import random
from typing import NamedTuple

from planting.shapes import SHAPES, Shape


class Job(NamedTuple):
    script: str
    framework: str
    launcher: str
    ranks: int = 2


JOBS = {
    "sgd": Job("sync_sgd.py", "all_reduce by hand", "shell"),
    "ddp": Job("train_ddp.py", "DDP", "torchrun"),
    "spawn": Job("main_spawn.py", "DDP", "itself"),
    "fsdp": Job("pretrain_fsdp.py", "FSDP", "torchrun"),
    "tensor": Job("tensor_parallel.py", "subgroups", "shell", ranks=4),
    "pipeline": Job("pipeline_stages.py", "subgroups", "shell", ranks=3),
    "transformers": Job("run_clm.py", "Transformers", "torchrun"),
    "lightning": Job("lit_autoencoder.py", "Lightning", "itself"),
    "accelerate": Job("train_no_trainer.py", "accelerate", "accelerate"),
    "single": Job("fit_line.py", "one process", "itself", ranks=1),
    "asyncio": Job("rollouts.py", "one process", "itself", ranks=1),
    "evaluator": Job("watch_folder.py", "one process", "itself", ranks=1),
    "threads": Job("actors.py", "one process", "itself", ranks=1),
    "pool": Job("grid_search.py", "one process", "itself", ranks=1),
}

# Each trial is a job, and the words that set it apart from the job's usual way:
#   3, 4              the number of ranks, and `rank=N` the chosen one
#   torchrun, shell   the launcher
#   nccl              NCCL's timing; with `spins`, a rank that waits for the device takes a core
#   publisher         a Publisher in rank 0, under `plotcast run`
#   adapter, wandb    the trainer's adapter, or our W&B module, and no `plotcast run`
#   default           no PLOTCAST_HANG_AFTER
#   fail-fast         `run --check healthy --fail-fast`
# Importing the trainers takes most of the time, so most trials have plain jobs. The stragglers come
# last, when no more than their own imports disturb them.
_PLAN = {
    "exception": """sgd; sgd nccl 3 torchrun; sgd publisher 3; ddp; ddp nccl publisher; spawn; fsdp;
        pipeline; tensor nccl; transformers adapter rank=1; lightning adapter rank=1;
        accelerate nccl; single; single publisher""",
    "bad_sample": "sgd nccl; spawn nccl publisher; accelerate adapter rank=1; single",
    "early_exception": "sgd publisher torchrun; single publisher; single",
    "finally": "sgd rank=1; sgd nccl 3; sgd publisher torchrun; ddp shell",
    "sigkill": """sgd 3; sgd nccl torchrun; sgd publisher; spawn; ddp nccl shell;
        transformers adapter rank=1; lightning nccl rank=1; single; single publisher""",
    "segfault": """sgd; sgd nccl torchrun; sgd publisher 3; fsdp shell; accelerate adapter rank=1;
        single; single publisher""",
    "sigstop": "sgd; sgd nccl 3; sgd publisher default; spawn nccl; single; single publisher",
    "stuck": """sgd 3 default; sgd nccl default; sgd nccl spins default; sgd fail-fast torchrun;
        ddp nccl publisher default; spawn default; fsdp default; tensor; tensor nccl default;
        pipeline; pipeline default; transformers adapter nccl rank=1 default;
        lightning adapter default; accelerate; single; single publisher; single fail-fast;
        single default""",
    "stuck_loader": """sgd nccl publisher 3 rank=2 default; sgd nccl spins publisher rank=1; sgd;
        accelerate adapter nccl default; single""",
    "stuck_worker": "ddp shell; ddp nccl publisher shell default; lightning; transformers shell",
    "own_barrier": "sgd; sgd",
    "thermometer": "single publisher; single",
    "watchdog": "sgd nccl torchrun; sgd nccl publisher 3 torchrun; spawn nccl",
    "missing": "sgd publisher 4 rank=3; sgd 3 rank=1",
    "mismatch": "sgd rank=0; sgd 3; sgd nccl; sgd nccl 3 publisher; ddp shell",
    "late_mismatch": "sgd wandb rank=0; sgd 3",
    "skip": "sgd 3; sgd nccl 3; sgd publisher",
    "nan": "sgd publisher; ddp nccl publisher shell; lightning adapter; single publisher",
    "steady": "fsdp; pipeline; tensor nccl; spawn publisher; accelerate adapter nccl",
    "validation": "sgd nccl publisher; sgd 3; transformers adapter",
    "sampling": "sgd nccl; sgd publisher",
    "checkpoint": "lightning adapter nccl; sgd torchrun fail-fast; sgd nccl",
    "warm_up": "sgd",
    "compilation": "sgd nccl",
    "accumulation": "ddp nccl shell",
    "loader_workers": "ddp publisher shell",
    "late_start": "sgd default",
    "indexing": "sgd publisher",
    "quiet": """asyncio; asyncio publisher fail-fast; evaluator; evaluator publisher fail-fast;
        threads; threads publisher; pool; pool publisher""",
    "long_quiet": "asyncio publisher default fail-fast",
    "after_close": "single publisher; sgd wandb",
    "jitter": "sgd 3; sgd nccl publisher",
    "rank_0_reads": "sgd nccl publisher 3; sgd nccl",
    "slow": """sgd 3; sgd nccl rank=1; sgd nccl publisher 3; ddp nccl shell; fsdp shell;
        transformers adapter rank=1""",
    "slow_in_turn": "sgd 3; sgd nccl; spawn publisher",
}


class Trial(NamedTuple):
    number: int
    shape_name: str
    job_name: str
    options: tuple[str, ...]
    ranks: int
    rank: int
    step: int
    variant: int
    slowness: float
    is_live: bool
    """Whether a Subscriber is asked for the findings. Otherwise the recordings are."""

    @property
    def shape(self) -> Shape:
        return SHAPES[self.shape_name]

    @property
    def job(self) -> Job:
        return JOBS[self.job_name]

    @property
    def launcher(self) -> str:
        return next((w for w in self.options if w in ("torchrun", "shell")), self.job.launcher)

    @property
    def timing(self) -> str:
        return "nccl" if "nccl" in self.options else "gloo"

    @property
    def plotcast_line(self) -> str:
        return next((w for w in self.options if w in ("publisher", "adapter", "wandb")), "no-line")

    @property
    def is_under_run(self) -> bool:
        return self.plotcast_line in ("no-line", "publisher")

    @property
    def words(self) -> list[str]:
        """What describes the trial, and selects it on the command line."""
        words = ["fault" if self.shape.kind else "healthy", self.shape_name, self.job_name]
        words += [self.timing, self.plotcast_line, *self.options]
        words += [] if self.launcher == "itself" else [self.launcher]
        return list(dict.fromkeys([*words, "live" if self.is_live else "recorded"]))

    def __str__(self) -> str:
        where = f"rank {self.rank} of {self.ranks}, step {self.step}"
        return f"{self.number:3} {' '.join(self.words)} ({where})"


def draw_trials(seed: int) -> list[Trial]:
    """Returns all trials. The seed chooses their ranks, steps, variants and ways of looking."""
    chance, trials = random.Random(seed), list[Trial]()
    for shape_name, rows in _PLAN.items():
        for variant, row in enumerate(rows.split(";"), chance.randrange(60)):
            job_name, *words = row.split()
            ranks = next((int(word) for word in words if word.isdigit()), JOBS[job_name].ranks)
            fixed = [int(word.removeprefix("rank=")) for word in words if "=" in word]
            rank = fixed[0] if fixed else SHAPES[shape_name].rank
            trials.append(
                Trial(
                    number=len(trials) + 1,
                    shape_name=shape_name,
                    job_name=job_name,
                    options=tuple(word for word in words if not word[-1].isdigit()),
                    ranks=ranks,
                    rank=chance.randrange(ranks) if rank is None else rank,
                    step=chance.randrange(5, 60),
                    variant=variant,
                    slowness=chance.uniform(0.2, 0.5),
                    is_live=chance.random() < 0.5,
                )
            )
    return trials
