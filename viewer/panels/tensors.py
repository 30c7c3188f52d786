"""Statistics of named tensors. Those with non-finite values come first."""

import math

from plotcast.viewer.drawing import numbers
from plotcast.viewer.drawing.box import Box
from plotcast.viewer.drawing.painter import Painter
from plotcast.viewer.drawing.theme import TICK_SIZE
from plotcast.viewer.panels.rows import Cell, Row, badge, distinct, draw_table
from plotcast.viewer.panels.scene import Scene

_NONFINITE = 4
_ROOM_FOR_NUMBERS = 245


def draw(painter: Painter, box: Box, scene: Scene) -> None:
    layers = distinct(scene, scene.layers, lambda plot: (plot.names, plot.data.tobytes()))
    rows = [
        (not values[_NONFINITE], number, layer.look, name, values)
        for layer in layers
        for number, (name, values) in enumerate(
            zip(layer.latest.names, layer.latest.data.tolist(), strict=True)
        )
    ]
    rows.sort(key=lambda row: row[:2])
    if broken := sum(not row[0] for row in rows):
        scene.alerts.append(f"{broken:,} with non-finite values")
    several, alert = len(layers) > 1, painter.theme.alert

    def row_at(number: int) -> Row:
        is_sound, _, look, name, values = rows[number]
        texts = ["–" if math.isnan(v) else numbers.number(v, 3) for v in values[:_NONFINITE]]
        count = Cell(f"{values[_NONFINITE]:,.0f}", True, None if is_sound else alert)
        cells = [Cell(name), *(Cell(text, True) for text in texts), count]
        return Row([badge(look), *cells] if several else cells, None if is_sound else alert)

    header = ["name", "min", "max", "mean", "std", "NaN/∞"]
    room = _ROOM_FOR_NUMBERS
    if several:
        header, room = ["", *header], room + 40
    longest = max((row[3] for row in rows), key=len)[:200]
    is_narrow = painter.measure(longest, TICK_SIZE) + room > box.width
    raised = header.index("name") + 1 if is_narrow else 0
    draw_table(painter, box, scene, header, len(rows), row_at, raised)
