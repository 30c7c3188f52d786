"""The network options that `view`, `relay` and `doctor` share."""

import contextlib
from collections.abc import Callable, Iterator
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
