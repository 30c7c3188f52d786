"""Steady growth, and the memory of a tree of real processes."""

import os
import time
from types import SimpleNamespace

import numpy as np
import pytest

from plotcast.publisher.sending import filling, footprint, system
from plotcast.publisher.sending.footprint import ProcessTree
from plotcast.publisher.sending.growth import Gauge
from plotcast.support.cgroups import Usage
from tests.analysis.courses import MB, memories
from tests.support import python, tell, wait_until


def climbs(values, rng):
    """Yields the time and the climb at each look, which are as far apart as the sampler's."""
    gauge, now = Gauge(), 0.0
    while now < len(values):
        gauge.add(now, values[int(now)])
        yield now, gauge.climb
        now += min(rng.uniform(3, 6), max(1, now / 30))


def is_long(climb):
    return climb is not None and climb.until - climb.since >= 60


@pytest.mark.parametrize("seed", range(3))
def test_only_a_leak_climbs_for_a_minute(seed):
    rng = np.random.default_rng(seed)
    for name, values in memories(rng).items():
        assert not any(is_long(climb) for _, climb in climbs(values, rng)), name
        leaking = values + 5 * MB * np.arange(len(values))
        *_, (_, last) = climbs(leaking, rng)
        assert is_long(last), name
        assert last.rate == pytest.approx(5 * MB, rel=0.2), name


def test_a_leak_that_begins_after_a_day_is_seen_soon_and_forgotten_when_it_ends():
    values = np.clip(np.arange(87_000) - 86_400, 0, 300) * 10 * MB
    seen = [
        (now - 86_400, climb) for now, climb in climbs(values, np.random.default_rng(0)) if climb
    ]
    assert 20 < seen[0][0] < 60
    assert 300 < seen[-1][0] < 400
    assert seen[-1][1].since == pytest.approx(86_400, abs=30)


def test_a_climb_that_has_filled_all_room_stays():
    gauge = Gauge()
    for now in range(500):
        gauge.add(now, min(now, 60) * 10 * MB, is_full=now >= 60)
    assert gauge.climb.rate == pytest.approx(10 * MB, rel=0.1)


@pytest.mark.parametrize(("in_children", "parts"), [(1, {"cgroup", "loader"}), (0.3, {"cgroup"})])
def test_a_cgroups_climb_is_the_loaders_if_they_make_it_up_however_unevenly(
    monkeypatch, in_children, parts
):
    clock = SimpleNamespace(now=0.0)
    clock.monotonic = clock.time = lambda: clock.now
    monkeypatch.setattr(filling, "time", clock)
    monkeypatch.setattr(filling, "held_on_host", lambda: 0)
    followed = filling.Filling(os.getpid())
    followed.group = SimpleNamespace(limit=1000 * MB)
    host = SimpleNamespace(available=10_000 * MB, total=20_000 * MB)
    for clock.now in range(24):
        leaked, copied = 7 * MB * clock.now, 90 * MB * (clock.now > 8) + 90 * MB * (clock.now > 15)
        held = footprint.Held(100 * MB, in_children * leaked + copied, 7, True)
        followed.add_memory(held, SimpleNamespace(held=200 * MB + leaked), host, 0)
    assert {growth.part for growth in followed.growths()} == parts
    assert [growth.rate for growth in followed.growths()] == pytest.approx(
        [7 * MB] * len(parts), rel=0.1
    )


@pytest.mark.parametrize(
    ("megabytes", "is_urgent"),
    [
        (lambda now: 5 * now, True),
        (lambda now: now, False),
        (lambda now: 400 * (now % 2), False),
        (lambda now: 30 * min(now, 10), False),
    ],
    ids=["a fast leak", "a slow leak", "peaks", "a full cache"],
)
def test_only_growth_that_would_soon_fill_its_room_is_urgent(monkeypatch, megabytes, is_urgent):
    clock = SimpleNamespace(now=0.0)
    clock.monotonic = clock.time = lambda: clock.now
    monkeypatch.setattr(filling, "time", clock)
    monkeypatch.setattr(filling, "held_on_host", lambda: 0)
    followed = filling.Filling(os.getpid())
    for clock.now in range(40):
        own = megabytes(clock.now) * MB
        host = SimpleNamespace(available=1000 * MB - own, total=1000 * MB)
        followed.add_memory(footprint.Held(own, 0, 0, False), None, host, 0)
    assert followed.is_urgent == is_urgent


@pytest.mark.slow
def test_a_fast_leak_is_seen_however_dear_each_look_is(monkeypatch):
    def used():
        held = int(10 * MB * (time.monotonic() - began))
        return Usage(held, held)

    began, group = time.monotonic(), SimpleNamespace(limit=1000 * MB, used=used, events="")
    monkeypatch.setattr(filling, "MemoryGroup", lambda: group)
    monkeypatch.setattr(system, "_CORE_SHARE", 1e-9)
    subscription = system.Subscription(os.getpid(), ".")
    subscription.start()
    try:
        wait_until(lambda: "cgroup" in [growth.part for growth in subscription.growths], 50)
    finally:
        subscription.close()


FORKS = """
    shared, pipes = np.ones(100_000_000 // 8), []
    for _ in range(3):
        pipes.append(os.pipe())
        if not os.fork():
            os.close(pipes[-1][1])
            while order := os.read(pipes[-1][0], 1):
                if order == b"l":
                    own = np.ones(60_000_000 // 8)
                else:
                    shared += 1
                print(os.getpid(), flush=True)
            os._exit(0)
    print(flush=True)
    while order := sys.stdin.readline().strip():
        os.write(pipes[-1][1], order.encode())
"""


@pytest.mark.slow
def test_children_count_with_what_is_their_own(start, monkeypatch):
    monkeypatch.setattr(footprint, "_WALKING_SHARE", 1.0)
    job = start(python(FORKS))
    job.stdout.readline()
    tree = ProcessTree(job.pid)
    held = tree.held()
    assert held.own > 100 * MB
    assert held.children < 20 * MB
    tell(job, "l")
    child = int(job.stdout.readline())
    leaked = tree.held()
    assert leaked.children - held.children == pytest.approx(60 * MB, abs=8 * MB)
    assert (leaked.fastest_child, leaked.is_loader) == (child, False)
    tell(job, "w")  # Copying pages as they are written changes no resident size.
    job.stdout.readline()
    wait_until(lambda: tree.held().children - leaked.children > 90 * MB)
    assert tree.held().children - leaked.children < 110 * MB
    job.communicate(timeout=30)


def test_a_folder_counts_while_a_file_in_it_is_open_and_much_is_written(tmp_path):
    (tmp_path / "read").mkdir()
    (tmp_path / "read" / "data").touch()
    (tmp_path / "written").mkdir()
    tree = ProcessTree(os.getpid())
    with open("read/data"), open("written/model", "wb", buffering=0) as file:
        file.write(bytes(2_000_000))
        folders = tree.written_folders()
    assert (str(tmp_path / "written") in folders, str(tmp_path / "read") in folders) == (
        True,
        False,
    )
