"""One script runs against both writers. TensorBoard's own reader says what PyTorch's stored."""

import contextlib
import inspect
import io
import pickle
import sys
from pathlib import Path

import numpy as np
import PIL.Image
import pytest

import plotcast
from plotcast.integrations.tensorboard import SummaryWriter
from tests.integrations.conftest import RUN, script
from tests.support import ROOT, python, succeed, summary_of

LOG = """
    import importlib
    import matplotlib.pyplot as plt
    import torch
    writer = importlib.import_module(sys.argv[1]).SummaryWriter(sys.argv[2])
    torch.manual_seed(0)
    for step in range(0, 30, 10):
        writer.add_scalar("loss", torch.rand(()), step, walltime=1.7e9 + step)
        writer.add_scalar("exact", 0.1, step, new_style=True, double_precision=True)
        writer.add_scalars("acc", {"train": step / 32, "val": step / 64}, step)
        writer.add_histogram("default", torch.randn(1000), step)
        writer.add_histogram("edges", torch.rand(1000), step, bins=[0, 0.1, 0.5, 1])
        writer.add_image("chw", torch.rand(3, 5, 7), step, walltime=1.7e9)
    writer.add_audio("sound", torch.rand(1, 500) - 0.5, 3, sample_rate=8000)
    writer.add_image_with_boxes("boxes", torch.zeros(3, 20, 20), torch.tensor([[2, 3, 9, 12.0]]), 4)
    writer.add_mesh("mesh", torch.arange(12.0).reshape(2, 2, 3), global_step=5)
    writer.add_embedding(torch.eye(4), [["a", 1]] * 4, tag="words", metadata_header=["w", "n"])
    writer.add_scalar("stepless", 3)
    writer.add_scalar("stepless", 4)
    writer.add_image("hw", torch.rand(5, 7), 1, dataformats="HW")
    writer.add_image("whc", torch.randint(256, (7, 5, 3), dtype=torch.uint8), 1, dataformats="WHC")
    writer.add_images("batch", torch.rand(4, 3, 3, 3), 2)
    writer.add_histogram_raw("raw", 0.5, 9, 6, 20, 120, [1, 4, 9], [1, 2, 3], 5)
    writer.add_text("note", "**not** <b>markup</b>", 3)
    writer.add_pr_curve("pr", torch.rand(200) > 0.5, torch.rand(200), 4, 11, np.arange(200) % 3)
    writer.add_hparams({"lr": 0.5, "net": "mlp"}, {"best": 0.25}, run_name="one", global_step=6)
    figure = plt.figure(figsize=(12.8, 4), facecolor="red")
    figure.subplots().plot([1, 3, 2])
    writer.add_figure("figure", figure, 7)
    assert not plt.get_fignums()
    writer.flush()
    writer.close()
"""


def stored_by_torch(folder):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    return EventAccumulator(str(folder), size_guidance={"images": 0, "histograms": 0}).Reload()


def pixels(event):
    return np.asarray(PIL.Image.open(io.BytesIO(event.encoded_image_string)))


@pytest.mark.frameworks
def test_both_writers_store_the_same(monkeypatch):
    from tensorboard.util.tensor_util import make_ndarray

    monkeypatch.setitem(sys.modules, "tensorflow", None)  # which the reader would import
    train = [sys.executable, script(LOG)]
    succeed([*train, "torch.utils.tensorboard", "theirs"])
    assert succeed([*train, "plotcast.integrations.tensorboard", "ours"]).stderr == ""
    theirs, ours = stored_by_torch("theirs"), plotcast.load("ours")

    def points(name):
        return [(each.step, each.value) for each in ours.history(name)]

    for name, folder, tag in (
        ("loss", "", "loss"),
        ("stepless", "", "stepless"),
        ("acc/train", "acc_train", "acc"),
        ("acc/val", "acc_val", "acc"),
        ("best", "one", "best"),
    ):
        events = stored_by_torch(Path("theirs", folder)).Scalars(tag)
        assert points(name) == [(each.step, each.value) for each in events]
    assert ours.series("loss").times.tolist() == [e.wall_time for e in theirs.Scalars("loss")]
    exact = [(each.step, make_ndarray(each.tensor_proto)) for each in theirs.Tensors("exact")]
    assert points("exact") == exact

    for name in ("chw", "hw", "whc", "batch", "figure"):
        for plot, event in zip(ours.history(name), theirs.Images(name), strict=True):
            data = np.hstack(plot.batch) if plot.kind == "image" else plot.data[..., :3]
            data = data if data.dtype == np.uint8 else (data * 255).astype(np.uint8)
            assert plot.step == event.step
            assert (data == pixels(event)[:, : data.shape[1]]).all(), name
    assert ours.latest("chw").time == theirs.Images("chw")[-1].wall_time

    for plot, event in zip(ours.history("default"), theirs.Histograms("default"), strict=True):
        value = event.histogram_value
        assert (plot.step, plot.counts.sum()) == (event.step, value.num)
        assert (plot.edges[0], plot.edges[-1]) == (value.min, value.max)
    edges, value = ours.latest("edges"), theirs.Histograms("edges")[-1].histogram_value
    assert (edges.edges.tolist(), [0, *edges.counts]) == (value.bucket_limit, value.bucket)
    raw, value = ours.latest("raw"), theirs.Histograms("raw")[0].histogram_value
    assert (raw.edges.tolist(), raw.counts.tolist()) == ([0.5, *value.bucket_limit], value.bucket)

    (note,) = theirs.Tensors("note/text_summary")
    assert ours.latest("note").text == note.tensor_proto.string_val[0].decode()
    *_, precision, recall = make_ndarray(theirs.Tensors("pr")[0].tensor_proto)
    curve = ours.latest("pr")
    assert np.allclose([curve.x, curve.y], [recall[:10], precision[:10]])
    assert ours.latest("hparams").rows == [("one", 0.5, "mlp", 0.25)]

    drawn = np.nonzero(pixels(theirs.Images("boxes")[0]).any(axis=2))
    (box,) = ours.latest("boxes").boxes["boxes"].xyxy
    assert box == pytest.approx([f(axis) for f in (min, max) for axis in drawn[::-1]], abs=1)
    assert (ours.latest("mesh").data[3, 2], ours.latest("mesh").labels) == (11, [0, 0, 1, 1])
    assert (ours.latest("words").labels, ours.latest("note").markdown) == (["a, 1"] * 4, True)

    converted = plotcast.load("theirs")
    sounds = converted.latest("sound"), ours.latest("sound")
    assert sounds[0].levels() == pytest.approx(sounds[1].levels(), abs=1e-4)
    assert (sounds[0].rate, sounds[1].rate, converted.latest("note").markdown) == (8000, 8000, True)
    for name in ("loss", "exact", "stepless"):
        assert [(e.step, e.value) for e in converted.history(name, run="theirs")] == points(name)
    assert (converted.latest("whc").data == ours.latest("whc").data).all()
    assert converted.latest("raw").edges.tolist() == raw.edges.tolist()
    assert converted.latest("note").text == ours.latest("note").text
    assert np.allclose(converted.latest("pr").y, curve.y)


@pytest.mark.frameworks
def test_it_has_pytorchs_methods_with_their_signatures_and_defaults():
    dump = """
        import inspect, pickle
        from torch.utils.tensorboard import SummaryWriter
        methods = inspect.getmembers(SummaryWriter, inspect.isfunction)
        found = {n: [(p.name, p.kind, p.default) for p in inspect.signature(m).parameters.values()]
                 for n, m in methods if n == "__init__" or not n.startswith("_")}
        pickle.dump(found, open("signatures", "wb"))
    """
    succeed(python(dump))
    compared = 0
    for name, expected in pickle.loads(Path("signatures").read_bytes()).items():
        parameters = inspect.signature(getattr(SummaryWriter, name)).parameters
        if "kwargs" not in parameters:
            found = [(p.name, p.kind, p.default) for p in parameters.values()]
            assert found[: len(expected)] == expected  # tensorboardX's own come after those
            compared += 1
    assert compared == 20


@pytest.mark.frameworks
def test_the_example():
    example = [sys.executable, ROOT / "examples" / "summary_writer.py"]
    succeed([*RUN, "--strict", "--check", "falls(loss/*)", "--", *example])
    assert summary_of("out")["runs"] == plotcast.load("runs").runs() == ["runs/logistic"]


def test_what_cannot_be_drawn_or_used_warns_once_and_names_the_line(caplog):
    with SummaryWriter("logs") as writer:
        for step in range(3):
            writer.add_graph(object())
            writer.add_tensor("tensor", [0.0], step)
            writer.add_image("flat", np.zeros(4), step)
            writer.add_scalar("late", 1, step, walltime="noon")
            writer.add_pr_curve("pr", [1, 0], [0.5, 7.0], step)
            writer.add_hparams(None, None)
            writer.add_scalar("fine", step, step)
    assert len(caplog.messages) == 6
    assert "dataformats='CHW' does not fit the shape (4,)" in caplog.messages[2]
    assert all(__file__ in each for each in caplog.messages[2:5])
    assert plotcast.load("logs").names() == ["fine"]


def test_a_video_is_a_batch_with_time_before_the_channels():
    with SummaryWriter("logs") as writer:
        writer.add_video("v", np.arange(2 * 4 * 3 * 3 * 3).reshape(2, 4, 3, 3, 3))
    video = plotcast.load("logs").latest("v")
    assert (video.fps, video.batch[0, 1, 0, 0].tolist()) == (4, [27, 36, 45])


def test_bins_that_are_asked_for_are_kept_and_a_list_of_figures_is_one_sheet():
    from matplotlib.figure import Figure

    with SummaryWriter("logs") as writer:
        writer.add_histogram("few", [*range(10), np.nan], bins=10, max_bins=4)
        writer.add_histogram_raw("constant", 2, 2, 3, 6, 12, [1.9, 2.1], [0, 3])
        writer.add_figure("two", [Figure(facecolor="red"), Figure(facecolor="blue")])
    board = plotcast.load("logs")
    assert (board.latest("few").counts.tolist(), board.latest("few").nonfinite) == ([3, 3, 3, 1], 1)
    assert board.latest("constant").edges.tolist() == [1.5, 2.5]
    assert board.latest("two").data[0, [0, -1], :3].tolist() == [[255, 0, 0], [0, 0, 255]]


def test_a_directory_is_one_run_until_the_script_starts_over():
    def train(steps, **options):
        code = f"""
            from plotcast.integrations.tensorboard import SummaryWriter
            writer = SummaryWriter("logs", **{options})
            for step in {steps}:
                writer.add_scalar("x", step, step)
                writer.close()
            assert not {{"torch", "tensorboard", "matplotlib"}} & set(sys.modules)
        """
        succeed(python(code))

    train(range(3))
    train(range(2, 5), purge_step=2)
    series = plotcast.load("logs").series("x")
    assert (series.steps.tolist(), series.superseded.steps.tolist()) == (list(range(5)), [2])
    train(range(2))
    assert plotcast.load("logs").runs() == ["logs", "logs (2)"]


@pytest.mark.parametrize("closes", [True, False], ids=["in turn", "side by side"])
def test_a_second_writer_on_a_directory_erases_nothing(closes):
    with contextlib.ExitStack() as stack:
        for value in (1, 2):
            writer = stack.enter_context(SummaryWriter("logs"))
            for step in range(3):
                writer.add_scalar("x", value, step)
            if closes:
                writer.close()
    (run,) = plotcast.runs("logs")
    lines = [run.load().series("x", worker=each).values.tolist() for each in run.workers]
    assert lines == ([[1, 1, 1, 2, 2, 2]] if closes else [[1, 1, 1], [2, 2, 2]])


def test_hparams_are_the_config_and_their_secrets_are_masked():
    with SummaryWriter("logs") as writer:
        writer.add_hparams({"lr": 0.1, "api_key": "private"}, {"acc": 0.5})
    (run,) = plotcast.runs("logs")
    assert (run.config, run.summary) == ({"lr": 0.1, "api_key": "***"}, {"acc": 0.5})
    assert run.load().latest("hparams").rows == [(1, 0.1, "***", 0.5)]


def test_flush_waits_for_the_disk_but_not_for_a_frozen_viewer(start):
    import signal

    viewer = start(python("sub = plotcast.Subscriber(); print(flush=True); input()"))
    viewer.stdout.readline()
    viewer.send_signal(signal.SIGSTOP)
    with SummaryWriter(comment="-trial") as writer:
        for step in range(100):  # 2 s for each would pass the test's time limit
            writer.add_scalar("x", step, step)
            writer.flush()
        assert writer.get_logdir().endswith("-trial")
        assert len(plotcast.load("runs").series("x")) == 100
        viewer.kill()


def test_a_fraction_of_a_step_is_cut_off_and_a_tag_may_have_two_kinds(caplog):
    with SummaryWriter("logs") as writer:
        for step in (0.5, np.float32(1.9)):
            writer.add_scalar("a", 1, step)
            writer.add_histogram("a", np.ones(3), step)
            writer.add_histogram("b", np.ones(3), step)
            writer.add_scalar("b", 1, step)
    board = plotcast.load("logs")
    steps = {name: [each.step for each in board.history(name)] for name in board.names()}
    assert steps == {name: [0, 1] for name in ("a", "a (histogram)", "b", "b (scalar)")}
    assert not caplog.messages


def test_hparams_put_no_false_point_into_a_line():
    job = """
        from plotcast.integrations.tensorboard import SummaryWriter
        writer = SummaryWriter("logs")
        writer.add_hparams({"lr": 1}, {"announced": -1})
        for name in ("announced", "loss"):
            writer.add_scalar(name, 5, 10)
        writer.add_hparams({"lr": 1}, {"loss": 4, "score": 7})
    """
    succeed(python(job))
    (run,) = plotcast.runs("logs")
    assert run.summary == {"announced": 5, "loss": 4, "score": 7}
    assert [run.load().series(name).steps.tolist() for name in run.summary] == [[10], [10], [0]]


@pytest.mark.frameworks
def test_a_script_for_tensorboardx_runs_and_exports_the_same():
    job = """
        import json, tensorboardX
        from tensorboardX import summary
        from plotcast.integrations import tensorboard
        exports = []
        for module in (tensorboardX, tensorboard):
            with module.SummaryWriter(logdir="logs") as writer:
                writer.add_scalar("a", 1, 2, display_name="A")
                writer.add_scalars("b", {"c": 3}, 4, walltime=5)
                writer.add_hparams({"lr": 0.5}, {"d": 1}, name="trial")
                writer.file_writer.add_summary(summary.scalar("e", 6), 7)
                writer.file_writer.add_summary(summary.histogram("f", np.arange(9), 3), 7)
                for each in summary.hparams({"net": "mlp"}, {"a": 0}):
                    writer.file_writer.add_summary(each)
                writer.export_scalars_to_json(writer.logdir + ".json")
                exports.append(json.load(open("logs.json")))
        assert exports[0] == exports[1] != {}
        tensorboard.SummaryWriter("nowhere", write_to_disk=False).add_scalar("a", 1)
    """
    assert "plotcast" not in succeed(python(job)).stderr
    (run,) = plotcast.runs(*Path("logs").glob("*.plotcast"))
    assert (run.config, run.summary["e"]) == ({"lr": 0.5, "net": "mlp"}, 6)
    assert (run.load().latest("f").counts.sum(), Path("nowhere").exists()) == (9, False)


def test_boxes_take_the_arguments_of_tensorboardx(caplog):
    with SummaryWriter("logs") as writer:
        given = np.ones((4, 5, 3)), [[0, 0, 1, 1]], 0, None, "HWC", ["a"]
        writer.add_image_with_boxes("y", *given, thickness=2)
    assert caplog.messages == []
    assert plotcast.load("logs").latest("y").data.shape == (4, 5, 3)
