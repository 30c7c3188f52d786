"""A stream's updates as UDP packets, and the repair of those that are lost.

Viewers lose different packets. Sending each of those again would cost more for every viewer: with
8 that each lose 10%, over half of all packets. So a repair is the XOR of a random half of a block
of packets. Whichever n of the block a viewer lacks, about n + 2 repairs give it as many independent
equations, which it solves by elimination. A viewer therefore says only how many more it needs, and
the neediest one is all that the sender pays for.

Each packet says how many repairs have been sent, and a Loss gives that number back. Repairs after
it are on their way, and count towards what is needed. When the stream pauses, a few marks follow,
so that the loss of its last packets is noticed too.

This is no cipher: packets are sealed afterwards. A packet's content is a number, its bytes in
little-endian order. Its last byte, the flags, is never 0, so its length survives the XOR.
"""

import random
import struct
from collections import deque
from collections.abc import Iterator

import msgspec

from plotcast.errors import MessageError
from plotcast.protocol.envelope import MAX_MESSAGE_BYTES
from plotcast.protocol.multicast.messages import Loss

SLICE_BYTES = 1296  # A sealed repair then has 1,398 bytes, which also fits through tunnels.
BLOCK = 256
KEPT_SECONDS = 3.0
_MOST_KEPT = 128 * BLOCK
_MARK_DELAYS = (0.02, 0.04, 0.08, 0.16)

_DATA, _REPAIR, _MARK = range(3)
_HEAD = struct.Struct("<BQQQ")  # kind, number, the lowest number that is kept, repairs so far
_MASK_BYTES = BLOCK // 8
_FIRST, _LAST, _ALWAYS = 1, 2, 4


def slices(message: bytes) -> Iterator[bytes]:
    """Cuts a message into the contents of packets. Each ends with its byte of flags."""
    for start in range(0, len(message), SLICE_BYTES):
        end = start + SLICE_BYTES
        flags = _ALWAYS | (0 if start else _FIRST) | (_LAST if end >= len(message) else 0)
        yield message[start:end] + bytes([flags])


class _Kept(msgspec.Struct, gc=False):
    time: float
    content: bytes | int  # It becomes a number when a repair first needs it.


class _Owed(msgspec.Struct):
    """The repairs that are still to be sent for one block, from its packet `first` on."""

    first: int
    count: int


class PacketSender:
    """Numbers the packets of one stream, and keeps them for a few seconds to make repairs."""

    def __init__(self, chance: random.Random) -> None:
        self._chance = chance
        self._packets: dict[int, _Kept] = {}
        self._oldest = self._next = self._repairs = 0
        self._owed: dict[int, _Owed] = {}  # by block
        self._repaired: dict[int, deque[int]] = {}  # the numbers of each block's repairs
        self._marks = len(_MARK_DELAYS)
        self._sent_at = 0.0

    def number(self, content: bytes, now: float) -> bytes:
        """Returns the packet for one of `slices`, which must be sent now."""
        self._packets[self._next] = _Kept(now, content)
        self._next += 1
        self._marks, self._sent_at = 0, now
        return self._head(_DATA, self._next - 1) + content

    def hear(self, loss: Loss) -> int:
        """Notes a viewer's loss, and returns how many more repairs are owed because of it."""
        self._marks = min(self._marks, 1)  # The viewer may have missed all that came since.
        first, block = max(loss.first, self._oldest), loss.first // BLOCK
        size = min(self._next, (block + 1) * BLOCK) - first
        under_way = sum(repair > loss.repairs for repair in self._repaired.get(block, ()))
        if (count := min(loss.needed, size) - under_way) <= 0:
            return 0
        owed = self._owed.setdefault(block, _Owed(first, 0))
        more = max(0, count - owed.count)
        owed.first, owed.count = min(owed.first, first), owed.count + more
        return more

    def repairs(self, most: int, now: float) -> list[bytes]:
        """Returns repairs that are owed, the oldest block's first, since viewers wait for it."""
        packets: list[bytes] = []
        while self._owed and len(packets) < most:
            block = min(self._owed)
            owed = self._owed[block]
            first, end = max(owed.first, self._oldest), min(self._next, (block + 1) * BLOCK)
            if first < end:
                packets.append(self._repair(first, end))
                self._repaired.setdefault(block, deque(maxlen=BLOCK)).append(self._repairs)
                self._marks, self._sent_at = 0, now
            owed.count -= 1
            if first >= end or not owed.count:
                del self._owed[block]
        return packets

    def tend(self, now: float) -> list[bytes]:
        """Forgets old packets. Returns a mark, if one is due."""
        while self._packets and (
            len(self._packets) > _MOST_KEPT or now - self._packets[self._oldest].time > KEPT_SECONDS
        ):
            del self._packets[self._oldest]
            self._oldest += 1
            self._repaired.pop(self._oldest // BLOCK - 1, None)
        if self._marks == len(_MARK_DELAYS) or now < self._sent_at + _MARK_DELAYS[self._marks]:
            return []
        self._marks, self._sent_at = self._marks + 1, now
        return [self._head(_MARK, self._next)]

    def _repair(self, first: int, end: int) -> bytes:
        mask, value = self._chance.getrandbits(end - first) | 1, 0
        for position in _bits(mask):
            kept = self._packets[first + position]
            if isinstance(kept.content, bytes):
                kept.content = int.from_bytes(kept.content, "little")
            value ^= kept.content
        self._repairs += 1
        return self._head(_REPAIR, first) + mask.to_bytes(_MASK_BYTES, "little") + _bytes_of(value)

    def _head(self, kind: int, number: int) -> bytes:
        return _HEAD.pack(kind, number, self._oldest, self._repairs)


class _Block:
    """The packets of one block that are known, by position, and equations for the others.

    An equation says that the XOR of the packets in its mask has a certain value. This is Gaussian
    elimination, a row at a time: a new equation is reduced by all that is known, and then reduces
    the others. One that is left with a single bit in its mask is a packet that has been recovered.
    """

    def __init__(self) -> None:
        self.contents: dict[int, bytes] = {}
        self.equations: dict[int, tuple[int, int]] = {}
        """Each is a mask and a value. Its key is a bit of its mask that no other has."""
        self._values: dict[int, int] = {}

    def add(self, position: int, content: bytes) -> None:
        if self.equations:
            self.solve(1 << position, int.from_bytes(content, "little"), 0)
        else:
            self.contents.setdefault(position, content)

    def solve(self, mask: int, value: int, wanted_from: int) -> None:
        for position in _bits(mask):
            if position in self.contents:
                if position not in self._values:
                    self._values[position] = int.from_bytes(self.contents[position], "little")
                mask, value = mask ^ (1 << position), value ^ self._values[position]
            elif position < wanted_from:  # That packet was sent before this viewer came.
                return
        for bit, (other_mask, other_value) in self.equations.items():
            if mask & bit:
                mask, value = mask ^ other_mask, value ^ other_value
        if not mask:
            return
        lowest = mask & -mask
        for bit, (other_mask, other_value) in self.equations.items():
            if other_mask & lowest:
                self.equations[bit] = (other_mask ^ mask, other_value ^ value)
        self.equations[lowest] = (mask, value)
        for bit in [bit for bit, (left, _) in self.equations.items() if left == bit]:
            self.contents[bit.bit_length() - 1] = _bytes_of(self.equations.pop(bit)[1])


class PacketReceiver:
    """Joins a stream's packets into updates, in order. It skips those that are beyond repair."""

    def __init__(self, stream: int) -> None:
        self.stream = stream
        self.has_delivered = False
        self._blocks: dict[int, _Block] = {}
        self._next: int | None = None
        self._sent = self._oldest = self._repairs = 0  # as the sender has told
        self._partial: bytearray | None = None

    def receive(self, packet: bytes) -> list[bytes]:
        """Returns the updates that this packet makes whole. Raises MessageError."""
        if not _HEAD.size <= len(packet) <= _HEAD.size + _MASK_BYTES + SLICE_BYTES + 1:
            raise MessageError("corrupt: no packet has that size")
        kind, number, oldest, repairs = _HEAD.unpack_from(packet)
        content, (block, position) = packet[_HEAD.size :], divmod(number, BLOCK)
        mask = int.from_bytes(content[:_MASK_BYTES], "little") if kind == _REPAIR else 0
        if kind > _MARK or position + mask.bit_length() > BLOCK or max(number, repairs) >= 2**61:
            raise MessageError("corrupt: it is no packet of a stream")
        sent = number + (1 if kind == _DATA else mask.bit_length())
        if self._next is None or sent - self._next > 2 * _MOST_KEPT:
            self._blocks, self._partial = {}, None
            self._next = number if kind == _DATA else sent
        self._sent, self._oldest = max(self._sent, sent), max(self._oldest, oldest)
        self._repairs = max(self._repairs, repairs)
        if sent > self._next and kind != _MARK:
            known = self._blocks.get(block) or self._blocks.setdefault(block, _Block())
            if kind == _DATA:
                known.add(position, content)
            else:
                value = int.from_bytes(content[_MASK_BYTES:], "little")
                known.solve(mask << position, value, self._next - block * BLOCK)
        return self._deliver(self._next)

    def losses(self) -> Iterator[Loss]:
        if self._next is None or self._next >= self._sent:
            return
        for block in range(self._next // BLOCK, (self._sent - 1) // BLOCK + 1):
            known, base = self._blocks.get(block) or _Block(), block * BLOCK
            positions = range(max(0, self._next - base), min(BLOCK, self._sent - base))
            if lost := [position for position in positions if position not in known.contents]:
                needed = len(lost) - len(known.equations)
                yield Loss(self.stream, base + lost[0], needed, self._repairs)

    def _deliver(self, number: int) -> list[bytes]:
        messages = []
        while number < self._sent:
            block, position = divmod(number, BLOCK)
            known = self._blocks.get(block)
            content = known.contents.get(position) if known else None
            if content is None and number >= self._oldest:
                break
            if content is None and known:
                known.equations.clear()  # They have an unknown that no repair will cover again.
            if (message := self._join(content)) is not None:
                messages.append(message)
            number += 1
            if position == BLOCK - 1:
                self._blocks.pop(block, None)
        self._next = number
        self.has_delivered |= bool(messages)
        return messages

    def _join(self, content: bytes | None) -> bytes | None:
        if content and content[-1] & _FIRST:
            self._partial = bytearray()
        if not content or self._partial is None or len(self._partial) > MAX_MESSAGE_BYTES:
            self._partial = None
            return None
        self._partial += content[:-1]
        if not content[-1] & _LAST:
            return None
        message, self._partial = bytes(self._partial), None
        return message


def _bits(mask: int) -> list[int]:
    return [position for position, digit in enumerate(bin(mask)[:1:-1]) if digit == "1"]


def _bytes_of(value: int) -> bytes:
    return value.to_bytes((value.bit_length() + 7) // 8, "little")
