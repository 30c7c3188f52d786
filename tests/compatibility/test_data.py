"""What a release has stored reaches today's readers whole.

The right answer is what the release itself reads from its own recording.
"""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import plotcast
from plotcast.recordings import chunks
from plotcast.recordings.compaction import compact
from plotcast.recordings.read.overview import read_overview
from tests.cli.running import command
from tests.compatibility.conftest import TODAY
from tests.recordings.samples import only_file
from tests.support import poll_until, run, succeed, summary_of

KINDS = {"scalar", "histogram", "histograms", "image", "matrix", "confusion", "curve", "scatter"}
KINDS |= {"bars", "table", "tensors", "text", "figure", "plot"}


def record_with(version, folder):
    """Returns that version's recording of worker.py, and what the version reads from it."""
    variables = {"PLOTCAST_RECORD": str(folder / "runs"), "PLOTCAST_DIR": str(folder)}
    succeed(version.program("worker"), env=os.environ | variables)
    return folder / "runs", version.answer("reader", "recording", folder / "runs")


@pytest.fixture(scope="module")
def recorded(release, tmp_path_factory):
    return record_with(release, tmp_path_factory.mktemp("recorded"))


@pytest.fixture(scope="module")
def todays(tmp_path_factory):
    return record_with(TODAY, tmp_path_factory.mktemp("todays"))


def test_its_recording_of_every_kind_opens_whole(recorded):
    path, expected = recorded
    assert {plots[0]["kind"] for plots in expected["plots"].values()} == KINDS
    assert [len(expected["plots"][name]) for name in ("loss", "matrix", "text")] == [5000, 70, 70]
    assert TODAY.answer("reader", "recording", path) == expected


def holds(today, released):
    """Later releases may add keys."""
    if isinstance(released, dict):
        return all(key in today and holds(today[key], each) for key, each in released.items())
    if isinstance(released, list):
        return len(today) == len(released) and all(map(holds, today, released))
    return today == released


@pytest.mark.slow
def test_summary_json_keeps_its_keys_and_values(release, recorded):
    check = ["check", recorded[0], "--check", "falls(loss)", "--allow-code", "--out"]
    succeed([*release.plotcast, *check, "released"])
    command(*check, "today")
    released, today = summary_of("released"), summary_of("today")
    # It is worked out from the clock.
    assert today["workers"][0]["last_heard"] == pytest.approx(
        released["workers"][0].pop("last_heard"), abs=1
    )
    # A series that recovers from an infinity is no longer a finding.
    assert today["findings"] == []
    assert holds(today, released | {"findings": []})


@pytest.mark.slow
def test_a_finding_in_summary_json_keeps_its_keys_and_values(release):
    job = "import plotcast; plotcast.Publisher(record='r').scalar('loss', float('nan'), 5)"
    succeed([*release.python, "-c", job])
    check = ["check", "r", "--check", "count(loss) == 1", "--out"]
    succeed([*release.plotcast, *check, "released"])
    command(*check, "today")
    (today,) = summary_of("today")["findings"]
    assert (today["kind"], today["step"]) == ("nonfinite", 5)
    assert release.is_first or holds([today], summary_of("released")["findings"])


@pytest.mark.parametrize("suffix", ["csv", "json", "npz"])
@pytest.mark.slow
def test_exports_keep_their_content(release, recorded, suffix):
    released, today = Path(f"released.{suffix}"), Path(f"today.{suffix}")
    succeed([*release.plotcast, "export", recorded[0], "--out", released])
    command("export", recorded[0], "--out", today)
    if suffix == "csv":
        assert today.read_bytes() == released.read_bytes()
        loss = plotcast.load(released).series("loss", run="job", worker="3")
        assert loss.values.tolist() == [1 / (step + 1) for step in range(5000)]
    elif suffix == "json":
        assert holds(json.loads(today.read_text()), json.loads(released.read_text()))
    else:
        with np.load(released) as old, np.load(today) as new:
            assert len(old) > 100
            for key in old:
                np.testing.assert_array_equal(new[key], old[key])


RESUMED = """
import sys, plotcast
for place, steps, resume in eval(sys.argv[1]):
    with plotcast.Publisher("job", record=place, resume=resume) as pub:
        for step in range(*steps):
            pub.scalar("x", step, step)
"""


def test_its_runs_get_stable_ids_hide_nothing_and_can_be_resumed(release):
    starts = [("runs/a", (100,), False), ("runs/b", (200,), False), ("runs/a", (90, 110), True)]
    succeed([*release.python, "-c", RESUMED, repr(starts)])
    folds = [("runs/c", (10,), False), ("runs/c", (20,), False), ("runs/c", (15, 30), False)]
    succeed(
        [*release.python, "-c", RESUMED, repr(folds)], env=os.environ | {"PLOTCAST_LAUNCH": "l"}
    )
    table = plotcast.runs("runs")
    lines = [each.load().series("x") for each in table]
    assert [(len(each), len(each.superseded)) for each in lines] == [
        (110, 10),
        (200, 0),
        (10, 0),
        (30, 5),
    ]
    assert {each.outcome for each in table} == {"unknown" if release.is_first else "finished"}
    ids = [each.id for each in table]
    assert [each.id for place in "abc" for each in plotcast.runs(f"runs/{place}")] == ids
    with plotcast.Subscriber(Path("runs")) as sub:
        poll_until(sub, lambda _: sub._catalog.runs.ids() == ids)
    with plotcast.Publisher("job", record="runs/a", resume=True) as pub:
        assert pub.id == ids[0]


@pytest.mark.slow
def test_todays_recording_has_the_same_and_it_asks_for_an_upgrade(release, recorded, todays):
    path, answer = todays
    assert answer == recorded[1]
    said = run([*release.plotcast, "export", path, "--out", "x.csv"]).stderr
    known = 1 if release.is_first else 2
    assert f"has format version 3 and this plotcast reads {known}; upgrade plotcast" in said


def test_its_recording_reads_the_same_once_it_is_compacted(recorded):
    shutil.copytree(recorded[0], "copy")
    (before,) = plotcast.runs("copy")
    # The command would pass over a file that is compact already.
    compact(read_overview(str(only_file("copy")), plotcast.Limits()), plotcast.Limits())
    assert only_file("copy").read_bytes().startswith(chunks.START)
    assert TODAY.answer("reader", "recording", "copy") == recorded[1]
    (after,) = plotcast.runs("copy")
    facts = ("id", "outcome", "started", "ended", "summary")
    assert [getattr(after, each) for each in facts] == [getattr(before, each) for each in facts]
