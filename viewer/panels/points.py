"""Point clouds, brought to three dimensions and seen through the panel's camera.

During a drag the page draws the cloud itself, so static/cloud.js must project it in the same way.
"""

import functools
import itertools
import math
import struct
import weakref
import zlib
from collections import OrderedDict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from plotcast.plots import Points
from plotcast.plots.base import Array
from plotcast.viewer.drawing import numbers
from plotcast.viewer.drawing.axes import Axes
from plotcast.viewer.drawing.box import Box
from plotcast.viewer.drawing.colours import class_colour
from plotcast.viewer.drawing.lettering import Pixels
from plotcast.viewer.drawing.painter import Painter, to_bytes
from plotcast.viewer.drawing.scales import Span
from plotcast.viewer.drawing.theme import TICK_SIZE
from plotcast.viewer.panels.legend import draw_legend, one_legend, side_by_side
from plotcast.viewer.panels.scene import (
    LabelledText,
    Layer,
    LayerGroup,
    Look,
    MediaFile,
    Reading,
    Record,
    Scene,
)

_SAMPLE_VALUES, _FEWEST_SAMPLED, _VALUES_AT_ONCE = 1 << 22, 1000, 1 << 20
_SPARE_AXES, _ROUNDS = 13, 8
_MOST_NAMED, _MOST_NUMBERED, _MOST_REMEMBERED = 64, 1000, 256
_FIRST_VIEW_OF_A_SCENE = (-30.0, 20.0)
_FARTHEST_OPACITY = 0.45
_REACH, _ARROW = 10, 18


class Cloud(NamedTuple):
    """One plot's points, ready to be drawn."""

    rows: Array
    """The row numbers of the points that are finite. The other arrays have only those points."""
    coordinates: Array
    """The points as they were logged, or along their first three principal axes."""
    places: Array
    """The points as float32 within a ball of radius 1, as (across, away, up)."""
    explained: float | None
    """The share of the variance that a projection keeps."""
    labels: list[str | int] | None
    classes: list[Look]
    """A look for each label. It is empty if there are none, or too many to colour."""
    class_places: Array
    """Each point's place in `classes`, as uint16."""


_clouds: "weakref.WeakKeyDictionary[Points, Cloud]" = weakref.WeakKeyDictionary()
_last_axes: OrderedDict[tuple[object, ...], Array] = OrderedDict()


def cloud_of(layer: Layer) -> Cloud:
    points: Points = layer.latest
    if points not in _clouds:
        _clouds[points] = _made(points, (layer.run_id, layer.worker, layer.name))
    return _clouds[points]


def _made(points: Points, track: tuple[str, ...]) -> Cloud:
    data, labels = points.data, points.labels
    rows = np.flatnonzero(np.isfinite(data).all(axis=1))
    explained, coordinates = None, np.zeros((len(rows), 3))
    if data.shape[1] <= 3:
        coordinates[:, : data.shape[1]] = data[rows]
    elif len(rows):
        coordinates, explained = _projected(data, rows, (*track, data.shape[1]))
    places = coordinates / (abs(coordinates).max(initial=0) or 1)  # so that nothing overflows
    if len(rows):
        places -= (places.min(axis=0) + places.max(axis=0)) / 2
        places /= np.linalg.norm(places, axis=1).max() or 1
    # A scene has z up, but the second axis of a flat plot or a projection is best seen as up.
    places = places[:, [0, 1, 2] if data.shape[1] == 3 else [0, 2, 1]]
    classes, class_places = _classes(labels or [], len(data))
    upright = np.ascontiguousarray(places, np.float32)
    return Cloud(rows, coordinates, upright, explained, labels, classes, class_places[rows])


def _projected(data: Array, rows: Array, track: tuple[object, ...]) -> tuple[Array, float]:
    """Projects the points onto three principal axes, and returns the variance that they keep.

    The axes are found by subspace iteration, on a random sample if the data is large.
    """
    width = data.shape[1]
    stride = max(1, len(rows) // max(_FEWEST_SAMPLED, _SAMPLE_VALUES // width))
    # Not every n-th, which would be all of one class if the classes take turns.
    random = np.random.default_rng(0)
    chosen = rows if stride == 1 else np.sort(random.choice(rows, len(rows) // stride, False))
    sample = data[chosen].astype(np.float64)
    unit = float(abs(sample).max()) or 1.0
    sample /= unit
    sample -= (mean := sample.mean(axis=0))
    basis = np.random.default_rng(1).normal(size=(width, min(width, 3 + _SPARE_AXES)))
    reference = _last_axes.pop(track, basis[:, :3])
    for _ in range(_ROUNDS):
        basis = np.linalg.qr(sample.T @ (sample @ basis))[0]
    reduced = sample @ basis
    variances, directions = np.linalg.eigh(reduced.T @ reduced)
    axes = basis @ directions[:, :-4:-1]
    # An axis has no sign of its own. It takes that of the one shown last, so no step mirrors it.
    axes *= np.where((axes * reference).sum(axis=0) < 0, -1, 1)
    _last_axes[track] = axes
    if len(_last_axes) > _MOST_REMEMBERED:
        _last_axes.popitem(last=False)
    parts = np.array_split(rows, 1 + len(rows) * width // _VALUES_AT_ONCE)
    with np.errstate(all="ignore"):
        projected = [(data[part].astype(np.float64) / unit - mean) @ axes * unit for part in parts]
    total = float(np.vdot(sample, sample))
    return np.nan_to_num(np.concatenate(projected)), variances[-3:].sum() / total if total else 1.0


def _classes(labels: list[str | int], count: int) -> tuple[list[Look], Array]:
    """Returns a look for each label, and each point's place among them.

    A number has its own colour. A name has the one that it hashes to, or else the next free one.
    """
    distinct = set(labels)
    are_numbers = all(type(label) is int for label in distinct)
    if not 0 < len(distinct) <= (_MOST_NUMBERED if are_numbers else _MOST_NAMED):
        return [], np.zeros(count, np.uint16)
    ordered = sorted(distinct, key=int if are_numbers else str)
    room, numbers = 10 if len(ordered) <= 10 else _MOST_NAMED, list[int]()
    for label in ordered:
        number = int(label) if are_numbers else zlib.crc32(str(label).encode()) % room
        while number in numbers and not are_numbers:
            number = (number + 1) % room
        numbers.append(number)
    looks = [
        Look(str(label), class_colour(number))
        for label, number in zip(ordered, numbers, strict=True)
    ]
    places = {label: place for place, label in enumerate(ordered)}
    return looks, np.fromiter(map(places.__getitem__, labels), np.uint16, count)


class Dots(NamedTuple):
    """What a page needs to draw a cloud."""

    places: Array
    class_places: Array
    palette: Pixels

    @property
    def nbytes(self) -> int:
        return self.places.nbytes + self.class_places.nbytes


def draw(painter: Painter, box: Box, scene: Scene) -> None:
    legend = one_legend([look for layer in scene.layers for look in cloud_of(layer).classes])
    if legend:
        box = draw_legend(painter, box, [LabelledText(look, "") for look in legend.values()])
    nonfinite = 0
    for group, cell in side_by_side(painter, box, scene, 1.2, facts=_facts):
        cloud = cloud_of(layer := group.layers[0])
        cloud = cloud._replace(classes=[legend[look.label] for look in cloud.classes])
        nonfinite += len(layer.latest.data) - len(cloud.rows)
        _draw_cloud(painter, cell, scene, layer, cloud)
    scene.report_odd(nonfinite)


def _facts(group: LayerGroup) -> list[str]:
    explained = cloud_of(layer := group.layers[0]).explained
    kept = "" if explained is None else f"PCA keeps {explained:.0%}"
    return [f"{len(layer.latest.data):,} points", kept]


def records(scene: Scene) -> Iterator[Record]:
    """Yields the points as they were logged, with a column for each of their dimensions."""
    width = max((layer.latest.data.shape[1] for layer in scene.layers), default=0)
    yield *Layer.ORIGIN_COLUMNS, "point", "label", *(f"value_{n}" for n in range(width))
    for layer in scene.layers:
        plot: Points = layer.latest
        origin, lacking = layer.origin_of(plot), [None] * (width - plot.data.shape[1])
        for number, (label, row) in enumerate(itertools.zip_longest(plot.labels or (), plot.data)):
            yield *origin, number, label, *row.tolist(), *lacking


def serve(dots: Dots, part: str) -> MediaFile:
    if part != "dots":
        raise LookupError(part)
    counts = struct.pack("<II", len(dots.places), len(dots.palette))
    arrays = (dots.palette, dots.places, dots.class_places)
    return "bin", iter([counts, *(array.tobytes() for array in arrays)])


def _draw_cloud(painter: Painter, area: Box, scene: Scene, layer: Layer, cloud: Cloud) -> None:
    camera, columns = scene.camera, layer.latest.data.shape[1]
    yaw, pitch = _FIRST_VIEW_OF_A_SCENE if columns == 3 else (0.0, 0.0)
    turn = _rotation(yaw + camera.yaw, pitch + camera.pitch)
    seen = cloud.places @ turn
    radius = (min(area.width, area.height) / 2 - 3) * camera.zoom
    xs, ys = area.middle[0] + radius * seen[:, 0], area.middle[1] - radius * seen[:, 1]
    inside = np.flatnonzero(
        (xs > area.left) & (xs < area.right) & (ys > area.top) & (ys < area.bottom)
    )
    if len(inside) < len(seen):
        scene.counts.append(f"{len(seen) - len(inside):,} out of view")
    dot = min(6.0, max(1.2, abs(radius) / math.sqrt(max(1, len(seen)))))
    palette = np.array([to_bytes(look.colour) for look in cloud.classes or [layer.look]])
    nearness = (seen[inside, 2].clip(-1, 1) + 1) / 2
    colours = palette[cloud.class_places[inside]]
    colours[:, 3] = 255 * (_FARTHEST_OPACITY + (1 - _FARTHEST_OPACITY) * nearness)
    across, down = (xs[inside] - area.left) * painter.scale, (ys[inside] - area.top) * painter.scale
    size = painter.size_of(area)
    painter.picture(area, _splatted(across, down, nearness, colours, dot * painter.scale, size))
    _draw_arrows(painter, area, turn, columns)
    axes = Axes(area, Span(camera.yaw, camera.yaw + 1), Span(camera.pitch, camera.pitch + 1))
    probe = functools.partial(_read, layer, cloud, xs, ys, seen[:, 2])
    scene.offer(axes._replace(turns=True), probe)
    own = f"{layer.id_of(layer.latest, layer.latest.data)}-{zlib.crc32(palette.tobytes())}"
    scene.media[own] = Dots(cloud.places, cloud.class_places, palette)
    facts = {"yaw": yaw, "pitch": pitch, "radius": radius, "dot": dot}
    scene.add_player(layer, own, area, None, facts)


def _rotation(yaw: float, pitch: float) -> Array:
    """Returns a matrix whose columns give how far right, up and near a point is seen."""
    (sy, cy), (sp, cp) = ((math.sin(a), math.cos(a)) for a in map(math.radians, (yaw, pitch)))
    return np.array([[cy, sy * sp, -sy * cp], [-sy, cy * sp, -cy * cp], [0, cp, sp]], np.float32)


def _splatted(
    xs: Array, ys: Array, nearness: Array, colours: Pixels, dot: float, size: tuple[int, int]
) -> Pixels:
    """Draws the points as discs. Each pixel shows the nearest point that covers it."""
    side = max(1, round(dot))
    width, height = size[0] + 2 * side, size[1] + 2 * side  # with a margin for those at the edge
    corners = (ys + side / 2 + 0.5).astype(np.int64) * width + (xs + side / 2 + 0.5).astype(
        np.int64
    )
    keys = (nearness * 65535).astype(np.int64) << 32 | np.arange(1, len(xs) + 1)
    nearest = np.zeros((height + 1) * width, np.int64)
    for row, column in np.ndindex(side, side):
        if math.hypot(row + 0.5 - side / 2, column + 0.5 - side / 2) <= side / 2:
            np.maximum.at(nearest, corners + (row * width + column), keys)
    numbers = nearest.reshape(-1, width)[side : side + size[1], side:-side] & 0xFFFFFFFF
    words = np.concatenate([np.zeros((1, 4), np.uint8), colours]).view(np.uint32)
    return np.asarray(words[numbers].view(np.uint8))


def _draw_arrows(painter: Painter, area: Box, turn: Array, columns: int) -> None:
    names = {2: ("x", "", "y"), 3: ("x", "y", "z")}.get(columns, ("1", "3", "2"))
    x, y, muted = area.left + _ARROW + 10, area.bottom - _ARROW - 10, painter.theme.muted
    tips = [(0.0, 0.0)]
    for name, (right, up, _) in zip(names, (turn * _ARROW).tolist(), strict=True):
        is_clear = all(math.dist((right, up), tip) > 5 for tip in tips)
        if name and is_clear and area.height > 8 * _ARROW:
            tips.append((right, up))
            painter.line([x, x + right], [y, y - up], muted, 1)
            painter.text(x + 1.35 * right, y - 1.35 * up, name, muted, TICK_SIZE, align="centre")


def _read(
    layer: Layer, cloud: Cloud, xs: Array, ys: Array, nearness: Array, x: float, y: float
) -> Reading | None:
    # Of points that are about as close to the pointer, the one in front.
    distances = np.hypot(xs - x, ys - y)
    if not len(distances) or distances[place := int((distances - nearness).argmin())] > _REACH:
        return None
    row = int(cloud.rows[place])
    shown = cloud.coordinates[place, : min(3, layer.latest.data.shape[1])].tolist()
    look = cloud.classes[cloud.class_places[place]] if cloud.classes else layer.look
    where = f"point {row:,}:  {',  '.join(numbers.number(coordinate) for coordinate in shown)}"
    title = str(cloud.labels[row]) if cloud.labels else f"point {row:,}"
    return Reading(
        title, [LabelledText(None, where)], [(float(xs[place]), float(ys[place]), look.colour)]
    )
