"""Lengths of time as text."""

# A unit takes over at twice its length, so that "90 s" is not rounded to "2 min".
_UNITS = (
    (2 * 86_400, 86_400, "d"),
    (2 * 3600, 3600, "h"),
    (2 * 60, 60, "min"),
    (1, 1, "s"),
    (1e-3, 1e-3, "ms"),
    (0, 1e-6, "µs"),
)


def duration(seconds: float, *, whole: bool = False) -> str:
    """Returns text such as "23.7 ms" or "2.5 h", with three digits.

    With `whole`, it counts the whole units that have passed, and none below a second. That suits an
    age or a wait, whose text should not change each time that it is shown.
    """
    for least, length, unit in _UNITS:
        if whole and (seconds >= least or unit == "s"):
            return f"{int(max(0, seconds) // length):,} {unit}"
        if abs(seconds) >= least:
            amount = float(f"{seconds / length:.3g}")
            return f"{amount:,g} {unit}"
    return "NaN"
