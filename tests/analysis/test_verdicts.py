import contextlib
from pathlib import Path

import numpy as np
import pytest

import plotcast
from plotcast.analysis.checks.results import evaluate
from plotcast.analysis.checks.rules import Rules
from plotcast.analysis.checks.verdicts import judge
from plotcast.analysis.expressions.parser import parse_condition
from plotcast.analysis.runs.selection import measure_runs
from plotcast.sources.archive import Archive
from tests.recordings.samples import chunk_with, flip, only_file, publishing
from tests.support import python, succeed


def record(directory, *workers):
    """Each worker is a dict of names and their values."""
    pubs = [plotcast.Publisher("run", worker=n, record=directory) for n in range(len(workers))]
    for pub, series in zip(pubs, workers, strict=True):
        for name, values in series.items():
            for value in values:
                pub.scalar(name, value)
    for pub in pubs:
        pub.close()


def verdict(text, source="r", limits=None):
    return judge(Rules(checks=(parse_condition(text),)), Archive([source], limits=limits))[0][0]


@pytest.mark.parametrize(
    ("values", "holds", "fails", "seen", "is_final"),
    [
        ([3, 1, 2], "last(x) == 2", "last(x) > 2", "2 at step 2", False),
        ([3, 1, 2], "first(x) >= 3", "first(x) != 3", "3 at step 0", True),
        ([3, 1, 2], "min(x) <= 1", "min(x) > 1", "1 at step 1", True),
        ([3, 1, 2], "min(x) == 1", "min(x) < 1", "1 at step 1", False),
        ([3, 1, 2], "max(x) < 3.5", "max(x) == 2", "3 at step 0", True),
        ([3, 1, 2], "max(x) > 2", "max(x) == 4", "3 at step 0", False),
        ([3, 1, 2], "count(x) == 3", "count(x) <= 2", "3", True),
        ([3, 1, 2], "mean(x) == 2", "mean(x) < 2", "2", False),
        ([1e308, 1e308], "mean(x) == 1e308", "falls(x)", "from 1e+308 to 1e+308", False),
        ([0.89999999], "last(x) < 0.9", "last(x) >= 0.9", "0.89999999 at step 0", False),
        ([1, np.nan, 2], "last(x) == 2", "max(x) != 7", "nan at step 1", True),
        ([1, np.nan], "first(x) == 1", "last(x) != 1", "nan at step 1", False),
        (
            [1, np.inf, np.nan],
            "count(x) > 2",
            "finite(*)",
            "not finite at 2 steps, first at 1 (x)",
            True,
        ),
        ([5, 5, *[0] * 16, 9, 0], "falls(x)", "max(x) < 9", "9 at step 18", True),
        ([5, 3, *[0] * 16, 8, 0], "finite(x)", "falls(x)", "from 4 to 4", False),
        ([1], "finite(*)", "falls(x)", "it has only one point", False),
    ],
)
def test_each_function(values, holds, fails, seen, is_final):
    record("r", {"x": values})
    assert verdict(holds).passed
    assert (verdict(fails).passed, verdict(fails).seen, verdict(fails).failing_plots) == (
        False,
        seen,
        ("x",),
    )
    check = parse_condition(fails)
    (result,) = evaluate(check.condition, *measure_runs(Archive(["r"]), check.values))
    assert result.is_final == is_final


def test_it_must_hold_for_every_worker_that_logged_it_and_for_at_least_one():
    record("r", {"val/acc": [0.95], "a*": [1], "ab": [5]}, {"val/acc": [0.5]}, {"other": [0]})
    assert verdict("last(val/acc) > 0.4").passed
    assert verdict("last(val/acc) > 0.9").seen == "0.5 at step 0 (worker 1)"
    assert verdict("last(val/Acc) > 0").seen == "no worker logged it; did you mean val/acc?"
    assert not verdict("finite(train/*)").passed
    assert not verdict("count(absent) == 0").passed
    assert (verdict('last("a*") == 1').passed, verdict("last(a*) == 1").passed) == (True, False)


def test_a_report_has_the_step_of_a_failure_whichever_series_the_checks_read():
    with contextlib.suppress(ValueError), plotcast.Publisher(record="r") as pub:
        pub.scalar("val/acc", 1, 100)
        pub.scalar("loss", 1, 123)
        raise ValueError
    _, findings = judge(Rules(checks=(parse_condition("finite(val/acc)"),)), Archive(["r"]))
    assert [finding.step for finding in findings] == [123]


def test_other_kinds():
    with plotcast.Publisher(record="r") as pub:
        pub.scalar("x", 1)
        for values in ([1], [np.nan], [1]):
            pub.matrix("mask", [values])
            pub.histogram("weights", values)
            pub.tensors("tensors", {"w": values})
    assert verdict("finite(*)").failing_plots == ("weights", "tensors")
    assert verdict("last(*) == 1").passed
    assert verdict("count(mask) == 3").passed
    assert "matrix()" in verdict("last(mask) > 0").seen


def test_workers_are_ranks_and_not_their_children():
    succeed(
        python("""
        pubs = [plotcast.Publisher(worker=rank, record="r") for rank in range(2)]
        if not os.fork():
            pubs[0].scalar("x", 1)
            sys.exit()
        os.wait()
        """)
    )
    assert len(plotcast.load("r").workers()) == 3
    assert verdict("workers == 2").passed


def test_thinning_never_changes_a_result():
    values = np.random.default_rng(0).exponential(1, 50_000)
    values[-5000:] *= values[:5000].mean() / values[-5000:].mean() * 0.999
    record("r", {"a": values, "b": values[::-1]})
    tight = plotcast.Limits(history_bytes=10_000)
    assert not plotcast.load("r", limits=tight).series("a").complete
    for text in (
        f"mean(*) > {values.mean() - 1e-9}",
        f"mean(*) < {values.mean() + 1e-9}",
        "count(*) == 50000",
        "workers == 1",
    ):
        assert verdict(text, limits=tight).passed
    assert verdict("falls(*)", limits=tight).failing_plots == ("b",)


def test_lost_points_fail_strict_and_leave_each_measure_but_the_count_undecided():
    with plotcast.Publisher(record="r") as pub:
        for step in range(50_000):  # more than one block
            pub.scalar("loss", 1 + step % 7)
    path = only_file("r")
    assert [each.passed for each in judge(Rules(strict=True), Archive([path]))[0]] == [True]
    header, meta = chunk_with(path, "loss")
    flip(path, header.end - 1)
    lost = f"{meta.parts[0].content.rows:,}"
    (strict,), _ = judge(Rules(strict=True), Archive([path]))
    assert (strict.passed, f"{lost} missing (loss)" in strict.seen) == (False, True)
    for text in ("mean(loss) > 0", "last(loss) > 0", "min(loss) > 0", "finite(loss)"):
        found = verdict(text, path)
        assert (found.passed, found.seen) == (
            False,
            f"cannot be told, since {lost} points are missing",
        )
    assert verdict("count(loss) == 50000", path).passed


@pytest.mark.parametrize(
    ("ours", "options", "failures"),
    [
        ({"a": [1.04, np.nan, 0, 7], "b": [1], "time/step": [9]}, {}, {}),
        (
            {"a": [1.06, np.nan, 0], "b": [1]},
            {},
            {"a": "first and worst at step 0: 1.06 against 1; 1 of 3 points differ"},
        ),
        (
            {"a": [1.06, np.nan, 5], "b": [1]},
            {},
            {
                "a": "first at step 0: 1.06 against 1; worst at step 2: 5 against 0; "
                "2 of 3 points differ"
            },
        ),
        ({"a": [1.06, np.nan, 0.01], "b": [1]}, {"tolerance": 0, "abs_tolerance": 0.1}, {}),
        (
            {"a": [1, 1, 0], "b": [1]},
            {},
            {"a": "first and worst at step 1: 1 against nan; 1 of 3 points differ"},
        ),
        (
            {"a": [1]},
            {},
            {"a": "2 of the baseline's steps are absent, first 1", "b": "no worker logged it"},
        ),
        ({"b": [1]}, {"compare": ("b",)}, {}),
    ],
)
def test_against_a_baseline(ours, options, failures):
    record("old", {"a": [1, np.nan, 0], "b": [1], "time/step": [1]})
    record("r", ours)
    verdicts, _ = judge(Rules(baseline=Path("old"), **options), Archive(["r"]))
    assert verdicts
    assert {
        v.check.removeprefix("baseline: "): v.seen for v in verdicts if not v.passed
    } == failures


def test_a_baseline_has_its_warnings_too():
    losses = [(2 / (1 + s / 50) if s < 600 else 50) + s % 7 / 1000 for s in range(1000)]
    for directory in ("old", "r"):
        with publishing(record=directory) as pub:
            for step, loss in enumerate(losses):
                pub.scalar("train/loss", loss, step)
    texts = ("warnings > 0", "warnings == baseline")
    checks = tuple(parse_condition(text, has_baseline=True) for text in texts)
    verdicts, _ = judge(Rules(checks=checks, baseline=Path("old")), Archive(["r"]))
    assert [found for found in verdicts if not found.passed] == []
