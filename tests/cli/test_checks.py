import os
import signal
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import PIL.Image
import psutil
import pytest

import plotcast
import screens
from tests.cli.running import command
from tests.recordings.samples import FIXTURE, publishing, record_small
from tests.support import PLOTCAST, python, run, succeed, summary_of, wait_until
from tests.viewer.fronts.web.test_server import quit_page

JOB = "p = plotcast.Publisher(); [p.scalars({'loss': 1 / n, 'acc': 0.5}) for n in range(1, 21)]"
ALERT = (0xC0, 0x29, 0x1F)


def run_job(code, *options):
    return run([*PLOTCAST, "run", "--headless", "--out", "out", *options, "--", *python(code)])


def area_of(path, colour):
    with PIL.Image.open(path) as picture:
        return int((abs(np.asarray(picture, int) - colour).max(axis=2) < 30).sum())


@pytest.mark.slow
def test_a_crash_fails_strict_and_finished_and_every_check_names_it():
    job = "p = plotcast.Publisher('job'); p.scalar('loss', 1, 60)\nraise ValueError('<b>boom')"
    assert run_job(job, "--check", "finite(loss)").returncode == 1
    summary = summary_of("out")
    assert (summary["outcomes"], summary["workers"][0]["outcome"]) == (["failed"], "failed")
    status = plotcast.load("out").status()
    assert (status.state, status.outcome) == ("finished", "failed")
    cause = "worker 0 failed in <module>, <string>:5 with ValueError: <b>boom"
    for options, code in ("--strict", 1), ("--check=finished", 1), ("--check=finite(loss)", 0):
        command("check", "out", "--junit", "report.xml", options, status=code)
        assert cause in "".join(ElementTree.parse("report.xml").getroot().itertext())


def test_a_failure_is_in_the_table_the_pictures_and_the_reports(monkeypatch):
    Path("summary.md").write_text("earlier\n")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "summary.md")
    Path("checks").write_text("falls(loss)\nfinite(<b>|`)")
    options = ("--check", "last(acc) >= 0.9", "--checks", "checks", "--junit", "reports/x.xml")
    result = run_job(JOB + "; print('mine')", *options)
    assert (result.returncode, result.stdout) == (1, "mine\n")
    assert "FAILED last(acc) >= 0.9 >= 0.9 0.5 at step 19" in " ".join(result.stderr.split())
    plots = summary_of("out")["plots"]
    assert [plots[name]["failed_checks"] for name in ("acc", "loss")] == [["last(acc) >= 0.9"], []]
    assert area_of("out/dashboard.png", ALERT) > 3000
    assert area_of("out/plots/acc.png", ALERT) > 3000 > area_of("out/plots/loss.png", ALERT)
    suite = ElementTree.parse("reports/x.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("3", "2")
    assert [case.get("name") for case in suite if case.find("failure") is not None][
        1
    ] == "finite(<b>|`)"
    markdown = Path("out/checks.md").read_text()
    assert Path("summary.md").read_text() == "earlier\n" + markdown
    assert "| FAILED | `` finite(<b>\\|`) `` |" in markdown


@pytest.mark.parametrize(
    ("code", "check", "status"),
    [
        (JOB + "; sys.exit(7)", "falls(acc)", 7),
        ("pass", "finite(*)", 1),
        ("open('started', 'w')", "falls(loss", 2),
    ],
)
def test_the_exit_status(code, check, status):
    assert run_job(code, "--check", check).returncode == status
    assert not os.path.exists("started")


@pytest.mark.slow
@pytest.mark.parametrize("own", ["", "record='elsewhere'"])
def test_thinning_in_the_job_or_viewer_changes_nothing(monkeypatch, own):
    monkeypatch.setenv("PLOTCAST_LIMITS", "history_bytes=20000")
    limits = "limits=plotcast.Limits(), " if own else ""
    code = f"""
    pub = plotcast.Publisher({limits}{own})
    for step in range(100_000):
        pub.scalar("x", step % 100 == 0)
    """
    result = run_job(code, "--no-record", "--check", "mean(x) == 0.01", "--strict")
    assert result.returncode == 0, result.stderr
    assert summary_of("out")["plots"]["x"]["workers"][0]["missing"]
    assert not list(Path("out").rglob("*.plotcast"))


@pytest.mark.slow
def test_a_good_job_passes_whatever_other_launches_in_its_directory_did(monkeypatch):
    with publishing(record="shared") as earlier:
        earlier.scalar("loss", np.nan)
    monkeypatch.setenv("PLOTCAST_RECORD", "shared")
    checks = ("--check=finite(*)", "--check=falls(loss)", "--check=finished", "--strict")
    assert run_job(JOB, *checks).returncode == 0
    assert summary_of("out")["outcomes"] == ["finished"]
    assert len(list(Path("shared").glob("*.plotcast"))) == 2


@pytest.mark.slow
def test_fail_fast_stops_the_job_at_a_nan_but_not_at_what_may_yet_hold():
    code = """
    pub = plotcast.Publisher()
    pub.scalar("x", 5)
    while not os.path.exists("out/summary.json"):
        time.sleep(0.01)
    pub.scalar("x", float("nan"))
    time.sleep(90)
    open("ended", "w")
    """
    checks = ("--check", "last(x) < 1", "--check", "workers >= 2", "--check", "finite(*)")
    result = run_job(code, "--fail-fast", *checks)
    assert result.returncode == 1
    assert "finite(*) can no longer hold: not finite at 1 step, first at 1" in result.stderr
    assert not os.path.exists("ended")


@pytest.mark.slow
def test_strict_fails_on_a_panel_error():
    code = "plotcast.Publisher().plot('p', lambda ax: 1 / 0)"
    result = run_job(code, "--strict")
    assert (result.returncode, "raised ZeroDivisionError" in result.stderr) == (1, True)


@pytest.mark.slow
def test_checks_go_on_when_the_page_is_quit(start):
    code = "p = plotcast.Publisher(); p.scalar('x', 1); input(); p.scalar('x', 2)"
    process = start([*PLOTCAST, "run", "--web", "--check", "last(x) == 2", "--", *python(code)])
    quit_page(screens.printed_url(process.stderr))
    assert "1 check passed" in process.communicate("\n", timeout=60)[1]
    assert process.returncode == 0


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_viewer_that_did_not_see_the_end_passes_nothing(start, number):
    code = "p = plotcast.Publisher(); p.scalar('x', 1); input(); p.scalar('x', np.nan)"
    process = start([*PLOTCAST, "run", "--headless", "--check", "finite(x)", "--", *python(code)])
    wait_until(lambda: Path("plotcast-out/summary.json").exists())
    (viewer,) = (
        each for each in psutil.Process(process.pid).children() if "--tethered" in each.cmdline()
    )
    viewer.send_signal(number)
    viewer.wait(60)
    assert "the checks count as failed" in process.communicate("\n", timeout=60)[1]
    assert process.returncode == 1


@pytest.mark.parametrize("fail_fast", [False, True])
@pytest.mark.slow
def test_a_standalone_viewer_checks(start, fail_fast):
    options = [
        "--check",
        "max(x) < 2",
        "--check",
        "finite(*)",
        *(["--fail-fast"] if fail_fast else []),
    ]
    hurried = """
        from plotcast.cli.main import main
        from plotcast.viewer import main_loop
        main_loop.LINGER_SECONDS = 0.2
        main()
    """
    viewer = start([*python(hurried), "view", "--headless", *options])
    with plotcast.Publisher() as pub:
        pub.scalar("x", 3)
        pub.tensors("t", {"w": [1]})
        wait_until(lambda: Path("plotcast-out/summary.json").exists())
        assert not fail_fast or viewer.wait(60) == 1
    assert viewer.wait(60) == 1
    assert "3 at step 0" in viewer.stdout.read()
    assert "1 of 2 checks failed" in viewer.stderr.read()


@pytest.mark.slow
def test_the_baseline_is_drawn_beside_the_run():
    for directory in ("old", "same"):
        with publishing(record=directory) as pub:
            for number in range(1, 21):
                pub.scalars({"loss": 1 / number, "acc": 0.5})
    command("check", "same", "--baseline", "old", "--check", "workers == 1", "--strict")
    result = run_job(JOB.replace("1 / n", "2 / n"), "--baseline", "old")
    assert (result.returncode, "at step 0: 2 against 1" in result.stderr) == (1, True)
    assert [w["run"] for w in summary_of("out")["plots"]["loss"]["workers"]] == [
        "python",
        "baseline",
    ]
    assert (
        min(area_of("out/plots/loss.png", hue) for hue in ((0, 0x72, 0xB2), (0xE0, 0x8A, 0))) > 1000
    )


def test_check_reads_recordings():
    path = record_small()
    assert "0.166667 at step 5" in command("check", path, "--check", "last(loss) < 0.2").stdout
    assert os.listdir() == ["small"]
    command("check", "small", "--baseline", path, "--strict")
    command("check", path, "--check", "falls(acc)", "--out", "out", status=1)
    assert area_of("out/plots/acc.png", ALERT) > 3000


def test_a_name_that_the_terminal_cannot_show_is_spelled_out(monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    said = succeed([*PLOTCAST, "check", FIXTURE, "--check", "count(损失) == 1"]).stdout
    assert r"count(\u635f\u5931)" in said


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ((FIXTURE,), "nothing to check"),
        (("absent", "--strict"), "absent does not exist"),
        ((FIXTURE, "--checks", "absent"), "cannot read absent"),
        ((FIXTURE, "--strict", "--tolerance", "0"), "need --baseline"),
        ((FIXTURE, "--baseline", FIXTURE, "--tolerance", "nan"), "finite number"),
        ((FIXTURE, "--baseline", FIXTURE, "--compare", "absent"), "no series to compare"),
    ],
)
def test_wrong_usage(arguments, said):
    assert said in command("check", *arguments, status=2).stderr


@pytest.mark.slow
def test_the_pytest_fixture():
    Path("test_training.py").write_text(f"""
import subprocess
import plotcast

def test_good(plotcast_board):
    pub = plotcast.Publisher()
    for step in range(3):
        pub.scalar("x", step)
        assert plotcast_board.latest("x").value == step
    subprocess.run({python(JOB)!r}, check=True)
    assert len(plotcast_board.series("loss")) == 20

def test_a_publisher_that_went_out_of_scope(plotcast_board):
    for number in range(20):
        plotcast.Publisher().scalar(f"z{{number}}", number)
        assert plotcast_board.latest(f"z{{number}}").value == number

def test_bad(plotcast_board):
    plotcast.Publisher().scalar("y", 1)
    assert plotcast_board.names() == ["x", "y"]
""")
    unneeded = ("cacheprovider", "hypothesispytest", "xdist", "anyio")  # they only cost time
    result = run([sys.executable, "-m", "pytest", *(f"-pno:{plugin}" for plugin in unneeded)])
    assert "1 failed, 2 passed" in result.stdout
    (dashboard,) = Path("plotcast-out").glob("*/dashboard.png")
    assert f"dashboard: {dashboard.resolve()}" in result.stdout
    assert list(summary_of(dashboard.parent)["plots"]) == ["y"]
