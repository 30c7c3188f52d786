"""Gives warnings the profile of a run, from a viewer's catalog or from files."""

from plotcast.analysis.diagnosis.evidence import RunEvidence
from plotcast.analysis.profile.timeline import Timeline
from plotcast.sources.archive import Archive


def timeline_of(evidence: RunEvidence) -> Timeline:
    """Returns the samples of all workers. It may read files, so ask once and use `by_worker`."""
    source = evidence.logged.curves.source
    if isinstance(source, Archive):  # What a warning cannot read must change no exit status.
        source = source.samples([evidence.run_id], notes_gaps=False)
    return Timeline(source, evidence.run_id, registry=evidence.registry)
