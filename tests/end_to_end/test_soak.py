import os
import sys

import numpy as np
import pytest

from soaking import truth
from tests.support import ROOT, run


@pytest.mark.alone
@pytest.mark.timeout(400)
def test_half_a_minute_of_faults_loses_nothing(lab):
    soak = [sys.executable, "-m", "soaking", "--seconds", "30", "--seed", "1"]
    result = run(soak, timeout=380, env=os.environ | {"PYTHONPATH": str(ROOT / "scripts")})
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize(
    ("steps", "excused", "verdict"),
    [
        (range(60), [], None),
        ([*range(10), *range(20, 60)], [(5, 20)], None),
        ([*range(10), *range(11, 60)], [(11, 20)], "1 lost, steps 10 to 10"),
        ([*range(10), *range(9, 60)], [], "doubled"),
        (range(61), [], "made up"),
    ],
)
def test_its_comparison_notices_what_it_should(pub, board, steps, excused, verdict):
    for step in steps:
        for method, name, value in truth.calls_of(0, step):
            getattr(pub, method)(name, value, step)
    found = truth.differences(board(), 0, truth.Expected(60, excused))
    assert [verdict in each for each in found] == [True] * (3 if verdict else 0)


def test_it_notices_a_torn_frame_and_a_wrong_value(pub, board):
    for method, name, value in truth.calls_of(0, 0):
        getattr(pub, method)(name, value + 1 if name == "loss" else value, 0)
    assert truth.differences(board(), 0, truth.Expected(1, [])) == [
        "worker 0, loss: a value is wrong"
    ]
    assert not truth.is_torn(0, board().latest("frame"))
    pub.matrix("frame", np.eye(*truth.FRAME_SHAPE), 0)
    assert truth.is_torn(0, board().latest("frame"))
