"""Runs with many names are read by shorter ways, which must give what the long ones do."""

import json
import math
from pathlib import Path

import numpy as np
import pytest

import plotcast
from benchmarks.histories import curves, names_of, record
from plotcast.analysis.checks import verdicts
from plotcast.analysis.checks.rules import Rules
from plotcast.analysis.expressions.parser import parse_condition
from plotcast.analysis.runs.queries import ranked_metrics
from plotcast.sources.archive import Archive
from plotcast.sources.loader import Loader
from plotcast.store.identity import Selection
from plotcast.support.ids import new_id
from plotcast.transport.local.discovery import ViewerEntry
from plotcast.transport.network import Network
from plotcast.viewer.fronts import headless, live_checks
from plotcast.viewer.subscriber import FrontSubscriber
from tests.cli.running import command, invoke
from tests.recordings.samples import chunk_with, flip, publishing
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
        assert len({name for _, name in taken} & set(names)) <= 2
        paused, before = plotcast.Board(front.catalog.frozen()), dict(front.catalog.revisions)
        log(front, pub, {"layer/8": 3, "layer/9": 3, "late": 1}, 3)
        changed = {name for name, _ in front.catalog.revisions.items() - before.items()}
        assert changed == {"layer/8", "layer/9", "late"}
        assert (len(paused.series("layer/9")), len(front.board.series("layer/9"))) == (3, 4)


def test_the_default_limit_has_room_for_eight_ranks_of_50000_names():
    assert plotcast.Limits().plots > 8 * 50_000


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
