"""Has a real tool write its logs into `logs`. Every `loss` is 1 / step, for the steps 1 to 4."""

import os
import sys

import numpy as np

STEPS = range(1, 5)
CONFIG = {"lr": 0.5, "net": "mlp"}


def mlflow(store="file:mlruns"):
    os.environ |= {"MLFLOW_ALLOW_FILE_STORE": "true", "MLFLOW_DISABLE_TELEMETRY": "true"}
    import mlflow

    os.mkdir("logs")
    os.chdir("logs")
    mlflow.set_tracking_uri(store)
    mlflow.set_experiment("digits")
    for name, status in (("good", "FINISHED"), ("bad", "FAILED"), ("gone", "FINISHED")):
        run = mlflow.start_run(run_name=name)
        mlflow.log_params(CONFIG | {"optimizer/beta": 0.9, "api_key": "private"})
        for step in STEPS:
            mlflow.log_metrics({"loss": 1 / step, "val/acc": np.nan}, step)
        mlflow.log_text("step,loss\n1,7\n", "metrics.csv")
        mlflow.end_run(status)
    mlflow.delete_run(run.info.run_id)


def mlflow_database():
    mlflow("sqlite:///mlflow.db")


def dvclive():
    os.environ["DVC_NO_ANALYTICS"] = "1"
    from dvclive import Live

    with Live("logs/dvclive", dvcyaml=None, save_dvc_exp=False) as live:
        live.log_params(CONFIG)
        for live.step in STEPS:
            live.log_metric("loss", 1 / live.step)
            live.log_metric("val/loss", live.step, timestamp=True)
        live.log_metric("best", 0.25, plot=False)


def mmengine():
    import torch
    from mmengine.evaluator import BaseMetric
    from mmengine.model import BaseModel
    from mmengine.runner import Runner

    class Model(BaseModel):
        def __init__(self):
            super().__init__()
            self.weight, self.calls = torch.nn.Parameter(torch.ones(())), 0

        def forward(self, x, mode):
            self.calls += mode == "loss"
            return {"loss": self.weight * 0 + 1 / self.calls} if mode == "loss" else x

    class Score(BaseMetric):
        def process(self, batch, outputs):
            self.results.append(1)

        def compute_metrics(self, results):
            return {"score": 7}

    data = torch.utils.data.DataLoader([{"x": 1}] * 2)
    Runner(
        Model(),
        "logs",
        train_dataloader=data,
        val_dataloader=data,
        optim_wrapper={"optimizer": {"type": "SGD", "lr": 0.5}},
        train_cfg={"by_epoch": True, "max_epochs": 2},
        val_cfg={},
        val_evaluator=[Score()],
        default_hooks={"logger": {"type": "LoggerHook", "interval": 1}, "checkpoint": None},
        log_processor={"window_size": 1},
        cfg=CONFIG,
    ).train()


def stable_baselines3():
    import gymnasium
    from stable_baselines3 import A2C
    from stable_baselines3.common.logger import configure
    from stable_baselines3.common.monitor import Monitor
    from stable_baselines3.common.vec_env import DummyVecEnv

    logger = configure("logs/a2c", ["csv", "json"])
    makers = [lambda n=n: Monitor(gymnasium.make("CartPole-v1"), f"logs/a2c/{n}") for n in range(2)]
    model = A2C("MlpPolicy", DummyVecEnv(makers), seed=0)
    model.set_logger(logger)
    model.learn(200, log_interval=5)


def transformers(rate=0.5, steps=10):
    from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments

    data = [{"input_ids": [n, n + 1], "labels": [n, n + 1]} for n in range(8)]
    model = GPT2LMHeadModel(GPT2Config(vocab_size=9, n_embd=8, n_layer=1, n_head=1))
    options = {"max_steps": steps, "save_steps": 2, "logging_steps": 1, "hub_token": "hf_private"}
    arguments = TrainingArguments("logs/gpt", learning_rate=rate, **options)
    Trainer(model, arguments, train_dataset=data).train()


def transformers_twice():
    transformers()
    transformers(rate=0.25, steps=4)


def tune():
    from ray import tune

    def train(config):
        for step in STEPS:
            tune.report({"loss": 1 / step, "val": {"acc": config["lr"]}})

    space = CONFIG | {"lr": tune.grid_search([0.5, 0.25]), "model": {"depth": 2}}
    place = tune.RunConfig(name="sweep", storage_path=os.path.abspath("logs"))
    tune.Tuner(train, param_space=space, run_config=place).fit()


def _lightning_model():
    import lightning
    import torch

    class Model(lightning.LightningModule):
        def __init__(self, lr, net, shape=(2, 3)):
            super().__init__()
            self.save_hyperparameters()
            self.layer = torch.nn.Linear(1, 1)

        def training_step(self, x):
            self.log("loss", 1 / (self.global_step + 1))
            return self.layer(x).sum()

        def test_step(self, x):
            self.log("score", self.hparams.lr)

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0)

    return Model


def lightning():
    import lightning
    import torch

    kinds = lightning.pytorch.loggers
    loggers = [kinds.TensorBoardLogger("logs", "events"), kinds.CSVLogger("logs", "csv")]
    trainer = lightning.Trainer(logger=loggers, max_epochs=1, log_every_n_steps=1)
    trainer.fit(_lightning_model()(**CONFIG), torch.utils.data.DataLoader(torch.ones(4, 1)))


def writers():
    import tensorboardX
    from torch.utils import tensorboard

    for module in (tensorboard, tensorboardX):
        with module.SummaryWriter(f"logs/{module.__name__}") as writer:
            for step in STEPS:
                writer.add_scalar("loss", 1 / step, step)
                writer.add_scalars("score/top1", {"train": step, "val_set": -step}, step)
            writer.add_hparams(CONFIG | {"layers": 3, "bias": True}, {"loss": 0.25, "best": 7})
        with module.SummaryWriter(f"logs/{module.__name__}-trials") as writer:
            for lr in (0.5, 0.25):
                writer.add_hparams({"lr": lr}, {"best": lr})


def lightning_twice():
    """Each logger's version 0 is trained and tested with one rate, and then with another."""
    import lightning
    import torch

    kinds, data = lightning.pytorch.loggers, torch.utils.data.DataLoader(torch.ones(4, 1))
    for lr in (0.5, 0.25):
        loggers = [
            kinds.TensorBoardLogger("logs", "events", version=0),
            kinds.TensorBoardLogger("logs", "bare", version=0, default_hp_metric=False),
            kinds.TensorBoardLogger("logs", "both", version=0),
            kinds.CSVLogger("logs", "both", version=0),
        ]
        trainer = lightning.Trainer(logger=loggers, max_epochs=1, log_every_n_steps=1)
        trainer.fit(model := _lightning_model()(lr, "mlp"), data)
        trainer.test(model, data)


def writers_twice():
    """Each folder is used with one rate, and then with another. `rate` is that rate."""
    from torch.utils.tensorboard import SummaryWriter

    for lr in (0.5, 0.25):
        for folder in ("before", "after", "both", "below", "partial"):
            with SummaryWriter(f"logs/{folder}") as writer:
                if folder in ("before", "both") or (folder, lr) == ("partial", 0.25):
                    writer.add_hparams({"lr": lr}, {}, run_name=".")
                for step in STEPS:
                    writer.add_scalar("loss", 1 / step, step)
                    writer.add_scalar("rate", lr, step)
                if folder in ("after", "both", "below"):
                    name = None if folder == "below" else "."
                    writer.add_hparams({"lr": lr}, {"loss": lr, "best": lr}, run_name=name)


globals()[sys.argv[1]]()
