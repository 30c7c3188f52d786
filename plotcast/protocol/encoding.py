"""Turns plot objects and bundles into bytes, without pickle. decoding.py is the way back."""

from typing import Annotated, Any

import msgspec
import numpy as np

from plotcast.plots import Plot
from plotcast.protocol.messages import Column, Stretches
from plotcast.store.bundles import Bundle, Ints, is_uniform
from plotcast.store.tally import Count

_ALIGNMENT = 8
_NOT_DESCRIBED = ("step", "time", "trusted")


class _ArrayLayout(msgspec.Struct, array_like=True):
    dtype: Annotated[str, msgspec.Meta(pattern=r"^(\|[biu]1|<[iuf][248])\Z")]
    shape: Annotated[tuple[Count, ...], msgspec.Meta(max_length=8)]
    offset: Count


class PlotDescription(msgspec.Struct):
    """Says where a plot's arrays lie in its payload, and holds its other fields."""

    arrays: dict[str, _ArrayLayout]
    fields: dict[str, Any]


def encode(plot: Plot) -> tuple[bytes, memoryview]:
    """Returns the plot's description, and its arrays as one payload. A lone one is not copied."""
    description = PlotDescription({}, {})
    parts: list[memoryview] = []
    size = 0
    for field, value in msgspec.structs.asdict(plot).items():
        if isinstance(value, np.ndarray):
            if padding := -size % _ALIGNMENT:
                parts.append(memoryview(bytes(padding)))
            description.arrays[field] = _ArrayLayout(value.dtype.str, value.shape, size + padding)
            parts.append(value.reshape(-1).view(np.uint8).data)
            size += padding + value.nbytes
        elif field not in _NOT_DESCRIBED and value is not None:  # None is always the default.
            description.fields[field] = value
    payload = parts[0] if len(parts) == 1 else memoryview(b"".join(parts))
    return msgspec.msgpack.encode(description), payload


def encode_columns(bundle: Bundle, numbers: Ints, names: list[str] | None = None) -> Stretches:
    """Describes a bundle whose scalars have those numbers for the reader."""
    columns = (numbers - np.arange(len(bundle)), bundle.starts, bundle.counts, bundle.implicit)
    shifts, starts, counts, implicit = map(_column, columns)
    return Stretches(len(bundle), len(bundle.points), shifts, starts, counts, implicit, names or [])


def _column(numbers: Ints) -> Column:
    return int(numbers[0]) if is_uniform(numbers) else numbers.astype("<i8").tobytes()
