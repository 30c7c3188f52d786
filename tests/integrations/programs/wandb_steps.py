"""Runs with the real wandb and with the stand-in. Prints what the script itself can see."""

import argparse
import json
import random
import sys

if sys.argv[1] == "real":
    import wandb
else:
    from plotcast.integrations import wandb


def rows(run, seen):
    wandb.log({"loss": 1.0, "val": {"acc": 0.1}})
    wandb.log({"loss": 2.0}, commit=False)
    wandb.log({"loss": 3.0, "lr": 0.5})
    wandb.log({})
    wandb.log({"loss": 4.0}, step=10)
    wandb.log({"lr": 0.25}, step=10)
    seen.append(run.step)
    wandb.log({"loss": 5.0}, step=5)
    wandb.log({"loss": 6.0})
    wandb.log({"loss": 7.0}, step=20, commit=True)
    wandb.log({"loss": 8.0}, step=20)
    run.summary["loss"], run.summary["best"] = 0.0, 9
    wandb.log({"loss": 9.0}, step=30)


def axes(run, seen):
    epoch = wandb.define_metric("epoch")
    wandb.define_metric("val/*", step_metric=epoch)
    wandb.define_metric("acc", summary="max")
    wandb.define_metric("loss", summary="min,mean")
    for number, acc in enumerate((0.5, 0.75, 0.25)):
        wandb.log({"epoch": number, "loss": 2 - acc})
        wandb.log({"val/loss": acc, "acc": acc})
    seen += [dict(run.summary["acc"]), dict(run.summary["loss"])]


def at_random(run, seen):
    chance, step = random.Random(0), 0
    for number in range(300):
        step += chance.choice([0, 0, 1, 3, -1])
        values = dict.fromkeys(chance.sample("abc", chance.randrange(3)), number)
        given = chance.choice([None, max(0, step)])
        run.log(values, step=given, commit=chance.choice([None, None, True, False]))


seen = []
for script in (rows, axes, at_random):
    config = argparse.Namespace(lr=0.1, model={"depth": 2})
    with wandb.init(project="p", name=script.__name__, id=script.__name__, config=config) as run:
        wandb.config.batch = 8
        wandb.config.update({"lr": 0.2}, allow_val_change=True)
        script(run, seen)
        seen += [dict(wandb.config), run.name, run.project, run.id, run.resumed]
    seen.append(wandb.run)
print(json.dumps(seen, sort_keys=True))
