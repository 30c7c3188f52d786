"""`view --web` with no source also shows the runs that were recorded in its directory."""

import os
import shutil
import signal
from pathlib import Path
from unittest import mock

import pytest

import plotcast
import screens
from tests.cli.running import BRIEF_VIEW, command
from tests.recordings.samples import log
from tests.support import run, summary_of, wait_until

VIEW = [*BRIEF_VIEW, "--web", "--out", "out"]


def record(name, place="plotcast-runs"):
    """Unseen by the test's viewers, as if on another day."""
    with mock.patch.dict(os.environ, PLOTCAST_DIR=os.environ["PLOTCAST_DIR"] + "/other"):
        log(name, record="draft")
    Path(place).mkdir(parents=True, exist_ok=True)
    for file in Path("draft").glob("*.plotcast"):
        shutil.move(file, place)


def shown():
    return Path("out/summary.json").exists() and sorted(summary_of("out")["runs"])


@pytest.mark.slow
def test_it_lists_and_follows_both_places_and_stays_after_a_live_run(start):
    record("old")
    viewer = start(VIEW)
    screens.printed_url(viewer.stderr)
    wait_until(lambda: shown() == ["old"])
    record("new", "plotcast-out/recordings/launch")
    wait_until(lambda: shown() == ["new", "old"])
    with plotcast.Publisher("live") as pub:
        pub.scalar("x", 2)
        wait_until(lambda: shown() == ["live", "new", "old"])
    wait_until(lambda: summary_of("out")["outcomes"] == ["finished"] * 3)
    record("later")
    wait_until(lambda: "later" in shown())
    viewer.send_signal(signal.SIGINT)
    viewer.wait(60)
    assert [each["count"] for each in summary_of("out")["plots"]["x"]["workers"]] == [1] * 4


@pytest.mark.slow
def test_an_old_run_is_no_data_for_a_timeout_a_check_or_a_headless_viewer():
    record("old")
    waited = run([*VIEW, "--timeout", "1"])
    assert (waited.returncode, "no data came" in waited.stderr, shown()) == (1, True, ["old"])
    for arguments in (["--headless"], ["--web", "--check", "last(x) == 1"]):
        command("view", *arguments, "--out", "out", "--timeout", "1", status=1)
        assert shown() == []
