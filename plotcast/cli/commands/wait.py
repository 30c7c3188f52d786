"""`plotcast wait`."""

import math
import sys

import click

from plotcast.analysis.completeness import tell_remarks
from plotcast.analysis.expressions.parser import parse_condition
from plotcast.cli.options.common import as_usage_errors
from plotcast.cli.options.findings import hang_after_option
from plotcast.cli.options.runs import in_option
from plotcast.cli.status_report import json_option, print_status
from plotcast.cli.supervision.waiting import TIMED_OUT, Wait
from plotcast.support import notices


@click.command()
@click.argument("runs", nargs=-1, metavar="[RUN]...")
@click.option("--until", metavar="EXPR", help="Return once this holds, as in 'last(loss) < 0.1'.")
@click.option("--timeout", type=click.FloatRange(0), metavar="SECONDS", help="Give up after this.")
@hang_after_option
@in_option
@json_option
def wait(
    runs: tuple[str, ...],
    until: str | None,
    timeout: float | None,
    sources: tuple[str, ...],
    as_json: bool,
) -> None:
    """Wait until runs have ended or gone wrong, and then print their status.

    A RUN is a name, an id or a recording. Without one, it is the launch that started last. A job
    that is only just starting counts.

    The exit status is 0 if all finished, or EXPR holds; 1 if one ended otherwise, or has a finding
    that --fail-fast would stop for; 2 if not everything could be seen; and 124 if the time is up.
    """
    with as_usage_errors():
        condition = None if until is None else parse_condition(until, "--until, ")
        waiting = Wait(runs, sources, condition)
        code = waiting.until_settled(math.inf if timeout is None else timeout)
    if waiting.runs or as_json:
        print_status(waiting.runs, waiting.archive, as_json=as_json)
    if code == TIMED_OUT:
        notices.tell(notices.printable(f"the time is up{waiting.remark()}"))
    waiting.archive.note_shortfalls({run.id for run in waiting.runs})
    doubts = list(waiting.archive.gaps.paths)
    tell_remarks(doubts, see_also="")
    sys.exit(code or (2 if doubts else 0))
