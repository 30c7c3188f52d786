"""`plotcast diff` says why one run differs from another."""

import contextlib
import json
import math
import os
import random
import sys
from pathlib import Path

import pytest

import plotcast
from plotcast.analysis.comparing.edits import Edits
from plotcast.store.code import Code
from tests.cli.running import complaint_of, invoke
from tests.recordings.samples import publishing
from tests.support import python, set_clock, succeed

TRAIN = """\
import sys
import plotcast
from data import normalise

with plotcast.Publisher("mnist", config={"lr": float(sys.argv[1]), "depth": 2}) as pub:
    for step in range(int(sys.argv[2])):
        pub.scalar("train/loss", normalise(1 / (step + 1), step), step=step)
        pub.scalar("samples_per_second", float(sys.argv[1]), step=step)
"""
DATA = "def load():\n    pass\n\n\ndef normalise(x, step):\n    return x\n"
EDITED = DATA.replace("    return x\n", "    if step >= 120:\n        x *= 2\n    return +x\n")


@pytest.fixture(autouse=True)
def without_the_tests_own_code(monkeypatch):
    monkeypatch.setenv("PLOTCAST_CODE", "0")


def train(*arguments):
    succeed([sys.executable, "-B", "train.py", *arguments], env=os.environ | {"PLOTCAST_CODE": "1"})
    return plotcast.runs()[-1].id


def log(name, config=None, **series):
    """Each series is a list of values, or a dict of them by step."""
    with publishing(name, config=config) as pub:
        for key, values in series.items():
            for step, value in values.items() if isinstance(values, dict) else enumerate(values):
                pub.scalar(key, value, step=step)


def rows(*words):
    return [" ".join(line.split()) for line in invoke("diff", *words).split("\n\n")[0].splitlines()]


def report(*words):
    return json.loads(invoke("diff", *words, "--json"))


def test_an_edit_and_a_setting_are_named_with_the_step_at_which_the_curves_part():
    Path("train.py").write_text(TRAIN)
    Path("data.py").write_text(DATA)
    a = train("0.01", "300")
    Path("data.py").write_text(EDITED)
    b = train("0.02", "200")
    Path("data.py").write_text(DATA)
    shown = rows(a, b)
    assert shown[:3] == [
        f"mnist {a[:6]} → mnist {b[:6]}",
        "config lr 0.01 → 0.02",
        "code data.py +3 −1, in normalise()",
    ]
    assert shown[4:6] == [
        "curves equal up to step 119; at step 120, train/loss is 0.01653 against 0.008264",
        "at 199 train/loss 0.005 → 0.01",
    ]
    found = report(a, b)
    assert found["config"] == {"lr": {"a": 0.01, "b": 0.02}}
    assert list(found["environment"]) == ["command"]
    assert found["first_difference"] == {
        "name": "train/loss",
        "step": 120,
        "a": 1 / 121,
        "b": 2 / 121,
    }
    assert invoke("diff", a, b).endswith("\n\n" + found["code"]["data.py"])
    succeed(["git", "apply", "-"], input=found["code"]["data.py"])
    assert Path("data.py").read_text() == EDITED


def test_equal_runs_are_said_to_be_equal_as_far_as_both_have_come():
    log("a", {"lr": 1}, loss=[1, math.nan, 3, 4], extra=[1], **{"time/step": [1, 1, 1]})
    log("b", {"lr": 1.0}, loss=[1, math.nan, 3], **{"time/step": [2, 2, 2]})
    shown = rows("a", "b")
    assert "config the same" in shown
    assert "curves equal from step 0 to 2, in 1 scalar" in shown
    assert "only the first has extra" in shown
    assert any(row.startswith("code not known: ") for row in shown)
    assert report("a", "b")["first_difference"] is None


@pytest.mark.parametrize("end", [math.nan, math.inf])
def test_a_run_that_ends_in_no_number_is_compared(end):
    log("a", loss=[1, 2, 3])
    log("b", loss=[1, 2, end])
    assert f"at 2 loss 3 → {end}" in rows("a", "b")
    assert report("a", "b")["first_difference"]["step"] == 2


def test_runs_that_log_at_other_steps_are_compared_where_both_do():
    log("a", loss={0: 1, 10: 2, 20: 3, 30: 0.1})
    log("b", loss={0: 1, 5: 9, 20: 3, 30: 0.1 + 1e-9, 35: 9})
    assert "curves equal up to step 20; at step 30, loss is 0.100000001 against 0.1" in rows(
        "a", "b"
    )


def test_a_series_that_counts_epochs_is_not_taken_for_the_first_to_differ():
    for name, change in (("a", 0), ("b", 1)):
        with publishing(name) as pub:
            for step in range(300):
                pub.scalar("loss", change * (step >= 150), step=step)
                if step % 100 == 99:
                    pub.scalar("val/loss", change * (step >= 150), step=step // 100)
    assert report("a", "b")["first_difference"] == {"name": "loss", "step": 150, "a": 0, "b": 1}


def test_workers_are_compared_rank_by_rank_or_else_by_their_mean():
    for name, ranks in (
        ("a", [[1, 2, 3], [3, 4, 5]]),
        ("b", [[1, 2, 9], [3, 4]]),
        ("c", [[2, 3, 7]]),
    ):
        with contextlib.ExitStack() as stack:
            pubs = [stack.enter_context(publishing(name, worker=n)) for n in range(len(ranks))]
            for pub, values in zip(pubs, ranks, strict=True):
                for step, value in enumerate(values):
                    pub.scalar("loss", value, step=step)
    found = report("a", "b")
    assert found["first_difference"] == {"name": "loss", "step": 2, "a": 3, "b": 9}
    assert [(m["step"], m["a"], m["b"]) for m in found["metrics"]] == [(1, 3, 3)]
    found = report("a", "c")
    assert found["first_difference"] == {"name": "loss", "step": 2, "a": 4, "b": 7}
    assert found["environment"]["workers"] == {"a": 2, "b": 1}


def test_a_difference_is_judged_by_the_spread_of_the_other_seeds():
    for seed, loss in ((0, 0.40), (1, 0.41), (2, 0.42), (2, 0.42)):
        config = {"lr": 1, "seed": seed, "output_dir": f"out/{seed}"}
        log(f"seed{seed}", config, loss=[1, loss, 0], acc=[0, loss, 0])
    log("other", {"lr": 3, "seed": 5}, loss=[1, 50], acc=[0, 50])
    log("new", {"lr": 2, "seed": 0}, loss=[1, 0.39], acc=[0, 0.5])
    shown = rows("seed0", "new")
    assert "at 1 acc 0.4 → 0.5, beyond the spread of 3 seeds (± 0.01)" in shown
    assert "loss 0.4 → 0.39, within the spread of 3 seeds (± 0.01)" in shown
    assert [metric["spread"] for metric in report("other", "new")["metrics"]] == [None, None]


def test_the_pace_is_that_of_the_common_steps_without_the_first(monkeypatch):
    for name, times in (("a", [0, 60, 60.02, 60.04, 99]), ("b", [0, 1, 1.05, 1.1])):
        with publishing(name) as pub, monkeypatch.context() as patch:
            for step, moment in enumerate(times):
                set_clock(patch, lambda moment=moment: 1e9 + moment)
                pub.scalar("loss", 1, step=step)
    assert rows("a", "b")[-1] == "time 20 → 50 ms a step"


@pytest.mark.parametrize(
    ("changed_from", "said"),
    [
        (99, "reproduced from step 10 to 19, in 1 scalar"),
        (15, "reproduced up to step 14; at step 15, loss is -15 against 15"),
        (10, "differ from the first step that it logged again; at step 10, loss is -10 against 10"),
    ],
)
def test_one_run_is_compared_with_what_its_resume_replaced(changed_from, said):
    job = """
        first, last, changed = map(int, sys.argv[1:])
        with plotcast.Publisher("job", id="abcdef", config={"start": first}) as pub:
            for step in range(first, last):
                pub.scalar("loss", -step if step >= changed else step, step=step)
    """
    succeed([*python(job), "0", "20", "99"])
    assert rows()[1:] == ["curves no step was logged twice"]
    succeed([*python(job), "10", "30", str(changed_from)])
    assert f"curves {said}" in rows("job")
    assert report("job")["config"] == {"start": {"a": 0, "b": 10}}


def test_runs_are_named_by_directory_even_if_they_share_an_id():
    for directory, loss in (("old", 1), ("new", 2)):
        with publishing("job", id="fixed", record=directory) as pub:
            pub.scalar("loss", loss, step=0)
    assert report("old", "new")["first_difference"] == {"name": "loss", "step": 0, "a": 1, "b": 2}
    assert report("old", "old")["first_difference"] is None


def test_mistakes_and_damage_are_not_passed_over():
    for name in ("twin", "twin", "solo"):
        log(name, loss=range(5000))
    first, second, _ = (run.id[:6] for run in plotcast.runs())
    assert f"{second} (twin" in complaint_of("diff", "twin", "solo", status=2)
    assert "no run has that name" in complaint_of("diff", "solo", "nope", status=2)
    assert rows(second)[-1] == f"`plotcast diff {first} {second}` compares it with the run before"
    [file] = Path("plotcast-runs").glob("solo*")
    os.truncate(file, file.stat().st_size - 30)
    assert "the comparison is not whole" in complaint_of("diff", first, "solo", status=1)


def test_the_text_and_the_json_are_bounded_and_inert():
    for name, mark in (("a", "x"), ("b", "\x1b[2J")):
        config = {f"option{n}": "v" * 2000 * (n < 9) + mark for n in range(500)}
        log(name, config, **{f"layer{n}": [len(mark)] for n in range(300)})
    text = invoke("diff", "a", "b")
    assert len(text.splitlines()) <= 24
    assert max(map(len, text.splitlines())) <= 120
    assert "\x1b" not in text
    found = report("a", "b")
    assert (len(found["config"]), found["more"]["config"], len(found["metrics"])) == (200, 300, 8)
    assert len(report("a", "b", "--full")["config"]) == 500


def edits_of(before, after):
    return Edits(
        *(
            Code(texts={"m.py": t}, paths={f"/{n}/m.py": "m.py"})
            for n, t in enumerate((before, after))
        )
    )


def test_a_line_that_only_moved_is_the_same_line():
    chance = random.Random(0)
    for _ in range(50):
        functions = [f"def f{n}(x):\n    y = g{n}(x)\n    return y + {n}\n" for n in range(6)]
        before = "".join(functions)
        chance.shuffle(functions)
        functions.insert(chance.randrange(6), "import os\n")
        after = "".join(functions).replace("g3(x)", "g3(x, slow=True)")
        edits, lines = edits_of(before, after), after.splitlines()
        assert edits.files["m.py"].functions == ["f3"]
        for number, line in enumerate(before.splitlines(), 1):
            if "g3" not in line:
                assert edits.moved("/0/m.py", number) == ("/1/m.py", lines.index(line) + 1)
        slow = lines.index("    y = g3(x, slow=True)") + 1
        assert [edits.touch("/1/m.py", slow + n, "f3") for n in (0, 1)] == ["line", "function"]
        assert edits.touch("/1/m.py", lines.index("    y = g1(x)") + 1, "f1") == "none"


@pytest.mark.slow
def test_the_line_that_makes_a_run_slower_is_named_with_whether_it_was_edited():
    Path("train.py").write_text(TRAIN)
    fast = "import time\ndef normalise(x, step):\n    time.sleep(0.05)\n    return x\n"
    Path("data.py").write_text(fast)
    a = train("1", "100")
    Path("data.py").write_text(
        "\n\n" + fast.replace("    return", "    time.sleep(0.1)\n    return")
    )
    b = train("1", "100")
    [line] = report(a, b)["time"]["lines"]
    assert (line["file"], line["line"], line["edited"]) == ("data.py", 6, "line")
    assert line["source"] == "time.sleep(0.1)"
    assert rows(a, b)[-1].endswith("in normalise, data.py:6 (an edited line)")
