"""The recording that nobody asked for, and recordings that lose their place or their end."""

import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import plotcast
from plotcast.sources.archive import Archive
from tests.cli.running import invoke
from tests.recordings.samples import only_file
from tests.support import PLOTCAST, poll_until, python, require, run, succeed

TWICE = "for _ in range(2):\n    with plotcast.Publisher() as p: p.scalar('x', 1); print(p.flush())"


def test_it_is_made_in_the_working_directory_and_one_line_says_where():
    (line,) = succeed(python(TWICE)).stderr.splitlines()
    assert str(Path("plotcast-runs").absolute()) in line
    assert Path("plotcast-runs/.gitignore").read_text() == "*\n"
    assert [each.summary for each in plotcast.runs()] == [{"x": 1}] * 2


@pytest.mark.slow
def test_it_can_be_turned_off(monkeypatch):
    plotcast.Publisher(record=False).close()
    succeed([*PLOTCAST, "run", "--headless", "--no-record", "--", *python(TWICE)])
    monkeypatch.setenv("PLOTCAST_AUTO_RECORD", "0")
    plotcast.Publisher().close()
    assert list(Path().rglob("*.plotcast")) == []


@pytest.mark.slow
def test_the_pytest_fixture_leaves_no_folder():
    test = "def test_it(plotcast_board):\n    plotcast.Publisher().scalar('x', 1)\n"
    Path("test_it.py").write_text(f"import plotcast\n{test}    assert plotcast_board.names()\n")
    succeed([sys.executable, "-m", "pytest", "test_it.py"])
    assert not Path("plotcast-runs").exists()


def test_a_place_that_cannot_be_written_costs_one_warning_and_flush_is_for_the_viewers(sub):
    Path("plotcast-runs").touch()
    job = """
        pub = plotcast.Publisher()
        for _ in range(3):
            pub.scalar("x", 1)
            pub.matrix("m", [[1]])
            print(pub.flush())
    """
    result = succeed(python(job))
    (line,) = result.stderr.splitlines()
    assert ("cannot record in" in line, result.stdout.split()) == (True, ["True"] * 3)
    assert len(poll_until(sub, lambda board: board.latest("m").step == 2).series("x")) == 3


def noise(step):
    return np.random.default_rng(step).integers(0, 256, (100, 100), np.uint8)


def test_frames_keep_their_budget_spread_over_the_run_and_a_reader_follows(caplog):
    limits = plotcast.Limits(recorded_frame_bytes=500_000)
    with plotcast.Publisher(limits=limits) as pub:
        pub.flush()
        with plotcast.Subscriber(Path("plotcast-runs")) as follower:
            for step in range(1001):
                pub.scalar("x", step, step)
                pub.image("large", noise(step), step)
                if step % 100 == 0:
                    pub.bars("small", {"a": step}, step=step)
                if step % 10 == 0:
                    assert pub.flush(30)
                if step == 40:
                    assert len(plotcast.load("plotcast-runs").history("large")) == 41
                    early = Archive(["plotcast-runs"]).catalog()
            pub.close()
            poll_until(follower, lambda board: board.status().state == "finished")
    assert follower.board.series("x").steps.tolist() == list(range(1001))
    assert (follower.board.latest("large").step, follower.stats().rejected) == (1000, 0)
    assert only_file("plotcast-runs").stat().st_size < 500_000 + 100_000  # the series are extra
    assert len(set(os.listdir("plotcast-runs")) - {"plotcast-code"}) == 2
    board = plotcast.load("plotcast-runs")
    frames = board.history("large")
    steps = [each.step for each in frames]
    assert all((each.data == noise(each.step)).all() for each in frames)
    assert (steps[0], steps[-1], max(np.diff(steps)) <= 64 + 10) == (0, 1000, True)
    assert board.missing("large") == 1001 - len(frames) == pub.stats()["image"].unrecorded
    assert (len(board.history("small")), len(board.series("x"))) == (11, 1001)
    assert caplog.text.count("filled their budget") == 1
    listed = early.traces("large")[0].content.on_disk
    assert (listed[0].load().data == noise(0)).all(), "it is found at its new place"
    with pytest.raises(plotcast.RecordingError, match="no longer has 'large' at step 1;"):
        listed[1].load()


def test_a_recording_that_was_asked_for_has_no_budget():
    with plotcast.Publisher(record="r", limits=plotcast.Limits(recorded_frame_bytes=20_000)) as pub:
        for step in range(20):
            pub.image("large", noise(step))
    assert len(plotcast.load("r").history("large")) == 20


@pytest.mark.parametrize("record", [None, "deep/r"])
def test_a_deleted_recording_is_written_again(caplog, record):
    with plotcast.Publisher(record=record, config={"lr": 1}) as pub:
        for step in range(2):
            pub.scalar("x", step)
            pub.matrix("m", [[step]])
            assert pub.flush(30)
            shutil.rmtree(os.listdir()[0])
        assert pub.flush(30)
        assert len(plotcast.load(".").series("x")) == 2
        shutil.rmtree(os.listdir()[0])
    (found,) = plotcast.runs(".")
    assert (found.outcome, found.config, len(found.load().history("m"))) == (
        "finished",
        {"lr": 1},
        2,
    )
    assert caplog.text.count("was deleted, so it is written again") == 1


@pytest.mark.parametrize("points", [3000, 300_000])
@pytest.mark.parametrize("child", [False, True], ids=["rank", "child"])
def test_a_nan_that_a_full_disk_cost_fails_the_check(points, child):
    job = python(f"""
        import shutil
        pub = plotcast.Publisher(record="disk/r")
        if {child} and os.fork():
            os.wait()
            pub.close()
            os._exit(0)
        pub.scalar("x", 1)
        pub.flush()
        with open("disk/filler", "wb", buffering=0) as file:
            file.write(bytes(2_000_000))
        for value in [*np.random.default_rng(0).random({points}), np.nan]:
            pub.scalar("x", value)
        pub.close()
    """)
    os.mkdir("disk")
    require(run(["unshare", "-Urm", "true"]).returncode == 0, "user namespaces")
    mount = 'mount -t tmpfs -o size=1m none disk && "$@" && cp -r disk/r copy'
    succeed(["unshare", "-Urm", "sh", "-c", mount, "sh", *job])
    for strict in ([], ["--strict"]):
        said = invoke("check", "copy", "--check", "finite(x)", *strict, status=1)
        assert "points are missing" in said or "cut short" in said


@pytest.mark.slow
def test_run_also_records_a_job_that_chose_its_own_directory():
    job = python("""
        from plotcast.integrations.tensorboard import SummaryWriter
        SummaryWriter("own").add_scalar("x", 1, 0)
    """)
    succeed([*PLOTCAST, "run", "--headless", "--record", "keep", "--", *job])
    assert [each.summary for each in plotcast.runs("keep")] == [{"x": 1}]
    assert [each.outcome for each in plotcast.runs("keep", "own")] == ["finished"]
