"""Which publishers there are, and whether they still live."""

import time
from collections.abc import Callable
from typing import Any, Literal

import msgspec

from plotcast.errors import MessageError
from plotcast.store.attributes import (
    MOST_ATTRIBUTES,
    SAMPLED,
    About,
    Attributes,
    Membership,
    membership_of,
    with_attributes,
)
from plotcast.store.identity import Identity
from plotcast.store.plot_source import PlotSource

State = Literal["live", "silent", "finished", "dead"]
ENDED = ("finished", "dead")
# A run's outcome is the first of these that any of its workers has.
OUTCOMES = ("running", "failed", "killed", "interrupted", "unknown", "finished")

SILENT_SECONDS = 5.0
# No lock shows a death on another host, so there a silence this long counts as one.
DEAD_SECONDS = 60.0
_JITTER_SECONDS = 0.5
_STALE_SECONDS = 2.0
STATES: tuple[State, ...] = ("live", "silent", "dead", "finished")
_BY_KNOWLEDGE = ("dead", "silent", "live", "finished")
_MOST_EVICTED = 1_000_000
_UNDESCRIBED = About(membership=Membership(run_id="", worker=""))


class Presence(msgspec.Struct, frozen=True, gc=False):
    """What is known of one publisher at one moment."""

    identity: Identity
    state: State
    last_heard: float
    transport: str
    attributes: Attributes = {}
    about: About = _UNDESCRIBED
    """The attributes, decoded. By default it has only the membership."""
    evicted: bool = False
    """Its plots gave way to a newer run's. It is remembered, so that they are not taken again."""
    source: PlotSource | None = None
    """Where a catalog reads its plots, if they come in no snapshots because they stay on disk."""

    def __post_init__(self) -> None:
        if self.about is _UNDESCRIBED:
            about = About(membership=membership_of(self.identity, self.attributes))
            msgspec.structs.force_setattr(self, "about", about)

    @property
    def run_id(self) -> str:
        return self.about.membership.run_id

    @property
    def is_local(self) -> bool:
        """Tells whether the publisher is heard on this host, so its clock and paths are ours."""
        return self.transport in ("inproc", "ipc")

    @property
    def is_remote(self) -> bool:
        """Tells whether it is heard over the network, where only silence shows that it died."""
        return self.transport in ("tcp", "epgm")

    @property
    def is_from_file(self) -> bool:
        """Tells whether it is known only from a recording."""
        return self.transport == "file"

    @property
    def ended(self) -> bool:
        return self.state in ENDED

    @property
    def ends_unclosed(self) -> bool:
        """Tells whether it is a process of Ray or a DataLoader, which run no exit handlers."""
        return bool(self.identity.parent) or (self.identity.rendezvous or "").startswith("ray-")

    @property
    def outcome(self) -> str:
        ending = self.about.ending
        if not (self.ended or (ending and ending.is_over)):
            return "running"
        if ending:
            return ending.outcome if ending.outcome in OUTCOMES else "unknown"
        is_killed = self.state == "dead" and not (self.ends_unclosed or self.about.is_copy)
        return "killed" if is_killed else "unknown"

    @property
    def awaits_status(self) -> bool:
        """Tells whether it has closed, and its process exits with a status not known yet."""
        return self.about.ending is not None and self.about.ending.awaits_status


def better_known(one: Presence, other: Presence) -> Presence:
    """Of two accounts of one publisher, as in two files, returns the one that knows more.

    A file that breaks off says "dead" for want of an end, so that state knows least.
    """
    return max(one, other, key=lambda known: (_BY_KNOWLEDGE.index(known.state), known.last_heard))


class Liveness:
    """The presences of a Store. One may be heard by several ways, some of which lag."""

    def __init__(self, most: int, make_room: Callable[[], bool] = lambda: False) -> None:
        self.presences: dict[str, Presence] = {}
        self.has_news = False
        self.endings = 0
        """How often a publisher has ended."""
        self._most, self._make_room, self._evicted = most, make_room, 0
        self._described: dict[str, None] = {}
        self._changed: dict[str, None] = {}
        self._looked_at = time.time()

    def greet(
        self,
        identity: Identity,
        transport: str,
        age: float = 0.0,
        attributes: Attributes | None = None,
    ) -> None:
        """Adds a publisher, unless it is known. Raises MessageError if there is no room for it.

        Of the attributes it takes only the membership, since another thread may ask for the run
        before `describe` is called.
        """
        if identity.id in self.presences:
            return
        is_full = len(self.presences) - min(self._evicted, _MOST_EVICTED) >= self._most
        if is_full and (self._evicted >= _MOST_EVICTED or not self._make_room()):
            raise MessageError(f"too many workers: raise Limits.plots from {self._most:,}")
        about = About(membership=membership_of(identity, attributes or {}))
        heard = time.time() - age
        self.presences[identity.id] = Presence(identity, "live", heard, transport, about=about)
        self._changed[identity.id] = None
        self.has_news = True

    def hear(
        self, publisher: str, state: State, age: float | None, *, is_sure: bool = False
    ) -> None:
        """Notes the state of a publisher that was heard `age` seconds ago, or not at all if None.

        A report that `is_sure` counts even if the publisher was heard later by another way.
        """
        known = self.presences[publisher]
        heard = known.last_heard if age is None else time.time() - age
        if known.state == "finished":
            return
        if state != "finished" and not is_sure and heard < known.last_heard - _STALE_SECONDS:
            return
        if known.state != "live" and heard <= known.last_heard + _JITTER_SECONDS:
            # Only a new sign of life revives it.
            state = max(state, known.state, key=STATES.index)
            heard = heard if is_sure else known.last_heard
        evicted = known.evicted and state in ENDED
        self.presences[publisher] = msgspec.structs.replace(
            known, state=state, last_heard=max(heard, known.last_heard), evicted=evicted
        )
        self._evicted -= known.evicted and not evicted
        self._changed[publisher] = None
        self.has_news |= state != known.state
        self.endings += state in ENDED and not known.ended

    def describe(self, publisher: str, attributes: Attributes) -> None:
        """Takes the attributes that are newer than the known ones. Raises MessageError."""
        known = self.presences[publisher]
        held = known.attributes
        news = {
            key: attribute
            for key, attribute in attributes.items()
            if key not in held or attribute.revision > held[key].revision
        }
        if len(held.keys() | news) > MOST_ATTRIBUTES:
            raise MessageError("corrupt: it has too many attributes")
        if news and not known.evicted:
            has_news = self.has_news or not SAMPLED.issuperset(news)
            self._update(known, attributes=held | news, about=with_attributes(known.about, news))
            self.has_news = has_news
            self._described[publisher] = None

    def annotate(self, publisher: str, **facts: Any) -> None:
        """Sets fields of About that the reader has found out, and the publisher has not said."""
        known = self.presences[publisher]
        self._update(known, about=msgspec.structs.replace(known.about, **facts))

    def set_source(self, publisher: str, source: PlotSource | None) -> None:
        self._update(self.presences[publisher], source=source)

    def evict(self, publisher: str) -> None:
        known = self.presences[publisher]
        about = About(membership=known.about.membership)
        self._update(known, attributes={}, about=about, evicted=True, source=None)
        self._evicted += 1

    def take_described(self) -> list[str]:
        """Returns the publishers whose attributes have changed since the last call."""
        described, self._described = self._described, {}
        return list(described)

    def _update(self, known: Presence, **fields: Any) -> None:
        self.presences[known.identity.id] = msgspec.structs.replace(known, **fields)
        self._changed[known.identity.id] = None
        self.has_news = True

    def notice_silence(self) -> None:
        """Marks quiet publishers as silent or dead. Call this about twice a second."""
        now = time.time()
        was_frozen, self._looked_at = now - self._looked_at > _STALE_SECONDS, now
        if was_frozen:  # This process stood still, so heartbeats may be waiting to be read.
            return
        for publisher, known in self.presences.items():
            quiet, remote = now - known.last_heard, known.is_remote
            if known.is_from_file:  # The file's reader decides, since a file may lag.
                continue
            if known.state == "live" and quiet > SILENT_SECONDS:
                self.hear(publisher, "silent", age=None)
            elif known.state == "silent" and remote and quiet > DEAD_SECONDS:
                self.hear(publisher, "dead", age=None)

    def take_changed(self) -> dict[str, Presence]:
        changed, self._changed, self.has_news = self._changed, {}, False
        return {publisher: self.presences[publisher] for publisher in changed}
