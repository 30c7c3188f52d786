"""Figures, ranks, differences and warnings, on jobs whose true costs are known."""

import json
import random
import time
import zlib
from pathlib import Path

import msgspec
import numpy as np
import pytest

import plotcast
from plotcast.analysis.profile import timeline as timelines
from plotcast.analysis.profile.breakdown import BLOCKS, Breakdown, Frame
from plotcast.analysis.profile.comparing import differences
from plotcast.publisher.monitor.profiling import StackCounter
from plotcast.sources.opening import open_archive
from plotcast.store.samples import Piece
from tests.analysis.profile.simulated import IDLE, calling, own, simulate, timeline, waits
from tests.cli.running import complaint_of, invoke

FORWARD, BACKWARD, AUGMENT = own(10), own(11), f"{own(9)}\n{own(88, 'augment', '/src/data.py')}"
DECODE, CROP = own(31, "decode", "/src/data.py"), own(32, "crop", "/src/data.py")
USUAL = {FORWARD: 0.03, BACKWARD: 0.07}


def only_run():
    [found] = plotcast.runs()
    return found


def holds(line, seconds):
    """Whether the truth is within twice the uncertainty, which fails once in 10,000 times."""
    return abs(line.seconds_per_step - seconds) <= 2 * line.seconds_per_step_error < 0.03


def test_each_range_of_steps_has_its_own_lines_and_the_start_is_no_step():
    simulate([USUAL] * 1500 + [USUAL | {AUGMENT: 0.15}] * 1000, start_up=100)
    run = only_run()
    early, late = run.profile(steps=(None, 1499)), run.profile(steps=range(1500, 2500))
    assert [(line.line, line.rank) for line in early] == [(11, 1), (10, 2)]
    assert (late[0].file, late[0].line, late[0].function) == (
        "/src/data.py",
        88,
        "augment",
    )
    assert all(map(holds, [*early, *late], [0.07, 0.03, 0.15, 0.07, 0.03]))
    assert sum(line.seconds_per_step for line in late) == pytest.approx(0.25, rel=0.01)
    assert {line.line for line in run.profile()} == {10, 11, 88}
    start = run.profile(steps=(None, 0))[0]
    assert (start.line, start.seconds_per_step, start.share > 0.99) == (1, None, True)


def test_a_job_without_steps_gets_shares_and_refuses_a_range():
    simulate([USUAL] * 1000, logs=False)
    top = only_run().profile()[0]
    assert (top.line, top.seconds_per_step, top.share) == (11, None, pytest.approx(0.7, abs=0.08))
    assert "MS A STEP" not in invoke("profile")
    assert "has logged no steps" in complaint_of("profile", "--steps", "1:2", status=2)


def test_lines_that_chance_could_swap_share_a_rank_and_rare_ones_have_none():
    step = {FORWARD: 0.1, BACKWARD: 0.101, own(12): 0.03}
    steps = [step] * 300 + [step | {own(13): 0.4}] + [step] * 5
    ids = [simulate(steps, seed=seed) for seed in range(20)]
    ranks = [{line.line: line.rank for line in run.profile()} for run in plotcast.runs()]
    right = {10: 1, 11: 1, 12: 3, 13: None}
    assert ranks.count(right) >= 19  # Two standard errors leave one chance in twenty.
    shown = invoke("profile", ids[ranks.index(right)])
    assert (shown.count("\n1="), "train.py:13" in shown) == (2, False)
    assert "in 1 other line: too few samples to rank" in shown


def test_a_wait_is_blamed_on_no_line_and_a_library_on_the_line_that_calls_it():
    linear = calling(FORWARD, "forward", "torch/nn/modules/linear.py")
    simulate([{waits(14, "device"): 0.1, waits(15, "ranks"): 0.05, linear: 0.02}] * 600)
    assert [(p.function, p.line, p.waits_for, list(p.calls)) for p in only_run().profile()] == [
        ("waiting for the device", None, "device", ["train, train.py:14"]),
        ("waiting for other ranks", None, "ranks", ["train, train.py:15"]),
        ("train", 10, None, ["linear.forward"]),
    ]


def test_a_rank_that_logs_nothing_keeps_step_and_all_give_their_mean():
    simulate([{FORWARD: 0.1}] * 600, id="both", worker=0)
    simulate([{BACKWARD: 0.1}] * 600, id="both", worker=1, logs=False)
    run = only_run()
    assert [(p.line, round(p.seconds_per_step, 3)) for p in run.profile(worker=1)] == [(11, 0.1)]
    assert [round(p.seconds_per_step, 2) for p in run.profile()] == [0.05, 0.05]
    with pytest.raises(KeyError, match="has no worker '2'; it has 0"):
        run.profile(worker=2)


def test_the_start_of_a_resumed_process_is_no_step(monkeypatch):
    simulate([USUAL] * 20, id="again", start_up=30)
    monkeypatch.setattr("time.time", lambda real=time.time: real() + 500)
    simulate([USUAL] * 300, id="again", start_up=30, first=20)
    assert {line.line for line in only_run().profile()} == {10, 11}
    assert timeline(only_run().id).of_steps().seconds_per_step == pytest.approx(0.1, rel=0.02)


def test_a_comparison_names_the_line_that_grew_and_follows_those_that_moved():
    before = timeline(simulate([USUAL | {own(12): 0.05}] * 1000)).of_steps()
    edited = {own(20): 0.03, own(21): 0.07, AUGMENT: 0.04}
    after = timeline(simulate([edited] * 1000, seed=1)).of_steps()
    found = differences(before, after, lambda file, line: (file, line + 10) if line < 12 else None)
    assert [(d.line.line, d.is_gone) for d in found] == [(88, False), (12, True)]
    assert all(
        abs(d.extra - true) < 2 * d.error for d, true in zip(found, (0.04, -0.05), strict=True)
    )
    assert len(differences(before, after)) == 6


def test_like_ranges_seldom_differ_and_one_checkpoint_makes_no_difference():
    step = {own(line): 0.002 * line for line in range(2, 12)}
    both = timeline(simulate([step] * 6500 + [step | {own(50): 15}] + [step] * 250))
    ranges = [both.of_steps(first, first + 200) for first in range(0, 6400, 200)]
    assert sum(bool(differences(a, b)) for a, b in zip(ranges[::2], ranges[1::2], strict=True)) <= 2
    saving = both.of_steps(6400, 6700)
    assert (saving.lines[0].line, differences(both.of_steps(0, 6000), saving)) == (50, [])


def test_a_loaders_line_is_named_only_if_the_step_waits_for_it():
    def loader(step):
        return [{DECODE: 1, IDLE: 9}, {DECODE: 9, IDLE: 1}, {DECODE: 1}][step // 1000]

    both = timeline(
        simulate([USUAL] * 2000 + [USUAL | {waits(8, "data"): 0.1}] * 1000, loader=loader)
    )
    first, second, third = (both.of_steps(step, step + 999) for step in (0, 1000, 2000))
    assert differences(first, second) == []
    assert [d.line.function for d in differences(second, third)] == ["decode", "waiting for data"]
    assert (holds(second.loader_lines[0], 0.09), len(second.loader_lines)) == (True, 1)


STARVED = USUAL | {waits(8, "data"): 0.1}


def test_a_starved_job_is_told_its_loaders_line():
    simulate([STARVED] * 600, loader=lambda _: {DECODE: 8, CROP: 2})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("plotcast.analysis.diagnosis.input_waits._SHORTEST_RUN_SECONDS", 0)
        [warning] = only_run().warnings
    assert (warning.kind, warning.file, warning.line) == ("input", "/src/data.py", 31)
    assert 40 <= int(warning.headline.removeprefix("waits for data ")[:2]) <= 60


@pytest.mark.parametrize(
    ("steps", "loader"),
    [
        ([STARVED] * 150 + [USUAL] * 900, {DECODE: 1}),  # A cache fills.
        (
            ([USUAL] * 300 + [{waits(8, "data"): 15}]) * 2 + [USUAL] * 100,
            {DECODE: 1},
        ),  # It validates.
        ([USUAL | {waits(8, "data"): 0.01}] * 900, {DECODE: 1}),
        ([STARVED] * 600, {DECODE: 1, IDLE: 9}),
        ([STARVED] * 600, None),  # The queue is no loader's.
    ],
)
def test_other_waits_are_no_cause_for_a_warning(steps, loader, monkeypatch):
    monkeypatch.setattr("plotcast.analysis.diagnosis.input_waits._SHORTEST_RUN_SECONDS", 0)
    simulate(steps, loader=loader and (lambda _: loader))
    assert [warning for warning in only_run().warnings if warning.kind == "input"] == []


def test_the_command_gives_the_same_lines_and_stacks_for_speedscope():
    simulate([USUAL | {AUGMENT: 0.1}] * 300, loader=lambda _: {DECODE: 1})
    listed = json.loads(invoke("profile", "job", "--steps", "100:", "--json", "--out", "p.json"))
    assert listed == msgspec.to_builtins(only_run().profile(steps=(100, None)))
    written = json.loads(Path("p.json").read_text())
    names = [frame["name"] for frame in written["shared"]["frames"]]
    main, loader = written["profiles"]
    weights = {
        tuple(names[n] for n in s): w for s, w in zip(main["samples"], main["weights"], strict=True)
    }
    assert weights["train:9", "augment:88"] / main["endValue"] == pytest.approx(listed[1]["share"])
    assert (loader["name"], main["endValue"]) == (
        "the loader of worker 0",
        pytest.approx(40, abs=1),
    )


def test_bad_requests_are_refused_and_names_stay_text():
    simulate([{own(3, "\x1b[2Jwipe", "/src/\x1b[31m.py"): 0.1}] * 200)
    assert "\x1b" not in invoke("profile")
    assert "as in 4000:5000" in complaint_of("profile", "--steps", "7", status=2)
    assert "must be below the last" in complaint_of("profile", "--steps", "9:2", status=2)
    assert "steps 0 to 199" in complaint_of("profile", "--steps", "500:600", "--out", "p", status=1)
    assert (json.loads(invoke("profile", "--steps", "500:600", "--json")), Path("p").exists()) == (
        [],
        False,
    )
    assert "has no worker '7'" in complaint_of("profile", "--worker", "7", status=2)
    assert "cannot write no/p.json" in complaint_of("profile", "--out", "no/p.json", status=1)
    with pytest.raises(TypeError, match="the first and the last"):
        only_run().profile(steps=100)


def test_ever_new_stacks_take_bounded_room_and_keep_their_line():
    chance = random.Random(0)
    stacks = (
        "\n".join([*(own(chance.randrange(2)) for _ in range(30)), AUGMENT]) for _ in range(3000)
    )
    simulate([{stack: 0.2} for stack in stacks])
    assert [(line.line, round(line.share, 6)) for line in only_run().profile()] == [(88, 1)]
    assert sum(path.stat().st_size for path in Path().rglob("*.plotcast")) < 100_000


def test_a_damaged_piece_is_left_out_or_read_as_it_is(monkeypatch):
    counter, chance = StackCounter(".", 10**10), random.Random(0)
    for tick in range(10**10, 10**10 + 30):
        counter.add(chance.choice([AUGMENT, FORWARD, waits(1, "data")]), tick, tick + 1, (0, False))
    whole = msgspec.msgpack.encode(msgspec.convert(counter.pieces()[-1], Piece))
    run_id, read, read_whole = simulate([USUAL] * 10, logs=False), 0, timelines._bins_of
    archive = open_archive(())
    catalog = archive.samples([run_id])
    for _ in range(1000):
        damaged = bytearray(whole)
        damaged[chance.randrange(len(whole))] = chance.choice([0, 1, 5, 127, chance.randrange(256)])
        monkeypatch.setattr(
            timelines._cache, "get", lambda _, d=damaged: read_whole(zlib.compress(d))
        )
        lines = timelines.Timeline(catalog, run_id).of_steps().lines
        read += bool(lines)
        assert not lines or sum(p.share for p in lines if not p.in_loader) == pytest.approx(1)
    assert 100 < read < 900


def test_a_difference_that_one_look_accepts_may_be_too_weak_for_many():
    def breakdown(small_share, samples, steps):
        seconds = {(Frame("o", 1, "f", "a.py"),): 1 - small_share}
        seconds[Frame("o", 2, "g", "a.py"),] = small_share
        stacks = {stack: np.full(BLOCKS, share * samples / 3) for stack, share in seconds.items()}
        return Breakdown(stacks, np.full(BLOCKS, steps), (samples, 0), 1)

    # Line 2 has really become slower, but these few samples happen to lean towards line 1.
    before, after = breakdown(0.08, 96, 369), breakdown(0.13, 160, 518)
    assert [found.line.line for found in differences(before, after)] == [1]
    assert differences(before, after, looks=10) == []
