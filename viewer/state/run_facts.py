"""What is said about runs, as text: the cells of their table, a run's page, and what differs."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from plotcast.analysis import facts
from plotcast.analysis.expressions.subjects import ABSENT, Subject
from plotcast.analysis.expressions.syntax import Field, Measure, Value
from plotcast.reading.groups import Group
from plotcast.store.configs import flattened, to_text
from plotcast.store.runs import natural_order
from plotcast.viewer.drawing import numbers


class Difference(NamedTuple):
    key: str
    texts: list[str | None]
    """For each run. None where it lacks the key."""


def exact(value: Any) -> str | None:
    return None if value is ABSENT else to_text(value)


def cell_text(column: Value, value: Any) -> str:
    """Metrics are rounded. Settings are exact, since those that differ must not look alike."""
    if value is ABSENT:
        return ""
    if column == Field("started"):
        return numbers.clock(value)
    is_rounded = isinstance(column, Measure) and isinstance(value, float)
    return numbers.number(value) if is_rounded else to_text(value)


def group_text(group: Group, column: Value) -> str:
    if column in group.keys:
        return cell_text(column, group.keys[column])
    if not isinstance(column, Measure) or (spread := group.spread(column)) is None:
        return ""
    text = numbers.number(spread.mean)
    text += "" if spread.std is None else f" ± {numbers.number(spread.std, 2)}"
    return text if spread.runs == len(group.runs) else f"{text} (of {spread.runs})"


def sections_of(run: Subject) -> dict[str, dict[str, str]]:
    """Exact texts, by heading and key."""
    provenance = flattened(facts.provenance_of(run.runs, run.id))
    results = {name: run.summary[name] for name in sorted(run.summary, key=natural_order)}
    sections = {"Config": run.settings, "Results": results, "Provenance": provenance}
    return {
        heading: {key: to_text(value) for key, value in values.items()}
        for heading, values in sections.items()
    }


def differences(runs: Sequence[Subject]) -> dict[str, tuple[list[Difference], int]]:
    """By heading: the keys that differ, and how many others are the same in all."""
    each_run, found = list(map(sections_of, runs)), {}
    for heading in each_run[0] if runs else ():
        own = [sections[heading] for sections in each_run]
        keys = dict.fromkeys(key for texts in own for key in texts)
        rows = [Difference(key, [texts.get(key) for texts in own]) for key in keys]
        differing = [row for row in rows if len(set(row.texts)) > 1]
        found[heading] = (differing, len(rows) - len(differing))
    return found
