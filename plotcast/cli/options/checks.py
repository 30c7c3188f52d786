"""The options for checks, which `check`, `run` and `view` share."""

import functools
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from plotcast.analysis.checks.baseline import open_baseline
from plotcast.analysis.checks.rules import Rules, read_checks
from plotcast.analysis.expressions.parser import parse_condition
from plotcast.cli.options.common import as_usage_errors, unwritable, with_options

_PATH = click.Path(path_type=Path)
_SHARE = click.FloatRange(min=0)
_OPTIONS = (
    click.option(
        "--check", "texts", multiple=True, metavar="EXPR", help="Such as 'last(val/acc) >= 0.9'."
    ),
    click.option(
        "--checks", "files", multiple=True, type=_PATH, metavar="FILE", help="One on each line."
    ),
    click.option(
        "--strict", is_flag=True, help="Also fail on a crash, a panel error or lost points."
    ),
    click.option(
        "--baseline", metavar="RECORDING", help="Or a run's id. Series must stay near its."
    ),
    click.option(
        "--compare", multiple=True, metavar="GLOB", help="Which ones.  [default: all but time/*]"
    ),
    click.option(
        "--tolerance",
        type=_SHARE,
        metavar="SHARE",
        help="Of the baseline's value.  [default: 0.05]",
    ),
    click.option(
        "--abs-tolerance", type=_SHARE, metavar="AMOUNT", help="On top of that.  [default: 0]"
    ),
    click.option(
        "--junit",
        type=click.Path(dir_okay=False, path_type=Path),
        metavar="FILE",
        help="Write a JUnit report.",
    ),
)
fail_fast_option = click.option(
    "--fail-fast", is_flag=True, help="Stop at the first check that can no longer hold."
)


def check_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the options, and passes them on as `rules`. Mistakes show before a job starts."""

    @functools.wraps(command)
    def with_rules(texts: tuple[str, ...], files: tuple[Path, ...], **others: Any) -> None:
        given = {field: others.pop(field, None) for field in Rules.__struct_fields__}
        given = {
            field: value
            for field, value in given.items()
            if value not in (None, ()) and value is not False
        }
        with as_usage_errors():
            has_baseline = "baseline" in given
            checks = [
                parse_condition(text, "--check, ", has_baseline=has_baseline) for text in texts
            ]
            for file in files:
                checks += read_checks(file, has_baseline=has_baseline)
            rules = Rules(checks=tuple(checks), **given)
            _refuse_nonsense(rules, given)
        command(rules=rules, **others)

    return with_options(with_rules, _OPTIONS)


def _refuse_nonsense(rules: Rules, given: dict[str, Any]) -> None:
    """Raises ValueError if the options that were `given` do not fit together, or cannot work."""
    if not math.isfinite(rules.tolerance + rules.abs_tolerance):
        raise ValueError("a tolerance must be a finite number, such as 0.05")
    if rules.baseline:
        open_baseline(rules)
        if not rules.compares_series and given.keys() & {"tolerance", "abs_tolerance"}:
            raise ValueError("beside checks that mention the baseline, a tolerance needs --compare")
    elif given.keys() & {"compare", "tolerance", "abs_tolerance"}:
        raise ValueError("--compare and the tolerances need --baseline")
    if (rules.fail_fast and not rules.checks) or (rules.junit and not rules):
        raise ValueError("there is nothing to check; add --check or --checks")
    if rules.junit and unwritable(rules.junit.parent):
        raise ValueError(f"cannot write to {rules.junit.parent}; choose another --junit")


def check_arguments(rules: Rules) -> list[str]:
    """Returns the options that give a viewer in another process the same rules."""
    given = [f"--check={check.text}" for check in rules.checks]
    if rules.strict:
        given.append("--strict")
    if rules.fail_fast:
        given.append("--fail-fast")
    if rules.junit:
        given.append(f"--junit={rules.junit}")
    if rules.baseline:
        given += [f"--baseline={rules.baseline}", *(f"--compare={glob}" for glob in rules.compare)]
    if rules.baseline and rules.compares_series:
        given += [f"--tolerance={rules.tolerance}", f"--abs-tolerance={rules.abs_tolerance}"]
    return given
