"""Other tools' logs, for `view`, `check` and `export`."""  # TRANSITION

from collections.abc import Sequence

import click

from plotcast.cli.common import progress_bar
from plotcast.importers.following import LogWatch
from plotcast.importers.importer import with_imports

refresh_option = click.option(
    "--refresh", is_flag=True, help="Purge the cache of converted TensorBoard and metric logs."
)


def open_logs(paths: Sequence[str], refresh: bool, watch: LogWatch) -> list[str]:
    """The paths of recordings that stand for these."""
    if not (paths or refresh):
        return []
    with progress_bar("converting") as progress:
        return with_imports(paths, refresh=refresh, progress=progress, gaps=watch.gaps, watch=watch)
