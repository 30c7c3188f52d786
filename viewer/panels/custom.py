"""Custom plots: the user's code draws on a real matplotlib Axes, in a helper process."""

import weakref

from plotcast.plots import Custom
from plotcast.viewer.custom_plots import CustomPlots, HelperLostError
from plotcast.viewer.drawing.box import Box
from plotcast.viewer.drawing.lettering import Pixels
from plotcast.viewer.drawing.painter import Painter
from plotcast.viewer.panels.legend import side_by_side
from plotcast.viewer.panels.scene import Layer, Scene

_ANY_SIZE = object()

# A figure is slow to draw, so one worker's news must not redraw the others'.
_drawn: "weakref.WeakKeyDictionary[Custom, tuple[object, Pixels | str]]" = (
    weakref.WeakKeyDictionary()
)


def draw(painter: Painter, box: Box, scene: Scene) -> None:
    assert scene.custom_plots
    for group, cell in side_by_side(painter, box, scene, 1.2):
        result = _picture(
            scene.custom_plots, group.layers[0], (*painter.size_of(cell), painter.scale)
        )
        if isinstance(result, str):
            scene.error = result
            painter.paragraph(cell, result, painter.theme.alert)
        else:
            painter.picture(cell, result)


def _picture(
    custom_plots: CustomPlots, layer: Layer, geometry: tuple[int, int, float]
) -> Pixels | str:
    plot, owner = layer.latest, (layer.run, layer.worker)
    drawn_at, result = _drawn.get(plot, (None, ""))
    if drawn_at in (geometry, _ANY_SIZE):
        return result
    if reason := plot.refusal() or custom_plots.excuse(layer.name, owner):
        return reason
    try:
        _drawn[plot] = (geometry, custom_plots.render(layer.name, owner, plot.pickled, geometry))
    except HelperLostError as error:
        _drawn[plot] = (_ANY_SIZE, str(error))
    return _drawn[plot][1]
