"""The recordings that one log becomes."""

from plotcast.importers.descriptions import Description
from plotcast.importers.import_writer import ImportWriter

_MOST_OPEN_FILES = 64


class Output:
    """With no `directory`, its writers only count what they are given."""

    def __init__(self, directory: str | None) -> None:
        self.description = Description()
        self.writers: dict[tuple[str, str], ImportWriter] = {}
        self._directory = directory
        self._open: dict[ImportWriter, None] = {}  # the one that was used longest ago is first

    def writer(self, place: str, part: str, run: str, started: float) -> ImportWriter:
        if (place, part) not in self.writers:
            self.writers[place, part] = ImportWriter(self._directory, place, part, run, started)
        return self.writers[place, part]

    def release(
        self, writer: ImportWriter, own: Description, *, may_grow: bool, is_described: bool = True
    ) -> None:
        """It has nothing more for now. `own` is what the log's values say about the run.

        Unless it `is_described`, the config beside the log is that of another run.
        """
        known = self.description
        writer.describe(
            config=(is_described and known.config) or own.config,
            summary=own.summary | known.summary,
            ending=known.ending,
        )
        if may_grow:
            self.keep_open(writer)
        else:
            self._open.pop(writer, None)
            writer.close()

    def keep_open(self, writer: ImportWriter) -> None:
        """Writes what it has, and closes the least recently used file if too many are open."""
        self._open.pop(writer, None)
        writer.flush()
        self._open[writer] = None
        if len(self._open) > _MOST_OPEN_FILES:
            del self._open[oldest := next(iter(self._open))]
            oldest.close()

    def start_writing(self, directory: str) -> None:
        self._directory = directory
        for writer in self.writers.values():
            writer.directory = directory

    def close(self) -> None:
        for writer in self.writers.values():
            writer.close()

    def abandon(self) -> None:
        for writer in self.writers.values():
            writer.abandon()
