"""A watched job is the same job: each script runs alone and under `run`, and nothing differs."""

import fcntl
import os
import pty
import re
import signal
import struct
import subprocess
import sys
import termios
import textwrap
import venv
from pathlib import Path

import psutil
import pytest

import plotcast
from tests.support import PLOTCAST, run, wait_until

pytestmark = pytest.mark.slow

RUN = [*PLOTCAST, "run", "--headless", "--out", "out", "--"]


def script(code, name="train.py"):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(textwrap.dedent(code))
    return [sys.executable, name]


def jobs_own(text):
    """Leaves out what `run` says once the job has ended."""
    return re.split(r"plotcast: (?!cannot watch)", text)[0]


def both_ways(command, **options):
    # Tests that a script runs in the background inherit SIGINT as ignored.
    options["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    alone, watched = run(command, **options), run([*RUN, *command], **options)
    assert (watched.returncode, watched.stdout) == (alone.returncode, alone.stdout), watched.stderr
    assert jobs_own(watched.stderr) == alone.stderr
    return alone


def at_terminal(command):
    """Returns all that a command shows on a terminal of 33 rows and 77 columns."""
    outer, inner = pty.openpty()
    fcntl.ioctl(inner, termios.TIOCSWINSZ, struct.pack("HHHH", 33, 77, 0, 0))
    with subprocess.Popen(command, stdin=inner, stdout=inner, stderr=inner):
        os.close(inner)
        shown = b""
        with open(outer, "rb", buffering=0) as terminal, pytest.raises(OSError):  # noqa: PT011, PT012
            while True:
                shown += terminal.read(4096)
    return shown.decode()


def test_its_imports_paths_streams_threads_signals_and_random_numbers():
    script("VALUE = 'the job has a module of that name'", "select.py")
    job = script("""
        import sys
        print(sorted(m for m in sys.modules if m.partition(".")[0] != "plotcast"), sys.path)
        import os, random, select, signal, threading, time
        print(select.VALUE, sys.argv, __name__, threading.enumerate()[1:], sys.gettrace())
        print(sys.stdout is sys.__stdout__, type(sys.stderr), sys.stderr.fileno())
        print([signal.getsignal(number) for number in (2, 13, 15, 17)])
        deadline = time.monotonic() + 30  # The monitor has a low one while it reads a file.
        while (lowest := os.open(os.devnull, os.O_RDONLY)) > 3 and time.monotonic() < deadline:
            os.close(lowest)
            time.sleep(0.01)
        print(signal.pthread_sigmask(signal.SIG_BLOCK, []), lowest)
        random.seed(0)
        time.sleep(1.2)
        print(random.random(), input())
        try:
            os.wait()
        except ChildProcessError:
            print("no child")
        raise SystemExit(3)
    """)
    assert both_ways(job, input="typed\n").returncode == 3
    (watched,) = plotcast.runs()
    assert (watched.name, watched.outcome, watched.workers) == ("train", "failed", ["0"])
    assert watched.output().endswith("typed\nno child\n")


def test_a_variable_that_is_set_before_numpy_is_imported_still_counts(monkeypatch):
    monkeypatch.delenv("OPENBLAS_NUM_THREADS")
    job = script("""
        import os, sys
        print("numpy" in sys.modules)
        os.environ["NPY_DISABLE_CPU_FEATURES"] = "no such feature"
        import warnings
        warnings.simplefilter("error")
        try:
            import numpy
        except (ImportWarning, ImportError, RuntimeError):
            print("it was read")
    """)
    assert both_ways(job).stdout == "False\nit was read\n"


def test_the_users_own_sitecustomize_runs_and_is_the_one_that_is_imported(monkeypatch):
    script("import builtins; builtins.SITE = 'theirs'", "site/sitecustomize.py")
    monkeypatch.setenv("PYTHONPATH", str(Path("site").absolute()))
    job = script("import sitecustomize, sys; print(SITE, sitecustomize.__file__, sys.path)")
    assert both_ways(job).stdout.startswith("theirs ")
    assert plotcast.runs()[0].outcome == "finished"


def test_the_traceback_of_an_exception():
    assert "KeyError: 'x'" in both_ways(script("def f():\n    {}['x']\nf()")).stderr


def test_pdb_does_not_step_into_the_monitor():
    job = script("""
        import pdb
        pdb.set_trace()
        print("one")
        print("two")
    """)
    assert "train.py(5)" in both_ways(job, input="s\ns\nw\nc\n").stdout


def test_pytest_captures_as_ever():
    script(
        """
        import os, sys
        def test_descriptors(capfd):
            print("out"); print("err", file=sys.stderr); os.write(2, b"native")
            assert capfd.readouterr() == ("out\\n", "err\\nnative")
        def test_streams(capsys):
            print("hidden")
            assert capsys.readouterr().out == "hidden\\n"
        """,
        "test_theirs.py",
    )
    watched = run([*RUN, sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider"])
    assert (watched.returncode, "2 passed" in watched.stdout) == (0, True), watched
    assert ("2 passed" in (output := plotcast.runs()[0].output()), "hidden" in output) == (
        True,
        False,
    )


def test_a_job_that_leads_stderr_elsewhere():
    job = script("""
        import os, sys
        saved = os.dup(2)
        os.dup2(os.open("own.log", os.O_WRONLY | os.O_CREAT | os.O_TRUNC), 2)
        print("into the file", file=sys.stderr)
        os.dup2(saved, 2)
        print("back", open("own.log").read(), file=sys.stderr)
    """)
    assert both_ways(job).stderr == "back into the file\n\n"


def test_a_terminal_with_tqdm_and_native_writes_in_their_order():
    job = script("""
        import os, sys, tqdm
        # A job soon gives up the order if its agent is slow, as it may be on a busy machine.
        if native := sys.modules.get("plotcast.publisher.monitor.native"):
            native._ORDER_SECONDS = native._STALL_SECONDS = 30
        print([(os.isatty(n), tuple(os.get_terminal_size(n))) for n in range(3)])
        for turn in range(20):
            os.write(2, b"native\\n"); print("out")
            os.write(2, b"c++\\n"); print("err", file=sys.stderr)
        for _ in tqdm.tqdm(range(3), bar_format="{bar}{n}", mininterval=0):
            pass
    """)
    shown = at_terminal(job)
    assert "(True, (77, 33))" in shown
    assert jobs_own(at_terminal([*RUN, *job])) == shown
    assert plotcast.runs()[0].output().splitlines()[-2:] == ["err", "█" * 75 + "3"]


def test_a_python_without_plotcast_runs_as_ever_after_one_warning():
    venv.create("bare")
    script("import sys; print(sorted(sys.modules), sys.path); sys.exit(4)")
    job = ["sh", "-c", "bare/bin/python train.py; bare/bin/python train.py"]
    alone, watched = run(job), run([*RUN, *job])
    assert (watched.returncode, watched.stdout) == (4, alone.stdout)
    assert watched.stderr.count("install this version of plotcast for it") == 1


@pytest.mark.parametrize("off", ["--no-monitor", "PLOTCAST_DISABLE"])
def test_it_can_be_turned_off(monkeypatch, off):
    if off.isupper():
        monkeypatch.setenv(off, "1")
    job = script("import sys; print('plotcast' in sys.modules)")
    assert run([*RUN[:-1], *[off] * (not off.isupper()), "--", *job]).stdout == "False\n"
    assert plotcast.runs() == []


def test_tools_and_one_liners_are_left_alone():
    asked = "import sys; print('plotcast' in sys.modules)"
    script(asked, "tool.py")
    script(asked, "torchrun")
    script(f"{asked}; import os; sys.stdout.flush(); os.system(sys.executable + ' tool.py')")
    shell = '"$0" -c "$1"; "$0" torchrun; "$0" train.py'
    assert run([*RUN, "sh", "-c", shell, sys.executable, asked]).stdout.split() == [
        *("False", "False", "True", "False")
    ]


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP])
def test_the_job_does_not_notice_if_its_agent_and_its_viewer_are_lost(start, number):
    job = script("""
        import os, sys
        print("ready", flush=True)
        input()
        for _ in range(30):
            os.write(2, b"n" * 99_999 + b"\\n")
            print("python", file=sys.stderr)
        print("done", flush=True)
    """)
    with open("stderr", "w") as stderr:
        process = start([*RUN, *job], stderr=stderr)
    assert process.stdout.readline() == "ready\n"

    def helpers():
        children = psutil.Process(process.pid).children()
        found = [c for c in children if any("plotcast." in word for word in c.cmdline())]
        return found if len(found) == 2 else None

    lost = wait_until(helpers)
    for helper in lost:
        helper.send_signal(number)
    try:
        process.stdin.write("\n")
        process.stdin.flush()
        assert process.stdout.readline() == "done\n"
    finally:
        for helper in lost:
            helper.kill() if helper.is_running() else None
    process.communicate(timeout=60)
    written = jobs_own(Path("stderr").read_text())
    # Without the agent, native bytes may come between an unbuffered print's text and its line end.
    assert (process.returncode, written.count("python"), written.count("\n")) == (0, 30, 60)
    assert written.replace("python", "").count("n") == 30 * 99_999
