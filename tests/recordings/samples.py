"""Recordings for tests."""

import contextlib
import os
import shutil
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from matplotlib.figure import Figure

import plotcast
from plotcast.limits import Limits
from plotcast.recordings.chunks import NO_BODY, START, Data, Status, pack
from plotcast.recordings.compaction import compact
from plotcast.recordings.places import files_of
from plotcast.recordings.read.overview import is_being_written, read_overview
from plotcast.recordings.read.reader import Reader
from plotcast.sources.live import local_publishers
from tests.cli.running import command
from tests.support import PATIENCE, ROOT, wait_until

FIXTURES = ROOT / "tests" / "fixtures"
FIXTURE, FIXTURE_2, FIXTURE_3 = (FIXTURES / f"format-{n}.plotcast" for n in (1, 2, 3))
# One line for a job's script. It does what `closing_patiently` does, also for `os._exit`.
PATIENT_CLOSE = (
    "import plotcast.publisher.lifecycle as lifecycle, plotcast.publisher.sending.sender as sender"
    f"; lifecycle.CLOSE_SECONDS = sender.CLOSE_SECONDS = {PATIENCE}\n"
)


def closing_patiently():
    """Closing gives up after 2 s, and stops sealing even sooner. A busy machine may take longer."""
    return mock.patch("plotcast.publisher.sending.sender.CLOSE_SECONDS", PATIENCE)


@pytest.fixture
def patient_close():
    with closing_patiently():
        yield


@contextlib.contextmanager
def publishing(*arguments, **options):
    """A Publisher whose block ends only when it has delivered all, and has let go of its file.

    Closing alone waits at most 2 s, which a busy machine may not keep to. The next Publisher would
    then take this one for a sibling and not resume it, and a reader would find an open file.
    """
    with contextlib.ExitStack() as until_closed, plotcast.Publisher(*arguments, **options) as pub:
        yield pub
        assert pub.flush(PATIENCE)
        until_closed.enter_context(closing_patiently())
        identity = pub._core.sender.identity
        (entry,) = (entry for entry in local_publishers() if entry.id == identity.id)
    directory = entry.membership.recording
    wait_until(lambda: identity.id not in [entry.id for entry in local_publishers()])
    wait_until(
        lambda: not (directory and any(map(is_being_written, files_of(directory, identity))))
    )


def log(name="job", values=(1,), **options):
    """Logs a whole run of the scalar x, and returns its id."""
    with publishing(name, **options) as pub:
        for step, value in enumerate(values):
            pub.scalar("x", value, step)
    return pub.id


def view(*arguments, status=0):
    """Runs `plotcast view` in this process, without its wait for another job after the last."""
    with mock.patch("plotcast.viewer.main_loop.LINGER_SECONDS", 0.1):
        return command("view", *arguments, status=status)


def frame(step, side=4):
    return np.arange(side * side, dtype=np.float32).reshape(side, side) + step


def record_small(directory="small", steps=6):
    """Several chunks of each sort. Returns the file."""
    with publishing("small", record=directory) as pub:
        for step in range(steps):
            pub.scalars({"loss": 1 / (step + 1), "acc": step / 10}, step)
            pub.matrix("m", frame(step), step)
            pub.text("t", f"entry {step}", step)
            assert pub.flush(30)
    return only_file(directory)


def record_every_kind(directory):
    """What the fixture holds, and the kinds that came after it."""
    with publishing("fixture", worker="0", record=directory) as pub:
        pub.style("loss", yscale="log")
        for step in range(300):
            pub.scalar("loss", 1 / (step + 1), step)
        pub.scalar("损失", np.inf, 2**62)
        for step in range(70):  # more than one table covers
            pub.matrix("matrix", [[step]], step, rows=["r"])
        pub.histogram("histogram", counts=[1, 2], edges=[0, 1, 2])
        pub.histograms("histograms", [[0, 8]])
        pub.image("image", np.full((2, 2, 3), 7, np.uint8), captions="c")
        pub.confusion("confusion", ["a", "b"], ["a", "a"])
        pub.curve("curve", [1, 2], {"line": [3, 4]})
        pub.scatter("scatter", [1], [2], color=["c"])
        pub.bars("bars", {"a": 1})
        pub.table("table", {"a": [1], "b": ["x"]})
        pub.tensors("tensors", {"w": [1, 3]})
        pub.text("text", "words")
        pub.figure("figure", Figure((12.8, 0.02), facecolor="red"))
        pub.plot("plot", print)
        pub.video("video", np.ones((30, 8, 8), np.uint8))
        pub.audio("audio", [0.5])
        pub.points("points", [[1, 2, 3]])
    return only_file(directory)


def only_file(directory):
    (path,) = Path(directory).rglob("*.plotcast")
    return path


def chunks_of(path):
    def refuse(error):
        raise error

    with Reader(str(path), Limits()) as reader:
        return list(reader.walk(len(START), refuse))


def every_chunk_of(path):
    """Also the loose ones that have been sealed."""
    with Reader(str(path), Limits()) as reader:
        found = [reader.chunk_at(len(START))]
        while found[-1].header.end < reader.size:
            found.append(reader.chunk_at(found[-1].header.end))
    return found


def chunk_with(path, name):
    """The first that has values of that plot."""
    data = (each for each in chunks_of(path) if isinstance(each.meta, Data))
    return next(each for each in data if any(p.tally.name == name for p in each.meta.parts))


def flip(path, offset, bits=0x10):
    data = bytearray(path.read_bytes())
    data[offset] ^= bits
    path.write_bytes(data)


def cut(path):
    """Takes a file's end away, as a full disk would that had just taken the last attributes.

    Whether a recorder writes those ahead of the end depends on its timing, so it is done here.
    """
    *_, before, (header, end) = every_chunk_of(path)
    os.truncate(path, header.offset)
    told = Status(end.time, attributes=end.attributes)
    with open(path, "ab") as file:
        file.writelines(pack(header.offset, before.header.checkpoint, told, NO_BODY))


def damage(path, name="x"):
    flip(Path(path), chunk_with(path, name).header.end - 1)


def compacted(path):
    """A copy of that file."""
    copy = Path(shutil.copy(path, "compacted.plotcast"))
    compact(read_overview(str(copy), Limits()), Limits())
    return copy
