import asyncio
import enum
import math
import random
import threading
import time
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import plotcast


@pytest.mark.parametrize(
    "value",
    [1.0, 1, True, np.float32(1), np.uint8(1), np.True_, np.array(1.0), np.ones((1, 1)), [1]]
    + [Decimal(1), np.longdouble(1)],
    ids=repr,
)
def test_any_single_number_is_its_float(pub, board, value):
    pub.scalar("x", value)
    pub.scalar("x", value)  # a known name takes the hot path
    assert board().series("x").values.tolist() == [1.0, 1.0]


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (None, "None is not numeric"),
        ("abc", "'abc' is not numeric"),
        ("1.5", "'1.5' is not numeric"),
        (1j, "complex"),
        (np.complex64(1), "complex"),
        (np.ones(3), "shape (3,)"),
        ([], "shape (0,)"),
        (10**400, "too large"),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_a_bad_value_is_counted_and_warned_about_once(pub, board, caplog, value, cause):
    pub.scalar("x", value)
    pub.scalar("x", 2.0)
    pub.scalar("x", value)
    assert board().series("x").values.tolist() == [2.0]
    assert pub.stats()["scalar"].rejected == 2
    (warning,) = caplog.messages
    assert cause in warning
    assert "'x'" in warning
    assert f"{__file__}:" in warning


def test_an_object_whose_conversion_raises_is_rejected(pub, caplog):
    class Broken:
        def __array__(self, *args, **kwargs):
            raise RuntimeError("device lost")

    pub.scalar("x", Broken())
    assert "RuntimeError: device lost" in caplog.text


def test_strict_raises_instead():
    with plotcast.Publisher(strict=True) as pub:
        with pytest.raises(plotcast.RejectedError, match="not numeric"):
            pub.scalar("x", None)
        with pytest.raises(ValueError, match="2 dimensions"):
            pub.matrix("m", [1])


def test_scalars_delivers_the_good_entries_and_joins_nested_names(pub, board, caplog):
    pub.scalars({"a": 1, "bad": None, "val": {"acc": 0.5, "top": {5: 0.9}}}, step=7)
    assert board().names() == ["a", "val/acc", "val/top/5"]
    assert board().series("val/acc").steps.tolist() == [7]
    assert len(caplog.messages) == 1


def test_scalars_rejects_a_list_and_survives_a_cycle(pub, caplog):
    cycle = {}
    cycle["again"] = cycle
    pub.scalars([1, 2])
    pub.scalars(cycle)
    assert pub.stats()["scalar"].rejected == 2
    assert "takes a dict" in caplog.text


def test_nonfinite_values_are_kept(pub, board):
    for value in (math.inf, math.nan, 1, 2):
        pub.scalar("x", value)
    np.testing.assert_array_equal(board().series("x").values, [math.inf, math.nan, 1, 2])


def test_steps_are_exact_and_all_kept(pub, board, caplog):
    steps = [4096.0, 10**10, -1, -1, np.int16(3), np.array([5]), 2**63 - 1, -(2**63), 2**53 + 1]
    for step in [*steps, 1.5, math.nan, 2**63, "7"]:
        pub.scalar("x", 0.0, step=step)
    series = board().series("x")
    assert series.steps.dtype == np.int64
    assert series.steps.tolist() == [4096, 10**10, -1, -1, 3, 5, 2**63 - 1, -(2**63), 2**53 + 1]
    assert pub.stats()["scalar"].rejected == 4
    assert "whole number, not 1.5" in caplog.text


def test_each_series_has_its_own_steps(pub, board):
    pub.scalar("train", 0, step=1000)
    pub.scalar("val", 0, step=1)
    pub.scalars({"train": 0, "val": 0, "new": 0})
    steps = {name: board().series(name).steps.tolist() for name in ("train", "val", "new")}
    assert steps == {"train": [1000, 1001], "val": [1, 2], "new": [0]}


@given(st.lists(st.tuples(st.none() | st.integers(-(10**12), 10**12), st.booleans()), min_size=1))
def test_an_omitted_step_is_the_last_plus_one_however_points_are_batched(pub, board, calls):
    name = f"x{len(board().names())}"
    expected = []
    for step, ends_batch in calls:
        pub.scalar(name, 1.0, step)
        pub.histogram(f"{name}/h", [1.0], step)
        expected.append((expected[-1] + 1 if expected else 0) if step is None else step)
        if ends_batch:
            board()
    assert board().series(name).steps.tolist() == expected
    assert [each.step for each in board().history(f"{name}/h")] == expected
    assert abs(board().series(name).times - time.time()).max() < 60


def test_a_name_keeps_its_kind(pub, board, caplog):
    pub.scalar("x", 1)
    pub.image("x", np.zeros((8, 8)))
    pub.image("y", np.zeros((8, 8)))
    pub.scalar("y", 1)
    assert [board().kind(name) for name in "xy"] == ["scalar", "image"]
    assert "image 'x' was rejected: this name is already used for scalar()" in caplog.text
    assert pub.stats()["scalar"].rejected == pub.stats()["image"].rejected == 1


def test_odd_names_stay_distinct(pub, board):
    class Metric(str, enum.Enum):
        LOSS = "loss"

    names = ["a b", "a_b", "$$", "损失 (%)", "<b>x</b>", "../x", "=1+1", "a\nb", "n" * 512]
    for number, name in enumerate(names):
        pub.scalar(name, number)
    pub.scalar(Metric.LOSS, 0)
    assert board().names() == sorted([*names, "loss"])
    assert [board().latest(name).value for name in names] == list(range(len(names)))


@pytest.mark.parametrize("name", ["", None, 3, ["a"], "n" * 513, "\ud800"], ids=ascii)
def test_a_bad_name_is_rejected(pub, board, name):
    pub.scalar(name, 1.0)
    pub.image(name, np.zeros((2, 2)))
    assert board().names() == []
    assert pub.stats()["scalar"].rejected == pub.stats()["image"].rejected == 1


def test_threads_lose_and_double_nothing(pub, board):
    def log(number):
        for index in range(20_000):
            pub.scalar("shared", number * 20_000 + index)
            pub.scalar(f"own/{number}", index, step=index)

    threads = [threading.Thread(target=log, args=(number,)) for number in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    shared = board().series("shared")
    assert shared.steps.tolist() == sorted(shared.values) == list(range(80_000))
    assert board().series("own/3").values.tolist() == list(range(20_000))


def test_timed_is_a_block_and_a_decorator(pub, board):
    @pub.timed("call")
    def countdown(number):
        time.sleep(0.01)
        return countdown(number - 1) if number else "done"

    @pub.timed("task")
    async def task():
        await asyncio.sleep(0.01)
        return "done"

    assert countdown(1) == asyncio.run(task()) == "done"
    with pytest.raises(ZeroDivisionError), pub.timed("block", step=9):
        _ = 1 / 0
    inner, outer = board().series("time/call").values
    assert 0.01 <= inner <= outer - 0.01
    assert board().latest("time/task").value >= 0.009
    assert board().latest("time/block").step == 9


WIDE = [f"layer{number}/norm" for number in range(100)]


@pytest.mark.parametrize("kind", [float, int, np.float32, np.uint8, Decimal, np.array])
def test_a_wide_dict_is_one_row(pub, board, kind):
    for step in (np.int64(3), None, 7.0):
        pub.scalars({name: kind(number) for number, name in enumerate(WIDE)}, step)
    current = board()
    for number, name in enumerate(WIDE):
        series = current.series(name)
        assert (series.steps.tolist(), series.values.tolist()) == ([3, 4, 7], [number] * 3)
        assert series.times.tolist() == current.series(WIDE[0]).times.tolist()


@pytest.mark.parametrize(
    "bad", [{"x": None}, {"x": 10**400}, {"x": "1"}, {"": 1}, {5: 1}, {"words": 1}], ids=repr
)
def test_a_bad_entry_leaves_the_rest_of_a_wide_dict_a_row(pub, board, caplog, bad):
    pub.text("words", "hi")
    for step in range(3):
        pub.scalars(bad | dict.fromkeys(WIDE, step), step)
    first, last = (board().series(name) for name in (WIDE[0], WIDE[-1]))
    assert first.values.tolist() == last.values.tolist() == [0, 1, 2]
    assert first.times[-1] == last.times[-1]
    assert (pub.stats()["scalar"].count, pub.stats()["scalar"].rejected) == (300, 3)
    assert len(caplog.messages) == 1


@pytest.mark.parametrize("step", [0.5, "1", 2**63])
def test_a_bad_step_rejects_each_point_of_a_wide_dict(pub, step):
    pub.scalars(dict.fromkeys(WIDE, 1.0), step)
    assert (pub.stats()["scalar"].count, pub.stats()["scalar"].rejected) == (0, 100)


@pytest.mark.parametrize("seed", range(3))
def test_rows_whose_names_come_and_go_equal_single_calls(pub, board, seed):
    chance = random.Random(seed)
    for count in range(30):
        step = chance.choice([None, chance.randrange(50)])
        row = {name: chance.random() for name in chance.sample(WIDE, chance.randrange(100))}
        given = {"rows": row, "rows/layer0/norm": count} if count % 2 else {"rows": row}
        pub.scalars(given, step)
        for name, value in [*row.items(), *[(WIDE[0], count)] * (count % 2)]:
            pub.scalar(f"single/{name}", value, step)
    current = board()
    for name in WIDE:
        ours, single = (current.series(f"{way}/{name}") for way in ("rows", "single"))
        assert ours.steps.tolist() == single.steps.tolist()
        assert ours.values.tolist() == single.values.tolist()


def test_plain_numbers_load_nothing_for_devices(run_script):
    result = run_script("""
        with plotcast.Publisher("job") as pub:
            pub.scalars({f"n{number}": np.float32(number) for number in range(100)})
        print([name for name in sys.modules if name.endswith((".transfers", ".held"))])
    """)
    assert result.stdout == "[]\n"
