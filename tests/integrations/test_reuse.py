"""One adapter serves several trials or folds, with the real trainers."""

import sys

import pytest

import plotcast
from tests.integrations.conftest import script
from tests.support import succeed

pytestmark = [pytest.mark.frameworks, pytest.mark.timeout(300)]

LIGHTNING = """
    import contextlib, gc, lightning, torch
    from lightning.pytorch.strategies import SingleDeviceStrategy
    from lightning.pytorch.tuner import Tuner
    from plotcast.integrations.lightning import PlotcastLogger

    class Model(lightning.LightningModule):
        def __init__(self, fold):
            super().__init__()
            self.save_hyperparameters()
            self.layer, self.lr = torch.nn.Linear(1, 1), 0.1
        def training_step(self, batch):
            self.log("x", float(self.hparams.fold))
            return self.layer(batch).square().sum()
        def train_dataloader(self):
            return torch.utils.data.DataLoader(torch.ones(2, 1))
        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), self.lr)

    class Late(SingleDeviceStrategy):
        restore_checkpoint_after_setup = True  # FSDP, DeepSpeed and ModelParallel say the same.

    def trainer(logger, epochs=1, **options):
        return lightning.Trainer(
            logger=logger, max_epochs=epochs, log_every_n_steps=1, enable_checkpointing=False,
            enable_progress_bar=False, enable_model_summary=False, accelerator="cpu", **options,
        )
"""


def results(name, series="x"):
    """Returns the fold, the outcome and the points of each run of that name, the oldest first."""
    found = []
    for run in plotcast.runs():
        if run.name == name:
            board = run.load()
            history = board.history(series) if series in board.names() else ()
            points = [(point.step, point.value) for point in history]
            found.append((run.config.get("fold"), run.outcome, points))
    return found


def finished(fold, steps):
    return fold, "finished", [(step, fold) for step in range(steps)]


def test_each_lightning_trial_has_its_own_failure_and_settings():
    job = script(f"""{LIGHTNING}
    logger = PlotcastLogger("early")
    for fold, hook in enumerate(["setup", "", "prepare_data", "", "configure_optimizers"]):
        logger.log_hyperparams({{"fold": fold}})
        model = Model(fold)
        if hook:
            setattr(model, hook, lambda *_, **__: 1 / 0)
        with contextlib.suppress(ZeroDivisionError):
            trainer(logger).fit(model)

    logger = PlotcastLogger("settings")
    for fold in range(3):
        logger.log_hyperparams({{"before": fold}})
        trainer(logger).fit(Model(fold))
        logger.log_hyperparams({{"after": fold}})
        if fold < 2:
            logger.log_metrics({{"score": 1}}, 2)

    class Counting(Model):
        def setup(self, stage):
            self.logger.log_metrics({{"examples": self.hparams.fold}}, 0)
            self.writer = self.logger.experiment
        def on_train_end(self):
            self.writer.add_scalar("examples", self.hparams.fold, 1)

    counted = PlotcastLogger("setup")
    for fold in range(3):
        trainer(counted).fit(Counting(fold))

    dropped = PlotcastLogger("dropped")
    trainer(dropped).fit(Model(0))
    dropped.log_hyperparams({{"after": 0}})
    del dropped
    gc.collect()

    tuning = PlotcastLogger("tuned")
    for fold in range(2):
        tuned, model = trainer(tuning), Model(fold)
        Tuner(tuned).lr_find(model, num_training=2, update_attr=False)
        tuned.fit(model)
    """)
    succeed([sys.executable, job], timeout=250)
    assert results("early") == [
        finished(fold, 2) if fold % 2 else (fold, "failed", []) for fold in range(5)
    ]
    assert results("setup", "examples") == [finished(fold, 2) for fold in range(3)]
    runs = plotcast.runs()
    assert all("ZeroDivisionError" in run.error.text for run in runs if run.outcome == "failed")
    settings = [run for run in runs if run.name == "settings"]
    assert [run.config for run in settings] == [
        dict.fromkeys(("before", "fold", "after"), fold) for fold in range(3)
    ]
    assert dict(settings[2].load().latest("hparams").rows) == settings[2].config
    assert [run.config for run in runs if run.name == "dropped"] == [{"fold": 0, "after": 0}]
    assert [(fold, outcome) for fold, outcome, _ in results("tuned")] == [
        (0, "finished"),
        (1, "finished"),
    ]


def test_each_lightning_fold_resumes_its_own_run():
    job = script(f"""{LIGHTNING}
    for name in ("usual", "late", "quiet"):
        for epochs in (1, 2):
            loggers = [PlotcastLogger(name), PlotcastLogger(name + " too")]
            for fold in range(3):
                for logger in loggers:
                    logger.log_hyperparams({{"fold": fold}})
                strategy = Late() if name == "late" else "auto"
                logs = name != "quiet"
                fit = trainer(loggers, epochs, strategy=strategy, enable_autolog_hparams=logs)
                path = f"{{name}}{{fold}}.ckpt"
                fit.fit(Model(fold), ckpt_path=path if os.path.exists(path) else None)
                if fold != 1 or epochs == 2:
                    fit.save_checkpoint(path)
            for logger in loggers:
                logger.experiment.close()
    """)
    succeed([sys.executable, job], timeout=250)
    # The second fold has no checkpoint, so it starts over between two that resume.
    expected = [finished(0, 4), finished(1, 2), finished(2, 4), finished(1, 4)]
    for name in ("usual", "late", "quiet"):
        assert results(name) == results(f"{name} too") == expected, name


def test_what_setup_logs_goes_to_the_run_of_the_checkpoint():
    job = script(f"""{LIGHTNING}
    class Counting(Model):
        def setup(self, stage):
            self.logger.log_metrics({{"examples": self.hparams.fold}}, self.trainer.max_epochs - 1)
            self.logger.experiment.flush(30)  # A real setup gives the sender as much time.

    for name in ("fresh", "reused", "late"):
        logger = PlotcastLogger(name)
        for epochs, fold in ((1, 0), (1, 1), (2, 1), (2, 0)):
            if name == "fresh":
                logger = PlotcastLogger(name)
            fit = trainer(logger, epochs, strategy=Late() if name == "late" else "auto")
            path = f"{{name}}{{fold}}.ckpt"
            fit.fit(Counting(fold), ckpt_path=path if epochs == 2 else None)
            fit.save_checkpoint(path)
            if name == "fresh":
                logger.experiment.close()
    """)
    succeed([sys.executable, job], timeout=250)
    for name in ("fresh", "reused", "late"):
        assert results(name) == [finished(0, 4), finished(1, 4)], name
        assert results(name, "examples") == [finished(0, 2), finished(1, 2)], name


def test_each_fold_of_transformers_and_keras_resumes_its_own_run(monkeypatch):
    monkeypatch.setenv("KERAS_BACKEND", "torch")
    job = script("""
        import keras, torch, transformers
        from plotcast.integrations import keras as for_keras, transformers as for_transformers

        class Model(torch.nn.Linear):
            def forward(self, x, labels):
                return {"loss": (super().forward(x) - labels).square().mean()}

        data = [{"x": torch.ones(1), "labels": torch.zeros(1)}] * 8
        callback = for_transformers.PlotcastCallback()
        for is_resumed in (False, True):
            for fold in range(2):
                arguments = transformers.TrainingArguments(
                    f"out{fold}", max_steps=(2 + fold) * (1 + is_resumed), logging_steps=1,
                    report_to=[], use_cpu=True, run_name=f"fold{fold}",
                )
                transformers.Trainer(
                    Model(1, 1), arguments, train_dataset=data, callbacks=[callback]
                ).train(resume_from_checkpoint=is_resumed)

        callback, models = for_keras.PlotcastCallback("keras"), []
        for fold in range(2):
            models.append(keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)]))
            models[fold].compile("sgd", "mse")
        for fold in (0, 1, 0, 1):
            models[fold].fit(*np.ones((2, 2, 1)), epochs=1 + 2 * fold, callbacks=[callback])
    """)
    succeed([sys.executable, job], timeout=250)
    found = [(run.name, run.load().series("train/loss").steps.tolist()) for run in plotcast.runs()]
    assert found == [
        (name, list(range(1, last + 1)))
        for name, last in (("fold0", 4), ("fold1", 6), ("keras", 2), ("keras", 6))
    ]
