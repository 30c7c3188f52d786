"""Shows recordings as they unfolded. Each run starts from its own beginning."""

import bisect
import contextlib
import time
from collections.abc import Mapping

import msgspec

from plotcast.errors import RecordingError
from plotcast.plots import StyleRule
from plotcast.store.liveness import Presence
from plotcast.store.store import Key
from plotcast.store.traces import News
from plotcast.store.tracks import Snapshot


class Replay:
    """Stands between a receiver and a catalog, and holds back what has not happened yet."""

    def __init__(self, speed: float) -> None:
        self._speed = speed
        self._began: float | None = None
        self._presences: dict[str, Presence] = {}
        self._held_back: dict[Key, Snapshot] = {}
        self._shown: dict[Key, int] = {}
        self._untold: dict[str, bool] = {}  # who is still playing, and whether it was introduced
        self._origins: dict[tuple[str, str], float] = {}

    @property
    def is_playing(self) -> bool:
        return bool(self._held_back or self._untold)

    def pass_on(
        self, presences: Mapping[str, Presence], snapshots: Mapping[Key, Snapshot], is_loading: bool
    ) -> News:
        """Returns the news that are due by now. Those of live publishers pass straight through."""
        news: News = ({}, {})
        for publisher, presence in presences.items():
            if presence.is_from_file:
                self._presences[publisher] = presence
                self._untold.setdefault(publisher, False)
            else:
                news[0][publisher] = presence
        if any(presence.evicted for presence in presences.values()):
            held = self._held_back.items()
            self._held_back = {
                key: snapshot for key, snapshot in held if not self._presences[key[0]].evicted
            }
        for key, snapshot in snapshots.items():
            (self._held_back if key[0] in self._presences else news[1])[key] = snapshot
        if self._began is None and not is_loading and self._held_back:
            self._began = time.monotonic()
        if self._began is not None:
            self._release(news, (time.monotonic() - self._began) * self._speed)
        return news

    def _release(self, news: News, elapsed: float) -> None:
        for key, snapshot in self._held_back.items():
            if key not in self._shown and (first := _first_time(snapshot)) is not None:
                launch = self._launch(key[0])
                self._origins[launch] = min(first, self._origins.get(launch, first))
        for key, snapshot in list(self._held_back.items()):
            count, total = _count_until(
                snapshot, self._origins.get(self._launch(key[0]), 0) + elapsed
            )
            if count == total or snapshot.kind == StyleRule.kind:
                news[1][key] = self._held_back.pop(key)
            elif count > self._shown.get(key, 0):
                with contextlib.suppress(RecordingError):  # A damaged frame is passed over.
                    news[1][key] = _beginning(snapshot, count)
            self._shown[key] = count
        playing = {publisher for publisher, _ in self._held_back}
        for publisher, is_introduced in list(self._untold.items()):
            if publisher not in playing:
                news[0][publisher] = self._presences[publisher]
                del self._untold[publisher]
            elif not is_introduced:
                news[0][publisher] = msgspec.structs.replace(
                    self._presences[publisher], state="live"
                )
                self._untold[publisher] = True

    def _launch(self, publisher: str) -> tuple[str, str]:
        identity = self._presences[publisher].identity
        return identity.run, identity.launch


def _first_time(snapshot: Snapshot) -> float | None:
    if snapshot.kind != StyleRule.kind and (plots := snapshot.on_disk or snapshot.plots):
        return plots[0].time
    return float(snapshot.points["time"][0]) if len(snapshot.points) else None


def _count_until(snapshot: Snapshot, moment: float) -> tuple[int, int]:
    """Returns how many values had been logged by then, and how many there are."""
    if plots := snapshot.on_disk or snapshot.plots:
        return bisect.bisect_right(plots, moment, key=lambda plot: plot.time), len(plots)
    return bisect.bisect_right(snapshot.points["time"], moment), len(snapshot.points)


def _beginning(snapshot: Snapshot, count: int) -> Snapshot:
    on_disk = snapshot.on_disk[:count]
    plots = (on_disk[-1].load(),) if on_disk else snapshot.plots[:count]
    return msgspec.structs.replace(
        snapshot, points=snapshot.points[:count], plots=plots, on_disk=on_disk
    )
