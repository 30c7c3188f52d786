"""What a publisher says about itself beside its plots: its run, config, summary and ending.

Each attribute has a revision, and a higher one replaces it whole. It travels and is recorded as
bytes, so a relay also passes on those of a later release.
"""

import contextlib
import functools
from typing import Annotated, Any

import msgspec

from plotcast.errors import MessageError
from plotcast.limits import KIB
from plotcast.store.activity import (
    Activity,
    Alert,
    Death,
    LastWords,
    Memory,
    Outlived,
    Place,
    Profile,
    Role,
    Silence,
)
from plotcast.store.code import PACKS
from plotcast.store.identity import Id, Identity, Name, RunId, derived_id
from plotcast.store.tally import Count, Step

LARGEST_ATTRIBUTE = 256 * KIB
MOST_ATTRIBUTES = 32
MEMBERSHIP, STOPPED = "membership", "stopped"
# By convention a program exits with 128 + n after it has handled signal n, here SIGINT or SIGTERM.
_STOPPED_STATUSES = (130, 143)
# These attributes change without the job logging anything, so they do not end a `poll`'s wait.
SAMPLED = frozenset(
    {"activity", "profile", "memory", "silence", "printed", "last_words", "samples", *PACKS}
)


class Attribute(msgspec.Struct, frozen=True, array_like=True):
    revision: Count
    value: Annotated[bytes, msgspec.Meta(max_length=LARGEST_ATTRIBUTE)]


Attributes = dict[str, Attribute]


class Membership(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Which run a process belongs to, and how it goes on from that run's earlier processes."""

    run_id: RunId
    worker: Name
    continues: bool = False
    """The process knows that the run had earlier processes, or it was told the run's id."""
    began: Step | None = None
    """The step of the first scalar that the process logged with an explicit step."""
    purge_step: Step | None = None
    """If set, the process replaces all earlier values from this step on, and no others."""
    cuts: dict[str, Step] | None = None
    """If set, it replaces just these plots' earlier values, from the step given for each on.

    An empty one replaces nothing. Only recordings of version 2 name any plots.
    """
    recording: str | None = None
    """The directory in which the process records."""
    follows: Id | None = None
    """The publisher that this one was inherited from. This one moves with it to another run."""
    # Readers ignore the rest. Later processes of the job use it to decide on their own runs.
    number: Count = 0
    """The run's place among the job's runs of this name, counted from 0."""
    configs: tuple[str, ...] = ()
    """A digest of the config after each change, until the process first logged."""


def membership_of(identity: Identity, attributes: Attributes) -> Membership:
    """Returns the membership among the attributes, or a default if there is no valid one.

    By default, the publishers of one launch and name are one run. A worker that comes back then
    replaces no earlier value, since nothing says whether it has resumed.
    """
    if MEMBERSHIP in attributes:
        with contextlib.suppress(MessageError):  # `with_attributes` reports it.
            stated: Membership = _decode(MEMBERSHIP, attributes[MEMBERSHIP].value)
            return stated
    run_id = derived_id(identity.launch, identity.run, 0)
    return Membership(run_id=run_id, worker=identity.worker, continues=True, cuts={})


class Ending(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """How a Publisher's work ended.

    A process may send one ahead, in case it dies without closing, and may take that back.
    """

    outcome: str
    text: str = ""
    place: Place = Place()
    time: float = 0.0
    is_over: bool = False
    """The ending counts although the Publisher is open, since the process has gone on to others."""
    by_status: tuple[str, str] | None = None
    """If the process's exit status decides: the outcomes for 0, and for any other."""
    status: int | None = None
    """The exit status that `text` explains."""
    awaits_status: bool = False
    """Python did not show the status, so the C library is to write it once Python has ended."""

    @property
    def needs_no_restart(self) -> bool:
        """Tells whether nothing shows that the work was cut off."""
        return self.outcome not in ("failed", "interrupted")

    @property
    def is_error(self) -> bool:
        """Tells whether an exception ended the work, as opposed to an exit or a signal."""
        return self.outcome == "failed" and not self.text.startswith(("exit status", "SystemExit"))

    def with_status(self, status: int) -> "Ending":
        """Returns the ending that holds now that the exit status is known."""
        if self.by_status is None:
            return self
        outcome = "interrupted" if status in _STOPPED_STATUSES else self.by_status[status != 0]
        known = msgspec.structs.replace(self, outcome=outcome, status=status, awaits_status=False)
        if status == self.status:
            return known
        # A place that explains another status is that of an exit which did not end the process.
        place = self.place if self.status is None else Place()
        return msgspec.structs.replace(known, text=f"exit status {status}", place=place)


class Edit(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What `plotcast edit` has changed about a run."""

    name: Name | None = None
    tags: dict[str, bool] = {}
    """True for each tag that was added, and False for each that was removed."""
    note: str = ""


class About(msgspec.Struct, frozen=True, kw_only=True):
    """A publisher's attributes, decoded, and what its reader knows besides."""

    membership: Membership
    config: dict[str, Any] = {}
    summary: dict[str, Any] = {}
    tags: tuple[str, ...] = ()
    provenance: dict[str, Any] = {}
    ending: Ending | None = None
    uncounted: Count = 0
    """How many values it lost under names beyond Limits.plots, which have no tally."""
    total_steps: Count | None = None
    """The step at which its trainer means to end."""
    stopped: float | None = None
    """When `plotcast stop` asked it to end."""

    role: Role | None = None
    activity: Activity | None = None
    profile: Profile | None = None
    alerts: tuple[Alert, ...] = ()
    memory: Memory | None = None
    outlived: tuple[Outlived, ...] = ()
    death: Death | None = None
    silence: Silence | None = None
    printed: bytes | None = None
    """The newest stretch of its output, as a packed Printed."""
    printed_last: bytes | None = None
    """The same for the end of the log that its journal had after a kill."""
    last_words: LastWords | None = None
    samples: bytes | None = None
    """The newest samples of its stacks, as a packed Piece."""
    code: dict[str, bytes] = {}
    """Its packs of code, each from the attribute of that key."""
    signal: int = 0
    """The signal that ended the process, as `plotcast run` or its agent saw."""
    exit_status: int | None = None
    """The process's status. It comes after the ending, from the C library or `plotcast run`."""

    # The rest are no attributes. A reader finds them out.
    is_copy: bool = False
    """Its file has no end and is not where its job wrote it, so it may be a copy of a live one."""
    nonfinite: frozenset[str] = frozenset()
    """The names of the scalars that have a NaN or an infinity."""
    directory: str | None = None
    """The directory of the file that it was read from."""
    edit: Edit | None = None

    def unsampled(self) -> "About":
        return msgspec.structs.replace(self, **dict.fromkeys(SAMPLED.difference(PACKS[1:])))


_TYPES = {
    field.name: field.type
    for field in msgspec.structs.fields(About)
    if field.name not in ("code", "is_copy", "nonfinite", "directory", "edit")
}


def with_attributes(about: About, attributes: Attributes) -> About:
    """Returns a copy with those attributes decoded. Raises MessageError if one is not valid."""
    known = {key: _decode(key, attributes[key].value) for key in attributes if key in _TYPES}
    if packs := {key: attributes[key].value for key in PACKS if key in attributes}:
        known["code"] = about.code | packs
    about = msgspec.structs.replace(about, **known)
    ending = about.ending
    if about.exit_status is not None:
        ending = ending or Ending(outcome="unknown", by_status=("finished", "failed"))
        ending = ending.with_status(about.exit_status)
    if about.stopped is not None and not (ending and ending.is_error):
        place = ending.place if ending else Place()
        ending = Ending(
            outcome="interrupted", text="plotcast stop", place=place, time=about.stopped
        )
    return about if ending is about.ending else msgspec.structs.replace(about, ending=ending)


@functools.lru_cache(maxsize=64)  # The ranks of a job then share one copy of their config.
def _decode(key: str, value: bytes) -> Any:
    try:
        return msgspec.msgpack.decode(value, type=_TYPES[key])
    except (msgspec.DecodeError, UnicodeError, RecursionError, TypeError) as error:
        raise MessageError(f"corrupt: its {key} is not valid ({error})") from None
