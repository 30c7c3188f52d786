"""The table of runs, for a terminal and as data."""

import csv
import math
import sys
import time
from collections.abc import Iterable, Sequence
from typing import Any

import click
import msgspec

from plotcast.analysis.expressions.subjects import ABSENT, Subject
from plotcast.analysis.expressions.syntax import Field, Measure, Setting, Value
from plotcast.cli.tables import print_fitted
from plotcast.reading.groups import Group, Spread
from plotcast.store.configs import shortened, to_text
from plotcast.support import notices
from plotcast.viewer.export.rows import inert

_UNITS = (("d", 86400), ("h", 3600), ("min", 60))
_LONGEST_TEXT = 40


def heading_of(value: Value) -> str:
    return value.name if isinstance(value, Measure) and value.function == "summary" else str(value)


def print_runs(
    runs: Sequence[Subject], columns: Sequence[Value], optional: Sequence[Value]
) -> None:
    """Of the `optional` columns, the last give way first where the terminal is narrow."""
    cells = [[_short_heading(each, columns), *_cells(each, runs)] for each in columns]
    _print(cells, columns, optional)


def print_groups(
    groups: Sequence[Group], metrics: Sequence[Value], optional: Sequence[Value]
) -> None:
    keys = list(groups[0].keys)
    cells = [
        [_short_heading(k, [*keys, *metrics]), *(_text(g.keys[k]) for g in groups)] for k in keys
    ]
    cells.append(["runs", *(str(len(group.runs)) for group in groups)])
    cells.append(["outcomes", *(group.outcomes_text for group in groups)])
    for metric in metrics:
        cells.append(
            [heading_of(metric), *(_spread(g.spread(metric), len(g.runs)) for g in groups)]
        )
    _print(cells, [*keys, None, None, *metrics], optional)


def group_objects(groups: Sequence[Group], metrics: Sequence[Value]) -> list[dict[str, Any]]:
    return [
        {
            "group": {str(key): value for key, value in group.keys.items() if value is not ABSENT},
            "count": len(group.runs),
            "runs": [run.id for run in group.runs],
            "outcomes": group.outcomes,
            "metrics": {
                heading_of(metric): {"mean": spread.mean, "std": spread.std, "count": spread.runs}
                for metric in metrics
                if (spread := group.spread(metric))
            },
        }
        for group in groups
    ]


def group_rows(groups: Sequence[Group], metrics: Sequence[Value]) -> Iterable[list[Any]]:
    parts = [f"{heading_of(each)} {part}" for each in metrics for part in ("mean", "std", "count")]
    yield [*map(str, groups[0].keys if groups else ()), "count", *parts]
    for group in groups:
        spreads = (group.spread(metric) or (None, None, 0) for metric in metrics)
        yield [*group.keys.values(), len(group.runs), *(part for each in spreads for part in each)]


def print_json(objects: object) -> None:
    """Strict JSON: NaN and the infinities become null."""
    click.echo(msgspec.json.format(msgspec.json.encode(objects)))


def print_csv(rows: Iterable[Sequence[Any]]) -> None:
    def cell(value: Any) -> Any:
        return (
            None if value is ABSENT else to_text(value) if isinstance(value, list | dict) else value
        )

    csv.writer(sys.stdout, lineterminator="\n").writerows(inert(list(map(cell, r))) for r in rows)


def _print(
    cells: list[list[str]], columns: Sequence[Value | None], optional: Sequence[Value]
) -> None:
    places = {value: place for place, value in enumerate(columns)}
    if left_out := print_fitted(cells, [places[each] for each in optional]):
        names = notices.listed([notices.printable(cells[place][0]) for place in left_out], 4)
        count = notices.counted(len(left_out), "more column")
        notices.tell(f"no room for {count} ({names}); use --columns, or --csv for all")


def _short_heading(value: Value, beside: Sequence[Value]) -> str:
    if value == Field("started"):
        return "age"
    others = {heading_of(each) for each in beside} | {"age"}
    return (
        value.key if isinstance(value, Setting) and value.key not in others else heading_of(value)
    )


def _cells(value: Value, runs: Sequence[Subject]) -> list[str]:
    values = [run.value(value) for run in runs]
    if value == Field("started"):
        return list(map(_age, values))
    if isinstance(value, Field):
        return [_cut(str(each)) if value.name != "id" else each for each in values]
    texts = list(map(_text, values))
    exact = ["" if each is ABSENT else to_text(each) for each in values]
    # Settings that differ must not look alike.
    return exact if isinstance(value, Setting) and len(set(texts)) < len(set(exact)) else texts


def _text(value: Any) -> str:
    return "" if value is ABSENT else shortened(value)


def _cut(text: str) -> str:
    half = _LONGEST_TEXT // 2
    return text if len(text) <= _LONGEST_TEXT else f"{text[: half - 1]}…{text[-half:]}"


def _spread(spread: Spread | None, runs: int) -> str:
    if spread is None:
        return ""
    text = f"{spread.mean:.4g}" + ("" if spread.std is None else f" ± {spread.std:.2g}")
    return text if spread.runs == runs else f"{text} (of {spread.runs})"


def _age(started: float) -> str:
    if not 0 < started < math.inf:  # a table of metrics may have no times
        return ""
    seconds = max(0.0, time.time() - started)
    unit, length = next(((u, n) for u, n in _UNITS if seconds >= 2 * n), ("s", 1))
    return f"{int(seconds // length):,} {unit}"
