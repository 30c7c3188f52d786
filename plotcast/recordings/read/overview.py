"""What a file says about its publisher, found without reading its values."""

import contextlib
import math
import os
import time
from collections.abc import Iterator, Sequence

import msgspec

from plotcast.errors import MessageError
from plotcast.limits import Limits
from plotcast.recordings import chunks
from plotcast.recordings.chunks import Later, Status
from plotcast.recordings.contents import Contents
from plotcast.recordings.read import upgrade
from plotcast.recordings.read.reader import Chunk, DamageError, Reader, ignore_damage, raise_damage
from plotcast.store.attributes import MEMBERSHIP, About, Attributes, membership_of, with_attributes
from plotcast.store.identity import Identity
from plotcast.store.liveness import DEAD_SECONDS, Presence, State
from plotcast.store.plot_source import PlotSource
from plotcast.support import locks


class Overview(msgspec.Struct, frozen=True, kw_only=True):
    path: str
    identity: Identity
    writer: str
    """The host that writes the file."""
    last_heard: float
    state: State
    """It is "dead" if nobody writes the file, and the file does not say "finished"."""
    is_torn: bool
    """The file ends in the middle of a chunk."""
    has_end: bool = True
    """Its writer closed it."""
    attributes: Attributes
    about: About
    contents: Contents | None = None
    """Only a file that is closed and sealed has them."""
    size: int = 0
    edition: bytes = b""
    """With `size`, it shows whether the file is still as it was; see `Reader.edition`."""
    journal: str = ""
    """The directory in which its writer kept a journal."""
    received: PlotSource | None = None
    """The plots of a live publisher that has no file here. `path` is then only a label."""
    read_at: float = msgspec.field(default_factory=time.time)
    """When this was read. What its publisher has said since then is not in it."""

    @property
    def is_recorded(self) -> bool:
        return self.received is None

    @property
    def whole_contents(self) -> Contents | None:
        """The contents, if they lead to every point that the job logged."""
        return self.contents if self.contents and self.contents.is_complete else None

    def presence(self) -> Presence:
        return Presence(self.identity, self.state, self.last_heard, "file", about=self.about)

    def with_about(self, **fields: object) -> "Overview":
        return msgspec.structs.replace(self, about=msgspec.structs.replace(self.about, **fields))


def read_overview(path: str, limits: Limits) -> Overview | None:
    """Returns None if the file is too short to say whose it is. Raises RecordingError.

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


def with_guessed_runs(
    files: Sequence[Overview], guesser: upgrade.RunGuesser | None = None
) -> list[Overview]:
    """Settles the runs of the files that do not state theirs, which takes all of them together.

    Call this once, before choosing among the files, so that a subset keeps the same ids.
    """
    guesser = guesser or upgrade.RunGuesser()
    guesser.add(file.presence() for file in files if MEMBERSHIP not in file.attributes)
    return [
        file
        if MEMBERSHIP in file.attributes
        else file.with_about(membership=guesser.memberships[file.identity.id])
        for file in files
    ]


def is_being_written(path: str) -> bool | None:
    """Tells whether a process on this host writes the file. Returns None if there are no locks."""
    try:
        # A file that is replaced between opening it and asking seems free, so it is asked twice.
        return locks.is_locked(path) or locks.is_locked(path)
    except OSError:
        return None


def is_copy(path: str, about: About) -> bool:
    """Tells whether a file that breaks off may merely have been copied while its job went on.

    It shows a kill only where the job wrote it, or if a reader of its journal saw the death.
    """
    if about.death:
        return False
    home = about.membership.recording
    return home is None or os.path.realpath(home) != os.path.dirname(os.path.realpath(path))


def _is_abandoned(file: Overview) -> bool:
    is_local = file.writer == os.uname().nodename
    return is_local and file.state == "live" and is_being_written(file.path) is False


def _as_dead(file: Overview) -> Overview:
    dead = msgspec.structs.replace(file, state="dead")
    return dead.with_about(is_copy=is_copy(file.path, file.about))


def _overview(reader: Reader) -> Overview | None:
    """An open file that this host writes counts as live here, whether or not it is locked."""
    reader.check_format()
    try:
        found = list(_from_checkpoint(reader))
    except DamageError:
        found = list(reader.walk(len(chunks.START), ignore_damage))
    statuses = [meta for _, meta in found if isinstance(meta, Status)]
    # The end of a sealed file repeats all that its start says.
    is_sealed = bool(statuses and statuses[0].contents and statuses[0].identity)
    first = statuses[0] if is_sealed else reader.introduction()
    if first is None or first.identity is None:
        return None
    statuses = statuses if is_sealed else [first, *statuses]
    last, contents = statuses[-1], _contents(found)
    directory = os.path.dirname(os.path.abspath(reader.path))
    about, attributes = _described(first.identity, statuses, directory)
    if MEMBERSHIP not in attributes:
        tallies = list(map(contents.tally, contents.layout)) if contents else last.tallies
        guess = upgrade.lone_membership(reader, first.identity, tallies if last.closed else [])
        about = msgspec.structs.replace(about, membership=guess)
    times = [status.time for status in statuses if math.isfinite(status.time)]
    last_heard = max([0.0 if is_sealed else upgrade.overwritten_heartbeat(reader), *times])
    state: State = "finished" if last.state == "finished" else "dead"
    is_recent = time.time() - last_heard < DEAD_SECONDS
    if state == "dead" and not last.closed and (is_recent or first.writer == os.uname().nodename):
        state = "live"
    has_end = last.closed and not last.lacks_end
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
        size=reader.size,
        edition=reader.edition(),
        journal=os.fsdecode(first.journal),
    )


def _described(
    identity: Identity, statuses: list[Status], directory: str
) -> tuple[About, Attributes]:
    """Returns the newest attributes, decoded and as they are, without those that are not valid."""
    told = (pair for status in statuses for pair in status.attributes.items())
    attributes = dict(sorted(told, key=lambda pair: pair[1].revision))
    about = About(membership=membership_of(identity, attributes), directory=directory)
    with contextlib.suppress(MessageError):
        return with_attributes(about, attributes), attributes
    valid = Attributes()
    for key, attribute in attributes.items():
        with contextlib.suppress(MessageError):
            about, valid[key] = with_attributes(about, {key: attribute}), attribute
    return about, valid


def _contents(found: list[Chunk]) -> Contents | None:
    """Returns the file's contents, unless a value or a tally after them has outdated them."""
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
    """Yields the chunks that have the newest attributes, the last checkpoint, and all after it."""
    offset = len(chunks.START)
    if checkpoint := reader.last_checkpoint:
        header, status = chunk = reader.chunk_at(checkpoint)
        described = status.described if isinstance(status, Status) else []
        yield from map(reader.chunk_at, sorted(set(described)))
        yield chunk
        offset = header.end
    yield from reader.walk(offset, raise_damage)
