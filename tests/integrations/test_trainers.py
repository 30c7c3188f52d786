"""Trainers that are switched by a name, an output format or a callback, with the real packages."""

import sys
from pathlib import Path

import pytest

import plotcast
from tests.integrations.conftest import TORCHRUN, finish, script
from tests.support import succeed

pytestmark = [pytest.mark.frameworks, pytest.mark.timeout(300)]


def trained(code, *arguments):
    said = succeed([sys.executable, script(code), *arguments], timeout=250).stderr
    assert "rejected" not in said
    return plotcast.runs("plotcast-runs")


def points(board, name):
    return [(each.step, each.value) for each in board.history(name)]


def test_transformers_reports_to_plotcast_by_name():
    (run,) = trained("""
        import plotcast.integrations.transformers
        from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments
        data = [{"input_ids": [n, n + 1], "labels": [n, n + 1]} for n in range(8)]
        model = GPT2LMHeadModel(GPT2Config(vocab_size=9, n_embd=8, n_layer=1, n_head=1))
        options = {"max_steps": 3, "logging_steps": 1, "run_name": "gpt", "report_to": "plotcast"}
        Trainer(model, TrainingArguments("saved", **options), train_dataset=data).train()
    """)
    assert (run.name, run.config["max_steps"], run._run.total_steps) == ("gpt", 3, 3)
    assert points(run.load(), "train/loss") == points(plotcast.load("saved"), "loss")


def test_accelerate_tracks_from_the_main_process(node):
    job = script("""
        from accelerate import Accelerator
        from plotcast.integrations.accelerate import PlotcastTracker
        given = PlotcastTracker("given", record="runs")
        accelerator = Accelerator(cpu=True, log_with=["plotcast", given])
        accelerator.init_trackers("named", {"lr": 0.5}, {"plotcast": {"record": "runs"}})
        accelerator.log({"loss": accelerator.process_index, "val": {"note": "a"}}, step=4)
        accelerator.log({"loss": 2})
        given.log_images({"image": [np.zeros((4, 4))]}, step=4)
        accelerator.end_training()
    """)
    finish(node.start([*TORCHRUN, "--nproc-per-node=2", job]))
    runs = {each.name: each for each in plotcast.runs("runs")}
    for run in (runs["given"], runs["named"]):
        assert (run.config, run.outcome, len(run.workers)) == ({"lr": 0.5}, "finished", 2)
        assert points(run.load(), "loss") == [(4, 0), (5, 2)]
    assert runs["given"].load().names() == ["image", "loss", "val/note"]


def test_stable_baselines3_logs_what_it_gives_tensorboard():
    (run,) = trained("""
        import torch
        from matplotlib.figure import Figure
        from stable_baselines3 import A2C
        from stable_baselines3.common import logger as kinds
        from plotcast.integrations.stable_baselines3 import PlotcastOutputFormat
        formats = [PlotcastOutputFormat("a2c"), kinds.TensorBoardOutputFormat("theirs")]
        model = A2C("MlpPolicy", "CartPole-v1", seed=0)
        model.set_logger(logger := kinds.Logger(None, formats))
        logger.record("hparams", kinds.HParam({"gamma": 0.9}, {"train/value_loss": 0}))
        logger.record("image", kinds.Image(np.zeros((4, 4, 3)), "HWC"))
        logger.record("figure", kinds.Figure(Figure(), close=True))
        logger.record("values", np.arange(9))
        model.learn(200, log_interval=5)
        formats.pop().close()
        logger.record("video", kinds.Video(torch.zeros(1, 2, 3, 4, 4), fps=2))
        logger.dump(200)
    """)
    ours, theirs = run.load(), plotcast.load("theirs")
    assert (run.config, sorted(ours.names())) == (
        {"gamma": 0.9},
        sorted([*theirs.names(), "video"]),
    )
    expected = [(step, pytest.approx(value)) for step, value in points(theirs, "train/value_loss")]
    assert points(ours, "train/value_loss")[: len(expected)] == expected != []


@pytest.mark.alone
def test_ray_gives_each_trial_and_each_training_a_run_with_its_config(node):
    job = script("""
        import ray
        from ray import train, tune
        from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer
        from plotcast.integrations.ray import PlotcastCallback

        def trial(config, report=tune.report):
            for step in range(3):
                report({"loss": config["lr"] * step, "val": {"acc": 1}})
            assert config["lr"] < 3, "too fast"

        ray.init(num_cpus=2)
        shared = {"storage_path": os.path.abspath("ray"), "callbacks": [PlotcastCallback()]}
        space = {"lr": tune.grid_search([1, 3])}
        tune.Tuner(trial, param_space=space, run_config=tune.RunConfig("sweep", **shared)).fit()
        DataParallelTrainer(
            lambda config: trial(config, train.report),
            train_loop_config={"lr": 2},
            run_config=train.RunConfig("single", **shared),
        ).fit()
    """)
    finish(node.start([sys.executable, job]), 250)
    runs = sorted(plotcast.runs("plotcast-runs"), key=lambda each: each.config["lr"])
    assert [(each.name, each.config, each.outcome) for each in runs] == [
        ("sweep", {"lr": 1}, "finished"),
        ("single", {"lr": 2}, "finished"),
        ("sweep", {"lr": 3}, "failed"),
    ]
    assert "too fast" in str(runs[2].error)
    for lr, run in enumerate(runs, 1):
        assert points(run.load(), "loss") == [(1, 0), (2, lr), (3, 2 * lr)]
        assert [name for name in run.load().names() if name[:5] != "time_"] == ["loss", "val/acc"]


def test_lightning_modules_for_other_loggers_run_under_its_command_line():
    code = """
        import lightning, torch
        from lightning.pytorch.cli import LightningCLI

        class Model(lightning.LightningModule):
            def __init__(self):
                super().__init__()
                self.layer = torch.nn.Linear(1, 1)
            def on_fit_start(self):
                self.logger.watch(self, log_freq=2)
            def training_step(self, x):
                step, logger, pixels = self.global_step, self.logger, torch.zeros(3, 8, 8)
                logger.experiment.add_image("added", pixels, step)
                logger.experiment.add_scalar("both", 1, step)
                logger.experiment.add_histogram("both", x, step)
                logger.experiment.log({"logged": step})
                logger.log_image("images", [pixels, pixels], caption=["a", "b"])
                logger.log_table("table", columns=["a"], data=[[1]])
                logger.log_text("text", columns=["a"], data=[["b"]])
                logger.log_audio("audio", [np.zeros(9)], sample_rate=[8000])
                return self.layer(x).sum()
            def train_dataloader(self):
                return torch.utils.data.DataLoader(torch.ones(3, 1))
            def configure_optimizers(self):
                return torch.optim.SGD(self.parameters(), 0.1)

        LightningCLI(Model)
    """
    logger = "--trainer.logger=plotcast.integrations.lightning.PlotcastLogger"
    (run,) = trained(code, "fit", logger, "--trainer.logger.run=job", "--trainer.max_epochs=1")
    assert run._run.total_steps == 3
    board = run.load()
    for name in ("added", "both", "both (histogram)", "logged", "images", "table", "text", "audio"):
        assert board.latest(name).step == 2
    assert board.latest("images").captions == ("a", "b")
    assert board.series("model/gradient_norm").steps.tolist() == [0, 2]
    (folder,) = Path("job").iterdir()
    assert sorted(each.name for each in folder.iterdir()) == ["checkpoints", "config.yaml"]


@pytest.mark.parametrize("backend", ["jax", "torch"])
def test_keras_counts_batches_when_it_accumulates_gradients(monkeypatch, backend):
    monkeypatch.setenv("KERAS_BACKEND", backend)
    (run,) = trained("""
        import keras
        from plotcast.integrations.keras import PlotcastCallback
        model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)])
        model.compile(keras.optimizers.SGD(gradient_accumulation_steps=2), "mse")
        for _ in range(2):
            model.fit(*np.ones((2, 5, 1)), batch_size=1, callbacks=[PlotcastCallback("job")])
            model.save("saved.keras")
            model = keras.models.load_model("saved.keras")
    """)
    assert (run.load().series("train/loss").steps.tolist(), run._run.total_steps) == ([5, 10], 10)


def test_accelerate_gives_each_fold_a_run():
    runs = trained("""
        from accelerate import Accelerator
        from plotcast.integrations.accelerate import PlotcastTracker
        trackers = ["plotcast", PlotcastTracker("given"), PlotcastTracker("one", id="one")]
        accelerator = Accelerator(cpu=True, log_with=trackers)
        for fold in range(3):
            accelerator.init_trackers("named", {"fold": fold})
            accelerator.log({"x": fold})
            accelerator.end_training()
    """)
    found = [(run.name, run.config["fold"], points(run.load(), "x")) for run in runs]
    folds = [(name, fold, [(0, fold)]) for name in ("given", "named") for fold in range(3)]
    assert sorted(found) == [*folds, ("one", 2, [(0, 0), (1, 1), (2, 2)])]
    assert {run.outcome for run in runs} == {"finished"}
