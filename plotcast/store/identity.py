"""Who a publisher is, and which publishers a viewer wants."""

import itertools
import re
from collections.abc import Collection, Iterable, Iterator
from typing import Annotated

import msgspec

from plotcast.limits import MAX_NAME_LENGTH
from plotcast.support.ids import digest

Id = Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{16}\Z")]
# Leaves room for the suffixes that tell twins and children apart.
Name = Annotated[str, msgspec.Meta(min_length=1, max_length=2 * MAX_NAME_LENGTH)]
# Twelve digits that start like a year are far more likely a time that the user gave as the id.
_GENERATED_ID = re.compile(r"(?!20\d{10})[0-9a-f]{12}")
IMPORTED_HOST = "imported"  # Workers in other tools' logs have this as their host.
LONGEST_RUN_ID = 128
RunId = Annotated[str, msgspec.Meta(min_length=1, max_length=LONGEST_RUN_ID)]
_SHORTEST_ID_START = 4  # Otherwise the name `a` would match every 16th id.


def derived_id(job: str, name: str, number: int) -> str:
    """Returns the id of a job's `number`-th run of that name, on which all its ranks agree."""
    return digest(job, name, number)[:12]


def is_id_of(text: str, run_id: str | None) -> bool:
    """Tells whether `text` is that id, or the start of it."""
    is_start = len(text) >= _SHORTEST_ID_START and (run_id or "").startswith(text)
    return is_start or text == run_id


def is_among(wanted: Collection[str], name: str, run_id: str | None) -> bool:
    return name in wanted or any(is_id_of(text, run_id) for text in wanted)


def unused_name(name: str, taken: Collection[str]) -> str:
    """Returns the first of `name`, `name (2)`, `name (3)` and so on that is not taken."""
    return next(unused_names(name, taken))


def unused_names(name: str, taken: Collection[str]) -> Iterator[str]:
    numbered = (f"{name} ({number})" for number in itertools.count(2))
    return (choice for choice in itertools.chain([name], numbered) if choice not in taken)


class Identity(msgspec.Struct, frozen=True, kw_only=True):
    """One Publisher in one process."""

    id: Id
    run: Name
    worker: Name
    launch: Name
    host: Name
    pid: int
    started: float
    resume: bool = False
    parent: Name | None = None
    """The worker whose Publisher this process inherited."""
    rendezvous: Name | None = None
    """A name that is the same on all nodes of a job, even where their launch ids differ."""
    process: Name | None = None
    """A random id of the process. Unlike a pid, it is never used again."""
    stands_in: bool = False
    """It is no Publisher, but speaks for a watched process; see stand_ins.py."""


def stands_in_for(stand_in: Identity, publishers: Iterable[Identity]) -> bool:
    """Tells whether that is a stand-in which may belong to a run of those, whatever its name."""
    return stand_in.stands_in and any(
        other.launch == stand_in.launch or other.rendezvous == (stand_in.rendezvous or "")
        for other in publishers
    )


class Selection(msgspec.Struct, frozen=True, kw_only=True):
    """The local publishers that a viewer wants. With no runs and no addresses, all."""

    runs: tuple[str, ...] = ()
    addresses: tuple[str, ...] = ()
    launch: str | None = None
    remote_only: bool = False

    def includes(self, identity: Identity, addresses: tuple[str, ...], run_id: str | None) -> bool:
        if self.launch not in (None, identity.launch):
            return False
        if not self.runs and not self.addresses:
            return not self.remote_only
        is_named = is_among(self.runs, identity.run, run_id)
        return is_named or any(address in self.addresses for address in addresses)


def short_id(run_id: str) -> str:
    """Shortens a generated id. One that a user gave stays whole, since those often start alike."""
    return run_id[:6] if _GENERATED_ID.fullmatch(run_id) else run_id
