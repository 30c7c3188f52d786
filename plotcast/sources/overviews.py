"""Which runs some recordings hold, from their overviews alone."""

import contextlib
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
from plotcast.store.liveness import Presence
from plotcast.store.runs import Runs
from plotcast.support.paths import shm_directory

_WORTH = ("dead", "silent", "live", "finished")


def runs_of(files: Iterable[Overview]) -> Runs:
    """Of a publisher with several files, the one that knows most counts."""
    presences: dict[str, Presence] = {}
    for new in (each.presence() for each in files):
        known = presences.setdefault(new.identity.id, new)
        presences[new.identity.id] = max(
            known, new, key=lambda p: (_WORTH.index(p.state), p.last_heard)
        )
    runs = Runs()
    runs.admit(presences.values())
    return runs


def by_run(files: Sequence[Overview], runs: Runs) -> dict[str, list[Overview]]:
    found: dict[str, list[Overview]] = {}
    for file in files:
        found.setdefault(runs.memberships[file.identity.id].run_id, []).append(file)
    return found


def directories_of(files: Iterable[Overview]) -> list[str]:
    """Where their edits are kept. For a converted log, that is the log's own directory."""
    directories = (str(each.about.directory) for each in files)
    return list(dict.fromkeys(origin_of(each) or each for each in directories))


def with_edits(files: Sequence[Overview], report: Report) -> list[Overview]:
    edited = {}
    by_id: dict[str, list[Overview]] = {}
    for file in files:
        if file.about.membership is None:  # its run has to be guessed from all files
            by_id = by_run(files, runs_of(files))
            break
        by_id.setdefault(file.about.membership.run_id, []).append(file)
    for run, own in by_id.items():
        try:
            edit = read_edit(directories_of(own), run)
        except RecordingError as error:
            report(str(error), own[0].path)
            continue
        for file in own if edit else ():
            about = msgspec.structs.replace(file.about, edit=edit)
            edited[file.path] = msgspec.structs.replace(file, about=about)
    return [edited.get(file.path, file) for file in files]


def with_membership(file: Overview, membership: Membership) -> Overview:
    """It wins over the file's own."""
    attribute = Attribute(2**62, msgspec.msgpack.encode(membership))
    return msgspec.structs.replace(
        file,
        attributes=file.attributes | {MEMBERSHIP: attribute},
        about=msgspec.structs.replace(file.about, membership=membership),
    )


def with_silence(file: Overview) -> Overview:
    """A worker that is stopped or holds the GIL cannot record that, but its journal shows it."""
    if file.state == "live" and (journal := Journal(shm_directory(), file.identity.id)).is_ours:
        with contextlib.suppress(OSError, MessageError, msgspec.DecodeError):  # it has just closed
            if silence := JournalReader(journal).silence(file.identity.pid):
                seen = {key: each for key, each in journal.attributes().items() if key in SAMPLED}
                seen["silence"] = Attribute(2**62, msgspec.msgpack.encode(silence))
                about = with_attributes(file.about, seen)
                return msgspec.structs.replace(file, attributes=file.attributes | seen, about=about)
    return file
