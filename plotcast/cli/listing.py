"""`plotcast ls`."""

import datetime
import time
from typing import Any

import click
import msgspec

from plotcast.notices import printable
from plotcast.store.catalog import natural_order
from plotcast.transport.discovery import Registry


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print a JSON list, with addresses.")
def ls(as_json: bool) -> None:
    """List the workers that are publishing on this host."""
    registry = Registry()
    entries = registry.publishers()
    entries.sort(
        key=lambda e: (e.identity.run, e.identity.launch, natural_order(e.identity.worker))
    )
    rows = [
        {
            **{field: getattr(entry.identity, field) for field in _FIELDS},
            "viewers": len(registry.viewers_of(entry)),
            "addresses": entry.addresses,
        }
        for entry in entries
    ]
    if as_json:
        click.echo(msgspec.json.format(msgspec.json.encode(rows)))
    elif not rows:
        click.echo("No job is publishing on this host. Try `plotcast demo`.")
    else:
        _print_table(rows)


_FIELDS = ("run", "worker", "launch", "pid", "started")


def _print_table(rows: list[dict[str, Any]]) -> None:
    from rich.console import Console  # slow to import, and every viewer would pay for it
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False)
    for heading in ("run", "worker", "launch", "pid", "up", "viewers"):
        table.add_column(heading.upper(), overflow="fold")
    for row in rows:
        up = datetime.timedelta(seconds=max(0, int(time.time() - row["started"])))
        cells = (row["run"], row["worker"], row["launch"], row["pid"], up, row["viewers"])
        table.add_row(*(Text(printable(str(cell))) for cell in cells))  # Text is never markup
    Console().print(table)
