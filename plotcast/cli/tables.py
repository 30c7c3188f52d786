"""Tables for the terminal."""

import os
from collections.abc import Iterable, Sequence

from plotcast.notices import printable


def print_table(
    headings: Sequence[str],
    rows: Iterable[Sequence[object]],
    *,
    multiline: bool = False,
    to_stderr: bool = False,
) -> None:
    from rich.console import Console  # slow to import, and every viewer would pay for it
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False)
    for heading in headings:
        table.add_column(heading.upper(), overflow="fold")
    for row in rows:
        cells = (str(cell).split("\n") if multiline else [str(cell)] for cell in row)
        table.add_row(*(Text("\n".join(map(printable, lines))) for lines in cells))  # never markup
    console = Console(stderr=to_stderr)
    if not console.is_terminal and "COLUMNS" not in os.environ:
        console.width = 200  # a log has no edge, and folded rows cannot be searched
    console.print(table)
