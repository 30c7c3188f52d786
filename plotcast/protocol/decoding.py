"""Decodes what messages and the chunks of recordings share: a header, points and plot objects.

Nothing that comes in is trusted. On bad input, each function raises MessageError with the cause.
"""

import math
from collections.abc import Iterable, Iterator
from typing import TypeVar

import msgspec
import numpy as np

from plotcast.errors import MessageError
from plotcast.plots import KINDS, OBJECT_KINDS, Custom, Plot
from plotcast.plots.base import Bytes
from plotcast.plots.series import POINT_BYTES
from plotcast.protocol.encoding import PlotDescription
from plotcast.protocol.messages import Piece, Stretch, Stretches
from plotcast.store.bundles import Ints, repeated
from plotcast.store.liveness import STATES, State
from plotcast.store.tally import Tally
from plotcast.store.tracks import Indices

Header = TypeVar("Header")
Content = Stretch | Stretches | Piece | None

_INDEX = np.dtype("<i8")
_LARGEST_INDEX = 2**62
_decode_description = msgspec.msgpack.Decoder(PlotDescription).decode


def decode_header(decoder: "msgspec.msgpack.Decoder[Header]", data: bytes | memoryview) -> Header:
    try:
        return decoder.decode(data)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise MessageError(f"corrupt: its header is not valid ({error})") from None


def decode_state(name: str) -> State:
    if name not in STATES:
        raise MessageError(f"unknown state: {name!r}; upgrade plotcast here")
    return name


def content_bytes(content: Content) -> int:
    """Returns how many bytes of the body belong to this content."""
    if isinstance(content, Stretches):
        return content.rows * POINT_BYTES
    if not isinstance(content, Stretch):
        return 0 if content is None else content.length
    is_thinned = content.rows < content.end - content.start
    return content.rows * (POINT_BYTES + _INDEX.itemsize if is_thinned else POINT_BYTES)


def split_body(contents: Iterable[Content], body: memoryview) -> Iterator[memoryview]:
    """Returns the data of each content in turn, once all of their sizes have been checked."""
    parts, end = [], 0
    for content in contents:
        start, end = end, end + content_bytes(content)
        parts.append(body[start:end])
    if end != len(body):
        raise MessageError("corrupt: its body does not match its header")
    return iter(parts)


def decode_points(
    tally: Tally, stretch: Stretch, data: memoryview
) -> tuple[memoryview, Indices | None]:
    """Returns the rows of a stretch, and their indices if it was thinned."""
    span = max(0, stretch.end - stretch.start)
    if stretch.rows > span or stretch.end > tally.logged:
        raise MessageError("corrupt: it has more points than were logged")
    rows = data[: stretch.rows * POINT_BYTES]
    if stretch.rows == span:
        return rows, None
    indices = np.frombuffer(data[rows.nbytes :], _INDEX)
    fenced = np.concatenate([[stretch.start - 1], indices, [stretch.end]])
    if not (fenced[:-1] < fenced[1:]).all():
        raise MessageError("corrupt: its points are out of order")
    return rows, indices


def decode_columns(stretches: Stretches) -> tuple[Ints, Ints, Ints, Ints]:
    """Returns a bundle's numbers, starts, counts and implicit counts. Check its `rows` first."""
    size, rows, error = stretches.size, stretches.rows, "corrupt: its stretches are not valid"
    if not 0 < size <= rows:
        raise MessageError(error)
    columns = []
    for column, lowest, highest in (
        (stretches.numbers, -size, _LARGEST_INDEX),
        (stretches.starts, 0, _LARGEST_INDEX - rows),
        (stretches.counts, 1, rows),
        (stretches.implicit, 0, _LARGEST_INDEX),
    ):
        if isinstance(column, int):
            columns.append(repeated(column, size))
            low = high = column
        elif len(column) == size * _INDEX.itemsize:
            columns.append(np.frombuffer(column, _INDEX))
            low, high = columns[-1].min(), columns[-1].max()
        else:
            raise MessageError(error)
        if low < lowest or high > highest:
            raise MessageError(error)
    shifts, starts, counts, implicit = columns
    numbers = shifts + np.arange(size)
    is_distinct = isinstance(stretches.numbers, int) or np.diff(np.sort(numbers)).all()
    if counts.sum() != rows or numbers.min() < 0 or not is_distinct:
        raise MessageError(error)
    return numbers, starts, counts, implicit


def kind_of(tally: Tally, piece: Piece) -> type[Plot]:
    if tally.kind not in KINDS:
        raise MessageError(f"unknown kind: {tally.kind!r}; upgrade plotcast here")
    if tally.kind not in OBJECT_KINDS or piece.index >= tally.logged:
        raise MessageError("corrupt: it is not a plot that was logged")
    return OBJECT_KINDS[tally.kind]


def decode_plot(kind: type[Plot], first: Piece, payload: Bytes, trusted: bool) -> Plot:
    """Returns the plot object, whose arrays are read-only views of `payload`."""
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
