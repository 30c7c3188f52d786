"""Plots curves on matplotlib Axes. Whatever rcParams and the Axes say is left as it is."""

import itertools
import re
import weakref
from typing import IO, Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import same_color, to_rgba
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle
from matplotlib.ticker import AutoLocator

from plotcast.support import notices
from plotcast.viewer.drawing.theme import LIGHT
from plotcast.viewer.figures.curves import Curve, Curves

_DASHES = ("-", "--", ":", "-.")
_MOST_NAMED = len(LIGHT.hues) * len(_DASHES)
_MOST_INSIDE = 8  # A longer legend would cover the curves.
_LEGEND_ROWS = 17
_BAND_ALPHA = 0.2
_MOST_MARKS = 30  # across the width of one curve
_ALIKE = 0.15  # Colours that differ less in red, green and blue are taken for one.
_PRINT_DPI = 300
_TEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_TEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "–": "--"}
_TEX |= {sign: f"\\{sign}" for sign in "#$%&_{}"}

# The expression and the label of each line, for when a second expression joins it on its Axes.
_DRAWN = weakref.WeakKeyDictionary[Line2D, tuple[str, str]]()


def draw_curves(figure: Curves, ax: Axes | None) -> Axes:
    """Adds the curves to the Axes, or to those of a new pyplot figure."""
    if ax is None:
        from matplotlib import pyplot  # It chooses a backend, which given Axes do not need.

        return _draw_alone(figure, pyplot.figure(layout=_layout()))
    if not isinstance(ax, Axes):
        raise TypeError(f"ax must be one matplotlib Axes, such as axes[0], not {type(ax).__name__}")
    is_crowded, colours = len(figure.curves) > _MOST_NAMED, []
    for number, curve in enumerate(figure.curves):
        line = _draw_line(ax, curve)
        if is_crowded:
            line.set_color(matplotlib.colormaps["viridis"](0.9 * number / len(figure.curves)))
        else:
            _set_apart(ax, line)
            _DRAWN[line] = (figure.y_label, curve.label + _count_text(curve))
        colours.append(line.get_color())
        if curve.band:
            ax.fill_between(curve.x, *curve.band, color=colours[-1], alpha=_BAND_ALPHA, linewidth=0)
    for curve, colour in zip(figure.curves, colours, strict=True):
        _mark(ax, curve, colour, figure.member)
    if is_crowded:
        notices.warn(
            f"{len(figure.curves):,} lines are too many for a legend, so they are shaded in their "
            "order; group the runs, or choose fewer"
        )
    if any(curve.band for curve in figure.curves):
        _explain_bands(ax, figure.member)
    _label(ax, figure)
    return ax


def save_figure(figure: Curves, file: IO[bytes], file_format: str) -> None:
    """Saves the curves for print, where the user's matplotlibrc does not say otherwise."""
    # Many publishers refuse the Type 3 fonts that matplotlib embeds by default.
    for_print: dict[Any, Any] = {"savefig.dpi": _PRINT_DPI, "pdf.fonttype": 42}
    with matplotlib.rc_context({key: v for key, v in for_print.items() if _is_default(key)}):
        _draw_alone(figure, paper := Figure(layout=_layout()))
        paper.savefig(file, format=file_format)


def _draw_alone(figure: Curves, paper: Figure) -> Axes:
    """Draws on new Axes, and widens the paper for a legend that stands beside them."""
    ax = draw_curves(figure, paper.add_subplot())
    if len(figure.curves) > _MOST_INSIDE and (legend := ax.get_legend()):
        paper.set_figwidth(paper.get_figwidth() + legend.get_window_extent().width / paper.dpi)
    return ax


def _is_default(key: Any) -> bool:
    return bool(matplotlib.rcParams[key] == matplotlib.rcParamsDefault[key])


def _layout() -> Any:
    return None if matplotlib.rcParams["figure.autolayout"] else "constrained"


def _draw_line(ax: Axes, curve: Curve) -> Line2D:
    (line,) = ax.plot(curve.x, curve.y)
    has_value = np.pad(np.isfinite(curve.y), 1)
    alone = np.flatnonzero(has_value[1:-1] & ~has_value[:-2] & ~has_value[2:])
    if len(alone) and line.get_marker() == "None":  # Without a neighbour, it would not be seen.
        line.set(marker="o", markevery=alone.tolist())
    return line


def _set_apart(ax: Axes, line: Line2D) -> None:
    """Gives the line a look that no other on the Axes has, with dashes once the colours run out.

    Matplotlib's own colours give way to the page's, which also colour-blind readers tell apart.
    """
    stock = matplotlib.rcParamsDefault["axes.prop_cycle"].by_key()["color"]
    is_stock = _is_default("axes.prop_cycle") and any(
        same_color(line.get_color(), c) for c in stock
    )
    colours: Any = LIGHT.hues if is_stock else [line.get_color()]
    taken = [(o.get_linestyle(), to_rgba(o.get_color())) for o in ax.lines if o is not line]

    def is_free(look: tuple[Any, Any]) -> bool:
        own, tolerance = np.array(to_rgba(look[1])), _ALIKE if is_stock else 0
        return all(dash != look[0] or abs(own - rgba).max() > tolerance for dash, rgba in taken)

    looks = itertools.product([line.get_linestyle(), *_DASHES], colours)
    dash, colour = next(filter(is_free, looks), (line.get_linestyle(), line.get_color()))
    line.set_color(colour)
    if dash != line.get_linestyle():
        line.set_linestyle(dash)


def _count_text(curve: Curve) -> str:
    if curve.members is None:
        return ""
    counts = curve.members[curve.members > 0]
    least, most = (int(counts.min()), int(counts.max())) if len(counts) else (0, 0)
    return f" (n={most:,})" if least == most else f" (n={least:,}–{most:,})"


def _mark(ax: Axes, curve: Curve, colour: Any, member: str) -> None:
    """Marks where a mean may jump because its members change, and where a value has no place."""

    def scatter(x: Any, y: Any, meaning: str, **look: Any) -> None:
        if len(x):
            with np.errstate(all="ignore"):
                places = np.floor((x - curve.x.min()) / np.ptp(curve.x) * _MOST_MARKS)
            apart = np.unique(places, return_index=True)[1]
            is_explained = any(drawn.get_label() == meaning for drawn in ax.collections)
            label = None if is_explained else meaning
            ax.scatter(x[apart], y[apart], label=label, zorder=3, **look)

    if (members := curve.members) is not None:
        changes = np.flatnonzero((np.diff(members) != 0) & (members[:-1] > 0) & (members[1:] > 0))
        rows = changes + (members[changes + 1] > members[changes])
        ring = {"facecolor": ax.get_facecolor(), "edgecolor": colour}
        scatter(curve.x[rows], curve.y[rows], f"a {member} starts or ends", **ring)
    top = np.ones(len(curve.not_finite))
    at_top = {"transform": ax.get_xaxis_transform(), "clip_on": False}
    scatter(curve.not_finite, top, "not finite", marker="x", color=colour, **at_top)
    if len(top):
        ax.update_datalim(np.column_stack([curve.not_finite, top]), updatey=False)
        ax.autoscale_view(scaley=False)


def _explain_bands(ax: Axes, member: str) -> None:
    """Adds a patch without an area, so that the user's own `ax.legend()` has its entry too."""
    label = f"line: mean of n {member}s\nband: min to max"
    for earlier in [patch for patch in ax.patches if patch.get_label() == label]:
        earlier.remove()
    look: Any = {"color": "grey", "alpha": 1.5 * _BAND_ALPHA, "linewidth": 0, "label": label}
    ax.add_artist(Rectangle((0, 0), 0, 0, transform=ax.transAxes, **look)).set_in_layout(False)


def _label(ax: Axes, figure: Curves) -> None:
    """Names the lines and the axes. A label that the user has given to an axis stays."""
    lines = {line: _DRAWN[line] for line in ax.lines if line in _DRAWN}
    expressions = list(dict.fromkeys([*(text for text, _ in lines.values()), figure.y_label]))
    for line, (expression, label) in lines.items():
        text = _literal(f"{expression}, {label}" if len(expressions) > 1 else label)
        # A legend passes over a label that starts with an underscore.
        line.set_label(f" {text}" if text.startswith("_") else text)
    if ax.get_ylabel() in ("", _literal(", ".join(expressions[:-1]))):
        ax.set_ylabel(_literal(", ".join(expressions)))
    if not ax.get_xlabel():
        ax.set_xlabel(_literal(figure.x_label))
    if figure.x_label == "step" and type(locator := ax.xaxis.get_major_locator()) is AutoLocator:
        locator.set_params(integer=True)
    if count := len(ax.get_legend_handles_labels()[0]):
        beside: Any = {"loc": "upper left", "bbox_to_anchor": (1, 1), "fontsize": "small"}
        is_long = len(lines) > _MOST_INSIDE
        legend = ax.legend(**(beside if is_long else {}), ncols=-(-count // _LEGEND_ROWS))
        for entry in legend.get_texts():
            entry.set_text(re.sub("^ _", "_", entry.get_text()))


def _literal(text: str) -> str:
    """Returns a user's text so that matplotlib shows it as it is, and takes none of it for math."""
    text = notices.printable(text)
    if matplotlib.rcParams["text.usetex"]:
        return "".join(_TEX.get(character, character) for character in text)
    return text.replace("$", r"\$") if matplotlib.rcParams["text.parse_math"] else text
