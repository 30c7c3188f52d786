"""`runs`, `edit`, `delete`, and choosing runs for the other commands."""

import csv
import io
import json
import os
import statistics
from pathlib import Path

import pytest

import plotcast
from tests.cli.running import command
from tests.recordings.samples import chunk_with, chunks_of, flip, log, only_file, publishing
from tests.support import PLOTCAST, poll_until, python, run, succeed, summary_of, tell, wait_until


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def test_the_table_has_what_differs_and_fits_the_terminal(sweep, monkeypatch):
    lines = command("runs", "--sort", "-max(val/acc)").stdout.splitlines()
    assert lines[0].split() == [
        "id",
        "name",
        "outcome",
        "age",
        "step",
        "duration",
        "lr",
        "seed",
        "max(val/acc)",
        "test/acc",
        "val/acc",
        "loss",
        "tags",
    ]
    assert lines[1].split()[:3] + lines[1].split()[8:] == [
        sweep[3],
        "mnist",
        "finished",
        "0.01",
        "1",
        "0.92",
        "0.9",
        "0.69",
        "odd",
    ]
    monkeypatch.setenv("COLUMNS", "60")
    narrow = command("runs")
    assert max(map(len, narrow.stdout.splitlines())) <= 60
    assert {"lr", "test/acc"} <= set(narrow.stdout.split())
    assert (len(narrow.stdout.splitlines()), "no room for" in narrow.stderr) == (8, True)


def test_json_csv_and_chosen_columns(sweep):
    objects = json.loads(command("runs", "--json", "--where", "config.lr == 0.1").stdout)
    attributes = {name for name in dir(plotcast.runs()[0]) if name[0] != "_"}
    attributes -= {"load", "output", "profile", "code", "warnings"}  # These read more of each file.
    assert [(each["id"], set(each)) for each in objects] == [(sweep[n], attributes) for n in (0, 1)]
    rows = list(csv.DictReader(io.StringIO(command("runs", "--csv").stdout)))
    assert [row["config.lr"] for row in rows] == [
        "0.1",
        "0.1",
        "0.01",
        "0.01",
        "0.001",
        "0.001",
        "",
    ]
    chosen = command("runs", "other", "--csv", "--columns", "name,count(loss)").stdout
    assert chosen == f"id,name,count(loss)\n{sweep[6]},other,1\n"
    assert json.loads(command("runs", "--json", "--where", "config.lr > 1").stdout) == []
    assert (
        "column 1: no run has config.rl; did"
        in command("runs", "--where", "config.rl > 1", status=2).stderr
    )


def test_groups_have_the_mean_spread_and_count(sweep):
    words = ("runs", "--group-by", "lr", "--sort", "-max(val/acc)")
    groups = json.loads(command(*words, "--json").stdout)
    assert [(each["group"], each["count"]) for each in groups] == [
        *(({"config.lr": lr}, 2) for lr in (0.01, 0.001, 0.1)),
        ({}, 1),
    ]
    spread = {"mean": 0.91, "std": statistics.stdev([0.9, 0.92]), "count": 2}
    assert groups[0]["metrics"]["max(val/acc)"] == pytest.approx(spread)
    assert command(*words).stdout.splitlines()[1].split()[:7] == [
        "0.01",
        "2",
        "2",
        "finished",
        "0.91",
        "±",
        "0.014",
    ]
    first = next(csv.DictReader(io.StringIO(command(*words, "--csv").stdout)))
    assert float(first["max(val/acc) std"]) == pytest.approx(spread["std"])


def test_users_text_stays_text():
    for value in ("=1+1", "\x1b[2J[bold]"):
        log("@name", config={"key": value})
    assert (
        "'=1+1" in command("runs", "--csv").stdout,
        "'@name" in command("runs", "--csv").stdout,
    ) == (True, True)
    assert "\\x1b[2J[bold]" in command("runs").stdout


def test_an_edit_leaves_the_recording_and_shows_everywhere():
    own, other = log(tags=["a", "b"], id="../own"), log()
    before = contents()
    assert "2 runs are called 'job'" in command("edit", "job", "--note", "n", status=2).stderr
    command("edit", own, "--name", "best", "--tag", "c", "--untag", "a")
    command("edit", "best", "--in", "plotcast-runs", "--note", "two\nlines")
    assert before.items() < contents().items()
    assert all(path.parent == Path("plotcast-runs") for path in contents().keys() - before.keys())
    found = [(each.id, each.name, each.tags, each.note) for each in plotcast.runs()]
    assert found == [(own, "best", ["b", "c"], "two\nlines"), (other, "job", [], "")]
    assert plotcast.load("plotcast-runs").runs() == ["best", "job"]
    with plotcast.Subscriber(Path("plotcast-runs")) as sub:
        poll_until(sub, lambda board: board.runs() == ["best", "job"])


@pytest.mark.slow
def test_edits_at_the_same_time_are_all_kept(start):
    own = log()
    for each in [start([*PLOTCAST, "edit", own, "--tag", f"t{n}"]) for n in range(4)]:
        assert each.wait() == 0
    assert sorted(plotcast.runs()[0].tags) == ["t0", "t1", "t2", "t3"]


def test_an_imported_run_can_be_edited_but_not_deleted():
    Path("old.csv").write_text("step,x\n1,5\n")
    command("edit", "old", "--in", "old.csv", "--tag", "kept")
    Path("old.csv").write_text("step,x\n1,5\n2,6\n")
    assert [each.tags for each in plotcast.runs(".")] == [["kept"]]
    assert "another tool's log" in command("delete", "old", "--in", ".", "--yes", status=1).stderr
    assert Path("old.csv").exists()


def test_delete_asks_refuses_a_live_run_and_takes_only_its_own_files():
    log("kept")
    Path("plotcast-runs/gone-0-notes.txt").write_text("mine")
    before = contents()
    gone = log("gone")
    log("gone", id=gone, worker=1)
    command("edit", "gone", "--note", "bad")
    command("delete", "gone", input="n\n", status=1)
    command("delete", "gone", "absent", "--yes", status=2)
    with publishing("gone", id=gone, record=False):
        assert "is live" in command("delete", "kept", gone, "--in", ".", "--yes", status=1).stderr
    assert len(contents()) == len(before) + 3
    command("delete", gone[:4], input="y\n")
    assert contents() == before


def test_check_and_export_take_where_and_ids(sweep):
    check = ("check", "--check", "max(val/acc) > 0.75")
    command(*check, status=1)
    assert "4 of 7 runs" in command(*check, "--where", "config.lr < 0.1").stderr
    command(*check, sweep[2][:6], sweep[3])
    assert "none of 7 runs matches" in command(*check, "--where", "config.lr > 1", status=1).stderr
    command("export", "plotcast-runs", "--where", "config.lr == 0.1", "--out", "two.json")
    plots = json.loads(Path("two.json").read_text())["plots"]
    assert [each["run_id"] for each in plots] == sweep[:2]


@pytest.mark.slow
def test_view_follows_where_as_a_live_run_comes_and_goes(sweep, start):
    job = start(
        python("p = plotcast.Publisher('live')\nwhile v := input(): p.scalar('val/acc', float(v))")
    )
    viewer = start(
        [*PLOTCAST, "view", "--headless", "--out", "out", "--where", "last(val/acc) > 0.68"]
    )

    def shown():
        return Path("out/summary.json").exists() and [
            r.split()[0] for r in summary_of("out")["runs"]
        ]

    for value, runs in ((0.1, ["mnist"]), (0.9, ["mnist", "live"]), (0.2, ["mnist"])):
        tell(job, value)
        wait_until(lambda runs=runs: shown() == runs)
    assert summary_of("out")["run_ids"] == [sweep[3]]
    viewer.terminate()
    tell(job)
    assert (job.wait(), "Traceback" in viewer.stderr.read()) == (0, False)
    refused = command("view", "./plotcast-runs", "--headless", "--where", "config.rl > 1", status=2)
    assert "did you mean config.lr" in refused.stderr


def test_view_takes_the_id_of_a_recorded_run(sweep, start):
    viewer = start([*PLOTCAST, "view", sweep[1][:6], "--headless", "--out", "out"])
    wait_until(lambda: Path("out/summary.json").exists() and summary_of("out")["plots"])
    viewer.terminate()
    viewer.wait()
    assert summary_of("out")["run_ids"] == [sweep[1]]


def test_latest_takes_every_run_of_the_last_launch_and_no_earlier_one():
    folds = "for value in {}:\n    with plotcast.Publisher('cv') as pub: pub.scalar('x', value, 0)"
    run(python(f"{folds.format('[np.nan]')}\nplotcast.Publisher().flush(); os._exit(1)"))
    Path("plotcast-runs/empty.plotcast").touch()
    succeed(python(folds.format("[1, 2]")))
    command("check", "--check", "finite(x)", status=1)
    assert "2 of 4 runs" in command("check", "--latest", "--strict", "--check", "finite(x)").stderr
    command("check", "--latest", "--check", "last(x) == 2", status=1)


def cut(path):
    os.truncate(path, chunks_of(path)[-1].header.offset)


def damage(path):
    flip(path, chunk_with(path, "x").header.end - 1)


def bury(path):
    Path("r", *["d"] * 40).mkdir(parents=True)


FAULTS = {
    "has no end": cut,
    "is lost": damage,
    "not a plotcast recording": lambda path: Path("r/other.plotcast").write_text("text"),
    "No such file": lambda path: Path("r/link.plotcast").symlink_to("nowhere"),
    "levels deep": bury,
}


@pytest.mark.parametrize("said", FAULTS)
def test_what_could_not_be_read_fails_a_check_and_an_export(said):
    log(record="r")
    FAULTS[said](only_file("r"))
    log("sound", record="r")
    checked = command("check", "r", "--check", "count(x) >= 1", status=1)
    exported = command("export", "r", "--out", "x.csv", status=1)
    assert (said in checked.stdout, said in exported.stderr) == (True, True)
    assert "sound,0,x" in Path("x.csv").read_text(), "the rest is written"


def test_a_log_that_lost_a_row_fails_them_too():
    Path("log.jsonl").write_text('{"step": 1, "x": 1}\n{"step": 2, "x": Na\n{"step": 3, "x": 1}\n')
    for _ in range(2):  # the second time from the cache
        assert (
            "invalid JSON" in command("check", "log.jsonl", "--check", "finite(x)", status=1).stdout
        )
    command("export", "log.jsonl", "--out", "x.csv", status=1)


def test_a_deep_run_is_found_and_a_circle_of_links_ends():
    log(record="top/" + "d/" * 7)
    Path("top/d/up").symlink_to("..")
    command("check", "top", "--check", "count(x) == 1")


def test_a_resumed_kill_passes_and_what_it_superseded_is_said_and_exported():
    run(
        python(
            """
        pub = plotcast.Publisher(id="a")
        for step in range(5):
            pub.scalar("x", step, step)
        pub.flush()
        os._exit(1)
        """
        )
    )
    command("check", "--strict", status=1)
    with publishing(id="a") as pub:
        pub.scalar("x", 9, 3)
    checked = command("check", "--check", "finite(x)", "--out", "out")
    assert "besides 2 superseded" in checked.stdout
    assert "may be missing" not in checked.stderr  # its journal had all
    assert summary_of("out")["plots"]["x"]["workers"][0]["superseded"] == 2
    assert "leaves out 2 superseded points" in command("export", "--out", "x.csv").stderr
    command("export", "--out", "x.json")
    assert json.loads(Path("x.json").read_text())["plots"][0]["superseded_points"]["steps"] == [
        3,
        4,
    ]


@pytest.mark.slow
def test_a_one_sided_baseline_lets_an_improvement_pass():
    log(values=[0.1, 0.8], record="old")
    check = ("--baseline", "old", "--check", "last(x) >= baseline - 0.01")
    for value, status in ((0.99, 0), (0.79, 0), (0.78, 1)):
        result = command("check", log(values=[0.5, value]), *check, status=status)
    assert "0.78 at step 1 against 0.79" in result.stdout
    command("check", log(values=[0.7]), "--baseline", "old", "--check", "max(x) <= baseline * 0.99")
    command("check", log(values=[0.5, 0.99]), *check, "--compare", "x", status=1)
    with publishing() as pub:
        pub.scalar("y", 1)
    lacking = command(
        "check", pub.id, "--baseline", "old", "--check", "last(y) > baseline", status=1
    )
    assert "the baseline has no y" in lacking.stdout
    job = python("plotcast.Publisher().scalar('x', 0.9)")
    succeed([*PLOTCAST, "run", "--headless", *check, "--", *job])
    assert summary_of("plotcast-out")["runs"] == ["python", "baseline"]


def test_joined_checks_hold_for_every_worker():
    with publishing(worker=0, config={"lr": 1}) as one, publishing(worker=1) as two:
        one.scalar("x", 1)
        two.scalar("x", 3)
    cases = {
        "last(x) > 0 and config.lr == 1": 0,
        "last(x) > 2 or outcome == 'finished'": 0,
        "summary(x) == 2": 0,
        "not last(x) > 2": 1,
        "last(x) > 0 and last(absent) > 0": 1,
        "not last(absent) > 0": 1,
        "tag(absent)": 1,
    }
    for text, status in cases.items():
        command("check", "--check", text, status=status)
