import tracemalloc

import msgspec
import numpy as np
import pytest

import plotcast
from plotcast.plots.series import POINT
from plotcast.protocol.messages import Stretch
from plotcast.recordings.chunks import Part
from plotcast.recordings.write.batching import Batch
from plotcast.recordings.write.writer import Writer
from plotcast.store.attributes import Attribute, Membership
from plotcast.store.liveness import Presence
from plotcast.store.tally import Tally
from tests.protocol.test_delivery import IDENTITY
from tests.recordings.samples import publishing
from tests.support import poll_until


def launch(steps, value=0, name="job", **options):
    with publishing(name, **options) as pub:
        for step in steps:
            pub.scalar("x", value, step)
            pub.histogram("h", [value], step)


def test_lookups_need_a_worker_only_where_there_are_several(sub):
    with publishing("job", worker=10) as ten, publishing("job", worker=2) as two:
        ten.scalars({"both": 10, "alone": 1})
        two.scalar("both", 2)
        two.matrix("m", [[1]])
    sub.poll()
    board = sub.board
    assert (board.runs(), board.workers(), board.names(worker=2)) == (
        ["job"],
        ["2", "10"],
        ["both", "m"],
    )
    assert board.latest("alone").value == 1
    assert board.latest("both", worker=2).value == board.history("both", worker="2")[0].value == 2
    with pytest.raises(plotcast.AmbiguousError, match="worker='10'"):
        board.series("both")
    for name, options in (("never", {}), ("alone", {"worker": 2}), ("alone", {"run": "other"})):
        with pytest.raises(KeyError):
            board.series(name, **options)
    with pytest.raises(TypeError, match="latest"):
        board.series("m")


def test_a_second_launch_stands_beside_the_first(sub):
    launch(range(3), value=1)
    launch(range(2), value=2)
    sub.poll()
    assert sub.board.runs() == ["job", "job (2)"]
    assert sub.board.series("x", run="job").values.tolist() == [1, 1, 1]
    assert sub.board.series("x", run="job (2)").values.tolist() == [2, 2]


@pytest.mark.parametrize("variable", [None, "PLOTCAST_LAUNCH", "SLURM_JOB_ID"])
def test_a_worker_that_comes_back_supersedes_from_its_step_on(monkeypatch, sub, variable):
    if variable:
        monkeypatch.setenv(variable, "7")
    launch(range(151), value=1)
    launch(range(100, 120), value=2, resume=not variable)
    sub.poll()
    series = sub.board.series("x")
    assert series.steps.tolist() == list(range(120))
    assert series.values.tolist() == [1] * 100 + [2] * 20
    assert series.complete
    assert not series.values.flags.writeable
    assert [each.step for each in sub.board.history("h")] == list(range(120))


def test_many_restarts_do_not_multiply_a_lines_memory():
    for restart in range(20):
        identity = msgspec.structs.replace(IDENTITY, id=f"{restart:08x}" * 2, started=1e9 + restart)
        told = msgspec.msgpack.encode(Membership(run_id="same", worker="0", continues=True))
        presence = Presence(identity, "finished", 1e9, "file", {"membership": Attribute(1, told)})
        points = np.zeros(2000, POINT)
        points["step"] = np.arange(restart * 2000, (restart + 1) * 2000)
        part = Part(Tally("x", "scalar", 2000), Stretch(0, 2000, 2000), 0, 40_000)
        writer = Writer("runs", presence)
        writer.write_sealed(presence, Batch().add_part(part, points.view(np.uint8).data))
        writer.write_end(presence)
        writer.abandon()
    board = plotcast.load("runs")
    tracemalloc.start()
    try:
        series = board.series("x")
        held = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert (series.steps == np.arange(40_000)).all()
    assert held < 4.5 * 24 * 40_000  # two copies, each with as much untouched room


def test_omitted_steps_go_on_after_a_resume(sub):
    launch([None] * 3)
    launch([None] * 2, resume=True)
    launch([None, 10, None], resume=True)
    sub.poll()
    expected = [0, 1, 2, 3, 4, 5, 10, 11]
    assert sub.board.series("x").steps.tolist() == expected
    assert [each.step for each in sub.board.history("h")] == expected


def test_torchruns_placeholder_is_no_launch_id(monkeypatch, sub):
    monkeypatch.setenv("TORCHELASTIC_RUN_ID", "none")
    launch([0])
    launch([0])
    sub.poll()
    assert sub.board.runs() == ["job", "job (2)"]


def test_the_board_changes_only_inside_poll(pub, sub, board):
    pub.scalar("x", 1)
    first = board().series("x")
    # The provenance comes when it is ready, and would be news below.
    poll_until(sub, lambda _: sub._catalog.runs.members(pub.id)[0].about.provenance.get("python"))
    for value in range(5000):
        pub.scalar("x", value)
    assert pub.flush(30)
    assert len(sub.board.series("x")) == 1
    assert sub.poll()
    assert not sub.poll(1.3), "a heartbeat is no change"
    assert (len(first), len(sub.board.series("x"))) == (1, 5001)
    assert (first.values.dtype, first.times.dtype) == (np.float64, np.float64)
    with pytest.raises(ValueError, match="read-only"):
        first.values[0] = 0
