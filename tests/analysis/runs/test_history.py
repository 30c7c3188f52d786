import random
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import plotcast
from plotcast.analysis.runs import history
from plotcast.recordings.read import sealed
from tests.recordings.samples import chunk_with, flip, only_file

FIRST_COLUMNS = ["id", "name", "worker", "step"]


def rows(frame, *columns):
    """NaN becomes None, which equals itself."""
    chosen = frame[list(columns)].astype(object)
    return [tuple(row) for row in chosen.where(chosen.notna(), None).to_numpy().tolist()]


def test_a_row_for_each_run_worker_and_step(monkeypatch):
    monkeypatch.setattr(history, "_RUNS_AT_ONCE", 1)
    ranks = [plotcast.Publisher("a", worker=n, config={"opt": {"lr": 0.1}}) for n in (10, 2)]
    for pub, scale in zip(ranks, (10, 2), strict=True):
        for step in range(3):
            pub.scalars({"tokens": 100 * step, "other": 0, "val/loss": scale * step}, step)
        pub.scalar("val/acc", 0.5, 7)
        pub.histogram("val/weights", [1, 2])
    for pub in ranks:
        pub.close()
    with plotcast.Publisher("b", config={"seed": 2**60 + 1, "layers": [1, 2]}) as other:
        other.scalar("val/loss", 9, 1)
    frame = plotcast.runs(sort="-name").history("val/*", "tokens", "val/loss")
    configs = ["config.seed", "config.layers", "config.opt.lr"]
    assert list(frame) == [*FIRST_COLUMNS, *configs, "val/acc", "val/loss", "tokens"]
    assert rows(frame, *frame)[:2] == [
        (other.id, "b", "0", 1, 2**60 + 1, [1, 2], None, None, 9, None),
        (ranks[0].id, "a", "2", 0, None, None, 0.1, None, 0, 0),
    ]
    assert rows(frame, "worker", "step", "val/loss", "val/acc")[3:] == [
        *(("2", 2, 4, None), ("2", 7, None, 0.5)),
        *(("10", 0, 0, None), ("10", 1, 10, None), ("10", 2, 20, None), ("10", 7, None, 0.5)),
    ]
    assert (frame.step.dtype, frame["config.opt.lr"].dtype) == (np.int64, np.float64)
    assert frame.attrs["gaps"] == []
    frame.loc[0, ["step", "tokens", "name"]] = [5, 5, "mine"]  # It is the caller's to change.
    assert set(plotcast.runs()[:1].history()) >= {"other", "tokens", "val/loss"}
    assert set(plotcast.runs()[:1].history().id) == {ranks[0].id}


def test_no_point_is_lost_whatever_the_steps():
    chance, logged = random.Random(29), Counter()
    for run in range(12):
        with plotcast.Publisher(f"r{run}") as pub:
            for _ in range(chance.randint(1, 40)):
                point = (chance.choice("abc"), chance.random(), chance.randrange(-3, 9))
                pub.scalar(*point)
                logged[(f"r{run}", *point)] += 1
    frame = plotcast.runs().history()
    long = frame.melt(["name", "step"], list("abc")).dropna()
    assert Counter(rows(long, "name", "variable", "value", "step")) == logged
    assert frame[list("abc")].notna().any(axis=1).all()
    assert all(steps.is_monotonic_increasing for _, steps in frame.groupby("id").step)


def test_a_repeated_step_has_further_rows():
    with plotcast.Publisher() as pub:
        for value in (1, 2, 3):
            pub.scalars({"a": value, "b": -value}, 5)
        pub.scalar("c", 7, 5)
    frame = plotcast.runs().history()
    assert rows(frame, "step", "a", "b", "c") == [(5, 1, -1, 7), (5, 2, -2, None), (5, 3, -3, None)]


def test_a_resumed_run_has_the_line_that_is_shown():
    with plotcast.Publisher() as pub:
        for step in range(4):
            pub.scalar("loss", 1, step)
    with plotcast.Publisher(id=pub.id) as pub:
        for step in range(2, 5):
            pub.scalar("loss", 2, step)
    assert rows(plotcast.runs().history(), "step", "loss") == list(enumerate([1, 1, 2, 2, 2]))


def test_a_live_run_has_what_it_logged_so_far(pub):
    pub.scalar("loss", 3, 8)
    assert pub.flush(30)
    assert rows(plotcast.runs().history("loss"), "step", "loss") == [(8, 3)]


def test_a_scalar_named_like_a_column_keeps_its_own():
    names = ["step", "scalar(step)", "id", "config.lr", "acc[0]", "acc0"]
    with plotcast.Publisher(config={"lr": 0.1}) as pub:
        pub.scalars({name: number for number, name in enumerate(names)}, 9)
    assert plotcast.runs().history(*names[:-1]).iloc[0, 3:].to_dict() == {
        "step": 9,
        "config.lr": 0.1,
        "scalar(step) (2)": 0,
        "scalar(step)": 1,
        "scalar(id)": 2,
        "scalar(config.lr)": 3,
        "acc[0]": 4,
    }


def test_nothing_is_thinned_unless_that_is_asked_for():
    loss = np.random.default_rng(0).random(20_000)
    loss[[777, 15_001]] = 9, -9
    with plotcast.Publisher() as pub:
        for step, value in enumerate(loss):
            pub.scalars({"loss": value, "tokens": 2 * step}, step)
        pub.scalar("test", 1, 123)
    runs = plotcast.runs(limits=plotcast.Limits(history_bytes=100_000))
    assert np.array_equal(runs.history("loss").loss, loss)
    thin = runs.history(thin_to=300)
    assert 75 < len(thin) <= 300
    assert {0, 123, 777, 15_001, 19_999} <= set(thin.step)
    assert np.array_equal(thin.loss, loss[thin.step])
    assert np.array_equal(thin.tokens, 2 * thin.step)


def test_only_the_names_and_runs_that_are_asked_for_are_read(sweep, monkeypatch):
    with plotcast.Publisher("wide") as pub:
        pub.scalars({"a": 1, "b": 2, "val/acc": 3})
    runs, read, read_series = plotcast.runs(where='name == "wide"'), [], sealed.read_series

    def noting(reader, tally, *others):
        read.append(tally.name)
        return read_series(reader, tally, *others)

    monkeypatch.setattr(sealed, "read_series", noting)
    runs.history("val/*")
    assert read == ["val/acc"]


def test_what_could_not_be_read_is_told(caplog):
    with plotcast.Publisher(record="r") as pub:
        for step in range(20_000):
            pub.scalars({"a": step % 97, "b": step % 89}, step)
    runs, path = plotcast.runs("r"), only_file("r")
    flip(path, chunk_with(path, "a").header.end - 20)
    assert runs.history("b").attrs["gaps"] == []
    frame = runs.history()
    assert frame.b.count() == 20_000 > frame.a.count()
    told = f"lacks {20_000 - frame.a.count():,} values of 'a'"
    assert told in caplog.text
    assert any(told in gap for gap in frame.attrs["gaps"])
    Path(path).unlink()
    assert "was deleted" in runs.history().attrs["gaps"][0]


def test_steps_that_each_name_counts_for_itself_get_a_warning(caplog):
    with plotcast.Publisher() as pub:
        for step in range(30):
            pub.scalars({"loss": 1, "lr": 1} | ({} if step % 10 else {"val": 1}))
    plotcast.runs().history("loss", "lr")
    assert "own steps" not in caplog.text
    plotcast.runs().history("loss", "val")
    assert "'val' and 'loss' each count their own steps" in caplog.text


def test_mistakes(sweep, monkeypatch):
    with plotcast.Publisher() as pub:
        pub.histogram("weights", [1, 2])
    runs = plotcast.runs()
    with pytest.raises(ValueError, match="has a scalar 'val/ac'; did you mean 'val/acc'"):
        runs.history("val/ac")
    with pytest.raises(ValueError, match=r"logged by histogram\(\), not scalar"):
        runs.history("weights")
    with pytest.raises(TypeError, match="takes names"):
        runs.history(["val/acc"])
    with pytest.raises(ValueError, match="thin_to is a number of rows"):
        runs.history(thin_to=0)
    assert list(empty := runs[:0].history("val/acc")) == FIRST_COLUMNS
    assert empty.empty
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(ImportError, match=r"history\(\) needs pandas; run: pip install pandas"):
        runs.history()
