"""Tables for the terminal."""

import os
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import click

from plotcast.support.notices import printable

if TYPE_CHECKING:
    from rich.console import Console

_GAP = "  "


def print_table(
    headings: Sequence[str],
    rows: Iterable[Sequence[object]],
    *,
    multiline: bool = False,
    to_stderr: bool = False,
) -> None:
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False)
    for heading in headings:
        table.add_column(heading.upper(), overflow="fold")
    for row in rows:
        cells = (str(cell).split("\n") if multiline else [str(cell)] for cell in row)
        table.add_row(*(Text("\n".join(map(printable, lines))) for lines in cells))  # never markup
    _console(to_stderr).print(table)


def print_fitted(columns: Sequence[Sequence[str]], optional: Sequence[int]) -> list[int]:
    """A line for each row. Each column starts with its heading, and `optional` has the places of
    those that may give way, in order of worth. Returns those that did.
    """
    from rich.cells import cell_len

    console, cells = _console(False), [list(map(printable, column)) for column in columns]
    widths = [max(map(cell_len, column)) + len(_GAP) for column in cells]
    shown = set(range(len(cells))) - set(optional)
    room = console.width + len(_GAP) - sum(widths[place] for place in shown)
    for place in optional:
        if widths[place] <= room:
            shown.add(place)
            room -= widths[place]
    for number in range(len(cells[0])):
        row = (
            text + " " * (widths[p] - cell_len(text))
            for p in sorted(shown)
            for text in [cells[p][number]]
        )
        click.secho("".join(row).rstrip(), bold=number == 0 or None)
    return [place for place in optional if place not in shown]


def _console(to_stderr: bool) -> "Console":
    from rich.console import Console  # slow to import, and every viewer would pay for it

    console = Console(stderr=to_stderr)
    if not console.is_terminal and "COLUMNS" not in os.environ:
        console.width = 200  # a log has no edge, and folded rows cannot be searched
    return console
