import os
import signal
import time

import pytest

import plotcast
from plotcast.analysis.diagnosis.health import assess
from tests.support import python, set_clock, wait_until


@pytest.fixture(autouse=True)
def without_stacks(runtime, monkeypatch):
    monkeypatch.setenv("PLOTCAST_STACKS", "0")


def test_slow_and_stalled_workers_stand_out(monkeypatch, pub, worker, panels, draw):
    now = time.time()
    # Seconds per step, and how long ago the last step was.
    cases = [(pub, 0.5, 0), (worker(1), 0.55, 0), (worker(2), 2, 0), (worker(3), 0.5, 100)]
    for each, pace, ago in cases:
        for step in range(0, 100, 2):
            set_clock(monkeypatch, lambda t=now - ago - (98 - step) * pace: t)
            each.scalar("loss", 1, step)
    health = panels().health()
    assert [each.condition for each in health] == ["live", "live", "live", "stalled"]
    assert [each.seconds_per_step for each in health] == pytest.approx([0.5, 0.55, 2, 0.5])
    texts = draw("workers", 700).texts
    assert {"1 in trouble", "98", "1.82", "550 ms", "live, 4.0× slower"} <= set(texts)
    assert {str(os.getpid()), os.uname().nodename} <= set(texts)
    assert any(text.startswith("stalled since") for text in texts[: texts.index("live")])


def test_a_worker_that_always_pauses_for_long_is_not_stalled(monkeypatch, pub, panels):
    now = time.time()
    for step in range(3):
        set_clock(monkeypatch, lambda t=now - (2 - step) * 600: t)
        pub.scalar("loss", 1)
    catalog = panels().catalog
    assert [assess(catalog, ["loss"], now + later)[0].condition for later in (900, 2000)] == [
        "live",
        "stalled",
    ]


def test_finished_and_dead_workers_are_told_apart(pub, start, panels, draw):
    code = "p = plotcast.Publisher('test', worker=1); p.scalar('x', 1); p.flush(); print(); input()"
    job = start(python(code))
    job.stdout.readline()
    pub.close()
    job.send_signal(signal.SIGKILL)
    wait_until(lambda: [each.condition for each in panels().health()] == ["finished", "dead"])
    assert {"finished", "dead", "1 in trouble"} <= set(draw("workers").texts)


def test_a_sweeps_legend_keeps_what_tells_runs_apart_and_superseded_points_are_counted(draw):
    for lr in (0.01, 0.1):
        for seed in (0, 1):
            config = {"optimizer": {"lr": lr}, "seed": seed}
            with plotcast.Publisher("a rather long name", config=config) as run:
                run.scalars({"x": 1}, 0)
                run.scalars({"x": 1}, 1)
    with plotcast.Publisher("a rather long name", id=run.id) as run:
        run.scalar("x", 2, 1)
    wanted = {f"lr={lr} seed={seed}" for lr in (0.01, 0.1) for seed in (0, 1)}
    assert {*wanted, "1 superseded"} <= set(draw("x").texts)


def test_a_dead_worker_comes_first_and_a_slow_one_is_no_straggler(
    monkeypatch, pub, worker, start, panels, draw
):
    now = time.time()
    for each, pace in ((pub, 0.01), (worker(1), 0.01), (worker(2), 0.1), (worker(3), 5)):
        for step in range(3):
            set_clock(monkeypatch, lambda t=now - (2 - step) * pace: t)
            each.scalar("loss", 1, step)
    start(python("p = plotcast.Publisher('test', worker=4); p.flush(); os.kill(os.getpid(), 9)"))
    conditions = ["live", "live", "live", "live", "dead"]
    wait_until(lambda: [each.condition for each in panels().health()] == conditions)
    texts = draw("workers", 500).texts
    assert texts.index("dead") < texts.index("live")


def test_a_worker_of_unknown_outcome_is_not_shown_as_finished(pub, panels):
    assert pub.flush(30)  # Runs are listed in the order of their arrival.
    plotcast.Publisher("left open").scalar("x", 1)
    wait_until(lambda: [each.condition for each in panels().health()] == ["live", "ended"])
