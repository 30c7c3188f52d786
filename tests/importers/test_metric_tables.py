"""Each value lands under its own name and step, or the job is told that it was lost."""

import json
from datetime import datetime
from pathlib import Path

import pytest

import plotcast
from plotcast.importers.conversion import Job
from plotcast.importers.logs import LogError
from plotcast.importers.metric_logs.converter import MetricConverter
from plotcast.importers.output import ImportOutput
from plotcast.importers.search import log_in_file


def lines(*entries):
    return "".join(json.dumps(each) + "\n" for each in entries)


def converted(content):
    """The board, the notes and the losses. ` / ` stands for the end of a line."""
    Path("t.log").write_text(content.replace(" / ", "\n") + "\n", "utf-8")
    Path("out").mkdir()
    notes, losses = [], []
    job = Job(
        log_in_file("t.log"), ImportOutput("out"), notes.append, losses.append, lambda _: None
    )
    MetricConverter().read(job)
    return plotcast.load("out"), notes, losses


def points(board, name, **who):
    return [(each.step, each.value) for each in board.history(name, **who)]


def series(board):
    return {name: points(board, name) for name in board.names()}


def says(messages, *parts):
    return len(messages) == len(parts) and all(any(p in m for m in messages) for p in parts)


A = {"a": [(1, 5), (2, 6)]}
AB = {**A, "b": [(2, 7)]}
LEVELS = {"a/mean": [(1, 5)], "a/std": [(1, 6)]}


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        # A header applies from its line on.
        ("step,a / 1,5 / step,a,b / 2,6,7", AB),
        ("step,a / 1,5 / b,a,step / 7,6,2", AB),
        ("step,a / 1,5 / Step , a , b / 2,6,7", AB),
        ("# step,a / 1,5 / # step,b,a / 2,7,6", AB),
        ("step,a / 1,5 / # step, or so / 2,6", A),
        ("step,b,a / 1,7,5 / step,a / 2,6", {**A, "b": [(1, 7)]}),
        ("step,a / 1,5 / step,b / 2,7 / step,a / 2,6", AB),
        ("step,0 / 1,5 / step,1,0 / 2,7,6", {"0": A["a"], "1": [(2, 7)]}),
        (
            "step,a / " + "1,5 / " * 60 + "step,b,a / 2,7,6",
            {**AB, "a": [(1, 5)] * 60 + [(2, 6)]},
        ),
        ("step,name,value / # go / 1,epoch,5 / 2,epoch,6", {"epoch": A["a"]}),
        # Headers of several rows.
        (",a,a / ,mean,std / step,, / 1,5,6", LEVELS),
        ("step,a,a / ,mean,std / 1,5,6", LEVELS),
        (",a,a / seed,0,1 / step,, / 1,5,6", {"a/0": [(1, 5)], "a/1": [(1, 6)]}),
        (
            ",train,,val, / step,a,b,a,b / 1,5,6,7,8",
            {"train/a": [(1, 5)], "train/b": [(1, 6)], "val/a": [(1, 7)], "val/b": [(1, 8)]},
        ),
        # Other tools' headings and cells.
        ("step,variable,value / 1,a,5 / 2,a,6 / 2,b,7", AB),
        ("step,metric_name,metric_value / 1,a,5 / 2,a,6", A),
        ("a,total_timesteps / 5,1 / 6,2", A),
        ("a,time/total_timesteps,time/total timesteps / 5,1, / 6,,2", A),
        ("epoch,a / 1/2,5 / 2/2,6", A),
        ("     epoch,   a /      1,   5 /      2,   6", A),
        (
            "Epoch\tTotalEnvInteracts\tTime / 0\t9\t2",
            {"TotalEnvInteracts": [(0, 9)], "Time": [(0, 2)]},
        ),
        ('step,a,b / 1,np.float32(5.0),#na# / 2,"tf.Tensor(6.0, shape=())",tensor([7.])', AB),
        ("a,step / #N/A,0 / 5,1 / 6,2", A),
        ("step,seed,a / 1,3,5 / 2,4,6", {**A, "seed": [(1, 3), (2, 4)]}),
        (lines({"step": [1, 2], "a": [5, 6]}), A),
        (lines({"step": {"0": 1, "1": 2}, "a": {"0": 5, "1": 6}}), A),
        (lines({"history": [{"step": 1, "a": 5}, {"step": 2, "a": 6}]}), A),
        ('[ / {"step": 1, "a": 5}, / {"step": 2, "a": 6},', A),
        ('{"step": 1, "a": 5, "a": 6}', {"a": [(1, 5)], "a (2)": [(1, 6)]}),
        ('{"step": 1, "a/b": 5, "a": {"b": 6}}', {"a/b": [(1, 5)], "a/b (2)": [(1, 6)]}),
    ],
)
def test_what_is_plain_is_read_without_a_word(content, expected):
    board, notes, losses = converted(content)
    assert (series(board), notes, losses) == (expected, [], [])


ONE, TWO = {"step": 1, "a": 5}, {"step": 2, "a": 6}
CONFIG = {"model": "small", "seed": 1, "a": 9}
EPOCHS = [(0, 0), (1, 0), (2, 1), (3, 1)]
RISING = [(0, 5), (1, 6), (2, 7), (3, 8)]


@pytest.mark.parametrize(
    ("content", "expected", "note"),
    [
        ("Results, second try / Exported today,, /  / step,a / 1,5 / 2,6", A, "2 rows above its"),
        ("epochs,10 / lr,0.1 / step,a / 1,5 / 2,6", A, "2 rows above its header, from line 1"),
        ("lr,batch / 0.1,32 / step,a / 1,5 / 2,6", A, "2 rows above its header"),
        (
            "step,a / 1,5 / resumed at 12:00 / 2,6",
            A,
            "text or settings without a step, from line 3",
        ),
        (
            "epoch,metric,rank / 1,5,1.5 / 1,6,2.5",
            {"metric": [(1, 5), (1, 6)], "rank": [(1, 1.5), (1, 2.5)]},
            "repeats or goes back",
        ),
        ("step,a / 1,5 / #2,9 / 2,6", A, "behind `#`, from line 3"),
        ("step,a,b / 1,5 / 2,6,7", AB, "fewer cells than columns, from line 2"),
        ("step,,a / 1,9,5 / 2,,6", {**A, "column 2": [(1, 9)]}, "kept as 'column 2'"),
        (",step,a / 0.5,1,5 / ,2,6", {**A, "column 1": [(1, 0.5)]}, "kept as 'column 1'"),
        ("a,b / 5,7 / b,a / 8,6", {"a": [(0, 5), (1, 6)], "b": [(0, 7), (1, 8)]}, "counted"),
        (
            "timesteps,a / 9,5 / 9,6",
            {"a": [(0, 5), (1, 6)], "timesteps": [(0, 9), (1, 9)]},
            "counted",
        ),
        ("epoch,a,time / 1,5,00:12 / 2,6,00:11", A, "columns of text, which are left out: 'time'"),
        ("step,epoch,a / fit,1,5 / fit,2,6", A, "columns of text"),
        ("run_id,step,a / x,1,5 / x,2,6", A, "columns of text"),
        (
            "step,a,time / 1,5,1.7e9 / 2,6,noon",
            A,
            "neither Unix time nor a whole date, from line 3",
        ),
        ("step,a,step / 1,5,3", {"a": [(1, 5)], "step (2)": [(1, 3)]}, "two step columns differ"),
        ("step,a / 1,5 / 2,6 / 1,7", {"a": [(1, 5), (2, 6), (1, 7)]}, "goes back, in line 4"),
        (lines(CONFIG, ONE, CONFIG, TWO), A, "2 rows of text or settings"),
        (lines(ONE, {"config": {"lr": 1}}, TWO), A, "text or settings"),
        (lines({"steps": 9, "lr": 1}, {"epoch": 1, "a": 5}, {"epoch": 2, "a": 6}), A, "settings"),
        (lines({"name": "x"}, {"step": 1, "value": 5}), {"value": [(1, 5)]}, "settings"),
        (lines(ONE, "epoch 1 done", None, TWO), A, "2 rows with no object, from line 2"),
        (lines(ONE) + "# resumed\n" + lines(TWO), A, "1 line of comment"),
        (lines({"lr": 1, "history": [ONE, TWO]}), A, "under 'history'"),
        (
            "epoch,step,a,b / 0,1,5, / 0,2,6, / 0,,,7",
            {**AB, "epoch": [(1, 0), (2, 0), (2, 0)]},
            "latest step of its epoch",
        ),
        # Steps that start over.
        (
            "epoch,iter,a / 0,0,5 / 0,1,6 / 1,0,7 / 1,1,8",
            {"a": RISING, "epoch": EPOCHS},
            "2 is added",
        ),
        (
            "epoch,step,a / 1,50,5 / 1,100,6 / 2,50,7",
            {"a": [(50, 5), (100, 6), (150, 7)], "epoch": [(50, 1), (100, 1), (150, 2)]},
            "100 is added",
        ),
        (
            "step,global_step,a / 0,0,5 / 1,1,6 / 0,2,7 / 1,3,8",
            {"a": RISING, "step": [(0, 0), (1, 1), (2, 0), (3, 1)]},
            "'global_step' is the step",
        ),
        ("epoch,steps,a / 1,9,5 / 2,9,6", {**A, "steps": [(1, 9), (2, 9)]}, "'epoch' is the step"),
        (
            "epoch,step,a / 0,1,5 / 1,2,6 / 1,2,7 / 2,3,8",
            {"a": [(1, 5), (2, 6), (2, 7), (3, 8)], "epoch": [(1, 0), (2, 1), (2, 1), (3, 2)]},
            "repeats or goes back, in line 4",
        ),
        (
            "step,set,a / 1,train,5 / 1,val,7 / 2,train,6 / 2,val,8",
            {"train/a": A["a"], "val/a": [(1, 7), (2, 8)]},
            "told apart by 'set'",
        ),
        (
            "step,tag,a / 1,val_1,5 / 1,val_2,6",
            {"val_1/a": [(1, 5)], "val_2/a": [(1, 6)]},
            "'tag'",
        ),
    ],
)
def test_what_loses_no_value_is_a_note(content, expected, note):
    board, notes, losses = converted(content)
    assert (series(board), losses) == (expected, [])
    assert says(notes, note), notes


@pytest.mark.parametrize(
    ("content", "loss"),
    [
        ("step,a / 1,5 / #N/A,9 / 2,6", "1 row without a step, from line 3"),
        ("step,a / 1,5 / nan,9 / ,9 / 2,6", "2 rows without a step, from line 3"),
        ("step,a / 1,5 / step,100 / 2,6", "without a step, from line 3"),
        ("step,a / 1,5 / 2,6 / 3;7", "without a step, from line 4"),
        ("step,a / 1,5 / 2,6 / epoch,b / 1,7", "without a step, from line 5"),
        ("a,step / #DIV/0!,0 / 5,1 / 6,2", "'#DIV/0!' under 'a' in line 2"),
        ("0,4 / step,a / 1,5 / 2,6", "1 row of numbers above its header, from line 1"),
        ("step,name,value / 1,a,5 / 2,a,6 / 3,,7", "without a step or name, from line 4"),
        ('step,a / 1,5 / 2,6 / # oh,"no / 3,7', "unclosed quote, from line 4"),
        (lines({"a": 4}, ONE, TWO), "without a step, from line 1"),
        (lines(ONE, TWO, {"test": 0.9}), "without a step, from line 3"),
        (lines(ONE, TWO, [3, 7]), "numbers without names, from line 3"),
        (lines([ONE, 7, TWO]), "numbers without names, from entry 2"),
        (lines(ONE, TWO) + '{"step": 3, "a"', "invalid JSON, from line 3"),
    ],
)
def test_what_loses_a_value_is_a_loss(content, loss):
    board, notes, losses = converted(content)
    assert (series(board), notes) == (A, [])
    assert says(losses, loss), losses


def test_text_is_reported_however_many_columns_have_it():
    _, _, losses = converted("step,a,b,c,d,e,f,g / 1" + ",5" * 7 + " / 2" + ",oops" * 7)
    assert "2 more columns" in losses[-1]


@pytest.mark.parametrize(
    ("header", "first", "second", "runs"),
    [
        ("run_id", "x", "y", ["x", "y"]),
        ("run_id,run_name", "7f,x", "8e,y", ["x", "y"]),
        ("seed", "0", "1", ["t/seed=0", "t/seed=1"]),
        ("run,fold", "x,0", "x,1", ["x/fold=0", "x/fold=1"]),
        ("optimizer", "adam", "sgd", ["t/optimizer=adam", "t/optimizer=sgd"]),
        (",", "x,0", "y,0", ["t/x", "t/y"]),
    ],
)
@pytest.mark.parametrize("order", [(0, 1, 2, 3), (0, 2, 1, 3)])
def test_labels_tell_runs_apart(header, first, second, runs, order):
    rows = [f"{first},1,5", f"{first},2,6", f"{second},1,7", f"{second},2,8"]
    board, notes, losses = converted(" / ".join([f"{header},step,a", *(rows[n] for n in order)]))
    assert (sorted(board.runs()), board.names(), losses) == (runs, ["a"], [])
    assert [points(board, "a", run=run) for run in runs] == [A["a"], [(1, 7), (2, 8)]]
    assert "told apart" in notes[0]


def test_a_run_of_one_row_does_not_join_the_others():
    board, _, _ = converted("run_id,step,a / x,1,5 / x,2,6 / y,1,7 / z,3,8")
    assert (sorted(board.runs()), points(board, "a", run="x")) == (["x", "y", "z"], A["a"])


def test_ranks_are_workers():
    board, _, _ = converted("step,rank,a / 1,0,5 / 1,1,7 / 2,0,6")
    assert [points(board, "a", worker=rank) for rank in (0, 1)] == [A["a"], [(1, 7)]]


def test_folds_whose_steps_also_start_over():
    rows = [f"{f},{n // 2},{n % 2},{5 + n + f}" for f in (0, 1) for n in range(4)]
    board, _, _ = converted(" / ".join(["fold,epoch,step,a", *rows]))
    assert points(board, "a", run="t/fold=0") == RISING
    assert points(board, "a", run="t/fold=1") == [(step, value + 1) for step, value in RISING]


def test_text_that_differs_in_each_row_makes_no_runs():
    board, notes, _ = converted("step,a,file / 1,5,x / 2,6,y / 2,7,z")
    assert board.runs() == ["t"]
    assert says(notes, "columns of text", "repeats or goes back")


def test_a_run_may_begin_with_the_sign_of_a_comment():
    board, _, _ = converted("run,step,a / #1,1,5 / # not,2,9 / #1,2,6")
    assert (board.runs(), series(board)) == (["#1"], A)


@pytest.mark.parametrize("time", ["1700000000", "1700000000000", "1700000000000000000"])
def test_unix_time_in_any_unit(time):
    board, _, _ = converted(f"key,value,step,timestamp / a,5,1,{time}")
    assert board.history("a")[0].time == 1.7e9


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("epoch,1,2 / loss,5,6", "no step under 'epoch' in line 2"),
        (lines({"step": [1, 2], "a": [5]}), "lists of different lengths"),
        (lines({"train": [ONE], "val": [TWO]}), "several lists of rows"),
    ],
)
def test_what_is_ambiguous_stops_the_reading(content, cause):
    with pytest.raises(LogError, match=cause):
        converted(content)


@pytest.mark.parametrize("path", ["ppo", "ppo/progress.csv"])
def test_stable_baselines_progress(path, caplog):
    Path("ppo").mkdir()
    Path("ppo/progress.csv").write_text(
        "time/iterations,time/fps,time/total_timesteps,time/time_elapsed,train/loss\n"
        "1,900,2048,2,\n2,800,4096,5,0.5\n"
    )
    assert series(plotcast.load(path)) == {
        "time/iterations": [(2048, 1), (4096, 2)],
        "time/fps": [(2048, 900), (4096, 800)],
        "time/time_elapsed": [(2048, 2), (4096, 5)],
        "train/loss": [(4096, 0.5)],
    }
    assert caplog.messages == []


def times_of(*dates):
    board, notes, _ = converted(
        "step,date,a\n" + "".join(f'{n},"{d}",1\n' for n, d in enumerate(dates))
    )
    return [plot.time for plot in board.history("a")], notes


@pytest.mark.parametrize(
    "date",
    [
        "2026/03/04 15:00:00",
        "2026.3.4 15:00",
        "2026-03-04 3:00 PM",
        "4 March 2026 15:00",
        "04-Mar-2026 15:00:00,000",
        "Mar 4, 2026, 3:00:00 PM",
        "Wed Mar  4 15:00:00 2026",
    ],
)
def test_a_date_with_one_meaning_is_read_in_local_time(date):
    assert times_of(date) == ([datetime(2026, 3, 4, 15).timestamp()], [])


@pytest.mark.parametrize(
    "date", ["2026-03-04T15:00:00Z", "2026/03/04 15:00 UTC", "2026/03/04 16:30:00 +0130"]
)
def test_a_dates_zone_counts(date):
    assert times_of(date) == ([1772636400], [])


@pytest.mark.parametrize("dates", [("04/03/2026", "14/03/2026"), ("3/4/2026", "3/14/2026")])
def test_one_date_shows_the_order_of_day_and_month_for_its_column(dates):
    assert times_of(*dates) == ([datetime(2026, 3, day).timestamp() for day in (4, 14)], [])


@pytest.mark.parametrize(
    "dates",
    [("04/03/2026 10:00", "05.03.2026"), ("14/03/2026", "03/14/2026"), ("14/03/26", "15/03/26")],
)
def test_dates_that_could_be_others_are_named_and_not_guessed(dates):
    times, notes = times_of(*dates)
    assert times == [0, 0]
    assert says(notes, "2 rows whose date can be read in several ways, from line 2")


@pytest.mark.parametrize(
    "date",
    [
        "10:00",
        "March 2026",
        "4 Mar 26",
        "2026/03/04 10-30-15",
        "2026/03/04 10:00 CST",
        "4 Mar 2026 10:00 GMT+2",
    ],
)
def test_nothing_that_a_date_lacks_is_made_up(date):
    times, notes = times_of("2026-03-04T15:00:00Z", date)
    assert (times, bool(says(notes, "1 row whose"))) == ([1772636400, 0], True)


@pytest.mark.parametrize("column", ["split", "set"])
@pytest.mark.parametrize("other", ["TRAIN", "\uff54\uff52\uff41\uff49\uff4e"])
def test_a_phase_is_one_however_it_is_spelled(column, other):
    board, _, _ = converted(f"step,{column},a / 1,train,5 / 1,val,7 / 2,{other},6 / 2,Val,8")
    assert series(board) == {"train/a": [(1, 5), (2, 6)], "val/a": [(1, 7), (2, 8)]}


def test_a_phase_need_not_be_all_letters():
    board, _, _ = converted("step,phase,a / 1,pre-train,5 / 2,tune,6")
    assert series(board) == {"pre-train/a": [(1, 5)], "tune/a": [(2, 6)]}


def test_names_that_differ_only_in_spelling_stay_apart_and_are_named():
    board, notes, _ = converted("run,step,name,value / b,1,AP,5 / b,2,ap,6 / B,1,AP,7")
    assert (sorted(board.runs()), board.names(run="b")) == (["B", "b"], ["AP", "ap"])
    assert [note.partition(";")[0] for note in notes] == [
        "has 'B' beside 'b'",
        "has 'ap' beside 'AP'",
    ]


def test_runs_stay_apart_though_one_is_named_as_the_file_and_the_other():
    board, _, _ = converted("run,step,a / t1,1,5 / 1,1,6")
    assert {run: points(board, "a", run=run) for run in board.runs()} == {
        "t1": [(1, 5)],
        "1": [(1, 6)],
    }
