"""A viewer's input from recordings, also from those that are still being written.

All of it runs on the receiver's thread, so it reads in short slices. Live publishers wait for their
acknowledgements meanwhile.
"""

import contextlib
import functools
import math
import os
import time
from collections.abc import Callable, Collection, Sequence

from plotcast.errors import MessageError, RecordingError
from plotcast.importers.importer import origin_of
from plotcast.protocol.sink import Sink
from plotcast.recordings.places import files_of
from plotcast.recordings.read.finding import files_under
from plotcast.recordings.read.overview import (
    Overview,
    is_being_written,
    read_overview,
    with_guessed_runs,
)
from plotcast.recordings.read.playback import FrameListing, Playback, hold_frames
from plotcast.recordings.read.sealed import FileOpener
from plotcast.recordings.read.upgrade import RunGuesser
from plotcast.recordings.recovery import recover_journals, with_journals
from plotcast.sources.overviews import with_edits
from plotcast.store.attributes import MEMBERSHIP
from plotcast.store.liveness import Presence
from plotcast.support import notices
from plotcast.support.allowance import Allowance

_SLICE_SECONDS = 0.05
_SEARCH_SHARE = 0.01  # of one core, so that listing a large tree does not keep an idle viewer busy
# Each search is followed by a look at every open file, which is counted at this cost.
_SECONDS_PER_FILE = 1e-4
_PATIENCE_SECONDS = 3.0  # with a local job, which never answers if it is stopped


class Follower:
    """Finds the files under some paths, and keeps a Store up to date with them."""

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
        """`local` gives the publishers that the viewer also hears directly. See `Disk` too."""
        self.is_behind = True
        self.drops_deleted = False
        self._paths, self._sink, self._local = paths, sink, local
        self._ignored_writer = os.uname().nodename if other_hosts_only else None
        self._opener = FileOpener(sink.store, trusted=sink.allow_code, on_demand=is_lazy)
        self._guesser = RunGuesser()
        self._unwanted = set(unwanted)
        self._set_aside: dict[str, list[Overview]] = {}  # the files of unwanted runs
        self._known: set[str] = set()
        self._opened: dict[str, str] = {}  # the publisher of each file, by path
        self._waiting_since: dict[str, float] = {}  # by path; see `_awaits_job`
        self._playbacks: list[Playback] = []
        self._searches = Allowance(_SEARCH_SHARE, shortest=1.0, longest=30.0)
        self._once = notices.Once()

    def handle(self, ready: Collection[object]) -> None:
        if self.is_behind:
            self.tend()

    def tend(self) -> None:
        store = self._sink.store
        with store.untapped():  # What is in a file already is not recorded again.
            if has_searched := not self._searches.wait:
                self._search()
                self._playbacks = [playback for playback in self._playbacks if not playback.is_done]
            deadline, presences = time.monotonic() + _SLICE_SECONDS, store.liveness.presences
            # While catching up, the files that are up to date would only use up the slice.
            behind = [playback for playback in self._playbacks if playback.is_behind]
            # A dead worker's file may still grow, but that is looked for only after a search.
            due = behind or [
                p for p in self._playbacks if has_searched or not presences[p.publisher].ended
            ]
            gone = []
            for playback in due:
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
            self.is_behind = any(playback.is_behind for playback in self._playbacks)
            if not self.is_behind:
                hold_frames(store, 0, self._report)

    def hurry(self) -> None:
        """Has it search for new files at once."""
        self.is_behind, self._searches.due = True, -math.inf

    def close(self) -> None:
        self.is_behind = False

    def _search(self) -> None:
        started = time.monotonic()
        recover_journals()
        paths = [path for top in self._paths for path in files_under(top, report=self._report)]
        work = time.monotonic() - started + len(self._playbacks) * _SECONDS_PER_FILE
        self._searches.spend(work, started)
        files = with_guessed_runs(with_journals(self._new_files(paths)), self._guesser)
        if files:
            self._revise_guesses()
        for file in with_edits(self._wanted(files), self._report):
            try:
                self._playbacks += self._opener.open(file, self._report)
                self._opened[file.path] = file.identity.id
            except MessageError as error:
                self._report(f"{notices.printable(file.path)}: {error}")
        if self.drops_deleted:  # Only now, since a file that is gone may have been moved.
            self._forget_deleted(paths)

    def _forget_deleted(self, listed: list[str]) -> None:
        """Drops the workers that have ended, and whose recordings have all been deleted."""
        if gone := set(filter(_is_deleted, self._opened.keys() - listed)):
            kept = {publisher for path, publisher in self._opened.items() if path not in gone}
            self._sink.store.forget({self._opened[path] for path in gone} - kept)
            presences = self._sink.store.liveness.presences
            self._playbacks = [p for p in self._playbacks if not presences[p.publisher].evicted]

    def _new_files(self, paths: list[str]) -> list[Overview]:
        """Returns those that can be opened now. The others are looked at again next time."""
        found, local = [], functools.cache(self._local)
        for path in dict.fromkeys(paths):
            if path in self._known:
                continue
            try:
                file = read_overview(path, self._sink.store.limits)
            except RecordingError as error:
                self._known.add(path)
                self._report(str(error))
                continue
            if file is None:  # It has only just been made.
                continue
            if file.writer == self._ignored_writer:
                self._known.add(path)
            elif self._awaits_job(file, local):
                self._searches.due = -math.inf
            elif self._sink.wants(file.identity):
                self._known.add(path)
                found.append(file)
        return found

    def _awaits_job(self, file: Overview, local: Callable[[], Collection[str]]) -> bool:
        """Tells whether a local job should be heard first, which makes its custom plots trusted."""
        publisher, now = file.identity.id, time.monotonic()
        if file.state != "live" or publisher in self._sink.caught_up or publisher not in local():
            return False
        return now - self._waiting_since.setdefault(file.path, now) < _PATIENCE_SECONDS

    def _revise_guesses(self) -> None:
        """A new file may change the runs that were guessed for those that are open already."""
        liveness = self._sink.store.liveness
        for publisher, guess in self._guesser.memberships.items():
            known = liveness.presences.get(publisher)
            if known and MEMBERSHIP not in known.attributes and known.about.membership != guess:
                liveness.annotate(publisher, membership=guess)

    def _wanted(self, files: list[Overview]) -> list[Overview]:
        """Sets the unwanted runs aside, until a later file shows that one goes on."""
        wanted = []
        for file in files:
            if (run := file.about.membership.run_id) in self._unwanted:
                self._set_aside.setdefault(run, []).append(file)
            else:
                wanted += [*self._set_aside.pop(run, ()), file]
        self._unwanted.clear()
        return sorted(wanted, key=lambda file: (file.identity.started, file.path))

    def _report(self, text: str, path: str = "") -> None:
        self._sink.stats.rejected += self._once.warn(text, text)


def _is_deleted(path: str) -> bool:
    """Tells whether a file is gone. A failing disk or a trimmed cache of logs does not count."""
    try:
        os.lstat(path)
    except OSError as error:
        return isinstance(error, FileNotFoundError) and not origin_of(os.path.dirname(path))
    return False


class RecordedFrames:
    """Lists the frames in the recordings of this host's live jobs, since a viewer holds few."""

    def __init__(self, sink: Sink) -> None:
        self._sink = sink
        self._listings: dict[str, FrameListing] = {}  # by publisher
        self._done: set[str] = set()

    def tend(self) -> None:
        store, deadline = self._sink.store, time.monotonic() + _SLICE_SECONDS
        for publisher in store.with_frames() - self._done:
            # If the file cannot be read, the viewer still has the frames that came live.
            with store.untapped(), contextlib.suppress(RecordingError, MessageError):
                self._follow(store.liveness.presences[publisher], deadline)

    def _follow(self, presence: Presence, deadline: float) -> None:
        publisher, sink = presence.identity.id, self._sink
        if publisher not in self._listings:
            directory = presence.about.membership.recording if presence.is_local else None
            if not (paths := files_of(directory, presence.identity) if directory else []):
                self._done.update([publisher] if presence.ended else [])
                return
            self._listings[publisher] = FrameListing(
                paths[0], publisher, sink.store, trusted=sink.allow_code
            )
        listing = self._listings[publisher]
        # The lock is looked at first, since the writer may add frames before it lets go.
        is_final = presence.ended and not is_being_written(listing.path)
        if listing.advance(deadline) and is_final:
            self._done.add(publisher)
            del self._listings[publisher]
