"""Runs as text: the headings and cells of their table, one run's details, and what differs."""

import difflib
from collections.abc import Callable, Collection, Iterable, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

from plotcast.analysis.runs.formulas import Formula
from plotcast.analysis.runs.measures import Measure
from plotcast.analysis.runs.queries import RunGroup, is_metric
from plotcast.analysis.runs.run import ABSENT, Field, Run, Setting, Value, is_number
from plotcast.store.configs import flattened, shortened, to_text
from plotcast.store.runs import natural_order

_DIGITS, _DEVIATION_DIGITS, _MEAN_DIGITS = 4, 2, 6


class Notation(NamedTuple):
    """How a front writes numbers and times.

    A viewer typesets them. The command keeps to text that can be pasted into an expression.
    """

    number: Callable[[float, int], str]
    """Takes a number, and how many significant digits it gets."""
    time: Callable[[float], str]


class Difference(NamedTuple):
    key: str
    texts: list[str | None]
    """The value of each run, or None for a run that lacks the key."""


def nearest(word: str, known: Iterable[str], cutoff: float = 0.0) -> str | None:
    """Returns the known word that was most likely meant, if any is as similar as `cutoff`."""
    by_lower, word = {candidate.lower(): candidate for candidate in known}, word.lower()
    # `lr` is nearer to `optimizer.lr` than their letters say.
    ends = [candidate for candidate in by_lower if candidate.endswith((f".{word}", f"/{word}"))]
    close = ends or difflib.get_close_matches(word[:200], by_lower, 1, cutoff)
    return by_lower[close[0]] if close else None


def full_heading(column: Value) -> str:
    """Returns the heading in CSV and JSON, where a setting keeps its `config.`."""
    if isinstance(column, Measure) and column.function == "summary":
        return column.name
    return column.text(full_heading) if isinstance(column, Formula) else str(column)


def heading_of(column: Value, taken: Collection[str] = ()) -> str:
    """Returns the heading for people, where a setting is its bare key unless that is `taken`."""
    if isinstance(column, Setting) and column.key not in taken:
        return column.key
    return full_heading(column)


def cell_text(column: Value, value: Any, notation: Notation) -> str:
    """Rounds a metric, but never a setting, since settings that differ must not look alike."""
    if value is ABSENT:
        return ""
    if isinstance(column, Field) and column.wording:
        return column.wording(value)
    if isinstance(column, Field) and column.type == "time":
        return notation.time(value)
    if is_metric(column) and isinstance(value, float):
        return notation.number(value, _DIGITS)
    return to_text(value)


def spread_text(group: RunGroup, column: Value, notation: Notation) -> str:
    """Returns text such as "0.91 ± 0.014", which also says if only some runs have the value."""
    if (spread := group.spread(column)) is None:
        return ""
    text = notation.number(spread.mean, _DIGITS)
    if spread.std is not None:
        text += f" ± {notation.number(spread.std, _DEVIATION_DIGITS)}"
    return text if spread.runs == len(group.runs) else f"{text} (of {spread.runs})"


def group_text(group: RunGroup, column: Value, notation: Notation) -> str:
    """Returns a group's cell in a table of runs: its key, the spread of a metric, or nothing."""
    if column in group.keys:
        return cell_text(column, group.keys[column], notation)
    return spread_text(group, column, notation) if is_metric(column) else ""


def group_labels(groups: Sequence[RunGroup]) -> list[str]:
    """Returns the shortest labels that all differ, since groups of one label are drawn as one."""
    for text_of in (shortened, to_text, repr):
        labels = [
            " ".join(
                f"no {heading_of(key)}" if v is ABSENT else f"{heading_of(key)}={text_of(v)}"
                for key, v in group.keys.items()
            )
            for group in groups
        ]
        if len(set(labels)) == len(labels):
            break
    return labels


def outcomes_text(group: RunGroup) -> str:
    return ", ".join(f"{count} {outcome}" for outcome, count in group.outcomes.items())


def shown_value(run: Run, column: Value, value: Any) -> Any:
    """Returns the run's value in that column, less the digits that only averaging has made.

    The mean of its workers has as many digits as the longest of their values, and at least six.
    """
    if not (isinstance(column, Measure) and isinstance(value, float) and len(run.workers) > 1):
        return value
    parts: list[Any] = [measured.value for measured in run.measured(column)]
    if column.function == "summary" and column.name in run.results:
        parts = [process.about.summary.get(column.name) for process in run.processes]
    digits = (len(Decimal(str(part)).as_tuple().digits) for part in parts if is_number(part))
    return float(f"{value:.{max([_MEAN_DIGITS, *digits])}g}")


def sections_of(run: Run) -> dict[str, dict[str, str]]:
    """Returns the run's config, results and provenance as exact texts, by heading and key."""
    results = {
        name: shown_value(run, Measure("summary", name), run.summary[name])
        for name in sorted(run.summary, key=natural_order)
    }
    sections = {"Config": run.settings, "Results": results, "Provenance": flattened(run.provenance)}
    return {
        heading: {key: to_text(value) for key, value in values.items()}
        for heading, values in sections.items()
    }


def differences(runs: Sequence[Run]) -> dict[str, tuple[list[Difference], int]]:
    """Returns, for each section, the keys that differ and how many others are the same in all."""
    sections_by_run, found = list(map(sections_of, runs)), {}
    for heading in sections_by_run[0] if runs else ():
        texts_by_run = [sections[heading] for sections in sections_by_run]
        keys = dict.fromkeys(key for texts in texts_by_run for key in texts)
        rows = [Difference(key, [texts.get(key) for texts in texts_by_run]) for key in keys]
        differing = [row for row in rows if len(set(row.texts)) > 1]
        found[heading] = (differing, len(rows) - len(differing))
    return found
