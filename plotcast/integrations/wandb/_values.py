"""Decides what kind of plot a value in a logged dict is."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from plotcast.inputs.values import PLAIN_NUMBERS, flatten, to_float, to_numbers
from plotcast.integrations.wandb._media import Image, Media, Table, are_alike, as_figure, log_images
from plotcast.integrations.wandb.plot import Chart
from plotcast.publisher.publisher import Publisher

_MOST_BARS = 32  # W&B makes a histogram of a longer array

Taken = float | int | str | Media


class _Several(Media):
    """A list of media. Images that are alike become one batch, and others get numbered names."""

    kind = "image"

    def _take(self, *given: Any) -> None:
        self._items = given

    def _log(self, publisher: Publisher, name: str, step: Any) -> None:
        items = self._items
        if len(items) == 1:
            items[0].log(publisher, name, step)
        elif all(isinstance(item, Image) for item in items) and are_alike(items):
            log_images(publisher, name, items, step)
        else:
            for number, item in enumerate(items):
                item.log(publisher, f"{name}/{number}", step)


class _Refused(Media):
    """Carries the error of a value that could not be copied, until its name is known."""

    kind = "scalar"

    def _take(self, *given: Any) -> None:
        raise given[0]


def take(value: Any) -> Taken | None:
    """Returns a copy that can be logged later, or None if there is nothing to log."""
    if value is None or type(value) in (float, int, bool) or isinstance(value, str):
        return value  # type: ignore[no-any-return]
    try:
        return float(value) if type(value) in PLAIN_NUMBERS else _take_other(value)
    except Exception as error:  # noqa: BLE001 (nothing that is logged may end training)
        return _Refused(error)


def log_taken(publisher: Publisher, name: str, value: Taken, step: Any) -> None:
    if isinstance(value, Media):
        value.log(publisher, name, step)
    elif isinstance(value, str):
        publisher.text(name, value, step)
    else:
        publisher.scalar(name, value, step)


def log_values(publisher: Publisher, values: Mapping[str, Any], step: Any) -> None:
    for name, value in flatten(values):
        if (taken := take(value)) is not None:
            log_taken(publisher, name, taken, step)


def _take_other(value: Any) -> Taken | None:
    shape = getattr(value, "shape", None)
    if hasattr(value, "itertuples"):
        return Table(dataframe=value)
    if shape is not None and all(side == 1 for side in shape):
        return to_float(value)
    if isinstance(value, Table):  # rows may yet be added to it
        return Table(value.columns, value.data)
    if isinstance(value, Media):
        return value
    if hasattr(value, "getbands") or as_figure(value) is not None:
        return Image(value)
    if isinstance(value, list | tuple):
        if not value:
            return None
        if all(isinstance(item, Media) for item in value):
            return _Several(*value)
        if all(isinstance(item, str) for item in value):
            return "\n".join(value)
    array = np.array(to_numbers(value))
    if array.size == 1:
        return to_float(array)
    if array.size > _MOST_BARS or array.ndim > 1:
        return Chart("histogram", lambda: {"values": array})
    return Chart("bars", lambda: {"x": array})
