"""SIGTERM for `plotcast run`, as schedulers and people send it."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

import plotcast
from plotcast.sources.opening import open_archive
from tests.cli.test_run import RUN, children_of, gone, run_with, viewer_of
from tests.support import PLOTCAST, python, summary_of, wait_until

# It counts deliveries with a wakeup pipe, since Python's handlers merge those that come close.
SHUTS_DOWN = """
    import select, signal
    pub, (received, wakeup) = plotcast.Publisher(), os.pipe()
    os.set_blocking(wakeup, False)
    signal.set_wakeup_fd(wakeup)
    signal.signal(signal.SIGTERM, lambda *_: None)
    pub.scalar("sigterms", 0)
    print(os.getpid(), flush=True)
    select.select([received], [], [], 60)
    time.sleep(float(sys.argv[1]))  # saves its checkpoint; a second signal would come by now
    pub.scalar("sigterms", len(os.read(received, 100)))
    pub.plot("last", lambda ax: ax.plot([1, 2]))
"""
CHECKED = [*RUN, "--strict", "--check", "last(sigterms) == 1", "--"]
# Its wait for a SIGTERM to spread lasts until the file "sent" exists, however late the test is.
RUN_AWAITING_SPREAD = """
    import types
    from plotcast.cli.main import main
    from plotcast.cli.supervision import supervisor

    def sleep(seconds):
        deadline = time.monotonic() + (60 if seconds == supervisor._SPREAD_SECONDS else 0)
        while time.monotonic() < deadline and not os.path.exists("sent"):
            time.sleep(0.01)
        time.sleep(seconds)

    supervisor.time = types.SimpleNamespace(monotonic=time.monotonic, sleep=sleep)
    supervisor._GRACE_SECONDS = 0.1
    main(prog_name="plotcast")
"""


def terminate(processes):
    for process in processes:
        process.terminate()
        time.sleep(0.005)  # the spread that is being tested


def assert_complete():
    summary = summary_of("out")
    assert summary["final"]
    assert summary["plots"]["sigterms"]["workers"][0]["last"] == 1
    assert summary["plots"]["last"]["error"] is None


# The longer shutdown outlasts the time that a viewer gives `run` to say that the job is stopping.
@pytest.mark.slow
@pytest.mark.parametrize(("run_is_first", "seconds"), [(True, "0.6"), (False, "2.6")])
def test_sigterm_for_every_process(start, run_is_first, seconds):
    process = start([*CHECKED, *python(SHUTS_DOWN), seconds], start_new_session=True)
    process.stdout.readline()
    everyone = [process, *children_of(process)]
    terminate(everyone if run_is_first else everyone[::-1])
    assert process.wait(60) == 0, process.stderr.read()
    assert_complete()


@pytest.mark.slow
def test_sigterm_for_plotcasts_own_processes_is_passed_on(start):
    process = start([*CHECKED, *python(SHUTS_DOWN), "0.6"], start_new_session=True)
    process.stdout.readline()
    terminate([viewer_of(process), process])
    assert process.wait(20) == 0, process.stderr.read()
    assert_complete()


@pytest.mark.slow
def test_the_child_of_a_wrapper_that_dies_first_gets_one_sigterm_and_time_to_save(start):
    wrapper = ["sh", "-c", '"$@"; true', "sh"]
    # The program saves for longer than both waits together.
    command = [*python(RUN_AWAITING_SPREAD), *CHECKED[len(PLOTCAST) :], *wrapper]
    process = start([*command, *python(SHUTS_DOWN), "2.5"], start_new_session=True)
    program = psutil.Process(int(process.stdout.readline()))
    shell = program.parent()
    others = [each for each in children_of(process, 3) if each != shell]  # It has no agent.
    shell.terminate()
    wait_until(lambda: not shell.is_running())  # `run` has seen it end
    (witness,) = (each for each in others if each.cmdline()[-1].endswith("read _"))
    terminate([program, *others, process])
    wait_until(lambda: gone(witness.pid))
    Path("sent").touch()
    assert process.wait(60) == 128 + signal.SIGTERM
    assert_complete()


@pytest.mark.slow
def test_run_ends_a_viewer_that_would_stay(start):
    ours, theirs = os.openpty()
    job = python("plotcast.Publisher().scalar('x', 1)")
    process = start([*RUN[:-3], "--web", "--out", "out", "--", *job], stderr=theirs)
    said = b""
    while b"the job has ended" not in said:
        said += os.read(ours, 1000)
    process.terminate()
    assert process.wait(60) == 0
    assert summary_of("out")["final"]
    os.close(ours)
    os.close(theirs)


@pytest.mark.slow
@pytest.mark.parametrize(("options", "status"), [([], 128 + signal.SIGTERM), (["--strict"], 1)])
def test_being_stopped_before_the_files_are_done_is_no_success(start, options, status):
    job = python("""
        def hang(ax):
            with open("helper.part", "w") as file:
                file.write(str(os.getpid()))
            os.rename("helper.part", "helper")
            sum(range(10**15))  # never lets go of the GIL
        plotcast.Publisher().plot("p", hang)
        print(os.getpid())
    """)
    process = start([*RUN, *options, "--", *job])
    job_id = int(process.stdout.readline())
    wait_until(lambda: Path("helper").exists() and not psutil.pid_exists(job_id))
    process.terminate()
    with pytest.raises(subprocess.TimeoutExpired):  # the first signal waits for the files
        process.wait(0.5)
    process.terminate()
    assert process.wait(60) == status
    assert not (Path("out/summary.json").exists() and summary_of("out")["final"])
    wait_until(lambda: gone(int(Path("helper").read_text())))
    assert "the viewer failed" in process.stderr.read()


@pytest.mark.slow
def test_an_agent_that_is_slow_to_record_a_short_job_is_not_killed_with_its_leftovers(start):
    command = run_with(_SPREAD_SECONDS=0, _GRACE_SECONDS=0)
    assert start([*command, "--", sys.executable, "-c", "raise SystemExit(3)"]).wait(100) == 3
    assert [run.outcome for run in plotcast.runs()] == ["failed"]


@pytest.mark.slow
def test_an_agent_sees_its_process_die_while_it_is_still_importing(start):
    Path("slow").mkdir()
    Path("slow/sitecustomize.py").write_text("""if True:
        import os, sys, time
        def hold_up(event, details):
            if event == "import" and details[0] == "msgspec":
                open("importing", "w").close()
                for _ in range(3000):
                    time.sleep(0.01 * (not os.path.exists("go")))
        if "plotcast.publisher.agent" in sys.orig_argv:
            sys.addaudithook(hold_up)
    """)
    job = [sys.executable, "-c", "import os; print(os.getpid(), flush=True); input()"]
    process = start([*RUN, "--", *job], env=os.environ | {"PYTHONPATH": os.path.abspath("slow")})
    pid = int(process.stdout.readline())
    wait_until(Path("importing").exists)
    os.kill(pid, signal.SIGKILL)
    killed = time.time()
    time.sleep(3)  # This is how late the agent is.
    Path("go").touch()
    assert process.wait(100) == 128 + signal.SIGKILL
    (worker,) = open_archive([]).overviews
    assert worker.about.ending.time - killed < 2.9
