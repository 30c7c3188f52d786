"""The options that choose how plots are shown, which `demo`, `view` and `run` share."""

import functools
import math
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
import msgspec

from plotcast.cli.options.common import as_usage_errors, unwritable, with_options
from plotcast.limits import resolve_limits
from plotcast.publisher.options import FRONTS
from plotcast.recordings import places
from plotcast.support import environment
from plotcast.viewer.fronts.web.access import Access, listen_on, new_token

DEFAULT_OUT = Path(places.DEFAULT_OUT)

_OPTIONS = (
    click.option("--window", is_flag=True, help="Show a window."),
    click.option("--web", is_flag=True, help="Serve a page on loopback, and print its address."),
    click.option("--terminal", is_flag=True, help="Draw in this terminal."),
    click.option("--headless", is_flag=True, help="Write files only. The default in CI."),
    click.option(
        "--out",
        type=click.Path(file_okay=False, path_type=Path),
        metavar="DIR",
        envvar="PLOTCAST_OUT",
        help=f"Where files go, also beside a window or page.  [default: {DEFAULT_OUT}]",
    ),
    click.option(
        "--timeout",
        type=click.FloatRange(min=0, min_open=True),
        metavar="SECONDS",
        envvar="PLOTCAST_TIMEOUT",
        help="Exit with status 1 if no data has come by then.",
    ),
    click.option(
        "--port",
        type=click.IntRange(0, 65535),
        metavar="PORT",
        envvar="PLOTCAST_WEB_PORT",
        help="The page's port.  [default: a free one]",
    ),
    click.option(
        "--allow-host",
        "hosts",
        multiple=True,
        metavar="NAME",
        envvar="PLOTCAST_WEB_HOSTS",
        help="A proxy's host name, through which the page may be reached.",
    ),
)


class Display(msgspec.Struct, frozen=True):
    """What the user has chosen with those options."""

    front: str | None
    """The front's name. With None, it is a window if one can open, and otherwise the page."""
    out: Path | None
    timeout: float | None
    access: Access

    def arguments(self) -> list[str]:
        """Returns the same choices as arguments, for a viewer in another process."""
        values = {"out": self.out, "timeout": self.timeout, "port": self.access.port or None}
        given = [f"--{option}={value}" for option, value in values.items() if value is not None]
        given += [f"--allow-host={host}" for host in self.access.hosts]
        return [f"--{self.front}", *given] if self.front else given


def display_options(
    command: Callable[..., None], default_front: str | None = None
) -> Callable[..., None]:
    """Adds the options to a command, which gets them as `display`.

    They are checked here, so that a mistake shows before a job starts.
    """

    @functools.wraps(command)
    def with_display(
        out: Path | None,
        timeout: float | None,
        port: int | None,
        hosts: tuple[str, ...],
        **others: Any,
    ) -> None:
        named = [front for front in (*FRONTS, "terminal") if others.pop(front)]
        if len(named) > 1:
            raise click.UsageError("choose one of --window, --web, --terminal and --headless")
        if timeout is not None and math.isnan(timeout):
            raise click.UsageError("--timeout must be a number of seconds")
        with as_usage_errors():
            resolve_limits(None)
            environment.flag("allow_code")
            access = Access(port or 0, environment.text("web_token") or new_token(), hosts)
        in_ci = os.environ.get("CI", "").lower() not in ("", "0", "false")
        front = named[0] if named else default_front or ("headless" if in_ci else None)
        if front == "web" and port:
            listen_on(port).close()
        if (out or front == "headless") and (problem := unwritable(out or DEFAULT_OUT)):
            raise click.UsageError(problem)
        command(display=Display(front, out, timeout, access), **others)

    return with_options(with_display, _OPTIONS)
