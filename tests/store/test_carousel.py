"""Multicast's two ends, on a simulated clock."""

import random

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from plotcast import Limits, Multicast
from plotcast.store import carousel, roster
from plotcast.store.carousel import Carousel
from plotcast.store.inbox import Inbox
from plotcast.store.reassembly import Reassembly
from tests.store.test_protocol import ID, Pair


class Source(Pair):
    def __init__(self, limits=None, **settings):
        super().__init__(limits)
        self.audience.announce = lambda: None  # the carousel takes the changes
        self.carousel = Carousel(self.store, Multicast(**settings))
        self.reassembly = Reassembly(self.inbox)
        self.now = 0.0

    def tick(self):
        self.now += 0.02
        return self.carousel.due(self.now)

    @property
    def state(self):
        presence = self.inbox.store.roster.presences.get(ID)
        return presence and presence.state


@settings(max_examples=60)
@given(st.integers(), st.booleans(), st.booleans())
def test_a_late_lossy_viewer_ends_complete_and_only_then_finished(monkeypatch, seed, capped, tight):
    monkeypatch.setattr(carousel, "PIECE_BYTES", 2000)
    chance = random.Random(seed)
    source = Source(Limits(history_bytes=30_000) if capped else None)
    if tight:
        source.inbox = Inbox(Limits(frame_bytes=10_000))
        source.reassembly = Reassembly(source.inbox)
    joins_at, air = chance.randrange(80), []
    for tick in range(20_000):
        if tick < 60:
            source.log(list(source.logged)[tick % 3], chance.randint(1, 400))
        elif tick == 60:
            source.store.roster.hear(ID, "finished", age=0)
        air += source.tick()
        chance.shuffle(air)
        for message in (air.pop() for _ in range(chance.randint(0, len(air)))):
            for _ in range(chance.choice([0, 1, 1, 2]) * (tick >= joins_at)):
                source.reassembly.receive(message)
        if source.state == "finished":
            break
    assert (source.state, source.inbox.stats.rejected) == ("finished", 0)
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
    source.inbox.store.roster.hear(ID, "dead", age=None)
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
    source.store.roster.hear(ID, "finished", age=0)
    for message in source.tick():
        source.reassembly.receive(message)
    assert (source.state, len(source.held("scalar").points)) == ("live", 0)
    later = roster.time.time() + 10
    monkeypatch.setattr(roster.time, "time", lambda: later)
    source.reassembly.tend()
    held = source.held("scalar")
    assert (source.state, held.points["step"].tolist(), held.missing) == ("finished", [5, 6, 7], 5)
