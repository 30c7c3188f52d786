"""What a file says about its publisher, found without reading its values."""

import math
import os
import time
from collections.abc import Iterator

import msgspec

from plotcast import locks
from plotcast.errors import MessageError
from plotcast.limits import Limits
from plotcast.plots import Scalar
from plotcast.plots.series import POINT_BYTES, POINT_STRUCT
from plotcast.protocol.messages import Stretch
from plotcast.recordings import chunks
from plotcast.recordings.chunks import Data, Status
from plotcast.recordings.read.reader import Chunk, DamageError, Reader
from plotcast.store.attributes import About, Attributes, with_attributes
from plotcast.store.identity import Identity
from plotcast.store.liveness import DEAD_SECONDS, Presence, State


class Overview(msgspec.Struct, frozen=True, kw_only=True):
    path: str
    identity: Identity
    writer: str
    """The host that writes it."""
    last_heard: float
    state: State
    """Dead if the file lacks the end of its publisher."""
    is_torn: bool
    """It ends in the middle of a chunk."""
    attributes: Attributes
    about: About
    is_temporary: bool = False
    """It is a copy of what a live job had logged, made to be read once."""

    def presence(self) -> Presence:
        return Presence(self.identity, self.state, self.last_heard, "file", about=self.about)


def read_overview(path: str, limits: Limits) -> Overview | None:
    """None if the file is too short to say whose it is. Raises RecordingError.

    Damage is passed over, since reading the values will come upon it and report it.
    """
    is_locked = is_being_written(path)  # asked first: it may write its end meanwhile
    with Reader(path, limits) as reader:
        return _overview(reader, is_locked is not False)


def is_being_written(path: str) -> bool | None:
    """By this host. None if its file system cannot tell."""
    try:
        return locks.is_locked(path)
    except OSError:
        return None


def _overview(reader: Reader, may_be_locked: bool) -> Overview | None:
    first = reader.introduction()
    if first is None or first.identity is None:
        return None
    try:
        found = list(_from_checkpoint(reader))
    except DamageError:
        found = list(reader.walk(len(chunks.START), lambda _: None))
    statuses = [first, *(meta for _, meta in found if isinstance(meta, Status))]
    about, attributes = About(directory=os.path.dirname(os.path.abspath(reader.path))), Attributes()
    told = (pair for status in statuses for pair in status.attributes.items())
    for key, each in dict(sorted(told, key=lambda pair: pair[1].revision)).items():
        try:
            about, attributes[key] = with_attributes(about, {key: each}), each
        except MessageError:
            continue
    if about.membership is None:
        about = msgspec.structs.replace(about, first_step=_first_step(reader, statuses[-1]))
    last_heard = max((each.time for each in statuses if math.isfinite(each.time)), default=0.0)
    state: State = "finished" if statuses[-1].state == "finished" else "dead"
    if state == "dead" and not statuses[-1].closed:
        is_local = first.writer == os.uname().nodename
        if may_be_locked if is_local else time.time() - last_heard < DEAD_SECONDS:
            state = "live"
    return Overview(
        path=reader.path,
        identity=first.identity,
        writer=first.writer,
        last_heard=last_heard,
        state=state,
        is_torn=bool(found) and found[-1].header.end < reader.size,
        attributes=attributes,
        about=about,
    )


def _from_checkpoint(reader: Reader) -> Iterator[Chunk]:
    def refuse(error: DamageError) -> None:
        raise error

    if offset := reader.last_checkpoint():
        status = reader.chunk_at(offset).meta
        described = status.described if isinstance(status, Status) else []
        yield from map(reader.chunk_at, sorted(set(described)))
    yield from reader.walk(offset or len(chunks.START), refuse)


def _first_step(reader: Reader, last: Status) -> int | None:
    """Of its first scalar that had one."""
    if last.closed and all(t.kind != Scalar.kind or t.implicit >= t.logged for t in last.tallies):
        return None
    for header, meta in reader.walk(len(chunks.START), lambda _: None):
        for place, part in enumerate(meta.parts if isinstance(meta, Data) else ()):
            stretch, implicit = part.content, part.tally.implicit
            if isinstance(stretch, Stretch) and stretch.rows and implicit < stretch.end:
                row = min(max(0, implicit - stretch.start), stretch.rows - 1)
                assert isinstance(meta, Data)
                try:
                    data = list(reader.contents(header, meta))[place][1]
                except DamageError:
                    return part.low
                return int(POINT_STRUCT.unpack_from(data, row * POINT_BYTES)[0])
    return None
