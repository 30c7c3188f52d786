"""W&B's classes for images, sound, tables and the rest. Each takes its copy when it is made."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from importlib import import_module
from typing import Any, ClassVar

import numpy as np

from plotcast.errors import RejectedError
from plotcast.inputs.values import label_text, to_numbers
from plotcast.integrations import _summaries as summaries
from plotcast.integrations._adapting import adapter_api
from plotcast.plots.base import Array, require
from plotcast.publisher.convert.media import render_figure, to_image
from plotcast.publisher.publisher import Publisher
from plotcast.support.signals import reraise_if_from_signal

_NO_CLASS = -100  # what a mask may hold for pixels that have none
_DECODERS = "plotcast.importers.event_files.media"


class Media:
    """A value that is copied now, by `_take`, and logged later, by `_log`.

    If it cannot be used, that shows only when it is logged, since only then is its name known.
    """

    kind: ClassVar[str]
    _error: Exception | None = None

    def __init__(self, *given: Any) -> None:
        try:
            self._take(*given)
        except Exception as error:  # noqa: BLE001 (nothing that is logged may end training)
            reraise_if_from_signal(error)
            self._error = error.with_traceback(None)

    def log(self, publisher: Publisher, name: str, step: Any) -> None:
        try:
            if self._error:
                raise self._error
            self._log(publisher, name, step)
        except RejectedError:
            raise
        except Exception as error:  # noqa: BLE001
            adapter_api(publisher).reject(self.kind, name, error)

    def _take(self, *given: Any) -> None:
        raise NotImplementedError

    def _log(self, publisher: Publisher, name: str, step: Any) -> None:
        raise NotImplementedError


class Image(Media):
    kind = "image"

    def __init__(
        self,
        data_or_path: Any,
        mode: str | None = None,
        caption: str | None = None,
        grouping: Any = None,
        classes: Any = None,
        boxes: Any = None,
        masks: Any = None,
        file_type: str | None = None,
        normalize: bool = True,
    ) -> None:
        self.caption = None if caption is None else label_text(caption)
        self.masks: dict[str, Array] = {}
        self.boxes: dict[str, dict[str, list[Any]]] = {}
        self.classes: dict[int, str] = {}
        self.array: Array | None = None
        """The pixels, with the axes N, H, W and C."""
        super().__init__(data_or_path, classes, boxes, masks)

    def _take(self, *given: Any) -> None:
        data, classes, boxes, masks = given
        if isinstance(data, Image):
            vars(self).update(vars(data) | {"caption": self.caption or data.caption})
            return
        array, layout = to_image(_pixels(data), None)
        array = np.moveaxis(array, -3, -1) if layout.endswith("CHW") else array
        array = array if "C" in layout else array[..., np.newaxis]
        array = np.array(array if "N" in layout else array[np.newaxis])
        _name_classes(self.classes, {known["id"]: known["name"] for known in classes or ()})
        for layer, mask in (masks or {}).items():
            ids = mask["mask_data"] if "mask_data" in mask else _opened(mask["path"])
            self.masks[layer] = np.array(ids if hasattr(ids, "getbands") else to_numbers(ids))
            _name_classes(self.classes, mask.get("class_labels") or {})
        for layer, own in (boxes or {}).items():
            self.boxes[layer] = _detections(own["box_data"], *array.shape[1:3])
            _name_classes(self.classes, own.get("class_labels") or {})
        self.array = array

    def _log(self, publisher: Publisher, name: str, step: Any) -> None:
        log_images(publisher, name, [self], step)


def are_alike(images: Sequence[Image]) -> bool:
    """Whether the images can be one batch."""
    arrays = [image.array for image in images]
    kinds = {
        None if array is None else (len(array), array.shape[-1], array.dtype) for array in arrays
    }
    return len(kinds) == 1 and arrays[0] is not None and len(arrays[0]) == 1


def log_images(publisher: Publisher, name: str, images: Sequence[Image], step: Any) -> None:
    """Logs the images as one batch, in which the smaller ones are padded."""
    arrays = [image.array for image in images if image.array is not None]
    height, width = (max(array.shape[axis] for array in arrays) for axis in (1, 2))

    def padded(array: Array, fill: int) -> Array:
        sides = [(0, 0), (0, height - array.shape[1]), (0, width - array.shape[2])]
        return np.pad(array, sides + [(0, 0)] * (array.ndim - 3), constant_values=fill)

    def mask_of(image: Image, array: Array, layer: str) -> Array:
        mask = image.masks.get(layer, np.full(array.shape[:3], _NO_CLASS))
        is_fitting = mask.squeeze().shape == array[..., 0].squeeze().shape
        require(is_fitting, f"the mask {layer!r} has the shape {mask.shape}, unlike its image")
        return padded(mask.reshape(array.shape[:3]).astype(np.result_type(mask, "i1")), _NO_CLASS)

    pairs = list(zip(images, arrays, strict=True))
    batch = arrays[0] if len(arrays) == 1 else np.concatenate([padded(e, 0) for e in arrays])
    masks = {
        layer: np.concatenate([mask_of(image, array, layer) for image, array in pairs])
        for layer in dict.fromkeys(layer for image in images for layer in image.masks)
    }
    boxes = {
        layer: [image.boxes.get(layer) for image in images]
        for layer in dict.fromkeys(layer for image in images for layer in image.boxes)
    }
    classes: dict[int, str] = {}
    for image in images:
        _name_classes(classes, image.classes)
    if classes:  # W&B lets some classes go without a name
        used = [int(number) for mask in masks.values() for number in np.unique(mask) if number > 0]
        used += [
            number for image in images for own in image.boxes.values() for number in own["labels"]
        ]
        classes = {number: str(number) for number in used} | classes
    captions = [image.caption or "" for image, array in pairs for _ in array]
    publisher.image(
        name,
        batch if len(batch) > 1 else batch[0],
        step,
        layout="NHWC" if len(batch) > 1 else "HWC",
        captions=captions if any(captions) else None,
        masks=masks or None,
        boxes=boxes or None,
        classes=classes or None,
    )


def _pixels(data: Any) -> Any:
    if isinstance(data, str | os.PathLike):
        return _opened(data)
    figure = as_figure(data)
    return data if figure is None else render_figure(figure)


def as_figure(value: Any) -> Any:
    """Returns the Figure of matplotlib's pyplot, of an Axes or of a seaborn grid, or else None."""
    if getattr(value, "__name__", None) == "matplotlib.pyplot":
        return value.gcf()
    is_drawn = any(c.__module__.startswith(("matplotlib", "seaborn")) for c in type(value).__mro__)
    return getattr(value, "figure", None) if is_drawn else None


def _opened(path: Any) -> Any:
    with import_module("PIL.Image").open(path) as image:
        return image.copy()


def _name_classes(known: dict[int, str], more: Mapping[Any, Any]) -> None:
    """Adds names to `known`. An id that two layers name differently gets both names."""
    for key, value in more.items():
        name, before = label_text(value), known.get(int(key))
        is_new = before is not None and name not in before.split(" / ")
        known[int(key)] = f"{before} / {name}" if is_new else before or name


def _detections(boxes: Sequence[Mapping[str, Any]], height: int, width: int) -> dict[str, Any]:
    corners = []
    for box in boxes:
        at = box["position"]
        if "middle" in at:
            (x, y), across, down = at["middle"], at["width"] / 2, at["height"] / 2
            own = (x - across, y - down, x + across, y + down)
        else:
            own = (at["minX"], at["minY"], at["maxX"], at["maxY"])
        scales = (1, 1, 1, 1) if box.get("domain") == "pixel" else (width, height) * 2
        corners.append([float(edge) * scale for edge, scale in zip(own, scales, strict=True)])
    scores = [float(next(iter((box.get("scores") or {}).values()), np.nan)) for box in boxes]
    return {"boxes": corners, "labels": [int(box["class_id"]) for box in boxes], "scores": scores}


class Audio(Media):
    kind = "audio"

    def __init__(self, data_or_path: Any, sample_rate: Any = None, caption: Any = None) -> None:
        super().__init__(data_or_path, sample_rate)

    def _take(self, *given: Any) -> None:
        data, self._rate = given
        if isinstance(data, str | os.PathLike):
            require(str(data).lower().endswith(".wav"), "only WAV files are read; pass the samples")
            with open(data, "rb") as file:
                sound = import_module(_DECODERS).to_audio(file.read(), 0, 0)
            data, self._rate = sound.data, sound.rate
        require(self._rate is not None, "Audio() needs sample_rate=")
        self._samples = np.array(to_numbers(data))

    def _log(self, publisher: Publisher, name: str, step: Any) -> None:
        publisher.audio(name, self._samples, step, rate=self._rate)


class Video(Media):
    kind = "video"

    def __init__(
        self,
        data_or_path: Any,
        caption: Any = None,
        fps: Any = None,
        format: Any = None,
        audio: Any = None,
    ) -> None:
        super().__init__(data_or_path, fps or 4)

    def _take(self, *given: Any) -> None:
        (data, self._fps), self._layout = given, "TCHW"
        if isinstance(data, str | os.PathLike):
            require(str(data).lower().endswith(".gif"), "only GIF files are read; pass the frames")
            with open(data, "rb") as file:
                clip = import_module(_DECODERS).to_images([file.read()], 0, 0)
            require(clip.kind == self.kind, "this GIF is one picture; use Image()")
            data, self._fps, self._layout = clip.array, clip.fps, clip.layout
        self._frames = np.array(to_numbers(data))

    def _log(self, publisher: Publisher, name: str, step: Any) -> None:
        publisher.video(name, self._frames, step, fps=self._fps, layout=self._layout)


class Html(Media):
    """A piece of HTML, whose source is shown as text."""

    kind = "text"

    def __init__(self, data: Any, inject: bool = True, data_is_not_path: bool = False) -> None:
        super().__init__(data, data_is_not_path)

    def _take(self, *given: Any) -> None:
        data, is_text = given
        if not is_text and str(data).endswith(".html") and os.path.isfile(data):
            with open(data, "rb") as file:
                data = file.read()
        self._text = label_text(data.read() if hasattr(data, "read") else data)

    def _log(self, publisher: Publisher, name: str, step: Any) -> None:
        publisher.text(name, self._text, step)


class Histogram(Media):
    kind = "histogram"

    def __init__(self, sequence: Any = None, np_histogram: Any = None, num_bins: int = 64) -> None:
        super().__init__(sequence, np_histogram, num_bins)

    def _take(self, *given: Any) -> None:
        sequence, binned, self._bins = given
        self._values = None if binned else np.array(to_numbers(sequence))
        self._binned = [np.array(to_numbers(part)) for part in binned or ()]

    def _log(self, publisher: Publisher, name: str, step: Any) -> None:
        if self._values is None:
            publisher.histogram(name, None, step, counts=self._binned[0], edges=self._binned[1])
        else:
            given = (self._values, self._bins, None)
            summaries.log(publisher, summaries.histogram, name, step, None, *given)


class Object3D(Media):
    """Rows of x, y and z, which a class or a colour may follow. The colour is left out."""

    kind = "points"

    def __init__(self, data_or_path: Any, caption: Any = None, **_: Any) -> None:
        super().__init__(data_or_path)

    def _take(self, *given: Any) -> None:
        data = given[0]["points"] if isinstance(given[0], Mapping) else given[0]
        is_file = isinstance(data, str | os.PathLike) or hasattr(data, "read")
        require(not is_file, "files of 3-D models are not read; pass the vertices")
        self._rows = np.array(to_numbers(data))
        require(self._rows.ndim == 2, f"points are rows, so not of shape {self._rows.shape}")

    def _log(self, publisher: Publisher, name: str, step: Any) -> None:
        labels = self._rows[:, 3].astype(int) if self._rows.shape[1] == 4 else None
        publisher.points(name, self._rows[:, :3], step, labels=labels)


class Undrawn(Media):
    """Stands for Plotly figures, molecules and graphs, which are rejected when they are logged."""

    kind = "figure"

    def __init__(self, *_: Any, **__: Any) -> None:
        super().__init__()

    def _take(self, *given: Any) -> None:
        raise ValueError("plotcast cannot draw this kind; log a matplotlib figure or an image")


class Table(Media):
    kind = "table"

    def __init__(
        self,
        columns: Any = None,
        data: Any = None,
        rows: Any = None,
        dataframe: Any = None,
        **_: Any,
    ) -> None:
        data = next((given for given in (dataframe, data, rows) if given is not None), ())
        if hasattr(data, "itertuples"):
            columns, data = data.columns, data.itertuples(index=False, name=None)
        self.columns = list(("Input", "Output", "Expected") if columns is None else columns)
        self.data = [list(row) for row in (data.tolist() if hasattr(data, "tolist") else data)]

    def add_data(self, *cells: Any) -> None:
        self.data.append(list(cells))

    add_row = add_data

    def add_column(self, name: str, data: Any, optional: bool = False) -> None:
        self.data = self.data if self.columns else [[] for _ in data]
        self.data = [[*row, cell] for row, cell in zip(self.data, data, strict=True)]
        self.columns.append(name)

    def add_computed_columns(self, fn: Callable[[int, dict[str, Any]], Mapping[str, Any]]) -> None:
        added = [fn(n, dict(zip(self.columns, row, strict=True))) for n, row in self.iterrows()]
        for name in added[0] if added else ():
            self.add_column(name, [row[name] for row in added])

    def get_column(self, name: str, convert_to: str | None = None) -> Any:
        number = self.columns.index(name)
        cells = [row[number] for row in self.data]
        return np.array(cells) if convert_to == "numpy" else cells

    def get_dataframe(self) -> Any:
        return import_module("pandas").DataFrame(self.data, columns=self.columns)

    def iterrows(self) -> Iterator[tuple[int, list[Any]]]:
        return enumerate(self.data)

    def _log(self, publisher: Publisher, name: str, step: Any) -> None:
        rows = [[_cell(cell) for cell in row] for row in self.data]
        publisher.table(name, rows, step, columns=[label_text(column) for column in self.columns])


def _cell(value: Any) -> Any:
    if not isinstance(value, Media):
        return value
    if value._error:
        raise value._error
    if isinstance(value, Image) and value.array is not None:
        return np.concatenate(value.array, axis=1)
    return value._text if isinstance(value, Html) else f"[{value.kind}]"
