"""Turns rules into verdicts. It reads recordings, since only those are never thinned."""

import difflib
from collections.abc import Collection, Iterator

from plotcast import notices
from plotcast.analysis.checks import baseline
from plotcast.analysis.checks.expressions import Check
from plotcast.analysis.checks.measures import Finding, expectation, find, place_of
from plotcast.analysis.checks.rules import Rules, Verdict
from plotcast.progress import Progress, ignore_progress
from plotcast.sources.loading import Archive
from plotcast.store.traces import TraceCatalog

_MOST_NAMED = 3


def judge(rules: Rules, archive: Archive, progress: Progress = ignore_progress) -> list[Verdict]:
    found: list[list[Finding]] = [[] for _ in rules.checks]
    losses: list[Finding] = []

    def is_wanted(name: str) -> bool:
        return rules.strict or any(check.matches(name) for check in rules.checks)

    for number, catalog in enumerate(archive.unthinned(is_wanted, progress)):
        for check, findings in zip(rules.checks, found, strict=True):
            if check.function != "workers" or number == 0:
                findings += find(check, catalog)
        losses += _losses(catalog) if rules.strict else ()
    verdicts = [
        _verdict(check.text, expectation(check), findings or [_absence(check, archive.kinds)])
        for check, findings in zip(rules.checks, found, strict=True)
    ]
    if rules.strict:
        losses += [Finding("", "", False, text) for text in archive.damage]
        if not archive.kinds:
            losses.append(Finding("", "", False, "nothing was logged"))
        verdicts.append(
            _verdict("strict: lost points", "none", losses or [Finding("", "", True, "none")])
        )
    return verdicts + (_against_baseline(rules, archive) if rules.baseline else [])


def judge_panels(errors: dict[str, str]) -> Verdict:
    """`errors` are by plot name."""
    findings = [Finding(name, name, False, error) for name, error in errors.items()]
    return _verdict("strict: panel errors", "none", findings or [Finding("", "", True, "none")])


def _losses(catalog: TraceCatalog) -> Iterator[Finding]:
    for name in catalog.revisions:
        for trace in catalog.traces(name):
            if trace.content.missing and not trace.content.is_frame:
                yield Finding(
                    name,
                    place_of(trace, catalog, name),
                    False,
                    f"{trace.content.missing:,} missing",
                )


def _absence(check: Check, names: Collection[str]) -> Finding:
    if check.function == "workers":
        return Finding("", "", False, "no worker was seen")
    by_lower = {name.lower(): name for name in names if name.isprintable()}
    close = difflib.get_close_matches(check.name.lower(), by_lower, 1) if not check.is_glob else []
    hint = f"; did you mean {by_lower[close[0]]}?" if close else ""
    return Finding(
        "", "", False, f"no worker logged {'such a series' if check.is_glob else 'it'}{hint}"
    )


def _against_baseline(rules: Rules, archive: Archive) -> list[Verdict]:
    """One verdict for each series that differs, and one for all the others."""
    recorded, is_compared = baseline.open_baseline(rules)
    found: dict[str, list[Finding]] = {}
    for theirs in recorded.unthinned(is_compared):
        found |= {name: [] for name in theirs.revisions if is_compared(name)}
        for ours in archive.unthinned(theirs.revisions.__contains__):
            for name in ours.revisions.keys() & found.keys():
                found[name] += baseline.compare(name, ours, theirs, rules)
    expected = f"within {rules.tolerance * 100:.6g}%"
    if rules.abs_tolerance:
        expected += f" + {rules.abs_tolerance:g}"
    verdicts = [
        _verdict(
            f"baseline: {name}",
            expected,
            findings or [Finding("", "", False, "no worker logged it")],
        )
        for name, findings in sorted(found.items())
    ]
    failed = [verdict for verdict in verdicts if not verdict.passed]
    agreeing = Verdict("baseline", True, expected, f"{len(verdicts) - len(failed):,} series agree")
    return [*failed, agreeing] if len(failed) < len(verdicts) else failed


def describe(findings: list[Finding]) -> str:
    texts = [f"{each.seen} ({each.where})" if each.where else each.seen for each in findings]
    if (more := len(texts) - _MOST_NAMED) > 0:
        texts[_MOST_NAMED:] = [f"and {more:,} more"]
    return "; ".join(texts)


def _verdict(text: str, expected: str, findings: list[Finding]) -> Verdict:
    failures = [each for each in findings if not each.passed]
    seen = describe(failures or findings)
    if not failures and len(findings) > 1 and len({each.seen for each in findings}) == 1:
        seen = f"{findings[0].seen} ({notices.counted(len(findings), 'time')})"
    plots = tuple(dict.fromkeys(each.name for each in failures if each.name))
    return Verdict(text, not failures, expected, seen, plots)
