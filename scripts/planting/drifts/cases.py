"""The drifts and the harmless oddities that are planted, and the trials that pair them with jobs.

A case's code is appended to `recipe.py`, and so replaces some of its functions. It may use:

| name | stands for |
|---|---|
| `struck()` | Whether the drift has begun. That is `after` seconds from the first call. |
| `$size` | The trial's number: a share of a step for a slowdown, and else as the case says. |

A warning must name a line that ends in `# planted`. If there is none, its line does not count.
"""

import random
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from string import Template
from textwrap import dedent
from typing import NamedTuple

STRUCK = "struck"
JOBS = {
    "numpy": "mlp_numpy.py",
    "torch": "mlp_torch.py",
    "ddp": "mlp_torch.py",
    "lightning": "mlp_lightning.py",
    "transformers": "mlp_trainer.py",
    "gan": "gan.py",
    "rl": "q_learning.py",
}
_ENDLESS_SECONDS = 600

_STRUCK = """
import contextlib
from pathlib import Path


def struck():
    global STRIKES
    if STRIKES is None:
        with contextlib.suppress(FileExistsError):
            os.symlink(str(time.time() + $after), "$file")
        STRIKES = float(os.readlink("$file"))
    return time.time() > STRIKES


STRIKES = None
STEP_SECONDS = DEVICE_SECONDS + (0 if WORKERS else LOAD_SECONDS)
KEPT = []


def share_of(megabytes_a_second):
    return os.urandom(16) * int(megabytes_a_second * 1e6 * STEP_SECONDS / 16)
"""


@dataclass(frozen=True)
class Case:
    kind: str | None
    """The kind of the warning, or None if the job is healthy."""
    code: str
    trials: str
    """Each is a job, the word `no-line` if it has no Publisher, and perhaps a size."""
    after: tuple[float, float] = (0, 0)
    settings: Mapping[str, float] = field(default_factory=dict)
    """New values for the recipe's constants."""
    says: str = ""
    """Words that the warning's text must have."""
    limit: str = ""
    """What the job has little of, and so may run out of: "memory", "gpu" or "disk"."""
    also: str = ""
    """Another kind of warning that is true of it."""
    rank: str | None = None
    """The one rank of two that has the drift."""


_SOON, _SETTLED, _LEARNED = (2, 8), (22, 30), (6, 9)
_QUICK = {"DEVICE_SECONDS": 0.02, "LOAD_SECONDS": 0.005, "SECONDS": 30}
_LOADER = {"WORKERS": 2, "EPOCH_STEPS": 100_000}
_LEAK = """
    def after_step(step):
        if struck():
            KEPT.append(share_of($size))
"""
_LOADERS_LEAK = """
    def read(step):
        if struck():
            KEPT.append(share_of($size))
"""
_CHECKPOINTS = """
    def save_checkpoint(step, megabytes, seconds=0):
        Path(f"{step}.pt").write_bytes(bytes(int(megabytes * 1e6)))
        time.sleep(seconds)

"""
_GPU = """
    def hold_on_gpu(megabytes):
        Path("gpu.new").write_text(f"{os.getpid()} {int(megabytes * 1e6)}")
        os.replace("gpu.new", "gpu")
        if megabytes > 1000:
            raise RuntimeError("CUDA out of memory. Tried to allocate 20.00 MiB")
"""

CASES = {
    "new_line": Case(
        "slowdown",
        """
        def after_step(step):
            if struck():
                time.sleep($size * STEP_SECONDS)  # planted
        """,
        "numpy .2; numpy .2; numpy .5; torch .2; lightning .2; transformers .2; ddp .2",
        _SETTLED,
    ),
    "computing": Case(
        "slowdown",
        """
        def augment(features, labels, step, rng):
            until = time.monotonic() + $size * STEP_SECONDS * struck()
            while time.monotonic() < until: np.sort(rng.random(20_000))  # planted
            return features, labels
        """,
        "numpy .2; torch .3",
        _SETTLED,
    ),
    "slower_reads": Case(
        "slowdown",
        """
        def read(step):
            time.sleep(LOAD_SECONDS + $size * STEP_SECONDS * struck())  # planted
        """,
        "numpy .2; numpy .3; torch 1; lightning .5",
        _SETTLED,
        {"LOAD_SECONDS": 0.005},
    ),
    "every_fifth": Case(
        "slowdown",
        """
        def after_step(step):
            if struck() and step % 5 == 0:
                time.sleep(5 * $size * STEP_SECONDS)  # planted
        """,
        "numpy .2; torch .4",
        _SETTLED,
        {"LOG_EVERY": 10},
    ),
    "amid_validation": Case(
        "slowdown",
        """
        def validate():
            time.sleep(2)

        def after_step(step):
            if struck():
                time.sleep($size * STEP_SECONDS)  # planted
            if step % 120 == 119:
                validate()
        """,
        "numpy .2; torch .3",
        _SETTLED,
    ),
    "creeping": Case(
        "slowdown",
        """
        def after_step(step):
            if struck():
                time.sleep($size * STEP_SECONDS * (time.time() - STRIKES) / 30)  # planted
        """,
        "numpy .3",
        _SETTLED,
    ),
    "slower_loader": Case(
        "slowdown",
        """
        def read(step):
            time.sleep(LOAD_SECONDS)
            if struck():
                time.sleep(WORKERS * (1 + $size) * STEP_SECONDS)  # planted
        """,
        "torch .5; lightning 1",
        _SETTLED,
        _LOADER,
        also="input",
    ),
    "slower_rank": Case(
        "slowdown",
        """
        def after_step(step):
            if struck() and RANK == 1:
                time.sleep($size * STEP_SECONDS)  # planted
        """,
        "ddp .3",
        _SETTLED,
        rank="1",
    ),
    "starved": Case(
        "input",
        """
        def read(step):
            struck()
            time.sleep(WORKERS * $size * DEVICE_SECONDS)  # planted
        """,
        "torch 2; torch no-line 3; lightning 2.5; transformers 3",
        settings=_LOADER,
    ),
    # A leak's size is in megabytes a second.
    "leak": Case(
        "memory",
        _LEAK,
        "numpy 6; numpy 8; numpy no-line 5; torch 7; torch no-line 5; lightning 6",
        _SOON,
        limit="memory",
    ),
    "late_leak": Case("memory", _LEAK, "numpy 7", (35, 40), limit="memory"),
    "far_leak": Case("memory", _LEAK, "numpy 4; numpy no-line 4; torch 6; transformers 4", _SOON),
    "loaders_leak": Case(
        "memory", _LOADERS_LEAK, "torch 6; torch 8", _SOON, _LOADER, "loader's workers", "memory"
    ),
    "loaders_far_leak": Case(
        "memory", _LOADERS_LEAK, "torch 5; torch no-line 5", _SOON, _LOADER, "loader's workers"
    ),
    "ranks_leak": Case(
        "memory", _LEAK.replace("struck()", "struck() and RANK == 1"), "ddp 7", _SOON,
        limit="memory", rank="1",
    ),
    "leak_amid_peaks": Case(
        "memory",
        """
        def after_step(step):
            global ACTIVATIONS
            ACTIVATIONS = np.ones(6_000_000) if step % 100 > 85 else None
            if struck():
                KEPT.append(share_of($size))
        """,
        "numpy 5",
        _SOON,
        limit="memory",
    ),
    "gpu_leak": Case(
        "memory",
        dedent(_GPU) + dedent("""
        def after_step(step):
            hold_on_gpu(400 + struck() * ($size * (time.time() - STRIKES) // 20 * 20))
        """),
        "numpy 9; numpy 10",
        _SOON,
        says="GPU 0",
        limit="gpu",
    ),
    "checkpoints_pile_up": Case(
        "disk",
        dedent(_CHECKPOINTS) + dedent("""
        def after_step(step):
            if struck() and step % 20 == 0:
                save_checkpoint(step, 20 * $size * STEP_SECONDS)
        """),
        "numpy 5; numpy 6; torch 5",
        _SOON,
        limit="disk",
    ),
    "log_grows": Case(
        "disk",
        """
        DUMP = open("predictions.bin", "wb", buffering=0)

        def after_step(step):
            if struck():
                DUMP.write(share_of($size))
        """,
        "numpy 6; numpy no-line 5",
        _SOON,
        limit="disk",
    ),
    "lr_jumps": Case(
        "divergence",
        "def lr_scale(step):\n    return $size if struck() else 1.0",
        "numpy 300; numpy 3000; torch 500; ddp 1000; lightning 1000; transformers 1000",
        _LEARNED,
        _QUICK,
    ),
    "lr_too_high": Case(
        "divergence",
        "def lr_scale(step):\n    struck()\n    return $size",
        "numpy 2000; torch 1000",
        settings=_QUICK,
    ),
    "wrong_sign": Case(
        "divergence",
        "def lr_scale(step):\n    return -$size if struck() else 1.0",
        "numpy 1; torch 2",
        _LEARNED,
        _QUICK,
    ),
    "shuffled_labels": Case(
        "divergence",
        """
        def augment(features, labels, step, rng):
            return features, rng.permutation(labels) if struck() else labels
        """,
        "numpy; torch",
        _LEARNED,
        _QUICK,
    ),
    "unscaled_inputs": Case(
        "divergence",
        """
        def augment(features, labels, step, rng):
            return features * ($size if struck() else 1), labels
        """,
        "numpy 255; torch 255",
        _LEARNED,
        _QUICK,
    ),
    "steady": Case(None, "", "numpy; torch no-line; ddp; lightning; transformers"),
    "with_loader": Case(None, "", "torch; lightning", settings={"WORKERS": 2}),
    "warm_up": Case(
        None,
        """
        def lr_scale(step):
            return min(1.0, (step + 1) / 300)

        def on_device(step):
            time.sleep(DEVICE_SECONDS * max(1, 2 - step / 100))
        """,
        "numpy; torch",
    ),
    "compilation": Case(
        None,
        """
        def on_device(step):
            if step in (0, 1, 250, 450):
                KEPT.append(np.ones(10_000_000))
                time.sleep(4)
            time.sleep(DEVICE_SECONDS)
        """,
        "numpy; torch",
        settings={"SECONDS": 65},
    ),
    "cache_fills": Case(
        None,
        """
        def read(step):
            if step < $size:
                KEPT.append(share_of(10))
            time.sleep(LOAD_SECONDS * (2 if step < $size else 1))
        """,
        "numpy 300; numpy no-line 400; lightning 250",
    ),
    "cache_fills_slowly": Case(
        None,
        """
        CACHE = {}

        def read(step):
            if (key := int(np.random.default_rng(step).integers(300))) not in CACHE:
                CACHE[key] = share_of(15)
            time.sleep(LOAD_SECONDS)
        """,
        "numpy",
    ),
    "data_is_loaded_first": Case(
        None,
        """
        def before_training():
            for _ in range(250):
                KEPT.append(share_of(10))
                time.sleep(STEP_SECONDS)
        """,
        "numpy",
        settings={"SECONDS": 55},
        limit="memory",
    ),
    "shared_data": Case(
        None,
        "def before_training():\n    KEPT.append(np.ones(30_000_000))",
        "torch",
        settings={"WORKERS": 4},
        limit="memory",
    ),
    "validation": Case(
        None,
        """
        def validate():
            predictions = []
            for _ in range(int(10 * $size)):
                predictions.append(share_of(20))
                time.sleep(0.1)

        def after_step(step):
            if step % 150 == 149:
                validate()
        """,
        "numpy 2; numpy 6; transformers 3",
        settings={"SECONDS": 65},
    ),
    "validation_begins": Case(
        None,
        """
        def validate():
            time.sleep(0.3)

        def after_step(step):
            if step > 250 and step % 10 == 0:
                validate()
        """,
        "numpy",
        settings={"SECONDS": 70},
    ),
    "checkpoints": Case(
        None,
        dedent(_CHECKPOINTS) + dedent("""
        def after_step(step):
            if step % 80 == 79:
                save_checkpoint(step, 40, $size)
                Path(f"{step - 240}.pt").unlink(missing_ok=True)
        """),
        "numpy 1; torch .3",
        settings={"SECONDS": 70},
        limit="disk",
    ),
    "gpu_cache": Case(
        None,
        dedent(_GPU) + dedent("""
        def after_step(step):
            KEPT.append(np.random.default_rng(step).lognormal(0, 0.3))
            hold_on_gpu(300 + 200 * max(KEPT))
        """),
        "numpy",
        limit="gpu",
    ),
    "uneven_steps": Case(
        None,
        """
        def on_device(step):
            time.sleep(DEVICE_SECONDS * np.random.default_rng(step // $size).choice([0.5, 1, 1.5]))
        """,
        "numpy 1; numpy 8",
    ),
    "curriculum": Case(
        None,
        """
        def augment(features, labels, step, rng):
            return features + $size * (step // 200) * rng.normal(size=features.shape), labels
        """,
        "numpy .4; torch .8",
        settings=_QUICK,
    ),
    "lr_restarts": Case(
        None,
        "def lr_scale(step):\n    return $size * np.cos(np.pi / 2 * (step % 300) / 300) ** 2",
        "numpy 8; torch 15",
        settings=_QUICK,
    ),
    "spike": Case(
        None,
        "def lr_scale(step):\n    return $size if step == 500 else 1.0",
        "numpy 100; torch 200",
        settings=_QUICK,
    ),
    "bad_batches": Case(
        None,
        """
        def augment(features, labels, step, rng):
            return features * (300 if 600 <= step < 605 else 1), labels
        """,
        "numpy",
        settings=_QUICK,
    ),
    "gan": Case(None, "def lr_scale(step):\n    return $size", "gan 1; gan .05", settings=_QUICK),
    "rl": Case(None, "", "rl"),
}  # fmt: skip


class Trial(NamedTuple):
    number: int
    case_name: str
    job: str
    is_unchanged: bool
    """The job has no Publisher, and runs under `plotcast run`."""
    size: str
    after: float

    @property
    def case(self) -> Case:
        return CASES[self.case_name]

    @property
    def words(self) -> list[str]:
        """What describes the trial, and selects it on the command line."""
        sort = ["fault", self.case.kind] if self.case.kind else ["healthy"]
        return list(
            dict.fromkeys([*sort, self.case_name, self.job] + ["no-line"] * self.is_unchanged)
        )

    @property
    def recipe(self) -> str:
        case = self.case
        settings = {**case.settings, **({"SECONDS": _ENDLESS_SECONDS} if case.kind else {})}
        parts = [
            (Path(__file__).parent / "jobs" / "recipe.py").read_text(),
            *(f"{name} = {value}" for name, value in settings.items()),
            _STRUCK,
            dedent(case.code),
        ]
        return Template("\n".join(parts)).substitute(size=self.size, after=self.after, file=STRUCK)

    def __str__(self) -> str:
        return f"{self.number:3} {' '.join(self.words)} {self.size}".rstrip()


def draw_trials(seed: int) -> list[Trial]:
    """Returns all trials. The seed chooses when each drift begins."""
    chance, trials = random.Random(seed), list[Trial]()
    for name, case in CASES.items():
        for row in case.trials.split(";"):
            job, *words = row.split()
            size = next((word for word in words if word[-1].isdigit()), "")
            after = round(chance.uniform(*case.after), 1)
            trials.append(Trial(len(trials) + 1, name, job, "no-line" in words, size, after))
    return trials
