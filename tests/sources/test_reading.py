import os
import shutil
import signal
import time
import types
from pathlib import Path

import numpy as np
import pytest

import plotcast
from plotcast.plots import KINDS, Matrix
from plotcast.recordings.read import playback
from plotcast.recordings.read.reader import Reader
from plotcast.recordings.write.backlog import Waiting
from plotcast.recordings.write.batching import Batch
from plotcast.recordings.write.writer import Writer
from plotcast.sources import replay
from plotcast.sources.archive import Archive
from plotcast.sources.naming import Disk, with_paths
from plotcast.store.identity import Selection
from plotcast.store.liveness import Presence
from plotcast.store.tally import Tally
from plotcast.store.tracks import Record
from plotcast.support.ids import new_id
from plotcast.transport.local.discovery import ViewerEntry
from plotcast.transport.network import Network
from plotcast.viewer.state.controls import Controls
from plotcast.viewer.state.panels import Panels
from plotcast.viewer.subscriber import FrontSubscriber
from tests.cli.running import BRIEF_VIEW, command
from tests.protocol.test_delivery import ID, IDENTITY
from tests.recordings.samples import (
    FIXTURE,
    FIXTURE_2,
    FIXTURE_3,
    compacted,
    frame,
    publishing,
    record_every_kind,
    record_small,
    view,
)
from tests.recordings.test_later_chunks import point
from tests.support import (
    poll_until,
    python,
    set_clock,
    summary_of,
    tell,
    wait_until,
)


@pytest.mark.parametrize(
    "source",
    [
        lambda: FIXTURE,
        lambda: FIXTURE_2,
        lambda: FIXTURE_3,
        lambda: compacted(FIXTURE_2),
        lambda: record_every_kind("r"),
        lambda: compacted(FIXTURE),
    ],
    ids=["format 1", "format 2", "format 3", "compacted 2", "new", "compacted"],
)
def test_every_kind_opens_whole(source, caplog):
    """The fixture is never made again: each later version must open this very file."""
    board = plotcast.load(path := source())
    latest = {name: board.latest(name) for name in board.names()}
    has_media = path == FIXTURE_3 or Path("r").exists()
    later = set() if has_media else {"audio", "points", "video"}
    assert {plot.kind for plot in latest.values()} == set(KINDS) - {"style"} - later
    assert (board.runs(), board.status().state) == (["fixture"], "finished")
    assert board.series("loss").values.tolist() == [1 / (step + 1) for step in range(300)]
    assert board._catalog.styles["loss"].yscale == "log"
    assert (latest["损失"].step, latest["损失"].value) == (2**62, np.inf)
    assert [(m.data[0, 0], m.rows) for m in board.history("matrix")] == [
        (n, ("r",)) for n in range(70)
    ]
    assert latest["histogram"].counts.tolist() == [1, 2]
    assert latest["histograms"].edges[0].tolist() == list(range(9))
    assert (latest["image"].data.sum(), latest["image"].captions) == (84, ("c",))
    assert latest["confusion"].data.tolist() == [[1, 0], [1, 0]]
    assert (latest["curve"].y.tolist(), latest["curve"].labels) == ([3, 4], ("line",))
    assert (latest["scatter"].labels, latest["bars"].labels) == (("c",), ("a",))
    assert latest["table"].rows == [(1, "x")]
    assert latest["tensors"].data.tolist() == [[1, 3, 2, 1, 0, 2]]
    assert latest["text"].text == "words"
    assert latest["figure"].data[0, 0].tolist() == [255, 0, 0, 255]
    assert latest["plot"].kind == "plot"
    with plotcast.Recording(path) as recording:
        assert recording.names() == board.names()
        assert [recording.read("matrix", step).data[0, 0] for step in (0, 69)] == [0, 69]
    assert not caplog.text


def test_a_recording_is_iterable_twice_seekable_and_closes():
    with plotcast.Recording(record_small()) as recording:
        first, second = ([(e.name, e.plot.step) for e in recording] for _ in range(2))
        assert first == second
        assert sorted(first) == [
            (name, step) for name in ("acc", "loss", "m", "t") for step in range(6)
        ]
        assert recording.read("loss", 3).value == 0.25
        assert recording.read("t").text == "entry 5"
        assert [entry.plot.data[0, 0] for entry in recording.seek("m", 4)] == [4, 5]
        with pytest.raises(KeyError, match="no 'm' at step 9"):
            recording.read("m", 9)
        begun = recording.seek("loss")
        assert next(begun)[:3] == ("small", "0", "loss")
    for use in (
        recording.names,
        lambda: iter(recording),
        lambda: recording.read("m"),
        lambda: next(begun),
    ):
        with pytest.raises(plotcast.RecordingError, match="is closed"):
            use()


def test_several_workers_need_choosing():
    with publishing(record="r") as one, publishing(record="r", worker=1) as other:
        one.scalar("x", 1)
        other.scalar("x", 2)
    with plotcast.Recording("r") as recording:
        assert recording.read("x", 0, worker=1).value == 2
        with pytest.raises(plotcast.AmbiguousError, match="worker='1'"):
            recording.read("x")


@pytest.mark.parametrize("cut", [0, 5000], ids=["closed", "killed"])
def test_one_frame_is_read_without_the_rest(monkeypatch, cut):
    """No recorder's thread writes the file, so it is the same each time.

    It has the costliest end that a job leaves: loose points, such as system metrics, and then a
    frame so large that the last header is far from the end.
    """
    noise = np.random.default_rng(0).random((60, 60))
    frames = [*(noise[:20, :20] + step for step in range(5000)), noise]
    presence = Presence(IDENTITY, "finished", 1e9, "file")
    writer = Writer("r", presence)
    for step, data in enumerate(frames):
        if step % 500 == 0:
            writer.write_loose(presence, point("x", step // 500))
        content = Record(step, Matrix(step=step, time=1e9, data=data.copy()))
        waiting = Waiting(ID, Tally("m", "matrix", step + 1), content)
        writer.write_sealed(presence, Batch().add([waiting]))
    writer.write_end(presence, is_sealed=False)
    writer.abandon()
    os.truncate(writer.path, writer.size - cut)
    sizes, real = [], Reader.read
    monkeypatch.setattr(Reader, "read", lambda *given: sizes.append(given[2]) or real(*given))
    with plotcast.Recording("r") as recording:
        np.testing.assert_array_equal(recording.read("m", 1234).data, frames[1234])
    assert len(sizes) < 300
    assert sum(sizes) < 150_000


def test_load_keeps_the_newest_frames_that_fit():
    with publishing(record="r") as pub:
        for step in range(30):
            pub.matrix("m", frame(step, 100))
    board = plotcast.load("r", limits=plotcast.Limits(frame_cache_bytes=220_000))
    assert [each.step for each in board.history("m")] == [25, 26, 27, 28, 29]


def test_opening_runs_no_code_unless_allowed(caplog):
    class Trap:
        def draw(self, ax): ...
        def __reduce__(self):
            return os.mkdir, ("ran",)

    with publishing(record="r") as pub:
        pub.plot("p", Trap())
    for plot in (plotcast.load("r").latest("p"), plotcast.Recording("r").read("p")):
        with pytest.raises(plotcast.PlotcastError, match="--allow-code"):
            plot.load()
    command("export", "r", "--out", "r.png")
    assert "--allow-code" in caplog.text
    view("./r", "--headless")
    assert "--allow-code" in summary_of("plotcast-out")["plots"]["p"]["error"]
    assert not os.path.exists("ran")
    plotcast.load("r", allow_code=True).latest("p").load()
    assert os.path.exists("ran")


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda path: None, "does not exist"),
        (lambda path: path.mkdir(), r"has no \*.plotcast files"),
        (lambda path: path.write_text("step,loss\n0,1\n"), "is not a plotcast recording"),
        (lambda path: path.touch(), "breaks off before its first data"),
        (lambda path: os.mkfifo(path), "breaks off"),
        (
            lambda path: path.write_bytes(b"\x89plotcast\r\n\x04" + bytes(99)),
            "version 4 .* upgrade",
        ),
    ],
)
def test_what_is_no_recording_is_named(make, cause):
    make(path := Path("x.plotcast"))
    if path.exists():
        os.utime(path, (0, 0))
    with pytest.raises(plotcast.RecordingError, match=cause):
        plotcast.load("x.plotcast")


def test_a_file_that_its_job_is_slow_to_begin_is_waited_for(monkeypatch, caplog):
    whole, rests = Path(record_small("first")).read_bytes(), []

    def rest(seconds):
        rests.append(seconds)
        if len(rests) == 3:
            Path("r/x.plotcast").write_bytes(whole)

    Path("r").mkdir()
    Path("r/x.plotcast").touch()
    clock = types.SimpleNamespace(time=time.time, monotonic=time.monotonic, sleep=rest)
    monkeypatch.setattr("plotcast.recordings.read.finding.time", clock)
    assert (len(plotcast.load("r").series("loss")), caplog.text) == (6, "")


def test_strays_and_copies_in_a_directory_do_no_harm(caplog):
    path = record_small("r")
    shutil.copy(path, "r/COPY.PLOTCAST")
    for stray in ("r/._x.plotcast", "r/notes.txt", "r/other.plotcast"):
        Path(stray).write_text("something else entirely")
    assert len(plotcast.load("r", path).series("loss")) == 6
    assert caplog.text.count("is not a plotcast recording") == 1


def test_a_word_is_a_run_and_only_also_a_path_where_it_has_recordings():
    record_small("both")
    os.mkdir("dataset")
    typed = ["both", "dataset", "./dataset", "later/on", "./later", "tcp://h:1"]
    expected = [
        "both",
        Path("both"),
        "dataset",
        Path("dataset"),
        "later/on",
        Path("later/on"),
        Path("later"),
        "tcp://h:1",
    ]
    assert with_paths(typed) == expected
    view("absent.plotcast", status=2)


def test_a_directory_is_a_transport(monkeypatch, start, tmp_path):
    code = """
    pub = plotcast.Publisher("far", record="shared/r")
    for step in range(3):
        pub.scalar("x", step)
        pub.matrix("m", [[step]])
        input()
    """
    with plotcast.Subscriber(Path("shared"), "near") as sub, plotcast.Publisher("near") as near:
        near.scalar("x", 9)
        job = start(python(code), env=os.environ | {"PLOTCAST_DIR": str(tmp_path)})
        for step in range(2):
            poll_until(sub, lambda board, step=step: board.latest("m").step == step)
            assert sub.board.series("x", run="far").values.tolist() == list(range(step + 1))
            assert (sub.board.status(run="far").state, sub.board.status(run="far").transport) == (
                "live",
                "file",
            )
            tell(job)
        job.send_signal(signal.SIGKILL)
        poll_until(sub, lambda board: board.status(run="far").state == "dead")
        assert sub.board.latest("x", run="near").value == 9


def test_a_file_that_grows_in_any_pieces_is_followed():
    data = record_small().read_bytes()
    os.mkdir("r")
    with plotcast.Subscriber(Path("r")) as sub, open("r/x.plotcast", "wb", buffering=0) as file:
        file.write(data[: len(data) // 2])
        poll_until(sub, lambda board: board.history("t"))
        file.write(data[len(data) // 2 :])
        poll_until(
            sub, lambda board: board.status().state == "finished" and board.latest("m").step == 5
        )
        assert (len(sub.board.series("loss")), sub.stats().rejected) == (6, 0)


def viewer_of(path, speed=None):
    entry = ViewerEntry(id=new_id(), selection=Selection(remote_only=True))
    return FrontSubscriber(entry, None, Network(), False, Disk(paths=(str(path),), speed=speed))


def test_a_viewer_scrubs_through_all_frames_but_holds_only_the_newest():
    with viewer_of(FIXTURE) as sub:
        poll_until(sub, lambda board: board.latest("matrix"))
        assert (len(sub.board.history("matrix")), sub.board.missing("matrix")) == (1, 0)
        controls = Controls(Panels(sub.catalog))
        controls.change()
        (key,) = (key for key in controls.panels.keys if key.name == "matrix")
        assert controls.panels.steps(key) == list(range(70))
        for step in (3, 41, 69):
            controls.turn_to(key, step)
            (layer,) = controls.panels.layers(key, controls.panels.theme)
            assert layer.latest.data[0, 0] == step


def test_replay_follows_the_recorded_times(monkeypatch):
    with monkeypatch.context() as patch, publishing(record="r") as pub:
        for step in range(10):
            set_clock(patch, lambda step=step: 1e9 + 60 * step)
            pub.scalar("x", step)
            pub.matrix("m", [[step]])
    clock = type("Clock", (), {"now": 0.0, "monotonic": lambda self: self.now})()
    monkeypatch.setattr(replay, "time", clock)
    with viewer_of("r", speed=30) as sub:
        for clock.now, step in ((0, 0), (7, 3), (16.5, 8)):
            poll_until(sub, lambda board, step=step: board.latest("m").data[0, 0] == step)
            assert len(sub.board.series("x")) == step + 1
            assert (sub.board.status().state, sub.expects_more) == ("live", True)
        clock.now = 18
        poll_until(sub, lambda board: board.status().state == "finished")
        assert len(sub.board.series("x")) == 10


def test_view_shows_a_recording_beside_a_live_run(start):
    record_small("old")
    viewer = start([*BRIEF_VIEW, "./old", "new", "--headless", "--speed", "10"])
    with publishing("new") as pub, publishing("unwanted") as other:
        for each in (pub, other):
            each.scalar("loss", 1)
        wait_until(lambda: Path("plotcast-out/summary.json").exists())
    assert viewer.wait(60) == 0
    counts = {w["run"]: w["count"] for w in summary_of("plotcast-out")["plots"]["loss"]["workers"]}
    assert counts == {"small": 6, "new": 1}


def test_reading_a_chunk_at_a_time_still_comes_to_the_end(monkeypatch):
    monkeypatch.setattr(
        playback, "time", types.SimpleNamespace(monotonic=lambda: 1e18, time=time.time)
    )
    with viewer_of(record_small()) as sub:
        poll_until(sub, lambda board: board.status().state == "finished" and board.latest("m"))
        assert len(sub.board.series("loss")) == 6


def test_a_live_run_without_a_recording_is_read_with_no_file_and_runs_no_code(monkeypatch):
    monkeypatch.delattr(Reader, "read")
    with plotcast.Publisher("live", record=False) as pub:
        for step in range(3):
            pub.scalar("x", step / 2, step)
        pub.plot("p", print)
        assert pub.flush(30)
        (guarded,), (allowed,) = plotcast.runs(), plotcast.runs(allow_code=True)
    assert (guarded.id, guarded.outcome, guarded.summary) == (pub.id, "running", {"x": 1})
    assert guarded.load().series("x").values.tolist() == [0, 0.5, 1]
    with pytest.raises(plotcast.PlotcastError, match="--allow-code"):
        guarded.load().latest("p").load()
    assert allowed.load().latest("p").load() is print


def test_a_part_of_an_archive_knows_when_its_files_were_read():
    before = time.time()
    archive = Archive([FIXTURE_3])
    after = time.time()
    assert before <= archive.only(archive.files).runs.read_at <= after
