"""Sealing and rewriting make a file small, and lose nothing wherever they are stopped."""

import contextlib
import errno
import math
import os
import random
import signal
import time
from pathlib import Path

import msgspec
import numpy as np
import pytest

import plotcast
from benchmarks.histories import curves, names_of, record
from plotcast.limits import Limits
from plotcast.plots import Text
from plotcast.plots.series import POINT
from plotcast.recordings.chunks import COLUMNS
from plotcast.recordings.read.overview import read_overview
from plotcast.recordings.read.playback import Playback
from plotcast.recordings.write import file as open_file
from plotcast.recordings.write.backlog import Rows, Waiting
from plotcast.store.attributes import Attribute
from plotcast.store.liveness import Presence
from plotcast.store.store import Store
from plotcast.store.tally import Tally
from plotcast.store.tracks import Record
from tests.protocol.test_delivery import ID, IDENTITY
from tests.recordings.samples import every_chunk_of, only_file, publishing
from tests.support import poll_until, python, wait_until

SEAL_OFTEN = """
from plotcast.recordings.write import file
file._LOOSE_BYTES, file._LOOSE_PER_SERIES, file._LEAST_WASTE = (2000, 2000), 0, 0
"""
NAMES = ("a", "b", "c")


@pytest.fixture
def seals_often(monkeypatch):
    for name, value in {
        "_LOOSE_BYTES": (2000, 2000),
        "_LOOSE_PER_SERIES": 0,
        "_LEAST_WASTE": 0,
    }.items():
        monkeypatch.setattr(open_file, name, value)


class Job:
    """Drives a file as the recorder does. Point n of each series has the step and value n."""

    def __init__(self, seed):
        self.chance = random.Random(seed)
        self.presence = Presence(IDENTITY, "live", time.time(), "inproc")
        self.file = open_file.OpenFile("r", self.presence, None)
        self.path = Path(self.file.writer.path)
        self.logged, self.written = dict.fromkeys((*NAMES, "t"), 0), dict.fromkeys((*NAMES, "t"), 0)
        self.waiting = []

    def log(self):
        for name in self.chance.sample(NAMES, self.chance.randint(1, 3)):
            start = self.logged[name]
            end = self.logged[name] = start + self.chance.choice([1, 1, 2, 9, 40])
            points = np.array([(n, n, 1e9 + n) for n in range(start, end)], POINT)
            rows = Rows(memoryview(points.tobytes()), start, end, None)
            self.waiting.append(Waiting(ID, Tally(name, "scalar", end), rows))
        if self.chance.random() < 0.2:
            index, self.logged["t"] = self.logged["t"], self.logged["t"] + 1
            text = Text(step=index, time=1e9, utf8=np.frombuffer(b"words", np.uint8))
            self.waiting.append(Waiting(ID, Tally("t", "text", index + 1), Record(index, text)))

    def write(self):
        done = set()
        with contextlib.suppress(OSError):
            may_seal = lambda: self.chance.random() < 0.9  # noqa: E731
            for sources in self.file.write_series(self.waiting, 2**20, may_seal):
                done.update(map(id, sources))
                for each in sources:
                    name = each.tally.name
                    self.written[name] = max(self.written[name], each.first_index + each.values)
        self.waiting = [each for each in self.waiting if id(each) not in done]
        self.file.drop_waste(self.presence, self.chance.choice([0, math.inf, math.inf]))

    def close(self):
        ended = msgspec.structs.replace(self.presence, state="finished")
        self.file.close(ended, math.inf)
        self.file.shrink(ended, math.inf)


def assert_has(path, at_least):
    """Each way to read gives each value once and in order, from the first on."""
    board = plotcast.load(path)
    with plotcast.Recording(path) as recording:
        entries = list(recording)
        for name, count in at_least.items():
            steps = [each.step for each in board.history(name)] if name in board.names() else []
            assert steps == list(range(max(count, len(steps)))), name
            assert [each.plot.step for each in entries if each.name == name] == steps
            assert [each.plot.step for each in recording.seek(name, 5)] == steps[5:]
            assert not steps or recording.read(name).step == steps[-1]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
def test_a_kill_at_any_write_loses_nothing_that_was_written(seed, seals_often, monkeypatch, caplog):
    job, moments = Job(seed), []

    def watched(real):
        def call(*arguments):
            moments.append((job.path.read_bytes(), dict(job.written)))
            return real(*arguments)

        return call

    with monkeypatch.context() as patch:
        for name in ("pwrite", "rename", "fsync"):
            patch.setattr(os, name, watched(getattr(os, name)))
        for _ in range(24):
            job.log()
            job.write()
        job.close()
    assert job.file.writer.edition >= 2
    for data, written in {data: (data, written) for data, written in moments}.values():
        Path("killed.plotcast").write_bytes(data)
        assert_has("killed.plotcast", written)
    assert [text for text in caplog.messages if "cut short" not in text] == []
    caplog.clear()
    assert_has(job.path, job.logged)
    assert (os.listdir("r"), caplog.text) == ([job.path.name], "")


@pytest.mark.parametrize("seed", range(6))
def test_a_follower_sees_each_point_once_while_writes_fail(seed, seals_often, monkeypatch, caplog):
    job, store, reports, real = Job(seed), Store(Limits(), 1), [], os.pwrite
    follower = Playback(read_overview(str(job.path), Limits()), store, reports.append)

    def write(descriptor, data, offset):
        if job.chance.random() < 0.1:
            follower.advance()
        if job.chance.random() < 0.015:
            real(descriptor, data[: len(data) // 2], offset)
            follower.advance()
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return real(descriptor, data, offset)

    with monkeypatch.context() as patch:
        patch.setattr(os, "pwrite", write)
        for _ in range(150):
            job.log()
            job.write()
    job.write()
    assert_has(job.path, job.logged)
    job.close()
    follower.advance()
    for name in NAMES:
        held = store.tracks[ID, name].snapshot()
        assert (held.points["value"].tolist(), held.missing) == ([*range(job.logged[name])], 0)
    assert [each.step for each in store.tracks[ID, "t"].snapshot().plots] == [
        *range(job.logged["t"])
    ]
    assert_has(job.path, job.logged)
    assert job.file.writer.edition > 2
    assert (reports, os.listdir("r"), caplog.text) == ([], [job.path.name], "")


def test_a_real_job_that_seals_all_the_time_is_followed_and_killed(start, caplog):
    code = """
pub = plotcast.Publisher(record="r")
for step in range(10**6):
    pub.scalar("x", step, step)
    if step % 20 == 0:
        pub.flush()
        print(step, flush=True)
"""
    job = start(python(SEAL_OFTEN + code))
    job.stdout.readline()
    with plotcast.Subscriber(Path("r")) as sub:
        poll_until(sub, lambda board: len(board.series("x")) > 3000)
        job.send_signal(signal.SIGKILL)
        flushed = int(job.stdout.read().split()[-1])
        poll_until(sub, lambda board: board.status().outcome == "killed")
        poll_until(sub, lambda board: len(board.series("x")) == len(plotcast.load("r").series("x")))
        values = sub.board.series("x").values.tolist()
    assert values == list(range(max(flushed + 1, len(values))))
    assert every_chunk_of(only_file("r"))[0].meta.edition > 1
    assert (len(os.listdir("r")), caplog.text) == (1, "")


@pytest.mark.parametrize(("period", "steps", "most"), [(0.5, 5000, 12), (60, 1440, 16)])
def test_a_slow_jobs_points_take_few_bytes_and_stay_exact(period, steps, most):
    series = curves(names_of(10), steps, period)
    assert os.path.getsize(record("r", series)) / (10 * steps) <= most
    board = plotcast.load("r")
    for name, points in series.items():
        read = board.series(name)
        for column, field in ((read.steps, "step"), (read.values, "value"), (read.times, "time")):
            assert column.tobytes() == points[field].tobytes()


def test_a_publishers_file_has_only_blocks_once_it_is_closed():
    with publishing(record="r") as pub:
        for step in range(100):
            pub.scalar("x", step / 4, step)
            assert pub.flush(30)
        assert sum(each.header.is_loose for each in every_chunk_of(only_file("r"))) > 90
    headers = [each.header for each in every_chunk_of(only_file("r"))]
    assert not any(each.is_loose for each in headers)
    assert any((each.codec, each.raw_bytes) == (COLUMNS, 2400) for each in headers)


def test_an_idle_job_is_heard_and_its_file_is_only_appended_to():
    with publishing(record="r", system=False, stacks=False) as pub:
        pub.scalar("x", 1)
        wait_until(lambda: pub.flush(30) and plotcast.runs("r")[0].provenance.get("python"))
        assert pub.flush(30)

        def heard():
            return read_overview(str(only_file("r")), Limits()).last_heard

        before, first = only_file("r").read_bytes(), heard()
        wait_until(lambda: heard() > first + 2)
        assert only_file("r").read_bytes().startswith(before)
        assert plotcast.load("r").status().last_heard > first + 2


@pytest.mark.parametrize("is_sampled", [False, True], ids=["heartbeats", "stack samples"])
def test_an_idle_day_leaves_the_file_small(is_sampled):
    job, sizes = Job(0), []
    job.log()
    job.write()
    for second in range(24 * 3600):
        presence = msgspec.structs.replace(
            job.presence, last_heard=job.presence.last_heard + second
        )
        if is_sampled and second % 10 == 0:
            sampled = {"sample": Attribute(second, bytes(300))}
            job.presence = msgspec.structs.replace(job.presence, attributes=sampled)
            presence = msgspec.structs.replace(presence, attributes=sampled)
            job.file.writer.write_attributes(presence)
        job.file.write_heartbeat(presence)
        job.file.drop_waste(presence, math.inf)
        sizes.append(job.file.writer.size)
    assert max(sizes) < 40_000
    assert presence.last_heard - read_overview(str(job.path), Limits()).last_heard <= 3
    job.close()
    assert_has(job.path, job.logged)


def test_a_damaged_block_costs_only_itself(caplog):
    series = curves(names_of(3), 100_000, 0.01)
    path = Path(record("r", series, steps_per_write=10_000))
    blocks = [each for each in every_chunk_of(path) if each.header.codec == COLUMNS]
    header, meta = blocks[4]
    (part,) = meta.parts
    data = bytearray(path.read_bytes())
    data[header.body_offset + 99] ^= 1
    path.write_bytes(data)
    board, lost = plotcast.load(path), range(part.content.start, part.content.end)
    for name, points in series.items():
        kept = np.delete(points, lost) if name == part.tally.name else points
        assert board.series(name).values.tolist() == kept["value"].tolist()
        assert board.series(name).missing == len(points) - len(kept)
    assert f"it held {part.tally.name!r} at steps {lost[0]:,} to {lost[-1]:,}" in caplog.text
