"""Bundles in files read just as their stretches would, by every way to read."""

import contextlib
import errno
import math
import os
import time
from pathlib import Path

import msgspec
import numpy as np
import pytest

import plotcast
from plotcast.limits import Limits
from plotcast.plots.series import POINT
from plotcast.recordings import bundling, contents
from plotcast.recordings.chunks import Data
from plotcast.recordings.contents import Contents, ContentsBuilder
from plotcast.recordings.read import playback
from plotcast.recordings.read.overview import read_overview
from plotcast.recordings.write import batching
from plotcast.recordings.write.appender import Appender
from plotcast.recordings.write.backlog import Backlog, Rows, Waiting
from plotcast.recordings.write.file import OpenFile
from plotcast.store.liveness import Presence
from tests.recordings.samples import chunks_of, compacted, flip, publishing
from tests.recordings.test_sealing import seals_often  # noqa: F401
from tests.store.test_bundles import ID, IDENTITY, Table, value_of


class Job:
    """Drives a file as the recorder does."""

    def __init__(self, seed, width=12):
        self.table, self.waiting = Table(seed, width), []
        self.presence = Presence(IDENTITY, "live", time.time(), "inproc")
        self.file = OpenFile("r", self.presence, None)
        self.path = Path(self.file.writer.path)

    def log(self):
        if self.table.chance.random() < 0.2:
            tally, start, data = self.table.bundle({"n3": 2}).stretch(0)
            self.waiting.append(Waiting(ID, tally, Rows(data, start, tally.logged, None)))
        else:
            self.waiting.append(Waiting.of(ID, self.table.any()))

    def write(self, may_seal=lambda: True):
        done = set()
        with contextlib.suppress(OSError):
            for sources in self.file.write_series(self.waiting, 2**20, may_seal):
                done.update(map(id, sources))
        self.waiting = [entry for entry in self.waiting if id(entry) not in done]
        self.file.drop_waste(self.presence, math.inf)

    def close(self):
        ended = msgspec.structs.replace(self.presence, state="finished")
        self.file.close(ended, math.inf)
        self.file.shrink(ended, math.inf)


def assert_has(path, ends):
    board = plotcast.load(path)
    with plotcast.Recording(path) as recording:
        entries = list(recording)
        assert recording.names() == sorted(name for name, end in ends.items() if end)
        for name in recording.names():
            values = [value_of(name, index) for index in range(ends[name])]
            assert (board.series(name).values.tolist(), board.series(name).missing) == (values, 0)
            assert [entry.plot.value for entry in entries if entry.name == name] == values
            assert [entry.plot.value for entry in recording.seek(name, 5)] == values[5:]
            assert recording.read(name).value == values[-1]
        assert not recording.damage


@pytest.fixture
def small_bundles(monkeypatch, seals_often):  # noqa: F811
    monkeypatch.setattr(playback, "_MANY_NAMES", 2)
    monkeypatch.setattr(contents, "FEWEST_NAMES", 1)
    monkeypatch.setattr(bundling, "MOST_NAMES", 7)
    monkeypatch.setattr(batching, "LONG_STRETCH", 25)
    monkeypatch.setattr(batching, "_BLOCK_ROWS", 20)


@pytest.mark.parametrize("seed", range(3))
def test_all_is_there_through_seals_rewritings_and_failed_writes(seed, small_bundles, monkeypatch):
    job, append = Job(seed), Appender.append
    chance = job.table.chance

    def unreliable(*arguments):
        if chance.random() < 0.03:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return append(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(Appender, "append", unreliable)
        for turn in range(30):
            for _ in range(chance.randint(1, 3)):
                job.log()
            job.write(lambda: chance.random() < 0.9)
            if turn % 10 == 9 and not job.waiting:
                assert_has(job.path, job.table.ends)
    job.write()
    assert_has(compacted(job.path), job.table.ends)
    job.close()
    assert_has(job.path, job.table.ends)
    whole = read_overview(str(job.path), Limits()).whole_contents
    for name, end in job.table.ends.items():
        summary = whole.of(name)
        assert (summary.held, summary.logged, summary.max_step) == (end, end, end - 1)
        assert (summary.min, summary.last) == (value_of(name, 0), value_of(name, end - 1))


def test_summaries_are_those_of_the_whole_series_however_it_was_cut(monkeypatch):
    monkeypatch.setattr(contents, "_FEW_UNFOLDED", 0)
    table, builder, series = Table(1, width=40), ContentsBuilder(), {}
    for offset in range(12):
        bundle = table.any()
        odd = [0.0, -0.0, 1.0, 2.0] * 20 + [np.nan, np.inf, -np.inf]
        bundle.points["value"] = table.chance.choices(odd, k=len(bundle.points))
        builder.tallies.add_bundle(bundle)
        if offset % 3:
            builder.add_bundle(offset, bundle)
        parts = bundling.BundleParts(bundling.describe(bundle))
        for part, stretch in zip(parts, bundle.stretches(), strict=True):
            series.setdefault(part.tally.name, []).append((offset, stretch.data))
            if not offset % 3:
                builder.add(offset, part, stretch.data)
    packed = Contents(builder.pack())
    for name, pieces in series.items():
        points = np.frombuffer(b"".join(data for _, data in pieces), POINT)
        values, failed = points["value"], ~np.isfinite(points["value"])
        ends = [points.item(row)[:2] for row in (0, -1, values.argmin(), values.argmax())]
        nonfinite = points.item(failed.argmax()) if failed.any() else (0, 0.0, 0.0)
        assert repr(packed.of(name)[6:]) == repr((*sum(ends, ()), *nonfinite))
        assert packed.series(name)[1:] == (len(points), tuple(offset for offset, _ in pieces))
        assert (name in packed.nonfinite) == failed.any()


def test_a_bundle_that_was_left_out_counts_as_missing():
    job = Job(0)
    backlog = Backlog(Limits(queue_bytes=1), False, True, lambda _: True)
    for rows in (2, 1, 2):
        for _ in range(rows):
            backlog.add_bundle(ID, job.table.row())
        job.waiting, tallies = taken, _ = backlog.take_series()
        job.write()
        job.file.write_tallies(tallies.values())
        backlog.settle(taken, [], {})
    job.close()
    series = plotcast.load(job.path).series("n5")
    assert (series.steps.tolist(), series.missing) == ([0, 2, 3], 2)
    assert backlog.left_out == {"scalar": 24}


def test_a_damaged_bundle_loses_only_its_own_points(small_bundles):
    job = Job(0)
    job.waiting = [Waiting.of(ID, job.table.row(4))]
    job.write()
    job.close()
    first, _ = (chunk for chunk in chunks_of(job.path) if isinstance(chunk.meta, Data))
    flip(job.path, first.header.end - 1)
    board = plotcast.load(job.path)
    held = [(len(board.series(name)), board.series(name).missing) for name in job.table.ends]
    assert held == [(0, 4)] * 7 + [(4, 0)] * 5


def test_short_series_of_float32_take_under_12_bytes_a_point():
    job, random = Job(0, width=1000), np.random.default_rng(0)
    for _ in range(30):
        row = job.table.row()
        row.points["value"], row.points["time"] = random.random(1000, np.float32), time.time()
        job.waiting.append(Waiting.of(ID, row))
        job.write()
    job.close()
    assert job.path.stat().st_size < 12 * 30_000


def test_one_series_of_a_run_with_a_hundred_shares_its_chunk_with_few_others():
    with publishing(record="r", system=False) as pub:
        for step in range(400):
            pub.scalars({f"layer{number}": step / (number + 1) for number in range(110)}, step)
    (path,) = Path("r").glob("*.plotcast")
    sealed = [h for h, meta in chunks_of(path) if isinstance(meta, Data) and not h.is_loose]
    assert sum(header.raw_bytes for header in sealed) >= 110 * 400 * POINT.itemsize
    assert max(header.raw_bytes for header in sealed) <= 3 * 400 * POINT.itemsize
