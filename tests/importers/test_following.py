"""A viewer shows a log as it grows, and ends with what reading the whole of it gives."""

import contextlib
import random
import sys
import time
from pathlib import Path

import pytest
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

import plotcast
from fuzzing.log_files import wandb_file, wandb_row
from plotcast.analysis.diagnosis.health import assess
from plotcast.importers import following
from plotcast.importers.conversion import Conversion
from plotcast.importers.importer import with_imports
from plotcast.importers.logs import LogFile
from plotcast.importers.search import log_in_file
from plotcast.recordings.read.gaps import Gaps
from tests.cli.running import BRIEF_VIEW
from tests.support import poll_until, python, summary_of, tell, wait_until

APPEND = """
    with open("logs/metrics.csv", "a") as file:
        for line in sys.stdin:
            file.write(line.rstrip("\\n").replace("/", "\\n"))
            file.flush()
            print(flush=True)
"""


@pytest.fixture(autouse=True)
def logs(monkeypatch):
    monkeypatch.setattr(following, "_LOOK_SECONDS", 0.05)
    Path("logs").mkdir()


def contents(board):
    found = {}
    for run in board.runs():
        for name in board.names(run=run):
            series = board.series(name, run=run)
            if len(series):
                found[run, name] = list(
                    zip(series.steps.tolist(), series.values.tolist(), strict=True)
                )
    return found


def shows(sub, expected):
    poll_until(sub, lambda board: contents(board) == expected)


def append(path, data):
    with open(path, "ab") as file:
        file.write(data if isinstance(data, bytes) else data.encode())


def events(steps):
    with open("scratch", "wb") as file:
        for step in steps:
            value = Summary.Value(tag="loss", simple_value=step)
            event = Event(wall_time=1e9 + step, step=step, summary=Summary(value=[value]))
            RecordWriter(file).write(event.SerializeToString())
    return Path("scratch").read_bytes()


def write(process, text):
    tell(process, text)
    process.stdout.readline()


def test_a_job_that_holds_its_log_open_is_running_until_it_ends(start):
    job = start(python(APPEND))
    write(job, "step,loss/1,5/2,6/3,0.1")
    (run,) = plotcast.runs("logs")
    assert (run.outcome, run.load().series("loss").steps.tolist()) == ("running", [1, 2])
    with plotcast.Subscriber(Path("logs")) as sub:
        shows(sub, {("logs", "loss"): [(1, 5), (2, 6)]})
        assert [each.condition for each in assess(sub._catalog, [], time.time())] == ["live"]
        write(job, "25/4,8")
        shows(sub, {("logs", "loss"): [(1, 5), (2, 6), (3, 0.125)]})
        assert len(plotcast.load("logs").series("loss")) == 3
        job.communicate()
        shows(sub, {("logs", "loss"): [(1, 5), (2, 6), (3, 0.125), (4, 8)]})
        poll_until(sub, lambda _: assess(sub._catalog, [], time.time())[0].condition == "ended")
    (after,) = plotcast.runs("logs")
    assert (after.id, after.outcome) == (run.id, "unknown")


def test_a_check_waits_for_the_job_and_sees_its_last_value(start):
    job = start(python(APPEND))
    write(job, "step,loss/1,5/2,6/")
    check = ["logs", "--headless", "--out", "out", "--check", "max(loss) < 7"]
    viewer = start([*BRIEF_VIEW, *check])
    wait_until(Path("out/summary.json").exists)
    write(job, "3,9/")
    job.communicate()
    viewer.communicate(timeout=60)
    assert (viewer.returncode, summary_of("out")["plots"]["loss"]["workers"][0]["count"]) == (1, 3)


def test_event_files_go_on_from_the_cache_and_after_a_pause(monkeypatch, caplog):
    monkeypatch.setattr(following, "QUIET_SECONDS", 0.1)
    monkeypatch.setattr(following, "_PAUSES", 0)
    path = "logs/events.out.tfevents.1.elsewhere"
    append(path, events([1, 2]))
    with plotcast.Subscriber(Path("logs")) as sub:
        for last in (2, 4, 6):
            shows(sub, {("logs", "loss"): [(step, step) for step in range(1, last + 1)]})
            poll_until(sub, lambda _: assess(sub._catalog, [], time.time())[0].condition == "ended")
            append(path, events([last + 1, last + 2]))
        assert (sub.board.workers(), sub.board.missing("loss")) == (["0"], 0)
    assert not caplog.messages


def test_logs_that_appear_later_are_shown_with_their_configs():
    with plotcast.Subscriber(Path("logs")) as sub:
        Path("logs/a").mkdir()
        append("logs/a/metrics.csv", "step,loss\n")
        append("logs/a/hparams.yaml", "lr: 0.5\n")
        append("logs/a/metrics.csv", "1,5\n")
        shows(sub, {("a", "loss"): [(1, 5)]})
        poll_until(
            sub, lambda board: sub._catalog.runs.config(board.status().run_id) == {"lr": 0.5}
        )


@pytest.mark.parametrize("has_grown", [False, True])
def test_a_log_that_is_written_anew_replaces_what_it_had(has_grown):
    append(path := Path("logs/metrics.csv"), "step,a\n1,5\n2,6\n")
    with plotcast.Subscriber(Path("logs")) as sub:
        shows(sub, {("logs", "a"): [(1, 5), (2, 6)]})
        if has_grown:
            append(path, "3,7\n")
            shows(sub, {("logs", "a"): [(1, 5), (2, 6), (3, 7)]})
        path.write_text("step,b\n1,0\n2,1\n3,2\n4,3\n")
        shows(sub, {("logs", "b"): [(1, 0), (2, 1), (3, 2), (4, 3)]})


def random_table(chance):
    is_json, has_seeds = chance.random() < 0.4, chance.random() < 0.3
    lines = [] if is_json else ["step;seed;a;b" if has_seeds else "step;a;b"]
    for seed in range(1 + has_seeds):
        for step in range(1, 9):
            cells = {"step": step} | ({"seed": seed} if has_seeds else {})
            choices = ["1.250", "2", "3"] + ["0,5"] * (step > 4)
            cells |= {"a": chance.choice(choices) if is_json or step < 8 else "0,5"}
            cells |= {"b": chance.choice(["", "7"]) if step > 3 else ""}
            pairs = ", ".join(f'"{key}": "{cell}"' for key, cell in cells.items() if cell != "")
            lines.append(f"{{{pairs}}}" if is_json else ";".join(map(str, cells.values())))
    return "t.jsonl" if is_json else "t.csv", "\n".join(lines).encode()


@pytest.mark.parametrize("seed", range(40))
def test_a_log_that_is_read_in_pieces_gives_what_the_whole_does(seed):
    chance = random.Random(seed)
    name, data = random_table(chance) if seed % 4 else ("tfevents", events(range(20)))
    conversion, cuts = Conversion("out"), sorted(chance.sample(range(1, len(data)), 8))
    for low, high in zip([0, *cuts], [*cuts, len(data)], strict=True):
        append(name, data[low:high])
        try:
            conversion.advance(log_in_file(name), is_growing=True)
        except plotcast.RecordingError as error:  # until a later row shows the decimal mark
            assert "may be a fraction or thousands" in str(error)  # noqa: PT017
    conversion.advance(log_in_file(name), is_growing=False)
    conversion.output.close()
    assert contents(plotcast.load("out")) == contents(plotcast.load(name))


@pytest.mark.parametrize("name", ["t.csv", "t.jsonl"])
def test_only_what_is_new_is_read(monkeypatch, name):
    row = "{0},0.5\n" if name == "t.csv" else '{{"step": {0}, "a": 0.5}}\n'
    append(name, "step,a\n" * (name == "t.csv") + "".join(map(row.format, range(1000))))
    conversion, sizes, read = Conversion("out"), [], LogFile.read
    conversion.advance(log_in_file(name), is_growing=True)
    monkeypatch.setattr(LogFile, "read", lambda *a: sizes.append(len(got := read(*a))) or got)
    for step in range(1000, 1003):
        append(name, row.format(step))
        conversion.advance(log_in_file(name), is_growing=True)
    conversion.output.close()
    assert sizes == [len(row.format(1000))] * 3
    assert plotcast.load("out").series("a").steps.tolist() == list(range(1003))


def test_a_value_that_is_lost_later_is_told_with_its_line(caplog):
    append("logs/metrics.csv", "step,a\n1,5\n2,6\n")
    with plotcast.Subscriber(Path("logs")) as sub:
        append("logs/metrics.csv", "3,7\n")
        shows(sub, {("logs", "a"): [(1, 5), (2, 6), (3, 7)]})
        append("logs/metrics.csv", "4,#DIV/0!\n")
        wait_until(lambda: "'#DIV/0!' under 'a' in line 5" in caplog.text)


@pytest.mark.frameworks
def test_pytorchs_own_writer_is_seen_to_run(start):
    code = """
from torch.utils.tensorboard import SummaryWriter
writer = SummaryWriter("logs")
for step, _ in enumerate(__import__("sys").stdin):
    writer.add_scalars("loss", {"train": step}, step)
    writer.flush()
    print(flush=True)
"""
    write(job := start([sys.executable, "-c", code]), "")
    assert [each.outcome for each in plotcast.runs("logs")] == ["running"]
    with plotcast.Subscriber(Path("logs")) as sub:
        write(job, "")
        shows(sub, {("logs", "loss/train"): [(0, 0), (1, 1)]})
        job.communicate()
        poll_until(sub, lambda _: assess(sub._catalog, [], time.time())[0].condition == "ended")


def test_a_log_that_is_deleted_ends_and_keeps_what_was_shown(monkeypatch, caplog):
    with plotcast.Subscriber(Path("logs")) as sub:
        append("logs/metrics.csv", "step,a\n1,5\n")
        shows(sub, {("logs", "a"): [(1, 5)]})
        Path("logs/metrics.csv").unlink()
        monkeypatch.setattr(following, "QUIET_SECONDS", 0.1)
        poll_until(sub, lambda board: board.status().state == "finished")
        assert (contents(sub.board), caplog.messages) == ({("logs", "a"): [(1, 5)]}, [])


def test_a_loss_is_withdrawn_once_the_log_is_mended():
    append(path := Path("logs/metrics.csv"), "step,a\n1,5\n2,6\n")
    with_imports(["logs"], gaps=(gaps := Gaps()), watch=(watch := following.LogWatch()))
    with contextlib.closing(watch):
        watch.start()
        append(path, "3,#DIV/0!\n")
        wait_until(lambda: gaps.paths)
        path.write_text("step,a\n1,5\n2,6\n3,7\n4,8\n5,9\n6,10\n")
        wait_until(lambda: not gaps.paths)


def test_texts_that_are_written_anew_at_the_same_steps_replace_the_old():
    conversion, path = Conversion("out"), Path("logs/run-20240101_120000-abc/run-abc.wandb")
    path.parent.mkdir()
    for words in ("before", "and afterwards"):
        path.write_bytes(wandb_file([{"run": {"run_id": "abc"}}, wandb_row(0, 1e9, said=words)]))
        conversion.advance(log_in_file(str(path)), is_growing=True)
    conversion.output.close()
    assert [text.text for text in plotcast.load("out").history("said")] == ["and afterwards"]
