"""Reads the PLOTCAST_* variables. An empty variable counts as unset."""

import contextlib
import os

_FLAGS = dict.fromkeys(("1", "true", "yes", "on"), True) | dict.fromkeys(
    ("0", "false", "no", "off"), False
)


def text(option: str) -> str | None:
    return os.environ.get(f"PLOTCAST_{option.upper()}") or None


def flag(option: str, argument: bool | None = None, *, default: bool = False) -> bool:
    """Returns the argument if one was given, else the variable's value, else the default."""
    if argument is not None:
        if not isinstance(argument, bool):
            raise TypeError(f"{option} must be True or False, not {argument!r}")
        return argument
    value = text(option) or str(default)
    try:
        return _FLAGS[value.strip().lower()]
    except KeyError:
        raise ValueError(f"PLOTCAST_{option.upper()} must be 1 or 0, not {value!r}") from None


def seconds(option: str) -> float | None:
    if (value := text(option)) is None:
        return None
    with contextlib.suppress(ValueError):
        if float(value) > 0:
            return float(value)
    raise ValueError(f"PLOTCAST_{option.upper()} must be a number of seconds, not {value!r}")
