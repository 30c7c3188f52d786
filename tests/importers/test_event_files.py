"""The files are written by TensorBoard's own writer. PyTorch's and TensorFlow's are among the
tests of the integrations.
"""

import io
import sys
from pathlib import Path

import PIL.Image
import pytest
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import HistogramProto, Summary
from tensorboard.summary.writer.record_writer import RecordWriter

import plotcast
from tests.support import python, run, succeed


def event(step, time=None, tag="x", **value):
    summary = Summary(value=[Summary.Value(tag=tag, **(value or {"simple_value": step}))])
    return Event(step=step, wall_time=1e9 + (step if time is None else time), summary=summary)


def write(path, events):
    path = Path(path).parent / f"events.out.tfevents.{Path(path).name}"
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path, "wb") as file:
        for each in (Event(file_version="brain.Event:2"), *events):
            RecordWriter(file).write(each.SerializeToString())
    return path


def lines(path):
    board = plotcast.load(path)
    return {
        (run, worker): board.series("x", run=run, worker=worker).steps.tolist()
        for run in board.runs()
        for worker in board.workers(run=run)
    }


def test_later_files_continue_the_run_unless_they_start_over_or_overlap():
    write("runs/resumed/1", map(event, range(5)))
    write("runs/resumed/0", [event(step, 10 + step) for step in (3, 4, 5)])
    write("runs/again/1", map(event, range(3)))
    write("runs/again/2", [event(step, 10 + step) for step in range(2)])
    write("runs/purged/1", map(event, range(3)))
    restart = Event(session_log=SessionLog(status=SessionLog.START))
    write("runs/purged/2", [restart, event(0, 10)])
    for rank in (1, 2):
        write(f"runs/ranks/train/{rank}", map(event, range(3)))
    assert lines("runs") == {
        ("resumed", "0"): [0, 1, 2, 3, 4, 5],
        ("again", "0"): [0, 1, 2],
        ("again (2)", "0"): [0, 1],
        ("purged", "0"): [0],
        ("ranks/train", "0"): [0, 1, 2],
        ("ranks/train", "1"): [0, 1, 2],
    }


def file_of(path, time, *events):
    """Each event is a step, or a tag and a step. They follow each other in time."""
    pairs = [each if isinstance(each, tuple) else ("x", each) for each in events]
    return write(path, [event(step, time + n / 1000, tag) for n, (tag, step) in enumerate(pairs)])


def purge(step):
    return Event(step=step, session_log=SessionLog(status=SessionLog.START))


def test_trials_in_one_folder_are_runs_by_the_whole_file():
    for trial in (10, 20, 30):
        file_of(f"logs/{trial}", trial, ("acc", trial), *range(5, 50))
    assert lines("logs") == {
        (run, "0"): [*range(5, 50)] for run in ("logs", "logs (2)", "logs (3)")
    }


@pytest.mark.parametrize(
    ("first", "second", "shown", "superseded"),
    [
        (range(100), range(10, 100, 10), [*range(100), *range(10, 100, 10)], []),
        (range(100), range(100, 200), [*range(200)], []),
        (range(150), range(100, 200), [*range(200)], [*range(100, 150)]),
        (range(150), range(100, 120), [*range(150), *range(100, 120)], []),
        (range(150), range(100, 200, 2), [*range(150), *range(100, 200, 2)], []),
    ],
    ids=["sparser", "onward", "resumed", "short of the end", "at another spacing"],
)
def test_a_later_file_replaces_points_only_where_it_clearly_resumes(
    first, second, shown, superseded
):
    file_of("logs/1", 0, ("hp_metric", 0), *first)
    file_of("logs/2", 10, ("hp_metric", 0), *second)
    board = plotcast.load("logs")
    series = board.series("x")
    assert (series.steps.tolist(), series.superseded.steps.tolist()) == (shown, superseded)
    assert board.series("hp_metric").steps.tolist() == [0, 0]


@pytest.mark.parametrize("count", [10, 600])
def test_a_resume_replaces_the_redone_steps_of_any_number_of_names(count):
    names = [f"{number:0500}" for number in range(count)]  # 600 are more than an attribute holds.
    file_of("logs/1", 0, *((name, step) for step in range(3) for name in names))
    file_of("logs/2", 10, *((name, step) for step in range(1, 4) for name in names))
    board = plotcast.load("logs")
    found = [(s.steps.tolist(), s.superseded.steps.tolist()) for s in map(board.series, names)]
    assert found == [([0, 1, 2, 3], [1, 2])] * count


def test_a_file_that_resumes_one_line_resumes_all_that_do_not_start_over():
    def logged(name, *steps):
        return [(name, step) for step in steps]

    first = [*logged("epoch", 0, 1, 2), *logged("rare", 0, 50, 100), *logged("own", 9, 19)]
    second = [*logged("epoch", 1, 2, 3), *logged("rare", 50), *logged("own", 9)]
    file_of("logs/1", 0, *first, *logged("once", 70), *range(101))
    file_of("logs/2", 10, *second, *range(40, 110))
    board = plotcast.load("logs")
    assert {name: board.series(name).steps.tolist() for name in board.names()} == {
        "x": [*range(110)],
        "epoch": [0, 1, 2, 3],
        "rare": [0, 50],
        "own": [9, 19, 9],
        "once": [70],
    }


@pytest.mark.parametrize("is_own_file", [True, False])
def test_a_purge_leaves_what_tensorboard_does(is_own_file, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorflow", None)  # Importing it takes many seconds.
    before = [purge(0), *(event(step, tag=tag) for step in range(10) for tag in ("x", "rare"))]
    after = [purge(6), *(event(step, 20 + step) for step in (4, 8))]
    write("logs/1", before if is_own_file else before + after)
    write("logs/2", after if is_own_file else [])
    board, theirs = plotcast.load("logs"), EventAccumulator("logs")
    theirs.Reload()
    for tag in ("x", "rare"):
        assert board.series(tag).steps.tolist() == [each.step for each in theirs.Tensors(tag)]
        assert board.series(tag).superseded.steps.tolist() == [6, 7, 8, 9]


def test_logs_of_one_name_get_enough_of_their_path_and_keep_their_ids_as_they_grow():
    for folder in ("top/a/run1", "top/b/run1", "top/b/run2"):
        write(f"{folder}/1", map(event, range(3)))
    named = ("top/a/run1", "top/b/run1", "top/b/run2", "./top/b/run2")
    assert plotcast.load(*named).runs() == ["a/run1", "b/run1", "run2"]
    ids = [each.id for each in plotcast.runs(*named)]
    write("top/a/run1/1", map(event, range(5)))
    assert [(each.id, each.outcome) for each in plotcast.runs("top")] == [
        (i, "unknown") for i in ids
    ]


def test_a_flipped_bit_costs_one_value_and_a_cut_only_the_end(caplog):
    path = write("logs/1", map(event, range(1, 6)))
    whole = path.read_bytes()
    size = (len(whole) - len(write("empty/1", []).read_bytes())) // 5
    for place in range(len(whole) - 3 * size, len(whole) - 2 * size):
        caplog.clear()
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
        assert lines("logs") == {("logs", "0"): [1, 2, 4, 5]}
        assert "1 damaged part" in caplog.text
    caplog.clear()
    path.write_bytes(whole[:-3])
    assert lines(path) == {("logs", "0"): [1, 2, 3, 4]}
    assert "1 damaged part" in caplog.text


def test_odd_values_are_counted_and_the_rest_is_kept(caplog):
    buckets = HistogramProto(min=-1, max=3, bucket_limit=[-5, 0, 1e20], bucket=[0, 1, 2])
    events = [
        event(1),
        event(2, histo=buckets),
        event(3, tag="photo", image=Summary.Image(encoded_image_string=b"no picture")),
        event(4, tag="old", obsolete_old_style_histogram=b"x"),
        event(5, tag="n" * 600),
    ]
    board = plotcast.load(write("logs/1", events))
    histogram = board.latest("x (histogram)")
    assert (histogram.edges.tolist(), histogram.counts.tolist()) == ([-1, 0, 3], [1, 2])
    assert [len(name) for name in board.names()] == [512, 1, 13]
    assert "malformed values, which are left out: 1 of 'photo'" in caplog.text
    assert "cannot be drawn, and are left out: 1 of obsolete_old_style_histogram" in caplog.text
    with pytest.raises(plotcast.RecordingError, match="has no scalars"):
        plotcast.load(write("empty/1", []))


@pytest.mark.slow
def test_it_names_the_package_that_is_missing_and_needs_no_tensorflow():
    write("logs/1", [event(1)])
    without = "sys.modules[{!r}] = None; print(plotcast.load('logs').names())"
    for package in ("tensorboard", "google-crc32c"):
        said = run(python(without.format(package.replace("-", "_")))).stderr
        assert said.endswith(f"needs: pip install {package}\n")
    assert succeed(python(without.format("tensorflow"))).stdout == "['x']\n"


def test_an_animation_is_a_video_with_the_frames_that_the_gif_has_merged():
    frames, file = [PIL.Image.new("RGB", (4, 3), c) for c in ("red", "red", "blue")], io.BytesIO()
    frames[0].save(file, "GIF", save_all=True, append_images=frames[1:], duration=250)
    write("run/1", [event(3, tag="v", image=Summary.Image(encoded_image_string=file.getvalue()))])
    video = plotcast.load("run").latest("v")
    assert (video.step, video.fps, video.data[:, 0, 0, 0].tolist()) == (3, 4, [255, 255, 0])


@pytest.mark.frameworks
def test_tensorflows_sounds_and_hparams_are_read():
    job = """
        import tensorflow as tf
        from tensorboard.plugins.hparams import api
        with tf.summary.create_file_writer("logs").as_default():
            api.hparams({"lr": 0.5, "units": 8})
            tf.summary.audio("clip", tf.fill((2, 80, 1), 0.5), 8000, step=3)
    """
    succeed(python(job))
    (only,) = plotcast.runs("logs")
    board = only.load()
    assert (only.config, board.names()) == ({"lr": 0.5, "units": 8}, ["clip", "clip/1"])
    assert (board.latest("clip").rate, board.latest("clip").data.tolist()) == (8000, [2**14] * 80)
