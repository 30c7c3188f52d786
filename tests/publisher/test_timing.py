import asyncio
import gc
import sys
import threading

import pytest

from plotcast.publisher import measuring
from plotcast.publisher.monitor import gc_pauses
from tests.support import poll_until, wait_until


class Clock:
    now = 0.0

    def __call__(self):
        return self.now


@pytest.fixture
def clock(monkeypatch):
    made = Clock()
    for module in (measuring, gc_pauses):
        monkeypatch.setattr(module, "perf_counter", made)
    return made


def test_blocks_nest_and_totals_are_kept(pub, board, clock):
    step = pub.timed("step")
    with step:
        for seconds in (1, 3):
            with pub.timed("forward"):
                clock.now += seconds
        with step:
            clock.now += 10
    assert board().series("time/step").values.tolist() == [10, 14]
    forward = pub.timings()["forward"]
    assert (forward.count, forward.total, forward.mean, forward.longest) == (2, 4, 2, 3)


def test_one_timer_serves_threads_that_overlap(pub, board, clock):
    shared, entered, leave = pub.timed("load"), threading.Event(), threading.Event()

    def other():
        with shared:
            entered.set()
            leave.wait(30)

    thread = threading.Thread(target=other)
    with shared:
        clock.now = 1
        thread.start()
        entered.wait(30)
        clock.now = 5
    clock.now = 8
    leave.set()
    thread.join()
    assert board().series("time/load").values.tolist() == [5, 7]


def test_one_timer_serves_tasks_that_overlap(pub, board, clock):
    shared = pub.timed("request")

    async def request(seconds):
        async with shared:
            clock.now += seconds
            await asyncio.sleep(0)

    async def both():
        await asyncio.gather(request(1), request(4))

    asyncio.run(both())
    assert board().series("time/request").values.tolist() == [5, 4]


def test_no_count_is_lost_between_threads(pub):
    work = pub.timed("work")(lambda: None)
    threads = [threading.Thread(target=lambda: [work() for _ in range(5000)]) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert pub.timings()["work"].count == 20_000


def test_generators_are_timed_to_their_end_and_keep_their_protocol(pub, clock):
    @pub.timed("plain")
    def plain():
        clock.now += yield
        yield

    @pub.timed("async")
    async def later():
        try:
            clock.now += yield
            yield
        except KeyError:
            yield "caught"

    async def drive():
        items = later()
        await anext(items)
        await items.asend(3)
        return await items.athrow(KeyError()), [each async for each in items]

    items = plain()
    next(items)
    items.send(2)
    assert (list(items), asyncio.run(drive())) == ([], ("caught", []))
    assert {name: each.total for name, each in pub.timings().items()} == {"plain": 2, "async": 3}


def test_gc_pauses_are_published_and_a_long_one_is_warned_about(pub, sub, clock, caplog, request):
    class Slow:
        def __init__(self, seconds):
            self.seconds, self.cycle = seconds, self

        def __del__(self):
            clock.now += self.seconds

    def collect():
        """Returns whether it did. A call does nothing while another thread is collecting."""
        before = gc.get_stats()[2]["collections"]
        gc.collect()
        return gc.get_stats()[2]["collections"] > before

    callbacks = list(gc.callbacks)
    gc.disable()  # A collection that another thread starts could take two of these pauses in one.
    request.addfinalizer(gc.enable)
    wait_until(collect)
    with pub.watch_gc():
        for seconds in (0.25, 0.0, 1.5):
            Slow(seconds)
            assert collect()
    assert gc.callbacks == callbacks
    board = poll_until(sub, lambda board: len(board.series("time/gc")) == 2)
    assert board.series("time/gc").values.tolist() == [0.25, 1.5]
    assert pub.timings()["gc"].total == 1.75
    (warning,) = wait_until(lambda: caplog.messages)
    assert "paused the job for 1.5 s" in warning


def test_collections_at_any_moment_lose_no_point(pub, board):
    thresholds, callbacks = gc.get_threshold(), list(gc.callbacks)
    pub.watch_gc(shortest=0)
    # A free-threaded Python collects seldom, unless the second number is 0.
    gc.set_threshold(1, 0, 10**6)
    try:
        for step in range(1000):
            pub.scalars({f"x/{step % 100}": [step]})
        whole = board()
    finally:
        gc.set_threshold(*thresholds)
    assert sum(len(whole.series(f"x/{number}")) for number in range(100)) == 1000
    # That Python also counts allocations only in batches of 512.
    assert len(whole.series("time/gc")) > (0 if "t" in sys.abiflags else 100)
    pub.close()
    assert gc.callbacks == callbacks
