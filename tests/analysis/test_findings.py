"""The rules of findings, on runs that are described rather than run."""

import random
import re
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from plotcast.analysis.diagnosis.finder import findings_of
from plotcast.analysis.diagnosis.finding import named
from plotcast.analysis.diagnosis.logged import Reach
from plotcast.store.activity import (
    Activity,
    Death,
    Memory,
    Outlived,
    Place,
    Profile,
    Shares,
    Silence,
)
from plotcast.store.attributes import About, Ending, Membership
from plotcast.store.identity import Identity
from plotcast.store.liveness import STATES, Presence
from plotcast.store.runs import Runs

NOW = time.time()
LOADER = Place("load_batch", "/src/data.py", 88, "queue.get", ("a", "b"))
BACKWARD = Place("train", "/src/train.py", 141, "tensor.backward")
BARRIER = Place("train", "/src/train.py", 150, "distributed_c10d.barrier")
LOST = "RuntimeError: [gloo/transport/tcp/pair.cc:547] Connection closed by peer"


class Steps:
    def __init__(self, ranks):
        self.onsets, self._ranks = {}, ranks

    def reaches(self, run, workers):
        return {
            str(rank): Reach(each.get("step", 1204), each.get("series", "loss"))
            for rank, each in self._ranks.items()
        }


def find(*described, absent=()):
    ranks = {rank: each for rank, each in enumerate(described) if rank not in absent}
    presences = []
    for rank, each in ranks.items():
        facts = {key: value for key, value in each.items() if key in About.__struct_fields__}
        who = {"run": "mnist", "worker": str(rank), "launch": "l", "host": "h", "pid": 1}
        presences.append(
            Presence(
                Identity(id=f"{rank:016x}", started=NOW - 1000, **who),
                each.get("state", "finished" if "ending" in each else "live"),
                each.get("heard", NOW),
                each.get("transport", "ipc"),
                about=About(membership=Membership(run_id="7f3a91bb", worker=str(rank)), **facts),
            )
        )
    runs = Runs()
    runs.admit(presences)
    return findings_of(runs, "7f3a91bb", Steps(ranks))


def stuck(seconds=200, place=LOADER, **more):
    return {"activity": Activity(place, still=seconds, **more)}


def waiting(seconds=200, place=BACKWARD, **more):
    return stuck(seconds, place, waits=True, **more)


def released(rank):
    return stuck(3, BARRIER, longest_pause=200, before=rank["activity"])


def raised(text, after=0.0):
    return {"ending": Ending(outcome="failed", text=text, place=BACKWARD, time=NOW + after)}


MOVING, DEAD = stuck(0), {"state": "dead"}
FINISHED = {"ending": Ending(outcome="finished")}


def causes(*ranks, **options):
    return [(each.kind, *each.workers) for each in find(*ranks, **options)]


def test_a_hang_reads_as_a_few_lines_however_many_ranks_there_are():
    (hang,) = find(waiting(), waiting(), stuck(), waiting())
    assert hang.report == (
        "mnist 7f3a91: hung for 3 min at step 1,204\n"
        "  worker 2 is stuck in load_batch, data.py:88 (queue.get)\n"
        "  workers 0, 1 and 3 wait for it in backward, train.py:141"
    )
    assert (hang.worker, hang.step, hang.line, hang.stack) == ("2", 1204, 88, ("a", "b"))
    (hang,) = find(*[waiting()] * 77, stuck(), *[waiting()] * 178)
    assert hang.details[1].startswith("workers 0 to 76 and 78 to 255 wait for it")


@pytest.mark.parametrize(
    "ranks",
    [
        (stuck(59), waiting(59)),
        (stuck(200, longest_pause=70), waiting(200, longest_pause=70)),
        (stuck(599, is_busy=True), waiting(599)),
        (MOVING, waiting(3600), stuck(3600, BARRIER)),
        (MOVING | {"step": 1500}, stuck() | {"step": 1000, "series": "val/acc"}),
        ({}, waiting()),
        (released(stuck()),),
        (FINISHED, FINISHED | stuck()),
        (waiting(), MOVING | {"silence": Silence(NOW - 500, 400, True)}),
    ],
    ids=[
        "brief",
        "rhythm",
        "busy",
        "validation",
        "evaluator",
        "unsampled",
        "freed",
        "over",
        "woken",
    ],
)
def test_these_are_no_hang(ranks):
    assert find(*ranks) == []


@pytest.mark.parametrize(
    ("ranks", "words"),
    [
        ((waiting(601), stuck(601, is_busy=True)), "busy, but still"),
        ((MOVING | {"step": 1500}, stuck()), "stuck"),
        ((waiting(), {"silence": Silence(NOW, 200, True)}), "stopped by a signal"),
        ((waiting(), {"silence": Silence(NOW, 200, False)}), "holds the GIL"),
        ((waiting(), DEAD | {"heard": NOW - 200, "transport": "tcp"}), "does not answer"),
        ((waiting(), waiting(place=BARRIER), waiting()), "out of step in barrier"),
        ((waiting(), waiting(place=BARRIER) | {"step": 1205}), "out of step"),
        ((waiting(), FINISHED), "has finished"),
        ((raised(LOST), FINISHED), "has finished"),
        ((raised("gloo: Timed out waiting 9000ms"), stuck(9) | DEAD), "stuck"),
        ((released(waiting()) | DEAD, stuck() | DEAD), "stuck"),
        ((waiting() | DEAD, released(stuck()) | DEAD), "stuck in load_batch"),
    ],
)
def test_worker_1_is_named_for_these_hangs(ranks, words):
    (hang,) = find(*ranks)
    assert (hang.kind, hang.workers) == ("hang", ("1",))
    assert words in hang.details[0]


def test_a_rank_that_was_never_heard_is_named_and_a_tie_names_nobody():
    assert causes(*[waiting(ranks=4)] * 4, absent=[2]) == [("hang", "2")]
    assert causes(*[waiting(ranks=4)] * 4, absent=[0]) == []
    (hang,) = find(waiting(), waiting(place=BARRIER))
    assert (hang.worker, hang.text.count(" waits in ")) == (None, 2)


def test_a_finding_keeps_its_identity_while_its_text_changes():
    (early,), (late,) = find(stuck(70), waiting(70)), find(stuck(9000), waiting(9000))
    assert (early.headline, late.headline) == (
        "hung for 70 s at step 1,204",
        "hung for 2 h at step 1,204",
    )
    assert early.identity == late.identity != find(waiting(), stuck())[0].identity


def test_the_time_can_be_set(monkeypatch):
    assert causes(stuck(6, hang_after=5)) == [("hang", "0")]
    assert causes(waiting(6, hang_after=5), {"silence": Silence(NOW, 6, True)}) == [("hang", "1")]
    monkeypatch.setenv("PLOTCAST_HANG_AFTER", "7")
    assert causes(stuck(6, hang_after=5)) == []


def test_those_that_fail_because_of_a_worker_are_not_the_cause():
    reset = "ConnectionResetError: [Errno 104] Connection reset by peer"
    assert causes(raised(LOST, -1), raised(reset), DEAD, waiting()) == [("exception", "1")]
    assert causes(raised("KeyError", 1), raised("OSError")) == [("exception", "1")]
    assert causes(raised("KeyError", 1), raised("KeyError")) == [("exception", "1", "0")]
    assert causes(stuck() | raised("queue.Empty"), raised(LOST)) == [("exception", "0")]
    assert "in another process" in find(raised(LOST))[0].text


def test_the_first_to_be_killed_is_told_from_those_that_its_launcher_ended():
    saw = {"outlived": (Outlived(f"{2:016x}", NOW - 0.1, 9), Outlived(f"{1:016x}", NOW, 15))}
    (killed,) = find(saw | raised("EOFError"), DEAD, DEAD | MOVING)
    assert (killed.kind, killed.workers) == ("killed", ("2",))
    assert "killed by SIGKILL, last seen in load_batch, data.py:88" in killed.text
    assert causes(DEAD, DEAD) == [("killed", "0", "1")]
    assert causes(waiting(), DEAD | {"death": Death(NOW - 199, True), "heard": NOW - 200}) == [
        ("killed", "1")
    ]
    starved = {"death": Death(NOW, True, True), "memory": Memory(0.97, "", 0)}
    assert "for lack of memory, with memory 97% full" in find(DEAD | starved)[0].text


def test_those_that_end_with_an_interrupted_rank_are_no_cause():
    interrupted = {"ending": Ending(outcome="interrupted", time=NOW)}
    assert causes(interrupted, raised(LOST), DEAD) == []
    assert causes(interrupted, DEAD | {"heard": NOW - 30}) == [("killed", "1")]
    assert causes(interrupted, raised("KeyError")) == [("exception", "1")]


def sampled(chance, samples, works):
    working = sum(chance.random() < works for _ in range(samples))
    shares = Shares(samples, samples - working, working, ((LOADER, working),))
    return {"profile": Profile(shares, shares)}


def working(share):
    shares = Shares(900, 900 * (1 - share), 900 * share, ((LOADER, 900 * share),))
    return {"profile": Profile(shares, shares)}


def test_chance_makes_no_straggler_and_a_fifth_more_work_does():
    chance = random.Random(0)
    for _ in range(400):
        samples, works = chance.randrange(10, 300), chance.uniform(0.05, 0.99)
        assert find(*(sampled(chance, samples, works) for _ in range(chance.randrange(2, 9)))) == []
    for slow in range(4):
        (found,) = find(*(sampled(chance, 900, 0.96 if n == slow else 0.8) for n in range(4)))
        assert (found.kind, found.worker, found.line) == ("straggler", str(slow), 88)
        assert 12 <= int(re.search(r"(\d+)%", found.text)[1]) <= 20


@given(st.sets(st.integers(0, 15), min_size=1, max_size=6))
def test_ranges_name_exactly_their_workers(ranks):
    spans = re.findall(r"(\d+)(?: to (\d+))?", named(map(str, sorted(ranks))))
    assert {n for low, high in spans for n in range(int(low), int(high or low) + 1)} == ranks


NUMBER, PLACE = st.floats() | st.floats(0, 500), st.builds(Place, st.text(), st.text())
SHARES = st.builds(Shares, NUMBER, NUMBER, NUMBER, st.tuples(st.tuples(PLACE, NUMBER)))
RANK = st.fixed_dictionaries(
    {"state": st.sampled_from(STATES), "heard": st.floats(0, NOW)},
    optional={
        "activity": st.builds(
            Activity,
            PLACE,
            st.booleans(),
            NUMBER,
            st.booleans(),
            NUMBER,
            NUMBER,
            st.integers(-1, 9),
        ),
        "profile": st.builds(Profile, SHARES, SHARES),
        "silence": st.builds(Silence, NUMBER, NUMBER, st.booleans()),
        "death": st.builds(Death, NUMBER, st.booleans()),
        "memory": st.builds(Memory, NUMBER, st.text(), st.integers()),
        "signal": st.integers(),
        "ending": st.builds(
            Ending,
            outcome=st.sampled_from(["failed", "finished", "interrupted"]),
            text=st.text() | st.just(LOST),
            time=NUMBER,
        ),
    },
)


@pytest.mark.slow
@settings(max_examples=300)
@given(st.lists(RANK, min_size=1, max_size=3))
def test_whatever_workers_say_findings_are_plain_lines_and_no_failure_goes_unsaid(ranks):
    findings = find(*ranks)
    for finding in findings:
        lines = finding.text.split("\n")
        assert len(lines) >= 2
        assert all(line.isprintable() for line in lines)
    endings = [each["ending"].outcome for each in ranks if "ending" in each]
    is_killed = any(each["state"] == "dead" and "ending" not in each for each in ranks)
    if is_killed and "interrupted" not in endings:
        assert findings[0].kind in ("hang", "exception", "killed")
