"""What a converter is given."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

from plotcast.importers.logs import Log
from plotcast.importers.output import Output
from plotcast.support.progress import Progress


class Job(NamedTuple):
    """One reading of a log."""

    log: Log
    output: Output
    note: Callable[[str], None]
    """Takes what the user should know, now and whenever the result is used again."""
    loss: Callable[[str], None]
    """Likewise, for values that could not be read. Checks and exports fail on these."""
    progress: Progress
    is_growing: bool = False
    """What is cut short at the end of a file is still to come."""


class Converter(Protocol):
    def read(self, job: Job) -> None:
        """All at first, and then what is new. Raises LogError, OSError and ChangedError."""
