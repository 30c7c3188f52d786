"""One publisher's file while it is being recorded. Each method may raise OSError."""

import errno
import time
from collections.abc import Generator, Iterable

import msgspec

from plotcast.errors import RecordingError
from plotcast.recordings import chunks
from plotcast.recordings.write.backlog import Waiting
from plotcast.recordings.write.batching import Batch
from plotcast.recordings.write.budget import FrameBudget
from plotcast.recordings.write.writer import Writer
from plotcast.store.liveness import Presence
from plotcast.store.tally import Tally

_BEAT_SECONDS = 1.5


class OpenFile:
    def __init__(self, directory: str, presence: Presence, budget: FrameBudget | None) -> None:
        self._told = msgspec.structs.replace(presence, state="live")
        self.writer, self.budget = Writer(directory, self._told), budget
        self._tallies: dict[str, Tally] = {}
        self._rewriting: Generator[None, None, Writer] | None = None

    def write(self, batch: Batch) -> int:
        """Returns the chunk's offset."""
        offset = self.writer.write_data(self._told, batch.parts, chunks.to_body(batch.buffers))
        self.count(part.tally for part in batch.parts)
        return offset

    def write_frame(self, frame: Waiting) -> None:
        offset = self.write(Batch().add([frame]))
        if self.budget:
            self.budget.add(frame.tally, frame.first_index, offset, self.writer.size - offset)

    def write_tallies(self, tallies: Iterable[Tally]) -> None:
        """Those that no data has carried, so that a reader knows what is missing."""
        if news := [each for each in tallies if self._tallies.get(each.name) != each]:
            self.writer.write_status(self._told, news)
            self.count(news)

    def count(self, tallies: Iterable[Tally]) -> None:
        """Keep them for the file's end."""
        for tally in tallies:
            known = self._tallies.get(tally.name)
            if known is None or (tally.logged, tally.dropped) > (known.logged, known.dropped):
                self._tallies[tally.name] = tally

    def write_heartbeat(self, presence: Presence) -> None:
        if not presence.ended and presence.last_heard - self._told.last_heard >= _BEAT_SECONDS:
            self.writer.write_status(presence, [])
            self._told = presence

    @property
    def is_rewriting(self) -> bool:
        return self._rewriting is not None

    def make_room(self, tally: Tally, until: float) -> bool:
        """For a frame of that plot. False if that is not done by that monotonic time."""
        if self._rewriting is None and self.budget and self.budget.is_full(tally):
            self._rewriting = self.budget.rewrite(self.writer, self._told)
        try:
            while self._rewriting and time.monotonic() < until:
                next(self._rewriting)
        except StopIteration as done:
            self.writer, self._rewriting = done.value, None
            self.writer.write_status(self._told, list(self._tallies.values()))
        except (OSError, RecordingError) as error:
            self._rewriting = None
            raise error if isinstance(error, OSError) else OSError(errno.EIO, str(error)) from None
        return self._rewriting is None

    def close(self, presence: Presence) -> None:
        """With all tallies once more, since a chunk that carried one may get damaged."""
        self.writer.write_checkpoint(presence, list(self._tallies.values()), last=True)
        self.abandon()

    def abandon(self) -> None:
        if self._rewriting:
            self._rewriting.close()
        self.writer.abandon()
