"""Runs with many names are read by shorter ways, which must give what the long ones do."""

import contextlib
import json
import math
import shutil
from pathlib import Path

import numpy as np
import pytest

import plotcast
from benchmarks.histories import curves, names_of, record
from plotcast.analysis.checks import verdicts
from plotcast.analysis.checks.rules import Rules
from plotcast.analysis.diagnosis import logged
from plotcast.analysis.expressions.parser import parse_condition
from plotcast.analysis.runs import measures
from plotcast.analysis.runs.measures import SUMMARY, Measure
from plotcast.analysis.runs.queries import ranked_metrics
from plotcast.analysis.runs.run import FINDINGS
from plotcast.analysis.runs.selection import measure_runs
from plotcast.recordings.chunks import START, Data
from plotcast.recordings.contents import Contents
from plotcast.recordings.read.reader import Reader, raise_damage
from plotcast.recordings.write import file as open_file
from plotcast.sources import summarising
from plotcast.sources.archive import Archive
from plotcast.sources.loader import Loader
from plotcast.sources.summarising import summarise
from plotcast.store.identity import Selection
from plotcast.support.ids import new_id
from plotcast.transport.local.discovery import ViewerEntry
from plotcast.transport.network import Network
from plotcast.viewer.fronts import headless, live_checks
from plotcast.viewer.subscriber import FrontSubscriber
from tests.cli.running import command, invoke
from tests.recordings.samples import chunk_with, chunks_of, flip, only_file, publishing
from tests.support import wait_until

CHECKS = (
    *("finite(*)", "finite(l*)", "not finite(*)", "finite(layer/1)", "finite(weights)", "healthy"),
    *("max(*) < 0.9", "min(l*) > 0", "first(*) < 2", "count(*) == 5", "mean(layer/*) < 0.5"),
    *("summary(*) < 0.5", "falls(*)", "last(absent) < 1", "last(weights) < 1"),
    *("last(*) <= baseline", "max(*) <= last(layer/0)"),
)


def record_ranks(seed):
    """Up to three ranks log some of the names each, with a few values that are not finite."""
    rng = np.random.default_rng(seed)
    for worker in range(rng.integers(1, 4)):
        with publishing("job", record="r", id="job", worker=str(worker)) as pub:
            names = [name for name in names_of(8) if rng.random() < 0.8]
            for step in range(5):
                values = rng.choice([rng.random(), math.nan, math.inf], 8, p=[0.96, 0.02, 0.02])
                pub.scalars(dict(zip(names, values * rng.random(8), strict=False)), step)
                if seed % 2:
                    pub.histogram("weights", values, step)


def rules_of(*texts, **options):
    checks = tuple(parse_condition(text, has_baseline=True) for text in texts)
    return Rules(checks=checks, **options)


@pytest.mark.parametrize("seed", range(6))
def test_summaries_and_points_give_the_same_verdicts(seed, monkeypatch):
    record_ranks(seed)
    found = []
    for share in (0, 1):
        monkeypatch.setattr(verdicts, "_SHARE_WORTH_READING", share)
        judged = verdicts.judge(rules_of(*CHECKS, baseline="r", strict=True), Archive(["r"]))
        rows = [(v.check, v.passed, sorted(v.failing_plots)) for v in judged.verdicts]
        found.append((rows, [finding.report for finding in judged.findings]))
    assert found[0] == found[1]
    assert {passed for _, passed, _ in found[0][0]} == {True, False}


@pytest.mark.parametrize("seed", range(4))
def test_a_runs_summary_is_the_mean_of_its_workers_last_values(seed):
    record_ranks(seed)
    board, lasts = plotcast.load("r"), {}
    for worker in board.workers():
        for name in set(board.names(worker=worker)) - {"weights"}:
            lasts.setdefault(name, []).append(board.latest(name, worker=worker).value)
    np.testing.assert_equal(
        plotcast.runs("r")[0].summary, {n: np.mean(v) for n, v in lasts.items()}
    )


def record_live(seed):
    """Leaves in `r` a file as it is while its job runs. Rows come in bundles, and lack keys."""
    rng, names = np.random.default_rng(seed), names_of(90)
    with publishing("job", record="live") as pub:
        for step in range(12):
            values = np.where(
                rng.random(90) < 0.03, rng.choice([math.nan, math.inf]), rng.random(90)
            )
            kept = rng.random(90) < rng.choice([0.2, 0.9, 1])
            pub.scalars({n: v for n, v, k in zip(names, values, kept, strict=True) if k}, step)
            pub.histogram("weights", values, step)
            pub.matrix("attention", np.eye(2), step)
            assert step % 3 or pub.flush(30)
        pub.scalars(dict.fromkeys(names, 0.5))
        assert pub.flush(30)
        shutil.copytree("live", "r")
    return only_file("r")


def measured_in(place):
    asked = [Measure(f, "*", True) for f in ("first", "last", "min", "max", "count", "finite")]
    (run,) = measure_runs(Archive([place]), [*asked, SUMMARY, FINDINGS])
    found = [sorted(map(repr, run.measured(measure))) for measure in asked]
    return found, repr(sorted(run.summary.items())), run.findings


@pytest.mark.parametrize("seed", range(5))
def test_an_open_file_is_summarised_to_what_playing_it_gives(seed, monkeypatch):
    monkeypatch.setattr(open_file, "_LOOSE_BYTES", (10**9, 10**9) if seed % 2 else (1, 1))
    monkeypatch.setattr(open_file, "_LOOSE_PER_SERIES", 0)
    assert summarise(str(record_live(seed)), plotcast.Limits())
    quick = measured_in("r")
    monkeypatch.setattr(Loader, "summaries", lambda *_: None)
    assert quick == measured_in("r")


def test_points_that_a_seal_repeats_are_counted_once():
    """A seal that was cut off leaves sealed chunks beside the loose ones that they repeat."""
    path = str(record_live(0))
    expected = summarise(path, plotcast.Limits())
    sealed = [chunk for chunk in chunks_of(only_file("live")) if isinstance(chunk.meta, Data)]
    with (
        Reader(path, plotcast.Limits()) as loose,
        Reader(str(only_file("live")), loose.limits) as end,
    ):
        summariser = summarising._Summariser(loose)
        chunks = list(loose.walk(len(START), raise_damage))
        for chunk in chunks[: len(chunks) // 2]:
            summariser.add(chunk)
        summariser._reader = end
        for chunk in sealed * 2:
            summariser.add(chunk)
    found = Contents(summariser.builder.pack())
    for name in names_of(90):
        assert repr(found.of(name)[6:]) == repr(expected.of(name)[6:])
        assert found.of(name)[:4] == expected.of(name)[:4]
    assert found.held("weights") == found.held("attention") == 12


def test_an_open_file_with_damage_is_played_and_says_what_it_lacks():
    path = record_live(0)
    flip(path, chunk_with(path, "layer/7").header.end - 1)
    assert summarise(str(path), plotcast.Limits()) is None
    assert "its checksum does not match" in command("runs", "r", status=1).stderr


def test_when_all_series_turn_nan_the_first_is_named_and_all_fail(monkeypatch):
    monkeypatch.setattr(logged, "_MOST_UNDECIDED", 3)
    monkeypatch.setattr(measures, "_MOST_COUNTED_FAILURES", 2)
    series = curves([f"norm/{number}" for number in range(20)], 30, 1)
    for number, points in enumerate(series.values()):
        points["value"][0 if number < 5 else 9 if number == 17 else 10 :] = math.nan
    record("r", series, 30)
    (finding,) = plotcast.runs("r")[0].findings
    assert (finding.step, finding.details[0]) == (9, "worker 0 logged it for norm/17")
    (verdict,) = verdicts.judge(rules_of("finite(*)"), Archive(["r"])).verdicts
    assert sorted(verdict.failing_plots) == sorted(series)
    assert "30 steps, first at 0 (norm/1); not finite, first at 0 (norm/2); and 17" in verdict.seen


def test_a_check_of_all_names_decodes_no_point_but_still_notices_damage(monkeypatch):
    path = Path(record("r", curves(names_of(30), 300, 1), 300))
    with monkeypatch.context() as patch:
        patch.delattr(Loader, "unthinned")
        assert "all finite (30 times)" in invoke("check", "r", "--check", "finite(*)")
    flip(path, chunk_with(path, "layer/7").header.end - 1)
    table = invoke("check", "r", "--check", "finite(*)", status=1)
    assert "its checksum does not match" in table
    assert "all finite" not in table


def test_the_table_ranks_all_metrics_and_counts_those_without_room():
    record("r", curves([*names_of(700), "z/f1", "z/f21"], 2, 1), 2)
    for options in ((), ("--group-by", "name")):
        result = command("runs", "r", *options)
        metrics = [heading for heading in result.stdout.split() if "/" in heading]
        assert metrics[:6] == ["val/acc", "train/loss", "z/f1", "layer/0", "layer/1", "layer/2"]
        assert f"no room for {702 - len(metrics)} more columns" in result.stderr
    assert invoke("runs", "r", "--csv").splitlines()[0].count("/") == 702


def test_metrics_are_ranked_by_their_words_then_their_runs_then_their_numbers():
    counts = {"é10": 1, "é9": 1, "é11": 2, "LR": 9, "Test/F1": 1, "f21": 1, "epoch": 1}
    ranked = [metric.name for metric in ranked_metrics(counts, {"epoch"})]
    assert ranked == ["epoch", "Test/F1", "é11", "f21", "é9", "é10", "LR"]


@pytest.fixture
def front():
    entry = ViewerEntry(id=new_id(), selection=Selection())
    with FrontSubscriber(entry, None, Network(), None) as subscriber:
        yield subscriber


def log(front, pub, values, step):
    pub.scalars(values, step)
    assert pub.flush(30)
    front.poll()


def test_a_front_takes_snapshots_only_of_what_it_looks_at(front, monkeypatch):
    taken, real = [], front._receiver.snapshots
    monkeypatch.setattr(front._receiver, "snapshots", lambda keys: taken.extend(keys) or real(keys))
    names = names_of(300)
    with publishing("job") as pub:
        pub.style("layer/*", yscale="log")
        for step in range(3):
            before = dict(front.catalog.revisions)
            log(front, pub, dict.fromkeys(names, step), step)
            assert all(front.catalog.revisions[name] > before.get(name, 0) for name in names)
            assert front.board.series("layer/7").values.tolist() == list(range(step + 1))
        assert set(front.catalog.kinds) == {(name, "scalar") for name in names}
        assert front.catalog.styles["layer/*"].yscale == "log"
        assert len({name for _, name in taken} & set(names)) <= 4, "one of each poll, and one"
        paused, before = plotcast.Board(front.catalog.frozen()), dict(front.catalog.revisions)
        log(front, pub, {"layer/8": 3, "layer/9": 3, "late": 1}, 3)
        changed = {name for name, _ in front.catalog.revisions.items() - before.items()}
        assert changed == {"layer/8", "layer/9", "late"}
        assert (len(paused.series("layer/9")), len(front.board.series("layer/9"))) == (3, 4)


@pytest.mark.slow
def test_eight_ranks_of_50000_names_are_shown_by_default(front):
    names = names_of(50_000)
    with contextlib.ExitStack() as stack:
        for rank in range(8):
            pub = stack.enter_context(publishing("job", id="job", worker=str(rank), record=False))
            log(front, pub, dict.fromkeys(names, rank), 0)
        assert (len(front.catalog.revisions), front.refused_plots) == (50_000, 0)
        assert [t.series.values.tolist() for t in front.catalog.traces(names[-1])] == [
            [rank] for rank in range(8)
        ]


@pytest.mark.parametrize(
    ("check", "value", "most_looks"), [("finite(*)", math.nan, 1), ("max(*) < 2", 5, 10)]
)
def test_failing_fast_finds_one_bad_value_among_many(front, monkeypatch, check, value, most_looks):
    monkeypatch.setattr(live_checks, "_TRACES_PER_LOOK", 10)
    monkeypatch.setattr(live_checks, "_PERIOD_SECONDS", 0)
    given_up = []
    checks = live_checks.LiveChecks(
        rules_of(check, fail_fast=True), front.catalog, lambda: given_up.append(checks._looks)
    )
    with publishing("job") as pub:
        log(front, pub, dict.fromkeys(names_of(100), 1), 0)
        wait_until(lambda: checks.update(True) == math.inf)
        assert not given_up
        log(front, pub, dict.fromkeys(names_of(100), 1) | {"layer/77": value}, 1)
        looks = checks._looks
        wait_until(lambda: checks.update(False) == math.inf)
    assert 0 < given_up[0] - looks <= most_looks


def test_strict_says_how_many_panels_it_did_not_try(monkeypatch):
    monkeypatch.setattr(live_checks, "_MOST_TRIED_LINES", 2)
    record("r", curves(names_of(7), 3, 1))
    assert "none; 5 more panels of scalars not tried" in invoke("check", "r", "--strict")


def test_the_dashboard_and_the_summary_come_before_the_pictures(monkeypatch):
    series = curves(names_of(4), 5, 1)
    series["layer/1"]["value"][2] = math.inf
    record("r", series)
    early, real = [], headless.draw_card

    def draw(*arguments):
        assert Path("out/dashboard.png").exists()
        early.append(json.loads(Path("out/summary.json").read_text()))
        return real(*arguments)

    monkeypatch.setattr(headless, "_MANY_PLOTS", 4)
    monkeypatch.setattr(headless, "draw_card", draw)
    command("check", "r", "--check", "finite(*)", "--out", "out", status=1)
    final = json.loads(Path("out/summary.json").read_text())
    assert (early[0]["final"], final["final"]) == (False, True)
    assert early[0]["plots"] == [plot | {"file": None} for plot in final["plots"]]
    assert [Path("out", plot["file"]).exists() for plot in final["plots"]] == [True] * 4
    assert final["plots"][0]["failed_checks"] == ["finite(*)"]


def test_the_final_summary_counts_what_a_damaged_block_held():
    path = Path(record("r", curves(names_of(1), 300, 1), 300))
    flip(path, chunk_with(path, "train/loss").header.end - 1)
    command("check", "r", "--check", "workers == 1", "--out", "out")
    (worker,) = json.loads(Path("out/summary.json").read_text())["plots"][0]["workers"]
    assert (worker["missing"], worker["complete"]) == (300, False)
