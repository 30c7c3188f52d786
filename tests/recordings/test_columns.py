"""The codec of sealed blocks."""

import struct

import cramjam
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from plotcast.errors import MessageError
from plotcast.recordings.codecs import from_columns, to_columns

WORDS = st.one_of(st.integers(0, 2**64 - 1), st.sampled_from([0, 1, 2**63, 2**64 - 1]))


def decoded(stored, size):
    points = memoryview(bytearray(size))
    from_columns(memoryview(stored), points)
    return bytes(points)


def as_the_docs_say(stored, count):
    first, second = stored[:24], stored[24:48]
    mask = int.from_bytes(stored[48:52], "little")
    columns = bytes(cramjam.zstd.decompress(stored[52:])) if mask else b""
    rows = [bytearray(second) for _ in range(count - 1)]
    for number, place in enumerate(p for p in range(24) if mask >> p & 1):
        for row, byte in zip(rows, columns[number * (count - 1) :], strict=False):
            row[place] = byte
    points = [struct.unpack("<3Q", first)]
    for step, value, time in (struct.unpack("<3Q", row) for row in rows):
        points.append(((points[-1][0] + step) % 2**64, value, (points[-1][2] + time) % 2**64))
    return b"".join(struct.pack("<3Q", *each) for each in points)


@given(st.lists(st.tuples(WORDS, WORDS, WORDS), min_size=2, max_size=40))
def test_every_bit_comes_back_and_the_docs_are_enough_to_read_it(rows):
    data = np.array(rows, "<u8").tobytes()
    stored = bytes(to_columns(memoryview(data)))
    assert decoded(stored, len(data)) == as_the_docs_say(stored, len(rows)) == data


@pytest.mark.parametrize("size", [0, 24, 25, 24 * 99, 24 * 101])
def test_a_block_of_another_size_than_stated_is_refused(size):
    stored = to_columns(memoryview(np.random.default_rng(0).bytes(24 * 100)))
    with pytest.raises(MessageError, match="corrupt"):
        decoded(stored, size)


def test_a_few_bytes_cannot_ask_for_much_memory():
    bomb = bytes(48) + b"\x01\0\0\0" + bytes(cramjam.zstd.compress(bytes(200_000_000)))
    with pytest.raises(MessageError, match="corrupt"):
        decoded(bomb, 24 * 100)
