"""Findings under real frameworks, with a few of the jobs of scripts/faults."""

import os
import sys

import pytest

from tests.integrations.conftest import RUN, finish, script
from tests.support import ROOT, run, summary_of

pytestmark = [
    pytest.mark.frameworks,
    pytest.mark.network,
    pytest.mark.timeout(300),
]


@pytest.mark.alone
@pytest.mark.parametrize(
    "words",
    [
        "exception sgd gloo no-line",
        "sigkill sgd nccl torchrun",
        "segfault single no-line",
        "stuck_loader nccl publisher spins",
        "mismatch sgd gloo no-line",
        "validation nccl publisher",
    ],
)
def test_the_first_finding_names_the_fault_its_rank_and_its_line(words):
    result = run(
        [sys.executable, "-m", "planting", *words.split(), "--first=1"],
        env=os.environ | {"PYTHONPATH": str(ROOT / "scripts")},
        timeout=280,
    )
    assert (result.returncode, "| 1 of 1 |" in result.stdout) == (0, True), result.stdout


@pytest.mark.alone
@pytest.mark.timeout(600)
def test_drifts_get_their_warnings_and_a_healthy_job_gets_none():
    cases = "slower_reads,loaders_leak,lr_jumps,checkpoints"
    result = run(
        [sys.executable, "-m", "planting", "--warnings", cases, "torch"],
        env=os.environ | {"PYTHONPATH": str(ROOT / "scripts")},
        timeout=580,
    )
    right = [line for line in result.stdout.splitlines() if line.startswith("right ")]
    assert (result.returncode, len(right)) == (0, 5), result.stdout


HEALTHY = [*RUN, "--check", "healthy", "--fail-fast", "--hang-after", "4", "--", sys.executable]


@pytest.mark.parametrize("stuck_at", [None, 20])
def test_a_data_loaders_children_are_no_failure_and_a_stuck_one_is_a_hang(stuck_at):
    job = script(f"""
        import torch
        pub = plotcast.Publisher("job")
        class Data(torch.utils.data.Dataset):
            def __len__(self):
                return 30
            def __getitem__(self, index):
                pub.scalar("read", index)
                __import__("threading").Event().wait(None if index == {stuck_at} else 0)
                return index
        for step, batch in enumerate(torch.utils.data.DataLoader(Data(), num_workers=2)):
            pub.scalar("x", 1, step)
    """)
    assert run([*HEALTHY, job]).returncode == bool(stuck_at)
    found = [(each["kind"], each["line"]) for each in summary_of("out")["findings"]]
    assert found == ([("hang", 12)] if stuck_at else [])


def test_rays_idle_workers_and_its_waiting_driver_are_healthy(node):
    job = script("""
        import ray

        @ray.remote
        def train(seconds):
            global kept
            kept = plotcast.Publisher("job")
            for step in range(10 * seconds):
                kept.scalar("x", step, step)
                time.sleep(0.1)

        ray.init(num_cpus=2)
        pub = plotcast.Publisher("driver")
        ray.get([train.remote(1), train.remote(9)])
    """)
    finish(node.start([*HEALTHY, job]))
    assert summary_of("out")["findings"] == []
