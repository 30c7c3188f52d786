"""How each tool logs, and how another process learns that a point is there.

A tool is imported only in its own environment. Each is set up as fast as its documented options
allow, and stores to the local disk.
"""

import contextlib
import sqlite3
import struct
from collections.abc import Iterator
from pathlib import Path
from time import monotonic, sleep

import numpy as np

BINS = 64
_PATIENCE = 30
Sighting = tuple[float, int | None]
"""When, and how many points were readable then; None if only that something new was."""


def _changes(directory: Path) -> Iterator[None]:
    """Yields once at the start, and then as soon as a file there is written to."""
    from inotify_simple import INotify, flags

    with INotify() as watcher:
        watcher.add_watch(directory, flags.MODIFY | flags.CREATE)
        yield
        while watcher.read(timeout=_PATIENCE * 1000):
            yield


class Plotcast:
    def __init__(self, directory: Path, low_delay: bool) -> None:
        import plotcast

        self._pub = plotcast.Publisher("peers", record=directory, strict=True)
        self.scalar, self.image = self._pub.scalar, self._pub.image
        self.matrix, self.histogram = self._pub.matrix, self._pub.histogram
        self.close = self._pub.close

    def flush(self) -> None:
        if not self._pub.flush(_PATIENCE):
            raise RuntimeError(f"not everything was stored: {self._pub.stats()}")

    @staticmethod
    def follow(directory: Path) -> Iterator[Sighting]:
        import plotcast

        with plotcast.Subscriber("peers") as sub:
            yield monotonic(), 0
            while sub.poll(_PATIENCE):
                with contextlib.suppress(KeyError):
                    count = len(sub.board.series("loss"))
                    yield monotonic(), count


class TensorboardX:
    def __init__(self, directory: Path, low_delay: bool) -> None:
        import tensorboardX

        # With the default queue of 10, calls would wait for its thread.
        self._writer = tensorboardX.SummaryWriter(
            str(directory), max_queue=30_000, flush_secs=1 if low_delay else 120
        )
        self.scalar, self.flush = self._writer.add_scalar, self._writer.flush
        self.close = self._writer.close

    def image(self, name: str, pixels: np.ndarray, step: int) -> None:
        self._writer.add_image(name, pixels, step, dataformats="HWC")

    def matrix(self, name: str, values: np.ndarray, step: int) -> None:
        self._writer.add_image(name, values, step, dataformats="HW")

    def histogram(self, name: str, values: np.ndarray, step: int) -> None:
        self._writer.add_histogram(name, values, step, bins=BINS)

    @staticmethod
    def follow(directory: Path) -> Iterator[Sighting]:
        for _ in _changes(directory):
            data = b"".join(path.read_bytes() for path in directory.glob("*tfevents*"))
            offset, records = 0, 0
            while offset + 8 <= len(data):
                offset += 16 + struct.unpack_from("<Q", data, offset)[0]
                records += offset <= len(data)
            yield monotonic(), max(0, records - 1)  # the first is the file's version


class Rerun:
    def __init__(self, directory: Path, low_delay: bool) -> None:
        import rerun

        batching = rerun.ChunkBatcherConfig
        config = batching.LOW_LATENCY() if low_delay else batching.DEFAULT()
        self._rerun, self._stream = rerun, rerun.RecordingStream("peers", batcher_config=config)
        self._stream.save(directory / "peers.rrd")
        self.flush, self.close = self._stream.flush, self._stream.disconnect

    def scalar(self, name: str, value: float, step: int) -> None:
        self._log(name, self._rerun.Scalars(value), step)

    def image(self, name: str, pixels: np.ndarray, step: int) -> None:
        self._log(name, self._rerun.Image(pixels), step)

    matrix = image

    def histogram(self, name: str, values: np.ndarray, step: int) -> None:
        self._log(name, self._rerun.BarChart(np.histogram(values, BINS)[0]), step)

    def _log(self, name: str, archetype: object, step: int) -> None:
        self._stream.set_time("step", sequence=step)
        self._stream.log(name, archetype)

    @staticmethod
    def follow(directory: Path) -> Iterator[Sighting]:
        for _ in _changes(directory):
            yield monotonic(), None


class Trackio:
    def __init__(self, directory: Path, low_delay: bool) -> None:
        import trackio

        self._trackio = trackio
        self._run = trackio.init(
            "peers", embed=False, auto_log_gpu=False, auto_log_cpu=False, capture_console=False
        )
        self.close = trackio.finish

    def scalar(self, name: str, value: float, step: int) -> None:
        self._run.log({name: value}, step)

    def image(self, name: str, pixels: np.ndarray, step: int) -> None:
        self._run.log({name: self._trackio.Image(pixels)}, step)

    def matrix(self, name: str, values: np.ndarray, step: int) -> None:
        self.image(name, (values * 255).astype(np.uint8), step)

    def histogram(self, name: str, values: np.ndarray, step: int) -> None:
        self._run.log(
            {name: self._trackio.Histogram(np_histogram=np.histogram(values, BINS))}, step
        )

    flush = None
    """It has none; only `finish` writes at once."""

    @staticmethod
    def follow(directory: Path) -> Iterator[Sighting]:
        """A commit shows only after its last write, so this asks every 2 ms instead."""
        told = None
        for _ in range(_PATIENCE * 500):
            sleep(0.002)
            count = 0
            address = f"file:{directory}/peers.db?mode=ro"
            with contextlib.suppress(sqlite3.Error):
                with contextlib.closing(sqlite3.connect(address, uri=True)) as database:
                    (count,) = database.execute("SELECT count(*) FROM metrics").fetchone()
            if count != told:
                yield monotonic(), (told := count)


TOOLS = {"plotcast": Plotcast, "tensorboardX": TensorboardX, "rerun": Rerun, "trackio": Trackio}
