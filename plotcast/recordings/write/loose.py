"""The points that are in a file's loose chunks, kept until they are sealed."""

from collections.abc import Iterable, Iterator

import msgspec

from plotcast.recordings.write.backlog import Rows, Waiting
from plotcast.recordings.write.batching import continues
from plotcast.store.tally import Tally


class _Run(msgspec.Struct, gc=False):
    tally: Tally
    bounds: Rows
    """Without data."""
    data: bytearray


class LoosePoints:
    def __init__(self) -> None:
        self.nbytes = 0
        self._runs: dict[str, list[_Run]] = {}

    def __len__(self) -> int:
        """How many series have some."""
        return len(self._runs)

    def __iter__(self) -> Iterator[Waiting]:
        """Of copies, as a bytearray cannot grow while there is a view of it."""
        for run in [run for runs in self._runs.values() for run in runs]:
            yield Waiting("", run.tally, run.bounds._replace(data=memoryview(bytes(run.data))))

    def add(self, written: Iterable[Waiting]) -> None:
        for _, tally, rows in written:
            assert isinstance(rows, Rows)
            runs = self._runs.get(tally.name) or self._runs.setdefault(tally.name, [])
            if runs and continues((last := runs[-1]).bounds, last.bounds, rows):
                last.tally, last.bounds = tally, Rows(_NO_DATA, last.bounds.start, rows.end, None)
                last.data += rows.data
            else:
                runs.append(_Run(tally, rows._replace(data=_NO_DATA), bytearray(rows.data)))
            self.nbytes += len(rows.data)

    def remove(self, sealed: Iterable[Waiting]) -> None:
        for _, tally, rows in sealed:
            assert isinstance(rows, Rows)
            runs = self._runs.get(tally.name)
            while runs and runs[0].bounds.end <= rows.end:
                self.nbytes -= len(runs.pop(0).data)
            if not runs:
                self._runs.pop(tally.name, None)


_NO_DATA = memoryview(b"")
