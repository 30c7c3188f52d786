import itertools
import math
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

import plotcast
from plotcast.analysis.checks.results import evaluate
from plotcast.analysis.checks.rules import Rules
from plotcast.analysis.checks.verdicts import judge
from plotcast.analysis.expressions.parser import (
    Vocabulary,
    parse_columns,
    parse_condition,
    parse_series,
    spelled,
)
from plotcast.analysis.runs.run import runs_in
from plotcast.analysis.runs.selection import measure_runs
from plotcast.sources.archive import Archive
from plotcast.store.traces import TraceCatalog
from plotcast.viewer.fronts.live_checks import LiveChecks
from tests.analysis.test_verdicts import record, verdict


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("last(x) + first(x) * 3", 14),
        ("(last(x) + first(x)) * 3", 18),
        ("last(x) - first(x) - 1", -3),
        ("last(x) - (first(x) - 1)", -1),
        ("first(x) / last(x) / 2", 1),
        ("-last(x) * -first(x)", 8),
        ("1 − last(x) × 2", -3),
        ("SQRT(first(x)) + abs(last(x) - 5)", 5),
        ("log(exp(last(x)))", 2),
        ("count(x) * workers", 3),
        ("summary(x) / 4", 0.5),
        ("last(x) / (first(x) - 4)", math.inf),
    ],
)
def test_a_formula_has_its_value_in_a_check_a_filter_and_a_column(text, value):
    record("r", {"x": [4, 9, 2]})
    holds = f"{text} == {value}" if value < math.inf else f"{text} > 1e308"
    assert verdict(holds).passed
    assert not verdict(f"not ({holds})").passed
    assert len(plotcast.runs("r", where=f"(({holds}))")) == 1
    (column,) = parse_columns(f"({text})")
    assert measure_runs(Archive(["r"]), [column.value])[0].value(column.value) == value
    assert parse_columns(spelled(column.value)) == [column]


@pytest.mark.parametrize(
    ("text", "column", "problem"),
    [
        ("max(x) < 2*first(x)", 11, "a space on each side"),
        ("max(x)-min(x) < 2", 7, "a space on each side"),
        ("(max(x) -min(x)) < 2", 9, "a space on each side"),
        ("max(x) + < 2", 10, "a function is missing"),
        ("max(exp(x)) < 2", 8, r"as in exp\(max\(loss\)\)"),
        ("exp(x) < 2", 5, "'x' is no function"),
        ("(last(x) + 1 < 2", 17, r"a \) is missing"),
        ("(last(x) + 1) < nan", 17, "a finite number"),
        ("2 * last(*) < 2", 12, "is a glob"),
        ("name + 1 < 2", 9, "name is text"),
        ("1 < 2", 1, "only numbers"),
        ("last(x) < 1 / 0", 16, "1 / 0 is not a finite number"),
        ("last(x) < 2 * baseline", 15, r"only the form baseline \* 1.1"),
        ("last(x) < baseline / 2", 20, r"only the form baseline \* 1.1"),
        ("last(x)" + " + 1" * 5000, 412, "over 100 operations"),
        ("exp(" * 500, 205, "nested more than"),
        ("-" * 500, 52, "nested more than"),
    ],
)
def test_a_mistake_has_its_column(text, column, problem):
    with pytest.raises(ValueError, match=f"^column {column}: .*{problem}"):
        parse_condition(text, has_baseline=True)


def test_a_number_may_stand_on_the_left():
    assert parse_condition("2 * 5 > max(x)").condition == parse_condition("max(x) < 10").condition


def test_each_worker_is_held_to_its_own_values():
    record("r", {"loss": [1, 1.5], "val": [2]}, {"loss": [10, 21]})
    assert verdict("max(loss) < 2 * first(loss)").seen == "21 at step 1 against 20 (worker 1)"
    assert verdict("max(loss) / first(loss) < 2").seen == "2.1 (worker 1)"
    assert verdict("max(loss) / first(loss) < 2").failing_plots == ("loss",)
    assert verdict("last(val) - last(loss) > 0").seen == "-19 (worker 1)"


def test_what_a_run_lacks_never_passes():
    with plotcast.Publisher(record="r", config={"opt": "adam", "lr": "1e-3"}) as pub:
        pub.scalar("x", 2)
    assert verdict("last(x) * config.lr == 0.002").passed
    for text, seen in {
        "last(x) + last(y) > 0": "the run has no y",
        "last(x) > 0 * last(y)": "2 at step 0, but the run has no y",
        "last(x) * config.opt > 0": "config.opt of the run is no number",
        "last(y) * 2 > 0": "no worker logged it",
        "last(x - y) > 0": "no worker logged it; a measure takes one name, as in last(a) - last(b)",
    }.items():
        assert (verdict(text).passed, verdict(text).seen) == (False, seen)
        assert not verdict(f"not {text}").passed
    assert (
        plotcast.runs("r", where="last(x) * config.opt > 0 or not last(x) * config.opt > 0") == []
    )


def test_a_formula_is_compared_with_the_baselines():
    record("r", {"a": [5], "b": [1]})
    record("old", {"a": [3], "b": [1]})
    check = parse_condition("last(a) - last(b) <= baseline * 1.5", has_baseline=True)
    (found,) = judge(Rules(checks=(check,), baseline="old"), Archive(["r"])).verdicts
    assert (found.passed, found.seen) == (False, "4 against 3")


def test_runs_are_sorted_by_a_formula_of_bare_names():
    for name, lr, val, train in (("a", 1, 3, 1), ("b", 2, 2, 1.5), ("c", 9, 4, 3)):
        with plotcast.Publisher(name, record="r", config={"lr": lr}) as pub:
            pub.scalars({"val/loss": val, "train/loss": train})

    def order(sort):
        return "".join(run.name for run in plotcast.runs("r", sort=sort))

    assert order("val/loss - train/loss") == "bca"
    assert order("-(min(val/loss) - train/loss)") == "acb"
    assert order("-val/loss / lr") == "abc"
    with pytest.raises(ValueError, match="a leading minus is for descending; put the sum in"):
        order("-val/loss + train/loss")


@pytest.mark.parametrize(
    ("check", "values", "is_final"),
    [
        ("max(x) < 2 * first(x)", [1, 2], True),
        ("max(x) < first(x) + 1", [1, math.nan], True),
        ("max(x) / first(x) < 2", [1, 2], True),
        ("max(x) / first(x) < 2", [-1, -5, 3, -3], None),
        ("max(x) / first(x) < -4", [-1, 3], False),
        ("max(x) - min(x) < 2", [1, 3], True),
        ("exp(max(x)) < 2", [1], True),
        ("abs(min(x)) < 2", [-3], True),
        ("abs(min(x)) < 2", [3], False),
        ("log(max(x)) < 2", [-1], False),
        ("log(min(x)) < 2", [-1], True),
        ("max(x) > 2 * first(x)", [1, 1], False),
        ("last(x) < 2 * first(x)", [1, 5], False),
        ("max(x) < 2 * last(x)", [5, 1], False),
        ("max(x) < 2 * count(x)", [5], False),
        ("max(x) < 2 * first(y)", [5], False),
    ],
)
def test_a_failure_is_final_only_if_nothing_can_mend_it(check, values, is_final):
    record("r", {"x": values})
    check = parse_condition(check)
    (result,) = evaluate(check.condition, *measure_runs(Archive(["r"]), check.values))
    assert (result.passed, result.is_final) == (is_final is None, bool(is_final))


def test_another_workers_value_settles_nothing():
    record("r", {"x": [5]}, {"y": [1]})
    check = parse_condition("max(x) < 2 * first(y)")
    (result,) = evaluate(check.condition, *measure_runs(Archive(["r"]), check.values))
    assert (result.passed, result.is_final) == (False, False)


def random_term(chance, depth):
    form = chance.randrange(5 if depth else 2)
    if form < 2:
        function = chance.choice(["first", "min", "max", "first", "min", "max", "count", "last"])
        return f"{function}({chance.choice('xy')})"
    inner = random_term(chance, depth - 1)
    if form == 2:
        return f"{chance.choice(['exp', 'log', 'abs', 'sqrt', '-'])}({inner})"
    sides = [inner, chance.choice([random_term(chance, depth - 1), "2", "-1", "0"])]
    return "({} {op} {})".format(*chance.sample(sides, 2), op=chance.choice("+-*/"))


@pytest.mark.slow
def test_no_check_holds_again_after_a_final_failure():
    chance, finals = random.Random(29), 0
    values = [-3, -1, -0.5, 0, 0.5, 1, 2, 800, -800] * 4 + [math.inf, -math.inf, math.nan]
    for number in range(12):
        series, runs = {name: chance.choices(values, k=5) for name in "xy"}, []
        for count in range(1, 6):
            record(f"r{number}-{count}", {name: own[:count] for name, own in series.items()})
            runs += runs_in(Archive([f"r{number}-{count}"]).catalog())
        for _ in range(300):
            symbol = chance.choice(["<", "<=", "==", "!=", ">=", ">"])
            text = f"{random_term(chance, 2)} {symbol} {random_term(chance, 1)}"
            results = [evaluate(parse_condition(text).condition, run)[0] for run in runs]
            after = list(itertools.dropwhile(lambda result: not result.is_final, results))
            assert not any(result.passed for result in after), (text, series)
            finals += len(after) > 1
    assert finals > 300


WORDS = ["x", "1", "max(x)", "config.a", "step", "name", "exp", "baseline", "and", "not", '"x"']


@given(st.lists(st.sampled_from([*WORDS, *"()+-*/<, ", " + ", " - ", " * ", " / "]), max_size=12))
def test_any_text_parses_or_is_a_mistake_with_a_column(words):
    for parse, vocabulary in itertools.product(
        (parse_condition, parse_columns, parse_series), (None, known("x"))
    ):
        try:
            parse("".join(words), "", vocabulary)
        except ValueError as error:
            if not str(error).startswith("column "):
                raise


def known(*names):
    return Vocabulary(TraceCatalog().runs, names)


@pytest.mark.parametrize(
    ("text", "term", "names"),
    [
        (" exp(val/loss) ", "exp(val/loss)", ("val/loss",)),
        ("val/loss - top-1 * 1e3", "val/loss - top-1 * 1000", ("val/loss", "top-1")),
        ("Loss (val)", "Loss (val)", ("Loss (val)",)),
        ('-"Loss (val)" / step', "-Loss (val) / step", ("Loss (val)",)),
        ("3d/iou / first(3d/iou)", "3d/iou / first(3d/iou)", ("3d/iou",)),
    ],
)
def test_a_series(text, term, names):
    parsed = parse_series(text, "", known("val/loss", "top-1", "Loss (val)", "3d/iou"))
    assert (str(parsed.term), parsed.names) == (term, names)


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("exp(val/los)", "column 5: no run logged val/los; did you mean val/loss?"),
        ("val/loss*2", "a space on each side"),
        ("val/loss-lr", "a space on each side"),
        ("train/lr", "did you mean lr"),
        ("val/loss *2", "a space on each side"),
        ("sin(val/loss)", "'sin' is no function; use exp, log, abs, sqrt"),
        ("val/loss +", "the name of a series is missing"),
        ("val/loss > 1", "it should end here"),
        ("max(val/loss)", "it has no series"),
        ("", "the name of a series is missing"),
    ],
)
def test_a_mistake_in_a_series(text, problem):
    with pytest.raises(ValueError, match=problem):
        parse_series(text, "", known("val/loss", "lr"))


def test_a_live_job_is_given_up_once_its_loss_has_doubled(pub, sub, board):
    checks = ("last(loss) < 2 * first(loss)", "max(loss) < 2 * first(loss)")
    rules, stops = Rules(checks=tuple(map(parse_condition, checks)), fail_fast=True), []
    for loss in (2, 3.9, 4):
        assert not stops
        pub.scalar("loss", loss)
        LiveChecks(rules, board()._catalog, lambda: stops.append(True)).update(True)
    assert stops


def test_a_thinned_board_still_tells_a_final_failure():
    record("r", {"x": [1, 5, *[1] * 20_000]})
    (run,) = runs_in(Archive(["r"], limits=plotcast.Limits(history_bytes=100_000)).catalog())
    for text, seen in {
        "max(x) < 2 * first(x)": "5 at step 1 against 2",
        "max(x) / first(x) < 2": "5",
    }.items():
        (result,) = evaluate(parse_condition(text).condition, run)
        assert (result.is_final, result.seen) == (True, seen)
    for text in ("max(x) < 9 * first(x)", "mean(x) / first(x) < 9"):
        (result,) = evaluate(parse_condition(text).condition, run)
        assert (result.passed, result.is_final, "lacks" in result.seen) == (False, False, True)
