"""Released viewers get today's workers. The first cannot ask, and needs their repeat."""

import os

import pytest

from plotcast.plots.series import is_system
from tests.actors import Actor
from tests.compatibility.conftest import TODAY
from tests.compatibility.test_data import answer_of, newest_frames_of
from tests.support import complaints, succeed


@pytest.mark.parametrize("company", [False, True], ids=["alone", "beside a new viewer"])
def test_a_released_viewer_gets_a_new_job_whole_and_in_silence(release, lab, company):
    succeed(release.program("worker"), env=os.environ | {"PLOTCAST_RECORD": "released"})
    expected = newest_frames_of(release.answer("reader", "recording", "released")) | {"shared": 0}
    trainer, desk = lab.host("trainer"), lab.host("desk")
    succeed(desk.command([*TODAY.plotcast, "keygen"]))
    versions = [release, TODAY] if company else [release]
    readers = [desk.start(v.program("reader", "live"), PLOTCAST_MULTICAST="1") for v in versions]
    for reader in readers:
        reader.stdout.readline()
    job = trainer.command(TODAY.program("worker"), PLOTCAST_MULTICAST="1")
    assert complaints(succeed(job).stderr) == []
    for answer in map(answer_of, readers):
        # The first release takes system metrics for plots.
        plots = {name: each for name, each in answer["plots"].items() if not is_system(name)}
        assert answer | {"plots": plots} == expected


RELEASED_VIEWER = """
import plotcast
with plotcast.Subscriber(multicast=True) as sub:
    def has_all():
        sub.poll(0.1)
        try:
            texts = [sub.board.history("text", worker=rank) for rank in "01"]
            series = [sub.board.series("secret/loss", worker=rank) for rank in "01"]
        except KeyError:
            return False
        return [len(t[0].text) for t in texts if t] == [60_000] * 2 and all(
            s.steps.tolist() == list(range(500)) for s in series
        )
    assert any(has_all() for _ in range(900))
    print(sub.stats().rejected)
"""


def test_a_late_released_viewer_gets_running_workers_that_share_a_helper(release, lab):
    trainer, desk = lab.host("trainer"), lab.host("desk")
    for rank in "01":
        pub = Actor(trainer, "Publisher('job', multicast=True)", RANK=rank, PLOTCAST_LAUNCH="1")
        pub.log(0, 500, frames=False)
        pub.ask("it.text('text', np.random.bytes(30_000).hex())")
    result = succeed(desk.command([*release.python, "-c", RELEASED_VIEWER]), timeout=100)
    assert (result.stdout, result.stderr) == ("0\n", "")
