"""The folders that real tools write open as they lie, as runs with their configs."""

import csv
import json
import math
import os
import pickle
import sys
import zipfile
from pathlib import Path

import pytest
from tensorboard.compat.proto.event_pb2 import Event

import plotcast
from plotcast.importers.cache import key_of
from plotcast.importers.conversion import Conversion
from plotcast.importers.event_files.reading import records
from plotcast.importers.logs import LogFile
from plotcast.importers.search import logs_at
from tests.integrations.conftest import finish, node  # noqa: F401
from tests.support import PLOTCAST, run

PROGRAM = Path(__file__).parent / "programs" / "write_logs.py"
CONFIG = {"lr": 0.5, "net": "mlp"}
LOSS = [(step, pytest.approx(1 / step)) for step in range(1, 5)]


@pytest.fixture
def written(node, caplog):  # noqa: F811
    """Call it with a tool's name for the runs, by name. Reading them must bring no warning."""

    def write(tool):
        finish(node.start([sys.executable, PROGRAM, tool]), 250)
        return {each.name: each for each in plotcast.runs("logs")}

    yield write
    assert not caplog.get_records("call")


def read_as_it_grew(folder, out):
    """Writes the event files again, record by record, and converts them after each."""
    events = [
        (Event.FromString(data).wall_time, end, path, path.read_bytes()[:end])
        for path in folder.iterdir()
        for end, data in records(LogFile.at(str(path)), pytest.fail)
    ]
    for path in folder.iterdir():
        path.unlink()
    conversion = Conversion(out)
    for *_, path, content in sorted(events):
        path.write_bytes(content)
        conversion.advance(*logs_at(str(folder)), is_growing=True)
    conversion.advance(*logs_at(str(folder)), is_growing=False)
    return plotcast.runs(out)


def points(run, name, **who):
    return [(each.step, each.value) for each in run.load().history(name, **who)]


@pytest.mark.frameworks
@pytest.mark.timeout(300)
class TestRealTools:
    @pytest.mark.parametrize("store", ["mlflow", "mlflow_database"])
    def test_mlflow(self, written, store):
        runs = written(store)
        outcomes = {name: each.outcome for name, each in runs.items()}
        assert outcomes == {"digits/good": "finished", "digits/bad": "failed"}
        good = runs["digits/good"]
        assert good.config == CONFIG | {"optimizer/beta": 0.9, "api_key": "***"}
        assert (good.load().names(), points(good, "loss")) == (["loss", "val/acc"], LOSS)
        assert math.isnan(points(good, "val/acc")[3][1])

    def test_dvclive(self, written):
        (only,) = written("dvclive").values()
        assert (only.name, only.config, points(only, "loss")) == ("dvclive", CONFIG, LOSS)
        assert points(only, "val/loss") == [(step, step) for step in range(1, 5)]
        assert only.summary["best"] == 0.25

    def test_mmengine(self, written):
        (only,) = written("mmengine").values()
        assert (only.config, points(only, "loss")) == (CONFIG, LOSS)
        assert points(only, "score") == [(1, 7), (2, 7)]
        assert (len(points(only, "time")), len(points(only, "val/time"))) == (4, 2)

    def test_stable_baselines3(self, written):
        (only,) = written("stable_baselines3").values()
        with open("logs/a2c/progress.csv") as file:
            rows = [row for row in csv.DictReader(file) if row["train/value_loss"]]
        theirs = [(int(r["time/total_timesteps"]), float(r["train/value_loss"])) for r in rows]
        assert points(only, "train/value_loss") == theirs != []
        for worker in (0, 1):
            lines = Path(f"logs/a2c/{worker}.monitor.csv").read_text().splitlines()[2:]
            rewards = [float(line.split(",")[0]) for line in lines]  # as long as the episode
            expected = [(sum(rewards[: n + 1]), each) for n, each in enumerate(rewards)]
            assert points(only, "r", worker=worker) == expected != []

    def test_transformers(self, written):
        (only,) = written("transformers").values()
        history = json.loads(Path("logs/gpt/checkpoint-10/trainer_state.json").read_text())
        assert points(only, "loss") == [(r["step"], r["loss"]) for r in history["log_history"]]
        wanted = {"learning_rate": 0.5, "hub_token": "***", "lr_scheduler_type": "linear"}
        assert (only.name, only.config.items() >= wanted.items()) == ("gpt", True)
        for file in Path("logs/gpt/checkpoint-10").iterdir():  # as a clone may leave them
            os.utime(file, (1e9, 1e9))
        assert points(plotcast.runs("logs")[0], "loss") == points(only, "loss")

    def test_a_shorter_training_in_the_same_folder_is_a_run_of_its_own(self, written):
        runs = written("transformers_twice").values()
        found = {run.config["learning_rate"]: len(points(run, "loss")) for run in runs}
        assert found == {0.5: 10, 0.25: 4}

    def test_each_use_of_a_tensorboard_folder_has_its_own_hparams(self, written):
        written("writers_twice")
        for folder in ("before", "after", "both", "below", "partial"):
            runs = plotcast.runs(f"logs/{folder}")
            first = {} if folder == "partial" else {"lr": 0.5}
            found = [(run.config, run.summary["rate"], points(run, "loss")) for run in runs]
            assert found == [(first, 0.5, LOSS), ({"lr": 0.25}, 0.25, LOSS)], folder
            if folder in ("after", "both", "below"):
                assert [points(run, "best") for run in runs] == [[(0, 0.5)], [(0, 0.25)]]
            if folder != "below":
                followed = read_as_it_grew(Path("logs", folder), f"followed-{folder}")
                assert [(run.id, run.config, points(run, "loss")) for run in followed] == [
                    (run.id, run.config, LOSS) for run in runs
                ]

    @pytest.mark.alone
    def test_ray_tune(self, written):
        runs = sorted(written("tune").values(), key=lambda each: each.config["lr"])
        expected = [CONFIG | {"lr": lr, "model": {"depth": 2}} for lr in (0.25, 0.5)]
        assert [each.config for each in runs] == expected
        names = ["loss", "time_this_iter_s", "time_total_s", "val/acc"]
        assert (runs[0].load().names(), points(runs[0], "loss")) == (names, LOSS)
        assert plotcast.load(next(Path("logs").rglob("progress.csv"))).names() == names

    def test_lightning(self, written):
        runs = written("lightning")
        assert sorted(runs) == ["csv/version_0", "events/version_0"]
        for each in runs.values():
            assert each.config == CONFIG | {"shape": [2, 3]}
            assert [value for _, value in points(each, "loss")] == [value for _, value in LOSS]

    def test_the_folders_of_add_scalars_and_add_hparams_belong_to_their_run(self, written):
        runs = written("writers")
        for writer in ("torch.utils.tensorboard", "tensorboardX"):
            one = runs.pop(writer)
            assert one.config == CONFIG | {"layers": 3, "bias": True}
            assert one.load().names() == ["best", "loss", "score/top1/train", "score/top1/val_set"]
            assert (points(one, "loss"), one.summary["best"], len(one.workers)) == (LOSS, 7, 1)
            assert one.load()._catalog.styles["score/top1/train"].panel == "score/top1"
        trials = sorted((each.config["lr"], each.summary["best"]) for each in runs.values())
        assert trials == [(0.25, 0.25)] * 2 + [(0.5, 0.5)] * 2


@pytest.mark.frameworks
@pytest.mark.timeout(300)
def test_lightnings_version_used_twice_gives_no_run_the_others_config(node, caplog):  # noqa: F811
    finish(node.start([sys.executable, PROGRAM, "lightning_twice"]), 250)
    for folder, rates in {"events": [0.5, 0.25], "both": [0.5, 0.25], "bare": [0.5, None]}.items():
        runs = plotcast.runs(f"logs/{folder}")
        found = [(run.config.get("lr"), run.summary["score"]) for run in runs]
        assert found == list(zip(rates, (0.5, 0.25), strict=True)), folder
    assert "keeps the config of only one" in caplog.messages[-1]


def save(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def test_detrs_log_has_a_series_for_each_coco_statistic(caplog):
    rows = [
        {"train_loss": 9 - n, "test_coco_eval_bbox": [n + k / 16 for k in range(12)], "epoch": n}
        for n in range(2)
    ]
    text = "".join(json.dumps(row) + "\n" for row in rows)
    save({"logs/r50/log.txt": text, "logs/r50/args.json": '{"lr": 1}', "logs/x/log.txt": "hello"})
    (only,) = plotcast.runs("logs")
    assert (only.name, only.config, caplog.messages) == ("r50", {"lr": 1}, [])
    assert points(only, "test_coco_eval_bbox/AP50") == [(0, 1 / 16), (1, 17 / 16)]
    assert plotcast.load("logs/r50/log.txt").names() == only.load().names()


def test_a_trial_that_failed_before_its_first_result_is_a_run():
    files = {"result.json": "", "params.json": '{"lr": 9}', "params.pkl": ""}
    save({f"logs/a/{n}": t for n, t in (files | {"error.txt": "...\nValueError: no\n"}).items()})
    assert [(each.config, each.outcome) for each in plotcast.runs("logs")] == [
        ({"lr": 9}, "failed")
    ]


def test_one_broken_metric_costs_no_other_and_fails_a_check():
    files = {"a.tsv": "step\ta\n1\t5\n2\t4\n", "b.tsv": "step\tb\n1\t5\t6\n"}
    save({f"logs/plots/metrics/{name}": text for name, text in files.items()})
    assert len(plotcast.load("logs").series("a")) == 2
    result = run([*PLOTCAST, "check", "logs", "--check", "max(a) < 9"])
    assert (result.returncode != 0, "b.tsv, which has 3 cells" in result.stderr) == (True, True)


def test_no_code_in_a_config_is_run(caplog):
    class Harm:
        def __reduce__(self):
            return open, ("harm", "w")

    state = json.dumps({"log_history": [{"step": 1, "loss": 1}]})
    yaml = "a: !!python/object/apply:os.mkdir [harm]\nb: !!python/name:os.sep ''\n"
    save({"logs/trainer_state.json": state, "logs/hparams.yaml": yaml})
    with zipfile.ZipFile("logs/training_args.bin", "w") as archive:
        archive.writestr("x/data.pkl", pickle.dumps(Harm()))
    (only,) = plotcast.runs("logs")
    assert (only.config, Path("harm").exists()) == ({"a": ["harm"], "b": "os.sep"}, False)
    assert "lacks the settings in training_args.bin" in caplog.text


def test_a_changed_config_is_not_taken_from_the_cache():
    for lr in (1, 2):
        save({"logs/metrics.csv": "step,a\n1,5\n", "logs/HParams.yaml": f"\ufefflr: {lr}\r\n"})
        assert [each.config for each in plotcast.runs("logs")] == [{"lr": lr}]


def test_a_monitor_that_a_spreadsheet_has_saved_is_still_one():
    text = 'sep=;\r\n"#{""t_start"": 2e9}"\r\nR;L;T\r\n1,5;10;0,5\r\n2,5;20;1,5\r\n'
    save({"logs/Monitor.csv": text})
    assert points(plotcast.runs("logs")[0], "r") == [(10, 1.5), (30, 2.5)]


def test_checkpoints_are_no_runs_unless_one_is_named():
    state = json.dumps({"log_history": [{"step": 1, "loss": 1}]})
    save({f"logs/checkpoint-{number}/trainer_state.json": state for number in (1, 2)})
    plotcast.Publisher("ours", record="logs").close()
    assert [each.name for each in plotcast.runs("logs")] == ["ours"]
    assert [each.name for each in plotcast.runs("logs/checkpoint-2")] == ["checkpoint-2"]


def test_the_state_with_the_highest_step_counts_wherever_it_lies():
    def state(step):
        rows = [{"step": number, "loss": 1} for number in range(1, step + 1)]
        return json.dumps({"global_step": step, "log_history": rows})

    save({"logs/checkpoint-24/trainer_state.json": state(24)})
    for folder, step, shown in (("checkpoint-5", 5, 24), (".", 7, 24), (".", 30, 30)):
        save({f"logs/{folder}/trainer_state.json": state(step)})
        assert [len(points(run, "loss")) for run in plotcast.runs("logs")] == [shown]


def test_a_checkpoint_that_is_deleted_after_the_listing_costs_no_run(monkeypatch, caplog):
    def rotate(log):
        if Path("logs/checkpoint-1").exists():
            os.rename("logs/checkpoint-1", "logs/checkpoint-2")
        return key_of(log)

    save({"logs/checkpoint-1/trainer_state.json": '{"log_history": [{"step": 1, "loss": 3}]}'})
    monkeypatch.setattr("plotcast.importers.importer.key_of", rotate)
    assert ([run.summary for run in plotcast.runs("logs")], caplog.messages) == ([{"loss": 3}], [])
