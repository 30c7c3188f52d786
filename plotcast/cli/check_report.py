"""Reports the verdicts of checks: on the terminal, and in the files that were asked for."""

import os
from pathlib import Path

from plotcast.analysis.checks import reports
from plotcast.analysis.checks.rules import Judgement, Rules
from plotcast.cli.tables import print_table
from plotcast.recordings.disks import explain
from plotcast.support import notices
from plotcast.support.files import replace_file


def report(
    judgement: Judgement, rules: Rules, out: Path | None, *, to_stderr: bool = False
) -> bool:
    """Returns whether all checks passed, and all files that were asked for could be written."""
    verdicts = judgement.verdicts
    print_table(reports.HEADINGS, reports.rows(verdicts), to_stderr=to_stderr)
    notices.tell(reports.headline(verdicts))
    try:
        if rules.junit:
            replace_file(rules.junit, reports.junit(*judgement))
        if out:
            replace_file(out / reports.MARKDOWN_FILE, reports.markdown(*judgement))
    except OSError as error:
        notices.tell(f"cannot write the checks' report: {explain(error)}")
        return False
    try:
        if summary := os.environ.get("GITHUB_STEP_SUMMARY"):
            with open(summary, "ab") as file:
                file.write(reports.markdown(*judgement))
    except OSError as error:  # A container may have been given the variable but not the file.
        notices.tell(f"cannot add to GITHUB_STEP_SUMMARY: {error}")
    return all(verdict.passed for verdict in verdicts)
