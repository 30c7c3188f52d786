"""Which growth of memory or of a disk is a warning, on runs that are described rather than run."""

import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from plotcast.analysis.diagnosis.finder import catalog_findings, catalog_warnings
from plotcast.plots import Scalar
from plotcast.store.activity import Death, Growth, Memory
from plotcast.store.attributes import About, Ending, Membership
from plotcast.store.identity import Identity
from plotcast.store.liveness import Presence
from plotcast.store.traces import TraceCatalog
from plotcast.store.tracks import Snapshot
from tests.analysis.courses import points_of

NOW, MB, GB = time.time(), 2**20, 2**30


def growth(part="process", age=120, left=2400, rate=310 * MB / 60, **more):
    return Growth(part, NOW - age, NOW, rate, rate * left, 64 * GB, **more)


def catalog_of(*growths, logged=("loss",), trained=3600, state="live", **facts):
    """Each worker has one of the growths, and has logged a step a second for `trained` seconds."""
    catalog, presences, snapshots = TraceCatalog(), {}, {}
    for rank, own in enumerate(growths):
        who = {"run": "mnist", "worker": str(rank), "launch": "l", "host": "h", "pid": 10 + rank}
        identity = Identity(id=f"{rank:016x}", started=NOW - 4000, **who)
        about = About(
            membership=Membership(run_id="7f3a91bb0c24", worker=str(rank)),
            memory=own and Memory(0.5, "", 0, (own,)),
            **facts,
        )
        presences[identity.id] = Presence(identity, state, NOW, "ipc", about=about)
        points = points_of(np.full(trained, 0.5))
        points["time"] = NOW - trained + 1 + np.arange(trained)
        snapshots |= {(identity.id, name): Snapshot(Scalar.kind, 0, 0, points) for name in logged}
    catalog.absorb(presences, snapshots)
    return catalog


def test_a_leak_is_named_with_its_process_its_rate_and_its_time():
    (warning,) = catalog_warnings(catalog_of(None, None, growth("loader", age=600, pid=99)))
    assert warning.report == (
        "mnist 7f3a91: memory grows by 310 MB a minute, in the loader's workers of worker 2\n"
        "  at that rate it reaches the limit of 64 GB in about 40 min"
    )
    assert (warning.kind, warning.workers, warning.step) == ("memory", ("2",), 2999)


def test_the_ranks_of_a_host_fill_it_together():
    (warning,) = catalog_warnings(catalog_of(*[growth()] * 4))
    assert warning.text == (
        "memory grows by 1.2 GB a minute, in workers 0 to 3\n"
        "at that rate it reaches the limit of 64 GB in about 10 min"
    )


def test_a_spawned_rank_is_not_also_its_parents_child():
    (warning,) = catalog_warnings(catalog_of(growth("children", pid=11), growth()))
    assert warning.headline == "memory grows by 310 MB a minute, in worker 1"


@pytest.mark.parametrize(
    ("own", "job", "expected"),
    [
        (growth(age=50), {}, None),
        (growth(age=70), {}, "shown"),
        (growth(age=400), {}, "posted"),
        (growth(age=400, rate=1e5), {}, None),
        (growth(age=7200, rate=1e5, left=1e6), {"trained": 9000}, "posted"),
        (growth(age=20, left=45), {}, "posted"),
        (growth(age=20, left=45), {"total_steps": 3610}, None),
        (growth(age=200), {"logged": ("loss", "epoch")}, None),
        (growth(age=200, left=250), {"logged": ("loss", "epoch")}, "posted"),
        (growth(age=400, left=400), {"logged": ()}, None),
        (growth(age=400, left=90), {"logged": ()}, "posted"),
        (growth(age=400, left=400), {"trained": 20}, None),
        (growth("host", age=900), {}, None),
        (growth("cgroup", age=900, left=1000), {}, "posted"),
        (growth("gpu", age=70, name="3"), {}, "shown"),
        (growth("disk", age=200, name="/data"), {}, None),
        (growth("disk", age=400, name="/data"), {}, "posted"),
        (growth("disk", age=400, name="/data"), {"total_steps": 4000}, None),
        (
            growth("disk", age=400),
            {"state": "finished", "ending": Ending(outcome="finished")},
            None,
        ),
        (growth(age=40), {"state": "finished", "ending": Ending(outcome="finished")}, "shown"),
    ],
)
def test_what_may_be_a_cache_must_last_longer_or_come_nearer(own, job, expected):
    found = ["shown" if w.is_early else "posted" for w in catalog_warnings(catalog_of(own, **job))]
    assert found == [expected] * bool(expected)


KILLED = {"state": "dead", "death": Death(NOW - 60, True, is_out_of_memory=True)}


def failed(text):
    return {"state": "finished", "ending": Ending(outcome="failed", text=text, time=NOW)}


@pytest.mark.parametrize(
    ("own", "job", "said"),
    [
        (growth(), KILLED, "memory in worker 0 had grown by 310 MB a minute for 2 min"),
        (growth("loader"), failed("worker is killed by signal: Killed."), "loader's workers of"),
        (growth("gpu", name="1", pid=10), failed("CUDA out of memory"), "GPU 1 of worker 0 had"),
        (growth("disk", name="/d"), failed("No space left on device"), "disk of /d had filled"),
        (growth("loader", left=2), failed("ConnectionResetError"), "loader's workers of"),
        (growth(), failed("CUDA out of memory"), None),
        (growth(), failed("KeyError: 'x'"), None),
        (growth("disk"), KILLED, None),
    ],
)
def test_the_finding_of_a_job_that_ran_out_says_what_had_grown(own, job, said):
    (finding,) = catalog_findings(catalog_of(own, **job))
    assert said in finding.text if said else " had " not in finding.text


@given(
    st.builds(
        Growth,
        st.sampled_from(["process", "loader", "host", "gpu", "disk", "\x1b"]),
        *[st.floats() | st.sampled_from([NOW - 100, NOW])] * 5,
        st.text(),
    )
)
def test_any_report_gives_a_printable_text_or_none(own):
    catalog = catalog_of(own, trained=5, **KILLED)
    for found in (*catalog_findings(catalog), *catalog_warnings(catalog)):
        assert found.brief.isprintable()
