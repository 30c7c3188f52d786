"""The one place into which all of a viewer's connections deliver."""

import time
from collections.abc import Hashable

import msgspec

from plotcast.errors import EvictedError, MessageError
from plotcast.limits import Limits
from plotcast.store.identity import Identity
from plotcast.store.store import Store
from plotcast.support import notices

FRAMES_PER_PLOT = 32
_CLOCK_SLACK_SECONDS = 2.0


class SubscriberStats(msgspec.Struct):
    messages: int = 0
    bytes: int = 0
    """As they came through the socket."""
    shared_frames: int = 0
    """Frames that came through shared memory instead."""
    rejected: int = 0
    """Messages and plots that were truncated, oversized, corrupt or of a newer format."""


class Sink:
    def __init__(
        self,
        limits: Limits,
        frames_per_plot: int = FRAMES_PER_PLOT,
        runs: tuple[str, ...] = (),
        allow_code: bool = False,
        launch: str | None = None,
    ) -> None:
        self.store = Store(limits, frames_per_plot)
        self.runs = runs
        """What network peers are asked for; if empty, everything."""
        self.allow_code = allow_code
        self.stats = SubscriberStats()
        self.caught_up: set[str] = set()
        """The publishers whose history has come, up to some moment."""
        self.unreached: set[str] = set()
        """The publishers that were found, but could not be connected to."""
        self._launch, self._opened = launch, time.time()
        self._once = notices.Once()

    def wants(self, identity: Identity) -> bool:
        """A viewer of one launch also wants that job's ranks on other nodes, but no earlier job's.

        The answer may turn True later, once a rank of the launch itself has come.
        """
        if self._launch in (None, identity.launch):
            return True
        if not identity.rendezvous or identity.started < self._opened - _CLOCK_SLACK_SECONDS:
            return False
        known = (each.identity for each in self.store.liveness.presences.values())
        return any((i.launch, i.rendezvous) == (self._launch, identity.rendezvous) for i in known)

    def reject(self, subject: str, error: MessageError) -> None:
        if isinstance(error, EvictedError):
            return
        self.stats.rejected += 1
        self.warn((subject, error.cause), f"{subject} was dropped: {error}")

    def warn(self, subject: Hashable, text: str) -> None:
        """Warns once for each subject. The text may quote what a peer has sent."""
        self._once.warn(subject, notices.printable(text[:1000]))
