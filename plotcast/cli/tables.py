"""Prints what commands list: as a table for the terminal, or as JSON."""

import os
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import click
import msgspec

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
    """Prints a table whose cells fold where they do not fit. No text in it is taken as markup."""
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False)
    for heading in headings:
        table.add_column(heading.upper(), overflow="fold")
    for row in rows:
        cells = (str(cell).split("\n") if multiline else [str(cell)] for cell in row)
        table.add_row(*(Text("\n".join(map(printable, lines))) for lines in cells))
    _console(to_stderr).print(table)


def print_fitted(columns: Sequence[Sequence[str]], optional: Sequence[int]) -> list[int]:
    """Prints each row on one line, and returns the indices of the columns that had no room.

    Each column starts with its heading. Only those whose indices are in `optional` may be left
    out, and the earlier ones in that list get the room first.
    """
    from rich.cells import cell_len

    console, cells = _console(False), [list(map(printable, column)) for column in columns]
    widths = [max(map(cell_len, column)) + len(_GAP) for column in cells]
    shown = set(range(len(cells))) - set(optional)
    room = console.width + len(_GAP) - sum(widths[index] for index in shown)
    for index in optional:
        if widths[index] <= room:
            shown.add(index)
            room -= widths[index]
    for number, row in enumerate(zip(*cells, strict=True)):
        padded = (row[n] + " " * (widths[n] - cell_len(row[n])) for n in sorted(shown))
        click.secho("".join(padded).rstrip(), bold=number == 0 or None)
    return [index for index in optional if index not in shown]


def print_json(objects: object) -> None:
    """Prints strict JSON, in which NaN and the infinities become null."""
    click.echo(msgspec.json.format(msgspec.json.encode(objects)))


def _console(to_stderr: bool) -> "Console":
    from rich.console import Console  # It is slow to import, and every viewer would pay for that.

    console = Console(stderr=to_stderr)
    if not console.is_terminal and "COLUMNS" not in os.environ:
        console.width = 200  # A log has no edge, and folded rows cannot be searched.
    return console
