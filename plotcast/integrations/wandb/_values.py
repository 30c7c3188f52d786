"""Decides what kind of plot a value in a logged dict is."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from plotcast.errors import RejectedError
from plotcast.inputs.values import (
    PLAIN_NUMBERS,
    PYTHON_NUMBERS,
    label_text,
    odd_positions,
    to_float,
    to_numbers,
    to_row,
)
from plotcast.integrations.wandb._media import Image, Media, Table, are_alike, as_figure, log_images
from plotcast.integrations.wandb.plot import Chart
from plotcast.publisher.compiling import untraced
from plotcast.publisher.publisher import Publisher
from plotcast.publisher.transfers import Coming, start_transfers

_MOST_BARS = 32  # W&B makes a histogram of a longer array

_NUMPY_NUMBERS, _SCALARS = PLAIN_NUMBERS - PYTHON_NUMBERS, PYTHON_NUMBERS | {Coming}

Taken = float | int | Coming | str | Media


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
    if value is None or type(value) in PYTHON_NUMBERS or isinstance(value, str | Coming):
        return value  # type: ignore[no-any-return]
    try:
        return float(value) if type(value) in PLAIN_NUMBERS else _take_other(value)
    except Exception as error:  # noqa: BLE001 (nothing that is logged may end training)
        return _Refused(error)


def take_row(data: Mapping[Any, Any], *, relabels: bool = False) -> dict[str, Taken]:
    """Returns what `take` makes of each value, by its flat name. Numbers cost no Python each.

    With `relabels`, a key that is no text becomes one, as in W&B.
    """
    names, values, types = to_row(data)
    if relabels and not (set(map(type, names)) == {str} and "".join(names).isascii()):
        names = list(map(label_text, names))
    if not types <= PYTHON_NUMBERS:
        if not types & PLAIN_NUMBERS <= PYTHON_NUMBERS:
            values = [float(value) if type(value) in _NUMPY_NUMBERS else value for value in values]
        for at in start_transfers(values, odd_positions(values, types)):
            values[at] = take(values[at])
        return {name: value for name, value in zip(names, values, strict=True) if value is not None}
    return dict(zip(names, values, strict=True))


def log_row(publisher: Publisher, row: dict[str, Taken], step: Any) -> None:
    """Logs the scalars together, and then the others."""
    if set(map(type, row.values())) <= _SCALARS:
        publisher.scalars(row, step)
        return
    others = {name: value for name, value in row.items() if type(value) not in _SCALARS}
    scalars, rejections = row.copy(), []
    for name in others:
        del scalars[name]
    publisher.scalars(scalars, step)
    for name, value in others.items():
        try:
            if isinstance(value, Media):
                value.log(publisher, name, step)
            else:
                publisher.text(name, value, step)
        except RejectedError as error:  # The rest of the row is still logged.
            rejections.append(error)
    if rejections:
        raise rejections[0]


@untraced
def log_values(publisher: Publisher, values: Mapping[str, Any], step: Any) -> None:
    log_row(publisher, take_row(values), step)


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
