"""Turns rules into verdicts. It reads recordings, since only those are never thinned."""

from collections.abc import Collection

from plotcast.analysis.checks import baseline
from plotcast.analysis.checks.results import Result, evaluate, expectation, place_of
from plotcast.analysis.checks.rules import Judgement, Rules, Verdict
from plotcast.analysis.completeness import completeness_of, missing_values, tell_remarks
from plotcast.analysis.expressions.measures import Measurements
from plotcast.analysis.expressions.subjects import Subject
from plotcast.analysis.expressions.syntax import FINDINGS, Expression, Measure
from plotcast.analysis.expressions.vocabulary import Vocabulary, nearest
from plotcast.analysis.facts import has_casualty, mishap_of
from plotcast.sources.archive import Archive
from plotcast.store.runs import Runs
from plotcast.support import notices
from plotcast.support.progress import Progress, ignore_progress

_MOST_NAMED = 3


def judge(rules: Rules, archive: Archive, progress: Progress = ignore_progress) -> Judgement:
    runs, losses = archive.runs, []
    measurements = Measurements(value for check in rules.checks for value in check.values)
    for catalog in archive.unthinned(lambda n: rules.strict or measurements.wants(n), progress):
        measurements.add(catalog)
        for name, run, worker, count in missing_values(catalog) if rules.strict else ():
            where = place_of(runs, run, worker, name)
            losses.append(Result(name, where, False, f"{count:,} missing"))
    recorded = baseline.open_baseline(rules) if rules.baseline else None
    earlier = _measured(recorded, rules) if recorded else None
    subjects = [Subject(runs, run, measurements) for run in runs.ids()]
    verdicts = [_check(check, subjects, earlier, archive) for check in rules.checks]
    compared = _against_baseline(rules, archive, recorded) if recorded else []
    problems, remarks = completeness_of(archive)
    if recorded:
        problems += [f"in the baseline, {each}" for each in completeness_of(recorded).problems]
    tell_remarks(remarks)
    unread = [Result("", "", False, text) for text in problems]
    if rules.strict:
        losses += (
            unread if archive.kinds else [*unread, Result("", "", False, "nothing was logged")]
        )
        verdicts.append(_verdict("strict: lost points", "none", losses or [_NONE]))
        if failed := [each for each in runs.ids() if has_casualty(runs, each)]:
            verdicts.append(_verdict("strict: outcome", "no failure", _mishaps(runs, failed)))
    elif unread:
        verdicts.append(_verdict("everything was read", "no gap", unread))
    return Judgement(verdicts + compared, [each for run in subjects for each in run.findings])


def judge_panels(errors: dict[str, str]) -> Verdict:
    """`errors` are by plot name."""
    results = [Result(name, name, False, error) for name, error in errors.items()]
    return _verdict("strict: panel errors", "none", results or [_NONE])


def describe(results: list[Result]) -> str:
    texts = [f"{each.seen} ({each.where})" if each.where else each.seen for each in results]
    if (more := len(texts) - _MOST_NAMED) > 0:
        texts[_MOST_NAMED:] = [f"and {more:,} more"]
    return "; ".join(texts)


_NONE = Result("", "", True, "none")


def _mishaps(runs: Runs, chosen: list[str]) -> list[Result]:
    """Runs that went wrong alike share one."""
    places: dict[str, list[str]] = {}
    for run in chosen:
        if text := mishap_of(runs, run):
            places.setdefault(text, []).append(place_of(runs, run))
    return [
        Result("", notices.listed(each, _MOST_NAMED), False, text) for text, each in places.items()
    ]


def _measured(archive: Archive, rules: Rules) -> Subject:
    values = (value for check in rules.checks if check.uses_baseline for value in check.values)
    measurements = Measurements(values)
    for catalog in archive.unthinned(measurements.wants):
        measurements.add(catalog)
    return Subject(archive.runs, archive.runs.ids()[0], measurements)


def _check(
    check: Expression, runs: list[Subject], earlier: Subject | None, archive: Archive
) -> Verdict:
    """A run that has nothing that the check is about is passed over, and named."""
    results, passed_over = list[Result](), []
    for run in runs:
        found = evaluate(check.condition, run, earlier)
        if all(each.is_absent for each in found):
            passed_over.append(run.runs.label(run.id))
        else:
            results += found
    expected = expectation(check.condition)
    mishaps = [] if FINDINGS in check.values else _mishaps(archive.runs, [run.id for run in runs])
    ending = f"; {describe(mishaps)}" if mishaps else ""
    if not results:
        return Verdict(check.text, False, expected, _absence(check, archive) + ending)
    note = f"; not logged by {notices.listed(passed_over, _MOST_NAMED)}" if passed_over else ""
    return _verdict(check.text, expected, results, note + ending)


def _absence(check: Expression, archive: Archive) -> str:
    if not archive.files:
        return "no worker was seen" if not _measures(check.values) else "no worker logged it"
    known = Vocabulary(archive.runs, archive.kinds)
    for measure in _measures(check.values)[:1]:
        names = known.names | known.results
        close = None if measure.is_glob else nearest(measure.name, names, cutoff=0.6)
        close = f"summary({close})" if close and close not in known.names else close
        hint = f"; did you mean {close}?" if close else ""
        return f"no worker logged {'such a series' if measure.is_glob else 'it'}{hint}"
    return next(filter(None, map(known.problem, check.values)), "no run has it")


def _measures(values: Collection[object]) -> list[Measure]:
    return [each for each in values if isinstance(each, Measure)]


def _against_baseline(rules: Rules, archive: Archive, recorded: Archive) -> list[Verdict]:
    """One verdict for each series that differs, and one for all the others."""
    if not rules.compares_series:
        return []
    is_compared = baseline.compared_names(recorded, rules)
    found: dict[str, list[Result]] = {}
    for theirs in recorded.unthinned(is_compared):
        found |= {name: [] for name in theirs.revisions if is_compared(name)}
        for ours in archive.unthinned(theirs.revisions.__contains__):
            for name in ours.revisions.keys() & found.keys():
                found[name] += baseline.compare(name, ours, theirs, rules)
    expected = f"within {rules.tolerance * 100:.6g}%"
    if rules.abs_tolerance:
        expected += f" + {rules.abs_tolerance:g}"
    absent = [Result("", "", False, "no worker logged it")]
    verdicts = [
        _verdict(f"baseline: {name}", expected, results or absent)
        for name, results in sorted(found.items())
    ]
    failed = [verdict for verdict in verdicts if not verdict.passed]
    agreeing = Verdict("baseline", True, expected, f"{len(verdicts) - len(failed):,} series agree")
    return [*failed, agreeing] if len(failed) < len(verdicts) else failed


def _verdict(text: str, expected: str, results: list[Result], note: str = "") -> Verdict:
    failures = [each for each in results if not each.passed]
    seen = describe(failures or results)
    if not failures and len(results) > 1 and len({each.seen for each in results}) == 1:
        seen = f"{results[0].seen} ({notices.counted(len(results), 'time')})"
    plots = tuple(dict.fromkeys(each.name for each in failures if each.name))
    return Verdict(text, not failures, expected, seen + note, plots)
