"""The public readers of files: `load` reads all at once, and `Recording` what it is asked for."""

import math
import os
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from plotcast.errors import AmbiguousError, RecordingError
from plotcast.importers.importer import with_imports
from plotcast.limits import Limits, resolve_limits
from plotcast.plots import KINDS, Scalar
from plotcast.plots.series import POINT
from plotcast.plots.style import is_plot
from plotcast.reading.board import Board
from plotcast.recordings.chunks import START, Part
from plotcast.recordings.read.finding import PathLike
from plotcast.recordings.read.gaps import Gaps
from plotcast.recordings.read.lookup import Lookup
from plotcast.recordings.read.reader import Chunk, DamageError, Reader
from plotcast.recordings.read.values import EncodedPlot, values_in
from plotcast.sources.archive import Archive
from plotcast.support import environment


def load(
    path: PathLike,
    *paths: PathLike,
    allow_code: bool | None = None,
    limits: Limits | None = None,
    refresh: bool = False,
) -> Board:
    """Returns the Board of recordings, event files or metric logs, in files or directories.

    A damaged chunk is warned about, and its values count as missing. A recording that is cut short
    is warned about too. `refresh` purges the cache of converted logs.
    """
    gaps = Gaps()
    found = with_imports([path, *paths], refresh=refresh, prefers_recordings=True, gaps=gaps)
    archive = Archive(found, allow_code=allow_code, limits=limits, gaps=gaps)
    archive.note_shortfalls(archive.files)
    return Board(archive.catalog(older_frames=True))


class Entry(NamedTuple):
    """One logged value. `plot` is a plot object, as `Board.latest` gives them."""

    run: str
    worker: str
    name: str
    plot: Any


class _File(NamedTuple):
    path: str
    run: str
    worker: str


class Recording:
    """A file, or a directory of them, of which only what is asked for is read.

    Values come as each process logged them: unlike `load`, it does not join a resumed job's lines.
    """

    def __init__(
        self, path: PathLike, *, allow_code: bool | None = None, limits: Limits | None = None
    ) -> None:
        self._limits = resolve_limits(limits)
        self._trusted = environment.flag("allow_code", allow_code)
        self._is_closed = False
        self._gaps = gaps = Gaps()
        paths = with_imports([path], prefers_recordings=True, gaps=gaps)
        archive = Archive(paths, limits=self._limits, gaps=gaps)
        self._runs = runs = archive.runs
        workers = (
            (file.path, *runs.worker_of(file.identity.id))
            for files in archive.files.values()
            for file in files
        )
        self._files = [_File(file, runs.label(run), worker) for file, run, worker in workers]
        self.damage = list(gaps.paths)
        """A message for each file and chunk that it could not read."""

    def names(self) -> list[str]:
        """Returns the plots' names, sorted."""
        found: set[str] = set()
        for _, reader in self._readers(self._files):
            found.update(Lookup(reader, self._report).plots())
        return sorted(filter(is_plot, found))

    def read(
        self,
        name: str,
        step: int | None = None,
        *,
        worker: str | int | None = None,
        run: str | None = None,
    ) -> Any:
        """Returns the plot object that was last logged at that step, or without one the newest.

        Raises KeyError if there is none, and RecordingError if it may be in a damaged chunk.
        """
        bounds = (-math.inf, math.inf) if step is None else (step, step)
        found: dict[tuple[str, str], Any] = {}
        newest_first = reversed(self._matching(worker, run))
        for file, reader in self._readers(
            f for f in newest_first if (f.run, f.worker) not in found
        ):
            if plot := self._last(reader, name, *bounds):
                found[file.run, file.worker] = plot
        if len(found) > 1:
            choices = "; ".join(f"run={r!r}, worker={w!r}" for r, w in sorted(found)[:8])
            raise AmbiguousError(f"{len(found)} workers match {name!r}; choose one: {choices}")
        if not found:
            at = "" if step is None else f" at step {step}"
            raise KeyError(f"the recording has no {name!r}{at}; see names() and seek()")
        return found.popitem()[1]

    def seek(
        self,
        name: str,
        step: int | None = None,
        *,
        worker: str | int | None = None,
        run: str | None = None,
    ) -> Iterator[Entry]:
        """Yields a plot's entries with that step or a higher one, file by file, in logged order."""
        return self._entries(self._matching(worker, run), name, -math.inf if step is None else step)

    def __iter__(self) -> Iterator[Entry]:
        """Yields all entries, file by file. Those of one plot are in logged order."""
        return self._entries(self._matching(None, None), None, -math.inf)

    def close(self) -> None:
        self._is_closed = True

    def __enter__(self) -> "Recording":
        self._check_open()
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _check_open(self) -> None:
        if self._is_closed:
            raise RecordingError(
                "this Recording is closed; read inside its `with` block, or open it again"
            )

    def _matching(self, worker: str | int | None, run: str | None) -> list[_File]:
        self._check_open()
        if run is not None and (found := self._runs.find(run)):
            run = self._runs.label(found)
        return [
            file
            for file in self._files
            if (worker is None or file.worker == str(worker)) and run in (None, file.run)
        ]

    def _readers(self, files: Iterable[_File]) -> Iterator[tuple[_File, Reader]]:
        """Opens each file for each use, so that a directory of thousands needs one descriptor.

        A file that has been deleted is reported and passed over, unless it is the only one.
        """
        for file in files:
            self._check_open()
            try:
                reader = Reader(file.path, self._limits)
            except RecordingError as error:
                if len(self._files) == 1 or os.path.lexists(file.path):
                    raise
                self._report(error, file.path)
                continue
            with reader:
                yield file, reader

    def _last(self, reader: Reader, name: str, low: float, high: float) -> Any:
        """Returns the plot object with the highest index among those steps, or None."""
        lookup, found = Lookup(reader, self._report), []
        for is_loose in (False, True):
            for offset in lookup.newest_first(name, low, high, is_loose=is_loose):
                if values := list(self._plots(reader, reader.chunk_at(offset), name, low, high)):
                    index, _, plot = values[-1]
                    found.append((index, offset, plot))
                    break
        _, offset, plot = max(found, key=lambda candidate: candidate[:2], default=(0, 0, None))
        if lookup.newest_gap > offset:
            raise RecordingError(f"{name!r} may be in a damaged part. {self.damage[-1]}")
        return plot

    def _entries(self, files: list[_File], name: str | None, low: float) -> Iterator[Entry]:
        for file, reader in self._readers(files):
            offsets: Iterator[int]
            if name is None:
                offsets = (header.offset for header, _ in reader.walk(len(START), self._report))
            else:
                offsets = Lookup(reader, self._report).offsets(name, low)
            reached: dict[str, int] = {}
            for offset in offsets:
                try:
                    chunk = reader.chunk_at(offset)
                    for _, own, plot in self._plots(reader, chunk, name, low, math.inf, reached):
                        self._check_open()
                        yield Entry(file.run, file.worker, own, plot)
                except DamageError as error:
                    self._report(error)

    def _plots(
        self,
        reader: Reader,
        chunk: Chunk,
        name: str | None,
        low: float,
        high: float,
        reached: dict[str, int] | None = None,
    ) -> Iterator[tuple[int, str, Any]]:
        """Yields the index, name and plot object of a chunk's values with those steps.

        `reached` is as for `values_in`. Without it, only the last point of each stretch is made.
        """

        def is_wanted(part: Part) -> bool:
            own, kind = part.tally.name, part.tally.kind
            if not is_plot(own) or name not in (None, own) or part.low > high or part.high < low:
                return False
            if kind not in KINDS and name is None:
                problem = f"{own!r} is skipped: unknown kind: {kind!r}; upgrade plotcast here"
                self._report(DamageError(f"{reader.name}: {problem}"))
                return False
            return True

        for value in values_in(reader, chunk, is_wanted, reached=reached, name=name):
            own = value.tally.name
            if isinstance(value, EncodedPlot):
                yield value.piece.index, own, value.decode(self._trusted)
                continue
            points = np.frombuffer(value.data, POINT)
            rows = np.flatnonzero((points["step"] >= low) & (points["step"] <= high))
            rows = rows[-1:] if reached is None else rows
            wanted = zip(value.indices[rows].tolist(), points[rows].tolist(), strict=True)
            for index, (step, number, time) in wanted:
                yield index, own, Scalar(step=step, value=number, time=time)

    def _report(self, error: RecordingError, path: str = "") -> None:
        self._gaps.add(str(error), path)
        self.damage[:] = self._gaps.paths
