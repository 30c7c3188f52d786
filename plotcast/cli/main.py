"""The command group."""

import io
import os
import sys
from typing import Any

import click

from plotcast import __version__
from plotcast.cli.check import check
from plotcast.cli.doctor import doctor
from plotcast.cli.export import export
from plotcast.cli.keygen import keygen
from plotcast.cli.listing import ls
from plotcast.cli.relay import relay
from plotcast.cli.run import demo, run
from plotcast.cli.view import view
from plotcast.errors import PlotcastError


class _Group(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except PlotcastError as error:
            raise click.ClickException(str(error)) from None


@click.group(
    cls=_Group,
    commands=[check, demo, doctor, export, keygen, ls, relay, run, view],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__, prog_name="plotcast")
def main() -> None:
    """Live plots for training jobs."""
    if click.get_current_context().invoked_subcommand in ("check", "export", "view"):
        os.environ["MPLBACKEND"] = "agg"  # a custom plot that calls pyplot must open no window
    if isinstance(sys.stdout, io.TextIOWrapper):  # names may be in any script, and the locale not
        sys.stdout.reconfigure(errors="backslashreplace")
