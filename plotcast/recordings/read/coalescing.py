"""Joins the many short stretches of a slow job, since storing each costs more than reading it."""

from collections.abc import Mapping

import msgspec

from plotcast.limits import MIB
from plotcast.protocol.decoding import decode_points
from plotcast.protocol.messages import Stretch
from plotcast.store.store import Store
from plotcast.store.tally import Tally
from plotcast.store.tracks import ScalarTrack

_ENOUGH_ROWS = 2048
_MOST_BYTES = 16 * MIB


class _Run(msgspec.Struct, gc=False):
    tally: Tally
    start: int
    end: int
    data: bytearray


class Coalescer:
    """Both methods raise MessageError for points that contradict what came before."""

    def __init__(self, store: Store, publisher: str, expected: Mapping[str, int]) -> None:
        """`expected` says how many points each series has, which spares growing its array."""
        self._store, self._publisher, self._expected = store, publisher, dict(expected)
        self._runs: dict[str, _Run] = {}
        self._nbytes = 0

    def add(self, tally: Tally, stretch: Stretch, data: memoryview) -> None:
        start, end, run = stretch.start, stretch.end, self._runs.get(tally.name)
        is_short = stretch.rows == end - start < _ENOUGH_ROWS and end <= tally.logged
        if run and is_short and run.end == start and end - run.start < 4 * _ENOUGH_ROWS:
            run.tally, run.end = tally, end
            run.data += data
            self._nbytes += len(data)
            return
        if run:
            self._store_run(self._runs.pop(tally.name))
        if is_short:
            self._store.note(self._publisher, tally)  # so that a contradiction shows in its chunk
            self._runs[tally.name] = _Run(tally, start, end, bytearray(data))
            self._nbytes += len(data)
        else:
            self._store_rows(tally, stretch, data)

    @property
    def is_full(self) -> bool:
        return self._nbytes > _MOST_BYTES

    def flush(self) -> None:
        while self._runs:
            self._store_run(self._runs.pop(next(iter(self._runs))))

    def _store_run(self, run: _Run) -> None:
        self._nbytes -= len(run.data)
        self._store_rows(
            run.tally, Stretch(run.start, run.end, run.end - run.start), memoryview(run.data)
        )

    def _store_rows(self, tally: Tally, stretch: Stretch, data: memoryview) -> None:
        rows, indices = decode_points(tally, stretch, data)
        if isinstance(track := self._store.note(self._publisher, tally), ScalarTrack):
            track.reserve(self._expected.pop(tally.name, 0))
        self._store.add_points(self._publisher, tally, rows, stretch.start, stretch.end, indices)
