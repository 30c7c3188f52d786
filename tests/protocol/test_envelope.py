import struct
import tracemalloc
import zlib

import msgspec
import numpy as np
import pytest
import snappy
from hypothesis import given
from hypothesis import strategies as st

from plotcast.errors import MessageError
from plotcast.plots import Matrix
from plotcast.protocol import compression, encoding, envelope
from plotcast.protocol.decoding import decode_plot
from plotcast.protocol.messages import UPSTREAM, Ack, Piece
from tests.support import python, succeed

TOPIC = b"0123456789abcdef"
HEADER = msgspec.msgpack.encode({"type": "ack", "epoch": 1, "sequence": 2})


def packed_by_hand(header=HEADER, body=b"", version=1, codec=0, body_bytes=None):
    """Built from docs/wire.md, without the product's code."""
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


@pytest.fixture
def snappy_calls(monkeypatch):
    """Lists each call into python-snappy, as its name and the bytes that it was given."""
    calls = []

    def watch(name, real):
        monkeypatch.setattr(
            snappy, name, lambda data: calls.append((name, bytes(data))) or real(data)
        )

    for name in ("compress", "uncompress"):
        watch(name, getattr(snappy, name))
    return calls


@pytest.mark.parametrize("size", [4096, envelope.MAX_MESSAGE_BYTES])
def test_a_message_passes_through_python_snappy_both_ways(snappy_calls, size):
    body = b"loss" * (size // 4)
    message = envelope.pack(TOPIC, Ack(1, 2), [memoryview(body)])
    assert bytes(envelope.unpack(message, UPSTREAM)[1]) == body
    sent = message[32 + len(HEADER) :]
    assert snappy_calls[-2:] == [("compress", body), ("uncompress", sent)]
    assert message == packed_by_hand(body=snappy.compress(body), codec=1)


def test_a_body_that_declares_too_much_never_reaches_python_snappy(snappy_calls):
    honest = snappy.compress(bytes(envelope.MAX_MESSAGE_BYTES + 1))
    lying = b"\xff\xff\xff\xff\x0f" + snappy.compress(b"short")[1:]
    snappy_calls.clear()
    for body, size in ((honest, "8,388,609"), (lying, "4,294,967,295")):
        with pytest.raises(MessageError, match=f"oversized: it expands to {size} bytes"):
            envelope.unpack(packed_by_hand(body=body, codec=1), UPSTREAM)
    assert snappy_calls == []


@pytest.mark.parametrize("size", [5000, 9_000_000], ids=["copied", "in place"])
def test_a_body_that_declares_another_size_than_it_has_is_corrupt(size):
    packed = snappy.compress(b"x" * size)
    assert bytes(compression.decompress(1, memoryview(packed), size)) == b"x" * size
    for wrong in (packed[0] - 1, packed[0] + 1):
        with pytest.raises(MessageError, match="corrupt"):
            compression.decompress(1, memoryview(bytes([wrong]) + packed[1:]), 2 * size)


def test_a_huge_body_is_not_copied_again_after_it_is_compressed():
    raw = np.random.default_rng(0).integers(0, 256, (2**18, 64), np.uint8)
    raw[:, :32] = 0
    tracemalloc.start()
    try:
        codec, stored = compression.compress(raw.reshape(-1).data, compression.FOR_FILES)
        peak = tracemalloc.get_traced_memory()[1]  # It sees a copy, but not snappy's own buffer.
    finally:
        tracemalloc.stop()
    assert (codec, peak < len(stored) / 2) == (compression.SNAPPY, True)
    assert compression.decompress(codec, stored, raw.size) == raw.tobytes()


def test_an_array_that_was_compressed_is_aligned_and_read_only():
    description, payload = encoding.encode(Matrix(step=0, time=0, data=np.ones((50, 51))))
    codec, stored = compression.compress(payload, compression.FOR_FILES)
    body = np.frombuffer(compression.decompress(codec, stored, len(payload)), np.uint8)
    piece = Piece(0, 0, 0.0, len(body), description=description)
    data = decode_plot(Matrix, piece, body, trusted=False).data
    assert (codec, data.sum(), data.flags.aligned, data.flags.writeable) == (1, 2550, True, False)


def test_a_worker_starts_without_importing_snappy():
    job = "plotcast.Publisher(record=False); print({'snappy', 'cramjam'} & sys.modules.keys())"
    assert succeed(python(job)).stdout == "set()\n"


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
        (packed_by_hand(body=b"\xff" * 9, codec=1), "corrupt"),
        (packed_by_hand(codec=1), "corrupt"),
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
