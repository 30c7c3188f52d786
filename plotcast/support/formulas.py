"""Text that a spreadsheet would run. Exports put a quote before it, and imports take that off."""

_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


def is_formula(cell: object) -> bool:
    return isinstance(cell, str) and (cell.startswith(_STARTS) or cell.lstrip().startswith(_STARTS))
