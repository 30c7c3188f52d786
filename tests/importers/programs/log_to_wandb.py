"""Has the real wandb write runs into `logs`, offline."""

import math
import os
import subprocess
import sys

import numpy as np
import wandb

SECRET = "hunter2-hunter2-7"


def begin(**options):
    os.makedirs("logs", exist_ok=True)
    return wandb.init(project="digits", dir="logs", **options)


def everything():
    config = {"lr": 0.5, "model": {"depth": 2}}
    run = begin(name="first", config=config, tags=["a"], group="g")
    print("the password is", SECRET)
    run.config.update({"lr": 0.25, "api_key": SECRET}, allow_val_change=True)
    run.define_metric("val/acc", step_metric="epoch", summary="max")
    for step, accuracy in enumerate((0.25, 0.75, 0.5)):
        print(f"\r\x1b[32mbar {step}\x1b[0m", end="", file=sys.stderr)
        run.log({"loss": 1 / (step + 1), "val": {"acc": accuracy}, "val/acc2": 1}, commit=False)
        run.log({"odd": (math.nan, math.inf, -math.inf)[step], "epoch": step})
    print(file=sys.stderr)
    run.log({"weights": wandb.Histogram([0, 0, 0, 4], num_bins=2), "said": SECRET}, step=10)
    run.log({"picture": wandb.Image(np.zeros((2, 2, 3), "u1")), "long": "x" * 100_000}, step=11)
    run.summary.update({"best": 7, "gone": 1})
    del run.summary["gone"]
    with open(os.path.join(run.dir, "metrics.csv"), "w") as file:
        file.write("step,loss\n1,7\n")
    run.name = "renamed"
    run.finish()


def awkward():
    run = begin()
    run.define_metric("*", summary="max")
    run.log({f"model.layers.{n}.self_attn.q_proj.weight/grad_norm": 1 for n in range(3000)})
    run.log({"h": wandb.Histogram(np_histogram=([math.nan] * 2, [0, 1, 2])), "x": 9})
    run.log({"x": 1})
    run.summary["best"] = 7
    run.finish()


def resumed():
    for name, steps in {"counted": [None] * 3, "given": [0, 1, 2]}.items():
        for attempt in (0, 1):
            run = begin(id=name, resume="allow")
            print("attempt", attempt)
            for step in steps:
                run.log({"x": attempt}, step=None if step is None else step + 2 * attempt)
            run.finish(exit_code=1 - attempt)


def crash():
    begin(name="crash").log({"x": 1})
    raise ValueError("no such layer")


def two_ranks():
    run = begin(id="ranks")
    run.log({"x": 0})
    variables = {name: text for name, text in os.environ.items() if name != "WANDB_SERVICE"}
    subprocess.run([sys.executable, __file__, "idle_rank"], env=variables, check=True)
    run.log({"x": 1})
    raise ValueError("no such layer")


def idle_rank():
    """Uses another directory, since both ranks may start in the same second."""
    os.makedirs("idle")
    wandb.init(project="digits", dir="idle", id="ranks").finish()


def ctrl_c():
    begin(name="ctrl_c").log({"x": 1})
    raise KeyboardInterrupt


def growing():
    """Logs 1,000 steps for each line of input."""
    run = begin(name="growing")
    for _ in sys.stdin:
        for _ in range(1000):
            run.log({"x": 1})
    run.finish()


globals()[sys.argv[1]]()
