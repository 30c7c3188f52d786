"""`--hang-after` and `--notify`.

Each sets its variable. That is how a job and its viewer learn of it, and it keeps the URL off
their command lines.
"""

import os

import click

from plotcast.cli.options.common import as_usage_errors
from plotcast.support import environment
from plotcast.viewer.fronts.webhook import check_url


def _set_hang_after(_: click.Context, __: click.Parameter, seconds: float | None) -> None:
    if seconds is not None:
        if not seconds > 0:
            raise click.UsageError("--hang-after takes a number of seconds above 0")
        os.environ["PLOTCAST_HANG_AFTER"] = str(seconds)
    with as_usage_errors():
        environment.seconds("hang_after")


def _set_notify(_: click.Context, __: click.Parameter, url: str | None) -> None:
    if url is not None:
        os.environ["PLOTCAST_NOTIFY"] = url
    if url := environment.text("notify"):
        with as_usage_errors():
            check_url(url)


hang_after_option = click.option(
    "--hang-after",
    type=float,
    metavar="SECONDS",
    callback=_set_hang_after,
    expose_value=False,
    help="When standing still is a hang.  [default: by the job's rhythm, at least 60]",
)
notify_option = click.option(
    "--notify",
    metavar="URL",
    callback=_set_notify,
    expose_value=False,
    help="Post each finding, and each run's end, to this webhook.  [default: PLOTCAST_NOTIFY]",
)
