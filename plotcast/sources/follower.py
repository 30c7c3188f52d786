"""A viewer's input from recordings, also from those that are still being written."""

import functools
import os
import time
from collections.abc import Callable, Collection, Sequence

from plotcast.errors import MessageError, RecordingError
from plotcast.plots.style import STYLES_NAME
from plotcast.protocol.sink import Sink
from plotcast.recordings.read.finding import files_under
from plotcast.recordings.read.frame_cache import hold_frames
from plotcast.recordings.read.overview import Overview, read_overview
from plotcast.recordings.read.playback import Playback
from plotcast.recordings.read.stored import as_stored
from plotcast.recordings.recovery import recover_journals, with_journals
from plotcast.sources.overviews import with_edits
from plotcast.support import notices

_SLICE_SECONDS = 0.05  # live publishers wait for their acknowledgements meanwhile
_SEARCH_SECONDS = 1.0
_SECONDS_PER_FILE = 1e-4  # to see whether one of a dead worker has grown after all
_PATIENCE_SECONDS = 3.0  # a job that is stopped never answers
_REST_PER_WORK = 100  # listing a large tree must not keep an idle viewer busy


class Follower:
    def __init__(
        self,
        paths: Sequence[str],
        sink: Sink,
        unwanted: Collection[str] = (),
        *,
        other_hosts_only: bool = False,
        is_lazy: bool = False,
        local: Callable[[], Collection[str]] = tuple,
    ) -> None:
        """`local` gives the publishers that the viewer also hears directly."""
        self._local = local
        self._found_at: dict[str, float] = {}  # the files that wait for those
        self._is_lazy = is_lazy
        self._ignored_writer = os.uname().nodename if other_hosts_only else None
        self.is_behind = True
        self._paths, self._sink = paths, sink
        self._unwanted = set(unwanted)
        self._set_aside: dict[str | None, list[Overview]] = {}
        self._known: set[str] = set()
        self._playbacks: list[Playback] = []
        self._search_at = 0.0
        self._once = notices.Once()

    def handle(self, ready: Collection[object]) -> None:
        if self.is_behind:
            self.tend()

    def tend(self) -> None:
        store = self._sink.store
        with store.untapped():
            if is_thorough := time.monotonic() >= self._search_at:
                self._search()
                self._playbacks = [each for each in self._playbacks if not each.is_done]
            deadline = time.monotonic() + _SLICE_SECONDS
            # While catching up, those that are done already would only use up the slice.
            behind = [each for each in self._playbacks if each.is_behind]
            presences = store.liveness.presences
            living = [
                each
                for each in self._playbacks
                if is_thorough or not presences[each.publisher].ended
            ]
            gone = []
            for playback in behind or living:
                if behind and time.monotonic() > deadline:
                    break
                try:
                    playback.advance(deadline)
                except RecordingError as error:
                    if playback.is_closed:  # All of it was read, so nothing is missing.
                        gone.append(playback)
                    else:
                        self._report(str(error))
                    playback.is_behind = False
            self._playbacks = [p for p in self._playbacks if not (p.is_done or p in gone)]
            self.is_behind = any(each.is_behind for each in self._playbacks)
            if not self.is_behind:
                hold_frames(store, 0, self._report)

    def hurry(self) -> None:
        self.is_behind, self._search_at = True, 0.0

    def close(self) -> None:
        self.is_behind = False

    def _search(self) -> None:
        started, store = time.monotonic(), self._sink.store
        recover_journals()
        files = [file for path in self._paths for file in files_under(path, report=self._report)]
        work = time.monotonic() - started + len(self._playbacks) * _SECONDS_PER_FILE
        self._search_at = started + max(_SEARCH_SECONDS, min(30, work * _REST_PER_WORK))
        found, local = [], functools.cache(self._local)
        for file in (each for each in dict.fromkeys(files) if each not in self._known):
            try:
                overview = read_overview(file, store.limits)  # None if it has only just been made
                if overview and overview.writer == self._ignored_writer:
                    self._known.add(file)
                elif overview and self._awaits(overview, local):
                    self._search_at = started
                elif overview and self._sink.wants(overview.identity):
                    self._known.add(file)
                    found.append(overview)
            except RecordingError as error:
                self._known.add(file)
                self._report(str(error))
        for overview in with_edits(self._wanted(with_journals(found)), self._report):
            try:
                self._playbacks.append(self._playback(overview))
            except MessageError as error:
                self._report(f"{notices.printable(overview.path)}: {error}")

    def _awaits(self, file: Overview, local: Callable[[], Collection[str]]) -> bool:
        """A job's own word comes first, since only that makes its custom plots trusted."""
        publisher, now = file.identity.id, time.monotonic()
        if file.state != "live" or publisher in self._sink.caught_up or publisher not in local():
            return False
        return now - self._found_at.setdefault(file.path, now) < _PATIENCE_SECONDS

    def _playback(self, file: Overview) -> Playback:
        store, trusted, stored = self._sink.store, self._sink.allow_code, None
        if self._is_lazy and file.identity.id not in store.liveness.presences:
            stored = as_stored(file, store.limits, self._report, trusted=trusted)
        wanted = STYLES_NAME.__eq__ if stored else None
        playback = Playback(file, store, self._report, trusted=trusted, wanted=wanted)
        if stored:
            nonfinite = stored.summaries.nonfinite
            store.liveness.annotate(file.identity.id, stored=stored, nonfinite=nonfinite)
        return playback

    def _wanted(self, found: list[Overview]) -> list[Overview]:
        wanted = []
        for overview in found:
            if (run := overview.presence().run_id) in self._unwanted:
                self._set_aside.setdefault(run, []).append(overview)
            else:
                wanted += [*self._set_aside.pop(run, ()), overview]
        self._unwanted.clear()  # a file that comes later may change the answer
        return sorted(wanted, key=lambda each: (each.identity.started, each.path))

    def _report(self, text: str, path: str = "") -> None:
        self._sink.stats.rejected += self._once.warn(text, text)
