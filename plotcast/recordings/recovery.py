"""Moves what workers left in their journals into their recordings.

A journal is left by a kill, and by a close at which the disk did not confirm the recording.
"""

import contextlib
import os
import time
from collections.abc import Sequence

import msgspec

from plotcast.errors import PlotcastError
from plotcast.journal import directory as files
from plotcast.journal.directory import Journal, Stored, journals_in
from plotcast.journal.reader import JournalReader
from plotcast.limits import Limits
from plotcast.recordings import disks
from plotcast.recordings.places import draft_of, files_of
from plotcast.recordings.read.overview import Overview, read_overview
from plotcast.recordings.write.tail import append_tail, cut_unstored, write_anew
from plotcast.store.attributes import Attributes
from plotcast.store.identity import Identity
from plotcast.store.store import Store
from plotcast.support import locks, notices
from plotcast.support.monitor_folders import sweep_folders
from plotcast.support.paths import shm_directory

_UNLIMITED = Limits(history_bytes=2**62, plots=2**62)
_TURN_SECONDS = 30.0
_UNBORN_SECONDS = 60.0  # A journal that has no head after this long will never get one.
_KEPT_SECONDS = 7 * 24 * 3600.0  # A journal whose recording cannot be written stays this long.

_once = notices.Once()


def recover_journals() -> None:
    """Recovers all abandoned journals. Readers of recordings call it first. It never raises."""
    sweep_folders(shm_directory())
    for journal in journals_in(shm_directory()):
        with contextlib.suppress(OSError):  # Another process was quicker.
            if journal.is_abandoned:
                _attend(journal)
            elif not journal.has(files.HEAD) and (
                journal.has(files.RECOVERED) or _age(journal) > _UNBORN_SECONDS
            ):
                journal.remove()


def with_journals(files: Sequence[Overview]) -> list[Overview]:
    """Recovers the journals that the files name, and returns the files as they are afterwards.

    `recover_journals` misses those of a job that had another PLOTCAST_SHM_DIR.
    """
    completed = []
    for file in files:
        journal = Journal(file.journal, file.identity.id)
        with contextlib.suppress(OSError, PlotcastError):
            has_ended = file.journal and file.state != "live"
            if is_left := has_ended and journal.is_ours and journal.is_abandoned:
                _attend(journal)
            # Another reader may have recovered and removed it since the file was read.
            if is_left or (has_ended and file.state == "dead" and file.about.death is None):
                file = read_overview(file.path, _UNLIMITED) or file
        completed.append(file)
    return completed


def amend_recording(directory: str, identity: Identity, attributes: Attributes) -> None:
    """Adds attributes to the recording of a process that has ended."""
    for path in files_of(directory, identity):
        with contextlib.suppress(OSError, PlotcastError):
            overview = read_overview(path, _UNLIMITED)
            if overview and overview.state != "live" and not overview.is_torn:
                amended = msgspec.structs.replace(overview.presence(), attributes=attributes)
                append_tail(path, amended, {})


def _attend(journal: Journal) -> None:
    """Recovers a journal once, whichever readers try at the same time, and then removes it."""
    try:
        if not journal.has(files.RECOVERED):
            with locks.taking_turns(journal.path("turn"), _TURN_SECONDS) as has_turn:
                if has_turn and not journal.has(files.RECOVERED) and _recover(journal):
                    journal.mark(files.RECOVERED)
        if journal.has(files.RECOVERED) and not _is_awaited(journal):
            journal.remove()
    except (OSError, PlotcastError, msgspec.DecodeError) as error:
        if journal.has(files.HEAD):
            cause = disks.explain(error) if isinstance(error, OSError) else notices.describe(error)
            _once.warn(
                journal.publisher,
                f"cannot add a worker's last points to its recording: {cause}. They are kept for "
                f"a week in {journal.directory}",
            )
            if time.time() - journal.last_beat() > _KEPT_SECONDS:
                journal.remove()


def _recover(journal: Journal) -> bool:
    """Adds a journal's values to its recording. Returns False if that must be tried again."""
    head = journal.head()
    if head.recording is None:
        return True
    directory, stored = os.fsdecode(head.recording), journal.stored()
    paths = files_of(directory, head.identity)
    if stored and not paths and (renamed := _renamed(directory, stored)):
        paths = files_of(renamed, head.identity)
    if any(map(locks.is_locked, paths)):  # The writer has yet to let go of its file.
        return False
    store, closes = Store(_UNLIMITED, frames_per_plot=1), journal.has(files.CLOSED)
    JournalReader(journal).conclude(store, "file")
    presence = store.liveness.presences[journal.publisher]
    tracks = {name: track for (_, name), track in store.tracks.items()}
    # A recording that was begun and is gone has been deleted on purpose, so it is not made again.
    if not paths and not journal.has(files.RECORDING_BEGUN):
        try:
            write_anew(directory, presence, tracks, closes=closes)
        except OSError as error:
            if not disks.is_bad_place(error):  # Its worker would have found that, and said it.
                raise
    for path in paths:
        locks.remove(draft_of(path))  # The worker may have died as it wrote the file anew.
        if stored and os.fsencode(os.path.basename(path)) == stored.name:
            cut_unstored(path, stored.size)
        overview = read_overview(path, _UNLIMITED)
        if overview is None:  # Not even its start was stored.
            journal.unmark(files.RECORDING_BEGUN)
            locks.remove(path)
            write_anew(os.path.dirname(path), presence, tracks, closes=closes)
        elif closes or overview.state != "finished":
            append_tail(path, presence, tracks, closes=closes)
    return True


def _renamed(directory: str, stored: Stored) -> str | None:
    """Looks for the directory beside its old place, and in the working directory."""
    for parent in (os.path.dirname(directory), os.curdir):
        with contextlib.suppress(OSError), os.scandir(parent) as entries:
            for entry in entries:
                if entry.inode() == stored.directory_inode:
                    return entry.path
    return None


def _is_awaited(journal: Journal) -> bool:
    """Tells whether a viewer that still runs has yet to read the journal."""
    runtime = os.fsdecode(journal.head().runtime or b"")
    entries = (
        os.path.join(runtime, f"{viewer}.viewer") for viewer in journal.marks(files.FOR_VIEWER)
    )
    return any(map(locks.is_locked, entries))


def _age(journal: Journal) -> float:
    return time.time() - os.path.getmtime(journal.directory)
