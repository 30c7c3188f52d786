"""The rule of identity as a table: facts in, run out. No process is started, and no file is read.

test_identity.py shows that real processes gather these facts.
"""

import msgspec
import pytest

from plotcast.limits import Limits
from plotcast.publisher.options import Options
from plotcast.publisher.run.identity import (
    Affiliation,
    Evidence,
    Process,
    State,
    Surroundings,
    decide,
    launch_to_join,
)
from plotcast.store.attributes import Membership
from plotcast.store.identity import Identity, derived_id
from plotcast.support.ids import digest
from plotcast.transport.local.discovery import PublisherEntry
from plotcast.transport.network import Network

OPTIONS = Options(
    run="job",
    worker="0",
    launch="launch",
    rendezvous=None,
    resume=False,
    viewer=None,
    record=None,
    limits=Limits(),
    strict=False,
    disabled=False,
    network=Network(),
    attempt="0.0",
)
NOW = 100.0
FIRST, SECOND, THIRD = (derived_id("launch", "job", number) for number in range(3))
NUMBERS = {FIRST: 0, SECOND: 1, THIRD: 2}


def other(run_id=FIRST, worker="0", *, config="", began=0, continues=False, **facts):
    """Returns a process of our launch that started before ours, and was cut off."""
    membership = Membership(
        run_id=run_id,
        worker=worker,
        continues=continues,
        began=began,
        number=NUMBERS.get(run_id, 0),
        configs=(config.partition("+")[0],),
    )
    usual = {"launch": "launch", "job": "launch", "started": 1.0, "attempt": "0.0"}
    usual |= {"id": f"{run_id}/{worker}", "configs": (config,)}
    return Process(membership=membership, **usual | facts)


def stranger(run_id, **facts):
    """Returns a process of an earlier launch, which `resume=True` may mean."""
    return other(run_id, launch="old", job="old", **facts)


def case(name, run_id, /, *flags, others=(), resumable=(), config="", **facts):
    """`flags` are the fields of the decision that hold. `facts` are options and evidence."""
    options = {key: facts.pop(key) for key in list(facts) if key in Options.__struct_fields__}
    evidence = Evidence(started=NOW, configs=(config,), others=others, resumable=resumable, **facts)
    options = msgspec.structs.replace(OPTIONS, **options)
    return pytest.param(options, evidence, run_id, set(flags), id=name)


GOES_ON, MAY_CHANGE, WARNS = "continues", "may_change", "warning"
CHILD = {"parent": "0", "parent_id": "parent", "worker": "0.77"}
RETRY = {"attempt": "0.1"}

CHILDREN = [
    case("is in its parent's run", "p", GOES_ON, others=[other("p", id="parent")], **CHILD),
    case(
        "moves with a parent that is not settled",
        *("p", GOES_ON, MAY_CHANGE),
        others=[other("p", id="parent", is_settled=False)],
        run_id="inherited",
        **CHILD,
    ),
    case("on another host keeps the id it inherited", "kept", GOES_ON, run_id="kept", **CHILD),
    case("that inherited no id is in the launch's first run", FIRST, GOES_ON, **CHILD),
]
IDS = [
    case("that is new starts a run", "mine", GOES_ON, run_id="mine"),
    case("wins over resume", "mine", GOES_ON, run_id="mine", resume=True, resumable=[other("a")]),
    case("wins over a restart", "mine", GOES_ON, run_id="mine", others=[other()], first_step=5),
]
RESUMES = [
    case("with nothing to resume is a new run", FIRST, resume=True),
    case("finds the only run", "a", GOES_ON, resume=True, resumable=[stranger("a")]),
    case(
        "finds the run with its config",
        *("b", GOES_ON),
        resume=True,
        config="2",
        resumable=[stranger("a", config="1"), stranger("b", config="2")],
    ),
    case(
        "takes a run without a config if none has its own",
        *("b", GOES_ON),
        resume=True,
        config="2",
        resumable=[stranger("a", config="1"), stranger("b")],
    ),
    case(
        "of several runs is a new one",
        *(FIRST, WARNS),
        resume=True,
        resumable=[stranger("a"), stranger("b")],
    ),
    case(
        "with a changed config is a new run",
        *(FIRST, WARNS),
        resume=True,
        config="2",
        resumable=[stranger("a", config="1")],
    ),
    case(
        "leaves a run in which its worker is alive",
        FIRST,
        resume=True,
        resumable=[stranger("a", is_alive=True)],
    ),
    case(
        "follows a rank that was quicker",
        *("b", GOES_ON),
        resume=True,
        others=[other("b", "1", resume=True, is_alive=True)],
        resumable=[stranger("a"), stranger("b")],
    ),
    case(
        "that is started again restarts the run that it began",
        *(FIRST, GOES_ON),
        resume=True,
        first_step=5,
        others=[other(resume=True)],
        resumable=[stranger("a"), other(resume=True)],
    ),
]
TRIALS = [
    case("is no restart", SECOND, is_experiment=True, others=[other()], first_step=5),
    case(
        "that its launcher starts again is one",
        *(FIRST, GOES_ON),
        is_experiment=True,
        others=[other()],
        first_step=5,
        **RETRY,
    ),
    case(
        "of Ray has an id that follows from its config",
        derived_id(digest("launch", "2"), "job", 0),
        runs_trials=True,
        config="2",
        others=[other(worker="task-1", config="1", is_alive=True)],
    ),
]
RESTARTS = [
    case("from a later step goes on", FIRST, GOES_ON, others=[other()], first_step=5),
    case("from the same step is a new run", SECOND, others=[other(began=5)], first_step=5),
    case(
        "from step 1 after no known step is new", SECOND, others=[other(began=None)], first_step=1
    ),
    case(
        "from step 2 after none goes on", FIRST, GOES_ON, others=[other(began=None)], first_step=2
    ),
    case(
        "with another config is new", SECOND, others=[other(config="1")], config="2", first_step=5
    ),
    case(
        "with another secret is new",
        SECOND,
        others=[other(config="1+a")],
        config="1+b",
        first_step=5,
    ),
    case(
        "on a host that never saw the secret goes on",
        *(FIRST, GOES_ON),
        others=[other(config="1+a", configs=())],
        config="1+b",
        first_step=5,
    ),
    case(
        "goes on with the newest run that has its config",
        *(SECOND, GOES_ON),
        others=[other(config="1"), other(SECOND, config="1"), other(THIRD, config="2")],
        config="1",
        first_step=5,
    ),
    case(
        "compares its step with its own worker's",
        SECOND,
        others=[other(worker="1", began=0), other(began=10)],
        first_step=10,
    ),
    case("of a process that is alive is new", SECOND, others=[other(is_alive=True)], first_step=5),
    case(
        "that another process has made already is new",
        SECOND,
        others=[other(), other(id="twin", started=2.0, is_alive=True, continues=True)],
        first_step=5,
    ),
    case("in another launch is new", SECOND, others=[other(launch="old")], first_step=5),
    case(
        "in a launch that nobody named is new",
        SECOND,
        others=[other()],
        first_step=5,
        is_launch_named=False,
    ),
    case(
        "in such a launch rejoins a run that is still going",
        *(FIRST, GOES_ON),
        others=[other(), other(worker="1", is_alive=True)],
        first_step=5,
        is_launch_named=False,
    ),
    case(
        "with more ranks takes the new ones along",
        *(FIRST, GOES_ON),
        worker="1",
        job="larger",
        others=[other()],
        first_step=5,
    ),
]
WITHOUT_A_STEP = [
    case("after a cut, a restart is likelier", FIRST, GOES_ON, MAY_CHANGE, others=[other()]),
    case("after a good end, a new run is", SECOND, MAY_CHANGE, others=[other(has_finished=True)]),
    case(
        "so it is beside one that may live", SECOND, MAY_CHANGE, others=[other(may_be_alive=True)]
    ),
    case(
        "a launcher's retry is a restart",
        *(FIRST, GOES_ON, MAY_CHANGE),
        others=[other(has_finished=True)],
        **RETRY,
    ),
    case(
        "reading the id makes the likelier final", FIRST, GOES_ON, others=[other()], is_asked=True
    ),
    case(
        "it follows a rank into a new run",
        SECOND,
        others=[other(), other(SECOND, "1", started=2.0, is_alive=True)],
    ),
    case(
        "it follows a rank that has come back",
        *(FIRST, GOES_ON),
        others=[
            other(has_finished=True),
            other(worker="1", started=2.0, is_alive=True, continues=True),
        ],
    ),
]
NEW_RUNS = [
    case("is the first of its launch", FIRST),
    case("is named for the ranks' job, if they have one", derived_id("j", "job", 0), job="j"),
    case("is joined by another rank", FIRST, worker="1", others=[other(is_alive=True)]),
    case("is joined by a rank that lags", FIRST, worker="1", others=[other(), other(SECOND)]),
    case("has each worker once", THIRD, others=[other(), other(SECOND)], first_step=0),
    case(
        "is found by its config",
        SECOND,
        worker="1",
        config="2",
        others=[other(config="1", is_alive=True), other(SECOND, config="2", is_alive=True)],
    ),
    case(
        "leaves out a past trial that had fewer ranks",
        THIRD,
        worker="1",
        config="3",
        others=[other(worker="1", config="1"), other(SECOND, config="2")],
    ),
    case(
        "that is the newest gets an evaluator",
        SECOND,
        worker="evaluator",
        others=[other(), other(SECOND, is_alive=True)],
    ),
]
TABLE = {
    "a child": CHILDREN,
    "an id": IDS,
    "resume": RESUMES,
    "a trial": TRIALS,
    "a restart": RESTARTS,
    "without a step": WITHOUT_A_STEP,
    "a new run": NEW_RUNS,
}


@pytest.mark.parametrize(
    ("options", "evidence", "run_id", "flags"),
    [
        pytest.param(*row.values, id=f"{subject} {row.id}")
        for subject, rows in TABLE.items()
        for row in rows
    ],
)
def test_the_rule(options, evidence, run_id, flags):
    decision = decide(options, evidence)
    assert decision.run_id == run_id
    assert {flag for flag in (GOES_ON, MAY_CHANGE, WARNS) if getattr(decision, flag)} == flags


def identity(name, worker="0", *, launch="launch", pid=1, started=NOW):
    return Identity(
        id=name, run="job", worker=worker, launch=launch, host="h", pid=pid, started=started
    )


def entry(name, run_id=FIRST, *, config="", parent_pid=50, is_placed=False, **facts):
    """Returns a Publisher that is alive on this host."""
    known = identity(name, started=1.0, **facts)
    return PublisherEntry(
        identity=known,
        addresses=(),
        shared_memory="",
        invented_launch=not is_placed,
        membership=Membership(run_id=run_id, worker=known.worker, configs=(config,)),
        parent_pid=parent_pid,
    )


@pytest.mark.parametrize(
    ("namesake", "worker", "config", "is_child", "joins"),
    [
        pytest.param(entry("a"), "0", "", False, False, id="another script"),
        pytest.param(entry("a", parent_pid=7), "0", "", True, True, id="one parent"),
        pytest.param(entry("a", pid=7), "0", "", True, True, id="its parent"),
        pytest.param(entry("a", pid=7, is_placed=True), "1", "", False, False, id="a launcher's"),
        pytest.param(entry("a", config="1"), "eval", "", False, True, id="a lacking worker"),
        pytest.param(entry("a", config="1"), "eval", "1+a", False, True, id="the same config"),
        pytest.param(entry("a", config="1"), "eval", "2", False, False, id="another config"),
        pytest.param(entry("a"), "eval", "", True, False, id="another job's child"),
    ],
)
def test_the_launch_of_a_process_that_no_launcher_placed(namesake, worker, config, is_child, joins):
    launch = launch_to_join([namesake], worker, config, family=(7, 8), is_child=is_child)
    assert launch == ("launch" if joins else None)


EVENTS = {
    "tick": lambda machine: machine.tick(),
    "config": lambda machine: machine.learn(("", "1"), None, False),
    "step 0": lambda machine: machine.learn(("",), 0, True),
    "step 5": lambda machine: machine.learn(("",), 5, True),
    "ask": lambda machine: machine.ask(("",), None),
    "id": lambda machine: machine.give_id("saved"),
    "recordings": lambda machine: machine.note_recordings(),
    "end": lambda machine: machine.end(has_finished=True),
}
ALONE, AFTER_A_CUT = Surroundings(), Surroundings(of_launch=[other(id="a")])
RANK_WENT_ON = Surroundings(of_launch=[other(id="a"), other(SECOND, "1", started=2.0)])


@pytest.mark.parametrize(
    ("at_start", "later", "events", "state", "run_id"),
    [
        (ALONE, ALONE, [], State.TENTATIVE, FIRST),
        (ALONE, ALONE, ["step 0"], State.SETTLED, FIRST),
        (ALONE, ALONE, ["id"], State.TENTATIVE, "saved"),
        (ALONE, ALONE, ["step 0", "id"], State.SETTLED, FIRST),
        (ALONE, RANK_WENT_ON, ["tick"], State.TENTATIVE, FIRST),
        (ALONE, RANK_WENT_ON, ["recordings"], State.TENTATIVE, SECOND),
        (AFTER_A_CUT, AFTER_A_CUT, ["tick"], State.GUESSING, FIRST),
        (AFTER_A_CUT, AFTER_A_CUT, ["config"], State.TENTATIVE, SECOND),
        (AFTER_A_CUT, AFTER_A_CUT, ["step 0"], State.SETTLED, SECOND),
        (AFTER_A_CUT, AFTER_A_CUT, ["step 5"], State.SETTLED, FIRST),
        (AFTER_A_CUT, AFTER_A_CUT, ["ask", "step 0"], State.SETTLED, FIRST),
        (AFTER_A_CUT, RANK_WENT_ON, ["tick"], State.TENTATIVE, SECOND),
        (AFTER_A_CUT, RANK_WENT_ON, ["end", "tick"], State.SETTLED, FIRST),
    ],
)
def test_when_the_run_is_final(at_start, later, events, state, run_id):
    machine = Affiliation(OPTIONS, identity("us"), ("",), alive=())
    machine.decide(at_start)
    for event in events:
        EVENTS[event](machine)
        if machine.is_due:
            machine.decide(later)
    assert (machine.state, machine.membership.run_id) == (state, run_id)


@pytest.mark.parametrize(("followed", "run_id"), [((), SECOND), (("a",), FIRST)])
def test_who_was_alive_at_the_start_is_not_restarted_unless_it_is_followed(followed, run_id):
    machine = Affiliation(OPTIONS, identity("us"), ("",), alive=["a"])
    machine.learn(("",), 5, True)
    machine.decide(Surroundings(of_launch=[other(id="a")], followed=followed))
    assert machine.membership.run_id == run_id


def test_a_second_live_process_of_one_worker_gets_another_name():
    machine = Affiliation(msgspec.structs.replace(OPTIONS, run_id="x"), identity("us"), ("",), ())
    machine.decide(Surroundings(living=[entry("a", "x")]))
    assert machine.membership.worker == "0 (2)"
