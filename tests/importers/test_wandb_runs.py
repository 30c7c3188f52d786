"""W&B's run folders open as runs: finished, resumed, damaged or still growing."""

import math
import os
import random
import sys
from pathlib import Path

import pytest

import plotcast
from fuzzing.log_files import wandb_file, wandb_items, wandb_row
from plotcast.importers.conversion import Conversion
from plotcast.importers.search import logs_at
from plotcast.store.output import END_BYTES, START_BYTES
from tests.cli.running import command, invoke
from tests.importers.test_tools import points
from tests.integrations.conftest import finish
from tests.support import poll_until, python, run, succeed, tell, wait_until

PROGRAM = Path(__file__).parent / "programs" / "log_to_wandb.py"
OFFLINE = {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false", "HOME": "."}
EXIT = {"exit": {"exit_code": 0}}


@pytest.fixture
def job(lab):
    """Starts a function of the program, on a host that has only loopback."""
    host = lab.host("localhost", networks=())
    return lambda name: host.start([sys.executable, PROGRAM, name], **OFFLINE)


@pytest.mark.frameworks
@pytest.mark.timeout(300)
class TestRealWandb:
    def test_a_run_has_its_values_config_summary_outcome_and_output(self, job, caplog):
        finish(job("everything"), 250)
        (only,) = plotcast.runs("logs")
        assert (only.name, only.outcome, only.tags) == ("renamed", "finished", ["a"])
        config = {"lr": 0.25, "model": {"depth": 2}, "api_key": "***"}
        assert only.config == config | {"wandb_run": {"group": "g"}}
        assert points(only, "loss") == [(0, 1), (1, 0.5), (2, 1 / 3)]
        assert str(points(only, "odd")) == "[(0, nan), (1, inf), (2, -inf)]"
        assert only.summary.items() >= {"best": 7, "val/acc": 0.75, "val/acc/max": 0.75}.items()
        assert ("gone" in only.summary, only.summary["loss"]) == (False, 1 / 3)
        board = only.load()
        (weights,), (said,), (long,) = map(board.history, ("weights", "said", "long"))
        assert (weights.step, list(weights.counts), list(weights.edges)) == (10, [3, 1], [0, 2, 4])
        assert (said.text, long.text) == ("***", "x" * 100_000)
        assert invoke("logs", "--in", "logs").splitlines() == ["the password is ***", "bar 2"]
        assert {text.partition(".wandb ")[2] for text in caplog.messages} == {
            "has media or lists, which are left out: 'picture'"
        }

    def test_a_huge_summary_and_an_invalid_histogram_cost_nothing_else(self, job, caplog):
        finish(job("awkward"), 250)
        (only,) = plotcast.runs("logs")
        assert (only.summary["best"], only.summary["x/max"]) == (7, 9)
        assert points(only, "x") == [(1, 9), (2, 1)]
        assert {text.partition(".wandb ")[2].partition(":")[0] for text in caplog.messages} == {
            "has invalid histograms, which are left out",
            "has a summary of over 262,144 bytes, which leaves out",
        }

    def test_a_resumed_run_is_one_run_by_whichever_folder_it_is_named(self, job):
        finish(job("resumed"), 250)
        counted, given = plotcast.runs("logs")
        assert points(counted, "x") == [(0, 0), (1, 0), (2, 0), (3, 1), (4, 1), (5, 1)]
        assert points(given, "x") == [(0, 0), (1, 0), (2, 1), (3, 1), (4, 1)]
        assert (given.name, given.outcome, given.workers) == ("given", "finished", ["0"])
        assert given.output().splitlines() == ["attempt 0", "attempt 1"]
        for folder in (Path("logs/wandb/latest-run"), *Path("logs/wandb").glob("*-given*")):
            assert [(r.id, points(r, "x")) for r in plotcast.runs(folder)] == [
                (given.id, points(given, "x"))
            ]

    def test_a_run_says_how_it_ended(self, job):
        for name in ("crash", "ctrl_c"):
            job(name).communicate(timeout=120)
        assert [found.outcome for found in plotcast.runs("logs")] == ["failed", "interrupted"]
        said = command("why", "logs", status=1).stdout
        assert "in crash, log_to_wandb.py:" in said
        assert "ValueError: no such layer" in said

    def test_a_rank_that_logs_nothing_does_not_hide_a_crash(self, job):
        job("two_ranks").communicate(timeout=250)
        (idle,) = Path("idle/wandb").glob("offline-run-*")
        idle.rename("logs/wandb/offline-run-29990101_000000-ranks")
        (only,) = plotcast.runs("logs")
        assert (only.outcome, points(only, "x")) == ("failed", [(0, 0), (1, 1)])
        assert "no such layer" in only.error.text

    def test_a_viewer_follows_a_run_to_its_end(self, job):
        tell(process := job("growing"), "go")
        wait_until(lambda: any(p.stat().st_size > 7 for p in Path().glob("logs/*/*/*.wandb")), 120)
        (running,) = plotcast.runs("logs")
        assert (running.name, running.outcome) == ("growing", "running")
        with plotcast.Subscriber(Path("logs")) as subscriber:
            tell(process, "go")
            poll_until(subscriber, lambda b: b.names() and len(b.series("x")) > 1000)
            finish(process)
            poll_until(subscriber, lambda b: b.series("x").steps.tolist() == list(range(2000)))
        assert [(r.id, r.outcome) for r in plotcast.runs("logs")] == [(running.id, "finished")]


def save(*records, second=0, project="p", **settings):
    """Writes one process's file of the run `abc`, and returns its path."""
    begun = {"run_id": "abc", "project": project, "start_time": {"seconds": 10**9 + second}}
    path = Path(f"logs/wandb/run-20240101_1200{second:02}-abc/run-abc.wandb")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(wandb_file([{"run": begun | settings}, *records]))
    return path


def rows(steps, value, second=0):
    return [wandb_row(step, 1e9 + second + n, x=value) for n, step in enumerate(steps)]


def printed(text):
    return {"output_raw": {"line": text, "timestamp": {"seconds": 10**9}}}


def test_an_online_resume_replaces_what_the_server_never_got():
    save(*rows(range(5), 0))
    save(*rows(range(3, 6), 1, second=20), EXIT, second=20)
    (only,) = plotcast.runs("logs")
    assert points(only, "x") == [(0, 0), (1, 0), (2, 0), (3, 1), (4, 1), (5, 1)]
    assert (only.name, only.outcome) == ("abc", "finished")


@pytest.mark.parametrize("count", [10, 600])
def test_a_resume_replaces_the_redone_steps_of_any_number_of_names(count):
    names = [f"{number:0500}" for number in range(count)]  # 600 are more than an attribute holds.
    for attempt, second in enumerate((0, 20)):
        values = dict.fromkeys(names, attempt)
        save(*(wandb_row(attempt + n, 1e9 + second + n, **values) for n in range(3)), second=second)
    board = plotcast.load("logs")
    found = [(s.steps.tolist(), s.values.tolist()) for s in map(board.series, names)]
    assert found == [([0, 1, 2, 3], [0, 1, 1, 1])] * count


def test_processes_that_log_at_once_are_workers_and_projects_are_runs():
    save(*rows(range(5), 0), EXIT)
    save(*rows(range(5), 1, second=1), EXIT, second=1)
    save(*rows(range(5), 2, second=30), EXIT, second=30, project="other")
    together, other = plotcast.runs("logs")
    assert [points(together, "x", worker=n) for n in (0, 1)] == [
        [(step, n) for step in range(5)] for n in (0, 1)
    ]
    assert points(other, "x") == [(step, 2) for step in range(5)]


def test_define_metric_gives_the_axis_and_a_summary_over_all_resumes():
    defined = {"metric": {"glob_name": "*", "step_metric": "step", "summary": {"max": True}}}
    first = [wandb_row(n, 1e9 + n, x=x) for n, x in enumerate((math.nan, 9, 2))]
    save(defined, *first, EXIT)
    of_one_process = {"summary": {"update": wandb_items({"x": {"max": 3}})}}
    last = {"history": {"item": wandb_items({"_step": 3, "_timestamp": 2e9, "x": 3, "step": 70})}}
    save(defined, last, of_one_process, EXIT, second=20)
    (only,) = plotcast.runs("logs")
    assert (only.summary["x"], only.summary["x/max"]) == (9, 9)
    assert points(only, "step (logged)") == [(3, 70)]
    assert only.load()._catalog.styles["*"].x == "step (logged)"


@pytest.mark.parametrize(
    ("end", "outcome"),
    [
        ({"exit_code": 3}, "failed"),
        ({"exit_code": 255}, "interrupted"),
        ({"exit_code": 143}, "interrupted"),
        ({"not_complete": True}, "unknown"),
    ],
)
def test_the_exit_code_gives_the_outcome(end, outcome):
    save(*rows([0], 1), {"exit": end})
    assert [found.outcome for found in plotcast.runs("logs")] == [outcome]


@pytest.mark.parametrize(
    ("first", "steps", "second", "end", "outcome"),
    [
        ({"exit_code": 1}, 0, 1, {"exit_code": 0}, "failed"),
        ({"exit_code": 0}, 0, 1, {"exit_code": 1}, "failed"),
        (None, 0, 1, {"exit_code": 0}, "unknown"),
        ({"exit_code": 1}, 0, 50, {"exit_code": 0}, "finished"),
        ({"exit_code": 0}, 0, 1, {"not_complete": True}, "finished"),
        ({"exit_code": 0}, 9, 1, {"not_complete": True}, "finished"),
        ({"exit_code": 1}, 9, 50, {"not_complete": True}, "failed"),
    ],
)
def test_an_idle_rank_or_an_incomplete_exit_hides_no_outcome(first, steps, second, end, outcome):
    save(*rows(range(30), 1), *([{"exit": first}] if first else []))
    save(*rows(range(steps), 2, second), {"exit": end}, second=second)
    assert [found.outcome for found in plotcast.runs("logs")] == [outcome]


@pytest.mark.parametrize(("second", "outcome"), [(1, "failed"), (50, "finished")])
def test_an_idle_rank_that_began_first_fails_the_run_unless_it_was_restarted(second, outcome):
    save({"stats": {"timestamp": {"seconds": 10**9 + 20}}}, {"exit": {"exit_code": 1}})
    save(*rows(range(30), 1, second), EXIT, second=second)
    assert [found.outcome for found in plotcast.runs("logs")] == [outcome]


def test_an_idle_rank_does_not_make_one_worker_of_two_that_log():
    save(*rows(range(30), 1), {"exit": {"exit_code": 1}})
    save(EXIT, second=1)
    save(*rows(range(30), 2, second=2), EXIT, second=2)
    assert [(r.outcome, r.workers) for r in plotcast.runs("logs")] == [("failed", ["0", "1"])]


def test_a_traceback_from_long_before_the_end_is_not_blamed():
    handled = 'Traceback (most recent call last):\n  File "a.py", line 1, in f\nOSError: retried\n'
    save(printed(handled), *rows([0], 1, second=60), {"exit": {"exit_code": 3}})
    said = command("why", "logs", status=1).stdout
    assert ("exit status 3" in said, "retried" in said) == (True, False)


@pytest.mark.parametrize(("seconds", "is_blamed"), [(20, True), (600, False)])
def test_a_sample_of_the_system_soon_after_a_traceback_does_not_hide_it(seconds, is_blamed):
    raised = 'Traceback (most recent call last):\n  File "a.py", line 1, in f\nOSError: no data\n'
    sample = {"stats": {"timestamp": {"seconds": 10**9 + seconds}}}
    save(printed(raised), sample, {"exit": {"exit_code": 1}})
    assert ("no data" in plotcast.runs("logs")[0].error.text) == is_blamed


def test_secrets_of_the_command_are_masked_in_the_output_too():
    secret = "correct-horse-9-battery"
    started = {"environment": {"program": "train.py", "args": ["--password", secret]}}
    save(printed(secret[:9]), printed(secret[9:] + "\n"), started, EXIT)
    (only,) = plotcast.runs("logs")
    assert (only.output().strip(), secret in only.provenance["command"]) == ("***", False)


@pytest.mark.slow
def test_of_a_flood_of_output_the_start_and_the_end_are_kept():
    lines = [f"{number:099}" for number in range(60_000)]
    save(*(printed(line + "\n") for line in lines), EXIT)
    kept = plotcast.runs("logs")[0].output().splitlines()
    (cut,) = (number for number, line in enumerate(kept) if "left out" in line)
    assert (kept[:cut], kept[cut + 1 :]) == (lines[:cut], lines[cut + 1 - len(kept) :])
    assert (cut * 120 > START_BYTES, (len(kept) - cut) * 120 > END_BYTES) == (True, True)


def test_damage_costs_one_block_and_fails_a_check(caplog):
    path = save(*rows(range(2000), 1), EXIT)
    data = bytearray(path.read_bytes())
    data[40_000] ^= 1
    path.write_bytes(data)
    steps = [step for step, _ in points(plotcast.runs("logs")[0], "x")]
    assert (steps[0], steps[-1], 1400 < len(steps) < 2000) == (0, 1999, True)
    command("check", "logs", "--check", "max(x) < 2", status=1)
    assert "is damaged" in caplog.text


@pytest.mark.parametrize("size", [0, 7, 32768])
def test_a_killed_job_is_a_run_with_what_was_saved(size, caplog):
    os.truncate(save(*rows(range(2000), 1), EXIT), size)
    (only,) = plotcast.runs("logs")
    assert (only.outcome, "x" in only.summary) == ("unknown", size > 7)
    assert "breaks off, so it may lack values" in caplog.text


def test_another_kind_of_file_is_refused():
    save().write_text("step,loss\n1,2\n")
    with pytest.raises(plotcast.RecordingError, match="is not in the format of W&B's files"):
        plotcast.load("logs")


@pytest.mark.parametrize("seed", range(3))
def test_reading_as_it_grows_gives_what_reading_it_all_does(seed):
    chance, conversion = random.Random(seed), Conversion("followed")
    Path("followed").mkdir()
    for second in (0, 50):
        records = [wandb_row(n, 1e9 + second + n / 20, x=chance.random()) for n in range(300)]
        records += [printed(chance.choice(["a" * 999, "\n", "b\n", "\rc"])) for _ in range(300)]
        data = save(*records, EXIT, second=second, display_name="named").read_bytes()
        for size in (0, 7, *sorted(chance.sample(range(7, len(data)), 6)), len(data)):
            save(second=second).write_bytes(data[:size])
            conversion.advance(*logs_at("logs"), is_growing=True)
    conversion.advance(*logs_at("logs"), is_growing=False)
    (followed,), (whole,) = plotcast.runs("followed"), plotcast.runs("logs")
    assert [step for step, _ in points(whole, "x")] == list(range(600))
    facts = [(r.id, r.name, r.outcome, points(r, "x"), r.output()) for r in (followed, whole)]
    assert facts[0] == facts[1]


@pytest.mark.slow
def test_reading_starts_no_process_and_opens_no_socket():
    save(*rows([0], 1), EXIT)
    job = """
        seen = []
        watched = ("subprocess.", "os.exec", "os.fork", "os.posix_spawn", "socket.")
        sys.addaudithook(lambda event, _: event.startswith(watched) and seen.append(event))
        print(len(plotcast.load("logs").series("x")), "wandb" in sys.modules, seen)
    """
    assert succeed(python(job)).stdout == "1 True []\n"


@pytest.mark.slow
def test_without_wandb_the_message_says_what_to_install():
    """Python then takes the folder of runs for the package."""
    save(*rows([0], 1), EXIT)
    job = """
        from importlib.machinery import PathFinder

        class Uninstalled:
            def find_spec(name, path, target=None):
                return PathFinder.find_spec(name, ["logs"]) if name == "wandb" else None

        sys.meta_path.insert(0, Uninstalled)
        plotcast.load("logs")
    """
    assert "is a W&B run, which needs: pip install wandb\n" in run(python(job)).stderr
