"""All that readers know of older formats. It supplies what today's files say for themselves.

Format 1 has no membership, so its files do not say which run they belong to. That is guessed here,
from the identities of all files that are read together. Users have stored the resulting ids, in
edits and in their notes, so these rules must never change:

- The processes of one launch and name are one run.
- A worker that starts again at or before its first step begins another run, as the folds of a
  cross-validation do. Its child processes go with it.
- Launches that share a rendezvous, have different ranks and are close in time are the nodes of one
  job.
- A launch with `resume=True` continues the newest earlier run, preferring its own directory.

Format 2 wrote no heartbeat chunks. It overwrote the body of its first chunk instead.

Nothing else needs upgrading. A file of format 1 has no blocks, loose chunks or contents, so it
reads like one of today's that was never sealed.
"""

import math
import os
import struct
from collections.abc import Iterable
from zlib import crc32

import msgspec

from plotcast.plots import Scalar
from plotcast.plots.series import POINT_BYTES, POINT_STRUCT
from plotcast.protocol.messages import Stretch
from plotcast.recordings.chunks import START, Data, Part
from plotcast.recordings.read.reader import Chunk, DamageError, Reader, ignore_damage
from plotcast.recordings.read.values import values_in
from plotcast.store.attributes import Membership
from plotcast.store.identity import Identity, derived_id
from plotcast.store.liveness import Presence, better_known
from plotcast.store.tally import Tally

_HEARTBEAT = struct.Struct("<dI")  # a time, and the checksum of its 8 bytes
_NODES_SLACK_SECONDS = 600.0  # A job's node may start this long after the others were last heard.


def overwritten_heartbeat(reader: Reader) -> float:
    """Returns when a file of format 2 last heard of its publisher.

    Returns 0 for other formats, and for a heartbeat that was read while it was being overwritten.
    """
    first = reader.header_at(len(START))
    if first is None or first.stored_bytes != _HEARTBEAT.size:
        return 0.0
    data = reader.read(first.body_offset, first.stored_bytes)
    time, checksum = _HEARTBEAT.unpack(data.ljust(_HEARTBEAT.size, b"\0"))
    return float(time) if crc32(data[:8]) == checksum and math.isfinite(time) else 0.0


def lone_membership(reader: Reader, identity: Identity, last_tallies: list[Tally]) -> Membership:
    """Returns the membership of a file that states none, as if there were no other files.

    The tallies at a closed file's end may show that no scalar has a step, which spares a search.
    """
    has_steps = any(t.kind == Scalar.kind and t.implicit < t.logged for t in last_tallies)
    return Membership(
        run_id=derived_id(identity.launch, identity.run, 0),
        worker=identity.worker,
        continues=True,
        began=_first_step(reader) if has_steps or not last_tallies else None,
        # It does not say where it was written, so it is never taken for a copy.
        recording=os.path.dirname(os.path.realpath(reader.path)),
    )


def _first_step(reader: Reader) -> int | None:
    """Returns the step of the first scalar that was logged with an explicit one."""
    for chunk in reader.walk(len(START), ignore_damage):
        for part in chunk.meta.parts if isinstance(chunk.meta, Data) else ():
            stretch, implicit = part.content, part.tally.implicit
            if isinstance(stretch, Stretch) and stretch.rows and implicit < stretch.end:
                row = min(max(0, implicit - stretch.start), stretch.rows - 1)
                return _step_at(reader, chunk, part, row)
    return None


def _step_at(reader: Reader, chunk: Chunk, part: Part, row: int) -> int:
    try:
        (rows,) = values_in(reader, chunk, lambda other: other == part)
    except DamageError:
        return part.low
    return int(POINT_STRUCT.unpack_from(rows.data, row * POINT_BYTES)[0])


class RunGuesser:
    """Guesses the runs of files that have a `lone_membership`.

    The result depends only on which publishers it was given, and not on their order. So every
    reader of the same files gets the same ids.
    """

    def __init__(self) -> None:
        self.memberships: dict[str, Membership] = {}
        """The guess for each publisher. It may change when more are added."""
        self._presences: dict[str, dict[str, Presence]] = {}  # by run name and publisher

    def add(self, presences: Iterable[Presence]) -> None:
        changed = set()
        for presence in presences:
            publisher, name = presence.identity.id, presence.identity.run
            known = self._presences.setdefault(name, {})
            known[publisher] = better_known(known.get(publisher, presence), presence)
            changed.add(name)
        for name in changed:
            self.memberships |= _guess(self._presences[name].values())


class _Launch(msgspec.Struct):
    name: str
    run_ids: list[str]
    """The ids of its runs. There is one more each time that a worker starts over."""
    directory: str | None
    active_at: float = 0.0
    numbers: dict[str, int] = {}
    """The place in `run_ids` of the run that each worker is in."""
    began: dict[str, int] = {}
    """Each worker's first step in that run."""


def _guess(presences: Iterable[Presence]) -> dict[str, Membership]:
    """Applies the module's rules to the publishers of one run name."""
    launches: dict[str, _Launch] = {}
    by_rendezvous: dict[str | None, _Launch] = {}
    found = {}
    for presence in sorted(presences, key=lambda presence: presence.identity.started):
        identity, lone = presence.identity, presence.about.membership
        if identity.launch not in launches:
            other_nodes = by_rendezvous.get(identity.rendezvous) if identity.rendezvous else None
            launches[identity.launch] = _launch_of(presence, other_nodes, [*launches.values()])
        launch = by_rendezvous[identity.rendezvous] = launches[identity.launch]
        launch.active_at = max(launch.active_at, identity.started, presence.last_heard)
        worker, step = identity.worker, lone.began
        number = launch.numbers.get(worker, launch.numbers.get(identity.parent or worker, 0))
        if step is not None:
            if worker in launch.began and step <= launch.began[worker] and not identity.resume:
                number, launch.began[worker] = number + 1, step
            launch.began.setdefault(worker, step)
        launch.numbers[worker] = number
        if number == len(launch.run_ids):
            launch.run_ids.append(derived_id(launch.name, identity.run, number))
        found[identity.id] = msgspec.structs.replace(lone, run_id=launch.run_ids[number])
    return found


def _launch_of(presence: Presence, other_nodes: _Launch | None, earlier: list[_Launch]) -> _Launch:
    identity, directory = presence.identity, presence.about.directory
    delay = identity.started - other_nodes.active_at if other_nodes else math.inf
    if other_nodes and delay < _NODES_SLACK_SECONDS and identity.worker not in other_nodes.numbers:
        return other_nodes
    run_id = derived_id(identity.launch, identity.run, 0)
    if identity.resume and earlier:
        beside = [launch for launch in earlier if launch.directory == directory]
        run_id = (beside or earlier)[-1].run_ids[-1]
    return _Launch(identity.launch, [run_id], directory)
