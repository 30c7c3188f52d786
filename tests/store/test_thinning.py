import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from plotcast.plots.series import POINT
from plotcast.store.tally import Tally
from plotcast.store.tracks import ScalarTrack


@given(st.integers(0, 2**32), st.integers(1, 30))
def test_repeated_thinning_keeps_ends_extremes_and_marks(seed, rounds):
    rng = np.random.default_rng(seed)
    rows = np.zeros(rounds * 500, POINT)
    rows["step"], rows["value"] = np.arange(len(rows)), rng.normal(size=len(rows))
    marked = rng.choice(len(rows), 3, replace=False)
    rows["value"][marked] = np.nan, np.inf, -np.inf
    track, views = ScalarTrack(Tally("x", "scalar", len(rows))), []
    for start in range(0, len(rows), 500):
        track.extend(bytearray(rows[start : start + 500]), start, start + 500, None)
        views.append((track.snapshot().points, track.snapshot().points.tobytes()))
        track.shrink()
    kept = track.snapshot().points
    finite = np.where(np.isfinite(rows["value"]), rows["value"], 0)
    assert {0, len(rows) - 1, finite.argmin(), finite.argmax(), *marked} <= set(kept["step"])
    assert kept.tobytes() == rows[np.unique(kept["step"])].tobytes()
    assert len(kept) < 700
    assert all(view.tobytes() == original for view, original in views)
    if rounds > 4:
        assert np.diff(kept["step"]).max() < len(rows) / 4, "old history has collapsed"


@given(st.integers(0, 2**32))
def test_tracks_that_shrink_together_keep_what_each_would_alone(seed):
    chance = np.random.default_rng(seed)
    alone, together = ([ScalarTrack(Tally("x", "scalar")) for _ in range(5)] for _ in range(2))
    for _ in range(3):
        for pair in zip(alone, together, strict=True):
            rows = np.zeros(chance.choice([1, 2, 30, 200]), POINT)
            rows["step"] = np.arange(len(rows))
            rows["value"] = chance.choice([*range(30), np.nan, np.inf], len(rows))
            for track in pair:
                track.extend(bytearray(rows), track.end, track.end + len(rows), None)
            pair[0].shrink()
        ScalarTrack.shrink_together(together)
        held = [[t.snapshot().points.tobytes() for t in tracks] for tracks in (alone, together)]
        assert held[0] == held[1]
