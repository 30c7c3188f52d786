"""Multicast's two ends, on a simulated clock."""

import random

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from plotcast import Limits
from plotcast.protocol import repeater
from plotcast.protocol.reassembly import Reassembly
from plotcast.protocol.repeater import Repeater
from plotcast.protocol.sink import Sink
from plotcast.store import liveness
from tests.protocol.test_delivery import ID, Pair


class Source(Pair):
    def __init__(self, limits=None, rate=100, repeat_rate=2):
        super().__init__(limits)
        self.subscribers.announce = lambda: None  # the repeater takes the changes
        self.repeater = Repeater(self.store, rate, repeat_rate)
        self.reassembly = Reassembly(self.sink)
        self.now = 0.0

    def tick(self):
        self.now += 0.02
        return self.repeater.due(self.now)

    @property
    def state(self):
        presence = self.sink.store.liveness.presences.get(ID)
        return presence and presence.state


@settings(max_examples=60)
@given(st.integers(), st.booleans(), st.booleans())
def test_a_late_lossy_viewer_ends_complete_and_only_then_finished(monkeypatch, seed, capped, tight):
    monkeypatch.setattr(repeater, "PIECE_BYTES", 2000)
    chance = random.Random(seed)
    source = Source(Limits(history_bytes=30_000) if capped else None)
    if tight:
        source.sink = Sink(Limits(frame_bytes=10_000))
        source.reassembly = Reassembly(source.sink)
    joins_at, air = chance.randrange(80), []
    for tick in range(20_000):
        if tick < 60:
            source.log(list(source.logged)[tick % 3], chance.randint(1, 400))
        elif tick == 60:
            source.store.liveness.hear(ID, "finished", age=0)
        air += source.tick()
        chance.shuffle(air)
        for message in (air.pop() for _ in range(chance.randint(0, len(air)))):
            for _ in range(chance.choice([0, 1, 1, 2]) if tick >= joins_at else 0):
                source.reassembly.receive(message)
        if source.state == "finished":
            break
    assert (source.state, source.sink.stats.rejected) == ("finished", 0)
    points, histograms = source.held("scalar"), source.held("histogram")
    steps = points.points["step"].tolist()
    assert steps == sorted(set(steps))
    assert set(source.store.tracks[ID, "scalar"].snapshot().points["step"]) <= set(steps)
    assert capped or (len(steps), len(histograms.plots)) == (source.logged["scalar"], 20)
    assert (histograms.plots[-1].step, source.held("matrix").plots[-1].step) == (19, 19)
    assert all((frame.data == frame.step).all() for frame in source.held("matrix").plots)


def test_news_and_repeats_keep_to_their_budgets():
    source = Source(rate=8, repeat_rate=1)
    source.log("matrix", 400_000)
    data = source.store.tracks[ID, "matrix"].records[0].plot.data
    data[:] = np.random.default_rng(0).integers(2**62, size=data.shape)  # does not compress
    per_second = [sum(len(each) for _ in range(50) for each in source.tick()) for _ in range(40)]
    assert 700_000 < max(per_second) < 1_000_000
    assert 115_000 < sum(per_second[-10:]) / 10 < 135_000


def test_a_gap_is_still_filled_after_a_partition_so_long_that_it_looked_like_death():
    source = Source()
    source.log("scalar", 5)
    source.tick()
    source.log("scalar", 3)
    for message in source.tick():
        source.reassembly.receive(message)
    source.sink.store.liveness.hear(ID, "dead", age=None)
    source.reassembly.tend()
    for _ in range(100):
        for message in source.tick():
            source.reassembly.receive(message)
    assert source.held("scalar").points["step"].tolist() == list(range(8))


def test_gaps_that_will_never_be_filled_are_shown_as_missing(monkeypatch):
    source = Source()
    source.log("scalar", 5)
    source.tick()
    source.log("scalar", 3)
    source.store.liveness.hear(ID, "finished", age=0)
    for message in source.tick():
        source.reassembly.receive(message)
    assert (source.state, len(source.held("scalar").points)) == ("live", 0)
    later = liveness.time.time() + 10
    monkeypatch.setattr(liveness.time, "time", lambda: later)
    source.reassembly.tend()
    held = source.held("scalar")
    assert (source.state, held.points["step"].tolist(), held.missing) == ("finished", [5, 6, 7], 5)
