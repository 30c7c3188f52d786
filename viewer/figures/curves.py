"""The numbers of a figure: a curve for each run, or for each group of runs."""

import functools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from plotcast.analysis.expressions.parser import Vocabulary, parse_columns, parse_series
from plotcast.analysis.expressions.syntax import SeriesExpression
from plotcast.analysis.runs.history import Scalars, scalars_matching, whole_scalars
from plotcast.analysis.runs.queries import grouped
from plotcast.analysis.runs.run import Run
from plotcast.analysis.runs.selection import measure_runs
from plotcast.analysis.runs.wording import group_labels
from plotcast.sources.archive import Archive
from plotcast.store.tracks import Snapshot, survivors
from plotcast.support import notices
from plotcast.support.progress import Progress, ignore_progress
from plotcast.viewer.drawing.scales import Floats
from plotcast.viewer.lines.derived import derive, derived_lines, numbers_of
from plotcast.viewer.lines.line import Abscissa, Line
from plotcast.viewer.lines.mean import mean_at

# No print shows more, and a band with more makes a PDF that is slow to open.
_MOST_POINTS = 20_000
_VALUES_AT_ONCE = 1 << 21


class Curve(NamedTuple):
    """One line, or the mean of several. Where there is no finite value, `y` is NaN."""

    label: str
    x: Floats
    y: Floats
    band: tuple[Floats, Floats] | None
    """The lowest and the highest of the members, if there are several."""
    members: NDArray[np.intp] | None
    """How many runs, or else workers, are in the mean at each x. It is None for a plain line."""
    not_finite: Floats
    """The x at which a member has a NaN or an infinity."""


class Curves(NamedTuple):
    curves: list[Curve]
    x_label: str
    y_label: str
    member: str
    """What the means are taken over: "run" or "worker"."""


def read_curves(
    archive: Archive,
    run_ids: Sequence[str],
    expression: str,
    x: str,
    group_by: str | None,
    progress: Progress = ignore_progress,
    places: tuple[str, str] = ("x, ", "group_by, "),
) -> Curves:
    """Reads only the scalars that are named. The archive has just those runs.

    Raises ValueError, whose message starts with one of the `places` for a mistake in `x` or
    `group_by`. It warns of each run that it has to leave out.
    """
    if not run_ids:
        raise ValueError("there is no run to plot; see `plotcast runs`")
    known = Vocabulary(archive.runs, archive.kinds)
    y = parse_series(expression, "", known)
    on_x = None if x in ("step", "time") else parse_series(x, places[0], known, is_axis=True)
    keys = [key.value for key in parse_columns(group_by, places[1], known)] if group_by else []
    names = set(scalars_matching([*y.names, *(on_x.names if on_x else ())], archive.kinds))
    values = [*keys, *y.values, *(on_x.values if on_x else ())]
    runs = {run.id: run for run in measure_runs(archive, values)}
    lines: dict[str, list[Line]] = {}
    lacking: dict[str, list[str]] = {}
    present = list(filter(runs.__contains__, run_ids))
    for run_id, by_worker in whole_scalars(archive, present, names.__contains__, progress):
        run, by_worker = runs[run_id], _uncached(by_worker)
        contents = {w: own for w, own in derived_lines(y, run, by_worker).items() if own.newest}
        if placed := _placed(contents, run, by_worker, on_x, is_by_time=x == "time"):
            lines[run_id] = placed
        else:
            lacking.setdefault(x if contents else y.text, []).append(run.label)
    _tell_what_is_lacking(lacking, lines, x)
    if not keys:
        curves = [_curve(runs[run_id].label, own, None) for run_id, own in lines.items()]
    else:
        groups, curves = grouped([runs[run_id] for run_id in lines], keys, []), []
        for group, label in zip(groups, group_labels(groups), strict=True):
            owners = [run.id for run in group.runs for _ in lines[run.id]]
            curves.append(_curve(label, [own for r in group.runs for own in lines[r.id]], owners))
    return Curves(curves, "time (s)" if x == "time" else x, y.text, "run" if keys else "worker")


def _uncached(by_worker: Mapping[str, Scalars]) -> dict[str, Scalars]:
    """Drops the series' lineages, so that nothing derived from them stays in the cache."""
    return {
        worker: {name: msgspec.structs.replace(s, lineage=None) for name, s in scalars.items()}
        for worker, scalars in by_worker.items()
    }


def _placed(
    contents: Mapping[str, Snapshot],
    run: Run,
    by_worker: Mapping[str, Scalars],
    on_x: SeriesExpression | None,
    *,
    is_by_time: bool,
) -> list[Line]:
    """Returns a run's lines, or none if it lacks what is on x. Any worker may have logged that."""
    if on_x is None:
        abscissa = Abscissa("time", run.started) if is_by_time else Abscissa()
        return [Line(content, abscissa) for content in contents.values()]
    if on_x.names:
        found = derived_lines(on_x, run, by_worker)
    else:
        numbers = {worker: numbers_of(on_x, run, worker) for worker in contents}
        found = {w: derive(on_x, [contents[w]], n) for w, n in numbers.items() if n is not None}
    if not (found := {w: x for w, x in found.items() if np.isfinite(x.points["value"]).any()}):
        return []
    first = next(iter(found.values()))
    return [Line(own, Abscissa(scalar=found.get(w, first))) for w, own in contents.items()]


def _tell_what_is_lacking(
    lacking: Mapping[str, list[str]], lines: Mapping[str, list[Line]], x: str
) -> None:
    if not lines:
        wanted = " and of ".join(map(repr, lacking)) or "it"
        raise ValueError(
            f"no run has a point of {wanted}; one run must have all that is named, over steps "
            "that overlap"
        )
    for text, labels in lacking.items():
        count, some = notices.counted(len(labels), "run"), notices.listed(labels, 3)
        notices.warn(notices.printable(f"the figure leaves out {count} without {text!r}: {some}"))
    if held := sum(line.held for own in lines.values() for line in own):
        notices.warn(
            f"{notices.counted(held, 'point')} came before the first or after the last value of "
            f"{x!r}, and so took that value on x"
        )


def _curve(label: str, lines: list[Line], runs: list[str] | None) -> Curve:
    xs = [line.xs(slice(None)) for line in lines]
    odd = [x[~np.isfinite(line.values)] for x, line in zip(xs, lines, strict=True)]
    not_finite = np.unique(np.concatenate(odd))
    if len(lines) == 1 and runs is None:
        rows = _telling_rows(lines[0].values, _MOST_POINTS)
        y = lines[0].values[rows]
        return Curve(
            label, xs[0][rows], np.where(np.isfinite(y), y, np.nan), None, None, not_finite
        )
    grid = np.unique(np.concatenate(xs))
    if len(grid) > _MOST_POINTS:
        share = _MOST_POINTS // 2 // len(lines)
        own = [x[_telling_rows(line.values, share)] for x, line in zip(xs, lines, strict=True)]
        grid = np.unique(np.concatenate([grid[:: -(-2 * len(grid) // _MOST_POINTS)], *own]))
    pieces = np.array_split(grid, min(len(grid), 1 + len(grid) * len(lines) // _VALUES_AT_ONCE))
    means = map(functools.partial(mean_at, lines, runs=runs), pieces)
    y, low, high, members = map(np.concatenate, zip(*means, strict=True))
    has_band = len(set(runs or range(len(lines)))) > 1
    return Curve(label, grid, y, (low, high) if has_band else None, members, not_finite)


def _telling_rows(values: Floats, most: int) -> NDArray[np.intp]:
    """Returns about so many rows at most, among them both ends and every spike."""
    rows = np.arange(len(values))
    if len(rows) <= most:
        return rows
    return np.union1d(survivors(values, rows, max(1, most // 2)), rows[-1:])
