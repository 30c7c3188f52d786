"""One publisher's file while it is being recorded: when to seal it, and when to write it anew.

The package's docstring explains loose and sealed chunks, and waste.
"""

import contextlib
import errno
import os
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from zlib import crc32

import msgspec

from plotcast.limits import KIB, MIB
from plotcast.plots.series import POINT_BYTES
from plotcast.recordings import chunks, disks
from plotcast.recordings.chunks import HEADER_BYTES, Bundled, Data
from plotcast.recordings.write.appender import Appender
from plotcast.recordings.write.backlog import Waiting
from plotcast.recordings.write.batching import Batch, LoosePoints, batches, regrouped
from plotcast.recordings.write.budget import FrameBudget
from plotcast.recordings.write.writer import BEAT_SECONDS, Writer, discard, put_in_place
from plotcast.store.bundles import Bundle
from plotcast.store.liveness import Presence
from plotcast.store.tally import Tally
from plotcast.store.tracks import Record

# An idle job seals nothing, but its heartbeats and revised attributes become waste too. These are
# the bytes of them that are worth a rewriting, and that are worth a checkpoint.
_LEAST_FLEETING, _FLEETING_PER_CHECKPOINT = 32 * KIB, 16 * KIB
# A file that cannot be written anew keeps every heartbeat, so it gets fewer of them.
_RARE_BEAT_SECONDS = 30.0
# How much is written loosely between two seals. More makes larger blocks, which a long file and
# one with many series need; less makes a live file quicker to open.
_LOOSE_BYTES, _LOOSE_PER_SERIES, _MOST_LOOSE = (2 * MIB, 8 * MIB), 32 * KIB, 32 * MIB
# Loose bundles are small on disk. So their points are limited too, since exit must seal them.
_MOST_HELD = 64 * MIB
# The waste that is tolerated in a live and in a closed file, as shares of what is worth keeping. A
# few bytes are never worth a rewriting.
_LIVE_WASTE, _CLOSED_WASTE, _TRIFLE = 0.5, 0.05, 2 * KIB
_LEAST_WASTE = 512 * KIB  # A live file is not written anew for less waste than this.
_LARGEST_AT_CLOSE = 512 * MIB  # Writing a larger file anew would hold up its close for too long.


class _Rewriting:
    """Copies a file's sealed chunks into a draft, which is then renamed over the file.

    The copying is done a little at a time, and sealed chunks may be added to the old file
    meanwhile. The old file is whole until the rename, and the new one from then on. So a kill or a
    full disk at any moment costs nothing but the draft. Each method may raise OSError.
    """

    def __init__(self, old: Writer, presence: Presence, dropped: Collection[int] = ()) -> None:
        """`dropped` are the offsets of the frames that are left out."""
        self.new = Writer.draft(old.path, presence, old.edition + 1, old.journal)
        self.moved: dict[int, int] = {}
        """The new offset of each chunk that was copied, by its old one."""
        self._old, self._presence, self._dropped = old, presence, dropped
        self._next = 0

    def copy(self, until: float) -> bool:
        """Copies chunks until that monotonic time. Returns True once it has copied them all."""
        offsets = self._old.sealed_chunks
        while self._next < len(offsets):
            if time.monotonic() > until:
                return False
            if (offset := offsets[self._next]) not in self._dropped:
                meta, body = _read_chunk(self._old.file, offset)
                self.moved[offset] = self.new.copy_sealed(self._presence, meta, body)
            self._next += 1
        self.new.contents = self._old.contents.moved(self.moved)
        return True

    def replace(self) -> Writer:
        """Puts the draft in the old file's place, and returns its writer."""
        put_in_place(self.new, self._old.path, os.fstat(self._old.descriptor))
        self._old.abandon()
        self.new.file.is_mendable = self._old.file.is_mendable
        return self.new

    def abandon(self) -> None:
        discard(self.new)


def _read_chunk(file: Appender, offset: int) -> tuple[Data | Bundled, chunks.Body]:
    """Reads a chunk back to copy it. Raises OSError if it is damaged.

    A body that the disk has confirmed is copied unchecked, with its checksum. Any other is checked,
    since the disk may have dropped it, and then it can still be mended in the old file.
    """
    descriptor, is_stored = file.descriptor, offset < file.stored
    if header := chunks.unpack_header(os.pread(descriptor, HEADER_BYTES, offset), offset):
        described = os.pread(descriptor, header.meta_bytes, offset + HEADER_BYTES)
        stored = memoryview(os.pread(descriptor, header.stored_bytes, header.body_offset))
        is_whole = len(stored) == header.stored_bytes and crc32(described) == header.meta_checksum
        if is_whole and (is_stored or crc32(stored) == header.body_checksum):
            meta = chunks.META.decode(described)
            assert isinstance(meta, Data | Bundled)
            return meta, chunks.Body(header.codec, stored, header.raw_bytes, header.body_checksum)
    raise OSError(errno.EIO, f"the chunk at byte {offset:,} is damaged")


class OpenFile:
    """Decides how each value is written into one publisher's file. Its methods raise OSError."""

    def __init__(
        self, directory: str, presence: Presence, budget: FrameBudget | None, journal: str = ""
    ) -> None:
        self._told = msgspec.structs.replace(presence, state="live")
        self.writer = Writer(directory, self._told, journal=journal, is_mendable=True)
        self._directory, self.budget = directory, budget
        self._loose = LoosePoints()
        self._rewriting: _Rewriting | None = None
        self._is_thinning = False
        # These are values of `_unsealed`. What a new file has of it is needed, and whatever had
        # been added by the last seal is waste. After a failure, rewriting waits for it to grow.
        self._needed = self._unsealed_at_seal = self._unsealed
        self._unsealed_at_failure = -_LOOSE_BYTES[0]
        self._waste_at_end = self._end = self._fleeting_at_checkpoint = 0
        # On a disk that cannot rewrite, frames past the budget are skipped as they come. The newest
        # skipped one of each plot is kept here, since a plot's last frame is always recorded.
        self._spaces_frames = False
        self._newest_spared: dict[str, Waiting] = {}

    def write_series(
        self, waiting: list[Waiting], memory: int, may_seal: Callable[[], bool]
    ) -> Iterator[list[Waiting]]:
        """Writes values that are not frames, and yields each group of them once it is written.

        Points go into loose chunks, unless it is time to seal, or the loose points would take more
        than `memory` bytes. Then the arriving points are sealed with the others, and never written
        loosely, unless there are bundles among them.
        """
        points = [entry for entry in waiting if not isinstance(entry.content, Record)]
        for batch in batches(entry for entry in waiting if isinstance(entry.content, Record)):
            self.writer.write_sealed(self._told, batch)
            yield batch.sources
        has_points = bool(points)
        if any(isinstance(entry.content, Bundle) for entry in points):
            # Regrouping mixes the entries, so none counts as written until all are.
            groups = regrouped(points)
            for batch in batches(groups):
                self.writer.write_loose(self._told, batch)
            self._loose.add(groups)
            yield points
            points = []
        arriving = POINT_BYTES * sum(entry.values for entry in points)
        room = self._loose_room(len(self.writer.tallies) or len({p.tally.name for p in points}))
        is_due = self._unsealed - self._unsealed_at_seal + arriving >= room
        if has_points and (is_due or self._loose.nbytes + arriving > min(memory, _MOST_HELD)):
            sealed: set[int] = set()
            try:
                for sources in self._seal(points, may_seal):
                    sealed.update(map(id, sources))
                    yield sources
            except OSError:  # Loose chunks may still fit. If not, they raise the error below.
                pass
            points = [entry for entry in points if id(entry) not in sealed]
        for batch in batches(points):
            self.writer.write_loose(self._told, batch)
            self._loose.add(batch.sources)
            yield batch.sources

    def write_frame(self, frame: Waiting) -> None:
        budget, name = self.budget, frame.tally.name
        if budget and self._newest_spared.pop(name, None):
            budget.left_out[frame.tally.kind] += 1
        if budget and self._spaces_frames and budget.would_thin(frame.tally, frame.first_index):
            self._newest_spared[name] = frame
        else:
            self._write_frame(frame)

    def _write_frame(self, frame: Waiting) -> None:
        offset = self.writer.write_sealed(self._told, Batch().add([frame]))
        if self.budget:
            self.budget.add(frame.tally, frame.first_index, offset, self.writer.size - offset)

    def write_tallies(self, tallies: Iterable[Tally]) -> None:
        """Writes the tallies that no data has carried, so that a reader knows what is missing."""
        if news := [tally for tally in tallies if self.writer.tallies.get(tally.name) != tally]:
            self.writer.write_tallies(self._told, news)

    def write_heartbeat(self, presence: Presence) -> None:
        if presence.ended:
            return
        self._told, writer = presence, self.writer
        is_rare = writer.fleeting_bytes and not self._can_rewrite
        writer.write_heartbeat(presence.last_heard, _RARE_BEAT_SECONDS if is_rare else BEAT_SECONDS)
        if writer.fleeting_bytes - self._fleeting_at_checkpoint > _FLEETING_PER_CHECKPOINT:
            writer.write_checkpoint(presence)  # Readers walk all chunks after the last one.
            self._fleeting_at_checkpoint = writer.fleeting_bytes

    def mend(self, on_lost_frame: Callable[[Tally], None]) -> None:
        """Makes up for a sync that failed, if one did."""
        if not (file := self.writer.file).needs_mending:
            return
        self._stop_rewriting()
        try:
            file.mend()
        finally:
            while file.lost_frames:
                offset, tally = file.lost_frames.pop()
                self.writer.sealed_chunks.remove(offset)
                if self.budget:
                    self.budget.forget({offset})
                on_lost_frame(tally)

    @property
    def is_rewriting(self) -> bool:
        return self._rewriting is not None

    def make_room(self, tally: Tally, presence: Presence, until: float) -> bool:
        """Thins the file's frames if one more of that plot would pass the budget.

        Returns False if that is not finished by the monotonic time `until`. The next call goes on
        with it.
        """
        if self.budget and not self._is_thinning and self.budget.is_full(tally):
            if not self._can_rewrite:
                self.budget.forget(self.budget.choose())
                self._spaces_frames = True
                return True
            self._stop_rewriting()
            self._rewriting = _Rewriting(self.writer, self._told, self.budget.choose())
            self._is_thinning = True
        if self._is_thinning:
            self._rewrite(presence, until)
        return not self._is_thinning

    def drop_waste(self, presence: Presence, until: float) -> None:
        """Writes the file anew if enough of it is waste, working until that monotonic time.

        It raises nothing, since a failure only leaves the file larger than it need be.
        """
        if self._is_thinning or self.writer.file.needs_mending:
            return
        try:
            is_retry_due = self._unsealed - self._unsealed_at_failure >= _LOOSE_BYTES[0]
            waste = self._unsealed_at_seal - self._needed
            is_worthwhile = waste > max(_LEAST_WASTE, self._worth * _LIVE_WASTE)
            is_worthwhile |= self.writer.fleeting_bytes > max(_LEAST_FLEETING, self.writer.size / 2)
            if is_worthwhile and is_retry_due and not self._rewriting:
                self._begin_rewriting()
            self._rewrite(presence, until)
        except OSError:
            self._unsealed_at_failure = self._unsealed

    def close(self, presence: Presence, until: float) -> None:
        """Writes the end, and has the disk confirm the file. It may be tried again.

        It seals what is left, if that can be done by that monotonic time.
        """
        self._stop_rewriting()
        for name, frame in list(self._newest_spared.items()):
            self._write_frame(frame)
            del self._newest_spared[name]
        if self._end != self.writer.size:
            with contextlib.suppress(OSError):  # The loose chunks have every point anyway.
                for _ in self._seal([], lambda: time.monotonic() < until, is_last=True):
                    pass
            self._waste_at_end = self._unsealed - self._needed
            self.writer.write_end(presence, is_sealed=not self._loose)
            self._end = self.writer.size
        self.writer.file.store()

    def shrink(self, presence: Presence, until: float) -> None:
        """Lets go of a closed file, after writing it anew without its waste if there is time."""
        is_worthwhile = self._waste_at_end > max(_TRIFLE, self._worth * _CLOSED_WASTE)
        is_quick = self._worth <= _LARGEST_AT_CLOSE and time.monotonic() < until
        if is_worthwhile and is_quick and not self._loose:
            with contextlib.suppress(OSError):  # The file is whole as it is.
                if (rewriting := self._begin_rewriting()).copy(until):
                    rewriting.new.write_end(presence)
                    self.writer, self._rewriting = rewriting.replace(), None
        self.abandon()

    def abandon(self) -> None:
        self._stop_rewriting()
        self.writer.abandon()

    @property
    def _can_rewrite(self) -> bool:
        return all(disks.abilities_of(self._directory))

    @property
    def _unsealed(self) -> int:
        """The bytes of the file that are not in sealed chunks."""
        return self.writer.size - self.writer.sealed_bytes

    @property
    def _worth(self) -> int:
        """The size that the file would have without its waste and its loose points."""
        return self.writer.sealed_bytes + self._needed

    def _loose_room(self, series: int) -> int:
        """Returns how many bytes may be written loosely before the next seal."""
        least, most = _LOOSE_BYTES
        for_series = min(_MOST_LOOSE, series * _LOOSE_PER_SERIES)
        return max(least, min(most, self.writer.sealed_bytes // 2), for_series)

    def _seal(
        self, arriving: list[Waiting], may_go_on: Callable[[], bool], *, is_last: bool = False
    ) -> Iterator[list[Waiting]]:
        """Writes the loose and the arriving points as blocks, and yields each written group.

        Wherever this stops, each series' sealed points are the first of all its points.
        """
        for batch in batches([*self._loose, *arriving], as_blocks=True):
            if not may_go_on():
                return
            self.writer.write_sealed(self._told, batch)
            self._loose.remove(batch.sources)
            yield batch.sources
        self.writer.retire_loose()
        if not is_last:
            self.writer.write_checkpoint(self._told)
        self._unsealed_at_seal = self._unsealed

    def _begin_rewriting(self) -> _Rewriting:
        if not self._can_rewrite:
            raise OSError("this disk cannot replace a file")
        disk = os.fstatvfs(self.writer.descriptor)
        if disk.f_blocks and disk.f_bavail * disk.f_frsize < 2 * self._worth:
            raise OSError("the copy would take the room that new values need")
        self._rewriting = _Rewriting(self.writer, self._told)
        return self._rewriting

    def _rewrite(self, presence: Presence, until: float) -> None:
        """Goes on with any rewriting, and changes to the new file once that is done."""
        try:
            if (rewriting := self._rewriting) is None or not rewriting.copy(until):
                return
            new = rewriting.new
            new.write_attributes(presence)
            new.write_tallies(self._told, new.tallies.all())
            needed = new.size - new.sealed_bytes
            for batch in batches(self._loose):
                new.write_loose(self._told, batch)
            new.write_checkpoint(self._told)
            self.writer = rewriting.replace()
        except OSError:
            self._stop_rewriting()
            raise
        self._rewriting, self._is_thinning = None, False
        self._needed = self._unsealed_at_seal = needed
        self._fleeting_at_checkpoint = self._end = 0
        self._unsealed_at_failure = -_LOOSE_BYTES[0]
        if self.budget:
            self.budget.follow(rewriting.moved)

    def _stop_rewriting(self) -> None:
        if self._rewriting:
            self._rewriting.abandon()
        self._rewriting, self._is_thinning = None, False
