"""`plotcast export`."""

from collections.abc import Callable
from fnmatch import fnmatchcase
from pathlib import Path
from typing import IO

import click

from plotcast import notices
from plotcast.cli.options.common import allow_code_option, as_usage_errors, unwritable
from plotcast.cli.options.logs import open_logs, refresh_option
from plotcast.cli.progress import progress_bar
from plotcast.plots import Scalar, StyleRule
from plotcast.progress import Progress, part_of
from plotcast.sources.loading import Archive
from plotcast.viewer.export import data
from plotcast.viewer.export.files import replacing

_DATA = {".csv": data.write_csv, ".json": data.write_json, ".npz": data.write_npz}
_PICTURES = (".png", ".svg", ".pdf", ".html")


@click.command()
@click.argument("sources", nargs=-1, required=True, metavar="SOURCE...")
@click.option(
    "--out",
    required=True,
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    help=f"Its suffix chooses the format: {', '.join([*_DATA, *_PICTURES])}.",
)
@click.option("--only", multiple=True, metavar="GLOB", help="Only the plots with such names.")
@allow_code_option
@refresh_option
def export(
    sources: tuple[str, ...], out: Path, only: tuple[str, ...], allow_code: bool, refresh: bool
) -> None:
    """Write recordings as data, pictures or a report.

    A SOURCE is a recording, a TensorBoard, CSV or JSON Lines log, or a directory of them.
    """
    suffix = out.suffix.lower()
    if suffix not in (*_DATA, *_PICTURES):
        raise click.UsageError(f"--out must end in one of {', '.join([*_DATA, *_PICTURES])}")
    with as_usage_errors():
        archive = Archive(open_logs(sources, refresh), allow_code=allow_code or None)
    names = _chosen(archive, only, scalars_only=suffix == ".csv")
    if problem := unwritable(out.parent):
        raise click.UsageError(problem)
    try:
        with progress_bar("exporting") as progress, replacing(out) as file:
            if suffix in _DATA:
                catalogs = archive.unthinned(names.__contains__)
                _DATA[suffix](file, data.each_plot(catalogs, len(names), progress))
            else:
                _draw(file, suffix, archive, names.__contains__, progress, with_workers=not only)
    except OSError as error:
        raise click.ClickException(
            f"cannot write {out}: {error.strerror}; make room, or choose another --out"
        ) from None
    notices.tell(f"wrote {notices.counted(len(names), 'plot')} to {out}")


def _chosen(archive: Archive, only: tuple[str, ...], *, scalars_only: bool) -> set[str]:
    names = [name for name, kind in archive.kinds.items() if kind != StyleRule.kind]
    chosen = set(() if only else names)
    for glob in only:
        if not (found := [name for name in names if name == glob or fnmatchcase(name, glob)]):
            shown = notices.listed([repr(name) for name in sorted(names)], 8)
            raise click.UsageError(f"no plot matches --only {glob!r}; there are {shown}")
        chosen.update(found)
    others = {name for name in chosen if scalars_only and archive.kinds[name] != Scalar.kind}
    if not chosen - others:
        remedy = "CSV holds only scalars; use .json or .npz" if others else "nothing was logged"
        raise click.UsageError(f"there is nothing to export: {remedy}")
    if others:
        notices.tell(
            f"CSV holds only scalars; .json and .npz also hold the {len(others):,} other plots"
        )
    return chosen - others


def _draw(
    file: IO[bytes],
    suffix: str,
    archive: Archive,
    wanted: Callable[[str], bool],
    progress: Progress,
    *,
    with_workers: bool,
) -> None:
    from plotcast.viewer.export import sheets
    from plotcast.viewer.state.panels import Panels
    from plotcast.viewer.state.view import WORKERS_PANEL

    panels = Panels(archive.catalog(wanted, progress=part_of(progress, 0, 2)))
    panels.refresh()
    if not with_workers and WORKERS_PANEL in panels:
        panels.keys.remove(WORKERS_PANEL)
    writers = (sheets.write_png, sheets.write_svg, sheets.write_pdf, sheets.write_html)
    writers[_PICTURES.index(suffix)](file, panels, part_of(progress, 1, 2))
    panels.warn_of_errors()
