"""What the converters take."""

import os
from collections.abc import Callable
from typing import Literal, NamedTuple

from plotcast import notices
from plotcast.errors import RecordingError
from plotcast.progress import Progress

Format = Literal["events", "csv", "json"]


class LogFile(NamedTuple):
    path: str
    size: int
    """When it was found. What a running job adds later is left for the next time."""

    @property
    def name(self) -> str:
        return notices.printable(self.path)

    def read(self) -> bytes:
        with open(self.path, "rb") as file:
            return file.read(self.size)


class Log(NamedTuple):
    """One run: a directory's event files, or one file of metrics."""

    format: Format
    run: str
    files: tuple[LogFile, ...]

    @property
    def directory(self) -> str:
        return os.path.dirname(os.path.abspath(self.files[0].path))


class Job(NamedTuple):
    """One conversion."""

    log: Log
    directory: str
    """Where its recordings go."""
    note: Callable[[str], None]
    """Takes what the user should know, now and whenever the result is used again."""
    loss: Callable[[str], None]
    """Likewise, for values that could not be read. Checks and exports fail on these."""
    progress: Progress


class LogError(RecordingError):
    """Its message leaves out the file's name, which the caller puts in front."""
