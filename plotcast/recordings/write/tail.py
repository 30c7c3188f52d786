"""Adds to a recording whose writer is gone. Doing so twice changes nothing but its length."""

from collections.abc import Iterator, Mapping

from plotcast.limits import Limits
from plotcast.plots.series import POINT_BYTES
from plotcast.protocol.messages import Stretch
from plotcast.recordings import chunks
from plotcast.recordings.chunks import Data, Meta, Status
from plotcast.recordings.read.lookup import Lookup
from plotcast.recordings.read.reader import DamageError, Reader
from plotcast.recordings.write.backlog import Rows, Waiting
from plotcast.recordings.write.batching import CHUNK_BYTES, batches
from plotcast.store.liveness import Presence
from plotcast.store.tracks import ScalarTrack, Track


def append_tail(path: str, presence: Presence, tracks: Mapping[str, Track]) -> None:
    """The points that the file lacks, all tallies, and the newer attributes.

    Raises OSError and RecordingError.
    """
    with Reader(path, Limits()) as reader:
        checkpoint, end = reader.last_checkpoint(), len(chunks.START)
        known = Status(0.0)
        for header, meta in reader.walk(checkpoint or end, lambda _: None):
            end, known = header.end, meta if isinstance(meta, Status) else Status(0.0)
        version, lacking = reader.version(), list(_lacking(reader, presence.identity.id, tracks))
    news: list[tuple[Meta, chunks.Body]] = [(Data(b.parts), b.body()) for b in batches(lacking)]
    last = Status(
        presence.last_heard,
        presence.state,
        tallies=[track.tally for track in tracks.values()],
        closed=known.closed,
        lacks_end=known.lacks_end,
        attributes=presence.attributes,
    )
    with open(path, "r+b") as file:
        file.truncate(end)  # a kill may have torn the last chunk
        file.seek(end)
        for meta, body in [*news, (last, chunks.NO_BODY)]:
            is_loose = isinstance(meta, Data) and version > 1
            file.writelines(
                chunks.pack(file.tell(), checkpoint, meta, body, is_loose=is_loose, version=version)
            )


def _lacking(reader: Reader, publisher: str, tracks: Mapping[str, Track]) -> Iterator[Waiting]:
    lookup, ends = Lookup(reader, lambda _: None), dict[int, dict[str, int]]()
    for name, track in tracks.items():
        if not isinstance(track, ScalarTrack):
            continue
        start = 0
        for is_loose in (False, True):
            for offset in lookup.newest_first(name, -(2**63), 2**63, is_loose=is_loose):
                if offset not in ends:
                    ends[offset] = _ends_in(reader, offset)
                if name in ends[offset]:
                    start = max(start, ends[offset][name])
                    break
        while start < track.end:
            data, end, _ = track.read(start, CHUNK_BYTES // POINT_BYTES)
            first = end - len(data) // POINT_BYTES  # a journal's points have no gap between them
            if data:
                yield Waiting(publisher, track.tally, Rows(data, first, end, None))
            start = end


def _ends_in(reader: Reader, offset: int) -> dict[str, int]:
    try:
        meta = reader.chunk_at(offset).meta
    except DamageError:
        return {}
    parts = meta.parts if isinstance(meta, Data) else []
    return {p.tally.name: p.content.end for p in parts if isinstance(p.content, Stretch)}
