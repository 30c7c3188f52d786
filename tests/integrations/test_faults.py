"""A few of the jobs of scripts/faults."""

import os
import sys

import pytest

from tests.support import ROOT, run

pytestmark = [
    pytest.mark.frameworks,
    pytest.mark.network,
    pytest.mark.timeout(300),
    pytest.mark.alone,
]


@pytest.mark.parametrize("shape", ["exception", "sigkill", "sigstop", "skip", "validation"])
def test_the_first_finding_names_the_fault_and_its_rank(shape):
    result = run(
        [sys.executable, "-m", "planting", shape, "--each=1", f"--seed={len(shape)}"],
        env=os.environ | {"PYTHONPATH": str(ROOT / "scripts")},
        timeout=280,
    )
    assert (result.returncode, "| 1 of 1 |" in result.stdout) == (0, True), result
