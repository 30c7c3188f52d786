"""Recognises text that a spreadsheet would run. Exports put a quote before it, and imports remove
that.
"""

_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


def is_formula(cell: object) -> bool:
    return isinstance(cell, str) and (cell.startswith(_STARTS) or cell.lstrip().startswith(_STARTS))
