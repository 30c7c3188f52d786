"""Recordings without a membership keep their run ids, since users' edits and notes name them."""

import os
import shutil
from pathlib import Path

import pytest

import plotcast
from plotcast.plots.series import POINT_STRUCT
from plotcast.protocol.messages import Stretch
from plotcast.recordings.chunks import Part
from plotcast.recordings.write.batching import Batch
from plotcast.recordings.write.writer import Writer
from plotcast.store.identity import Identity
from plotcast.store.liveness import Liveness, Presence
from plotcast.store.runs import Runs
from plotcast.store.tally import Tally
from tests.support import poll_until

NODES = {"rendezvous": "head:29500"}
# Each process is its launch, its first step, and the rest of its identity. They start 10 s apart.
CASES = {
    "two launches": [("a", 0, {}), ("b", 0, {})],
    "two ranks": [("a", 0, {}), ("a", 0, {"worker": "1"})],
    "a restart": [("a", 0, {}), ("a", 5, {})],
    "folds": [("a", 0, {}), ("a", 0, {}), ("a", 5, {}), ("a", 0, {})],
    "no steps": [("a", None, {}), ("a", None, {})],
    "a child of a fold": [("a", 0, {}), ("a", 0, {}), ("a", 0, {"worker": "0.1", "parent": "0"})],
    "resume": [("a", 0, {}), ("b", 0, {"folder": "other"}), ("c", 5, {"resume": True})],
    "resume elsewhere": [("a", 0, {}), ("b", 0, {}), ("c", 5, {"resume": True, "folder": "new"})],
    "two nodes": [("a", 0, NODES), ("b", 0, NODES | {"worker": "1"})],
    "the same rank": [("a", 0, NODES), ("b", 0, NODES)],
    "a much later node": [("a", 0, NODES), ("b", 0, NODES | {"worker": "1", "started": 1.1e9})],
    "two names": [("a", 0, {}), ("a", 0, {"run": "other"})],
}
# Users have stored these, so none may ever be changed.
IDS = {
    "two launches": ["81cda6f1c148", "a300c85a1176"],
    "two ranks": ["81cda6f1c148"],
    "a restart": ["81cda6f1c148"],
    "folds": ["81cda6f1c148", "e39a6ff92a50", "9755339b223f"],
    "no steps": ["81cda6f1c148"],
    "a child of a fold": ["81cda6f1c148", "e39a6ff92a50"],
    "resume": ["81cda6f1c148", "a300c85a1176"],
    "resume elsewhere": ["81cda6f1c148", "a300c85a1176"],
    "two nodes": ["81cda6f1c148"],
    "the same rank": ["81cda6f1c148", "a300c85a1176"],
    "a much later node": ["81cda6f1c148", "a300c85a1176"],
    "two names": ["81cda6f1c148", "c54f99eb0315"],
}


def identity_of(number, launch, **fields):
    usual = {"run": "job", "worker": "0", "host": "h", "pid": 1, "started": 1e9 + 10 * number}
    return Identity(id=f"{number:08x}" * 2, launch=launch, **usual | fields)


def record(number, launch, step, fields):
    """Writes one point, in a file that does not say which run it belongs to."""
    folder = f"r/{fields.get('folder', 'logs')}"
    identity = identity_of(number, launch, **{k: v for k, v in fields.items() if k != "folder"})
    presence = Presence(identity, "finished", identity.started + 1, "file")
    writer, point = Writer(folder, presence), POINT_STRUCT.pack(step or 0, number, 1e9)
    part = Part(Tally("x", "scalar", 1, 0, int(step is None)), Stretch(0, 1, 1), *[step or 0] * 2)
    writer.write_sealed(presence, Batch().add_part(part, memoryview(point)))
    writer.write_end(presence)
    writer.abandon()
    return writer.path


@pytest.mark.parametrize("case", CASES)
def test_the_ids_of_old_runs_never_change(case):
    for number, process in enumerate(CASES[case]):
        record(number, *process)
    assert plotcast.load("r")._catalog.runs.ids() == IDS[case]
    table = plotcast.runs("r")
    assert [run.id for run in table] == IDS[case]
    assert [run.load()._catalog.runs.ids()[0] for run in table] == IDS[case]


def test_a_viewer_comes_to_the_same_ids_when_an_earlier_file_appears_later():
    first, *later = enumerate(CASES["folds"])
    for number, process in later:
        record(number, *process)
    with plotcast.Subscriber(Path("r")) as sub:
        poll_until(sub, lambda board: len(board.runs()) == 2)
        record(first[0], *first[1])
        poll_until(sub, lambda board: len(board.runs()) == 3)
        runs = sub._catalog.runs
        assert sorted(runs.ids(), key=runs.started.get) == IDS["folds"]


def test_an_old_file_that_breaks_off_shows_a_kill_wherever_it_lies():
    path = shutil.copy(record(0, "a", 0, {}), "x.plotcast")
    os.truncate(path, os.path.getsize(path) - 10)
    assert plotcast.load("x.plotcast").status().outcome == "killed"
    assert plotcast.runs("x.plotcast")[0].outcome == "killed"


def test_live_publishers_without_a_membership_are_one_run_for_each_launch_and_replace_nothing():
    liveness, runs = Liveness(10), Runs()
    for number, (launch, worker) in enumerate([("a", "0"), ("a", "1"), ("b", "0")]):
        liveness.greet(identity_of(number, launch, worker=worker), "ipc")
    runs.admit(liveness.presences.values())
    one, other = IDS["two launches"]
    assert list(runs.arrivals) == [(one, "0"), (one, "1"), (other, "0")]
    assert [membership.cuts for membership in runs.memberships.values()] == [{}] * 3
