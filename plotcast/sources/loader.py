"""Reads the wanted plots of some files into a catalog."""

import functools
import math
import sys
from collections import Counter
from collections.abc import Callable, Mapping, Sequence

import msgspec

from plotcast.errors import MessageError, RecordingError
from plotcast.limits import Limits
from plotcast.plots import Scalar
from plotcast.plots.series import POINT_BYTES
from plotcast.plots.style import STYLES_NAME
from plotcast.recordings.read.frame_cache import hold_frames
from plotcast.recordings.read.gaps import Gaps
from plotcast.recordings.read.overview import Overview
from plotcast.recordings.read.playback import Playback
from plotcast.recordings.read.stored import as_stored
from plotcast.store.store import Key, Store
from plotcast.store.summaries import Layout, Stored
from plotcast.store.traces import TraceCatalog
from plotcast.store.tracks import Snapshot
from plotcast.support import notices
from plotcast.support.progress import Progress

_MOST_RESERVED = 2**34


class Loader:
    """A Store keeps within the limits. Sealed scalars go round it, and share the same cap."""

    def __init__(
        self,
        wanted: Callable[[str], bool],
        sizes: Callable[[Overview], Mapping[str, int]],
        limits: Limits,
        gaps: Gaps,
        *,
        trusted: bool,
    ) -> None:
        """`sizes` gives the bytes that each plot of a file takes in memory."""
        self._wanted, self._sizes, self._gaps, self._trusted = wanted, sizes, gaps, trusted
        self._store = _store_within(limits)
        self._cap, self._once = limits.history_bytes, notices.Once()
        self._scalars: dict[Key, Snapshot] = {}
        self._chosen: dict[int, Layout] = {}
        self._longest = math.inf  # in bytes; a longer series is thinned to that

    def read(self, files: Sequence[Overview], progress: Progress, *, is_lazy: bool = False) -> None:
        copies = Counter(file.identity.id for file in files)
        # A Store joins the files of one publisher.
        files = [
            file if copies[file.identity.id] == 1 else msgspec.structs.replace(file, contents=None)
            for file in files
        ]
        may_go_round = is_lazy or self._share_out(files)
        for number, file in enumerate(files):
            report, stored = functools.partial(self._gaps.add, path=file.path), None
            if may_go_round:
                stored = as_stored(file, self._store.limits, report, trusted=self._trusted)
            try:
                if stored:
                    playback = self._read_stored(file, stored, report, is_lazy)
                else:
                    playback = self._playback(file, report, self._wanted, self._rows(file))
            except MessageError as error:
                shown = notices.printable(file.path)
                raise RecordingError(f"cannot read {shown}: {error}") from None
            for share in playback.in_slices():
                progress((number + share) / len(files))
            progress((number + 1) / len(files))

    def finish(self, catalog: TraceCatalog, *, older_frames: bool = False) -> None:
        store = self._store
        room = store.limits.frame_cache_bytes if older_frames else 0
        hold_frames(store, room, functools.partial(self._gaps.add, path=""))
        played = {key: store.tracks[key].snapshot() for key in store.take_changed()}
        catalog.absorb(store.liveness.take_changed(), self._scalars | played)

    def _share_out(self, files: Sequence[Overview]) -> bool:
        """Short series stay whole as long as a longer one can give way. False if there are so many
        plots that runs must.
        """
        limits = self._store.limits
        if min(limits.history_bytes, limits.plots) >= 2**62:
            return True
        sizes = [
            (size, not _is_sealed_scalar(file, name))  # the second says whether the Store gets it
            for file in files
            for name, size in self._sizes(file).items()
            if self._wanted(name)
        ]
        if len(sizes) > limits.plots:
            return False
        room = limits.history_bytes
        if sum(size for size, _ in sizes) > room:
            for place, size in enumerate(sorted(size for size, _ in sizes)):
                if size > (longest := room / (len(sizes) - place)):
                    self._longest = longest
                    break
                room -= size
            room = max(1, int(sum(min(size, self._longest) for size, is_own in sizes if is_own)))
            self._store = _store_within(msgspec.structs.replace(limits, history_bytes=room))
        return True

    def _share(self, stored: Stored, name: str) -> float:
        if self._longest >= (size := stored.summaries.of(name).held * POINT_BYTES):
            return 1.0
        self._once.warn(
            "history",
            f"the series take over {self._cap:,} bytes, so the longest are thinned (extremes "
            "stay); raise Limits.history_bytes to keep all",
        )
        return self._longest / size

    def _rows(self, file: Overview) -> dict[str, int]:
        """Reserving them spares growing each array, unless they will be thinned anyway."""
        sizes = {name: size for name, size in self._sizes(file).items() if self._wanted(name)}
        room = min(self._store.limits.history_bytes, _MOST_RESERVED) - self._store.history_bytes
        fits = sum(sizes.values()) <= room
        return {name: size // POINT_BYTES for name, size in sizes.items()} if fits else {}

    def _read_stored(
        self, file: Overview, stored: Stored, report: Callable[[str], None], is_lazy: bool
    ) -> Playback:
        if (plots := self._chosen.get(id(stored.plots))) is None:
            plots = {name: each for name, each in stored.plots.items() if self._wanted(name)}
            self._chosen[id(stored.plots)] = plots
        publisher, played = file.identity.id, set()
        for name, (_, kind) in plots.items():
            if name == STYLES_NAME or not (is_lazy or kind == Scalar.kind):
                played.add(name)
            elif not is_lazy:
                self._scalars[publisher, name] = stored.read(name, self._share(stored, name))
        playback = self._playback(file, report, played.__contains__, {})
        self._store.liveness.annotate(
            publisher,
            nonfinite=stored.summaries.nonfinite,
            stored=msgspec.structs.replace(stored, plots=plots) if is_lazy else None,
        )
        return playback

    def _playback(
        self,
        file: Overview,
        report: Callable[[str], None],
        wanted: Callable[[str], bool],
        rows: Mapping[str, int],
    ) -> Playback:
        trusted = self._trusted
        return Playback(file, self._store, report, trusted=trusted, wanted=wanted, expected=rows)


def _store_within(limits: Limits) -> Store:
    return Store(limits, sys.maxsize, older_frames_share=1)


def _is_sealed_scalar(file: Overview, name: str) -> bool:
    contents = file.contents
    return bool(contents and contents.is_complete and contents.layout[name][1] == Scalar.kind)
