"""A bundle means what its stretches would mean one by one."""

import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from plotcast import Limits
from plotcast.errors import MessageError
from plotcast.plots.series import POINT
from plotcast.store import shelves
from plotcast.store.bundles import LONG_STRETCH, Bundle, Roster, merged
from plotcast.store.identity import Identity
from plotcast.store.store import Store
from plotcast.store.tally import Tally

ID = "f" * 16
IDENTITY = Identity(id=ID, run="r", worker="0", launch="l", host="h", pid=1, started=0.0)


def value_of(name, index):
    return int(name[1:]) * 1e6 + index


class Table:
    """Makes bundles of the scalars n0, n1, … Point i of each has the step i."""

    def __init__(self, seed, width=12):
        self.chance, self.roster = random.Random(seed), Roster(f"n{n}" for n in range(width))
        self.ends = dict.fromkeys(self.roster.names, 0)

    def bundle(self, counts):
        starts = [self.ends[name] for name in counts]
        points = [
            (index, value_of(name, index), 1e9 + index)
            for name, count in counts.items()
            for index in range(self.ends[name], self.ends[name] + count)
        ]
        self.ends |= {name: self.ends[name] + count for name, count in counts.items()}
        numbers = [self.roster.numbers[name] for name in counts]
        columns = (numbers, starts, list(counts.values()), [0] * len(counts))
        return Bundle(self.roster, *map(np.array, columns), np.array(points, POINT))

    def row(self, count=1):
        return self.bundle(dict.fromkeys(self.roster.names, count))

    def any(self):
        if self.chance.random() < 0.6:
            return self.row(self.chance.choice([1, 1, 1, 3]))
        names = self.chance.sample(self.roster.names, self.chance.randint(1, len(self.roster)))
        return self.bundle({name: self.chance.choice([1, 1, 2, 9]) for name in names})

    def assert_held_by(self, store):
        for name, end in self.ends.items():
            if end:
                held = store.tracks[ID, name].snapshot()
                expected = [(index, value_of(name, index), 1e9 + index) for index in range(end)]
                assert (held.points.tolist(), held.missing) == (expected, 0), name
        assert store.totals[ID] == sum(self.ends.values())


def store_of(**limits):
    store = Store(Limits(**limits), frames_per_plot=1)
    store.liveness.greet(IDENTITY, "test")
    return store


def contents(bundles):
    found = {}
    for bundle in bundles:
        for tally, start, data in bundle.stretches():
            points = np.frombuffer(data, POINT).tolist()
            found.setdefault(tally.name, []).extend(enumerate(points, start))
    return found


@settings(max_examples=40)
@given(st.integers(), st.integers(1, 8), st.booleans())
def test_merging_and_splitting_keep_each_point_at_its_index(seed, count, are_rows):
    table = Table(seed)
    bundles = [table.row(2) if are_rows else table.any() for _ in range(count)]
    kept = [bundle for bundle in bundles if table.chance.random() < 0.8] or bundles
    parts = list(merged(kept).split(5, 20))
    assert contents(parts) == contents(kept)
    assert all(len(part) <= 5 and (len(part.points) <= 20 or len(part) == 1) for part in parts)


@settings(max_examples=25)
@given(st.integers())
def test_bundles_repeats_single_points_and_looks_may_come_in_any_order(monkeypatch, seed):
    monkeypatch.setattr(shelves, "_MOST_BUNDLES", 9)
    monkeypatch.setattr(shelves, "_MOST_SEARCHES", 3)
    table, store, sent = Table(seed), store_of(), []
    for _ in range(60):
        action = table.chance.choice(["bundle"] * 5 + ["single", "repeat", "overlap", "look"])
        name = table.chance.choice(table.roster.names)
        if action == "single":
            sent.append(table.bundle({name: 2}))
            store.add_counted(ID, sent[-1].stretch(0))
        elif action == "repeat" and sent:
            store.add_bundle(ID, table.chance.choice(sent))
        elif action == "look" and table.ends[name]:
            assert store.tracks[ID, name].end == table.ends[name]
        else:
            sent.append(table.any())
            store.add_bundle(ID, merged(sent[-2:]) if action == "overlap" else sent[-1])
    assert store.history_bytes == 24 * sum(table.ends.values())
    assert set(store.take_changed()) == {(ID, name) for name, end in table.ends.items() if end}
    table.assert_held_by(store)


def test_a_scalar_gets_no_track_until_it_is_looked_up():
    table, store = Table(0, width=100), store_of()
    for _ in range(40):
        store.add_bundle(ID, table.row())
    assert len(store.tracks) == 100
    assert store.tracks[ID, "n7"].end == 40
    assert [track.tally for track in store.shelves[ID].tracks()] == [Tally("n7", "scalar", 40)]


def test_a_gap_counts_as_missing_and_drops_are_remembered():
    table, store = Table(0), store_of()
    first, _, third, fourth = (table.row() for _ in range(4))
    store.add_bundle(ID, first)
    store.add_bundle(ID, third)
    store.add_bundle(ID, fourth)
    store.note(ID, Tally("n1", "scalar", 1, dropped=5))
    held = store.tracks[ID, "n1"].snapshot()
    assert (held.points["step"].tolist(), held.missing) == ([0, 2, 3], 6)


def test_a_long_stretch_and_a_nan_are_found_among_the_others():
    table, store = Table(0), store_of()
    store.add_bundle(ID, table.bundle({"n0": 1, "n1": LONG_STRETCH, "n2": 2}))
    table.assert_held_by(store)
    row = table.row(2)
    row.points["value"][[7, 20]] = np.nan, -np.inf
    store.add_bundle(ID, row)
    assert store.liveness.presences[ID].about.nonfinite == {"n3", "n10"}


def test_what_fits_is_stored_when_a_name_is_refused():
    table, store = Table(0), store_of(plots=10)
    store.note(ID, Tally("n0", "text", 1))
    with pytest.raises(MessageError, match="contradicts"):
        store.add_bundle(ID, table.row())
    assert store.refused == 2
    assert [store.tracks[key].end for key in store.tracks] == [0, *[1] * 9]


def test_history_keeps_to_its_cap_and_to_its_spikes():
    table, store = Table(0, width=100), store_of(history_bytes=200_000)
    for step in range(400):
        row = table.row()
        row.points["value"] = 0
        row.points["value"][42] = 9 if step == 33 else 0
        store.add_bundle(ID, row)
        assert store.history_bytes <= 200_000
    held = [store.tracks[key] for key in store.tracks]
    assert store.history_bytes == sum(track.nbytes for track in held)
    assert all(len(t.snapshot().points) + t.snapshot().missing == 400 for t in held)
    assert (33, 9.0) in held[42].snapshot().points[["step", "value"]].tolist()


def test_an_evicted_run_gives_back_its_bundles():
    table, store = Table(0), store_of(plots=12)
    store.add_bundle(ID, table.row(3))
    assert store.tracks[ID, "n0"].end == 3
    store.liveness.hear(ID, "finished", age=0)
    later = Identity(id="e" * 16, run="s", worker="0", launch="m", host="h", pid=2, started=1.0)
    store.liveness.greet(later, "test")
    store.add_bundle(later.id, Table(0).row())
    assert {publisher for publisher, _ in (*store.tracks, *store.take_changed())} == {later.id}
    assert (len(store.tracks), store.history_bytes) == (12, 12 * 24)
