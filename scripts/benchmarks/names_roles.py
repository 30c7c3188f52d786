"""The processes of `names.py`: a job that logs rows with one tool, and those that check them.

Each runs in its tool's environment, in an empty directory, and prints a line of JSON.
"""

import atexit
import contextlib
import json
import os
import sqlite3
import struct
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from statistics import median
from time import monotonic, perf_counter, process_time, sleep, thread_time
from typing import Any

import numpy as np

RUN = "bench"
_STATISTICS = ("grad_norm", "weight_norm", "update_ratio", "mean", "std")
_POOL, _MOST_STEPS = 2**23, 2**16
_PATIENCE_SECONDS = 120

Row = dict[str, float]
Logger = tuple[Callable[[Row, int], object], Callable[[], object]]
"""A function that logs a row at a step, and one that ends the run."""


class Table:
    """Seeded float32 noise, which can be made again by row or by column."""

    def __init__(self, width: int) -> None:
        generator = np.random.default_rng(0)
        self._pool = generator.random(_POOL + width, np.float32)
        self._starts = generator.integers(_POOL, size=_MOST_STEPS)
        self._layers = [f"layer{number}/" for number in range(width // len(_STATISTICS))]
        self.names = self.new_names()

    def new_names(self) -> list[str]:
        """Returns new strings, as a job has that formats its names at every step."""
        return [layer + statistic for layer in self._layers for statistic in _STATISTICS]

    def row(self, step: int, names: list[str]) -> Row:
        start = self._starts[step]
        return dict(zip(names, self._pool[start : start + len(names)].tolist(), strict=True))

    def column(self, number: int, steps: np.ndarray) -> np.ndarray:
        return self._pool[self._starts[steps] + number]


def _one_by_one(call: Callable[[str, float, int], object]) -> Callable[[Row, int], None]:
    def log(row: Row, step: int) -> None:
        for name, value in row.items():
            call(name, value, step)

    return log


def _logger(way: str) -> Logger:
    """Our runs are left to the exit, which has the least time for them."""
    if way == "trackio":
        import trackio

        quiet = {"auto_log_gpu": False, "auto_log_cpu": False, "capture_console": False}
        return trackio.init(RUN, embed=False, **quiet).log, trackio.finish
    if way == "wandb":
        import wandb

        wandb.init(project=RUN, settings=wandb.Settings(x_disable_stats=True, console="off"))
        return wandb.log, wandb.finish
    if way == "wandb.log":
        from plotcast.integrations import wandb

        wandb.init(project=RUN)
        return wandb.log, lambda: None
    if way == "add_scalar":
        from plotcast.integrations.tensorboard import SummaryWriter

        return _one_by_one(SummaryWriter(RUN).add_scalar), lambda: None
    import plotcast

    pub = plotcast.Publisher(RUN)
    return {"scalars": pub.scalars, "scalar": _one_by_one(pub.scalar)}[way], lambda: None


def _cpu_seconds() -> float:
    """Returns the CPU time of this process and its children, such as W&B's service."""
    times, ticks = os.times(), 0
    for children in Path("/proc/self/task").glob("*/children"):
        with contextlib.suppress(OSError):  # The thread or the child has just ended.
            for pid in children.read_text().split():
                fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
                ticks += sum(map(int, fields[11:15]))
    ended = times.children_user + times.children_system
    return process_time() + ended + ticks / os.sysconf("SC_CLK_TCK")


def _memory() -> int:
    """Returns the bytes of this process's own memory, and of its journal."""
    status = Path("/proc/self/status").read_text()
    total = int(status.partition("RssAnon:")[2].split()[0]) * 1024
    for folder, _, files in os.walk(os.environ["PLOTCAST_SHM_DIR"]):
        for file in files:
            with contextlib.suppress(OSError):
                total += os.stat(os.path.join(folder, file)).st_blocks * 512
    return total


class Job:
    """Logs a row every `period` seconds from the moment that it reads, and reports as it exits."""

    def __init__(self, way: str, width: int, period: float) -> None:
        # Exit handlers run in reverse, so this one comes after those of the tool.
        atexit.register(self._report)
        self._table, self._period = Table(width), period
        self._log, self._finish = _logger(way)
        self._calls: list[float] = []
        self._calls_cpu: list[float] = []
        self._memory: list[int] = []
        print("ready", flush=True)
        self._start = float(input())
        self._not_the_tools = _cpu_seconds()

    def paced(self, steps: int) -> None:
        for step in range(steps):
            self._step(step, self._table.new_names)
        self._end()

    def flood(self, seconds: int) -> None:
        while (elapsed := monotonic() - self._start) < seconds:
            self._step(len(self._calls), lambda: self._table.names)
            if elapsed > len(self._memory) / 4:
                self._memory.append(_memory())
        self._end()

    def _step(self, step: int, names: Callable[[], list[str]]) -> None:
        sleep(max(0, self._start + step * self._period - monotonic()))
        before = thread_time()
        self._row = self._table.row(step, names())  # This also frees the last row.
        built, started = thread_time(), perf_counter()
        self._log(self._row, step)
        self._calls.append(perf_counter() - started)
        self._calls_cpu.append(thread_time() - built)
        self._not_the_tools += built - before

    def _end(self) -> None:
        self._last_call = monotonic()
        self._finish()

    def _report(self) -> None:
        figures = {
            "steps": len(self._calls),
            "cpu": _cpu_seconds() - self._not_the_tools,
            "call": median(self._calls),
            "call_cpu": median(self._calls_cpu),
            "longest_call": max(self._calls),
            "seconds": self._last_call - self._start,
            "exit": monotonic() - self._last_call,
            "memory": self._memory,
        }
        print("\n" + json.dumps(figures), flush=True)


def _exact_on_board(board: Any, table: Table, steps: int) -> int:
    """Counts the points of the series that are in order and have nothing but logged values."""
    count = 0
    for number, name in enumerate(table.names):
        with contextlib.suppress(KeyError):
            series = board.series(name)
            if (np.diff(series.steps, prepend=-1, append=steps) > 0).all():
                count += int((series.values == table.column(number, series.steps)).sum())
    return count


def _exact_in_rows(rows: Iterable[tuple[int, Row]], table: Table) -> int:
    by_step = dict(rows)
    return sum(
        len(row.items() & table.row(step, table.names).items()) for step, row in by_step.items()
    )


def _trackio_rows() -> Iterator[tuple[int, Row]]:
    with contextlib.closing(sqlite3.connect(f"{RUN}.db")) as database:
        for step, text in database.execute("SELECT step, metrics FROM metrics"):
            yield step, json.loads(text)


def _wandb_rows() -> Iterator[tuple[int, Row]]:
    """W&B has no reader for its offline file, which is a LevelDB log of protocol buffers."""
    from wandb.proto.wandb_internal_pb2 import Record

    block, header, last_pieces = 32768, struct.Struct("<IHB"), (1, 4)
    data = next(Path("wandb").glob("offline-*/*.wandb")).read_bytes()
    offset, pieces = header.size, []  # The file's own header is as long as a piece's.
    while offset < len(data):
        if -offset % block < header.size:
            offset += -offset % block
        _, length, kind = header.unpack_from(data, offset)
        offset += header.size + length
        pieces.append(data[offset - length : offset])
        if kind in last_pieces:
            items, pieces = Record.FromString(b"".join(pieces)).history.item, []
            row = {item.key or item.nested_key[0]: json.loads(item.value_json) for item in items}
            if row:
                yield row["_step"], row


def count_stored(way: str, width: int, steps: int) -> int:
    """Returns how many of the job's points its files hold exactly."""
    if read := {"trackio": _trackio_rows, "wandb": _wandb_rows}.get(way):
        return _exact_in_rows(read(), Table(width))
    import plotcast

    board = plotcast.load(".", limits=plotcast.Limits(history_bytes=2**40))
    return _exact_on_board(board, Table(width), steps)


def count_received(width: int, steps: int) -> int:
    """Follows the job as a viewer, and returns how many of its points arrived exactly."""
    import plotcast

    table = Table(width)
    with plotcast.Subscriber(RUN) as sub:
        print("ready", flush=True)
        while sub.poll(_PATIENCE_SECONDS):
            with contextlib.suppress(KeyError):
                if sub.board.latest(table.names[-1]).step == steps - 1:
                    break
        while sub.poll(1):
            pass
        return _exact_on_board(sub.board, table, steps)


def main(role: str, way: str, width: int, length: int, period: float) -> None:
    """`length` is a number of steps, or for a flood, of seconds."""
    if role == "stored":
        print(count_stored(way, width, length))
    elif role == "received":
        print(count_received(width, length))
    else:
        {"paced": Job.paced, "flood": Job.flood}[role](Job(way, width, period), length)


if __name__ == "__main__":
    main(*json.loads(sys.argv[1]))
