"""The stand-in for wandb, beside the real one where that can run offline."""

import io
import json
import pickle
import struct
import sys
from pathlib import Path

import numpy as np
import PIL.Image
import pytest
from matplotlib.figure import Figure

import plotcast
from plotcast.integrations import wandb
from tests.integrations.conftest import finish
from tests.support import ROOT, complaints, poll_until, python, run, succeed

PROGRAM = Path(__file__).parent / "programs" / "wandb_steps.py"
IMPORT = "from plotcast.integrations import wandb\n"
_BLOCK, _HEAD = 32768, struct.Struct("<IHB")


@pytest.fixture(autouse=True)
def _finished(runtime):
    yield
    wandb.finish()
    wandb._unkept.once._subjects.clear()


def points(board, name):
    return [(each.step, each.value) for each in board.history(name)]


def logged(values):
    with wandb.init():
        wandb.log(values)
    return plotcast.load("plotcast-runs")


def history_of(path):
    """The series in the file that the real wandb would upload."""
    from wandb.proto.wandb_internal_pb2 import Record

    data, at, record, series = path.read_bytes(), 7, b"", {}
    while (at := at + (left if (left := -at % _BLOCK) < _HEAD.size else 0)) < len(data):
        _, size, kind = _HEAD.unpack_from(data, at)
        record, at = record + data[at + 7 : at + 7 + size], at + 7 + size
        if kind in (1, 4):  # whole, or its last part
            items, record = Record.FromString(record).history.item, b""
            row = {"/".join(e.nested_key) or e.key: json.loads(e.value_json) for e in items}
            for name in (each for each in row if each[0] != "_"):
                series.setdefault(name, []).append((row["_step"], row[name]))
    return series


@pytest.mark.frameworks
def test_the_same_script_logs_the_same_with_the_real_wandb(node):
    offline = {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false", "HOME": "."}
    printed = []
    for which in ("real", "ours"):
        process = node.start([sys.executable, PROGRAM, which], **offline)
        printed.append(json.loads(finish(process).splitlines()[0]))
    assert printed[0] == printed[1]
    runs = {each.id: each for each in plotcast.runs("plotcast-runs")}
    assert sorted(runs) == ["at_random", "axes", "rows"]
    for name, ours in runs.items():
        board, (theirs,) = ours.load(), Path("wandb").glob(f"offline-*/run-{name}.wandb")
        assert {each: points(board, each) for each in board.names()} == history_of(theirs)
        assert ours.config == {"lr": 0.2, "model": {"depth": 2}, "batch": 8}
    assert runs["rows"].summary.items() >= {"loss": 9, "best": 9}.items()
    wanted = {"acc": 0.75, "acc/max": 0.75, "loss/min": 1.25, "loss/mean": 1.5}
    assert runs["axes"].summary.items() >= wanted.items()


def test_the_example_needs_no_wandb():
    example = ROOT / "examples" / "wandb_script.py"
    job = f"sys.modules['wandb'] = None; __import__('runpy').run_path({str(example)!r})"
    assert complaints(succeed(python(job)).stderr) == []
    (only,) = plotcast.runs("plotcast-runs")
    assert (only.outcome, only.summary["val/acc"] > 0.9) == ("finished", True)


def test_inits_keywords_are_kept_and_each_init_is_a_run(monkeypatch):
    monkeypatch.setenv("WANDB_TAGS", "a,b")
    wandb.login(key="unused")
    for step in (0, 100):
        given = {"project": "p", "entity": "e", "group": "g", "job_type": "j", "notes": "n"}
        made = wandb.init(**given, dir="place", reinit=True, config={"token": "private"})
        wandb.log({"x": 1}, step=step)
    made.name, made.tags = "renamed", (*made.tags, "c")
    assert (Path(made.dir).is_dir(), wandb.config.token) == (True, "private")
    wandb.finish(exit_code=3)
    first, second = plotcast.runs("place")
    assert [(each.name, each.outcome, each.note, list(each.tags)) for each in (first, second)] == [
        ("p", "unknown", "n", ["a", "b"]),
        ("renamed", "failed", "n", ["a", "b", "c"]),
    ]
    assert first.config == {"token": "***", "wandb_run": {"group": "g", "job_type": "j"}}
    assert (first.provenance["entity"], second.id) == ("e", made.id)


def test_an_open_row_is_shown_meanwhile_and_kept_by_a_crash(sub):
    wandb.init()
    wandb.log({"x": 1}, step=5)
    poll_until(sub, lambda board: points(board, "x") == [(5, 1)])
    wandb.log({"y": 2}, step=5)
    wandb.finish()
    assert points(poll_until(sub, lambda board: board.series("y")), "x") == [(5, 1)]
    run(python(IMPORT + "wandb.init(dir='crash'); wandb.log({'x': 1}, step=7); 1 / 0"))
    (crashed,) = plotcast.runs("crash")
    assert (crashed.outcome, points(crashed.load(), "x")) == ("failed", [(7, 1)])


def test_values_are_copied_at_the_call_and_a_step_that_goes_back_is_told(caplog):
    value, pixels = np.ones(()), np.zeros((4, 4, 3), "u1")
    with wandb.init():
        wandb.log({"x": value, "image": wandb.Image(pixels)}, step=3)
        value[...] = pixels[...] = 9
        for _ in range(2):
            wandb.log({"x": 2}, step=1)
    board = plotcast.load("plotcast-runs")
    assert (points(board, "x"), board.latest("image").data.max()) == ([(3, 1)], 0)
    (message,) = caplog.messages
    assert "'x' at step 1 is dropped" in message


def test_a_metric_that_is_called_step_can_be_an_axis(sub):
    with wandb.init():
        wandb.define_metric("loss", step_metric="step")
        wandb.log({"step": 100, "loss": 1})
    board = poll_until(sub, lambda board: board.series("loss"))
    assert points(board, sub._catalog.styles["loss"].x) == [(0, 100)]


def test_resuming_goes_on_with_the_step_the_config_and_the_best_value():
    for resume, acc in (("allow", 0.9), ("must", 0.5)):
        with wandb.init(id="one", resume=resume, config={resume: 1}) as made:
            wandb.define_metric("acc", summary="max")
            assert (made.resumed, made.step) == ((True, 2) if resume == "must" else (False, 0))
            for _ in range(2):
                wandb.log({"acc": acc})
    (only,) = plotcast.runs("plotcast-runs")
    assert points(only.load(), "acc") == [(0, 0.9), (1, 0.9), (2, 0.5), (3, 0.5)]
    assert (only.summary["acc"], only.config) == (0.9, made.config)
    with wandb.init(resume_from="one?_step=0"):
        wandb.log({"acc": 0.1})
    assert points(plotcast.load("plotcast-runs"), "acc") == [(0, 0.9), (1, 0.1)]
    for wrong in ({"id": "one", "resume": "never"}, {"id": "two", "resume": "must"}):
        with pytest.raises(wandb.errors.UsageError, match=wrong["id"]):
            wandb.init(**wrong)


def test_auto_resumes_only_a_run_that_crashed():
    ids = []
    for exit_code in (1, 0, 0):
        ids.append(wandb.init(resume="auto").id)
        wandb.log({"x": 1})
        wandb.finish(exit_code)
    assert ids[0] == ids[1] != ids[2]


def test_masks_and_boxes_keep_their_places_in_a_batch_of_two_sizes(caplog):
    names = {1: "cat"}
    box = {"position": {"middle": [0.5, 0.5], "width": 0.5, "height": 1}, "class_id": 1}
    corners = {"minX": 1, "minY": 2, "maxX": 3, "maxY": 4}
    exact = {"position": corners, "domain": "pixel", "class_id": 7, "scores": {"p": 0.5}}
    small = wandb.Image(
        np.zeros((3, 6, 8)),
        caption="small",
        masks={"truth": {"mask_data": np.ones((6, 8), int), "class_labels": names}},
        boxes={"guess": {"box_data": [box, exact], "class_labels": names}},
    )
    image = logged({"x": [small, wandb.Image(np.zeros((9, 9, 3)))]}).latest("x")
    assert (image.data.shape, image.captions, caplog.messages) == ((2, 9, 9, 3), ("small", ""), [])
    assert (image.masks["truth"] == 1).sum(axis=(1, 2)).tolist() == [48, 0]
    assert image.boxes["guess"].xyxy.tolist() == [[2, 0, 6, 6], [1, 2, 3, 4]]


def test_each_class_and_plain_value_has_its_kind(caplog):
    PIL.Image.new("RGB", (4, 4)).save("a.png")
    table = wandb.Table(columns=["x", "y"], data=[[1, 2], [3, 4]])
    kinds = {
        "image": [wandb.Image("a.png"), Figure(), PIL.Image.new("L", (4, 4))],
        "audio": [wandb.Audio(np.zeros(80), 8000)],
        "video": [wandb.Video(np.zeros((2, 3, 4, 4), "u1"))],
        "text": [wandb.Html(io.StringIO("<script>x</script>")), "words"],
        "table": [table, wandb.Table(["a"], [[wandb.Image("a.png")]]), table.get_dataframe()],
        "points": [wandb.Object3D(np.ones((5, 4)))],
        "histogram": [wandb.Histogram([1, 2]), wandb.Histogram(np_histogram=np.histogram([1]))],
        "bars": [[1, 2, 3], wandb.plot.bar(table, "x", "y")],
        "curve": [wandb.plot.line(table, "x", "y"), wandb.plot.line_series([1, 2], [[3, 4]])],
        "scatter": [wandb.plot.scatter(table, "x", "y")],
        "confusion": [wandb.plot.confusion_matrix(y_true=[0, 1], preds=[1, 1])],
        "scalar": [True, np.float32(1), np.ones((1, 1))],
    }
    values = {f"{kind}/{n}": each for kind in kinds for n, each in enumerate(kinds[kind])}
    board = logged(values | {"nothing": None})
    assert {n: board.kind(n) for n in board.names()} == {n: n.split("/")[0] for n in values}
    assert (board.latest("text/0").markdown, caplog.messages) == (False, [])


def test_roc_and_pr_curves_are_scikit_learns():
    from sklearn import metrics  # It would add two seconds to every collection of the tests.

    chance = np.random.default_rng(0)
    truth, scores = chance.integers(0, 2, 50), chance.random((50, 2)).round(1)
    charts = {"roc": wandb.plot.roc_curve, "pr": wandb.plot.pr_curve}
    board = logged({n: chart(truth, scores, ["a", "b"], [1]) for n, chart in charts.items()})
    x, y, _ = metrics.roc_curve(truth, scores[:, 1], drop_intermediate=False)
    assert np.allclose([board.latest("roc").x, board.latest("roc").y], [x, y])
    y, x, _ = metrics.precision_recall_curve(truth, scores[:, 1])
    assert np.allclose([board.latest("pr").x, board.latest("pr").y], [x[-2::-1], y[-2::-1]])


def test_what_is_not_kept_warns_once_and_what_is_remote_raises(caplog):
    with wandb.init() as made:
        for _ in range(2):
            artifact = wandb.Artifact("model", type="model")
            artifact.add_file("model.pt")
            made.log_artifact(artifact).wait()
            wandb.save("*.pt")
            wandb.log({"clip": wandb.Video("a.mp4"), "thing": object(), "x": 1})
        for call in (wandb.Api, wandb.restore, made.use_artifact, wandb.sweep):
            with pytest.raises(wandb.errors.CommError, match="needs W&B's servers"):
                call("x")
        wandb.alert("Low", "accuracy", level=wandb.AlertLevel.WARN)
    (only,) = plotcast.runs("plotcast-runs")
    assert (len(caplog.messages), only.load().names()) == (4, ["x"])
    assert [(each.kind, each.file) for each in only.findings] == [("alert", __file__)]


def test_a_disabled_run_has_a_config_and_leaves_nothing(sub):
    with pytest.raises(wandb.Error, match="init"):
        wandb.log({})
    with wandb.init(mode="disabled", config={"lr": 1}, notes="n") as made:
        wandb.log({"x": wandb.config.lr})
        made.summary["y"] = 2
        assert pickle.loads(pickle.dumps(made)).config.lr == 1
    assert (sub.poll(0.2), list(Path().iterdir())) == (False, [])


def test_a_forked_child_logs_and_leaves_the_open_row_to_its_parent():
    succeed(
        python(f"""
        {IMPORT}
        import multiprocessing
        wandb.init()
        wandb.log({{"x": 1}}, step=2)
        fork = multiprocessing.get_context("fork")
        child = fork.Process(target=wandb.log, args=[{{"y": 1}}, 3])
        child.start()
        child.join()
        """)
    )
    board = plotcast.load("plotcast-runs")
    assert (points(board, "x"), points(board, "y")) == ([(2, 1)], [(3, 1)])


@pytest.mark.frameworks
def test_watch_logs_under_wandbs_names_at_the_runs_step():
    succeed(
        python(f"""
        {IMPORT}
        import torch
        wandb.init()
        wandb.watch(model := torch.nn.Linear(2, 1, bias=False), log_freq=2)
        optimizer = torch.optim.SGD(model.parameters())
        for step in range(4):
            model(torch.ones(2)).backward()
            optimizer.step()
            wandb.log({{"weight": model.weight[0, 0]}}, step=10 * step, commit=True)
        """)
    )
    board = plotcast.load("plotcast-runs")
    assert [each.step for each in board.history("gradients/weight")] == [0, 11]
    assert "parameters/weight" not in board.names()
