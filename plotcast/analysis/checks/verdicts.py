"""Judges the rules. It reads recordings and not a viewer's board, since those are never thinned."""

from collections.abc import Iterator

from plotcast.analysis.checks import baseline
from plotcast.analysis.checks.results import CheckResult, evaluate, expectation, where_text
from plotcast.analysis.checks.rules import Judgement, Rules, Verdict
from plotcast.analysis.completeness import completeness_of, missing_values, tell_remarks
from plotcast.analysis.expressions.parser import Vocabulary, measure_hint
from plotcast.analysis.expressions.syntax import Expression
from plotcast.analysis.runs.measures import Measure, Measurements
from plotcast.analysis.runs.run import FINDINGS, WARNINGS, Run, measurements_for, runs_of
from plotcast.analysis.runs.selection import read_runs
from plotcast.analysis.runs.wording import nearest
from plotcast.plots import Scalar
from plotcast.plots.style import is_plot
from plotcast.sources.archive import Archive
from plotcast.store.traces import TraceCatalog
from plotcast.support import notices
from plotcast.support.progress import Progress, ignore_progress

_MOST_NAMED, _MOST_WARNED = 3, 10
# Decoding this share of a file's series takes about as long as the checksums of all of them.
_SHARE_WORTH_READING = 0.1
_NONE = CheckResult(True, "none")


def judge(rules: Rules, archive: Archive, progress: Progress = ignore_progress) -> Judgement:
    values = [value for check in rules.checks for value in check.values]
    measurements, losses = measurements_for(values), []
    measurements.logged.archive = archive
    for catalog in _needed_plots(archive, measurements, progress, is_strict=rules.strict):
        measurements.add(catalog)
        for name, run_id, worker, count in missing_values(catalog) if rules.strict else ():
            where = where_text(archive.runs, run_id, worker, name)
            losses.append(CheckResult(False, f"{count:,} missing", where, name))
    runs = runs_of(archive.runs, measurements)
    has_read_all = rules.strict or FINDINGS in values
    diagnosed = runs if has_read_all else _with_stopped_runs_read(runs, archive)
    mishaps = _mishaps(diagnosed)
    recorded = baseline.open_baseline(rules) if rules.baseline else None
    earlier = _baseline_run(recorded, rules) if recorded else None
    verdicts = [_check(check, runs, earlier, mishaps, archive) for check in rules.checks]
    compared = _against_baseline(rules, archive, recorded) if recorded else []
    problems, remarks = completeness_of(archive)
    if recorded:
        problems += [f"in the baseline, {text}" for text in completeness_of(recorded).problems]
    tell_remarks(remarks)
    unread = [CheckResult(False, text) for text in problems]
    if rules.strict:
        losses += unread if archive.kinds else [*unread, CheckResult(False, "nothing was logged")]
        verdicts.append(_verdict("strict: lost points", "none", losses or [_NONE]))
        if failed := [run for run in runs if run.has_casualty]:
            verdicts.append(_verdict("strict: outcome", "no failure", _mishaps(failed)))
    elif unread:
        verdicts.append(_verdict("everything was read", "no gap", unread))
    # Warnings read series, so a report has them unasked only where that costs next to nothing.
    is_cheap = len(runs) <= _MOST_WARNED and all(file.contents for file in archive.overviews)
    warned = runs if is_cheap or WARNINGS in values else []
    findings = [finding for run in diagnosed for finding in run.findings]
    return Judgement(verdicts + compared, findings + [w for run in warned for w in run.warnings])


def judge_panels(errors: dict[str, str], untried: int) -> Verdict:
    """Returns the verdict of `--strict` on the panels, given why each could not be drawn."""
    results = [CheckResult(False, error, name, name) for name, error in errors.items()]
    note = f"; {notices.counted(untried, 'more panel')} of scalars not tried" if untried else ""
    return _verdict("strict: panel errors", "none", results or [_NONE], note)


def describe(results: list[CheckResult]) -> str:
    """Returns what the first few results saw, and where."""
    texts = [f"{r.seen} ({r.where})" if r.where else r.seen for r in results[:_MOST_NAMED]]
    if more := len(results) - len(texts):
        texts.append(f"and {more:,} more")
    return "; ".join(texts)


def _needed_plots(
    archive: Archive, measurements: Measurements, progress: Progress, *, is_strict: bool
) -> Iterator[TraceCatalog]:
    """Yields the plots that the checks have to read, and gives the measurements summaries for the
    rest. A run with any damage is read, so that the verdict says which values were lost.
    """

    def is_wanted(name: str) -> bool:
        return is_strict or measurements.wants(name)

    summarised = {}
    if sum(map(is_wanted, archive.kinds)) > len(archive.kinds) * _SHARE_WORTH_READING:
        found = archive.summaries(archive.files)
        summarised = {run: own for run, own in found.items() if archive.is_intact(run)}
    for run_id, by_worker in summarised.items():
        measurements.add_summaries(run_id, by_worker)
    if others := archive.files.keys() - summarised.keys():
        yield from archive.unthinned(is_wanted, progress, others)
    # A summary does not say whether a histogram is missing, or whether a frame can be read.
    layouts = {id(s.layout): s.layout for own in summarised.values() for s in own.values()}
    listed = (entry for layout in layouts.values() for entry in layout.items())
    objects = {name for name, (_, kind) in listed if kind != Scalar.kind and is_wanted(name)}
    if summarised and (any(map(is_plot, objects)) or measurements.needs_any_points):
        yield from archive.unthinned(
            lambda name: name in objects or measurements.needs_points(name), progress, summarised
        )


def _with_stopped_runs_read(runs: list[Run], archive: Archive) -> list[Run]:
    """Returns the runs, of which those that stopped now have the findings of `plotcast why`.

    The checks have read only the plots that they name, and the step at which a run stopped may be
    in any other.
    """
    stopped = {run.id for run in runs if run.error}
    measurements = measurements_for([FINDINGS])
    read_runs(archive, measurements, stopped)
    return [Run(run.registry, run.id, measurements) if run.id in stopped else run for run in runs]


def _mishaps(runs: list[Run]) -> list[CheckResult]:
    """Returns a failure for each thing that went wrong, with the runs that it happened to."""
    places: dict[str, list[str]] = {}
    for run in runs:
        if mishap := run.mishap:
            places.setdefault(mishap, []).append(where_text(run.registry, run.id))
    return [
        CheckResult(False, mishap, notices.listed(own, _MOST_NAMED))
        for mishap, own in places.items()
    ]


def _baseline_run(archive: Archive, rules: Rules) -> Run:
    values = (value for check in rules.checks if check.uses_baseline for value in check.values)
    measurements = measurements_for(values)
    measurements.logged.archive = archive
    for catalog in archive.unthinned(measurements.wants):
        measurements.add(catalog)
    return runs_of(archive.runs, measurements)[0]


def _check(
    check: Expression,
    runs: list[Run],
    earlier: Run | None,
    mishaps: list[CheckResult],
    archive: Archive,
) -> Verdict:
    """Judges one check. A run that has nothing that it is about is passed over, and named."""
    results, passed_over = list[CheckResult](), []
    for run in runs:
        own = evaluate(check.condition, run, earlier)
        if all(result.is_absent for result in own):
            passed_over.append(run.label)
        else:
            results += own
    expected = expectation(check.condition)
    ending = f"; {describe(mishaps)}" if mishaps and FINDINGS not in check.values else ""
    if not results:
        return Verdict(check.text, False, expected, _why_absent(check, archive) + ending)
    note = f"; not logged by {notices.listed(passed_over, _MOST_NAMED)}" if passed_over else ""
    return _verdict(check.text, expected, results, note + ending)


def _why_absent(check: Expression, archive: Archive) -> str:
    """Says that no run has what the check is about, and suggests the name that was likely meant."""
    measure = next((value for value in check.values if isinstance(value, Measure)), None)
    if not archive.files:
        return "no worker logged it" if measure else "no worker was seen"
    known = Vocabulary(archive.runs, archive.kinds)
    if measure is None:
        return next(filter(None, map(known.problem, check.values)), "no run has it")
    if measure.is_glob:
        return "no worker logged such a series"
    if hint := measure_hint(measure.name):
        return f"no worker logged it; {hint}"
    if close := nearest(measure.name, known.names | known.results, cutoff=0.6):
        meant = close if close in known.names else f"summary({close})"
        return f"no worker logged it; did you mean {meant}?"
    return "no worker logged it"


def _against_baseline(rules: Rules, archive: Archive, recorded: Archive) -> list[Verdict]:
    """Returns one verdict for each series that differs, and one for all the others."""
    if not rules.compares_series:
        return []
    is_compared = baseline.compared_names(recorded, rules)
    by_name: dict[str, list[CheckResult]] = {}
    for theirs in recorded.unthinned(is_compared):
        by_name |= {name: [] for name in theirs.revisions if is_compared(name)}
        for ours in archive.unthinned(theirs.revisions.__contains__):
            for name in ours.revisions.keys() & by_name.keys():
                by_name[name] += baseline.compare(name, ours, theirs, rules)
    expected = f"within {rules.tolerance * 100:.6g}%"
    if rules.abs_tolerance:
        expected += f" + {rules.abs_tolerance:g}"
    absent = [CheckResult(False, "no worker logged it")]
    verdicts = [
        _verdict(f"baseline: {name}", expected, results or absent)
        for name, results in sorted(by_name.items())
    ]
    failed = [verdict for verdict in verdicts if not verdict.passed]
    agreeing = Verdict("baseline", True, expected, f"{len(verdicts) - len(failed):,} series agree")
    return [*failed, agreeing] if len(failed) < len(verdicts) else failed


def _verdict(check: str, expected: str, results: list[CheckResult], note: str = "") -> Verdict:
    failures = [result for result in results if not result.passed]
    seen = describe(failures or results)
    if not failures and len(results) > 1 and len({result.seen for result in results}) == 1:
        seen = f"{results[0].seen} ({notices.counted(len(results), 'time')})"
    plots = tuple(dict.fromkeys(failure.plot for failure in failures if failure.plot))
    return Verdict(check, not failures, expected, seen + note, plots)
