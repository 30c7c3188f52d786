"""Plot objects to and from bytes, without pickle."""

import math
from typing import Annotated, Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from plotcast.errors import MessageError
from plotcast.plots import Custom, Plot
from plotcast.protocol.messages import Piece
from plotcast.store.tally import Count

_ALIGNMENT = 8
_NOT_DESCRIBED = ("step", "time", "trusted")


class _ArrayLayout(msgspec.Struct, array_like=True):
    dtype: Annotated[str, msgspec.Meta(pattern=r"^(\|[biu]1|<[iuf][248])\Z")]
    shape: Annotated[tuple[Count, ...], msgspec.Meta(max_length=8)]
    offset: Count


class _Description(msgspec.Struct):
    arrays: dict[str, _ArrayLayout]
    fields: dict[str, Any]


_decode_description = msgspec.msgpack.Decoder(_Description).decode


def encode(plot: Plot) -> tuple[bytes, memoryview]:
    """The plot's description, and its arrays as one payload. A lone array is not copied."""
    description = _Description({}, {})
    parts: list[memoryview] = []
    size = 0
    for field, value in msgspec.structs.asdict(plot).items():
        if isinstance(value, np.ndarray):
            if padding := -size % _ALIGNMENT:
                parts.append(memoryview(bytes(padding)))
            description.arrays[field] = _ArrayLayout(value.dtype.str, value.shape, size + padding)
            parts.append(value.reshape(-1).view(np.uint8).data)
            size += padding + value.nbytes
        elif field not in _NOT_DESCRIBED:
            description.fields[field] = value
    payload = parts[0] if len(parts) == 1 else memoryview(b"".join(parts))
    return msgspec.msgpack.encode(description), payload


def decode(kind: type[Plot], first: Piece, payload: NDArray[np.uint8], trusted: bool) -> Plot:
    """The plot, as read-only views of `payload`."""
    payload.flags.writeable = False
    try:
        description = _decode_description(first.description)
        fields = description.fields | {"step": first.step, "time": first.time}
        for field, layout in description.arrays.items():
            dtype = np.dtype(layout.dtype)
            end = layout.offset + math.prod(layout.shape) * dtype.itemsize
            fields[field] = payload[layout.offset : end].view(dtype).reshape(layout.shape)
        if kind is Custom:
            fields["trusted"] = trusted
        return msgspec.convert(fields, kind)
    except (msgspec.DecodeError, ValueError, OverflowError, RecursionError) as error:
        raise MessageError(f"corrupt: it is not a valid {kind.kind} ({error})") from None
