"""Single options that several commands share, and how they report mistakes."""

import contextlib
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

import click

from plotcast.errors import AmbiguousError, RecordingError

_Command = TypeVar("_Command", bound=Callable[..., None])

key_option = click.option(
    "--key",
    metavar="FILE",
    help="The key file.  [default: PLOTCAST_KEY, or ~/.config/plotcast/key]",
)
allow_code_option = click.option(
    "--allow-code",
    is_flag=True,
    help="Run custom plots that do not come straight from your own local jobs.",
)
refresh_option = click.option(
    "--refresh", is_flag=True, help="Purge the cache of converted TensorBoard and metric logs."
)


def record_option(purpose: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Returns the `--record` option, which checks at once that its directory can be written."""

    def checked(_: click.Context, __: click.Parameter, directory: Path | None) -> str | None:
        if directory and (problem := unwritable(directory, "--record")):
            raise click.UsageError(problem)
        return os.path.abspath(directory) if directory else None

    folder = click.Path(file_okay=False, path_type=Path)
    return click.option("--record", type=folder, metavar="DIR", callback=checked, help=purpose)


def multicast_option(purpose: str) -> Callable[[_Command], _Command]:
    return click.option(
        "--multicast", is_flag=True, help=f"{purpose} PLOTCAST_MULTICAST holds the settings."
    )


@contextlib.contextmanager
def as_usage_errors() -> Iterator[None]:
    """Reports errors in the block as mistakes on the command line, with exit status 2."""
    try:
        yield
    except (ValueError, AmbiguousError, RecordingError) as error:
        raise click.UsageError(str(error)) from None


def with_options(command: _Command, options: Sequence[Callable[[_Command], _Command]]) -> _Command:
    """Adds options to a command, so that its help lists them in this order."""
    for option in reversed(options):
        command = option(command)
    return command


def unwritable(directory: Path, option: str = "--out") -> str | None:
    """Makes the directory, and returns why files cannot be written there, or None if they can."""
    try:
        directory.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=directory).close()
    except OSError as error:
        return f"cannot write to {directory} ({error.strerror}); choose another {option}"
    return None
