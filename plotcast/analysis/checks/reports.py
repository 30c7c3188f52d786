"""Verdicts as JUnit and as Markdown."""

import contextlib
import re
import textwrap
from collections.abc import Sequence
from pathlib import Path
from xml.etree import ElementTree

from plotcast.analysis.checks.rules import Verdict
from plotcast.analysis.diagnosis.finding import Finding
from plotcast.support import notices
from plotcast.support.notices import printable

MARKDOWN_FILE = "checks.md"
_MARKDOWN_START = "\n### plotcast: "
HEADINGS = ("result", "check", "expected", "seen")
_MOST_FINDINGS = 50


def rows(verdicts: Sequence[Verdict]) -> list[tuple[str, ...]]:
    return [("ok" if v.passed else "FAILED", v.check, v.expected, v.seen) for v in verdicts]


def headline(verdicts: Sequence[Verdict]) -> str:
    failed, checks = _failures(verdicts), notices.counted(len(verdicts), "check")
    return f"{failed} of {checks} failed" if failed else f"{checks} passed"


def junit(verdicts: Sequence[Verdict], findings: Sequence[Finding]) -> bytes:
    counts = {"tests": str(len(verdicts)), "failures": str(_failures(verdicts))}
    root = ElementTree.Element("testsuites", counts)
    suite = ElementTree.SubElement(root, "testsuite", counts, name="plotcast", errors="0")
    for verdict in verdicts:
        case = ElementTree.SubElement(
            suite, "testcase", classname="plotcast", name=printable(verdict.check)
        )
        said = printable(f"expected {verdict.expected}; seen {verdict.seen}")
        if verdict.passed:
            ElementTree.SubElement(case, "system-out").text = said
        else:
            ElementTree.SubElement(case, "failure", message=said).text = said
    if findings:
        ElementTree.SubElement(suite, "system-out").text = _reports(findings)
    ElementTree.indent(root)
    document: bytes = ElementTree.tostring(root, "utf-8", xml_declaration=True)
    return document + b"\n"


def markdown(verdicts: Sequence[Verdict], findings: Sequence[Finding]) -> bytes:
    lines = [_MARKDOWN_START + headline(verdicts), ""]
    if findings:  # Indented text is a block of code, in which nothing is markup.
        lines += [textwrap.indent(_reports(findings), "    "), ""]
    lines += [_row(HEADINGS), "|---|---|---|---|"]
    lines += [_row([result, *map(_literal, texts)]) for result, *texts in rows(verdicts)]
    return "\n".join([*lines, ""]).encode()


def remove_report(out: Path) -> None:
    """Removes the Markdown report in that directory, but never a user's file of the same name."""
    with contextlib.suppress(OSError):
        if (out / MARKDOWN_FILE).read_bytes().startswith(_MARKDOWN_START.encode()):
            (out / MARKDOWN_FILE).unlink()


def _failures(verdicts: Sequence[Verdict]) -> int:
    return sum(not verdict.passed for verdict in verdicts)


def _reports(findings: Sequence[Finding]) -> str:
    more = len(findings[_MOST_FINDINGS:])
    lines = [finding.report for finding in findings[:_MOST_FINDINGS]]
    return "\n".join([*lines, f"and {more:,} more; see plotcast why"] if more else lines)


def _row(cells: Sequence[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _literal(text: str) -> str:
    """Returns the text as a code span, in which nothing is markup, a link or a mention."""
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    padding = " " if len(fence) > 1 else ""
    # In a table, a bar ends the cell even inside a span, unless a backslash is just before it.
    inner = printable(text).replace("\\|", "\\ |").replace("|", "\\|")
    return f"{fence}{padding}{inner}{padding}{fence}"
