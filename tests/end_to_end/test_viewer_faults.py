"""A worker logs on while its viewers join late, freeze, die and restart."""

import os
import signal

import psutil
import pytest

from plotcast.limits import MIB
from tests.support import complaints, python, segments, tell

WORKER = """
    pub = plotcast.Publisher("job")
    step = 0
    for line in sys.stdin:
        for _ in range(int(line)):
            for part in range(100):
                pub.scalar("x", (step * 100 + part) / 2)
            pub.matrix("large", np.full((512, 512), step, np.float32), step)
            pub.image("small", np.full((100, 100), step, np.float32), step)
            if step % 10 == 0:
                pub.histogram("h", np.ones(step + 1), step)
            step += 1
        print(step, pub.flush(0.2), flush=True)
    assert pub.flush(60)
"""

# Checks all that it holds whenever the board changes, and reports each total that it reaches.
VIEWER = """
    sub = plotcast.Subscriber("job")
    board, wanted = sub.board, int(input())
    while sub.poll(60):
        if len(board.names()) < 4 or not all(map(board.history, ("large", "small", "h"))):
            continue
        series, frames = board.series("x"), [board.latest("large"), board.latest("small")]
        assert (series.steps == np.arange(len(series))).all()
        assert (series.values == series.steps / 2).all()
        assert all(frame.data.min() == frame.data.max() == frame.step for frame in frames)
        sizes = [each.counts.sum() for each in board.history("h")]
        assert sizes == list(range(1, 10 * len(sizes), 10))
        reached = (len(series) / 100, len(sizes) * 10, *(frame.step + 1 for frame in frames))
        if set(reached) == {wanted} and series.complete:
            print(wanted, flush=True)
            wanted = int(input() or sys.exit())
"""


@pytest.mark.slow
@pytest.mark.parametrize("records", [False, True])
def test_no_point_is_lost_or_doubled_and_the_worker_stays_flat(start, runtime, records):
    worker = start(python(WORKER), env=os.environ | {"PLOTCAST_AUTO_RECORD": str(int(records))})
    measured = psutil.Process(worker.pid)

    def log(steps):
        tell(worker, steps)
        total, flushed = worker.stdout.readline().split()
        return total, flushed == "True"

    def expect(viewer, total):
        tell(viewer, total)
        assert viewer.stdout.readline().strip() == total, viewer.stderr.read()

    def slots():
        """Each holds a descriptor. How soon their pool reaches its cap depends on the load."""
        return sum(path.name.rpartition("-")[2].isdecimal() for path in segments())

    total, _ = log(300)
    steady, troubled = start(python(VIEWER)), start(python(VIEWER))
    expect(steady, total)
    expect(troubled, total)

    troubled.send_signal(signal.SIGSTOP)
    log(500)
    memory, descriptors = measured.memory_info().rss, measured.num_fds() - slots()
    total, flushed = log(3000)
    assert not flushed
    # 3 GB of frames went by. The 300,000 scalars that are kept for late viewers take 7 MB.
    # A recording also takes one burst of frames, whenever the job first outruns its disk.
    assert measured.memory_info().rss - memory < 40_000_000 + records * 128 * MIB
    assert measured.num_fds() - slots() - descriptors < 10
    assert 0 < slots() <= 64
    expect(steady, total)
    troubled.send_signal(signal.SIGCONT)
    expect(troubled, total)

    tell(worker, 1000)
    troubled.kill()
    restarted = start(python(VIEWER))
    total = worker.stdout.readline().split()[0]
    expect(restarted, total)
    expect(steady, total)

    _, said = worker.communicate(timeout=60)
    assert (worker.returncode, [line for line in complaints(said) if "budget" not in line]) == (
        0,
        [],
    )
    for viewer in (steady, restarted):
        viewer.communicate("\n", timeout=60)
    assert not segments()
    assert [path.name for path in runtime.iterdir()] == ["registry.lock"]
