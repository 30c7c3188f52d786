from types import SimpleNamespace

import pytest

from plotcast.support.allowance import Allowance
from plotcast.support.durations import duration


@pytest.mark.parametrize(
    ("options", "turns", "due"),
    [
        ({}, [(100, 0.03)], 101),
        ({}, [(100, 0.03), (100.5, 0.03)], 102),
        ({}, [(100, 0.03), (200, 0.03)], 201),
        ({}, [(100, 3), (101, 0.03)], 107),
        ({"savings": 0.06}, [(100, 0.03), (100, 0.03)], 100),
        ({"savings": 0.06}, [(100, 0.03)] * 3, 101),
        ({"shortest": 2}, [(100, 0.03)], 102),
        ({"longest": 5}, [(100, 3)], 105),
    ],
)
def test_a_rest_is_in_proportion_to_the_work(options, turns, due):
    allowance = Allowance(0.03, **options)
    assert allowance.wait == 0
    for began, cost in turns:
        allowance.spend(cost, began)
    assert allowance.due == pytest.approx(due)


@pytest.mark.parametrize(("seconds", "cpu", "due"), [(0.06, 0, 2), (600, 0, 5), (3, 3, 100)])
def test_a_suspension_within_the_work_earns_no_long_rest(monkeypatch, seconds, cpu, due):
    clocks = SimpleNamespace(monotonic=lambda: 0, thread_time=lambda: 0)
    monkeypatch.setattr("plotcast.support.allowance.time", clocks)
    with (allowance := Allowance(0.03)).working():
        clocks.monotonic, clocks.thread_time = lambda: seconds, lambda: cpu
    assert allowance.due == pytest.approx(due)


def test_excused_time_is_not_paid_for(monkeypatch):
    clocks = SimpleNamespace(monotonic=lambda: 0, thread_time=lambda: 0)
    monkeypatch.setattr("plotcast.support.allowance.time", clocks)
    with (allowance := Allowance(0.03)).working(excused=iter([7, 9]).__next__):
        clocks.monotonic = lambda: 2.06
    assert allowance.due == pytest.approx(2)


@pytest.mark.parametrize(
    ("seconds", "exact", "whole"),
    [
        (0, "0 µs", "0 s"),
        (0.02371, "23.7 ms", "0 s"),
        (119.4, "119 s", "119 s"),
        (179, "2.98 min", "2 min"),
        (9000, "2.5 h", "2 h"),
        (86_400 * 1234.5, "1,230 d", "1,234 d"),
    ],
)
def test_durations(seconds, exact, whole):
    assert (duration(seconds), duration(seconds, whole=True)) == (exact, whole)
