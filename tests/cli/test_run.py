import os
import pty
import signal
import sys
from pathlib import Path

import psutil
import pytest

import plotcast
from tests.cli.running import complaint_of, plotcast_with
from tests.support import PLOTCAST, python, run, segments, succeed, summary_of, tell, wait_until

RUN = [*PLOTCAST, "run", "--headless", "--out", "out"]


def run_with(**constants):
    """Returns RUN, with some of the supervisor's waits changed."""
    return [
        *plotcast_with("plotcast.cli.supervision.supervisor", **constants),
        *RUN[len(PLOTCAST) :],
    ]


COUNT_SIGNALS = """
    import signal
    pub, received = plotcast.Publisher(), []
    for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGUSR1"):
        signal.signal(getattr(signal, name), lambda number, _: received.append(number))
    print("ready", flush=True)
    deadline = time.monotonic() + 60
    while not received and time.monotonic() < deadline:
        time.sleep(0.01)
    time.sleep(0.5)  # a second copy of the signal would come by now
    for number in received:
        pub.scalar("signal", number)
    sys.exit(42)
"""


def gone(pid):
    return not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE


def children_of(process, count=4):
    """The viewer, the job, the witness and the agent of a watched job, once all run."""
    parent = psutil.Process(process.pid)
    # A process that is just starting has no command line.
    wait_until(
        lambda: any("".join(each.cmdline()).endswith("read _") for each in parent.children())
    )
    wait_until(lambda: len(parent.children()) == count)
    return parent.children()


def viewer_of(process):
    return next(each for each in children_of(process) if "--tethered" in each.cmdline())


def test_it_passes_on_input_output_and_status_and_shows_that_launch_alone():
    job = python("""
        plotcast.Publisher("job", viewer="window").scalar("x", 1)
        print(input(), sys.argv[1:])
        print("to stderr", file=sys.stderr)
        sys.exit(7)
    """)
    with plotcast.Publisher("job") as stranger:
        stranger.scalar("y", 1)
        result = run([*RUN, *job, "--headless", "-h"], input="typed\n")
    assert (result.returncode, result.stdout) == (7, "typed ['--headless', '-h']\n")
    (recording,) = Path("out/recordings").iterdir()
    assert result.stderr.splitlines() == [
        "to stderr",
        f"plotcast: job {summary_of('out')['run_ids'][0][:6]}: failed at step 0",
        "  worker 0 failed in <module>, <string>:8 with SystemExit: 7",
        "plotcast: wrote 1 plot; see out/dashboard.png",
        f"plotcast: recorded; open it with: plotcast view ./{recording}",
    ]
    assert list(summary_of("out")["plots"]) == plotcast.load("out").names() == ["x"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("number", "send"),
    [
        (signal.SIGINT, os.kill),
        (signal.SIGINT, os.killpg),
        (signal.SIGTERM, os.kill),
        (signal.SIGTERM, os.killpg),
        (signal.SIGUSR1, os.kill),
    ],
)
def test_a_signal_reaches_the_job_once_and_the_files_are_complete(start, number, send):
    process = start([*RUN, "--", *python(COUNT_SIGNALS)], start_new_session=True)
    process.stdout.readline()
    send(process.pid, number)
    assert process.wait(60) == 42
    summary = summary_of("out")
    (logged,) = summary["plots"]["signal"]["workers"]
    assert (summary["final"], logged["count"], logged["last"]) == (True, 1, number)


@pytest.mark.slow
@pytest.mark.parametrize("how", ["Ctrl-C", "SIGINT", "SIGTERM to the group"])
def test_at_a_terminal_the_job_reads_it_and_gets_a_signal_once(start, how):
    ours, theirs = pty.openpty()
    take_terminal = "import os, sys; os.close(os.open(os.ttyname(0), os.O_RDWR)); "
    wrapper = [sys.executable, "-c", take_terminal + "os.execv(sys.argv[1], sys.argv[1:])"]
    job = python("    input()\n" + COUNT_SIGNALS)
    process = start([*wrapper, *RUN, "--", *job], stdin=theirs, start_new_session=True)
    os.write(ours, b"a line\n")
    assert process.stdout.readline() == "ready\n"
    if how == "Ctrl-C":
        os.write(ours, b"\x03")
    elif how == "SIGINT":
        process.send_signal(signal.SIGINT)
    else:
        children_of(process)
        os.killpg(process.pid, signal.SIGTERM)
    assert process.wait(60) == 42
    os.close(ours)
    os.close(theirs)
    assert summary_of("out")["plots"]["signal"]["workers"][0]["count"] == 1


@pytest.mark.slow
def test_a_killed_job_gives_the_shells_status_and_leaves_nothing(runtime):
    job = python("""
        import subprocess
        stubborn = "import signal, time; signal.signal(15, signal.SIG_IGN); print(); time.sleep(90)"
        daemon = subprocess.Popen(
            [sys.executable, "-uc", stubborn], start_new_session=True, stdout=subprocess.PIPE
        )
        daemon.stdout.readline()
        print(daemon.pid, subprocess.Popen(["sleep", "90"]).pid, flush=True)
        pub = plotcast.Publisher()
        pub.matrix("m", np.ones((500, 500)))
        pub.flush(30)
        os.kill(os.getpid(), 9)
    """)
    # The grace is over many times within one tick, as if `run` had been stalled.
    result = run([*run_with(_GRACE_SECONDS=0.001), "--", *job])
    assert "cannot end" not in result.stderr
    assert result.returncode == 137
    assert [gone(int(pid)) for pid in result.stdout.split()] == [True, True]
    assert summary_of("out")["workers"][0]["state"] == "dead"
    assert not segments()
    assert [path.name for path in runtime.iterdir()] == ["registry.lock"]


def test_killing_run_itself_ends_the_job_and_the_viewer(start):
    process = start([*RUN, "--", *python("print(flush=True); time.sleep(90)")])
    process.stdout.readline()
    children = children_of(process)
    process.kill()
    wait_until(lambda: all(gone(child.pid) for child in children))


@pytest.mark.slow
def test_the_job_outlives_a_viewer_that_dies(start):
    process = start([*RUN, "--", *python("print(flush=True); input(); exit(5)")])
    process.stdout.readline()
    viewer = viewer_of(process)
    viewer.kill()
    wait_until(lambda: gone(viewer.pid))
    tell(process)
    assert process.wait(60) == 5
    assert "the viewer failed" in process.stderr.read()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "status"),
    [(["true"], 0), (["--timeout", "30", "true"], 1), (["--timeout", "0.5", "sleep", "90"], 1)],
)
def test_a_job_that_logs_nothing(arguments, status):
    result = run([*RUN, *arguments])
    assert result.returncode == status
    assert "no data came from the job" in result.stderr


def test_a_command_that_cannot_run():
    Path("train.py").touch()
    assert "was not found" in complaint_of("run", "--headless", "no-such-command", status=127)
    assert "put `python` before" in complaint_of("run", "--headless", "train.py", status=126)


@pytest.mark.slow
def test_the_demo_learns_and_shows_every_kind():
    succeed([*PLOTCAST, "demo", "--headless", "--out", "out"])
    plots = summary_of("out")["plots"]
    kinds = {"scalar", "image", "matrix", "histogram", "confusion", "plot"}
    assert {plot["kind"] for plot in plots.values()} == kinds
    assert all(plot["error"] is None and len(plot["workers"]) == 4 for plot in plots.values())
    assert all(w["min"] < 0.5 and w["last"] > 0.9 for w in plots["val/accuracy"]["workers"])
    assert [w["count"] for w in plots["time/step"]["workers"]] == [1500] * 4
