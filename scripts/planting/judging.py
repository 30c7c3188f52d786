"""Compares a trial's findings with what was planted."""

import re
from pathlib import Path

import msgspec

from planting.trials import Trial
from planting.writing import planted_lines, source_of


class Sighting(msgspec.Struct, frozen=True):
    """A finding as it was at one look."""

    time: float
    kind: str
    workers: tuple[str, ...]
    file: str | None
    line: int | None
    text: str
    report: str


class Observed(msgspec.Struct):
    """All that was seen of one trial."""

    sightings: list[Sighting] = []
    struck: float | None = None
    """The time of the fault."""
    collective: int | None = None
    """The number of the collective at which the ranks parted."""
    status: int | None = None
    """The command's exit status, or None if the trial ended first."""
    was_heard: bool = False
    """Whether plotcast knew of a run at all."""
    seconds: float = 0.0
    trouble: str = ""
    """Why the trial could not be carried out."""


class Verdict(msgspec.Struct, frozen=True):
    mistakes: list[str]
    wrong_ranks: list[str]
    """The workers that were named at any look, and are not the cause."""
    delay: float | None
    """The seconds from the fault to the first finding."""

    @property
    def is_right(self) -> bool:
        return not self.mistakes


def judge(trial: Trial, observed: Observed) -> Verdict:
    named = {worker for sighting in observed.sightings for worker in sighting.workers}
    # A process that is alone can have any name, and cannot be taken for another.
    is_alone = trial.ranks == 1 and trial.shape.kind is not None
    wrong_ranks = [] if is_alone else sorted(named - set(culprits(trial)))
    find_mistakes = _fault_mistakes if trial.shape.kind else _healthy_mistakes
    mistakes = [observed.trouble] if observed.trouble else find_mistakes(trial, observed)
    if wrong_ranks:
        mistakes.append(f"a wrong rank was named: {', '.join(wrong_ranks)}")
    delay = None
    if observed.sightings and observed.struck is not None:
        delay = observed.sightings[0].time - observed.struck
    return Verdict(mistakes, wrong_ranks, delay)


def culprits(trial: Trial) -> tuple[str, ...]:
    """Returns the workers that a finding must name. Of two that disagree, it names neither."""
    shape = trial.shape
    is_tie = shape.is_mismatch and trial.ranks == 2
    return (str(trial.rank),) if shape.kind and shape.has_culprit and not is_tie else ()


def _healthy_mistakes(trial: Trial, observed: Observed) -> list[str]:
    if observed.sightings:
        return ["a healthy job had a finding"]
    if observed.status != 0:
        return ["the job did not end" if observed.status is None else "the job failed"]
    return [] if observed.was_heard else ["the job was not watched, so its health proves nothing"]


def _fault_mistakes(trial: Trial, observed: Observed) -> list[str]:
    if observed.struck is None:
        return ["the job did not reach its fault"]
    if not observed.sightings:
        return ["there was no finding"]
    first, *later = observed.sightings
    mistakes = _differences(trial, observed, first)
    if mistakes and (mended := [s for s in later if not _differences(trial, observed, s)]):
        mistakes.append(f"it was right only {mended[0].time - first.time:.1f} s later")
    if "fail-fast" in trial.options and not observed.status:
        mistakes.append("--fail-fast did not end the job with a failure")
    return mistakes


def _differences(trial: Trial, observed: Observed, sighting: Sighting) -> list[str]:
    shape, script, mistakes = trial.shape, trial.job.script, []
    lines, expected = planted_lines(source_of(trial)), culprits(trial)
    if observed.struck is not None and sighting.time < observed.struck:
        mistakes.append("the finding came before the fault")
    if sighting.kind != shape.kind:
        mistakes.append(f"the kind is {sighting.kind}, not {shape.kind}")
    if sighting.workers != expected and not (trial.ranks == len(sighting.workers) == 1):
        mistakes.append(f"the workers are {list(sighting.workers)}, not {list(expected)}")
    phrases = list(shape.says)
    if shape.is_mismatch:
        phrases += [f"{script}:{line}" for line in lines]
        rest = re.sub(r"\.py:\d+|step [\d,]+|for [\d.]+ (s|min)\b", "", sighting.text)
        if str(observed.collective) not in re.findall(r"\d+", re.sub(r"(?<=\d),(?=\d)", "", rest)):
            mistakes.append(f"the text lacks the collective's number, {observed.collective}")
    elif lines and (Path(sighting.file or "").name != script or sighting.line not in lines):
        right = " or ".join(map(str, lines))
        mistakes.append(f"the place is {sighting.file}:{sighting.line}, not {script}:{right}")
    return mistakes + [
        f"the text lacks {phrase}"
        for phrase in phrases
        if not re.search(rf"{re.escape(phrase)}(?!\d)", sighting.text)
    ]
