"""Writing recordings."""

import errno
import os
import re
import signal
import threading
import time
from pathlib import Path

import numpy as np
import pytest

import plotcast
from plotcast.recordings.write import writer
from tests.cli.running import BRIEF_VIEW
from tests.recordings.samples import frame, only_file
from tests.support import (
    MOST_EXIT_SECONDS,
    PLOTCAST,
    poll_until,
    python,
    require,
    run,
    succeed,
    tell,
    wait_until,
)


def test_every_point_and_every_frame_is_kept_also_past_the_history_cap(caplog):
    limits = plotcast.Limits(history_bytes=10_000)
    with plotcast.Publisher("r", record=Path("deep/down"), limits=limits) as pub:
        with pub._core.outbox.lock:  # the sender gets them all at once
            for step in range(40):
                pub.matrix("m", frame(step, 300))
                pub.histograms("h", frame(step))
        for step in range(200_000):
            pub.scalar("x", step * 0.1)
        assert pub.flush(30)
        assert len(plotcast.load("deep").series("x")) == 200_000
        assert plotcast.load("deep").status().state == "live"
    board = plotcast.load("deep")
    assert board.series("x").values.tolist() == [step * 0.1 for step in range(200_000)]
    assert board.series("x").complete
    assert [each.data[0, 0] for each in board.history("m")] == list(range(40))
    assert [each.edges[0, 0] for each in board.history("h")] == list(range(40))
    assert board.status().state == "finished"
    assert "nothing viewed" not in caplog.text


def test_it_is_compressed():
    with plotcast.Publisher(record="r") as pub:
        pub.image("mask", np.zeros((2000, 2000), np.uint8))
    assert only_file("r").stat().st_size < 400_000


def test_after_a_kill_all_but_the_last_second_is_there(monkeypatch, start):
    monkeypatch.setenv("PLOTCAST_RECORD", "r")
    job = start(
        python("""
        pub = plotcast.Publisher()
        for step in range(30_000):
            pub.scalar("x", step)
            pub.matrix("m", [[step]])
            if step == 1500:
                print(flush=True)
            time.sleep(0.001)
        """)
    )
    job.stdout.readline()
    killed = time.time()  # It is read first, since this process may be held up after the kill.
    job.send_signal(signal.SIGKILL)
    job.wait()
    board = plotcast.load("r")
    series = board.series("x")
    assert series.values.tolist() == list(range(len(series)))
    assert min(series.times[-1], board.latest("m").time) > killed - 1
    assert board.status().state == "dead"
    with plotcast.Recording("r") as recording:
        assert recording.read("m", 700).data[0, 0] == 700


def test_a_resumed_job_and_a_child_add_files_and_overwrite_nothing():
    code = """
    pub = plotcast.Publisher("r", record="r", resume=True)
    for step in range({}, {}):
        pub.scalar("x", {}, step)
        pub.matrix("m", [[{}]], step)
    """
    succeed(python(code.format(0, 150, 1, 1)))
    first, before = only_file("r"), only_file("r").read_bytes()
    child = 'if not os.fork(): pub.scalar("child", 1); pub.close(); os._exit(0)\n    os.wait()'
    succeed(python(code.format(100, 120, 2, 2) + child))
    assert first.read_bytes() == before
    assert len(os.listdir("r")) == 3
    board = plotcast.load("r")
    assert board.series("x").values.tolist() == [1] * 100 + [2] * 20
    assert [each.data[0, 0] for each in board.history("m")] == [1] * 100 + [2] * 20
    assert board.latest("child").value == 1


def test_a_name_is_never_a_path():
    with plotcast.Publisher("../../x", worker="/a\0", record="r") as pub:
        pub.scalar("../y", 1)
    assert only_file(".").parent == Path("r")
    assert plotcast.load("r").runs() == ["../../x"]


@pytest.fixture
def disk(monkeypatch):
    """Writes wait while `.open` is clear, and fail while `.is_full`."""
    real = os.pwrite

    class Disk:
        open, is_full = threading.Event(), False

    def write(descriptor, data, offset):
        assert Disk.open.wait(60)
        if Disk.is_full:
            real(descriptor, data[:9], offset)
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return real(descriptor, data, offset)

    Disk.open.set()
    monkeypatch.setattr(writer.os, "pwrite", write)
    yield Disk
    Disk.open.set()


def test_a_disk_that_hangs_holds_nobody_up_and_the_newest_frames_stay(disk, sub, caplog):
    limits = plotcast.Limits(frame_cache_bytes=400_000)
    with plotcast.Publisher(record="r", limits=limits) as pub:
        assert pub.flush(30)
        disk.open.clear()
        pub.scalar("x", -1)
        pub.matrix("once", [[1]])
        for step in range(50):
            pub.scalar("x", step)
            pub.matrix("m", frame(step, 100))
            poll_until(sub, lambda board, step=step: board.latest("m").step == step)
        assert not pub.flush(0.1)
        disk.open.set()
        wait_until(lambda: plotcast.load("r").names() == ["m", "once", "x"])
    board, left_out = plotcast.load("r"), pub.stats()["matrix"].unrecorded
    assert board.missing("m") == left_out == 50 - len(board.history("m")) > 30
    assert (board.latest("m").step, board.latest("once").step) == (49, 0)
    assert len(board.series("x")) == 51
    assert f"lacks {left_out} of matrix: the disk cannot keep up" in caplog.text


def test_series_are_made_up_for_once_there_is_room_again(disk, caplog):
    with plotcast.Publisher(record="r") as pub:
        pub.scalar("x", 0)
        assert pub.flush(30)
        disk.is_full = True
        pub.scalar("x", 1)
        wait_until(lambda: "No space left on device; make room" in caplog.text)
        pub.scalar("x", 2)
        disk.is_full = False
        assert pub.flush(30)
    assert plotcast.load("r").series("x").values.tolist() == [0, 1, 2]
    assert "chunk" not in caplog.text


def test_exit_does_not_wait_long_for_a_disk_that_hangs(disk, caplog):
    with plotcast.Publisher(record="r") as pub:
        assert pub.flush(30)
        disk.open.clear()
        pub.scalar("x", 1)
        closing_since = time.monotonic()
    assert time.monotonic() - closing_since < MOST_EXIT_SECONDS
    wait_until(lambda: "lacks its end" in caplog.text)
    assert not pub.flush(5)


@pytest.mark.slow
def test_on_a_really_full_disk_frames_give_way_to_series():
    job = python("""
        pub = plotcast.Publisher(record="disk/r")
        noise = np.random.default_rng(0).random((100, 100))
        for step in range(100):
            pub.matrix("m", noise)
            for each in range(100):
                pub.scalar("x", noise[step, each])
            pub.flush()
        pub.close()
        board = plotcast.load("disk/r")
        assert len(board.series("x")) == 10_000
        assert board.missing("m") == pub.stats()["matrix"].unrecorded > 50
        assert board.status().state == "finished"

        pub = plotcast.Publisher("second", record="disk/s")
        for value in np.random.default_rng(0).random(300_000):
            pub.scalar("y", value)
        pub.close()
        kept = len(plotcast.load("disk/s").series("y")) if plotcast.load("disk/s").names() else 0
        assert 0 < pub.stats()["scalar"].unrecorded == 300_000 - kept
    """)
    os.mkdir("disk")
    mount = 'mount -t tmpfs -o size=4m none disk && exec "$@"'
    require(run(["unshare", "-Urm", "true"]).returncode == 0, "user namespaces")
    said = succeed(["unshare", "-Urm", "sh", "-c", mount, "sh", *job]).stderr
    assert "the rest is kept for series" in said
    assert re.search(r"No space left on device; make room.* keeps [\d,]+ points", said)


def test_a_place_that_cannot_be_written_is_reported_and_training_goes_on(sub, caplog):
    Path("file").touch()
    with plotcast.Publisher(record="file/r") as pub:
        pub.scalar("x", 1)
        poll_until(sub, lambda board: board.latest("x"))
        assert not pub.flush(0.2)
    assert "cannot record in" in caplog.text
    assert "lacks 1 of scalar" in caplog.text
    with pytest.raises(ValueError, match="record must be a directory's path"):
        plotcast.Publisher(record=True)


@pytest.mark.slow
def test_a_viewer_records_what_it_receives_before_it_thins(start):
    job = start(
        python("""
        pub = plotcast.Publisher("r")
        for step in range(50_000):
            pub.scalar("x", step)
        input()
        with pub._core.outbox.lock:
            pub.matrix("m", [[0]])
            pub.matrix("m", [[1]])
        """)
    )
    variables = os.environ | {"PLOTCAST_LIMITS": "history_bytes=20000"}
    viewer = start([*BRIEF_VIEW, "--headless", "--record", "r"], env=variables)
    wait_until(lambda: Path("plotcast-out/summary.json").exists())
    tell(job)
    assert viewer.wait(60) == 0
    board = plotcast.load("r")
    assert board.series("x").values.tolist() == list(range(50_000))
    assert (board.latest("m").step, board.missing("m"), board.status().state) == (1, 1, "finished")
    assert "disk" not in viewer.stderr.read()


@pytest.mark.slow
def test_run_records_by_default_and_says_how_to_open_it():
    job = python("plotcast.Publisher().scalar('x', 1)")
    for _ in range(2):
        said = succeed([*PLOTCAST, "run", "--headless", "--out", "out", "--", *job]).stderr
        place = said.partition("open it with: plotcast view ")[2].strip()
        assert plotcast.load(place).latest("x").value == 1
    assert plotcast.load("out").runs() == ["python", "python (2)"]
