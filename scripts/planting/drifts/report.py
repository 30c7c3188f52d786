"""Prints the results of the trials of warnings."""

import statistics
from collections.abc import Sequence
from textwrap import indent

from planting.drifts.judging import deciding
from planting.running import Result

_LEAST_SHARE = 0.95


def account(result: Result) -> str:
    trial, observed, verdict, kept = result
    heading = f"{'right' if verdict.is_right else 'WRONG'} {trial}, {observed.seconds:.0f} s"
    if verdict.delay is not None:
        heading += f", warned {verdict.delay:.0f} s after the drift began"
    if verdict.share is not None:
        heading += f" ({verdict.share:.0%} of the time to its end)"
    first_of_kinds = {s.kind: s for s in reversed(observed.sightings)}
    if first := deciding(trial, observed):
        first_of_kinds[first.kind] = first
    lines = [f"! {mistake}" for mistake in verdict.mistakes]
    lines += [sighting.report for sighting in first_of_kinds.values()] + observed.findings[:1]
    lines += [f"kept in {kept}"] if kept else []
    return "\n".join([heading, *(indent(line, "    ") for line in lines)])


def print_totals(results: Sequence[Result]) -> bool:
    """Returns whether the targets are met."""
    print("| warning | right | median delay | longest delay |\n|---|---|---|---|")
    for kind in dict.fromkeys(result.trial.case.kind for result in results):
        verdicts = [result.verdict for result in results if result.trial.case.kind == kind]
        delays = [verdict.delay for verdict in verdicts if verdict.delay is not None]
        times = f"{statistics.median(delays):.0f} s | {max(delays):.0f} s" if delays else " | "
        right = sum(verdict.is_right for verdict in verdicts)
        print(f"| {kind or 'none (healthy)'} | {right} of {len(verdicts)} | {times} |")
    if shares := [result.verdict.share for result in results if result.verdict.share]:
        print(
            f"\nJobs that ran out were warned after {statistics.median(shares):.0%} of their time "
            f"in the median, and {max(shares):.0%} at most"
        )
    if wrong := [str(result.trial.number) for result in results if not result.verdict.is_right]:
        print(f"Wrong: {' '.join(wrong)}")
    faults = [result.verdict.is_right for result in results if result.trial.case.kind]
    is_calm = all(result.verdict.is_right for result in results if not result.trial.case.kind)
    return sum(faults) >= _LEAST_SHARE * len(faults) and is_calm
