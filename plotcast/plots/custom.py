"""Custom plots: the only kind that carries code."""

import pickle
import sys
from typing import Any, ClassVar

import numpy as np

from plotcast.errors import PlotcastError
from plotcast.plots.base import Array, Exported, Plot, require
from plotcast.support.notices import printable

THIS_PYTHON = f"{sys.implementation.name} {sys.version_info.major}.{sys.version_info.minor}"


class Custom(Plot, frozen=True, kw_only=True):
    """A pickled object that draws itself on a matplotlib Axes."""

    kind: ClassVar[str] = "plot"

    pickled: Array
    python: str = THIS_PYTHON
    trusted: bool = False
    """Whether it may be unpickled. The receiver decides that, so it is not on the wire."""

    def __post_init__(self) -> None:
        require(self.pickled.ndim == 1 and self.pickled.dtype == np.uint8, "bytes are needed")

    def refusal(self) -> str | None:
        """Returns why it may not be unpickled here, or None if it may."""
        if not self.trusted:
            return (
                "This plot is code, and did not come straight from your own local job. "
                "If you trust its source, view it with --allow-code (allow_code=True)."
            )
        if self.python != THIS_PYTHON:  # foreign bytecode can crash the interpreter
            return (
                f"This plot was made by {printable(self.python)} and the viewer runs "
                f"{THIS_PYTHON}. Start the viewer from the job's environment."
            )
        return None

    def load(self) -> Any:
        """Unpickles the object, which runs its author's code."""
        if reason := self.refusal():
            raise PlotcastError(reason)
        return pickle.loads(self.pickled.data)

    def exported(self, *, binary: bool) -> Exported:
        """Leaves out the pickle, so that an export never passes code on."""
        return {"step": self.step, "time": self.time}
