"""What all commands do alike, public or internal: errors, signals and progress bars."""

import contextlib
import io
import os
import signal
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import click

from plotcast.errors import PlotcastError

_QUIET_SECONDS = 0.5


class CommandGroup(click.Group):
    """A group of commands that reports plotcast's own errors in one line, without a traceback."""

    def __init__(
        self, *, sections: Mapping[str, Sequence[click.Command]] = {}, **options: Any
    ) -> None:
        """The help lists the commands under the headings of `sections`."""
        super().__init__(commands=[c for listed in sections.values() for c in listed], **options)
        self._sections = sections

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, self.commands))
        for heading, commands in self._sections.items():
            with formatter.section(heading):
                formatter.write_dl(
                    [(f"{c.name:{width}}", c.get_short_help_str(limit=200)) for c in commands]
                )

    def invoke(self, ctx: click.Context) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):
            # A plot's name may be in a script that the locale's encoding lacks.
            sys.stdout.reconfigure(errors="backslashreplace")
        try:
            return super().invoke(ctx)
        except PlotcastError as error:
            raise click.ClickException(str(error)) from None


def keep_pyplot_off_screen() -> None:
    """Has matplotlib use Agg. A backend inherited from a notebook may not be installed here."""
    os.environ["MPLBACKEND"] = "agg"


def handle_signals(numbers: Iterable[int], handler: Callable[[int], None]) -> None:
    """Calls `handler` with the number of each such signal. Under nohup, SIGHUP stays ignored."""
    for number in numbers:
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, lambda received, _: handler(received))


@contextlib.contextmanager
def progress_bar(label: str) -> Iterator[Callable[[float], None]]:
    """Yields a function that takes the share of the work that is done.

    The bar shows only on a terminal, and only if the work lasts.
    """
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
