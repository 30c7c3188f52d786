"""What all plot objects have in common."""

from typing import Any, ClassVar

import msgspec
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Bytes = NDArray[np.uint8]
Exported = dict[str | tuple[str, ...], Any]
"""A plot's fields in an export. A tuple is a path, whose parts the export escapes and joins."""
OVERHEAD_BYTES = 512


class Plot(msgspec.Struct, frozen=True, kw_only=True, eq=False, weakref=True):
    """What one call logged. Subclasses check their fields, since those also come off the wire."""

    kind: ClassVar[str]
    is_frame: ClassVar[bool] = True
    """Of frames a viewer gets only the newest. All other plots are series, which arrive whole."""

    media_fields: ClassVar[tuple[str, ...]] = ()
    """The fields that hold pixels or samples, which are too large for JSON."""

    step: int
    time: float

    @property
    def nbytes(self) -> int:
        """Estimates the memory that this object keeps alive."""
        size = OVERHEAD_BYTES
        for value in msgspec.structs.astuple(self):
            if isinstance(value, np.ndarray):
                size += value.nbytes
            elif isinstance(value, tuple):
                size += sum(64 + len(str(label)) for label in value)
        return size

    def exported(self, *, binary: bool) -> Exported:
        """Returns the fields that an export holds. It is `binary` for NPZ, and not for JSON."""
        fields = msgspec.structs.asdict(self).items()
        return {name: value for name, value in fields if binary or name not in self.media_fields}


def require(condition: object, problem: str) -> None:
    if not condition:
        raise ValueError(problem)
