"""A worker's condition in the header and the workers' table is the verdict of the findings."""

import time
from types import SimpleNamespace

import msgspec
import pytest

import plotcast
from plotcast.analysis.checks.results import evaluate
from plotcast.analysis.expressions.parser import parse_condition
from plotcast.analysis.runs.run import runs_in
from plotcast.viewer.fronts.notifier import Notifier
from plotcast.viewer.state.panels import Panels
from tests.analysis.test_findings import BARRIER, LOADER, raised, stuck, waiting, working
from tests.cli.running import command
from tests.support import set_clock


@pytest.fixture
def job(sub, monkeypatch):
    """Three live ranks without stacks. The last one's steps take four times as long."""
    pubs = [plotcast.Publisher("job", worker=rank, stacks=False) for rank in range(3)]
    ahead = time.time() + 3600  # so that none has stalled, however long the test takes
    for pub, pace in zip(pubs, (0.5, 0.5, 2), strict=True):
        for step in range(20):
            set_clock(monkeypatch, lambda moment=ahead + step * pace: moment)
            pub.scalar("loss", 1, step)
        assert pub.flush(30)
    sub.poll()
    yield sub._catalog
    for pub in pubs:
        pub.close()


def report(catalog, *facts):
    """Has the ranks report these facts, as their samplers would."""
    presences = {}
    for publisher, presence in catalog.runs.presences.items():
        own = facts[int(catalog.runs.worker_of(publisher)[1])]
        about = msgspec.structs.replace(presence.about, **own)
        state = "finished" if "ending" in own else "live"
        presences[publisher] = msgspec.structs.replace(presence, about=about, state=state)
    catalog.absorb(presences, {})


def shown(catalog):
    """Returns the workers' words, and the causes that the banner and the notifier name."""
    panels, posts = Panels(catalog), []
    panels.refresh()
    Notifier(catalog, SimpleNamespace(post=posts.append, close=list), since=0).close()
    causes = [(finding.kind, *finding.workers) for finding in panels.findings()]
    posted = [post["finding"] for post in posts if post["event"] == "finding"]
    assert [(finding["kind"], *finding["workers"]) for finding in posted] == causes
    (run,), healthy = runs_in(catalog), parse_condition("healthy")
    passes = all(result.passed for result in evaluate(healthy.condition, run))
    assert passes == healthy.matches(run) == (not causes)
    assert any(health.is_troubled for health in panels.health()) == bool(causes)
    return [health.wording[0] for health in panels.health()], causes


def test_a_slower_pace_is_a_fact_and_no_verdict(job):
    assert shown(job) == (["live", "live", "live, 4.0× slower"], [])
    command("why")
    command("check", "--check", "healthy")


@pytest.mark.parametrize(
    ("facts", "words", "cause"),
    [
        (
            [working(0.5), working(0.95), working(0.5)],
            ["live", "straggler at data.py:88", "live, 4.0× slower"],
            ("straggler", "1"),
        ),
        (
            [stuck(place=LOADER), stuck(place=BARRIER), waiting()],
            ["hung at data.py:88", "hung at train.py:150", "waiting at train.py:141"],
            ("hang", "0", "1"),
        ),
        (
            [raised("KeyError"), waiting(5), waiting(0.5)],
            ["failed at train.py:141", "waiting at train.py:141", "live, 4.0× slower"],
            ("exception", "0"),
        ),
    ],
)
def test_a_finding_gives_each_worker_its_verdict_and_its_own_place(job, facts, words, cause):
    report(job, *facts)
    assert shown(job) == (words, [cause])


def test_a_live_run_without_stacks_can_be_drawn_from_its_files(job):
    command("check", "--check", "healthy", "--out", "out")
