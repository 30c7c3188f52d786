"""What a publisher says about itself beside its plots: its run, config, summary and ending.

Each attribute has a revision, and a higher one replaces it whole. It travels and is recorded as
bytes, so a relay also passes on those of a later release.
"""

import functools
import os
from typing import Annotated, Any

import msgspec

from plotcast.errors import MessageError
from plotcast.limits import KIB
from plotcast.store.identity import Name, RunId
from plotcast.store.tally import Count, Step

LARGEST_ATTRIBUTE = 256 * KIB
MOST_ATTRIBUTES = 16
MEMBERSHIP = "membership"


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
    # The rest is for the processes that come after it.
    number: Count = 0
    """Of its run, among those of this name in the job."""
    configs: tuple[str, ...] = ()
    """A digest of its config after each change, until it first logged."""


class Ending(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """How a process closed its Publisher. One that is killed has none."""

    outcome: str
    text: str = ""
    file: str | None = None
    line: int | None = None
    stack: tuple[str, ...] = ()

    @property
    def place(self) -> str | None:
        return short_place(self.file, self.line)


def short_place(file: str | None, line: int | None) -> str | None:
    return f"{os.path.basename(file)[-60:]}:{line}" if file else None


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

    first_step: int | None = None
    """Stands in for `Membership.began` where there is no membership."""
    directory: str | None = None
    """Of the file that it was read from."""
    edit: Edit | None = None


_TYPES = {
    field.name: field.type
    for field in msgspec.structs.fields(About)
    if field.name not in ("first_step", "directory", "edit")
}


def with_attributes(about: About, attributes: Attributes) -> About:
    """Raises MessageError."""
    known = {key: _decode(key, each.value) for key, each in attributes.items() if key in _TYPES}
    return msgspec.structs.replace(about, **known)


@functools.lru_cache(maxsize=64)  # the ranks of a job share one copy of their config
def _decode(key: str, value: bytes) -> Any:
    try:
        return msgspec.msgpack.decode(value, type=_TYPES[key])
    except (msgspec.DecodeError, UnicodeError, RecursionError, TypeError) as error:
        raise MessageError(f"corrupt: its {key} is not valid ({error})") from None
