import types

import pytest

from plotcast.store import liveness
from tests.protocol.test_delivery import ID, IDENTITY


@pytest.fixture
def clock(monkeypatch):
    clock = types.SimpleNamespace(now=1000.0)
    monkeypatch.setattr(liveness, "time", types.SimpleNamespace(time=lambda: clock.now))
    return clock


def known_by(transport):
    made = liveness.Liveness(10)
    made.greet(IDENTITY, transport)
    return made


def state_after(made, clock, seconds):
    for _ in range(seconds):
        clock.now += 1
        made.notice_silence()
    return made.presences[ID].state


@pytest.mark.parametrize(("transport", "in_the_end"), [("ipc", "silent"), ("tcp", "dead")])
def test_only_a_remote_silence_counts_as_death_and_a_sign_of_life_undoes_it(
    clock, transport, in_the_end
):
    made = known_by(transport)
    states = [state_after(made, clock, seconds) for seconds in (4, 2, 60)]
    assert states == ["live", "silent", in_the_end]
    made.hear(ID, "live", age=0)
    assert made.presences[ID].state == "live"


def test_a_lagging_way_changes_nothing(clock):
    made = known_by("ipc")
    made.hear(ID, "silent", age=30)
    assert made.presences[ID].state == "live"
    made.hear(ID, "dead", age=None)
    clock.now += 1
    made.hear(ID, "live", age=1)
    assert (made.presences[ID].state, made.presences[ID].last_heard) == ("dead", 1000)


def test_a_viewer_that_was_frozen_does_not_blame_the_worker(clock):
    made = known_by("tcp")
    clock.now += 100
    made.notice_silence()
    assert made.presences[ID].state == "live"
