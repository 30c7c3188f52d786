"""Converts one log, and keeps the result up to date as the log changes."""

import importlib.util
import re
from collections.abc import Callable
from importlib import import_module

from plotcast.errors import RecordingError
from plotcast.importers.cache import Note
from plotcast.importers.descriptions import describe
from plotcast.importers.jobs import Converter, Job
from plotcast.importers.logs import ChangedError, Format, Log, LogError, LogFile
from plotcast.importers.output import Output
from plotcast.recordings.disks import explain
from plotcast.support import notices
from plotcast.support.progress import Progress, ignore_progress

# The module that has the Converter for each format. Each is slow to import.
_CONVERTERS: dict[Format, str] = {
    "events": "plotcast.importers.event_files.events",
    "csv": "plotcast.importers.metric_logs.metrics",
    "json": "plotcast.importers.metric_logs.metrics",
}
_FOR_EVENTS = {"tensorboard": "tensorboard", "google_crc32c": "google-crc32c"}


class Conversion:
    """With no `directory`, it writes nothing until its output is told to."""

    def __init__(self, directory: str | None) -> None:
        self.output = Output(directory)
        self._converter: Converter | None = None
        self._notes: dict[str, Note] = {}
        self._described: tuple[LogFile, ...] = ()

    def advance(
        self, log: Log, *, is_growing: bool, progress: Progress = ignore_progress
    ) -> list[Note]:
        """Read what is new, and return the notes on all so far. Raises RecordingError."""

        def adder(is_loss: bool) -> Callable[[str], None]:
            return lambda text: self._notes.update(
                {kind_of(text): Note(notices.printable(text), is_loss)}
            )

        job = Job(log, self.output, adder(False), adder(True), progress, is_growing)
        try:
            if log.descriptions != self._described:
                # A running job may be in the middle of writing its config.
                self.output.description = describe(log, job.note if is_growing else job.loss)
                self._described = log.descriptions
            self._read(job)
        except (LogError, OSError) as error:
            self._converter = None
            raise refusal(log, error) from None
        return list(self._notes.values())

    def supersede(self) -> None:
        """The next reading starts over, and replaces all that was read."""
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
            for writer in writers:  # also those that the log no longer has
                writer.flush()
        return None

    def _read_all(self, job: Job) -> None:
        try:
            converter: Converter = import_module(_CONVERTERS[job.log.format]).Converter()
        except ImportError as error:
            if job.log.format != "events":
                raise
            missing = [p for module, p in _FOR_EVENTS.items() if not _is_installed(module)]
            raise LogError(
                f"is a TensorBoard log, which needs: pip install {' '.join(missing)}"
                if missing
                else f"is a TensorBoard log, whose reader cannot be imported ({error}); "
                f"run: pip install --upgrade {' '.join(_FOR_EVENTS.values())}"
            ) from None
        self._converter = converter
        try:
            converter.read(job)
        except ChangedError:
            raise LogError("changed while it was read; try again") from None


def kind_of(note: str) -> str:
    """Without the counts in it, which go up as a log grows."""
    return re.sub(r"(?<= )[\d,]+ (\w+?)s?\b", r"\1", note)


def refusal(log: Log, error: LogError | OSError) -> RecordingError:
    if isinstance(error, LogError):
        return RecordingError(f"{log.name} {notices.printable(str(error))}")
    where = notices.printable(str(error.filename or "PLOTCAST_CACHE_DIR"))
    is_log = any(file.path == error.filename for file in log.files)
    cause = f"{error.strerror}; make it readable" if is_log else explain(error)
    return RecordingError(f"cannot convert {log.name}, at {where}: {cause}")


def _is_installed(module: str) -> bool:
    return importlib.util.find_spec(module) is not None
