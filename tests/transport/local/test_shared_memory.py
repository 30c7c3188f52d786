import errno
import fcntl
import os
import threading

import numpy as np
import pytest

import plotcast
from plotcast.transport.local import shared_memory
from plotcast.transport.local.copier import Copier
from plotcast.transport.local.shared_memory import SlotPool, SlotReader, sweep
from tests.support import PATIENCE, poll_until, python, require, run, segments, succeed, wait_until

OWNER = "0123456789abcdef"


@pytest.fixture(autouse=True)
def patient_calls(monkeypatch):
    """A call that gives up on a slow spare makes a segment of its own, or gets none at the cap."""
    monkeypatch.setattr(shared_memory, "_LONGEST_WAIT_SECONDS", PATIENCE)


@pytest.fixture
def pool():
    pool = SlotPool(OWNER, max_bytes=10_000_000)
    yield pool
    pool.close()


def borrow(pool, size):
    return pool.borrow(size, (size,), np.dtype(np.uint8))


def test_a_slot_is_reused_only_after_its_last_view_is_gone(pool):
    array, first = borrow(pool, 300_000)
    view = array.view(np.float32).reshape(100, -1)[3]
    del array
    assert borrow(pool, 300_000)[1].number != first.number
    del view
    assert borrow(pool, 300_000)[1].number == first.number


def test_a_slot_that_is_lent_in_another_shape_is_not_lent_twice(pool):
    first = borrow(pool, 300_000)[1]
    # Without the GIL, an object that another thread has made outlives its last reference a while.
    lingering = pool._segments[first.number]._watch
    array, second = borrow(pool, 299_000)
    assert (lingering(), second.number) == (None, first.number)
    assert not np.shares_memory(array, borrow(pool, 299_000)[0])


def test_a_slot_that_is_reused_before_or_during_a_read_is_refused(pool):
    class Overtaken(Copier):
        def copy(self, source, target):
            borrow(pool, 300_000)

    slot, target = borrow(pool, 300_000)[1], np.empty(300_000, np.uint8)
    SlotReader(Copier()).read(pool.directory, OWNER, slot, target)
    for copier in (Overtaken(), Copier()):
        with pytest.raises(OSError, match="does not hold"):
            SlotReader(copier).read(pool.directory, OWNER, slot, target)


def test_a_huge_frame_is_read_without_a_mapping_and_never_torn(pool, monkeypatch):
    monkeypatch.setattr(shared_memory, "_LARGEST_MAPPED", 1000)
    (array, slot), target = borrow(pool, 300_000), np.zeros(300_000, np.uint8)
    array[:] = expected = np.arange(300_000).astype(np.uint8)
    reader = SlotReader(Copier())
    reader.read(pool.directory, OWNER, slot, target)
    assert (target == expected).all()
    with pytest.raises(OSError, match="does not hold"):
        reader.read(pool.directory, OWNER, slot, np.empty(900_000, np.uint8))
    del array
    assert borrow(pool, 300_000)[1].number == slot.number
    with pytest.raises(OSError, match="does not hold"):
        reader.read(pool.directory, OWNER, slot, target)


def test_a_viewer_lets_go_of_a_huge_frame_before_it_copies_the_next(monkeypatch):
    limits, held = plotcast.Limits(frame_cache_bytes=4_000_000), []
    read = SlotReader.read

    def noting(self, *arguments):
        held.append(sub._receiver.sink.store.frame_bytes)
        read(self, *arguments)

    monkeypatch.setattr(SlotReader, "read", noting)
    with plotcast.Subscriber(limits=limits) as sub, plotcast.Publisher(record=False) as pub:
        for step in range(3):
            pub.matrix("m", np.full((400, 400), step), step)
            assert pub.flush(30)
        sub.poll()
    assert held == [0, 0, 0]
    assert (sub.board.latest("m").data == 2).all()
    assert sub.board.missing("m") == 0


def test_the_pool_keeps_to_its_cap_and_sweeping_spares_it(pool):
    held = [borrow(pool, 4_000_000) for _ in range(3)]
    assert [each is not None for each in held] == [True, True, False]
    sweep(pool.directory)
    assert len(segments()) == 2


def test_only_the_first_segment_is_made_inside_a_call(pub, board, monkeypatch):
    makers = []

    def note(self, *arguments, real=shared_memory._SlotSegment.allocate):
        makers.append(threading.current_thread())
        real(self, *arguments)

    monkeypatch.setattr(shared_memory._SlotSegment, "allocate", note)
    for number in range(5):  # Each plot keeps its slot.
        pub.matrix(f"m{number}", np.full((400, 400), number))
        assert (board().latest(f"m{number}").data == number).all()
    wait_until(lambda: not pub._core.sender.slots._coming)
    assert (makers.count(threading.main_thread()), len(makers)) == (1, 6)


def test_a_spare_is_lent_last_is_made_once_and_keeps_to_the_cap(pool):
    def order_spare(slot):
        pool.order_spare(slot)
        wait_until(lambda: not pool._coming)
        return len(segments())

    array, first = borrow(pool, 3_000_000)
    assert [order_spare(first), order_spare(first)] == [2, 2]
    del array
    held = [borrow(pool, 3_000_000) for _ in range(3)]
    assert [slot.number for _, slot in held] == [first.number, 1, 3]
    assert order_spare(held[-1][1]) == 3


def allocate_spares_by(monkeypatch, allocate):
    def choose(*arguments, real=os.posix_fallocate):
        if threading.current_thread().name == "plotcast-slots":
            allocate()
        real(*arguments)

    monkeypatch.setattr(os, "posix_fallocate", choose)


def test_a_spare_that_is_being_made_at_the_close_is_removed(pool, monkeypatch):
    closed = threading.Event()
    allocate_spares_by(monkeypatch, lambda: closed.wait(30))
    borrow(pool, 300_000)
    assert len(segments()) == 2
    pool.close()
    closed.set()
    assert not segments()


def test_a_spare_that_finds_no_room_leaves_nothing_behind(pool, monkeypatch):
    def refuse():
        raise OSError(errno.ENOSPC, "No space left on device")

    allocate_spares_by(monkeypatch, refuse)
    held = [borrow(pool, 300_000) for _ in range(3)]
    wait_until(lambda: not pool._coming)
    assert len(segments()) == len({slot.number for _, slot in held}) == 3


def test_a_job_that_can_start_no_thread_still_sends_large_frames(pub, sub, board, monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    board()
    monkeypatch.setattr(threading.Thread, "start", refuse)
    for step in range(3):
        pub.matrix("m", np.full((1100, 1000), step, np.float32))
        assert (board().latest("m").data == step).all()
    assert sub.stats().shared_frames == 3


def test_threads_may_share_a_copier():
    copier, wrong = Copier(), []

    def copy(seed):
        source = np.random.default_rng(seed).integers(256, size=(2049, 2048), dtype=np.uint8)
        for _ in range(10):
            copier.copy(source, target := np.zeros_like(source))
            wrong.append((target != source).any())

    threads = [threading.Thread(target=copy, args=(seed,)) for seed in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    copier.close()
    assert wrong == [False] * 30


def test_growing_frames_all_arrive_through_shared_memory(pub, sub, board):
    sides = range(260, 1400, 60)
    for side in sides:
        matrix = np.random.default_rng(side).random((side, side), np.float32)
        pub.matrix("m", matrix)
        np.testing.assert_array_equal(board().latest("m").data, matrix)
    assert sub.stats().shared_frames == len(sides)
    assert len(segments()) <= 5


def test_arrays_never_change_though_slots_and_buffers_are_reused(pub, board):
    kept = []
    for step in range(45):
        pub.matrix("m", np.full((1100, 1000), step, np.float32))
        kept.append(board().latest("m").data[::7] if step % 4 == 0 else None)
    assert [set(each.flat) for each in kept[::4]] == [{step} for step in range(0, 45, 4)]
    with pytest.raises(ValueError, match="read-only"):
        kept[0][:] = 0


def test_a_flat_out_writer_tears_no_frame(sub, start):
    job = start(
        python("""
        pub = plotcast.Publisher(record=False)  # frames that wait for the disk would take the slots
        for step in range(1500):
            pub.matrix("m", np.full((400 + step % 50, 500), step, np.float32), step)
        assert pub.flush(30)
        """)
    )
    seen = set()

    def last_arrived(board):
        for frame in board.history("m"):
            assert frame.data.min() == frame.data.max() == frame.step
            seen.add(frame.step)
        return 1499 in seen

    poll_until(sub, last_arrived)
    assert job.wait() == 0
    assert sub.stats().shared_frames == 1500 - sub.board.missing("m") >= len(seen) > 1


def test_an_unreadable_slot_sends_that_viewer_to_the_socket(pub, sub, board):
    matrix = np.random.default_rng(0).random((700, 700))
    pub.scalar("x", 1)
    pub.matrix("m", matrix)
    board()
    (used,) = (path for path in segments() if any(path.read_bytes()))  # The other is a spare.
    used.unlink()
    with plotcast.Subscriber() as restarted:
        assert pub.flush(30)
        restarted.poll()
        np.testing.assert_array_equal(restarted.board.latest("m").data, matrix)
        assert len(restarted.board.series("x")) == 1
        pub.matrix("m", matrix)
        board()
        assert (restarted.stats().shared_frames, sub.stats().shared_frames) == (0, 2)


SEND_LARGE_FRAMES = """
    with plotcast.Subscriber() as sub, plotcast.Publisher() as pub:
        for side in (200, 1000):
            matrix = np.random.default_rng(0).random((side, side))
            pub.matrix("m", matrix)
            assert pub.flush(30) and sub.poll() and (sub.board.latest("m").data == matrix).all()
        print(sub.stats().shared_frames)
"""


def test_a_missing_directory_falls_back_to_the_socket(monkeypatch):
    monkeypatch.setenv("PLOTCAST_SHM_DIR", "/no/such/place")
    assert succeed(python(SEND_LARGE_FRAMES)).stdout == "0\n"


def test_a_small_dev_shm_falls_back_to_the_socket(monkeypatch):
    monkeypatch.delenv("PLOTCAST_SHM_DIR")
    private = ["unshare", "-Urm", "sh", "-c", 'mount -t tmpfs -o size=2m shm /dev/shm && "$@"', "-"]
    require(run([*private, "true"]).returncode == 0, "user namespaces")
    assert succeed([*private, *python(SEND_LARGE_FRAMES)]).stdout == "1\n"


@pytest.mark.parametrize("sweeper", [plotcast.Publisher, plotcast.Subscriber])
def test_what_a_killed_publisher_left_is_swept(runtime, sweeper):
    run(python("p = plotcast.Publisher(); p.matrix('m', np.ones((500, 500))); os.abort()"))
    assert segments()
    with sweeper():
        wait_until(lambda: not segments())
    assert [path.name for path in runtime.iterdir()] == ["registry.lock"]


def test_a_sweep_spares_a_segment_that_is_being_made(pub, sub, board, monkeypatch):
    def sweep_and_lock(descriptor, operation, real=fcntl.flock):
        if operation & fcntl.LOCK_EX:
            shared_memory.sweep(os.environ["PLOTCAST_SHM_DIR"])
        real(descriptor, operation)

    board()
    with monkeypatch.context() as patch:
        patch.setattr(fcntl, "flock", sweep_and_lock)
        pub.matrix("m", np.ones((500, 500)))
    assert board().latest("m").data.all()
    assert sub.stats().shared_frames == 1


def test_threads_may_borrow_at_once(pool):
    clashes = []

    def fill(mark):
        for _ in range(200):
            array, _ = borrow(pool, 300_000)
            array[:] = mark
            clashes.append(array.min() != array.max())

    threads = [threading.Thread(target=fill, args=(mark,)) for mark in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert clashes == [False] * 800
