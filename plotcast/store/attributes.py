"""What a publisher says about itself beside its plots: its run, config, summary and ending.

Each attribute has a revision, and a higher one replaces it whole. It travels and is recorded as
bytes, so a relay also passes on those of a later release.
"""

import functools
from typing import Annotated, Any

import msgspec

from plotcast.errors import MessageError
from plotcast.limits import KIB
from plotcast.store.activity import (
    Activity,
    Alert,
    Death,
    Memory,
    Outlived,
    Place,
    Profile,
    Silence,
)
from plotcast.store.identity import Id, Name, RunId
from plotcast.store.summaries import Stored
from plotcast.store.tally import Count, Step

LARGEST_ATTRIBUTE = 256 * KIB
MOST_ATTRIBUTES = 32
MEMBERSHIP = "membership"
# By convention a program exits with 128 + n after it has handled signal n, here SIGINT or SIGTERM.
_STOPPED_STATUSES = (130, 143)
# These come by themselves, like heartbeats, so they are no news that ends a `poll`.
SAMPLED = frozenset({"activity", "profile", "memory", "silence"})


class Attribute(msgspec.Struct, frozen=True, array_like=True):
    revision: Count
    value: Annotated[bytes, msgspec.Meta(max_length=LARGEST_ATTRIBUTE)]


Attributes = dict[str, Attribute]


class Membership(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Which run a process belongs to, and how it goes on from that run's earlier processes."""

    run_id: RunId
    worker: Name
    continues: bool = False
    """It knows that the run had earlier processes, or was told its id."""
    began: Step | None = None
    """The step of its first scalar that had one."""
    purge_step: Step | None = None
    """It replaces all earlier values from this step on, and no others."""
    cuts: dict[str, Step] | None = None
    """It replaces these plots' earlier values from these steps on, and no others."""
    recording: str | None = None
    """The directory in which it records."""
    follows: Id | None = None
    """The publisher that it was inherited from. Whichever run that one settles on is its own."""
    # The rest is for the processes that come after it.
    number: Count = 0
    """Of its run, among those of this name in the job."""
    configs: tuple[str, ...] = ()
    """A digest of its config after each change, until it first logged."""


class Ending(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """How a Publisher's work ended.

    A process may send one ahead, in case it dies without closing, and may take that back.
    """

    outcome: str
    text: str = ""
    place: Place = Place()
    time: float = 0.0
    is_over: bool = False
    """It counts although the Publisher is still open, since the process has gone on to others."""
    by_status: tuple[str, str] | None = None
    """If the process's exit status decides: the outcomes for 0, and for any other."""
    status: int | None = None
    """The exit status that `text` explains."""
    awaits_status: bool = False
    """Python did not show the status, so the C library is to write it once Python has ended."""

    @property
    def needs_no_restart(self) -> bool:
        """Whether nothing shows that the work was cut off."""
        return self.outcome not in ("failed", "interrupted")

    def with_status(self, status: int) -> "Ending":
        """Returns the ending that holds now that the exit status is known."""
        if self.by_status is None:
            return self
        outcome = "interrupted" if status in _STOPPED_STATUSES else self.by_status[status != 0]
        known = msgspec.structs.replace(self, outcome=outcome, status=status, awaits_status=False)
        if status == self.status:
            return known
        place = self.place if self.status is None else Place()  # or it is that of another exit
        return msgspec.structs.replace(known, text=f"exit status {status}", place=place)


class Edit(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What `plotcast edit` has changed about a run."""

    name: Name | None = None
    tags: dict[str, bool] = {}
    """Added or removed."""
    note: str = ""


class About(msgspec.Struct, frozen=True, kw_only=True):
    """A publisher's attributes, decoded, and what its reader knows besides."""

    membership: Membership | None = None
    """None for a worker of the first release."""
    config: dict[str, Any] = {}
    summary: dict[str, Any] = {}
    tags: tuple[str, ...] = ()
    provenance: dict[str, Any] = {}
    ending: Ending | None = None
    uncounted: Count = 0
    """Values that it lost under names beyond Limits.plots, which have no tally."""

    activity: Activity | None = None
    profile: Profile | None = None
    alerts: tuple[Alert, ...] = ()
    memory: Memory | None = None
    outlived: tuple[Outlived, ...] = ()
    death: Death | None = None
    silence: Silence | None = None
    signal: int = 0
    """The one that ended it, as `plotcast run` saw."""
    exit_status: int | None = None
    """Of its process. It comes after the ending, from the C library or from `plotcast run`."""
    is_copy: bool = False
    """It was read from a file that has no end, and is not where its job wrote it."""
    nonfinite: frozenset[str] = frozenset()
    """The scalars that have a NaN or an infinity."""
    first_step: int | None = None
    """Stands in for `Membership.began` where there is no membership."""
    directory: str | None = None
    """Of the file that it was read from."""
    edit: Edit | None = None
    stored: Stored | None = None

    def unsampled(self) -> "About":
        return msgspec.structs.replace(self, **dict.fromkeys(SAMPLED))


_TYPES = {
    field.name: field.type
    for field in msgspec.structs.fields(About)
    if field.name not in ("is_copy", "nonfinite", "first_step", "directory", "edit", "stored")
}


def with_attributes(about: About, attributes: Attributes) -> About:
    """Raises MessageError."""
    known = {key: _decode(key, each.value) for key, each in attributes.items() if key in _TYPES}
    about = msgspec.structs.replace(about, **known)
    if about.exit_status is None:
        return about
    ending = about.ending or Ending(outcome="unknown", by_status=("finished", "failed"))
    return msgspec.structs.replace(about, ending=ending.with_status(about.exit_status))


@functools.lru_cache(maxsize=64)  # the ranks of a job share one copy of their config
def _decode(key: str, value: bytes) -> Any:
    try:
        return msgspec.msgpack.decode(value, type=_TYPES[key])
    except (msgspec.DecodeError, UnicodeError, RecursionError, TypeError) as error:
        raise MessageError(f"corrupt: its {key} is not valid ({error})") from None
