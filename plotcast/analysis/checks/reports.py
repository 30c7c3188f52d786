"""Verdicts as JUnit and as Markdown."""

import re
from collections.abc import Sequence
from xml.etree import ElementTree

from plotcast import notices
from plotcast.analysis.checks.rules import Verdict
from plotcast.notices import printable

HEADINGS = ("result", "check", "expected", "seen")


def rows(verdicts: Sequence[Verdict]) -> list[tuple[str, ...]]:
    return [("ok" if v.passed else "FAILED", v.check, v.expected, v.seen) for v in verdicts]


def headline(verdicts: Sequence[Verdict]) -> str:
    failed, checks = (
        sum(not each.passed for each in verdicts),
        notices.counted(len(verdicts), "check"),
    )
    return f"{failed} of {checks} failed" if failed else f"{checks} passed"


def junit(verdicts: Sequence[Verdict]) -> bytes:
    counts = {
        "tests": str(len(verdicts)),
        "failures": str(sum(not each.passed for each in verdicts)),
    }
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
    ElementTree.indent(root)
    document: bytes = ElementTree.tostring(root, "utf-8", xml_declaration=True)
    return document + b"\n"


def markdown(verdicts: Sequence[Verdict]) -> bytes:
    lines = ["", f"### plotcast: {headline(verdicts)}", "", _row(HEADINGS), "|---|---|---|---|"]
    lines += [_row([result, *map(_literal, texts)]) for result, *texts in rows(verdicts)]
    return "\n".join([*lines, ""]).encode()


def _row(cells: Sequence[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _literal(text: str) -> str:
    """A code span, in which nothing is markup, a link or a mention."""
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    padding = " " if len(fence) > 1 else ""
    # In a table, a bar ends the cell even inside a span, unless a backslash is just before it.
    inner = printable(text).replace("\\|", "\\ |").replace("|", "\\|")
    return f"{fence}{padding}{inner}{padding}{fence}"
