"""`plotcast export`."""

import functools
from collections.abc import Callable
from fnmatch import fnmatchcase
from pathlib import Path
from typing import IO

import click

from plotcast.analysis.completeness import completeness_of, missing_values, not_whole, tell_remarks
from plotcast.cli.common import progress_bar
from plotcast.cli.options.common import allow_code_option, refresh_option, unwritable
from plotcast.cli.options.runs import open_runs, sources_argument, where_option
from plotcast.plots import Scalar, StyleRule
from plotcast.recordings.disks import explain
from plotcast.sources.archive import Archive
from plotcast.store.traces import TraceCatalog
from plotcast.support import notices
from plotcast.support.files import replacing
from plotcast.support.progress import Progress, part_of
from plotcast.viewer.export import data

_DATA = {
    ".csv": data.write_csv,
    ".parquet": data.write_parquet,
    ".json": data.write_json,
    ".npz": data.write_npz,
}
_TABLES = {".csv": "CSV", ".parquet": "Parquet"}
"""The formats that hold only scalars, with a row for each point."""
_PICTURES = (".png", ".svg", ".pdf", ".html")


@click.command()
@sources_argument
@where_option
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
    sources: tuple[str, ...],
    where: str | None,
    out: Path,
    only: tuple[str, ...],
    allow_code: bool,
    refresh: bool,
) -> None:
    """Write recordings as data, pictures or a report.

    A SOURCE is as for `plotcast runs`. If not everything could be read, the file has the rest, and
    the status is 1.
    """
    suffix = out.suffix.lower()
    if suffix not in (*_DATA, *_PICTURES):
        raise click.UsageError(f"--out must end in one of {', '.join([*_DATA, *_PICTURES])}")
    if suffix == ".parquet" and not data.has_pyarrow():
        raise click.ClickException(data.NEEDS_PYARROW)
    archive = open_runs(sources, where, refresh, allow_code)
    names = _chosen(archive, only, _TABLES.get(suffix))
    if problem := unwritable(out.parent):
        raise click.UsageError(problem)
    survey = _Survey(archive, names, only)
    try:
        with progress_bar("exporting") as progress, replacing(out) as file:
            if suffix in _DATA:
                catalogs = map(survey.add, archive.unthinned(survey.wants))
                plots = data.each_plot(catalogs, names, progress)
                _DATA[suffix](file, plots, functools.partial(archive.gaps.add, path=""))
            else:
                for catalog in archive.unthinned(survey.wants, part_of(progress, 0, 3)):
                    survey.add(catalog)
                _draw(file, suffix, archive, names.__contains__, progress, with_workers=not only)
    except OSError as error:
        raise click.ClickException(f"cannot write {out}: {explain(error)}") from None
    notices.tell(f"wrote {notices.counted(len(names), 'plot')} to {out}")
    survey.conclude(_TABLES.get(suffix))


class _Survey:
    """Notes what the export lacks as the catalogs pass, and tells it at the end."""

    def __init__(self, archive: Archive, names: set[str], only: tuple[str, ...]) -> None:
        self._archive, self._names, self._only = archive, names, only
        self._problems: list[str] = []
        self._superseded = self._skipped = 0

    def wants(self, name: str) -> bool:
        """Also wants a plot of which no value was recorded, so that its loss is noticed."""
        is_asked = any(name == glob or fnmatchcase(name, glob) for glob in self._only or "*")
        return name in self._names or (is_asked and name not in self._archive.kinds)

    def add(self, catalog: TraceCatalog) -> TraceCatalog:
        for name, run, worker, count in missing_values(catalog):
            who = f"worker {worker} of {catalog.runs.label(run)}"
            self._problems.append(f"{who} lacks {notices.counted(count, 'value')} of {name!r}")
        for content in (t.content for name in catalog.revisions for t in catalog.traces(name)):
            self._superseded += content.superseded
            self._skipped += content.missing if content.is_frame else 0
        return catalog

    def conclude(self, table: str | None) -> None:
        problems, remarks = completeness_of(self._archive)
        if self._superseded and table:
            count = notices.counted(self._superseded, "superseded point")
            remarks.insert(0, f"{table} leaves out {count}; .json and .npz hold them")
        if self._skipped:
            remarks.insert(0, f"the recording lacks {notices.counted(self._skipped, 'frame')}")
        tell_remarks(remarks)
        if problems := [*problems, *self._problems]:
            raise click.ClickException(not_whole("the export", problems))


def _chosen(archive: Archive, only: tuple[str, ...], table: str | None) -> set[str]:
    names = [name for name, kind in archive.kinds.items() if kind != StyleRule.kind]
    chosen = set(() if only else names)
    for glob in only:
        if not (found := [name for name in names if name == glob or fnmatchcase(name, glob)]):
            shown = notices.listed([repr(name) for name in sorted(names)], 8)
            raise click.UsageError(f"no plot matches --only {glob!r}; there are {shown}")
        chosen.update(found)
    others = {name for name in chosen if table and archive.kinds[name] != Scalar.kind}
    if not chosen - others:
        remedy = (
            f"{table} holds only scalars; use .json or .npz" if others else "nothing was logged"
        )
        raise click.UsageError(f"there is nothing to export: {remedy}")
    if others:
        notices.tell(
            f"{table} holds only scalars; .json and .npz also hold the {len(others):,} other plots"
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
    from plotcast.viewer.export import overview
    from plotcast.viewer.state.panels import Panels
    from plotcast.viewer.state.view import WORKERS_PANEL

    panels = Panels(archive.catalog(wanted, for_drawing=True, progress=part_of(progress, 1, 3)))
    panels.refresh()
    if not with_workers and WORKERS_PANEL in panels:
        panels.keys.remove(WORKERS_PANEL)
    writers = (overview.write_png, overview.write_svg, overview.write_pdf, overview.write_html)
    writers[_PICTURES.index(suffix)](file, panels, part_of(progress, 2, 3))
    panels.warn_of_errors()
