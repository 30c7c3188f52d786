"""Finds the processes whose recordings do not hold all that they logged."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from plotcast.store.liveness import Presence
from plotcast.store.runs import Runs, is_left_behind
from plotcast.support import notices

_UNENDED = "it has no end, as after a kill, a full disk or a broken copy"
_COPIED = "it is a copy that was made before the job ended, or of a file that has no end either"


class Shortfall(NamedTuple):
    publisher: str
    problem: str | None
    """What is missing, or None if the process was not expected to close its file, as in a child."""


def shortfalls(runs: Runs, torn: Collection[str] = ()) -> Iterator[Shortfall]:
    """Yields the shortfalls. `torn` has the publishers whose files end in the middle of a chunk.

    A live process has no shortfall, and neither has a killed one whose journal had all its values.
    """
    newest: dict[tuple[str, str, str], Presence] = {}
    for publisher, presence in runs.presences.items():
        if presence.identity.stands_in:  # It has logged nothing that could be missing.
            continue
        about = presence.about
        if about.uncounted:
            lost = notices.counted(about.uncounted, "value")
            problem = f"{_who(runs, publisher)} lost {lost} under names beyond Limits.plots"
            yield Shortfall(publisher, problem)
        is_torn, is_recovered = publisher in torn, bool(about.death and about.death.is_whole)
        if presence.state != "dead" or (is_recovered and not is_torn):
            continue
        newest = newest or {_slot(p): p for run in runs.ids() for p in runs.members(run)}
        # In a copy, a child's parent shows whether the job had ended. Ray's workers have none.
        never_closes = presence.identity.parent if about.is_copy else presence.ends_unclosed
        if (
            is_left_behind(runs, presence)
            or _was_followed(presence, newest[_slot(presence)])
            or (never_closes and not is_torn)
        ):
            yield Shortfall(publisher, None)
        else:
            cause = _COPIED if about.is_copy else _UNENDED
            problem = f"the recording of {_who(runs, publisher)} is cut short: {cause}"
            yield Shortfall(publisher, problem)


def _who(runs: Runs, publisher: str) -> str:
    run, worker = runs.worker_of(publisher)
    return notices.printable(f"worker {worker} of {runs.label(run)}")


def _slot(presence: Presence) -> tuple[str, str, str]:
    return presence.identity.launch, presence.identity.run, presence.identity.worker


def _was_followed(presence: Presence, newest: Presence) -> bool:
    """Tells whether a launcher tried the work again, and not another trial with another config."""
    own, later = presence.identity, newest.identity
    is_retry = presence.about.config == newest.about.config and later.rendezvous is not None
    return is_retry and later.started > own.started
