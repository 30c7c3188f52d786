"""What all of one viewer's connections deliver into."""

import msgspec

from plotcast import notices
from plotcast.errors import MessageError
from plotcast.limits import Limits
from plotcast.store.store import Store
from plotcast.transport.copier import Copier
from plotcast.transport.recycler import Recycler

FRAMES_PER_PLOT = 32


class SubscriberStats(msgspec.Struct):
    messages: int = 0
    bytes: int = 0
    """As they came through the socket."""
    shared_frames: int = 0
    """Frames that came through shared memory instead."""
    rejected: int = 0
    """Messages and plots that were truncated, oversized, corrupt or of a newer format."""


class Inbox:
    def __init__(
        self,
        limits: Limits,
        frames_per_plot: int = FRAMES_PER_PLOT,
        runs: tuple[str, ...] = (),
        allow_code: bool = False,
    ) -> None:
        self.store = Store(limits, frames_per_plot)
        self.runs = runs
        """What network peers are asked for; if empty, everything."""
        self.allow_code = allow_code
        self.stats = SubscriberStats()
        self.copier = Copier()
        self.recycler = Recycler()
        self._once = notices.Once()

    def reject(self, subject: str, error: MessageError) -> None:
        self.stats.rejected += 1
        text = notices.printable(f"{subject} was dropped: {error}"[:1000])
        self._once.warn((subject, error.cause), text)
