"""Tries on a real GPU what plotcast assumes of CUDA, NCCL and NVML, in under 8 minutes.

It uses the Python that PYTHON names, or python3. That needs PyTorch with CUDA, nvidia-ml-py, and
what plotcast depends on. The status is 1 if an assumption failed, and 2 if there is no GPU.
"""

import argparse
import shutil
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from gpu_check.bench import Bench, describe_machine
from gpu_check.checks import CHECKS, outcomes_of

_MOST_SECONDS = 460


def main() -> int:
    parser = argparse.ArgumentParser("scripts/gpu-check", description=__doc__)
    parser.add_argument("checks", nargs="*", help=f"of {', '.join(CHECKS)} (default: all)")
    parser.add_argument(
        "--rehearse", action="store_true", help="try the checks themselves, on the CPU with gloo"
    )
    parser.add_argument(
        "--share-gpu", action="store_true", help="put two ranks on one GPU, as if on two hosts"
    )
    options, started = parser.parse_args(), time.monotonic()
    if unknown := [name for name in options.checks if name not in CHECKS]:
        parser.error(f"there is no check {', '.join(unknown)}")
    if options.rehearse:
        gpus, machine = 0, "This is a rehearsal on the CPU, which shows nothing about a GPU"
    else:
        gpus, machine = describe_machine()
        if not gpus:
            print(
                f"Nothing was checked. In {sys.executable}, {machine}.\n"
                "Set PYTHON to another interpreter, or pass --rehearse to try the checks on a CPU.",
                file=sys.stderr,
            )
            return 2
    print(f"{machine}.", flush=True)
    directory = Path(tempfile.mkdtemp(prefix="gpu-", dir="/tmp"))  # Sockets need a short path.
    bench = Bench(directory, gpus, started + _MOST_SECONDS, options.share_gpu)
    counts = Counter[bool | None]()
    for name in options.checks or CHECKS:
        for outcome in outcomes_of(name, bench):
            counts[outcome.held] += 1
            print(outcome, flush=True)
    print(
        f"{counts[True]} held, {counts[False]} failed and {counts[None]} were skipped, "
        f"in {time.monotonic() - started:.0f} s."
    )
    if counts[False]:
        print(f"The probes' output is kept in {directory}.")
        return 1
    shutil.rmtree(directory)
    return 0


if __name__ == "__main__":
    sys.exit(main())
