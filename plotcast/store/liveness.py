"""Which publishers there are, and whether they still live."""

import time
from typing import Literal

import msgspec

from plotcast.errors import MessageError
from plotcast.store.identity import Identity

State = Literal["live", "silent", "finished", "dead"]
ENDED = ("finished", "dead")

SILENT_SECONDS = 5.0
# No lock tells of a death on another host, so there a long silence has to.
DEAD_SECONDS = 60.0
_JITTER_SECONDS = 0.5
_STALE_SECONDS = 2.0
_STATES: tuple[State, ...] = ("live", "silent", "dead", "finished")


class Presence(msgspec.Struct, frozen=True):
    identity: Identity
    state: State
    last_heard: float
    transport: str

    @property
    def ended(self) -> bool:
        return self.state in ENDED


class Liveness:
    """One publisher may be heard by several ways at once, some of which lag."""

    def __init__(self, most: int) -> None:
        self.presences: dict[str, Presence] = {}
        self.has_news = False
        self._most = most
        self._changed: dict[str, None] = {}
        self._looked_at = time.time()

    def greet(self, identity: Identity, transport: str, age: float = 0.0) -> None:
        if identity.id in self.presences:
            return
        if len(self.presences) >= self._most:
            raise MessageError(f"too many workers: raise Limits.plots from {self._most:,}")
        self.presences[identity.id] = Presence(identity, "live", time.time() - age, transport)
        self._changed[identity.id] = None
        self.has_news = True

    def hear(self, publisher: str, state: State, age: float | None) -> None:
        """It was last heard `age` seconds ago. With None, this is no sign of life."""
        known = self.presences[publisher]
        heard = known.last_heard if age is None else time.time() - age
        if known.state == "finished":
            return
        if state != "finished" and heard < known.last_heard - _STALE_SECONDS:
            return
        if known.state != "live" and heard <= known.last_heard + _JITTER_SECONDS:
            # Only a new sign of life revives it.
            state, heard = max(state, known.state, key=_STATES.index), known.last_heard
        self.presences[publisher] = Presence(
            known.identity, state, max(heard, known.last_heard), known.transport
        )
        self._changed[publisher] = None
        self.has_news |= state != known.state

    def notice_silence(self) -> None:
        """Call this about twice a second."""
        now = time.time()
        was_frozen, self._looked_at = now - self._looked_at > _STALE_SECONDS, now
        if was_frozen:  # the heartbeats are still waiting to be read
            return
        for publisher, known in self.presences.items():
            quiet, remote = now - known.last_heard, known.transport in ("tcp", "epgm")
            if known.transport == "file":  # its reader knows better
                continue
            if known.state == "live" and quiet > SILENT_SECONDS:
                self.hear(publisher, "silent", age=None)
            elif known.state == "silent" and remote and quiet > DEAD_SECONDS:
                self.hear(publisher, "dead", age=None)

    def take_changed(self) -> dict[str, Presence]:
        changed, self._changed, self.has_news = self._changed, {}, False
        return {publisher: self.presences[publisher] for publisher in changed}
