"""Statistics of named tensors. Those with values that are not finite come first."""

import math

from plotcast.plots import Tensors
from plotcast.viewer.drawing import numbers
from plotcast.viewer.panels.scene import Layer, Record, Scene
from plotcast.viewer.panels.sheet import Cell, Sheet, SheetRow, badges, distinct_layers

_COLUMNS = ("name", "min", "max", "mean", "std", "NaN/∞", "size")
_NONFINITE = Tensors.columns.index("nonfinite")


def sheet(scene: Scene) -> Sheet:
    layers = distinct_layers(scene, lambda plot: (plot.names, plot.data.tobytes()))
    tensors = [
        (not values[_NONFINITE], number, layer.look, name, values, origin)
        for layer in layers
        for origin in [layer.origin_of(layer.latest)]
        for number, (name, values) in enumerate(
            zip(layer.latest.names, layer.latest.data.tolist(), strict=True)
        )
    ]
    tensors.sort(key=lambda tensor: tensor[:2])
    if broken := sum(not is_sound for is_sound, *_ in tensors):
        scene.alerts.append(f"{broken:,} with non-finite values")
    labels = badges(layer.look for layer in layers) if len(layers) > 1 else {}
    alert = scene.theme.alert

    def row_at(place: int) -> SheetRow:
        is_sound, _, look, name, (*statistics, nonfinite, size), _ = tensors[place]
        colour = None if is_sound else alert
        cells = [
            Cell(name, colour=colour),
            *map(_statistic, statistics),
            Cell(f"{nonfinite:,.0f}", nonfinite, colour=colour, tints_row=not is_sound),
            Cell(f"{size:,.0f}", size),
        ]
        return [labels[look], *cells] if labels else cells

    def record_at(place: int) -> Record:
        *_, name, values, origin = tensors[place]
        return *origin, name, *values[:_NONFINITE], *map(int, values[_NONFINITE:])

    longest = max((name for *_, name, _, _ in tensors), key=len)
    return Sheet(
        ("", *_COLUMNS) if labels else _COLUMNS,
        [tensor[:-1] for tensor in tensors],
        row_at,
        longest_name=longest,
        spare_columns=1,
        record_columns=(*Layer.ORIGIN_COLUMNS, "tensor", *Tensors.columns),
        record_at=record_at,
    )


def _statistic(value: float) -> Cell:
    if math.isnan(value):  # the tensor has no finite value
        return Cell("–", value)
    return Cell(numbers.number(value), value, is_rounded=True)
