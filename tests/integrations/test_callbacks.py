"""Each adapter really trains a tiny model, and must hold what the framework itself reports."""

import json
import sys
from pathlib import Path

import pytest

import plotcast
from tests.integrations.conftest import RUN, finish, script
from tests.support import ROOT, succeed, summary_of

pytestmark = [pytest.mark.frameworks, pytest.mark.timeout(300)]

LIGHTNING = """
    import torch
    import {package} as pl
    from plotcast.integrations.lightning import PlotcastLogger

    class Model(pl.LightningModule):
        def __init__(self, width):
            super().__init__()
            self.save_hyperparameters()
            self.layer = torch.nn.Linear(width, 1)
        def training_step(self, x):
            self.log("train/loss", loss := self.layer(x).square().mean())
            self.logger.experiment.scalar("own", self.global_rank)
            return loss
        def validation_step(self, x):
            self.log("val/loss", self.layer(x).square().mean(), sync_dist=True)
        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.1)

    if __name__ == "__main__":
        data = torch.utils.data.DataLoader(torch.ones(16, 4), batch_size=2)
        loggers = [PlotcastLogger("../job", record="ours"), pl.loggers.CSVLogger("theirs")]
        epochs = 1 + len(sys.argv)
        trainer = pl.Trainer(logger=loggers, max_epochs=epochs, log_every_n_steps=1, {options})
        trainer.fit(Model(4), data, data, ckpt_path=next(iter(sys.argv[1:]), None))
"""


def points(board, name):
    return [(each.step, each.value) for each in board.history(name)]


@pytest.mark.parametrize(
    ("example", "run", "loss"),
    [
        ("lightning_logger", "regression", "train/loss"),
        ("transformers_callback", "counting", "train/loss"),
        ("keras_callback", "classifier", "batch/loss"),
    ],
)
def test_the_example(monkeypatch, example, run, loss):
    monkeypatch.setenv("KERAS_BACKEND", "torch")
    job = [sys.executable, ROOT / "examples" / f"{example}.py"]
    said = succeed([*RUN, "--strict", "--check", f"falls({loss})", "--", *job], timeout=250).stderr
    assert (summary_of("out")["runs"], "rejected" in said) == ([run], False)


@pytest.mark.parametrize(
    ("package", "options"),
    [("lightning.pytorch", ""), ("pytorch_lightning", "strategy='ddp_spawn', devices=2")],
)
def test_lightning_logs_what_its_csv_logger_does_from_rank_0(node, package, options):
    finish(node.start([sys.executable, script(LIGHTNING.format(package=package, options=options))]))
    ours, theirs = plotcast.load("ours"), plotcast.load("theirs")
    assert (ours.runs(), ours.workers()) == (["../job"], ["0", "1"] if options else ["0"])
    for name in ("train/loss", "val/loss", "epoch"):
        assert points(ours, name) == points(theirs, name)
    assert ours.series("own").values.tolist() == [0] * (8 if options else 16)
    assert ours.latest("hparams").rows == [("width", 4)]
    (checkpoint,) = Path().glob("*job/*/checkpoints/*.ckpt")
    with plotcast.Publisher("../job", record="ours", config={"width": 4}):
        pass  # a later run of that name and config, which only the id tells from the first
    finish(node.start([sys.executable, "train.py", checkpoint]))
    first, _ = plotcast.runs("ours")
    assert first.config == {"width": 4}
    assert first.load().series("train/loss").steps.tolist() == list(range(12 if options else 24))


def test_transformers_logs_its_history_and_resumes_from_a_checkpoint():
    train = script("""
        from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments
        from plotcast.integrations.transformers import PlotcastCallback
        data = [{"input_ids": [n, n + 1], "labels": [n, n + 1]} for n in range(8)]
        model = GPT2LMHeadModel(GPT2Config(vocab_size=9, n_embd=8, n_layer=1, n_head=1))
        arguments = TrainingArguments(
            "saved", max_steps=8, logging_steps=1, save_steps=4, eval_strategy="steps",
            eval_steps=4, hub_token="hf_private",
        )
        callbacks = [PlotcastCallback("job", record="ours", strict=True)]
        datasets = {"train_dataset": data, "eval_dataset": data}
        trainer = Trainer(model, arguments, callbacks=callbacks, **datasets)
        trainer.train(*sys.argv[1:])
        trainer.predict(data)
    """)
    succeed([sys.executable, train], timeout=140)
    plotcast.Publisher("job", record="ours").close()  # only the id tells the first from this one
    succeed([sys.executable, train, "saved/checkpoint-4"], timeout=140)
    first, _ = plotcast.runs("ours")
    ours, theirs = first.load(), plotcast.load("saved/checkpoint-8/trainer_state.json")
    assert (first.config["max_steps"], "hf_private" in str(first.config)) == (8, False)
    assert ours.series("train/loss").superseded.steps.tolist() == [5, 6, 7, 8]
    assert ours.series("train/loss").steps.tolist() == list(range(1, 9))
    for our_name, their_name in (("train/loss", "loss"), ("eval/loss", "eval_loss")):
        assert points(ours, our_name) == points(theirs, their_name)
    assert ours.latest("test/loss").step == 8
    assert ("max_steps", 8) in ours.latest("hparams").rows
    assert "hf_private" not in str(ours.latest("hparams").rows)


@pytest.mark.parametrize("backend", ["jax", "tensorflow"])
def test_keras_logs_its_history(monkeypatch, backend):
    monkeypatch.setenv("KERAS_BACKEND", backend)
    train = script("""
        import json, keras
        from plotcast.integrations.keras import PlotcastCallback
        x, y = np.random.default_rng(0).random((20, 4)), np.eye(2)[np.arange(20) % 2]
        model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(2, activation="softmax")])
        is_tensorflow = keras.backend.backend() == "tensorflow"
        scores = [] if is_tensorflow else [keras.metrics.F1Score()]  # too much for TensorBoard
        model.compile("sgd", "categorical_crossentropy", metrics=scores)
        ours = PlotcastCallback("job", every=2, record="ours", strict=True)
        others = [keras.callbacks.CSVLogger("training.log")]
        if is_tensorflow:
            others += [keras.callbacks.TensorBoard("events", histogram_freq=1, write_images=True)]
        model.fit(x, y, batch_size=5, epochs=3, validation_data=(x, y), callbacks=[ours, *others])
        result = model.evaluate(x, y, callbacks=[ours], return_dict=True)
        json.dump(result["loss"], open("loss.json", "w"))

        model.fit(x, y, batch_size=5, callbacks=[PlotcastCallback("again", record="resumed")])
        model.save("saved.keras")
        plotcast.Publisher("again", record="resumed").close()
        last = PlotcastCallback("again", record="resumed")
        keras.models.load_model("saved.keras").fit(x, y, batch_size=5, epochs=2, callbacks=[last])
    """)
    succeed([sys.executable, train], timeout=250)
    ours, theirs = plotcast.load("ours"), plotcast.load("training.log")
    assert ours.series("batch/loss").steps.tolist() == [2, 4, 6, 8, 10, 12]
    assert ours.series("val/loss").steps.tolist() == [4, 8, 12]
    for our_name, their_name in (("train/loss", "loss"), ("val/loss", "val_loss")):
        assert ours.series(our_name).values.tolist() == theirs.series(their_name).values.tolist()
    assert points(ours, "test/loss") == [(12, json.loads(Path("loss.json").read_text()))]
    resumed, _ = plotcast.runs("resumed")
    assert resumed.load().series("train/loss").steps.tolist() == [16, 20, 24]
    settings = resumed.config["optimizer"]
    assert (resumed.config["epochs"], settings["name"], settings["learning_rate"]) == (
        2,
        "sgd",
        0.01,
    )
    if backend == "jax":
        assert len(ours.latest("val/f1_score").data) == 2
    else:  # TensorFlow writes its events in another form than PyTorch
        events = plotcast.load("events")
        losses = events.series("epoch_loss", run="validation").values
        assert losses.tolist() == ours.series("val/loss").values.tolist()
        kernel = next(name for name in events.names() if name.endswith("kernel/histogram"))
        assert [each.counts.sum() for each in events.history(kernel)] == [8] * 3
        assert events.latest(kernel.replace("histogram", "image")).data.size == 8
