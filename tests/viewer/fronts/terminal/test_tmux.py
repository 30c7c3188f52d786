"""`--terminal`, in a real terminal."""

import os
import re
import shlex
import shutil
import signal
from pathlib import Path

import psutil
import pytest

import plotcast
from tests.support import PLOTCAST, python, require, run, succeed, wait_until
from tests.viewer.watched import ranks

pytestmark = pytest.mark.screens
BRAILLE = "[\u2801-\u28ff]"
COLOUR = r"\x1b\[[\d;]*(3[0-8]|9[0-7])[;m]"
JOB = """
    pub = plotcast.Publisher("job")
    for step in range(100):
        pub.scalar("loss", 1 / (1 + step))
    try:
        print("\\x1b]0;title\\x07\\x1b[2Jhalf\\rwhole line", sys.stdout.isatty())
        while not os.path.exists("go"):
            time.sleep(0.05)
    except KeyboardInterrupt:
        sys.exit(7)
    print("said later")
    sys.exit(3)
"""


class Tmux:
    def __init__(self):
        self._command = ["tmux", "-u", "-f", os.devnull, "-S", os.environ["PLOTCAST_DIR"] + "/tmux"]

    def __call__(self, *arguments):
        return succeed([*self._command, *map(str, arguments)]).stdout

    def start(self, *arguments, **variables):
        """In a shell, which afterwards shows the status and whether the terminal is as it was."""
        command = shlex.join([*PLOTCAST, *arguments])
        script = f"""
            trap : INT; before=$(stty -g); {command}; status=$?
            [ "$before" = "$(stty -g)" ] && echo "status $status"; read -r _
        """
        variables = [f"{name}={value}" for name, value in {"LANG": "C.UTF-8", **variables}.items()]
        self("new-session", "-d", "-x", 80, "-y", 24, "env", *variables, "bash", "-c", script)

    def keys(self, *keys):
        self("send-keys", *keys)

    def text(self, *options):
        return self("capture-pane", "-p", *options)

    def shows(self, pattern):
        try:
            return wait_until(lambda: re.search(pattern, self.text(), re.DOTALL), 60).string
        except AssertionError:
            pytest.fail(f"no {pattern!r} in:\n{self.text()}")

    def processes(self):
        return psutil.Process(int(self("display", "-p", "#{pane_pid}"))).children(recursive=True)


@pytest.fixture
def tmux():
    require(shutil.which("tmux"), "tmux; scripts/test installs it")
    yield (terminal := Tmux())
    left = terminal.processes()
    for process in left:
        process.kill()
    terminal("kill-server")
    assert left == []


def leave(tmux, status=0):
    tmux.keys("q")
    return tmux.shows(f"status {status}")


def test_it_draws_live_lines_follows_resizing_and_reads_values(tmux):
    tmux.start("view", "--terminal")
    tmux.shows("Waiting for data")
    with plotcast.Publisher("mnist") as pub:
        for step in range(101):
            pub.scalars(dict.fromkeys("abcdef", step * 1.5), step)
        # A capture may have the upper rows of one frame and the lower rows of the one before.
        screen = tmux.shows(f"(step 100.*){{4}}{BRAILLE}.*page 1 of 2")
        assert screen.count("step 100") == 4
        assert re.search(COLOUR, tmux.text("-e"))
        tmux("resize-window", "-x", 130, "-y", 30)
        tmux.shows("(step 100.*){6}")
        tmux.keys("Right", "Enter", "Left")
        tmux.shows(r"\nb .*step 100  ·  .*\n150\b")
        tmux.keys("l")
        tmux.shows("1 not above 0")
        tmux.keys("Escape")
        tmux.shows("(step 100.*){6}")
        tmux.keys("/", "f", "Enter")
        tmux.shows("filter: f\nf ")
        tmux("resize-window", "-x", 20, "-y", 5)
        tmux.shows("too")
        tmux("resize-window", "-x", 80, "-y", 24)
    assert not re.search(BRAILLE, leave(tmux))


def test_the_table_sorts_filters_groups_and_opens_runs(sweep, tmux):
    short = [run[:6] for run in sweep]
    tmux.start("view", "--terminal")
    tmux.shows("7 runs")
    tmux.keys("w", *["Right"] * 5, "s", "2")
    tmux.shows(f"▼val/acc.*● mnist {short[3]}.*● mnist {short[2]}.*○ mnist {short[5]}")
    tmux.keys("f", "config.lrr > 0", "Enter")
    tmux.shows(r"column \d+: ")
    tmux.keys("C-u", "config.lr > 0.05", "Enter")
    tmux.shows("2 of 7 runs")
    tmux.keys("Enter")
    tmux.shows(f"{sweep[1]} · finished · odd.*model.kind: mlp")
    tmux.keys("Enter", "Left", "Left", "g")
    tmux.shows(r"lr=0.1 +2 finished")
    leave(tmux)


def test_workers_and_findings_have_their_screens(tmux):
    tmux.start("view", "--terminal")
    tmux.shows("Waiting")
    run(
        python(
            "p = plotcast.Publisher('job'); p.scalar('x', 1); p.flush(30); raise OSError('boom')"
        )
    )
    tmux.shows("1 failed.*failed at step 0.*OSError: boom")
    tmux.keys("Tab", "Tab")
    tmux.shows(r"state +step.*failed")
    tmux.keys("Tab")
    tmux.shows("job [0-9a-f]{6}: failed.*<module>")
    leave(tmux)


def test_names_stay_text_and_no_color_is_honoured(tmux):
    name = "[red]x[/]\x1b]2;t\x07"
    tmux.start("view", "--terminal", NO_COLOR="1")
    with plotcast.Publisher(name) as pub, plotcast.Publisher("b") as other:
        for step in range(3):
            pub.scalar(name, step)
            other.scalar(name, -step)
        pub.text("words", name)
        shown = re.escape(r"[red]x[/]\x1b]2;t\x07")
        tmux.shows(f"({shown}.*){{3}}{BRAILLE}a\\b")
    assert not re.search(COLOUR, tmux.text("-e"))
    assert tmux("display", "-p", "#{pane_title}") != "t\n"
    leave(tmux)


def test_under_run_the_output_has_a_pane_and_is_printed_afterwards(tmux):
    tmux.start("run", "--terminal", "--", *python(JOB))
    tmux.shows(f"loss.*{BRAILLE}.*output.*\nwhole line True")
    Path("go").touch()
    tmux.shows(f"{BRAILLE}.*said later.*ended; q leaves")
    assert re.search("whole line True.*said later.*recorded", leave(tmux, 3), re.DOTALL)


def test_a_job_that_logs_nothing_opens_on_its_output_which_scrolls_and_is_searched(tmux):
    job = """
        if rank == 1:
            wait_for("said")
        for n in range(100):
            print(f"[red]Line {n}[/] of {rank}")
        open("said", "w")
        wait_for("more")
        if rank == 1:
            print("later")
        wait_for("end")
    """
    tmux.start("run", "--terminal", "--", *ranks(2, job))
    tmux.shows(r"2 live.*all workers · 200 lines.*1 │ \[red\]Line 99\[/\] of 1")
    tmux.keys("Home", "Down")
    tmux.shows(r"from line 2 .*\n0 │ \[red\]Line 1\[")
    Path("more").touch()
    assert "later" not in tmux.shows("201 lines · from line 2 ")
    tmux.keys("End")
    tmux.shows("1 │ later")
    tmux.keys("/", "LINE 42[", "Enter")
    # Each key is searched for at once, and "LINE 4" is in 22 of the lines.
    found = r'· 2 of 201 lines with "LINE 42\[".*0 │ .*Line 42.*1 │ .*Line 42.*\? keys'
    assert "Line 43" not in tmux.shows(found)
    assert re.search(r"\x1b\[7m(\x1b\[[\d;]*m)*Line 42\[\x1b", tmux.text("-e"))
    tmux.keys("Escape")
    tmux.shows("· 201 lines")
    tmux.keys("Right")
    tmux.shows(r"worker 0 · 100 lines.*\n\[red\]Line 99\[/\] of 0")
    tmux.keys("Left", "Left", "/", "launcher", "Enter")
    tmux.shows("console · 1 of .*from the launcher")
    tmux.keys("v")
    tmux.shows("Nothing is logged")
    Path("end").touch()
    tmux.shows("ended; q leaves")
    leave(tmux)


def test_a_finding_and_the_table_lead_to_a_recorded_runs_output(tmux):
    failing = "print('old of', rank)\nif rank: raise OSError('boom')"
    for count, job in ((2, failing), (1, "print('new of', rank)")):
        succeed([*PLOTCAST, "run", "--headless", "--", *ranks(count, job)])
    tmux.start("view", "--terminal")
    tmux.shows("2 runs.*new of 0")
    tmux.keys("BTab")
    tmux.shows("v shows the output of worker 1")
    tmux.keys("v")
    assert "old of 0" not in tmux.shows("worker 1 · .*old of 1")
    tmux.keys("]")
    tmux.shows("new of 0")
    reached = set()
    for row in ("Home", "End"):
        tmux.keys("w", row)
        tmux.shows("Space show")
        tmux.keys("v")
        reached.add(re.search(r"(new|old) of 0", tmux.shows("(new|old) of 0"))[1])
    assert reached == {"new", "old"}
    leave(tmux)


def test_ctrl_c_is_for_the_job(tmux):
    tmux.start("run", "--terminal", "--", *python(JOB))
    tmux.shows(f"{BRAILLE}.*whole line")
    tmux.keys("C-c")
    tmux.shows("status 7")


@pytest.mark.parametrize("is_killed", [False, True])
def test_the_job_outlives_the_viewer_and_gets_the_terminal(tmux, is_killed):
    tmux.start(
        "run",
        "--terminal",
        "--",
        *python(JOB.replace('print("said later")', "print(input()[::-1])")),
    )
    tmux.shows(f"{BRAILLE}.*whole line")
    if is_killed:
        (viewer,) = (each for each in tmux.processes() if "--loan" in each.cmdline())
        viewer.send_signal(signal.SIGKILL)
    else:
        tmux.keys("q")
    wait_until(lambda: tmux("display", "-p", "#{alternate_on}") == "0\n")
    tmux.shows("whole line")
    Path("go").touch()
    tmux.keys("typed", "Enter")
    tmux.shows("depyt.*status 3")


def test_a_frozen_viewer_never_blocks_the_jobs_output(tmux):
    job = JOB.replace('print("said later")', 'print("x\\n" * 10**6); open("done", "w")')
    tmux.start("run", "--terminal", "--", *python(job), TMPDIR=os.getcwd())
    tmux.shows("whole line")
    (viewer,) = (each for each in tmux.processes() if "--loan" in each.cmdline())
    viewer.suspend()
    Path("go").touch()
    wait_until(Path("done").exists)
    viewer.resume()
    tmux.shows("ended; q leaves")
    assert "all of it is in" in leave(tmux, 3)
    (log,) = Path().glob("plotcast-output-*.log")
    assert log.read_bytes().count(b"x\n") == 10**6


def test_without_a_terminal_it_refuses_before_the_job_starts():
    result = run([*PLOTCAST, "run", "--terminal", "--", "touch", "started"])
    assert (result.returncode, "ssh -t" in result.stderr, os.path.exists("started")) == (
        2,
        True,
        False,
    )
