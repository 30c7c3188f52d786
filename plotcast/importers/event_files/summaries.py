"""Turns the values in TensorBoard's events into numbers and plots.

PyTorch writes them as fields of their own. TensorFlow 2 writes tensors, and names their plugin.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from tensorboard.plugins.hparams.plugin_data_pb2 import HParamsPluginData
from tensorboard.util.tensor_util import make_ndarray

from plotcast.importers.event_files.media import to_audio, to_images
from plotcast.plots import Curve, Histogram, Plot, Text
from plotcast.plots.base import Array, require
from plotcast.plots.histogram import bins_of_buckets, tidy_bins

HPARAMS = "_hparams_/"
"""The tags of hparams begin with this."""
_MOST_ELEMENTS = 1 << 24

Converted = float | Plot | list[Plot]
"""A list holds several sound clips, each of which gets a name of its own."""


class UnsupportedError(Exception):
    """A value is of a kind that plotcast cannot draw. The message is the name of the kind."""


def convert(value: Any, plugin: str, step: int, time: float) -> Converted:
    """Converts one value of a Summary.

    Raises UnsupportedError, and for a malformed value whatever its decoder raises.
    """
    field = value.WhichOneof("value")
    if field == "simple_value":
        return float(value.simple_value)
    if field == "image":
        return to_images([value.image.encoded_image_string], step, time)
    if field == "audio":
        return to_audio(value.audio.encoded_audio_string, step, time)
    if field == "histo":
        buckets = value.histo
        limits, counts = np.array(buckets.bucket_limit), np.array(buckets.bucket)
        counts, edges = bins_of_buckets(buckets.min, buckets.max, limits, counts)
        return Histogram(step=step, time=time, counts=counts, edges=edges)
    if field != "tensor" or (plugin := plugin or "scalars") not in _PLUGINS:
        raise UnsupportedError(plugin or field or "empty")
    # A tensor may give one value for a shape of any size.
    elements = np.prod([float(axis.size) for axis in value.tensor.tensor_shape.dim])
    require(0 <= elements <= _MOST_ELEMENTS, "it is too large")
    return _PLUGINS[plugin](make_ndarray(value.tensor), step, time)


def to_hparams(value: Any) -> dict[str, Any]:
    """Returns the hparams in a value, if any. The format has no integers, so 3.0 is taken for 3."""
    plugin, found = value.metadata.plugin_data, dict[str, Any]()
    if plugin.plugin_name != "hparams":
        return found
    hparams = HParamsPluginData.FromString(plugin.content).session_start_info.hparams
    for name, held in sorted(hparams.items()):
        kind = held.WhichOneof("kind")
        is_plain = kind in ("number_value", "string_value", "bool_value")
        setting = getattr(held, kind) if is_plain else None
        found[name] = (
            int(setting) if isinstance(setting, float) and setting.is_integer() else setting
        )
    return found


def _scalar(tensor: Array, step: int, time: float) -> float:
    return float(tensor.item())


def _images(tensor: Array, step: int, time: float) -> Plot:
    return to_images(tensor.tolist()[2:], step, time)  # after the width and the height


def _clips(tensor: Array, step: int, time: float) -> list[Plot]:
    return [to_audio(encoded, step, time) for encoded, _ in tensor.tolist()]


def _histogram(tensor: Array, step: int, time: float) -> Plot:
    left, right, counts = tensor.astype(np.float64).T
    counts, edges = tidy_bins(counts, np.append(left, right[-1]))
    return Histogram(step=step, time=time, counts=counts, edges=edges)


def _text(tensor: Array, step: int, time: float) -> Plot:
    rows = tensor.reshape(len(tensor) if tensor.ndim else 1, -1).tolist()
    utf8 = b"\n".join(b"\t".join(row) for row in rows)
    return Text(step=step, time=time, utf8=np.frombuffer(utf8, np.uint8), markdown=tensor.size == 1)


def _pr_curve(tensor: Array, step: int, time: float) -> Plot:
    right, wrong, _, _, precision, recall = tensor.astype(np.float64)
    x, y = recall[right + wrong > 0], precision[right + wrong > 0]
    axes: dict[str, Any] = {"xlabel": "recall", "ylabel": "precision"}
    return Curve(step=step, time=time, x=x, y=y, lengths=(len(x),), labels=("",), **axes)


_PLUGINS: dict[str, Callable[[Array, int, float], Converted]] = {
    "scalars": _scalar,
    "images": _images,
    "audio": _clips,
    "histograms": _histogram,
    "text": _text,
    "pr_curves": _pr_curve,
}
