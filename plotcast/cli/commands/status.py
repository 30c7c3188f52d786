"""`plotcast status`."""

import click

from plotcast.analysis.completeness import not_whole
from plotcast.analysis.runs.run import FINDINGS
from plotcast.analysis.runs.selection import latest, measure_runs
from plotcast.cli.common import progress_bar
from plotcast.cli.options.common import as_usage_errors
from plotcast.cli.status_report import json_option, print_status
from plotcast.sources.opening import open_archive


@click.command()
@click.argument("runs", nargs=-1, metavar="[RUN]...")
@json_option
def status(runs: tuple[str, ...], as_json: bool) -> None:
    """Say how runs are going: their step, pace, main metrics, findings and warnings.

    A RUN is a name, an id, a recording or a directory of them. Without one, it is the launch that
    started last.
    """
    with as_usage_errors(), progress_bar("reading") as progress:
        archive = open_archive(runs, prefers_names=True)
        archive = archive if runs else latest(archive)
        found = measure_runs(archive, [FINDINGS], progress)
    archive.note_shortfalls({run.id for run in found})
    print_status(found, archive, as_json=as_json)
    if archive.gaps.paths:
        raise click.ClickException(not_whole("the status", list(archive.gaps.paths)))
