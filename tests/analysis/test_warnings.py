"""Warnings from curves, and how every front shows a warning without failing for it."""

import collections
import json
import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import plotcast
from plotcast.analysis.diagnosis import slowdown
from plotcast.analysis.diagnosis.divergence import lasting_rise
from plotcast.analysis.diagnosis.slowdown import lasting_slowdown
from plotcast.analysis.profile.breakdown import Breakdown, Frame
from plotcast.plots.series import POINT
from plotcast.recordings.read.sealed import SealedPlots
from plotcast.viewer.dashboard.header import banner_lines
from plotcast.viewer.state.panels import Panels
from tests.analysis.courses import losses, points_of, step_times
from tests.cli.running import command
from tests.support import summary_of

BLOWN_UP = [3.9] * 60 + [156.0] * 40
HEADLINE = "loss blew up at step 60"
DETAIL = "it went from 3.9 to 156, and has stayed up for 39 steps"


def log(name="loss", values=BLOWN_UP, **others):
    with plotcast.Publisher("job") as pub:
        for step, value in enumerate(values):
            pub.scalars({name: value, **others}, step)
    return plotcast.runs()[-1]


def prefixes(points, count=20):
    return (points[:end] for end in range(len(points), 0, -1 - len(points) // count))


@pytest.mark.parametrize("every", [1, 10, 50])
@pytest.mark.parametrize("seed", range(3))
def test_only_a_loss_that_stays_far_up_has_diverged(seed, every):
    healthy, faulty, at = losses(np.random.default_rng(seed))
    for name, values in healthy.items():
        points = points_of(values, every=every)
        assert not lasting_rise(points, has_ended=True), name
        assert not any(lasting_rise(part, has_ended=False) for part in prefixes(points)), name
    for name in ("jump", "explosion", *["collapse"] * (every < 50)):
        rise = lasting_rise(points_of(faulty[name], every=every), has_ended=False)
        assert abs(rise.step - at) <= 25 + every, name


@pytest.mark.parametrize("seed", range(3))
def test_pauses_bursts_and_a_slow_start_are_no_slowdown(seed):
    for name, seconds in step_times(np.random.default_rng(seed)).items():
        assert not any(map(lasting_slowdown, prefixes(points_of(seconds=seconds), 8))), name


@pytest.mark.parametrize("before", [25, 600, 86_400])
@pytest.mark.parametrize("every", [1, 20])
def test_a_fifth_more_time_is_found_within_a_minute_however_old_the_job_is(before, every):
    seconds = 0.1 * np.random.default_rng(0).lognormal(0, 0.1, 10 * before + 500)
    seconds[10 * before :] *= 1.2
    seconds[199::200] += 3  # validation
    change = lasting_slowdown(points_of(seconds=seconds, every=every))
    assert abs(change.step - 10 * before) <= 10 + 2 * every
    assert change.after / change.before == pytest.approx(1.2, abs=0.04)


def test_a_blow_up_that_was_told_stays_while_the_loss_is_far_up():
    learning, blown = 0.3 + 2 * np.exp(-np.arange(300) / 20), [np.full(40, 600.0), np.full(90, 60)]
    points = points_of(seconds=np.full(430, 0.1))
    points["value"] = np.concatenate([learning, *blown])
    rises = [lasting_rise(points[:count], has_ended=False) for count in range(332, 430)]
    assert {rise and rise.step for rise in rises} == {300}


def test_a_blow_up_that_was_told_stays_if_the_loss_is_logged_every_tenth_step():
    learning, blown = 0.3 + 2 * np.exp(-np.arange(300) / 20), np.repeat([600.0, 60.0], [150, 250])
    points = points_of(seconds=np.full(700, 0.1))
    points["value"] = np.concatenate([learning, blown])
    rises = [lasting_rise(points[:count:10], has_ended=False) for count in range(420, 700, 10)]
    assert {rise and rise.step for rise in rises} == {300}


def test_a_slowdown_that_has_passed_is_none():
    seconds = np.repeat([0.1, 0.2, 0.1], [600, 600, 400])
    assert lasting_slowdown(points_of(seconds=seconds[:1200])).step == 599
    assert not lasting_slowdown(points_of(seconds=seconds))


@given(
    st.lists(st.tuples(st.integers(-(2**63), 2**63 - 1), st.floats(), st.floats())), st.booleans()
)
def test_any_points_can_be_looked_at(rows, is_sorted):
    points = np.array(rows * 8, POINT)
    for field in POINT.names if is_sorted else ():
        points[field].sort()
    rise, change = lasting_rise(points, has_ended=True), lasting_slowdown(points)
    assert rise is None or rise.after > rise.before
    assert change is None or change.after > change.before


@pytest.mark.parametrize(
    ("name", "others", "is_warned"),
    [
        ("train/loss", {"lr": 1}, True),
        ("CrossEntropyLoss", {}, True),
        ("val_loss", {}, True),
        ("val_loss", {"train_loss": 1}, False),
        ("kl_loss", {}, False),
        ("loss_scale", {}, False),
        ("grad_norm", {}, False),
        ("lossG", {"lossD": 1}, False),
        ("losses/value_loss", {}, False),
        ("loss", {"rollout/ep_rew_mean": 1}, False),
    ],
)
def test_the_names_say_which_series_is_the_loss(name, others, is_warned):
    assert [warning.kind for warning in log(name, **others).warnings] == ["divergence"] * is_warned


def test_a_warning_shows_below_the_findings_in_every_front(sub):
    with plotcast.Publisher("job") as pub:
        for step, value in enumerate(BLOWN_UP):
            pub.scalar("loss", value, step)
        assert pub.flush(30)
        sub.poll()
        assert [warning.headline for warning in sub.board.warnings()] == [HEADLINE]
        assert plotcast.runs()[0].warnings == sub.board.warnings()
        pub.alert("look")
    run = plotcast.runs()[0]
    (warning,) = run.warnings
    assert (warning.step, warning.worker, warning.text) == (60, "0", f"{HEADLINE}\n{DETAIL}")
    assert command("why", status=1).stdout == f"{run.findings[0].report}\n{warning.report}\n"
    assert command("status").stdout.splitlines()[-2] == f"  warning: {HEADLINE}: {DETAIL}"
    (status,) = json.loads(command("status", "--json").stdout)["runs"]
    assert [(found["kind"], found["step"]) for found in status["warnings"]] == [("divergence", 60)]
    panels = Panels(run.load()._catalog)
    panels.refresh()
    assert banner_lines(panels)[-1].text == f"warning: {HEADLINE}: {DETAIL}"
    command("check", "--check", "finished", "--out", "out")
    assert summary_of("out")["warnings"] == [json.loads(json.dumps(warning.to_json()))]
    assert HEADLINE in Path("out/checks.md").read_text()
    command("export", "--out", "report.html")
    assert HEADLINE in Path("report.html").read_text()


def test_a_warning_fails_only_a_check_that_names_warnings():
    log()
    log(values=[1.0] * 100)
    assert json.loads(command("why", "--json").stdout) == []
    assert HEADLINE in command("why").stdout
    command("check", "--check", "healthy", "--strict")
    command("check", "--check", "warnings == 0", status=1)
    assert [len(run.warnings) for run in plotcast.runs(where="warnings < 2")] == [1, 0]
    assert len(plotcast.runs(where="warnings > 0")) == 1


def test_a_table_reads_no_series_for_warnings(monkeypatch):
    log()
    read, original = [], SealedPlots.read
    monkeypatch.setattr(SealedPlots, "read", lambda *a: read.append(a[1]) or original(*a))
    command("runs")
    command("runs", "--json")
    assert not read
    command("runs", "--columns", "warnings")
    assert "loss" in read


def test_an_imported_log_gets_the_warnings_that_its_curves_give():
    times = 1.7e9 + np.repeat([1.0, 1.5], 100).cumsum()
    rows = [f"{step},{2 if step < 150 else 90},{times[step]}" for step in range(200)]
    Path("metrics.csv").write_text("\n".join(["step,loss,timestamp", *rows]))
    assert [warning.text for warning in plotcast.runs("metrics.csv")[0].warnings] == [
        "loss blew up at step 150\nit went from 2 to 90, and has stayed up for 49 steps",
        "50% slower since step 99\na step takes 1.5 s, and took 1 s",
    ]


@pytest.mark.parametrize(("other", "kinds"), [("x", ["slowdown"]), ("loss", [])])
def test_a_job_that_begins_to_learn_has_not_slowed_down(other, kinds):
    times = 1.7e9 + np.repeat([1.0, 2.0], [150, 50]).cumsum()
    rows = [f"{step},1,{'' if step < 150 else 1},{times[step]}" for step in range(200)]
    Path("metrics.csv").write_text("\n".join([f"step,score,{other},timestamp", *rows]))
    assert [warning.kind for warning in plotcast.runs("metrics.csv")[0].warnings] == kinds


@pytest.mark.parametrize("points_a_step", [1, 4, 16])
def test_the_pace_is_that_of_whole_steps_though_each_has_several_points(points_a_step):
    points = points_of(seconds=np.repeat([0.8, 1.2], 100 * points_a_step) / points_a_step)
    points["step"] //= points_a_step
    change = lasting_slowdown(points)
    assert (change.step, change.before, change.after) == pytest.approx((99, 0.8, 1.2))


def test_another_runs_many_names_hide_no_warning():
    times = 1.7e9 + np.repeat([1.0, 2.0], [150, 80]).cumsum()
    tables = {
        "a": ["step," + ",".join(f"grad{n}" for n in range(70)), "0" + ",1" * 70],
        "b": ["step,nll,timestamp", *(f"{step},1,{time}" for step, time in enumerate(times))],
    }
    for name, rows in tables.items():
        Path("logs", name).mkdir(parents=True)
        Path("logs", name, "metrics.csv").write_text("\n".join(rows))
    os.utime("logs/a/metrics.csv", (1e9, 1e9))
    warned = {run.name: [warning.kind for warning in run.warnings] for run in plotcast.runs("logs")}
    assert warned == {"a": [], "b": ["slowdown"]}


def stretch_of(rng, seconds, loads):
    """Returns the profiles of synchronous ranks, whose line 3 costs each so many seconds a step."""
    count = 5 * seconds
    own = np.array(loads) * rng.lognormal(0, 0.2, (count, len(loads)))
    steps = own.max(axis=1) + 0.08
    moments, found = rng.random(count) * steps, []
    for costs in own.T:
        stacks = collections.defaultdict(lambda: np.zeros(8))
        for number, (moment, cost) in enumerate(zip(moments, costs, strict=True)):
            stack = (Frame("o", 3 if moment < cost else 5, "train", "/train.py"),)
            if moment < cost:
                stack += (Frame("l", 1, "ab"[int(moment < cost / 2)], "numpy/core.py"),)
            elif moment > cost + 0.08:
                stack += (Frame("w", 0, "ranks", ""),)
            stacks[stack][number * 8 // count] += 0.2
        found.append(Breakdown(stacks, np.full(8, seconds / steps.mean() / 8), (count, 0), 1))
    return found


@pytest.mark.parametrize(("loads", "slow"), [([0.05] * 4, "0123"), ([0.02, 0.05, 0.02, 0.02], "1")])
def test_a_slowdown_is_blamed_on_just_the_ranks_that_have_it(loads, slow):
    blamed = []
    for rng in map(np.random.default_rng, range(30)):
        pairs = zip(stretch_of(rng, 30, [0.02] * 4), stretch_of(rng, 50, loads), strict=True)
        stretches = dict(zip("0123", pairs, strict=True))
        paces = [part.seconds_per_step for part in stretches["0"]]
        if costlier := slowdown._costlier_lines(stretches, slowdown.Change(1, 30, *paces, 0)):
            main = max(costlier.values(), key=lambda found: found.extra)
            blamed.append("".join(slowdown._causes(main, costlier, stretches)))
    assert len(blamed) >= 15
    assert set(blamed) == {slow}
