"""How a plot is drawn. A job sets styles, and each viewer may override them."""

import math
import re
from typing import Any, ClassVar, Literal

import msgspec

from plotcast.limits import MAX_NAME_LENGTH
from plotcast.plots.base import Plot, require
from plotcast.plots.series import is_system

Bounds = tuple[float | None, float | None]
Scale = Literal["linear", "log"]

HIGHEST_TREND = 5
STYLES_NAME = "\0styles"  # the track on which a publisher's rules travel
_SURROGATE = re.compile("[\ud800-\udfff]")


class Style(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The options that docs/plots.md explains. One that is None is left to the style beneath."""

    smoothing: float | None = None
    x: str | None = None
    xscale: Scale | None = None
    yscale: Scale | None = None
    xlim: Bounds | None = None
    ylim: Bounds | None = None
    last: int | None = None
    trend: int | None = None
    panel: str | None = None
    workers: Literal["auto", "each", "merged"] | None = None
    history: bool | None = None
    cmap: str | None = None
    outliers: Literal["show", "ignore"] | None = None
    together: Literal["heatmap", "lines", "off"] | None = None
    relative: bool | None = None
    rows: Bounds | None = None

    def __post_init__(self) -> None:
        require(0 <= (self.smoothing or 0) < 1, "smoothing must be at least 0 and below 1")
        require(0 <= (self.last or 0) < 2**63, "last must be a number of points, or 0 for all")
        require(
            0 <= (self.trend or 0) <= HIGHEST_TREND,
            f"trend must be a degree from 1 to {HIGHEST_TREND}, or 0 for none",
        )
        require(self.x != "", "x must be 'step', 'time' or a scalar's name")
        for option, text in (("x", self.x), ("panel", self.panel), ("cmap", self.cmap)):
            is_valid = text is None or (
                len(text) <= MAX_NAME_LENGTH and not _SURROGATE.search(text)
            )
            require(
                is_valid, f"{option} must be valid Unicode, of at most {MAX_NAME_LENGTH} characters"
            )
        for option, bounds in (("xlim", self.xlim), ("ylim", self.ylim), ("rows", self.rows)):
            given = [bound for bound in bounds or () if bound is not None]
            require(
                all(map(math.isfinite, given)) and (len(given) < 2 or given[0] < given[1]),
                f"{option} must be (low, high), finite and ascending; None leaves an end free",
            )

    def over(self, beneath: "Style") -> "Style":
        """Returns this style, with the options that it leaves open taken from `beneath`."""
        if self is PLAIN:
            return beneath
        options = msgspec.structs.asdict(self)
        given = {option: value for option, value in options.items() if value is not None}
        return msgspec.structs.replace(beneath, **given) if given else beneath


PLAIN = Style()


def scalar_on_x(style: Style) -> str | None:
    """Returns the name of the scalar that the style puts on x, if it puts one there."""
    return None if style.x in ("step", "time") else style.x


class StyleRule(Plot, frozen=True, kw_only=True):
    """All that a job has set for one name or glob. It travels like a series, so none is lost."""

    kind: ClassVar[str] = "style"
    is_frame: ClassVar[bool] = False

    pattern: str
    style: Style
    later: Style = PLAIN
    """Only old recordings have this, with the options that the first release could not read."""

    @property
    def whole(self) -> Style:
        """Returns the rule's style, with what an old recording keeps apart in `later`."""
        return self.later.over(self.style)


def restyled(style: Style, options: dict[str, Any]) -> Style:
    """Returns `style` with the options changed. None unsets one. Raises ValueError."""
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
        return [_plain(item) for item in value]
    return value.tolist() if hasattr(value, "tolist") else value


_EXPECTED = {
    "smoothing": "a number from 0 to below 1",
    "x": "'step', 'time' or a scalar's name",
    "outliers": "'show' or 'ignore'",
    **dict.fromkeys(("xscale", "yscale"), "'linear' or 'log'"),
    **dict.fromkeys(("xlim", "ylim", "rows"), "(low, high)"),
    **dict.fromkeys(("last", "trend"), "a whole number"),
    "panel": "a panel's title",
    "workers": "'auto', 'each' or 'merged'",
    **dict.fromkeys(("history", "relative"), "True or False"),
    "together": "'heatmap', 'lines' or 'off'",
    "cmap": "the name of a matplotlib colormap",
}


def is_plot(name: str) -> bool:
    """Returns False for the reserved names under which styles and system metrics travel."""
    return name != STYLES_NAME and not is_system(name)
