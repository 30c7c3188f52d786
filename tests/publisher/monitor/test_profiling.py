"""Real jobs are sampled fairly, with their loaders, however they are watched or end."""

import itertools
import math
import os
import random
import signal
import sys
import textwrap
import threading
import types
from pathlib import Path

import pytest

import plotcast
from plotcast.analysis.profile.timeline import Timeline
from plotcast.publisher.monitor import punctual
from plotcast.publisher.monitor.samples import Sample
from plotcast.sources.opening import open_archive
from plotcast.support.stacks import stack_of
from tests.support import PLOTCAST, poll_until, succeed, wait_until
from tests.viewer.watched import ranks

RUN = [*PLOTCAST, "run", "--headless", "--"]
UNTIL_END = "import os, sys, time\ndef going(): return not os.path.exists('end')\n"


def job(code):
    Path("train.py").write_text(UNTIL_END + textwrap.dedent(code))
    return [sys.executable, "train.py"]


def ranked(**options):
    """Returns the only run's lines that have enough samples, by their function."""
    try:
        lines = [line for run in plotcast.runs() for line in run.profile(**options)]
    except KeyError:
        return {}
    return {line.function: line for line in lines if line.rank}


def end(process):
    Path("end").touch()
    assert process.wait(60) == 0


@pytest.mark.parametrize("stride", [1, 2, 3, 4])
@pytest.mark.parametrize("period", [0.5, 1, 1.5, 2, 3, 4, 1.503])
def test_samples_do_not_keep_step_with_a_regular_job(stride, period):
    chance, misses = random.Random(0), 0
    for _ in range(40):
        moment = phase = chance.uniform(1.7e10, 1.8e10)
        start, hits = int(moment) - stride, 0
        for _ in range(60):
            start, moment = punctual.next_slot(moment, start + stride, stride)
            hits += (moment - phase) % period < period / 3
        misses += abs(hits / 60 - 1 / 3) > 1.96 * math.sqrt(2 / 9 / 60)
    assert misses <= 6


def test_a_rank_that_samples_less_often_shares_its_moments():
    def moments(stride):
        return {punctual.next_slot(tick - 0.5, tick, stride)[1] for tick in range(0, 400, stride)}

    assert moments(4) < moments(2) < moments(1)


@pytest.mark.parametrize(("chosen", "meanwhile"), [(0.005, 0.000193), (0.02, 0.02)])
def test_the_switch_interval_is_short_only_just_before_a_sample_and_never_the_jobs(
    chosen, meanwhile
):
    seen, usual = [], sys.getswitchinterval()
    lock = types.SimpleNamespace(acquire=lambda timeout: seen.append(sys.getswitchinterval()))
    sys.setswitchinterval(chosen)
    try:
        punctual.acquire_within(lock, 100)
        seen.append(sys.getswitchinterval())
    finally:
        sys.setswitchinterval(usual)
    assert seen == pytest.approx([chosen, meanwhile, chosen], abs=2e-6)


def test_only_the_call_that_reads_a_device_waits_for_it(monkeypatch):
    seen = []

    def callers_sample():
        stack = stack_of(threading.get_ident())
        return Sample(list(itertools.dropwhile(lambda at: at[0] is not step.__code__, stack)))

    def note(*_):
        sample = callers_sample()
        seen.append(sample.waits_for_device)
        return tensor

    class Tensor:
        to = item = mean = note

        def __float__(self):
            seen.append(callers_sample().waits_for_device)
            return 0.0

    def step():
        note(tensor).to(note(), tensor.mean()).mean().item()
        float(tensor.mean())

    tensor = Tensor()
    monkeypatch.setitem(sys.modules, "torch.cuda", types.SimpleNamespace(_initialized=False))
    step()
    assert not any(seen)
    sys.modules["torch.cuda"]._initialized, seen[:] = True, []
    step()
    assert seen == [False, False, False, True, False, True, False, True]


@pytest.mark.slow
def test_python_that_runs_briefly_between_two_sleeps_is_seen(start):
    code = """
        def think():
            until = time.perf_counter() + 0.003
            while time.perf_counter() < until: pass
        while going():
            think()
            time.sleep(0.0005)
        """
    process = start([*RUN, *job(code)])
    assert wait_until(lambda: ranked().get("think"), 90).seconds_per_step is None
    end(process)


@pytest.mark.slow
def test_a_call_that_holds_the_gil_counts_for_its_time_and_a_stop_for_none():
    code = """
        import ctypes, plotcast, subprocess
        from plotcast.publisher.monitor.process import this_monitor
        from plotcast.publisher.monitor.shares import TICK_SECONDS
        def held(counter):
            began = time.time()
            ctypes.PyDLL(None).sleep(3)
            # It stays until it is counted, since a third thread may get the GIL before the monitor.
            while counter.end * TICK_SECONDS < began + 2.9:
                time.sleep(0.01)
            return time.time() - began
        def stopped():
            subprocess.run(["sh", "-c", "kill -STOP $PPID; sleep 5; kill -CONT $PPID"])
        with plotcast.Publisher("job"):
            while "samples" not in this_monitor().facts:
                time.sleep(0.05)
            print(held(this_monitor()._thread._sampler._stacks))
            stopped()
            time.sleep(1)
        """
    took = float(succeed(job(code)).stdout)
    archive = open_archive(())
    [run_id] = archive.files
    found = Timeline(archive.samples([run_id]), run_id).whole()
    held, stopped = (
        sum(line.share * found.seconds for line in found.lines if line.function == function)
        for function in ("held", "stopped")
    )
    assert (held, stopped < 2.5) == (pytest.approx(took, abs=1), True)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
@pytest.mark.parametrize("is_under_run", [False, True])
def test_a_loaders_workers_are_sampled(method, is_under_run, start):
    code = f"""
        import multiprocessing
        def decode(queue):
            while True:
                time.sleep(0.02)
                queue.put(1)
        if __name__ == "__main__":
            if not {is_under_run}:
                import plotcast
                pub = plotcast.Publisher("job")
            context = multiprocessing.get_context("{method}")
            queue = context.Queue()
            for _ in range(2):
                context.Process(target=decode, args=(queue,), daemon=True).start()
            while going():
                queue.get()
        """
    process = start([*RUN * is_under_run, *job(code)])
    wait_until(lambda: ranked().keys() >= {"decode", "waiting for data"}, 90)
    end(process)
    assert (ranked()["decode"].in_loader, ranked()["decode"].line) == (True, 7)


LOGS = """
    import plotcast
    def work(): time.sleep(0.02)
    pub = plotcast.Publisher("job"{})
    while going():
        work()
        pub.scalar("loss", 1)
    """


@pytest.mark.slow
@pytest.mark.parametrize("is_under_run", [False, True])
def test_a_killed_job_keeps_its_profile_once(is_under_run, start):
    process = start(
        [
            *RUN * is_under_run,
            *job("open('pid', 'w').write(str(os.getpid()))" + textwrap.dedent(LOGS.format(""))),
        ]
    )
    wait_until(lambda: "work" in ranked() and ranked()["work"].seconds_per_step, 90)
    os.kill(int(Path("pid").read_text()), signal.SIGKILL)
    process.wait(60)
    [run] = wait_until(lambda: [run for run in plotcast.runs() if run.outcome == "killed"])
    archive = open_archive(())
    # Under `run`, the samples begin with the process, and the run only with its Publisher.
    watched = run.ended - min(p.about.role.started for p in archive.runs.presences.values())
    assert Timeline(archive.samples([run.id]), run.id).whole().seconds <= watched + 3
    assert run.profile()[0].function == "work"


@pytest.mark.slow
def test_a_viewer_has_the_profile_of_a_job_that_records_nothing(sub, start):
    def top(board):
        catalog = board._catalog
        timelines = (Timeline(catalog, run) for run in catalog.runs.ids())
        return [
            p.function
            for t in timelines
            for p in t.of_steps().lines
            if p.rank and p.seconds_per_step
        ]

    process = start(job(LOGS.format(", record=False")))
    poll_until(sub, lambda board: top(board)[:1] == ["work"], 90)
    end(process)


@pytest.mark.slow
def test_each_run_of_a_sweep_has_its_own_lines_and_each_rank_too():
    code = """
        import plotcast
        def first(): time.sleep(3)
        def second(): time.sleep(3)
        for trial in (first, second):
            with plotcast.Publisher(trial.__name__):
                trial()
        """
    succeed([*RUN, *job(code)])
    found = {
        run.name: {p.function for p in run.profile()} & {"first", "second"}
        for run in plotcast.runs()
    }
    assert found == {"first": {"first"}, "second": {"second"}}
    succeed(
        [
            *RUN,
            *ranks(2, "def zero(): time.sleep(3)\ndef one(): time.sleep(3)\n(zero, one)[rank]()"),
        ]
    )
    assert [plotcast.runs()[-1].profile(worker=rank)[0].function for rank in (0, 1)] == [
        "zero",
        "one",
    ]


def test_without_stacks_there_is_no_profile():
    with plotcast.Publisher("job", stacks=False) as pub:
        pub.scalar("loss", 1)
    assert plotcast.runs()[0].profile() == []


@pytest.mark.frameworks
def test_ranks_that_wait_for_a_slow_one_say_so_and_it_has_the_line(monkeypatch):
    code = """
        import torch, torch.distributed as dist
        dist.init_process_group("gloo", f"file://{os.getcwd()}/meeting", rank=rank, world_size=2)
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 1))
        def augment(): time.sleep(0.1 * rank)
        for step in range(150):
            augment()
            model(torch.ones(4)).sum().backward()
        """
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    succeed([*RUN, *ranks(2, code)], timeout=200)
    fast, slow = (list(ranked(worker=rank).values()) for rank in (0, 1))
    costs = [
        {line.function: line.share for line in own if "import" not in line.calls}
        for own in (fast, slow)
    ]
    assert [max(own, key=own.get) for own in costs] == ["waiting for other ranks", "augment"]
