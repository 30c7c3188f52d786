"""What all commands do alike, public or internal."""

import contextlib
import io
import os
import signal
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import click

from plotcast.errors import PlotcastError

_QUIET_SECONDS = 0.5


class CommandGroup(click.Group):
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


def handle_signals(numbers: Iterable[int], handler: Callable[[int], None]) -> None:
    """SIGHUP stays ignored under nohup."""
    for number in numbers:
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, lambda received, _: handler(received))


@contextlib.contextmanager
def progress_bar(label: str) -> Iterator[Callable[[float], None]]:
    """Takes the share that is done. It shows only on a terminal, and only if the work lasts."""
    from rich.console import Console  # slow to import, and every viewer would pay for it
    from rich.progress import Progress

    bar = Progress(console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty())
    task, started = bar.add_task(label, total=1), time.monotonic()

    def report(share: float) -> None:
        bar.update(task, completed=share)
        if time.monotonic() - started > _QUIET_SECONDS:
            bar.start()

    try:
        yield report
    finally:
        if bar.live.is_started:
            bar.stop()
