"""Compares a trial's warnings with what was planted."""

from pathlib import Path

import msgspec

from planting.drifts.cases import Trial
from planting.writing import planted_lines

SLOWDOWN_SECONDS = 90


class Sighting(msgspec.Struct, frozen=True):
    """A warning as it was at one look."""

    time: float
    kind: str
    workers: tuple[str, ...]
    file: str | None
    line: int | None
    report: str
    is_posted: bool


class Observed(msgspec.Struct):
    """All that was seen of one trial."""

    sightings: list[Sighting] = []
    recorded: list[str] = []
    """The kinds of the warnings that the recording gives at the end."""
    findings: list[str] = []
    struck: float | None = None
    ran_out: float | None = None
    """When the job was killed, or failed, for lack of memory or disk."""
    status: int | None = None
    was_heard: bool = False
    seconds: float = 0.0
    trouble: str = ""


class Verdict(msgspec.Struct, frozen=True):
    mistakes: list[str]
    delay: float | None = None
    """The seconds from the drift's start to the warning."""
    share: float | None = None
    """That as a share of the time until the job ran out."""

    @property
    def is_right(self) -> bool:
        return not self.mistakes


def deciding(trial: Trial, observed: Observed) -> Sighting | None:
    """Returns the first sighting of the right kind. Where time matters, it must be posted."""
    case = trial.case
    needs_post = case.kind in ("slowdown", "divergence") or bool(case.limit)
    right = (sighting for sighting in observed.sightings if sighting.kind == case.kind)
    return next((sighting for sighting in right if sighting.is_posted or not needs_post), None)


def judge(trial: Trial, observed: Observed) -> Verdict:
    case = trial.case
    if observed.trouble or not observed.was_heard:
        return Verdict([observed.trouble or "the job was not watched"])
    kinds = {sighting.kind for sighting in observed.sightings} | set(observed.recorded)
    mistakes = [f"a false {kind} warning" for kind in sorted(kinds - {case.kind, case.also})]
    if case.kind is None:
        return Verdict(mistakes + ([] if observed.status == 0 else ["the job did not finish"]))
    if observed.struck is None:
        return Verdict(["the job did not reach its drift"])
    if (first := deciding(trial, observed)) is None:
        return Verdict([*mistakes, "there was no warning"])
    delay, share = first.time - observed.struck, None
    if observed.sightings[0].time < observed.struck:
        mistakes.append("a warning came before the drift")
    lines = planted_lines(trial.recipe)
    if lines and (Path(first.file or "").name != "recipe.py" or first.line not in lines):
        mistakes.append(f"the place is {first.file}:{first.line}, not recipe.py:{lines[0]}")
    if case.says not in first.report:
        mistakes.append(f"the text lacks {case.says}")
    if case.rank and first.workers != (case.rank,):
        mistakes.append(f"the workers are {list(first.workers)}, not {case.rank}")
    if case.kind == "slowdown" and delay > SLOWDOWN_SECONDS:
        mistakes.append(f"it took over {SLOWDOWN_SECONDS} s")
    if case.kind not in observed.recorded:
        mistakes.append("the recording lacks the warning")
    if case.limit and observed.ran_out is None:
        mistakes.append("the job did not run out")
    elif case.limit and observed.ran_out:
        share = delay / (observed.ran_out - observed.struck)
        if share >= 0.5:
            mistakes.append("it came after half of the time that was left")
        if not any(" had grown by " in f or " had filled by " in f for f in observed.findings):
            mistakes.append("the finding does not say what had grown")
    return Verdict(mistakes, delay, share)
