"""Chooses among the runs of an archive."""

import contextlib
import os
from collections.abc import Iterable

from plotcast.analysis.expressions.matching import matches
from plotcast.analysis.expressions.measures import Measurements
from plotcast.analysis.expressions.parser import parse_condition
from plotcast.analysis.expressions.subjects import Subject
from plotcast.analysis.expressions.syntax import FINDINGS, Expression, Field, Measure, Value
from plotcast.analysis.expressions.vocabulary import Vocabulary
from plotcast.sources.archive import Archive
from plotcast.support.notices import counted
from plotcast.support.progress import Progress, ignore_progress


def vocabulary_of(archive: Archive) -> Vocabulary | None:
    """With no run, no key is a mistake."""
    return Vocabulary(archive.runs, archive.kinds) if archive.files else None


def parse_where(text: str, archive: Archive, place: str) -> Expression:
    return parse_condition(text, place, vocabulary_of(archive))


def measure_runs(
    archive: Archive, values: Iterable[Value], progress: Progress = ignore_progress
) -> list[Subject]:
    """Returns the runs, oldest first, but for those that were deleted meanwhile.

    What a measure lacks becomes a gap of the archive.
    """
    values = list(values)
    measures = [each for each in values if isinstance(each, Measure)]
    measurements = Measurements(values)
    is_read = measures or FINDINGS in values
    summarised = archive.summaries() if is_read else {}
    for run_id, by_worker in summarised.items():
        measurements.add_summaries(run_id, by_worker)
    others = archive.files.keys() - summarised.keys()
    if is_read and others:
        for catalog in archive.unthinned(measurements.wants, progress, others):
            measurements.add(catalog)
    if summarised and measurements.reads_values:
        for catalog in archive.unthinned(measurements.needs_values, progress, summarised):
            measurements.add(catalog)
    deleted = archive.drop_deleted_runs()
    kept = (run for run in archive.runs.ids() if run not in deleted)
    subjects = [Subject(archive.runs, run, measurements) for run in kept]
    for run in (each for each in subjects if measurements.reads_values or each.id in others):
        lacking = {e.name: e.missing for m in measures for e in run.measured(m) if e.missing}
        for name, count in list(lacking.items())[:1]:
            more = f", and some of {len(lacking) - 1:,} more series" if len(lacking) > 1 else ""
            text = f"run {run.id} lacks {counted(count, 'value')} of {name!r}{more}"
            archive.gaps.add(text, archive.files[run.id][0].path)
    return subjects


def matching(archive: Archive, where: Expression, progress: Progress = ignore_progress) -> Archive:
    """A run that could not be read may be one that matches, so what was found of that stays."""
    before = set(archive.gaps.paths)
    subjects = measure_runs(archive, where.values, progress)
    chosen = archive.only({run.id for run in subjects if matches(where.condition, run)})
    if depends_on_ending(where):
        archive.note_shortfalls({run.id for run in subjects} - chosen.files.keys())
    chosen.gaps.paths |= {
        text: path for text, path in archive.gaps.paths.items() if text not in before
    }
    return chosen


def depends_on_ending(where: Expression) -> bool:
    """Tells whether a run that is cut short might match if its recording were whole."""
    return any(
        isinstance(value, Measure) or value in (FINDINGS, Field("outcome"))
        for value in where.values
    )


def latest(archive: Archive) -> Archive:
    """The runs of the launch that started last. Without a launcher, a process's are one launch."""
    identities = [file.identity for file in archive.overviews]
    since = max((each.started for each in identities), default=0.0)
    newest = [each for each in identities if each.started == since]
    processes = {each.process for each in newest if each.process}
    launches = {each.launch for each in identities if each in newest or each.process in processes}
    own = [each for each in identities if each.launch in launches]
    since = min((each.started for each in own), default=0.0)
    chosen = archive.only({archive.runs.memberships[each.id].run_id for each in own})
    forget_older_gaps(chosen, since)
    return chosen


def forget_older_gaps(archive: Archive, since: float) -> None:
    """A file that cannot be read, and was last written before a launch, is not that launch's."""
    own = {file.path for file in archive.overviews}
    for text, path in list(archive.gaps.paths.items()):
        with contextlib.suppress(FileNotFoundError):
            if path not in own and os.path.isfile(path) and os.path.getmtime(path) < since:
                del archive.gaps.paths[text]
