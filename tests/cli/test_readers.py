"""A command that could not read all that it was asked about fails, and names what it left out."""

import json
import os
import shutil
from pathlib import Path

import pytest

import plotcast
from plotcast.limits import Limits
from plotcast.recordings.compaction import compact
from plotcast.recordings.read import finding
from plotcast.recordings.read.overview import read_overview
from plotcast.sources.archive import Archive
from plotcast.sources.loader import Loader
from plotcast.support.locks import LockFile
from plotcast.transport.local.discovery import PublisherEntry, Registry
from tests.cli.running import command
from tests.recordings.samples import FIXTURE, cut, damage, log, publishing, view
from tests.support import PLOTCAST, python, run, summary_of, wait_until

FORMS = ([], ["--json"], ["--csv"], ["--group-by", "name"], ["--columns", "name"])
CRASH = "pub = plotcast.Publisher('crash'{}); pub.scalar('x', 1); raise KeyError('boom')"


def file_of(name):
    (path,) = Path().rglob(f"{name}-*.plotcast")
    return path


def shorten(path):
    os.truncate(path, 30)


def save(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


@pytest.mark.parametrize(
    ("fault", "said"), [(cut, "cut short"), (shorten, "breaks off"), (damage, "is lost")]
)
def test_a_table_whose_best_run_is_not_whole_fails_in_every_form(fault, said, caplog):
    log("best", [1, 9])
    for number in range(12):
        log("worse", [number / 10], config={"number": number})
    fault(file_of("best"))
    for form in FORMS:
        result = command("runs", "--sort", "-max(x)", *form, status=1)
        assert ("worse" in result.stdout, said in result.stderr) == (True, True)
    caplog.clear()
    plotcast.runs(sort="-max(x)")
    assert said in caplog.text
    caplog.clear()
    plotcast.load("plotcast-runs")
    assert said in caplog.text
    assert said in command("why", "worse" if fault is shorten else "best", status=2).stderr


def test_a_run_that_is_live_or_was_killed_and_recovered_is_no_failure():
    run(python("plotcast.Publisher('killed').scalar('x', 1); os.kill(os.getpid(), 9)"))
    with plotcast.Publisher("live") as pub:
        pub.scalar("x", 2)
        assert pub.flush(30)
        rows = json.loads(command("runs", "--sort", "max(x)", "--json").stdout)
    assert [(row["outcome"], row["summary"]) for row in rows] == [
        ("killed", {"x": 1}),
        ("running", {"x": 2}),
    ]


def test_a_copy_of_a_live_run_is_called_that():
    os.mkdir("copy")
    with publishing("live") as pub:
        pub.scalar("x", 2)
        assert pub.flush(30)
        shutil.copy(file_of("live"), "copy")  # The drafts of its code come and go meanwhile.
    assert "a copy that was made before the job ended" in command("runs", "copy", status=1).stderr


def test_a_cut_run_counts_only_where_it_might_have_matched():
    log("cut", config={"lr": 1})
    log("sound", [5], config={"lr": 2})
    cut(file_of("cut"))
    for words in (["runs"], ["check", "--check", "finite(x)"], ["export", "--out", "x.json"]):
        command(*words, "--where", "config.lr == 2")
        assert "cut short" in command(*words, "--where", "max(x) > 2", status=1).output


def test_a_viewer_fails_for_a_recording_that_it_was_asked_for_and_could_not_read():
    for folder in ("sound", "cut", "foreign"):
        log(folder, record=folder)
    cut(file_of("cut"))
    save("foreign/other.plotcast", "text")
    for folder, status in (("sound", 0), ("cut", 1), ("foreign", 1)):
        view(f"./{folder}", "--headless", "--out", f"{folder}-out", status=status)
    assert summary_of("foreign-out")["runs"] == ["foreign"]


def test_a_name_is_not_trusted_while_a_namesake_cannot_be_read():
    log("job")
    shorten(broken := file_of("job"))
    kept, other = log("job"), log("other")
    for words in (["delete", "job", "--yes"], ["edit", "job", "--tag", "best"]):
        assert broken.name in command(*words, status=1).stderr
    assert [(run.id, run.tags) for run in plotcast.runs()] == [(kept, []), (other, [])]
    command("delete", "other", "--yes")
    command("edit", kept, "--tag", "best")
    assert "was left" in command("delete", kept, "--yes", status=1).stderr
    assert list(Path().rglob("*.plotcast")) == [broken]


def test_a_live_worker_whose_entry_cannot_be_read_is_named():
    lock = LockFile.create(path := Registry().path("later", PublisherEntry.suffix))
    with lock.file:
        lock.try_lock()
        lock.file.write(b'{"of": "a later release"}\n')
        for name in ("ls", "runs"):
            assert path in command(name, status=1).stderr
    command("ls")


def after(monkeypatch, owner, name, action):
    """Has `action` happen once, when that function has returned."""
    function, pending = getattr(owner, name), [action]

    def wrapped(*arguments, **options):
        result = function(*arguments, **options)
        if pending:
            pending.pop()()
        return result

    monkeypatch.setattr(owner, name, wrapped)


MOMENTS = [(finding, "files_under"), (Archive, "__init__"), (Loader, "_inspect")]


@pytest.mark.parametrize("moment", MOMENTS, ids=lambda moment: moment[1])
@pytest.mark.parametrize("is_sealed", [True, False])
class TestAFileThatChangesAfterItWasListed:
    @pytest.fixture
    def other(self, is_sealed):
        log("kept", [1, 2], record="r")
        log("other", [3], record="r") if is_sealed else shutil.copy(FIXTURE, "r/other-0.plotcast")
        return file_of("other")

    def test_the_table_has_the_rest(self, other, moment, monkeypatch):
        after(monkeypatch, *moment, other.unlink)
        rows = json.loads(command("runs", "r", "--sort", "mean(x)", "--json").stdout)
        assert [(row["name"], row["summary"]) for row in rows] == [("kept", {"x": 2})]

    def test_a_board_has_the_rest(self, other, moment, monkeypatch):
        after(monkeypatch, *moment, other.unlink)
        assert plotcast.load("r").series("x", run="kept").values.tolist() == [1, 2]

    def test_an_export_fails_only_if_it_had_counted_on_it(self, other, moment, monkeypatch):
        after(monkeypatch, *moment, other.unlink)
        was_counted = moment[0] is not finding
        result = command("export", "r", "--out", "x.csv", status=int(was_counted))
        assert ("was deleted while it was read" in result.stderr) == was_counted
        assert Path("x.csv").read_text().count("kept,0,x") == 2

    def test_compacting_changes_nothing(self, other, moment, monkeypatch):
        command("export", "r", "--out", "before.csv")
        after(monkeypatch, *moment, lambda: compact(read_overview(str(other), Limits()), Limits()))
        command("export", "r", "--out", "after.csv")
        assert Path("after.csv").read_text() == Path("before.csv").read_text()


def test_readers_that_were_opened_before_a_deletion_say_so():
    log("kept")
    log("gone")
    table, recording = plotcast.runs(), plotcast.Recording("plotcast-runs")
    command("delete", "gone", "--yes")
    assert ([entry.run for entry in recording], recording.read("x").value) == (["kept"], 1)
    assert ["was deleted" in text for text in recording.damage] == [True]
    with pytest.raises(plotcast.RecordingError, match="has been deleted"):
        table[1].load()


@pytest.mark.slow
def test_tables_are_made_while_another_process_records_and_deletes(start):
    kept = log("kept")
    churn = start(
        python("""
        for _ in range(40):
            with plotcast.Publisher("brief") as pub:
                pub.scalar("x", 5)
            for name in os.listdir("plotcast-runs"):
                if name.startswith("brief-"):
                    os.unlink(f"plotcast-runs/{name}")
        """)
    )

    def has_ended():
        assert kept in [run.id for run in plotcast.runs("plotcast-runs", sort="mean(x)")]
        return churn.poll() is not None

    wait_until(has_ended, 90)
    assert churn.returncode == 0


def test_what_is_passed_over_is_named_and_fails_only_if_it_is_all_there_is(caplog):
    name, reason = "scores.csv", "needs a column such as `step`"
    save(f"logs/{name}", "loss,acc\n1,2\n")
    for words, status in (
        (["runs"], 1),
        (["why"], 2),
        (["check", "--strict"], 2),
        (["export", "--out", "x.csv"], 2),
    ):
        said = command(*words, "logs", status=status).stderr
        assert (f"logs/{name}" in said, reason in said) == (True, True)
    with pytest.raises(plotcast.RecordingError, match=reason):
        plotcast.load("logs")
    log(record="logs/ours")
    caplog.clear()
    command("check", "logs", "--strict")
    assert [f"logs/{name}" in message for message in caplog.messages] == [True]


def test_checks_and_exports_take_the_logs_beside_recordings_but_not_their_own_export(caplog):
    log("ours", record="logs/ours")
    save("logs/ours/same.csv", "step,x\n0,1\n")
    save("logs/theirs/metrics.csv", "step,x\n0,nan\n")
    assert "theirs" in command("check", "logs", "--check", "finite(x)", status=1).stdout
    assert "passed over logs/ours/same.csv" in caplog.text
    for _ in range(2):
        command("export", "logs", "--out", "logs/all.csv")
        rows = Path("logs/all.csv").read_text().splitlines()[1:]
        assert sorted(row.split(",")[0] for row in rows) == ["ours", "theirs"]


def test_a_config_that_cannot_be_read_fails_the_table():
    save("logs/metrics.csv", "step,x\n0,1\n")
    save("logs/hparams.yaml", "lr: [")
    assert "lacks the settings in hparams.yaml" in command("runs", "logs", status=1).stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "record"),
    [
        (["--out", "my out"], ""),
        (["--record", "../kept"], ""),
        (["--out", "out"], ", record='own'"),
    ],
    ids=["out", "record", "by the job"],
)
def test_the_commands_find_all_that_run_recorded_from_here(options, record, monkeypatch):
    Path("project").mkdir()
    monkeypatch.chdir("project")
    log("older")
    job = python(CRASH.format(record))
    for _ in range(2):
        # Not in this process, since `run` would adopt its orphans and end its other children.
        result = run([*PLOTCAST, "run", "--headless", *options, "--", *job])
        assert result.returncode == 1, result.stderr
    assert len(Path("plotcast-runs/.elsewhere").read_text().splitlines()) == 1
    os.rename("../project", "../moved")
    assert "KeyError" in command("why", status=1).stdout
    table = plotcast.runs()
    assert [each.outcome for each in table] == ["finished", "failed", "failed"]
    command("check", "--check", "finished", status=1)
    command("export", "--out", "x.csv")
    assert Path("x.csv").read_text().count("crash") == 2
    assert "of 3 recordings" in command("compact").stderr
    command("edit", table[1].id, "--name", "first")
    command("delete", "crash", "--yes")
    view(table[1].id, "--headless", "--out", "seen")
    assert ([each.name for each in plotcast.runs()], summary_of("seen")["runs"]) == (
        ["older", "first"],
        ["first"],
    )


def test_headless_files_of_an_earlier_run_go_and_the_users_own_stay():
    with publishing(record="old") as pub:
        pub.scalars({"x": 1, "Old name": 2})
    log(record="new")
    save("out/plots/mine.png", "")
    command("check", "old", "--strict", "--out", "out")
    assert (len(os.listdir("out/plots")), Path("out/checks.md").exists()) == (3, True)
    view("./new", "--headless", "--out", "out")
    assert sorted(os.listdir("out/plots")) == ["mine.png", "x.png"]
    assert not Path("out/checks.md").exists()
