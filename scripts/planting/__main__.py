"""Plants faults in training jobs, and checks that the first finding names them.

The status is 1 if under 95% are right, if a wrong rank is ever named, or if a healthy job has a
finding. With --warnings it plants leaks, slowdowns and the like, and checks the warnings instead.
"""

import argparse
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from textwrap import indent
from typing import Any

from planting import judging
from planting.drifts import cases, report
from planting.drifts import judging as drift_judging
from planting.running import Result, Runner, Suite
from planting.trials import Trial, draw_trials

_LEAST_SHARE = 0.95
_TARGET_SECONDS = 20
_EXAMPLES = """examples:
  scripts/faults 17 52               those trials again
  scripts/faults stuck,sigstop nccl  two shapes, with NCCL's timing
  scripts/faults healthy lightning
  scripts/faults --warnings memory   the leaks
"""
_FINDINGS = Suite("planting.watching", judging.Observed, judging.judge)
_WARNINGS = Suite("planting.drifts.watching", drift_judging.Observed, drift_judging.judge)


def main() -> int:
    parser = argparse.ArgumentParser(
        "scripts/faults",
        description=__doc__,
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument(
        "words",
        nargs="*",
        help="numbers of trials, or words from --list that all must have; a comma means 'or'",
    )
    parser.add_argument("--list", action="store_true", help="list the trials, and run none")
    parser.add_argument("--first", type=int, metavar="N", help="take only the first N of them")
    parser.add_argument("--warnings", action="store_true", help="take the trials of warnings")
    parser.add_argument("--jobs", type=int, help="trials at a time (default: 3; of warnings, 9)")
    parser.add_argument("--keep", action="store_true", help="keep right trials' directories too")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if options.jobs is not None and options.jobs < 1:
        parser.error("--jobs must be at least 1")
    drawn = (cases.draw_trials if options.warnings else draw_trials)(options.seed)
    trials = _selected(drawn, options.words)[: options.first]
    if not trials:
        parser.error(f"no trial matches {' '.join(options.words)}; see --list")
    if options.list:
        print(*trials, sep="\n")
        return 0
    started, results = time.monotonic(), []
    suite, side_by_side = (_WARNINGS, 9) if options.warnings else (_FINDINGS, 3)
    runner = Runner(suite, options.seed, options.jobs or side_by_side, options.keep)
    for result in runner.results(trials):
        results.append(result)
        print((report.account if options.warnings else _account)(result), end="\n\n", flush=True)
    results.sort(key=lambda result: result.trial.number)
    has_passed = (report.print_totals if options.warnings else _print_totals)(results)
    print(f"Seed {options.seed} took {(time.monotonic() - started) / 60:.1f} min.")
    return 0 if has_passed else 1


def _selected(trials: Sequence[Any], words: Sequence[str]) -> list[Any]:
    numbers = {int(word) for word in words if word.isdigit()}
    choices = [set(word.split(",")) for word in words if not word.isdigit()]
    return [
        trial
        for trial in trials
        if trial.number in numbers or not numbers
        if all(choice.intersection(trial.words) for choice in choices)
    ]


def _account(result: Result) -> str:
    trial, observed, verdict, kept = result
    heading = f"{'right' if verdict.is_right else 'WRONG'} {trial}, {observed.seconds:.0f} s"
    if verdict.delay is not None:
        heading += f", found {verdict.delay:.1f} s after the fault"
    blaming = [s for s in observed.sightings if set(s.workers) & set(verdict.wrong_ranks)]
    lines = [f"! {mistake}" for mistake in verdict.mistakes]
    lines += dict.fromkeys(sighting.report for sighting in observed.sightings[:1] + blaming[:1])
    lines += [f"kept in {kept}"] if kept else []
    return "\n".join([heading, *(indent(line, "    ") for line in lines)])


def _share_right(results: Sequence[Result]) -> str:
    return f"{sum(r.verdict.is_right for r in results)} of {len(results)}" if results else ""


def _print_table(title: str, results: Sequence[Result], key: Callable[[Trial], str]) -> None:
    print(f"| {title} | faults named | healthy with no finding | wrong rank |\n|---|---|---|---|")
    for name in dict.fromkeys(key(result.trial) for result in results):
        group = [result for result in results if key(result.trial) == name]
        faults = _share_right([result for result in group if result.trial.shape.kind])
        healthy = _share_right([result for result in group if not result.trial.shape.kind])
        blamed = sum(bool(result.verdict.wrong_ranks) for result in group)
        print(f"| {name} | {faults} | {healthy} | {blamed} |")
    print()


def _print_totals(results: Sequence[Result]) -> bool:
    """Returns whether the targets are met."""
    _print_table("shape", results, lambda trial: trial.shape_name)
    _print_table("framework", results, lambda trial: trial.job.framework)
    _print_table("timing", results, lambda trial: trial.timing)
    _print_table("plotcast in the job", results, lambda trial: trial.plotcast_line)
    faults = [result for result in results if result.trial.shape.kind]
    healthy = [result for result in results if not result.trial.shape.kind]
    blamed = sum(bool(result.verdict.wrong_ranks) for result in results)
    print(f"Faults with the right kind, rank and line: {_share_right(faults) or 'none tried'}")
    print(f"Healthy jobs with no finding: {_share_right(healthy) or 'none tried'}")
    print(f"Trials in which a wrong rank was ever named: {blamed}")
    awaited = [r for r in faults if "default" in r.trial.options and r.trial.ranks > 1]
    if delays := [r.verdict.delay for r in awaited if r.verdict.is_right and r.verdict.delay]:
        print(
            f"With default settings, {sum(delay <= _TARGET_SECONDS for delay in delays)} of "
            f"{len(awaited)} awaited ranks were named within {_TARGET_SECONDS} s: "
            f"median {statistics.median(delays):.1f} s, slowest {max(delays):.1f} s"
        )
    if wrong := [str(result.trial.number) for result in results if not result.verdict.is_right]:
        print(f"Wrong: {' '.join(wrong)}")
    named = sum(result.verdict.is_right for result in faults)
    is_calm = all(result.verdict.is_right for result in healthy)
    return named >= _LEAST_SHARE * len(faults) and is_calm and not blamed


if __name__ == "__main__":
    sys.exit(main())
