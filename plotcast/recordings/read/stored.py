"""Reads a closed file's plots one at a time, for a viewer that holds only what it shows."""

import contextlib
import sys
from collections.abc import Callable

from plotcast.errors import MessageError, RecordingError
from plotcast.limits import Limits
from plotcast.plots import Scalar
from plotcast.recordings.read.frame_cache import hold_frames
from plotcast.recordings.read.overview import Overview
from plotcast.recordings.read.playback import Playback
from plotcast.recordings.read.reader import DamageError, Reader
from plotcast.recordings.read.series import read_scalar
from plotcast.store.store import Store
from plotcast.store.summaries import Stored
from plotcast.store.tracks import Snapshot


def as_stored(
    file: Overview, limits: Limits, report: Callable[[str], None], *, trusted: bool
) -> Stored | None:
    """None unless it is sealed, and has every scalar that its job logged."""
    if (contents := file.contents) is None or not contents.is_complete:
        return None
    token = object()

    def read(name: str, share: float) -> Snapshot:
        try:
            if contents.layout[name][1] == Scalar.kind:
                # After damage or a rewriting, playing it says what is lost, and keeps the rest.
                with contextlib.suppress(DamageError), Reader(file.path, limits) as reader:
                    return read_scalar(reader, contents, name, (token, name, share), share)
            if snapshot := _played(file, name, limits, report, trusted):
                return snapshot
        except (RecordingError, MessageError) as error:
            report(str(error))
        tally = contents.tally(name)
        return Snapshot(tally.kind, missing=tally.logged + tally.dropped, implicit=0)

    return Stored(contents, contents.layout, read)


def _played(
    file: Overview, name: str, limits: Limits, report: Callable[[str], None], trusted: bool
) -> Snapshot | None:
    store = Store(limits, sys.maxsize, older_frames_share=1)
    Playback(file, store, report, trusted=trusted, wanted=name.__eq__).advance()
    hold_frames(store, 0, report)
    track = store.tracks.get((file.identity.id, name))
    return track.snapshot() if track else None
