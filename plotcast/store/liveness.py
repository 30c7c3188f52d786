"""Which publishers there are, and whether they still live."""

import contextlib
import time
from collections.abc import Callable
from typing import Any, Literal

import msgspec

from plotcast.errors import MessageError
from plotcast.store.attributes import (
    MEMBERSHIP,
    MOST_ATTRIBUTES,
    SAMPLED,
    About,
    Attributes,
    with_attributes,
)
from plotcast.store.identity import Identity

State = Literal["live", "silent", "finished", "dead"]
ENDED = ("finished", "dead")
# Of several workers, the first of these that one has is the run's.
OUTCOMES = ("running", "failed", "killed", "interrupted", "unknown", "finished")

SILENT_SECONDS = 5.0
# No lock tells of a death on another host, so there a long silence has to.
DEAD_SECONDS = 60.0
_JITTER_SECONDS = 0.5
_STALE_SECONDS = 2.0
STATES: tuple[State, ...] = ("live", "silent", "dead", "finished")
_MOST_EVICTED = 1_000_000


class Presence(msgspec.Struct, frozen=True, gc=False):
    identity: Identity
    state: State
    last_heard: float
    transport: str
    attributes: Attributes = {}
    about: About = About()
    evicted: bool = False
    """Its plots gave way to a newer run's. It is remembered, so that they are not taken again."""

    @property
    def run_id(self) -> str | None:
        return self.about.membership.run_id if self.about.membership else None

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
        """Ray and DataLoaders end their processes without running exit handlers."""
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
        """It has closed, and its process is exiting with a status that is not known yet."""
        return self.about.ending is not None and self.about.ending.awaits_status


class Liveness:
    """One publisher may be heard by several ways at once, some of which lag."""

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
        """With its membership, since another thread may ask for its run at once."""
        if identity.id in self.presences:
            return
        is_full = len(self.presences) - min(self._evicted, _MOST_EVICTED) >= self._most
        if is_full and (self._evicted >= _MOST_EVICTED or not self._make_room()):
            raise MessageError(f"too many workers: raise Limits.plots from {self._most:,}")
        about = About()
        with contextlib.suppress(MessageError):  # `describe` will say so
            if attributes and MEMBERSHIP in attributes:
                about = with_attributes(about, {MEMBERSHIP: attributes[MEMBERSHIP]})
        heard = time.time() - age
        self.presences[identity.id] = Presence(identity, "live", heard, transport, about=about)
        self._changed[identity.id] = None
        self.has_news = True

    def hear(
        self, publisher: str, state: State, age: float | None, *, is_sure: bool = False
    ) -> None:
        """It was last heard `age` seconds ago. With None, this is no sign of life.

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
        """Take those that are newer than what is known. Raises MessageError."""
        known = self.presences[publisher]
        held = known.attributes
        news = {
            key: each
            for key, each in attributes.items()
            if key not in held or each.revision > held[key].revision
        }
        if len(held.keys() | news) > MOST_ATTRIBUTES:
            raise MessageError("corrupt: it has too many attributes")
        if news and not known.evicted:
            has_news = self.has_news or not SAMPLED.issuperset(news)
            self._update(known, attributes=held | news, about=with_attributes(known.about, news))
            self.has_news = has_news
            self._described[publisher] = None

    def annotate(self, publisher: str, **facts: Any) -> None:
        """Set the fields of About that only a reader knows."""
        known = self.presences[publisher]
        self._update(known, about=msgspec.structs.replace(known.about, **facts))

    def evict(self, publisher: str) -> None:
        known = self.presences[publisher]
        self._update(
            known, attributes={}, about=About(membership=known.about.membership), evicted=True
        )
        self._evicted += 1

    def take_described(self) -> list[str]:
        """The publishers whose attributes have changed since the last call."""
        described, self._described = self._described, {}
        return list(described)

    def _update(self, known: Presence, **fields: Any) -> None:
        self.presences[known.identity.id] = msgspec.structs.replace(known, **fields)
        self._changed[known.identity.id] = None
        self.has_news = True

    def notice_silence(self) -> None:
        """Call this about twice a second."""
        now = time.time()
        was_frozen, self._looked_at = now - self._looked_at > _STALE_SECONDS, now
        if was_frozen:  # the heartbeats are still waiting to be read
            return
        for publisher, known in self.presences.items():
            quiet, remote = now - known.last_heard, known.is_remote
            if known.is_from_file:  # its reader knows better
                continue
            if known.state == "live" and quiet > SILENT_SECONDS:
                self.hear(publisher, "silent", age=None)
            elif known.state == "silent" and remote and quiet > DEAD_SECONDS:
                self.hear(publisher, "dead", age=None)

    def take_changed(self) -> dict[str, Presence]:
        changed, self._changed, self.has_news = self._changed, {}, False
        return {publisher: self.presences[publisher] for publisher in changed}
