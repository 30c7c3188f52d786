"""Works out the summaries of a recording that has none, because its job is live or was killed.

Playing such a file makes a track for each name and holds all its points. Where the points came in
bundles, summing them up as they pass is several times quicker, and holds one chunk at a time.
"""

import contextlib

import numpy as np

from plotcast.errors import MessageError, RecordingError
from plotcast.limits import Limits
from plotcast.protocol.messages import Stretch
from plotcast.recordings.bundling import BundleParts
from plotcast.recordings.chunks import START, Data, Part, Status
from plotcast.recordings.contents import Contents, ContentsBuilder, tallies_of
from plotcast.recordings.read.lookup import Lookup
from plotcast.recordings.read.reader import Chunk, Reader, raise_damage
from plotcast.recordings.read.values import PointRows, frame_in, values_in
from plotcast.store.bundles import Bundle, Ints, padded
from plotcast.store.summaries import Summaries

_NOWHERE = 0  # Nobody reads points by these contents, so they need no offsets.


def summarise(path: str, limits: Limits) -> Summaries | None:
    """Returns None for a file without bundles, and for one that is damaged or lacks a point.

    Those have to be played, which also says what is wrong with them.
    """
    with contextlib.suppress(RecordingError, MessageError), Reader(path, limits) as reader:
        if Lookup(reader, raise_damage).bundles():
            summariser = _Summariser(reader)
            for chunk in reader.walk(len(START), raise_damage):
                summariser.add(chunk)
            if (packed := summariser.builder.pack()) and (found := Contents(packed)).is_complete:
                return found
    return None


class _Summariser:
    """Counts each value once, although sealing repeats them. One that never comes stays uncounted,
    so the contents are then not complete.
    """

    def __init__(self, reader: Reader) -> None:
        self.builder, self._reader = ContentsBuilder(), reader
        self._ends: Ints = np.zeros(0, np.int64)  # by the numbers of the builder's roster

    def add(self, chunk: Chunk) -> None:
        header, meta = chunk
        if isinstance(meta, Status):
            self.builder.tallies.add(tallies_of(meta))
        elif isinstance(meta, Data) and isinstance(meta.parts, BundleParts):
            self._add_bundle(meta.parts.bundle(self._reader.body(header, meta)))
        elif isinstance(meta, Data):
            self.builder.tallies.add(part.tally for part in meta.parts)
            self._add_parts(chunk, meta)

    def _add_bundle(self, bundle: Bundle) -> None:
        self.builder.tallies.add_bundle(bundle)
        numbers, ends = self.builder.tallies.roster.translate(bundle), self._ends_of_all()
        new = bundle.from_indices(ends[numbers])
        ends[numbers] = np.maximum(ends[numbers], bundle.ends)
        if new := new.select(new.counts > 0):
            self.builder.add_bundle(_NOWHERE, new)

    def _add_parts(self, chunk: Chunk, meta: Data) -> None:
        numbers, ends = self.builder.tallies.roster.numbers, self._ends_of_all()
        is_frame = frame_in(self._reader, chunk, trusted=False) is not None
        values = [None] if is_frame else values_in(self._reader, chunk)
        for part, value in zip(meta.parts, values, strict=True):
            number, data = numbers[part.tally.name], memoryview(b"")
            if isinstance(value, PointRows):
                new = value.from_index(int(ends[number]))
                data, end = new.data, new.end
                part = Part(part.tally, Stretch(new.start, end, len(new.indices)), 0, 0)
            else:
                assert not isinstance(part.content, Stretch)
                end = part.content.index + 1
            if end > ends[number]:
                ends[number] = end
                self.builder.add(_NOWHERE, part, data)

    def _ends_of_all(self) -> Ints:
        if len(self._ends) < len(self.builder.tallies):
            self._ends = padded(self._ends, len(self.builder.tallies), 0)
        return self._ends
