"""Converts one log, and keeps the result up to date as the log changes.

A converter reads only what was added since its last call. But later data can change what earlier
data means, as when a new column turns out to be the step, and a job can overwrite its log. The
converter then raises ChangedError, and a new one reads the whole log. Mostly it finds the same
values as before, and some more. The writers check that against checksums, and write only the new
ones, so a viewer's lines simply grow. Only if the old values differ is the log read once more, into
files that supersede the earlier ones.
"""

import re
from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from typing import NamedTuple, Protocol

from plotcast.errors import RecordingError
from plotcast.importers.descriptions import describe
from plotcast.importers.logs import ChangedError, Format, Log, LogError, LogFile, Note
from plotcast.importers.output import ImportOutput
from plotcast.recordings.disks import explain
from plotcast.support import notices
from plotcast.support.progress import Progress, ignore_progress

# The module and the class that convert each format. They are slow to import, so only the one that
# a log needs is loaded.
_CONVERTERS: dict[Format, tuple[str, str]] = {
    "events": ("plotcast.importers.event_files.converter", "EventConverter"),
    "csv": ("plotcast.importers.metric_logs.converter", "MetricConverter"),
    "json": ("plotcast.importers.metric_logs.converter", "MetricConverter"),
    "mlflow": ("plotcast.importers.mlflow_runs.converter", "DatabaseConverter"),
    "wandb": ("plotcast.importers.wandb_runs.converter", "WandbConverter"),
}
# For the formats that need an extra: what such a log is called, and the package of each module.
_EXTRAS: dict[Format, tuple[str, dict[str, str]]] = {
    "events": (
        "a TensorBoard log",
        {"tensorboard": "tensorboard", "google_crc32c": "google-crc32c"},
    ),
    "wandb": ("a W&B run", {"wandb": "wandb"}),
}


class Job(NamedTuple):
    """What a converter is given for one reading of a log."""

    log: Log
    output: ImportOutput
    note: Callable[[str], None]
    """Takes a message for the user, which is repeated whenever the result is used again."""
    loss: Callable[[str], None]
    """Takes a message about values that could not be read. Checks and exports fail on these."""
    progress: Progress
    is_growing: bool = False
    """Whether the log is still being written, so that a half-written end is no damage."""


class Converter(Protocol):
    """Reads one log in one format, and remembers how far it has come."""

    def read(self, job: Job) -> None:
        """Writes all values on the first call, and only the added ones on later calls.

        Raises LogError, OSError and ChangedError.
        """


class Conversion:
    """The conversion of one log. With no `directory`, it only learns what the log has so far."""

    def __init__(self, directory: str | None) -> None:
        self.output = ImportOutput(directory)
        self._converter: Converter | None = None
        # Each set of notes lasts until what it speaks of is read again from the start.
        self._on_values: dict[str, Note] = {}
        self._on_descriptions: dict[str, Note] = {}
        self._described: tuple[LogFile, ...] = ()

    def advance(
        self, log: Log, *, is_growing: bool, progress: Progress = ignore_progress
    ) -> list[Note]:
        """Reads what is new, and returns the notes on the whole log. Raises RecordingError."""

        def adder(notes: dict[str, Note], is_loss: bool) -> Callable[[str], None]:
            return lambda text: notes.update(
                {kind_of(text): Note(notices.printable(text), is_loss)}
            )

        note, loss = adder(self._on_values, False), adder(self._on_values, True)
        job = Job(log, self.output, note, loss, progress, is_growing)
        try:
            if log.descriptions != self._described:
                self._on_descriptions.clear()
                # A running job may be in the middle of writing its config, so that is no loss.
                tell = adder(self._on_descriptions, not is_growing)
                self.output.description = describe(log, tell)
                self._described = log.descriptions
            self._read(job)
        except (LogError, OSError) as error:
            self._converter = None
            raise refusal(log, error) from None
        return [*self._on_descriptions.values(), *self._on_values.values()]

    def supersede(self) -> None:
        """Makes the next reading start over, and replace all that was written before."""
        self._converter = None
        for writer in self.output.writers.values():
            writer.supersede()

    def _read(self, job: Job) -> None:
        if self._converter is not None:
            try:
                return self._converter.read(job)
            except ChangedError:
                pass
        writers = self.output.writers.values()
        for writer in writers:
            writer.rewind()
        self._read_all(job)
        if not all(writer.was_given_the_same for writer in writers):
            self.supersede()
            self._read_all(job)
            for writer in writers:  # This also empties the workers that the log has lost.
                writer.flush()
        return None

    def _read_all(self, job: Job) -> None:
        module, name = _CONVERTERS[job.log.format]
        try:
            converter: Converter = getattr(import_module(module), name)()
        except ImportError as error:
            if job.log.format not in _EXTRAS:
                raise
            what, packages = _EXTRAS[job.log.format]
            missing = [package for needed, package in packages.items() if not _is_installed(needed)]
            raise LogError(
                f"is {what}, which needs: pip install {' '.join(missing)}"
                if missing
                else f"is {what}, whose reader cannot be imported ({error}); "
                f"run: pip install --upgrade {' '.join(packages.values())}"
            ) from None
        self._converter = converter
        self._on_values.clear()
        try:
            converter.read(job)
        except ChangedError:
            raise LogError("changed while it was read; try again") from None


def _is_installed(module: str) -> bool:
    """Tells a real package from a folder of logs named `wandb`, which can be imported too."""
    return bool((spec := find_spec(module)) and spec.origin)


def kind_of(note: str) -> str:
    """Returns a note without its counts, so that it is recognised as they go up."""
    return re.sub(r"(?<= )[\d,]+ (\w+?)s?\b", r"\1", note)


def refusal(log: Log, error: LogError | OSError) -> RecordingError:
    """Returns the error to raise for a log that cannot be converted, with its cause and remedy."""
    if isinstance(error, LogError):
        return RecordingError(f"{log.name} {notices.printable(str(error))}")
    where = notices.printable(str(error.filename or "PLOTCAST_CACHE_DIR"))
    is_log = any(file.path == error.filename for file in log.files)
    cause = f"{error.strerror}; make it readable" if is_log else explain(error)
    return RecordingError(f"cannot convert {log.name}, at {where}: {cause}")
