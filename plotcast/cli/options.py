"""Single options that several commands share, and how they report mistakes."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import click

from plotcast.errors import RecordingError

_Command = TypeVar("_Command", bound=Callable[..., None])

key_option = click.option(
    "--key",
    metavar="FILE",
    help="The key file.  [default: PLOTCAST_KEY, or ~/.config/plotcast/key]",
)


def multicast_option(purpose: str) -> Callable[[_Command], _Command]:
    return click.option(
        "--multicast", is_flag=True, help=f"{purpose} PLOTCAST_MULTICAST holds the settings."
    )


@contextlib.contextmanager
def as_usage_errors() -> Iterator[None]:
    try:
        yield
    except (ValueError, RecordingError) as error:
        raise click.UsageError(str(error)) from None


def with_options(command: _Command, options: Sequence[Callable[[_Command], _Command]]) -> _Command:
    """Its help lists them in this order."""
    for option in reversed(options):
        command = option(command)
    return command
