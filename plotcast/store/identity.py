"""Who a publisher is, and which publishers a viewer wants."""

import itertools
import os
from collections.abc import Collection
from typing import Annotated

import msgspec

from plotcast.limits import MAX_NAME_LENGTH

Id = Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{16}\Z")]
# Leaves room for the suffixes that tell twins and children apart.
Name = Annotated[str, msgspec.Meta(min_length=1, max_length=2 * MAX_NAME_LENGTH)]


def new_id() -> str:
    return os.urandom(8).hex()


def unused_name(name: str, taken: Collection[str]) -> str:
    """`name`, or `name (2)`, `name (3)` and so on."""
    numbered = (f"{name} ({number})" for number in itertools.count(2))
    return next(each for each in itertools.chain([name], numbered) if each not in taken)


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
    """The same on all nodes of a job, even where their launch ids differ."""


class Selection(msgspec.Struct, frozen=True, kw_only=True):
    """The local publishers that a viewer wants. With no runs and no addresses, all."""

    runs: tuple[str, ...] = ()
    addresses: tuple[str, ...] = ()
    launch: str | None = None
    remote_only: bool = False

    def includes(self, identity: Identity, addresses: tuple[str, ...]) -> bool:
        if self.launch not in (None, identity.launch):
            return False
        if not self.runs and not self.addresses:
            return not self.remote_only
        return identity.run in self.runs or any(each in self.addresses for each in addresses)
