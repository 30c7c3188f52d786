"""Finds out why a series has a step twice: the table holds several runs, or restarts its steps.

A table whose steps only rise never gets here, so a column such as `seed` stays a series in it.
"""

import itertools
import re
from collections import Counter
from collections.abc import Hashable, Iterable

from plotcast.importers.metric_logs import columns
from plotcast.importers.metric_logs.cells import Cells, is_whole, label
from plotcast.importers.metric_logs.columns import key_of
from plotcast.importers.metric_logs.layout import Layout, Who
from plotcast.importers.metric_logs.records import Record, Records

Remedy = tuple[Layout, str]
"""Another layout, and the note that tells of it."""

_PHASE_WORDS = {"train", "training", "val", "valid", "validation", "dev", "eval", "test"}
_FEW_RUNS = 32


class Order:
    """Notices a step that goes back, or that comes again with another value."""

    def __init__(self) -> None:
        self._last: dict[Hashable, tuple[tuple[int, int], float]] = {}

    def is_broken_by(self, series: Hashable, position: tuple[int, int], value: float) -> bool:
        last, self._last[series] = self._last.get(series), (position, value)
        if last is None or position > last[0]:
            return False
        return position < last[0] or str(value) != str(last[1])  # as text, for nan


def by_labels(layout: Layout, reading: Records, _: Cells) -> Remedy | None:
    keys = {column: key_of(column) for column in layout.columns if column not in layout.roles}
    known = [column for key in columns.LABELS for column in keys if keys[column] == key]
    texts = [column for column in reading.text_columns() if column in keys and column not in known]
    if not (known or texts):
        return None
    records = list(reading)
    half = len(records) // 2
    cells = {column: {label(each.row, column) for each in records} for column in known + texts}
    known = [
        each for each in known if each in reading.text_columns() or _are_ids(each, cells[each])
    ]

    def varies(column: str, most: int) -> bool:
        return 1 < len(cells[column]) <= most

    def breaks(labels: list[str]) -> int:
        return _breaks(records, labels, ignored=known)

    # A column with a new cell in most rows, such as an episode's seed, would tell any rows apart.
    most = max(min(max(Counter(each.step for each in records).values()), _FEW_RUNS), half)
    chosen = [
        column
        for column in known
        if varies(column, len(records) if keys[column] in columns.RUN_NAMES else most)
    ]
    fewest = breaks(chosen)
    # Text under any other heading counts only if it explains every repeat.
    texts = [column for column in texts if varies(column, half)]
    if fewest and texts and not breaks(chosen + texts):
        chosen, fewest = chosen + texts, 0
    for column in chosen[::-1]:
        if breaks(fewer := [each for each in chosen if each != column]) == fewest:
            chosen = fewer
    if not chosen:
        return None
    worker = layout.roles.worker or next((c for c in chosen if keys[c] in columns.RANKS), None)
    prefixes = tuple(
        column
        for column in chosen
        if (keys[column] in columns.PREFIXES and column in reading.text_columns())
        or {cell.lower() for cell in cells[column] if cell} <= _PHASE_WORDS
    )
    better = layout._replace(
        roles=layout.roles._replace(worker=worker),
        run_labels=tuple(each for each in chosen if each not in (worker, *prefixes)),
        prefixes=prefixes,
    )
    return better, f"repeats its steps, so rows are told apart by {', '.join(map(repr, chosen))}"


def by_running_step(layout: Layout, reading: Records, cells: Cells) -> Remedy | None:
    step = layout.roles.step
    others = [column for column in columns.step_columns(layout.columns) if column != step]
    if not others:
        return None
    records = list(reading)
    longest = _longest_series(records)
    restarts = _restarts(longest)
    for other in sorted(others, key=columns.is_epoch):
        if not (restarts or "global" in key_of(other)):
            continue
        counts = {each.line: cells.count(each.line, each.row.get(other, "")) for each in records}
        if all(map(is_whole, counts.values())) and _runs_on(longest, counts):
            epoch = None if other == layout.epoch else layout.epoch
            better = layout._replace(roles=layout.roles._replace(step=other), epoch=epoch)
            return better, f"starts {step!r} over, so {other!r} is the step"
    if not restarts:
        return None
    spans = _epoch_spans(records)
    length = spans[longest[0].who][1]
    return layout._replace(epoch_spans=spans), (
        f"starts {step!r} over in each epoch, so {length:,} is added to it for each earlier epoch; "
        "for exact steps, log a `global_step`"
    )


def _are_ids(column: str, cells: set[str]) -> bool:
    """Numbers under `metric` or `rank` may as well be scores."""
    is_fraction = (re.fullmatch(r"-?\d*[.,]\d*[1-9]\d*", cell) for cell in cells)
    return key_of(column) != "metric" and not any(is_fraction)


def _breaks(records: list[Record], labels: list[str], ignored: list[str]) -> int:
    order, count = Order(), 0
    for record in records:
        group = (record.who, *(label(record.row, each) for each in labels))
        for name, value in record.values:
            if name.rpartition("/")[2] not in ignored:
                count += order.is_broken_by((group, name), (record.epoch, record.step), value)
    return count


def _longest_series(records: list[Record]) -> list[Record]:
    sizes = Counter((each.who, name) for each in records for name, _ in each.values)
    (who, longest), _ = sizes.most_common(1)[0]
    return [each for each in records if each.who == who and longest in dict(each.values)]


def _restarts(series: list[Record]) -> bool:
    turns = [(a, b) for a, b in itertools.pairwise(series) if b.epoch > a.epoch]
    return bool(turns) and all(b.step <= a.step for a, b in turns)


def _runs_on(series: list[Record], counts: dict[int, int | float | None]) -> bool:
    """Whether a column rises wherever the table moves on."""
    return all(
        (counts[b.line] or 0) > (counts[a.line] or 0)
        for a, b in itertools.pairwise(series)
        if b.epoch > a.epoch or (b.epoch == a.epoch and b.step != a.step)
    )


def _epoch_spans(records: Iterable[Record]) -> dict[Who, tuple[int, int]]:
    bounds: dict[Who, tuple[int, int, int]] = {}
    for each in records:
        first, low, high = bounds.get(each.who, (each.epoch, 1, each.step))
        bounds[each.who] = (min(first, each.epoch), min(low, each.step), max(high, each.step))
    return {who: (first, high - low + 1) for who, (first, low, high) in bounds.items()}
