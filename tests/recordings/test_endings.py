"""What a file tells of its process's end: the exit status, and whether it is only a copy."""

import shutil
from pathlib import Path

import msgspec
import numpy as np
import pytest

import plotcast
from plotcast.limits import Limits
from plotcast.recordings.read.overview import read_overview
from plotcast.recordings.recovery import amend_recording
from plotcast.sources.archive import Archive
from plotcast.store.attributes import Attribute
from tests.cli.running import command
from tests.recordings.samples import compacted, only_file, publishing
from tests.support import python, succeed, wait_until


def overview_of(path):
    return read_overview(str(path), Limits())


def loaded_about(path):
    (presence,) = Archive([path]).catalog().runs.presences.values()
    return presence.about


def followed_about(subscriber):
    subscriber.poll(0.05)
    presences = list(subscriber._receiver.sink.store.liveness.presences.values())
    return presences[0].about if presences and presences[0].ended else None


def closed_with_trailer(rounds=1):
    with publishing(record="r") as pub:
        for step in range(rounds):
            pub.scalar("x", step)
            assert pub.flush(30)
    return pub._core.sender.recorder.exit_trailer()


def append(path, data):
    with open(path, "ab") as file:
        file.write(data)


@pytest.mark.parametrize("status", [0, 3, 200])
@pytest.mark.parametrize("rounds", [1, 40], ids=["as written", "written anew"])
def test_an_exit_status_after_the_end_reaches_every_reader(status, rounds):
    path, trailer = closed_with_trailer(rounds)
    append(path, trailer + bytes([status]))
    for file in (path, compacted(path)):
        found = overview_of(file)
        assert (found.about.exit_status, loaded_about(file).exit_status) == (status, status)
        assert (found.state, found.is_torn, found.contents is None) == ("finished", False, False)
    amend_recording("r", found.identity, {"signal": Attribute(1, msgspec.msgpack.encode(9))})
    assert (overview_of(path).about.exit_status, overview_of(path).about.signal) == (status, 9)


def test_a_trailer_that_never_gets_its_status_leaves_the_file_whole():
    path, trailer = closed_with_trailer()
    append(path, trailer)
    found = overview_of(path)
    assert (found.about.exit_status, found.state, found.is_torn) == (None, "finished", False)


def test_a_viewer_that_has_read_the_end_still_gets_the_exit_status():
    path, trailer = closed_with_trailer()
    with plotcast.Subscriber(Path("r")) as follower:
        wait_until(lambda: followed_about(follower))
        append(path, trailer + b"\x07")
        wait_until(lambda: followed_about(follower).exit_status == 7)


def test_a_copy_of_a_live_file_is_known_as_one_also_after_compacting():
    with publishing(record="r") as pub:
        pub.scalar("x", 1)
        assert pub.flush(30)
        shutil.copytree("r", "copy")
        assert not overview_of(only_file("r")).about.is_copy
    for _ in range(2):
        assert overview_of(only_file("copy")).about.is_copy
        assert loaded_about("copy").is_copy
        with plotcast.Subscriber(Path("copy")) as follower:
            wait_until(lambda: (about := followed_about(follower)) and about.is_copy)
        command("compact", "copy")
    assert not overview_of(shutil.copy(only_file("r"), "closed.plotcast")).about.is_copy


def test_a_killed_job_is_no_copy_where_it_wrote_or_once_its_death_is_recorded():
    job = "pub = plotcast.Publisher(record='r'); pub.scalar('x', 1); pub.flush(30); os._exit(0)"
    succeed(python(job))
    Path("link").symlink_to("r")
    found = overview_of(only_file("link/"))
    assert (found.state, found.about.death, found.about.is_copy) == ("dead", None, False)
    assert loaded_about("r").death
    shutil.copytree("r", "copy")
    assert not overview_of(only_file("copy")).about.is_copy
    assert not loaded_about("copy").is_copy


def test_compacting_does_not_swell_a_video():
    clip = np.repeat(np.random.default_rng(0).integers(0, 256, (1, 512, 512), np.uint8), 16, 0)
    with publishing(record="r") as pub:
        pub.video("still", clip)
        assert pub.flush(30)
        shutil.copytree("r", "copy")
    command("compact", "copy")
    assert Path(only_file("copy")).stat().st_size < clip.nbytes / 8
    assert np.array_equal(plotcast.load("copy").latest("still").array.squeeze(), clip)
