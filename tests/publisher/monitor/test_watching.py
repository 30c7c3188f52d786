"""Jobs that have no line of plotcast, or one, and no framework: their runs and their findings."""

import json
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import plotcast
from plotcast.sources.opening import open_archive
from tests.cli.running import command
from tests.support import PLOTCAST, poll_until, run, succeed, tell, wait_until

pytestmark = pytest.mark.slow

RUN = [*PLOTCAST, "run", "--headless", "--out", "out"]
HEALTHY = [*RUN, "--check", "healthy", "--fail-fast", "--hang-after", "2", "--"]
RANKS = """
export WORLD_SIZE=3 MASTER_ADDR=127.0.0.1 MASTER_PORT=1
for rank in 0 1 2; do RANK=$rank "$0" train.py & done
wait
"""


def script(code, name="train.py"):
    prelude = "import ctypes, multiprocessing, os, queue, sys, threading, time\n"
    Path(name).write_text(prelude + textwrap.dedent(code))
    return [sys.executable, name]


def marked(name="train.py"):
    lines = Path(name).read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if line.endswith("# here"))


def shell(text):
    return ["sh", "-c", text, sys.executable]


FAULTS = {
    "a lock": ("hang", "lock = threading.Lock()\nlock.acquire()\nlock.acquire()  # here"),
    "a spin": ("hang", "while True: pass  # here"),
    "a thread that is joined": (
        "hang",
        "def work():\n    queue.Queue().get()  # here\nthreading.Thread(target=work).start()",
    ),
    "a pool's child": (
        "hang",
        "def work(_):\n    threading.Event().wait()  # here\n"
        "multiprocessing.get_context('fork').Pool(2).map(work, [1])",
    ),
    "a spawned child": (
        "hang",
        "def work():\n    threading.Event().wait()  # here\nif __name__ == '__main__':\n"
        "    child = multiprocessing.get_context('spawn').Process(target=work)\n"
        "    child.start(), child.join()",
    ),
    "a lock beside a thread that logs": (
        "hang",
        "import plotcast\npub = plotcast.Publisher()\ndef sense():\n    while True:\n"
        "        pub.scalar('temperature', 1), time.sleep(0.3)\n"
        "threading.Thread(target=sense, daemon=True).start()\ntime.sleep(2)\n"
        "lock = threading.Lock()\nlock.acquire()\nlock.acquire()  # here",
    ),
    "a lock after the close": (
        "hang",
        "import plotcast\nwith plotcast.Publisher() as pub:\n    pub.scalar('x', 1)\n"
        "queue.Queue().get()  # here",
    ),
    "an exception before the Publisher": (
        "exception",
        "import plotcast\nopen('no such file')  # here\nplotcast.Publisher()",
    ),
    "a segfault": ("killed", "time.sleep(0.3)\nctypes.string_at(0)  # here"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_the_finding_has_its_line_and_ends_the_job(fault):
    kind, code = FAULTS[fault]
    result = run([*HEALTHY, *script(code)])
    (found,) = json.loads(command("why", "--latest", "--json", status=1).stdout)
    assert (found["run"], found["kind"], found["worker"]) == ("train", kind, "0")
    assert (found["line"], result.returncode != 0) == (marked(), True), found["text"]


def test_a_segfault_has_its_line_without_run():
    run(script("import plotcast\npub = plotcast.Publisher()\nctypes.string_at(0)  # here"))
    error = plotcast.runs()[0].error
    assert (error.line, "crashed with SIGSEGV" in error.text) == (marked(), True)


def test_the_very_first_finding_of_a_segfault_has_its_line(start):
    job = script("""
        input()
        for line in range(50_000):  # Reading these holds up the stand-in's end.
            print("line", line, file=sys.stderr)
        ctypes.string_at(0)  # here
    """)
    with plotcast.Subscriber() as sub:
        process = start([*RUN, "--", *job], stderr=subprocess.DEVNULL)
        poll_until(sub, lambda board: board.runs())
        tell(process)
        poll_until(sub, lambda board: board.findings())
        assert [finding.line for finding in sub.board.findings()] == [marked()]
    process.wait(60)


@pytest.mark.parametrize(
    ("code", "outcome", "words"),
    [
        ("pass", "finished", None),
        ("sys.exit(0)", "finished", None),
        ("os._exit(0)", "finished", None),
        ("raise KeyboardInterrupt", "interrupted", None),
        ("os.execv(sys.executable, [sys.executable, '-c', 'pass'])", "finished", None),
        ("raise SystemExit(3)", "failed", "exit status 3"),
        ("import argparse; argparse.ArgumentParser().error('no --lr')", "failed", "error: no --lr"),
        ("ctypes.CDLL(None).exit(5)", "failed", "exit status 5"),
        (
            "os.write(2, b'what(): CUDA error: ECC\\n'); os.abort()",
            "killed",
            "printed: what(): CUDA",
        ),
    ],
)
def test_a_script_is_a_run_with_its_outcome(code, outcome, words):
    run([*RUN, "--", *script(code)])
    (found,) = plotcast.runs()
    assert (found.outcome, bool(found.error)) == (outcome, bool(words))
    assert words is None or words in found.error.text
    assert found.provenance["command"].endswith(("train.py", "'…'"))


def test_a_launch_of_several_scripts_is_one_run_unless_one_fails():
    script("print('prepared')", "prepare.py")
    # The script that lasts longest names the run.
    script("time.sleep(1 + time.time() - os.path.getmtime('began')); print('trained')")
    succeed([*RUN, "--", *shell('touch began; "$0" prepare.py && "$0" train.py')])
    (found,) = plotcast.runs()
    assert (found.name, found.workers, found.output()) == ("train", ["0"], "prepared\ntrained\n")
    assert command("logs").stdout == "[prepare] prepared\n[0] trained\n"
    command("delete", "train", "--yes")
    assert list(Path("out").rglob("*.plotcast")) == []

    script("import plotcast\n1 / int(sys.argv[1])\nplotcast.Publisher('sweep').scalar('x', 1)")
    succeed([*RUN, "--", *shell('"$0" prepare.py; for n in 1 0 2; do "$0" train.py $n; done')])
    found = [(each.name, each.outcome) for each in plotcast.runs()]
    assert found == [("sweep", "finished"), ("train", "failed"), ("sweep", "finished")]


def test_ranks_without_a_publisher_are_workers_of_each_run_that_their_job_has_open():
    script("""
        import plotcast
        rank = int(os.environ["RANK"])
        def meet(name):
            open(f"{name}-{rank}", "w").close()
            while not all(os.path.exists(f"{name}-{other}") for other in range(3)):
                time.sleep(0.01)
        for trial in ("a", "b"):
            pub = plotcast.Publisher(trial) if rank == 0 else None
            meet(f"begin-{trial}")
            print(trial, rank)
            if (trial, rank) == ("b", 2):
                open("end-b-2", "w").close()
                {}["key"]  # here
            meet(f"end-{trial}")
            if pub:
                pub.scalar("loss", 1)
                pub.close() if trial == "a" else None
            meet(f"closed-{trial}") if trial == "a" else None
    """)
    run([*RUN, "--", *shell(RANKS)])
    first, second = plotcast.runs()
    assert [(each.name, each.outcome) for each in (first, second)] == [
        ("a", "finished"),
        ("b", "failed"),
    ]
    assert first.workers == second.workers == ["0", "1", "2"]
    assert (first.findings, second.error.workers, second.error.line) == ([], ("2",), marked())
    assert (first.output(worker=1), second.output(worker=1)) == ("a 1\n", "b 1\n")
    board = second.load()
    assert (board.status().worker, len(board.series("loss"))) == ("0", 1)
    assert "worker 2 failed" in command("why", "b", status=1).stdout
    command("why", "a")
    command("delete", "b", "--yes")
    assert [(each.outcome, each.output(2)[:4]) for each in plotcast.runs()] == [
        ("finished", "a 2\n")
    ]


def test_the_last_run_of_a_sweep_is_the_latest_though_its_stand_in_came_first():
    job = script("""
        import glob
        while not glob.glob("**/*.plotcast", recursive=True):  # as if loading data
            time.sleep(0.05)
        import plotcast
        for name in ("first", "second"):
            with plotcast.Publisher(name) as pub:
                pub.scalar("loss", 1)
    """)
    succeed([*RUN, "--", *job])
    archive = open_archive(())
    assert list(map(archive.runs.name, archive.files)) == ["first", "second"]


def test_a_viewer_of_one_run_gets_its_ranks_and_no_other_job(start):
    script("""
        import plotcast
        pub = plotcast.Publisher("mnist") if os.environ["RANK"] == "0" else None
        while not os.path.exists("end"):
            time.sleep(0.05)
    """)
    other = start([*RUN, "--", *script("input()", "other.py")])
    job = start([*RUN, "--", *shell(RANKS)])
    wait_until(lambda: sorted(each.name for each in plotcast.runs()) == ["mnist", "other"])
    with plotcast.Subscriber("mnist") as sub:
        board = poll_until(sub, lambda board: board.workers() == ["0", "1", "2"])
        assert board.runs() == ["mnist"]
    Path("end").touch()
    tell(other)
    assert (job.wait(60), other.wait(60)) == (0, 0)


def test_a_variables_name_changes_no_verdict():
    """Rank 1 waits at a barrier. Rank 0 is stuck on something that is only called one."""
    script("""
        import plotcast
        def train(rank, bar):
            pub, barrier = plotcast.Publisher(worker=rank), threading.Lock()
            open(f"ready{rank}", "w").close()
            while not os.path.exists(f"ready{1 - rank}"):  # Alone, either would be the cause.
                pub.scalar("ready", 1, 0), time.sleep(0.05)
            if rank == 0:
                barrier.acquire(), barrier.acquire()  # here
            bar.wait()
        bar = multiprocessing.Barrier(2)
        for rank in range(2):
            multiprocessing.get_context("fork").Process(target=train, args=(rank, bar)).start()
    """)
    run([*HEALTHY, sys.executable, "train.py"])
    (found,) = plotcast.runs()
    assert (found.error.workers, found.error.line) == (("0",), marked())


def test_busy_children_count_whatever_words_their_command_has():
    job = script("""
        def work(_):
            end = time.monotonic() + 8
            while time.monotonic() < end:
                sum(range(1000))
        multiprocessing.get_context("fork").Pool(1).map(work, [1])
    """)
    succeed([*HEALTHY, *job, "--log", "plotcast.log"])
    (found,) = plotcast.runs()
    assert (found.outcome, found.findings) == ("finished", [])


def test_a_rank_with_over_a_thousand_open_files_goes_on_publishing():
    job = script("""
        import plotcast, resource
        from plotcast.publisher.monitor.process import this_monitor
        resource.setrlimit(resource.RLIMIT_NOFILE, (2048, 2048))
        files = [open(os.devnull) for _ in range(1100)]
        for trial in "ab":
            with plotcast.Publisher(trial) as pub:
                pub.scalar("x", 1)
            while not this_monitor()._link:  # The agent stands in between the trials.
                time.sleep(0.05)
    """)
    succeed(shell(f'RANK=0 WORLD_SIZE=2 MASTER_ADDR=127.0.0.1 MASTER_PORT=1 exec "$0" {job[1]}'))
    assert [(each.name, each.summary) for each in plotcast.runs()] == [(n, {"x": 1}) for n in "ab"]


def test_the_timeout_still_waits_for_a_logged_value():
    result = run([*RUN, "--timeout", "3", "--", *script("time.sleep(90)")])
    assert (result.returncode, "no data came" in result.stderr) == (1, True)


def test_a_job_that_replaces_its_pythonpath_is_told_so():
    script("pass")
    assert "PYTHONPATH" in succeed([*RUN, "--", *shell('PYTHONPATH=. "$0" train.py')]).stderr
