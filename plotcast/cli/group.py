"""What all commands do alike, public or internal."""

import io
import os
import sys
from typing import Any

import click

from plotcast.errors import PlotcastError


class Group(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):
            # Names may be in any script, and the locale not.
            sys.stdout.reconfigure(errors="backslashreplace")
        try:
            return super().invoke(ctx)
        except PlotcastError as error:
            raise click.ClickException(str(error)) from None


def keep_pyplot_off_screen() -> None:
    """For commands that draw. An inherited backend, such as a notebook's, may not be installed."""
    os.environ["MPLBACKEND"] = "agg"
