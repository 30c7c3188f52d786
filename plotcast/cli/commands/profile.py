"""`plotcast profile`."""

import os
import re

import click
import msgspec

from plotcast.analysis.code import code_of
from plotcast.analysis.profile.breakdown import Breakdown, ProfileLine
from plotcast.analysis.profile.speedscope import speedscope_of
from plotcast.analysis.profile.timeline import Timeline
from plotcast.analysis.runs.selection import latest
from plotcast.cli.options.common import as_usage_errors
from plotcast.cli.options.runs import in_option
from plotcast.cli.tables import print_json
from plotcast.sources.opening import is_path, open_archive, run_called
from plotcast.store.code import Code
from plotcast.support import notices

_Steps = tuple[int | None, int | None]

_MOST_LINES, _MOST_CALLS, _LONGEST_SOURCE = 15, 3, 70


def _parse_steps(_: click.Context, __: click.Parameter, text: str | None) -> _Steps:
    if not (
        match := re.fullmatch(r"(-?\d{1,19})?:(-?\d{1,19})?", re.sub("[_, ]", "", text or ":"))
    ):
        raise click.BadParameter("give the first and the last step, as in 4000:5000, 4000: or :100")
    first, last = (None if end is None else int(end) for end in match.groups())
    return first, last


@click.command()
@click.argument("run", required=False)
@click.option("--worker", metavar="WORKER", help="Only this worker, in place of the mean of all.")
@click.option(
    "--steps",
    metavar="A:B",
    callback=_parse_steps,
    help="Only these steps. Either may be left out.",
)
@click.option("--json", "as_json", is_flag=True, help="Print all lines as JSON.")
@click.option(
    "--out",
    type=click.Path(dir_okay=False),
    metavar="FILE",
    help="Write the stacks for speedscope.",
)
@in_option
def profile(
    run: str | None,
    worker: str | None,
    steps: _Steps,
    as_json: bool,
    out: str | None,
    sources: tuple[str, ...],
) -> None:
    """Say on which lines a job spends its time.

    A RUN is a name, an id or a recording. Without one, it is the last run of the newest launch.
    """
    with as_usage_errors():
        if run and not sources and is_path(run):
            sources, run = (run,), None
        archive = open_archive(sources)
        run_id = run_called(run, archive.runs) if run else list(latest(archive).files)[-1]
    label = notices.printable(archive.runs.label(run_id))
    try:
        timeline = Timeline(archive.samples([run_id]), run_id, worker, archive.runs)
        found = timeline.of_steps(*steps)
    except KeyError as error:
        raise click.UsageError(notices.printable(error.args[0])) from None
    except ValueError as error:
        raise click.UsageError(f"run {label}: {error}") from None
    if not found.samples:
        notices.tell(f"run {label} has no samples{_why_none(timeline)}")
    if out and not found.samples:
        raise click.ClickException(
            f"{notices.printable(out)} is not written, since it would be empty"
        )
    if out:
        workers = {name: own.of_steps(*steps) for name, own in timeline.by_worker().items()}
        try:
            with open(out, "wb") as file:
                file.write(msgspec.json.encode(speedscope_of(label, workers)))
        except OSError as error:
            problem = f"cannot write {notices.printable(out)}: {notices.describe(error)}"
            raise click.ClickException(problem) from None
    if as_json:
        print_json(found.lines)
    elif found.samples:
        click.echo(_report(label, found, worker, code_of(archive.runs, run_id)))
    if gaps := archive.only({run_id}).gaps.paths:
        raise click.ClickException(f"some samples may be missing: {next(iter(gaps))}")


def _why_none(timeline: Timeline) -> str:
    if timeline.has_samples and timeline.steps:
        return " of those steps; it has logged steps {:,} to {:,}".format(*timeline.steps)
    return "; it was imported, lasted under a second, or ran with stacks=False or --no-monitor"


def _report(label: str, found: Breakdown, worker: str | None, code: Code) -> str:
    title = label + (f", worker {notices.printable(worker)}" if worker else "")
    title += f", the mean of {found.workers} workers" if found.workers > 1 else ""
    text = [f"{title}: {found.summary}", ""]
    text += _table([line for line in found.lines if not line.in_loader], found, code)
    if found.loader_lines:
        text += ["", "Meanwhile, in an average one of the loader's workers:", ""]
        text += _table(found.loader_lines, found, code)
    return "\n".join(text)


def _table(lines: list[ProfileLine], found: Breakdown, code: Code) -> list[str]:
    """Each line has a row of figures, and below that its source and what it calls."""
    shown = [line for line in lines if line.rank][:_MOST_LINES]
    ranks, pace = [line.rank for line in lines], found.seconds_per_step
    unit, scale = ("S", 1.0) if pace and pace >= 10 else ("MS", 1e3)
    digits = 0 if not pace or pace * scale >= 200 else 1 if pace * scale >= 5 else 3
    rows, notes = [["", *([f"{unit} A STEP"] if pace else []), "SHARE"]], [["LINE"]]
    for line in shown:
        cost, error = (share * (pace or 0) * scale for share in (line.share, line.share_error))
        rows.append(
            [
                f"{line.rank}{'=' if ranks.count(line.rank) > 1 else ' '}",
                *([f"{cost:,.{digits}f} ± {error:,.{digits}f}"] if pace else []),
                f"{line.share:.0%} ± {max(1, round(100 * line.share_error)):2}",
            ]
        )
        notes.append(_notes(line, code))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    text = []
    for row, (first, *rest) in zip(rows, notes, strict=True) if shown else ():
        figures = "  ".join(map(str.rjust, row, widths))
        text += [f"{figures}  {first}", *(f"{' ' * len(figures)}    {note}" for note in rest)]
    if others := [line for line in lines if line not in shown]:
        why = "--json lists them" if len(shown) == _MOST_LINES else "too few samples to rank"
        share = sum(line.share for line in others)
        text.append(f"{share:.0%} in {notices.counted(len(others), 'other line')}: {why}")
    return list(map(notices.printable, text))


def _notes(line: ProfileLine, code: Code) -> list[str]:
    calls = list(line.calls.items())[:_MOST_CALLS]
    listed = ", ".join(
        name if len(calls) == 1 and share > 0.9 * line.share else f"{name} {share:.0%}"
        for name, share in calls
        if share >= 0.005
    )
    if line.waits_for:
        return [line.function, *([f"at {listed}"] if listed else [])]
    source = code.line(line.file, line.line) or ""
    source = source if len(source) <= _LONGEST_SOURCE else source[: _LONGEST_SOURCE - 1] + "…"
    where = f"{line.function}, {code.path_of(line.file) or os.path.basename(line.file)}:{line.line}"
    return [where, *filter(None, [source, listed and f"calls {listed}"])]
