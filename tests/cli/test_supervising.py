"""`status`, `wait` and `stop`."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import msgspec
import numpy as np
import psutil
import pytest

import plotcast
from plotcast.analysis.runs.progress import sparkline_of, trend_of
from plotcast.cli.supervision import stopping, waiting
from plotcast.sources.live import local_publishers
from tests.cli.running import command, complaint_of, invoke, result_of
from tests.recordings.samples import log, publishing
from tests.support import PATIENCE, PLOTCAST, poll_until, python, succeed, wait_until

TRAIN = """
    import signal, time
    {before}
    pub = plotcast.Publisher({name!r})
    for step in range(6000):
        pub.scalar("loss", 1 / (step + 1), step)
        if os.path.exists("end"):
            break
        time.sleep(0.02)
    {after}
"""


@pytest.fixture
def start():
    """Starts a job, and ends it after the test."""
    jobs = []

    def start(name="job", before="", after="", prefix=(), awaits=True):
        job = python(TRAIN.format(name=name, before=before, after=after))
        time.sleep(0.02)  # A process's start is known to 10 ms, and must be after earlier runs'.
        jobs.append(subprocess.Popen([*prefix, *job], stderr=subprocess.DEVNULL))
        wait_until(psutil.Process(jobs[-1].pid).cmdline)  # It is empty for a moment.
        if awaits:
            command("wait", name, "--until", "step > 2", "--timeout", PATIENCE)
        return jobs[-1]

    yield start
    Path("end").touch()
    for job in jobs:
        try:
            job.wait(PATIENCE)
        finally:
            job.kill()


def status(*words, verb="status", code=0):
    return json.loads(invoke(verb, *words, "--json", status=code))


def states(*words, **options):
    return {run["name"]: run["state"] for run in status(*words, **options)["runs"]}


def test_status_has_the_step_and_the_course_of_each_main_metric():
    with publishing("mnist") as pub:
        pub._core.expect_steps(200)
        for step in range(100):
            pub.scalars({"train/loss": 1 / (step + 1), "val/acc": min(step, 40) / 50}, step)
        pub.text("note", "no metric")
    (run,) = status()["runs"]
    assert (run["id"], run["state"], run["step"], run["total_steps"]) == (
        pub.id,
        "finished",
        99,
        200,
    )
    assert [list(metric.values()) for metric in run["metrics"]] == [
        ["val/acc", 0.8, 99, 0.8, 40, "flat", "▁▂▄▅▆▇██████████"],
        ["train/loss", 0.01, 99, 0.01, 99, "falling", "█▃▂▂▁▁▁▁▁▁▁▁▁▁▁▁"],
    ]
    head, accuracy, _ = invoke("status").splitlines()
    assert head.startswith(f"mnist {pub.id[:6]}: finished, step 99 of 200, ")
    assert accuracy.split() == [
        "val/acc",
        "0.8",
        "best",
        "0.8",
        "at",
        "40",
        "flat",
        "▁▂▄▅▆▇██████████",
    ]


def test_a_live_run_has_its_pace_and_the_time_left():
    with publishing("live") as pub:
        pub._core.expect_steps(1000)
        for step in range(101):
            pub._core.outbox.put_point("loss", step, 1.0, 1e9 + step / 4)
        assert pub.flush(PATIENCE)
        (run,) = status()["runs"]
        assert (run["state"], run["seconds_per_step"], run["seconds_left"]) == (
            "running",
            0.25,
            225,
        )
        assert "250 ms a step" in invoke("status")


def test_workers_count_by_their_mean():
    for worker, values in enumerate(([4, 1, 3], [2, 3, 5])):
        with publishing("job", id="one", worker=worker) as pub:
            for step, value in enumerate(values):
                pub.scalar("loss", value, step)
    (metric,) = status("job")["runs"][0]["metrics"]
    assert (metric["last"], metric["best"], metric["best_step"]) == (4, 2, 1)


@pytest.mark.slow
def test_status_fits_a_screen_and_text_stays_text():
    for number in range(9):
        with publishing(f"run{number}\x1b[2J") as pub:
            pub.scalars({f"layer{n}/{'long' * 50}\n": n for n in range(300)})
            pub.scalar("loss", np.nan if number == 0 else 1)
    for said in (invoke("status"), invoke("status", "plotcast-runs")):
        assert len(said.splitlines()) <= 24
        assert "\x1b" not in said
    assert "first had NaN" in said
    assert "and 3 more runs (3 finished)" in said
    assert status()["runs"][0]["more_metrics"] == 293
    assert (invoke("status", pub.id).count("best"), invoke("status", pub.id).count("highest")) == (
        1,
        7,
    )


@pytest.mark.parametrize(
    ("curve", "trend"),
    [
        (lambda steps, noise: 2 + noise, "flat"),
        (lambda steps, noise: 3 - steps / 400 + noise / 2, "falling"),
        (lambda steps, noise: abs(steps - 300) / 100 + noise / 2, "rising"),
        (lambda steps, noise: 2 - steps * 1e-6, "flat"),
        (lambda steps, noise: np.where(steps < 499, noise, np.inf), "not finite"),
    ],
)
def test_a_trend_is_what_noise_does_not_explain(curve, trend):
    noises = np.random.default_rng(0).normal(0, 0.3, (20, 500))
    found = [trend_of(curve(np.arange(500), noise)) for noise in noises]
    assert found.count(trend) >= 19


def test_sparklines_of_odd_values():
    odd = ([1.0], [np.nan], [-1e308, 1e308], [1, np.inf, 2])
    assert [sparkline_of(np.array(values, float)) for values in odd] == ["▁", "×", "▁█", "▁×█"]


def test_runs_has_the_step_and_the_duration_and_a_metric_keeps_its_name():
    log("short", values=range(3))
    log("long", values=range(1500))
    assert [run.step for run in plotcast.runs(where="step > 2 and duration < 600")] == [1499]
    heading, *_, last = invoke("runs").splitlines()
    assert (heading.split()[4:6], last.split()[5]) == (["step", "duration"], "1,499")
    with publishing("own") as pub:
        pub.scalar("step", 0.5, 7)
    assert json.loads(invoke("runs", "own", "--columns", "step", "--json"))[0]["step"] == 0.5
    assert invoke("runs", "own", "--csv").splitlines()[0].endswith("note,step")


def test_wait_returns_at_once_with_the_outcome():
    log("good")
    assert states(verb="wait") == {"good": "finished"}
    with pytest.raises(KeyError), publishing("bad"):
        raise KeyError("batch")
    said = invoke("wait", "good", "bad", status=1)
    assert said.count("KeyError: 'batch'") == 1
    assert "`plotcast why " in said
    log("nan", values=[1, np.nan])
    invoke("wait", "nan", status=1)
    invoke("wait", "nan", "--until", "not healthy")


def test_wait_says_what_it_waited_for_in_vain(monkeypatch):
    monkeypatch.setattr(waiting, "_UNSEEN_START_SECONDS", 0)
    assert "no run has the name or id 'typo'" in complaint_of("wait", "typo", status=2)
    assert "time is up, and there is no run" in complaint_of("wait", "--timeout", 0, status=124)
    with publishing() as pub:
        pub.scalar("loss", 1)
        assert pub.flush(PATIENCE)
        said = complaint_of("wait", "--until", "last(los) < 2", "--timeout", 0, status=124)
    assert "did you mean loss?" in said


@pytest.mark.parametrize(
    "prefix", [[], pytest.param([*PLOTCAST, "run", "--headless", "--"], marks=pytest.mark.slow)]
)
@pytest.mark.parametrize("names", [[], pytest.param(["job"], marks=pytest.mark.slow)])
def test_wait_takes_a_job_that_is_starting_and_not_the_one_before(start, prefix, names):
    log("job")
    Path("end").touch()
    start(before="time.sleep(1)", after="sys.exit(3)", prefix=prefix, awaits=False)
    assert states(*names, "--timeout", 100, verb="wait", code=1) == {"job": "failed"}


def test_wait_takes_a_job_that_fails_while_the_runs_are_read(start, monkeypatch):
    log("job")
    job = start(
        before="while not os.path.exists('end'): time.sleep(0.01)", after="1 / 0", awaits=False
    )

    def read_slowly(*sources, read=waiting.open_archive, **options):
        archive = read(*sources, **options)
        Path("end").touch()
        job.wait(PATIENCE)
        return archive

    monkeypatch.setattr(waiting, "open_archive", read_slowly)
    assert waiting.Wait(["job"], [], None).until_settled(100) == 1


def test_wait_stays_for_the_status_of_a_python_that_is_slow_to_shut_down():
    job = python("""
        class Slow:
            def __del__(self, write=os.write, read=os.read):
                write(1, b"\\n"), read(0, 1)
        sys.slow = Slow()
        pub = plotcast.Publisher("job")
        pub.scalar("x", 1)
        assert pub.flush(30)
        raise SystemExit(int("0"))
    """)
    wait = waiting.Wait(["job"], [], None)
    with subprocess.Popen(job, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        assert wait.until_settled(0) == 124
    assert wait.until_settled(100) == 0


@pytest.mark.slow
def test_wait_sees_a_sweep_out_and_finds_a_run_that_records_elsewhere(start):
    Path("one.py").write_text(
        "import plotcast, sys; plotcast.Publisher(sys.argv[1]).scalar('x', 1)"
    )
    script = f"for name in a b; do {sys.executable} one.py $name; sleep 3; done"
    with subprocess.Popen([*PLOTCAST, "run", "--headless", "--", "sh", "-c", script]):
        assert states("--timeout", 100, verb="wait") == {"a": "finished", "b": "finished"}
    job = start("far", before="os.environ['PLOTCAST_RECORD'] = 'elsewhere'")
    wait = waiting.Wait(["far"], [], None)
    assert wait.until_settled(0) == 124
    Path("end").touch()
    assert (job.wait(PATIENCE), wait.until_settled(PATIENCE)) == (0, 0)


@pytest.mark.slow
def test_wait_returns_for_a_hang_which_runs_marks_and_stop_ends(start):
    Path("end").touch()
    job = start(after="import queue; queue.Queue().get()", awaits=False)
    assert states("--hang-after", 2, "--timeout", 100, verb="wait", code=1) == {"job": "hung"}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PLOTCAST_HANG_AFTER", "2")
        assert invoke("runs").splitlines()[1].split()[2] == "hung"
        assert " --hang-after 2` tells more" in invoke("status")
    assert states("job", verb="stop") == {"job": "interrupted"}
    assert job.wait(PATIENCE)


SAVES = "signal.signal(signal.SIG{}, lambda *_: open('end', 'w').close())"


@pytest.mark.parametrize(
    ("before", "words", "code"),
    [
        ("signal.signal(2, signal.default_int_handler)", [], -signal.SIGINT),
        pytest.param("signal.signal(2, signal.SIG_IGN)", [], -15, marks=pytest.mark.slow),
        pytest.param(SAVES.format("INT"), [], 0, marks=pytest.mark.slow),
        pytest.param(SAVES.format("USR1"), ["--signal", "usr1"], 0, marks=pytest.mark.slow),
        pytest.param("", ["--signal", "KILL"], -signal.SIGKILL, marks=pytest.mark.slow),
    ],
)
def test_a_stopped_run_is_interrupted_however_it_takes_the_signal(start, sub, before, words, code):
    log("job")
    job = start(before=before)
    assert states("job", *words, verb="stop") == {"job": "interrupted"}
    assert job.wait(PATIENCE) == code
    assert [(run.outcome, run.findings) for run in plotcast.runs()] == [
        ("finished", []),
        ("interrupted", []),
    ]
    stopped = plotcast.runs()[-1].id
    poll_until(sub, lambda board: board.status(run=stopped).outcome == "interrupted")
    assert "has ended already" in command("stop", "job").stderr


@pytest.mark.slow
def test_an_error_on_the_way_out_is_still_a_failure(start):
    start(before=SAVES.format("INT"), after="raise OSError('no room for the checkpoint')")
    assert states("job", verb="stop") == {"job": "failed"}


@pytest.mark.slow
def test_a_job_that_goes_on_keeps_its_own_outcome(start):
    job = start(before="signal.signal(signal.SIGUSR1, lambda *_: None)")
    assert "still runs" in complaint_of("stop", "job", "--signal", 10, "--timeout", 0, status=124)
    Path("end").touch()
    assert (job.wait(PATIENCE), states(verb="wait")) == (0, {"job": "finished"})


@pytest.mark.slow
def test_stop_ends_a_whole_launch_unless_that_has_other_runs(start):
    run = [*PLOTCAST, "run", "--headless", "--", "sh", "-c"]
    alone = start("alone", prefix=[*run, '"$@"; touch went-on', "sh"])
    both = '"$@" & "$1" "$2" "$(printf %s "$3" | sed s/first/second/)"; wait'
    start("first", prefix=[*run, both, "sh"])
    command("wait", "second", "--until", "step > 2", "--timeout", PATIENCE)
    assert states("alone", verb="stop") == {"alone": "interrupted"}
    assert (alone.wait(PATIENCE), os.path.exists("went-on")) == (130, False)
    assert states("first", verb="stop") == {"first": "interrupted"}
    assert states("second") == {"second": "running"}


def test_a_process_that_only_has_the_same_id_is_not_signalled(monkeypatch):
    with publishing("job"), subprocess.Popen(["cat"], stdin=subprocess.PIPE) as other:
        (entry,) = local_publishers()
        assert stopping._owner(entry).pid == os.getpid()
        identity = msgspec.structs.replace(entry.identity, pid=other.pid)
        reused = msgspec.structs.replace(entry, identity=identity)
        with monkeypatch.context() as patch:
            patch.setattr(stopping.Registry, "publishers", lambda _: [reused])
            assert "has no process of yours on this host" in complaint_of("stop", "job", status=1)
        assert other.poll() is None
    assert "no signal 'NOPE'" in complaint_of("stop", "job", "--signal", "NOPE", status=2)


def test_the_pace_is_a_steps_even_if_only_metrics_of_epochs_are_shown():
    with publishing() as pub:
        for step in range(100):
            pub._core.outbox.put_point("train/loss", step, 1.0, 1e9 + step / 4)
            for number in range(8) if step % 20 == 19 else ():
                pub._core.outbox.put_point(f"val/acc_{number}", step // 20, 0.5, 1e9 + step / 4)
    (run,) = status()["runs"]
    assert "train/loss" not in [metric["name"] for metric in run["metrics"]]
    assert run["seconds_per_step"] == 0.25


def test_ids_that_were_given_are_shown_whole():
    ids = ["resnet-lr1e-3", "resnet-lr1e-2", "202701011200"]
    for run_id in ids:
        log("m", values=[1, np.nan], id=run_id)
    assert f"`plotcast why {' '.join(ids)}` tells more" in invoke("status", "m")
    assert all(run_id in complaint_of("diff", "m", "m", status=2) for run_id in ids)
    assert invoke("diff", *ids[:2]).startswith("m resnet-lr1e-3 → m resnet-lr1e-2")
    assert "`plotcast diff resnet-lr1e-3 resnet-lr1e-2`" in invoke("diff", ids[1])


def test_a_recording_that_is_cut_short_is_not_taken_for_whole():
    log(values=range(500))
    (path,) = Path("plotcast-runs").glob("*.plotcast")
    os.truncate(path, path.stat().st_size * 2 // 3)
    assert "is cut short" in complaint_of("status", status=1)
    assert "is cut short" in complaint_of("wait", "--until", "name == 'job'", status=2)


SPAWNER = """
import multiprocessing, os, signal, time

def work():
    import plotcast
    signal.signal(signal.SIGUSR1, lambda *_: open("end", "w").close())
    with plotcast.Publisher("job") as pub:
        while not os.path.exists("end"):
            pub.scalar("loss", 1)
            time.sleep(0.02)

if __name__ == "__main__":
    (worker := multiprocessing.get_context("spawn").Process(target=work)).start()
    worker.join()
    open("went-on", "w").close()
"""


@pytest.mark.slow
@pytest.mark.parametrize(("name", "goes_on"), [("USR1", True), ("TERM", False)])
def test_the_script_that_spawned_the_workers_gets_only_a_signal_that_ends_a_job(
    start, name, goes_on
):
    Path("spawner.py").write_text(SPAWNER)
    job = start(prefix=[*PLOTCAST, "run", "--headless", "--", sys.executable, "spawner.py"])
    assert states("job", "--signal", name, verb="stop") == {"job": "interrupted"}
    job.wait(PATIENCE)
    assert os.path.exists("went-on") == goes_on


def test_wait_after_a_resume_leaves_out_the_other_runs_of_the_first_launch():
    sweep = """
        import contextlib
        for name in "ab":
            with contextlib.suppress(KeyError), plotcast.Publisher(name, id=f"run-{name}") as pub:
                pub.scalar("x", 1, 0)
                assert pub.flush(30)
                raise KeyError
    """
    succeed(python(sweep), env=os.environ | {"PLOTCAST_LAUNCH": "first"})
    wait_until(lambda: not local_publishers())
    log("a", id="run-a")
    assert states("--timeout", PATIENCE, verb="wait") == {"a": "finished"}


@pytest.mark.slow
def test_a_later_launch_holds_up_the_wait_for_an_ended_run_only_while_young(start, monkeypatch):
    log("ended")
    start("other", prefix=[*PLOTCAST, "run", "--headless", "--"])
    monkeypatch.setattr(waiting, "_STARTING_SECONDS", 3600)
    assert "no newer run yet" in complaint_of("wait", "ended", "--timeout", 0, status=124)
    monkeypatch.setattr(waiting, "_STARTING_SECONDS", 0)
    assert states("ended", "--timeout", 0, verb="wait") == {"ended": "finished"}
    monkeypatch.setattr(waiting, "_UNSEEN_START_SECONDS", 0)
    assert waiting.Wait(["next"], [], None)._look(is_patient=False) is None


@pytest.mark.parametrize(
    ("script", "code", "fails"),
    [
        ("job.py", "import no_such_module", True),
        ("first.py", "import no_such_module", True),
        ("unrelated.py", "", False),
        ("first.py", "import plotcast; plotcast.Publisher('other').scalar('x', 1)", False),
    ],
)
def test_wait_fails_if_the_job_ends_before_it_has_a_run(script, code, fails):
    Path("first.py").write_text("import plotcast; plotcast.Publisher('job').scalar('x', 1)")
    succeed([sys.executable, "first.py"])
    wait_until(lambda: not local_publishers())
    Path(script).write_text(f"print(flush=True); input()\n{code}")
    wait, pipes = (
        waiting.Wait(["job"], [], None),
        dict.fromkeys(("stdin", "stdout"), subprocess.PIPE),
    )
    with subprocess.Popen([sys.executable, script], **pipes) as process:
        process.stdout.readline()
        assert wait.until_settled(0) == 124
        process.communicate(b"\n", PATIENCE)
    if fails:
        with pytest.raises(plotcast.PlotcastError, match=f"{script} .* ended without a run"):
            wait.until_settled(100)
    else:
        assert wait.until_settled(100) == 0


@pytest.mark.parametrize("file", ["weights.pt", "metrics.csv"])
def test_a_folder_with_the_runs_name_does_not_hide_it(file):
    Path("job").mkdir()
    Path("job", file).write_text("step,loss\n0,1\n1,.5\n")
    if file == "metrics.csv":
        assert status("job")["runs"][0]["metrics"][0]["name"] == "loss"
    run_id = log("job")
    for verb in ("status", "wait", "stop"):
        assert [run["id"] for run in status("job", verb=verb)["runs"]] == [run_id]
    assert "(job: finished)" in command("why", "job").stderr
    assert run_id[:6] in invoke("diff", "job")
    for verb in ("logs", "profile"):
        assert invoke(verb, "job") == invoke(verb, run_id)
    assert run_id[:6] not in result_of("status", "./job").output
    assert run_id not in [run.id for run in plotcast.runs("job")]


@pytest.mark.slow
def test_wait_does_not_take_a_worker_that_misses_one_look_for_ended(start, monkeypatch):
    monkeypatch.setenv("PLOTCAST_AUTO_RECORD", "0")
    job, looks, open_archive = start(), [], waiting.open_archive

    def look(*sources, **options):
        looks.append(archive := open_archive(*sources, **options))
        if len(looks) == 3:
            Path("end").touch()
            job.wait(PATIENCE)
        return archive.holding([]) if len(looks) == 2 else archive

    monkeypatch.setattr(waiting, "open_archive", look)
    complaint = complaint_of("wait", "job", "--timeout", PATIENCE, status=2)
    assert ("has ended without a recording" in complaint, len(looks)) == (True, 4)


@pytest.mark.slow
@pytest.mark.parametrize("has_recording", [False, True])
def test_wait_and_stop_find_a_live_run_beside_a_folder_of_its_name(start, has_recording):
    Path("job").mkdir()
    Path("job/metrics.csv").write_text("step,loss\n0,1\n1,.5\n")
    job = start()
    if has_recording:
        log("older", record="job")
    assert states("job", verb="stop") == {"job": "interrupted"}
    assert job.wait(PATIENCE)
