"""How a run ended, row by row of the table in docs/runs.md."""

import itertools
import os
import pickle
import random
import shutil
import signal
import sys
import textwrap
from pathlib import Path

import pytest

import plotcast
from tests.cli.running import invoke
from tests.recordings.samples import PATIENT_CLOSE
from tests.support import PLOTCAST, complaints, poll_until, python, run, succeed, summary_of, tell

PRELUDE = """\
early_exit = sys.exit.__wrapped__  # as if it had been imported before plotcast
import atexit, signal, threading
def train(): {}['missing']
def make():
    pub = plotcast.Publisher()
    pub.scalar('x', 1, 60)
    return pub
"""
TRAIN_LINE, FIRST_LINE = 6, 11
STOP = "signal.raise_signal(signal.SIGTERM)"


def handled(*handler):
    return "pub = make()\ntry: train()\nexcept KeyError:\n" + "".join(f"  {s}\n" for s in handler)


ENDS = [
    ("pub = make()", "finished", None),
    ("pub = make(); train()", "failed", "KeyError: 'missing'"),
    ("with make(): train()", "failed", "KeyError: 'missing'"),
    ("with make(): sys.exit(0)", "finished", None),
    ("with make(): sys.exit(3)", "failed", "SystemExit: 3"),
    ("pub = make(); raise KeyboardInterrupt", "interrupted", None),
    ("pub = make(); pub.flush(30); os.kill(os.getpid(), 9)", "killed", "vanished without"),
    # The exit status, however it came about.
    ("pub = make(); sys.exit(3)", "failed", "SystemExit: 3"),
    ("pub = make(); sys.exit()", "finished", None),
    ("pub = make(); sys.exit(256)", "finished", None),
    ("pub = make(); sys.exit('no data')", "failed", "SystemExit: no data"),
    ("pub = make(); raise SystemExit(1)", "failed", "exit status 1"),
    ("pub = make(); raise SystemExit", "finished", None),
    ("pub = make(); exit(4)", "failed", "exit status 4"),
    ("pub = make(); early_exit(5)", "failed", "exit status 5"),
    ("pub = make(); early_exit(0)", "finished", None),
    ("pub = make(); os._exit(6)", "failed", "exit status 6"),
    ("pub = make(); os._exit(0)", "finished", None),
    ("pub = make(); sys.exit(143)", "interrupted", None),
    ("sys.exit((lambda: make() and 1)())", "failed", "SystemExit: 1"),
    ("raise SystemExit((lambda: make() and 0)())", "finished", None),
    (handled("sys.exit(1)"), "failed", "KeyError: 'missing'"),
    ("pub = make()\ntry: sys.exit(1)\nexcept SystemExit: pass", "finished", None),
    ("pub = make()\ntry: sys.exit(1)\nexcept SystemExit: pass\nraise SystemExit", "finished", None),
    ("pub = make()\ntry: sys.exit(0)\nexcept SystemExit: pass\nexit(2)", "failed", "status 2"),
    ("pub = make()\ntry: sys.exit(1)\nfinally: print()", "failed", "SystemExit: 1"),
    # Closed by an exit handler.
    ("atexit.register(make().close); train()", "failed", "KeyError"),
    ("pub = make(); atexit.register(lambda: pub.close()); exit(2)", "failed", "exit status 2"),
    ("atexit.register(make().close)", "finished", None),
    # Closed while an exception is handled.
    (handled("pub.close()"), "finished", None),
    (handled("pub.close()", "sys.exit(0)"), "finished", None),
    (handled("pub.close()", "for _ in 'ab': print()"), "finished", None),
    (handled("pub.close()", "raise"), "failed", "KeyError"),
    (handled("pub.close()", "sys.exit(1)"), "failed", "KeyError"),
    (handled("pub.close()", "if sys.argv: raise"), "unknown", None),
    (handled("with pub: pass"), "finished", None),
    ("try: train()\nexcept KeyError:\n  make().close()\n  raise", "finished", None),
    ("pub = make()\ntry: train()\nfinally: pub.close()", "failed", "KeyError"),
    (
        "pub = make()\ntry: train()\nfinally:\n  pub.close()\n  try: train()\n  except: pass",
        "failed",
        "KeyError",
    ),
    # Caught further out, with the Publisher left open.
    ("try: (lambda pub: train())(make())\nexcept KeyError as error: pass", "unknown", None),
    # Threads.
    ("pub = make(); threading.Thread(target=train).start()", "finished", None),
    ("pub = make(); threading.Thread(target=sys.exit, args=[1]).start()", "finished", None),
    (
        "pub = make(); threading.Thread(target=lambda: [pub.scalar('y', 1), train()]).start()",
        "failed",
        "KeyError",
    ),
    # Ended early on purpose.
    (f"pub = make(); signal.signal(15, lambda *_: sys.exit(0)); {STOP}", "interrupted", None),
    (f"pub = make(); signal.signal(15, lambda n, at: pub.close()); {STOP}", "interrupted", None),
    (f"signal.signal(15, lambda *_: exit(1))\nwith make(): {STOP}", "interrupted", None),
    ("pub = make(); signal.signal(15, end := lambda *_: sys.exit(0)); end()", "finished", None),
    ("class TrialPruned(Exception): pass\nwith make(): raise TrialPruned", "interrupted", None),
]


@pytest.mark.parametrize(("code", "outcome", "text"), ENDS)
def test_a_run_says_how_it_ended_to_its_viewer_and_in_its_recording(
    run_script, sub, code, outcome, text
):
    assert "Exception ignored" not in run_script(PRELUDE + code).stderr
    (found,) = plotcast.runs()
    assert (found.outcome, found.error is None) == (outcome, text is None)
    assert poll_until(sub, lambda board: board.status().ended).status().outcome == outcome
    if text:
        assert text in found.error.text
        assert (found.error.step, found.error.worker) == (60, "0")
    if outcome == "failed":
        assert found.error.file == str(run_script.script)
        assert found.error.line == TRAIN_LINE if "Key" in text else found.error.line >= FIRST_LINE


@pytest.mark.parametrize("end", ["sys.exit(3)", "raise SystemExit(3)", "raise SystemExit(0)"])
def test_the_exit_status_changes_nothing_and_is_in_the_file_itself(monkeypatch, tmp_path, end):
    result = run(python(f"{PATIENT_CLOSE}{PRELUDE}pub = make(); print('said'); {end}"))
    status = int(end[-2])
    assert (result.returncode, result.stdout, complaints(result.stderr)) == (status, "said\n", [])
    shutil.move(next(Path("plotcast-runs").glob("*.plotcast")), "moved.plotcast")
    monkeypatch.setenv("PLOTCAST_SHM_DIR", str(tmp_path))
    assert plotcast.runs("moved.plotcast")[0].outcome == ("failed" if status else "finished")


@pytest.mark.parametrize(
    ("end", "outcome"),
    [
        ("make()", "finished"),
        ("sys.exit(make() and 0)", "finished"),
        ("sys.exit(make() and 1)", "failed"),
    ],
)
def test_a_viewer_on_another_host_learns_the_outcome(lab, end, outcome):
    desk, trainer = lab.host("desk"), lab.host("trainer")
    address = f"tcp://{desk.addresses[0]}:7000"
    viewer = desk.start([*PLOTCAST, "view", "--headless", "--out", "out", "--listen", address])
    viewer.stderr.readline()
    run(trainer.command(python(PATIENT_CLOSE + PRELUDE + end), PLOTCAST_CONNECT=address))
    viewer.communicate(timeout=60)
    assert summary_of("out")["outcomes"] == [outcome]


def test_the_wrapped_exit_functions_can_still_be_sent_to_a_child():
    for function in (sys.exit, os._exit):
        assert pickle.loads(pickle.dumps(function)) is function


@pytest.mark.parametrize(("end", "outcome"), [("pass", "finished"), ("exit(1)", "failed")])
def test_a_publisher_that_is_made_after_the_script_has_ended_gets_its_status(
    run_script, end, outcome
):
    late = "lambda: [threading.main_thread().join(), make()]"
    run_script(f"{PRELUDE}threading.Thread(target={late}).start(); {end}")
    assert outcomes() == [outcome]


def test_os_exit_loses_nothing():
    job = "pub = plotcast.Publisher(); pub.text('note', 'last words'); os._exit(0)"
    succeed(python(PATIENT_CLOSE + job))
    assert plotcast.load("plotcast-runs").latest("note").text == "last words"


def outcomes():
    return [each.outcome for each in plotcast.runs()]


SWEEP = """
    def trial(number):
        pub = plotcast.Publisher("sweep", config={{"number": number}})
        kept.extend([pub] * {keeps})
        pub.scalar("x", number, 0)
        if number == {crashes}: raise KeyError(number)
    kept, errors = [], []
    for number in range(3):
        try: trial(number)
        except KeyError as error: errors.append(error)
    {end}
"""


@pytest.mark.parametrize("keeps", [False, True], ids=["dropped", "kept"])
@pytest.mark.parametrize(
    ("crashes", "end", "expected"),
    [
        (None, "pass", ["unknown", "unknown", "finished"]),
        (1, "pass", ["unknown", "unknown", "finished"]),
        (1, "raise errors[0]", ["unknown", "failed", "unknown"]),
        (2, "raise errors[0]", ["unknown", "unknown", "failed"]),
        (None, "kept.append(plotcast.Publisher('sweep')); os.kill(os.getpid(), 9)", None),
    ],
)
def test_a_loop_that_closes_nothing_blames_no_other_trial(
    run_script, keeps, crashes, end, expected
):
    job = SWEEP.format(keeps=keeps, crashes=crashes, end=end)
    said = run_script(job).stderr
    assert outcomes() == (expected or ["unknown"] * 3 + ["killed"])
    assert said.count("a `with` block around its work would tell") == 1 or not expected


@pytest.mark.parametrize(("holder", "outcome"), [("pass", "unknown"), ("global pub", "failed")])
def test_an_error_before_a_publisher_is_made_is_not_that_of_an_earlier_trial(
    run_script, holder, outcome
):
    run_script(f"""
        def work(number):
            {holder}
            1 / (1 - number)
            pub = plotcast.Publisher()
            pub.scalar("x", 1)
        for number in range(2):
            work(number)
        """)
    assert outcomes() == [outcome]


def test_a_publisher_that_logs_again_was_not_left_behind(sub):
    pubs = []
    for number in range(2):
        pubs.append(plotcast.Publisher("job", config={"number": number}))
        pubs[-1].scalar("x", number, 0)
    first = pubs[0].id
    poll_until(sub, lambda board: board.status(run=first).outcome == "unknown")
    pubs[0].scalar("x", 0, 1)
    poll_until(sub, lambda board: board.status(run=first).outcome == "running")
    for pub in pubs:
        pub.close()
    assert outcomes() == ["finished"] * 2


@pytest.mark.parametrize(
    ("end", "expected"),
    [
        ("pass", ["finished"] * 2),
        ("exit(1)", ["failed"] * 2),
        ("1 / 0", ["unknown", "failed"]),
        ("raise KeyboardInterrupt", ["interrupted"] * 2),
    ],
)
def test_two_runs_that_are_open_to_the_end_share_a_status_but_no_exception(
    run_script, end, expected
):
    job = "a = plotcast.Publisher('a'); a.scalar('x', 1)\nb = plotcast.Publisher('b')\n"
    run_script(job + end)
    assert outcomes() == expected


def test_a_copy_of_a_live_runs_folder_is_incomplete_and_not_killed(start):
    job = start(python(PRELUDE + "pub = make(); print(pub.flush(30), flush=True); input()"))
    assert job.stdout.readline() == "True\n"
    shutil.copytree("plotcast-runs", "copy")
    (copied,) = plotcast.runs("copy")
    assert (copied.outcome, copied.findings) == ("unknown", [])
    checked = invoke("check", "copy", "--check", "count(x) == 1", status=1)
    assert "copy" in checked
    tell(job)
    assert job.wait() == 0


@pytest.mark.slow
def test_a_sigterm_that_run_saw_makes_a_clean_exit_an_interruption(start):
    code = """
        import signal, threading
        signal.signal(signal.SIGTERM, lambda *_: stop.set())
        stop = threading.Event()
        with plotcast.Publisher() as pub:
            pub.scalar("x", 1)
            print(flush=True)
            stop.wait(60)
    """
    job = start([*PLOTCAST, "run", "--headless", "--out", "out", "--", *python(code)])
    job.stdout.readline()
    job.send_signal(signal.SIGTERM)
    assert job.wait(60) == 0
    assert summary_of("out")["outcomes"] == outcomes() == ["interrupted"]


# The property test. A job holds its Publisher in some way, works in some place, and ends somehow.
HOLDS = {
    "with": "def job():\n  with make() as pub: work(pub)",
    "global": "pub = make()\ndef job(): work(pub)",
    "attribute": """
        class Trainer:
            def __init__(self): self.pub, self.cycle = make(), self
        def job(): work(Trainer().pub)
    """,
    "generator": """
        def publishers():
            with make() as pub: yield pub
        def job():
            for pub in publishers(): work(pub)
    """,
    "callback": """
        def job():
            with contextlib.ExitStack() as stack:
                stack.callback((pub := make()).close)
                work(pub)
    """,
    "exit handler": "def job():\n  atexit.register((pub := make()).close)\n  work(pub)",
    "finally": "def job():\n  pub = make()\n  try: work(pub)\n  finally: pub.close()",
    "never closed": "def job():\n  pub = make()\n  work(pub)",
}
_CHILD = "(p := context({!r}).Process(target=job)).start(); p.join(); sys.exit(p.exitcode and 1)"
PLACES = {
    "main": "job()",
    "thread": "threading.Thread(target=job).start()",
    "asyncio": "asyncio.run(in_task())",
    "thread pool": "futures.ThreadPoolExecutor().submit(job).result()",
    "os.fork": "sys.exit(os.wait()[1] and 1) if os.fork() else job()",
    **{f"{method} child": _CHILD.format(method) for method in ("fork", "spawn", "forkserver")},
    **{
        f"{method} executor": f"futures.ProcessPoolExecutor(1, context({method!r})).submit(job)"
        ".result()"
        for method in ("fork", "spawn")
    },
    **{
        f"{method} pool": f"with context({method!r}).Pool(1) as pool: pool.apply(job)"
        for method in ("fork", "spawn")
    },
}
SUCCESSES = ["return", "sys.exit(0)", "raise SystemExit", "os._exit(0)", "with suppress(): 1 / 0"]
FAILURES = ["1 / 0", "sys.exit(1)", "raise SystemExit(2)", "os._exit(3)", "signal.raise_signal(9)"]
JOB = """\
import asyncio, atexit, contextlib, os, signal, sys, threading
from concurrent import futures
from multiprocessing import get_context as context
import plotcast
suppress = lambda: contextlib.suppress(ZeroDivisionError)
make = lambda: plotcast.Publisher("job")
def work(pub):
    pub.scalar("x", 1, 0)
    {end}
async def in_task():
    async def call(): job()
    await asyncio.create_task(call())
{hold}
if __name__ == "__main__":
    {place}
"""


def is_possible(hold, place, end):
    """A Pool waits for ever for a worker that has exited. An executor takes that for a crash."""
    if place in ("fork pool", "spawn pool"):
        return "1 / 0" in end or end == "return"
    return not ("executor" in place and end == "os._exit(0)")


CASES = [c for c in itertools.product(HOLDS, PLACES, SUCCESSES + FAILURES) if is_possible(*c)]


def check_case(run_script, hold, place, end):
    code = JOB.format(hold=textwrap.dedent(HOLDS[hold]), place=PLACES[place], end=end)
    result = run_script(code, imports=False)
    (found,) = plotcast.runs()
    assert found.load().series("x", worker=found.workers[-1]).values.tolist() == [1]
    if end in FAILURES:
        assert found.outcome in ("failed", "killed", "unknown"), result.stderr
    else:
        assert found.outcome in ("finished", "unknown"), result.stderr
        assert (found.findings, result.returncode) == ([], 0)
    return found.outcome


@pytest.mark.parametrize(("hold", "place", "end"), random.Random(0).sample(CASES, 64))
def test_a_failure_never_reads_finished_and_a_success_never_failed(run_script, hold, place, end):
    outcome = check_case(run_script, hold, place, end)
    if hold == "with" and end in ("return", "1 / 0"):
        assert outcome == ("finished" if end == "return" else "failed")


def test_a_pool_says_which_of_its_trials_returned():
    succeed(
        python("""
        import multiprocessing
        from concurrent.futures import ProcessPoolExecutor, wait
        def trial(number):
            pub = plotcast.Publisher("sweep")
            pub.scalar("x", 1 / (number != 1), number)
        with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
            wait([pool.submit(trial, number) for number in range(3)])
        """)
    )
    assert outcomes() == ["finished", "unknown", "finished"]


def test_a_run_that_an_idle_thread_has_dropped_is_not_failed_by_a_later_runs_exit():
    job = """
        import threading
        has_dropped = threading.Event()
        def work():
            plotcast.Publisher("first").scalar("x", 1, 0)
            has_dropped.set()
            threading.Event().wait()
        threading.Thread(target=work, daemon=True).start()
        has_dropped.wait()
        pub = plotcast.Publisher("second")
        pub.scalar("x", 1, 0)
        raise SystemExit(3)
    """
    assert run(python(job)).returncode == 3
    outcomes = {each.name: each.outcome for each in plotcast.runs()}
    assert outcomes == {"first": "unknown", "second": "failed"}
