"""Whatever happens to a file, it gives right data or a clear error."""

import contextlib
from pathlib import Path

import numpy as np
import pytest

import plotcast
from plotcast.recordings.chunks import HEADER_BYTES, Data
from tests.recordings.samples import (
    chunks_of,
    every_chunk_of,
    flip,
    frame,
    only_file,
    publishing,
    record_small,
)

BROKEN = Path("broken.plotcast")


def facts(name, plot):
    content = {"scalar": "value", "matrix": "data", "text": "utf8"}[plot.kind]
    return name, plot.step, plot.time, np.asarray(getattr(plot, content)).tobytes()


def loaded(path):
    board = plotcast.load(path)
    return {facts(name, plot) for name in board.names() for plot in board.history(name)}


def iterated(path):
    with plotcast.Recording(path) as recording:
        return {facts(entry.name, entry.plot) for entry in recording}


def sought(path):
    with plotcast.Recording(path) as recording:
        return {facts(name, e.plot) for name in recording.names() for e in recording.seek(name)}


def held_by(meta, truth):
    parts = meta.parts if isinstance(meta, Data) else []
    return {f for f in truth for p in parts if f[0] == p.tally.name and p.low <= f[1] <= p.high}


@pytest.mark.slow
@pytest.mark.parametrize("first", range(8))
def test_cut_at_every_byte_it_gives_just_the_whole_chunks(first, caplog):
    path = record_small(steps=2)
    data, truth, chunks = path.read_bytes(), loaded(path), every_chunk_of(path)
    assert len(truth) == 8
    for length in range(first, len(data), 8):
        BROKEN.unlink(missing_ok=True)  # Truncating would wait for the disk.
        BROKEN.write_bytes(data[:length])
        if length < chunks[0].header.end:
            with pytest.raises(plotcast.RecordingError, match="breaks off"):
                plotcast.load(BROKEN)
            continue
        whole = (held_by(meta, truth) for header, meta in chunks if header.end <= length)
        assert loaded(BROKEN) == iterated(BROKEN) == sought(BROKEN) == set().union(*whole), length
        assert plotcast.load(BROKEN).status().state == "dead"
    assert [text for text in caplog.messages if "cut short" not in text] == []


@pytest.mark.slow
def test_a_flipped_byte_costs_its_chunk_alone_and_is_named(caplog):
    path, rng = record_small(), np.random.default_rng(0)
    data, truth, chunks = path.read_bytes(), loaded(path), chunks_of(path)
    for offset in [*range(70), *rng.integers(len(data), size=700).tolist()]:
        BROKEN.write_bytes(data)
        flip(BROKEN, offset, int(rng.integers(1, 256)))
        caplog.clear()
        hit = [chunk for chunk in chunks if chunk.header.offset <= offset < chunk.header.end]
        expected = truth - (held_by(hit[0].meta, truth) if hit else set())
        assert loaded(BROKEN) == expected, offset
        assert (
            not hit
            or f"broken.plotcast: the chunk at byte {hit[0].header.offset:,} is" in caplog.text
        )
        assert iterated(BROKEN) == sought(BROKEN) == expected, offset
        board = plotcast.load(BROKEN)
        assert all(board.missing(n) + len(board.history(n)) == 6 for n in ("loss", "t", "m")), (
            offset
        )
        with plotcast.Recording(BROKEN) as recording, contextlib.suppress(plotcast.RecordingError):
            assert recording.read("m").step == 5, offset


def test_the_message_says_what_was_lost_and_read_gives_no_older_frame(caplog):
    path = record_small()
    header, _ = [
        c for c in chunks_of(path) if isinstance(c.meta, Data) and c.meta.parts[0].tally.name == "m"
    ][-1]
    flip(path, header.end - 1)
    assert plotcast.load(path).latest("m").step == 4
    assert "checksum does not match; it held 'm' at step 5" in caplog.text
    with pytest.raises(plotcast.RecordingError, match="'m' at step 5"):
        plotcast.Recording(path).read("m")


def test_a_recording_inside_a_frame_is_not_taken_for_chunks():
    inner, noise = record_small().read_bytes(), np.random.default_rng(0).bytes(500_000)
    with publishing(record="r") as pub:
        pub.matrix("holder", np.frombuffer(noise + inner, np.uint8)[np.newaxis])
        pub.matrix("after", frame(0))
    path = only_file("r")
    assert inner in path.read_bytes()
    header = max((chunk.header for chunk in chunks_of(path)), key=lambda each: each.stored_bytes)
    flip(path, header.offset + HEADER_BYTES - 1)
    assert {name for name, *_ in loaded(path)} == {"after"}
