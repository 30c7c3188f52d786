"""What a file says about its publisher, found without reading its values."""

import contextlib
import math
import os
import time
from collections.abc import Iterator

import msgspec

from plotcast.errors import MessageError
from plotcast.limits import Limits
from plotcast.plots import Scalar
from plotcast.plots.series import POINT_BYTES, POINT_STRUCT
from plotcast.protocol.messages import Stretch
from plotcast.recordings import chunks
from plotcast.recordings.chunks import Data, Later, Status
from plotcast.recordings.contents import Contents
from plotcast.recordings.read.reader import Chunk, DamageError, Reader
from plotcast.store.attributes import About, Attributes, with_attributes
from plotcast.store.identity import Identity
from plotcast.store.liveness import DEAD_SECONDS, Presence, State
from plotcast.support import locks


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
    has_end: bool = True
    """Its writer closed it."""
    attributes: Attributes
    about: About
    contents: Contents | None = None
    """If it is closed and sealed."""
    edition: bytes = b""
    journal: str = ""
    """The directory in which its writer kept a journal."""
    is_temporary: bool = False
    """It is a copy of what a live job had logged, made to be read once."""

    def presence(self) -> Presence:
        return Presence(self.identity, self.state, self.last_heard, "file", about=self.about)


def read_overview(path: str, limits: Limits) -> Overview | None:
    """None if the file is too short to say whose it is. Raises RecordingError.

    Damage is passed over, since reading the values will come upon it and report it.
    """
    with Reader(path, limits) as reader:
        overview = _overview(reader)
        if not (overview and _is_abandoned(overview)):
            return overview
        if not reader.has_changed():
            return _as_dead(overview)
    with Reader(path, limits) as reader:  # Its writer added something before it let go.
        overview = _overview(reader)
    return _as_dead(overview) if overview and overview.state == "live" else overview


def _is_abandoned(file: Overview) -> bool:
    is_local = file.writer == os.uname().nodename
    return is_local and file.state == "live" and is_being_written(file.path) is False


def _as_dead(file: Overview) -> Overview:
    about = msgspec.structs.replace(file.about, is_copy=is_copy(file.path, file.about))
    return msgspec.structs.replace(file, state="dead", about=about)


def is_being_written(path: str) -> bool | None:
    """By this host. None if its file system cannot tell."""
    try:
        return locks.is_locked(path) or locks.is_locked(path)  # it may just have been replaced
    except OSError:
        return None


def is_copy(path: str, about: About) -> bool:
    """Whether a file that breaks off may merely have been copied while its job went on.

    Where the job wrote it, or where a reader of its journal saw the death, it shows a kill.
    """
    if about.death or about.membership is None:
        return False
    home = about.membership.recording
    return home is None or os.path.realpath(home) != os.path.dirname(os.path.realpath(path))


def _overview(reader: Reader) -> Overview | None:
    reader.check_format()
    try:
        found = list(_from_checkpoint(reader))
    except DamageError:
        found = list(reader.walk(len(chunks.START), lambda _: None))
    statuses = [meta for _, meta in found if isinstance(meta, Status)]
    is_sealed = bool(statuses and statuses[0].contents and statuses[0].identity)
    first = statuses[0] if is_sealed else reader.introduction()  # that end repeats the start
    if first is None or first.identity is None:
        return None
    statuses = statuses if is_sealed else [first, *statuses]
    edition, heartbeat = reader.edition(), 0.0 if is_sealed else reader.heartbeat()
    told = (pair for status in statuses for pair in status.attributes.items())
    about, attributes = _described(
        About(directory=os.path.dirname(os.path.abspath(reader.path))),
        dict(sorted(told, key=lambda pair: pair[1].revision)),
    )
    contents = _contents(found)
    if about.membership is None:
        tallies = list(map(contents.tally, contents.layout)) if contents else statuses[-1].tallies
        has_steps = any(t.kind == Scalar.kind and t.implicit < t.logged for t in tallies)
        if has_steps or not (tallies and statuses[-1].closed):
            about = msgspec.structs.replace(about, first_step=_first_step(reader))
    last_heard = max([heartbeat, *(each.time for each in statuses if math.isfinite(each.time))])
    state: State = "finished" if statuses[-1].state == "finished" else "dead"
    if state == "dead" and not statuses[-1].closed:
        is_local = first.writer == os.uname().nodename
        if is_local or time.time() - last_heard < DEAD_SECONDS:
            state = "live"
    has_end = statuses[-1].closed and not statuses[-1].lacks_end
    if state == "dead" and not has_end and is_copy(reader.path, about):
        about = msgspec.structs.replace(about, is_copy=True)
    return Overview(
        path=reader.path,
        identity=first.identity,
        writer=first.writer,
        last_heard=last_heard,
        state=state,
        is_torn=bool(found) and reader.is_torn_at(found[-1].header.end),
        has_end=has_end,
        attributes=attributes,
        about=about,
        contents=contents,
        edition=edition,
        journal=os.fsdecode(first.journal),
    )


def _described(about: About, attributes: Attributes) -> tuple[About, Attributes]:
    """Without the attributes that are not valid."""
    with contextlib.suppress(MessageError):
        return with_attributes(about, attributes), attributes
    valid = Attributes()
    for key, each in attributes.items():
        with contextlib.suppress(MessageError):
            about, valid[key] = with_attributes(about, {key: each}), each
    return about, valid


def _contents(found: list[Chunk]) -> Contents | None:
    """They hold only if no value and no tally came after them."""
    for _, meta in reversed(found):
        if isinstance(meta, Later):
            continue
        if not isinstance(meta, Status) or meta.tallies or not meta.closed:
            break
        if meta.contents:
            with contextlib.suppress(MessageError):
                return Contents(meta.contents)
    return None


def _from_checkpoint(reader: Reader) -> Iterator[Chunk]:
    def refuse(error: DamageError) -> None:
        raise error

    offset = len(chunks.START)
    if checkpoint := reader.last_checkpoint():
        header, status = chunk = reader.chunk_at(checkpoint)
        described = status.described if isinstance(status, Status) else []
        yield from map(reader.chunk_at, sorted(set(described)))
        yield chunk
        offset = header.end
    yield from reader.walk(offset, refuse)


def _first_step(reader: Reader) -> int | None:
    """Of its first scalar that had one."""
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
