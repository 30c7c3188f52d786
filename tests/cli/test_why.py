"""Findings of real processes, through `why`, `run` and the checks."""

import contextlib
import json
import shlex
import sys
import time
from pathlib import Path
from xml.etree import ElementTree

import psutil
import pytest

import plotcast
from tests.actors import start_relay
from tests.cli.running import command, result_of
from tests.recordings.samples import publishing
from tests.support import PLOTCAST, poll_until, python, run, succeed, summary_of, wait_until

RANKS = """
import ctypes, multiprocessing, os, queue, signal, time, plotcast
def load_batch(rank, step):
    if (rank, step) == (1, 30):
        {fault}
def train(rank, barrier):
    pub = plotcast.Publisher({name!r}, worker=rank)
    barrier.wait()
    for step in range(40):
        load_batch(rank, step)
        barrier.wait()
        pub.scalar("loss", 1.0, step)
if __name__ == "__main__":
    barrier = multiprocessing.Barrier(3)
    for rank in range(3):
        multiprocessing.Process(target=train, args=(rank, barrier)).start()
    for child in multiprocessing.active_children():
        child.join()
"""
STUCK = "queue.Queue().get()"
STOPPED = "os.kill(os.getpid(), signal.SIGSTOP)"
HOLDS_GIL = "ctypes.PyDLL(None).sleep(100)"


def ranks(fault, name="mnist"):
    Path(name).mkdir()
    Path(name, "train.py").write_text(RANKS.format(fault=fault, name=name))
    return [sys.executable, f"{name}/train.py"]


@pytest.fixture
def launch(start):
    """Like `start`, and the job's own processes are killed too."""
    jobs = []

    def start_job(command, starter=start, **options):
        jobs.append(psutil.Process(starter(command, **options).pid))

    yield start_job
    children = [each for job in jobs for each in job.children(recursive=True)]
    for child in children:
        with contextlib.suppress(psutil.NoSuchProcess):
            child.kill()


def why(*arguments, host=None):
    if host:
        result = run(host.command([*PLOTCAST, "why", "--json", *arguments]))
        status = result.returncode
    else:
        result = result_of("why", "--json", *arguments)
        status = result.exit_code
    found = json.loads(result.stdout or "[]")
    assert (status == 1) == bool(found), result.stderr
    return found


def await_hangs(count, *arguments, **options):
    """Returns the findings once the faults have struck, and each finding names some worker.

    Before that, a starved job may seem hung. And nobody can be named for a rank that has only just
    started, or fallen mute.
    """

    def hangs():
        time.sleep(0.2)  # asking without a rest would starve the jobs
        found = why("--hang-after", "1", *arguments, **options)
        waited_for = [f for f in found if "workers 0 and 2 wait" in f["text"] and f["step"] == 29]
        is_settled = len(waited_for) == count and all(f["worker"] for f in found)
        return found if is_settled else None

    return wait_until(hangs, 60)


@pytest.mark.parametrize("records", ["1", "0"])
def test_a_late_why_names_the_worker_of_a_live_hang(launch, monkeypatch, records):
    cases = {
        "stuck": (STUCK, "is stuck in load_batch, train.py:5 (queue.get)"),
        "stopped": (STOPPED, "is stopped by a signal"),
        "holding": (HOLDS_GIL, "does not answer, as in a call that holds the GIL"),
    }
    monkeypatch.setenv("PLOTCAST_AUTO_RECORD", records)
    began = time.monotonic()
    for name, (fault, _) in cases.items():
        launch(ranks(fault, name))
    hangs = await_hangs(len(cases))
    assert sorted(hang["run"] for hang in hangs) == sorted(cases)
    for hang in hangs:
        assert (hang["kind"], hang["worker"], hang["step"]) == ("hang", "1", 29)
        assert f"worker 1 {cases[hang['run']][1]}" in hang["text"]
        assert "wait for it in wait, train.py:11" in hang["text"]
    # By default, a rank that others wait for is reported only after 15 s.
    assert why("stuck") == [] or time.monotonic() - began >= 15


def test_a_viewer_that_starts_later_sees_a_stopped_worker(launch, monkeypatch):
    monkeypatch.setenv("PLOTCAST_HANG_AFTER", "1")
    launch(ranks(STOPPED))
    await_hangs(1)
    with plotcast.Subscriber() as sub:
        board = poll_until(sub, lambda board: board.findings() and len(board.workers()) == 3)
        assert (board.findings()[0].worker, len(board.series("loss", worker=1))) == ("1", 30)


@pytest.mark.parametrize("way", ["tcp", "multicast", "relay"])
def test_it_works_from_another_host(lab, launch, way):
    trainer, desk = lab.host("trainer"), lab.host("desk")
    succeed(desk.command([*PLOTCAST, "keygen"]))
    variables, arguments = {
        "tcp": ({"PLOTCAST_CONNECT": "tcp://10.77.0.2:7000"}, ["--listen", "tcp://*:7000"]),
        "multicast": ({"PLOTCAST_MULTICAST": "1"}, ["--multicast"]),
        "relay": ({}, ["tcp://10.77.0.1:7000"]),
    }[way]
    apart = {"PLOTCAST_DIR": str(lab.directory), "PLOTCAST_AUTO_RECORD": "0"}
    if way == "relay":
        trainer.variables |= apart
        start_relay(trainer, "--listen", "tcp://eth0:7000")
    launch(ranks(STUCK), trainer.start, **variables, **apart)
    (hang,) = await_hangs(1, *arguments, host=desk)
    assert (hang["worker"], hang["line"], hang["step"]) == ("1", 5, 29)


@pytest.mark.slow
@pytest.mark.parametrize("fault", [STUCK, STOPPED])
def test_fail_fast_ends_a_hung_job_and_says_where(fault):
    options = ["--check", "healthy", "--fail-fast", "--hang-after", "3", "--junit", "out/x.xml"]
    result = run([*PLOTCAST, "run", "--headless", "--out", "out", *options, "--", *ranks(fault)])
    assert (result.returncode, "healthy can no longer hold" in result.stderr) == (1, True)
    junit = "".join(ElementTree.parse("out/x.xml").getroot().itertext())
    for report in (result.stderr, Path("out/checks.md").read_text(), junit):
        assert "\n  worker 1 is st" in report.replace("    ", "")
    for (hang,) in (summary_of("out")["findings"], why("out")):
        assert (hang["kind"], hang["worker"], hang["step"]) == ("hang", "1", 29)


PAUSES = {
    "validation": "for batch in range(35): time.sleep(0.1)",
    "checkpoint": "def save_checkpoint(): time.sleep(3.5)\nsave_checkpoint()",
    "an evaluator": "time.sleep(3.5)",
    "an event loop": "import asyncio\nasync def calls():\n"
    "    while time.time() < until: await asyncio.sleep(0.2)\n"
    "until = time.time() + 3.5; asyncio.run(calls())",
    "a worker thread": "import threading; done = threading.Event()\n"
    "(own := threading.Thread(target=lambda: time.sleep(3.5) or done.set(), name='w')).start()\n"
    "own.join()",
    "compilation": "until = time.time() + 3.5\nwhile time.time() < until: np.sort(np.ones(10**6))",
    "a prompt": "import threading; r, w = os.pipe(); os.dup2(r, 0)\n"
    "threading.Timer(3.5, os.write, [w, b'\\n']).start()\ninput()",
}


@pytest.mark.slow
def test_a_healthy_job_may_pause():
    """The jobs pause side by side. A finding would name the run, and so the pause."""
    job = "pub = plotcast.Publisher({!r}); pub.scalar('x', 1)\n{}\npub.scalar('x', 2)"
    script = "".join(f"{shlex.join(python(job.format(*pause)))} & " for pause in PAUSES.items())
    options = ["--headless", "--check", "healthy", "--fail-fast", "--hang-after", "2.5"]
    succeed([*PLOTCAST, "run", *options, "--", "sh", "-c", script + "wait"])
    for name in PAUSES:
        assert f"no finding in 1 run ({name}: finished)" in command("why", name).stderr


ENDS = {
    "raising": ("{}['key']", "exception", "failed in <module>, <string>:5 with KeyError: 'key'"),
    "exiting": ("exit(3)", "exception", "failed with exit status 3"),
    "leaving": ("os._exit(4)", "exception", "failed with exit status 4"),
    "killed": ("os.kill(os.getpid(), 9)", "killed", "was killed by SIGKILL"),
}


@pytest.mark.slow
@pytest.mark.parametrize("names", [("raising", "leaving"), ("exiting", "killed")])
def test_run_says_at_its_end_what_went_wrong_and_the_recording_agrees(names):
    """The second script becomes the job's own process, since only `run` can see how that ends."""
    job = "pub = plotcast.Publisher({!r}); pub.scalar('x', 1, 60)\n{}"
    first, second = (shlex.join(python(job.format(name, ENDS[name][0]))) for name in names)
    said = run([*PLOTCAST, "run", "--headless", "--", "sh", "-c", f"{first}; exec {second}"]).stderr
    for name in names:
        _, kind, words = ENDS[name]
        assert f"at step 60\n  worker 0 {words}" in said
        assert f"worker 0 {words}" in command("why", name, status=1).stdout
        assert plotcast.runs(name)[0].error.kind == kind


@pytest.mark.slow
def test_a_run_that_was_closed_is_not_failed_by_what_its_process_does_next():
    job = python("with plotcast.Publisher() as pub: pub.scalar('x', 1)\nexit(3)")
    assert run([*PLOTCAST, "run", "--headless", "--", *job]).returncode == 3
    assert plotcast.runs()[0].outcome == "finished"


def test_the_first_nan_and_alerts_are_findings_live_and_recorded(sub):
    with publishing("a", worker=0) as first, publishing("a", worker=1) as second:
        for step in range(10):
            for pub, since in ((first, 7), (second, 6)):
                pub.scalar("loss", float("nan") if step >= since else 1, step)
        line = sys._getframe().f_lineno + 1
        first.alert("validation got \x1b worse")
        first.alert("validation got \x1b worse")
    with publishing("b") as pub:
        pub.scalar("loss", 1e308)
    poll_until(sub, lambda board: board.status(run="b").state == "finished")
    recorded = plotcast.runs()[0]
    for nan, alert in (
        sub.board.findings(),
        plotcast.load("plotcast-runs").findings(),
        recorded.findings,
    ):
        assert (nan.kind, nan.run, nan.worker, nan.step) == ("nonfinite", "a", "1", 6)
        assert (alert.kind, alert.step, alert.file, alert.line) == ("alert", 9, __file__, line)
        assert alert.text.splitlines()[1] == "worker 0 said: validation got \\x1b worse"
    assert (recorded.error, sub.board.findings(run="b")) == (None, [])
    assert [each.name for each in plotcast.runs(where="healthy")] == ["b"]
    command("check", "--check", "healthy", status=1)
    command("check", "b", "--check", "healthy")
    assert len(json.loads(command("runs", "--json").stdout)[0]["findings"]) == 2


def test_a_nan_that_a_resume_replaced_is_no_finding():
    for value in (float("inf"), 1):
        with publishing(id="a") as pub:
            pub.scalar("loss", value, 5)
        assert len(plotcast.runs()[0].findings) == (value != 1)


def test_what_was_not_seen_is_not_called_healthy():
    with publishing(record="r", limits=plotcast.Limits(plots=1)) as pub:
        pub.scalars({"x": 1, "y": float("nan")})
    assert "lost 1 value" in command("why", "r", status=2).stderr
    with plotcast.Publisher("blind", stacks=False) as pub:
        pub.scalar("x", 1)
        assert "not sampled" in command("why", "blind").stderr


@pytest.mark.parametrize("seconds", ["0", "-1", "nan", "soon"])
def test_a_wrong_time_is_refused(seconds):
    assert "--hang-after" in command("why", f"--hang-after={seconds}", status=2).stderr


def test_a_pool_that_is_terminated_after_its_trials_has_no_finding():
    job = """
        import multiprocessing
        def trial(lr):
            sys.setswitchinterval(100)
            # Without the GIL, that holds up no sample, and one may keep `pub` for a moment.
            pub = plotcast.Publisher("sweep", config={"lr": lr}, stacks="t" not in sys.abiflags)
            for step in range(200):
                pub.scalar("loss", lr, step)
        with multiprocessing.get_context("fork").Pool(2) as pool:
            pool.map(trial, range(4))
    """
    succeed(python(job))
    assert [each.outcome for each in plotcast.runs()] == ["finished"] * 4
    command("check", "--strict", "--check", "healthy", "--check", "count(loss) == 200")


def test_the_step_is_one_that_the_job_gave():
    job = "p = plotcast.Publisher(); p.scalar('x', 1, 7); [p.scalar('y', 1) for _ in range(50)]"
    run(python(job + "; 1 / 0"))
    assert why()[0]["step"] == 7


@pytest.mark.slow
def test_a_hang_stays_in_the_recording_though_a_handler_for_sigterm_ran():
    job = python("""
        import signal
        signal.signal(signal.SIGTERM, lambda *_: time.sleep(1.5) or os.kill(os.getpid(), 9))
        pub = plotcast.Publisher()
        pub.scalar("x", 1, 3)
        __import__("threading").Event().wait()
    """)
    options = ["--headless", "--check=healthy", "--fail-fast", "--hang-after=3"]
    run([*PLOTCAST, "run", *options, "--", *job])
    (hang,) = why()
    assert (hang["kind"], hang["line"], hang["step"]) == ("hang", 9, 3)
