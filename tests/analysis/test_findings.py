"""The rules of findings, on runs that are described rather than run."""

import math
import random
import re
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from plotcast.analysis.diagnosis.finder import findings_of
from plotcast.analysis.diagnosis.finding import named
from plotcast.analysis.diagnosis.logged import Reach
from plotcast.analysis.diagnosis.stragglers import _cost_and_place
from plotcast.store.activity import (
    Absence,
    Activity,
    Collective,
    Death,
    Helper,
    LastWords,
    Memory,
    Outlived,
    Place,
    ProcessGroup,
    Profile,
    Raised,
    Role,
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


def find(*described, absent=(), read_at=math.inf):
    ranks = {rank: each for rank, each in enumerate(described) if rank not in absent}
    presences = []
    for rank, each in ranks.items():
        facts = {key: value for key, value in each.items() if key in About.__struct_fields__}
        who = {"run": "mnist", "worker": str(rank), "launch": "l", "host": "h", "pid": 1}
        who |= {"stands_in": each.get("stands_in", False), "process": f"process {rank}"}
        presences.append(
            Presence(
                Identity(id=f"{rank:016x}", started=NOW - 1000, **who),
                each.get("state", "finished" if "ending" in each else "live"),
                each.get("heard", NOW),
                each.get("transport", "ipc"),
                about=About(
                    membership=Membership(run_id="7f3a91bb0c24", worker=str(rank)), **facts
                ),
            )
        )
    runs = Runs()
    runs.admit(presences)
    runs.read_at = read_at
    return findings_of(runs, "7f3a91bb0c24", Steps(ranks))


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


ITEM = Place("train", "/src/train.py", 143)
VALIDATE = Place("validate", "/src/train.py", 30)
LOADERS = Helper("process 7", LOADER)
WATCHDOG = "[Rank 0] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=8)"


def group(number, *calls, name="0", first=0, size=3):
    return ProcessGroup(name, first, size, number, calls)


def counted(number, *calls, seconds=200, place=LOADER, has_pending=False, ranks=2, **more):
    more.setdefault("groups", (group(number, *calls),))
    return stuck(seconds, place, has_pending=has_pending, ranks=ranks, **more)


def at_item(number, *calls, has_pending=True, **more):
    """A rank with NCCL's timing, whose stack does not show that it waits."""
    return counted(number, *calls, place=ITEM, has_pending=has_pending, wait="outside", **more)


def validating(number):
    return counted(number, seconds=0, absence=Absence(5, VALIDATE))


def aborted(rank):
    return rank | DEAD | {"last_words": LastWords(clues=(WATCHDOG,), signal=6)}


def pending(number, operation, place=BACKWARD, **more):
    return Collective(number, operation, place, "nccl", is_pending=True, **more)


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
        (stuck(14), waiting(14)),
        (stuck(59),),
        (stuck(10**6, wait="timed"),),
        (stuck(10**6, is_busy=True),),
        (stuck(100, is_busy=True), stuck(100, wait="timed"), waiting(100)),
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
        "alone",
        "asleep",
        "computing",
        "polling for one that works",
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
        ((stuck(100) | {"step": 1500}, stuck()), "stuck"),
        ((waiting(), {"silence": Silence(NOW, 200, True)}), "stopped by a signal"),
        ((waiting(), {"silence": Silence(NOW, 200, False)}), "holds the GIL"),
        ((waiting(), DEAD | {"heard": NOW - 200, "transport": "tcp"}), "does not answer"),
        ((waiting(16), stuck(16, wait="timed")), "stuck in load_batch"),
        ((at_item(8), counted(7), at_item(8)), "stuck in load_batch"),
        ((at_item(8, has_pending=None), counted(7, has_pending=None)), "stuck in load_batch"),
        ((waiting(), stuck(place=BACKWARD, helpers=(LOADERS,), awaits_helper=True)), "data.py:88"),
        ((aborted(at_item(8, seconds=5)), validating(7) | DEAD), "still in validate, train.py:30"),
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


@pytest.mark.parametrize(
    ("ranks", "absent", "words"),
    [
        ([waiting(ranks=4)] * 4, [2], "nothing has been heard from worker 2, so"),
        ([at_item(8, ranks=3)] * 3, [1, 2], "start the job with `plotcast run`"),
        ([raised(LOST) | stuck(0, ranks=2)] * 2, [1], "may be in worker 1"),
        ([DEAD | stuck(0, ranks=2)] * 2, [1], "may be in worker 1"),
        ([waiting(), waiting(place=BARRIER), waiting()], [], "none is seen to hold the others up"),
        ([stuck(ranks=2), stuck(place=ITEM, ranks=2)], [], "do not count their collectives"),
        ([aborted(at_item(8, pending(8, "all_reduce")))] * 2, [], "the network may have"),
    ],
)
def test_without_evidence_nobody_is_named_and_the_finding_says_why(ranks, absent, words):
    (found,) = find(*ranks, absent=absent)
    assert (found.workers, words in found.text) == ((), True), found.text


@pytest.mark.parametrize("seconds", [191, 199.5, 200, 200.5, 209])
def test_a_lower_step_does_not_blame_one_of_the_ranks_that_stopped_together(seconds):
    further = {"step": 1205}
    assert causes(stuck(), stuck(seconds, ITEM) | further) == [("hang", "0", "1")]
    assert causes(stuck(ranks=2), stuck(seconds, ITEM, ranks=2) | further) == [("hang",)]


def test_a_job_that_is_ended_in_a_hang_has_that_line_and_not_one_of_longer_work_before():
    compiling = stuck(300, VALIDATE, is_busy=True, hang_after=30)["activity"]
    (hang, *_) = find(stuck(31, before=compiling, hang_after=30) | DEAD)
    assert (hang.kind, hang.line) == ("hang", LOADER.line)


def test_a_rank_is_missing_only_if_the_others_wait_for_it_to_join():
    joining = Place("main", "/src/train.py", 9, stack=("init_process_group, c10d.py:1",))
    assert causes(*[waiting(16, joining, ranks=4)] * 4, absent=[3]) == [("hang", "3")]
    assert causes(*[waiting(16, joining, ranks=4)] * 4, absent=[2, 3]) == [("hang",)]
    assert causes(*[waiting(ranks=4)] * 4, absent=[0]) == []  # It may be validating.
    assert causes(*[stuck(0, ranks=4)] * 4, absent=[3]) == []


def test_a_victim_that_is_behind_in_another_group_is_not_the_cause():
    """Rank 3 holds up rank 2 in their tensor group, and both hold up the others in data groups."""

    def rank(number, tensor, data, **more):
        own = (
            group(tensor, name=f"t{number // 2}", first=number // 2 * 2, size=2),
            group(data, name=f"d{number % 2}", first=number % 2, size=2),
        )
        return counted(0, groups=own, has_pending=None, ranks=4, **more)

    ranks = [rank(0, 9, 5), rank(1, 9, 5), rank(2, 9, 4), rank(3, 8, 4)]
    assert causes(*ranks) == [("hang", "3")]


def test_gloos_sends_do_not_put_a_rank_ahead():
    done = Collective(7, "all_reduce", BACKWARD, "nccl")
    assert causes(at_item(8, pending(8, "all_reduce")), counted(30, done)) == [("hang", "1")]


def test_a_mismatch_names_both_calls_their_lines_and_the_number():
    usual = at_item(107, pending(107, "all_reduce"))
    odd = at_item(107, pending(107, "barrier", BARRIER))
    (found,) = find(usual, odd, usual)
    assert (found.workers, found.line) == (("1",), 150)
    assert found.details == (
        "the ranks differ at collective 107: worker 1 called barrier in train, train.py:150",
        "workers 0 and 2 called all_reduce in train, train.py:141",
    )
    (found,) = find(usual, odd)
    assert (found.workers, "barrier" in found.text, "all_reduce" in found.text) == ((), True, True)
    larger = at_item(107, pending(107, "all_reduce", sizes="[[8]]"))
    assert "worker 2 called all_reduce on [[8]]" in find(usual, usual, larger)[0].text


def test_an_exception_on_its_way_out_is_the_cause():
    raising = waiting(16, BARRIER, error=Raised("KeyError: 'x'", LOADER))
    (found,) = find(waiting(16), raising)
    assert (found.kind, found.workers, found.line) == ("exception", ("1",), 88)
    assert causes(waiting(error=Raised(LOST, BACKWARD)), waiting()) == [("hang",)]


@pytest.mark.parametrize(
    ("ranks", "ends_the_job"),
    [
        ((stuck(16), waiting(16)), False),
        ((stuck(61), waiting(61)), True),
        ((stuck(61),), True),
        ((stuck(599, wait="timed"), waiting(599)), False),
        ((stuck(10**6, wait="outside"),), False),
        ((stuck(10**6, is_busy=True), waiting(10**6)), False),
        ((stuck(6, wait="outside", hang_after=5),), True),
        ((stuck(51, wait="timed", hang_after=5),), True),
    ],
)
def test_only_evidence_or_a_chosen_limit_ends_a_job(ranks, ends_the_job):
    (hang,) = find(*ranks)
    assert (hang.workers, hang.may_pass) == (("0",), not ends_the_job)


def test_a_finding_quotes_what_explains_it():
    (found,) = find(aborted(at_item(8, seconds=5)), validating(7) | DEAD)
    assert found.details[1:] == (
        "worker 0 gave up on it in train, train.py:143",
        f"worker 0 printed: {WATCHDOG}",
    )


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


def test_a_rank_that_just_vanished_is_not_named_while_an_agent_may_yet_report_the_cause():
    def causes(seconds_ago, **options):
        roles = [{"role": Role(started=NOW - 1000, rank=rank, jobs=("job",))} for rank in "01"]
        death = {"death": Death(time.time() - seconds_ago, is_whole=True)}
        found = find(DEAD | death | roles[0], MOVING | roles[1] | {"stands_in": True}, **options)
        return [finding.workers for finding in found]

    assert (causes(0), causes(6)) == ([], [("0",)])
    assert causes(60, read_at=time.time() - 60) == []
    assert causes(60, read_at=time.time() - 54) == [("0",)]


def test_a_slow_reading_does_not_use_up_the_time_that_the_cause_has_to_speak():
    victim = raised(LOST, after=-100)
    assert find(victim, MOVING, read_at=NOW - 99) == []
    assert "in another process" in find(victim, MOVING, read_at=NOW - 80)[0].text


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


def test_extra_work_while_a_collective_is_pending_makes_no_straggler():
    """Rank 0 reads the loss, and so launches each step while the others have theirs queued."""
    reading = Shares(900, 600, 300, ((BACKWARD, 300),), ((ITEM, 600),))
    ahead = Shares(900, 900, 0, (), ((BACKWARD, 300), (BARRIER, 600)))
    assert find(*({"profile": Profile(own, own)} for own in (reading, ahead, ahead))) == []


def taking_turns(share, ranks, chance, only=None):
    """In `share` of the ticks one rank works and the rest wait, and in the others all work."""
    slow = [
        only or chance.randrange(ranks) if chance.random() < share else None for _ in range(600)
    ]
    shares = Shares(600, 200, 400, ((LOADER, 400),))
    states = (bytes(3 if s in (None, rank) else 1 for s in slow) for rank in range(ranks))
    return [{"profile": Profile(shares, shares, 10**9, own, bytes(600))} for own in states]


def test_a_slow_rank_that_changes_is_found_by_its_line_and_usual_jitter_is_not():
    chance = random.Random(0)
    for ranks in (2, 4, 8):
        (found,) = find(*taking_turns(0.6, ranks, chance))
        assert (found.kind, found.workers, found.line) == ("straggler", (), 88)
        assert [find(*taking_turns(0.4, ranks, chance)) for _ in range(20)] == [[]] * 20
        assert find(*taking_turns(0.6, ranks, chance, only=1)) == []  # as a clock that is off


def read_late(slow_at, chance):
    """Under NCCL, with the others' waiting in a line that looks like work, such as a copy."""
    slow = [slow_at(chance) for _ in range(600)]
    ranks = []
    for rank in range(2):
        states = bytes(5 if s is None else 3 if s == rank else 4 for s in slow)
        numbers = bytes((tick + (s not in (None, rank))) % 256 for tick, s in enumerate(slow))
        places = zip((LOADER, ITEM if rank else BARRIER, BACKWARD), (3, 4, 5), strict=True)
        shares = Shares(600, 0, 600, tuple((place, states.count(n)) for place, n in places))
        ranks.append({"profile": Profile(shares, shares, 10**9, states, numbers)})
    return ranks


def test_the_rank_that_starts_its_collectives_last_is_the_straggler():
    chance = random.Random(0)
    for slow in range(2):
        (found,) = find(*read_late(lambda c, slow=slow: slow if c.random() < 0.2 else None, chance))
        assert (found.workers, found.line) == ((str(slow),), 88)
    (found,) = find(*read_late(lambda c: c.randrange(2) if c.random() < 0.7 else None, chance))
    assert (found.workers, found.line) == ((), 88)
    assert find(*read_late(lambda c: c.randrange(2) if c.random() < 0.3 else None, chance)) == []


def test_a_rank_that_alone_waits_for_its_device_is_last_but_no_straggler():
    """Rank 0 waits and then loads. Rank 1 loads, and has started the next collective by then."""
    ranks = []
    for rank, (turn, own) in enumerate((((4, 3), BARRIER), ((3, 4), ITEM))):
        numbers = bytes((tick // 2 + (rank and tick % 2)) % 256 for tick in range(600))
        shares = Shares(600, 0, 600, ((LOADER, 300), (own, 300)))
        ranks.append({"profile": Profile(shares, shares, 10**9, bytes(turn * 300), numbers)})
    assert find(*ranks) == []


def test_a_rank_is_not_slower_at_a_line_where_it_is_ahead_of_the_others():
    """Both are slow in turn. Rank 0 was slow more often, and its wait at ITEM looks like work."""
    moments = [(3, 1, 0, 1)] * 14 + [(4, 3, 1, 0)] * 6 + [(4, 1, 1, 0)] * 4 + [(5, 1, 0, 1)] * 3
    moments += [(5, 1, 0, 0)] * 3
    shares = (
        Shares(30, 0, 30, ((LOADER, 14), (ITEM, 10), (BACKWARD, 6))),
        Shares(30, 24, 6, ((LOADER, 6),), ((BARRIER, 18), (BACKWARD, 6))),
    )
    ranks = []
    for rank, own in enumerate(shares):
        states = bytes(moment[rank] for moment in moments)
        numbers = bytes(tick + moment[2 + rank] for tick, moment in enumerate(moments))
        ranks.append({"profile": Profile(own, own, 10**9, states, numbers)})
    assert find(*ranks) == []


@given(st.sets(st.integers(0, 15), min_size=1, max_size=6))
def test_ranges_name_exactly_their_workers(ranks):
    spans = re.findall(r"(\d+)(?: to (\d+))?", named(map(str, sorted(ranks))))
    assert {n for low, high in spans for n in range(int(low), int(high or low) + 1)} == ranks


NUMBER, PLACE = st.floats() | st.floats(0, 500), st.builds(Place, st.text(), st.text())
SHARES = st.builds(Shares, NUMBER, NUMBER, NUMBER, st.tuples(st.tuples(PLACE, NUMBER)))
CALL = st.builds(Collective, st.integers(0, 2), st.text(max_size=1), is_pending=st.booleans())
GROUP = st.builds(group, st.integers(0, 2)) | st.builds(group, st.integers(0, 2), CALL)
RANK = st.fixed_dictionaries(
    {"state": st.sampled_from(STATES), "heard": st.floats(0, 1e9).map(lambda ago: NOW - ago)},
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
            wait=st.sampled_from(["", "timed", "outside", "other"]),
            helpers=st.just(()) | st.tuples(st.builds(Helper, st.text(), PLACE)),
            awaits_helper=st.booleans(),
            error=st.none() | st.builds(Raised, st.text(), PLACE),
            has_pending=st.none() | st.booleans(),
            groups=st.just(()) | st.tuples(GROUP),
            absence=st.none() | st.builds(Absence, NUMBER, PLACE),
        ),
        "profile": st.builds(Profile, SHARES, SHARES, st.integers(0, 3), st.binary(), st.binary()),
        "last_words": st.builds(
            LastWords, st.tuples(st.text() | st.just(WATCHDOG)), crash=st.none() | PLACE
        ),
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


def test_a_nan_loss_is_found_among_thousands_of_names_that_are_always_nan(pub, board):
    absent = {f"ap/class{number}": math.nan for number in range(3000)}
    for step, loss in enumerate([1, 1, math.nan]):
        pub.scalars(absent | {"loss": loss}, step)
    assert [finding.kind for finding in board().findings()] == ["nonfinite"]


def test_a_stragglers_own_line_is_named_though_a_shared_one_leads_by_chance():
    slow, shared = Place("fit", "train.py", 31), Place("fit", "train.py", 33)
    own = Shares(samples=100, working=100, waiting=0, places=((shared, 70), (slow, 30)))
    other = Shares(samples=100, working=35, waiting=65, places=((shared, 35),))
    assert _cost_and_place(own, [other, other], 10, lambda *_: 0.0)[1] == slow
