"""`plotcast.runs`: the runs of `reading`, which here, where drawing is, can also be plotted."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from plotcast.limits import Limits
from plotcast.reading import runs as reading
from plotcast.sources.naming import Source

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class PlottableRuns(reading.RunSequence):
    """What `plotcast.runs` returns."""

    def plot(
        self,
        expression: str,
        *,
        x: str = "step",
        group_by: str | Sequence[str] | None = None,
        ax: "Axes | None" = None,
    ) -> "Axes":
        """Draws a scalar, or an expression such as "exp(val/loss)", and returns the Axes.

        Each run has a line. With `group_by`, the runs that agree in those keys have one: their
        mean, in a band from the lowest to the highest. `x` is "step", "time", a scalar or an
        expression. Without `ax` it makes a figure with pyplot. A mistake raises ValueError.
        """
        # A table of runs should not wait for matplotlib to load.
        from plotcast.viewer.figures.curves import read_curves
        from plotcast.viewer.figures.drawing import draw_curves

        for text in (expression, x):
            if not isinstance(text, str):
                raise TypeError(
                    f"plot() takes one name or expression for each axis, not {text!r}; to draw "
                    "several, call it for each with the same ax="
                )
        keys = group_by if isinstance(group_by, str | None) else ",".join(group_by)
        runs = [view.id for view in self]
        return draw_curves(read_curves(self._own_archive(), runs, expression, x, keys), ax)


def runs(
    *sources: Source,
    where: str | None = None,
    sort: str | None = None,
    allow_code: bool | None = None,
    limits: Limits | None = None,
) -> PlottableRuns:
    """Returns the runs in recordings and other tools' logs, oldest first.

    With no source, it takes those that are live on this host or were recorded in this directory.
    `where` and `sort` are in the language of checks; a mistake in them raises ValueError. Each
    file that cannot be read, or is cut short, is named in a warning.
    """
    found = reading.runs(*sources, where=where, sort=sort, allow_code=allow_code, limits=limits)
    return PlottableRuns(list(found), found._archive)
