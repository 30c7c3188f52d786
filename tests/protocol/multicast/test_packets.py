import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fuzzing import multicast as fuzzed
from fuzzing.cases import PUBLISHER, mutated, sample_store
from fuzzing.multicast import split
from plotcast.errors import MessageError
from plotcast.protocol.multicast import packets
from plotcast.protocol.multicast.messages import Loss
from plotcast.protocol.multicast.packets import PacketReceiver, PacketSender
from plotcast.protocol.multicast.ranges import union, without

SIZES = (1, 2, 400, packets.SLICE_BYTES, packets.SLICE_BYTES + 1, 30_000)


@settings(max_examples=20)
@given(st.integers(), st.sampled_from([0.02, 0.1, 0.4]))
def test_every_viewer_gets_every_message_once_and_in_order(seed, loss):
    chance = random.Random(seed)
    sender, viewers = PacketSender(chance), {PacketReceiver(1): [] for _ in range(3)}
    # Zeros at the end would be lost by a code that forgot the lengths.
    messages = [chance.randbytes(chance.choice(SIZES)) + bytes(n % 3) for n in range(100)]
    for packet in split(sender, b"first", 0):
        for viewer in viewers:
            assert viewer.receive(packet) == [b"first"]
    for tick in range(140):
        now = tick * 0.02
        air = sender.tend(now) + sender.repairs(99, now)
        for message in messages[tick * 5 : tick * 5 + 5]:
            air += split(sender, message, now)
        if tick == 30:
            air += split(sender, b"heartbeat", now)
        if len(air) > 9:  # a few are late, and a few come twice
            air.append(air.pop(chance.randrange(len(air))))
            air.append(chance.choice(air))
        for viewer, got in viewers.items():
            for packet in (each for each in air if chance.random() > loss):
                got += viewer.receive(packet)
            for lost in (each for each in viewer.losses() if chance.random() > loss):
                sender.hear(lost)
    assert [got[:100] for got in viewers.values()] == [messages] * 3


def test_the_loss_of_the_last_packet_is_noticed_and_costs_one_repair():
    sender, viewer = PacketSender(random.Random(0)), PacketReceiver(1)
    first, _ = split(sender, bytes(2000), 0)
    viewer.receive(first)
    assert list(viewer.losses()) == []
    (mark,) = sender.tend(0.05)
    viewer.receive(mark)
    (loss,) = viewer.losses()
    sender.hear(loss)
    (repair,) = sender.repairs(99, 0.05)
    sender.hear(loss)  # again, before the repair has come
    assert sender.repairs(99, 0.05) == []
    assert viewer.receive(repair) == [bytes(2000)]


def test_what_is_too_old_to_repair_costs_only_its_own_message():
    sender, viewer = PacketSender(random.Random(0)), PacketReceiver(1)
    start, _, end = split(sender, b"a" * 3000, 0)
    for packet in (start, end, *split(sender, b"b", 0)):
        assert viewer.receive(packet) == []
    sender.tend(packets.KEPT_SECONDS + 1)
    sender.hear(Loss(1, 1, 1, 0))
    assert sender.repairs(99, 4) == []
    assert viewer.receive(*split(sender, b"c", 4)) == [b"b", b"c"]


BEYOND_ITS_BLOCK = b"\x01\xff" + bytes(23) + b"\x03" + bytes(40)


@pytest.mark.parametrize(
    "packet", [b"", bytes(24), bytes(2000), b"\x09" + bytes(24), BEYOND_ITS_BLOCK], ids=len
)
def test_a_malformed_packet_is_refused(packet):
    with pytest.raises(MessageError, match="corrupt"):
        PacketReceiver(1).receive(packet)


RANGES = st.tuples(st.integers(0, 20), st.integers(0, 20))


@given(RANGES, st.lists(RANGES))
def test_ranges_act_like_sets(whole, others):
    def members(ranges):
        return [index for each in ranges for index in range(*each)]

    assert members(union(others)) == sorted(set(members(others)))
    assert members(without(whole, others)) == sorted(set(range(*whole)) - set(members(others)))


def test_the_fuzzers_seeds_bring_a_whole_worker_across():
    requests, stream = fuzzed.seeds()
    for viewer in (fuzzed.exchange(requests)[0], fuzzed.exchange(stream)[1]):
        assert viewer.sink.store.totals[PUBLISHER] == sample_store().totals[PUBLISHER]


@pytest.mark.slow
@settings(max_examples=100)
@given(st.integers(), st.integers(1, 4))
def test_changed_requests_and_packets_break_neither_end(seed, changes):
    chance = random.Random(seed)
    case = chance.choice(fuzzed.seeds())
    for _ in range(changes):
        case = mutated(case, chance)
    fuzzed.exchange(case)  # it asserts the host's rate, and that bystanders are unharmed
