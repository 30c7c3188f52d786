"""What only a real NVIDIA GPU can show, by the checks of scripts/gpu-check."""

import os
import sys

import pytest

from gpu_check.checks import CHECKS
from tests.support import ROOT, run

pytestmark = pytest.mark.timeout(500)


def gpu_check(*arguments, **variables):
    variables = os.environ | {"PYTHON": sys.executable} | variables
    return run([ROOT / "scripts" / "gpu-check", *arguments], 490, env=variables)


@pytest.mark.gpu
@pytest.mark.alone
@pytest.mark.parametrize("check", CHECKS)
def test_what_we_assume_of_the_gpu_holds(check):
    result = gpu_check(check)
    assert result.returncode == 0, result.stdout + result.stderr
    if "\nskipped " in result.stdout:
        pytest.skip(result.stdout.splitlines()[1])


@pytest.mark.frameworks
def test_without_a_gpu_the_check_says_so_and_fails():
    result = gpu_check(CUDA_VISIBLE_DEVICES="")
    assert (result.returncode, result.stdout) == (2, "")
    assert "finds no GPU" in result.stderr


@pytest.mark.frameworks
@pytest.mark.network
@pytest.mark.alone
def test_the_checks_can_be_rehearsed_on_the_cpu():
    result = gpu_check("--rehearse", "pending", "tensors", "scalars")
    assert (result.returncode, "18 held, 0 failed" in result.stdout) == (0, True), result
