"""Opens what a user named for a table, a check or an export."""

import os
from collections.abc import Sequence

from plotcast.errors import AmbiguousError, RecordingError
from plotcast.importers.importer import with_imports
from plotcast.limits import Limits, resolve_limits
from plotcast.recordings.chunks import SUFFIX
from plotcast.recordings.places import DEFAULT_DIRECTORY, default_places
from plotcast.recordings.read.finding import files_under
from plotcast.recordings.read.gaps import Gaps
from plotcast.recordings.read.overview import Overview
from plotcast.recordings.recovery import recover_journals
from plotcast.sources.archive import Archive
from plotcast.sources.live import LiveRuns
from plotcast.sources.naming import Source
from plotcast.store.runs import Runs
from plotcast.support import notices
from plotcast.support.progress import Progress, ignore_progress


def open_archive(
    sources: Sequence[Source],
    *,
    prefers_recordings: bool = False,
    prefers_names: bool = False,
    may_be_empty: bool = False,
    refresh: bool = False,
    allow_code: bool | None = None,
    limits: Limits | None = None,
    progress: Progress = ignore_progress,
) -> Archive:
    """Returns the Archive of some sources. Raises RecordingError if one cannot be found.

    A source is a path, an address, or the name or id of a run that is live on this host or lies in
    the default places. With no source, it has all such runs.

    With `prefers_recordings`, other tools' logs count only in a directory that has no recording.
    With `prefers_names`, a word is a path only if `is_path` says so.
    """
    recover_journals()  # It may make a directory that is named here.
    texts = [source for source in sources if isinstance(source, str)]
    addresses = [text for text in texts if "://" in text]
    is_named_path = is_path if prefers_names else os.path.lexists
    words = [t for t in texts if t not in addresses and _is_bare(t) and not is_named_path(t)]
    paths = [source for source in sources if source not in (*addresses, *words)]
    gaps, limits = Gaps(), resolve_limits(limits)
    found = with_imports(
        paths, refresh=refresh, prefers_recordings=prefers_recordings, progress=progress, gaps=gaps
    )
    may_lack = may_be_empty or not prefers_recordings
    archive = Archive(found, allow_code=allow_code, limits=limits, gaps=gaps, may_be_empty=may_lack)
    if words or addresses or not sources:
        places = default_places() if words or not sources else []
        places = places if prefers_recordings else with_imports(places, gaps=gaps)
        archive = _with_nearby(archive, places, words if sources else None, addresses, limits)
    if not (archive.files or may_be_empty):
        named = ", ".join(notices.printable(os.fspath(source)) for source in sources)
        if archive.gaps.paths:
            raise RecordingError(f"no run can be read: {next(iter(archive.gaps.paths))}")
        raise RecordingError(
            f"there is no run in {named or f'{DEFAULT_DIRECTORY}/, nor a live one'}; name a "
            "recording, or the record= directory"
        )
    return archive


def runs_called(text: str, runs: Runs) -> list[str]:
    """Returns the ids of all runs with that name, or else of the one with that label or id."""
    named = [run for run in runs.ids() if runs.name(run) == text]
    return [text] if text in runs.started else named or list(filter(None, [runs.find(text)]))


def run_called(text: str, runs: Runs) -> str:
    """Returns the id of the one run that is called so. Raises AmbiguousError or RecordingError."""
    found = runs_called(text, runs)
    if len(found) > 1:
        choices = notices.listed([f"{run} ({runs.label(run)})" for run in found], 8)
        raise AmbiguousError(
            notices.printable(
                f"{len(found)} runs are called {text!r}; choose one by its id: {choices}"
            )
        )
    if not found:
        raise RecordingError(f"no run has the name or id {text!r}; `plotcast runs` lists them")
    return found[0]


def is_path(text: str, runs: Runs | None = None) -> bool:
    """Tells whether a command's RUN means a path that exists, and not a run that is called so.

    Jobs often keep data or checkpoints in a folder with their run's name, which must not hide the
    run. By default, the `runs` are those that are live or in the default places.
    """
    if not may_hide_run(text):
        return os.path.lexists(text)
    runs = open_archive([], may_be_empty=True).runs if runs is None else runs
    return not any(text in (run, runs.name(run)) for run in runs.ids())


def may_hide_run(text: str) -> bool:
    """Tells whether that is a bare word for a file or folder that has no recording."""
    if not (_is_bare(text) and os.path.lexists(text)):
        return False
    return not any(file.lower().endswith(SUFFIX) for file in files_under(text))


def _is_bare(text: str) -> bool:
    return not text.startswith(("/", "./", "../", "~"))


def _with_nearby(
    named: Archive, places: list[str], words: list[str] | None, addresses: list[str], limits: Limits
) -> Archive:
    """Adds the runs that `words` name, or all if that is None, in those places or live."""
    live, gaps = LiveRuns(words, addresses, limits, named.gaps), named.gaps
    nearby = Archive(places, limits=limits, gaps=gaps, may_be_empty=True).overviews
    beside_live = Archive(live.directories, limits=limits, may_be_empty=True)
    beside_live = beside_live.holding([*beside_live.overviews, *live.received])
    running = {m.run_id for p, m in beside_live.runs.memberships.items() if p in live.publishers}
    everything = named.holding(_distinct([*nearby, *beside_live.only(running).overviews]))
    if words:
        chosen = {run for word in words for run in _required(word, everything.runs)}
        everything = everything.only(chosen | (running if addresses else set()))
    return everything.holding(_distinct([*everything.overviews, *named.overviews]))


def _distinct(files: list[Overview]) -> list[Overview]:
    return list({os.path.realpath(file.path): file for file in files}.values())


def _required(word: str, runs: Runs) -> list[str]:
    if not (found := runs_called(word, runs)):
        raise RecordingError(
            f"{notices.printable(word)} does not exist, and no run has that name or id; name a "
            "recording, or the record= directory"
        )
    return found
