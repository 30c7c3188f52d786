"""Which run a process belongs to, row by row of the table in docs/runs.md."""

import os
import pickle
import shutil
from pathlib import Path

import pytest

import plotcast
from plotcast.transport.local.discovery import Registry
from tests.recordings.samples import patient_close  # noqa: F401 (a fixture)
from tests.support import (
    PLOTCAST,
    complaints,
    poll_until,
    python,
    run,
    succeed,
    summary_of,
    tell,
    wait_until,
)

pytestmark = pytest.mark.usefixtures("patient_close")
LAUNCHERS = [
    {"PLOTCAST_LAUNCH": "one"},
    {"SLURM_JOB_ID": "7", "SLURM_STEP_ID": "0"},
    {"SLURM_JOB_ID": "7"},
    {"TORCHELASTIC_RUN_ID": "mine", "RANK": "0"},
]


def log(steps, value=0, name="job", **options):
    with plotcast.Publisher(name, **options) as pub:
        for step in steps:
            pub.scalar("x", value, step)
    return pub.id


def values(source="plotcast-runs"):
    """By run id and worker."""
    board, ids = plotcast.load(source), [each.id for each in plotcast.runs(source)]
    return {
        (run, worker): board.series("x", run=run, worker=worker).values.tolist()
        for run in ids
        for worker in board.workers(run=run)
        if "x" in board.names(run=run, worker=worker)
    }


@pytest.fixture
def launch(monkeypatch):
    monkeypatch.setenv("PLOTCAST_LAUNCH", "one")


def forget_host():
    """As if the next process were on another one."""
    shutil.rmtree(Path(os.environ["PLOTCAST_DIR"], f"plotcast-{os.geteuid()}-history"))


def test_an_id_continues_exactly_that_run_and_an_unseen_one_starts_one(monkeypatch, sub):
    first, second = log(range(150), 1), log(range(200), 2)
    assert log(range(100, 120), 3, id=first) == first != second
    monkeypatch.setenv("PLOTCAST_ID", "my/own id")
    assert log([0], 4) == "my/own id"
    sub.poll()
    for board in (sub.board, plotcast.load("plotcast-runs")):
        series = board.series("x", run=first)
        assert series.values.tolist() == [1] * 100 + [3] * 20
        assert series.superseded.steps.tolist() == list(range(100, 150))
        assert (series.superseded.values.tolist(), len(series.superseded.times)) == ([1] * 50, 50)
        assert len(board.series("x", run=second[:4]).superseded) == 0
        assert board.runs() == ["job", "job (2)", "job (3)"]
        assert board.status(run="job (3)").run_id == "my/own id"


@pytest.mark.parametrize("wrong", ["", 7, "x" * 129])
def test_a_wrong_id_raises_at_once(wrong):
    with pytest.raises(ValueError, match=r"^id "):
        plotcast.Publisher(id=wrong)


def test_resume_goes_by_the_directory(sub):
    a, b = log(range(100), 1, record="runs/a"), log(range(200), 2, record="runs/b")
    assert log(range(100, 110), 3, record="runs/a", resume=True) == a
    assert values("runs") == {(a, "0"): [1] * 100 + [3] * 10, (b, "0"): [2] * 200}
    sub.poll()
    assert len(sub.board.series("x", run=b)) == 200


@pytest.mark.parametrize("record", [None, False])
def test_resume_goes_by_the_config_and_warns_if_several_could_be_meant(caplog, record):
    ids = [log(range(5), config={"lr": lr}, record=record, resume=True) for lr in (1, 2)]
    assert "its config has changed" in caplog.text
    caplog.clear()
    assert log([5], config={"lr": 1}, record=record, resume=True) == ids[0] != ids[1]
    assert "resume" not in caplog.text
    assert log([5], record=record, resume=True) not in ids
    assert caplog.text.count("2 runs could be meant; to continue one, pass id=") == 1


@pytest.mark.slow
def test_resume_finds_the_earlier_launch_of_plotcast_run():
    for steps in ("range(10)", "range(5, 20)"):
        code = f"p = plotcast.Publisher('job', resume=True); [p.scalar('x', 1, s) for s in {steps}]"
        succeed([*PLOTCAST, "run", "--headless", "--", *python(code)])
    (only,) = plotcast.runs()
    assert only.load().series("x").steps.tolist() == list(range(20))
    assert not Path("plotcast-runs").exists()


@pytest.mark.parametrize("variables", LAUNCHERS, ids=lambda each: "-".join(each))
def test_within_a_launch_a_restart_goes_on_and_a_second_fold_is_a_new_run(monkeypatch, variables):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    ids = [
        log(range(1, 10), 1),
        log(range(1, 10), 2),
        log(range(5, 12), 3),
        log([20], 4, config={"a": 1}),
    ]
    assert ids[1] == ids[2]
    assert values() == {
        (ids[0], "0"): [1] * 9,
        (ids[1], "0"): [2] * 4 + [3] * 7,
        (ids[3], "0"): [4],
    }


@pytest.mark.slow
def test_a_nan_in_the_first_fold_fails_the_check():
    job = python("""
        for fold in range(2):
            with plotcast.Publisher("cv") as pub:
                pub.image("sample", np.eye(2), 0)
                pub.flush(30)
                for step in range(100):
                    pub.scalar("loss", np.nan if (fold, step) == (0, 50) else 1, step)
    """)
    result = run([*PLOTCAST, "run", "--headless", "--check", "finite(loss)", "--", *job])
    assert (result.returncode, "first at 50 (cv)" in result.stderr) == (1, True)
    summary = summary_of("plotcast-out")
    assert summary["runs"] == ["cv", "cv (2)"]
    for name, count in (("loss", 100), ("sample", 1)):
        counts = [(w["count"], w["superseded"]) for w in summary["plots"][name]["workers"]]
        assert counts == [(count, 0)] * 2


def test_without_steps_the_lines_go_on_only_after_a_process_that_was_cut_off(launch):
    assert log([None] * 2, 1, "folds") != log([None] * 2, 2, "folds")
    run(python("pub = plotcast.Publisher('job'); pub.scalar('x', 1); pub.scalar('x', 1); 1 / 0"))
    again = log([None] * 2, 2)
    assert plotcast.runs(again)[0].load().series("x").steps.tolist() == [0, 1, 2, 3]


def test_what_came_before_the_first_step_moves_with_its_process(launch, sub):
    first = log(range(3), 1)
    with plotcast.Publisher("job") as pub:
        pub.scalar("early", 7)
        assert poll_until(sub, lambda board: board.latest("early")).names(run=first) == ["x"]
        pub.scalar("x", 2, 2)
    sub.poll()
    for board in (sub.board, plotcast.load("plotcast-runs")):
        assert (board.runs(), board.names(run=first)) == (["job"], ["early", "x"])


def test_reading_the_id_early_decides_by_how_the_earlier_process_ended(launch):
    finished = log(range(10))
    with pytest.raises(ZeroDivisionError), plotcast.Publisher("job") as pub:  # noqa: PT012
        failed = pub.id
        pub.scalar("x", 1, 5)
        _ = 1 / 0
    with plotcast.Publisher("job") as pub:
        assert pub.id == failed != finished
        pub.scalar("x", 1, 0)
    assert pub.id == failed


def test_ranks_agree_in_any_order_also_one_that_logs_no_step(launch):
    ahead = [log(range(5), worker=0) for _ in range(3)]
    assert [log(range(5), worker=1) for _ in range(3)] == ahead
    assert len(set(ahead)) == 3
    silent = []
    for _ in range(2):
        with (
            plotcast.Publisher("two", worker=0) as pub,
            plotcast.Publisher("two", worker=1) as mute,
        ):
            pub.scalar("x", 1, 0)
            pub.flush(30)
        silent.append((pub.id, mute.id))
    assert [own == other for own, other in silent] == [True, True]
    assert silent[0] != silent[1]


def test_ranks_on_hosts_that_share_nothing_agree(monkeypatch, tmp_path):
    ids = []
    for rank in range(2):
        job = {"SLURM_JOB_ID": "7", "SLURM_STEP_ID": "1", "SLURM_STEP_NUM_TASKS": "2"}
        own = {"SLURM_PROCID": str(rank), "PLOTCAST_LAUNCH": f"own-{rank}"}
        for name, value in (job | own).items():
            monkeypatch.setenv(name, value)
        ids.append([log(range(3), record=False, config={"rank": rank}) for _ in range(2)])
        forget_host()
    assert ids[0] == ids[1]
    assert len(set(ids[0])) == 2


def test_a_job_that_comes_back_on_another_host_learns_its_past_from_the_recordings(launch):
    first = log(range(10), 1)
    forget_host()
    second = log(range(10), 2)
    forget_host()
    assert log(range(5, 10), 3) == second != first


def test_where_it_cannot_learn_that_readers_keep_the_two_apart(launch):
    first = log(range(10), 1, record="runs/a")
    forget_host()
    assert log(range(10), 2, record="runs/b") == first
    one, other = plotcast.runs("runs")
    assert values("runs") == {(first, "0"): [1] * 10, (other.id, "0"): [2] * 10}
    assert (one.summary, other.summary, other.load().status().run_id) == (
        {"x": 1},
        {"x": 2},
        other.id,
    )


@pytest.mark.parametrize("is_late", [False, True], ids=["config", "set_config"])
def test_trials_side_by_side_are_runs_and_not_twins(is_late):
    pubs = [plotcast.Publisher("job", config=None if is_late else {"lr": lr}) for lr in range(3)]
    for lr, pub in reversed(list(enumerate(pubs))):
        pub.set_config({"lr": lr})
        pub.scalar("x", lr, 0)
        pub.flush(30)
    for pub in pubs:
        pub.close()
    assert values() == {(pub.id, "0"): [lr] for lr, pub in enumerate(pubs)}


@pytest.mark.parametrize(("variable", "step"), [("", 5), ("", None), ("one", 5)])
def test_a_loop_that_never_closes_its_publishers_makes_a_run_of_each(monkeypatch, variable, step):
    monkeypatch.setenv("PLOTCAST_LAUNCH", variable)
    for fold in range(4):
        pub = plotcast.Publisher("job")
        pub.scalar("x", fold, step)
        if fold == 2:  # so that the last one starts after the first two have ended
            wait_until(lambda: len(Registry().publishers()) == 1)
    pub.close()
    wait_until(lambda: [each.outcome for each in plotcast.runs()] == ["unknown"] * 3 + ["finished"])
    assert [(worker, line) for (_, worker), line in values().items()] == [
        ("0", [n]) for n in range(4)
    ]


@pytest.mark.parametrize("variable", ["", "one"], ids=["no launch", "one launch"])
@pytest.mark.parametrize("options", [{}, {"config": {"lr": 1}}, {"resume": True}], ids=str)
def test_two_scripts_at_once_are_two_runs_however_soon_one_ends(
    monkeypatch, start, variable, options
):
    monkeypatch.setenv("PLOTCAST_LAUNCH", variable)
    code = f"p = plotcast.Publisher('job', **{options}); p.scalar('x', 1, 0); input(p.id + '\\n')"
    first = start(python(code))
    run_id = first.stdout.readline().strip()
    with plotcast.Publisher("job", **options) as pub:
        tell(first)
        first.wait()
        pub.scalar("x", 2, 5)
    assert values() == {(run_id, "0"): [1], (pub.id, "0"): [2]}


def test_a_process_that_names_another_worker_joins_the_live_run(start):
    first = start(python("p = plotcast.Publisher('job'); p.scalar('x', 1, 0); input(p.id + '\\n')"))
    run_id = first.stdout.readline().strip()
    log([0], 2, worker="evaluator")
    tell(first)
    first.wait()
    assert values() == {(run_id, "0"): [1], (run_id, "evaluator"): [2]}


@pytest.mark.parametrize("options", [{}, {"resume": True}], ids=["restart", "resume"])
def test_configs_that_differ_only_in_a_secret_are_two_runs(launch, options):
    ids = [
        log(range(first, 20), config={"api_key": key}, **options)
        for first, key in ((0, "first-key"), (5, "other-key"), (10, "other-key"))
    ]
    assert ids[0] != ids[1] == ids[2]
    stored = {each.about.membership.configs for each in plotcast.runs()[0]._archive.overviews}
    assert len(stored) == 1, "no digest of a secret is recorded"


def test_nobody_resumes_another_users_run(monkeypatch):
    theirs = log(range(10), 1)
    forget_host()
    real = os.stat

    def as_theirs(path, **options):
        status = real(path, **options)
        if not str(path).endswith(".plotcast"):
            return status
        return os.stat_result((*status[:4], status.st_uid + 1, *status[5:]))

    with monkeypatch.context() as patch:
        patch.setattr(os, "stat", as_theirs)
        mine = log(range(5, 10), 2, resume=True)
    assert values() == {(theirs, "0"): [1] * 10, (mine, "0"): [2] * 5}


def test_a_child_that_ends_before_its_parent_has_looked_back_is_in_the_resumed_run():
    first = log(range(10), 1)
    succeed(
        python("""
        import threading
        from plotcast.publisher.run import recorded
        child_has_ended, find = threading.Event(), recorded.recorded_processes
        recorded.recorded_processes = lambda options: child_has_ended.wait(30) and find(options)
        pub = plotcast.Publisher("job", resume=True)
        if not os.fork():
            pub.scalar("child", 1)
            pub.close()
            os._exit(0)
        os.wait()
        child_has_ended.set()
        assert pub.flush(30)
        """)
    )
    (only,) = plotcast.runs()
    assert (only.id, only.load().latest("child").value) == (first, 1)
    assert log([10], resume=True) == first


@pytest.mark.parametrize("method", ["spawn", "forkserver"])
@pytest.mark.parametrize("children_log", [False, True])
def test_a_global_publisher_is_not_made_again_by_spawned_children(run_script, method, children_log):
    result = run_script(
        f"""if True:
        import multiprocessing, plotcast
        pub = plotcast.Publisher("job", config={{"lr": 1}})
        pub.set_config({{"seed": 0}})
        pub.scalar("at import", 1)
        def square(x):
            if {children_log}:
                pub.scalar("square", x * x, x)
                pub.flush(30)
            return pub.id
        if __name__ == "__main__":
            with multiprocessing.get_context({method!r}).Pool(1) as pool:
                assert next(pool.imap(square, [3])) == pub.id
    """,
        imports=False,
    )
    assert (result.returncode, complaints(result.stderr)) == (0, [])
    (only,) = plotcast.runs()
    assert (only.outcome, len(only.workers), only.findings) == ("finished", 1 + children_log, [])
    assert len(only.load().series("at import")) == 1


def test_two_processes_that_are_given_one_id_at_once_hide_nothing():
    with (
        plotcast.Publisher("job", id="same") as one,
        plotcast.Publisher("job", id="same", config={"a": 1}) as two,
    ):
        one.scalar("x", 1, 0)
        two.scalar("x", 2, 0)
    assert values() == {("same", "0"): [1], ("same", "0 (2)"): [2]}


def test_a_line_that_starts_over_is_not_superseded(launch):
    for first in (10, 20):
        with plotcast.Publisher("job") as pub:
            pub.scalar("acc", 1, first)
            for step in range(5, 50):
                pub.scalar("x", first, step)
    assert list(values().values()) == [[10] * 45 + [20] * 45]


def test_children_follow_their_parent_and_a_fork_does_not_settle_it(launch):
    printed = succeed(
        python("""
        for fold in range(2):
            with plotcast.Publisher("job") as pub:
                ready, go = os.pipe()
                if not os.fork():
                    os.read(ready, 1)
                    pub.scalar("x", fold, 0)
                    print(pub.id, flush=True)
                    pub.close()
                    os._exit(0)
                pub.scalar("x", fold, 0)
                pub.flush(30)
                os.write(go, b"!")
                os.wait()
                print(pub.id, flush=True)
        """)
    ).stdout.split()
    assert printed[0] == printed[1] != printed[2] == printed[3]
    assert [len(each.workers) for each in plotcast.runs()] == [2, 2]


def test_a_pickled_publisher_keeps_its_id():
    with plotcast.Publisher("job") as pub:
        Path("pickled").write_bytes(pickle.dumps(pub))
    code = "import pickle; p = pickle.load(open('pickled', 'rb')); p.scalar('x', 1); print(p.id)"
    assert succeed(python(code)).stdout.strip() == pub.id
    assert [each.id for each in plotcast.runs()] == [pub.id]


def test_a_disabled_publisher_has_an_id(monkeypatch):
    monkeypatch.setenv("PLOTCAST_DISABLE", "1")
    pub = plotcast.Publisher(config={"a": 1})
    pub.set_summary({"b": 2})
    assert (pub.id == pub.id != "", plotcast.Publisher(id="mine").id) == (True, "mine")
    assert os.listdir() == []


def test_a_live_run_is_selected_by_the_start_of_its_id(launch, start):
    log(range(3), name="job")
    job = start(
        python(
            "p = plotcast.Publisher('job'); p.scalar('y', 1, 0); print(p.id, flush=True); input()"
        )
    )
    with (
        plotcast.Publisher("other") as other,
        plotcast.Subscriber(job.stdout.readline()[:6]) as sub,
    ):
        other.scalar("z", 1)
        other.flush(30)
        assert poll_until(sub, lambda board: board.latest("y")).names() == ["y"]
    tell(job)
    assert job.wait() == 0
