"""Checks the options of `Publisher.style`."""

from typing import Any

import msgspec

from plotcast.plots.base import require
from plotcast.plots.style import Style


def restyled(style: Style, options: dict[str, Any]) -> Style:
    """`style` with the options changed. None takes one back."""
    known = Style.__struct_fields__
    for option in options:
        require(option in known, f"there is no option {option!r}; use {', '.join(known)}")
    changes = {option: _plain(value) for option, value in options.items()}
    if isinstance(changes.get("trend"), bool):
        changes["trend"] = int(changes["trend"])
    try:
        return msgspec.convert(msgspec.structs.asdict(style) | changes, Style)
    except msgspec.ValidationError as error:
        problem, _, place = str(error).partition(" - at `$.")
        option = place.rstrip("`").partition("[")[0]
        raise ValueError(
            f"{option} must be {_EXPECTED[option]}, not {options[option]!r}" if option else problem
        ) from None


def _plain(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    return value.tolist() if hasattr(value, "tolist") else value


_EXPECTED = {
    "smoothing": "a number from 0 to below 1",
    "x": "'step' or 'time'",
    **dict.fromkeys(("xscale", "yscale"), "'linear' or 'log'"),
    **dict.fromkeys(("xlim", "ylim"), "(low, high)"),
    **dict.fromkeys(("last", "trend"), "a whole number"),
    "panel": "a panel's title",
    "workers": "'auto', 'each' or 'merged'",
    "history": "True or False",
    "cmap": "the name of a matplotlib colormap",
}
