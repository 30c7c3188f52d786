"""Rows that a track holds beyond a gap."""

import random

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from plotcast.store import ahead
from plotcast.store.ahead import Segment
from plotcast.store.tally import Tally
from plotcast.store.tracks import ScalarTrack
from tests.protocol.multicast.network import rows


def segment(start, end, kept=None):
    indices = None if kept is None else np.array(kept, np.int64)
    points = rows(start, end) if kept is None else rows(start, end)[indices - start]
    return Segment(start, end, bytearray(points), indices)


@given(st.integers(), st.sampled_from([0, 150, 400]), st.booleans())
def test_snapshots_are_in_order_honest_and_never_change(monkeypatch, seed, implicit, is_long):
    monkeypatch.setattr(ahead, "_ALWAYS_COPIED_ROWS", 0 if is_long else 1000)
    chance = random.Random(seed)
    track = ScalarTrack(Tally("x", "scalar", 400, 3, implicit))
    covered, expected, taken = set(), set(), []
    for _ in range(40):
        start = chance.choice([track.end, chance.randrange(400), max(covered, default=0)])
        end = min(400, start + chance.randint(1, 30))
        kept = [i for i in range(start, end) if i % 3 == 0] if chance.random() < 0.3 else None
        if end <= track.end:
            continue
        part = segment(start, end, kept)
        track.hold_ahead(part)
        expected |= set(range(start, end) if kept is None else kept) - covered
        covered |= set(range(start, end))
        while track.ahead and (first := track.ahead.segments[0]).start <= track.end:
            track.extend(first.data, first.start, first.end, first.indices)
        snapshot = track.snapshot()
        steps = snapshot.points["step"].tolist()
        assert steps == sorted(expected & set(steps))
        assert steps[-1:] == sorted(expected)[-1:] or is_long
        assert len(steps) >= (0.8 if is_long else 1) * len(expected)
        assert snapshot.missing == 403 - len(steps)
        assert snapshot.implicit == sum(step < implicit for step in steps)
        taken.append((snapshot, steps))
        gaps = track.ahead.gaps(track.end, 400) if track.ahead else [(track.end, 400)]
        assert {i for gap in gaps for i in range(*gap)} == set(range(400)) - covered
    for _ in range(2):
        track.show_all_if_idle()
    assert track.snapshot().points["step"].tolist() == sorted(expected)
    by_lineage = {}
    for snapshot, steps in taken:
        assert snapshot.points["step"].tolist() == steps
        earlier = by_lineage.get(snapshot.lineage, [])
        assert steps[: len(earlier)] == earlier
        by_lineage[snapshot.lineage] = steps


def test_a_live_line_keeps_its_lineage_while_a_gap_is_open():
    track = ScalarTrack(Tally("x", "scalar", 100))
    track.hold_ahead(segment(50, 60))
    lineage = track.snapshot().lineage
    track.hold_ahead(segment(60, 70))
    assert (track.snapshot().lineage, len(track.snapshot().points)) == (lineage, 20)
    assert (track.end, track.nbytes, len(track.ahead.segments)) == (0, 0, 1)


@given(st.integers(0, 999), st.integers(1, 1000), st.integers(1, 300), st.booleans())
def test_any_range_of_a_thinned_track_is_read_from_either_end(start, size, most, from_end):
    track = ScalarTrack(Tally("x", "scalar", 1000))
    track.extend(bytearray(rows(0, 1000)), 0, 1000, None)
    track.shrink()
    end = min(1000, start + size)
    within = [step for step in track.snapshot().points["step"] if start <= step < end]
    read = track.read_between(start, end, most, from_end=from_end)
    steps = np.frombuffer(read.data, rows(0, 0).dtype)["step"].tolist()
    assert steps == (within[-most:] if from_end else within[:most])
    assert steps == [step for step in within if read.start <= step < read.end]
    assert steps == list(range(read.start, read.end) if read.indices is None else read.indices)
    assert read.end == end if from_end else read.start == start
