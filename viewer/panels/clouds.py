"""Points, brought to three dimensions and given their colours."""

import weakref
import zlib
from collections import OrderedDict
from typing import NamedTuple

import numpy as np

from plotcast.plots import Points
from plotcast.plots.base import Array
from plotcast.viewer.drawing.colours import class_colour
from plotcast.viewer.panels.scene import Layer, Look

_SAMPLE_VALUES, _FEWEST_SAMPLED, _VALUES_AT_ONCE = 1 << 22, 1000, 1 << 20
_SPARE_AXES, _ROUNDS = 13, 8
_MOST_NAMED, _MOST_NUMBERED, _MOST_REMEMBERED = 64, 1000, 256


class Cloud(NamedTuple):
    rows: Array
    """Of the logged points, those that are finite. The other arrays have only these."""
    coordinates: Array
    """As logged, or along the first three principal axes."""
    places: Array
    """Across, away and up, as float32 within a ball of radius 1."""
    explained: float | None
    """The share of the variance that a projection keeps."""
    labels: list[str | int] | None
    classes: list[Look]
    """Empty if there are no labels, or too many different ones to colour."""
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
    """The axes are found by subspace iteration, on an even sample if the data is large."""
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
    """A number has its own colour. A name has the one that it hashes to, or the next free one."""
    distinct = set(labels)
    are_numbers = all(type(each) is int for each in distinct)
    if not 0 < len(distinct) <= (_MOST_NUMBERED if are_numbers else _MOST_NAMED):
        return [], np.zeros(count, np.uint16)
    ordered = sorted(distinct, key=int if are_numbers else str)
    room, numbers = 10 if len(ordered) <= 10 else _MOST_NAMED, list[int]()
    for label in ordered:
        number = int(label) if are_numbers else zlib.crc32(str(label).encode()) % room
        while number in numbers and not are_numbers:
            number = (number + 1) % room
        numbers.append(number)
    looks = [Look(str(e), class_colour(n)) for e, n in zip(ordered, numbers, strict=True)]
    places = {label: place for place, label in enumerate(ordered)}
    return looks, np.fromiter(map(places.__getitem__, labels), np.uint16, count)
