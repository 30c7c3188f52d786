"""Breaks text into lines, for a face of fixed width."""

import textwrap

from rich.cells import cell_len, chop_cells

from plotcast.viewer.drawing import fonts


def wrapped(text: str, width: int) -> list[str]:
    """Returns at least one line of at most `width` cells. A wide character takes two."""
    lines = []
    for paragraph in map(fonts.spelled, text.expandtabs(4).splitlines()):
        is_narrow = cell_len(paragraph) == len(paragraph)
        wrap = textwrap.wrap if is_narrow else chop_cells
        lines += (wrap(paragraph, width) if cell_len(paragraph) > width else [paragraph]) or [""]
    return lines or [""]
