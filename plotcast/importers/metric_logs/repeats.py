"""Finds out why a series has a step twice: the table holds several runs, or restarts its steps.

A table whose steps only rise never gets here, so a column such as `seed` stays a series in it.
"""

import itertools
import re
from collections import Counter
from collections.abc import Hashable, Iterable

from plotcast.importers.metric_logs import columns
from plotcast.importers.metric_logs.cells import folded, is_whole, label
from plotcast.importers.metric_logs.columns import key_of
from plotcast.importers.metric_logs.observations import Observation, Observations, TableLayout, Who

Remedy = tuple[TableLayout, str]
"""A better layout for the table, and the note that tells the user of it."""

_PHASE_WORDS = {"train", "training", "val", "valid", "validation", "dev", "eval", "test"}
_FEW_RUNS = 32


class StepOrder:
    """Notices a step that goes back, or that comes again with another value."""

    def __init__(self) -> None:
        self._last: dict[Hashable, tuple[tuple[int, int], float]] = {}

    def is_broken_by(self, series: Hashable, position: tuple[int, int], value: float) -> bool:
        last, self._last[series] = self._last.get(series), (position, value)
        if last is None or position > last[0]:
            return False
        return position < last[0] or str(value) != str(last[1])  # As text, NaN equals NaN.


def by_labels(reading: Observations) -> Remedy | None:
    """Looks for the fewest columns, such as `seed` or `split`, that tell repeated rows apart."""
    layout = reading.layout
    keys = {column: key_of(column) for column in layout.columns if column not in layout.roles}
    known = [column for key in columns.LABELS for column in keys if keys[column] == key]
    texts = [column for column in reading.text_columns() if column in keys and column not in known]
    if not (known or texts):
        return None
    observations = list(reading)
    half = len(observations) // 2
    cells = {column: {label(seen.row, column) for seen in observations} for column in known + texts}
    known = [
        column
        for column in known
        if column in reading.text_columns() or _are_ids(column, cells[column])
    ]

    def varies(column: str, most: int) -> bool:
        return len(cells[column]) > 1 and len(set(map(folded, cells[column]))) <= most

    def breaks(labels: list[str]) -> int:
        return _breaks(observations, labels, ignored=known)

    # A column with a new cell in most rows, such as an episode's seed, would tell any rows apart.
    most = max(min(max(Counter(seen.step for seen in observations).values()), _FEW_RUNS), half)
    chosen = [
        column
        for column in known
        if varies(column, len(observations) if keys[column] in columns.RUN_NAMES else most)
    ]
    fewest = breaks(chosen)
    # Text under any other heading counts only if it explains every repeat.
    texts = [column for column in texts if varies(column, half)]
    if fewest and texts and not breaks(chosen + texts):
        chosen, fewest = chosen + texts, 0
    for column in chosen[::-1]:
        if breaks(fewer := [other for other in chosen if other != column]) == fewest:
            chosen = fewer
    if not chosen:
        return None
    worker = layout.roles.worker or next((c for c in chosen if keys[c] in columns.RANKS), None)
    prefixes = tuple(
        column
        for column in chosen
        if (keys[column] in columns.PREFIXES and column in reading.text_columns())
        or {folded(cell) for cell in cells[column] if cell} <= _PHASE_WORDS
    )
    better = layout._replace(
        roles=layout.roles._replace(worker=worker),
        run_labels=tuple(column for column in chosen if column not in (worker, *prefixes)),
        prefixes=prefixes,
    )
    return better, f"repeats its steps, so rows are told apart by {', '.join(map(repr, chosen))}"


def by_running_step(reading: Observations) -> Remedy | None:
    """Looks for a step that keeps rising: another column, or else one made from epoch and step."""
    layout, cells = reading.layout, reading.cells
    step = layout.roles.step
    others = [column for column in columns.step_columns(layout.columns) if column != step]
    if not others:
        return None
    observations = list(reading)
    longest = _longest_series(observations)
    restarts = _restarts(longest)
    for other in sorted(others, key=columns.is_epoch):
        if not (restarts or "global" in key_of(other)):
            continue
        counts = {
            seen.line: cells.count(seen.line, seen.row.get(other, "")) for seen in observations
        }
        if all(map(is_whole, counts.values())) and _runs_on(longest, counts):
            epoch = None if other == layout.epoch else layout.epoch
            better = layout._replace(roles=layout.roles._replace(step=other), epoch=epoch)
            return better, f"starts {step!r} over, so {other!r} is the step"
    if not restarts:
        return None
    spans = _epoch_spans(observations)
    length = spans[longest[0].who][1]
    return layout._replace(epoch_spans=spans), (
        f"starts {step!r} over in each epoch, so {length:,} is added to it for each earlier epoch; "
        "for exact steps, log a `global_step`"
    )


def _are_ids(column: str, cells: set[str]) -> bool:
    """Tells whether a column's numbers are labels. Those under `metric` or `rank` may be scores."""
    is_fraction = (re.fullmatch(r"-?\d*[.,]\d*[1-9]\d*", cell) for cell in cells)
    return key_of(column) != "metric" and not any(is_fraction)


def _breaks(observations: list[Observation], labels: list[str], ignored: list[str]) -> int:
    """Counts the steps that still repeat or go back once the rows are split by these labels."""
    order, count = StepOrder(), 0
    for observation in observations:
        group = (observation.who, *(label(observation.row, column) for column in labels))
        for name, value in observation.values:
            if name.rpartition("/")[2] not in ignored:
                count += order.is_broken_by(
                    (group, name), (observation.epoch, observation.step), value
                )
    return count


def _longest_series(observations: list[Observation]) -> list[Observation]:
    sizes = Counter((seen.who, name) for seen in observations for name, _ in seen.values)
    (who, longest), _ = sizes.most_common(1)[0]
    return [seen for seen in observations if seen.who == who and longest in dict(seen.values)]


def _restarts(series: list[Observation]) -> bool:
    """Tells whether the step goes back at every new epoch."""
    turns = [(a, b) for a, b in itertools.pairwise(series) if b.epoch > a.epoch]
    return bool(turns) and all(b.step <= a.step for a, b in turns)


def _runs_on(series: list[Observation], counts: dict[int, int | float | None]) -> bool:
    """Tells whether another column's `counts` rise wherever the step or the epoch moves on."""
    return all(
        (counts[b.line] or 0) > (counts[a.line] or 0)
        for a, b in itertools.pairwise(series)
        if b.epoch > a.epoch or (b.epoch == a.epoch and b.step != a.step)
    )


def _epoch_spans(observations: Iterable[Observation]) -> dict[Who, tuple[int, int]]:
    bounds: dict[Who, tuple[int, int, int]] = {}
    for seen in observations:
        first, low, high = bounds.get(seen.who, (seen.epoch, 1, seen.step))
        bounds[seen.who] = (min(first, seen.epoch), min(low, seen.step), max(high, seen.step))
    return {who: (first, high - low + 1) for who, (first, low, high) in bounds.items()}
