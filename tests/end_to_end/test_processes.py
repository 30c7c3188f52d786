"""Jobs that end, fork and spawn."""

import copy
import signal
import sys
import time

import pytest

import plotcast
from tests.support import (
    MOST_EXIT_SECONDS,
    complaints,
    poll_until,
    python,
    run,
    succeed,
    tell,
    wait_until,
)

FROZEN_VIEWER = """
    sub = plotcast.Subscriber()
    print(flush=True)
    input()
    while sub.poll(10) and sub.board.status(run="job").state != "finished":
        pass
    series = sub.board.series("x")
    print(sub.board.status(run="job").state, len(series) + series.missing, series.complete)
"""


@pytest.mark.parametrize("ending", ["", "sys.exit(3)", "1 / 0", "raise KeyboardInterrupt"])
def test_a_waiting_viewer_gets_everything_from_a_job_that_exits_at_once(sub, ending):
    code = "p = plotcast.Publisher(); p.scalar('x', 1); p.matrix('m', np.ones((999, 999)))"
    result = run(python(f"{code}\n{ending}"))
    sub.poll()
    assert sub.board.latest("x").value == sub.board.latest("m").data.mean() == 1
    assert "plotcast:" not in str(complaints(result.stderr))


def test_exit_without_a_viewer_says_how_to_get_one():
    command = python("plotcast.Publisher('my run', record=False).scalar('x', 1)")
    (line,) = succeed([sys.executable, "-W", "error", *command[1:]]).stderr.splitlines()
    assert "plotcast view 'my run'" in line


@pytest.mark.parametrize("is_cut_off", [False, True], ids=["whole clean-up", "clean-up cut off"])
def test_exit_gives_up_on_a_frozen_viewer_and_both_know_what_is_missing(start, is_cut_off):
    viewer = start(python(FROZEN_VIEWER))
    viewer.stdout.readline()
    job = start(
        python(f"""
        import atexit
        # Exit handlers run last to first, so this one runs after plotcast's.
        atexit.register(lambda: print(time.monotonic() - ending_since))
        pub, second = plotcast.Publisher("job"), plotcast.Publisher("second")  # they share the wait
        if {is_cut_off}:  # as a busy machine can do
            pub._core.sender.registration.withdraw = lambda *_: time.sleep(60)
        pub.scalar("x", 0)
        assert pub.flush(30)
        print(flush=True)
        input()
        for value in range(299_999):
            pub.scalar("x", value)
        assert not pub.flush(0.1)
        ending_since = time.monotonic()
        """)
    )
    job.stdout.readline()
    viewer.send_signal(signal.SIGSTOP)
    tell(job)
    assert job.wait(30) == 0
    assert 1.5 < float(job.stdout.read()) < MOST_EXIT_SECONDS
    assert "not delivered: the newest values of 1 plot ('x')" in job.stderr.read()
    viewer.send_signal(signal.SIGCONT)
    assert viewer.communicate("\n", timeout=30) == ("finished 300000 False\n", "")


def test_a_frozen_viewer_of_another_run_is_not_waited_for(start, caplog):
    viewer = start(python("sub = plotcast.Subscriber('other'); print(flush=True); input()"))
    viewer.stdout.readline()
    viewer.send_signal(signal.SIGSTOP)
    with plotcast.Publisher("mine") as pub:
        pub.scalar("x", 1)
        assert pub.flush(30)
    assert "not delivered" not in caplog.text


def test_a_forked_child_is_a_worker_of_its_own(sub):
    succeed(
        python("""
        pub = plotcast.Publisher("job")
        pub.matrix("m", np.ones((500, 500)))
        for value in range(3):
            pub.scalar("x", value)
        for logs in (True, False):
            if (child := os.fork()) == 0:
                if logs:
                    pub.scalar("x", 100)
                    pub.matrix("m", np.zeros((500, 500)))
                else:
                    pub.close()
                sys.exit()
            assert os.waitpid(child, 0)[1] == 0
        pub.scalar("x", 3)
        with plotcast.Subscriber() as late:
            assert pub.flush(30) and late.poll() and late.stats().shared_frames == 1
        """)
    )
    sub.poll()
    parent, child = sub.board.workers()
    assert (sub.board.runs(), parent, child[:2]) == (["job"], "0", "0.")
    assert sub.board.series("x", worker=parent).values.tolist() == [0, 1, 2, 3]
    assert sub.board.series("x", worker=child).values.tolist() == [100]
    assert sub.board.latest("m", worker=parent).data.min() == 1


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_each_process_of_a_pool_is_one_worker(sub, tmp_path, method):
    (tmp_path / "job.py").write_text(f"""
import multiprocessing, plotcast

class Mine:
    def draw(self, ax): ...

def task(pub, value):
    pub.scalar("x", value)
    pub.plot("p", Mine())

if __name__ == "__main__":
    pub = plotcast.Publisher()
    pool = multiprocessing.get_context({method!r}).Pool(2)
    pool.starmap(task, [(pub, value) for value in range(20)], chunksize=1)
    pool.close()
    pool.join()
    pub.scalar("parent", 1)
""")
    succeed([sys.executable, "job.py"])
    sub.poll()
    board = sub.board
    children = board.workers()[1:]
    assert board.runs() == ["job"]
    assert len(children) in (1, 2)
    assert sorted(v for w in children for v in board.series("x", worker=w).values) == [*range(20)]
    assert type(board.latest("p", worker=children[0]).load()).__name__ == "Mine"
    assert {board.status(worker=worker).state for worker in board.workers()} == {"finished"}


@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_a_publisher_that_a_child_makes_on_import_is_flushed(sub, tmp_path, method):
    (tmp_path / "job.py").write_text(f"""
import multiprocessing, plotcast
pub = plotcast.Publisher()

def task():
    pub.scalar("x", 1)

if __name__ == "__main__":
    multiprocessing.set_forkserver_preload([])
    multiprocessing.get_context({method!r}).Process(target=task).start()
""")
    succeed([sys.executable, "job.py"])
    sub.poll()
    assert sub.board.latest("x").value == 1
    assert {sub.board.status(worker=each).state for each in sub.board.workers()} == {"finished"}


def test_copying_a_publisher_within_its_process_gives_itself(pub):
    assert copy.deepcopy({"logger": pub})["logger"] is pub


@pytest.mark.slow
def test_racing_processes_with_one_name_are_a_run_each(sub, start):
    code = "p = plotcast.Publisher('job'); p.scalar('pid', os.getpid()); input()"
    jobs = [start(python(code)) for _ in range(4)]
    board = poll_until(sub, lambda board: len(board.runs()) == 4)
    poll_until(sub, lambda board: all(board.latest("pid", run=run) for run in board.runs()))
    for job in jobs:
        tell(job)
        assert job.wait(30) == 0
    sub.poll()
    assert board.workers() == ["0"]
    assert {board.latest("pid", run=run).value for run in board.runs()} == {j.pid for j in jobs}


def test_a_worker_is_shown_silent_then_live_then_dead(sub, start, monkeypatch):
    monkeypatch.setattr("plotcast.store.liveness.SILENT_SECONDS", 2.0)
    job = start(
        python("""
        pub = plotcast.Publisher()
        pub.matrix("m", np.ones((500, 500)))
        pub.flush(30)
        input()
        """)
    )
    poll_until(sub, lambda board: board.latest("m"))
    job.send_signal(signal.SIGSTOP)
    poll_until(sub, lambda board: board.status().state == "silent")
    assert 2 <= time.time() - sub.board.status().last_heard < 4
    job.send_signal(signal.SIGCONT)
    poll_until(sub, lambda board: board.status().state == "live")
    job.kill()
    poll_until(sub, lambda board: board.status().state == "dead")
    assert sub.stats().rejected == 0


def test_a_forked_child_does_not_keep_its_dead_parent_alive(sub, start):
    job = start(python("p = plotcast.Publisher(); p.flush(30); os.fork() and os.abort(); input()"))
    wait_until(lambda: job.poll() is not None)
    poll_until(sub, lambda board: board.status().state == "dead")
    tell(job)
