"""A kill loses no scalar whose call had returned."""

import os
import random
import signal
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import plotcast
from plotcast.journal import records
from plotcast.journal.directory import NAMES, RECOVERED, Head, Journal
from plotcast.journal.reader import JournalReader
from plotcast.limits import Limits
from plotcast.protocol.sink import Sink
from plotcast.publisher.sending.outbox import Outbox
from plotcast.recordings.recovery import recover_journals
from plotcast.store.identity import Identity
from plotcast.store.store import Store
from plotcast.support import monitor_folders
from plotcast.support.paths import shm_directory
from plotcast.transport.local.discovery import Registry
from plotcast.transport.local.journals import Journals
from tests.cli.running import invoke
from tests.support import poll_until, python, require, run, succeed, wait_until

AT_ONCE = """
    pub = plotcast.Publisher("job", config={{"lr": 0.1}}, record={record})
    for step in range(500):
        pub.scalar("x", step / 2, step)
        pub.scalar("stepless", step)
    os.kill(os.getpid(), 9)
"""


def journals():
    return list(Path(os.environ["PLOTCAST_SHM_DIR"]).glob("*.journal1"))


def assert_whole(board):
    for name, factor in (("x", 0.5), ("stepless", 1)):
        series = board.series(name)
        assert (series.steps.tolist(), series.complete) == (list(range(500)), True)
        assert (series.values == series.steps * factor).all()
    assert board.status().outcome == "killed"


def test_without_a_viewer_the_recording_has_every_point_and_the_config():
    assert run(python(AT_ONCE.format(record=None))).returncode == -9
    (found,) = plotcast.runs()
    assert (found.config, found.error.kind, found.error.step) == ({"lr": 0.1}, "killed", 499)
    assert journals() == []
    assert_whole(plotcast.load("plotcast-runs"))
    invoke("check", "--check", "count(x) == 500", "--check", "finite(*)")
    invoke("check", "--strict", status=1)


def test_a_viewer_has_every_point_of_a_job_that_it_never_spoke_to(sub):
    run(python(AT_ONCE.format(record=False)))
    assert_whole(poll_until(sub, lambda board: board.status().state == "dead"))
    wait_until(lambda: not journals())


def test_the_next_job_completes_the_recording_and_a_deleted_one_stays_deleted():
    job = """
        pub = plotcast.Publisher(record="gone")
        pub.scalar("x", 1)
        assert pub.flush(30)
        os.kill(os.getpid(), 9)
    """
    assert run(python(job)).returncode == -9
    next(Path("gone").glob("*.plotcast")).unlink()
    run(python(AT_ONCE.format(record="'r'")))
    succeed(python("plotcast.Publisher(record=False).flush(30)"))
    assert (journals(), list(Path("gone").glob("*.plotcast"))) == ([], [])
    assert_whole(plotcast.load("r"))


def test_a_monitors_folder_that_a_kill_left_half_made_goes_once_it_is_old():
    folder, lock = monitor_folders.new_folder("cut")
    os.unlink(os.path.join(folder, monitor_folders.OUTPUT))
    os.close(lock)
    recover_journals()
    assert os.path.exists(folder)
    os.utime(folder, (time.time() - 61,) * 2)
    recover_journals()
    assert not os.path.exists(folder)


KILLED_LATER = """
    pub = plotcast.Publisher("job", record="r")
    assert pub.flush(30)
    sys.setswitchinterval(100)
    for step in range(500):
        pub.scalar("x", step / 2, step)
        pub.scalar("stepless", step)
    os.kill(os.getpid(), 9)
"""


def test_a_recording_whose_directory_was_renamed_is_completed():
    run(python(KILLED_LATER))
    os.rename("r", "renamed")
    assert_whole(plotcast.load("renamed"))
    assert not os.path.exists("r")


def test_a_viewer_with_another_directory_for_shared_memory_finds_the_journal(monkeypatch):
    run(python(KILLED_LATER))
    with monkeypatch.context() as patch:
        os.mkdir("other")
        patch.setenv("PLOTCAST_SHM_DIR", "other")
        with plotcast.Subscriber(Path("r")) as sub:
            assert_whole(poll_until(sub, lambda board: board.status().state == "dead"))
    assert journals() == []


@pytest.mark.parametrize("read", [plotcast.load, plotcast.runs, plotcast.Recording])
def test_a_reader_with_another_directory_for_shared_memory_finds_the_journal(read, monkeypatch):
    run(python(KILLED_LATER))
    with monkeypatch.context() as patch:
        os.mkdir("other")
        patch.setenv("PLOTCAST_SHM_DIR", "other")
        read("r")
    assert journals() == []
    assert_whole(plotcast.load("r"))


def test_a_burst_does_not_wait_for_the_regular_sync_to_free_its_journal(monkeypatch):
    monkeypatch.setattr("plotcast.recordings.write.recorder._SYNC_SECONDS", 3600)
    with plotcast.Publisher(record="r") as pub:
        for step in range(300_000):
            pub.scalar("x", step)
        journal = pub._core.outbox.journal
        wait_until(lambda: pub.scalar("x", 0) or journal.kept_bytes < 5 * 2**20)
        assert journal.files.checkpoint().segment > 0


@pytest.mark.parametrize(("seed", "is_viewed"), [(0, True), (1, False), (2, True), (3, False)])
def test_threads_that_log_flat_out_are_killed_at_any_moment(start, seed, is_viewed, request):
    sub = request.getfixturevalue("sub") if is_viewed else None
    returned = np.memmap("returned", np.int64, "w+", shape=3)
    job = start(
        python("""
        import threading
        pub, returned = plotcast.Publisher(record="r"), np.memmap("returned", np.int64, "r+").data
        def log(number):
            for step in range(10**7):
                pub.scalar(str(number), step / 2, step)
                returned[number] = step + 1
        for number in range(3):
            threading.Thread(target=log, args=[number]).start()
        """)
    )
    # A burst reuses its segments from about 200,000 points on.
    enough = random.Random(seed).randrange(10**4, 8 * 10**5)
    wait_until(lambda: returned.all() and returned.sum() > enough)
    job.kill()
    job.wait()
    boards = [plotcast.load("r")]
    if sub:
        boards.append(poll_until(sub, lambda board: board.status().state == "dead"))
    for board in boards:
        for number, count in enumerate(returned):
            series = board.series(str(number))
            assert series.complete
            assert count <= len(series) <= count + 1
            assert (series.steps == np.arange(len(series))).all()
            assert (series.values == series.steps / 2).all()


def test_a_frame_that_was_on_its_way_counts_as_missing():
    job = """
        pub = plotcast.Publisher(record="r")
        sys.setswitchinterval(100)
        for step in range(3):
            pub.text("note", "t", step)
        os.kill(os.getpid(), 9)
    """
    run(python(job))
    board = plotcast.load("r")
    assert len(board.history("note")) + board.missing("note") == 3


def test_a_point_reaches_the_viewer_while_its_job_is_stopped(sub, start, monkeypatch):
    """Only the bell can bring it, since the viewer is kept from reading a mute worker's journal."""
    monkeypatch.setattr("plotcast.transport.local.journals.MUTE_SECONDS", 3600)
    job = """
        pub = plotcast.Publisher()
        pub.scalar("x", 0)
        assert pub.flush(30) and pub.flush(30)  # After an empty batch, the sender is idle.
        sys.setswitchinterval(100)
        pub.scalar("x", 1)
        os.kill(os.getpid(), 19)
    """
    process = start(python(job))
    poll_until(sub, lambda board: len(board.series("x")) == 2)
    process.send_signal(signal.SIGKILL)


def test_a_viewer_that_was_suspended_too_gives_a_worker_a_moment_to_be_heard(start, monkeypatch):
    job = "pub = plotcast.Publisher(); pub.flush(30); print(flush=True); os.kill(os.getpid(), 19)"
    start(python(job)).stdout.readline()
    (entry,) = Registry().publishers()
    clock = SimpleNamespace(time=time.time)
    for module in ("transport.local.journals", "journal.reader"):
        monkeypatch.setattr(f"plotcast.{module}.time", clock)
    journals = Journals("viewer", sink := Sink(Limits()))
    woken = time.time() + 3600

    def silences(seconds):
        clock.time = lambda: woken + seconds
        journals.tend({entry.id: entry})
        return [p for p in sink.store.liveness.presences.values() if p.about.silence]

    assert [len(silences(seconds)) for seconds in (0, 0.5, 1.25)] == [0, 0, 1]
    journals.close()


def test_a_stopped_worker_is_not_taken_for_a_busy_one_while_it_is_being_killed(start, monkeypatch):
    """The kernel shows it as running for as long as it frees its memory."""
    monkeypatch.setattr("plotcast.journal.reader.MUTE_SECONDS", 0)
    job = """
        pub, model = plotcast.Publisher(), np.ones(20_000_000)
        pub.flush(30), print(flush=True), os.kill(os.getpid(), 19)
    """
    (worker := start(python(job))).stdout.readline()
    (entry,) = Registry().publishers()
    reader = JournalReader(Journal(entry.shared_memory, entry.id))
    wait_until(lambda: reader.silence(worker.pid).is_stopped)
    worker.kill()
    seen, deadline = {reader.silence(worker.pid)}, time.monotonic() + 30
    while worker.poll() is None and time.monotonic() < deadline:
        seen.add(reader.silence(worker.pid))
    assert seen | {reader.silence(worker.pid)} == {None}


@pytest.mark.parametrize("size", ["4k", "200k"])
def test_with_no_room_logging_goes_on_and_a_kill_is_not_called_whole(size):
    require(run(["unshare", "-Urm", "true"]).returncode == 0, "user namespaces")
    job = python("""
        with plotcast.Publisher(record="whole") as pub:
            for step in range(100_000):
                pub.scalar("x", step, step)
            assert pub.flush(30)
        assert len(plotcast.load("whole").series("x")) == 100_000
        if not os.fork():
            pub = plotcast.Publisher(record="killed")
            pub.scalar("x", 0)
            pub.flush(30)
            sys.setswitchinterval(100)
            for step in range(100_000):
                pub.scalar("x", step)
            os.kill(os.getpid(), 9)
        os.wait()
        plotcast.load("killed")  # Its journal goes with the mount, so it is recovered here.
    """)
    mount = f'mount -t tmpfs -o size={size} none "$PLOTCAST_SHM_DIR" && exec "$@"'
    succeed(["unshare", "-Urm", "sh", "-c", mount, "sh", *job])
    invoke("check", "whole", "--check", "finite(x)")
    invoke("check", "killed", "--check", "finite(x)", status=1)


POINTS = st.tuples(
    st.sampled_from(["a", "b", "c", "abcde", "edb", "cfgf"]), st.none() | st.integers(0, 1000)
)


@settings(max_examples=60)
@given(st.lists(POINTS | st.sampled_from(["take", "release", "read"]), max_size=80))
def test_what_was_taken_and_what_the_journal_holds_make_up_all_logged(monkeypatch, actions):
    monkeypatch.setattr(records, "FEWEST_NAMES", 3)
    identity = Identity(id="0" * 16, run="r", worker="0", launch="l", host="h", pid=1, started=1)
    outbox, store = Outbox(Limits(queue_bytes=2400), lambda: None), Store(Limits(), 1)
    outbox._most_points = 1000  # The segments stay small.
    store.liveness.greet(identity, "ipc")
    logged, implicit, releases, writer = {}, {}, [], outbox.journal
    with tempfile.TemporaryDirectory() as directory:
        writer.open(Journal(directory, identity.id), Head(identity, None, None), [])
        reader = JournalReader(writer.files)
        for value, action in enumerate(actions):
            if action == "read":
                reader.pour_news(store)
            elif action == "take":
                note = lambda known: releases.append(writer.checkpoint(known.settled()))  # noqa: E731
                for points in outbox.take(note):
                    store.add_counted(identity.id, points)
            elif action == "release":
                if releases:
                    writer.release(*releases.pop(0))
            else:
                names, step = action
                if len(names) == 1:
                    outbox.put_point(names, step, value, time.time())
                else:
                    assert outbox.put_row(list(names), [value] * len(names), step, time.time())
                for name in names:
                    own = logged.setdefault(name, [])
                    own.append(((own[-1][0] + 1 if own else 0) if step is None else step, value))
                    if step is None and implicit.get(name, 0) == len(own) - 1:
                        implicit[name] = len(own)
        reader.conclude(store, "ipc")
        writer.close()
    held = {name: track.snapshot() for (_, name), track in store.tracks.items()}
    assert {name: each.points[["step", "value"]].tolist() for name, each in held.items()} == logged
    assert not any(each.missing for each in held.values())
    assert {name: own.implicit for name, own in held.items() if own.implicit} == implicit


@given(st.lists(st.tuples(st.integers(1, 5), st.sampled_from([0.0, 1.0, -2.0])), max_size=40))
def test_a_few_records_are_sorted_by_name_just_as_many_are(calls):
    data = bytearray(len(calls) * records.RECORD_BYTES)
    for step, (number, moment) in enumerate(calls):
        records.pack_record(data, step * records.RECORD_BYTES, number, step, 0.5, moment)
    failed_calls = bytes(records.FEW_RECORD_BYTES + records.RECORD_BYTES)

    def counted(given):
        names = [records.PlotCounter(str(number), "scalar", number) for number in range(1, 6)]
        return records.RecordCounter(names).count(given)[0]

    few, many = counted(data), counted(data + failed_calls)
    assert few == many
    assert sum(len(stretch.data) for stretch in few) == 24 * sum(moment != 0 for _, moment in calls)


def test_the_rest_of_a_half_removed_journal_goes_at_once_and_a_new_one_stays():
    half_removed, new = (Journal(shm_directory(), digit * 16) for digit in "12")
    for journal in (half_removed, new):
        os.mkdir(journal.directory)
        journal.mark(NAMES)
    half_removed.mark(RECOVERED)
    recover_journals()
    assert os.listdir(shm_directory()) == [os.path.basename(new.directory)]
    new.remove()
