"""Recording: the lazy reader."""

import math
import os
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from plotcast.errors import AmbiguousError, MessageError, RecordingError
from plotcast.importers.importer import with_imports
from plotcast.limits import Limits, resolve_limits
from plotcast.plots import KINDS, Scalar
from plotcast.plots.series import POINT
from plotcast.plots.style import is_plot
from plotcast.protocol.decoding import decode_points
from plotcast.protocol.messages import Stretch
from plotcast.recordings import chunks
from plotcast.recordings.chunks import Data, Header
from plotcast.recordings.read.finding import PathLike, introduce
from plotcast.recordings.read.gaps import Gaps
from plotcast.recordings.read.lookup import Lookup
from plotcast.recordings.read.reader import DamageError, Reader
from plotcast.recordings.recovery import with_journals
from plotcast.sources.overviews import runs_of, with_edits
from plotcast.support import environment


class Entry(NamedTuple):
    """One logged value. `plot` is a plot object, as `Board.latest` gives them."""

    run: str
    worker: str
    name: str
    plot: Any


class _Source(NamedTuple):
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
        self._limits, self._trusted = (
            resolve_limits(limits),
            environment.flag("allow_code", allow_code),
        )
        self._is_closed = False
        self._gaps = gaps = Gaps()
        paths = with_imports([path], prefers_recordings=True, gaps=gaps)
        files = with_journals(introduce(paths, self._limits, gaps.add))
        self._runs = runs = runs_of(with_edits(files, gaps.add))
        workers = ((each.path, *runs.worker_of(each.identity.id)) for each in files)
        self._sources = [_Source(file, runs.label(run), worker) for file, run, worker in workers]
        self.damage = list(gaps.paths)
        """A message for each file and chunk that it could not read."""

    def names(self) -> list[str]:
        """The plots' names, sorted."""
        found: set[str] = set()
        for _, reader in self._readers(self._sources):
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
        """The plot object that was last logged at that step; without one, the newest.

        Raises KeyError if there is none, and RecordingError if it may be in a damaged chunk.
        """
        bounds = (-math.inf, math.inf) if step is None else (step, step)
        found: dict[tuple[str, str], Any] = {}
        sources = (s for s in reversed(self._matching(worker, run)) if s[1:] not in found)
        for source, reader in self._readers(sources):
            if plot := self._last(reader, name, *bounds):
                found[source[1:]] = plot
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
        """One plot's entries with that step or a higher one, file by file, in logged order."""
        return self._entries(self._matching(worker, run), name, -math.inf if step is None else step)

    def __iter__(self) -> Iterator[Entry]:
        """All entries, file by file. Those of one plot are in logged order."""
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

    def _matching(self, worker: str | int | None, run: str | None) -> list[_Source]:
        self._check_open()
        if run is not None and (found := self._runs.find(run)):
            run = self._runs.label(found)
        return [
            s
            for s in self._sources
            if (worker is None or s.worker == str(worker)) and run in (None, s.run)
        ]

    def _readers(self, sources: Iterable[_Source]) -> Iterator[tuple[_Source, Reader]]:
        """Opens each file for each use, so that a directory of thousands needs one descriptor.

        A file that has been deleted is reported and passed over, unless it is the only one.
        """
        for source in sources:
            self._check_open()
            try:
                reader = Reader(source.path, self._limits)
            except RecordingError as error:
                if len(self._sources) == 1 or os.path.lexists(source.path):
                    raise
                self._report(error, source.path)
                continue
            with reader:
                yield source, reader

    def _last(self, reader: Reader, name: str, low: float, high: float) -> Any:
        lookup, found = Lookup(reader, self._report), []
        for is_loose in (False, True):
            for offset in lookup.newest_first(name, low, high, is_loose=is_loose):
                chunk = reader.chunk_at(offset)
                if values := list(self._decode(reader, *chunk, name, low, high, None)):
                    found.append((values[-1][0], offset, values[-1][2]))
                    break
        _, offset, plot = max(found, key=lambda each: each[:2], default=(0, 0, None))
        if lookup.newest_gap > offset:
            raise RecordingError(f"{name!r} may be in a damaged part. {self.damage[-1]}")
        return plot

    def _entries(self, sources: list[_Source], name: str | None, low: float) -> Iterator[Entry]:
        for source, reader in self._readers(sources):
            offsets: Iterator[int]
            if name is None:
                walked = reader.walk(len(chunks.START), self._report)
                offsets = (header.offset for header, _ in walked)
            else:
                offsets = Lookup(reader, self._report).offsets(name, low)
            ends: dict[str, int] = {}
            for offset in offsets:
                try:
                    chunk = reader.chunk_at(offset)
                    for _, own, plot in self._decode(reader, *chunk, name, low, math.inf, ends):
                        self._check_open()
                        yield Entry(*source[1:], own, plot)
                except DamageError as error:
                    self._report(error)

    def _decode(
        self,
        reader: Reader,
        header: Header,
        meta: chunks.Meta,
        name: str | None,
        low: float,
        high: float,
        ends: dict[str, int] | None,
    ) -> Iterator[tuple[int, str, Any]]:
        """Each value's index, name and plot object.

        `ends` are the indices that were reached, since a file that is being sealed has points
        twice. Without them, it gives only the last point of each stretch.
        """
        for part, payload in reader.contents(header, meta) if isinstance(meta, Data) else ():
            own, stretch = part.tally.name, part.content
            if not is_plot(own) or name not in (None, own) or part.low > high or part.high < low:
                continue
            if part.tally.kind not in KINDS and name is None:
                problem = f"{own!r} is skipped: unknown kind: {part.tally.kind!r}"
                self._report(DamageError(f"{reader.name}: {problem}; upgrade plotcast here"))
                continue
            if not isinstance(stretch, Stretch):
                yield stretch.index, own, reader.plot(header, part, payload, self._trusted)
                continue
            try:
                data, sparse = decode_points(part.tally, stretch, payload)
            except MessageError as error:
                raise reader.damage(header.offset, str(error), [part]) from None
            points = np.frombuffer(data, POINT)
            indices = np.arange(stretch.start, stretch.end) if sparse is None else sparse
            steps, known = points["step"], ends.get(own, 0) if ends else 0
            is_wanted = (steps >= max(low, part.low)) & (steps <= min(high, part.high))
            rows = np.flatnonzero(is_wanted & (indices >= known))[-1 if ends is None else 0 :]
            if ends is not None:
                ends[own] = max(known, stretch.end)
            wanted = zip(indices[rows].tolist(), points[rows].tolist(), strict=True)
            for index, (step, value, time) in wanted:
                yield index, own, Scalar(step=step, value=value, time=time)

    def _report(self, error: RecordingError, path: str = "") -> None:
        self._gaps.add(str(error), path)
        self.damage[:] = self._gaps.paths
