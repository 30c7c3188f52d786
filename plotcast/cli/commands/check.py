"""`plotcast check`."""

import sys
from pathlib import Path

import click

from plotcast.analysis.checks.rules import Rules
from plotcast.analysis.checks.verdicts import judge
from plotcast.cli.check_report import report
from plotcast.cli.options.checks import check_options
from plotcast.cli.options.common import allow_code_option, as_usage_errors, unwritable
from plotcast.cli.options.logs import open_logs, refresh_option
from plotcast.cli.progress import progress_bar
from plotcast.sources.loading import Archive


@click.command()
@click.argument("sources", nargs=-1, required=True, metavar="SOURCE...")
@check_options
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Also write the pictures, with the failing plots marked.",
)
@allow_code_option
@refresh_option
def check(
    sources: tuple[str, ...], rules: Rules, out: Path | None, allow_code: bool, refresh: bool
) -> None:
    """Check recordings, and exit with status 1 if a check fails.

    \b
        plotcast check runs/mnist --check 'last(val/acc) >= 0.9' --check 'finite(*)'
    """
    if not rules:
        raise click.UsageError(
            "there is nothing to check; add --check, --checks, --strict or --baseline"
        )
    with as_usage_errors():
        archive = Archive(open_logs(sources, refresh), allow_code=allow_code or None)
    if out and (problem := unwritable(out)):
        raise click.UsageError(problem)
    if not (out or rules.strict):
        with progress_bar("checking") as progress:
            verdicts = judge(rules, archive, progress)
    else:
        from plotcast.viewer.fronts.headless import Headless
        from plotcast.viewer.fronts.live_checks import LiveChecks  # these import matplotlib

        with progress_bar("reading") as progress:
            catalog = archive.catalog(progress=progress)
        with progress_bar("checking") as progress:
            verdicts = LiveChecks(rules, catalog).conclude(archive, progress)
        if out:
            Headless(catalog, out, "Nothing was logged", lambda: len(archive.damage)).close()
    sys.exit(0 if report(verdicts, rules, out) else 1)
