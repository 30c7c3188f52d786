"""Media go over every transport, and cost a viewer of the first release nothing else."""

import pytest

from tests.actors import start_relay
from tests.compatibility.conftest import TODAY
from tests.support import complaints, succeed

VIEWER = """
import sys, time, plotcast
with plotcast.Subscriber(*sys.argv[1:]) as sub:
    print(flush=True)
    board, deadline = sub.board, time.monotonic() + 90
    while not (board.workers() and board.status().state == "finished"):
        assert time.monotonic() < deadline
        sub.poll(1)
    assert board.series("loss").values.tolist() == [0, 1, 2]
    assert [each.text for each in board.history("text")] == ["**0**", "**1**", "**2**"]
    assert (board.latest("image").data == 2).all()
    print([(name, board.latest(name).step) for name in board.names() if name[0].isalpha()])
    print(str(board.latest("table").rows[0][1])[:13].split("\\n")[0])
"""
RELAY = "tcp://10.77.0.1:7000"
KNOWN, NEW = ["image", "loss", "table", "text"], ["audio", "points", "video"]


def check(reader, has_media):
    printed, said = reader.communicate(timeout=100)
    assert reader.returncode == 0, said
    names = sorted(KNOWN + NEW if has_media else KNOWN)
    cell = "[[[2 2 2]" if has_media else "[image 64×64]"
    assert printed.splitlines() == [str([(name, 2) for name in names]), cell]
    assert said == "" if has_media else "upgrade plotcast" in said
    assert "corrupt" not in said


def test_on_one_host(release, start):
    readers = [start([*version.python, "-c", VIEWER]) for version in (release, TODAY)]
    for reader in readers:
        reader.stdout.readline()
    assert complaints(succeed(TODAY.program("media")).stderr) == []
    check(readers[0], has_media=not release.is_first)
    check(readers[1], has_media=True)


@pytest.mark.parametrize("way", ["tcp", "multicast"])
def test_across_a_network(release, lab, way):
    hub, trainer, desk = lab.host("hub"), lab.host("trainer"), lab.host("desk")
    start_relay(hub, "--listen", RELAY)
    sources = [RELAY] if way == "tcp" else []
    variables = {} if sources else {"PLOTCAST_MULTICAST": "1"}
    readers = [
        desk.start([*v.python, "-c", VIEWER, *sources], **variables) for v in (release, TODAY)
    ]
    for reader in readers:
        reader.stdout.readline()
    succeed(trainer.command(TODAY.program("media"), **variables or {"PLOTCAST_CONNECT": RELAY}))
    check(readers[0], has_media=not release.is_first)
    check(readers[1], has_media=True)
