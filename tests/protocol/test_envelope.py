import struct
import tracemalloc
import zlib

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from plotcast.errors import MessageError
from plotcast.protocol import envelope
from plotcast.protocol.messages import UPSTREAM, Ack

TOPIC = b"0123456789abcdef"
HEADER = msgspec.msgpack.encode({"type": "ack", "epoch": 1, "sequence": 2})


def packed_by_hand(header=HEADER, body=b"", version=1, codec=0, body_bytes=None):
    """Built from docs/formats.md, without the product's code."""
    sizes = (len(header), len(body) if body_bytes is None else body_bytes)
    checksum = zlib.crc32(header + body)
    return TOPIC + b"PC" + struct.pack("<BBIII", version, codec, *sizes, checksum) + header + body


def test_the_bytes_are_as_documented():
    assert envelope.pack(TOPIC, Ack(1, 2), [memoryview(b"abc")]) == packed_by_hand(body=b"abc")


@given(st.binary(), st.integers(1, 3000))
def test_a_body_survives_the_round_trip(part, repeats):
    message = envelope.pack(TOPIC, Ack(1, 2), [memoryview(part)] * repeats)
    assert envelope.unpack(message, UPSTREAM) == (Ack(1, 2), part * repeats)


def test_snappy_is_used_only_where_it_pays():
    rng = np.random.default_rng(0)
    weights, mask = rng.random(50_000, np.float32), np.arange(200_000) % 1000 < 400
    assert len(envelope.pack(TOPIC, Ack(1, 2), [mask.data])) < mask.nbytes / 10
    assert weights.tobytes() in envelope.pack(TOPIC, Ack(1, 2), [weights.data])


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (b"", "truncated"),
        (packed_by_hand()[:25], "truncated"),
        (packed_by_hand()[:-1], "truncated"),
        (packed_by_hand() + b"x", "corrupt"),
        (packed_by_hand(body_bytes=2**32 - 1), "oversized"),
        (packed_by_hand(body=b"\xff\xff\xff\xff\x0f\x00a", codec=1), "oversized"),
        (packed_by_hand(body=b"\x05\xff\xff", codec=1), "corrupt"),
        (packed_by_hand(codec=9), "corrupt"),
        (packed_by_hand(header=b"\xdd\xff\xff\xff\xff"), "corrupt"),
        (packed_by_hand(header=b"\x81\xa1x" + b"\x91" * 100_000), "corrupt"),
        (packed_by_hand(version=2), "newer format"),
        (packed_by_hand(version=2)[:19], "newer format"),
        (b"GET / HTTP/1.1 and then some more text", "corrupt"),
    ],
    ids=lambda value: repr(value)[-16:],
)
def test_a_bad_message_names_its_cause_before_anything_large_is_allocated(message, cause):
    tracemalloc.start()
    try:
        with pytest.raises(MessageError) as raised:
            envelope.unpack(message, UPSTREAM)
        assert tracemalloc.get_traced_memory()[1] < 1_000_000
    finally:
        tracemalloc.stop()
    assert raised.value.cause == cause


def test_every_flipped_bit_after_the_topic_is_noticed():
    message = packed_by_hand(body=b"some body")
    for bit in range(8 * len(TOPIC), 8 * len(message)):
        damaged = bytearray(message)
        damaged[bit // 8] ^= 1 << bit % 8
        with pytest.raises(MessageError):
            envelope.unpack(damaged, UPSTREAM)
