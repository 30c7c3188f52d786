"""The runs in MLflow's database open without a write to it, also while MLflow logs."""

import contextlib
import math
import os
import sqlite3
import sys
import time
from pathlib import Path

import pytest

import plotcast
from fuzzing.log_files import mlflow_database
from plotcast.importers.cache import key_of
from plotcast.importers.search import logs_at
from tests.cli.running import command, invoke
from tests.importers.test_following import contents, shows
from tests.importers.test_tools import points
from tests.integrations.conftest import finish, script
from tests.support import poll_until, python, succeed

DATABASE = Path("mlflow.db")
JOB = """
    import mlflow
    mlflow.set_tracking_uri("sqlite:///mlflow.db")
    gone = mlflow.set_experiment("gone")
    with mlflow.start_run():
        mlflow.log_metric("x", 1)
    mlflow.delete_experiment(gone.experiment_id)
    mlflow.set_experiment("digits")
    with mlflow.start_run(run_name="done"):
        for step, value in enumerate((0.5, np.nan, np.inf, -np.inf)):
            mlflow.log_metric("x", value, step)
    with mlflow.start_run(run_name="live"):
        print(flush=True)
        for step in range(10**6):
            mlflow.log_metric("x", step, step)
            if os.path.exists("stop"):
                break
    print(step)
"""


@pytest.mark.frameworks
@pytest.mark.timeout(300)
def test_a_database_is_read_and_followed_while_the_real_mlflow_writes_it(lab):
    host = lab.host("localhost", networks=())
    job = host.start([sys.executable, script(JOB)], MLFLOW_DISABLE_TELEMETRY="true")
    job.stdout.readline()
    done, live = plotcast.runs(DATABASE)
    assert [(run.name, run.outcome) for run in (done, live)] == [
        ("digits/done", "finished"),
        ("digits/live", "running"),
    ]
    assert str(points(done, "x")) == "[(0, 0.5), (1, nan), (2, inf), (3, -inf)]"
    with plotcast.Subscriber(DATABASE) as subscriber:

        def steps(board):
            return [step for step, _ in contents(board).get(("digits/live", "x"), ())]

        poll_until(subscriber, lambda board: len(steps(board)) > 100, 100)
        Path("stop").touch()
        last = int(job.stdout.readline())
        finish(job)
        poll_until(subscriber, lambda board: steps(board) == list(range(last + 1)))
    assert [(run.id, run.outcome) for run in plotcast.runs(".")] == [
        (done.id, "finished"),
        (live.id, "finished"),
    ]


def run_row(name, status="FINISHED", milliseconds=10**12):
    return "runs", (name, name, status, milliseconds, "active", 1)


def metric(run, step, value, milliseconds=10**12):
    return "metrics", ("x", value, milliseconds, run, step, 0)


def make(path=DATABASE):
    path.parent.mkdir(exist_ok=True)
    rows = [("experiments", (1, "e", "active")), run_row("a"), metric("a", 0, 5.0)]
    mlflow_database(path, [*rows, ("params", ("lr", "0.5", "a"))])
    return path


def execute(statement, path=DATABASE):
    with contextlib.closing(sqlite3.connect(path)) as database, database:
        database.execute(statement)


@pytest.mark.parametrize("mode", ["delete", "wal"])
@pytest.mark.parametrize("folder", ["logs", "a?mode=rw#b %41 é'\n", os.fsdecode(b"\xff")])
def test_reading_leaves_the_folder_as_it_was_whatever_its_name(folder, mode):
    path = make(Path(folder, "mlflow.db"))
    execute(f"PRAGMA journal_mode = {mode}", path)
    before = path.read_bytes()
    (only,) = plotcast.runs(Path(folder))
    assert (only.name, only.config, points(only, "x")) == ("e/a", {"lr": 0.5}, [(0, 5)])
    assert (os.listdir(folder), path.read_bytes()) == (["mlflow.db"], before)


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["delete", "wal"])
def test_a_read_only_folder_will_do(lab, mode):
    execute(f"PRAGMA journal_mode = {mode}", make(Path("logs/mlflow.db")))
    locked = 'mount --bind logs logs && mount -o remount,ro,bind logs && exec "$@"'
    job = python("print(plotcast.runs('logs')[0].summary, os.access('logs', os.W_OK))")
    assert (
        succeed(["unshare", "-Urm", "sh", "-c", locked, "sh", *job]).stdout == "{'x': 5.0} False\n"
    )


def test_rows_that_are_only_in_the_write_ahead_log_are_read():
    execute("PRAGMA journal_mode = wal", make())
    with contextlib.closing(sqlite3.connect(DATABASE)) as writer:
        for step in (1, 2):
            with writer:
                writer.execute("INSERT INTO metrics VALUES ('x', 1, 0, 'a', ?, 0)", (step,))
            assert len(points(plotcast.runs(DATABASE)[0], "x")) == step + 1


@pytest.mark.parametrize(
    "change",
    [
        "UPDATE metrics SET value = 6 WHERE run_uuid = 'a'",
        "UPDATE params SET value = '0.25'",
        "UPDATE runs SET status = 'FAILED'",
        "UPDATE experiments SET name = 'f'",
    ],
)
def test_a_runs_cache_entry_follows_its_own_content_alone(change):
    def key():
        return key_of(logs_at("mlflow.db")[0])

    make()
    before = key()
    mlflow_database(DATABASE, [run_row("b"), metric("b", 0, 1.0)])
    assert key() == before
    execute(change)
    assert key() != before


def test_a_viewer_goes_on_from_the_cache_and_finds_new_runs():
    with plotcast.Subscriber(make()) as subscriber:
        shows(subscriber, {("e/a", "x"): [(0, 5)]})
        mlflow_database(DATABASE, [metric("a", 1, 6.0), run_row("b"), metric("b", 0, 1.0)])
        shows(subscriber, {("e/a", "x"): [(0, 5), (1, 6)], ("e/b", "x"): [(0, 1)]})


def test_only_a_run_that_an_open_process_may_have_logged_is_running(start):
    now = round(time.time() * 1000)
    ages = {"killed": 3_600_000, "before-the-ui": 60_000, "live": -1000}
    mlflow_database(make(), [run_row(name, "RUNNING", now - age) for name, age in ages.items()])
    start(python("f = open('mlflow.db', 'r+b'); print(flush=True); input()")).stdout.readline()
    mlflow_database(DATABASE, [metric("live", 0, 1.0, round(time.time() * 1000))])
    outcomes = [run.outcome for run in plotcast.runs(DATABASE)]
    assert outcomes == ["finished", "unknown", "unknown", "running"]


def test_a_plain_name_is_a_source_and_its_runs_can_be_edited_but_not_deleted():
    make(Path("other.sqlite"))
    assert "e/a" in invoke("runs", "other.sqlite")
    command("edit", "e/a", "--in", "other.sqlite", "--tag", "best")
    assert plotcast.runs("other.sqlite")[0].tags == ["best"]
    assert "another tool's log" in command("delete", "e/a", "--in", "other.sqlite", status=1).stderr


def test_a_row_without_a_number_fails_a_check_and_costs_no_other(caplog):
    mlflow_database(make(), [metric("a", 1, "high"), metric("a", 2, math.pi)])
    assert points(plotcast.runs(DATABASE)[0], "x") == [(0, 5), (2, math.pi)]
    command("check", "mlflow.db", "--check", "max(x) < 9", status=1)
    assert "has 1 metric without numbers" in caplog.text


@pytest.mark.parametrize(
    ("content", "cause"), [(b"", "has no runs"), (b"step,x\n" * 99, "file is not a database")]
)
def test_a_file_without_runs_is_refused_with_the_cause(content, cause):
    DATABASE.write_bytes(content)
    with pytest.raises(plotcast.RecordingError, match=f"mlflow.db .*{cause}"):
        plotcast.load(DATABASE)
