"""`plotcast check`."""

import sys
from pathlib import Path

import click

from plotcast.analysis.checks.rules import Rules
from plotcast.analysis.checks.verdicts import judge
from plotcast.cli.check_report import report
from plotcast.cli.common import progress_bar
from plotcast.cli.options.checks import check_options
from plotcast.cli.options.common import allow_code_option, refresh_option, unwritable
from plotcast.cli.options.findings import hang_after_option
from plotcast.cli.options.runs import open_runs, sources_argument, where_option


@click.command()
@sources_argument
@where_option
@click.option("--latest", is_flag=True, help="Only the runs of the launch that started last.")
@check_options
@hang_after_option
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Also write the pictures, with the failing plots marked.",
)
@allow_code_option
@refresh_option
def check(
    sources: tuple[str, ...],
    where: str | None,
    latest: bool,
    rules: Rules,
    out: Path | None,
    allow_code: bool,
    refresh: bool,
) -> None:
    """Check recordings, and exit with status 1 if a check fails or a recording is not whole.

    A SOURCE is as for `plotcast runs`.

    \b
        plotcast check runs/mnist --check 'last(val/acc) >= 0.9' --check 'finite(*)'
    """
    if not rules:
        raise click.UsageError(
            "there is nothing to check; add --check, --checks, --strict or --baseline"
        )
    archive = open_runs(sources, where, refresh, allow_code, latest)
    if out and (problem := unwritable(out)):
        raise click.UsageError(problem)
    if not (out or rules.strict):
        with progress_bar("checking") as progress:
            judgement = judge(rules, archive, progress)
        sys.exit(0 if report(judgement, rules, out) else 1)
    # These import matplotlib, which a plain check can do without.
    from plotcast.viewer.fronts.headless import Headless
    from plotcast.viewer.fronts.live_checks import LiveChecks

    with progress_bar("reading") as progress:
        catalog = archive.catalog(for_drawing=True, progress=progress)
    with progress_bar("checking") as progress:
        judgement = LiveChecks(rules, catalog).conclude(archive, progress)
    files = out and Headless(catalog, out, "Nothing was logged", lambda: len(archive.gaps.paths))
    has_passed = report(judgement, rules, out)  # The verdicts do not wait for the pictures.
    if files:
        files.close()
    sys.exit(0 if has_passed else 1)
