"""Which runs some recordings hold, and what is known of them beside the files."""

import contextlib
import os
from collections.abc import Iterable, Sequence

import msgspec

from plotcast.errors import MessageError, RecordingError
from plotcast.importers.importer import origin_of
from plotcast.journal.directory import Journal
from plotcast.journal.reader import JournalReader
from plotcast.recordings.edits import read_edit
from plotcast.recordings.read.finding import Report
from plotcast.recordings.read.overview import Overview
from plotcast.store.attributes import MEMBERSHIP, SAMPLED, Attribute, Membership, with_attributes
from plotcast.store.liveness import Presence, better_known
from plotcast.store.runs import Runs
from plotcast.support.paths import shm_directory

_HIGHEST_REVISION = 2**62


def runs_of(files: Iterable[Overview]) -> Runs:
    runs, presences = Runs(), dict[str, Presence]()
    for file in files:
        publisher, presence = file.identity.id, file.presence()
        presences[publisher] = better_known(presences.get(publisher, presence), presence)
        runs.read_at = min(runs.read_at, file.read_at)
    runs.admit(presences.values())
    return runs


def by_run(files: Iterable[Overview]) -> dict[str, list[Overview]]:
    found: dict[str, list[Overview]] = {}
    for file in files:
        found.setdefault(file.about.membership.run_id, []).append(file)
    return found


def directories_of(files: Iterable[Overview]) -> list[str]:
    """Returns where the files' edits are kept. For a converted log, that is beside the log."""
    directories = filter(None, (file.about.directory for file in files))
    return list(dict.fromkeys(origin_of(directory) or directory for directory in directories))


def edit_directories(members: Iterable[Presence]) -> list[str]:
    """Returns where the edit of a run in a viewer is kept, which may be live and not yet read."""
    found = []
    for presence in members:
        if directory := presence.about.directory:
            found.append(origin_of(directory) or directory)
        elif presence.is_local and (directory := presence.about.membership.recording):
            found.append(directory)  # A path that came over the network would be another host's.
    return [directory for directory in dict.fromkeys(found) if os.path.isdir(directory)]


def with_edits(files: Sequence[Overview], report: Report) -> list[Overview]:
    edited: dict[str, Overview] = {}
    for run, own in by_run(files).items():
        try:
            if edit := read_edit(directories_of(own), run):
                edited |= {file.path: file.with_about(edit=edit) for file in own}
        except RecordingError as error:
            report(str(error), own[0].path)
    return [edited.get(file.path, file) for file in files]


def with_membership(file: Overview, membership: Membership) -> Overview:
    """Returns a copy whose membership overrides the recorded one."""
    attribute = Attribute(_HIGHEST_REVISION, msgspec.msgpack.encode(membership))
    stated = msgspec.structs.replace(file, attributes=file.attributes | {MEMBERSHIP: attribute})
    return stated.with_about(membership=membership)


def with_silence(file: Overview) -> Overview:
    """Adds that a worker is stopped or holds the GIL, which only its journal can show."""
    if file.state == "live" and (journal := Journal(shm_directory(), file.identity.id)).is_ours:
        # The worker may close at any moment, and take its journal away.
        with contextlib.suppress(OSError, MessageError, msgspec.DecodeError):
            if silence := JournalReader(journal).silence(file.identity.pid):
                seen = {key: value for key, value in journal.attributes().items() if key in SAMPLED}
                seen["silence"] = Attribute(_HIGHEST_REVISION, msgspec.msgpack.encode(silence))
                about = with_attributes(file.about, seen)
                return msgspec.structs.replace(file, attributes=file.attributes | seen, about=about)
    return file
