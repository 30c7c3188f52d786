"""Disks that stall, fail late, or take only appends. disk.c plays them for real processes."""

import errno
import os
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest

import plotcast
from plotcast.limits import Limits
from plotcast.recordings import disks
from plotcast.recordings.read.overview import read_overview
from tests.cli.running import invoke
from tests.journal.test_journal import journals
from tests.recordings.samples import (
    PATIENT_CLOSE,
    only_file,
    patient_close,  # noqa: F401 (a fixture)
)
from tests.support import PLOTCAST, complaints, python, require, run, succeed, tell, wait_until

pytestmark = pytest.mark.usefixtures("patient_close")
POINTS = 7000
START = """
from pathlib import Path
def switch(mode, is_on=True):
    Path("modes", mode).touch() if is_on else Path("modes", mode).unlink()
def log(start, end):
    for step in range(start, end):
        pub.scalar("x", step / 2, step)
os.chdir("disk")
pub = plotcast.Publisher("job", {options})
pub.flush(0)
os.chdir("..")
"""
# The sender gives a stalled disk its usual time, but the job waits for the sender to say so. With
# only the usual 0.1 s for that, a job on a busy machine gives up on its sender too.
GIVES_UP_ON_THE_DISK = "sender._CLEAN_UP_SECONDS = sender.CLOSE_SECONDS - 1.9\n"
RECORDINGS = pytest.mark.parametrize("options", ["", "record='r'"], ids=["automatic", "asked for"])


@pytest.fixture(scope="session")
def shim(tmp_path_factory):
    require(shutil.which("gcc"), "gcc")
    library, source = tmp_path_factory.mktemp("shim") / "disk.so", Path(__file__).parent / "disk.c"
    succeed(["gcc", "-shared", "-fPIC", "-O1", "-o", library, source, "-ldl"])
    return library


class Disk:
    """The directory disk/, as the processes that get `variables` see it."""

    def __init__(self, library):
        for name in ("disk", "modes"):
            os.mkdir(name)
        places = {"DISK": os.path.realpath("disk"), "DISK_MODES": os.path.realpath("modes")}
        self.variables = os.environ | places | {"LD_PRELOAD": str(library)}

    def switch(self, mode, is_on=True):
        Path("modes", mode).touch() if is_on else Path("modes", mode).unlink()

    def job(self, code, options=""):
        return python(PATIENT_CLOSE + START.format(options=options) + code)

    def run(self, code, options="", status=0):
        result = run(self.job(code, options), env=self.variables)
        assert result.returncode == status, result.stderr
        return result


@pytest.fixture
def disk(shim):
    return Disk(shim)


def assert_whole(outcome="finished", points=POINTS):
    (found,) = plotcast.runs("disk")
    series = found.load().series("x")
    assert (series.values.tolist(), series.missing) == ([n / 2 for n in range(points)], 0)
    assert (found.outcome, journals()) == (outcome, [])
    invoke("check", "disk", "--check", f"count(x) == {points}")
    return found


@RECORDINGS
@pytest.mark.parametrize("stall", ["stall-write", "stall-fsync"])
def test_a_stall_around_a_clean_exit_loses_nothing(disk, options, stall):
    """The stall lasts until the job has exited, so an exit that waited for it would never come."""
    code = f"""
log(0, 3000)
assert pub.flush(30)
switch({stall!r})
log(3000, {POINTS})
pub.set_summary({{"best": 0.9}})
pub.close()
"""
    (said,) = complaints(disk.run(GIVES_UP_ON_THE_DISK + code, options).stderr)
    assert "lacks its end: the disk did not confirm it" in said
    assert "keeps 4,000 points, the summary and the outcome" in said
    assert "lost" not in said
    found = assert_whole()
    assert (found.summary["best"], found.findings) == (0.9, [])
    invoke("check", "disk", "--strict", "--check", "healthy")


def test_a_stall_from_the_start_loses_neither_the_points_nor_the_exception(disk):
    disk.switch("stall-write")
    code = f"with pub:\n    log(0, {POINTS})\n    raise KeyError('why')"
    disk.run(GIVES_UP_ON_THE_DISK + code, "record='r'", status=1)
    assert "KeyError" in assert_whole("failed").error.text


def test_the_journal_keeps_points_for_as_long_as_the_disk_stalls(disk):
    """A viewer that does not answer is waited for only 3 s."""
    code = """
assert pub.flush(30)
switch("stall-fsync"), switch("stall-write")
log(0, 20_000)
assert not pub.flush(4.5)
log(20_000, 30_000)
os.kill(os.getpid(), 9)
"""
    disk.run(code, status=-signal.SIGKILL)
    assert_whole("killed", 30_000)


def test_a_job_that_outlives_the_stall_completes_its_file(disk, start):
    code = f"""
assert pub.flush(30)
switch("stall-write")
log(0, {POINTS})
pub.text("note", "words")
pub.close()
print(flush=True)
input()
"""
    job = start(disk.job(GIVES_UP_ON_THE_DISK + code), env=disk.variables)
    job.stdout.readline()
    disk.switch("stall-write", False)
    wait_until(lambda: plotcast.runs("disk")[0].outcome == "finished" and not journals())
    assert assert_whole().load().latest("note").text == "words"
    tell(job)
    assert "may lack 1 of text" in job.communicate(timeout=30)[1]


@pytest.mark.parametrize(("status", "outcome"), [(0, "finished"), (3, "failed")])
def test_the_exit_status_decides_also_when_the_disk_stalls_at_exit(disk, status, outcome):
    code = f"switch('stall-write')\nlog(0, {POINTS})\nraise SystemExit({status})"
    disk.run(GIVES_UP_ON_THE_DISK + code, status=status)
    assert_whole(outcome)
    assert read_overview(str(only_file("disk")), Limits()).about.exit_status == status


def test_the_exit_status_decides_also_when_the_sender_stalls_at_exit(disk):
    code = f"""
log(0, {POINTS})
assert pub.flush(30)
sender.CLOSE_SECONDS = 0.2
pub._core.sender.chores.append(lambda: time.sleep(99))
raise SystemExit(3)
"""
    disk.run(code, status=3)
    assert_whole("failed")


@RECORDINGS
@pytest.mark.parametrize("failure", ["fail-fsync", "fail-close"])
def test_a_write_that_fails_late_is_reported_and_the_journal_makes_up_for_it(
    disk, options, failure
):
    code = f"""
log(0, 1023)
assert pub.flush(30)
switch({failure!r})
log(1023, {POINTS})
pub.histogram("h", [1, 2])
print(pub.flush(30), pub.stats()["scalar"].unrecorded, pub.stats()["histogram"].unrecorded)
pub.close()
print(pub.flush(30))
"""
    result = disk.run(code, options)
    first, last = complaints(result.stderr)
    assert result.stdout.split() == ["False", str(POINTS - 1023), "1", "False"]
    assert "Disk quota exceeded; make room under your quota" in first
    assert "may lack 1 of histogram: Disk quota exceeded" in last
    assert f"keeps {POINTS - 1023:,} points" in last

    # While the quota lasts, a reader cannot add them either, and must not drop the journal.
    checked = run([*PLOTCAST, "check", "disk", "--check", "finite(x)"], env=disk.variables)
    assert (checked.returncode, "kept for a week" in checked.stderr) == (1, True)
    assert len(journals()) == 1
    (found,) = plotcast.runs("disk")
    assert (found.outcome, found.load().missing("h"), journals()) == ("finished", 1, [])
    assert found.load().series("x").values.tolist() == [n / 2 for n in range(POINTS)]


@pytest.mark.parametrize("failure", ["fail-fsync", "fail-close"])
def test_a_failure_that_only_the_end_meets_is_reported(disk, failure):
    disk.switch(failure)
    said = disk.run(f"log(0, {POINTS})\npub.close()\nassert not pub.flush(30)", "record='r'").stderr
    assert f"keeps {POINTS:,} points" in said
    assert_whole()


@RECORDINGS
def test_once_there_is_room_again_what_the_disk_dropped_is_written_again(disk, options, caplog):
    code = f"""
pub.matrix("m", [[0]])
assert pub.flush(30)
switch("fail-fsync")
log(0, 3000)
pub.text("note", "words")
pub.matrix("m", [[1]])
assert not pub.flush(30)
switch("fail-fsync", False)
log(3000, {POINTS})
pub.matrix("m", [[2]])
pub.flush(30)
print(pub.stats()["scalar"].unrecorded, pub.stats()["matrix"].unrecorded)
pub.close()
"""
    result = disk.run(code, options)
    assert (result.stdout.split(), journals()) == (["0", "1"], [])
    assert "lacks 1 of matrix: Disk quota exceeded" in complaints(result.stderr)[-1]
    board = assert_whole().load()
    assert ([m.data.item() for m in board.history("m")], board.missing("m")) == ([0, 2], 1)
    assert (board.latest("note").text, caplog.text) == ("words", "")


def test_a_flush_is_true_again_once_all_series_are_made_up_for(disk):
    code = f"""
switch("fail-fsync")
log(0, {POINTS})
assert not pub.flush(30)
switch("fail-fsync", False)
assert pub.flush(30)
pub.close()
"""
    assert len(complaints(disk.run(code).stderr)) == 1
    assert_whole()


def test_after_a_kill_a_hole_that_nobody_noticed_is_filled_from_the_journal(disk, caplog):
    code = f"""
log(0, 1000)
assert pub.flush(30)
switch("stall-fsync")
(path,) = Path("disk").rglob("*.plotcast")
sizes = [path.stat().st_size]
for start in range(1000, {POINTS}, 2000):
    log(start, start + 2000)
    for _ in range(3000):
        if path.stat().st_size > sizes[-1] + 10_000:
            break
        time.sleep(0.01)
    sizes.append(path.stat().st_size)
print(sizes[0], flush=True)
os.kill(os.getpid(), 9)
"""
    stored = int(disk.run(code, status=-signal.SIGKILL).stdout)
    with open(only_file("disk"), "r+b") as file:
        file.seek(stored + 4096)
        file.write(bytes(4096))
    assert_whole("killed")
    assert caplog.text == ""


def test_past_its_cap_the_journal_gives_way_and_the_warning_counts_what_is_lost(disk):
    code = """
assert pub.flush(30)
switch("fail-fsync")
journal = pub._core.outbox.journal
for start in range(0, 10**6, 100):
    log(start, start + 100)
    assert not pub.flush(30)
    if journal.files.checkpoint().segment > 4:
        break
    time.sleep(0.01)
log(start + 100, start + 200)
pub.close()
print(start + 200)
"""
    result = disk.run(code, "limits=plotcast.Limits(queue_bytes=100_000)")
    series, said = plotcast.load("disk").series("x"), complaints(result.stderr)[-1]
    words = said.replace(",", "").split()
    named = [int(words[place + 1]) for place, word in enumerate(words) if word in ("lacks", "lack")]
    assert sum(named) == series.missing == int(result.stdout) - len(series) > 0
    assert f"keeps {len(series):,} points" in said


@RECORDINGS
def test_a_mount_that_takes_only_appends_gets_the_whole_recording(disk, options, caplog):
    disk.switch("append-only")
    code = f"""
from plotcast.recordings.write import file, recorder
recorder._SYNC_SECONDS /= 50
file.BEAT_SECONDS /= 50
file._LOOSE_BYTES, file._LOOSE_PER_SERIES, file._LEAST_WASTE = (2000, 2000), 0, 0
for start in range(0, {POINTS}, 500):
    log(start, start + 500)
    pub.matrix("m", [[start]])
    assert pub.flush(30)
# An idle job is due for a sync, and gives a sign of life.
(path,) = Path("disk").rglob("*.plotcast")
size, deadline = path.stat().st_size, time.monotonic() + 30
time.sleep(recorder._SYNC_SECONDS + recorder._PERIOD_SECONDS)
while path.stat().st_size == size:
    assert time.monotonic() < deadline
    time.sleep(0.01)
pub.set_summary({{"best": 0.9}})
pub.close()
assert pub.flush(30)
"""
    assert (complaints(disk.run(code, options).stderr), journals()) == ([], [])
    found = assert_whole()
    assert (found.summary["best"], len(found.load().history("m")), caplog.text) == (0.9, 14, "")
    assert not list(Path("disk").rglob("*.new"))


def test_on_such_a_mount_a_killed_job_gets_the_rest_in_a_second_file(disk):
    disk.switch("append-only")
    code = f"""
log(0, 3000)
assert pub.flush(30)
sys.setswitchinterval(100)
log(3000, {POINTS})
os.kill(os.getpid(), 9)
"""
    disk.run(code, status=-signal.SIGKILL)
    succeed([*PLOTCAST, "check", "disk", "--check", f"count(x) == {POINTS}"], env=disk.variables)
    assert len(list(Path("disk").rglob("*.plotcast"))) == 2
    assert assert_whole("killed").error.step == POINTS - 1
    assert [entry.plot.step for entry in plotcast.Recording("disk")] == list(range(POINTS))
    compacted = run([*PLOTCAST, "compact", "disk"], env=disk.variables)
    assert "this file system does not allow that" in compacted.stderr
    assert ("make room" in compacted.stderr, list(Path("disk").rglob("*.new"))) == (False, [])


def test_on_such_a_mount_frames_past_the_budget_are_spaced_out_and_the_last_stays(disk):
    disk.switch("append-only")
    code = """
for step in range(400):
    pub.image("noise", np.random.default_rng(step).integers(0, 256, (100, 100), np.uint8), step)
    assert pub.flush(30)
pub.close()
print(pub.stats()["image"].unrecorded)
"""
    left_out = int(disk.run(code, "limits=plotcast.Limits(recorded_frame_bytes=200_000)").stdout)
    board = plotcast.load("disk")
    steps = [frame.step for frame in board.history("noise")]
    assert (steps[0], steps[-1], board.missing("noise")) == (0, 399, left_out)
    assert (len(steps) + left_out, len(steps) < 80, max(np.diff(steps)) <= 64) == (400, True, True)


@pytest.mark.parametrize(
    ("number", "remedy"),
    [
        (errno.ENOSPC, "make room"),
        (errno.EDQUOT, "make room under your quota"),
        (errno.EACCES, "writable"),
        (errno.EROFS, "writable disk"),
        (errno.EMFILE, "ulimit -n"),
        (errno.EIO, "check the disk"),
        (errno.ENOTCONN, "check the disk"),
        (errno.EINVAL, "does not allow that"),
    ],
)
def test_each_error_names_its_own_cause_and_remedy(number, remedy, monkeypatch, caplog):
    def refuse(*_):
        raise OSError(number, os.strerror(number))

    with plotcast.Publisher(record="r") as pub, monkeypatch.context() as patch:
        assert pub.flush(30)
        patch.setattr(os, "pwrite", refuse)
        pub.scalar("x", 1)
        assert not pub.flush(30)
    assert (os.strerror(number) in caplog.text, remedy in caplog.text) == (True, True)
    assert ("make room" in caplog.text) == (number in (errno.ENOSPC, errno.EDQUOT))
    assert plotcast.load("r").series("x").values.tolist() == [1]


def test_a_default_recording_that_finds_the_disk_full_at_first_is_not_given_up(monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(os, "pwrite", refuse)
        pub = plotcast.Publisher()
        pub.scalar("x", 1)
        assert not pub.flush(30)
    with pub:
        assert pub.flush(30)
    assert plotcast.load("plotcast-runs").series("x").values.tolist() == [1]


def test_a_file_system_without_fsync_is_no_failure(monkeypatch, caplog):
    def refuse(_):
        raise OSError(errno.EINVAL, os.strerror(errno.EINVAL))

    monkeypatch.setattr(disks.os, "fsync", refuse)
    with plotcast.Publisher(record="r") as pub:
        pub.scalar("x", 1)
        assert pub.flush(30)
    assert (caplog.text, journals()) == ("", [])


def test_a_file_that_another_host_deleted_on_nfs_is_followed_by_a_new_one(monkeypatch, caplog):
    real = os.fstat

    def fstat(descriptor):
        if os.readlink(f"/proc/self/fd/{descriptor}").endswith(".plotcast (deleted)"):
            raise OSError(errno.ESTALE, os.strerror(errno.ESTALE))
        return real(descriptor)

    monkeypatch.setattr(os, "fstat", fstat)
    with plotcast.Publisher(record="r") as pub:
        pub.scalar("x", 1)
        assert pub.flush(30)
        only_file("r").unlink()
        pub.scalar("x", 2)
    series = plotcast.load("r").series("x")
    assert (series.values.tolist(), series.missing) == ([2], 1)
    assert "was deleted, so a new one is begun" in caplog.text
