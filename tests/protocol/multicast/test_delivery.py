"""Multicast's two ends, on a simulated clock."""

import random
import time
import types

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from plotcast import Limits
from plotcast.protocol.multicast import reassembly, schedule
from plotcast.protocol.multicast.messages import Ask, Request
from plotcast.store.attributes import Attribute
from plotcast.store.tally import Tally
from tests.protocol.multicast.network import ID, STREAM, TICK, Network, Viewer, Worker, frame, rows

KINDS = ("scalar", "histogram", "matrix", "text")


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    """Stops the real clock by which a viewer gives up on gaps, so that a busy machine cannot."""
    clock = types.SimpleNamespace(now=time.time())
    stopped = types.SimpleNamespace(time=lambda: clock.now, monotonic=lambda: clock.now)
    monkeypatch.setattr(reassembly, "time", stopped)
    return clock


def assert_honest(viewer, name="scalar"):
    if held := viewer.held(name):
        steps = held.points["step"]
        assert (np.diff(steps) > 0).all()
        assert (held.points["value"] == steps).all()
        assert len(steps) + held.missing == viewer.store.tracks[ID, name].tally.logged


@settings(max_examples=25)
@given(st.integers(), st.booleans(), st.booleans(), st.booleans())
def test_a_late_lossy_viewer_ends_complete_and_only_then_finished(
    monkeypatch, seed, capped, tight, can_ask
):
    monkeypatch.setattr(schedule, "PIECE_BYTES", 2000)
    chance = random.Random(seed)
    worker = Worker(limits=Limits(history_bytes=60_000) if capped else None)
    network = Network(worker, rate=4, seed=seed, delay=chance.randrange(4))
    limits = Limits(frame_bytes=10_000, queue_bytes=20_000) if tight else None
    viewer = Viewer(limits, can_ask=can_ask, hears_repeat=not can_ask or chance.random() < 0.5)
    joins_at, cut_at = chance.randrange(300), chance.randrange(300)
    for tick in range(3000):
        if tick < 240 and tick % 3 == 0:
            worker.log(KINDS[tick % 4], chance.randint(1, 400) * (8 if tick % 4 == 3 else 1))
        elif tick == 240:
            worker.end()
        if tick == joins_at:
            network.viewers.append(viewer)
        # The simulated repeat has no PGM, so a lost packet is a lost update.
        viewer.loss = 1 if cut_at <= tick < cut_at + 170 and can_ask else 0.2 * (tick < 330)
        network.tick()
        assert_honest(viewer)
        if viewer.state == "finished":
            break
    assert (viewer.state, viewer.sink.stats.rejected) == ("finished", 0)
    for kind in KINDS:
        theirs = worker.store.tracks[ID, kind].snapshot()
        assert {*theirs.points["step"], *(p.step for p in theirs.plots)} <= set(viewer.steps(kind))
        assert viewer.tap.steps[ID, kind] == viewer.steps(kind)
        if not capped and kind != "matrix":
            assert viewer.steps(kind) == list(range(worker.logged[kind]))
    assert all((p.data == frame(p.step, len(p.data))).all() for p in viewer.held("matrix").plots)


def test_the_newest_come_first_and_a_recorder_still_gets_all_in_order():
    worker = Worker()
    for name in "ab":
        worker.log("scalar", 100_000, name)
    network = Network(worker, rate=20)
    network.run(1)
    viewer = network.join(hears_repeat=False)
    network.run_until(lambda: viewer.steps("a") and viewer.steps("b"), 2)
    network.run(0.5)
    worker.log("scalar", 1, "a")
    network.run(0.1)
    steps = viewer.steps("a")
    assert 2000 < len(steps) < 50_000
    assert steps == list(range(100_001 - len(steps), 100_001))
    assert (viewer.held("a").missing, viewer.tap.steps) == (100_001 - len(steps), {})
    network.run_until(lambda: not viewer.held("a").missing + viewer.held("b").missing, 3)
    assert (viewer.held("a").points == rows(0, 100_001)).all()
    assert viewer.tap.steps == {(ID, "a"): list(range(100_001)), (ID, "b"): list(range(100_000))}


def cost_of_catching_up(viewers, loss, delay=0):
    worker = Worker()
    worker.log("scalar", 60_000)
    worker.log("matrix", 40_000)
    network = Network(worker, delay=delay, rate=20)
    joined = [network.join(loss=loss, hears_repeat=False) for _ in range(viewers)]
    network.run(0.1)
    worker.end()
    network.run_until(lambda: all(each.state == "finished" for each in joined), 20)
    assert all(len(each.steps()) == 60_000 and each.steps("matrix") for each in joined)
    return network.streamed


def test_neither_more_viewers_nor_slow_requests_have_anything_sent_twice():
    alone = cost_of_catching_up(1, 0)
    assert 2_400_000 < alone < 2_600_000
    assert cost_of_catching_up(8, 0) < 1.02 * alone
    assert cost_of_catching_up(1, 0, delay=30) < 1.02 * alone


def test_viewers_that_lose_different_packets_share_the_repairs():
    assert cost_of_catching_up(8, 0.1) < 1.1 * cost_of_catching_up(1, 0.1)


def test_a_slow_link_is_not_flooded_and_the_rate_comes_back_after_it():
    worker = Worker()
    worker.log("scalar", 200_000)
    network = Network(worker)
    viewer = network.join(hears_repeat=False)
    viewer.packets_per_tick = 20  # a tenth of the rate
    network.run_until(lambda: viewer.store.totals[ID] == 200_000, 12)
    assert network.streamed < 2 * 4_800_000
    viewer.packets_per_tick = None
    worker.log("scalar", 1_000_000)
    network.run_until(lambda: viewer.store.totals[ID] == 1_200_000, 4.5)


@pytest.mark.parametrize("count", [1, 8, 80])
def test_with_no_viewer_a_host_keeps_to_the_slow_rate(count):
    workers = [Worker(number) for number in range(count)]
    network = Network(*workers)
    for second in range(20):
        for worker in workers:
            worker.log("scalar", 1 if second else 20_000)
            worker.log("matrix", 2000)
        network.run(1)
    assert network.streamed == 0
    assert 15_000 < network.repeated / 20 < 32_000


def test_the_stream_keeps_to_the_rate_and_stops_after_its_last_viewer():
    worker = Worker()
    network = Network(worker, rate=8)
    viewer = network.join()
    per_second = []
    for second in range(14):
        viewer.can_ask = second < 5
        worker.log("matrix", 100_000)
        before = network.streamed + network.repeated
        network.run(1)
        per_second.append(network.streamed + network.repeated - before)
    assert 800_000 < min(per_second[1:10]) <= max(per_second) < 1_000_000
    assert max(per_second[-2:]) < 60_000


def test_a_viewer_that_cannot_ask_gets_news_frames_and_history_from_the_repeat():
    worker = Worker()
    worker.log("scalar", 5000)
    network = Network(worker)
    network.run(10)
    viewer = network.join(can_ask=False)
    for second in range(40):
        worker.log("scalar", 1)
        worker.log("matrix", 4000)  # each takes the repeat several seconds
        network.run(1)
        assert second < 3 or viewer.steps()[-1] >= 5000 + second - 3
    assert viewer.steps()[:5030] == list(range(5030))
    assert len(viewer.steps("matrix")) >= 3


def test_a_late_viewer_gets_thousands_of_plots_their_drops_and_the_attributes():
    worker = Worker()
    for number in range(2000):
        worker.log("scalar", 3, f"layer{number}/norm")
    worker.store.note(ID, Tally("never", "scalar", 0, dropped=5))
    worker.store.liveness.describe(ID, {"tags": Attribute(1, msgspec.msgpack.encode(["a"]))})
    network = Network(worker)
    network.run(1)
    viewer = network.join(loss=0.1, hears_repeat=False)
    network.run_until(lambda: viewer.store.totals[ID] == 6000, 6)
    assert viewer.held("never").missing == 5
    assert viewer.store.liveness.presences[ID].about.tags == ("a",)


def test_a_viewer_with_little_room_asks_for_the_oldest_first():
    worker = Worker()
    worker.log("scalar", 200_000)
    network = Network(worker, rate=20)
    viewer = network.join(Limits(queue_bytes=400_000), hears_repeat=False)
    most_ahead = 0
    while viewer.store.totals[ID] < 200_000:
        assert network.now < 5
        network.tick()
        if (track := viewer.store.tracks.get((ID, "scalar"))) and track.ahead:
            most_ahead = max(most_ahead, track.ahead.nbytes)
    assert 100_000 < most_ahead <= 201_000
    assert viewer.steps() == list(range(200_000))


def test_what_a_viewer_refuses_is_not_sent_again_and_holds_up_nothing():
    worker = Worker()
    worker.log("matrix", 10_000)
    for size in (5, 200_000, 7):
        worker.log("text", size)
    network = Network(worker)
    viewer = network.join(Limits(frame_bytes=100_000), hears_repeat=False)
    network.run(3)
    before = network.streamed
    network.run(3)
    assert network.streamed - before < 3000
    assert (viewer.steps("text"), viewer.held("text").missing) == ([0, 2], 1)
    assert (viewer.steps("matrix"), viewer.held("matrix").missing) == ([], 1)


def test_asks_for_another_stream_or_for_what_does_not_exist_send_nothing():
    worker = Worker()
    worker.log("scalar", 1000)
    network = Network(worker)
    network.transmitter.hear(Request(0, asks=[Ask(STREAM, 0, True, [("scalar", 0, 9)])]), 0)
    network.run(0.5)
    assert network.streamed == 0  # nobody has said that they watch
    asks = [Ask(STREAM + 1, 0, True), Ask(STREAM, 99, True)]
    asks += [Ask(STREAM, 0, False, [("other", 0, 9), ("scalar", 1000, 2**62), ("scalar", 9, 0)])]
    network.transmitter.hear(Request(0, watching=[STREAM], asks=asks), network.now)
    network.run(0.5)
    assert 0 < network.streamed < 500  # a heartbeat


def test_a_gap_is_still_filled_after_a_partition_so_long_that_it_looked_like_death():
    worker = Worker()
    worker.log("scalar", 5000)
    network = Network(worker)
    viewer = network.join(hears_repeat=False)
    network.run_until(viewer.steps, 1)
    viewer.loss = 1
    network.run(10)
    viewer.store.liveness.hear(ID, "dead", age=None)
    assert viewer.held("scalar").missing
    viewer.loss = 0
    network.run_until(lambda: viewer.steps() == list(range(5000)), 2)


@pytest.mark.parametrize("ending", ["finished", "dead"])
def test_an_ending_waits_for_the_history_that_is_still_coming(ending):
    worker = Worker()
    worker.log("scalar", 100_000)
    worker.end(ending)
    network = Network(worker, rate=20)
    viewer = network.join(hears_repeat=False)
    network.run_until(lambda: viewer.state == ending, 3)
    assert viewer.tap.steps[ID, "scalar"] == list(range(100_000))
    (source,) = network.transmitter.workers.values()
    assert not source.is_done(network.now)
    network.run_until(lambda: source.is_done(network.now), 16)
    assert viewer.state == ending


def drops_known_at_the_end(seconds):
    worker = Worker()
    worker.log("scalar", 10)
    network = Network(worker)
    viewer = network.join(can_ask=False)
    network.run(seconds)
    worker.store.note(ID, Tally("scalar", "scalar", 10, dropped=5))
    worker.end()
    missing_at_end, receive = [], viewer.receive

    def noting(update, now):
        receive(update, now)
        if viewer.state == "finished":
            missing_at_end.append(viewer.held("scalar").missing)

    viewer.receive = noting
    network.run_until(lambda: missing_at_end, 3)
    return missing_at_end[0]


def test_a_viewer_that_cannot_ask_knows_of_the_last_drops_when_it_hears_of_the_end():
    """A drop has no index, so the total that comes with an ending does not cover it."""
    moments = [1 + ticks * TICK for ticks in range(52)]  # all, from one heartbeat to the next
    assert {drops_known_at_the_end(seconds) for seconds in moments} == {5}


@pytest.mark.parametrize("ending", ["finished", "dead"])
def test_gaps_that_will_never_be_filled_are_shown_as_missing(clock, ending):
    worker = Worker()
    worker.log("scalar", 5000)
    worker.end(ending)
    network = Network(worker)
    viewer = network.join(hears_repeat=False)
    network.run_until(viewer.steps, 1)
    assert (viewer.state, viewer.tap.steps) == ("live", {})
    clock.now += 10
    viewer.reassembly.tend()
    assert (viewer.state, viewer.held("scalar").missing) == (ending, 5000 - 1024)
    assert viewer.steps() == viewer.tap.steps[ID, "scalar"] == list(range(5000 - 1024, 5000))


def test_a_gap_that_another_way_fills_releases_what_lay_beyond_it():
    worker = Worker()
    worker.log("scalar", 5000)
    network = Network(worker)
    viewer = network.join(hears_repeat=False)
    network.run_until(viewer.steps, 1)
    by_tcp = bytearray(rows(0, 4500))
    viewer.store.add_points(ID, Tally("scalar", "scalar", 4500), by_tcp, 0, 4500, None)
    assert viewer.steps() == list(range(5000))
    viewer.reassembly.tend()
    assert viewer.tap.steps[ID, "scalar"] == list(range(5000))
