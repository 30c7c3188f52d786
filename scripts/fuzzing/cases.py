"""Sound inputs, and their mutation.

A case is a MessagePack list of `[header, body, envelope]`. The targets put each in an envelope with
right checksums, since no mutation would get past those. Any other bytes are passed on as they are.
"""

import contextlib
import math
import random
import zlib
from collections import Counter
from typing import Any

import msgspec
import numpy as np

from plotcast import Limits
from plotcast.errors import MessageError
from plotcast.plots import (
    Audio,
    Curve,
    Histogram,
    Image,
    Matrix,
    Plot,
    Points,
    StyleRule,
    Table,
    Text,
    Video,
)
from plotcast.plots.series import OUTPUT_NAME, POINT
from plotcast.plots.style import STYLES_NAME, Style
from plotcast.protocol.messages import Hello, Resume
from plotcast.protocol.outgoing import OutgoingStream
from plotcast.publisher.convert.overlays import to_overlays
from plotcast.recordings.codecs import from_zstd, to_zstd
from plotcast.store.attributes import Attribute
from plotcast.store.bundles import Bundle, Roster
from plotcast.store.identity import Identity
from plotcast.store.output import Line, Printed
from plotcast.store.store import Store
from plotcast.store.tally import Tally
from plotcast.store.tracks import Record

Entry = tuple[Any, bytes, dict[str, int]]

PUBLISHER = "f" * 16
_decode = msgspec.msgpack.Decoder(list[Entry]).decode
_NUMBERS = [0, 1, -1, 2, 7, 24, 255, 2**16, 2**31, 2**32, 2**53, 2**62, 2**63 - 1, -(2**63)]
_OTHERS = [
    *(None, True, 0.5, -1e308, 1e308, math.nan, math.inf, b"", [], {}, "", "\0", "x" * 600),
    *("\x1b[2J", "\n", "*", "_step", "_type"),
    *("scalar", "text", "histogram", "image", "matrix", "plot", "style", "|b1", "<f2", "<i8", "|O"),
    *("finished", "dead", "NCHW", STYLES_NAME, PUBLISHER, "e" * 16, {"number": 1, "generation": 1}),
]
_ENVELOPE_FIELDS = ("codec", "raw", "checkpoint", "loose")


def sample_store(*taps: Any) -> Store:
    """A finished worker with plots of each shape of message, a thinned series among them."""
    store = Store(Limits(), frames_per_plot=1)
    store.taps += taps
    who = {"run": "run", "worker": "0", "launch": "launch", "host": "host"}
    store.liveness.greet(Identity(id=PUBLISHER, pid=1, started=1e9, **who), "test")
    points = np.array([(step, step / 2, 1e9 + step) for step in range(6)], POINT).tobytes()
    for start in (0, 6):
        tally = Tally("loss", "scalar", start + 6, 0, 2)
        store.add_points(PUBLISHER, tally, bytearray(points), start, start + 6, None)
    sparse = np.array([0, 3, 4, 9, 20, 29])
    store.add_points(PUBLISHER, Tally("thin", "scalar", 30, 1), bytearray(points), 0, 30, sparse)
    for index in range(2):
        for name, plot in _plots({"step": index, "time": 1e9 + index}).items():
            store.add_record(PUBLISHER, Tally(name, plot.kind, index + 1), Record(index, plot))
    output = Text(step=0, time=1e9, utf8=np.frombuffer(sample_output(0).packed(), np.uint8))
    store.add_record(PUBLISHER, Tally(OUTPUT_NAME, output.kind, 1), Record(0, output))
    said = {"config": {"lr": 0.5}, "printed": sample_output(20).packed()}
    attributes = {key: Attribute(1, msgspec.msgpack.encode(value)) for key, value in said.items()}
    store.liveness.describe(PUBLISHER, attributes)
    store.liveness.hear(PUBLISHER, "finished", age=0)
    return store


def sample_output(start: int) -> Printed:
    lines = [Line(start + 5, 1e9, "a line"), Line(start + 9, 1e9, "\tand another")]
    return Printed("log", 0, start, start + 10, lines, [Line(start + 10, 1e9, "a bar")])


def sample_bundles() -> list[Bundle]:
    """A whole row, and then stretches of some of its names, in another order."""
    roster, points = Roster("abc"), np.array([(n, n / 2, 1e9 + n) for n in range(12)], POINT)
    row = ([0, 1, 2], [0] * 3, [3] * 3, [0] * 3), points[:9]
    rest = ([2, 0], [3, 3], [1, 2], [0, 3]), points[9:]
    return [Bundle(roster, *map(np.array, columns), own) for columns, own in (row, rest)]


def _plots(moment: dict[str, Any]) -> dict[str, Plot]:
    line, rows = np.arange(4.0), np.frombuffer(msgspec.msgpack.encode([[1, "a"]]), np.uint8)
    clip, place = np.ones((9, 5, 6), np.uint8), np.array([[0, 1, 0, 5, 6, 1, 0]])
    labels = np.frombuffer(msgspec.msgpack.encode(["a", "b", 1, 2]), np.uint8)
    overlays = to_overlays((1, 5, 6), clip[0], [[0, 0, 2, 2]], [1], [0.5], ["a", "b"])
    return {
        "histogram": Histogram(counts=np.arange(3), edges=line, **moment),
        "text": Text(utf8=np.frombuffer(b"some text", np.uint8), **moment),
        "image": Image(array=np.zeros((2, 2, 3), "u1"), layout="HWC", captions=("a",), **moment),
        "matrix": Matrix(data=np.ones((40, 12), np.float32), **moment),
        "curve": Curve(x=line, y=line, lengths=(1, 3), labels=("a", "b"), **moment),
        "table": Table(columns=("n", "s"), packed=rows, **moment),
        "cells": Table(
            columns=("n", "s"), packed=rows, pixels=clip.ravel(), places=place, **moment
        ),
        "overlays": Image(array=clip[0], layout="HW", **overlays, **moment),
        "video": Video(array=clip, layout="THW", fps=5.0, **moment),
        "audio": Audio(data=line, rate=8000, **moment),
        "points": Points(data=np.eye(4), packed_labels=labels, **moment),
        STYLES_NAME: StyleRule(pattern="*", style=Style(last=5, yscale="log"), **moment),
    }


def message_case() -> bytes:
    store = sample_store()
    stream, store.new_bundles = OutgoingStream(store, Resume(1, bundles=True), 0, Counter()), []
    for bundle in sample_bundles():
        store.add_bundle(PUBLISHER, bundle)
    for shelved in store.new_bundles:
        stream.notice_bundle(*shelved)
    updates = [
        (update, b"".join(buffers), {}) for update, buffers in iter(stream.next_update, None)
    ]
    hello = (Hello([PUBLISHER]), b"", {})
    return msgspec.msgpack.encode([hello, *updates])


def entries_of(case: bytes) -> list[Entry] | None:
    with contextlib.suppress(ValueError, RecursionError, OverflowError):
        return _decode(case)
    return None


def mutated(case: bytes, chance: random.Random) -> bytes:
    """With one value changed, or one entry moved, doubled or dropped."""
    if not (entries := entries_of(case)):
        return _scrambled(case, chance)
    place = chance.randrange(len(entries))
    header, body, envelope = entries[place]
    action = chance.choices(
        ("header", "body", "envelope", "move", "copy", "drop"), (24, 3, 1, 1, 1, 1)
    )
    if action == ["header"]:
        entries[place] = (_changed(header, chance), body, envelope)
    elif action == ["body"]:
        entries[place] = (header, _scrambled(body, chance), envelope)
    elif action == ["envelope"]:
        envelope[chance.choice(_ENVELOPE_FIELDS)] = chance.choice(_NUMBERS)
    else:
        entry = entries[place] if action == ["copy"] else entries.pop(place)
        entries.insert(chance.randint(0, len(entries)), entry) if action != ["drop"] else None
    return msgspec.msgpack.encode(entries)


def _changed(value: Any, chance: random.Random) -> Any:
    match value:
        case [int(size), bytes(packed)] if 0 < size < 2**20 and chance.random() < 0.9:
            with contextlib.suppress(MessageError):  # a file's contents
                raw = _changed(bytes(from_zstd(packed, size)), chance)
                return [len(raw), to_zstd(raw)] if isinstance(raw, bytes) else raw
    if isinstance(value, dict | list) and value and chance.random() < 0.97:
        keys = list(value) if isinstance(value, dict) else range(len(value))
        key = chance.choices(keys, [len(repr(value[name])) + 8 for name in keys])[0]
        value[key] = _changed(value[key], chance)
        return value
    if isinstance(value, bytes):
        with contextlib.suppress(ValueError, RecursionError):  # a plot's description
            return msgspec.msgpack.encode(_changed(msgspec.msgpack.decode(value), chance))
        with contextlib.suppress(zlib.error):  # packed output
            inner = _changed(zlib.decompress(value), chance)
            return zlib.compress(inner) if isinstance(inner, bytes) else inner
        if chance.random() < 0.9:
            return _scrambled(value, chance)
    if isinstance(value, int) and chance.random() < 0.9:
        return chance.choice([*_NUMBERS, *[max(value - 1, -1), min(value + 1, 2**63)] * 4])
    fitting = [other for other in _OTHERS if type(other) is type(value)]
    return chance.choice(fitting if fitting and chance.random() < 0.8 else _OTHERS + _NUMBERS)


def _scrambled(data: bytes, chance: random.Random) -> bytes:
    start = chance.randint(0, len(data)) // 8 * 8
    number = (chance.choice(_NUMBERS) % 2**64).to_bytes(8, "little")
    word = chance.choice([chance.randbytes(8), number, np.float64(math.inf).tobytes()])
    return (data[:start] + word + data[start + 8 :])[: len(data) or 8]
