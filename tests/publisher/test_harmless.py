"""A Publisher in hard places: few descriptors, a signal handler, and no GIL."""

import os
import signal
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import plotcast
from plotcast.integrations import wandb
from plotcast.integrations.wandb._values import log_values
from tests.support import python, require, succeed


@pytest.mark.parametrize("free", [2, 3, 5, 7, 9, 16, 31, 32, 33])
def test_with_few_descriptors_it_warns_and_the_job_runs(free):
    result = succeed(
        python(f"""
        import resource
        resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128))
        held = []
        while len(os.listdir("/dev/fd")) - 1 < 128 - {free}:
            held.append(open(os.devnull))
        with plotcast.Publisher() as pub:
            pub.scalar("x", 1)
        print("trained")
        """)
    )
    assert result.stdout == "trained\n"
    if free < 32:
        assert "raise `ulimit -n`" in result.stderr
    else:
        assert plotcast.load("plotcast-runs").latest("x").value == 1


@pytest.mark.parametrize(
    "call", ["pub.scalar('x', n)", "pub.text('x', str(n))", "pub.matrix('x', [[n]])"]
)
def test_a_signal_handler_can_log_and_flush_in_the_middle_of_a_call(call):
    job = python(f"""
        import signal
        pub, n, interrupted = plotcast.Publisher(record="r"), 0, []
        def handler(*_):
            if pub._core.outbox.lock._is_owned():
                pub.scalar("signal", len(interrupted))
                assert pub.flush(20)
                assert len(plotcast.load("r").series("signal")) == len(interrupted) + 1
                interrupted.append(n)
            signal.setitimer(signal.ITIMER_REAL, 0.0003 * (len(interrupted) < 5))
        signal.signal(signal.SIGALRM, handler)
        handler()
        deadline = time.monotonic() + 60
        while len(interrupted) < 5:
            assert time.monotonic() < deadline
            {call}
            n += 1
        signal.signal(signal.SIGALRM, signal.SIG_IGN)
        assert pub.flush(30)
        print(n)
    """)
    count, board = int(succeed(job).stdout), plotcast.load("r")
    held = board.series("x") if "scalar" in call else board.history("x")
    assert (len(held), board.missing("x")) == (count, 0)


@pytest.mark.parametrize("collects", [True, False])
def test_sampling_stacks_during_collections_does_not_freeze_the_process(collects):
    job = python(f"""
        import gc
        from plotcast.support.stacks import main_thread_frame
        # The callback stands for another thread that samples while a finalizer has paused this one.
        gc.callbacks.append(lambda *_: main_thread_frame())
        gc.set_threshold(1, 10**6)
        {"gc.enable()" if collects else "gc.disable()"}
        kept = []
        for number in range(100):
            kept += [set() for _ in range(number % 3)]  # so that a collection is soon due
            kept.append((lambda: main_thread_frame())())
        gc.callbacks.clear()
        print(gc.isenabled())
    """)
    result = succeed(job, timeout=60)
    assert (result.stdout, result.stderr) == (f"{collects}\n", "")


def test_the_collector_stays_on_if_an_audit_hook_refuses_a_sample():
    job = python("""
        import gc
        from plotcast.support.stacks import main_thread_frame
        sys.addaudithook(lambda event, _: event == "sys._current_frames" and 1 / 0)
        try:
            main_thread_frame()
        except ZeroDivisionError:
            print(gc.isenabled())
    """)
    assert succeed(job).stdout == "True\n"


def test_a_function_frees_its_variables_as_it_returns_however_often_it_is_sampled():
    """A fold's Publisher learns only in this way that joblib's task has returned."""
    job = python("""
        import threading, weakref
        from plotcast.publisher.monitor.samples import sample_of
        from plotcast.support.stacks import error_id, main_thread, main_thread_runs
        def work():
            batch = np.ones(3)
            time.sleep(0)
            return weakref.ref(batch)
        def sample():
            for _ in range(5000):
                sample_of(main_thread()), main_thread_runs(("a", "b")), error_id(main_thread())
        sys.setswitchinterval(1e-6)
        (sampler := threading.Thread(target=sample)).start()
        kept = set()
        while sampler.is_alive():
            kept.add(work()() is not None)
        print(kept)
    """)
    assert succeed(job).stdout == "{False}\n"


def free_threaded_python():
    interpreter = Path(sys.prefix, "free-threaded/bin/python")
    require(
        interpreter.exists(), "a free-threaded Python; scripts/test --all gets it by micromamba"
    )
    return interpreter


@pytest.mark.packaging
def test_without_the_gil_all_points_of_four_threads_arrive():
    interpreter = free_threaded_python()
    job = python("""
        import threading
        def log(name):
            for step in range(50_000):
                pub.scalar(name, step, step)
        with plotcast.Publisher(record="r") as pub:
            threads = [threading.Thread(target=log, args=[name]) for name in "aabc"]
            for thread in threads:
                thread.start()
            for thread in threads:
                thread.join()
            assert pub.flush(60)
        board = plotcast.load("r")
        assert [len(board.series(name)) for name in "abc"] == [100_000, 50_000, 50_000]
        assert board.series("b").values.tolist() == list(range(50_000))
        assert plotcast.runs("r")[0].summary["c"] == 49_999
    """)
    assert succeed([interpreter, "-X", "gil=0", *job[1:]]).stderr == ""


@pytest.mark.packaging
def test_without_the_gil_a_call_takes_the_lock_though_an_import_had_turned_the_gil_on():
    interpreter = free_threaded_python()
    job = python("""
        import plotcast.cli.main
        assert "netifaces" not in sys.modules, "every command would warn that it needs the GIL"
        with plotcast.Publisher(record=False) as pub:
            pub.scalar("x", 1)
            assert sys._is_gil_enabled() and not pub._core.journal.numbers
    """)
    succeed([interpreter, "-X", "gil=1", *job[1:]])


@pytest.mark.packaging
@pytest.mark.alone  # A sample that waits for a core keeps its frames meanwhile.
def test_without_the_gil_a_sampled_function_frees_its_variables_as_it_returns():
    job = python("""
        import weakref
        def work():
            batch = np.ones(3)
            time.sleep(0.7)  # It is sampled meanwhile.
            return weakref.ref(batch)
        with plotcast.Publisher(record=False):
            print([work()() is None for _ in range(5)].count(True) >= 3)
    """)
    assert succeed([free_threaded_python(), "-X", "gil=0", *job[1:]]).stdout == "True\n"


class PreemptedError(RuntimeError):
    pass


def plain_handler(number, frame):
    raise PreemptedError


def forgetful_handler(number, frame):
    del number, frame
    raise PreemptedError


def one_time_handler(*arguments):
    signal.signal(signal.SIGUSR1, signal.SIG_IGN)
    raise PreemptedError


class Interrupted:
    """A good value, during whose first conversion a signal arrives."""

    has_signalled = False

    def __float__(self):
        if not self.has_signalled:
            self.has_signalled = True
            signal.raise_signal(signal.SIGUSR1)
        return 1.0

    def __str__(self):
        return str(float(self))


@pytest.fixture
def handle():
    earlier = signal.getsignal(signal.SIGUSR1)
    yield lambda handler: signal.signal(signal.SIGUSR1, handler)
    signal.signal(signal.SIGUSR1, earlier)


CALLS = {
    "known scalar": lambda pub, value: pub.scalar("x", value),
    "new scalar": lambda pub, value: pub.scalar("y", value),
    "matrix": lambda pub, value: pub.matrix("m", [[value]]),
    "config": lambda pub, value: pub.set_config({"a": value}),
    "alert": lambda pub, value: pub.alert(value),
    "adapter": lambda pub, value: log_values(pub, {"w": wandb.Histogram([value])}, 0),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_an_exception_from_a_signal_handler_leaves_the_call(pub, board, handle, caplog, call):
    pub.scalar("x", 0)
    for handler in (plain_handler, forgetful_handler, one_time_handler):
        handle(handler)
        with pytest.raises(PreemptedError):
            call(pub, Interrupted())
    pub.scalar("x", 2)
    assert board().series("x").values.tolist() == [0, 2]
    assert (sum(stats.rejected for stats in pub.stats().values()), caplog.messages) == (0, [])


@pytest.mark.parametrize("value", [1.0, np.zeros((512, 512))], ids=["journal", "slot"])
def test_a_handlers_timeout_is_not_taken_for_a_full_disk(pub, board, handle, monkeypatch, value):
    def time_out(number, frame):
        raise TimeoutError

    def allocate(*arguments, real=os.posix_fallocate):
        if threading.current_thread() is threading.main_thread():
            signal.raise_signal(signal.SIGUSR1)
        real(*arguments)

    def log_until_more_memory_is_needed():
        for _ in range(1_000_000 if log == pub.scalar else 100):
            log("x", value)

    log = pub.scalar if np.isscalar(value) else pub.matrix
    board()
    handle(time_out)
    with monkeypatch.context() as patch:
        patch.setattr(os, "posix_fallocate", allocate)
        with pytest.raises(TimeoutError):
            log_until_more_memory_is_needed()
    log("x", value, 10**9)
    assert board().latest("x").step == 10**9


def test_a_bad_value_is_still_rejected_in_a_handler_and_after_its_exception(pub, handle):
    class Bad:
        def __float__(self):
            raise PreemptedError

    def handler(number, frame):
        pub.scalar("x", Bad())
        raise PreemptedError

    pub.scalar("x", 0)
    handle(handler)
    try:
        signal.raise_signal(signal.SIGUSR1)
    except PreemptedError:
        pub.scalar("x", Bad())
    assert pub.stats()["scalar"].rejected == 2
