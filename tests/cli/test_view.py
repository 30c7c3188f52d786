import json
import signal
from pathlib import Path

import numpy as np
import PIL.Image
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

import plotcast
from plotcast.transport.local.discovery import Registry
from plotcast.viewer.fronts.headless import file_stem
from tests.cli.running import BRIEF_VIEW, complaint_of, invoke
from tests.support import PLOTCAST, python, run, succeed, summary_of, tell, wait_until

VIEW = [*PLOTCAST, "view", "--headless", "--out", "out"]


@pytest.fixture
def viewer(start):
    process = start(VIEW)
    assert "waiting for data from any run" in process.stderr.readline()
    return process


@pytest.mark.slow
def test_headless_writes_everything_and_ends_after_its_last_publisher(viewer):
    names = ["a b", "a_b", "A_b", "$$", "损失 (%)", "<b>x</b>", "../x", "=1+1", "/etc/x", "n" * 512]
    with plotcast.Publisher("job") as pub:
        for name in names:
            pub.scalar(name, 3, step=10**10)
            pub.scalar(name, np.nan)
        pub.matrix("m", [[1, np.nan]])
        pub.plot("broken", lambda ax: 1 / 0)
    with plotcast.Publisher("job") as again:
        again.scalar("m", 1)
    assert viewer.wait(60) == 0
    summary = summary_of("out")
    assert (summary["version"], summary["final"]) == (1, True)
    assert summary["runs"] == ["job", "job (2)"]
    assert "ZeroDivisionError" in summary["plots"]["broken"]["error"]
    assert summary["plots"]["$$"]["workers"] == [
        {"run": "job", "worker": "0", "count": 2, "missing": 0, "superseded": 0, "complete": True}
        | {"step": 10**10 + 1, "last": None, "min": 3, "max": 3, "nonfinite": 1}
    ]
    files = {path for path in Path().rglob("*") if path.is_file()} - set(
        Path("plotcast-runs").rglob("*")
    )
    plots = set(Path("out/plots").iterdir())
    assert files - plots == {Path("out/dashboard.png"), Path("out/summary.json")}
    assert len(plots) == len(names) + 3
    assert {Path("out", plot["file"]) for plot in summary["plots"].values()} <= plots


@given(st.lists(st.text("aA/._~- ", min_size=1, max_size=5) | st.text(min_size=1), unique=True))
def test_file_names_are_safe_and_distinct(names):
    stems = [file_stem(name).lower() for name in names]
    assert len(set(stems)) == len(names)
    assert not any("/" in stem or stem[0] in ".-" or len(stem) > 200 for stem in stems)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_files_are_whole_while_the_job_runs_and_complete_after_a_signal(viewer, number):
    counts = set()
    with plotcast.Publisher() as pub:

        def rewritten():
            pub.scalar("x", 1)
            if Path("out/summary.json").exists():
                with PIL.Image.open("out/dashboard.png") as picture:
                    picture.load()
                summary = summary_of("out")
                assert not summary["final"]
                counts.update(each["workers"][0]["count"] for each in summary["plots"].values())
            return len(counts) > 1

        wait_until(rewritten)
        assert pub.flush(30)
        viewer.send_signal(number)
        assert viewer.wait(60) == 128 + number
    summary = summary_of("out")
    assert summary["final"]
    assert summary["plots"]["x"]["workers"][0]["count"] == pub.stats()["scalar"].count


def test_with_no_data_it_says_what_it_waits_for_and_times_out():
    with plotcast.Publisher("another") as pub:
        pub.scalar("x", 1)
        result = run([*VIEW, "mnist", "--timeout", "0.5"])
    assert result.returncode == 1
    assert "waiting for data from run 'mnist'" in result.stderr
    assert summary_of("out")["plots"] == {}


def test_the_timeout_does_not_end_a_viewer_that_has_data(start):
    with plotcast.Publisher() as pub:
        pub.scalar("x", 1)
        viewer = start([*BRIEF_VIEW, "--headless", "--out", "out", "--timeout", "1.5"])
        wait_until(lambda: Path("out/plots/x.png").exists())
        pub.scalar("y", 1)
        wait_until(lambda: Path("out/plots/y.png").exists())
    assert viewer.wait(60) == 0


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["--window", "--headless"], "choose one"),
        (["--headless", "--out", "/proc/nowhere"], "choose another --out"),
        (["--timeout", "-1"], "--timeout"),
    ],
)
def test_wrong_usage_exits_with_2(arguments, said):
    assert said in complaint_of("view", *arguments, status=2)


def test_an_address_of_an_unknown_sort_exits_with_2():
    result = run([*PLOTCAST, "view", "http://host"])
    assert (result.returncode, "ipc://" in result.stderr) == (2, True)


@pytest.mark.parametrize(("ci", "explains"), [("true", False), ("", True)])
@pytest.mark.slow
def test_the_default_front_without_a_display_is_headless(monkeypatch, ci, explains):
    monkeypatch.setenv("CI", ci)
    result = run([*PLOTCAST, "view", "--timeout", "0.1"])
    assert ("there is no display" in result.stderr) == explains
    assert Path("plotcast-out/dashboard.png").exists()


def test_a_job_starts_one_viewer_for_all_its_workers(monkeypatch, start, runtime):
    monkeypatch.setenv("PLOTCAST_OUT", "out")
    code = "p = plotcast.Publisher('job', worker={}, viewer='headless'); print(flush=True)"
    jobs = [start(python(code.format(rank) + "; input(); p.scalar('x', 1)")) for rank in range(3)]
    for job in jobs:
        job.stdout.readline()
    children = [child for job in jobs for child in psutil.Process(job.pid).children()]
    assert len(children) == len(Registry().viewers()) == 1
    for job in jobs:
        tell(job)
    for job in jobs:
        job.communicate(timeout=60)  # the viewer holds its starter's standard error
    assert [each["worker"] for each in summary_of("out")["plots"]["x"]["workers"]] == list("012")
    assert [path.name for path in runtime.iterdir()] == ["registry.lock"]


def test_a_job_that_exits_at_once_still_reaches_the_viewer_it_started():
    succeed(python("plotcast.Publisher(viewer='headless').scalar('x', 7)"))
    assert summary_of("plotcast-out")["plots"]["x"]["workers"][0]["last"] == 7


def test_ls(sub):
    assert "No job is publishing" in invoke("ls")
    with plotcast.Publisher("[bold]x\x1b", worker=3) as pub:
        (row,) = json.loads(invoke("ls", "--json"))
        table = invoke("ls")
    assert (row["run"], row["worker"], row["viewers"]) == ("[bold]x\x1b", "3", 1)
    assert row["addresses"] == [endpoint.address for endpoint in pub.endpoints]
    assert table.splitlines()[1].split()[:2] == ["[bold]x\\x1b", "3"]
