"""`plotcast compact`."""

import contextlib
import errno
import fcntl
import os
import shutil
import signal
import tempfile
from pathlib import Path

import pytest

import plotcast
from plotcast.recordings import compaction
from plotcast.recordings.edits import change_edit, edit_path, read_edit
from plotcast.recordings.write import batching
from plotcast.store.attributes import Edit
from tests.cli.running import command
from tests.recordings.samples import FIXTURE, chunk_with, flip, only_file, publishing
from tests.support import python, require

KILLED = """
pub = plotcast.Publisher("job", record="r", config={"lr": 0.1})
for step in range(200):
    pub.scalars({"x": step / 4, "y": 1}, step)
    pub.flush(30)
pub.matrix("m", [[7]])
pub.flush(30)
pub.scalar("x", -1, 200)
print(flush=True)
input()
"""


@pytest.fixture
def killed(start):
    job = start(python(KILLED))
    job.stdout.readline()
    job.send_signal(signal.SIGKILL)
    job.wait()


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def facts(place):
    (run,) = plotcast.runs(place)
    board = run.load()
    lines = {name: (board.missing(name), len(board.history(name))) for name in board.names()}
    return run.id, run.outcome, run.config, run.summary, run.findings, run.ended, lines


def test_a_killed_recording_shrinks_and_stays_killed(killed):
    before, size = facts("r"), only_file("r").stat().st_size
    only_file("r").chmod(0o640)
    modified = only_file("r").stat().st_mtime_ns
    assert "compacted 1 of 1 recording, from" in command("compact", "r").stderr
    assert facts("r") == before
    assert (before[1], before[3]) == ("killed", {"x": -1, "y": 1})
    status = only_file("r").stat()
    assert (status.st_mode & 0o777, status.st_mtime_ns) == (0o640, modified)
    assert status.st_size < size / 4
    compacted = contents()
    assert "compacted 0 of 1" in command("compact", "r").stderr
    assert contents() == compacted


@pytest.mark.parametrize("cut", [0, 5])
def test_one_that_was_cut_short_still_fails_checks(killed, cut):
    os.mkdir("copy")
    copy = Path(shutil.copy(only_file("r"), "copy"))  # before its journal completes it
    os.truncate(copy, copy.stat().st_size - cut)
    before = facts("copy")
    command("compact", "copy")
    assert facts("copy") == before
    assert "is a copy" in command("check", "copy", "--check", "last(y) == 1", status=1).stdout


def test_a_live_one_is_left_alone():
    with publishing(record="r") as pub:
        pub.scalar("x", 1)
        assert pub.flush(30)
        assert "0 of 1 recording; 1 still being written" in command("compact", "r").stderr
        pub.scalar("x", 2)
    assert plotcast.load("r").series("x").values.tolist() == [1, 2]


def damage(monkeypatch):
    flip(Path("r/a.plotcast"), chunk_with("r/a.plotcast", "loss").header.end - 1)


def fill_the_disk(monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", refuse)


def miswrite(monkeypatch):
    real = batching.chunks.to_block
    monkeypatch.setattr(
        batching.chunks, "to_block", lambda data: real(memoryview(bytes(len(data))))
    )


def write_meanwhile(monkeypatch):
    real = compaction._check_copy
    monkeypatch.setattr(compaction, "_check_copy", lambda *a: real(*a) or os.utime("r/a.plotcast"))


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        (damage, "is lost"),
        (fill_the_disk, "No space left on device; make room"),
        (miswrite, "does not read the same"),
        (write_meanwhile, "was written to meanwhile"),
    ],
)
def test_a_file_is_replaced_only_by_a_true_copy(fault, said, monkeypatch, caplog):
    os.mkdir("r")
    shutil.copy2(FIXTURE, "r/a.plotcast")
    fault(monkeypatch)
    before = contents()
    assert "1 file could not be compacted" in command("compact", "r", status=1).stderr
    assert said in caplog.text
    assert contents() == before


def test_a_link_stays_a_link():
    os.mkdir("r")
    shutil.copy(FIXTURE, "real.bin")
    Path("r/link.plotcast").symlink_to("../real.bin")
    command("compact", "r")
    assert Path("r/link.plotcast").is_symlink()
    assert Path("real.bin").read_bytes()[11] == 3


OWNER, GROUP, COLLEAGUE = 54321, 54322, 54323


@pytest.fixture
def shared():
    """Another user's file, in a directory that all may write to."""
    require(os.geteuid() == 0, "root, to act as two users")
    with tempfile.TemporaryDirectory(dir="/tmp") as directory:
        os.chmod(directory, 0o777)
        path = Path(shutil.copy(FIXTURE, directory))
        os.chown(path, OWNER, GROUP)
        path.chmod(0o664)
        yield path


@contextlib.contextmanager
def as_colleague():
    os.setegid(GROUP)
    os.seteuid(COLLEAGUE)
    try:
        yield
    finally:
        os.seteuid(0)
        os.setegid(0)


def owner_of(path):
    status = os.stat(path)
    return status.st_uid, status.st_gid, status.st_mode & 0o777


def test_another_users_file_stays_theirs_or_stays_as_it_is(shared, caplog):
    with as_colleague():
        command("compact", str(shared), status=1)
    assert f"belongs to user {OWNER} and group {GROUP}" in caplog.text
    assert "ask its owner" in caplog.text
    assert (shared.read_bytes(), os.listdir(shared.parent)) == (FIXTURE.read_bytes(), [shared.name])
    assert "compacted 1 of 1" in command("compact", str(shared)).stderr
    assert owner_of(shared) == (OWNER, GROUP, 0o664)


def test_another_users_edit_stays_theirs(shared):
    places, path = [str(shared.parent)], edit_path(str(shared.parent), "id")
    change_edit(places, "id", lambda _: Edit(note="a long first note"))
    os.chown(path, OWNER, GROUP)
    os.chmod(path, 0o664)
    with as_colleague():
        change_edit(places, "id", lambda _: Edit(note="short"))
    assert (read_edit(places, "id").note, owner_of(path)) == ("short", (OWNER, GROUP, 0o664))
    os.chmod(path, 0o644)
    with as_colleague(), pytest.raises(ValueError, match="ask its owner"):
        change_edit(places, "id", lambda _: Edit(note="refused"))
    change_edit(places, "id", lambda edit: Edit(note=edit.note + "er"))
    assert (read_edit(places, "id").note, owner_of(path)) == ("shorter", (OWNER, GROUP, 0o644))


def test_a_path_that_has_no_recording_is_named():
    assert "absent does not exist" in command("compact", "absent", status=2).stderr
    assert "name a recording" in command("compact", status=2).stderr


def test_a_draft_that_a_kill_left_goes_but_that_of_another_process_stays(caplog):
    os.mkdir("r")
    shutil.copy(FIXTURE, "r/a.plotcast")
    with open("r/.a.plotcast.new", "w") as draft:
        fcntl.flock(draft, fcntl.LOCK_EX)
        before = contents()
        command("compact", "r", status=1)
        assert (contents(), "is in the way" in caplog.text) == (before, True)
    assert "compacted 1 of 1" in command("compact", "r").stderr
    assert os.listdir("r") == ["a.plotcast"]
