"""Moves what killed workers left in their journals into their recordings."""

import contextlib
import os
import time

import msgspec

from plotcast import locks, notices
from plotcast.errors import PlotcastError
from plotcast.journal import directory as files
from plotcast.journal.directory import Journal, journals_in
from plotcast.journal.reader import JournalReader
from plotcast.limits import Limits
from plotcast.paths import shm_directory
from plotcast.recordings.places import draft_of, files_of
from plotcast.recordings.read.overview import read_overview
from plotcast.recordings.write.tail import append_tail
from plotcast.recordings.write.writer import Writer
from plotcast.store.attributes import Attributes
from plotcast.store.identity import Identity
from plotcast.store.store import Store

_UNLIMITED = Limits(history_bytes=2**62, plots=2**62)
_TURN_SECONDS = 30.0
_UNBORN_SECONDS = 60.0
_KEPT_SECONDS = 7 * 24 * 3600.0  # if its recording cannot be written

_once = notices.Once()


def recover_journals() -> None:
    """Whatever reads recordings calls this first. It never raises."""
    for journal in journals_in(shm_directory()):
        with contextlib.suppress(OSError):  # another process was quicker
            if journal.is_abandoned:
                _attend(journal)
            elif not journal.has(files.HEAD) and _age(journal) > _UNBORN_SECONDS:
                journal.remove()


def amend_recording(directory: str, identity: Identity, attributes: Attributes) -> None:
    """Add attributes to the recording of a process that has ended."""
    for path in files_of(directory, identity):
        with contextlib.suppress(OSError, PlotcastError):
            overview = read_overview(path, _UNLIMITED)
            if overview and overview.state != "live" and not overview.is_torn:
                amended = msgspec.structs.replace(overview.presence(), attributes=attributes)
                append_tail(path, amended, {})


def _attend(journal: Journal) -> None:
    try:
        if not journal.has(files.RECOVERED):
            with locks.taking_turns(journal.path("turn"), _TURN_SECONDS) as has_turn:
                if has_turn and not journal.has(files.RECOVERED) and _recover(journal):
                    journal.mark(files.RECOVERED)
        if journal.has(files.RECOVERED) and not _is_awaited(journal):
            journal.remove()
    except (OSError, PlotcastError, msgspec.DecodeError) as error:
        if journal.has(files.HEAD):
            _once.warn(
                journal.publisher,
                f"cannot add a killed worker's last points to its recording "
                f"({notices.describe(error)}); they are kept for a week in {journal.directory}",
            )
            if time.time() - journal.last_beat() > _KEPT_SECONDS:
                journal.remove()


def _recover(journal: Journal) -> bool:
    """False if it must be tried again."""
    head = journal.head()
    if head.recording is None:
        return True
    directory, store = os.fsdecode(head.recording), Store(_UNLIMITED, frames_per_plot=1)
    paths = files_of(directory, head.identity)
    if any(map(locks.is_locked, paths)):  # the dying process has yet to let go of it
        return False
    JournalReader(journal).conclude(store, "file")
    presence = store.liveness.presences[journal.publisher]
    tracks = {name: track for (_, name), track in store.tracks.items()}
    if not paths and not journal.has(files.RECORDING_BEGUN):  # else somebody has deleted it
        with contextlib.suppress(OSError):  # as its worker would have found, and said
            writer = Writer(directory, presence)
            writer.abandon()
            paths = [writer.path]
    for path in paths:
        locks.remove(draft_of(path))  # it may have been killed as it wrote the file anew
        overview = read_overview(path, _UNLIMITED)
        if overview is None:  # it was killed as it made the file
            os.unlink(path)
            (writer := Writer(directory, presence)).abandon()
            append_tail(writer.path, presence, tracks)
        elif overview.state != "finished":
            append_tail(path, presence, tracks)
    return True


def _is_awaited(journal: Journal) -> bool:
    runtime = os.fsdecode(journal.head().runtime or b"")
    entries = (os.path.join(runtime, f"{each}.viewer") for each in journal.marks(files.FOR_VIEWER))
    return any(map(locks.is_locked, entries))


def _age(journal: Journal) -> float:
    return time.time() - os.path.getmtime(journal.directory)
