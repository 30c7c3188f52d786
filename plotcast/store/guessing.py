"""Guesses the runs of workers that do not say theirs: those of the first release.

The result depends only on which publishers there are, so every viewer of them gets the same ids.
"""

from collections.abc import Iterable

import msgspec

from plotcast.store.attributes import Membership
from plotcast.store.identity import derived_id
from plotcast.store.liveness import Presence

_START_SLACK_SECONDS = 600.0  # between the nodes of one job


class _Launch(msgspec.Struct):
    name: str
    ids: list[str]
    """Of its runs. There is another each time that a worker starts over."""
    directory: str | None
    active_at: float = 0.0
    numbers: dict[str, int] = {}
    """By worker: the run that it is in."""
    began: dict[str, int] = {}
    """By worker: the first step of that run."""


def guess_memberships(presences: Iterable[Presence]) -> dict[str, Membership]:
    """For publishers of one run name, by their ids."""
    launches: dict[str, _Launch] = {}
    by_rendezvous: dict[str | None, _Launch] = {}
    found = {}
    for presence in sorted(presences, key=lambda each: each.identity.started):
        identity, step = presence.identity, presence.about.first_step
        if identity.launch not in launches:
            other_nodes = by_rendezvous.get(identity.rendezvous) if identity.rendezvous else None
            launches[identity.launch] = _launch_of(presence, other_nodes, [*launches.values()])
        launch = by_rendezvous[identity.rendezvous] = launches[identity.launch]
        launch.active_at = max(launch.active_at, identity.started, presence.last_heard)
        worker = identity.worker
        number = launch.numbers.get(worker, launch.numbers.get(identity.parent or worker, 0))
        if step is not None:
            if worker in launch.began and step <= launch.began[worker] and not identity.resume:
                number, launch.began[worker] = number + 1, step
            launch.began.setdefault(worker, step)
        launch.numbers[worker] = number
        if number == len(launch.ids):
            launch.ids.append(derived_id(launch.name, identity.run, number))
        found[identity.id] = Membership(
            run_id=launch.ids[number], worker=worker, continues=True, began=step
        )
    return found


def _launch_of(presence: Presence, other_nodes: _Launch | None, earlier: list[_Launch]) -> _Launch:
    identity, directory = presence.identity, presence.about.directory
    is_recent = other_nodes and identity.started - other_nodes.active_at < _START_SLACK_SECONDS
    if other_nodes and is_recent and identity.worker not in other_nodes.numbers:
        return other_nodes
    run_id = derived_id(identity.launch, identity.run, 0)
    if identity.resume and earlier:
        run_id = ([each for each in earlier if each.directory == directory] or earlier)[-1].ids[-1]
    return _Launch(identity.launch, [run_id], directory)
