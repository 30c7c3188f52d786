"""Plants faults in torchrun jobs. Exits with 1 if under 95% are named, or a healthy job is."""

import argparse
import random
import subprocess
import sys
from collections import Counter

from planting.trials import FAULTS, HEALTHY, Trial, run_trial

_LEAST_SHARE = 0.95
_ALONE = 'PATH="$PATH:/usr/sbin:/sbin" ip link set lo up && exec "$@" --inside'


def main() -> int:
    parser = argparse.ArgumentParser("scripts/faults", description=__doc__)
    parser.add_argument("shapes", nargs="*", help=f"of {', '.join([*FAULTS, *HEALTHY])}")
    parser.add_argument("--each", type=int, help="jobs a shape (default: 9 a fault, else 2)")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := set(options.shapes) - {*FAULTS, *HEALTHY}:
        parser.error(f"there is no shape {', '.join(unknown)}")
    if not options.inside:  # torchrun listens on every interface, so it gets a network of its own
        again = [sys.executable, "-m", "planting", *sys.argv[1:]]
        return subprocess.run(["unshare", "-Urn", "sh", "-c", _ALONE, "sh", *again]).returncode
    chance, tried, right = random.Random(options.seed), Counter[str](), Counter[str]()
    for shape in options.shapes or [*FAULTS, *HEALTHY]:
        for _ in range(options.each or (9 if shape in FAULTS else 2)):
            trial = Trial.draw(shape, chance)
            findings, seconds = run_trial(trial)
            tried[shape] += 1
            right[shape] += trial.is_right(findings)
            said = findings[0].report if findings else "no finding"
            verdict = "right" if trial.is_right(findings) else "WRONG"
            print(f"{verdict}, {seconds:.0f} s: {trial}\n{said}\n", flush=True)
    print("| job | first finding | right |\n|---|---|---|")
    for shape, count in tried.items():
        print(f"| {shape} | {FAULTS.get(shape, 'none')} | {right[shape]} of {count} |")
    named, planted = (sum(counts[shape] for shape in FAULTS) for counts in (right, tried))
    has_false_alarm = any(right[shape] < tried[shape] for shape in HEALTHY)
    return int(has_false_alarm or named < _LEAST_SHARE * planted)


if __name__ == "__main__":
    sys.exit(main())
