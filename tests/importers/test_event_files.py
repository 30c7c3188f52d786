"""The files are written by TensorBoard's own writer. PyTorch's and TensorFlow's are among the
tests of the integrations.
"""

from pathlib import Path

import pytest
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
    assert (lines(path), caplog.text) == ({("logs", "0"): [1, 2, 3, 4]}, "")


def test_odd_values_are_counted_and_the_rest_is_kept(caplog):
    buckets = HistogramProto(min=-1, max=3, bucket_limit=[-5, 0, 1e20], bucket=[0, 1, 2])
    events = [
        event(1),
        event(2, histo=buckets),
        event(3, tag="photo", image=Summary.Image(encoded_image_string=b"no picture")),
        event(4, tag="sound", audio=Summary.Audio(sample_rate=8000)),
        event(5, tag="n" * 600),
    ]
    board = plotcast.load(write("logs/1", events))
    histogram = board.latest("x (histogram)")
    assert (histogram.edges.tolist(), histogram.counts.tolist()) == ([-1, 0, 3], [1, 2])
    assert [len(name) for name in board.names()] == [512, 1, 13]
    assert "1 of malformed 'photo', 1 of audio" in caplog.text
    with pytest.raises(plotcast.RecordingError, match="has no scalars"):
        plotcast.load(write("empty/1", []))


def test_it_needs_the_extra_and_no_tensorflow():
    write("logs/1", [event(1)])
    without = "sys.modules[{!r}] = None; print(plotcast.load('logs').names())"
    assert (
        "pip install 'plotcast[tensorboard]'" in run(python(without.format("tensorboard"))).stderr
    )
    assert succeed(python(without.format("tensorflow"))).stdout == "['x']\n"
