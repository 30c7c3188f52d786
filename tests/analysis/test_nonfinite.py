"""Which NaN or infinity is a finding."""

import math

import pytest

import plotcast
from plotcast.analysis.checks.rules import Rules
from plotcast.analysis.expressions.parser import parse_condition
from plotcast.viewer.fronts.live_checks import LiveChecks
from tests.cli.running import command

NAN, INF = math.nan, math.inf


@pytest.mark.parametrize(
    ("name", "values", "live", "ended"),
    [
        ("val/precision", [NAN] * 30 + [0.5], None, None),
        ("val/precision", [NAN] * 30, None, None),
        ("precision", [1, NAN, 1, NAN, NAN, 1, NAN], None, None),
        ("grad_norm", [INF, INF, NAN, 2, 1, INF, 1], None, None),
        ("grad_norm", [2, 1, INF], None, None),
        ("best_loss", [INF] * 30 + [1], None, None),
        ("loss_scale", [INF, 1], None, None),
        ("train/loss", [2, NAN, 1], 1, 1),
        ("valLoss", [INF], 0, 0),
        ("accuracy", [1, NAN], None, 1),
        ("grad_norm", [INF, 2, 1] + [INF] * 3, None, 3),
        ("precision", [NAN] * 30 + [1] + [NAN] * 10, 31, 31),
    ],
)
def test_every_reader_finds_the_same_step_or_none(sub, name, values, live, ended):
    def steps(findings):
        return [each.step for each in findings] or [None]

    with plotcast.Publisher() as pub:
        for value in values:
            pub.scalar(name, value)
        assert pub.flush(30)
        sub.poll()
        assert steps(sub.board.findings()) == steps(plotcast.runs()[0].findings) == [live]
    sub.poll()
    loaded = plotcast.load("plotcast-runs")
    for findings in (sub.board.findings(), plotcast.runs()[0].findings, loaded.findings()):
        assert steps(findings) == [ended]


def test_fail_fast_spares_an_early_overflow_and_finite_stays_strict(sub, pub, board):
    def stops_the_job(check):
        rules, stops = Rules(checks=(parse_condition(check),), fail_fast=True), []
        LiveChecks(rules, sub._catalog, lambda: stops.append(check)).update(changed=True)
        return bool(stops)

    for step in range(30):
        pub.scalars({"grad_norm": INF if step < 15 else 1, "loss": 1}, step)
        board()
        assert (stops_the_job("healthy"), stops_the_job("finite(grad_norm)")) == (False, True)
    pub.close()
    command("check", "--check", "healthy")
    command("check", "--check", "finite(grad_norm)", status=1)
