"""`plotcast doctor`."""

import sys

import click

from plotcast.cli.options.common import as_usage_errors, key_option, multicast_option
from plotcast.cli.tables import print_json, print_table
from plotcast.transport.network import Multicast, resolve_multicast


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print a JSON list.")
@multicast_option("Really bind each interface, and time it.")
@key_option
def doctor(as_json: bool, multicast: bool, key: str | None) -> None:
    """Check what works on this host, and say how to mend the rest.

    The exit status is 1 if a check says "error".
    """
    from plotcast.cli.doctor_checks import examine  # Other commands need none of its imports.

    with as_usage_errors():
        settings = resolve_multicast(True) or Multicast()
    results = examine(settings, key, bind=multicast)
    if as_json:
        print_json(results)
    else:
        rows = [(result.check, result.status, result.text) for result in results]
        print_table(("check", "status", "detail"), rows, multiline=True)
    sys.exit(int(any(result.status == "error" for result in results)))
