"""Every way to look at a run must give the same values, outcome and findings.

The runs are in each state that takes its own path through the readers. Each reader below returns
all that it shows of them, and that is compared with what the jobs really did.
"""

import contextlib
import csv
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pyarrow.parquet
import pytest

import plotcast
from tests.recordings.samples import FIXTURE, chunk_with, flip
from tests.support import PLOTCAST, poll_until, python, run, summary_of, wait_until
from tests.viewer.fronts.terminal.test_tmux import tmux  # noqa: F401
from tests.viewer.fronts.web.conftest import browser, serve, visit  # noqa: F401

JOB = """
    pub = plotcast.Publisher({name!r}, system=False, **{options})
    for step in range(10):
        pub.scalar("loss", {top} - step, step)
    {then}
"""
WAIT = "pub.alert('look'); assert pub.flush(30); print(flush=True); input()"
DAMAGED_POINTS = 50_000  # more than one block holds, so that the damage takes only some


def falling(top, steps=range(10)):
    return [(step, float(top - step)) for step in steps]


@pytest.fixture
def truth(start):
    """Makes the runs in ./plotcast-runs, and returns what is true of each, by its name."""
    jobs = {
        name: start(python(JOB.format(name=name, top=top, then=then, options=options)))
        for name, top, then, options in (
            ("live", 20, WAIT, {}),
            ("unrecorded", 30, WAIT, {"record": False}),
            ("failed", 40, "raise ValueError('boom')", {}),
            ("killed", 50, "assert pub.flush(30); os.kill(os.getpid(), 9)", {}),
        )
    }
    for name, options, points in (
        ("sealed", {}, falling(60)),
        ("resumed", {"id": "twice"}, falling(70)),
        ("resumed", {"id": "twice"}, falling(80, range(5, 12))),
        ("damaged", {}, falling(DAMAGED_POINTS + 90, range(DAMAGED_POINTS))),
    ):
        with plotcast.Publisher(name, system=False, **options) as pub:
            for step, value in points:
                pub.scalar("loss", value, step)
            assert pub.flush(30)
    (damaged,) = Path("plotcast-runs").glob("damaged-*.plotcast")
    header, meta = chunk_with(damaged, "loss")
    flip(damaged, header.body_offset + 30)
    intact = range(meta.parts[0].high + 1, DAMAGED_POINTS)
    assert 0 < len(intact) < DAMAGED_POINTS
    shutil.copy(FIXTURE, "plotcast-runs")
    rows = "".join(f"{step},{value}\n" for step, value in falling(110))
    Path("imported.csv").write_text(f"step,loss\n{rows}")
    for name, job in jobs.items():
        assert job.wait(60) if name in ("failed", "killed") else job.stdout.readline() == "\n"

    yield {
        name: {"outcome": outcome, "points": points, "last": points[-1][1], "findings": findings}
        for name, outcome, points, findings in (
            ("live", "running", falling(20), ["alert"]),
            ("unrecorded", "running", falling(30), ["alert"]),
            ("failed", "failed", falling(40), ["exception"]),
            ("killed", "killed", falling(50), ["killed"]),
            ("sealed", "finished", falling(60), []),
            ("resumed", "finished", falling(70, range(5)) + falling(80, range(5, 12)), []),
            ("damaged", "finished", falling(DAMAGED_POINTS + 90, intact), []),
            ("imported", "unknown", falling(110), []),
            ("fixture", "unknown", [(step, 1 / (step + 1)) for step in range(300)], []),
        )
    }
    for name in ("live", "unrecorded"):
        jobs[name].communicate("\n", timeout=60)


SOURCES = ["plotcast-runs", "imported.csv", "unrecorded"]


def command(verb, *arguments):
    """The damaged run makes each command fail, after it has given all that it could read."""
    result = run([*PLOTCAST, verb, *SOURCES, *arguments])
    assert (result.returncode, "Traceback" in result.stderr) == (1, False), result.stderr
    assert verb == "view" or "damaged-" in result.stdout + result.stderr
    return result.stdout


def pairs(steps, values):
    return list(zip(map(int, steps), map(float, values), strict=True))


def rounded(number):
    """Tables for people show at least four digits."""
    return float(f"{float(number):.4g}")


def kinds_in(text, name):
    """Returns the kinds of the run's findings, from the headlines that people read."""
    words = {"failed at step 9": "exception", "killed": "killed", "alert": "alert"}
    headlines = re.findall(rf"\b{name}(?: [0-9a-f]{{6}})?: (.*)", text)
    return [next((kind for word, kind in words.items() if word in h), h) for h in headlines]


def from_runs(request):
    return {
        found.name: {
            "outcome": found.outcome,
            "last": found.summary["loss"],
            "points": pairs((series := found.load().series("loss")).steps, series.values),
            "findings": [finding.kind for finding in found.findings],
        }
        for found in plotcast.runs(*SOURCES)
    }


def from_board(board):
    return {
        name: {
            "outcome": board.status(run=name).outcome,
            "last": board.latest("loss", run=name).value,
            "points": pairs((series := board.series("loss", run=name)).steps, series.values),
            "findings": [finding.kind for finding in board.findings(run=name)],
        }
        for name in board.runs()
    }


def from_load(request):
    return from_board(plotcast.load("plotcast-runs", "imported.csv"))


def from_a_subscriber(request):
    with plotcast.Subscriber(Path("plotcast-runs"), Path("imported.csv"), "unrecorded") as sub:
        return from_board(poll_until(sub, lambda board: len(board.findings()) >= 4))


def from_the_table(request):
    return {
        row["name"]: {
            "outcome": row["outcome"],
            "last": row["summary"]["loss"],
            "findings": [finding["kind"] for finding in row["findings"]],
        }
        for row in json.loads(command("runs", "--json"))
    }


def from_the_printed_table(request):
    lines = command("runs", "--columns", "name,outcome,loss").splitlines()[1:]
    return {
        name: {"outcome": outcome, "rounded": rounded(last)}
        for _, name, outcome, last in map(str.split, lines)
    }


def from_why(request):
    text = command("why")
    return {name: {"findings": kinds_in(text, name)} for name in request.getfixturevalue("truth")}


def from_expressions(request):
    def names(where):
        return {found.name for found in plotcast.runs(*SOURCES, where=where)}

    healthy, finished = names("healthy"), names("finished")
    return {
        name: {"is_healthy": name in healthy, "is_finished": name in finished}
        for name in names("count(loss) > 0")
    }


def from_the_summary(request):
    command("check", "--check", "healthy", "--out", "out")
    summary = summary_of("out")
    last = {worker["run"]: worker["last"] for worker in summary["plots"]["loss"]["workers"]}
    return {
        name: {
            "outcome": outcome,
            "last": last[name],
            "findings": [found["kind"] for found in summary["findings"] if found["run"] == name],
        }
        for name, outcome in zip(summary["runs"], summary["outcomes"], strict=True)
    }


def from_rows(rows):
    shown = {}
    for row in (row for row in rows if row["name"] == "loss"):
        points = shown.setdefault(row["run"], {"points": []})["points"]
        points.append((int(row["step"]), float(row["value"])))
    return shown


def exported(suffix):
    command("export", "--only", "loss", "--out", path := f"export.{suffix}")
    return Path(path)


def from_csv(request):
    return from_rows(csv.DictReader(exported("csv").read_text("utf-8-sig").splitlines()))


def from_parquet(request):
    return from_rows(pyarrow.parquet.read_table(exported("parquet")).to_pylist())


def from_json(request):
    plots = json.loads(exported("json").read_text())["plots"]
    return {plot["run"]: {"points": pairs(plot["steps"], plot["values"])} for plot in plots}


def from_npz(request):
    with np.load(exported("npz")) as arrays:
        return {
            key.split("/")[0]: {"points": pairs(arrays[key], arrays[key[:-5] + "values"])}
            for key in arrays
            if key.endswith("/loss/steps")
        }


def from_cells(headings, rows, findings):
    """Reads a table of runs as it is laid out, with the text of the findings beside it."""
    shown = {}
    for cells in (dict(zip(headings, row, strict=True)) for row in rows):
        name = re.search("[a-z]+", cells["name"])[0]
        shown[name] = {
            "outcome": re.match("[a-z]+", cells["outcome"])[0],
            "rounded": rounded(cells["loss"]),
            "findings": kinds_in(findings, name),
        }
    return shown


def from_the_report(request):
    report = exported("html").read_text()
    table = re.search("<table>.*?</table>", report, re.DOTALL)[0]
    headings, *rows = (
        re.findall("<t[hd](?: [^>]*)?>(.*?)</t[hd]>", row) for row in table.split("<tr>")[1:]
    )
    findings = re.findall('<pre class="finding">(.*)', report)
    return from_cells(headings, rows, "\n".join(findings))


def from_the_page(request):
    viewer = request.getfixturevalue("serve")(*SOURCES)
    page = request.getfixturevalue("visit")(viewer.url, viewport={"width": 1600, "height": 1200})

    def read():
        headings = page.locator("#runs [role=columnheader]").all_inner_texts()
        rows = page.locator("#runs .body [role=row]").evaluate_all(
            "rows => rows.map(row => [...row.querySelectorAll('.name, [role=gridcell]')]"
            ".map(cell => cell.textContent))"
        )
        return from_cells(headings, rows, page.locator("#findings").inner_text())

    return settled(read, request)


def from_the_terminal(request):
    terminal = request.getfixturevalue("tmux")
    terminal.start("view", "--terminal", *SOURCES)
    terminal("resize-window", "-x", 160, "-y", 60)
    terminal.shows("9 runs")
    terminal.keys("w")
    row = r"[●○] (\w+) \S+ +([a-z]+)(?: ⚠)? +([\d.]+)"
    rows = settled(
        lambda: {
            name: {"outcome": outcome, "rounded": rounded(last)}
            for name, outcome, last in re.findall(row, terminal.text())
        },
        request,
    )
    terminal.keys("Tab", "Tab")
    findings = terminal.shows("(<module>.*){3}")
    terminal.keys("q")
    terminal.shows("status 1")
    return {name: row | {"findings": kinds_in(findings, name)} for name, row in rows.items()}


def settled(read, request):
    """A front fills in as it reads, so it has until the deadline to show the truth."""
    truth = request.getfixturevalue("truth")

    def is_right():
        with contextlib.suppress(KeyError, ValueError):  # a table that is only half drawn
            return (shown := read()).keys() == truth.keys() and shown == expected(truth, shown)

    with contextlib.suppress(AssertionError):  # the test's own comparison says what differs
        wait_until(is_right)
    return read()


def expected(truth, shown):
    """Returns those facts of each run that this reader shows."""
    whole = {
        name: facts
        | {
            "rounded": rounded(facts["last"]),
            "is_healthy": not facts["findings"],
            "is_finished": facts["outcome"] == "finished",
        }
        for name, facts in truth.items()
    }
    keys = next(iter(shown.values()), {"outcome"})
    return {name: {key: facts[key] for key in keys} for name, facts in whole.items()}


PYTHON = [from_runs, from_load, from_a_subscriber, from_expressions]
COMMANDS = [from_the_table, from_the_printed_table, from_why, from_the_summary]
EXPORTS = [from_csv, from_parquet, from_json, from_npz, from_the_report]


@pytest.mark.parametrize(
    "readers",
    [
        pytest.param(PYTHON, id="python"),
        pytest.param(COMMANDS + EXPORTS, id="commands", marks=pytest.mark.slow),
        pytest.param([from_the_page], id="page", marks=pytest.mark.screens),
        pytest.param([from_the_terminal], id="terminal", marks=pytest.mark.screens),
    ],
)
@pytest.mark.timeout(300)
def test_all_readers_agree(truth, readers, request):
    for read in readers:
        shown = read(request)
        wanted = expected(truth, shown)
        if read is from_load:  # It reads only files.
            del wanted["unrecorded"]
        assert shown == wanted, read.__name__
