"""Rows of many names, from the call to a viewer and the recording."""

import random
import threading
import time

import numpy as np
import pytest

import plotcast
from plotcast.limits import Limits
from plotcast.publisher.sending.outbox import Outbox
from plotcast.recordings.bundling import BundleParts
from tests.recordings.samples import chunks_of, only_file, publishing
from tests.support import PATIENCE, poll_until, python, run

NAMES = [f"layer{n}/norm" for n in range(300)]


def held(board, names):
    series = {name: board.series(name) for name in names}
    assert not any(own.missing for own in series.values())
    return {
        n: list(zip(s.steps.tolist(), s.values.tolist(), strict=True)) for n, s in series.items()
    }


def test_names_that_come_and_go_are_exact_in_the_viewer_and_the_file(sub):
    chance, logged = random.Random(0), {}
    with publishing(record="r") as pub:
        for turn in range(40):
            window = NAMES[turn * 4 : turn * 4 + 120]
            names = window if turn % 3 else chance.sample(window, 90)
            row, step = {name: chance.random() for name in names}, turn * 2 if turn % 5 else None
            if turn % 7:
                pub.scalars(row, step)
            for name, value in row.items():
                if not turn % 7:
                    pub.scalar(name, value, step)
                own = logged.setdefault(name, [])
                own.append((step if step is not None else own[-1][0] + 1 if own else 0, value))
            if turn % 4 == 0:
                pub.scalar(names[0], -1.0, 1000 + turn)
                logged[names[0]].append((1000 + turn, -1.0))
            assert turn % 2 or pub.flush(PATIENCE)
    assert held(poll_until(sub, lambda board: board.status().state == "finished"), logged) == logged
    assert held(plotcast.load("r"), logged) == logged
    parts = [getattr(meta, "parts", None) for _, meta in chunks_of(only_file("r"))]
    assert any(isinstance(own, BundleParts) for own in parts)


def test_threads_that_log_rows_and_single_points_at_once_lose_nothing():
    def rows(names):
        for step in range(60):
            pub.scalars(dict.fromkeys(names, float(step)), step)

    def singles():
        for step in range(20_000):
            pub.scalar("single", step, step)

    with publishing(record="r") as pub:
        threads = [threading.Thread(target=rows, args=(NAMES[n::3],)) for n in range(3)]
        for thread in (threads := [*threads, threading.Thread(target=singles)]):
            thread.start()
        for thread in threads:
            thread.join()
    board = plotcast.load("r")
    assert held(board, NAMES) == {name: [(step, step) for step in range(60)] for name in NAMES}
    assert np.array_equal(board.series("single").values, np.arange(20_000))


def test_a_kill_loses_no_row_whose_call_had_returned(sub):
    job = """
        pub, names = plotcast.Publisher(), [f"layer{n}/norm" for n in range(300)]
        for step in range(50):
            pub.scalars({name: step + n / 1000 for n, name in enumerate(names)})
            assert step != 20 or pub.flush(30)
        os.kill(os.getpid(), 9)
    """
    assert run(python(job)).returncode == -9
    logged = {name: [(s, s + n / 1000) for s in range(50)] for n, name in enumerate(NAMES)}
    assert held(poll_until(sub, lambda board: board.status().state == "dead"), NAMES) == logged
    assert held(plotcast.load("plotcast-runs"), NAMES) == logged


@pytest.mark.parametrize(
    ("names", "values"),
    [
        (["a", ""], [1, 2]),
        (["a", 7], [1, 2]),
        (["a", ["b"]], [1, 2]),
        (["a", "\ud800"], [1, 2]),
        (["a", "b"], [1, 10**400]),
        (list("abcdef"), [1] * 6),
        (["a"] * 11, [1] * 11),
    ],
    ids=["empty", "number", "list", "surrogate", "huge", "too many names", "queue full"],
)
def test_a_row_that_cannot_be_taken_whole_leaves_no_trace(names, values):
    outbox = Outbox(Limits(plots=5, queue_bytes=240), lambda: None)
    assert not outbox.put_row(names, values, 0, time.time())
    assert (outbox.take(), outbox.has_logged) == ([], False)
    assert outbox.put_row(["a", "b"], [1, 2], 0, time.time())
    assert [points.tally.name for points in outbox.take()] == ["a", "b"]
