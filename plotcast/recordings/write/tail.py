"""Adds what a journal has kept to a recording whose writer is gone.

Recovery can itself be killed and repeated, so doing this twice changes nothing but the file's
length.
"""

import contextlib
import os
from collections.abc import Iterator, Mapping

import msgspec
import numpy as np

from plotcast.errors import RecordingError
from plotcast.limits import Limits
from plotcast.plots.series import POINT_BYTES
from plotcast.protocol.messages import Stretch
from plotcast.recordings import chunks, disks
from plotcast.recordings.chunks import Data, Status
from plotcast.recordings.read.lookup import Lookup
from plotcast.recordings.read.overview import read_overview
from plotcast.recordings.read.reader import DamageError, Reader, ignore_damage
from plotcast.recordings.write.backlog import Rows, Waiting
from plotcast.recordings.write.batching import CHUNK_BYTES, batches
from plotcast.recordings.write.writer import Writer, discard
from plotcast.store.bundles import Ints, Roster
from plotcast.store.liveness import Presence
from plotcast.store.tracks import ScalarTrack, Track

_MOMENT_SECONDS = 0.001


def cut_unstored(path: str, stored: int) -> None:
    """Cuts the file at the first damage after the part that the disk has confirmed.

    A write that failed late leaves a hole, and readers take no points that come after later ones.
    """
    with Reader(path, Limits()) as reader:
        if (end := reader.intact_until(stored)) == reader.size:
            return
    try:
        os.truncate(path, end)
    except OSError as error:
        if not disks.is_refusal(error):
            raise


def append_tail(
    path: str, presence: Presence, tracks: Mapping[str, Track], *, closes: bool = False
) -> None:
    """Adds the points that the file lacks, all tallies, and the newer attributes.

    When it returns, the disk has confirmed the file. Where a closed file cannot be added to, they
    go into a new one beside it. Raises OSError and RecordingError.
    """
    if os.path.exists(sequel := _sequel_of(path, presence)):  # That one gets the news.
        return
    if (file := read_overview(path, Limits())) is None:
        raise RecordingError(f"{path} breaks off before its first data")
    with Reader(path, Limits()) as reader:
        checkpoint, end, known = reader.last_checkpoint, len(chunks.START), Status(0.0)
        for header in reader.headers(checkpoint or end, ignore_damage):
            end = header.end
        for _, meta in reader.walk(checkpoint or len(chunks.START), ignore_damage):
            known = meta if isinstance(meta, Status) else known
        version, lacking = reader.version(), list(_lacking(reader, presence.identity.id, tracks))
    news = {
        key: attribute
        for key, attribute in presence.attributes.items()
        if key not in file.attributes or attribute.revision >= file.attributes[key].revision
    }
    has_finished = file.state == "finished"
    # Readers go by the file that heard of a publisher last.
    heard = max(presence.last_heard, file.last_heard + _MOMENT_SECONDS)
    last = Status(
        presence.last_heard,
        "finished" if has_finished else presence.state,
        # A file with tallies after its end can no longer be read by its contents.
        tallies=[] if has_finished and not lacking else [t.tally for t in tracks.values()],
        closed=known.closed or closes,
        lacks_end=known.lacks_end and not closes,
        attributes=news,
    )
    try:
        _append(path, end, checkpoint, version, lacking, last)
    except OSError as error:
        if not disks.is_refusal(error):
            raise
        if lacking or last.tallies or not news.items() <= file.attributes.items():
            whole = msgspec.structs.replace(last, time=heard, attributes=file.attributes | news)
            _write_new(Writer("", presence, path=sequel), presence, lacking, whole)


def write_anew(
    directory: str, presence: Presence, tracks: Mapping[str, Track], *, closes: bool
) -> None:
    """Makes the recording of a publisher that has none. Raises OSError."""
    tallies = [track.tally for track in tracks.values()]
    last = Status(
        presence.last_heard,
        presence.state,
        tallies=tallies,
        closed=closes,
        attributes=presence.attributes,
    )
    lacking = list(_lacking(None, presence.identity.id, tracks))
    _write_new(Writer(directory, presence), presence, lacking, last)


def _append(
    path: str, end: int, checkpoint: int, version: int, lacking: list[Waiting], last: Status
) -> None:
    """Writes the lacking points and the last status from `end` on, and syncs them."""
    file = open(path, "r+b")  # noqa: SIM115 (a file that cannot be opened must not be cut)
    try:
        with file:
            if file.seek(0, os.SEEK_END) > end:  # A kill tore the last chunk.
                file.truncate(file.seek(end))
            for batch in batches(lacking):
                place, meta = (file.tell(), checkpoint), Data(batch.parts)
                packed = chunks.pack(
                    *place, meta, batch.body(), is_loose=version > 1, version=version
                )
                file.writelines(packed)
            file.writelines(
                chunks.pack(file.tell(), checkpoint, last, chunks.NO_BODY, version=version)
            )
            file.flush()
            disks.sync(file.fileno())
    except OSError:
        with contextlib.suppress(OSError):  # The next attempt must not trust what this one wrote.
            os.truncate(path, min(end, os.path.getsize(path)))
        raise


def _write_new(writer: Writer, presence: Presence, lacking: list[Waiting], last: Status) -> None:
    try:
        for batch in batches(lacking):
            writer.write_loose(presence, batch)
        writer.write_status(last)
        writer.file.store()
    except OSError:
        discard(writer)
        raise
    writer.abandon()


def _sequel_of(path: str, presence: Presence) -> str:
    """Returns the path of a file that continues this one. It sorts later, to keep the order."""
    return f"{path.removesuffix(chunks.SUFFIX)}.rest-{presence.identity.id[:8]}{chunks.SUFFIX}"


def _lacking(
    reader: Reader | None, publisher: str, tracks: Mapping[str, Track]
) -> Iterator[Waiting]:
    """Yields the points of the tracks that come after the last ones that the file has."""
    scalars = {name: track for name, track in tracks.items() if isinstance(track, ScalarTrack)}
    reached = _reached(reader, list(scalars)) if reader else {}
    for name, track in scalars.items():
        start = reached.get(name, 0)
        while start < track.end:
            data, end, _ = track.read(start, CHUNK_BYTES // POINT_BYTES)
            first = end - len(data) // POINT_BYTES  # A journal's points have no gaps.
            if data:
                yield Waiting(publisher, track.tally, Rows(data, first, end, None))
            start = end


def _reached(reader: Reader, names: list[str]) -> dict[str, int]:
    """Returns the index after the last point that the file has of each name."""
    lookup, ends = Lookup(reader, ignore_damage, with_bundles=False), dict[int, dict[str, int]]()
    reached, by_roster = dict.fromkeys(names, 0), dict[Roster, Ints]()
    for parts in lookup.bundles() if names else ():
        own = parts.starts + parts.counts
        by_roster[parts.roster] = np.maximum(by_roster.get(parts.roster, own), own)
    for roster, own in by_roster.items():
        for name, end in zip(roster.names, own.tolist(), strict=True):
            reached[name] = max(reached.get(name, 0), end)
    for name in names:
        for is_loose in (False, True):
            for offset in lookup.newest_first(name, -(2**63), 2**63, is_loose=is_loose):
                if offset not in ends:
                    ends[offset] = _ends_in(reader, offset)
                if name in ends[offset]:
                    reached[name] = max(reached[name], ends[offset][name])
                    break
    return reached


def _ends_in(reader: Reader, offset: int) -> dict[str, int]:
    """Returns the index after each series' last point in a chunk. A damaged one gives nothing."""
    try:
        meta = reader.chunk_at(offset).meta
    except DamageError:
        return {}
    parts = meta.parts if isinstance(meta, Data) else []
    return {p.tally.name: p.content.end for p in parts if isinstance(p.content, Stretch)}
