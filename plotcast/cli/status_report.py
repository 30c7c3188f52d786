"""Prints how some runs are going, on one screen or as JSON, for `status`, `wait` and `stop`."""

import shlex
from collections import Counter
from collections.abc import Iterator, Sequence

import click

from plotcast.analysis.runs.progress import MOST_METRICS, Course, RunProgress, progress_of
from plotcast.analysis.runs.queries import is_judging
from plotcast.analysis.runs.run import Run
from plotcast.cli.tables import print_json
from plotcast.sources.archive import Archive
from plotcast.store.identity import short_id
from plotcast.support import environment
from plotcast.support.durations import duration
from plotcast.support.notices import counted, printable, shortened

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")

_MOST_RUNS, _MOST_RUNS_IN_JSON = 6, 50
_LINES, _LONGEST_NAME, _LONGEST_FINDING = 20, 32, 240


def print_status(runs: Sequence[Run], archive: Archive, *, as_json: bool) -> None:
    """Prints a few of the runs. It chooses first those that need a look, and then the newest."""
    ranked = sorted(
        runs, key=lambda run: (not run.findings, run.outcome == "finished", -run.started)
    )
    most = _MOST_RUNS_IN_JSON if as_json else _MOST_RUNS
    shown = [progress_of(run, archive) for run in sorted(ranked[:most], key=lambda r: r.started)]
    others = Counter(run.state for run in ranked[most:])
    if as_json:
        print_json({"runs": shown, "more_runs": others})
        return
    room = max(1, min(MOST_METRICS, _LINES // max(1, len(shown)) - 3))
    lines = [line for progress in shown for line in _lines(progress, room, is_alone=len(runs) == 1)]
    if others:
        states = ", ".join(f"{count:,} {state}" for state, count in others.items())
        lines.append(f"and {counted(others.total(), 'more run')} ({states}); see `plotcast runs`")
    if troubled := [short_id(progress.id) for progress in shown if progress.findings]:
        if limit := environment.seconds("hang_after"):  # Without it, `why` may see no hang yet.
            troubled += ["--hang-after", f"{limit:g}"]
        lines.append(f"`plotcast why {shlex.join(troubled)}` tells more")
    click.echo("\n".join(map(printable, lines)))


def _lines(progress: RunProgress, room: int, *, is_alone: bool) -> Iterator[str]:
    shown_id = short_id(progress.id)
    yield f"{shortened(progress.name, _LONGEST_NAME)} {shown_id}: {', '.join(_facts(progress))}"
    rows = [_cells(course) for course in progress.metrics[:room]]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "  " + "  ".join(map(str.ljust, row, widths)).rstrip()
    if is_alone and progress.more_metrics:
        more = counted(progress.more_metrics, "more metric")
        yield f"  and {more}; see `plotcast runs {shlex.quote(shown_id)} --json`"
    for finding in progress.findings[: None if is_alone else 1]:
        yield f"  {shortened(finding['text'], _LONGEST_FINDING)}"
    for warning in progress.warnings[: None if is_alone else 1]:
        yield f"  warning: {shortened(warning['text'], _LONGEST_FINDING)}"


def _facts(progress: RunProgress) -> Iterator[str]:
    yield progress.state
    if progress.workers > 1:
        yield counted(progress.workers, "worker")
    if progress.step is not None:
        total = f" of {progress.total_steps:,}" if progress.total_steps else ""
        yield f"step {progress.step:,}{total}"
    if progress.seconds_per_step:
        yield f"{duration(progress.seconds_per_step)} a step"
    if progress.seconds is not None:
        is_live = progress.state in ("running", "hung")
        yield f"{duration(progress.seconds, whole=True)} {'so far' if is_live else 'in all'}"
    if progress.seconds_left is not None:
        yield f"about {duration(max(1, progress.seconds_left), whole=True)} left"


def _cells(course: Course) -> list[str]:
    word = "best" if is_judging(course.name) else "highest"
    best = "" if course.best is None else f"{word} {course.best:.4g} at {course.best_step:,}"
    name = shortened(course.name, _LONGEST_NAME)
    return [name, f"{course.last:.4g}", best, course.trend or "", course.sparkline]
