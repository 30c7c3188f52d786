"""Reads the runs of an archive, and chooses among them.

Whatever could make an answer wrong, such as a series that lacks points, becomes a gap of the
archive. The caller then fails or warns, so that a result is never silently incomplete.
"""

import contextlib
import os
from collections.abc import Mapping, Sequence, Set

from plotcast.analysis.runs.formulas import variables_of
from plotcast.analysis.runs.measures import SUMMARY, Measure, Measurements
from plotcast.analysis.runs.queries import SortKey, Where, choose
from plotcast.analysis.runs.run import Field, Run, Value, measurements_for, runs_of
from plotcast.sources.archive import Archive
from plotcast.store.identity import Identity
from plotcast.support.notices import counted
from plotcast.support.progress import Progress, ignore_progress

VERIFIED_RUNS = 10
"""A table's values come from summaries, which have their own checksums, so a damaged block changes
no row. But its first runs are the ones that get opened next, so their blocks are verified too.
Doing that for all runs would make a table as slow as its files are large.
"""


def read_runs(
    archive: Archive,
    measurements: Measurements,
    run_ids: Set[str],
    progress: Progress = ignore_progress,
) -> Set[str]:
    """Gives the measurements what they want of those runs, from summaries where that will do.

    Returns the runs of which points were read.
    """
    if not (run_ids and measurements.wants_any):
        return set()
    summarised = archive.summaries(run_ids)
    for run_id, by_worker in summarised.items():
        measurements.add_summaries(run_id, by_worker)
    if others := run_ids - summarised.keys():
        for catalog in archive.unthinned(measurements.wants, progress, others):
            measurements.add(catalog)
    if not (summarised and measurements.needs_any_points):
        return others
    for catalog in archive.unthinned(measurements.needs_points, progress, summarised):
        measurements.add(catalog)
    return run_ids


def measure_runs(
    archive: Archive, values: Sequence[Value], progress: Progress = ignore_progress
) -> list[Run]:
    """Reads what those values need, and returns the runs that still exist, oldest first."""
    values = variables_of(*values)
    measurements = measurements_for(values)
    measurements.logged.archive = archive
    read = read_runs(archive, measurements, set(archive.files), progress)
    deleted = archive.drop_deleted_runs()
    runs = [run for run in runs_of(archive.runs, measurements) if run.id not in deleted]
    measures = [value for value in values if isinstance(value, Measure)]
    for run in runs:
        if run.id in read:
            taken = (measured for measure in measures for measured in run.measured(measure))
            note_missing_values(archive, run.id, {m.name: m.missing for m in taken if m.missing})
    return runs


def query(
    archive: Archive,
    where: Where | None,
    order: Sequence[SortKey],
    also: Sequence[Value] = (),
    progress: Progress = ignore_progress,
) -> list[Run]:
    """Returns the matching runs in order. They can be asked for any field, and for `also`."""
    values = [SUMMARY, *(where.values if where else ()), *(key.value for key in order), *also]
    runs = measure_runs(archive, values, progress)
    chosen = choose(runs, where, order)
    doubtful = runs if where and _depends_on_ending(where) else chosen
    archive.note_shortfalls({run.id for run in doubtful})
    archive.verify(run.id for run in chosen[:VERIFIED_RUNS])
    deleted = archive.drop_deleted_runs()
    return [run for run in chosen if run.id not in deleted]


def matching(archive: Archive, where: Where, progress: Progress = ignore_progress) -> Archive:
    """Returns an archive of the runs that match.

    It keeps the gaps that were found on the way, even those of the other runs, since a run that
    could not be read whole may be one that should have matched.
    """
    earlier_gaps = set(archive.gaps.paths)
    runs = measure_runs(archive, where.values, progress)
    chosen = archive.only({run.id for run in runs if where.matches(run)})
    if _depends_on_ending(where):
        archive.note_shortfalls({run.id for run in runs} - chosen.files.keys())
    chosen.gaps.paths |= {
        text: path for text, path in archive.gaps.paths.items() if text not in earlier_gaps
    }
    return chosen


def latest(archive: Archive) -> Archive:
    """Returns an archive of the runs of the launch that started last."""
    launched = last_launched(archive)
    chosen = archive.only({archive.runs.worker_of(identity.id)[0] for identity in launched})
    forget_older_gaps(chosen, min((identity.started for identity in launched), default=0.0))
    return chosen


def last_launched(archive: Archive) -> list[Identity]:
    """Returns the publishers of the launch that started last.

    Without a launcher, the runs that one process made in turn count as one launch.
    """
    identities = [file.identity for files in archive.files.values() for file in files]
    last_start = max((identity.started for identity in identities), default=0.0)
    newest = [identity for identity in identities if identity.started == last_start]
    processes = {identity.process for identity in newest if identity.process}
    launches = {i.launch for i in identities if i in newest or i.process in processes}
    return [identity for identity in identities if identity.launch in launches]


def forget_older_gaps(archive: Archive, since: float) -> None:
    """Forgets the unreadable files that were last written before a launch, so are not its own."""
    readable = {file.path for file in archive.overviews}
    for text, path in list(archive.gaps.paths.items()):
        with contextlib.suppress(FileNotFoundError):
            if path not in readable and os.path.isfile(path) and os.path.getmtime(path) < since:
                del archive.gaps.paths[text]


def _depends_on_ending(where: Where) -> bool:
    """Tells whether a run that is cut short might match if its recording were whole."""
    return any(
        isinstance(value, Measure) or (isinstance(value, Field) and value.needs_ending)
        for value in where.values
    )


def note_missing_values(archive: Archive, run_id: str, missing: Mapping[str, int]) -> None:
    """Adds a gap for a run that lacks so many values of each of some series."""
    if missing:
        name, count = next(iter(missing.items()))
        more = f", and some of {len(missing) - 1:,} more series" if len(missing) > 1 else ""
        text = f"run {run_id} lacks {counted(count, 'value')} of {name!r}{more}"
        archive.gaps.add(text, archive.files[run_id][0].path)
