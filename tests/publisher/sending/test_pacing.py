"""The sender's rests, on a simulated clock."""

import pytest

from plotcast.publisher.sending.pacing import Pacer


def test_it_rests_longer_only_once_it_has_spent_its_savings_and_never_over_200_ms():
    pacer = Pacer(100.0, cpu=0.0)
    rests = [pacer.rest(100.0, cpu, 1, watched=True) for cpu in (0.009, 0.0105, 5.0)]
    assert rests == pytest.approx([0.005, 0.1, 0.2])
    assert pacer.rest(100.2, 5.0, 1, watched=True) == 0.005


def test_the_heartbeats_of_a_long_pause_do_not_delay_the_next_points():
    pacer = Pacer(100.0, cpu=0.0)
    assert pacer.rest(700.0, 0.3, 1, watched=True) == 0.005
    assert pacer.rest(700.0, 0.309, 1, watched=True) == 0.005


def test_a_large_batch_gets_the_shortest_rest_and_an_unwatched_job_the_longest():
    pacer = Pacer(100.0, cpu=0.0)
    assert pacer.rest(100.0, 0.0, 1, watched=False) == 0.2
    assert pacer.rest(100.0, 1.0, 5000, watched=False) == 0.005
