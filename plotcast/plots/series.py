"""Scalars: single points, and the series that they form."""

import struct
from typing import Any, ClassVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from plotcast.plots.base import Plot

# One row per point, the same in the hot path, on the wire and in a Board.
POINT = np.dtype([("step", "<i8"), ("value", "<f8"), ("time", "<f8")])
POINT_BYTES = POINT.itemsize
POINT_STRUCT = struct.Struct("<qdd")
Points = NDArray[np.void]

SYSTEM_PREFIX = "\0system/"  # of the tracks that the job did not log: system metrics, and these
OUTPUT_NAME, SAMPLES_NAME = PACKED_NAMES = (SYSTEM_PREFIX + "output", SYSTEM_PREFIX + "samples")
MOST_SYSTEM_METRICS = 128


class Scalar(Plot, frozen=True, kw_only=True):
    """One point of a series."""

    kind: ClassVar[str] = "scalar"
    is_frame: ClassVar[bool] = False

    value: float


class Columns(msgspec.Struct, frozen=True, eq=False):
    """Points as three arrays, in the order in which they were logged."""

    steps: NDArray[np.int64]
    values: NDArray[np.float64]
    times: NDArray[np.float64]

    def __len__(self) -> int:
        return len(self.steps)


class Series(Columns, frozen=True, eq=False):
    """One worker's points under one name."""

    missing: int
    """How many logged points are not here, being thinned out, dropped or on their way."""
    superseded: Columns
    """The points that a resume replaced."""

    @property
    def complete(self) -> bool:
        return self.missing == 0


def columns_of(points: Points) -> tuple[NDArray[np.int64], NDArray[Any], NDArray[Any]]:
    return points["step"], points["value"], points["time"]


def is_system(name: str) -> bool:
    return name.startswith(SYSTEM_PREFIX)
