"""Random histories of starts, kills, resumes and reruns. No point may go unaccounted for."""

import json
import random
from collections import Counter
from pathlib import Path

import pytest

import plotcast
from tests.support import poll_until

# One forked process for each start, since importing plotcast anew would be most of the time.
PLAYER = """
    import json, signal
    for start in json.load(open("starts")):
        ids = open("ids").read().split() if os.path.exists("ids") else []
        os.environ["PLOTCAST_LAUNCH"] = start["launch"]
        options = start["options"]
        if ids and start["by_id"] is not None:
            options["id"] = ids[start["by_id"] % len(ids)]
        if os.fork():
            os.wait()
            continue
        pubs = [plotcast.Publisher("job", worker=n, **options) for n in range(start["ranks"])]
        if start["asks"]:
            [pub.id for pub in pubs]
        for rank, pub in enumerate(pubs):
            for number, step in enumerate(start["steps"]):
                pub.scalar("xy"[number % 3 == 2], start["mark"] + rank * 100 + number, step)
            pub.flush(30)
        with open("ids", "a") as file:
            print(*(pub._core.sender.run.membership.run_id for pub in pubs[:1]), file=file)
        if start["is_killed"]:
            os.kill(os.getpid(), signal.SIGKILL)
        for pub in pubs:
            pub.close()
        os._exit(0)
"""


def random_start(rng, number):
    first = rng.choice([0, 0, 1, 5, 12])
    steps = [*range(first, first + rng.randint(1, 15))]
    options = {"record": rng.choice(["runs/a", "runs/a", "runs/b"])}
    options |= rng.choice([{}, {}, {"resume": True}])
    options |= rng.choice([{}, {}, {"config": {"lr": rng.randint(1, 2)}}])
    return {
        "mark": number * 1000,
        "launch": rng.choice(["", "one", "one", "two"]),
        "options": options,
        "by_id": rng.choice([None, None, None, rng.randrange(9)]),
        "ranks": rng.choice([1, 1, 2]),
        "asks": rng.random() < 0.2,
        "steps": steps if rng.random() < 0.85 else [None] * len(steps),
        "is_killed": rng.random() < 0.4,
    }


def accounts(board):
    """Each value's run, whether it is shown, and its step."""
    found = []
    for run in board.runs():
        for worker in board.workers(run=run):
            run_id = board.status(run=run, worker=worker).run_id
            for name in board.names(run=run, worker=worker):
                series = board.series(name, run=run, worker=worker)
                assert series.missing == 0
                for part, is_shown in ((series, True), (series.superseded, False)):
                    pairs = zip(part.values.tolist(), part.steps.tolist(), strict=True)
                    found += [
                        (int(value), run_id, worker, name, is_shown, step) for value, step in pairs
                    ]
    return sorted(found)


@pytest.mark.parametrize("seed", range(8))
def test_each_point_is_in_one_run_and_the_viewer_agrees_with_the_recordings(run_script, sub, seed):
    rng = random.Random(seed)
    starts = [random_start(rng, number) for number in range(10)]
    Path("starts").write_text(json.dumps(starts))
    assert run_script(PLAYER).returncode == 0
    recorded = accounts(plotcast.load("runs"))
    logged = [
        s["mark"] + r * 100 + n
        for s in starts
        for r in range(s["ranks"])
        for n in range(len(s["steps"]))
    ]
    assert [value for value, *_ in recorded] == logged
    poll_until(sub, lambda board: accounts(board) == recorded)

    runs_of_process = Counter({(value // 100, run) for value, run, *_ in recorded})
    assert len(runs_of_process) == sum(each["ranks"] for each in starts)
    for value, run, worker, name, is_shown, step in recorded:
        later = [
            other[-1]
            for other in recorded
            if other[1:4] == (run, worker, name) and other[0] // 1000 > value // 1000
        ]
        assert is_shown or min(later) <= step, "only a resume from an earlier step supersedes"
    fresh = [
        s for s in starts if not s["launch"] and s["by_id"] is None and "resume" not in s["options"]
    ]
    for start in fresh:
        (run,) = {run for value, run, *_ in recorded if value // 1000 * 1000 == start["mark"]}
        assert min(value for value, other, *_ in recorded if other == run) == start["mark"]
