"""Tables."""

from typing import ClassVar

import msgspec
import numpy as np

from plotcast.plots.base import Array, Plot, require

Cell = str | bool | int | float | None

_decode_rows = msgspec.msgpack.Decoder(list[tuple[Cell, ...]]).decode


class Table(Plot, frozen=True, kw_only=True):
    """The rows are held as MessagePack, so that their size is known and they cannot change."""

    kind: ClassVar[str] = "table"

    columns: tuple[str, ...]
    packed: Array

    def __post_init__(self) -> None:
        require(self.packed.ndim == 1 and self.packed.dtype == np.uint8, "bytes are needed")
        require(self.columns, "a table needs at least one column")

    @property
    def rows(self) -> list[tuple[Cell, ...]]:
        """Raises ValueError if another program sent bytes that are no such rows."""
        try:
            rows = _decode_rows(self.packed.data)
        except msgspec.DecodeError as error:
            raise ValueError(f"the table's rows are corrupt ({error})") from None
        require(set(map(len, rows)) <= {len(self.columns)}, "the table's rows do not fit it")
        return rows
