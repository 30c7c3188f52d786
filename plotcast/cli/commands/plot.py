"""`plotcast plot`: a figure for a paper."""

from pathlib import Path

import click

from plotcast.analysis.completeness import completeness_of, not_whole, tell_remarks
from plotcast.cli.common import keep_pyplot_off_screen, progress_bar
from plotcast.cli.options.common import as_usage_errors, refresh_option, unwritable
from plotcast.cli.options.runs import open_runs, sources_argument, where_option
from plotcast.recordings.disks import explain
from plotcast.support import notices
from plotcast.support.files import replacing

_SUFFIXES = (".pdf", ".svg", ".png")


@click.command()
@click.argument("expression", metavar="EXPR")
@sources_argument
@click.option(
    "--out",
    required=True,
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    help=f"Its suffix chooses the format: {', '.join(_SUFFIXES)}.",
)
@click.option(
    "--x",
    default="step",
    show_default=True,
    metavar="NAME",
    help="What is on the x axis: step, time, a scalar or an expression.",
)
@click.option("--group-by", metavar="KEYS", help="Such as 'lr,depth': a mean and a band for each.")
@where_option
@refresh_option
def plot(
    expression: str,
    sources: tuple[str, ...],
    out: Path,
    x: str,
    group_by: str | None,
    where: str | None,
    refresh: bool,
) -> None:
    """Draw a scalar or an expression as a figure for a paper.

    A SOURCE is as for `plotcast runs`. Fonts and sizes come from your matplotlibrc. If not
    everything could be read, the figure has the rest, and the status is 1.

    \b
        plotcast plot 'exp(val/loss)' --x tokens --group-by lr --out perplexity.pdf
    """
    keep_pyplot_off_screen()
    from plotcast.viewer.figures.curves import read_curves
    from plotcast.viewer.figures.drawing import save_figure

    if out.suffix.lower() not in _SUFFIXES:
        raise click.UsageError(f"--out must end in one of {', '.join(_SUFFIXES)}")
    archive = open_runs(sources, where, refresh, allow_code=False)
    with as_usage_errors(), progress_bar("reading") as progress:
        runs, places = list(archive.files), ("--x, ", "--group-by, ")
        figure = read_curves(archive, runs, expression, x, group_by, progress, places)
    if problem := unwritable(out.parent):
        raise click.UsageError(problem)
    try:
        with replacing(out) as file:
            save_figure(figure, file, out.suffix.lower()[1:])
    except OSError as error:
        raise click.ClickException(f"cannot write {out}: {explain(error)}") from None
    except (RuntimeError, ValueError, OverflowError) as error:
        raise click.ClickException(
            f"matplotlib cannot draw this; check the values and your matplotlibrc: "
            f"{notices.describe(error)}"
        ) from None
    notices.tell(f"wrote {notices.counted(len(figure.curves), 'line')} to {out}")
    problems, remarks = completeness_of(archive)
    tell_remarks(remarks)
    if problems:
        raise click.ClickException(not_whole("the figure", problems))
