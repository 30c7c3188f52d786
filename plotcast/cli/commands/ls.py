"""`plotcast ls`."""

import datetime
import time
from typing import Any

import click

from plotcast.analysis.completeness import not_whole
from plotcast.cli.tables import print_json, print_table
from plotcast.recordings.read.gaps import Gaps
from plotcast.sources.live import publishers_in
from plotcast.store.runs import natural_order
from plotcast.transport.local.discovery import Registry

_FIELDS = ("run", "worker", "launch", "pid", "started")


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print a JSON list, with addresses.")
def ls(as_json: bool) -> None:
    """List the workers that are publishing on this host."""
    registry, gaps = Registry(), Gaps(is_quiet=True)
    entries = publishers_in(registry, gaps)
    publishing = {entry.identity.process for entry in entries if not entry.identity.stands_in}
    entries = [
        e for e in entries if not (e.identity.stands_in and e.identity.process in publishing)
    ]
    entries.sort(
        key=lambda e: (e.identity.run, e.identity.launch, natural_order(e.identity.worker))
    )
    rows: list[dict[str, Any]] = [
        {
            **{field: getattr(entry.identity, field) for field in _FIELDS},
            "run_id": entry.run_id,
            "viewers": len(registry.viewers_of(entry)),
            "addresses": entry.addresses,
        }
        for entry in entries
    ]
    if as_json:
        print_json(rows)
    elif not (rows or gaps.paths):
        click.echo("No job is publishing on this host. Try `plotcast demo`.")
    else:
        headings = ("run", "worker", "id", "launch", "pid", "up", "viewers")
        for row in rows:
            row["id"] = row["run_id"] or ""
            row["up"] = datetime.timedelta(seconds=max(0, int(time.time() - row["started"])))
        print_table(headings, ([row[heading] for heading in headings] for row in rows))
    if gaps.paths:
        raise click.ClickException(not_whole("the list", list(gaps.paths)))
