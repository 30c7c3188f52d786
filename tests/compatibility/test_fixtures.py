"""What d0837fb stored opens whole. programs/fixtures.py made the files, with that release."""

import os
import shutil
from pathlib import Path

import msgspec
import pytest

import plotcast
from plotcast.journal.directory import Journal
from tests.cli.running import invoke
from tests.journal.test_journal import journals
from tests.recordings.samples import FIXTURES, only_file
from tests.support import PLOTCAST, succeed

STORED = FIXTURES / "d0837fb"
LOSS = [1 / (step + 1) for step in range(300)]
OUTCOMES = {
    "renamed": "finished",
    "failed": "failed",
    "interrupted": "interrupted",
    "exited": "failed",
    "unclosed": "finished",
    "killed": "killed",
    "resumed": "finished",
}


@pytest.mark.parametrize("is_compacted", [False, True], ids=["as stored", "compacted"])
def test_its_recordings_and_edits_open_whole(is_compacted, caplog):
    shutil.copytree(STORED / "runs", "runs")
    if is_compacted:
        assert "compacted 0" not in succeed([*PLOTCAST, "compact", "runs"]).stderr
    runs = {run.name: run for run in plotcast.runs("runs")}
    assert {name: run.outcome for name, run in runs.items()} == OUTCOMES
    for name, run in runs.items():
        series = run.load().series("loss")
        again = [2 / (step + 1) for step in range(250, 400)]
        assert series.values.tolist() == (LOSS[:250] + again if name == "resumed" else LOSS)
        assert (len(series.superseded), series.missing) == (50 * (name == "resumed"), 0)
        assert run.config == {"lr": 0.1, "model": {"layers": [8, 4]}}
    edited, board = runs["renamed"], runs["renamed"].load()
    assert (list(edited.tags), edited.note, edited.summary["best"]) == (["kept"], "A note.", 0.5)
    assert (board.latest("weights").counts.tolist(), board.latest("matrix").data) == ([1, 2], 7)
    assert "KeyError: 'label'" in runs["failed"].error.text
    assert "SystemExit: 3" in runs["exited"].error.text
    assert (runs["killed"].error.step, caplog.text) == (299, "")


def test_its_run_can_be_resumed_and_its_edit_changed():
    shutil.copytree(STORED / "runs", "runs")
    (before,) = (run for run in plotcast.runs("runs") if run.name == "killed")
    with plotcast.Publisher("killed", id=before.id, record="runs", config=before.config) as pub:
        pub.scalar("loss", 0, 300)
    invoke("edit", "renamed", "--in", "runs", "--tag", "new")
    runs = {run.name: run for run in plotcast.runs("runs")}
    assert runs["killed"].load().series("loss").values.tolist() == [*LOSS, 0]
    assert (sorted(runs["renamed"].tags), runs["renamed"].note) == (["kept", "new"], "A note.")


def leave_journal(name):
    """Puts it where a kill on this host would have, and points it to runs/."""
    head = msgspec.msgpack.decode((STORED / "journals" / name / "journal" / "head").read_bytes())
    journal = Journal(os.environ["PLOTCAST_SHM_DIR"], head["identity"]["id"])
    shutil.copytree(STORED / "journals" / name / "journal", journal.directory)
    head["recording"] = os.fsencode(os.path.abspath("runs"))
    journal.write("head", msgspec.msgpack.encode(head))
    if (recorded := STORED / "journals" / name / "runs").exists():
        shutil.copytree(recorded, "runs")


@pytest.mark.parametrize("name", ["begun", "unborn"])
def test_its_journal_is_recovered(name, caplog):
    leave_journal(name)
    (run,) = plotcast.runs("runs")
    board = run.load()
    assert (board.series("loss").values.tolist(), board.missing("note")) == (LOSS, 1)
    assert (run.outcome, run.config["lr"], journals(), caplog.text) == ("killed", 0.1, [], "")


@pytest.mark.parametrize("release", ["d0837fb"], indirect=True)
def test_a_recording_that_its_journal_was_added_to_still_opens_in_the_release(release):
    leave_journal("begun")
    before = only_file("runs").read_bytes()
    plotcast.load("runs")
    assert only_file("runs").read_bytes().startswith(before)
    succeed([*release.plotcast, "check", Path("runs"), "--check", "count(loss) == 300"])
