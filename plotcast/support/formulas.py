"""Recognises text that a spreadsheet would run, which exports quote and imports unquote."""

_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


def is_formula(cell: object) -> bool:
    return isinstance(cell, str) and (cell.startswith(_STARTS) or cell.lstrip().startswith(_STARTS))
