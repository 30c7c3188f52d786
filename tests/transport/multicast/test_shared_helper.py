"""The workers of a host share one helper for each interface."""

import contextlib
import signal
from pathlib import Path

import psutil

from tests.actors import Actor
from tests.support import wait_until

VIEWER = "Subscriber(multicast=True)"


def worker(host, rank, settings="True", **variables):
    expression = f"Publisher('job', multicast={settings})"
    actor = Actor(host, expression, RANK=str(rank), PLOTCAST_LAUNCH="1", **variables)
    assert [error for _, _, error in actor.endpoints("epgm")] == [None] * len(host.addresses)
    return actor


def helpers(host):
    """Also those whose starter has died."""
    found = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            is_here = process.environ().get("PLOTCAST_DIR") == host.variables["PLOTCAST_DIR"]
            if is_here and any(
                each.endswith("multicast_process:main") for each in process.cmdline()
            ):
                found.append(process)
    return found


def files(host):
    found = Path(host.variables["PLOTCAST_DIR"]).glob("plotcast-*[0-9]/*")
    return [each.name for each in found if each.name != "registry.lock"]


def test_it_outlives_its_starter_and_ends_after_the_last_job(lab):
    trainer, desk = lab.host("trainer", [0, 1]), lab.host("desk", [1])
    starter, frozen, last = (worker(trainer, rank) for rank in range(3))
    shared = helpers(trainer)
    assert [each.ppid() for each in shared] == [starter.process.pid] * 2
    starter.log(0, 300, frames=False)
    starter.process.kill()
    frozen.process.send_signal(signal.SIGSTOP)
    last.log(0, 300)
    viewer = Actor(desk, VIEWER)
    assert viewer.sees("exact(300, worker=2) and exact(300, False, worker=0)")
    assert viewer.sees("it.board.status(worker=0).state == 'dead'")
    frozen.process.send_signal(signal.SIGCONT)
    assert helpers(trainer) == shared
    assert (frozen.end(), last.end()) == ("", "")
    assert viewer.sees("it.board.status(worker=2).state == 'finished'")
    wait_until(lambda: not helpers(trainer))
    assert files(trainer) == []


def test_workers_that_start_at_once_get_one_and_it_lets_go_of_those_that_ended(lab):
    trainer = lab.host("trainer")
    first = worker(trainer, 0)
    (helper,) = helpers(trainer)
    helper.kill()
    first.ask("(others := [Publisher('job', worker=n, multicast=True) for n in range(1, 7)]) and 0")
    addresses = "{(e.address, e.error) for p in [it, *others] for e in p.endpoints[2:]}"
    wait_until(lambda: [error for _, error in first.ask(addresses)] == [None])
    (helper,) = helpers(trainer)
    with_seven = helper.num_fds()
    first.ask("[each.close() for each in others] and 0")
    wait_until(lambda: helper.num_fds() < with_seven / 2)
    assert helpers(trainer) == [helper]


def test_other_keys_and_settings_get_helpers_of_their_own(lab):
    trainer, desk = lab.host("trainer"), lab.host("desk")
    other_key = {"PLOTCAST_KEY": "ab" * 32}
    workers = [
        worker(trainer, 0),
        worker(trainer, 1, **other_key),
        worker(trainer, 2, "Multicast(port=40000)"),
        worker(trainer, 3, "Multicast(rate=50)"),
        worker(trainer, 4, "Multicast(interfaces=['eth*'], rate=100)"),
    ]
    assert len(helpers(trainer)) == 4
    for each in workers:
        each.log(0, 100, frames=False)
    for ranks, variables in (("034", {}), ("1", other_key)):
        viewer = Actor(desk, VIEWER, **variables)
        assert viewer.sees(f"all(exact(100, False, worker=rank) for rank in {ranks!r})")
        assert not viewer.sees(f"it.board.workers() != {list(ranks)}", 1)


def test_each_worker_keeps_its_own_limits(lab):
    trainer = lab.host("trainer")
    small, large = worker(trainer, 0, PLOTCAST_LIMITS="history_bytes=20000"), worker(trainer, 1)
    for each in (small, large):
        each.log(0, 3000, frames=False)
    viewer = Actor(lab.host("desk"), VIEWER)
    assert viewer.sees("exact(3000, False, worker=1)")
    assert viewer.sees("0 < len(it.board.series('secret/loss', worker=0)) < 1000")


def test_it_is_replaced_as_often_as_it_is_killed(lab):
    trainer = lab.host("trainer")
    workers, viewer = [worker(trainer, rank) for rank in range(2)], Actor(lab.host("desk"), VIEWER)
    for end in range(100, 600, 100):
        (helper,) = helpers(trainer)
        helper.kill()
        for each in workers:
            each.log(end - 100, end, frames=False)
        assert viewer.sees(f"all(exact({end}, False, worker=rank) for rank in (0, 1))")
    for each in workers:
        (line,) = each.end().splitlines()
        assert "starting it again" in line
    wait_until(lambda: not helpers(trainer))
    assert files(trainer) == []


def test_a_frozen_one_holds_up_no_job_and_is_replaced(lab):
    trainer = lab.host("trainer")
    starter, staying = worker(trainer, 0), worker(trainer, 1)
    (frozen,) = helpers(trainer)
    frozen.suspend()
    try:
        starter.log(0, 100, frames=False)
        assert "did not answer within 2 s" in starter.end()
        staying.log(0, 100)
        assert Actor(lab.host("desk"), VIEWER).sees("exact(100, worker=1)")
        assert staying.ask("it.flush(30)")
        assert frozen not in helpers(trainer)
    finally:
        with contextlib.suppress(psutil.NoSuchProcess):
            frozen.resume()
    newcomer = worker(trainer, 2)
    assert newcomer.endpoints("epgm") == staying.endpoints("epgm")
