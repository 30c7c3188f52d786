"""A viewer reads the plots of closed recordings when it shows them."""

import gc
import os
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import plotcast
from benchmarks.histories import curves, names_of, record
from plotcast.recordings.read import sealed
from plotcast.recordings.write.writer import Writer
from plotcast.sources.archive import Archive
from plotcast.store.liveness import Presence
from plotcast.viewer.dashboard.card import draw_card
from plotcast.viewer.drawing.raster import Raster
from plotcast.viewer.state.panels import Panels
from plotcast.viewer.state.view import PanelKey, View
from tests.protocol.test_delivery import IDENTITY
from tests.recordings.samples import (
    chunk_with,
    compacted,
    flip,
    only_file,
    publishing,
    record_every_kind,
)
from tests.recordings.test_later_chunks import point
from tests.sources.test_reading import viewer_of
from tests.support import poll_until


@pytest.fixture
def reads(monkeypatch):
    """The file and name of each scalar that is read."""
    done, real = [], sealed.read_series

    def read(reader, tally, *rest):
        done.append((reader.path, tally.name))
        return real(reader, tally, *rest)

    monkeypatch.setattr(sealed, "read_series", read)
    return done


def draw(sub, name, **view):
    panels = Panels(sub.catalog, View(**view))
    panels.refresh()
    scene = draw_card(panels, Raster(400, 300, 1), PanelKey(name, "scalar"))
    assert scene.error is None
    return panels, scene


def test_only_what_is_in_sight_is_read_and_nothing_is_thinned_or_left_out(reads, monkeypatch):
    monkeypatch.setenv("PLOTCAST_LIMITS", "history_bytes=200000,plots=50")
    runs = [curves(names_of(30), 300, 1, seed) for seed in range(6)]  # 1.3 MB in 180 plots
    runs[2]["train/loss"]["value"][77] = np.nan
    paths = [record("r", series, 300) for series in runs]
    with viewer_of("r") as sub:
        poll_until(sub, lambda board: len(board.runs()) == 6)
        assert (len(sub.board.names()), reads) == (30, [])
        hidden = plotcast.runs(paths[0])[0].id
        panels, scene = draw(sub, "layer/9", hidden_runs=frozenset([hidden]))
        # A panel marks the findings, and those read each run's loss, which sets its pace.
        assert ([name for _, name in reads], scene.alerts) == (
            ["layer/9"] * 5 + ["train/loss"] * 6,
            [],
        )
        assert [(each.kind, each.step) for each in panels.findings()] == [("nonfinite", 77)]
        assert {name for _, name in reads} == {"layer/9", "train/loss"}
        for path, series in zip(paths, runs, strict=True):
            (run,) = plotcast.runs(path)
            for name, points in series.items():
                read = sub.board.series(name, run=run.id)
                assert (read.values.tobytes(), read.missing) == (points["value"].tobytes(), 0)


def test_it_shows_what_load_gives_also_of_a_resumed_run():
    record_every_kind("r")
    for steps in (range(150), range(100, 200)):
        with publishing("again", record="r", id="again") as pub:
            for step in steps:
                pub.scalar("loss", steps[0], step)
                pub.scalar("counted", step)
    whole = plotcast.load("r")
    with viewer_of("r") as sub:
        poll_until(sub, lambda board: board.latest("matrix") and not sub.expects_more)
        board = sub.board
        assert board.names() == whole.names()
        assert sub.catalog.styles["loss"].yscale == "log"
        for run in board.runs():
            for name in whole.names(run=run):
                assert repr(board.latest(name, run=run)) == repr(whole.latest(name, run=run))
            assert board.system(run=run).keys() == whole.system(run=run).keys()
        line = board.series("loss", run="again")
        assert (line.values.tolist(), len(line.superseded)) == ([0] * 100 + [100] * 100, 50)
        assert board.series("counted").steps.tolist() == list(range(250))


def test_a_stored_run_that_is_resumed_live_goes_on():
    with publishing("job", record="r", id="same") as pub:
        pub.scalar("x", 1, 0)
    with viewer_of("r") as sub:
        poll_until(sub, lambda board: len(board.series("x")) == 1)
        with publishing("job", record="r", id="same") as pub:
            pub.scalar("x", 2, 1)
            poll_until(sub, lambda board: board.series("x").values.tolist() == [1, 2])


@pytest.mark.parametrize("change", ["rewritten", "damaged", "deleted"])
def test_a_file_that_changes_before_it_is_read_gives_its_values_or_says_so(change, caplog):
    series = curves(names_of(3), 300, 1)
    path = Path(record("r", series, 7))
    with viewer_of("r") as sub:
        poll_until(sub, lambda board: board.names())
        if change == "rewritten":
            os.rename(compacted(path), path)
        elif change == "damaged":
            flip(path, chunk_with(path, "val/acc").header.end - 1)
        else:
            only_file("r").unlink()
        read, is_kept = sub.board.series("val/acc"), change == "rewritten"
        assert read.values.tolist() == (series["val/acc"]["value"].tolist() if is_kept else [])
        assert (read.missing, sub.stats().rejected) == ((0, 0) if is_kept else (300, 1))
        assert is_kept or path.name in caplog.text


@pytest.mark.parametrize("stretch", [10_000, 50_000], ids=["in blocks", "too long for blocks"])
def test_a_plot_past_the_cap_is_thinned_says_so_and_keeps_its_extremes(stretch, monkeypatch):
    series = curves(names_of(2), 200_000, 1)
    series["val/acc"]["value"][[1234, 150_000]] = (-9, 99)
    record("r", series, stretch)
    monkeypatch.setenv("PLOTCAST_LIMITS", "history_bytes=1e6")
    with viewer_of("r") as sub:
        poll_until(sub, lambda board: board.names())
        read = sub.board.series("val/acc")
        assert len(read) * 24 < 1e6
        assert (read.values.min(), read.values.max(), read.steps[-1]) == (-9, 99, 199_999)
        assert draw(sub, "val/acc")[1].alerts == [f"{200_000 - len(read):,} missing"]


def peak_of(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_lower_cap_never_takes_more_memory():
    for seed in range(4):
        record("r", curves(names_of(10), 10_000, 1, seed), 10_000)  # 9.6 MB in all
    caps = [plotcast.Limits(history_bytes=cap * 2**20) for cap in (16, 8, 4, 1)]
    plotcast.load("r", limits=caps[-1])  # What this imports would count in the first peak.
    peaks = [peak_of(lambda limits=each: plotcast.load("r", limits=limits)) for each in caps]
    assert peaks == sorted(peaks, reverse=True)


def test_the_frames_of_one_plot_keep_within_their_cap(monkeypatch, caplog):
    for _ in range(4):
        with publishing(record="r") as pub:
            pub.matrix("m", np.ones((100, 100)))
    monkeypatch.setenv("PLOTCAST_LIMITS", "frame_cache_bytes=200000")
    with viewer_of("r") as sub:
        poll_until(sub, lambda board: len(board.runs()) == 4)
        contents = [each.content for each in sub.catalog.traces("m")]
    assert [(len(each.plots), each.missing) for each in contents] == [(1, 0)] * 2 + [(0, 1)] * 2
    assert "raise Limits.frame_cache_bytes" in caplog.text


def test_load_thins_the_longest_series_to_its_cap_and_leaves_short_ones_whole(caplog):
    long = curves(names_of(2), 200_000, 1)
    long["val/acc"]["value"][[1234, 150_000]] = (-9, 99)
    record("r", long, 10_000)
    record("r", curves(["short"], 3000, 1), 3000)
    board = plotcast.load("r", limits=plotcast.Limits(history_bytes=10**6))
    read, short = board.series("val/acc"), board.series("short")
    assert (read.values.min(), read.values.max(), read.steps[-1]) == (-9, 99, 199_999)
    assert (len(read) + read.missing, len(short), short.missing) == (200_000, 3000, 0)
    assert 10**5 < 24 * sum(len(board.series(name)) for name in board.names()) < 10**6
    assert ["raise Limits.history_bytes" in message for message in caplog.messages] == [True]


@pytest.mark.parametrize("is_found_later", [False, True])
def test_a_sealed_file_does_not_hide_a_longer_one_of_its_publisher(is_found_later):
    """A viewer that records, and closes before the job does, leaves such a file."""

    def write(path, count):
        presence = Presence(IDENTITY, "finished", 1e9, "file")
        writer = Writer("r", presence, path=path)
        for index in range(count):
            writer.write_sealed(presence, point("x", index))
        writer.write_end(presence)
        writer.abandon()

    os.mkdir("r")
    write("r/a.plotcast", 2)
    write("b.plotcast" if is_found_later else "r/b.plotcast", 5)
    with viewer_of("r") as sub:
        if is_found_later:
            poll_until(sub, lambda board: len(board.series("x")) == 2)
            os.rename("b.plotcast", "r/b.plotcast")
            sub.search_recordings()
        poll_until(sub, lambda board: board.series("x").values.tolist() == [0, 1, 2, 3, 4])
    (trace,) = Archive(["r"]).catalog(for_drawing=True).traces("x")
    assert trace.series.values.tolist() == [0, 1, 2, 3, 4]


def test_a_check_or_an_export_lets_go_of_each_group_of_plots_at_once():
    record("r", curves(names_of(20), 10_000, 1), 10_000)  # 4.8 MB
    archive = Archive(["r"], limits=plotcast.Limits(history_bytes=250_000))

    def read_all():
        assert sum(len(catalog.revisions) for catalog in archive.unthinned(bool)) == 20

    read_all()  # What this imports would count in the peak.
    gc.disable()
    try:
        assert peak_of(read_all) < 2_000_000
    finally:
        gc.enable()
