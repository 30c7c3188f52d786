"""The options that `demo`, `view` and `run` share."""

import functools
import math
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
import msgspec

from plotcast import environment
from plotcast.cli.network import as_usage_errors
from plotcast.limits import resolve_limits

DEFAULT_OUT = Path("plotcast-out")

_OPTIONS = (
    click.option("--window", is_flag=True, help="Show a window."),
    click.option("--headless", is_flag=True, help="Write files only. The default in CI."),
    click.option(
        "--out",
        type=click.Path(file_okay=False, path_type=Path),
        metavar="DIR",
        envvar="PLOTCAST_OUT",
        help=f"Where files go, also beside a window.  [default: {DEFAULT_OUT}]",
    ),
    click.option(
        "--timeout",
        type=click.FloatRange(min=0, min_open=True),
        metavar="SECONDS",
        envvar="PLOTCAST_TIMEOUT",
        help="Exit with status 1 if no data has come by then.",
    ),
)


class Display(msgspec.Struct, frozen=True):
    front: str | None
    """None: a window if one can open."""
    out: Path | None
    timeout: float | None

    def arguments(self) -> list[str]:
        """The same choices, for a viewer in another process."""
        values = {"out": self.out, "timeout": self.timeout}
        given = [f"--{option}={value}" for option, value in values.items() if value is not None]
        return [f"--{self.front}", *given] if self.front else given


def display_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the options, and passes them on as `display`. Mistakes show before a job starts."""

    @functools.wraps(command)
    def with_display(
        window: bool, headless: bool, out: Path | None, timeout: float | None, **others: Any
    ) -> None:
        if window and headless:
            raise click.UsageError("choose one of --window and --headless")
        if timeout is not None and math.isnan(timeout):
            raise click.UsageError("--timeout must be a number of seconds")
        with as_usage_errors():
            resolve_limits(None)
            environment.flag("allow_code")
        in_ci = os.environ.get("CI", "").lower() not in ("", "0", "false")
        front = "window" if window else "headless" if headless or in_ci else None
        if out or front == "headless":
            check_writable(out or DEFAULT_OUT)
        command(display=Display(front, out, timeout), **others)

    decorated: Callable[..., None] = with_display
    for option in reversed(_OPTIONS):
        decorated = option(decorated)
    return decorated


def check_writable(directory: Path) -> None:
    try:
        directory.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=directory).close()
    except OSError as error:
        raise click.UsageError(
            f"cannot write to {directory} ({error.strerror}); choose another --out"
        ) from None
